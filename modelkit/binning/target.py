"""Reading a formula for binning: the outcome, the weights and the kind of each variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from modelkit.binning.rows import RawRows, raw_values, read_values
from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FormulaError
from modelkit.core.wording import quoted
from modelkit.data.columns import Values, clean
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sample import Sample, take_sample
from modelkit.formulas.evaluation import Evaluator
from modelkit.formulas.parsing import Formula, parse, require_text
from modelkit.formulas.tokens import as_code
from modelkit.models.responses import Outcomes, binary_response, response_values

FEWEST_WEIGHTED = 100


@dataclass(frozen=True)
class Target:
    """What is predicted: the left side of the formula, its bad and good value, and the column of weights."""

    code: str
    outcomes: Outcomes
    weights: str | None

    def rows(self, binnings: Sequence[Binning], data: Data) -> RawRows:
        """The rows of any data that have an outcome. Without the column of weights, each counts once."""
        frame = as_frame(data)
        columns = ColumnNames(frame.columns)
        weighted = self.weights is not None and columns.matches(self.weights)
        weights = columns.find(self.weights, user="The model") if self.weights and weighted else None
        sample, response = _responses(parse(f"{self.code} ~ 1", columns), frame, weights)
        names = [columns.find(each.name, user="The model") for each in binnings]
        frame = frame[list(dict.fromkeys([*sample.frame.columns, *names]))].iloc[sample.used]
        y = self.outcomes.indicate(response)
        return RawRows(frame, read_values(binnings, frame), y, sample.weights, sample.notes)

    def observed(self, frame: pd.DataFrame) -> Array:
        """1.0 for a bad, 0.0 for a good and NaN where the outcome is missing."""
        sample, response = _responses(parse(f"{self.code} ~ 1", ColumnNames(frame.columns)), frame, None)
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


def pose_bins(formula: str, data: Data, event: Any, weights: str | None) -> Posed:
    require_text(formula)
    frame = as_frame(data)
    columns = ColumnNames(frame.columns)
    weights = None if weights is None else columns.find(weights, user="weights=")
    parsed = parse(formula, columns, reserved=(weights,))
    as_category = variables_of(parsed)
    sample, response = _responses(parsed, frame, weights)
    outcomes, y = binary_response(parsed.response.name, response, event)
    frame = frame[list(dict.fromkeys([*parsed.columns, *sample.frame.columns]))].iloc[sample.used]
    kinds, values = {}, {}
    for name, forced in as_category.items():
        column = clean(frame[name])
        if column.kind in ("date", "duration"):
            kinds[name] = "date"
            continue
        categorical = forced or column.kind != "number"
        ordered = getattr(frame[name].dtype, "ordered", False)
        kinds[name] = "ordered" if ordered else "category" if categorical else "number"
        values[name] = raw_values(column, categorical=categorical)
    declared = frozenset(name for name, forced in as_category.items() if forced or kinds[name] == "ordered")
    target = Target(parsed.response.code, outcomes, weights)
    return Posed(parsed.text, target, kinds, declared, RawRows(frame, values, y, sample.weights, sample.notes))


def _responses(parsed: Formula, frame: pd.DataFrame, weights: str | None) -> tuple[Sample, Values]:
    sample = take_sample(frame, parsed.response.columns, weights=weights)
    if sample.weights is not None and sample.weights.sum() < min(len(sample) / 2, FEWEST_WEIGHTED):
        raise DataError(
            f"Weights count as frequencies, and those in {quoted(weights)} make {len(sample):,} rows count as "
            f"{sample.weights.sum():.3g}: too few to tell any bins apart. Scale them to a mean of 1."
        )
    value = Evaluator({}).learn(parsed.response, sample.values, sample.weights)
    return sample, response_values(parsed.response, value, sample.labels)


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
