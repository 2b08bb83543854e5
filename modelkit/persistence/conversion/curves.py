"""Curves and nonlinear regressions."""

from dataclasses import replace
from math import isfinite
from typing import Any, TypeVar, cast

from modelkit.core.result import summary_of
from modelkit.curves.curve import Curve, parameter_fields
from modelkit.curves.equations import Window
from modelkit.curves.fit import CurveFit, Quality
from modelkit.curves.model import Model
from modelkit.curves.nonlinear import NonlinearFit
from modelkit.curves.relation import Relation
from modelkit.curves.series import Solution
from modelkit.data.frames import ColumnNames
from modelkit.formulas.evaluation import Evaluator, Functions
from modelkit.formulas.tokens import tokenize
from modelkit.persistence.conversion.formulas import (
    is_tree_of,
    load_functions,
    load_transforms,
    read_saved,
    save_functions,
    save_transforms,
    save_tree,
)
from modelkit.persistence.conversion.records import load_notes, load_variable, save_notes, save_variable
from modelkit.persistence.schema import curves as schema
from modelkit.persistence.schema.values import require

R = TypeVar("R", bound=Relation)


def save_relation(relation: Relation) -> dict[str, Any]:
    return {
        "formula": relation.formula,
        "response": relation.response,
        "inputs": relation._inputs,
        "variables": tuple(map(save_variable, relation._variables.values())),
    }


def load_relation(saved: schema.CurveFile | schema.NonlinearFile | schema.InterpolantFile) -> dict[str, Any]:
    return {
        "formula": saved.model.formula,
        "response": saved.model.response,
        "_inputs": saved.model.inputs,
        "_variables": {each.name: load_variable(each) for each in saved.model.variables},
        "notes": load_notes(saved.training.notes),
    }


def _save_fit(fit: CurveFit) -> dict[str, Any]:
    """The parts of the file that curves and nonlinear regressions share."""
    quality = fit.quality
    training = schema.CurveTraining(
        n=quality.n,
        weights=fit._weights,
        free_parameters=quality.parameters,
        rss=quality.rss,
        tss=quality.tss,
        log_likelihood=quality.log_likelihood,
        notes=save_notes(fit.notes),
    )
    return {"for_reading": {name: b for name, b in fit.coefficients.items() if isfinite(b)}, "training": training}


def _load_fit(saved: schema.CurveFile | schema.NonlinearFile) -> dict[str, Any]:
    training = saved.training
    quality = Quality(training.n, training.free_parameters, training.rss, training.tss, float(training.log_likelihood))
    return load_relation(saved) | {"quality": quality, "_weights": training.weights, "_points": None}


def tried(result: R) -> R:
    """An equation or a mesh that cannot be made should fail on loading, and not on some later call."""
    summary_of(result)
    return result


def save_curve(curve: Curve) -> schema.CurveFile:
    solution = curve._solution
    model = schema.CurveModel(
        **save_relation(curve),
        form=cast(Any, curve._form),
        center=curve._window.centre,
        half_width=curve._window.half,
        series=solution.series,
    )
    inference = schema.CurveInference(series_root=solution.root, series_rss=solution.rss, linearized=curve._linearized)
    return schema.CurveFile(model=model, inference=inference, **_save_fit(curve))


def load_curve(saved: schema.CurveFile, _: Functions) -> Curve:
    model, inference, fields = saved.model, saved.inference, _load_fit(saved)
    window = Window(model.center, model.half_width)
    solution = Solution(model.series, inference.series_root, inference.series_rss)
    fields |= parameter_fields(model.form, model.inputs[0], window, solution, fields["quality"])
    curve = Curve(**fields, _form=model.form, _linearized=inference.linearized, _window=window, _solution=solution)
    return tried(curve)


def save_nls(fit: NonlinearFit) -> schema.NonlinearFile:
    left, right, evaluator = fit._model.left, fit._model.right, fit._model.evaluator
    model = schema.NonlinearModel(
        **save_relation(fit),
        left=save_tree(left.node),
        right=save_tree(right.node),
        parameters=fit._parameters,
        estimates=fit._estimates,
        transforms=save_transforms([left, right], evaluator),
        functions=save_functions([left, right], evaluator),
        digits=fit._digits,
    )
    inference = schema.NonlinearInference(covariance_root=fit._covariance_root)
    return schema.NonlinearFile(model=model, inference=inference, **_save_fit(fit))


def load_nls(saved: schema.NonlinearFile, offered: Functions) -> NonlinearFit:
    """The equation is printed from the formula, so that is also what is calculated."""
    model, functions = saved.model, load_functions(saved.model.functions, offered)
    names, tokens = ColumnNames([*(each.name for each in model.variables), *model.parameters]), tokenize(model.formula)
    tilde = [token.text for token in tokens].index("~")
    left, right = read_saved(tokens[:tilde], names, functions), read_saved(tokens[tilde + 1 :], names, functions)
    agree = is_tree_of(model.left, left.node) and is_tree_of(model.right, right.node)
    require(agree, "its trees calculate something other than its formula")
    require(left.name == model.response and set(left.columns).isdisjoint(model.parameters), "it has another response")
    require(set(right.columns) == {*model.inputs, *model.parameters}, "its curve has other inputs or parameters")
    evaluator = Evaluator(functions, load_transforms(model.transforms, [left, right], functions))
    fit = NonlinearFit(
        **_load_fit(saved),
        _parameters=model.parameters,
        _estimates=model.estimates,
        _covariance_root=saved.inference.covariance_root,
        _model=Model(model.formula, left, replace(right, columns=model.inputs), model.parameters, evaluator),
        _digits=model.digits,
    )
    return tried(fit)
