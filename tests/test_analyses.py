"""Every case study runs on the public API, and gives a sound page."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SCRIPTS = sorted(script for script in ROOT.glob("analyses/[a-z]*.py") if script.stem != "index")


def run_script(name, folder):
    line = [sys.executable, "-W", "error", "-m", f"analyses.{name}"]
    environment = os.environ | {"MODELKIT_REPORTS": str(folder)}
    run = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
    return run


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
@pytest.mark.slow
def test_case_study_writes_a_finished_page(script, tmp_path):
    run = run_script(script.stem, tmp_path)
    if "MODELKIT_REFERENCE_DATA" in run.stdout:
        assert not list(tmp_path.iterdir())
        pytest.skip(run.stdout.strip())
    (page,) = tmp_path.glob("*.html")
    assert (ROOT / "reports" / page.name).exists()
    words = re.sub(r"<style.*?</style>|<svg.*?</svg>|<[^>]+>", " ", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    assert "Key findings" in words
    assert not re.findall(r"\bnan\b|np\.float|\*\*[A-Za-z]|##", words)


@pytest.mark.parametrize("script", sorted(ROOT.glob("analyses/*.py")), ids=lambda script: script.stem)
def test_case_study_uses_only_the_public_api(script):
    assert not re.findall(r"(?:from|import) modelkit\.|from modelkit import", script.read_text(encoding="utf-8"))


def test_the_index_links_every_report_and_nothing_that_is_missing():
    page = (ROOT / "reports" / "index.html").read_text(encoding="utf-8")
    links = set(re.findall(r'<a href="([^"]+)"', page))
    files = {link for link in links if not link.startswith("#")}
    assert files == {each.name for each in ROOT.glob("reports/*.html")} - {"index.html"}
    assert files == {f"{script.stem}.html" for script in SCRIPTS}
    assert {link[1:] for link in links - files} <= set(re.findall(r' id="([^"]+)"', page))


def test_the_index_is_what_the_committed_pages_say(tmp_path):
    folder = shutil.copytree(ROOT / "reports", tmp_path / "reports", ignore=shutil.ignore_patterns("index.html"))
    run_script("index", folder)
    # The software's versions, at the end, are those of whoever wrote the page.
    fresh, committed = (
        (each / "index.html")
        .read_text(encoding="utf-8")
        .partition("<main>")[2]
        .partition('<section class="method">')[0]
        for each in (folder, ROOT / "reports")
    )
    assert fresh.count("Main finding") == len(SCRIPTS)
    assert fresh == committed
