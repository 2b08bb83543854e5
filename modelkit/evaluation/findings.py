"""What a validator would want answered before signing, by fixed rules on the tables of a validation or a monitoring."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pandas as pd

from modelkit.core.notes import Note, Template
from modelkit.evaluation.counts import CountedSample, Vocabulary
from modelkit.evaluation.samples import labelled
from modelkit.metrics.stability import SHIFTED

ALPHA = 0.05
# With many rows every difference is significant, so a finding also needs some size: for medium severity, and for high.
AUC_DROPS = (0.02, 0.05)
RATE_GAPS = (0.10, 0.25)
FEW_EVENTS = 100
MANY_LEFT_OUT = 0.1
SEVERITIES = ("high", "medium", "low")

NO_NEW_SAMPLE = Template("no_new_sample", "The {model} was measured only on the rows that it was built on.")
AUC_DROP = Template("auc_drop", "The AUC falls to {auc:.3f} from {training_auc:.3f} in training ({p_value:p}).")
AUC_AT_CHANCE = Template("auc_at_chance", "The {model} cannot be shown to rank better than chance.")
RATE_GAP = Template("rate_gap", "The {event} rate is {rate:percent} where the {model} predicts {predicted:percent}.")
BANDS_MISCALIBRATED = Template(
    "bands_miscalibrated", "The {event} rates by band differ from the predictions (Hosmer–Lemeshow {p_value:p})."
)
FEW_EVENTS_TO_TEST = Template(
    "few_events_to_test",
    "There are only {count:short} {event}s to test on.",
    one="There is only 1 {event} to test on.",
)
MANY_WITHOUT_OUTCOME = Template(
    "many_without_outcome",
    "{share:percent} of the rows lack an outcome or a weight. Every figure leaves them out; use monitor to see whether "
    "they differ.",
)
SEGMENT_RATE_GAP = Template("segment_rate_gap", "The {event} rate misses its prediction where {by} is {segments:or}.")
PERIOD_RATE_GAP = Template("period_rate_gap", "The {event} rate is well {side} its prediction in {periods:and.6}.")
UNSEEN_SHARE = Template(
    "unseen_share", "{share:percent} of the rows have a value of {inputs:or} that training never had."
)

_WITH_POINTS, _PLAIN = {"shifts": "{} (PSI {:.3f}, {:+z.1f} points)"}, {"shifts": "{} (PSI {:.3f})"}
_EVERYWHERE = "There is a shift in {shifts:and.1000}."
_IN_PERIOD = "There is a shift in {shifts:and.1000} where {by} is {periods:or.4}."
_IN_PERIODS = _IN_PERIOD + " The figures are those of the largest shift."
SHIFT = Template("shift", _EVERYWHERE, each=_PLAIN)
SHIFT_IN_PERIODS = Template("shift_in_periods", _IN_PERIODS, one=_IN_PERIOD, each=_PLAIN)
POINTS_SHIFT = Template("points_shift", _EVERYWHERE, each=_WITH_POINTS)
POINTS_SHIFT_IN_PERIODS = Template("points_shift_in_periods", _IN_PERIODS, one=_IN_PERIOD, each=_WITH_POINTS)


class Finding(NamedTuple):
    severity: str
    area: str
    finding: Note

    def about(self, sample: str) -> "Finding":
        return self._replace(finding=labelled(self.finding, sample))


def findings_table(findings: Iterable[Finding]) -> pd.DataFrame:
    """The most severe first. The last column holds the notes themselves, with their codes and values."""
    ranked = sorted(dict.fromkeys(findings), key=lambda each: SEVERITIES.index(each.severity))
    return pd.DataFrame(ranked, columns=Finding._fields, dtype=object).astype({"severity": "str", "area": "str"})


def performance_findings(row: Any, words: Vocabulary) -> Iterator[Finding]:
    """From one row of `measures.measures`."""
    if row.auc_drop_p < ALPHA and -row.auc_change >= AUC_DROPS[0]:
        note = AUC_DROP(auc=row.auc, training_auc=row.auc - row.auc_change, p_value=row.auc_drop_p)
        yield Finding(gap_severity(-row.auc_change, AUC_DROPS), "Discrimination", note)
    if row.auc_low <= 0.5:
        yield Finding("high", "Discrimination", AUC_AT_CHANCE(model=words.model))
    if (gap := _rate_gap(row)) >= RATE_GAPS[0]:
        note = RATE_GAP(event=words.event, model=words.model, rate=row.event_rate, predicted=row.predicted)
        yield Finding(gap_severity(gap), "Calibration", note)
    elif row.hosmer_lemeshow_p < ALPHA:
        yield Finding("low", "Calibration", BANDS_MISCALIBRATED(event=words.event, p_value=row.hosmer_lemeshow_p))


def new_sample_findings(row: Any, sample: CountedSample, words: Vocabulary) -> Iterator[Finding]:
    """`performance_findings`, and whether the sample has enough outcomes to judge by."""
    yield from performance_findings(row, words)
    if row.events < FEW_EVENTS:
        yield Finding("low", "Data", FEW_EVENTS_TO_TEST(count=row.events, event=words.event))
    yield from left_out_findings(sample.left_out)


def left_out_findings(share: float) -> Iterator[Finding]:
    if share >= MANY_LEFT_OUT:
        yield Finding("medium", "Data", MANY_WITHOUT_OUTCOME(share=share))


def segment_findings(segments: pd.DataFrame, by: str | None, words: Vocabulary) -> Iterator[Finding]:
    if off := [row.segment for row in segments.itertuples() if _rate_gap(row, len(segments)) >= RATE_GAPS[0]]:
        yield Finding("medium", "Segments", SEGMENT_RATE_GAP(event=words.event, by=by, segments=off))


def period_findings(periods: pd.DataFrame, words: Vocabulary) -> Iterator[Finding]:
    off = [row for row in periods.itertuples() if _rate_gap(row, len(periods)) >= RATE_GAPS[0]]
    above, below = (
        [row for row in off if row.event_rate > row.predicted],
        [row for row in off if row.event_rate < row.predicted],
    )
    for side, rows in (("above", above), ("below", below)):
        if rows:
            note = PERIOD_RATE_GAP(event=words.event, side=side, periods=[row.period for row in rows])
            yield Finding(gap_severity(max(map(_rate_gap, rows))), "Calibration", note)


def gap_severity(size: float, limits: tuple[float, float] = RATE_GAPS) -> str:
    return "high" if size >= limits[1] else "medium"


def _rate_gap(row: Any, tests: int = 1) -> float:
    """By what share the event rate misses its prediction, if that is beyond chance in any of so many `tests`."""
    # Test only the side that was observed: where hardly an event is expected, Jeffreys' p is small even with none.
    p_value = row.jeffreys_p if row.event_rate > row.predicted else 1 - row.jeffreys_p
    return float(abs(row.event_rate / row.predicted - 1)) if p_value < ALPHA / 2 / tests else 0.0


def shown_name(variable: Any, words: Vocabulary) -> str:
    """A `variable` of a table of shifts, as a sentence names it."""
    return f"the {words.score}" if variable == words.score_name else str(variable)


def unseen_findings(shifts: pd.DataFrame, words: Vocabulary) -> Iterator[Finding]:
    totals, score = shifts.groupby("variable", sort=False)[["unseen", "n"]].sum(), words.score_name
    if share := totals["unseen"][score] / totals["n"][score]:
        note = UNSEEN_SHARE(share=share, inputs=totals.index[totals["unseen"] > 0].drop(score).tolist())
        yield Finding("medium" if share >= 0.01 else "low", "Data", note)


def shift_findings(shifts: pd.DataFrame, by: str | None, words: Vocabulary, negligible: float) -> Iterator[Finding]:
    """The largest shift first: in points if there are any, or else in PSI. `by` is None for a single period.

    Inputs that shift in the same periods, and as severely, share a finding. One that moves the score by fewer points
    than `negligible` ranks a step lower.
    """
    shifts = shifts[shifts["shift"].isin(SHIFTED)]
    ranked = shifts.sort_values("points" if "points" in shifts else "psi", key=abs, ascending=False, kind="stable")
    shared: dict[tuple[str, tuple[Any, ...], bool, bool], list[tuple[Any, ...]]] = {}
    for row in ranked.drop_duplicates("variable").to_dict("records"):
        periods, is_score = shifts[shifts["variable"] == row["variable"]], row["variable"] == words.score_name
        has_points = pd.notna(row.get("points"))
        minor = has_points and not is_score and abs(row["points"]) < negligible
        severity = SEVERITIES[int(minor) + (0 if (periods["shift"] == "large").any() else 1)]
        figures = (row["psi"], row["points"]) if has_points else (row["psi"],)
        key = severity, tuple(periods["period"]), is_score, has_points
        shared.setdefault(key, []).append((shown_name(row["variable"], words), *figures))
    for (severity, where, _, has_points), items in shared.items():
        if by is None:
            note = (POINTS_SHIFT if has_points else SHIFT)(shifts=items)
        else:
            template = POINTS_SHIFT_IN_PERIODS if has_points else SHIFT_IN_PERIODS
            note = template(shifts=items, by=by, periods=where, count=len(where))
        yield Finding(severity, "Stability", note)
