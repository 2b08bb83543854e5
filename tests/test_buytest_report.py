"""The BUYTEST data may not be passed on, so its report must not give a row away."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parent.parent


def test_the_committed_report_shows_no_row():
    page = (ROOT / "reports" / "buytest.html").read_text(encoding="utf-8")
    words = re.sub(r"<style.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL)
    assert not re.findall(r"\d{9}|\bindex\b|\bID\b", words)
    # A chart of rows would hold hundreds of marks, or a picture of them.
    assert "<image" not in page
    assert max(chart.count("<use") for chart in re.findall(r"<svg.*?</svg>", page, flags=re.DOTALL)) < 100


def test_every_prospect_is_ranked_and_gaps_are_flagged(reference_data, tmp_path):
    line = [sys.executable, "-m", "analyses.buytest", reference_data, "--ranking", tmp_path / "ranked.csv"]
    subprocess.run(line, cwd=ROOT, env=os.environ | {"MODELKIT_REPORTS": str(tmp_path)}, check=True)
    ranked = pd.read_csv(tmp_path / "ranked.csv", dtype={"ID": str})
    prospects = pd.read_csv(reference_data / "buyroll.csv", dtype={"ID": str})
    assert sorted(ranked["ID"]) == sorted(prospects["ID"])
    assert ranked["probability"].between(0, 1).all()
    assert ranked["probability"].is_monotonic_decreasing
    assert set(ranked["ID"][ranked["filled"]]) == set(prospects["ID"][prospects.isna().any(axis=1)])
