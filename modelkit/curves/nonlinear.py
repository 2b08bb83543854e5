"""`nls`: least squares for any formula."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, FormulaError, ModelkitError
from modelkit.core.options import require_count
from modelkit.core.wording import agreeing, counted, listing, quoted, suggestion
from modelkit.curves.equations import DIGITS, literal, reproduces
from modelkit.curves.fit import CurveFit, Quality, described, require_fittable, shared_notes
from modelkit.curves.model import Model, or_nan, read_model
from modelkit.curves.points import Points
from modelkit.data.columns import Coded, Values, naming_rows
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sample import any_of, take_sample
from modelkit.formulas.evaluation import Functions, checked_functions
from modelkit.formulas.expressions import Name
from modelkit.formulas.functions import as_floats
from modelkit.formulas.parsing import require_text
from modelkit.formulas.tokens import tokenize
from modelkit.models.responses import numeric_response, response_values
from modelkit.solvers.multistart import CurveProblem, SearchResult, best_minimum
from modelkit.solvers.nonlinear import Squares

Bounds = Mapping[str, tuple[float | None, float | None]]


def nls(
    formula: str,
    data: Data,
    *,
    start: Mapping[str, float] | None = None,
    bounds: Bounds | None = None,
    weights: str | None = None,
    functions: Functions | None = None,
    max_evaluations: int = 2000,
) -> "NonlinearFit":
    """Fit any formula by least squares. Other starts are tried if need be; finding no minimum is a `FitError`.

    Args:
        formula: Plain arithmetic on columns and parameters, such as "y ~ b1*(1 - exp(-b2*x))".
        data: The rows. Incomplete ones are left out.
        start: A starting value for each parameter, such as {"b1": 500, "b2": 1e-4}.
        bounds: The lowest and highest value of some parameters, such as {"b2": (0, None)}.
        weights: A column of precision weights.
        functions: The user's own functions for the formula, by name.
        max_evaluations: How often a search may calculate the curve. On over 500 rows at once it gets a share of this.

    Returns:
        A `NonlinearFit`.
    """
    require_text(formula)
    require_count("max_evaluations", max_evaluations)
    names, first = _checked_start(start)
    low, high = _checked_bounds(bounds, names, first)
    frame = as_frame(data)
    columns = ColumnNames(frame.columns)
    model = read_model(formula.strip(), columns, names, checked_functions(functions))
    points = _points(model, frame, None if weights is None else columns.find(weights, user="weights="))
    require_fittable(points, len(names), "The formula", "Use fewer parameters or more rows.")
    undefined = _undefined_rows(model, points, first)
    outcome = best_minimum(_problem(model, points, low, high), first, max_evaluations)
    if not (found := outcome.best).converged:
        raise _failure(model, points, outcome, undefined)
    fitted = model.mean(points.sample.values, found.estimates)
    quality = Quality.of(points, fitted, int((found.free | model.stepped).sum()))
    root = np.where(found.free[:, None], found.root * np.sqrt(quality.rss / quality.df_resid), np.nan)
    notes = (*shared_notes(points, fitted, quality), *_search_notes(model, outcome), *_formula_notes(model))
    found.estimates.flags.writeable = False
    return NonlinearFit(
        **described(points, notes, quality),
        names=names,
        estimates=found.estimates,
        root=root,
        model=model,
        digits=_digits(model, points, found.estimates, fitted),
    )


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearFit(CurveFit):
    """The result of `nls`. It has all that is listed for a `Curve`."""

    title = "Nonlinear regression"

    model: Model
    digits: int
    """How many the equation needs."""

    @property
    def equation(self) -> str:
        return self.model.written(self.estimates, self.digits)

    def evaluate(self, values: Mapping[str, Any]) -> Array:
        inputs = {name: values[name] for name in self.inputs}
        return _where_complete(lambda rows: self.model.mean(rows, self.estimates), inputs)

    def limits(self, values: Mapping[str, Any], reach: float, noise: Array | float) -> tuple[Array, Array]:
        free = ~np.isnan(self.root[:, 0])

        def variance(rows: Mapping[str, Values]) -> Array:
            return ((self.root[free].T @ self.model.slopes(rows, self.estimates)[free]) ** 2).sum(axis=0)

        y, width = self.evaluate(values), reach * np.sqrt(_where_complete(variance, values) + self.sigma**2 * noise)
        return y - width, y + width

    def _observed(self, frame: pd.DataFrame) -> Any:
        left, columns = self.model.left, ColumnNames(frame.columns)
        if not all(map(columns.matches, left.columns)):
            return None
        values = self.read(frame, left.columns)
        return _where_complete(lambda rows: as_floats(self.model.evaluator.apply(left, rows)), values)


def _where_complete(calculate: Callable[[Mapping[str, Values]], Array], values: Mapping[str, Values]) -> Array:
    gaps = [column.codes < 0 if isinstance(column, Coded) else np.isnan(column) for column in values.values()]
    complete = ~any_of(gaps, len(gaps[0]))
    answers = np.full(len(complete), np.nan)
    if complete.any():
        answers[complete] = calculate({name: column[complete] for name, column in values.items()})
    return answers


def _checked_start(start: Any) -> tuple[tuple[str, ...], Array]:
    start = start.to_dict() if isinstance(start, pd.Series) else start
    if not (isinstance(start, Mapping) and start and all(isinstance(name, str) for name in start)):
        raise ModelkitError('nls needs a starting value for each parameter, as in start={"a": 1, "b": 0.5}.')
    for name, value in start.items():
        if not (isinstance(value, Real) and -1e300 < float(value) < 1e300):
            raise ModelkitError(f"The starting value of {quoted(name)} must be a number, but is {quoted(value)}.")
    return tuple(start), np.array(list(start.values()), dtype=float)


def _checked_bounds(bounds: Any, names: tuple[str, ...], start: Array) -> tuple[Array, Array]:
    limits = np.outer([-1, 1], np.full(len(names), np.inf))
    example = f'as in bounds={{"{names[0]}": (0, None)}}'
    if not isinstance(bounds, Mapping | None):
        raise ModelkitError(f"bounds= takes a pair for each bounded parameter, {example}.")
    for name, pair in (bounds or {}).items():
        if name not in names:
            raise ModelkitError(f"bounds= has {quoted(name)}, which is not in start=. {suggestion(name, names)}")
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(v, Real | None) for v in pair)):
            raise ModelkitError(f"The bounds of {quoted(name)} must be a lowest and a highest value, {example}.")
        place = names.index(name)
        limits[:, place] = low, high = [limits[k, place] if end is None else end for k, end in enumerate(pair)]
        if not low < high:
            raise ModelkitError(f"The bounds of {quoted(name)} leave it no room. To fix it, type it into the formula.")
        if not low <= start[place] <= high:
            raise ModelkitError(f"{quoted(name)} starts at {start[place]:g}, outside its bounds {low:g} to {high:g}.")
    return limits[0], limits[1]


def _points(model: Model, frame: pd.DataFrame, weights: str | None) -> Points:
    left, columns = model.left, ColumnNames(frame.columns)
    used = [columns.find(name, user="The formula") for name in (*left.columns, *model.right.columns)]
    sample = take_sample(frame, used, weights=weights)
    y = response_values(left, model.evaluator.learn(left, sample.values, None), sample.labels)
    return Points(model.text, left.name, model.right.columns, numeric_response(left.name, y), sample, weights)


def _problem(model: Model, points: Points, low: Array, high: Array) -> CurveProblem:
    values, weights = points.sample.values, points.sample.weights

    def inputs(rows: Array | slice) -> dict[str, Values]:
        return {name: values[name][rows] for name in points.inputs}

    def on_rows(rows: Array | slice) -> Squares:
        own, y, w = inputs(rows), points.y[rows], None if weights is None else weights[rows]
        mean, slopes = partial(or_nan, model.mean, own, len(y)), partial(or_nan, model.slopes, own, (len(low), len(y)))
        share = np.clip(500 / len(y), 1 / 40, 1)  # A failure on a long table must not take minutes.
        return Squares(mean, slopes, y, w, low, high, cornered=model.cornered, stepped=model.stepped, share=share)

    numeric = [column for name in points.inputs if not isinstance(column := values[name], Coded)]
    return CurveProblem(
        on_rows, lambda rows, table: model.means(inputs(rows), table), numeric, model.linear, model.differentiable
    )


def _undefined_rows(model: Model, points: Points, start: Array) -> Array:
    """Calculate the curve for the first time, which is when center() and its like learn."""
    first = model.evaluator.learn(model.at(start), points.sample.values, None)
    if not isinstance(first, np.ndarray) or first.ndim != 1:
        raise FormulaError(f"The curve must give one number for each row, but {model.right.name} does not.")
    return ~np.isfinite(first)


def _spelled(names: tuple[str, ...], estimates: Array) -> str:
    return listing(f"{name} = {fmt.short(value)}" for name, value in zip(names, estimates, strict=True))


def _idle(model: Model, points: Points, estimates: Array) -> Array:
    """Marks the parameters in which the curve is flat, as it is in b for b**2 at 0."""
    with np.errstate(all="ignore"):
        slopes = or_nan(model.slopes, points.sample.values, (len(estimates), 1), estimates)
        effects = np.abs(slopes).max(axis=1) * np.maximum(np.abs(estimates), 1)
    return (effects < 1e-6 * np.ptp(points.y)) & ~model.stepped


def _failure(model: Model, points: Points, outcome: SearchResult, undefined: Array) -> FitError:
    names, found = model.parameters, outcome.best
    if not np.isfinite(found.rss) and undefined.any():
        return FitError(
            f"At the starting values, the curve is undefined or infinite in "
            f"{naming_rows(points.sample.labels, undefined)}, and no other start did better. Look for a division by "
            "zero, an overflow, or the log or root of a negative number, and change start= or those rows."
        )
    if outcome.redundant is not None and np.isfinite(found.rss):
        loose = list(compress(names, outcome.redundant))
        fault = agreeing(len(loose), f"does not depend on {loose[0]}", f"cannot tell {listing(loose)} apart")
        return FitError(f"On these rows the curve {fault} at any values. Remove a parameter that is not needed.")
    loose = list(compress(names, found.unidentified | _idle(model, points, found.estimates)))
    cause = f"these rows do not determine {listing(loose)}" if loose else "the sum of squares has no clear minimum"
    return FitError(
        f"The fit did not converge, from start= or from other starts. The curve came closest to the data at "
        f"{_spelled(names, found.estimates)}, where {cause}. The rows may show too little of the curve's shape. Set "
        "bounds= on a parameter that runs away, or that you square to keep it positive, or type its value into the "
        "formula. If the curve is far off, give better values in start=, or raise max_evaluations=."
    )


def _search_notes(model: Model, outcome: SearchResult) -> Iterator[str]:
    found = outcome.best
    if outcome.moved:
        yield "The search from start= did not reach this minimum; another start did. bounds= can limit the search."
    if (lower := outcome.lower) is not None:
        kind = "another minimum, which is not clearly better" if lower.converged else "not a well-defined minimum"
        yield (
            f"This is a local minimum. The residual sum of squares is {fmt.short(found.rss)} here, and "
            f"{fmt.short(lower.rss)} at {_spelled(model.parameters, lower.estimates)}, which is {kind}."
        )
    if found.corner_rows:
        yield (
            f"At the minimum, a corner of the curve falls on {counted(found.corner_rows, 'row')}, where it has no one "
            "slope. The standard errors rest on the slopes at the other rows, and are only a rough guide."
        )
    for name, value, free, stepped in zip(model.parameters, found.estimates, found.free, model.stepped, strict=True):
        if stepped:
            yield (
                f"{name} places a jump, and fits as well anywhere between the same two rows. It has no standard error; "
                "the others take it as known."
            )
        elif not free:
            yield (
                f"{name} is held at its bound, {literal(value, 17)}, so it has no standard error; the others take it "
                "as known."
            )


def _formula_notes(model: Model) -> list[str]:
    # A parameter left out of start= could otherwise pass for a column that differs only in case.
    typed = {token.column for token in tokenize(model.text)}
    notes = [f"The column {name} is used as an input." for name in model.right.columns if name not in typed]
    if not isinstance(model.left.node, Name):
        notes.append(f"Predictions, residuals and R² are on the scale of {model.left.name}.")
    return notes


def _digits(model: Model, points: Points, estimates: Array, fitted: Array) -> int:
    """The fewest that reproduce the curve at its lowest and highest rows, and at some thousands between."""
    rows = np.r_[fitted.argmin(), fitted.argmax(), 0 : len(fitted) : len(fitted) // 5000 + 1]
    values = {name: points.sample.values[name][rows] for name in points.inputs}

    def enough(digits: int) -> bool:
        rounded = np.array([float(literal(value, digits)) for value in estimates])
        return reproduces(model.mean(values, rounded), fitted[rows])

    return next(filter(enough, DIGITS), DIGITS[-1])
