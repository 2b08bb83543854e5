"""Curves, nonlinear regressions and interpolants."""

from dataclasses import replace
from math import isfinite
from typing import Any

from modelkit.core.result import summary_of
from modelkit.curves.curve import Curve
from modelkit.curves.equations import Window
from modelkit.curves.fit import Quality
from modelkit.curves.interpolation.interpolants import Line, Surface
from modelkit.curves.model import Model
from modelkit.curves.nonlinear import NonlinearFit
from modelkit.curves.series import Solution
from modelkit.formulas.evaluation import Evaluator, Functions
from modelkit.persistence.conversion.formulas import (
    load_expression,
    load_functions,
    load_notes,
    load_transforms,
    load_variable,
    save_expression,
    save_functions,
    save_notes,
    save_transforms,
    save_variable,
)
from modelkit.persistence.schema import curves as schema
from modelkit.persistence.schema.values import require


def _save_relation(relation: Any) -> dict[str, Any]:
    return {
        "formula": relation.formula,
        "response": relation.response,
        "inputs": relation._inputs,
        "variables": tuple(map(save_variable, relation._variables.values())),
    }


def _load_relation(saved: schema.CurveFile | schema.NonlinearFile | schema.InterpolantFile) -> dict[str, Any]:
    return {
        "formula": saved.model.formula,
        "response": saved.model.response,
        "_inputs": saved.model.inputs,
        "_variables": {each.name: load_variable(each) for each in saved.model.variables},
        "notes": load_notes(saved.training.notes),
    }


def _save_fit(fit: Any) -> dict[str, Any]:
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
    return _load_relation(saved) | {
        "_parameters": saved.model.parameters,
        "_estimates": saved.model.estimates,
        "_covariance_root": saved.inference.covariance_root,
        "quality": Quality(
            training.n, training.free_parameters, training.rss, training.tss, float(training.log_likelihood)
        ),
        "_weights": training.weights,
        "_points": None,
    }


def _tried(result: Any) -> Any:
    """An equation or a mesh that cannot be made should fail on loading, and not on some later call."""
    summary_of(result)
    return result


def save_curve(curve: Any) -> schema.CurveFile:
    solution = curve._solution
    model = schema.CurveModel(
        **_save_relation(curve),
        form=curve._form,
        center=curve._window.centre,
        half_width=curve._window.half,
        series=solution.series,
        parameters=curve._parameters,
        estimates=curve._estimates,
    )
    inference = schema.CurveInference(
        covariance_root=curve._covariance_root,
        series_root=solution.root,
        series_rss=solution.rss,
        linearized=bool(curve._linearized),
    )
    return schema.CurveFile(model=model, inference=inference, **_save_fit(curve))


def load_curve(saved: schema.CurveFile, _: Functions) -> Curve:
    model, inference = saved.model, saved.inference
    curve = Curve(
        **_load_fit(saved),
        _form=model.form,
        _linearized=inference.linearized,
        _window=Window(model.center, model.half_width),
        _solution=Solution(model.series, inference.series_root, inference.series_rss),
    )
    return _tried(curve)


def save_nls(fit: NonlinearFit) -> schema.NonlinearFile:
    left, right, evaluator = fit._model.left, fit._model.right, fit._model.evaluator
    model = schema.NonlinearModel(
        **_save_relation(fit),
        left=save_expression(left),
        right=save_expression(right),
        parameters=fit._parameters,
        estimates=fit._estimates,
        transforms=save_transforms([left, right], evaluator),
        functions=save_functions([left, right], evaluator),
        digits=fit._digits,
    )
    return schema.NonlinearFile(
        model=model, inference=schema.NonlinearInference(covariance_root=fit._covariance_root), **_save_fit(fit)
    )


def load_nls(saved: schema.NonlinearFile, offered: Functions) -> NonlinearFit:
    model, functions = saved.model, load_functions(saved.model.functions, offered)
    names = {*model.inputs, *model.parameters}
    left = load_expression(model.left, [each.name for each in model.variables], functions)
    right = load_expression(model.right, names, functions)
    require(set(right.columns) == names, "its curve does not use all its inputs and parameters")
    evaluator = Evaluator(functions, load_transforms(model.transforms, [left, right], functions))
    formula = Model(model.formula, left, replace(right, columns=model.inputs), model.parameters, evaluator)
    return _tried(NonlinearFit(**_load_fit(saved), _model=formula, _digits=model.digits))


def save_interpolant(interpolant: Any) -> schema.InterpolantFile:
    surface = len(interpolant._inputs) == 2
    model = schema.InterpolantModel(
        **_save_relation(interpolant),
        method=interpolant.method,
        extrapolate=bool(interpolant._extrapolate),
        rescale=surface and bool(interpolant._rescale),
        break_ties=surface and interpolant._break_ties,
        points=interpolant._locations,
        values=interpolant.values,
        tolerance=interpolant._slack,
    )
    return schema.InterpolantFile(model=model, training=schema.InterpolantTraining(notes=save_notes(interpolant.notes)))


def load_interpolant(saved: schema.InterpolantFile, _: Functions) -> Line | Surface:
    model = saved.model
    shared: dict[str, Any] = _load_relation(saved) | {
        "method": model.method,
        "_extrapolate": model.extrapolate,
        "_locations": model.points,
        "values": model.values,
        "_slack": model.tolerance,
    }
    require(model.method in (Line if len(model.inputs) == 1 else Surface).methods, "its method is not known")
    if len(model.inputs) == 1:
        return _tried(Line(**shared))
    return _tried(Surface(**shared, _rescale=model.rescale, _break_ties=model.break_ties))
