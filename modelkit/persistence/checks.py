"""What must hold among the fields of a loaded model.

The checksum finds accidents. These find a file that another program wrote wrongly, and that would otherwise fail on
some later call, or give scores that its own tables contradict. They ask only for what every real model has.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.persistence.codec import Invalid

LARGEST_POINTS = 1e12


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise Invalid(fault)


def _shaped(owner: Any, *, finite: bool = True, **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        values = np.asarray(getattr(owner, name), dtype=float)
        require(values.shape == shape, f"{name} has the shape {values.shape}, where {shape} is needed")
        require(not finite or np.isfinite(values).all(), f"{name} is not finite")


def _positive(owner: Any, *names: str) -> None:
    for name in names:
        require(0 < getattr(owner, name) < math.inf, f"{name} is not a positive number")


def _rising(values: Array) -> bool:
    return bool((np.diff(values) > 0).all())


def _counts_fit(count: float, events: float) -> bool:
    return 0 <= events <= count * (1 + 1e-9) and count < 1e300


def require_levels(levels: Sequence[Any]) -> None:
    plain = all(type(level) in (str, int, bool) or (type(level) is float and level == level) for level in levels)
    require(plain and len(set(levels)) == len(levels), "its levels are not distinct numbers or texts")


def _variable(variable: Any) -> None:
    require_levels(variable.levels)
    if variable.categorical:
        require(variable.levels, "it has no levels")
    else:
        require(not variable.levels and -math.inf < variable.low <= variable.high < math.inf, "it has no range")


def _rescaling(rescaling: Any) -> None:
    _shaped(rescaling, origin=())
    _positive(rescaling, "unit")


def _polynomials(polynomials: Any) -> None:
    _shaped(polynomials, steps=(max(len(polynomials.steps), 1), 3))
    _positive(polynomials, "first")
    require(all(norm > 0 for _, _, norm in polynomials.steps), "a step has no length")


def _lumping(lumping: Any) -> None:
    require(lumping.kept, "it keeps no level")
    require_levels((*lumping.kept, *lumping.merged))


def _splines(splines: Any) -> None:
    count = splines.knots.size
    _shaped(splines, knots=(count,), combinations=(count - splines.degree - 1, splines.combinations.shape[-1]))
    require(0 <= splines.degree < count / 2 and (np.diff(splines.knots) >= 0).all(), "its knots are not in order")


def _basis(basis: Any) -> None:
    width, kept = basis.shift.size, basis.kept
    _shaped(basis, shift=(width,), sums=(width,), kept=(kept.size,), root=(kept.size, width))
    _positive(basis, "total_weight")
    require(_rising(np.r_[-1, kept, width]), "kept is not some of its columns, in order")
    square = basis.root[:, kept]
    require(square.diagonal().all() and not np.tril(square, -1).any(), "root is not triangular")
    require(basis.intercept or not basis.shift.any(), "it shifts columns without an intercept")


def _fit(fit: Any) -> None:
    basis, width = fit.basis, len(fit.design.column_names)
    count, classes = len(fit.logits.owners(basis.rank)), hasattr(fit, "counts")
    _shaped(basis, shift=(width,))
    _shaped(fit, working=(count,), estimates=(len(fit.logits.owners(width)),), n=())
    _shaped(fit, shifted=(width, fit.logits.count) if classes else (width,))
    _shaped(fit.covariance, matrix=(count, count), unscaled=(count, count), finite=fit.covariance.robust)
    require(basis.intercept == fit.design.formula.intercept, "its formula and its basis differ over the intercept")
    require(fit.n > count and fit.covariance.n_clusters != 1, "it has too few rows")
    # Predictions use `shifted`, tables `estimates`, and tests `working`.
    shifted, sizes = fit.shifted.reshape(width, -1), np.abs(fit.shifted.reshape(width, -1))
    raw, room = shifted.copy(), sizes.copy()
    raw[0], room[0] = raw[0] - basis.shift @ shifted, room[0] + np.abs(basis.shift) @ sizes
    listed = fit._tabulated if classes else np.ravel
    same = np.abs(listed(raw) - fit.estimates) <= 1e-9 * np.abs(listed(room))
    require(same.all() and not shifted[basis.aliased].any(), "shifted and estimates differ")
    gaps = basis.root @ shifted - basis.to_orthonormal @ fit.logits.as_matrix(fit.working)
    require(np.abs(gaps).max() <= 1e-3 * (np.abs(basis.root) @ sizes).max() + _noise(fit), "shifted and working differ")


def _noise(fit: Any) -> float:
    """The rounding error of least-squares estimates that are all zero."""
    return 1e-6 * math.sqrt(max(getattr(fit, "tss", 0), 0))


def _linear_fit(fit: Any) -> None:
    require(0 <= fit.rss < math.inf, "rss is not a sum of squares")
    _positive(fit, "tss", "centred_squares")


def _logistic_fit(fit: Any) -> None:
    require(0 < fit.events <= fit.n, "its events are not some of its rows")


def _likelihood_fit(fit: Any) -> None:
    _shaped(fit, log_likelihood=())


def _classes(classes: Any) -> None:
    require_levels(classes.levels)
    require(len(classes.levels) > 1 and classes.reference in (None, *range(len(classes.levels))), "it lacks classes")


def _class_fit(fit: Any) -> None:
    _shaped(fit, counts=(len(fit.classes),))
    require((fit.counts > 0).all(), "a class has no rows")


def _ordinal_fit(fit: Any) -> None:
    require(fit.outcomes.reference is None and _rising(-fit.shifted[0]), "its thresholds are not in order")


def _binning(binning: Any) -> None:
    bins, ordinary = binning.bins, binning.ordinary
    require(binning.kind in ("number", "ordered", "category"), "its kind is not known")
    require(bins[: len(ordinary)] == ordinary, "its bins of values do not come first")
    require(sum(each.missing for each in bins) == 1, "it needs one bin for missing values")
    unseen = [place for place, each in enumerate(bins) if each.role == "unseen"]
    require(unseen == [len(bins) - 1] * binning.categorical, "only categories end in a bin for unseen levels")
    require_levels(named := [value for each in bins for value in (*each.levels, *each.special)])
    ranges = () if binning.categorical else ordinary
    others = bins[len(ranges) :]
    require(all(math.isnan(each.lower) and math.isnan(each.upper) for each in others), "a bin cannot have its range")
    if not binning.categorical:
        joined = all(below.upper == above.lower for below, above in pairwise(ranges))
        whole = ranges and (ranges[0].lower, ranges[-1].upper) == (-math.inf, math.inf)
        require(whole and joined and all(each.lower < each.upper for each in ranges), "its ranges are not in order")
        numbers = all(type(code) in (int, float) and abs(code) <= 1.8e308 for code in named)
        require(numbers and not any(each.levels for each in bins), "it has levels among its numbers")
    counted = all(_counts_fit(each.count, each.events) and math.isfinite(each.woe) for each in bins)
    require(counted and any(each.count for each in bins), "its counts or its WOE are not possible")


def _totals(totals: Any) -> None:
    require(0 < totals.events < totals.n < math.inf, "it needs both goods and bads")


def _edit(edit: Any) -> None:
    require(edit.action in ("cut", "group", "merge") and edit.description, "its action is not known")


def _bins(bins: Any) -> None:
    require(0 <= bins.smoothing < math.inf, "smoothing is not a number, 0 or more")
    for name, each in bins.candidates.items():
        require(all(own.name == name for own in (each.cells, each.binning) if own), f"{name} has another's bins")
    require(any(each.figures for each in bins.candidates.values()), "no variable has bins")


def _characteristic(each: Any) -> None:
    require(len(each.points) == len(each.reasons) == len(each.binning.bins), "each bin needs its points and reason")
    given = [
        points for points, own in zip(each.points, each.binning.bins, strict=True) if own.count or points == points
    ]
    require(all(abs(points) < LARGEST_POINTS for points in (*given, each.baseline)), "its points are not numbers")


def _distribution(scores: Any) -> None:
    length = (max(scores.scores.size, 1),)
    _shaped(scores, scores=length, rows=length, events=length)
    require(_rising(scores.scores), "its scores are not in order")
    require(all(map(_counts_fit, scores.rows, scores.events)) and scores.rows.all(), "its counts are not possible")


def _scorecard(card: Any) -> None:
    names, shape = card.variables, (len(card.variables), card.distribution.scores.size)
    require(names and len(set(names)) == len(names), "it needs some variables, each once")
    require(set(names) <= set(card.bins.variables), "a variable is not among its bins")
    require(card.recipe.unseen in ("neutral", "worst", "error"), "its rule for unseen values is not known")
    require(card.baseline in ("mean", "cutoff", "max"), "its baseline is not known")
    require((card.baseline == "cutoff") == (card.cutoff is not None), "its baseline and its cutoff do not go together")
    require(card.method in ("woe", "joint") and abs(card.recipe.correction) < 700, "its recipe is not known")
    _shaped(card.distribution, good_points=shape, bad_points=shape)
    points = np.concatenate([each.table for each in card.characteristics])
    require(card.recipe.unseen == "error" or not np.isnan(points).any(), "a bin has no points")
    require(not (np.abs(card.scaling.rounded(points) - points) > 1e-9).any(), "its points have too many decimals")


def _relation(relation: Any) -> None:
    inputs = relation.inputs
    require(inputs and len(set(inputs)) == len(inputs), "it needs some inputs, each once")
    require(set(inputs) <= relation.variables.keys(), "an input is not among its variables")
    require(all(name == each.name for name, each in relation.variables.items()), "a variable has another's name")


def _quality(quality: Any) -> None:
    require(0 <= quality.parameters < quality.n, "it has too few rows")
    require(0 <= quality.rss < math.inf and 0 < quality.tss < math.inf, "a sum of squares is not possible")


def _curve_fit(fit: Any) -> None:
    count = len(fit.names)
    _shaped(fit, estimates=(count,), root=(count, fit.root.shape[-1]), finite=False)


def _curve(curve: Any) -> None:
    count = len(curve.names)
    _shaped(curve.solution, series=(count,), root=(count, count), rss=())
    _shaped(curve.window, centre=())
    _positive(curve.window, "half")
    require(len(curve.inputs) == 1 and not curve.variables[curve.inputs[0]].categorical, "it needs one numeric input")
    require(count == 2 or curve.form == "polynomial", "its form takes two parameters")


def _nonlinear_fit(fit: Any) -> None:
    _shaped(fit, estimates=(len(fit.names),))
    model = fit.model
    require((model.parameters, model.right.columns) == (fit.names, fit.inputs), "its formula has other names")
    require(set(model.left.columns) <= fit.variables.keys(), "its response is not among its variables")
    require(0 < fit.digits < 100, "its equation cannot have so many digits")


def _interpolant(own: Any) -> None:
    count, inputs = own.values.size, len(own.inputs)
    require(inputs == (2 if hasattr(own, "rescale") else 1), "it has too many inputs, or too few")
    _shaped(own, values=(count,), places=(count, inputs), slack=(inputs,))
    steps = np.diff(own.places, axis=0)
    ordered = (steps[:, 0] > 0) | ((steps[:, 0] == 0) & (steps[:, -1] > 0))
    require(count > inputs and ordered.all(), "its places are not distinct and in order")
    require(own.method in own.methods and own.response in own.variables, "its method or its response is not known")
    require(not any(each.categorical for each in own.variables.values()), "a variable holds categories")
    for name, column, slack in zip(own.inputs, own.places.T, own.slack, strict=True):
        variable = own.variables[name]
        require((variable.low, variable.high) == (column.min(), column.max()), f"the places of {name} leave its range")
        require(0 <= slack <= 1e-3 * max(-variable.low, variable.high), f"the slack of {name} is not a rounding error")


CHECKS: dict[str, Callable[[Any], None]] = {
    "Variable": _variable,
    "Rescaling": _rescaling,
    "Polynomials": _polynomials,
    "Splines": _splines,
    "Lumping": _lumping,
    "Basis": _basis,
    "Outcomes": lambda outcomes: require_levels([outcomes.event, outcomes.other]),
    "Classes": _classes,
    "Fit": _fit,
    "LinearFit": _linear_fit,
    "LikelihoodFit": _likelihood_fit,
    "LogisticFit": _logistic_fit,
    "ClassFit": _class_fit,
    "MultinomialFit": lambda fit: require(fit.outcomes.reference is not None, "it has no reference class"),
    "OrdinalFit": _ordinal_fit,
    "Binning": _binning,
    "Totals": _totals,
    "Edit": _edit,
    "Bins": _bins,
    "Characteristic": _characteristic,
    "Distribution": _distribution,
    "Scorecard": _scorecard,
    "Relation": _relation,
    "Quality": _quality,
    "CurveFit": _curve_fit,
    "Curve": _curve,
    "NonlinearFit": _nonlinear_fit,
    "Interpolant": _interpolant,
}
"""By class name, so that a class is imported only when a file holds one. A class also gets its bases' checks."""
