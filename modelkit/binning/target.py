"""Reading a formula for binning: the outcome, the weights and the kind of each variable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from modelkit.binning.rows import BinningRows, RawBatch, raw_values, read_column, read_columns
from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError
from modelkit.core.notes import Note, Template
from modelkit.core.wording import quoted
from modelkit.data.batches import FrameSource, RowSource
from modelkit.data.columns import Coded, Values, clean
from modelkit.data.frames import ColumnNames, Data
from modelkit.data.levels import are_numbers
from modelkit.data.read_options import ReadOptions
from modelkit.data.sample import Sample, complete_cases
from modelkit.data.sources import row_source
from modelkit.data.variables import TIMES, Variable
from modelkit.formulas.evaluation import Evaluator
from modelkit.formulas.expressions import Expression
from modelkit.formulas.parsing import Formula, parse, require_text
from modelkit.formulas.tokens import as_code
from modelkit.models.frame import sample_for
from modelkit.models.responses import Outcomes, binary_response, learn_response, response_values

FEWEST_WEIGHTED = 100
TOTAL_WEIGHT = Template(
    "total_weight", "The counts rest on {rows:count(row)}, with a total weight of {total:short} in {weights}."
)


@dataclass(frozen=True)
class Target:
    """What is predicted: the left side of the formula, its bad and good value, and the column of weights."""

    response: Expression
    outcomes: Outcomes
    weights: str | None

    def rows(self, binnings: Sequence[Binning], data: Data) -> BinningRows:
        """The rows of any data that have an outcome. Without the column of weights, each counts once."""
        source = row_source(data)
        columns = ColumnNames(source.columns)
        weighted = self.weights is not None and columns.matches(self.weights)
        weights = columns.find(self.weights, user="The model") if self.weights and weighted else None
        parsed = self._parsed(columns)
        sample, response = _read_response(parsed, source, weights)
        inputs = [columns.find(each.name, user="The model") for each in binnings]
        frame = _preview(source, sample, [*sample.frame.columns, *inputs])
        y, variables = self.outcomes.encode(response), [each.variable for each in binnings]
        preview = RawBatch(frame, read_columns(variables, frame), y, sample.weights)
        return _rows(source, sample, preview, _BatchReader(parsed.response, self.outcomes, weights, variables))

    def observed(self, frame: pd.DataFrame) -> Array:
        """1.0 for a bad, 0.0 for a good and NaN where the outcome is missing."""
        sample, response = _read_response(self._parsed(ColumnNames(frame.columns)), FrameSource(frame), None)
        y = np.full(len(frame), np.nan)
        y[sample.used] = self.outcomes.encode(response)
        return y

    def _parsed(self, columns: ColumnNames) -> Formula:
        return Formula(f"{self.response.code} ~ 1", self.response.matched(columns), (), intercept=True)

    @property
    def unit(self) -> str:
        """What counts are of."""
        return "row" if self.weights is None else "weighted row"

    @property
    def heading(self) -> str:
        """What stands above a column of counts."""
        return f"{self.unit.capitalize()}s"

    def weight_notes(self, rows: int, total: float) -> list[Note]:
        """The number of records, which weighted counts do not show."""
        return [] if self.weights is None else [TOTAL_WEIGHT(rows=rows, total=float(total), weights=self.weights)]


class InputColumn(NamedTuple):
    """What binning must know of a column."""

    kind: str
    """One of "number", "ordered", "category" and "date"."""
    declared: bool = False
    """Whether the user made it a category on purpose."""
    reading: ReadOptions | None = None
    times: Variable | None = None
    """For dates or durations in C(), their kind and time zone."""
    float32: bool = False


@dataclass(frozen=True, eq=False)
class BinningFrame:
    """A formula joined to its rows."""

    formula: str
    target: Target
    inputs: dict[str, InputColumn]
    rows: BinningRows


def binning_frame(formula: str, data: Data, event: Any, weights: str | None) -> BinningFrame:
    require_text(formula)
    source = row_source(data)
    columns = ColumnNames(source.columns)
    weights = None if weights is None else columns.find(weights, user="weights=")
    parsed = parse(formula, columns, reserved=(weights,))
    as_category = variables_of(parsed)
    sample, response = _read_response(parsed, source, weights)
    outcomes, y = binary_response(parsed.response.name, response, event)
    frame = _preview(source, sample, [*parsed.columns, *sample.frame.columns])
    inputs, values, variables = {}, {}, []
    for name, declared in as_category.items():
        inputs[name], column = _read_input(name, frame[name], declared)
        if column is not None:
            values[name] = column
            variables.append(
                inputs[name].times or Variable(name, "category" if isinstance(column, Coded) else "number")
            )
    preview = RawBatch(frame, values, y, sample.weights)
    rows = _rows(source, sample, preview, _BatchReader(parsed.response, outcomes, weights, variables))
    return BinningFrame(parsed.text, Target(parsed.response, outcomes, weights), inputs, rows)


def _read_input(name: str, series: pd.Series, declared: bool) -> tuple[InputColumn, Values | None]:
    column, times, reading = clean(series), None, None
    if column.kind in TIMES:
        if not declared:
            return InputColumn("date"), None
        # Without rows, only the column's type tells the zone.
        zone = column.zone or getattr(pa.array(series[:0]).type, "tz", None)
        times = Variable(name, column.kind, low=0, high=0, zone=zone)
        column = column._replace(values=read_column(times, series))
    categorical, ordered = declared or column.kind != "number", getattr(series.dtype, "ordered", False)
    values = raw_values(column, categorical=categorical)
    if series.attrs:
        reading = ReadOptions.of(series, numeric=not isinstance(values, Coded) or are_numbers(values.levels))
    kind = "ordered" if ordered else "category" if categorical else "number"
    float32 = getattr(series.dtype, "numpy_dtype", series.dtype) == np.float32
    return InputColumn(kind, declared or ordered, reading, times, float32), values


def _read_response(parsed: Formula, source: RowSource, weights: str | None) -> tuple[Sample, Values]:
    """A pass over the response and the weights alone."""
    sample = sample_for(replace(parsed, terms=()), source, weights=weights, random=False)
    if sample.total_weight < min(sample.n_used / 2, FEWEST_WEIGHTED):
        raise DataError(
            f"Weights count as frequencies, and those in {quoted(weights)} make {sample.n_used:,} rows count as "
            f"{sample.total_weight:.3g}: too few to tell any bins apart. Scale them to a mean of 1."
        )
    return sample, learn_response(Evaluator({}), parsed.response, sample, sample.weights)


def _preview(source: RowSource, sample: Sample, names: Sequence[str]) -> pd.DataFrame:
    """Some columns, in whatever usable rows the source can give without a pass."""
    names = list(dict.fromkeys(names))
    frame = source.preview(names)[names]
    return frame.iloc[sample.used] if len(frame) else frame


@dataclass(frozen=True)
class _BatchReader:
    response: Expression
    outcomes: Outcomes
    weights: str | None
    variables: Sequence[Variable]

    def __call__(self, frame: pd.DataFrame) -> RawBatch | None:
        sample, _ = complete_cases(frame, self.response.columns, weights=self.weights, described=False)
        if sample is None:
            return None
        response = response_values(self.response, Evaluator({}).apply(self.response, sample.values), sample.labels)
        values = read_columns(self.variables, frame.iloc[sample.used])
        # Once errors have named their rows, consecutive labels will do, and they take no room on scratch disk.
        labels = pd.DataFrame(index=frame.index[: len(sample)])
        return RawBatch(labels, values, self.outcomes.encode(response), sample.weights)


def _rows(source: RowSource, sample: Sample, preview: RawBatch, reader: _BatchReader) -> BinningRows:
    """The `preview` of a table in memory is all its rows, so they are not read twice."""
    columns = ColumnNames(source.columns)
    inputs = [columns.find(each.name, user="The model") for each in reader.variables]
    batches = source.read(list(dict.fromkeys([*sample.frame.columns, *inputs]))).map(reader, known=preview)
    return BinningRows(batches, sample.n_used, sample.weights is not None, sample.notes)


def variables_of(parsed: Formula) -> dict[str, bool]:
    """Each column on the right, and whether it is in C()."""
    if not parsed.terms or not parsed.intercept:
        raise FormulaError(
            'Binning needs some variables and keeps the intercept, as in "BAD ~ AGE + JOB" or "BAD ~ .".'
        )
    as_category: dict[str, bool] = {}
    for term in parsed.terms:
        name = next(iter(term.columns), "")
        if term.code not in (as_code(name), f"C({as_code(name)})"):
            raise FormulaError(
                f"Bins are made of plain columns, or of C(column), but the formula has {term.name}. "
                "Bins find a curve by themselves; for a ratio or an interaction, add a column to the data first."
            )
        as_category[name] = as_category.get(name, False) or term.code != as_code(name)
    return as_category
