"""Short digests by which a reviewer can tell that two documents concern the same card and the same data."""

from typing import Any

import numpy as np
import pandas as pd

from modelkit.binning.rows import RawBatch
from modelkit.core.digests import digest, digest_of_parts
from modelkit.data.columns import Coded
from modelkit.evaluation.cards.tallies import Tally
from modelkit.scorecards.card import Scorecard


def card_fingerprint(card: Scorecard) -> str:
    """Of all that decides a score and its probability: the bins, their points and the scaling."""
    parts: list[Any] = [np.array([card.scaling.offset, card.scaling.factor])]
    for each in card._characteristics:
        parts += [each.name, [one.label for one in each.binning.bins], each.table]
    return digest_of_parts(parts)


def tally_fingerprint(tally: Tally) -> str:
    """Of a sample's counts at each score and in each bin."""
    return digest_of_parts([tally.scores, tally.by_score, *tally.by_bin])


def rows_fingerprint(rows: RawBatch) -> str:
    """Of every value, outcome and weight, whatever the order of the rows."""
    columns = [
        pd.util.hash_array(np.array([*map(ascii, own.levels), ""], dtype=object))[own.codes]
        if isinstance(own, Coded)
        else np.where(np.isnan(own), np.nan, own + 0.0)
        for own in (*rows.values.values(), rows.y, *(() if rows.w is None else (rows.w,)))
    ]
    hashes = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns)), copy=False), index=False)
    return digest(np.sort(hashes.to_numpy()).astype("<u8").tobytes())
