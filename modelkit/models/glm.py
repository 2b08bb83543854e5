"""Families that statsmodels defines. Its family and link objects do the arithmetic, on modelkit's blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import ModelkitError
from modelkit.data.rows import Rows
from modelkit.models.family import Family
from modelkit.models.likelihood_fit import BinaryFit
from modelkit.models.responses import Outcomes
from modelkit.solvers.basis import Basis
from modelkit.solvers.kernel import GlmKernel, Link
from modelkit.solvers.newton import Likelihood


@dataclass(frozen=True)
class StatsmodelsKernel(GlmKernel):
    """The likelihood of one of statsmodels' GLM families."""

    observed: bool = True
    """Whether to give the observed information where that is positive. Newton's method converges better with it."""

    @classmethod
    def of(cls, distribution: Any) -> Self:
        link = distribution.link
        name = type(link).__name__.lower()
        return cls(Link(name, link, link.inverse, link.inverse_deriv, link.inverse_deriv2), distribution)

    def expected(self) -> Self:
        return replace(self, observed=False) if self.observed else self

    @np.errstate(all="ignore")  # A trial step may overflow. The line search then shortens it.
    def derivatives(self, linear: Array, y: Array) -> tuple[Array, Array, Array]:
        mean, slope = self.means_and_slopes(linear)
        variance = self.distribution.variance(mean)
        information = slope**2 / variance
        if self.observed:
            bend = self.link.second_derivative(linear) - information * self.distribution.variance.deriv(mean)
            observed = information - (y - mean) * bend / variance
            information = np.where(observed > 0, observed, information)
        return self.distribution.loglike_obs(y, mean), (y - mean) * slope / variance, information

    def deviances(self, linear: Array, y: Array) -> Array:
        return self.distribution.resid_dev(y, self.means(linear)) ** 2

    def residuals(self, linear: Array, y: Array) -> tuple[Array, Array]:
        mean = self.means(linear)
        return y - mean, self.distribution.variance(mean)


class BinaryKernel(StatsmodelsKernel):
    """A binary response, whose inverse link is a distribution function.

    statsmodels works from the probability, which rounds to 1 in the upper tail. A row that is misclassified there would
    lose its pull on the estimates, so this works from the logarithms of both tails.
    """

    def start(self, rows: Rows, basis: Basis, counts: Array, likelihood: Likelihood) -> Array:
        """No warm start. A fit to a few rows may put an outlier so far into a thin tail that Newton's method stalls."""
        return self.null(basis, counts)

    def derivatives(self, linear: Array, y: Array) -> tuple[Array, Array, Array]:
        latent, log_density_slope = _latent_distribution(self.distribution.link)
        with np.errstate(all="ignore"):
            event, other, density = latent.logcdf(linear), latent.logsf(linear), latent.logpdf(linear)
            values = np.where(y == 1, event, other)
            scores = (2 * y - 1) * np.exp(density - values)
            information = np.nan_to_num(np.exp(2 * density - event - other))
            if self.observed:
                observed = scores * (scores - log_density_slope(linear))
                information = np.where(observed > 0, observed, information)
        return values, scores, information

    def deviances(self, linear: Array, y: Array) -> Array:
        return -2 * self.log_likelihoods(linear, y)


def _latent_distribution(link: Any) -> tuple[Any, Callable[[Array], Array]]:
    """The scipy distribution whose distribution function is the inverse of a link, and the slope of its log density.

    The link's own derivatives will not do for the slope, because they come from a clipped probability.
    """
    from scipy import stats
    from statsmodels.genmod.families import links

    by_link: dict[type, tuple[Any, Callable[[Array], Array]]] = {
        links.Logit: (stats.logistic, lambda z: -np.tanh(z / 2)),
        links.Probit: (stats.norm, np.negative),
        links.Cauchy: (stats.cauchy, lambda z: -2 * z / (1 + z**2)),
        links.CLogLog: (stats.gumbel_l, lambda z: -np.expm1(z)),
        links.LogLog: (stats.gumbel_r, lambda z: np.expm1(-z)),
    }
    if type(link) not in by_link:
        raise ModelkitError(f"A binary family cannot be made from the link {type(link).__name__}.")
    return by_link[type(link)]


def binomial_family(
    name: str, title: str, distribution: Any, *, scale: str, sql: Callable[[Any, Any], Any] | None = None
) -> Family:
    """A family for a two-valued response, from statsmodels' `Binomial` with a link such as the probit."""
    glm = BinaryKernel.of(distribution)
    return Family(name=name, title=title, response_type=Outcomes, glm=glm, scale=scale, sql=sql, result=BinaryFit)
