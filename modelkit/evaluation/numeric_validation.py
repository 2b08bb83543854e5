"""Validation of predicted numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.result import Result
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.evaluation.scored import Scored
from modelkit.metrics.scores import ScoreCounts
from modelkit.models.fit import Fit


def numeric_errors(predicted: Array, y: Array) -> Array:
    """Each row's squared, absolute and signed error."""
    errors = predicted - y
    return np.array([errors**2, np.abs(errors), errors])


@dataclass(frozen=True, eq=False, repr=False)
class NumericValidation(Result):
    """The result of `validate` for a linear fit."""

    fit: Fit
    scored: Scored
    bands: int
    notes: tuple[str, ...]

    @classmethod
    def of(cls, fit: Fit, scored: Scored, *, bands: int) -> "NumericValidation":
        return cls(fit, scored, bands, scored.notes)

    def glance(self) -> pd.DataFrame:
        """One row. R² is against the mean of these rows, so a poor model can make it negative."""
        scored = self.scored
        (mse, mae, bias), variance = scored.mean_errors(numeric_errors), scored.variance
        columns = {
            "n": scored.rows,
            "rmse": np.sqrt(mse),
            "mae": mae,
            "r_squared": 1 - mse / variance if variance else np.nan,
            "bias": bias,
        }
        return pd.DataFrame([columns])

    def tidy(self) -> pd.DataFrame:
        """One row per band of predictions, lowest first, with the mean prediction and response."""
        counts = ScoreCounts.of(self.scored.linear, self.scored.y, self.scored.weights)
        table = pd.DataFrame(counts.banded(counts.band_starts(self.bands)))
        table.insert(0, "band", table.index + 1)
        return table.assign(
            predicted=table.pop("expected") / table["count"], observed=table.pop("events") / table["count"]
        )

    def _summary(self) -> Summary:
        row, table = self.glance().iloc[0], self.tidy()
        facts = [
            ("Rows", fmt.short(row.n)),
            ("RMSE", fmt.number(row.rmse)),
            ("Mean absolute error", fmt.number(row.mae)),
        ]
        facts += [] if np.isnan(row.r_squared) else [("R²", fmt.fixed(row.r_squared, 4))]
        shared = fmt.matching(table["observed"], [row.rmse])
        columns = [
            Column("Band", table["band"]),
            Column("Weight" if self.scored.weighted else "Rows", table["count"], fmt.counts),
            Column("Mean predicted", table["predicted"], shared),
            Column("Mean observed", table["observed"], shared),
            Column("Difference", table["observed"] - table["predicted"], shared),
        ]
        parts: list[Part] = [Facts(facts), Table(f"{self.fit.response} by band of prediction", columns)]
        return Summary(self.scored.title, self.fit.formula, parts, self.notes)
