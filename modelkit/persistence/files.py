"""`save` and `load`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.files import require_suffix
from modelkit.core.options import require_type
from modelkit.core.result import Result, summary_of
from modelkit.core.wording import quoted
from modelkit.data.frames import Data
from modelkit.data.read_options import ReadOptions, require_conventions
from modelkit.formulas.evaluation import Functions, checked_functions
from modelkit.models.fit import Fit
from modelkit.persistence.checks import CHECKS, require
from modelkit.persistence.codec import Codec, Invalid
from modelkit.persistence.envelope import read_envelope, require_room, write_envelope
from modelkit.persistence.formulas import MissingFunctions, records
from modelkit.persistence.numbers import PACKED_BYTES

KINDS = {
    "ols": "modelkit.models.families.ols:LinearFit",
    "logit": "modelkit.models.families.logit:LogisticFit",
    "multinomial": "modelkit.models.families.multinomial:MultinomialFit",
    "ordinal": "modelkit.models.families.ordinal:OrdinalFit",
    "bins": "modelkit.binning.bins:Bins",
    "scorecard": "modelkit.scorecards.card:Scorecard",
    "curve": "modelkit.curves.curve:Curve",
    "nls": "modelkit.curves.nonlinear:NonlinearFit",
    "line": "modelkit.curves.interpolation.interpolants:Line",
    "surface": "modelkit.curves.interpolation.interpolants:Surface",
}
"""Each class is imported only when a file holds one."""


class Profile(NamedTuple):
    """The columns of a Firth fit's printed table that take refits, and so the rows."""

    p_value: Array
    conf_low: Array
    conf_high: Array
    odds_ratio_low: Array
    odds_ratio_high: Array


def save(model: Result, path: str | os.PathLike[str], *, reading: Mapping[str, Any] | None = None) -> Path:
    """Write a model as JSON. The file holds no training rows, except an interpolant's points.

    Args:
        model: A regression, a set of bins, a scorecard, a curve or an interpolant.
        path: A file name that ends in .json. The file is written whole or not at all.
        reading: The `missing` (a list of texts), `decimal`, `date_order`, `year_cutoff` and `percent` that the saved
            model is to apply. A model of a table from `read` already knows those that the table was read with.

    Returns:
        The path.
    """
    kind = {where: kind for kind, where in KINDS.items()}.get(f"{type(model).__module__}:{type(model).__name__}")
    if kind is None:
        advice = " Save its .best." if hasattr(model, "best") else ""
        raise ModelkitError(
            f"save takes a fit, bins, a card, a curve or an interpolant, and then a path; "
            f"but got a {type(model).__name__}.{advice}"
        )
    require_type("save", path, (str, os.PathLike), "the name of a file after the model")
    require_suffix(path, "A saved model", ".json")
    if isinstance(model, Fit):
        require_room(PACKED_BYTES * (model.basis.root.size + 2 * model.covariance.matrix.size))
    codec, parts = Codec(records({}), {}), dict[str, Any](kind=kind)
    if isinstance(coefficients := getattr(model, "coefficients", None), pd.Series):
        names = model.coefficient_names if isinstance(model, Fit) else coefficients.index
        parts["for_reading"] = coefficients.set_axis(names)[np.isfinite(coefficients.to_numpy())].to_dict()
    parts["model"] = codec.write(model.redacted() if hasattr(model, "redacted") else model, type(model))
    if reading:
        _give_inputs(parts["model"], _checked_reading(reading))
    if isinstance(model, Fit) and getattr(model, "firth", False) and "statistic" not in model.shown_coefficients:
        parts["profile"] = codec.write(model.shown_coefficients, Profile)
    return write_envelope(path, parts)


def load(path: str | os.PathLike[str], *, functions: Functions | None = None, data: Data = None) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run.

    Args:
        path: The JSON file, from this version of modelkit or an earlier one.
        functions: The user's own functions, if the formula used any.
        data: For a regression, the rows that it was fitted to, which diagnostics and a full report need.

    Returns:
        The model, which predicts and prints as it did when it was saved.
    """
    content, codec = read_envelope(path), Codec(records(checked_functions(functions)), CHECKS)
    with _validating(path), np.errstate(all="ignore"):
        require(content.get("kind") in list(KINDS) and "model" in content, "it holds no known kind of model")
        if content["version"] < 3:
            _give_inputs(content["model"], {"percent": "unknown", **content.get("reading", {})})
        model = codec.read(content["model"], resolve_name(KINDS[content["kind"]]), "model")
        if "profile" in content:
            _restore_profile(model, codec.read(content["profile"], Profile, "profile"))
        if content["kind"] in ("curve", "nls", "line", "surface"):
            summary_of(model)  # An equation or a mesh that cannot be made fails here, and not on some later call.
    if data is not None and not isinstance(model, Fit):
        instead = "For its residuals, use .augment(data); to plot them, fit it again."
        if content["kind"] in ("bins", "scorecard"):
            instead = "Give the data to the call that needs it."
        raise ModelkitError(f"load takes data= only for a regression. {instead}")
    return model if data is None else model.with_rows(data)


def _give_inputs(part: Any, reading: dict[str, Any]) -> None:
    """Set some options of `read` on every stored variable and set of bins, which alone have a name and a kind."""
    if isinstance(part, dict) and "name" in part and "kind" in part:
        part["reading"] = part.get("reading", {}) | reading
    elif isinstance(part, dict | list):
        for item in part.values() if isinstance(part, dict) else part:
            _give_inputs(item, reading)


def _checked_reading(reading: Any) -> dict[str, Any]:
    require_type("reading=", reading, Mapping, 'a dict such as {"missing": ["-999"]}')
    require_conventions(reading)
    for name, value in reading.items():
        texts = isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)
        if not (texts if name == "missing" else name in ReadOptions._fields and value is not None):
            raise ModelkitError(
                f"reading= takes missing, as a list of texts, and decimal, date_order, year_cutoff and percent; "
                f"but has {quoted(name)}: {quoted(value)}."
            )
    plain: dict[str, Any] = {"missing": list, "year_cutoff": int}
    return {name: plain.get(name, str)(value) for name, value in reading.items()}


def _restore_profile(fit: Any, profile: Profile) -> None:
    """Fill in the fit's cached table, which it could not work out again."""
    require(getattr(fit, "firth", False), "only a Firth fit has a profile")
    vars(fit)["shown_coefficients"] = fit.tidy().drop(columns="statistic").assign(**profile._asdict())


@contextmanager
def _validating(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except MissingFunctions:
        raise
    except Exception as error:  # Values that no fit could give can fail anywhere, in any way.
        where = f"in {error.place}, " if isinstance(error, Invalid) and error.place else ""
        cause = str(error)[:300].rstrip(".")
        raise DataError(f"{path} is not a valid saved model: {where}{cause}. Save the model again.") from error
