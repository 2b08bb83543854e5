"""What every least-squares fit shares, whether it is a regression, a curve or a step of a search."""

from typing import Any

import numpy as np


def normal_log_likelihood(rss: Any, n: float, log_weights: float) -> Any:
    """At the best variance, given the sum of the logs of the precision weights. An exact fit gives infinity."""
    with np.errstate(divide="ignore"):
        return log_weights / 2 - n / 2 * (np.log(2 * np.pi * rss / n) + 1)


def is_exact(rss: float, tss: float) -> bool:
    """Whether the residuals are nothing but rounding error."""
    return rss <= 1e-24 * tss


def weights_note(column: str | None) -> str:
    return f"Rows are weighted by {column}: a row's variance is taken as inverse to its weight."
