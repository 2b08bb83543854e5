"""Families that statsmodels defines. Its family and link objects do the arithmetic, on modelkit's blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.models.family import LIKELIHOOD_OPTIONS, Family, Link
from modelkit.models.likelihood_fit import BinaryFit, read_outcomes

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class GlmRows:
    """The likelihood of each row under one of statsmodels' GLM families."""

    distribution: Any
    bounds: tuple[float, float] = (-np.inf, np.inf)
    """The mean is kept between these, where its variance and log-likelihood are finite."""

    def mean(self, linear: Array) -> Array:
        return np.clip(self.distribution.link.inverse(linear), *self.bounds)

    def deviances(self, linear: Array, y: Array) -> Array:
        return self.distribution.resid_dev(y, self.mean(linear)) ** 2

    def expected(self, linear: Array, y: Array) -> tuple[Array, Array, Array]:
        """The log-likelihood, the score and the expected information."""
        return self._expected(linear, y, self.mean(linear))

    def observed(self, linear: Array, y: Array) -> tuple[Array, Array, Array]:
        """The same with the observed information, in the rows where that is positive."""
        mean, variance = self.mean(linear), self.distribution.variance
        values, scores, expected = self._expected(linear, y, mean)
        bend = self.distribution.link.inverse_deriv2(linear) / variance(mean)
        observed = expected - (y - mean) * (bend - expected * variance.deriv(mean) / variance(mean))
        # A row whose mean is held at a bound far from its response has lost its pull on the estimates. No step may
        # go there, or the solver could stop at a false maximum.
        lost = ((mean == self.bounds[0]) | (mean == self.bounds[1])) & (np.abs(y - mean) > 2 * EPSILON)
        return np.where(lost, -np.inf, values), scores, np.where(observed > 0, observed, expected)

    def _expected(self, linear: Array, y: Array, mean: Array) -> tuple[Array, Array, Array]:
        slope = self.distribution.link.inverse_deriv(linear)
        factor = slope / self.distribution.variance(mean)
        return self.distribution.loglike_obs(y, mean), (y - mean) * factor, slope * factor


def binomial_family(
    name: str, title: str, distribution: Any, *, scale: str, sql: Callable[[Any, Any], Any] | None = None
) -> Family:
    """A family for a two-valued response, from statsmodels' `Binomial` with any link. See `Family` for the rest."""
    rows, link = GlmRows(distribution, (EPSILON, 1 - EPSILON)), distribution.link
    return Family(
        name=name,
        title=title,
        kind="binary",
        link=Link(type(link).__name__.lower(), link, link.inverse, link.inverse_deriv, link.inverse_deriv2, sql),
        variance=distribution.variance,
        derivatives=rows.expected,
        observed_derivatives=rows.observed,
        deviances=rows.deviances,
        canonical=False,
        scale=scale,
        options=(*LIKELIHOOD_OPTIONS, "event"),
        read_response=read_outcomes,
        result=BinaryFit,
        distribution=distribution,
    )
