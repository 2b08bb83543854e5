"""Reading the points table, for a frame or for one applicant."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.binning.rows import read_values
from modelkit.binning.table import spans
from modelkit.binning.unseen import UnseenCounts
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, warn
from modelkit.core.notes import Note
from modelkit.core.options import require_count
from modelkit.core.threads import in_order
from modelkit.data.columns import Values, too_large
from modelkit.data.frames import ColumnNames
from modelkit.scorecards.points import Characteristic, places_of, total_points
from modelkit.scorecards.reasons import ranked_bins, shared_wording
from modelkit.scorecards.scaling import Scaling

UNSEEN_RULES = {
    "neutral": "neutral points",
    "worst": "the points of the variable's worst bin",
    "error": "no score, but an error",
}
USUAL_REASONS = 4
_PLAIN_NUMBERS = frozenset({int, float, np.float64, np.float32, np.int64})


class Scores(NamedTuple):
    score: Array
    unseen: Array
    ranks: Array
    """For each reason asked for, its rank among all bins."""


class Scorer:
    """A points table, laid out for speed."""

    def __init__(self, characteristics: Sequence[Characteristic], scaling: Scaling, unseen: str) -> None:
        self.characteristics, self.scaling, self.rule = characteristics, scaling, unseen
        self.binnings = [each.binning for each in characteristics]
        self.ranks, self.texts = ranked_bins(characteristics)
        # Ranks of the same wording have the same code. Most cards have no use for that.
        self._codes = pd.factorize(np.array(self.texts, dtype=object))[0] if shared_wording(characteristics) else None
        self._empty = [binning.count == 0 for binning in self.binnings]
        self._entries = [
            list(zip(each.points, empty.tolist(), ranks.tolist(), strict=True))
            for each, empty, ranks in zip(characteristics, self._empty, self.ranks, strict=True)
        ]

    def on_values(self, values: Mapping[str, Values], reasons: int = 0) -> Scores:
        """Scores without a word on unseen values. A row that the card refuses has NaN."""
        columns = [values[each.name] for each in self.characteristics]
        length = len(columns[0])
        ranks = np.full((reasons, length), len(self.texts) - 1, dtype=np.int32)
        scores = Scores(np.empty(length), np.zeros(length, dtype=bool), ranks)

        def fill(span: slice) -> None:
            places = places_of(self.characteristics, [column[span] for column in columns])
            scores.score[span] = total_points(self.characteristics, places, self.scaling)
            for empty, own in zip(self._empty, places, strict=True):
                for place in np.flatnonzero(empty):
                    scores.unseen[span] |= own == place
            for by_bin, own in zip(self.ranks, places, strict=True) if reasons else ():
                self._insert(by_bin.take(own), ranks[:, span])

        list(in_order(fill, spans(length)))
        return scores

    def _insert(self, rank: Array, ranks: Array) -> None:
        """Into the sorted ranks of every row at once. Of two with the same wording, the later is dropped."""
        wording = None if self._codes is None else self._codes.take(rank)
        for kept in ranks:
            repeat = None if self._codes is None else self._codes.take(kept) == wording
            kept[:], rank = np.minimum(kept, rank), np.maximum(kept, rank)
            if repeat is not None:
                rank[repeat] = len(self.texts) - 1

    def on_frame(self, frame: pd.DataFrame, reasons: int) -> pd.DataFrame:
        values = read_values(self.binnings, frame)
        scores = self.on_values(values, reason_count(reasons))
        if scores.unseen.any():
            self.report_unseen(values)
        return self.tabulated(scores, frame.index)

    def tabulated(self, scores: Scores, index: pd.Index) -> pd.DataFrame:
        score, unseen, ranks = scores
        whole = self.scaling.decimals == 0 and not (self.rule == "error" and unseen.any())
        texts = pd.array(self.texts, dtype="str")
        columns = {
            "score": score.astype(np.int64) if whole else score,
            "probability": self.scaling.probability(score),
            "unseen": unseen,
            **{f"reason_{i}": texts.take(own) for i, own in enumerate(ranks, 1)},
        }
        return pd.DataFrame(columns, index=index, copy=False)

    def on_row(self, row: Mapping[str, Any], reasons: int) -> dict[str, Any]:
        """What `on_frame` gives, in plain Python. Anything unusual goes through `on_frame`, so the two agree."""
        total, ranks = 0.0, []
        for binning, entries in zip(self.binnings, self._entries, strict=True):
            value = row.get(binning.name, row)
            kind = type(value)
            if value is None or (kind is float and value != value):
                place = binning.missing_at
            elif binning.kind != "number":
                place = binning.places.get(value, -1) if kind in (str, int, bool) else -1
            elif kind in _PLAIN_NUMBERS and value == value:
                try:
                    value = float(value)
                except OverflowError:
                    raise too_large(binning.name) from None
                place = binning.lookup[value] if value in binning.lookup else bisect_right(binning.edges, value)
            else:
                place = -1
            points, unseen, rank = entries[place]
            if unseen or place < 0:
                return self._through_frame(row, reasons)
            total += points
            ranks.append(rank)
        if self.scaling.decimals:
            total = float(self.scaling.rounded(np.array(total)))
        probability = 1 / (1 + math.exp(min(-self.scaling.log_odds(total), 700.0)))
        scored: dict[str, Any] = {
            "score": int(total) if self.scaling.decimals == 0 else total,
            "probability": probability,
            "unseen": False,
        }
        if reasons != 0:
            ranks.sort()
            if self._codes is not None:
                ranks = sorted({self.texts[rank]: rank for rank in reversed(ranks)}.values())
            for i in range(reason_count(reasons)):
                scored[f"reason_{i + 1}"] = self.texts[ranks[i]] if i < len(ranks) else None
        return scored

    def _through_frame(self, row: Mapping[str, Any], reasons: int) -> dict[str, Any]:
        keys = ColumnNames(key for key in row.keys() if isinstance(key, str))  # noqa: SIM118 (a Series has keys too)
        columns = {each.name: [row[keys.find(each.name, user="The model")]] for each in self.binnings}
        (scored,) = self.on_frame(pd.DataFrame(columns), reasons).to_dict("records")
        return {name: None if value != value else value for name, value in scored.items()}

    def report_unseen(self, values: Mapping[str, Values]) -> None:
        """Warn of unseen values among the variables given, or refuse them."""
        unseen = UnseenCounts.of([each for each in self.binnings if each.name in values], values)
        if unseen.rows:
            warn(self.unseen_note(unseen, strict=True))

    def unseen_note(self, unseen: UnseenCounts, *, strict: bool) -> Note:
        """What becomes of some unseen values. If `strict`, it is an error that the card refuses them."""
        if self.rule != "error":
            return unseen.note(self.binnings, f"Such values get {UNSEEN_RULES[self.rule]}.")
        if not strict:
            return unseen.note(self.binnings, "Such values get no score.")
        advice = 'The card was built with unseen="error". Correct or leave out those rows.'
        raise DataError(str(unseen.note(self.binnings, advice)))


def reason_count(reasons: int) -> int:
    if reasons is True:
        return USUAL_REASONS
    if type(reasons) is not int or not 0 <= reasons <= 100:
        require_count("reasons", reasons, least=0, most=100)
    return int(reasons)
