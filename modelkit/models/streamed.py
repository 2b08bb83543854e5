"""A problem whose rows stay in a source."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import FormulaError
from modelkit.data.columns import Coded, Values
from modelkit.data.frames import ColumnNames, Data
from modelkit.data.rows import Rows, add
from modelkit.data.sample import sift
from modelkit.data.sources.engines import as_source
from modelkit.data.sources.rows import StreamedRows
from modelkit.data.sources.stream import Stream, needs_memory
from modelkit.data.sources.survey import Survey, survey
from modelkit.formulas.design import Design, learn_design
from modelkit.formulas.evaluation import Evaluator, Functions, checked_functions
from modelkit.formulas.expressions import Call, Constant, Expression, Name, calls_in
from modelkit.formulas.functions import Categorized
from modelkit.formulas.learned import LEARNED
from modelkit.formulas.parsing import Formula, parse, require_text
from modelkit.models.frame import Encode, ModelFrame, model_frame, under_design
from modelkit.models.responses import learn_response
from modelkit.solvers.basis import Basis, Projection, narrowed


@dataclass(frozen=True, eq=False)
class StreamedModelFrame(ModelFrame):
    """`sample`, `matrix` and `response` are those of the survey's stand-in, so they must not be taken for the rows."""

    streamed = True

    frames: Stream
    survey: Survey
    weight_unit: float = 1.0
    solved: list[tuple[tuple[str, ...], Basis, Projection]] = field(default_factory=list)
    """The bases found so far, which problems with fewer terms share."""

    @property
    def counts(self) -> tuple[int, int]:
        return self.survey.totals.rows, self.survey.rows_read

    @property
    def cases(self) -> float:
        return self.survey.totals.rows if self.repeats is None else self.survey.totals.weight

    @property
    def log_weights(self) -> float:
        return self.survey.totals.log_weight - self.survey.totals.rows * np.log(self.weight_unit)

    def at(self, rows: Array, weights: Array | None) -> ModelFrame:
        raise needs_memory()

    def with_mean_weight_one(self) -> ModelFrame:
        unit = self.survey.totals.weight / self.survey.totals.rows
        sample = replace(self.sample, weights=np.divide(self.sample.weights, unit))  # type: ignore[arg-type]
        return replace(self, sample=sample, weight_unit=unit, solved=[])

    def on_sample(self) -> ModelFrame:
        """The same design on the seeded sample, in memory."""
        whole = ModelFrame(
            self.design, self.sample, self.matrix, self.response, self.weights, None, frequencies=self.frequencies
        )
        rows, weights = np.arange(self.survey.sampled), self.sample.weights
        return whole.at(rows, None if weights is None else weights[rows])

    def sum(self, work: Callable[[ModelFrame], Any], *, combine: Callable[[Any, Any], Any] = add) -> Any:
        return self._batches().sum(work, combine=combine)

    def rows(self, y: Array, encode: Encode | None = None) -> Rows:
        if encode is None:
            raise needs_memory("This model")
        batches, count = self._batches().map(lambda own: own.rows(encode(own.response))), self.counts[0]
        return StreamedRows(
            self.matrix, y, self.sample.weights, batches=batches, count=count, sampled=self.survey.sampled
        )

    def basis_for(self, rows: Rows) -> tuple[Basis, Projection]:
        names = self.design.column_names
        for known, basis, projection in self.solved:
            if names and len(set(known)) == len(known) and set(names) <= set(known):
                found = narrowed(basis, projection, np.array([known.index(name) for name in names]))
                if found[0].rank:
                    return found
        self.solved.append((names, *super().basis_for(rows)))
        return self.solved[-1][1:]

    def _batches(self) -> Stream:
        return self.frames.map(partial(_batch, self.design, self.weights, self.frequencies, self.weight_unit))


def _batch(
    design: Design, weights: str | None, frequencies: bool, unit: float, frame: pd.DataFrame
) -> ModelFrame | None:
    sample, _ = sift(frame, frame.columns, weights=weights, described=False)
    if sample is None:
        return None
    if unit != 1 and sample.weights is not None:
        sample = replace(sample, weights=sample.weights / unit)
    return replace(under_design(design, sample, weights, None), frequencies=frequencies)


def model_frame_anywhere(
    formula: str,
    data: Data,
    *,
    weights: str | None = None,
    cluster: str | None = None,
    functions: Functions | None = None,
    frequencies: bool = False,
    keyword: str = "weights=",
) -> ModelFrame:
    """`model_frame`, for a family that reads its rows only through sums, and so can also take a source."""
    if (source := as_source(data)) is None:
        return model_frame(
            formula,
            data,
            weights=weights,
            cluster=cluster,
            functions=functions,
            frequencies=frequencies,
            keyword=keyword,
        )
    if cluster is not None:
        raise needs_memory("cluster=")
    own, columns = checked_functions(functions), ColumnNames(source.columns)
    require_text(formula)
    weights = None if weights is None else columns.find(weights, user=keyword)
    parsed = parse(formula, columns, functions=own, reserved=(weights,))
    names = list(dict.fromkeys([*parsed.columns, *([] if weights is None else [weights])]))
    frames = source.read(names)
    found = survey(frames, names, weights, watching(parsed, own))
    sample = found.stand_in
    sample.losses.warn_if_most(parsed.response.columns)
    design, matrix = learn_design(parsed, sample, own)
    response = learn_response(design.evaluator, parsed.response, sample)
    return StreamedModelFrame(design, sample, matrix, response, weights, None, frames, found, frequencies=frequencies)


def watching(formula: Formula, functions: Functions) -> Callable[[Mapping[str, Values]], Iterator[tuple[str, Values]]]:
    """What a survey must find witnesses of: the levels of each calculated factor, and the values of the response."""
    calculated = [each for each in formula.factors if not _learns(each, functions) and not isinstance(each.node, Name)]
    _learns(response := formula.response, functions)

    def watched(values: Mapping[str, Values]) -> Iterator[tuple[str, Values]]:
        for expression in (*calculated, response):
            value = Evaluator(functions).apply(expression, values)
            value = value.values if isinstance(value, Categorized) else value
            if isinstance(value, Coded):
                yield expression.name, value
            elif expression is response and value.ndim == 1:
                yield expression.name, value
                # A third value, which tells a number from an outcome.
                yield expression.name, (value > value.min()) & (value < value.max())

    return watched


def _learns(expression: Expression, functions: Functions) -> bool:
    """Whether a factor learns from the rows. It may do so only if their extremes are all that it needs."""
    calls = [call for call in calls_in([expression.node]) if call.function in LEARNED.keys() - functions.keys()]
    if calls and not (calls == [expression.node] and _needs_only_extremes(calls[0])):
        spelled = "numbers out, as in I((x - 40) / 12), poly(x, 3, raw=True) or ns(x, knots=[30, 50])"
        if any(call.function == "lump" for call in calls):
            spelled = 'levels out, as in ifelse(g in ["a", "b"], g, "Other")'
        raise FormulaError(
            f"{expression.name} learns from every row in memory, and these rows are only read in batches. Write the "
            f"{spelled}."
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
