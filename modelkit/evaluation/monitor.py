"""`monitor`: whether today's applicants are still like those that the card was built on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.options import require_choice, require_count, require_type
from modelkit.core.result import Result
from modelkit.core.summary import Summary
from modelkit.core.wording import counted, quoted
from modelkit.data.frames import Data
from modelkit.evaluation.cards.measures import measures
from modelkit.evaluation.cards.monitoring_summaries import monitoring_summary
from modelkit.evaluation.cards.remembering import remembered
from modelkit.evaluation.cards.samples import WEIGHTS, as_sampled, count_table
from modelkit.evaluation.cards.shifts import Baseline, Shift
from modelkit.evaluation.cards.tallies import UNKNOWN, Tally
from modelkit.evaluation.findings import findings_table, monitoring_findings
from modelkit.evaluation.groups import PERIODS
from modelkit.scorecards.card import Scorecard

ALL = "All"


def monitor(
    card: Scorecard,
    data: Data,
    *,
    by: str | None = None,
    every: str | None = None,
    bands: int = 10,
    oversampled: bool = False,
) -> "Monitoring":
    """Compare new rows with the card's training rows, in the score and in each variable. Outcomes are optional.

    Args:
        card: A scorecard, which need not hold its rows.
        data: The new rows, in memory or in Parquet files, DuckDB or Spark.
        by: A column of periods, or of dates.
        every: The period that dates are grouped into: "day", "week", "month" (the default), "quarter" or "year".
        bands: Into how many bands of equal size the training scores are cut, for the PSI of the score.
        oversampled: Whether `data` oversamples bads as the card's training rows did. Every row needs its outcome.

    Returns:
        A result whose `tidy()` has the PSI of each period and variable, and whose `periods()` has the performance.
    """
    require_type("monitor", card, Scorecard, "a scorecard")
    require_choice("every", every, (*PERIODS, None))
    require_choice("oversampled", oversampled, (True, False))
    require_count("bands", bands, least=2, most=1000)
    if by is None and every is not None:
        raise ModelkitError("every= groups the dates of a column. Name that column as by=.")
    target = card.bins._target
    whole, parts, notes, _ = as_sampled(card, count_table(card, data, by, every, strict=False), oversampled)
    if whole.correction and whole.by_score[:, UNKNOWN].any():
        raise DataError("oversampled=True weights the bads back, so every row needs its outcome. Leave out the others.")
    if not len(whole.known.rows):
        notes += (f"No row has an outcome in {quoted(target.outcomes.name)}, so only stability is measured.",)
    elif unknown := whole.by_score[:, UNKNOWN].sum():
        notes += (f"AUC and bad rates leave out {counted(unknown, 'row')} without an outcome; PSI counts them.",)
    if target.weights is not None:
        notes += (WEIGHTS,)
    if card._options.correction:
        notes += ("The training rows are weighted back to the portfolio's bad rate before they are compared.",)
    if card._inferred:
        notes += ("The training rows include the rejects, so compare them with all applicants, not accepts alone.",)
    return Monitoring(card.without_rows(), by, whole, parts or {ALL: whole}, bands, notes)


@dataclass(frozen=True, eq=False, repr=False)
class Monitoring(Result):
    """The result of `monitor`."""

    card: Scorecard
    by: str | None
    whole: Tally
    parts: Mapping[Any, Tally]
    bands: int
    notes: tuple[str, ...]

    @property
    def has_outcomes(self) -> bool:
        return len(self.whole.known.rows) > 0

    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline(self.card, self.bands)

    @cached_property
    def _shifts(self) -> dict[Any, list[Shift]]:
        return {period: self._baseline.shifts(own, len(self.parts)) for period, own in self.parts.items()}

    @remembered
    def tidy(self) -> pd.DataFrame:
        """One row per period and variable, the score first.

        `limit` is the PSI that chance alone passes, anywhere in the table, one time in twenty. `points` is the change
        in mean points; those of the variables add up to that of the score. `missing` and `unseen` count rows.
        """
        return pd.DataFrame([{"period": period, **each.row()} for period, own in self._shifts.items() for each in own])

    def bins(self) -> pd.DataFrame:
        """One row per period and bin: its `expected` and `actual` share, and its part of the PSI."""
        tables = [each.table().assign(period=period) for period, own in self._shifts.items() for each in own]
        table = pd.concat(tables, ignore_index=True)
        table.insert(0, "period", table.pop("period"))
        return table

    @remembered
    def periods(self) -> pd.DataFrame:
        """One row per period: the score's shift and, for the `n_outcomes` rows that have one, AUC and calibration."""
        rows = [{"period": period, **self._row(self.parts[period], own)} for period, own in self._shifts.items()]
        return pd.DataFrame(rows)

    @remembered
    def glance(self) -> pd.DataFrame:
        """The columns of `periods()`, for all the rows together."""
        row = self._row(self.whole, self._baseline.shifts(self.whole))
        return pd.DataFrame([row | {"n_periods": len(self.parts)}])

    def findings(self) -> pd.DataFrame:
        """One row per open finding, the most severe first."""
        return findings_table(monitoring_findings(self))

    def _row(self, tally: Tally, shifts: list[Shift]) -> dict[str, Any]:
        score, *variables = (each.row() for each in shifts)
        worst, measured = max(variables, key=lambda row: row["psi"]), measures(self.card, tally)
        return {
            "n": score["n"],
            "mean_score": sum(self._baseline.means) + score["points"],
            **{name: score[name] for name in ("points", "psi", "limit", "shift", "unseen")},
            "worst_variable": worst["variable"],
            "worst_psi": worst["psi"],
            "n_outcomes": measured.pop("n"),
            **measured,
        }

    def _summary(self) -> Summary:
        return monitoring_summary(self)
