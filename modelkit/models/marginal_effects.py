"""Average marginal effects on the scale of the response, by input, with delta-method errors.

statsmodels treats each design column as free to move alone, which is wrong for squares, splines and
interactions, and it does not average with weights. Each row keeps its own offset.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.data.columns import Values
from modelkit.data.rows import Rows
from modelkit.formulas.coding import CodedTerm
from modelkit.formulas.contrasts import Treatment
from modelkit.formulas.design_matrix import DesignMatrix
from modelkit.formulas.factors import Factor
from modelkit.formulas.functions import as_floats
from modelkit.models.model import FittedModel
from modelkit.models.normal_theory import wald_columns

STEP = 1e-5
BATCH_CELLS = 2**22


class _Effect(NamedTuple):
    """A sum over the rows. Its gradient is X' `by_row`, plus `direct` in the `columns` that the input is part of."""

    label: str
    total: float
    by_row: Array | None
    columns: Array
    direct: Array


def marginal_effects(model: FittedModel, level: float) -> pd.DataFrame:
    effects, rows, names = _effects(model), model.basis.shifted_rows(model.rows), list[str]()
    sums = [np.zeros((0, len(model.shifted) + 1))]
    while some := list(islice(effects, max(BATCH_CELLS // len(model.y), 1))):
        names += [effect.label for effect in some]
        sums.append(_with_gradients(some, rows))
    table = np.vstack(sums) / model.basis.total_weight
    gradients = table[:, 1:][:, model.basis.kept]
    gradients = gradients if model.basis.well_conditioned else gradients @ model.basis.inverse
    estimates = np.where(_estimable(model, table[:, 1:]), table[:, 0], np.nan)
    variances = np.where(np.isnan(estimates), np.nan, np.sum(gradients @ model.covariance.matrix * gradients, axis=1))
    return pd.DataFrame({"term": names, **wald_columns(estimates, variances, level, model.df_inference)})


def _effects(model: FittedModel) -> Iterator[_Effect]:
    terms = defaultdict(list)
    for term in model.design.terms:
        for name in term.term.columns:
            terms[name].append(term)
    link, linear = model.family.link, model.linear_predictor
    derivatives = link.derivative(linear), link.second_derivative(linear)
    for name in model.design.formula.inputs:
        varied = _VariedInput(model, name, terms[name])
        yield from varied.level_changes() if model.design.is_categorical(name) else [varied.slope(*derivatives)]


def _with_gradients(effects: list[_Effect], rows: Rows) -> Array:
    """A line for each effect: its total, and then its gradient. One pass serves them all."""
    gradients = np.zeros((len(effects), rows.columns.width))
    if summed := [place for place, effect in enumerate(effects) if effect.by_row is not None]:
        by_row = np.array([effects[place].by_row for place in summed])
        gradients[summed] = rows.sum(lambda block: block.x.summed_with(by_row[:, block.at].T)).T
    for gradient, effect in zip(gradients, effects, strict=True):
        gradient[effect.columns] += effect.direct
    return np.column_stack([[effect.total for effect in effects], gradients])


def _estimable(model: FittedModel, gradients: Array) -> Array:
    """An effect means nothing if it depends on which of some aliased columns was dropped."""
    if not len(model.basis.aliased):
        return np.ones(len(gradients), dtype=bool)
    aliases = model.basis.aliases()
    sizes = np.linalg.norm(gradients[:, model.basis.kept] @ model.basis.inverse, axis=1)
    return (np.abs(gradients @ aliases) <= 1e-6 * np.outer(sizes, model.basis.lengths @ np.abs(aliases))).all(axis=1)


class _VariedInput:
    """The model with one input replaced."""

    def __init__(self, model: FittedModel, name: str, terms: list[CodedTerm]) -> None:
        self.model, self.name, self.terms, self.sample = model, name, terms, model.frame.sample
        self.values = self.sample.values[name]
        self.inputs = {column: self.sample.values[column] for term in terms for column in term.term.columns}
        self.factors = [model.design.factors[f] for term in terms for f in term.term.factors if name in f.columns]
        self.columns = np.array([column for term in terms for column in term.columns], dtype=np.intp)
        self.coefficients = model.shifted[self.columns]
        self.weights = 1.0 if self.sample.weights is None else self.sample.weights
        self.offsets = [offset for offset in model.design.formula.offsets if name in offset.columns]

    def _offsets_at(self, values: Values) -> Array | float:
        """The offsets that the input is part of, at other values."""
        if not self.offsets:
            return 0.0
        inputs = {**self.sample.values, self.name: values}
        total = sum(as_floats(self.model.design.evaluator.apply(offset, inputs)) for offset in self.offsets)
        return np.where(np.isfinite(total), total, np.nan)

    def _at(self, values: Values) -> "_TermValues | None":
        """The input's terms at other values, or None if some row has no prediction there."""
        inputs, labels = {**self.inputs, self.name: values}, pd.RangeIndex(len(values))
        matrix, unusable = self.model.design.encode(inputs, labels, terms=self.terms, strict=False)
        return None if unusable.any() else _TermValues(matrix, self.coefficients)

    def _undefined(self, label: str) -> _Effect:
        return _Effect(label, np.nan, None, self.columns, np.zeros(len(self.columns)))

    def slope(self, first: Array, second: Array) -> _Effect:
        """`first` and `second` are the derivatives of the inverse link in each row."""
        functions = self.model.design.evaluator.functions
        expressions = [*self.offsets, *(factor.expression for factor in self.factors)]
        if any(each.levels for each in self.factors) or any(
            each.steps_with(self.name, functions) for each in expressions
        ):
            return self._undefined(self.name)  # A step, such as I(x > 3), has no slope.
        x = np.asarray(self.values, dtype=float)
        # Near zero a relative step keeps log(x) and sqrt(x) defined.
        step = STEP * (np.minimum(x, x.std() or 1) if x.min() > 0 else x.std() or 1)
        before, after = x - np.maximum(step, np.abs(x) * 1e-12), x + np.maximum(step, np.abs(x) * 1e-12)
        low, high = self._at(before), self._at(after)
        if low is None or high is None:
            return self._undefined(self.name)
        scale = self.weights / (after - before)
        density, direct = scale * first, np.zeros(len(self.model.shifted))
        changes = np.zeros(len(x)) + (self._offsets_at(after) - self._offsets_at(before))
        for columns, rises in self._rises(low.values, high.values):
            changes += rises.linear
            direct[columns] += rises.summed_with(density)
        total = np.sum(changes * density)  # A dot product would leave BLAS's threads spinning.
        return _Effect(self.name, total, changes * scale * second, self.columns, direct[self.columns])

    def _rises(
        self, low: Mapping[Factor, Array], high: Mapping[Factor, Array]
    ) -> Iterator[tuple[Array, "_TermValues"]]:
        """Parts that add up to the rise of the columns from `low` to `high`, in each of which one factor rises.

        Subtracting a factor's values, and not sums of columns, keeps the digits, and levels stay as codes.
        """
        values = dict(low)
        for factor in dict.fromkeys(self.factors):
            terms = [term for term in self.terms if factor.expression in term.term.factors]
            columns = np.array([column for term in terms for column in term.columns], dtype=np.intp)
            matrix = DesignMatrix(terms, values | {factor: high[factor] - low[factor]}, len(self.values))
            yield columns, _TermValues(matrix, self.model.shifted[columns])
            values[factor] = high[factor]

    def level_changes(self) -> Iterator[_Effect]:
        coded, reference = self.model.design.evaluator.levels_of(self.name, self.values), 0
        for factor in self.factors:
            if factor.expression.categorizes and isinstance(factor.contrast, Treatment):
                named = factor.levels[factor.contrast.position(factor.levels)]
                spelled = list(map(str, coded.levels))
                # Any of the levels that lump() merged stands for them all.
                merged = (level for level in spelled if level not in set(map(str, factor.levels)))
                reference = spelled.index(str(named) if str(named) in spelled else next(merged))
        actual = _TermValues(DesignMatrix(self.terms, self.model.frame.matrix.values, len(coded)), self.coefficients)
        rest = self.model.linear_predictor - actual.linear - self._offsets_at(self.values)
        # Terms with no other input are the same in every row.
        length = len(coded) if len(self.inputs) > 1 or self.offsets else 1
        unbounded_log = self.model.family.link.name == "log" and self.model.family.support != "share"
        a_row = np.zeros(len(coded.levels), dtype=np.intp)
        a_row[coded.codes] = np.arange(len(coded))
        in_proportion = self._in_proportion(rest) if length == 1 and unbounded_log else None

        def at_level(code: int) -> _Effect | None:
            if (part := self._at(values := self.values[np.full(length, a_row[code])])) is None:
                return None
            if in_proportion is not None:
                return in_proportion(part)
            mean, slopes = self.model.family.glm.means_and_slopes(rest + part.linear + self._offsets_at(values))
            density = self.weights * slopes
            direct = part.summed_with(density) - actual.summed_with(density)
            return _Effect("", np.sum(self.weights * mean), density, self.columns, direct)

        low = at_level(reference)
        for code, level in enumerate(coded.levels):
            if code == reference:
                continue
            label, high = f"{self.name}[T.{level}]", at_level(code)
            if low is None or high is None:
                yield self._undefined(label)
            else:
                by_row = None if high.by_row is None else high.by_row - low.by_row
                yield _Effect(label, high.total - low.total, by_row, high.columns, high.direct - low.direct)

    def _in_proportion(self, rest: Array) -> Callable[["_TermValues"], _Effect]:
        """Under a log link a level multiplies every row's mean alike, so one pass over the rows serves all levels."""
        means = self.weights * np.exp(rest - (top := rest.max()))
        rows, total = self.model.basis.shifted_rows(self.model.rows), means.sum()
        others = rows.sum(lambda block: block.x.summed_with(means[block.at]))

        def at_level(part: _TermValues) -> _Effect:
            gradient, ratio = others.copy(), np.exp(top + part.linear[0])
            gradient[self.columns] = part.summed_with(np.array([total])) - total * self.model.basis.shift[self.columns]
            return _Effect("", ratio * total, None, np.arange(len(gradient)), ratio * gradient)

        return at_level


class _TermValues:
    """The columns of some terms, and their part of the linear predictor. One row may stand for all."""

    def __init__(self, matrix: DesignMatrix, coefficients: Array) -> None:
        self.values = matrix.values
        self.rows, self.coefficients = Rows(matrix, np.zeros(matrix.length)).for_many_passes(), coefficients

    @cached_property
    def linear(self) -> Array:
        return self.rows.collect(lambda block: block.x.times(self.coefficients))

    def summed_with(self, values: Array) -> Array:
        values = values if len(self.rows) > 1 else values.sum(keepdims=True)
        return self.rows.sum(lambda block: block.x.summed_with(values[block.at]))
