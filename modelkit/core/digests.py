"""Short digests of data."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def digest_of_parts(parts: Iterable[Any]) -> str:
    """Numbers count to ten digits, so that the order of a sum does not matter."""
    texts = [[f"{value:z.10g}" for value in part.ravel()] if isinstance(part, np.ndarray) else part for part in parts]
    return digest(ascii(texts).encode())
