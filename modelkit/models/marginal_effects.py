"""Average marginal effects on the scale of the response, by input, with delta-method errors.

statsmodels treats each design column as free to move alone, which is wrong for squares, splines and
interactions, and it does not average with weights.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.data.columns import Values
from modelkit.data.rows import Block, Rows
from modelkit.formulas.coding import CodedTerm
from modelkit.formulas.contrasts import Treatment
from modelkit.formulas.design_matrix import DesignMatrix
from modelkit.models.model import FittedModel
from modelkit.models.normal_theory import wald_columns

STEP = 1e-5
BATCH_CELLS = 2**22


class _Effect(NamedTuple):
    """A sum over the rows. Its gradient is X' `by_row`, plus `direct` in the `columns` that the input is part of."""

    label: str
    total: float
    by_row: Array
    columns: Array
    direct: Array


def marginal_effects(model: FittedModel, level: float) -> pd.DataFrame:
    effects, rows, names = _effects(model), model.basis.shifted_rows(model.rows), list[str]()
    sums = [np.zeros((0, len(model.shifted) + 1))]
    while some := list(islice(effects, max(BATCH_CELLS // len(model.y), 1))):
        names += [effect.label for effect in some]
        sums.append(_with_gradients(some, rows))
    table = np.vstack(sums) / model.n
    gradients = table[:, 1:][:, model.basis.kept]
    gradients = gradients if model.basis.well_conditioned else gradients @ model.basis.inverse
    estimates = np.where(_estimable(model, table[:, 1:]), table[:, 0], np.nan)
    variances = np.where(np.isnan(estimates), np.nan, np.sum(gradients @ model.covariance.matrix * gradients, axis=1))
    return pd.DataFrame({"term": names, **wald_columns(estimates, variances, level, np.inf)})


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
    by_row = np.array([effect.by_row for effect in effects])
    gradients = rows.sum(lambda block: block.x.summed_with(by_row[:, block.at].T)).T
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

    def _at(self, values: Values) -> "_TermValues | None":
        """The input's terms at other values, or None if some row has no prediction there."""
        inputs, labels = {**self.inputs, self.name: values}, pd.RangeIndex(len(values))
        matrix, unusable = self.model.design.encode(inputs, labels, terms=self.terms, strict=False)
        return None if unusable.any() else _TermValues(matrix, self.coefficients)

    def _undefined(self, label: str) -> _Effect:
        return _Effect(label, np.nan, np.zeros(len(self.values)), self.columns, np.zeros(len(self.columns)))

    def slope(self, first: Array, second: Array) -> _Effect:
        """`first` and `second` are the derivatives of the inverse link in each row."""
        functions = self.model.design.evaluator.functions
        if any(factor.levels or factor.expression.steps_with(self.name, functions) for factor in self.factors):
            return self._undefined(self.name)  # A step, such as I(x > 3), has no slope.
        x = np.asarray(self.values, dtype=float)
        # Near zero a relative step keeps log(x) and sqrt(x) defined.
        step = STEP * (np.minimum(x, x.std() or 1) if x.min() > 0 else x.std() or 1)
        before, after = x - np.maximum(step, np.abs(x) * 1e-12), x + np.maximum(step, np.abs(x) * 1e-12)
        low, high = self._at(before), self._at(after)
        if low is None or high is None:
            return self._undefined(self.name)
        scale, changes = self.weights / (after - before), np.empty(len(x))
        density = scale * first

        def sums(block: Block) -> Array:
            # Subtracting first keeps the digits that summing would lose.
            rises = block.x.columns() - low.rows.columns.take(block.at).columns()
            changes[block.at] = self.coefficients @ rises
            return rises @ density[block.at]

        direct = high.rows.sum(sums, dense=True)
        total = np.sum(changes * density)  # A dot product would leave BLAS's threads spinning.
        return _Effect(self.name, total, changes * scale * second, self.columns, direct)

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
        rest = self.model.linear_predictor - actual.linear
        # Terms with no other input are the same in every row.
        length = len(coded) if len(self.inputs) > 1 else 1

        def at_level(code: int) -> _Effect | None:
            part = self._at(self.values[np.full(length, np.argmax(coded.codes == code))])
            if part is None:
                return None
            mean, slopes = self.model.family.glm.means_and_slopes(rest + part.linear)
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
                yield _Effect(
                    label, high.total - low.total, high.by_row - low.by_row, self.columns, high.direct - low.direct
                )


class _TermValues:
    """The columns of some terms, and their part of the linear predictor. One row may stand for all."""

    def __init__(self, matrix: DesignMatrix, coefficients: Array) -> None:
        self.rows, self.coefficients = Rows(matrix, np.zeros(matrix.length)).for_many_passes(), coefficients

    @cached_property
    def linear(self) -> Array:
        return self.rows.collect(lambda block: block.x.times(self.coefficients))

    def summed_with(self, values: Array) -> Array:
        values = values if len(self.rows) > 1 else values.sum(keepdims=True)
        return self.rows.sum(lambda block: block.x.summed_with(values[block.at]))
