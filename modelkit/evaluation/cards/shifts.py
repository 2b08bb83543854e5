"""How some rows differ from the training rows: in the score, and in each variable."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.binning.table import ranges
from modelkit.core.arrays import Array
from modelkit.evaluation.cards.tallies import Tally, development
from modelkit.metrics.scores import ScoreCounts
from modelkit.metrics.stability import psi_limit, psi_parts, shift_word
from modelkit.scorecards.card import Scorecard

SCORE = "score"


class Shift(NamedTuple):
    """The rows in each bin of a variable, or in each band of the score: in training, and now."""

    variable: str
    labels: list[str]
    expected: Array
    actual: Array
    points: float
    """The change in mean points."""
    missing: float
    unseen: float
    tests: int
    """How many shifts are looked at together."""

    def row(self) -> dict[str, Any]:
        psi, limit = psi_parts(self.expected, self.actual).sum(), psi_limit(self.expected, self.actual, self.tests)
        sizes = {"n": self.actual.sum(), "missing": self.missing, "unseen": self.unseen}
        verdict = {"psi": psi, "limit": limit, "shift": shift_word(psi, limit), "points": self.points}
        return {"variable": self.variable, **verdict, **sizes}

    def table(self) -> pd.DataFrame:
        shares = {"expected": self.expected / self.expected.sum(), "actual": self.actual / self.actual.sum()}
        columns = {"variable": self.variable, "bin": self.labels, "count": self.actual, **shares}
        return pd.DataFrame(columns | {"psi": psi_parts(self.expected, self.actual)})


class Baseline:
    """The training rows, weighted to the portfolio, against which shifts are measured."""

    def __init__(self, card: Scorecard, bands: int = 10) -> None:
        self.card, trained = card, development(card)
        scores = ScoreCounts(trained.scores, trained.by_score @ trained.portfolio, trained.known.events)
        starts = scores.band_starts(bands)
        self.edges, self.by_band = scores.scores[starts[1:]], np.append(np.add.reduceat(scores.rows, starts), 0)
        self.by_bin = [own @ trained.portfolio for own in trained.by_bin]
        self.band_labels = [*(each.label for each in ranges(self.edges)), "No score"]
        self.labels = [[one.label for one in each.bins] for each in card._table.binnings]
        self.means = [_mean(each.table, own) for each, own in zip(card._characteristics, self.by_bin, strict=True)]

    def shifts(self, tally: Tally, periods: int = 1) -> list[Shift]:
        """The score first, then each variable, for one of so many `periods`."""
        weights, tests = tally.portfolio, periods * (len(self.labels) + 1)
        rows, refused = tally.by_score @ weights, np.isnan(tally.scores[-1])
        starts = np.searchsorted(tally.scores, [*(self.edges - 1e-9), np.nan])
        by_band, size = np.array([own.sum() for own in np.split(rows, starts)]), len(starts) + refused
        moved = _mean(tally.scores, rows) - sum(self.means)
        found = [
            Shift(
                SCORE, self.band_labels[:size], self.by_band[:size], by_band[:size], moved, np.nan, tally.unseen, tests
            )
        ]
        for i, each in enumerate(self.card._characteristics):
            expected, actual = self.by_bin[i], tally.by_bin[i] @ weights
            own = each.binning.bins[each.binning.missing_bin].role == "missing"
            merged = np.nan if tally.missing is None else tally.missing[i] @ weights
            missing = actual[each.binning.missing_bin] if own else merged
            name = f"{SCORE} (input)" if each.name == SCORE else each.name
            moved = _mean(each.table, actual) - self.means[i]
            unseen = actual[expected == 0].sum()
            found.append(Shift(name, self.labels[i], expected, actual, moved, missing, unseen, tests))
        return found


def _mean(points: Array, rows: Array) -> float:
    """Rows that the card refuses have no points, and do not count."""
    if (refused := np.isnan(points)).any():
        points, rows = points[~refused], rows[~refused]
    return float(points @ rows / rows.sum()) if rows.any() else np.nan
