"""Fits on tables that are mostly factors, beside glum, pyfixest and rustystats."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyfixest
import rustystats

import modelkit as mk
from benchmarks._timing import header, peak_bytes, row, timed, verdict
from benchmarks.regression import FAMILIES, glum, ours, simulated

EIGHT = (500_000, 3, (6, 8, 10, 12, 15, 20, 30, 50))
TWO_LONG = (300_000, 5, (200, 100))
MOSTLY_NUMBERS = (500_000, 20, (5, 12, 40))
VERY_LONG = (500_000, 5, (2000, 50))
GLMS = ("poisson", "gamma", "tweedie")
TARGETS = {
    EIGHT: {"logit": 3, "ols": 3, **dict.fromkeys(GLMS, 3)},
    TWO_LONG: {"logit": 3, **dict.fromkeys(GLMS, 3)},
    MOSTLY_NUMBERS: {"logit": 3, **dict.fromkeys(GLMS, 3)},
    VERY_LONG: {"logit": 2, **dict.fromkeys(GLMS, 3)},
    (500_000, 5, (2000,)): {"logit": 2},
    (500_000, 5, (200,)): {"logit": None, "poisson": None},
    (500_000, 20, ()): dict.fromkeys(GLMS, 3),
    (500_000, 3, (3, 4, 5) * 10): {"logit": None, "poisson": None},
    (50_000, *EIGHT[1:]): {"logit": None, "ols": None, "poisson": None},
}
"""For each shape and family, the ratio to glum that is aimed at."""


def with_amounts(rows: int, numbers: int, levels: tuple[int, ...]) -> tuple[pd.DataFrame, str]:
    """`simulated`, with a count of claims, the size of one, and their total."""
    data, terms = simulated(rows, numbers, levels, spread=0.2, threshold=0.9)
    rng, mean = np.random.default_rng(rows), np.exp(0.4 * data["y"].to_numpy() - 1)
    counts = rng.poisson(mean)
    return data.assign(claims=counts, size=rng.gamma(2, mean / 2), cost=rng.gamma(2 * counts, 0.5)), terms


def fixest(terms: str, data: pd.DataFrame) -> float:
    """It absorbs the factors, and so gives their levels no standard errors."""
    numbers, factors = (" + ".join(term for term in terms.split(" + ") if term[0] == first) for first in "xg")
    return pyfixest.feols(f"y ~ {numbers} | {factors}", data, vcov="iid").tidy().loc["x0", "Estimate"]


def rusty(family: str, terms: str, data: pl.DataFrame) -> float:
    (response, name), link = FAMILIES[family], "logit" if family == "logit" else "log"
    kinds = {term: {"type": "linear" if term[0] == "x" else "categorical"} for term in terms.split(" + ")}
    return rustystats.glm_dict(response, kinds, data, family=name, link=link).fit().coef_table()["Estimate"][1]


def beside(own: tuple[float, float], peer: Callable[[], float], target: float | None, rtol: float) -> list[object]:
    """A peer's time and the ratio to it, once its first slope is seen to be modelkit's."""
    with warnings.catch_warnings(action="ignore"):
        seconds, slope = timed(peer, budget=2)
    np.testing.assert_allclose(slope, own[1], rtol=rtol, atol=rtol / 10)
    return [seconds, verdict(seconds / own[0], target)]


def label(rows: int, numbers: int, levels: tuple[int, ...]) -> str:
    factors = ", ".join(map(str, levels)) if len(levels) < 4 else f"{len(levels)} of {min(levels)} to {max(levels)}"
    return f"{rows:,} × {numbers}; {factors or 'none'}"


def fits() -> None:
    header("Family", "Rows × numbers; levels", "modelkit, s", "glum, s", "Ratio", "Other peer", "Its time, s", "Ratio")
    for shape, targets in TARGETS.items():
        data, terms = with_amounts(*shape)
        for family, target in targets.items():
            ours(family, terms, data)  # The first fit of a process loads compiled code.
            own, other = timed(partial(ours, family, terms, data), budget=1.5), ["", "", ""]
            if family == "ols":
                other = ["pyfixest", *beside(own, partial(fixest, terms, data), target and 2, 1e-6)]
            elif shape == MOSTLY_NUMBERS:
                other = ["rustystats", *beside(own, partial(rusty, family, terms, pl.from_pandas(data)), None, 1e-4)]
            # glum runs at its default tolerance, which stops it after three or four digits.
            row(family, label(*shape), own[0], *beside(own, partial(glum, family, terms, data), target, 2e-3), *other)


def variations() -> None:
    """The first shape with other options and awkward terms, against the plain fit."""
    header(f"`logit` on {label(*EIGHT)}", "Time, s", "Against the plain fit")
    data, terms = with_amounts(*EIGHT)
    rng, factors = np.random.default_rng(1), [name for name in data if name[0] == "g"]
    data = data.assign(
        w=rng.integers(1, 4, len(data)),
        firm=rng.integers(0, 50_000, len(data)),
        year=rng.integers(1995, 2025, len(data)),
        region=data["g7"].str[:7],
        skewed=pd.Categorical(np.minimum(rng.zipf(1.5, len(data)), 100)),
    )

    def fit(more: str = "", table: pd.DataFrame = data, **options: Any) -> Callable[[], object]:
        return lambda: mk.logit(f"event ~ {terms}{more}", table, **options).tidy()

    plain = timed(fit(), budget=1)[0]
    for name, job in {
        "Factors as `Categorical`": fit(table=data.astype(dict.fromkeys(factors, "category"))),
        "Factors as Python objects": fit(table=data.astype(dict.fromkeys(factors, object))),
        "Frequencies": fit(frequencies="w"),
        "HC3 errors": fit(cov="HC3"),
        "50,000 clusters": fit(cluster="firm"),
        "A factor of 100 very uneven levels": fit(" + skewed"),
        "Two interactions": fit(" + g0:g5 + x0:g7"),
        "A nested factor": fit(" + region"),
        "A cubic in calendar years": fit(" + year + I(year**2) + I(year**3)"),
        "One for each of 6 levels": fit(" + g0 * (year + I(year**2) + I(year**3))"),
        "The same with `poly`": fit(" + g0 * poly(year, 3)"),
    }.items():
        seconds = timed(job, budget=1)[0]
        row(name, seconds, verdict(seconds / plain, None))
    size = data[[*terms.split(" + "), "event"]].memory_usage(deep=True).sum()
    print(f"\nThe plain fit adds {verdict(peak_bytes(fit()) / size, 2, at_most=True)} the memory of its columns.")


def separated_levels() -> None:
    header("`logit` on 40,000 × 5; 2000, a third of them without an event", "Time, s")
    data, terms = simulated(40_000, 5, (2000,), spread=0.2, threshold=4)

    def refusal() -> None:
        with suppress(mk.FitError):
            mk.logit(f"event ~ {terms}", data)
            raise AssertionError("The levels without an event were not named.")

    row("Naming those levels", timed(refusal)[0])
    row("With `firth=True`", timed(partial(mk.logit, f"event ~ {terms}", data, firth=True))[0])


def main() -> None:
    for table in (fits, variations, separated_levels):
        table()
        print()
