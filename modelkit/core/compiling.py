"""Compiling kernels with numba."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit

from modelkit.core.digests import digest


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, cached on disk if there is a folder to write to, and else compiled in each process."""

    def decorate(function: Callable[..., Any]) -> Any:
        # numba unpickles an old cache before it checks the source, and fails if that names a type since renamed.
        function.__qualname__ += "_" + digest(Path(function.__code__.co_filename).read_bytes())
        compiled = njit(**options)(function)
        with suppress(RuntimeError):  # A read-only install, and a user with no home.
            compiled.enable_caching()
        return compiled

    return decorate
