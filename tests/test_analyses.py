"""Every case study runs on the public API, and gives a sound page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SCRIPTS = sorted(ROOT.glob("analyses/[a-z]*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_case_study_writes_a_finished_page(script, tmp_path):
    line = [sys.executable, "-W", "error", "-m", f"analyses.{script.stem}"]
    environment = os.environ | {"MODELKIT_REPORTS": str(tmp_path)}
    run = subprocess.run(line, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stderr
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
