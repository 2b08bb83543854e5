"""`ols` and `logit` beside statsmodels and glum; memory, growth, import time and the cost of a report."""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from glum import GeneralizedLinearRegressor
from statsmodels.stats.diagnostic import acorr_breusch_godfrey, het_breuschpagan, linear_reset

import modelkit as mk
from benchmarks._timing import header, peak_bytes, row, timed, verdict

FAMILIES = {
    "ols": ("y", "normal"),
    "logit": ("event", "binomial"),
    "poisson": ("claims", "poisson"),
    "gamma": ("size", "gamma"),
    "tweedie": ("cost", "tweedie"),
}
"""The response of each, and glum's name for it. Its Tweedie has a power of 1.5, and the last three a log link."""
TARGETS = {"ols": (20, 3), "logit": (12, 2)}


def simulated(
    rows: int, numbers: int, levels: tuple[int, ...], *, spread: float = 0.3, threshold: float = 1
) -> tuple[pd.DataFrame, str]:
    """Correlated numbers of mixed scales, text factors, and a response of each kind; and the terms."""
    rng = np.random.default_rng(rows + numbers)
    shared, signal, columns = rng.normal(size=rows), np.zeros(rows), {}
    for i in range(numbers):
        values = rng.normal(size=rows) + 0.5 * shared
        signal += values * rng.normal() / np.sqrt(numbers)
        columns[f"x{i}"] = (values + i % 5) * 10.0 ** (i % 3)
    for i, count in enumerate(levels):
        codes = rng.integers(0, count, rows)
        signal += rng.normal(0, spread, count)[codes]
        columns[f"g{i}"] = pd.array([f"level {k}" for k in range(count)], dtype="str").take(codes)
    data = pd.DataFrame(columns).assign(y=signal + rng.normal(size=rows))
    return data.assign(event=(signal + rng.logistic(size=rows) > threshold).astype(int)), " + ".join(columns)


def ours(family: str, terms: str, data: pd.DataFrame) -> float:
    """Each contender fits from the formula, makes its coefficient table and gives the first slope."""
    power = 1.5 if family == "tweedie" else None
    fit = getattr(mk, family) if family in TARGETS else partial(mk.glm, family=family, link="log", power=power)
    return fit(f"{FAMILIES[family][0]} ~ {terms}", data).tidy()["estimate"][1]


def statsmodels(family: str, terms: str, data: pd.DataFrame) -> float:
    model = getattr(smf, family)(f"{FAMILIES[family][0]} ~ {terms}", data)
    fit = model.fit(disp=0) if family == "logit" else model.fit()
    return pd.concat([fit.params, fit.bse, fit.pvalues, fit.conf_int()], axis=1).loc["x0"].iloc[0]


def glum(family: str, terms: str, data: pd.DataFrame) -> float:
    response, distribution = FAMILIES[family]
    model = GeneralizedLinearRegressor(
        family=distribution, alpha=0, drop_first=True, formula=f"{response} ~ {terms}", robust=False
    )
    return model.fit(data, store_covariance_matrix=True).coef_table().loc["x0", "coef"]


def fits() -> None:
    header("Job", "Rows × numbers, factor levels", "modelkit, s", "statsmodels, s", "Ratio", "glum, s", "Ratio")
    shapes = [
        (1_000_000, 30, (5, 8, 12)),
        (300_000, 8, (4,)),
        (20_000, 200, ()),
        (200_000, 5, (1000,)),
        (500, 10, (4,)),
    ]
    for shape in shapes:
        data, terms = simulated(*shape)
        for family in TARGETS:
            own, slope = timed(partial(ours, family, terms, data))
            cells: list[object] = []
            targets = TARGETS[family] if shape == shapes[0] else (1, None) if shape == shapes[-1] else (2, 2)
            for peer, target in zip((statsmodels, glum), targets, strict=True):
                if peer is statsmodels and shape[0] * sum(shape[2]) > 1e8:
                    cells += ["not run", ""]
                    continue
                seconds, theirs = timed(partial(peer, family, terms, data))
                # glum runs at its default tolerance, which stops a logit after three or four digits.
                np.testing.assert_allclose(theirs, slope, rtol=1e-3 if peer is glum else 1e-7)
                cells += [seconds, verdict(seconds / own, target)]
            row(f"`{family}`", f"{shape[0]:,} × {shape[1]}, {'/'.join(map(str, shape[2])) or 'none'}", own, *cells)


def costs() -> None:
    header("Measure", "Value", "Against", "Ratio")
    (tenth, _), (data, terms) = (simulated(rows, 30, (5, 8, 12)) for rows in (100_000, 1_000_000))
    size = data.drop(columns="event").memory_usage(deep=True).sum()
    for family in TARGETS:
        for rows, label in [(data, ""), (data.assign(x0=data["x0"].mask(data.index % 50 == 0)), ", with gaps")]:
            peak = peak_bytes(partial(ours, family, terms, rows))
            used = f"{size / 1e6:.0f} MB of columns"
            row(f"`{family}` memory{label}", f"{peak / 1e6:.0f} MB", used, verdict(peak / size, 2, at_most=True))
        small, large = (timed(partial(ours, family, terms, rows))[0] for rows in (tenth, data))
        row(
            f"`{family}`, ten times the rows",
            f"{large:.3f} s",
            f"{small:.3f} s",
            verdict(large / small, 12, at_most=True),
        )
        start = time.perf_counter()
        page = mk.report(mk.fit(f"{FAMILIES[family][0]} ~ {terms}", data)).html
        seconds = time.perf_counter() - start
        row(f"`{family}` and its report, 1M rows", f"{seconds:.1f} s, {len(page) / 1e6:.2f} MB", "10 s, 3 MB", "")


def inference() -> None:
    """What modelkit calculates itself, though statsmodels offers it."""
    data, terms = simulated(200_000, 30, (5, 8, 12))
    fit, model = mk.ols(f"y ~ {terms}", data), smf.ols(f"y ~ {terms}", data)
    results = model.fit()

    def their_checks() -> None:
        het_breuschpagan(results.resid, model.exog)
        linear_reset(results)
        acorr_breusch_godfrey(results, nlags=1, result_object=True)

    for label, own, theirs in [
        ("HC3 errors", lambda: mk.ols(f"y ~ {terms}", data, cov="HC3"), lambda: model.fit(cov_type="HC3")),
        ("`diagnose`, against three of its tests", lambda: mk.diagnose(fit), their_checks),
    ]:
        ours_s, theirs_s = timed(own)[0], timed(theirs)[0]
        row(
            f"{label}, 200,000 rows",
            f"{ours_s:.2f} s",
            f"statsmodels {theirs_s:.2f} s",
            verdict(ours_s / theirs_s, None),
        )


def python(*arguments: object) -> float:
    line = [sys.executable, *map(str, arguments)]
    return timed(lambda: subprocess.run(line, check=True, capture_output=True))[0]


def cold_starts() -> None:
    pandas, own = python("-c", "import pandas"), python("-c", "import modelkit")
    row("`import modelkit`", f"{own:.2f} s", f"pandas {pandas:.2f} s", verdict(own / pandas, 1.3, at_most=True))
    ready = python("-c", "from modelkit import ols")
    row("`from modelkit import ols`", f"{ready:.2f} s", f"pandas {pandas:.2f} s", verdict(ready / pandas, None))
    with tempfile.TemporaryDirectory() as folder:
        file, formula = Path(folder, "housing.csv"), "MEDV ~ CRIM + RM + LSTAT"
        mk.datasets.load("housing").to_csv(file, index=False)
        script = (
            f"import pandas, statsmodels.formula.api as f; print(f.ols({formula!r}, pandas.read_csv({str(file)!r}))"
        )
        peer, command = python("-c", script + ".fit().summary())"), ["-m", "modelkit.cli", "fit", file, formula]
        own = python(*command)
        row("`modelkit fit`, housing", f"{own:.2f} s", f"statsmodels script {peer:.2f} s", verdict(own / peer, None))
        row("The same with `--report`", f"{python(*command, '--report', file.with_suffix('.html')):.2f} s", "", "")


def main() -> None:
    fits()
    print()
    costs()
    inference()
    cold_starts()
