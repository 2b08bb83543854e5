"""Validation of the probabilities of several classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.result import Result
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.core.wording import agreeing, listing
from modelkit.evaluation.binary_validation import band_table
from modelkit.evaluation.scored import Scored
from modelkit.metrics.losses import class_losses, confusion_counts, hits, squared_errors
from modelkit.metrics.scores import ScoreCounts, auc_with_error
from modelkit.models.likelihood_fit import ClassFit

MOST_PRINTED_CLASSES = 12


@dataclass(frozen=True, eq=False, repr=False)
class ClassValidation(Result):
    """The result of `validate` for a multinomial or ordinal logit. A row is called its most probable class."""

    fit: ClassFit
    scored: Scored
    bands: int
    notes: tuple[str, ...]

    @classmethod
    def of(cls, fit: ClassFit, scored: Scored, *, bands: int) -> "ClassValidation":
        called = fit._model.log_probabilities(scored.linear).argmax(axis=1)
        never = [level for code, level in enumerate(fit.classes) if code not in called]
        note = (
            f"{listing(never)} {agreeing(len(never), 'is', 'are')} never the most probable class of these rows. "
            "Log loss judges the probabilities themselves."
        )
        return cls(fit, scored, bands, (*scored.notes, *[note] * bool(never)))

    @cached_property
    def _logs(self) -> Array:
        return self.fit._model.log_probabilities(self.scored.linear)

    @cached_property
    def _against_rest(self) -> list[ScoreCounts]:
        y, weights = self.scored.y, self.scored.weights
        return [ScoreCounts.of(np.exp(logs), (y == code) * 1.0, weights) for code, logs in enumerate(self._logs.T)]

    def glance(self) -> pd.DataFrame:
        """One row. The `null_` measures are those of giving every row the class shares of the fitted rows."""
        scored, logs = self.scored, self._logs
        null = np.broadcast_to(np.log(self.fit._model.counts / self.fit.n), logs.shape)
        columns = {
            "n": len(scored.y) if scored.weights is None else scored.weights.sum(),
            "accuracy": scored.mean(hits(logs, scored.y)),
            "log_loss": scored.mean(class_losses(logs, scored.y)),
            "brier": scored.mean(squared_errors(logs, scored.y)),
            "null_accuracy": scored.mean(hits(null, scored.y)),
            "null_log_loss": scored.mean(class_losses(null, scored.y)),
        }
        return pd.DataFrame([columns])

    def confusion(self) -> pd.DataFrame:
        """The count of rows by their actual class (down) and the class that they are called (across)."""
        counts, classes = confusion_counts(self._logs, self.scored.y, self.scored.weights), self.fit.classes
        return pd.DataFrame(counts, pd.Index(classes, name="actual"), pd.Index(classes, name="predicted"))

    def tidy(self) -> pd.DataFrame:
        """One row per class: its rows, those `expected` from the probabilities and those `called`, and their rates."""
        counts = self.confusion().to_numpy()
        table = pd.DataFrame({"outcome": self.fit.classes, "count": counts.sum(axis=1)})
        table["expected"] = [own.rows @ own.scores for own in self._against_rest]
        table["called"], table["correct"] = counts.sum(axis=0), counts.diagonal()
        table["sensitivity"] = table["correct"] / table["count"]
        table["precision"] = table["correct"] / table["called"]
        ranked = (table["count"] > 0) & ((table["count"] > 0).sum() > 1)
        aucs = [auc_with_error(own)[0] if can else np.nan for own, can in zip(self._against_rest, ranked, strict=True)]
        return table.assign(auc=aucs)

    def calibration(self) -> pd.DataFrame:
        """One row per class and band of its probability, with the predicted and the observed rate."""
        tables = [
            band_table(pd.DataFrame(own.banded(own.band_starts(self.bands)))[::-1]).assign(outcome=level)
            for level, own in zip(self.fit.classes, self._against_rest, strict=True)
            if own.events.any()
        ]
        columns = ["outcome", "band", "count", "events", "predicted", "event_rate", "rate_low", "rate_high"]
        return pd.concat(tables, ignore_index=True)[columns]

    def _summary(self) -> Summary:
        row, table, name = self.glance().iloc[0], self.tidy(), self.fit.response
        facts = [
            (self.scored.heading, fmt.short(row.n)),
            ("Accuracy", fmt.percent(row.accuracy)),
            ("Log loss", fmt.number(row.log_loss, 3)),
            ("Brier score", fmt.number(row.brier, 3)),
        ]
        called = [Column(f"Called {level}", counts, fmt.counts) for level, counts in self.confusion().items()]
        baseline = (
            f"With no inputs, accuracy would be {fmt.percent(row.null_accuracy)} and log loss "
            f"{fmt.number(row.null_log_loss, 3)}."
        )
        confusion: Part = Table(
            "Confusion table",
            [Column(f"Actual {name}", table["outcome"]), *called],
            f"Each row is called its most probable class. {baseline}",
        )
        if len(table) > MOST_PRINTED_CLASSES:
            confusion = f"{baseline} The confusion table is too wide to show: see confusion()."
        columns = [
            Column(name, table["outcome"]),
            Column(self.scored.heading, table["count"], fmt.counts),
            Column("Expected", table["expected"], fmt.decimals(1)),
            Column("Sensitivity", table["sensitivity"], fmt.percents),
            Column("Precision", table["precision"], fmt.percents),
            Column("AUC", table["auc"], fmt.decimals(3)),
        ]
        footnote = (
            "Sensitivity: the share of the class that is called so. Precision: the share of those calls that are "
            "right. AUC is for the class against all the others."
        )
        parts = [Facts(facts), confusion, Table("Accuracy by class", columns, footnote)]
        return Summary(self.scored.title, self.fit.formula, parts, self.notes)
