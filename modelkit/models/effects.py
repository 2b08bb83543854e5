"""Predictions as one input varies."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.options import require_share
from modelkit.core.wording import quoted, suggestion
from modelkit.data.columns import Coded, Values, as_coded
from modelkit.data.frames import ColumnNames
from modelkit.data.sample import Sample
from modelkit.models import new_rows
from modelkit.models.inference import tidy_columns
from modelkit.models.model import FittedModel

GRID_POINTS = 101
TYPICAL_FROM_ROWS = 50_000


def input_named(model: FittedModel, name: str) -> str:
    inputs = model.design.formula.inputs
    offsets = ColumnNames(model.design.formula.offset_columns)
    if offsets.matches(str(name)) and not ColumnNames(inputs).matches(str(name)):
        raise DataError(f"{quoted(name)} is only in the offset, so the model estimates no effect of it.")
    if len(matches := ColumnNames(inputs).matches(str(name))) != 1:
        raise DataError(f"The model has no input {quoted(name)}. {suggestion(name, inputs, otherwise='It has')}")
    return matches[0]


def _typical(model: FittedModel, sample: Sample, name: str) -> Values:
    some = slice(None, None, len(sample) // TYPICAL_FROM_ROWS + 1)
    values, weights = sample.values[name][some], None if sample.weights is None else sample.weights[some]
    if isinstance(values, Coded) or model.design.is_categorical(name):
        coded = as_coded(values)
        return values[np.argmax(coded.codes == coded.counts(weights).argmax(), keepdims=True)]
    return np.full(1, np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _grid(model: FittedModel, name: str) -> tuple[Values, Array]:
    """The values that an input takes, for the model and for the user."""
    values, variable = model.any_frame.excerpt.sample.values[name], model.design.variables[name]
    if isinstance(values, Coded):
        grid = Coded(np.arange(len(values.levels)), values.levels)
        return grid, grid.decoded()
    two_valued = ((values == variable.low) | (values == variable.high)).all()
    if two_valued or model.design.is_categorical(name):
        numbers = np.unique(values)
    else:
        numbers = np.linspace(variable.low, variable.high, GRID_POINTS)
    if name in model.design.evaluator.times and model.design.is_categorical(name):
        return numbers, variable.as_levels(numbers).decoded()
    return numbers, variable.restore(numbers)


def inputs_by_importance(model: FittedModel) -> list[str]:
    """The inputs, ordered by the largest standardized estimate of any column that each is part of.

    A column that rests on a rare level does not count.
    """
    sizes = np.nan_to_num(np.abs(tidy_columns(model, 0.95)["std_estimate"]))
    largest = dict.fromkeys(model.design.formula.inputs, 0.0)
    by_column = np.zeros(len(model.shifted))
    np.maximum.at(by_column, model.coefficient_columns, sizes)
    by_column[model.thin_columns] = 0
    for term in model.design.terms:
        size = by_column[term.columns.start : term.columns.stop].max(initial=0)
        for name in term.term.columns:
            largest[name] = max(largest[name], size)
    return sorted(largest, key=lambda name: -largest[name])


def effects(model: FittedModel, names: Iterable[str], level: float) -> dict[str, pd.DataFrame]:
    """`Fit.effect` for each of some inputs."""
    require_share("level", level, example=0.95)
    sample = model.any_frame.on_sample().sample
    typical = {name: _typical(model, sample, name) for name in model.design.formula.needed}
    return {name: _effect(model, name, typical, level) for name in names}


def _effect(model: FittedModel, name: str, typical: dict[str, Values], level: float) -> pd.DataFrame:
    grid, shown = _grid(model, name)
    same_row = np.zeros(len(grid), dtype=np.intp)
    values = {other: grid if other == name else value[same_row] for other, value in typical.items()}
    parts = new_rows.with_intervals(model, values, pd.RangeIndex(len(grid)), level, strict=False, per_unit=True)
    if parts["estimate"].ndim == 1:
        return pd.DataFrame({"value": shown, **parts})
    classes = pd.Index(list(model.response.levels))
    by_class = [{"value": shown, **{part: table[:, k] for part, table in parts.items()}} for k in range(len(classes))]
    return pd.concat(map(pd.DataFrame, by_class), ignore_index=True).assign(outcome=classes.repeat(len(grid)))
