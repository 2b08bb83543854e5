"""What `cutoffs` prints."""

import math
from typing import TYPE_CHECKING

from modelkit.core import formatting as fmt
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.evaluation.cards.summaries import score_text
from modelkit.scorecards.card import Scorecard

if TYPE_CHECKING:
    from modelkit.evaluation.cutoffs import Cutoffs


def cutoff_text(found: "Cutoffs", value: float) -> str:
    if math.isinf(value):
        return "Approve none"
    return score_text(value) if isinstance(found.model, Scorecard) else fmt.fixed(value, 4)


def aim_sentence(found: "Cutoffs") -> str:
    """Why the cut-off is the one that it is."""
    gain, loss, approval_rate, bad_rate, cutoff = found.aim
    if found.chosen is None:
        return "To choose a cut-off, give gain= and loss=, approval_rate= or bad_rate=."
    targets = [f"approves at least {fmt.percent(approval_rate)}"] if approval_rate is not None else []
    targets += [f"keeps the bad rate at or below {fmt.percent(bad_rate)}"] if bad_rate is not None else []
    meets = " and ".join(targets)
    if gain is None or loss is None:
        extreme = "strictest" if bad_rate is None else "most lenient"
        return "The cut-off was given." if cutoff is not None else f"This is the {extreme} cut-off that {meets}."
    chosen = "The cut-off was given" if cutoff is not None else "This is the most profitable cut-off on these rows"
    return (
        f"{chosen}{f' that {meets}' * bool(meets)}. A good earns {fmt.short(gain)} and a bad costs {fmt.short(loss)}, "
        f"so by the model's own probabilities an applicant breaks even at "
        f"{cutoff_text(found, round(found.break_even, 1 if isinstance(found.model, Scorecard) else 4))}."
    )


def _heading(found: "Cutoffs") -> str:
    if isinstance(found.model, Scorecard):
        return found.model.bins._target.heading
    return "Rows" if found.model.weights is None else "Weighted rows"


def cutoff_facts(found: "Cutoffs") -> Facts:
    row = found.glance().iloc[0]
    facts = {
        _heading(found): fmt.short(row.n),
        "Cut-off": cutoff_text(found, row.cutoff),
        "Approved": fmt.percent(row.approval_rate),
        "Bad rate of approved": fmt.percent(row.bad_rate),
        "Profit per applicant": fmt.number(row.profit_per_applicant, 3),
    }
    return Facts([(label, text) for label, text in facts.items() if text])


def steps_table(found: "Cutoffs") -> Table:
    table = found.steps()
    values = [found.cutoff if row == found.chosen else value for row, value in table["cutoff"].items()]
    columns = [
        Column("Cut-off", [cutoff_text(found, value) for value in values]),
        Column("Approved", table["approved"], fmt.counts),
        Column("Share", table["approval_rate"], fmt.percents),
        Column("Bads", table["bads"], fmt.counts),
        Column("Bad rate", table["bad_rate"], fmt.percents),
        Column("Predicted", table["predicted_bad_rate"], fmt.percents),
        Column("Bad rate of declined", table["declined_bad_rate"], fmt.percents),
        *[Column("Profit", table["profit"], fmt.counts)] * (found.aim.gain is not None),
    ]
    rule = "A score at or above" if isinstance(found.model, Scorecard) else "A probability at or below"
    return Table("Cut-offs, by tenths of the applicants", columns, f"{rule} the cut-off is approved.")


def swap_tables(found: "Cutoffs") -> list[Table]:
    if found.swapped is None:
        return []
    table = found.swapped.table
    columns = [
        Column("Approved by", ["Both", "This card only (swap in)", "The other only (swap out)", "Neither"]),
        Column(_heading(found), table["count"], fmt.counts),
        Column("Share", table["share"], fmt.percents),
        Column("Bads", table["bads"], fmt.counts),
        Column("Bad rate", table["bad_rate"], fmt.percents),
    ]
    return [Table("Swap sets", columns, f"The other card's cut-off: {cutoff_text(found, found.swapped.cutoff)}.")]


def cutoffs_summary(found: "Cutoffs") -> Summary:
    parts: list[Part] = [cutoff_facts(found), aim_sentence(found), steps_table(found), *swap_tables(found)]
    return Summary("Cut-offs", found.model.formula, parts, found.notes)
