import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import modelkit as mk

SCRIPT = """
import modelkit as mk
from modelkit.binning.kernel import best_partitions

loans = mk.datasets.load("german_credit")
card = mk.scorecard("BAD ~ DURATION + HISTORY", loans)
assert best_partitions.signatures and best_partitions.stats.cache_path is None
assert "<svg" in mk.report(card).save("card.html").read_text(encoding="utf-8")
mk.plot(card).savefig("card.png")
square = {"x": [0, 1, 0, 1], "y": [0, 0, 1, 1], "z": [0, 0, 0, 1]}
print(round(mk.interpolate("z ~ x + y", square, method="natural").predict(0.5, 0.5), 6))
print(mk.select("MEDV ~ RM + LSTAT + AGE", mk.datasets.load("housing"), method="subsets").best.terms)
"""


@pytest.mark.slow
def test_kernels_plots_and_reports_work_with_nowhere_to_cache(tmp_path):
    # A file where a folder would go stops root too, which permissions do not.
    package = shutil.copytree(
        Path(mk.__file__).parent, tmp_path / "modelkit", ignore=shutil.ignore_patterns("__pycache__")
    )
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA", "XDG", "MPL"))}
    environment = kept | {"HOME": str(home), "LOCALAPPDATA": str(home), "PYTHONPATH": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert done.stdout.splitlines() == ["0.25", "['RM', 'LSTAT']"], done.stderr
    assert (tmp_path / "card.png").stat().st_size > 5000


def test_kernels_are_cached_where_they_can_be():
    from modelkit.binning.kernel import best_partitions

    assert Path(best_partitions.stats.cache_path).is_dir()


RENAMED = """
from collections import namedtuple
from modelkit.core.compiling import kernel

{0} = namedtuple("{0}", "low high")

@kernel()
def width(limits):
    return limits.high - limits.low

print(width({0}(1, 4)))
"""


@pytest.mark.slow
def test_a_cache_left_by_an_older_version_does_no_harm(tmp_path):
    for name in ("Limits", "Bounds"):
        (tmp_path / "module.py").write_text(RENAMED.format(name), encoding="utf-8")
        run = subprocess.run([sys.executable, "-Bc", "import module"], cwd=tmp_path, capture_output=True, text=True)
        assert run.stdout == "3\n", run.stderr
        assert list(tmp_path.rglob("*.nbi"))
