import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import settings

import modelkit as mk
from tests.support import QUICK, require_program

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=10 if QUICK else 50, database=None)
settings.load_profile("seeded")
QUICK_CASES = 3


def pytest_collection_modifyitems(items):
    """The quick tests are a few cases of each test that is not slow and runs no command."""
    if not QUICK:
        return
    cases = defaultdict(list)
    for item in items:
        if not item.get_closest_marker("slow") and "command" not in item.fixturenames:
            cases[item.path, item.originalname].append(item)
    items[:] = [item for each in cases.values() for item in each[:: math.ceil(len(each) / QUICK_CASES)]]


@pytest.fixture(scope="session")
def reference_data():
    """The folder of real data and published answers, which cannot be shipped."""
    folder = os.environ.get("MODELKIT_REFERENCE_DATA")
    if not folder:
        pytest.skip("MODELKIT_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)


@pytest.fixture
def housing():
    return mk.datasets.load("housing")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    path = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])
        yield chromium
        chromium.close()


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a report in Chromium. The page's `complaints` lists its requests and console errors."""
    pages = []

    def open_page(report, width=1280):
        address = report.save(tmp_path / f"report{len(pages)}.html").as_uri()
        page = browser.new_page(viewport={"width": width, "height": 900})
        pages.append(page)
        complaints = page.complaints = []
        page.on("request", lambda sent: sent.url.startswith((address, "data:")) or complaints.append(sent.url))
        page.on("console", lambda message: message.type != "error" or complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()


@pytest.fixture
def command(tmp_path):
    """Runs the modelkit command in a scratch folder."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "modelkit.cli", *map(str, arguments)]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, encoding="utf-8", check=False, **options)

    return run


@pytest.fixture(scope="session")
def postgres_port():
    """A server of the tests' own, on loopback. PostgreSQL refuses to run as root."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    control = require_program("pg_ctl", *map(str, debian))
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)

        def run(*arguments):
            subprocess.run([control, "-D", f"{folder}/data", "-s", *arguments], cwd=folder, user=user, check=True)

        run("init", "-o", "--auth=trust --username=tests --encoding=UTF8 --no-locale --no-sync")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run("start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        yield port
        run("stop", "-m", "immediate")
