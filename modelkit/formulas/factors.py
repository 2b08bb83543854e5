"""A factor as it was at fit time, and the checks that it suits the columns that it is calculated from."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError
from modelkit.core.wording import counted, quoted, quoted_listing
from modelkit.data.columns import Values, as_coded, naming_rows
from modelkit.data.identifiers import labels_rows
from modelkit.data.variables import Variable
from modelkit.formulas.contrasts import Treatment
from modelkit.formulas.expressions import Call, Constant, Expression, Name, Node, calls_in
from modelkit.formulas.functions import CATEGORIZING, RELATIONS, Categorized, as_timestamp


@dataclass(frozen=True, eq=False)
class Factor:
    """Categorical if it has `levels`. A numeric one has a `width` if it gives a matrix, as a spline does."""

    expression: Expression
    levels: tuple[Any, ...] = ()
    contrast: Any = None
    width: int | None = None

    def encode(self, value: Any) -> tuple[Array, Array | None]:
        """Numbers, or codes into the fitted levels; and the rows, if any, that have neither."""
        if not self.levels:
            unusable = ~np.isfinite(value).reshape(len(value), self.width or 1).all(axis=1)
            return (np.where(unusable, 0, value.T).T, unusable) if unusable.any() else (value, None)
        coded = as_coded(value)
        codes = coded.codes if coded.levels == self.levels else coded.positions_in(self.levels)
        return (np.maximum(codes, 0), codes < 0) if len(codes) and codes.min() < 0 else (codes, None)

    def unseen(self, value: Any, unusable: Array) -> list[Any]:
        """The new levels among the rows that `encode` could not use."""
        return [v for v in dict.fromkeys(as_coded(value)[unusable].decoded()) if v is not None] if self.levels else []

    def describe_unusable(self, value: Any, unusable: Array, labels: pd.Index, most_levels: int) -> str:
        """What is wrong with the rows that `encode` could not use."""
        name, rows = self.expression.name, naming_rows(labels, unusable)
        if not (unseen := self.unseen(value, unusable)):
            return str(undefined(self.expression, rows))
        message = (
            f"{name} is {quoted_listing(unseen, most=4, last='or')} in {rows}, but the model knows only the "
            f"levels {quoted_listing(self.levels, most=most_levels)}."
        )
        meant = _likely_level(unseen[0], self.levels)
        return message if meant is None else f"{message} Did you mean {quoted(meant)}?"


def _likely_level(value: Any, levels: tuple[Any, ...]) -> Any:
    """The level that differs only in case and spaces, or by one typo in a long word. Codes such as A12 never match."""
    if not isinstance(value, str):
        return None
    words = value.casefold().split()
    known = {level: level.casefold().split() for level in levels if isinstance(level, str)}
    alike = [level for level, parts in known.items() if "".join(parts) == "".join(words)]
    alike = alike or [level for level, parts in known.items() if _one_typo_apart(" ".join(parts), " ".join(words))]
    return alike[0] if len(alike) == 1 else None


def _one_typo_apart(left: str, right: str) -> bool:
    """Whether a letter is added, lost, changed or swapped with the next, in a word of five or more."""
    words = zip_longest(*(re.split(r"([\W\d_]+)", text) for text in (left, right)), fillvalue="")
    if len(differing := [pair for pair in words if pair[0] != pair[1]]) != 1:
        return False
    short, long = sorted(differing[0], key=len)
    if len(long) < 5 or not long.isalpha():
        return False
    start = next(place for place, (a, b) in enumerate(zip_longest(short, long)) if a != b)
    short, long = short[start:], long[start:]
    return long[1:] in (short, short[1:]) or long == short[1::-1] + short[2:]


def undefined(expression: Expression, rows: str) -> DataError:
    if expression.cuts:
        return DataError(
            f"{expression.name} has no value in {rows}, as happens outside its breaks. Start them at -Inf and end "
            "them at Inf, or drop those rows. For a value on the open end, add include_lowest=True."
        )
    return DataError(
        f"{expression.name} is infinite or undefined in {rows}, as the log of zero or of a negative number is. "
        "Change the term, or drop those rows."
    )


def with_time_levels(value: Categorized, variable: Variable) -> Categorized:
    """Replace the dates or durations in `ref=` and `levels=`, however they were typed, by the levels that they mean."""

    def level(typed: Any) -> Any:
        with suppress(ValueError, OverflowError, DataError):
            if isinstance(typed, str):
                moment = pd.Timedelta(typed) if variable.kind == "duration" else typed
                days = np.asarray(variable.conform(pd.Series([moment])).values)
            else:
                days = np.array([typed], dtype=float)
            if (meant := variable.as_levels(days).decoded()[0]) in value.levels:
                return meant
        return typed

    contrast = value.contrast
    if isinstance(contrast, Treatment) and isinstance(contrast.reference, str | int | float):
        contrast = Treatment(level(contrast.reference))
    return replace(value, contrast=contrast, order=value.order and tuple(dict.fromkeys(map(level, value.order))))


def learn_factor(expression: Expression, value: Values) -> Factor:
    """Describe a factor from its value on the fitted rows."""
    if isinstance(value, np.ndarray):
        return Factor(expression, width=value.shape[1] if value.ndim == 2 else None)
    present = value.levels if isinstance(expression.node, Name) else value[value.codes >= 0].without_unused().levels
    if not present:  # Every row is undefined, which the caller reports.
        return Factor(expression, value.levels or ("",), Treatment())
    _require_repeats(expression, present, len(value))
    if isinstance(expression.node, Name):
        _require_real_text(expression, present)
    if not isinstance(value, Categorized):
        return Factor(expression, present, Treatment())
    spelled = set(map(str, present))
    levels = present if value.order is None else tuple(level for level in value.order if str(level) in spelled)
    if not levels:
        raise DataError(f"{expression.name} lists none of the levels in the data: {quoted_listing(present)}.")
    return Factor(expression, levels, value.contrast)


def _require_repeats(expression: Expression, levels: tuple[Any, ...], rows: int) -> None:
    if labels_rows(len(levels), rows):
        raise DataError(
            f"{expression.name} has {counted(len(levels), 'level')} in {counted(rows, 'row')}, so it labels rows "
            f"and cannot explain them. Leave it out with - {expression.code}, or convert it if it should hold "
            "numbers or dates."
        )


def numbers_as_text(levels: tuple[Any, ...]) -> list[str] | None:
    """Many numbers held as text are a misread column far more often than they are a factor.

    Gives None for real text, and otherwise the values, if any, that are not numbers.
    """
    if len(levels) <= 20 or not isinstance(levels[0], str):
        return None
    text = pd.Series(levels, dtype="str")
    unreadable = pd.to_numeric(text, errors="coerce").isna()
    if unreadable.mean() >= 0.2 or text.str.match(r"0\d").any():
        return None
    return text[unreadable].tolist()


def _require_real_text(expression: Expression, levels: tuple[Any, ...]) -> None:
    if (unreadable := numbers_as_text(levels)) is None:
        return
    name = quoted(expression.name)
    if unreadable:
        fault = f"Column {name} holds numbers as text, because of {quoted_listing(unreadable, most=3)}."
    else:
        fault = f"Column {name} holds numbers as text."
    raise DataError(
        f"{fault} Convert it with pandas.to_numeric, or write C({expression.code}) if its {len(levels):,} values "
        "are categories."
    )


def require_clear_comparisons(expression: Expression, variables: Mapping[str, Variable]) -> None:
    """Refuse to compare ordered text alphabetically, or a date with a number or a date in another time zone."""
    if isinstance(expression.node, Name):
        return
    for call in calls_in([expression.node]):
        if call.function not in (*RELATIONS, "in", "not in"):
            continue
        for side, other in (call.arguments, call.arguments[::-1]):
            column = _compared_column(side)
            if column is not None and (fault := _comparison_fault(call.function, variables[column], other)):
                raise FormulaError(f"Cannot calculate {expression.name}: {fault}.")


def _compared_column(node: Node) -> str | None:
    while isinstance(node, Call) and node.function in ("I", *CATEGORIZING) and node.arguments:
        node = node.arguments[0]
    return node.column if isinstance(node, Name) else None


def _comparison_fault(relation: str, variable: Variable, other: Node) -> str | None:
    if variable.categorical:
        text = [level for level in variable.levels if isinstance(level, str)]
        if relation[0] in "<>" and text != sorted(text):
            return (
                f"text is compared alphabetically, but the order of {variable.name} is {quoted_listing(text)}. "
                f"List the levels that you mean, as in {variable.name} in {quoted(text[-2:])}"
            )
        return None
    values = other.value if isinstance(other, Constant) else ()
    for value in values if isinstance(values, tuple) else [values]:
        if (moment := as_timestamp(value)) is None:
            continue
        if variable.kind != "date":
            return f"{quoted(value)} is a date, but {variable.name} does not hold dates"
        if moment.tz is not None and variable.zone is None:
            return f"{quoted(value)} has an offset from UTC, but {variable.name} has no time zone"
        if moment.tz is None and variable.zone is not None:
            local = moment.tz_localize(variable.zone, ambiguous=True, nonexistent="shift_forward")
            if local.utcoffset() != pd.Timedelta(0):
                return f"{variable.name} has a time zone, so the date needs its offset: {quoted(local.isoformat())}"
    return None
