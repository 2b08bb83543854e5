"""The segments or periods that `by=` names."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.errors import DataError
from modelkit.core.wording import quoted
from modelkit.data.columns import Coded, as_coded, clean
from modelkit.data.dates import parse_dates
from modelkit.data.frames import ColumnNames

MOST_GROUPS = 500
SIZEABLE = 0.02
"""The share of the rows that a group needs to be the standard for approval rates."""
FOUR_FIFTHS = 0.8
MISSING = ("Missing", "(missing)")
"""The name of the group of missing values; the second if a level has taken the first."""
PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


def groups_of(frame: pd.DataFrame, by: str, every: str | None = None) -> Coded:
    """Every row's group, with the groups in their natural order. Dates are grouped by month, or by `every`."""
    series = frame[ColumnNames(frame.columns).find(by, user="by=")]
    coded = _by_period(series, every or "month") if every or _holds_dates(series) else _by_value(series)
    if len(coded.levels) > MOST_GROUPS:
        raise DataError(
            f"by={quoted(by)} makes {len(coded.levels):,} groups, and the most is {MOST_GROUPS}. "
            "Use a column with fewer values: ranges for numbers, or dates written as 2024-07-01 and grouped by period."
        )
    if not (missing := coded.codes < 0).any():
        return coded
    name = MISSING[MISSING[0] in coded.levels]
    return Coded(np.where(missing, len(coded.levels), coded.codes.astype(np.intp)), (*coded.levels, name))


def batch_groups(frame: pd.DataFrame, by: str, every: str | None) -> tuple[Coded, dict[Any, pd.DataFrame]]:
    """`groups_of` for a batch, with None for the group of missing values; and one member of each group."""
    coded, places = groups_of(frame, by, every), np.full(MOST_GROUPS + 1, -1)
    places[coded.codes] = np.arange(len(coded))
    if frame[by].isna().any():
        coded = Coded(coded.codes, (*coded.levels[:-1], None))
    return coded, {key: frame[[by]].take([at]) for key, at in zip(coded.levels, places, strict=False) if at >= 0}


def group_names(members: dict[Any, pd.DataFrame], by: str, every: str | None) -> dict[Any, Any]:
    """The name of each group of `batch_groups`, in the order that all the rows together would have."""
    coded, keys = groups_of(pd.concat(members.values()), by, every), list(members)
    return {keys[i]: coded.levels[coded.codes[i]] for i in np.argsort(coded.codes)}


def shown_ratios(segments: pd.DataFrame) -> pd.Series:
    """Approval ratios for three decimals, at which none that is under four fifths may round up to it."""
    ratios = segments["approval_ratio"]
    return ratios.mask(ratios < FOUR_FIFTHS, ratios.clip(upper=FOUR_FIFTHS - 0.001))


def _holds_dates(series: pd.Series) -> bool:
    return series.dtype.kind == "M" or pd.api.types.infer_dtype(series, skipna=True) in ("date", "datetime")


def _by_period(series: pd.Series, every: str) -> Coded:
    if pd.api.types.is_datetime64_any_dtype(series) and not isinstance(series.dtype, pd.ArrowDtype):
        # Times may all differ, but days are few.
        series = series.dt.tz_localize(None).dt.floor("D")
    codes, distinct = pd.factorize(series)
    dates = pd.to_datetime(distinct) if _holds_dates(series) else _as_dates(distinct, series.name, every)
    places, periods = pd.factorize(pd.DatetimeIndex(dates).tz_localize(None).to_period(PERIODS[every]), sort=True)
    return Coded(np.append(places, -1)[codes], tuple(map(str, periods)))


def _as_dates(values: pd.Index, name: Any, every: str) -> pd.Index:
    months = every not in ("day", "week")
    if not (dates := parse_dates(values, name, months=months)).hasnans:
        return dates
    examples = "2024-07-01 or Jul-2024" if months else "2024-07-01"
    raise DataError(
        f"every={quoted(every)} needs dates such as {examples}, but {quoted(name)} has "
        f"{quoted(values[dates.isna()][0])}. Rewrite them, or leave out every= to group by each value."
    )


def _by_value(series: pd.Series) -> Coded:
    values = clean(series).values
    coded = values if isinstance(values, Coded) else as_coded(series)
    if isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered:
        return coded
    if len(coded.levels) > MOST_GROUPS or not all(isinstance(level, str) for level in coded.levels):
        return coded
    # Months written as text, with or without a year, would otherwise run Apr, Aug, Dec.
    for year in ("", " 2000"):
        with suppress(DataError):
            if not (dates := parse_dates([level + year for level in coded.levels], series.name)).hasnans:
                levels = tuple(coded.levels[i] for i in dates.argsort())
                return Coded(coded.positions_in(levels), levels)
    return coded
