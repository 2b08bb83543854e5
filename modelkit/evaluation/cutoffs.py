"""`cutoffs`: what each cut-off would approve, lose and earn, and the best one for an aim."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.options import require_choice, require_share, require_type
from modelkit.core.result import Result
from modelkit.core.summary import Summary
from modelkit.core.wording import quoted
from modelkit.data.frames import Data
from modelkit.evaluation.binary_validation import BinaryValidation
from modelkit.evaluation.cards.cutoff_summaries import cutoffs_summary
from modelkit.evaluation.cards.samples import USUAL_APPROVAL, count_sample
from modelkit.evaluation.cards.swaps import Swaps, swap_sets
from modelkit.evaluation.validate import score_rows
from modelkit.models.families.logit import LogisticFit
from modelkit.scorecards.card import Scorecard, require_score


class Aim(NamedTuple):
    gain: float | None
    loss: float | None
    approval_rate: float | None
    bad_rate: float | None
    cutoff: float | None


def cutoffs(
    model: Scorecard | LogisticFit,
    data: Data = None,
    *,
    gain: float | None = None,
    loss: float | None = None,
    approval_rate: float | None = None,
    bad_rate: float | None = None,
    cutoff: float | None = None,
    against: Scorecard | None = None,
    against_cutoff: float | None = None,
    oversampled: bool = False,
) -> "Cutoffs":
    """Tabulate every cut-off, and choose one: the most profitable that meets the targets, if there are any.

    A card approves a score at or above the cut-off. A logit approves a probability of the event at or below it.

    Args:
        model: A scorecard, or a binary logit whose event is the bad outcome.
        data: Rows with outcomes. By default the model's own, which flatter it.
        gain: What an approved good earns.
        loss: What an approved bad costs, as a positive number.
        approval_rate: Approve at least this share.
        bad_rate: Keep the bad rate of the approved at or below this.
        cutoff: Or else, a cut-off that is already decided.
        against: Another card, to count who would be swapped in and out.
        against_cutoff: Its cut-off. By default, that which approves most nearly as many.
        oversampled: Whether `data` oversamples bads as the card's training rows did.

    Returns:
        A result whose `cutoff` is the one chosen, and whose `tidy()` has a row for each possible one.
    """
    require_type("cutoffs", model, (Scorecard, LogisticFit), "a scorecard or a logit")
    require_choice("oversampled", oversampled, (True, False))
    aim = _checked(Aim(gain, loss, approval_rate, bad_rate, cutoff), model)
    if against is None and against_cutoff is not None:
        raise ModelkitError("against_cutoff= is the cut-off of another card. Give that card as against=.")
    if isinstance(model, LogisticFit):
        if against is not None or oversampled:
            raise ModelkitError("against= and oversampled= are for scorecards, not for a logit.")
        checked = BinaryValidation.of(model, score_rows(model, data), cutoff=0.5, bands=10)
        counts = checked.counts
        table = _table(np.append(-np.inf, counts.scores), counts.others, counts.events, counts.scores, aim)
        return Cutoffs(model, table, aim, _chosen(table, aim, higher=False), None, checked.notes)
    tally, _, notes, _ = count_sample(model, data, oversampled=oversampled)
    known, (good, bad, _) = tally.known, tally.portfolio
    scores, goods, bads = known.scores[::-1], good * known.others[::-1], bad * known.events[::-1]
    table = _table(np.append(np.inf, scores), goods, bads, expit(model.scaling.log_odds(scores)), aim)
    notes += ("The oversampled bads are weighted back, so counts and rates are the portfolio's.",) * bool(good != bad)
    if against is not None and aim == Aim(None, None, None, None, None):
        aim = aim._replace(approval_rate=USUAL_APPROVAL)
    found = Cutoffs(model.without_rows(), table, aim, _chosen(table, aim, higher=True), None, notes)
    if against is None:
        return found
    swapped = swap_sets(model, found.cutoff, against, against_cutoff, data, tally.portfolio)
    return replace(found, swapped=swapped, notes=(*notes, *swapped.notes))


def _checked(aim: Aim, model: Scorecard | LogisticFit) -> Aim:
    if (aim.gain is None) != (aim.loss is None):
        raise ModelkitError("gain= and loss= go together: what a good earns and what a bad costs, as gain=1, loss=5.")
    for name, value in {"gain": aim.gain, "loss": aim.loss}.items():
        if value is not None and not (isinstance(value, Real) and 0 < value < math.inf):
            raise ModelkitError(f"{name}= must be a number above 0, but is {quoted(value)}.")
    for name, value in {"approval_rate": aim.approval_rate, "bad_rate": aim.bad_rate}.items():
        if value is not None:
            require_share(name, value, example=0.7 if name == "approval_rate" else 0.05, closed=True)
            if aim.cutoff is not None:
                raise ModelkitError(f"cutoff= fixes the cut-off, so {name}= cannot choose one. Give only one of them.")
    if aim.cutoff is not None and isinstance(model, Scorecard):
        require_score("cutoff", aim.cutoff, model)
    elif aim.cutoff is not None:
        require_share("cutoff", aim.cutoff, example=0.2, closed=True)
    return aim


def _table(values: Array, goods: Array, bads: Array, probability: Array, aim: Aim) -> pd.DataFrame:
    """From the counts at each score, the best first. The first of `values` approves nobody."""
    expected, goods, bads = (np.append(0, np.cumsum(own)) for own in ((goods + bads) * probability, goods, bads))
    table = pd.DataFrame({"cutoff": values, "approved": goods + bads})
    approved, n = table["approved"], goods[-1] + bads[-1]
    profit = np.nan if aim.gain is None or aim.loss is None else aim.gain * goods - aim.loss * bads
    return table.assign(
        approval_rate=approved / n,
        goods=goods,
        bads=bads,
        bad_rate=bads / approved,
        predicted_bad_rate=expected / approved,
        declined_bad_rate=(bads[-1] - bads) / (n - approved),
        profit=profit,
        profit_per_applicant=profit / n,
    )


def _chosen(table: pd.DataFrame, aim: Aim, *, higher: bool) -> int | None:
    if aim.cutoff is not None:
        return int((table["cutoff"] >= aim.cutoff if higher else table["cutoff"] <= aim.cutoff).sum()) - 1
    allowed = table if aim.approval_rate is None else table[table["approval_rate"] >= aim.approval_rate - 1e-12]
    if aim.bad_rate is not None:
        lowest, allowed = allowed["bad_rate"].min(), allowed[allowed["bad_rate"] <= aim.bad_rate + 1e-12]
        if allowed.empty:
            among = "" if aim.approval_rate is None else f" that approves {fmt.percent(aim.approval_rate)}"
            raise DataError(
                f"No cut-off{among} keeps the bad rate at {fmt.percent(aim.bad_rate)}: the lowest is "
                f"{fmt.percent(lowest)}. Ease the target."
            )
    if aim.gain is not None:
        return int(allowed["profit"].idxmax())
    if aim.bad_rate is not None:
        return int(allowed.index[-1])
    return None if aim.approval_rate is None else int(allowed.index[0])


@dataclass(frozen=True, eq=False, repr=False)
class Cutoffs(Result):
    """The result of `cutoffs`."""

    model: Scorecard | LogisticFit
    _table: pd.DataFrame
    aim: Aim
    chosen: int | None
    """The row of `tidy()` that meets the aim."""
    swapped: Swaps | None
    notes: tuple[str, ...]

    @property
    def cutoff(self) -> float:
        """The chosen cut-off; NaN if no aim was given, and infinite if it is best to approve nobody."""
        if self.aim.cutoff is not None:
            return float(self.aim.cutoff)
        return np.nan if self.chosen is None else float(self._table["cutoff"][self.chosen])

    @property
    def break_even(self) -> float:
        """The cut-off at which the model's own probability makes the expected profit zero."""
        gain, loss = self.aim.gain, self.aim.loss
        if gain is None or loss is None:
            return np.nan
        if isinstance(self.model, LogisticFit):
            return gain / (gain + loss)
        return self.model.scaling.offset + self.model.scaling.factor * math.log(loss / gain)

    def tidy(self) -> pd.DataFrame:
        """One row per distinct score, from approving nobody to approving all. Profit is NaN without gain and loss."""
        return self._table.copy()

    def glance(self) -> pd.DataFrame:
        """The chosen row of `tidy()`, with the number of rows and the break-even cut-off."""
        row = self._table.reindex([self.chosen]).reset_index(drop=True).assign(cutoff=self.cutoff)
        row.insert(0, "n", self._table["approved"].iloc[-1])
        return row.assign(break_even=self.break_even)

    def steps(self) -> pd.DataFrame:
        """The rows of `tidy()` nearest to each tenth of the applicants, and the chosen one."""
        rates = self._table["approval_rate"].to_numpy()
        rows = {int(np.abs(rates[1:] - tenth / 10).argmin()) + 1 for tenth in range(1, 11)}
        return self._table.loc[sorted(rows if self.chosen is None else {*rows, self.chosen})]

    def swaps(self) -> pd.DataFrame:
        """Four rows: those whom both cards approve, only this one (swap in), only the other (swap out), or neither."""
        if self.swapped is None:
            raise ModelkitError("Swap sets need another card. Give it to cutoffs as against=.")
        return self.swapped.table.copy()

    def _summary(self) -> Summary:
        return cutoffs_summary(self)
