"""`mk.fit`: choosing the family that suits a response."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_choice
from modelkit.data.columns import Coded, Values
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sample import Sample, take_sample
from modelkit.data.sources import row_source
from modelkit.formulas.design import grouped_times
from modelkit.formulas.evaluation import Evaluator, Functions, checked_functions
from modelkit.formulas.expressions import Expression, Name
from modelkit.formulas.parsing import parse_model, parse_response, require_text
from modelkit.models.families.registry import FAMILIES, GLM_FAMILIES, family_named
from modelkit.models.family import Family
from modelkit.models.family_advice import family_notes
from modelkit.models.fit import Fit, fit_formula
from modelkit.models.responses import MOST_UNORDERED, declared_order, learn_response

_IN_FORMULA = ("exposure", "offset", "trials")


def fit(
    formula: str,
    data: Data,
    *,
    model: str | None = None,
    family: Any = None,
    link: Any = None,
    power: float | None = None,
    **options: Any,
) -> Fit:
    """Fit the family that suits the response, unless `model` or `family` names one. Other options go to that function.

    That is `logit` for two values or events out of trials, `ols` for other numbers, `ordinal` for an ordered
    Categorical or with `order=`, and `multinomial` for other classes or with `reference=`. If the numbers look like
    counts, shares or skewed amounts, a note names the family of `glm` that suits them better.

    Args:
        formula: Such as "MEDV ~ RM + LSTAT".
        data: A pandas or polars DataFrame, an Arrow table or a dict of columns.
        model: "ols", "logit", "multinomial", "ordinal", "quantile" or "robust".
        family: In place of `model`, a family of `glm`, such as "poisson", or a statsmodels family object.
        link: The family's link, as for `glm`.
        power: For "tweedie", the power of the mean to which the variance is proportional.
        **options: Options of the family's own function, such as `weights=`, `exposure=`, `offset=` or `trials=`.

    Returns:
        The fit of that family.
    """
    chosen = choose_family(formula, data, model, options, family=family, link=link, power=power)
    options = {name: value for name, value in options.items() if value is not None or name not in _IN_FORMULA}
    chosen.require_options(options)
    fitted = fit_formula(chosen.with_estimator_options(options), formula, data, **options)
    if model is None and chosen.least_squares:
        return replace(fitted, notes=(*fitted.notes, *family_notes(fitted._model)))
    return fitted


def choose_family(
    formula: str,
    data: Data,
    model: str | None,
    options: Mapping[str, Any],
    *,
    family: Any = None,
    link: Any = None,
    power: float | None = None,
) -> Family:
    """The family that the user named, or else the one that the response and the other `options` call for."""
    if family is not None and model is not None:
        raise ModelkitError("model= and family= each name the kind of model. Give one of them.")
    if family is None:
        if power is not None:
            raise ModelkitError('power= goes with family="tweedie".')
        name = model_for(formula, data, model, options.get("functions"), options)
        if link is None:
            return family_named(name)
        if name != "logit" or model is not None:
            raise ModelkitError('link= goes with a family of mk.glm, such as family="gaussian" or family="poisson".')
        family = "binomial"
    from modelkit.models.families.glm import family_for

    return family_for(family, link=link, power=power)


def model_for(
    formula: str, data: Data, model: str | None, functions: Functions | None, options: Mapping[str, Any] | None = None
) -> str:
    """`model` if it is given, and otherwise the name of the family that the response and the options call for."""
    if isinstance(model, str) and model in GLM_FAMILIES and model not in FAMILIES:
        raise ModelkitError(f'{model} is a family of mk.glm. Use family="{model}" in place of model=.')
    if isinstance(model, str) and model == "glm":
        raise ModelkitError('A GLM is named by its family. Use one such as family="poisson" in place of model=.')
    require_choice("model", model, [None, *FAMILIES])
    given = {name for name, value in (options or {}).items() if value is not None}
    if model is None and given & {"q", "norm"}:
        return "quantile" if "q" in given else "robust"
    if model is not None or given & {"order", "reference"}:
        return model or ("ordinal" if "order" in given else "multinomial")
    require_text(formula)
    if "exposure" in given:
        raise _needs_family("exposure=")
    columns, functions = ColumnNames(row_source(data).columns), checked_functions(functions)
    response = parse_response(formula, columns, functions=functions)
    if "trials" in given or (response.code.startswith("cbind(") and "cbind" not in functions):
        return "logit"
    sample, values = response_alone(response, as_frame(data), functions)
    if not isinstance(values, Coded):
        if ((values == values.min()) | (values == values.max())).all():
            return "logit"
        # Least squares would add the log of an exposure to a response that is not on the log scale.
        plain = isinstance(response.node, Name) and "offset" in formula and values.min() >= 0
        if plain and (exposure := parse_model(formula, columns, functions=functions).exposure):
            raise _needs_family(f"offset(log({exposure}))")
        return "ols"
    if len(values.levels) <= 2 or "event" in given:
        return "logit"
    if declared_order(response, sample.frame):
        return "ordinal"
    # Numbers with a few words among them are not classes. They go to ols, whose error names the words.
    numbers = pd.to_numeric(pd.Series(values.levels, dtype=object), errors="coerce").notna()
    mostly_numbers = 0.5 < numbers.mean() < 1
    return "ols" if mostly_numbers or len(values.levels) > MOST_UNORDERED else "multinomial"


def _needs_family(exposure: str) -> ModelkitError:
    return ModelkitError(
        f'{exposure} makes this a model of a rate, so say which: family="poisson" for counts, or family="binomial" '
        'with link="cloglog" for a two-valued response. For amounts with zeros, fit the amount divided by the '
        'exposure, with family="tweedie", power=1.5 and the exposure as weights=.'
    )


def response_alone(response: Expression, frame: pd.DataFrame, functions: Functions) -> tuple[Sample, Values]:
    """The response on all the rows that have one, whatever their inputs."""
    sample = take_sample(frame, response.columns)
    return sample, learn_response(Evaluator(functions, times=grouped_times([response], sample)), response, sample)
