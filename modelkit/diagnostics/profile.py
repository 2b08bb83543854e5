"""A first look at the inputs, before any model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.result import Result
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.core.threads import in_order
from modelkit.core.wording import agreeing, listing, quoted, quoted_listing
from modelkit.data.columns import Cleaned, Coded, Values, as_coded, clean
from modelkit.data.frames import ColumnNames, Data, as_frame, only_columns
from modelkit.data.identifiers import labels_rows, levels_identify
from modelkit.data.missing_codes import Code, codes_in, codes_note, sample_codes
from modelkit.data.sample import any_of
from modelkit.data.variables import Variable
from modelkit.diagnostics.inputs import FEW_VALUES, InputProfile, describe_input
from modelkit.formulas.evaluation import Functions, checked_functions
from modelkit.formulas.learned import lump_advice
from modelkit.formulas.parsing import parse, require_text
from modelkit.models.families.registry import response_alone
from modelkit.models.responses import binary_response, constant_response, numeric_response

_COLUMNS = (
    *("variable", "type", "n", "missing_share", "distinct", "mean", "sd", "min", "median", "max", "skewness"),
    *("top", "top_share", "correlation", "strength"),
)


def profile(formula: str, data: Data, *, event: Any = None, functions: Functions | None = None) -> "Profile":
    """Describe each column on the right of the formula, and its relation to the response.

    Each input keeps all the rows that have it and the response.

    Args:
        formula: Such as "MEDV ~ .". Only its columns count, and `C(x)`, which makes a number a category.
        data: A pandas or polars DataFrame, an Arrow table or a dict of columns.
        event: For a categorical response, the value whose rate is shown. By default, the rarest.
        functions: The user's own functions for the formula, by name.

    Returns:
        Each input's type, gaps, distribution and strength.
    """
    require_text(formula)
    frame, own = as_frame(data), checked_functions(functions)
    parsed = parse(formula, ColumnNames(frame.columns), functions=own)
    sample, values = response_alone(parsed.response, frame, own)
    y, outcome = _response(parsed.response.name, values, event)
    notes = list(sample.notes)
    used = only_columns(frame, parsed.inputs).iloc[sample.used]
    # Nothing of the formula's terms is calculated, but C(x) still says that x is a category.
    columns = [(name, _cleaned(own, name in parsed.categorized, notes)) for name, own in used.items()]
    describe = partial(describe_input, y=y, binary=outcome is not None)
    inputs = tuple(in_order(lambda named: describe(*named, declared=named[0] in parsed.categorized), columns))
    codes = sample_codes(sample, parsed.response.columns)
    codes += [code for each, (_, own) in zip(inputs, columns, strict=True) for code in _codes(each, own, frame)]
    special = "" if outcome is None else " A scorecard can give them bins of their own with special=."
    notes += [note + special for note in codes_note(codes)]
    return Profile(
        parsed.text,
        parsed.response.name,
        outcome,
        len(y),
        float(y.mean()),
        inputs,
        (*notes, *_cautions(inputs)),
    )


def _response(name: str, values: Values, event: Any) -> tuple[Array, str | None]:
    """The numbers to average, and what they indicate if they are 0 or 1."""
    coded = as_coded(values).without_unused() if isinstance(values, Coded) or event is not None else None
    if coded is None:
        y = numeric_response(name, values)
        if y.min() == y.max():
            raise constant_response(name, y[0])
        if not ((y == y.min()) | (y == y.max())).all():
            return y, None
        coded = as_coded(values)
    if labels_rows(len(coded.levels), len(coded)):
        return numeric_response(name, values), None
    if event is None and set(coded.levels) != {0, 1}:
        event = coded.levels[coded.counts().argmin()]
    if len(coded.levels) > 2:
        y = (coded.positions_in([event]) == 0).astype(float)
        if not y.any():
            raise DataError(f"event={quoted(event)} is not a value of {quoted(name)}: {quoted_listing(coded.levels)}.")
        return y, f"{name} = {event}"
    outcomes, y = binary_response(name, coded, event)
    return y, str(outcomes)


def _cleaned(series: pd.Series, as_category: bool, notes: list[str]) -> Cleaned:
    """What would stop a fit is only a note here."""
    try:
        column = clean(series)
    except DataError as error:
        column = clean(series.astype("str"))
        counts = as_coded(column.values).counts()
        if not levels_identify(str(series.name), counts, counts.sum()):  # The error quotes values.
            notes.append(str(error))
    if not isinstance(column.values, Coded) and (infinite := int(np.isinf(column.values).sum())):
        notes.append(f"{series.name} is infinite in {infinite:,} of the rows, which are counted as missing here.")
    return clean(series.astype("category")) if as_category and not isinstance(column.values, Coded) else column


def _codes(described: InputProfile, column: Cleaned, frame: pd.DataFrame) -> list[Code]:
    if described.kind != "number" or "min" not in described.figures:
        return []
    numbers = np.asarray(column.values)
    if described.figures["missing_share"]:
        numbers = numbers[np.isfinite(numbers) & ~any_of([column.missing], len(numbers))]
    return codes_in(described.name, numbers, described.figures["min"], described.figures["max"], frame)


def _cautions(inputs: tuple[InputProfile, ...]) -> Iterator[str]:
    table = _table(inputs)
    identifier, rare = [each.identifier for each in inputs], [each.has_rare_levels for each in inputs]
    merge = f"levels with only a few rows: merge {lump_advice()}"
    for chosen, one, several in [
        (table["missing_share"] > 0.5, "is missing in most rows", "are missing in most rows"),
        ((table["distinct"] == 1), "does not vary", "do not vary"),
        (
            identifier,
            "looks like an identifier, so its values are not shown",
            "look like identifiers, so their values are not shown",
        ),
        (rare, f"has {merge}", f"have {merge}"),
        (
            (table["skewness"].abs() > 3) & (table["distinct"] > FEW_VALUES),
            "is heavily skewed: consider a transform",
            "are heavily skewed: consider transforms",
        ),
        (
            table["strength"] > 0.98,
            "nearly determines the response: rule out a leak",
            "each nearly determine the response: rule out leaks",
        ),
    ]:
        if names := table["variable"][np.array(chosen, dtype=bool)].tolist():
            yield f"{listing(names)} {agreeing(len(names), one, several)}."


def _table(inputs: tuple[InputProfile, ...]) -> pd.DataFrame:
    rows = [{"variable": each.name, "type": each.kind, **each.figures} for each in inputs]
    return pd.DataFrame(rows, columns=_COLUMNS)


@dataclass(frozen=True, eq=False, repr=False)
class Profile(Result):
    """The result of `profile`."""

    formula: str
    response: str
    outcome: str | None
    """The event whose rate is shown, or None for a numeric response."""
    n: int
    mean_response: float
    inputs: tuple[InputProfile, ...]
    notes: tuple[str, ...]

    def tidy(self) -> pd.DataFrame:
        """One row per input. `strength`, from 0 to 1, measures a relation of any shape."""
        return _table(self.inputs)

    def glance(self) -> pd.DataFrame:
        """One row: the rows with a response, the number of inputs, and the mean response or rate of the event."""
        return pd.DataFrame([{"n": self.n, "n_inputs": len(self.inputs), "mean_response": self.mean_response}])

    def _summary(self) -> Summary:
        table = self.tidy()
        mean = (f"Rate of {self.outcome}", fmt.percent(self.mean_response))
        if self.outcome is None:
            mean = (f"Mean {self.response}", fmt.number(self.mean_response))
        parts: list[Part] = [Facts([("Rows", f"{self.n:,}"), ("Inputs", f"{len(table):,}"), mean])]
        categorical = table["type"].isin(["category", "boolean"])
        strength = (
            f"Strength: the correlation of {self.response} with its mean in each level or tenth of the input, "
            "corrected for chance; missing is a level."
        )
        if len(numbers := table[~categorical]):
            spread = [("Mean", "mean"), ("SD", "sd"), ("Min", "min"), ("Median", "median"), ("Max", "max")]
            own = [Column(label, _in_own_terms(numbers, name), fmt.counts, mixed_units=True) for label, name in spread]
            own.append(Column("r", numbers["correlation"], fmt.decimals(2)))
            parts.append(
                _inputs_table(
                    "Numeric inputs",
                    numbers,
                    own,
                    f"r: the linear correlation with {self.response}. {strength}",
                )
            )
        if len(levels := table[categorical]):
            own = [Column("Commonest", levels["top"]), Column("Share", levels["top_share"], fmt.percents)]
            parts.append(_inputs_table("Categorical inputs", levels, own, "" if len(numbers) else strength))
        return Summary("Profile of the inputs", self.formula, parts, self.notes)


def _inputs_table(caption: str, rows: pd.DataFrame, own: list[Column], footnote: str) -> Table:
    missing = [share or "none" for share in rows["missing_share"]]
    first = [Column("Input", rows["variable"]), Column("Missing", missing, fmt.percents)]
    first.append(Column("Values", rows["distinct"], fmt.counts))
    return Table(caption, [*first, *own, Column("Strength", rows["strength"], fmt.decimals(2))], footnote)


def _in_own_terms(rows: pd.DataFrame, figure: str) -> list[Any]:
    """A column of figures, with those of dates written as dates."""
    return [
        str(Variable("", "date").restore(np.array(value)))[:10] if kind == "date" and figure != "sd" else value
        for kind, value in zip(rows["type"], rows[figure], strict=True)
    ]
