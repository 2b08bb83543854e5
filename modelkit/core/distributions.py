"""Tail areas and quantiles, from scipy.special, which loads several times faster than scipy.stats."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

FRACTION_DEPTH = 20


def two_sided_p(statistic: Any, df: float) -> Any:
    """The p-value of a t statistic, or of a z statistic if `df` is infinite."""
    lower = -np.abs(statistic)
    return 2 * (special.ndtr(lower) if np.isinf(df) else special.stdtr(df, lower))


def critical_value(level: float, df: Any = np.inf) -> Any:
    """The half-width of a two-sided confidence interval, in standard errors."""
    tail = (1 - level) / 2
    return -(special.ndtri(tail) if np.isscalar(df) and np.isinf(df) else special.stdtrit(df, tail))


def f_p(statistic: Any, df_top: Any, df_bottom: Any) -> Any:
    return special.fdtrc(df_top, df_bottom, statistic)


def chi_square_p(statistic: Any, df: Any) -> Any:
    return special.chdtrc(df, statistic)


def log_chi_square_p(statistic: Any, df: Any) -> Any:
    """The log of `chi_square_p`, which still orders statistics whose p-values underflow."""

    def far(statistic: Any, df: Any) -> Any:
        a, x = df / 2, statistic / 2
        # Legendre's continued fraction, from the inside out.
        rest = 0.0
        for k in range(FRACTION_DEPTH, 0, -1):
            rest = k * (k - a) / (x + 2 * k + 1 - a - rest)
        return a * np.log(x) - x - special.gammaln(a) - np.log(x + 1 - a - rest)

    return _log_tail(chi_square_p, far, statistic, df)


def log_f_p(statistic: Any, df_top: Any, df_bottom: Any) -> Any:
    """The log of `f_p`, which still orders statistics whose p-values underflow."""

    def far(statistic: Any, df_top: Any, df_bottom: Any) -> Any:
        a, b, odds = df_bottom / 2, df_top / 2, df_bottom / (df_top * statistic)
        x, rest = odds / (1 + odds), 0.0
        # The continued fraction of the incomplete beta function, from the inside out.
        for k in range(FRACTION_DEPTH, -1, -1):
            rest = -(a + k) * (a + b + k) * x / ((a + 2 * k) * (a + 2 * k + 1)) / (1 + rest)
            if k:
                rest = k * (b - k) * x / ((a + 2 * k - 1) * (a + 2 * k)) / (1 + rest)
        return -a * np.log1p(1 / odds) - b * np.log1p(odds) - np.log(a) - special.betaln(a, b) - np.log1p(rest)

    return _log_tail(f_p, far, statistic, df_top, df_bottom)


def _log_tail(tail: Callable[..., Any], far: Callable[..., Any], *arguments: Any) -> Any:
    p = np.asarray(tail(*arguments))
    with np.errstate(divide="ignore"):
        logs = np.array(np.log(p))
    if (underflows := (p < 1e-250) & np.isfinite(arguments[0])).any():
        logs[underflows] = far(
            *(np.broadcast_to(argument, p.shape)[underflows].astype(float) for argument in arguments)
        )
    return logs[()]
