"""The classes of a many-valued response, and their reference or order."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from typing import Any

import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError, ModelkitError
from modelkit.core.wording import agreeing, counted, quoted, quoted_listing
from modelkit.data.columns import Values, as_coded, plain_level
from modelkit.formulas.expressions import Expression, Name
from modelkit.models.frame import ModelFrame
from modelkit.models.responses import constant_response, level_named, matching_level
from modelkit.solvers.many_classes import ClassKernel, Multinomial, ProportionalOdds

MOST_UNORDERED = 50
MOST_ORDERED = 200


@dataclass(frozen=True)
class Classes:
    """The values of a response. A class's code is its place in `levels`."""

    name: str
    levels: tuple[Any, ...]
    reference: int | None
    """The code of the class that the others are compared with; None if the classes are ordered."""
    absent: tuple[Any, ...] = ()
    """Classes that were given a place in the order, but have no rows."""

    @property
    def logits(self) -> ClassKernel:
        count = len(self.levels) - 1
        return ProportionalOdds(count) if self.reference is None else Multinomial(count, self.reference)

    def encode(self, values: Values) -> Array:
        """Each row's code, as a float."""
        coded = as_coded(values)
        positions = coded.positions_in(self.levels)
        if (positions < 0).any():
            raise DataError(
                f"The response {quoted(self.name)} was {quoted_listing(self.levels, last='or')} when the model was "
                f"fitted, but now has {quoted_listing(dict.fromkeys(coded[positions < 0].decoded()), most=4)}."
            )
        return positions.astype(float)

    def require_rows(self, present: Iterable[Any]) -> None:
        """Raise unless every class is among those `present` in some of the rows."""
        if lacking := [level for level in self.levels if level not in present]:
            raise DataError(f"No row has {self.name} = {quoted_listing(lacking, last='or')}. Merge rare classes.")

    def notes(self) -> list[str]:
        if self.reference is not None:
            return [
                f"The reference class is {self.name} = {self.levels[self.reference]}: each other class has its own "
                "log-odds against it."
            ]
        order = f"The order is {self.spelled_order()}: a positive estimate moves {self.name} towards {self.levels[-1]}."
        absent = (
            f"No row used has {self.name} = {quoted_listing(self.absent, last='or')}, so the model lacks "
            f"{agreeing(len(self.absent), 'that class', 'those classes')}."
        )
        return [order] + [absent] * bool(self.absent)

    def spelled_order(self) -> str:
        shown = self.levels if len(self.levels) <= 12 else (*self.levels[:3], "…", self.levels[-1])
        return " < ".join(map(str, shown))


def unordered_classes(problem: ModelFrame, reference: Any) -> Classes:
    """The classes of a multinomial logit. The reference is the first, unless another is named."""
    name, levels = _levels(problem, "A multinomial", MOST_UNORDERED)
    first = levels[0] if reference is None else level_named(name, levels, reference, "reference")
    return Classes(name, levels, levels.index(first))


def ordered_classes(problem: ModelFrame, order: Any) -> Classes:
    """The classes of an ordinal logit. Only numbers, booleans and an ordered Categorical have an order of their own."""
    name, levels = _levels(problem, "An ordinal", MOST_ORDERED)
    if not problem.design.formula.intercept:
        raise FormulaError("An ordinal logit has thresholds in place of an intercept, and needs them. Remove the - 1.")
    if order is None:
        response = problem.design.formula.response
        order = declared_order(response, problem.sample.frame)
        intervals = response.cuts and "cut" not in problem.design.evaluator.functions
        if order is None and (intervals or problem.design.has_time_classes):
            order = levels
    if order is None and any(isinstance(level, str) for level in levels):
        raise DataError(
            f"The response {quoted(name)} holds text, which has no order of its own: {quoted_listing(levels)}. "
            "List its values from lowest to highest in order=[...]."
        )
    if order is None:
        return Classes(name, tuple(sorted(levels)), None)
    if isinstance(order, str | Set | Mapping) or not isinstance(order, Iterable):
        raise ModelkitError(f"order= takes a list of the values of {name}, lowest first, but got {quoted(order)}.")
    asked = [plain_level(level) for level in order]
    places = [matching_level(levels, wanted) for wanted in asked]
    if unplaced := [level for level in levels if level not in places]:
        raise DataError(
            f"order= must list every value of {quoted(name)}, but lacks {quoted_listing(unplaced)}. "
            f"It has {quoted_listing(asked) or 'none'}."
        )
    if repeated := [level for level in levels if places.count(level) > 1]:
        raise ModelkitError(f"order= must list each value once, but repeats {quoted_listing(repeated)}.")
    absent = tuple(wanted for wanted, level in zip(asked, places, strict=True) if level is None)
    return Classes(name, tuple(level for level in places if level is not None), None, absent)


def declared_order(response: Expression, frame: pd.DataFrame) -> list[Any] | None:
    """The categories of a response that is a column of ordered categories."""
    if not isinstance(response.node, Name):
        return None
    dtype = frame[response.columns[0]].dtype
    return list(dtype.categories) if getattr(dtype, "ordered", False) else None


def _levels(problem: ModelFrame, model: str, most: int) -> tuple[str, tuple[Any, ...]]:
    name, levels = problem.design.formula.response.name, as_coded(problem.response).without_unused().levels
    if len(levels) == 1:
        raise constant_response(name, levels[0])
    if len(levels) > most:
        raise DataError(
            f"{model} logit takes at most {most} classes, but {quoted(name)} has {counted(len(levels), 'value')}. "
            "Merge them into fewer, or use ols for a measurement."
        )
    return name, levels
