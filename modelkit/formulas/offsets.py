"""The parts of a formula that have no coefficient: its offsets, and the trials of `cbind(events, failures)`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.wording import quoted
from modelkit.data.columns import Cleaned, Coded, Values, naming_rows
from modelkit.formulas.evaluation import Evaluator
from modelkit.formulas.expressions import Call, Expression, Name, Node
from modelkit.formulas.formula import Formula, logged, logged_name
from modelkit.formulas.functions import as_floats

EXPOSURE_LINKS = ("log", "cloglog")
"""The links under which an offset of log(exposure) multiplies a rate."""


def _numbers(evaluator: Evaluator, expression: Expression, values: Mapping[str, Values], role: str) -> Array:
    value = evaluator.apply(expression, values)
    if isinstance(value, Coded) and any(isinstance(level, str) for level in value.levels):
        raise DataError(f"The {role} in {quoted(expression.name)} must be numbers.")
    if (numbers := as_floats(value)).ndim != 1:
        raise DataError(f"The {role} must be one column, but {expression.name} gives {numbers.shape[1]}.")
    return numbers


def offset_values(formula: Formula, evaluator: Evaluator, values: Mapping[str, Values]) -> Array | None:
    """The sum of the offsets in each row, or None if the formula has none."""
    parts = [_numbers(evaluator, offset, values, "offset") for offset in formula.offsets]
    return sum(parts[1:], parts[0]) if parts else None


def exposure_in(offset: Expression, evaluator: Evaluator) -> Node | None:
    """What an offset is the logarithm of, unless its `log` is a function of the user's."""
    own = isinstance(offset.node, Call) and offset.node.function in evaluator.functions
    return None if own else logged(offset)


def exposures(formula: Formula, evaluator: Evaluator, values: Mapping[str, Values]) -> Array:
    """Each row's exposure, for a formula that has one."""
    assert formula.exposure_offset is not None
    return _exposures(formula.exposure_offset, evaluator, values)


def _exposures(offset: Expression, evaluator: Evaluator, values: Mapping[str, Values]) -> Array:
    if (inner := exposure_in(offset, evaluator)) is None:
        return np.exp(_numbers(evaluator, offset, values, "offset"))
    return _numbers(evaluator, replace(offset, node=inner, name=logged_name(offset)), values, "exposure")


def new_offsets(
    formula: Formula, evaluator: Evaluator, values: Mapping[str, Values], labels: pd.Index, *, rates: bool, strict: bool
) -> Array | None:
    """The offsets of new rows. An undefined one is an error if `strict`, or else NaN.

    In a model of `rates` an exposure may be 0, which gives minus infinity and so a prediction of 0.
    """
    total = None
    for offset in formula.offsets:
        part = _numbers(evaluator, offset, values, "offset")
        defined = part < np.inf if rates and exposure_in(offset, evaluator) else np.isfinite(part)
        if not defined.all():
            if strict:
                raise _undefined_offset(offset, evaluator, values, labels, ~defined)
            part = np.where(defined, part, np.nan)
        total = part if total is None else total + part
    return total


def _undefined_offset(
    offset: Expression, evaluator: Evaluator, values: Mapping[str, Values], labels: pd.Index, rows: Array
) -> DataError:
    if (inner := exposure_in(offset, evaluator)) is not None:
        amounts, name = _exposures(offset, evaluator, values), quoted(logged_name(offset))
        if (negative := rows & (amounts < 0)).any():
            where = naming_rows(labels, negative)
            return DataError(f"The exposure {name} is negative in {where}. Correct or drop those rows.")
        if (zero := rows & (amounts == 0)).any():
            example = f", as in data[data[{name}] > 0]" if isinstance(inner, Name) else ""
            return DataError(
                f"The exposure {name} is 0 in {naming_rows(labels, zero)}, and has no logarithm there. "
                f"Correct those rows, or leave them out{example}."
            )
    return DataError(
        f"offset({offset.name}) is infinite or undefined in {naming_rows(labels, rows)}. Correct or drop those rows."
    )


def trial_counts(formula: Formula, evaluator: Evaluator, values: Mapping[str, Values], labels: pd.Index) -> Array:
    """The trials of each row, checked to hold its events."""
    assert formula.trials is not None
    events = _numbers(evaluator, formula.events, values, "events")
    trials, name = _numbers(evaluator, formula.trials, values, "trials"), quoted(formula.events.name)
    faults = {
        f"The events {name} or their trials are infinite or undefined": ~np.isfinite(events + trials),
        f"The events {name} are negative": events < 0,
        f"The trials {quoted(formula.trials.name)} are negative": trials < 0,
        f"The events {name} are more than the trials {quoted(formula.trials.name)}": events > trials,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise DataError(f"{fault} in {naming_rows(labels, rows)}. Correct or drop those rows.")
    return trials


@dataclass(frozen=True, eq=False)
class FormulaRules:
    """What offsets and trials ask of the fitted rows: the `RowRules` of a formula."""

    formula: Formula
    evaluator: Evaluator

    @classmethod
    def of(cls, formula: Formula, evaluator: Evaluator) -> "FormulaRules | None":
        return cls(formula, evaluator) if formula.offsets or formula.trials else None

    @cached_property
    def demanded(self) -> frozenset[str]:
        formula = self.formula
        return frozenset(formula.needed) - {*formula.inputs, *formula.response.columns}

    def trials(self, columns: Mapping[str, Cleaned], rows: Array | slice, labels: pd.Index) -> Array | None:
        if self.formula.trials is None:
            return None
        values = {name: columns[name].values[rows] for name in self.formula.response.columns}
        return trial_counts(self.formula, self.evaluator, values, labels[rows])

    def check(self, columns: Mapping[str, Cleaned], rows: Array | slice, labels: pd.Index) -> None:
        formula, values = self.formula, {}
        for name in formula.offset_columns:
            column, role = columns[name], "exposure" if name == formula.exposure else "offset"
            if column.missing is not None and (missing := column.missing[rows]).any():
                raise DataError(
                    f"The {role} {quoted(name)} is missing in {naming_rows(labels[rows], missing)}. "
                    f"Fill it in, or leave those rows out, as in data.dropna(subset=[{quoted(name)}])."
                )
            values[name] = column.values[rows]
            if role == "exposure" and column.kind not in ("number", "duration"):
                raise DataError(f"The exposure in {quoted(name)} must be numbers.")
        for offset in formula.offsets:
            if not (finite := np.isfinite(_numbers(self.evaluator, offset, values, "offset"))).all():
                raise _undefined_offset(offset, self.evaluator, values, labels[rows], ~finite)
