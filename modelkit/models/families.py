"""Choosing the family that suits a response."""

from typing import Any

import pandas as pd

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_choice
from modelkit.data.columns import Coded, Values
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sample import Sample, take_sample
from modelkit.formulas.evaluation import Evaluator, Functions, checked_functions
from modelkit.formulas.parsing import Formula, parse, require_text
from modelkit.models.fit import Fit
from modelkit.models.linear import ols
from modelkit.models.logistic import logit
from modelkit.models.responses import response_values

FAMILIES: dict[str, Any] = {"ols": ols, "logit": logit}


def fit(formula: str, data: Data, *, model: str | None = None, **options: Any) -> Fit:
    """Fit a two-valued response by `logit` and a numeric one by `ols`, unless `model` names one of them.

    Other options go to that function.
    """
    model = model_for(formula, data, model, options.get("functions"))
    known = FAMILIES[model].__kwdefaults__
    if unknown := [name for name in options if name not in known]:
        raise ModelkitError(f"The response is fitted by {model}, which has no option {unknown[0]}=.")
    return FAMILIES[model](formula, data, **options)


def model_for(formula: str, data: Data, model: str | None, functions: Functions | None) -> str:
    """`model` if it is given, and otherwise the name of the family that the response calls for."""
    require_choice("model", model, [None, *FAMILIES])
    if model is not None:
        return model
    require_text(formula)
    _, _, values = response_alone(formula, as_frame(data), functions)
    if isinstance(values, Coded):
        return "logit" if len(values.levels) <= 20 else "ols"
    return "logit" if ((values == values.min()) | (values == values.max())).all() else "ols"


def response_alone(formula: str, frame: pd.DataFrame, functions: Functions | None) -> tuple[Formula, Sample, Values]:
    """The response on all the rows that have one, whatever their inputs."""
    own = checked_functions(functions)
    parsed = parse(formula, ColumnNames(frame.columns), functions=own)
    sample = take_sample(frame, parsed.response.columns)
    value = Evaluator(own).learn(parsed.response, sample.values, None)
    return parsed, sample, response_values(parsed.response, value, sample.labels)
