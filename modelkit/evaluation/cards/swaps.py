"""Swap sets: the applicants on whom two cards disagree."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from modelkit.binning.rows import read_values
from modelkit.core.arrays import Array
from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_type
from modelkit.data.columns import Coded
from modelkit.data.frames import Data, as_frame
from modelkit.evaluation.cards.samples import count_rows
from modelkit.evaluation.cards.tallies import BAD
from modelkit.scorecards.card import Scorecard, require_score


class Swaps(NamedTuple):
    table: pd.DataFrame
    cutoff: float
    """The other card's."""
    notes: tuple[str, ...]


def swap_sets(
    card: Scorecard, cutoff: float, other: Scorecard, other_cutoff: float | None, data: Data, portfolio: Array
) -> Swaps:
    """Count the other card's scores among those whom this card approves, and among those it declines."""
    require_type("against=", other, Scorecard, "a scorecard")
    if data is None:
        raise ModelkitError("Swap sets need rows that both cards can score. Pass the data.")
    if other_cutoff is not None:
        require_score("against_cutoff", other_cutoff, other)
    frame, target = as_frame(data), card.bins._target
    scores = card._table.score_values(read_values(card._table.binnings, frame)).score
    decisions = Coded((scores.round(9) >= cutoff).astype(np.int8), (False, True))
    whole, parts, notes, _ = count_rows(other, frame, target.observed(frame), decisions, target.weights, strict=True)
    if other_cutoff is None:
        wanted = parts[True].by_score.sum(axis=0) @ portfolio if True in parts else 0
        approved = np.append(0, np.cumsum((whole.by_score @ portfolio)[::-1]))
        other_cutoff = float(np.append(np.inf, whole.scores[::-1])[np.abs(approved - wanted).argmin()])
    sets = {"both": (True, True), "swap in": (True, False), "swap out": (False, True), "neither": (False, False)}
    counts = np.zeros((len(sets), 3))
    for row, (ours, theirs) in zip(counts, sets.values(), strict=True):
        if own := parts.get(ours):
            row += own.by_score[(own.scores >= other_cutoff) == theirs].sum(axis=0) * portfolio
    table = pd.DataFrame({"set": list(sets), "count": counts.sum(axis=1), "bads": counts[:, BAD]})
    table = table.assign(share=table["count"] / counts.sum(), bad_rate=table["bads"] / table["count"])
    return Swaps(table, other_cutoff, tuple(f"The other card: {note}" for note in notes if "never had" in note))
