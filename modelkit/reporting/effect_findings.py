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
from modelkit.models.glm.links import link_label
from modelkit.models.predicted import exposure_name, measure, other_offsets, outcome_name, predicted_name
from modelkit.models.summaries import member_labels

INTERACTION = Template(
    "finding_interaction", "The association of {input} with {response} depends on {others:and} ({p_value:p})."
)
LINK_INTERACTION = Template(
    "finding_interaction_on_link_scale",
    "On the {link} scale, the association of {input} with {response} depends on {others:and} ({p_value:p}).",
)
ASSOCIATION = Template("finding_association", "{term} is associated with {response} ({p_value:p}).")

BEYOND_OFFSET = Template(
    "finding_beyond_offset", "{term} is associated with {response} beyond what the offset allows for ({p_value:p})."
)


def _adjusted(code: str, sentence: str) -> Template:
    """An effect's sentence, which says that the other inputs are fixed unless the model has none."""
    return Template(code, f"With the other inputs fixed, {sentence}", one=sentence[0].upper() + sentence[1:])


_STEP = "an increase of {step} in {input} is associated with "
_RATHER = " where {input} is {level} rather than {reference}"
_AS_HIGH = " {size:ratio} times as high where {input} is {level} as where it is {reference}"
_INTERVAL = " (95% confidence interval {low} to {high})."
_PERCENTS = " (95% confidence interval {low}% to {high}%)."
_RATIOS = " (95% confidence interval {low:ratio} to {high:ratio})."

MEAN_BY_STEP = _adjusted("finding_mean_by_step", _STEP + "a change of {size} in mean {response}" + _INTERVAL)
MEAN_BY_LEVEL = _adjusted("finding_mean_by_level", "mean {response} differs by {size}" + _RATHER + _INTERVAL)
MEDIAN_BY_STEP = _adjusted("finding_median_by_step", _STEP + "a change of {size}% in median {response}" + _PERCENTS)
MEDIAN_BY_LEVEL = _adjusted("finding_median_by_level", "median {response} differs by {size}%" + _RATHER + _PERCENTS)
# `measure` is such as "90th percentile".
MEASURE_BY_STEP = _adjusted(
    "finding_measure_by_step", _STEP + "a change of {size} in the {measure} of {response}" + _INTERVAL
)
MEASURE_BY_LEVEL = _adjusted(
    "finding_measure_by_level", "the {measure} of {response} differs by {size}" + _RATHER + _INTERVAL
)
PERCENT_BY_STEP = _adjusted(
    "finding_percent_by_step", _STEP + "a change of {size}% in the {measure} of {response}" + _PERCENTS
)
PERCENT_BY_LEVEL = _adjusted(
    "finding_percent_by_level", "the {measure} of {response} differs by {size}%" + _RATHER + _PERCENTS
)
ODDS_BY_STEP = _adjusted("finding_odds_by_step", _STEP + "{size:ratio} times the odds of {outcome}" + _RATIOS)
ODDS_BY_LEVEL = _adjusted("finding_odds_by_level", "the odds of {outcome} are" + _AS_HIGH + _RATIOS)
RISK_BY_STEP = _adjusted("finding_risk_by_step", _STEP + "{size:ratio} times the probability of {outcome}" + _RATIOS)
RISK_BY_LEVEL = _adjusted("finding_risk_by_level", "the probability of {outcome} is" + _AS_HIGH + _RATIOS)
RATE_BY_STEP = _adjusted(
    "finding_rate_by_step", _STEP + "{size:ratio} times the rate of {outcome} per unit of {exposure}" + _RATIOS
)
RATE_BY_LEVEL = _adjusted(
    "finding_rate_by_level", "the rate of {outcome} per unit of {exposure} is" + _AS_HIGH + _RATIOS
)
MEAN_RATIO_BY_STEP = _adjusted("finding_mean_ratio_by_step", _STEP + "{size:ratio} times the mean {outcome}" + _RATIOS)
MEAN_RATIO_BY_LEVEL = _adjusted("finding_mean_ratio_by_level", "mean {outcome} is" + _AS_HIGH + _RATIOS)

# `predicted` is labelled as on a chart's axis: "y", "median y" or "P(y = 1)".
_CURVE = (
    "As {input} goes from {start} to {end} (about the middle {share:percent.0} of its values), the predicted "
    "{predicted} goes from {first} to {last} ({p_value:p})."
)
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
        return template(**values, link=link_label(fit.family.link), p_value=p_value)
    if set(first.columns) & set(fit._model.design.formula.offset_columns):
        return BEYOND_OFFSET(term=term.name, response=fit.response, p_value=p_value)
    readable = _ratio_templates(fit) or (fit.family.scale is None and not _predicts_share(fit))
    effect = step_effect(fit, term) if alone and readable else None
    # Levels may differ from each other though none differs clearly from the reference.
    if effect and (len(term.columns) == 1 or effect.change[1] > 0 or effect.change[2] < 0):
        return _coefficient_finding(fit, term, effect)
    if len(first.columns) == 1 and (path := effect_path(fit, first.columns[0])):
        return _path_finding(fit, first.columns[0], path, p_value)
    return ASSOCIATION(term=term.name, response=fit.response, p_value=p_value)


def _predicts_share(fit: Fit) -> bool:
    return fit.family.kind != "number" or fit.family.support == "share"


def _ratio_templates(fit: Fit) -> tuple[Template, Template] | None:
    """For a step and for a level, if exp(estimate) is a ratio that means something. The odds of a share do not."""
    family = fit.family
    has_outcomes = family.kind != "number" or fit.weight_kind == "trials"
    if family.ratio == ODDS_RATIO:
        return (ODDS_BY_STEP, ODDS_BY_LEVEL) if has_outcomes else None
    if family.ratio is None:
        return None
    if exposure_name(fit._model):
        return RATE_BY_STEP, RATE_BY_LEVEL
    return (RISK_BY_STEP, RISK_BY_LEVEL) if has_outcomes else (MEAN_RATIO_BY_STEP, MEAN_RATIO_BY_LEVEL)


def _coefficient_finding(fit: Fit, term: CodedTerm, effect: StepEffect) -> Note:
    model, values = fit._model, _what_varies(fit, term, effect)
    of_mean = fit.family.estimator is None
    if templates := _ratio_templates(fit):
        size, low, high = effect.ratio
        values |= {"outcome": outcome_name(model, effect.row), "size": size, "low": low, "high": high}
        if exposure := exposure_name(model):
            values["exposure"] = exposure
    elif (shares := relative_change(fit, effect.change)) is not None:
        templates = (MEDIAN_BY_STEP, MEDIAN_BY_LEVEL) if of_mean else (PERCENT_BY_STEP, PERCENT_BY_LEVEL)
        percents = 100 * shares
        style = fmt.matching(percents[:1] * 100, [np.ptp(percents) * 2.5])
        values |= {"response": model.design.formula.response.columns[0], **_signed(percents, style)}
    else:
        templates = (MEAN_BY_STEP, MEAN_BY_LEVEL) if of_mean else (MEASURE_BY_STEP, MEASURE_BY_LEVEL)
        style = fmt.matching(effect.change[:1] * 10, [effect.std_error * 10])
        values |= {"response": fit.response, **_signed(effect.change, style)}
    if not of_mean:
        values["measure"] = measure(model)
    return templates["level" in values](**values, count=len(fit.terms) + len(other_offsets(model)))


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
        predicted = predicted_name(model)
        if path.unlogged:
            column = model.design.formula.response.columns[0]
            predicted = f"{measure(model)} of {column}" if fit.family.estimator else f"median {column}"
        style = fmt.percents if _predicts_share(fit) else fmt.matching([np.ptp(path.predictions) * 10])
    else:
        outcome = f"{fit.response} = {path.outcome}" if fit.family.kind == "classes" else model.response
        predicted, style = f"P({outcome})", fmt.percents
    heights = list(map(Rounded, path.predictions, style(path.predictions)))
    places = [_place(value, path.continuous) for value in path.values]
    if model.exposure and not (exposure_name(model) and fit.family.is_glm):
        predicted += f" for one unit of {model.exposure}"
    count = len(model.design.formula.inputs) + len(model.design.formula.offsets) - bool(model.exposure)
    values = {"predicted": predicted, "input": name, "p_value": p_value, "count": count}
    low, high = int(path.predictions.argmin()), int(path.predictions.argmax())
    if not path.continuous:
        values |= {"lowest": heights[low], "lowest_at": places[low]}
        return LEVEL_RANGE(**values, highest=heights[high], highest_at=places[high])
    values |= {"first": heights[0], "last": heights[-1], "start": places[0], "end": places[-1], "share": path.share}
    for template, turn in [(CURVE_WITH_PEAK, high), (CURVE_WITH_LOW, low)]:
        if 0 < turn < len(heights) - 1:
            return template(**values, turn=heights[turn], turn_at=places[turn])
    return CURVE(**values)


def _place(value: Any, continuous: bool) -> Any:
    """A value of an input as a sentence shows it: a number to three digits, and a date without its time."""
    if isinstance(value, float):
        return Rounded(value, fmt.short(value, 3))
    return str(value).split(" ")[0] if continuous else value
