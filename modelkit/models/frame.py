"""A formula joined to its rows: everything that is settled before a family is fitted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FitError
from modelkit.core.wording import counted, quoted
from modelkit.data.columns import Values
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.rows import Rows, add
from modelkit.data.sample import Sample, take_sample
from modelkit.data.variables import TIMES
from modelkit.formulas.design import Design, learn_design
from modelkit.formulas.design_matrix import DesignMatrix
from modelkit.formulas.evaluation import Functions, checked_functions
from modelkit.formulas.expressions import Name
from modelkit.formulas.parsing import parse, require_text
from modelkit.formulas.terms import Term
from modelkit.models.responses import frozen_response, learn_response
from modelkit.solvers.basis import Basis, OverflowInColumn, Projection, find_basis

FEW_COLUMNS = 2000
TINY = 1e-140
"""The squares of smaller numbers lose digits, or vanish."""

Encode = Callable[[Values], Array]


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """A design, its columns and its response, on rows that no longer change."""

    streamed: ClassVar[bool] = False

    design: Design
    sample: Sample
    matrix: DesignMatrix
    response: Values
    weights: str | None
    cluster: str | None
    frequencies: bool = field(default=False, kw_only=True)
    """Whether a weight counts as that many rows. If not, it is a precision in OLS and a sampling weight in a logit."""

    @property
    def counts(self) -> tuple[int, int]:
        """The rows used, and the rows given."""
        return len(self.sample), len(self.sample.frame)

    @property
    def repeats(self) -> Array | None:
        """The weights, if they are frequencies."""
        return self.sample.weights if self.frequencies else None

    @property
    def cases(self) -> float:
        """The rows used, each as often as its frequency says."""
        return len(self.sample) if self.repeats is None else float(self.repeats.sum())

    @property
    def log_weights(self) -> float:
        return 0.0 if self.sample.weights is None else float(np.log(self.sample.weights).sum())

    def rows(self, y: Array, encode: Encode | None = None) -> Rows:
        """The rows with the response `y`. A source needs the function that made `y` from `response`."""
        return Rows(self.matrix, y, self.sample.weights)

    def sum(self, work: Callable[["ModelFrame"], Any], *, combine: Callable[[Any, Any], Any] = add) -> Any:
        """Add up `work` over the problem's batches, of which rows in memory are one."""
        return work(self)

    def on_sample(self) -> "ModelFrame":
        """The rows that charts may draw."""
        return self

    def with_mean_weight_one(self) -> "ModelFrame":
        weights: Any = self.sample.weights
        return replace(self, sample=replace(self.sample, weights=weights / weights.mean()))

    def with_classes(self) -> "ModelFrame":
        """The problem for a logit, in which a response of dates or durations is not a number of days."""
        evaluator, node = self.design.evaluator, self.design.formula.response.node
        if not isinstance(node, Name) or (variable := self.design.variables[node.column]).kind not in TIMES:
            return self
        design = replace(self.design, evaluator=replace(evaluator, times={**evaluator.times, node.column: variable}))
        return replace(self, design=design, response=frozen_response(design, self.sample))

    def with_terms(self, terms: Iterable[Term]) -> "ModelFrame":
        """The problem for some of the terms, on the same rows."""
        design = self.design.with_terms(terms)
        return replace(
            self, design=design, matrix=DesignMatrix(design.coded_terms, self.matrix.values, len(self.sample))
        )

    def with_formula(self, text: str) -> "ModelFrame":
        """The problem for other terms in the same columns, with the same response and rows."""
        sample, functions = self.sample, self.design.evaluator.functions
        parsed = parse(text, ColumnNames(sample.values), functions=functions)
        design, matrix = learn_design(parsed, sample, functions, frequencies=self.repeats)
        problem = replace(self, design=design, matrix=matrix)
        return problem.with_classes() if self.design.has_time_classes else problem

    def at(self, rows: Array, weights: Array | None) -> "ModelFrame":
        """The problem on some of the rows, with new weights. The design keeps what it learned from them all."""
        own = self.sample
        values = {name: column[rows] for name, column in own.values.items()}
        sample = replace(own, used=np.arange(len(own.frame))[own.used][rows], values=values, weights=weights)
        encoded = {factor: self.matrix.values[factor][rows] for factor in self.design.factors.values()}
        matrix = DesignMatrix(self.design.coded_terms, encoded, len(rows))
        return replace(self, sample=sample, matrix=matrix, response=self.response[rows])

    def basis_for(self, rows: Rows) -> tuple[Basis, Projection]:
        """`find_basis`, with its failures put in the user's terms."""
        if not self.matrix.width:
            raise FitError("The model has no column to fit. Add a term, or keep the intercept.")
        try:
            basis, projection = find_basis(rows, intercept=self.design.formula.intercept)
        except OverflowInColumn as error:
            name = [*self.design.column_names, self.design.formula.response.name][error.args[0]]
            raise DataError(f"{quoted(name)} is too large to calculate with, at 1e150 or so. Rescale it.") from None
        if (faint := basis.lengths < TINY).any():
            some = self.matrix.take(slice(None, None, self.matrix.length // 1000 + 1), basis.shift).columns()
            if (faint := faint & some.any(axis=1) & (np.abs(some).max(axis=1) < TINY)).any():
                raise too_small(self.design.column_names[faint.argmax()])
        if not basis.rank:
            raise FitError("Every column of the model is zero. Add a term, or keep the intercept.")
        return basis, projection

    def require_room(self) -> None:
        """Refuse far more columns than rows before their cross-products, whose size the rows do not bound."""
        if self.matrix.width > max(2 * self.counts[0], FEW_COLUMNS):
            self.require_spare_rows(self.counts[0], self.matrix.width)

    def require_spare_rows(self, n: float, rank: int) -> None:
        if n > rank:
            return
        rows, formula = self.counts[0], self.design.formula
        have = (
            counted(rows, "usable row") if n == rows else f"weights in {quoted(self.weights)} that count as {n:g} rows"
        )
        coefficients = counted(max(self.matrix.width, rank), "coefficient")
        raise FitError(
            f"The model for {formula.response.name} has {coefficients} but only {have}, "
            f"which leaves no residual degree of freedom to judge it by. Use fewer terms or more rows. "
            f"{' '.join(self.sample.notes)}".rstrip()
        )


def too_small(name: str) -> DataError:
    return DataError(f"{quoted(name)} is too small to calculate with, at 1e-140 or less. Rescale it.")


def model_frame(
    formula: str,
    data: Data,
    *,
    weights: str | None = None,
    cluster: str | None = None,
    functions: Functions | None = None,
    frequencies: bool = False,
    keyword: str = "weights=",
) -> ModelFrame:
    """Read a formula and fix its rows. `keyword` is the option by which the user named the weights."""
    own = checked_functions(functions)
    require_text(formula)
    frame = as_frame(data)
    columns = ColumnNames(frame.columns)
    weights = None if weights is None else columns.find(weights, user=keyword)
    cluster = None if cluster is None else columns.find(cluster, user="cluster=")
    parsed = parse(formula, columns, functions=own, reserved=(weights, cluster))
    sample = take_sample(frame, [*parsed.columns, *([] if cluster is None else [cluster])], weights=weights)
    sample.losses.warn_if_most(parsed.response.columns)
    repeats = sample.weights if frequencies else None
    design, matrix = learn_design(parsed, sample, own, frequencies=repeats)
    response = learn_response(design.evaluator, parsed.response, sample, repeats)
    return ModelFrame(design, sample, matrix, response, weights, cluster, frequencies=frequencies)


def frame_for_design(
    design: Design, data: Data, *, weights: str | None, cluster: str | None, also: Iterable[str]
) -> ModelFrame:
    """The problem of a frozen design, on the rows of `data` that are complete for it and for any of `also`."""
    frame = as_frame(data)
    columns = ColumnNames(frame.columns)
    names = [*design.formula.columns, *(name for name in (weights, cluster) if name is not None)]
    names += filter(columns.matches, also)
    found = {name: frame[columns.find(name, user="The model")] for name in names}
    found |= {name: variable.recoded(found[name]) for name, variable in design.variables.items()}
    frame = pd.DataFrame(found, copy=False)
    sample = take_sample(frame, names, weights=weights)
    for name, variable in design.variables.items():
        if sample.variables[name].categorical and not variable.categorical:
            raise variable.changed(frame[name])
    return under_design(design, sample, weights, cluster)


def under_design(design: Design, sample: Sample, weights: str | None, cluster: str | None) -> ModelFrame:
    """The problem of a frozen design, on rows whose numbers are known to be finite."""
    response = frozen_response(design, sample)
    matrix, _ = design.encode(sample.values, sample.labels, finite=True)
    return ModelFrame(design, sample, matrix, response, weights, cluster)
