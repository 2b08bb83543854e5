"""The BUYTEST data may not be passed on, so its report must not give a row away."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("buytest")]


@pytest.fixture(scope="module")
def written(reference_data, tmp_path_factory):
    """A folder with the report and the ranking, as today's code writes them."""
    folder = tmp_path_factory.mktemp("buytest")
    line = [sys.executable, "-m", "analyses.buytest", reference_data, "--ranking", folder / "ranked.csv"]
    subprocess.run(line, cwd=ROOT, env=os.environ | {"MODELKIT_REPORTS": str(folder)}, check=True)
    return folder


def test_the_report_shows_no_row(written, reference_data):
    page = (written / "buytest.html").read_text(encoding="utf-8")
    words = re.sub(r"<style.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL)
    tables = [pd.read_csv(reference_data / name, dtype={"ID": str}) for name in ("buytest.csv", "buyroll.csv")]
    assert set(pd.concat(tables)["ID"].str.lstrip("0")).isdisjoint(n.lstrip("0") for n in re.findall(r"\d{5,}", words))
    assert not re.findall(r"\bindex\b|\bID\b", words)
    # A chart of rows would hold hundreds of marks, or a picture of them.
    assert "<image" not in page
    assert max(chart.count("<use") for chart in re.findall(r"<svg.*?</svg>", page, flags=re.DOTALL)) < 100


def test_every_prospect_is_ranked_and_missing_values_are_flagged(written, reference_data):
    ranked = pd.read_csv(written / "ranked.csv", dtype={"ID": str})
    prospects = pd.read_csv(reference_data / "buyroll.csv", dtype={"ID": str})
    assert sorted(ranked["ID"]) == sorted(prospects["ID"])
    assert ranked["probability"].between(0, 1).all()
    assert ranked["probability"].is_monotonic_decreasing
    assert set(ranked["ID"][ranked["filled"]]) == set(prospects["ID"][prospects.isna().any(axis=1)])
