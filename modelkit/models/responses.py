"""The left-hand side of a formula, as the numbers that a family fits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError
from modelkit.core.wording import counted, quoted, quoted_listing
from modelkit.data.columns import Coded, Values, as_coded, naming_rows, plain_level
from modelkit.data.sample import Sample
from modelkit.formulas.design import Design, NewRows
from modelkit.formulas.evaluation import Evaluator
from modelkit.formulas.expressions import Expression
from modelkit.formulas.factors import require_clear_comparisons, undefined
from modelkit.formulas.functions import Categorized, as_floats


def response_values(expression: Expression, value: Any, labels: pd.Index) -> Values:
    """A calculated response, checked to be one defined value for each row."""
    value = value.values if isinstance(value, Categorized) else value
    if not isinstance(value, Coded) and value.ndim != 1:
        raise FormulaError(f"The response must be one column, but {expression.name} gives {value.shape[1]}.")
    if (faulty := value.codes < 0 if isinstance(value, Coded) else ~np.isfinite(value)).any():
        raise undefined(expression, naming_rows(labels, faulty))
    return value


def learn_response(evaluator: Evaluator, response: Expression, sample: Sample, repeats: Array | None = None) -> Values:
    """The response of the fitted rows, from which a transform such as `center(y)` learns."""
    require_clear_comparisons(response, sample.variables)
    return response_values(response, evaluator.learn(response, sample.values, repeats), sample.labels)


def frozen_response(design: Design, rows: Sample | NewRows) -> Values:
    """The response of any rows, calculated as it was at fit time."""
    response = design.formula.response
    values = response_values(response, design.evaluator.apply(response, rows.values), rows.labels)
    return design.evaluator.levels_of(response.columns[0], values) if design.has_time_classes else values


def numeric_response(name: str, values: Values) -> Array:
    """The response of a linear model."""
    if isinstance(values, Coded) and (text := [level for level in values.levels if isinstance(level, str)]):
        words = [level for level in text if pd.isna(pd.to_numeric(level, errors="coerce"))]
        advice = (
            "Use logit for a two-valued response"
            if len(text) == 2
            else "Correct those, and convert it with pandas.to_numeric"
        )
        if len(words) == len(text) > 2:
            advice = "For several classes, use multinomial or ordinal"
        raise DataError(
            f"The response {quoted(name)} must hold numbers, but has text such as "
            f"{quoted_listing((words or text)[:3])}. {advice}."
        )
    return as_floats(values)


def constant_response(name: str, value: Any) -> DataError:
    return DataError(
        f"The response {quoted(name)} is {quoted(plain_level(value))} in every row used, "
        "so there is nothing to explain."
    )


@dataclass(frozen=True)
class Outcomes:
    """The two values of a binary response. The model gives the probability of `event`."""

    name: str
    event: Any
    other: Any

    def __str__(self) -> str:
        return self.name if self.event is True and not self.name.isidentifier() else f"{self.name} = {self.event}"

    def indicate(self, values: Values) -> Array:
        """1.0 for the event, and 0.0 for the other value."""
        coded = as_coded(values)
        positions = coded.positions_in((self.other, self.event))
        if (positions < 0).any():
            raise DataError(
                f"The response {quoted(self.name)} was {quoted(self.event)} or {quoted(self.other)} when the model "
                f"was fitted, but now has {quoted_listing(dict.fromkeys(coded[positions < 0].decoded()), most=4)}."
            )
        return positions.astype(float)


def binary_response(name: str, values: Values, event: Any) -> tuple[Outcomes, Array]:
    """Settle which value is the event. Only 0/1 and booleans settle it by themselves."""
    coded = as_coded(values).without_unused()
    levels = coded.levels
    if len(levels) == 1:
        raise constant_response(name, levels[0])
    if len(levels) > 2:
        raise DataError(
            f"A logit needs a response with two values, but {quoted(name)} has {counted(len(levels), 'value')}: "
            f"{quoted_listing(levels)}. Use multinomial or ordinal, or put a condition on the left, as in "
            f"I({name} == {quoted(levels[-1])})."
        )
    if event is None and set(levels) != {0, 1}:
        raise DataError(
            f"The response {quoted(name)} has the values {quoted_listing(levels)}. "
            f"Say which one to model, as in event={quoted(levels[1])}."
        )
    chosen = level_named(name, levels, 1 if event is None else event, "event")
    outcomes = Outcomes(name, chosen, levels[1 - levels.index(chosen)])
    return outcomes, outcomes.indicate(coded)


def matching_level(levels: tuple[Any, ...], wanted: Any) -> Any:
    """The one level that a value stands for, even if it was typed as text or in another case; or None."""
    wanted = plain_level(wanted)
    matches = [level for level in levels if level == wanted] or [
        level for level in levels if str(wanted).casefold() in (str(level).casefold(), f"{level}.0")
    ]
    return matches[0] if len(matches) == 1 else None


def level_named(name: str, levels: tuple[Any, ...], wanted: Any, option: str) -> Any:
    """The level of the response `name` that an option asks for."""
    if (level := matching_level(levels, wanted)) is None:
        raise DataError(
            f"{option}={quoted(wanted)} is not a value of {quoted(name)}, which has {quoted_listing(levels)}."
        )
    return level
