"""The result of `validate` for a scorecard."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from modelkit.binning.woe import Totals, information, weight_of_evidence
from modelkit.core.arrays import Array
from modelkit.core.distributions import critical_value
from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.formatting import short
from modelkit.core.options import require_choice
from modelkit.core.result import Result
from modelkit.core.summary import Summary
from modelkit.core.wording import quoted
from modelkit.data.frames import Data
from modelkit.data.sources.engines import is_source
from modelkit.evaluation.cards.measures import by_risk, measures, score_bands
from modelkit.evaluation.cards.remembering import remembered
from modelkit.evaluation.cards.samples import OWN_ROWS, USUAL_APPROVAL, WEIGHTS, Counted, count_sample
from modelkit.evaluation.cards.shifts import Baseline
from modelkit.evaluation.cards.summaries import validation_summary
from modelkit.evaluation.cards.tallies import BAD, GOOD, Tally
from modelkit.evaluation.cards.variables import achieved_iv, reversals_table
from modelkit.evaluation.findings import card_findings, findings_table, validation_findings
from modelkit.evaluation.groups import MISSING, SIZEABLE
from modelkit.metrics.calibration import higher_rate_p
from modelkit.metrics.scores import roc_points
from modelkit.scorecards.card import Scorecard, require_score

DEVELOPMENT, HOLDOUT = "Development", "Holdout"


def validate_card(
    card: Scorecard, data: Data, *, by: str | None, cutoff: float | None, bands: int, oversampled: Any
) -> "CardValidation":
    if cutoff is not None:
        require_score("cutoff", cutoff, card)
    given = _named(data)
    flagged = _flagged(oversampled, given)
    counted = {}
    for name, own in given.items():
        try:
            counted[name] = count_sample(card, own, by=by, oversampled=name in flagged)
        except DataError as error:
            raise (DataError(f"In the sample {quoted(name)}: {error}") if len(given) > 1 else error) from None
    if list(counted) == [HOLDOUT] and OWN_ROWS in counted[HOLDOUT].notes:
        counted = {DEVELOPMENT: counted[HOLDOUT]}
    main = next((name for name in counted if name.casefold() != DEVELOPMENT.casefold()), None)
    if all(name.casefold() != DEVELOPMENT.casefold() for name in counted):
        counted = {DEVELOPMENT: count_sample(card, None, by=None if given else by), **counted}
    main = next(iter(counted)) if main is None else main
    notes = [
        f"{name}: {note}" if len(counted) > 1 else note
        for name, each in counted.items()
        for note in each.notes
        if note != OWN_ROWS or name == main
    ]
    if card.bins._target.weights is not None:
        notes.append(WEIGHTS)
    if card._inferred:
        notes.append("The development rows include rejects with inferred outcomes, which flatter the card.")
    if any(each.whole.correction for each in counted.values()):
        notes.append(
            "Where bads were oversampled, bad rates and predictions are those within the sample; "
            "approval rates and PSI are the portfolio's."
        )
    cutoff = card._cutoff if cutoff is None else cutoff
    if cutoff is None and by is not None:
        cutoff = _usual_cutoff(counted[main].whole)
        notes.append(_usual_note(cutoff))
    return CardValidation(card.without_rows(), counted, main, by, cutoff, bands, tuple(notes))


def _named(data: Data) -> dict[str, Data]:
    """A dict of tables is several samples; a dict of columns is one."""
    if isinstance(data, Mapping) and data and all(is_source(own) or hasattr(own, "columns") for own in data.values()):
        return {str(name): own for name, own in data.items()}
    return {} if data is None else {HOLDOUT: data}


def _flagged(oversampled: Any, names: Collection[str]) -> Collection[str]:
    if not isinstance(oversampled, list | tuple | set | str):
        require_choice("oversampled", oversampled, (True, False))
        return names if oversampled else ()
    flagged = [oversampled] if isinstance(oversampled, str) else oversampled
    for name in flagged:
        require_choice("oversampled", name, names)
    return flagged


def _usual_note(cutoff: float) -> str:
    return (
        f"Approval rates are at a score of {short(cutoff, 6)}, which approves about {USUAL_APPROVAL:.0%}. "
        "Give your own as cutoff=."
    )


def _usual_cutoff(tally: Tally) -> float:
    approved = np.cumsum((tally.by_score @ tally.portfolio)[::-1])
    return float(tally.scores[::-1][np.abs(approved / approved[-1] - USUAL_APPROVAL).argmin()])


@dataclass(frozen=True, eq=False, repr=False)
class CardValidation(Result):
    """A card's performance on some samples. Tables are for the `main` one, the first given, unless another is named."""

    card: Scorecard
    counted: Mapping[str, Counted]
    main: str
    by: str | None
    cutoff: float | None
    bands: int
    notes: tuple[str, ...]

    @property
    def new_samples(self) -> list[str]:
        """The samples that are not the card's training rows."""
        return [name for name, each in self.counted.items() if OWN_ROWS not in each.notes]

    def glance(self) -> pd.DataFrame:
        """The main sample's row of `samples()`."""
        table = self.samples()
        return table[table.pop("sample") == self.main].reset_index(drop=True)

    @remembered
    def samples(self) -> pd.DataFrame:
        """One row per sample: ranking with 95% limits, calibration, and the change from development."""
        rows = [
            {"sample": name, **measures(self.card, each.whole, own_rows=name not in self.new_samples)}
            | {"psi": self.stability(name)["psi"][0] if name in self.new_samples else np.nan}
            for name, each in self.counted.items()
        ]
        return pd.DataFrame(rows)

    @remembered
    def tidy(self, sample: str | None = None) -> pd.DataFrame:
        """One row per band of scores, the lowest first: bad rate, lift, and the binomial and Jeffreys tests.

        Args:
            sample: The name of a sample. By default the first that was given.
        """
        return score_bands(self.card, self._sample(sample).whole, self.bands)

    def roc(self, sample: str | None = None) -> pd.DataFrame:
        """At each score, the shares of bads (`sensitivity`) below it and of goods (`specificity`) at or above it.

        Args:
            sample: The name of a sample. By default the first that was given.
        """
        tally = self._sample(sample).whole
        _, bads, goods = roc_points(by_risk(self.card, tally))
        cutoffs = np.append(tally.known.scores, np.inf)
        return pd.DataFrame({"cutoff": cutoffs, "sensitivity": bads, "specificity": 1 - goods})

    def woe(self, sample: str | None = None) -> pd.DataFrame:
        """One row per bin: its WOE in this sample, with 95% limits, beside that in training.

        Args:
            sample: The name of a sample. By default the first that was given.
        """
        tables = []
        for each, own in zip(self.card._table.binnings, self._sample(sample).whole.by_bin, strict=True):
            count, events = own[:, GOOD] + own[:, BAD], own[:, BAD]
            totals, filled = Totals(count.sum(), events.sum()), np.where(count > 0, count, np.nan)
            # The same added rows would flatten a smaller sample more, and make every variable seem weaker.
            woe = weight_of_evidence(count, events, totals, self.card.bins.smoothing * totals.n / each.totals.n)
            centre, reach = _log_odds_with_reach(filled, events)
            centre -= np.log((totals.n - totals.events) / totals.events)
            columns = {
                "variable": np.full(len(count), each.name, dtype=object),
                "bin": np.array([one.label for one in each.bins], dtype=object),
                "count": count,
                "events": events,
                "event_rate": events / filled,
                "woe": np.where(count > 0, woe, np.nan),
                "woe_low": np.minimum(centre - reach, woe),
                "woe_high": np.maximum(centre + reach, woe),
                "iv": information(count, events, totals, woe),
                "training_count": each.count,
                "training_woe": each.woe,
            }
            tables.append(columns)
        return pd.DataFrame({name: np.concatenate([own[name] for own in tables]) for name in tables[0]})

    @remembered
    def variables(self, sample: str | None = None) -> pd.DataFrame:
        """One row per variable: its IV here and in training, its PSI, and how many pairs of bins changed places.

        `iv` refits the WOE to the sample, so noise raises it. `achieved_iv` keeps the training WOE, and `iv_drop_p`
        tests its fall from `training_iv`, allowing for the number of variables.

        Args:
            sample: The name of a sample. By default the first that was given.
        """
        binnings, by_bin = self.card._table.binnings, self._sample(sample).whole.by_bin
        achieved, p_values = np.transpose(list(map(achieved_iv, binnings, by_bin)))
        turned = self.reversals(sample)["variable"].value_counts()
        columns = {
            "variable": self.card.variables,
            "iv": self.woe(sample).groupby("variable", sort=False)["iv"].sum().to_numpy(),
            "training_iv": [each.iv for each in binnings],
            "psi": self.stability(sample)["psi"].to_numpy()[1:],
            "reversals": [turned.get(each.name, 0) for each in binnings],
            "achieved_iv": achieved,
            "iv_drop_p": np.minimum(p_values * len(binnings), 1),
        }
        return pd.DataFrame(columns)

    @remembered
    def reversals(self, sample: str | None = None) -> pd.DataFrame:
        """One row per `bin` that was safer than an `other_bin` in training, and is riskier here beyond chance.

        The clearest comes first. `p_value` allows for all the pairs of all the variables.

        Args:
            sample: The name of a sample. By default the first that was given.
        """
        return reversals_table(self.card._table.binnings, self._sample(sample).whole.by_bin)

    @remembered
    def stability(self, sample: str | None = None) -> pd.DataFrame:
        """The shift from the training rows in the score and in each variable, as `monitor` gives it.

        Args:
            sample: The name of a sample. By default the first that was given.
        """
        return pd.DataFrame([each.row() for each in Baseline(self.card).shifts(self._sample(sample).whole)])

    def findings(self) -> pd.DataFrame:
        """One row per open finding on the card and on these samples, the most severe first."""
        return findings_table([*card_findings(self.card), *validation_findings(self)])

    @remembered
    def segments(self, sample: str | None = None) -> pd.DataFrame:
        """One row per group of `by=`. `approval_ratio` is its approval rate over the highest of a sizeable group.

        `approval_p` tests the gap between the two rates, allowing for the number of groups.

        Args:
            sample: The name of a sample. By default the first that was given.
        """
        if self.cutoff is None or not (parts := self._sample(sample).parts):
            raise ModelkitError("This sample has no segments. Pass its data to validate, with a column as by=.")
        rows, sizes = [], []
        for name, own in parts.items():
            applicants = own.by_score @ own.portfolio
            # Rows that are weighted back to the portfolio tell less than as many plain ones.
            sizes.append(applicants.sum() ** 2 / (own.by_score @ own.portfolio**2).sum())
            rates = {
                "mean_score": np.average(own.scores, weights=applicants),
                "approval_rate": np.average(own.scores >= self.cutoff, weights=applicants),
            }
            rows.append({"segment": name, **measures(self.card, own), **rates})
        table = pd.DataFrame(rows).drop(columns=["auc_change", "auc_drop_p"])
        # A handful of rows, or those of no known group, would make an arbitrary standard.
        sizeable = table[(table["n"] >= SIZEABLE * table["n"].sum()) & ~table["segment"].isin(MISSING)]
        standards = (sizeable if sizeable["approval_rate"].any() else table).sort_values("n", ascending=False)
        best, rate, size = int(standards["approval_rate"].idxmax()), table["approval_rate"], np.array(sizes)
        p_values = higher_rate_p(rate[best] * size[best], np.full(len(size), size[best]), rate.to_numpy() * size, size)
        # Any of the standards might have come out highest, and any other group lowest.
        pairs = len(standards) * max(len(table) - 1, 1)
        return table.assign(approval_ratio=rate / rate[best], approval_p=np.minimum(p_values * pairs, 1))

    def _defaulting_to(self, cutoff: float) -> "CardValidation":
        """With approval rates at `cutoff`, unless the user chose another."""
        if self.cutoff is None or (usual := _usual_note(self.cutoff)) not in self.notes:
            return self
        return replace(self, cutoff=cutoff, notes=tuple(note for note in self.notes if note != usual))

    def _sample(self, name: str | None) -> Counted:
        require_choice("sample", name := self.main if name is None else name, self.counted)
        return self.counted[name]

    def _summary(self) -> Summary:
        return validation_summary(self)


def _log_odds_with_reach(count: Array, events: Array) -> tuple[Array, Array]:
    """The log-odds of a good, and half the width of its 95% limits. Half a row of each outcome keeps both finite."""
    goods, bads = count - events + 0.5, events + 0.5
    return np.log(goods / bads), critical_value(0.95) * np.sqrt(1 / goods + 1 / bads)
