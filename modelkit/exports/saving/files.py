"""`save` and `load`: the envelope around a model, with its version and checksum."""

import hashlib
import json
import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

import modelkit
from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.files import require_suffix, write_atomically
from modelkit.core.result import Result, summary_of
from modelkit.data.frames import Data
from modelkit.exports.saving.codec import Codec
from modelkit.exports.saving.formulas import MissingFunctions, records
from modelkit.formulas.evaluation import Functions, checked_functions
from modelkit.models.fit import Fit

FORMAT_VERSION = 1
MAX_BYTES = 2**30
LINE_LENGTH = 200
KINDS = {
    "ols": "modelkit.models.linear:LinearFit",
    "logit": "modelkit.models.logistic:LogisticFit",
    "multinomial": "modelkit.models.multinomial:MultinomialFit",
    "ordinal": "modelkit.models.ordinal:OrdinalFit",
    "bins": "modelkit.binning.bins:Bins",
    "scorecard": "modelkit.scorecards.card:Scorecard",
    "curve": "modelkit.curves.curve:Curve",
    "nls": "modelkit.curves.nonlinear:NonlinearFit",
    "line": "modelkit.interpolation.interpolants:Line",
    "surface": "modelkit.interpolation.interpolants:Surface",
}
"""Each class is imported only when a file holds one."""


def save(model: Result, path: str | os.PathLike[str]) -> Path:
    """Write a fit, bins, a card, a curve or an interpolant as JSON. Only an interpolant keeps its points."""
    kind = {where: kind for kind, where in KINDS.items()}.get(f"{type(model).__module__}:{type(model).__name__}")
    if kind is None:
        advice = " Save its .best." if hasattr(model, "best") else ""
        raise ModelkitError(
            f"save takes a fit, bins, a card, a curve or an interpolant, and then a path; "
            f"but got a {type(model).__name__}.{advice}"
        )
    require_suffix(path, "A saved model", ".json")
    content: dict[str, Any] = {
        "format": "modelkit",
        "version": FORMAT_VERSION,
        "written_by": modelkit.__version__,
        "kind": kind,
    }
    if isinstance(coefficients := getattr(model, "coefficients", None), pd.Series):
        names = model.coefficient_names if isinstance(model, Fit) else coefficients.index
        content["for_reading"] = coefficients.set_axis(names).dropna().to_dict()
    content["model"] = Codec(records({})).write(model, type(model))
    text = _laid_out({**content, "checksum": _checksum(content)}, "") + "\n"
    if len(text) > MAX_BYTES:
        raise ModelkitError(f"This model would take {len(text) / 2**30:.1f} GiB; the limit of a saved model is 1 GiB.")
    return write_atomically(path, text.encode(errors="backslashreplace"))


def load(path: str | os.PathLike[str], *, functions: Functions | None = None, data: Data = None) -> Any:
    """Read a model that `save` wrote. Nothing in the file is run.

    Args:
        functions: The user's own functions, if the formula used any.
        data: For a regression, the rows that it was fitted to, which diagnostics and a full report need.
    """
    content, codec = _read(path), Codec(records(checked_functions(functions)))
    try:
        model = codec.read(content["model"], resolve_name(KINDS[content["kind"]]), "model")
        with np.errstate(all="ignore"):
            summary_of(model)  # Parts that do not fit together fail here, and not on some later call.
    except MissingFunctions:
        raise
    except Exception as error:  # Values that no fit could give can fail anywhere, in any way.
        raise DataError(f"{path} is not a valid saved model: {error}. Save the model again.") from error
    if data is not None and not isinstance(model, Fit):
        raise ModelkitError("load takes data= only for a regression. Give the data to the call that needs it.")
    return model if data is None else model.with_rows(data)


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        file = Path(path).expanduser()
        if file.stat().st_size > MAX_BYTES:
            raise DataError(f"{path} is over 1 GiB, the limit of a saved model.")
        content = json.loads(file.read_bytes())
    except (OSError, TypeError) as error:
        raise DataError(f"Could not read {path}: {getattr(error, 'strerror', None) or error}.") from error
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno:,}" if isinstance(error, json.JSONDecodeError) else ""
        raise DataError(f"{path} is not a saved model, or is damaged or cut short: it is not JSON{where}.") from error
    if not isinstance(content, dict) or content.get("format") != "modelkit":
        raise DataError(f"{path} is JSON, but not a model that mk.save wrote.")
    if isinstance(version := content.get("version"), int) and version > FORMAT_VERSION:
        raise DataError(
            f"{path} has format version {version}, from a newer modelkit than this one, which reads up to "
            f"version {FORMAT_VERSION}. Upgrade modelkit."
        )
    if content.pop("checksum", None) != _checksum(content):
        raise DataError(
            f"{path} has been changed or damaged since it was saved: its checksum does not match. "
            "Restore the file, or make the change in Python and save again."
        )
    return content


def _checksum(content: dict[str, Any]) -> str:
    """Of the values, so that other line ends, indentation or encoding do no harm."""
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()


def _laid_out(value: Any, indent: str) -> str:
    """JSON with a line for each row of a matrix or bin of a table, where `json.dumps` would use one per number."""
    line = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if isinstance(value, dict) and len(line) > LINE_LENGTH:
        items = [(f"{_laid_out(key, '')}: ", item) for key, item in value.items()]
    elif isinstance(value, list) and len(line) > LINE_LENGTH and isinstance(value[0], dict | list):
        items = [("", item) for item in value]
    else:
        return line
    inner = ",\n".join(f"{indent}  {key}{_laid_out(item, indent + '  ')}" for key, item in items)
    return f"{line[0]}\n{inner}\n{indent}{line[-1]}"
