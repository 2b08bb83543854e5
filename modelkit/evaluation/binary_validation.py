"""Validation of predicted probabilities."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.distributions import critical_value
from modelkit.core.errors import DataError
from modelkit.core.options import require_share
from modelkit.core.result import Result
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.core.wording import quoted
from modelkit.evaluation.scored import Scored
from modelkit.metrics.calibration import hosmer_lemeshow, wilson_limits
from modelkit.metrics.scores import ScoreCounts, auc_with_error, confusion, ks, roc_points
from modelkit.models.families.logit import LogisticFit
from modelkit.solvers.logistic import logistic_parts


def auc_measures(auc: float, error: float) -> dict[str, float]:
    """AUC with its 95% limits, and Gini."""
    low, high = np.clip(auc + np.array([-1, 1]) * critical_value(0.95) * error, 0, 1)
    return {"auc": auc, "auc_low": low, "auc_high": high, "gini": 2 * auc - 1}


def binary_errors(log_odds: Array, y: Array) -> Array:
    """Each row's squared error and log loss."""
    values, residuals, _ = logistic_parts(log_odds, y)
    return np.array([residuals**2, -values])


def band_table(bands: pd.DataFrame) -> pd.DataFrame:
    """Rates, gains and lift from the counts of some bands, the riskiest first."""
    table = bands.reset_index(drop=True)
    table.insert(0, "band", table.index + 1)
    count, events = table["count"], table["events"]
    low, high = wilson_limits(events, count)
    share, gain = count.cumsum() / count.sum(), events.cumsum() / events.sum()
    return table.assign(
        predicted=table.pop("expected") / count,
        event_rate=events / count,
        rate_low=low,
        rate_high=high,
        lift=events / count * (count.sum() / events.sum()),
        cumulative_share=share,
        gain=gain,
        cumulative_lift=gain / share,
    )


@dataclass(frozen=True, eq=False, repr=False)
class BinaryValidation(Result):
    """The result of `validate` for a logit."""

    fit: LogisticFit
    scored: Scored
    counts: ScoreCounts
    cutoff: float
    bands: int
    notes: tuple[str, ...]

    @classmethod
    def of(cls, fit: LogisticFit, scored: Scored, *, cutoff: float, bands: int) -> "BinaryValidation":
        if scored.y.max() == 0 or scored.y.min() == 1:
            only = fit._model.response.event if scored.y[0] else fit._model.response.other
            raise DataError(
                f"Validation needs both outcomes, but {quoted(fit.response)} is {quoted(only)} in every row."
            )
        return cls(
            fit,
            scored,
            ScoreCounts.of(expit(scored.linear), scored.y, scored.weights),
            cutoff,
            bands,
            scored.notes,
        )

    def glance(self) -> pd.DataFrame:
        """One row. The limits of AUC are DeLong's, at 95%."""
        scored = self.scored
        brier, log_loss = scored.mean_errors(binary_errors)
        grouped = hosmer_lemeshow(self.counts, fitted_rows=scored.fitted_rows)
        columns = {
            "n": len(scored.y) if scored.weights is None else scored.weights.sum(),
            **auc_measures(*auc_with_error(self.counts)),
            "ks": ks(self.counts),
            "brier": brier,
            "log_loss": log_loss,
            "events": self.counts.events.sum(),
            "hosmer_lemeshow": grouped.statistic,
            "hosmer_lemeshow_p": grouped.p_value,
        }
        return pd.DataFrame([columns])

    def tidy(self) -> pd.DataFrame:
        """Calibration, gains and lift: one row per band of probability, highest first."""
        return band_table(pd.DataFrame(self.counts.banded(self.counts.band_starts(self.bands)))[::-1])

    def roc(self) -> pd.DataFrame:
        """The ROC curve: one row per distinct probability, highest first, after one that calls nothing an event."""
        cutoffs, events, others = roc_points(self.counts)
        return pd.DataFrame({"cutoff": cutoffs, "sensitivity": events, "specificity": 1 - others})

    def classification(self, cutoff: float | list[float] | None = None) -> pd.DataFrame:
        """One row per cut-off: the four counts when a probability at or above it is an event, and their rates.

        Args:
            cutoff: A probability or a list of them. By default that of `validate`.

        Returns:
            The counts, with `accuracy`, `sensitivity`, `specificity` and `precision`.
        """
        cutoffs = np.atleast_1d(self.cutoff if cutoff is None else cutoff).tolist()
        for each in cutoffs:
            require_share("cutoff", each, example=0.5, closed=True)
        table = pd.DataFrame([{"cutoff": each, **confusion(self.counts, each)} for each in cutoffs])
        hits, alarms, misses, rejections = (table[name] for name in table.columns[1:])
        return table.assign(
            accuracy=(hits + rejections) / self.counts.rows.sum(),
            sensitivity=hits / (hits + misses),
            specificity=rejections / (rejections + alarms),
            precision=hits / (hits + alarms),
        )

    def _summary(self) -> Summary:
        row, table = self.glance().iloc[0], self.tidy()
        limits = "" if np.isnan(row.auc_low) else f" ({row.auc_low:.3f} to {row.auc_high:.3f})"
        facts = [
            (self.scored.heading, fmt.short(row.n)),
            ("AUC" + " (95% limits)" * bool(limits), f"{row.auc:.3f}{limits}"),
            ("Gini", fmt.fixed(row.gini, 3)),
            ("KS", fmt.fixed(row.ks, 3)),
            ("Brier score", fmt.number(row.brier, 3)),
            ("Log loss", fmt.number(row.log_loss, 3)),
        ]
        columns = [
            Column("Band", table["band"]),
            Column(self.scored.heading, table["count"], fmt.counts),
            Column("Events", table["events"], fmt.counts),
            Column("Predicted", table["predicted"], fmt.percents),
            Column("Observed", table["event_rate"], fmt.percents),
            Column("Lift", table["lift"], fmt.decimals(2)),
            Column("Weight so far" if self.scored.weighted else "Rows so far", table["cumulative_share"], fmt.percents),
            Column("Events so far", table["gain"], fmt.percents),
        ]
        bands = Table(
            f"Rate of {self.fit._model.response} by band, highest probability first",
            columns,
            "Lift: the band's rate over the overall rate.",
        )
        parts: list[Part] = [Facts(facts), bands, self._classification_table()]
        return Summary(self.scored.title, self.fit.formula, parts, self.notes)

    def _classification_table(self) -> Table:
        row, outcomes = self.classification().iloc[0], self.fit._model.response
        columns = [
            Column(f"Actual {outcomes.name}", [outcomes.event, outcomes.other]),
            Column(f"Called {outcomes.event}", [row.true_positives, row.false_positives], fmt.counts),
            Column(f"Called {outcomes.other}", [row.false_negatives, row.true_negatives], fmt.counts),
            Column("Correct", [row.sensitivity, row.specificity], fmt.percents),
        ]
        footnote = (
            f"The two rates are the sensitivity and the specificity. In all, {fmt.percent(row.accuracy)} are correct."
        )
        if row.sensitivity < 0.1 and row.specificity > 0.9:
            footnote += " So few rows reach this probability that a lower cut-off would be of more use."
        return Table(f"Classification at a cut-off of {fmt.short(self.cutoff)}", columns, footnote)
