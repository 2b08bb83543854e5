"""The finding that states one term's effect."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from modelkit.core import formatting as fmt
from modelkit.core.notes import Note, Template
from modelkit.formulas.coding import CodedTerm
from modelkit.models.effect_sizes import (
    EffectPath,
    StepEffect,
    effect_path,
    log_unit,
    relative_change,
    step_effect,
)
from modelkit.models.family import ODDS_RATIO
from modelkit.models.fit import Fit
from modelkit.models.summaries import member_labels

INTERACTION = Template(
    "finding_interaction", "The association of {input} with {quantity} depends on {others:and} ({p_value:p})."
)
ASSOCIATION = Template("finding_association", "{term} is associated with {quantity} ({p_value:p}).")

_STEPS = {
    "level": "Where {input} is {level} rather than {reference}",
    "log": "Where {input} is 10% higher",
    "number": "Where {input} is higher by {step:short}",
    "date": "Where {input} is later by {step:count(day)}",
    "duration": "Where {input} is longer by {step:count(day)}",
}
_RESULTS = {
    "difference": "{quantity} is {direction} by {size} on average (95% confidence interval {low} to {high}).",
    "percent": "{quantity} is typically {size}% {direction} (95% confidence interval {low}% to {high}%).",
    "odds": "{quantity} are {size:ratio} times as high (95% confidence interval {low:ratio} to {high:ratio}).",
}
STEP_EFFECTS = {
    (step, result): Template(
        f"finding_{result}_by_{step}", f"{where} and the other inputs are the same, {then}", one=f"{where}, {then}"
    )
    for step, where in _STEPS.items()
    for result, then in _RESULTS.items()
}
"""A template for each kind of step in an input and each way to state its result. `count` is that of the terms."""


def _path_template(code: str, course: str) -> Template:
    """`count` is that of the inputs."""
    text = f"{{quantity}} {course} ({{p_value:p}})."
    return Template(code, f"With the other inputs typical, {text}", one=f"The fit of {text}")


_CURVE = "goes from {first} to {last} as {input} goes from {start} to {end}"
CURVE = _path_template("finding_curve", _CURVE)
CURVE_WITH_PEAK = _path_template("finding_curve_with_peak", _CURVE + ", with a peak of {turn} near {turn_at}")
CURVE_WITH_LOW = _path_template("finding_curve_with_low", _CURVE + ", with a low of {turn} near {turn_at}")
LEVEL_RANGE = _path_template(
    "finding_level_range", "runs from {lowest} where {input} is {lowest_at} to {highest} where {input} is {highest_at}"
)


class Rounded(float):
    """A number that prints as `text`, so that the numbers of a sentence can share their decimals."""

    text: str

    def __new__(cls, number: float, text: str) -> Self:
        rounded = super().__new__(cls, number)
        rounded.text = text
        return rounded

    def __str__(self) -> str:
        return self.text


def _in_style(numbers: Sequence[float], style: fmt.Style) -> list[Rounded]:
    return list(map(Rounded, numbers, style(numbers)))


def effect_finding(fit: Fit, term: CodedTerm, p_value: float, *, alone: bool) -> Note:
    """By a coefficient where one has a plain meaning, and otherwise by the predictions, which suit any link.

    A term is `alone` if no other term uses its inputs.
    """
    first, *others = term.term.factors
    if others:
        names = [other.name for other in others]
        return INTERACTION(input=first.name, quantity=_linear_quantity(fit), others=names, p_value=p_value)
    readable = fit.family.scale is None or fit.family.ratio == ODDS_RATIO
    if alone and readable and (effect := step_effect(fit, term)):
        (step, where), (result, then) = _step(fit, term, effect), _result(fit, effect)
        return STEP_EFFECTS[step, result](**where, **then, count=len(fit.terms))
    if len(first.columns) == 1 and (path := effect_path(fit, first.columns[0])):
        return _path_finding(fit, first.columns[0], path, p_value)
    return ASSOCIATION(term=term.name, quantity=_linear_quantity(fit), p_value=p_value)


def _linear_quantity(fit: Fit, row: int | None = None) -> str:
    """The name of what the coefficients, or the one in a `row` of `tidy()`, act on."""
    family = fit.family
    if family.scale is None:
        return fit.response
    return f"the {family.ratio.of if family.ratio else family.scale} of {fit._model.subject(row)}"


def _step(fit: Fit, term: CodedTerm, effect: StepEffect) -> tuple[str, dict[str, Any]]:
    """A key of `_STEPS`, and its values."""
    model = fit._model
    (expression,) = term.term.factors
    factor = model.design.factors[expression]
    if factor.levels:
        return "level", {
            "input": expression.columns[0] if expression.categorizes else term.name,
            "level": member_labels(term)[model.coefficient_columns[effect.row] - term.columns.start],
            "reference": factor.levels[factor.contrast.position(factor.levels)],
        }
    if log_unit(fit, expression):
        return "log", {"input": expression.columns[0]}
    variable = model.design.variables.get(term.name)
    kind = variable.kind if variable and variable.kind in ("date", "duration") else "number"
    return kind, {"input": term.name, "step": effect.step}


def _result(fit: Fit, effect: StepEffect) -> tuple[str, dict[str, Any]]:
    """A key of `_RESULTS`, and its values."""
    if fit.family.ratio == ODDS_RATIO:
        size, low, high = effect.ratio
        return "odds", {"quantity": _linear_quantity(fit, effect.row), "size": size, "low": low, "high": high}
    sign, shares = np.sign(effect.change[0]), relative_change(fit, effect.change)
    if shares is None:
        result, quantity, sizes = "difference", fit.response, sign * effect.change
        style = fmt.matching(sizes[:1] * 10, [effect.std_error * 10])
    else:
        result, quantity, sizes = "percent", fit._model.design.formula.response.columns[0], sign * 100 * shares
        style = fmt.matching(sizes[:1] * 100, [np.ptp(sizes) * 2.5])
    size, low, high = _in_style([sizes[0], *sorted(sizes[1:])], style)
    direction = "higher" if sign > 0 else "lower"
    return result, {"quantity": quantity, "direction": direction, "size": size, "low": low, "high": high}


def _path_finding(fit: Fit, name: str, path: EffectPath, p_value: float) -> Note:
    model = fit._model
    if fit.family.kind == "number":
        quantity = f"the median {model.design.formula.response.columns[0]}" if path.unlogged else fit.response
        style = fmt.matching([np.ptp(path.predictions) * 10])
    else:
        outcome = f"{fit.response} = {path.outcome}" if fit.family.kind == "classes" else model.response
        quantity, style = f"the probability of {outcome}", fmt.percents
    heights = _in_style(path.predictions.tolist(), style)
    places = [_place(value, path.continuous) for value in path.values]
    values = {"quantity": quantity, "input": name, "p_value": p_value, "count": len(model.design.formula.inputs)}
    low, high = int(path.predictions.argmin()), int(path.predictions.argmax())
    if not path.continuous:
        values |= {"lowest": heights[low], "lowest_at": places[low]}
        return LEVEL_RANGE(**values, highest=heights[high], highest_at=places[high])
    values |= {"first": heights[0], "last": heights[-1], "start": places[0], "end": places[-1]}
    for template, turn in [(CURVE_WITH_PEAK, high), (CURVE_WITH_LOW, low)]:
        if 0 < turn < len(heights) - 1:
            return template(**values, turn=heights[turn], turn_at=places[turn])
    return CURVE(**values)


def _place(value: Any, continuous: bool) -> Any:
    """A value of an input as a sentence shows it: a number to three digits, and a date without its time."""
    if isinstance(value, float):
        return Rounded(value, fmt.short(value, 3))
    return str(value).split(" ")[0] if continuous else value
