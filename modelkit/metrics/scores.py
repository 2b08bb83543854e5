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


def auc_with_error(counts: ScoreCounts) -> tuple[float, float]:
    """The area under the ROC curve, with ties counting half, and DeLong's standard error."""
    events, others = counts.events, counts.others
    n_events, n_others = events.sum(), others.sum()
    beaten = (np.cumsum(others) - others / 2) / n_others
    beating = 1 - (np.cumsum(events) - events / 2) / n_events
    auc = float(events @ beaten / n_events)
    if min(n_events, n_others) <= 1:
        return auc, np.nan
    variance = events @ (beaten - auc) ** 2 / (n_events * (n_events - 1))
    variance += others @ (beating - auc) ** 2 / (n_others * (n_others - 1))
    return auc, float(np.sqrt(variance))


def roc_points(counts: ScoreCounts) -> tuple[Array, Array, Array]:
    """Cut-offs from infinity down, with the shares of events and of non-events at or above each."""
    events, others = (np.append(0, np.cumsum(side[::-1])) for side in (counts.events, counts.others))
    return np.append(np.inf, counts.scores[::-1]), events / events[-1], others / others[-1]


def ks(counts: ScoreCounts) -> float:
    """The widest gap between the score distributions of events and non-events."""
    _, events, others = roc_points(counts)
    return float(np.abs(events - others).max())


def ks_with_limits(counts: ScoreCounts, z: float) -> tuple[float, float, float]:
    """KS, and limits that lie `z` standard errors from it: those of the two shares where the gap is widest."""
    _, events, others = roc_points(counts)
    at = np.abs(events - others).argmax()
    shares, sizes = np.array([events[at], others[at]]), np.array([counts.events.sum(), counts.others.sum()])
    # Agresti and Caffo's two added rows keep the limits apart when a share is 0 or 1.
    eased = (shares * sizes + 1) / (sizes + 2)
    gap, reach = abs(events[at] - others[at]), z * np.sqrt(np.sum(eased * (1 - eased) / (sizes + 2)))
    return float(gap), float(max(gap - reach, 0)), float(min(gap + reach, 1))


def confusion(counts: ScoreCounts, cutoff: float) -> dict[str, float]:
    """The four counts when a score at or above `cutoff` is called an event."""
    split = np.searchsorted(counts.scores, cutoff * (1 - TIE))
    return {
        "true_positives": counts.events[split:].sum(),
        "false_positives": counts.others[split:].sum(),
        "false_negatives": counts.events[:split].sum(),
        "true_negatives": counts.others[:split].sum(),
    }
