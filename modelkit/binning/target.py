"""Reading a formula for binning: the outcome, the weights and the kind of each variable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from modelkit.binning.rows import RawRows, raw_values, read_column, read_values
from modelkit.binning.streamed import StreamedRaw
from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError
from modelkit.core.formatting import short
from modelkit.core.wording import counted, quoted
from modelkit.data.columns import Coded, Values, clean
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.levels import are_numbers
from modelkit.data.read_options import ReadOptions
from modelkit.data.sample import Sample, take_sample
from modelkit.data.sources.engines import as_source
from modelkit.data.sources.source import Source
from modelkit.data.variables import TIMES, Variable
from modelkit.formulas.evaluation import Evaluator
from modelkit.formulas.parsing import Formula, parse, require_text
from modelkit.formulas.tokens import as_code
from modelkit.models.frame import sample_for
from modelkit.models.responses import Outcomes, binary_response, learn_response

FEWEST_WEIGHTED = 100


@dataclass(frozen=True)
class Target:
    """What is predicted: the left side of the formula, its bad and good value, and the column of weights."""

    code: str
    outcomes: Outcomes
    weights: str | None

    def rows(self, binnings: Sequence[Binning], data: Data) -> RawRows:
        """The rows of any data that have an outcome. Without the column of weights, each counts once."""
        table = as_source(data) or as_frame(data)
        columns = ColumnNames(table.columns)
        weighted = self.weights is not None and columns.matches(self.weights)
        weights = columns.find(self.weights, user="The model") if self.weights and weighted else None
        parsed = parse(f"{self.code} ~ 1", columns, saved=True)
        if isinstance(table, Source):
            found = _surveyed(parsed, table, weights)
            return StreamedRaw(table, found, parsed.response, self.outcomes, weights, [b.variable for b in binnings])
        frame, (sample, response) = table, _responses(parsed, table, weights)
        names = [columns.find(each.name, user="The model") for each in binnings]
        frame = frame[list(dict.fromkeys([*sample.frame.columns, *names]))].iloc[sample.used]
        y = self.outcomes.indicate(response)
        return RawRows(frame, read_values(binnings, frame), y, sample.weights, sample.notes)

    @property
    def unit(self) -> str:
        """What counts are of."""
        return "row" if self.weights is None else "weighted row"

    @property
    def heading(self) -> str:
        """What stands above a column of counts."""
        return f"{self.unit.capitalize()}s"

    def weight_notes(self, rows: int, total: float) -> list[str]:
        """The number of records, which weighted counts do not show."""
        note = f"The counts rest on {counted(rows, 'row')}, with a total weight of {short(total)} in {self.weights}."
        return [note] * (self.weights is not None)

    def observed(self, frame: pd.DataFrame) -> Array:
        """1.0 for a bad, 0.0 for a good and NaN where the outcome is missing."""
        sample, response = _responses(parse(f"{self.code} ~ 1", ColumnNames(frame.columns), saved=True), frame, None)
        y = np.full(len(frame), np.nan)
        y[sample.used] = self.outcomes.indicate(response)
        return y


@dataclass(frozen=True, eq=False)
class Posed:
    """A formula joined to its rows. `kinds` has "number", "ordered", "category" or "date" for each variable."""

    formula: str
    target: Target
    kinds: dict[str, str]
    declared: frozenset[str]
    """The variables that the user made categories on purpose."""
    rows: RawRows
    readings: dict[str, ReadOptions | None]
    """How each variable was read from its file."""
    times: dict[str, Variable]
    """The dates and durations that the user made categories."""


def pose_bins(formula: str, data: Data, event: Any, weights: str | None) -> Posed:
    require_text(formula)
    table = as_source(data) or as_frame(data)
    columns = ColumnNames(table.columns)
    weights = None if weights is None else columns.find(weights, user="weights=")
    parsed = parse(formula, columns, reserved=(weights,))
    as_category = variables_of(parsed)
    if isinstance(table, Source):
        surveyed = _surveyed(parsed, table, weights)
        response, frame = _response(parsed, surveyed), table.preview(list(as_category))
    else:
        sample, response = _responses(parsed, table, weights)
        frame = table[list(dict.fromkeys([*parsed.columns, *sample.frame.columns]))].iloc[sample.used]
    outcomes, y = binary_response(parsed.response.name, response, event)
    kinds, values, readings, times = {}, {}, {}, {}
    for name, forced in as_category.items():
        column = clean(frame[name])
        if column.kind in TIMES and not forced:
            kinds[name] = "date"
            continue
        if column.kind in TIMES:
            # A source's columns have no rows here, so only their type tells the zone.
            zone = column.zone or getattr(pa.array(frame[name][:0]).type, "tz", None)
            times[name] = Variable(name, column.kind, low=0, high=0, zone=zone)
            column = column._replace(values=read_column(times[name], frame[name]))
        categorical = forced or column.kind != "number"
        ordered = getattr(frame[name].dtype, "ordered", False)
        kinds[name] = "ordered" if ordered else "category" if categorical else "number"
        found = values[name] = raw_values(column, categorical=categorical)
        if frame.attrs:
            numeric = not isinstance(found, Coded) or are_numbers(found.levels)
            readings[name] = ReadOptions.of(frame[name], numeric=numeric)
    declared = frozenset(name for name, forced in as_category.items() if forced or kinds[name] == "ordered")
    target = Target(parsed.response.code, outcomes, weights)
    if isinstance(table, Source):
        variables = [
            times.get(name) or Variable(name, "number" if kinds[name] == "number" else "category") for name in values
        ]
        rows: RawRows = StreamedRaw(table, surveyed, parsed.response, outcomes, weights, variables)
    else:
        rows = RawRows(frame, values, y, sample.weights, sample.notes)
    return Posed(parsed.text, target, kinds, declared, rows, readings, times)


def _responses(parsed: Formula, frame: pd.DataFrame, weights: str | None) -> tuple[Sample, Values]:
    sample = take_sample(frame, parsed.response.columns, weights=weights)
    if sample.weights is not None:
        _require_frequencies(weights, len(sample), sample.weights.sum())
    return sample, _response(parsed, sample)


def _response(parsed: Formula, sample: Sample) -> Values:
    return learn_response(Evaluator({}), parsed.response, sample, sample.weights)


def _surveyed(parsed: Formula, source: Source, weights: str | None) -> Sample:
    """A pass over the response and the weights alone."""
    found = sample_for(replace(parsed, terms=()), source, weights=weights, random=False)
    _require_frequencies(weights, found.n_used, found.total_weight)
    return found


def _require_frequencies(weights: str | None, rows: int, total: float) -> None:
    if total < min(rows / 2, FEWEST_WEIGHTED):
        raise DataError(
            f"Weights count as frequencies, and those in {quoted(weights)} make {rows:,} rows count as "
            f"{total:.3g}: too few to tell any bins apart. Scale them to a mean of 1."
        )


def variables_of(parsed: Formula) -> dict[str, bool]:
    """Each column on the right, and whether it is in C()."""
    if not parsed.terms or not parsed.intercept:
        raise FormulaError(
            'Binning needs some variables and keeps the intercept, as in "BAD ~ AGE + JOB" or "BAD ~ .".'
        )
    found: dict[str, bool] = {}
    for term in parsed.terms:
        name = next(iter(term.columns), "")
        if term.code not in (as_code(name), f"C({as_code(name)})"):
            raise FormulaError(
                f"Bins are made of plain columns, or of C(column), but the formula has {term.name}. "
                "Bins find a curve by themselves; for a ratio or an interaction, add a column to the data first."
            )
        found[name] = found.get(name, False) or term.code != as_code(name)
    return found
