"""The model frame: a formula joined to its rows, with everything that is settled before a family is fitted."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FitError, FormulaError
from modelkit.core.wording import counted, quoted
from modelkit.data.batches import Batches, RowSource, add
from modelkit.data.columns import Coded, Values
from modelkit.data.frames import ColumnNames, Data
from modelkit.data.rows import Rows
from modelkit.data.sample import Sample, complete_cases
from modelkit.data.sources import row_source
from modelkit.data.sources.first_pass import first_pass
from modelkit.data.variables import TIMES
from modelkit.formulas.design import Design, learn_design
from modelkit.formulas.design_matrix import DesignMatrix
from modelkit.formulas.evaluation import Evaluator, Functions, checked_functions
from modelkit.formulas.expressions import Call, Constant, Expression, Name, calls_in
from modelkit.formulas.functions import Categorized
from modelkit.formulas.parsing import Formula, parse, require_text
from modelkit.formulas.terms import Term
from modelkit.formulas.transforms import LEARNED
from modelkit.models.responses import frozen_response, learn_response
from modelkit.solvers.basis import Basis, OverflowInColumn, Projection, find_basis, narrowed

FEW_COLUMNS = 2000
TINY = 1e-140
"""The squares of smaller numbers lose digits, or vanish."""

Encode = Callable[[Values], Array]


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """A design, its columns and its response, on rows that no longer change.

    Where the rows are read in batches, `sample`, `matrix` and `response` hold only a random sample and a row for every
    level and extreme. So reach the rows through `rows` or `sum`; through `whole`, if all are needed at once; or through
    `on_sample`, for a chart.
    """

    design: Design
    sample: Sample
    matrix: DesignMatrix
    response: Values
    weights: str | None
    cluster: str | None
    _: KW_ONLY
    frequencies: bool = False
    """Whether a weight counts as that many rows. If not, it is a precision in OLS and a sampling weight in a logit."""
    offset: str | None = None
    """The column that is added to the linear predictor."""
    _weight_unit: float = 1.0
    _bases: list[tuple[tuple[str, ...], Basis, Projection]] = field(default_factory=list)
    """The bases that took a pass over batches, which frames with fewer terms reuse."""

    @property
    def counts(self) -> tuple[int, int]:
        """The rows used, and the rows given."""
        return self.sample.n_used, self.sample.dropped.rows

    @property
    def repeats(self) -> Array | None:
        """The weights, if they are frequencies."""
        return self.sample.weights if self.frequencies else None

    @property
    def offsets(self) -> Array | None:
        return None if self.offset is None else np.asarray(self.sample.values[self.offset], dtype=float)

    @property
    def cases(self) -> float:
        """The rows used, each as often as its frequency says."""
        return self.sample.total_weight if self.frequencies else self.sample.n_used

    @property
    def log_weights(self) -> float:
        return self.sample.log_weights

    @property
    def batches(self) -> "Batches[ModelFrame]":
        """The frame of each batch of rows."""
        options = {"weights": self.weights, "offset": self.offset, "frequencies": self.frequencies}
        return self.sample.frames.map(partial(_of_batch, self.design, self._weight_unit, options), known=self)

    @property
    def in_memory(self) -> bool:
        """Whether `whole` succeeds. It is for choosing the cheaper of two methods, or leaving out an optional extra."""
        return self.sample.frames.in_memory

    def sum(self, work: Callable[["ModelFrame"], Any], *, combine: Callable[[Any, Any], Any] = add) -> Any:
        """Add up `work` over the batches."""
        return self.batches.sum(work, combine=combine)

    def whole(self, what: str = "This") -> "ModelFrame":
        """This frame if it holds all its rows, or else an error that opens with `what`."""
        return self.batches.whole(what)

    def on_sample(self) -> "ModelFrame":
        """The rows that charts may draw: all of those in memory, or else a seeded sample."""
        if self.in_memory:
            return self
        rows, weights = np.arange(self.sample.n_random), self.sample.weights
        return self._at(rows, None if weights is None else weights[rows])

    def rows(self, y: Array, encode: Encode | None = None) -> Rows:
        """The rows for a solver, where `y` is `encode(response)`. Without `encode`, they must all be in memory."""
        in_sample = Rows(self.matrix, y, self.sample.weights, offset=self.offsets)
        if encode is None:
            self.whole("This model")
            return in_sample
        batches = self.batches.map(lambda batch: batch.rows(encode(batch.response)), known=in_sample)
        return in_sample.over(batches, n_rows=self.sample.n_used, n_random=self.sample.n_random)

    def with_mean_weight_one(self) -> "ModelFrame":
        unit = self.sample.total_weight / self.sample.n_used
        sample = self.sample.with_weights_over(unit)
        return replace(self, sample=sample, _weight_unit=self._weight_unit * unit, _bases=[])

    def with_classes(self) -> "ModelFrame":
        """The frame for a logit, in which a response of dates or durations is a set of classes, not of days."""
        evaluator, node = self.design.evaluator, self.design.formula.response.node
        if not isinstance(node, Name) or (variable := self.design.variables[node.column]).kind not in TIMES:
            return self
        design = replace(self.design, evaluator=replace(evaluator, times={**evaluator.times, node.column: variable}))
        return replace(self, design=design, response=frozen_response(design, self.sample))

    def with_terms(self, terms: Iterable[Term]) -> "ModelFrame":
        """The frame for some of the terms, on the same rows."""
        design = self.design.with_terms(terms)
        return replace(
            self, design=design, matrix=DesignMatrix(design.coded_terms, self.matrix.values, len(self.sample))
        )

    def with_formula(self, text: str) -> "ModelFrame":
        """The frame for other terms in the same columns, with the same response and rows."""
        sample, functions = self.whole().sample, self.design.evaluator.functions
        parsed = parse(text, ColumnNames(sample.values), functions=functions)
        design, matrix = learn_design(parsed, sample, functions, frequencies=self.repeats)
        frame = replace(self, design=design, matrix=matrix)
        return frame.with_classes() if self.design.has_time_classes else frame

    def at(self, rows: Array, weights: Array | None) -> "ModelFrame":
        """The frame on some of the rows, with new weights. The design keeps what it learned from them all."""
        return self.whole()._at(rows, weights)

    def _at(self, rows: Array, weights: Array | None) -> "ModelFrame":
        encoded = {factor: self.matrix.values[factor][rows] for factor in self.design.factors.values()}
        matrix = DesignMatrix(self.design.coded_terms, encoded, len(rows))
        return replace(self, sample=self.sample.at(rows, weights), matrix=matrix, response=self.response[rows])

    def basis_for(self, rows: Rows) -> tuple[Basis, Projection]:
        """`find_basis`, with its failures put in the user's terms. Batches are not read again for fewer terms."""
        if self.in_memory:
            return self._find_basis(rows)
        names = self.design.column_names
        for known, basis, projection in self._bases:
            if names and len(set(known)) == len(known) and set(names) <= set(known):
                basis, projection = narrowed(basis, projection, np.array([known.index(name) for name in names]))
                if basis.rank:
                    return basis, projection
        self._bases.append((names, *self._find_basis(rows)))
        return self._bases[-1][1:]

    def _find_basis(self, rows: Rows) -> tuple[Basis, Projection]:
        if not self.matrix.width:
            raise FitError("The model has no column to fit. Add a term, or keep the intercept.")
        try:
            basis, projection = find_basis(rows, intercept=self.design.formula.intercept)
        except OverflowInColumn as error:
            name = [*self.design.column_names, self.design.formula.response.name][error.args[0]]
            raise DataError(f"{quoted(name)} is too large to calculate with, at 1e150 or so. Rescale it.") from None
        if (tiny := basis.lengths < TINY).any():
            some = self.matrix.take(slice(None, None, self.matrix.length // 1000 + 1), basis.shift).columns()
            if (tiny := tiny & some.any(axis=1) & (np.abs(some).max(axis=1) < TINY)).any():
                raise too_small(self.design.column_names[tiny.argmax()])
        if not basis.rank:
            raise FitError("Every column of the model is zero. Add a term, or keep the intercept.")
        return basis, projection

    def require_room(self) -> None:
        """Refuse far more columns than rows now, before their cross-products can exhaust the memory."""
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
    formula: str | Design,
    data: Data,
    *,
    weights: str | None = None,
    cluster: str | None = None,
    offset: str | None = None,
    functions: Functions | None = None,
    frequencies: bool = False,
    keyword: str = "weights=",
    complete_in: Iterable[str] = (),
) -> ModelFrame:
    """Join a new formula, or the design of a fitted model, to the complete rows of any row source.

    `keyword` is the option by which the user named the weights. For a fitted design, rows must also have a value in
    those columns of `complete_in` that the data has.
    """
    functions = checked_functions(functions)
    if not isinstance(formula, Design):
        require_text(formula)
    source = row_source(data)
    if cluster is not None:
        source.whole("cluster=")
    columns = ColumnNames(source.columns)
    if isinstance(formula, Design):
        others = [name for name in (weights, cluster, offset) if name is not None]
        sample = _sample_for_design(formula, source, [*others, *filter(columns.matches, complete_in)], weights)
        return _under_design(formula, sample, weights=weights, cluster=cluster, offset=offset, frequencies=frequencies)
    weights, cluster, offset = (
        None if name is None else columns.find(name, user=option)
        for name, option in ((weights, keyword), (cluster, "cluster="), (offset, "offset="))
    )
    parsed = parse(formula, columns, functions=functions, reserved=(weights, cluster, offset))
    sample = sample_for(parsed, source, weights=weights, others=(cluster, offset), functions=functions)
    if offset is not None and sample.variables[offset].kind != "number":
        raise DataError(f"The offset in {quoted(offset)} must be numbers.")
    sample.dropped.warn_if_most(parsed.response.columns)
    repeats = sample.weights if frequencies else None
    design, matrix = learn_design(parsed, sample, functions, frequencies=repeats)
    response = learn_response(design.evaluator, parsed.response, sample, repeats)
    return ModelFrame(design, sample, matrix, response, weights, cluster, offset=offset, frequencies=frequencies)


def sample_for(
    formula: Formula,
    source: RowSource,
    *,
    weights: str | None,
    others: Iterable[str | None] = (),
    functions: Functions | None = None,
    random: bool = True,
) -> Sample:
    """The complete rows for a formula. Without `random`, only the levels and extremes of batches are kept."""
    names = [name for name in dict.fromkeys([*formula.columns, *others, weights]) if name is not None]
    return first_pass(source.read(names), names, weights, partial(_calculated, formula, functions or {}), random=random)


def _sample_for_design(design: Design, source: RowSource, others: list[str], weights: str | None) -> Sample:
    """The complete rows of new data, under the model's names and with its codes for missing values."""
    columns = ColumnNames(source.columns)
    spelled = {name: columns.find(name, user="The model") for name in (*design.formula.columns, *others)}

    def conformed(frame: pd.DataFrame) -> pd.DataFrame:
        series = {name: frame[column] for name, column in spelled.items()}
        series |= {name: variable.recoded(series[name]) for name, variable in design.variables.items()}
        return pd.DataFrame(series, copy=False)

    frames = source.read(list(dict.fromkeys(spelled.values()))).map(conformed)
    sample = first_pass(frames, list(spelled), weights, lambda values: (), random=True)
    for name, variable in design.variables.items():
        if sample.variables[name].categorical and not variable.categorical:
            raise variable.changed(sample.frame[name])
    return sample


def _under_design(design: Design, sample: Sample, **options: Any) -> ModelFrame:
    """The frame of a fitted design, on rows whose numbers are known to be finite."""
    response = frozen_response(design, sample)
    matrix, _ = design.encode(sample.values, sample.labels, finite=True)
    return ModelFrame(design, sample, matrix, response, **options)


def _of_batch(design: Design, weight_unit: float, options: dict[str, Any], frame: pd.DataFrame) -> ModelFrame | None:
    sample, _ = complete_cases(frame, frame.columns, weights=options["weights"], described=False)
    if sample is None:
        return None
    return _under_design(design, sample.with_weights_over(weight_unit), cluster=None, **options)


def _calculated(formula: Formula, functions: Functions, values: Mapping[str, Values]) -> Iterator[tuple[str, Values]]:
    """What a first pass over batches must cover besides the columns: calculated levels, and the response."""
    factors = [each for each in formula.factors if not _learns(each, functions) and not isinstance(each.node, Name)]
    _learns(formula.response, functions)
    for expression in (*factors, formula.response):
        value = Evaluator(functions).apply(expression, values)
        value = value.values if isinstance(value, Categorized) else value
        if isinstance(value, Coded):
            yield expression.name, value
        elif expression is formula.response and value.ndim == 1:
            yield expression.name, value
            # A value between the extremes shows that the response is not binary.
            yield expression.name, (value > value.min()) & (value < value.max())


def _learns(expression: Expression, functions: Functions) -> bool:
    """Whether a factor learns from the rows. On batches, it is an error if it needs more than their extremes."""
    calls = [call for call in calls_in([expression.node]) if call.function in LEARNED.keys() - functions.keys()]
    if calls and not (calls == [expression.node] and _needs_only_extremes(calls[0])):
        advice = "Write the numbers out, as in I((x - 40) / 12), poly(x, 3, raw=True) or ns(x, knots=[30, 50])."
        if any(call.function == "lump" for call in calls):
            advice = 'Write the levels out, as in ifelse(g in ["a", "b"], g, "Other").'
        raise FormulaError(
            f"{expression.name} learns from every row in memory, and these rows are only read in batches. {advice}"
        )
    return bool(calls)


def _needs_only_extremes(call: Call) -> bool:
    options = dict(call.options)
    if call.function == "poly":
        return options.get("raw") == Constant(True)
    if call.function == "rcs":
        knots = options.get("parms", call.arguments[-1] if call.arguments else None)
        return isinstance(knots, Constant) and isinstance(knots.value, tuple)
    of_column = bool(call.arguments) and isinstance(call.arguments[0], Name)
    return call.function in ("bs", "ns") and of_column and options.get("knots", Constant(None)) != Constant(None)
