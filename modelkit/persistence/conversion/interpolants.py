"""Interpolants. They are apart from curves because they import scipy.interpolate, which is slow."""

from typing import Any

from modelkit.curves.interpolation.interpolants import Interpolant, Line, Surface
from modelkit.formulas.evaluation import Functions
from modelkit.persistence.conversion.curves import load_relation, save_relation, tried
from modelkit.persistence.conversion.records import save_notes
from modelkit.persistence.schema import curves as schema
from modelkit.persistence.schema.values import require


def save_interpolant(interpolant: Interpolant) -> schema.InterpolantFile:
    model = schema.InterpolantModel(
        **save_relation(interpolant),
        method=interpolant.method,
        extrapolate=bool(interpolant._extrapolate),
        rescale=isinstance(interpolant, Surface) and bool(interpolant._rescale),
        break_ties=isinstance(interpolant, Surface) and interpolant._break_ties,
        points=interpolant._locations,
        values=interpolant.values,
        tolerance=interpolant._slack,
    )
    return schema.InterpolantFile(model=model, training=schema.InterpolantTraining(notes=save_notes(interpolant.notes)))


def load_interpolant(saved: schema.InterpolantFile, _: Functions) -> Line | Surface:
    model = saved.model
    shared: dict[str, Any] = load_relation(saved) | {
        "method": model.method,
        "_extrapolate": model.extrapolate,
        "_locations": model.points,
        "values": model.values,
        "_slack": model.tolerance,
    }
    require(model.method in (Line if len(model.inputs) == 1 else Surface).methods, "its method is not known")
    if len(model.inputs) == 1:
        return tried(Line(**shared))
    return tried(Surface(**shared, _rescale=model.rescale, _break_ties=model.break_ties))
