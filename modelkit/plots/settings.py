"""matplotlib settings that hold in the current thread alone.

matplotlib reads every default from one global `rcParams`, and `rc_context` writes to it, for all threads at once. So
the three accessors through which it is read and written are wrapped. They behave as usual outside `using`.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import matplotlib as mpl

from modelkit.core.errors import ModelkitError

_overrides: ContextVar[dict[str, Any] | None] = ContextVar("overrides", default=None)
# All figures share one parser of mathematical text, which is not safe on threads.
_drawing = threading.RLock()


@contextmanager
def using(settings: Mapping[str, Any]) -> Iterator[None]:
    """Like `rc_context`, for values that are already validated. No other thread sees them."""
    with _drawing:
        token = _overrides.set(dict(settings))
        try:
            yield
        finally:
            _overrides.reset(token)


def _target(params: mpl.RcParams) -> Any:
    """Where a write goes. matplotlib itself changes and restores some settings while it saves a figure."""
    overrides = _overrides.get()
    return overrides if overrides is not None and params is mpl.rcParams else params


def _wrap_accessors() -> bool:
    """Wrap them, and say whether matplotlib's reads and writes then pass through them."""
    try:
        get, put, update = (getattr(mpl.RcParams, name) for name in ("_get", "_set", "_update_raw"))
    except AttributeError:
        return False

    def read(params: mpl.RcParams, key: str) -> Any:
        overrides = _overrides.get()
        if overrides is not None and params is mpl.rcParams and key in overrides:
            return overrides[key]
        return get(params, key)

    mpl.RcParams._get = read  # type: ignore[method-assign, assignment]
    mpl.RcParams._set = lambda self, key, val: put(_target(self), key, val)  # type: ignore[method-assign]
    mpl.RcParams._update_raw = lambda self, other_params: update(_target(self), other_params)  # type: ignore[method-assign]
    size = mpl.rcParams["font.size"]
    with using({"font.size": size + 1}):
        overridden = mpl.rcParams["font.size"]
        mpl.rcParams["font.size"] = size
        return (overridden, mpl.rcParams["font.size"]) == (size + 1, size)


if not _wrap_accessors():
    raise ModelkitError(
        f"modelkit cannot style its charts under matplotlib {mpl.__version__}. Upgrade modelkit, or install "
        "matplotlib 3.11."
    )
