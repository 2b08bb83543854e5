import json
import os
import shutil

import pytest

QUICK = bool(os.environ.get("MODELKIT_QUICK"))
"""Set by `make quick`, which runs a sample of the tests."""


def require_program(*names):
    """The path of a program. Without it the test skips, or fails where CI has promised to install it."""
    if QUICK:
        pytest.skip("The quick tests start no other program")
    for name in names:
        if path := shutil.which(name):
            return path
    stop = pytest.fail if os.environ.get("MODELKIT_REQUIRE_PROGRAMS") else pytest.skip
    return stop(f"{names[0]} is not installed")


def published(reference_data, name):
    return json.loads((reference_data / "published" / f"{name}.json").read_text(encoding="utf-8"))


def as_printed(value):
    """A published figure, which is right to half a unit in its last digit. Give text to keep trailing zeros."""
    mantissa, _, exponent = str(value).lower().partition("e")
    return pytest.approx(
        float(value), rel=0, abs=0.5001 * 10.0 ** (int(exponent or 0) - len(mantissa.partition(".")[2]))
    )
