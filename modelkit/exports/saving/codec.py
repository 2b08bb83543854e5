"""Frozen results to plain JSON values and back, guided by their type annotations.

A file never names a class: what is built is decided by the annotations alone, and each value is checked against them.
So the fields of a saved class are the format, and renaming one needs a new version and a migration.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np

from modelkit.core.arrays import Array

ROW_FIELDS = {"Fit": "training", "Bins": "rows", "Scorecard": "fit", "CurveFit": "points"}
"""The field of each class that holds training rows. It is not written, and is None when read."""
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


class Record(NamedTuple):
    """How to store a class that is not plain data: as the plain class `form`, by way of two functions."""

    form: type
    to_form: Callable[[Any], Any]
    from_form: Callable[[Any], Any]


@cache
def _fields(kind: type) -> dict[str, Any]:
    """The annotation of each field, or None for the one that holds rows."""
    names = (
        [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else vars(kind)["_fields"]
    )
    owners = {
        name: next(base for base in kind.__mro__ if name in vars(base).get("__annotations__", ())) for name in names
    }
    return {
        name: None if ROW_FIELDS.get(owner.__name__) == name else owner.__annotations__[name]
        for name, owner in owners.items()
    }


def _items(hint: Any, length: int) -> tuple[Any, ...]:
    parts = get_args(hint)
    return parts[:1] * length if parts[-1] is ... or get_origin(hint) is not tuple else parts


def _without_none(hint: Any) -> Any:
    (kind,) = (part for part in get_args(hint) if part is not NoneType)
    return kind


@dataclasses.dataclass(frozen=True)
class Codec:
    records: Mapping[str, Record]
    """By class name."""

    def write(self, value: Any, hint: Any) -> Any:
        origin = get_origin(hint)
        if hint is Any:
            return _write_untyped(value)
        if origin in (Union, UnionType):
            return None if value is None else self.write(value, _without_none(hint))
        if hint is float or isinstance(value, np.ndarray):
            return _write_numbers(value)
        if hint in (str, int, bool) or origin is Literal:
            return value.item() if isinstance(value, np.generic) else value
        if origin is tuple:
            return [self.write(item, kind) for item, kind in zip(value, _items(hint, len(value)), strict=True)]
        if origin in (dict, Mapping):
            return {key: self.write(item, get_args(hint)[1]) for key, item in value.items()}
        if record := self.records.get(hint.__name__):
            return self.write(record.to_form(value), record.form)
        return {name: self.write(getattr(value, name), kind) for name, kind in _fields(hint).items() if kind}

    def read(self, value: Any, hint: Any, place: str) -> Any:
        """Raises `ValueError`, which names the `place`, for a value that does not match its annotation."""
        origin = get_origin(hint)
        if hint is Any:
            return _read_untyped(value)
        if origin in (Union, UnionType):
            return None if value is None else self.read(value, _without_none(hint), place)
        if hint is float:
            return _NOT_FINITE[value] if value in list(_NOT_FINITE) else _checked(value, place, int, float)
        if hint in (str, int, bool):
            return _checked(value, place, hint)
        if origin is Literal:
            return _checked(value, place, *[type(value)] * (value in get_args(hint)))
        if hint == Array:
            return _read_numbers(_checked(value, place, list))
        if origin is tuple:
            pairs = zip(value, _items(hint, len(_checked(value, place, list))), strict=True)
            return tuple(self.read(item, kind, f"{place}[{i}]") for i, (item, kind) in enumerate(pairs))
        _checked(value, place, dict)
        if origin in (dict, Mapping):
            return {key: self.read(item, get_args(hint)[1], f"{place}.{key}") for key, item in value.items()}
        if record := self.records.get(hint.__name__):
            return record.from_form(self.read(value, record.form, place))
        fields = _fields(hint)
        if odd := sorted(value.keys() ^ {name for name, kind in fields.items() if kind}):
            raise ValueError(f"{place}.{odd[0]} is {'not known' if odd[0] in value else 'missing'}")
        return hint(**{name: kind and self.read(value[name], kind, f"{place}.{name}") for name, kind in fields.items()})


def _checked(value: Any, place: str, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise ValueError(f"{place} cannot be {str(value)[:40]!r}")
    return value


def _write_numbers(value: Any) -> Any:
    """JSON has no NaN or infinity, so those are text."""
    if np.isfinite(value).all():
        return np.asarray(value).tolist()
    if np.ndim(value):
        return [_write_numbers(item) for item in value]
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def _read_numbers(value: list[Any]) -> Array:
    numbers = np.array(value)
    return numbers if numbers.dtype.kind == "i" else np.array(value, dtype=object).astype(float)


def _write_untyped(value: Any) -> Any:
    """A level, code or option. Arrays and infinities are wrapped, so that they cannot pass for lists or text."""
    if isinstance(value, np.ndarray):
        return {"array": _write_numbers(value)}
    if isinstance(value, tuple | list):
        return [_write_untyped(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"number": _write_numbers(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _read_untyped(value: Any) -> Any:
    if isinstance(value, dict):
        return _read_numbers(value["array"]) if "array" in value else _NOT_FINITE[value["number"]]
    return tuple(map(_read_untyped, value)) if isinstance(value, list) else value
