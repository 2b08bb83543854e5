"""Whether a variable's bins still do on new rows what they did in training."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.evaluation.cards.tallies import BAD, GOOD
from modelkit.evaluation.findings import ALPHA
from modelkit.metrics.calibration import higher_rate_p


def achieved_iv(binning: Binning, counts: Array) -> tuple[float, float]:
    """The IV of the training WOE on these counts, and the one-sided p-value of its fall from the training IV.

    That IV is the mean WOE of the goods less that of the bads, so it has the variance of a difference of means.
    """
    means, variance = [], 0.0
    for side, trained in ((GOOD, (binning.count - binning.events).clip(0)), (BAD, binning.events)):
        means.append(np.average(binning.woe, weights=counts[:, side]))
        variance += np.cov(binning.woe, aweights=trained, ddof=0) / counts[:, side].sum()
    iv = float(means[0] - means[1])
    return iv, float(ndtr((iv - binning.iv) / np.sqrt(variance))) if variance > 0 else np.nan


def reversals_table(binnings: Sequence[Binning], by_bin: Sequence[Array]) -> pd.DataFrame:
    """The pairs of bins whose order of risk has turned, at a level that is shared among all pairs of all variables."""
    found, tests = [], 0
    for each, own in zip(binnings, by_bin, strict=True):
        count, bads = own[:, GOOD] + own[:, BAD], own[:, BAD]
        woe = np.where((count > 0) & (each.count > 0), each.woe, np.nan)
        safe, risky = np.nonzero(woe[:, None] > woe)
        p_values, tests = higher_rate_p(bads[safe], count[safe], bads[risky], count[risky]), tests + len(safe)
        for i, j, p_value in zip(safe, risky, p_values, strict=True):
            if p_value < ALPHA:
                rates = bads[i] / count[i], bads[j] / count[j]
                found.append((each.name, each.bins[i].label, each.bins[j].label, *rates, p_value))
    table = pd.DataFrame(found, columns=["variable", "bin", "other_bin", "event_rate", "other_event_rate", "p_value"])
    table["p_value"] = table["p_value"].astype(float) * tests
    return table[table["p_value"] < ALPHA].sort_values("p_value", kind="stable", ignore_index=True)
