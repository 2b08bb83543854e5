"""Optional dependencies."""

from importlib.util import find_spec

from modelkit.core.errors import ModelkitError


class MissingExtra(ModelkitError, ImportError):
    """A feature needs a package that is not installed."""


def require_extra(module: str, extra: str) -> None:
    if find_spec(module) is None:
        raise MissingExtra(f'This needs {module}. Install it with pip install ".[{extra}]" in modelkit\'s folder.')
