"""Events and non-events counted at each distinct score. Every ranking measure starts from these counts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelkit.core.arrays import Array

TIE = 1e-13
"""Scores this close, relatively, differ by rounding alone and count as tied."""


@dataclass(frozen=True, eq=False)
class ScoreCounts:
    """Distinct scores in rising order, with the weight of the rows at each and their sum of the response."""

    scores: Array
    rows: Array
    events: Array

    @classmethod
    def of(cls, scores: Array, y: Array, weights: Array | None = None) -> "ScoreCounts":
        order = np.argsort(scores)
        scores, y = scores[order], y[order]
        weights = np.ones(len(y)) if weights is None else weights[order]
        starts = np.flatnonzero(np.append(True, np.diff(scores) > TIE * np.abs(scores[1:])))
        return cls(scores[starts], np.add.reduceat(weights, starts), np.add.reduceat(weights * y, starts))

    @cached_property
    def others(self) -> Array:
        return self.rows - self.events

    def band_starts(self, count: int) -> Array:
        """Where each of up to `count` bands of about equal weight starts. Ties never straddle a band."""
        reach = np.cumsum(self.rows)
        band = np.floor((reach - self.rows / 2) * (count / reach[-1]))
        return np.flatnonzero(np.append(True, np.diff(band) > 0))

    def banded(self, starts: Array) -> dict[str, Array]:
        """Each band's lowest and highest score, weight, sum of the response and sum of the scores."""
        return {
            "lower": self.scores[starts],
            "upper": self.scores[np.append(starts[1:], len(self.scores)) - 1],
            "count": np.add.reduceat(self.rows, starts),
            "events": np.add.reduceat(self.events, starts),
            "expected": np.add.reduceat(self.rows * self.scores, starts),
        }
