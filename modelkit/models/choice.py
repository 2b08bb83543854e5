"""`mk.fit`: choosing the family that suits a response."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from modelkit.core.options import require_choice
from modelkit.data.columns import Coded, Values
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sample import Sample, take_sample
from modelkit.formulas.design import grouped_times
from modelkit.formulas.evaluation import Evaluator, Functions, checked_functions
from modelkit.formulas.expressions import Expression
from modelkit.formulas.parsing import parse_response, require_text
from modelkit.models.families.registry import FAMILIES, family_named
from modelkit.models.fit import Fit, fit_formula
from modelkit.models.responses import MOST_UNORDERED, declared_order, learn_response


def fit(formula: str, data: Data, *, model: str | None = None, **options: Any) -> Fit:
    """Fit the family that suits the response, unless `model` names one. Other options go to that function.

    That is `logit` for two values, `ols` for other numbers, `ordinal` for an ordered Categorical or with `order=`,
    and `multinomial` for other classes or with `reference=`.

    Args:
        formula: Such as "MEDV ~ RM + LSTAT".
        data: A pandas or polars DataFrame, an Arrow table or a dict of columns.
        model: "ols", "logit", "multinomial", "ordinal", "quantile" or "robust".
        **options: Options of the family's own function, such as `weights=`.

    Returns:
        The fit of that family.
    """
    family = family_named(model_for(formula, data, model, options.get("functions"), options))
    family.require_options(options)
    family = family.with_estimator_options(options)
    return fit_formula(family, formula, data, **options)


def model_for(
    formula: str, data: Data, model: str | None, functions: Functions | None, options: Mapping[str, Any] | None = None
) -> str:
    """`model` if it is given, and otherwise the name of the family that the response and the options call for."""
    require_choice("model", model, [None, *FAMILIES])
    given = {name for name, value in (options or {}).items() if value is not None}
    if model is None and given & {"q", "norm"}:
        return "quantile" if "q" in given else "robust"
    if model is not None or given & {"order", "reference"}:
        return model or ("ordinal" if "order" in given else "multinomial")
    require_text(formula)
    frame, functions = as_frame(data), checked_functions(functions)
    response = parse_response(formula, ColumnNames(frame.columns), functions=functions)
    sample, values = response_alone(response, frame, functions)
    if not isinstance(values, Coded):
        return "logit" if ((values == values.min()) | (values == values.max())).all() else "ols"
    if len(values.levels) <= 2 or "event" in given:
        return "logit"
    if declared_order(response, sample.frame):
        return "ordinal"
    # Numbers with a few words among them are not classes. They go to ols, whose error names the words.
    numbers = pd.to_numeric(pd.Series(values.levels, dtype=object), errors="coerce").notna()
    mostly_numbers = 0.5 < numbers.mean() < 1
    return "ols" if mostly_numbers or len(values.levels) > MOST_UNORDERED else "multinomial"


def response_alone(response: Expression, frame: pd.DataFrame, functions: Functions) -> tuple[Sample, Values]:
    """The response on all the rows that have one, whatever their inputs."""
    sample = take_sample(frame, response.columns)
    return sample, learn_response(Evaluator(functions, times=grouped_times([response], sample)), response, sample)
