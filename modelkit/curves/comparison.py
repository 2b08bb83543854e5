"""`compare_curves`: the usual fits and interpolants of one set of points, together."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FitError, ModelkitError, as_notes
from modelkit.core.options import require_choice, require_count
from modelkit.core.result import Result
from modelkit.core.summary import Column, Summary, Table
from modelkit.core.wording import listing, quoted, suggestion
from modelkit.curves.curve import MOST_DEGREE, Curve, fit_curve
from modelkit.curves.fit import WAVES
from modelkit.curves.forms import FORMS
from modelkit.curves.interpolation.interpolants import Line, through
from modelkit.curves.points import Points, read_points, shown_value
from modelkit.curves.relation import conformed
from modelkit.data.frames import Data

MOST_PLACES = 200


def compare_curves(
    formula: str,
    data: Data,
    *,
    degrees: Sequence[int] = (1, 2, 3, 4, 5, 6),
    forms: Sequence[str] = ("exponential", "logarithmic", "power", "reciprocal"),
    methods: Sequence[str] = ("linear", "spline", "pchip"),
    at: Any = None,
    linearize: bool = False,
    weights: str | None = None,
    duplicates: str = "error",
) -> "CurveComparison":
    """Fit many curves to one set of points, and rank them. Any that the data does not allow is left out, with a note.

    Args:
        formula: Two plain columns, such as "y ~ x".
        data: The points.
        degrees: Of the polynomials to fit.
        forms: The other forms of `curve` to fit.
        methods: The methods of `interpolate` to show beside them.
        at: The values of the input at which the report lists every curve. By default, round ones across the data.
        linearize: As for `curve`.
        weights: As for `curve`.
        duplicates: As for `interpolate`.

    Returns:
        A `CurveComparison`. Its report is a page on which to tick curves and see them over the data.
    """
    points = read_points("compare_curves", formula, data, weights=weights)
    makers: dict[str, Callable[[], Any]] = {}
    for degree in _several(degrees):
        require_count("degrees", degree, least=0, most=MOST_DEGREE)
        makers[f"degree {degree}"] = partial(fit_curve, points, "polynomial", degree, linearize)
    for form in _several(forms):
        require_choice("forms", form, list(FORMS)[1:])
        makers[form] = partial(_fit_form, points, form, linearize)
    for method in _several(methods):
        require_choice("methods", method, Line.methods)
        makers[method] = partial(through, points, method, extrapolate=False, duplicates=duplicates, rescale=False)
    made, refused = {}, dict[str, list[str]]()
    for name, make in makers.items():
        try:
            with as_notes():
                made[name] = make()
        except (DataError, FitError) as error:
            # Several curves often fall for one reason, and for all degrees the first one's is enough.
            earlier = [reason for reason, names in refused.items() if names[0][:6] == name[:6] == "degree"]
            refused.setdefault([*earlier, str(error)][0], []).append(name)
    reasons = [f"Left out: {listing(names)}. {reason}" for reason, names in refused.items()]
    fits = {name: result for name, result in made.items() if isinstance(result, Curve)}
    if not fits:
        raise FitError(" ".join(["No curve could be fitted.", *reasons[:2]] if reasons else [_NOTHING_ASKED]))
    scores = _ranked(fits)
    ranked = {name: fits[name] for name in scores["curve"]}
    places, notes = _at(points, at), [*points.notes(), *reasons]
    notes += _curves_notes(made, next(iter(ranked.values())), notes)
    notes += _ranking_notes(points, places, scores["loo_rmse"].iloc[0])
    return CurveComparison(points.formula, ranked | made, tuple(scores.to_dict("records")), places, (*notes,))


def _curves_notes(made: Mapping[str, Any], best: Curve, known: list[str]) -> list[str]:
    """The curves' own notes that are not `known` already, each once, under the names of those that share it."""
    # Most of the losing curves miss the shape, which is why they lose.
    own = (note for result in made.values() for note in result.notes if note != WAVES or result is best)
    notes = []
    for note in dict.fromkeys(note for note in own if note not in known):
        sharing = listing((name for name, result in made.items() if note in result.notes), most=30)
        notes.append(f"{sharing.capitalize()}: {note}")
    return notes


def _ranking_notes(points: Points, places: Array, least_error: float) -> list[str]:
    """What the ranking rests on, and what it cannot vouch for."""
    known, notes = points.sample.variables[points.inputs[0]], []
    if len(beyond := places[(places < known.low) | (places > known.high)]):
        notes.append(
            f"The data does not reach {known.name} = {listing(shown_value(known, x) for x in beyond)}. There a fitted "
            "curve is an extrapolation, which the ranking does not vouch for, and an interpolant has no value."
        )
    if points.places.max() + 1 < len(points.y):
        notes.append(
            f"Rows with the same {known.name} are left out together, so no curve gains by swinging between them."
        )
    if np.isinf(least_error):
        notes.append(f"No curve can be fitted without each value of {known.name}, so the simplest comes first.")
    elif least_error > _left_out_rmse(fit_curve(points, "polynomial", 0, False)):
        notes.append(f"No curve predicts a left-out point as well as the mean of {points.response} does.")
    return notes


_NOTHING_ASKED = "There is no curve to rank. Give degrees= or forms=."


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not np.iterable(given) else list(given)


def _fit_form(points: Points, form: str, linearize: bool) -> Curve:
    if FORMS[form].logs_x and points.sample.variables[points.inputs[0]].kind == "date":
        raise DataError(f"Such a curve depends on where {points.inputs[0]} is zero, and dates have no natural zero.")
    return fit_curve(points, form, 1, linearize)


def _left_out_rmse(fit: Curve) -> float:
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.average(fit.left_out_errors() ** 2, weights=fit.fitted_points.sample.weights)))


def _ranked(fits: Mapping[str, Curve]) -> pd.DataFrame:
    table = pd.concat([fit.glance() for fit in fits.values()], ignore_index=True)
    errors = [_left_out_rmse(fit) for fit in fits.values()]
    table = table.assign(curve=list(fits), parameters=table["df_model"] + 1, loo_rmse=errors)
    # Exact fits differ only in their rounding, so the simplest of them comes first.
    exact = np.array([fit.quality.exact for fit in fits.values()])
    table.loc[exact & (table["aicc"] < np.inf), "aicc"] = -np.inf
    table.loc[exact & np.isfinite(table["loo_rmse"]), "loo_rmse"] = 0
    for rank, score in [("rank", table["loo_rmse"]), ("aicc_rank", table["aicc"])]:
        table[rank] = np.argsort(np.lexsort([table["parameters"], score])) + 1
    table["aicc_rank"] = table["aicc_rank"].where(table["aicc"] < np.inf)
    columns = ["curve", "rank", "parameters", "loo_rmse", "aicc", "aicc_rank", "r_squared", "adj_r_squared", "sigma"]
    return table.sort_values("rank")[columns]


def _at(points: Points, at: Any) -> Array:
    variable = points.sample.variables[points.inputs[0]]
    if at is not None:
        places = np.array(conformed(variable, at))
        if not (0 < len(places) <= MOST_PLACES and np.isfinite(places).all()):
            raise ModelkitError(f"at= takes 1 to {MOST_PLACES} values of {variable.name}, none missing.")
        return places
    rough = (variable.high - variable.low) / 10 or 1
    power = int(np.floor(np.log10(rough)))
    step = next(size * 10.0**power for size in (1, 2, 5, 10) if size * 10.0**power >= rough * (1 - 1e-9))
    multiples = np.arange(np.ceil(variable.low / step - 1e-9), np.floor(variable.high / step + 1e-9) + 1)
    return (multiples * step).round(-power).clip(variable.low, variable.high)


@dataclass(frozen=True, eq=False, repr=False)
class CurveComparison(Result):
    """The result of `compare_curves`. Index it by name, as in `compared["degree 2"]`, for one curve."""

    formula: str
    curves: Mapping[str, Curve | Line]
    """The fitted curves from best to worst, then the interpolants."""
    scores: tuple[Mapping[str, Any], ...]
    at: Array
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> Curve | Line:
        if name not in self.curves:
            raise ModelkitError(f"The comparison has no curve {quoted(name)}. {suggestion(name, self.curves)}")
        return self.curves[name]

    @property
    def best(self) -> Curve:
        """The fitted curve with the least leave-one-out error."""
        return next(curve for curve in self.curves.values() if isinstance(curve, Curve))

    def tidy(self) -> pd.DataFrame:
        """One row per fitted curve, from the least leave-one-out error to the greatest."""
        return pd.DataFrame(self.scores)

    def glance(self) -> pd.DataFrame:
        """One row, with the curve that each criterion favours. AICc favours none if there are too few rows for it."""
        first, by_aicc = self.scores[0], next((s["curve"] for s in self.scores if s["aicc_rank"] == 1), None)
        row = {"n": self.best.quality.n, "n_curves": len(self.scores), "best": first["curve"]}
        return pd.DataFrame([row | {"loo_rmse": first["loo_rmse"], "best_aicc": by_aicc}])

    def predict(self, data: Any = None) -> pd.DataFrame:
        """A column for each curve, at the rows of a table or at plain numbers; by default, at those of `at`."""
        (name,) = self.best.inputs
        query = self.best.query([self.best.variables[name].restore(self.at) if data is None else data])
        index = query.labels
        if index is None:
            index = pd.Index(self.best.variables[name].restore(np.asarray(query.values[name])), name=name)
        return pd.DataFrame({label: curve.evaluate(query.values) for label, curve in self.curves.items()}, index=index)

    def augment(self, data: Data = None) -> pd.DataFrame:
        """The data with the predictions and residuals of the best curve."""
        return self.best.augment(data)

    def _summary(self) -> Summary:
        table = self.tidy()
        aicc = [value if np.isfinite(value) else "exact" if value < 0 else "none" for value in table["aicc"]]
        columns = [
            Column("Curve", table["curve"]),
            Column("Parameters", table["parameters"], fmt.counts),
            Column("Leave-one-out RMSE", table["loo_rmse"], fmt.significant),
            Column("AICc", aicc, fmt.decimals(1)),
            Column("AICc rank", table["aicc_rank"], fmt.counts),
            Column("R²", table["r_squared"], fmt.decimals(4)),
        ]
        footnote = "Leave-one-out RMSE: the typical miss at a point that the curve was not fitted to. Lower is better."
        if np.isinf(table["loo_rmse"]).any():
            footnote += " inf: without some point, that curve cannot be fitted."
        if others := [name for name, curve in self.curves.items() if isinstance(curve, Line)]:
            footnote += f" Interpolants ({', '.join(others)}) pass through every point, and are not ranked."
        return Summary("Curves compared", self.formula, [Table("Fits, best first", columns, footnote)], self.notes)
