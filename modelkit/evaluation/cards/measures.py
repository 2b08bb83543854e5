"""What the counts of one sample, segment or period say about a card."""

import numpy as np
import pandas as pd
from scipy.special import expit

from modelkit.core.arrays import Array
from modelkit.core.distributions import critical_value, two_sided_p
from modelkit.evaluation.binary_validation import auc_measures, band_table
from modelkit.evaluation.cards.tallies import Tally
from modelkit.metrics.calibration import binomial_p, hosmer_lemeshow, jeffreys_p, wilson_limits
from modelkit.metrics.scores import ScoreCounts, auc_with_error, ks_with_limits
from modelkit.scorecards.card import Scorecard

RANKING = [f"{name}{end}" for name in ("auc", "gini", "ks") for end in ("", "_low", "_high")]
LEVEL = ["brier", "log_loss", "events", "event_rate", "rate_low", "rate_high", "predicted", "binomial_p", "jeffreys_p"]
_FIRST = ["n", "auc", "auc_low", "auc_high", "gini", "ks", "brier", "log_loss"]
"""As in the validation of a logit."""
_TESTS = ["hosmer_lemeshow", "hosmer_lemeshow_p", "auc_change", "auc_drop_p"]
MEASURES = list(dict.fromkeys([*_FIRST, *RANKING, *LEVEL, *_TESTS]))


def by_risk(card: Scorecard, tally: Tally) -> ScoreCounts:
    """The rows at each probability of a bad. In an oversampled tally, that is the probability within the sample."""
    known = tally.known
    return ScoreCounts(expit(_log_odds(card, tally)[::-1]), known.rows[::-1].copy(), known.events[::-1].copy())


def _log_odds(card: Scorecard, tally: Tally) -> Array:
    return np.asarray(card.scaling.log_odds(tally.known.scores) - tally.correction)


def measures(card: Scorecard, tally: Tally, *, own_rows: bool = False) -> dict[str, float]:
    """Ranking and calibration. What these rows cannot tell, such as the AUC of goods alone, is NaN."""
    counts, known, linear = by_risk(card, tally), tally.known, _log_odds(card, tally)
    n, events = counts.rows.sum(), counts.events.sum()
    found = dict.fromkeys(MEASURES, np.nan) | {"n": n, "events": events}
    if not n:
        return found
    predicted, grouped = counts.rows @ counts.scores / n, hosmer_lemeshow(counts, fitted_rows=own_rows)
    softplus = np.maximum(linear, 0) + np.log1p(np.exp(-np.abs(linear)))
    found |= {
        "brier": (counts.events @ (1 - counts.scores) ** 2 + counts.others @ counts.scores**2) / n,
        "log_loss": (known.rows @ softplus - known.events @ linear) / n,
        "event_rate": events / n,
        "predicted": predicted,
        "binomial_p": binomial_p(events, n, predicted),
        "jeffreys_p": jeffreys_p(events, n, predicted),
        "hosmer_lemeshow": grouped.statistic,
        "hosmer_lemeshow_p": grouped.p_value,
    }
    found["rate_low"], found["rate_high"] = map(float, wilson_limits(events, n))
    if not (events and counts.others.any()):
        return found
    auc, error = auc_with_error(counts)
    found |= auc_measures(auc, error)
    found |= {"gini_low": 2 * found["auc_low"] - 1, "gini_high": 2 * found["auc_high"] - 1}
    found["ks"], found["ks_low"], found["ks_high"] = ks_with_limits(counts, critical_value(0.95))
    if not own_rows:
        trained = card._distribution
        change = auc - (1 - auc_with_error(trained)[0])
        found["auc_change"] = change
        if error > 0:
            tail = two_sided_p(change / error, np.inf) / 2
            found["auc_drop_p"] = tail if change < 0 else 1 - tail
    return found


def score_bands(card: Scorecard, tally: Tally, count: int) -> pd.DataFrame:
    """Bands of about equal size, the lowest scores first, each with its back-tests."""
    known = tally.known
    starts = known.band_starts(count)
    expected = np.add.reduceat(known.rows * expit(_log_odds(card, tally)), starts)
    table = band_table(pd.DataFrame(known.banded(starts) | {"expected": expected}))
    tested = table["events"], table["count"], table["predicted"]
    return table.assign(binomial_p=binomial_p(*tested), jeffreys_p=jeffreys_p(*tested))
