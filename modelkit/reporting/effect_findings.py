"""The finding that states one term's effect."""

from typing import Any, Self

import numpy as np

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.notes import Note, Template
from modelkit.core.wording import counted
from modelkit.formulas.coding import CodedTerm
from modelkit.models.effect_sizes import EffectPath, StepEffect, effect_path, log_unit, relative_change, step_effect
from modelkit.models.family import ODDS_RATIO
from modelkit.models.fit import Fit
from modelkit.models.summaries import member_labels

INTERACTION = Template(
    "finding_interaction", "The association of {input} with {response} depends on {others:and} ({p_value:p})."
)
LINK_INTERACTION = Template(
    "finding_interaction_on_link_scale",
    "On the {link} scale, the association of {input} with {response} depends on {others:and} ({p_value:p}).",
)
ASSOCIATION = Template("finding_association", "{term} is associated with {response} ({p_value:p}).")

# Below, `one` is the wording for a model that has nothing else to hold fixed.
MEAN_BY_STEP = Template(
    "finding_mean_by_step",
    "With the other inputs fixed, an increase of {step} in {input} is associated with a change of {size} in mean "
    "{response} (95% confidence interval {low} to {high}).",
    one="An increase of {step} in {input} is associated with a change of {size} in mean {response} (95% confidence "
    "interval {low} to {high}).",
)
MEAN_BY_LEVEL = Template(
    "finding_mean_by_level",
    "With the other inputs fixed, mean {response} differs by {size} where {input} is {level} rather than {reference} "
    "(95% confidence interval {low} to {high}).",
    one="Mean {response} differs by {size} where {input} is {level} rather than {reference} (95% confidence interval "
    "{low} to {high}).",
)
MEDIAN_BY_STEP = Template(
    "finding_median_by_step",
    "With the other inputs fixed, an increase of {step} in {input} is associated with a change of {size}% in median "
    "{response} (95% confidence interval {low}% to {high}%).",
    one="An increase of {step} in {input} is associated with a change of {size}% in median {response} (95% confidence "
    "interval {low}% to {high}%).",
)
MEDIAN_BY_LEVEL = Template(
    "finding_median_by_level",
    "With the other inputs fixed, median {response} differs by {size}% where {input} is {level} rather than "
    "{reference} (95% confidence interval {low}% to {high}%).",
    one="Median {response} differs by {size}% where {input} is {level} rather than {reference} (95% confidence "
    "interval {low}% to {high}%).",
)
ODDS_BY_STEP = Template(
    "finding_odds_by_step",
    "With the other inputs fixed, an increase of {step} in {input} is associated with {size:ratio} times the odds of "
    "{outcome} (95% confidence interval {low:ratio} to {high:ratio}).",
    one="An increase of {step} in {input} is associated with {size:ratio} times the odds of {outcome} (95% confidence "
    "interval {low:ratio} to {high:ratio}).",
)
ODDS_BY_LEVEL = Template(
    "finding_odds_by_level",
    "With the other inputs fixed, the odds of {outcome} are {size:ratio} times as high where {input} is {level} as "
    "where it is {reference} (95% confidence interval {low:ratio} to {high:ratio}).",
    one="The odds of {outcome} are {size:ratio} times as high where {input} is {level} as where it is {reference} "
    "(95% confidence interval {low:ratio} to {high:ratio}).",
)

# `predicted` is labelled as on a chart's axis: "y", "median y" or "P(y = 1)".
_CURVE = "As {input} goes from {start} to {end}, the predicted {predicted} goes from {first} to {last} ({p_value:p})."
_PEAK = _CURVE + " It peaks at {turn}, where {input} is about {turn_at}."
_LOW = _CURVE + " It falls to {turn}, where {input} is about {turn_at}."
_RANGE = (
    "The predicted {predicted} runs from {lowest} where {input} is {lowest_at} to {highest} where {input} is "
    "{highest_at} ({p_value:p})."
)
_TYPICAL = " The other inputs are held at typical values."
CURVE = Template("finding_curve", _CURVE + _TYPICAL, one=_CURVE)
CURVE_WITH_PEAK = Template("finding_curve_with_peak", _PEAK + _TYPICAL, one=_PEAK)
CURVE_WITH_LOW = Template("finding_curve_with_low", _LOW + _TYPICAL, one=_LOW)
LEVEL_RANGE = Template("finding_level_range", _RANGE + _TYPICAL, one=_RANGE)


class Rounded(float):
    """A number that prints as `text`, with its unit, or with the decimals of the other numbers in its sentence."""

    text: str

    def __new__(cls, number: float, text: str) -> Self:
        rounded = super().__new__(cls, number)
        rounded.text = text
        return rounded

    def __getnewargs__(self) -> tuple[Any, ...]:
        return float(self), self.text

    def __str__(self) -> str:
        return self.text


def effect_finding(fit: Fit, term: CodedTerm, p_value: float, *, alone: bool) -> Note:
    """By a coefficient where one has a plain meaning, and otherwise by the predictions, which suit any link.

    A term is `alone` if no other term uses its inputs.
    """
    first, *others = term.term.factors
    if others:
        values = {"input": first.name, "others": [other.name for other in others], "response": fit.response}
        template = INTERACTION if fit.family.scale is None else LINK_INTERACTION
        return template(**values, link=fit.family.link.name, p_value=p_value)
    readable = fit.family.scale is None or fit.family.ratio == ODDS_RATIO
    if alone and readable and (effect := step_effect(fit, term)):
        return _coefficient_finding(fit, term, effect)
    if len(first.columns) == 1 and (path := effect_path(fit, first.columns[0])):
        return _path_finding(fit, first.columns[0], path, p_value)
    return ASSOCIATION(term=term.name, response=fit.response, p_value=p_value)


def _coefficient_finding(fit: Fit, term: CodedTerm, effect: StepEffect) -> Note:
    values = _what_varies(fit, term, effect)
    by_level = "level" in values
    if fit.family.ratio == ODDS_RATIO:
        template = ODDS_BY_LEVEL if by_level else ODDS_BY_STEP
        size, low, high = effect.ratio
        values |= {"outcome": fit._model.subject(effect.row), "size": size, "low": low, "high": high}
    elif (shares := relative_change(fit, effect.change)) is not None:
        template = MEDIAN_BY_LEVEL if by_level else MEDIAN_BY_STEP
        percents = 100 * shares
        style = fmt.matching(percents[:1] * 100, [np.ptp(percents) * 2.5])
        values |= {"response": fit._model.design.formula.response.columns[0], **_signed(percents, style)}
    else:
        template = MEAN_BY_LEVEL if by_level else MEAN_BY_STEP
        style = fmt.matching(effect.change[:1] * 10, [effect.std_error * 10])
        values |= {"response": fit.response, **_signed(effect.change, style)}
    return template(**values, count=len(fit.terms))


def _what_varies(fit: Fit, term: CodedTerm, effect: StepEffect) -> dict[str, Any]:
    """The `input`, and either its `level` and `reference` or its `step`."""
    model = fit._model
    (expression,) = term.term.factors
    factor = model.design.factors[expression]
    if factor.levels:
        return {
            "input": expression.columns[0] if expression.categorizes else term.name,
            "level": member_labels(term)[model.coefficient_columns[effect.row] - term.columns.start],
            "reference": factor.levels[factor.contrast.position(factor.levels)],
        }
    if log_unit(fit, expression):
        return {"input": expression.columns[0], "step": Rounded(0.1, "10%")}
    variable = model.design.variables.get(term.name)
    in_days = variable and variable.kind in ("date", "duration")
    text = counted(effect.step, "day") if in_days else fmt.short(effect.step)
    return {"input": term.name, "step": Rounded(effect.step, text)}


def _signed(change: Array, style: fmt.Style) -> dict[str, Rounded]:
    """A change and its confidence interval, with a sign even where they are positive."""
    texts = [f"+{text}" if number > 0 else text for number, text in zip(change, style(change), strict=True)]
    return dict(zip(("size", "low", "high"), map(Rounded, change, texts), strict=True))


def _path_finding(fit: Fit, name: str, path: EffectPath, p_value: float) -> Note:
    model = fit._model
    if fit.family.kind == "number":
        predicted = f"median {model.design.formula.response.columns[0]}" if path.unlogged else fit.response
        style = fmt.matching([np.ptp(path.predictions) * 10])
    else:
        outcome = f"{fit.response} = {path.outcome}" if fit.family.kind == "classes" else model.response
        predicted, style = f"P({outcome})", fmt.percents
    heights = list(map(Rounded, path.predictions, style(path.predictions)))
    places = [_place(value, path.continuous) for value in path.values]
    values = {"predicted": predicted, "input": name, "p_value": p_value, "count": len(model.design.formula.inputs)}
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
