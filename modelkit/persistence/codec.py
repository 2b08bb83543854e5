"""Frozen results to plain JSON values and back, guided by their type annotations.

A file never names a class: what is built is decided by the annotations alone, and each value is checked against them.
So the fields of a saved class are the format, and renaming one needs a new version and a migration. A field that is
added needs only a default, which older files take.
"""

import inspect
import reprlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin

import numpy as np

from modelkit.core.arrays import Array, Positions
from modelkit.persistence.numbers import (
    EXACT_BELOW,
    plainest,
    read_array,
    read_number,
    read_positions,
    write_array,
    write_number,
)

ROW_FIELDS = {"Fit": "training", "Bins": "rows", "Scorecard": "fit", "CurveFit": "points"}
"""The field of each class that holds training rows. It is not written, and is None when read."""
Convert = Callable[[Any], Any]


class Record(NamedTuple):
    """How to store a class that is not plain data: as the plain class `form`, by way of two functions."""

    form: type
    to_form: Convert
    from_form: Convert


class Invalid(ValueError):
    """A value that no model could hold. Its place grows as the error passes through the values around it."""

    place = ""


class _Way(NamedTuple):
    write: Convert
    read: Convert


class Codec:
    """Each annotation is looked into once, since a wide model has millions of values.

    Args:
        records: By class name.
        checks: By class name, what raises `Invalid` for an instance whose fields do not fit together.
    """

    def __init__(self, records: Mapping[str, Record], checks: Mapping[str, Convert]) -> None:
        self.records, self.checks, self._way = records, checks, cache(self._new_way)

    def write(self, value: Any, hint: Any) -> Any:
        return self._way(hint).write(value)

    def read(self, value: Any, hint: Any, name: str) -> Any:
        """Raises `Invalid`, with a place that starts at `name`."""
        return _read_all([name], [self._way(hint).read], [value], "{}")[0]

    def _new_way(self, hint: Any) -> _Way:
        origin, parts = get_origin(hint), get_args(hint)
        if hint is Any:
            return _Way(_write_untyped, _read_untyped)
        if hint is float:
            return _Way(write_number, read_number)
        if hint == int | float:
            return _Way(write_number, lambda value: plainest(read_number(value)))
        if hint in (Array, Positions):
            return _Way(write_array, read_array if hint == Array else read_positions)
        if hint in (str, int, bool):
            return _Way(_plain, partial(_checked, hint))
        if origin is Literal:
            return _Way(_plain, lambda value: value if value in parts else _refuse(value))
        if origin in (Union, UnionType):
            (kind,) = (part for part in parts if part is not NoneType)
            return _Way(*(partial(_unless_none, convert) for convert in self._way(kind)))
        if origin is tuple:
            return self._sequence(parts)
        if origin in (dict, Mapping):
            return self._mapping(self._way(parts[1]))
        if record := self.records.get(hint.__name__):
            write, read = self._way(record.form)
            return _Way(lambda value: write(record.to_form(value)), lambda value: record.from_form(read(value)))
        return self._instance(hint)

    def _sequence(self, parts: tuple[Any, ...]) -> _Way:
        writers, readers = zip(*(self._way(part) for part in parts if part is not ...), strict=True)

        def write(value: Any) -> list[Any]:
            own = writers * len(value) if parts[-1] is ... else writers
            return [convert(item) for convert, item in zip(own, value, strict=True)]

        def read(value: Any) -> tuple[Any, ...]:
            if not _checked(list, value) and parts[-1] is ...:
                return ()
            own = readers * len(value) if parts[-1] is ... else readers
            return tuple(_read_all(range(len(own)), own, value, "[{}]")) if len(own) == len(value) else _refuse(value)

        return _Way(write, read)

    def _mapping(self, items: _Way) -> _Way:
        """A list of names with their values, since other tools need not keep the order of an object's keys."""

        def read(value: Any) -> dict[str, Any]:
            named = value if type(value) is dict else dict(_checked(list, value))  # Before version 3, an object.
            if len(named) != len(value):
                raise Invalid("it has a name twice")
            values = _read_all(named, [items.read] * len(named), named.values(), ".{}")
            return {_checked(str, name): item for name, item in zip(named, values, strict=True)}

        return _Way(lambda value: [[key, items.write(item)] for key, item in value.items()], read)

    def _instance(self, kind: type) -> _Way:
        fields, parameters = _fields(kind), _parameters(kind)
        ways = {name: self._way(hint) for name, hint in fields.items() if hint}
        rows = dict.fromkeys(fields.keys() - ways.keys())
        required = {name for name in ways if parameters[name].default is inspect.Parameter.empty}
        optional = {name for name in ways if parameters[name].default is None}
        checks = [self.checks[base.__name__] for base in reversed(kind.__mro__) if base.__name__ in self.checks]

        def write(value: Any) -> dict[str, Any]:
            written = {name: way.write(getattr(value, name)) for name, way in ways.items()}
            return {name: item for name, item in written.items() if item is not None or name not in optional}

        def read(value: Any) -> Any:
            if unknown := _checked(dict, value).keys() - ways.keys():
                raise Invalid(f"it has the unknown key {reprlib.repr(min(unknown))}")
            if lacking := required - value.keys():
                raise Invalid(f"it lacks {min(lacking)}")
            values = _read_all(value, [ways[name].read for name in value], value.values(), ".{}")
            made = kind(**dict(zip(value, values, strict=True)), **rows)
            for check in checks:
                check(made)
            return made

        return _Way(write, read)


@cache
def _parameters(kind: type) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(kind).parameters


@cache
def _fields(kind: type) -> dict[str, Any]:
    """The annotation of each field, or None for the one that holds rows."""
    found = {
        name: None if ROW_FIELDS.get(base.__name__) == name else hint
        for base in reversed(kind.__mro__)
        for name, hint in inspect.get_annotations(base).items()
    }
    return {name: found[name] for name in _parameters(kind)}


def _read_all(keys: Iterable[Any], readers: Iterable[Convert], values: Iterable[Any], step: str) -> list[Any]:
    found = []
    try:
        for read, value in zip(readers, values, strict=True):
            found.append(read(value))
    except (ValueError, TypeError, LookupError) as cause:
        error = cause if isinstance(cause, Invalid) else Invalid(str(cause))
        error.place = step.format(list(keys)[len(found)]) + error.place
        raise error from None
    return found


def _refuse(value: Any) -> Any:
    raise Invalid(f"it cannot be {reprlib.repr(value)}")


def _checked(kind: Any, value: Any) -> Any:
    return value if type(value) is kind and (kind is not int or abs(value) < 2**63) else _refuse(value)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _unless_none(convert: Convert, value: Any) -> Any:
    return None if value is None else convert(value)


def _write_untyped(value: Any) -> Any:
    """A level, code or option. What could pass for a list, text or a double is wrapped."""
    if isinstance(value, np.ndarray):
        return {"array": write_array(value)}
    if isinstance(value, tuple | list):
        return [_write_untyped(item) for item in value]
    value = _plain(value)
    if type(value) is int and abs(value) >= EXACT_BELOW:
        return {"integer": str(value)}
    return {"number": text} if isinstance(value, float) and isinstance(text := write_number(value), str) else value


def _read_untyped(value: Any) -> Any:
    match value:
        case {"array": array}:
            return read_array(array)
        case {"number": number}:
            return read_number(number)
        case {"integer": str(digits)}:
            return int(digits)
        case dict():
            return _refuse(value)
    return tuple(map(_read_untyped, value)) if isinstance(value, list) else value
