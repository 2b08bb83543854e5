"""Tests and limits that refit a likelihood under constraints."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p, critical_value
from modelkit.core.errors import FitError, ModelkitError
from modelkit.models.hypotheses import hypotheses
from modelkit.solvers.newton import NoConvergence, maximize_subject_to, profile_limit

if TYPE_CHECKING:
    from modelkit.models.likelihood_fit import LikelihoodFit


@contextmanager
def _refitting(fit: "LikelihoodFit", what: str) -> Iterator[None]:
    if fit.covariance.robust:
        raise ModelkitError(f"{what} would ignore the {fit.covariance.kind} standard errors. Use Wald's instead.")
    try:
        yield
    except NoConvergence:
        raise FitError(f"{what} need refits of the model, and one did not converge. Use Wald's instead.") from None


class _Restricted:
    """The highest likelihood without some directions of the model."""

    def __init__(self, fit: "LikelihoodFit") -> None:
        self.fit, self.likelihood = fit, fit.likelihood()
        self.null = self.likelihood.evaluate(fit.null_coefficients())
        # Sequential tests ask for each model twice.
        self.known = {b"": self.likelihood.evaluate(fit.working).value}

    def value(self, directions: Array) -> float:
        fit, key = self.fit, directions.tobytes()
        if key not in self.known:
            fixed = _constraints(fit, directions)
            allowed = np.abs(directions @ fit.basis.constant).max() < 1e-8 * np.sqrt(fit.n)
            fallback = self.null if allowed else self.likelihood.evaluate(np.zeros_like(fit.working))
            best = maximize_subject_to(self.likelihood, fit.working, fit.covariance.matrix, fixed, 0.0, fallback)
            self.known[key] = best.value
        return self.known[key]

    def ratio(self, tested: Array, absent: Array) -> float:
        if not len(tested):
            return np.nan
        return max(2 * (self.value(absent) - self.value(np.vstack([tested, absent]))), 0.0)


def _constraints(fit: "LikelihoodFit", directions: Array) -> Array:
    """Orthonormal directions among the columns, as constraints on the working parameters."""
    return fit.logits.constraints(directions @ fit.basis.to_orthonormal)


def _wald(fit: "LikelihoodFit", tested: Array, absent: Array) -> float:
    return fit.covariance.wald(_constraints(fit, tested), fit.working, _constraints(fit, absent))


def term_tests(fit: "LikelihoodFit", kind: int, test: str) -> pd.DataFrame:
    asked = list(hypotheses(fit.design, fit.basis, kind))
    if test == "wald":
        statistics = [_wald(fit, tested, absent) for _, tested, absent in asked]
    else:
        with _refitting(fit, "Likelihood-ratio tests"):
            restricted = _Restricted(fit)
            statistics = [restricted.ratio(tested, absent) for _, tested, absent in asked]
    df = [len(hypothesis.tested) * fit.logits.per_column for hypothesis in asked]
    terms = [hypothesis.term for hypothesis in asked]
    return pd.DataFrame({"term": terms, "df": df, "statistic": statistics, "p_value": chi_square_p(statistics, df)})


def chi_square_outcome(statistic: float, df: int) -> dict[str, float]:
    return {"statistic": statistic, "p_value": float(chi_square_p(statistic, df))}


def directions_test(fit: "LikelihoodFit", tested: Array) -> dict[str, float]:
    """By likelihood ratio, or Wald's if errors are robust."""
    if fit.covariance.robust:
        statistic = _wald(fit, tested, tested[:0])
    else:
        with _refitting(fit, "Likelihood-ratio tests"):
            statistic = _Restricted(fit).ratio(tested, tested[:0])
    df = len(tested) * fit.logits.per_column
    return {"df": df, **chi_square_outcome(statistic, df)}


def profile_limits(fit: "LikelihoodFit", level: float) -> Array:
    """The lower and the upper limits of each coefficient."""
    likelihood, reach = fit.likelihood(), critical_value(level)
    best = likelihood.evaluate(fit.working)
    contrasts = fit.to_raw(np.eye(len(fit.working)))
    limits = np.full((2, len(contrasts)), np.nan)
    with _refitting(fit, "Profile limits"):
        for column in np.flatnonzero(fit.estimated):
            for side, sign in enumerate((-1, 1)):
                limits[side, column] = profile_limit(
                    likelihood, best, fit.covariance.matrix, contrasts[column], sign * reach
                )
    return limits


def coefficient_p_values(fit: "LikelihoodFit") -> Array:
    """The likelihood-ratio test of each coefficient of a binary logit on its own."""
    directions = fit.basis.to_raw(fit.basis.from_orthonormal)
    statistics = np.full(len(directions), np.nan)
    with _refitting(fit, "Likelihood-ratio tests"):
        restricted = _Restricted(fit)
        for column in fit.basis.kept:
            statistics[column] = restricted.ratio(
                directions[[column]] / np.linalg.norm(directions[column]), directions[:0]
            )
    return chi_square_p(statistics, 1)
