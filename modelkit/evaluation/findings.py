"""What a validator would want answered before signing, by fixed rules."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.wording import agreeing, counted, listing
from modelkit.evaluation.cards.shifts import SCORE
from modelkit.evaluation.groups import FOUR_FIFTHS, shown_ratios
from modelkit.metrics.stability import SHIFTED
from modelkit.scorecards.card import Scorecard

if TYPE_CHECKING:
    from modelkit.evaluation.card_validation import CardValidation
    from modelkit.evaluation.monitor import Monitoring

ALPHA = 0.05
# With many rows every difference is significant, so it must also be of some size: medium, and high.
AUC_DROPS = (0.02, 0.05)
RATE_GAPS = (0.10, 0.25)
TELLING_SHIFT = 0.25
"""The change in mean points, as a share of the PDO, from which a variable's shift matters to the score."""
FEW_BADS = 100
MANY_LEFT_OUT = 0.1
BADS_PER_VARIABLE = 20
HIGH_VIF = 5
LOST_POWER = 0.5
"""The share of its training IV under which a variable has lost its power."""
SEVERITIES = ("high", "medium", "low")


class Finding(NamedTuple):
    severity: str
    area: str
    finding: str


def findings_table(findings: Iterable[Finding]) -> pd.DataFrame:
    """The most severe first."""
    ranked = sorted(dict.fromkeys(findings), key=lambda each: SEVERITIES.index(each.severity))
    return pd.DataFrame(ranked, columns=Finding._fields)


def card_findings(card: Scorecard) -> Iterator[Finding]:
    for name in card.variables:
        if flag := card.bins._candidates[name].flag:
            yield Finding("high" if flag.word == "leak" else "medium", "Data", f"{name}: {flag.reason}")
    if wrong := [each.term for each in card._terms[1:] if each.estimate > 0]:
        yield Finding("high", "Model", f"In {listing(wrong)}, riskier bins earn more points.")
    if tied := [each.term for each in card._terms[1:] if each.vif > HIGH_VIF]:
        yield Finding("medium", "Model", f"The VIF of {listing(tied)} is above {HIGH_VIF}, so the points are unstable.")
    if weak := [each.term for each in card._terms[1:] if each.p_value > ALPHA]:
        yield Finding("low", "Model", f"{listing(weak)} {agreeing(len(weak), 'is', 'are')} not significant at 5%.")
    if (ratio := card.bins._totals.events / len(card.variables)) < BADS_PER_VARIABLE:
        yield Finding("medium", "Data", f"Training had only {counted(int(ratio), 'bad')} for each variable.")
    if silent := list(dict.fromkeys(edit.variable for edit in card.bins._edits if not edit.why)):
        yield Finding("low", "Bins", f"No reason is recorded for a manual edit of {listing(silent)}.")
    if kept := card._options.keep:
        yield Finding("low", "Model", f"Selection was overruled: keep= forces in {listing(kept, most=len(kept))}.")
    if card._inferred:
        yield Finding("medium", "Data", "The card rests in part on outcomes that were inferred for rejects.")


def validation_findings(checked: "CardValidation") -> Iterator[Finding]:
    if not checked.new_samples:
        yield Finding("high", "Discrimination", "The card was measured only on the rows that it was built on.")
    for row in checked.samples().itertuples():
        name = str(row.sample)
        if checked.counted[name].parts:
            yield from _segments(checked, name)
        if name not in checked.new_samples:
            continue
        yield from _performance(row, f"In the sample “{name}”")
        if row.events < FEW_BADS:
            yield Finding("low", "Data", f"The sample “{name}” has only {counted(row.events, 'bad')} to test on.")
        if (share := checked.counted[name].left_out) >= MANY_LEFT_OUT:
            text = (
                f"In the sample “{name}”, {fmt.percent(share)} of the rows lack an outcome or a weight. Every figure "
                "leaves them out, stability too; use monitor to see whether they differ."
            )
            yield Finding("medium", "Data", text)
        yield from _variables(checked, name)
        shifts = checked.stability(name)
        for each in shifts[shifts["shift"].isin(SHIFTED)].itertuples():
            text = f"In the sample “{name}”, {_named(each.variable)} has shifted: its PSI is {each.psi:.3f}."
            yield Finding("high" if each.shift == "large" else "medium", "Stability", text)
        yield from _unseen(shifts, f"in the sample “{name}”")


def _variables(checked: "CardValidation", name: str) -> Iterator[Finding]:
    table, where = checked.variables(name), f"In the sample “{name}”"
    for variable, pairs in checked.reversals(name).groupby("variable", sort=False):
        row = pairs.iloc[0]
        rates = f"{fmt.percent(row.event_rate)} against {fmt.percent(row.other_event_rate)}"
        text = (
            f"{where}, bins of {variable} change places in risk: “{row.bin}” was safer than “{row.other_bin}” in "
            f"training, but has a bad rate of {rates}."
        )
        yield Finding("medium", "Bins", text + f" That is the clearest of {len(pairs)} pairs." * (len(pairs) > 1))
    lost = table[(table["iv_drop_p"] < ALPHA) & (table["achieved_iv"] < LOST_POWER * table["training_iv"])]
    for each in lost.itertuples():
        text = f"{where}, {each.variable} has lost power: its training WOE achieves an IV of {each.achieved_iv:z.3f}"
        yield Finding("medium", "Bins", f"{text}, against {each.training_iv:.3f} in training.")


def _named(variable: Any) -> str:
    return "the score" if variable == SCORE else str(variable)


def _severity(size: float, limits: tuple[float, float]) -> str:
    return "high" if size >= limits[1] else "medium"


def _rate_gap(row: Any, tests: int = 1) -> float:
    """By what share the bad rate misses its prediction, if that is beyond chance in any of so many `tests`."""
    # Where hardly a bad is expected, Jeffreys' p is small even if there is none.
    beyond = (row.jeffreys_p if row.event_rate > row.predicted else 1 - row.jeffreys_p) < ALPHA / 2 / tests
    return float(abs(row.event_rate / row.predicted - 1)) if beyond else 0.0


def _performance(row: Any, where: str) -> Iterator[Finding]:
    if row.auc_drop_p < ALPHA and -row.auc_change >= AUC_DROPS[0]:
        text = f"{where}, the AUC falls to {row.auc:.3f} from {row.auc - row.auc_change:.3f} in training"
        yield Finding(
            _severity(-row.auc_change, AUC_DROPS), "Discrimination", f"{text} ({fmt.p_phrase(row.auc_drop_p)})."
        )
    if row.auc_low <= 0.5:
        yield Finding("high", "Discrimination", f"{where}, the card cannot be shown to rank better than chance.")
    if (gap := _rate_gap(row)) >= RATE_GAPS[0]:
        rates = f"{fmt.percent(row.event_rate)} are bad where the card predicts {fmt.percent(row.predicted)}"
        yield Finding(_severity(gap, RATE_GAPS), "Calibration", f"{where}, {rates}.")
    elif row.hosmer_lemeshow_p < ALPHA:
        text = f"{where}, bad rates by band stray from the predictions"
        yield Finding("low", "Calibration", f"{text} (Hosmer–Lemeshow {fmt.p_phrase(row.hosmer_lemeshow_p)}).")


def _segments(checked: "CardValidation", name: str) -> Iterator[Finding]:
    table, where = checked.segments(name), f"In the sample “{name}”"
    low = table[(table["approval_ratio"] < FOUR_FIFTHS) & (table["approval_p"] < ALPHA)].sort_values("approval_ratio")
    if len(low):
        unit, figures = checked.card.bins._target.unit, zip(low["segment"], shown_ratios(low), low["n"], strict=True)
        groups = listing((f"{own} (ratio {ratio:.3f}, {counted(n, unit)})" for own, ratio, n in figures), last="or")
        best = next(table[table["approval_ratio"] == 1].nlargest(1, "n").itertuples())
        highest = f"The highest is that of {best.segment}: {fmt.percent(best.approval_rate)} of {counted(best.n, unit)}"
        text = f"{where}, at a cut-off of {fmt.short(checked.cutoff or 0, 6)}, the approval rate is under four fifths"
        yield Finding("medium", "Segments", f"{text} of the highest where {checked.by} is {groups}. {highest}.")
    if off := [row.segment for row in table.itertuples() if _rate_gap(row, len(table)) >= RATE_GAPS[0]]:
        text = f"{where}, the bad rate misses its prediction where {checked.by} is {listing(off, last='or')}."
        yield Finding("medium", "Segments", text)


def _unseen(shifts: pd.DataFrame, where: str) -> Iterator[Finding]:
    totals = shifts.groupby("variable", sort=False)[["unseen", "n"]].sum()
    if share := totals["unseen"][SCORE] / totals["n"][SCORE]:
        names = listing(totals.index[totals["unseen"] > 0].drop(SCORE))
        text = f"{fmt.percent(share)} of the rows {where} have a value of {names} that training never had."
        yield Finding("medium" if share >= 0.01 else "low", "Data", text)


def _shifts(watched: "Monitoring") -> Iterator[Finding]:
    """The largest effect first. Variables that shift in the same groups, and as gravely, share a finding."""
    table, found = watched.tidy(), dict[tuple[str, str, bool], list[str]]()
    table = table[table["shift"].isin(SHIFTED)]
    ranked = table.sort_values("points", key=abs, ascending=False, kind="stable").drop_duplicates("variable")
    for row in ranked.to_dict("records"):
        own, score = table[table["variable"] == row["variable"]], row["variable"] == SCORE
        matters = score or not abs(row["points"]) < TELLING_SHIFT * watched.card.scaling.pdo
        severity = SEVERITIES[2 - matters - (own["shift"] == "large").any()]
        where = f" where {watched.by} is {listing(own['period'], most=4, last='or')}" * (len(watched.parts) > 1)
        effect = "" if np.isnan(row["points"]) else f", {row['points']:+z.1f} points"
        text = f"{_named(row['variable'])} (PSI {row['psi']:.3f}{effect})"
        found.setdefault((severity, where, score), []).append(text)
    for (severity, where, _), texts in found.items():
        yield Finding(severity, "Stability", f"There is a shift in {listing(texts, most=len(texts))}{where}.")


def monitoring_findings(watched: "Monitoring") -> Iterator[Finding]:
    table, periods = watched.tidy(), watched.periods()
    several = len(periods) > 1
    yield from _shifts(watched)
    yield from _unseen(table, "monitored")
    if not watched.has_outcomes:
        return
    yield from _performance(watched.glance().iloc[0], "In the rows monitored")
    off = [row for row in periods.itertuples() if several and _rate_gap(row, len(periods)) >= RATE_GAPS[0]]
    for side, rows in {
        "above": [row for row in off if row.event_rate > row.predicted],
        "below": [row for row in off if row.event_rate < row.predicted],
    }.items():
        if rows:
            text = f"The bad rate is well {side} its prediction in {listing((row.period for row in rows), most=6)}."
            yield Finding(_severity(max(map(_rate_gap, rows)), RATE_GAPS), "Calibration", text)
