"""Tail areas and quantiles, from scipy.special, which loads several times faster than scipy.stats."""

from typing import Any

import numpy as np
from scipy import special


def two_sided_p(statistic: Any, df: float) -> Any:
    """The p-value of a t statistic, or of a z statistic if `df` is infinite."""
    lower = -np.abs(statistic)
    return 2 * (special.ndtr(lower) if np.isinf(df) else special.stdtr(df, lower))


def critical_value(level: float, df: Any = np.inf) -> Any:
    """How many standard errors a two-sided interval reaches."""
    tail = (1 - level) / 2
    return -(special.ndtri(tail) if np.isscalar(df) and np.isinf(df) else special.stdtrit(df, tail))


def f_p(statistic: Any, df_top: Any, df_bottom: Any) -> Any:
    return special.fdtrc(df_top, df_bottom, statistic)


def chi_square_p(statistic: Any, df: Any) -> Any:
    return special.chdtrc(df, statistic)
