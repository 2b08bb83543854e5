"""How well predicted counts, costs and shares match the actual ones, in total and in their order."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincinv

from modelkit.core.arrays import Array
from modelkit.metrics.scores import ScoreCounts


class Totals(NamedTuple):
    """Weighted sums over some rows, or an array of them with an entry for each row or band."""

    n: Any
    exposure: Any
    actual: Any
    expected: Any
    model_variance: Any
    """The variance that the model gives to `actual`."""
    error_squares: Any
    error_products: Any
    mean_squares: Any
    """Of each row's actual less expected, and of its expected: from these follows the variance that the rows show."""

    def summed_by(self, groups: Array) -> "Totals":
        """The totals of each group that has an entry, in the order of their codes."""
        filled = np.flatnonzero(np.bincount(groups))
        return Totals._make(np.bincount(groups, column)[filled] for column in self)

    def ratio(self, level: float = 0.95) -> dict[str, Any]:
        """Actual over expected, and its confidence interval.

        The total is taken to be a Poisson count of some unit, which gives Garwood's exact limits for a plain count. The
        unit is set by the model's variance or, if it is larger, by that of the rows, as it is under overdispersion.
        """
        ratio = self.actual / self.expected
        seen = self.error_squares - 2 * (ratio - 1) * self.error_products + (ratio - 1) ** 2 * self.mean_squares
        with np.errstate(divide="ignore", invalid="ignore"):
            unit = np.fmax(self.model_variance / self.expected, np.where(self.actual > 0, seen / self.actual, 0))
            count, tail = self.actual / unit, (1 - level) / 2
            low, high = np.where(self.actual > 0, gammaincinv(count, tail), 0), gammaincinv(count + 1, 1 - tail)
        scale = unit / self.expected
        return {"actual_over_expected": ratio, "ratio_low": low * scale, "ratio_high": high * scale}


def lorenz_points(by_rate: ScoreCounts) -> tuple[Array, Array]:
    """The shares of the exposure and of the actual total up to each predicted rate, from none to all."""
    exposure, actual = (np.append(0, np.cumsum(column)) for column in (by_rate.rows, by_rate.events))
    with np.errstate(invalid="ignore"):
        return exposure / exposure[-1], actual / actual[-1]


def lorenz_gini(by_rate: ScoreCounts) -> float:
    """Twice the area between the diagonal and the Lorenz curve; NaN if the actual total is zero."""
    exposure, actual = lorenz_points(by_rate)
    return float(1 - np.diff(exposure) @ (actual[1:] + actual[:-1]))
