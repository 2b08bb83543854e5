"""The errors and the warning that modelkit raises."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class ModelkitError(Exception):
    """The root of every error that modelkit raises. A wrong value of an option raises it directly."""


class FormulaError(ModelkitError):
    """A formula cannot be read, or asks for something that is not allowed."""


class DataError(ModelkitError):
    """The data cannot be used as asked."""


class FitError(ModelkitError):
    """The model has no trustworthy estimate on this data."""


class MissingExtra(ModelkitError, ImportError):
    """A feature needs a package that is not installed."""


class ModelkitWarning(UserWarning):
    """The call went through, but the result needs the user's attention."""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtra(f'This needs {module}. Install it with pip install ".[{extra}]" in modelkit\'s folder.')


def warn(message: str) -> None:
    """Issue a `ModelkitWarning` that points at the user's own line."""
    if (collected := _collected.get()) is not None:
        collected.append(message)
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("modelkit.", "functools")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ModelkitWarning, stacklevel=level)


@contextmanager
def as_notes() -> Iterator[list[str]]:
    """For work whose errors and warnings become a result's notes. It gives the list that `warn` then fills.

    Unlike `warnings.catch_warnings`, it concerns the current thread alone.
    """
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def making_notes() -> bool:
    """Whether a message is being written within `as_notes`, and so may end up in a report."""
    return _collected.get() is not None
