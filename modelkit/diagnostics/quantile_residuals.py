"""The distribution that a GLM gives each row, and Dunn and Smyth's residuals, which are normal if it is right."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from modelkit.core.arrays import Array
from modelkit.models.family_advice import are_whole
from modelkit.models.model import FittedModel

MOST_COUNT = 100
"""The table of frequencies ends here."""
_STREAM = 1996
"""Joined to the seed, so that the draws are not those from which a user simulated the data."""


def precisions(model: FittedModel, weights: Array | None) -> Array | float:
    """What divides each row's variance. Any other weight repeats its row, and each repeat is judged alone."""
    return weights if weights is not None and model.weight_kind in ("precision", "trials") else 1.0


@dataclass(frozen=True)
class Counts:
    """Observed counts and their distribution, whose variance is mean + `bend` × mean².

    So `bend` is 0 for a Poisson, alpha for a negative binomial, and -1 / trials for a binomial.
    """

    observed: Array
    means: Array
    bend: Any
    weights: Array
    """How many rows each stands for."""
    trials: Array | None = None

    @property
    def variances(self) -> Array:
        return np.maximum(self.means * (1 + self.bend * self.means), 1e-300)

    def probabilities(self, k: Any) -> Array:
        means = self.means
        if (n := self.trials) is not None:
            rest = np.maximum(n - k, 0)
            ways = special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(rest + 1)
            return np.exp(
                np.where(k <= n, ways + special.xlogy(k, means / n) + special.xlog1py(rest, -means / n), -np.inf)
            )
        if not self.bend:
            return np.exp(special.xlogy(k, means) - means - special.gammaln(k + 1))
        size, odds = 1 / self.bend, self.bend * means
        ways = -special.betaln(size, k + 1) - np.log(size + k)
        return np.exp(ways + special.xlogy(k, odds) - (k + size) * np.log1p(odds))

    def probabilities_from_zero(self, length: int) -> Iterator[Array]:
        """Those of each count in turn, each from the one before. A binomial's could underflow at zero and not later."""
        if self.trials is not None:
            yield from map(self.probabilities, range(length))
            return
        current, growth = self.probabilities(0), self.means / (1 + self.bend * self.means)
        for k in range(length):
            yield current
            current = current * growth * ((1 + self.bend * k) / (k + 1))

    def tails(self, lower: Array) -> Array:
        """The probability of a smaller count than was observed in the `lower` rows, and of a larger one in the rest."""
        tails, y = np.zeros(len(lower)), self.observed
        below, above = lower & (y > 0), ~lower if self.trials is None else ~lower & (y < self.trials)
        if self.trials is not None:
            n, p = self.trials, self.means / self.trials
            tails[below] = special.betainc((n - y + 1)[below], y[below], 1 - p[below])
            tails[above] = special.betainc(y[above] + 1, (n - y)[above], p[above])
        elif self.bend:
            odds = self.bend * self.means
            tails[below] = special.betainc(1 / self.bend, y[below], 1 / (1 + odds[below]))
            tails[above] = special.betainc(y[above] + 1, 1 / self.bend, (odds / (1 + odds))[above])
        else:
            tails[below] = special.gammaincc(y[below], self.means[below])
            tails[above] = special.gammainc(y[above] + 1, self.means[above])
        return tails


def counts_of(model: FittedModel) -> Counts | None:
    """The fitted rows as counts, if the family gives them a distribution and they are whole numbers."""
    family = model.family
    if not family.is_glm or family.estimates_dispersion or family.name == "custom":
        return None
    y, means, weights = model.y, model.kernel.means(model.linear_predictor), model.frame.sample.weights
    ones = np.ones(len(y))
    weights = ones if weights is None else weights
    if family.support == "share":
        if not (are_whole(y * weights) and are_whole(weights)):
            return None
        return Counts(np.rint(y * weights), means * weights, -1 / weights, ones, weights)
    if are_whole(y):  # As in R's likelihood, a prior weight then repeats its row.
        return Counts(np.rint(y), means, family.alpha or 0.0, weights)
    if model.weight_kind == "precision" and family.alpha is None and are_whole(y * weights):
        return Counts(np.rint(y * weights), means * weights, 0.0, ones)  # A rate, weighted by its exposure.
    return None


def count_frequencies(model: FittedModel) -> pd.DataFrame | None:
    """For a rootogram: how many rows have each `count` from 0 up, as `observed` and as `expected`."""
    if (counts := counts_of(model)) is None:
        return None
    values = np.arange(int(min(counts.observed.max(), MOST_COUNT)) + 1)
    observed = np.bincount(np.minimum(counts.observed, len(values)).astype(np.intp), counts.weights)[: len(values)]
    expected = [counts.weights @ each for each in counts.probabilities_from_zero(len(values))]
    return pd.DataFrame({"count": values, "observed": observed, "expected": expected})


@np.errstate(all="ignore")
def quantile_residuals(model: FittedModel, seed: int = 0) -> Array | None:
    """The normal quantile of each row's place in its distribution; None if the family has no distribution.

    A value with a probability of its own takes a random place within that. Each row is measured from the nearer end of
    its distribution, so that far tails keep their digits.
    """
    y, means, kernel = model.y, model.kernel.means(model.linear_predictor), model.family.glm
    lower, power = y <= means, getattr(kernel, "power", None)
    draws = 1 - np.random.default_rng([seed, _STREAM]).random(len(y))
    dispersions = model.dispersion / precisions(model, model.frame.sample.weights) * np.ones(len(y))
    if (counts := counts_of(model)) is not None:
        tails = counts.tails(lower) + draws * counts.probabilities(counts.observed)
    elif not model.family.estimates_dispersion or power is None:
        return None
    elif power == 0:
        return (y - means) / np.sqrt(dispersions)
    elif power == 2:
        tails = _gamma_tails(1 / dispersions, y / means / dispersions, lower)
    elif power == 3:
        # As in statmod, the dispersion comes from the deviance, which in this family is exactly chi-square.
        tails = _inverse_gaussian_tails(y, means, dispersions * model.deviance / model.df_resid / model.dispersion)
    elif 1 < power < 2:
        tails = _tweedie_tails(y, means, dispersions, power) * np.where(y == 0, draws, 1)
    else:
        return None
    return np.where(lower, 1, -1) * special.ndtri(np.clip(tails, 1e-300, 1 - 1e-16))


def _gamma_tails(shapes: Array, x: Array, lower: Array) -> Array:
    tails = np.empty(len(x))
    tails[lower] = special.gammainc(shapes[lower], x[lower])
    tails[~lower] = special.gammaincc(shapes[~lower], x[~lower])
    return tails


def _inverse_gaussian_tails(y: Array, means: Array, dispersions: Array) -> Array:
    near, far = np.abs(y / means - 1) / np.sqrt(dispersions * y), (y / means + 1) / np.sqrt(dispersions * y)
    reflected = np.where(y <= means, 1, -1) * special.erfcx(far / np.sqrt(2))
    return np.exp(-(near**2) / 2) * (special.erfcx(near / np.sqrt(2)) + reflected) / 2


def _tweedie_tails(y: Array, means: Array, dispersions: Array, power: float) -> Array:
    """The amount is the sum of a Poisson number of gamma amounts. This adds over the numbers that could give `y`."""
    shape, lower = (2 - power) / (power - 1), y <= means
    rates, likeliest = (values ** (2 - power) / (dispersions * (2 - power)) for values in (means, y))
    x, reach = y / (dispersions * (power - 1) * means ** (power - 1)), 8 * np.sqrt(likeliest)
    k, last = np.maximum(np.floor(likeliest - reach), 1), likeliest + reach + 8
    # Far from zero the terms form a smooth bell, whose sum a few evenly spaced ones give.
    strides = np.where(k > 1, np.maximum(np.floor(np.sqrt(likeliest / (1 + shape)) / 2), 1), 1)
    tails, at = np.where(lower, np.exp(-rates), 0), np.flatnonzero((y > 0) & (likeliest < 1e14))
    tails[~(likeliest < 1e14)] = np.nan
    while len(at):
        chances = np.exp(k[at] * np.log(rates[at]) - rates[at] - special.gammaln(k[at] + 1))
        tails[at] += strides[at] * chances * _gamma_tails(k[at] * shape, x[at], lower[at])
        k[at] += strides[at]
        at = at[k[at] <= last[at]]
    return tails
