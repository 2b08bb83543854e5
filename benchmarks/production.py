"""Validating and monitoring a million rows, against scoring them and sorting the scores once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import modelkit as mk
from benchmarks._timing import header, row, timed, verdict

ROWS = 1_000_000


def applications(numbers: int, categories: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    x = random.normal(size=(numbers, ROWS))
    codes = random.integers(8, size=(categories, ROWS))
    risk = (x.sum(axis=0) + (codes - 3.5).sum(axis=0) / 2.3) * 1.3 / np.sqrt(numbers + categories) - 2.5
    x[::3, random.random(ROWS) < 0.05] = np.nan
    columns = {f"x{i}": own for i, own in enumerate(x)}
    columns |= {f"c{i}": pd.array(list("abcdefgh"), dtype="str").take(own) for i, own in enumerate(codes)}
    return pd.DataFrame(columns).assign(
        bad=(random.logistic(size=ROWS) < risk).astype(int),
        region=pd.array(["north", "south", "east", "west"], dtype="str").take(random.integers(4, size=ROWS)),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(365 * 86400, size=ROWS), unit="s"),
    )


def score_and_sort(card: mk.Scorecard, data: pd.DataFrame) -> None:
    np.argsort(card.score(data)["score"].to_numpy())


def tables(job: Callable[[], Any]) -> None:
    result = job()
    result.glance()
    result.tidy()


def printed(job: Callable[[], Any]) -> None:
    str(job())


def main() -> None:
    header("Card", "Job", "Score and sort, s", "With glance and tidy, s", "Ratio", "Ratio, with every table printed")
    for numbers, categories, decimals in [(15, 5, 0), (5, 0, 0), (15, 5, None)]:
        data = applications(numbers, categories)
        card = mk.scorecard("bad ~ . - region - day", data[:50_000], scaling=mk.Scaling(decimals=decimals))
        jobs = {
            "validate": partial(mk.validate, card, data),
            "validate by region": partial(mk.validate, card, data, by="region"),
            "monitor by month": partial(mk.monitor, card, data, by="day"),
        }
        usual = timed(partial(score_and_sort, card, data), budget=1)[0]
        label = f"{len(card.variables)} variables{', unrounded' * (decimals is None)}"
        for name, job in jobs.items():
            seconds, in_full = (timed(partial(use, job), budget=1)[0] for use in (tables, printed))
            row(label, name, usual, seconds, verdict(seconds / usual, 3, at_most=True), verdict(in_full / usual, None))
