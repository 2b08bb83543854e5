"""What the validation of a card prints."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.summary import Bullets, Column, Part, Summary, Table
from modelkit.evaluation.groups import SIZEABLE, shown_ratios
from modelkit.metrics.stability import LARGE, MODERATE

if TYPE_CHECKING:
    from modelkit.evaluation.card_validation import CardValidation

THREE = fmt.decimals(3)
SHIFTS = (
    f"A shift is moderate from a PSI of {MODERATE:.2f} and large from {LARGE:.2f}, "
    "unless so few rows could give that PSI by chance, in one of so many comparisons."
)


def score_text(score: float) -> str:
    """A score without needless decimals."""
    return fmt.short(round(score, 2), 8)


def limits(table: pd.DataFrame, name: str) -> list[str]:
    pairs = zip(table[f"{name}_low"], table[f"{name}_high"], strict=True)
    return [f"{low:z.3f} to {high:z.3f}" if low < high else "" for low, high in pairs]


def ranking_table(checked: "CardValidation") -> Table:
    table = checked.samples()
    columns = [Column("Sample", table["sample"])]
    for name, label in {"auc": "AUC", "gini": "Gini", "ks": "KS"}.items():
        columns += [Column(label, table[name], THREE), Column("95% limits", limits(table, name))]
    return Table("Discrimination", columns)


def samples_table(checked: "CardValidation") -> Table:
    table = checked.samples()
    columns = [
        Column("Sample", table["sample"]),
        Column(checked.card.bins._target.heading, table["n"], fmt.weights),
        Column("Bads", table["events"], fmt.weights),
        Column("Bad rate", table["event_rate"], fmt.percents),
        Column("Predicted", table["predicted"], fmt.percents),
        Column("Jeffreys p", table["jeffreys_p"], fmt.p_values),
        Column("Brier", table["brier"], fmt.decimals(4)),
        *[Column("Score PSI", table["psi"], THREE)] * bool(table["psi"].notna().any()),
    ]
    return Table("Samples", columns, "A small p means more bads than predicted, and one near 1 means fewer.")


def band_labels(table: pd.DataFrame) -> list[str]:
    pairs = zip(map(score_text, table["lower"]), map(score_text, table["upper"]), strict=True)
    return [low if low == high else f"{low} to {high}" for low, high in pairs]


def bands_table(checked: "CardValidation", sample: str) -> Table:
    table = checked.tidy(sample)
    columns = [
        Column("Scores", band_labels(table)),
        Column(checked.card.bins._target.heading, table["count"], fmt.weights),
        Column("Bads", table["events"], fmt.weights),
        Column("Bad rate", table["event_rate"], fmt.percents),
        Column("Predicted", table["predicted"], fmt.percents),
        Column("Lift", table["lift"], fmt.decimals(2)),
        Column("Bads so far", table["gain"], fmt.percents),
        Column("Binomial p", table["binomial_p"], fmt.p_values),
        Column("Jeffreys p", table["jeffreys_p"], fmt.p_values),
    ]
    footnote = "Lift: the band's bad rate over the overall rate."
    if not np.isnan(p_value := checked.samples().set_index("sample")["hosmer_lemeshow_p"][sample]):
        footnote += f" The Hosmer–Lemeshow test of all the predictions gives {fmt.p_phrase(p_value)}."
    return Table(f"Score bands: {sample}", columns, footnote)


def variables_table(checked: "CardValidation", sample: str) -> Table:
    table = checked.variables(sample)
    columns = [
        Column("Variable", table["variable"]),
        Column("Training IV", table["training_iv"], THREE),
        Column("Achieved IV", table["achieved_iv"], THREE),
        Column("p of the fall", table["iv_drop_p"], fmt.p_values),
        Column("Refitted IV", table["iv"], THREE),
        Column("PSI", table["psi"], THREE),
        Column("Reversals", table["reversals"], fmt.counts),
    ]
    footnote = (
        "Achieved IV: that of the training WOE on these rows. Refitted IV: that of their own WOE, which noise raises. "
        "Reversals: pairs of bins whose order of risk is the opposite of that in training, beyond chance. "
        "Both tests allow for the number of comparisons."
    )
    return Table(f"Variables: {sample}", columns, footnote)


def stability_table(checked: "CardValidation", sample: str) -> Table:
    table = checked.stability(sample)
    columns = [
        Column("Variable", ["The score", *table["variable"][1:]]),
        Column("PSI", table["psi"], THREE),
        Column("Limit of chance", table["limit"], THREE),
        Column("Shift", table["shift"]),
        Column("Points", table["points"], fmt.decimals(1)),
        Column("Unseen", table["unseen"] / table["n"], fmt.percents),
    ]
    return Table(f"Shifts from training: {sample}", columns, f"Points: the change in the mean. {SHIFTS}")


def segments_table(checked: "CardValidation", sample: str) -> Table:
    table = checked.segments(sample)
    columns = [
        Column(str(checked.by), table["segment"]),
        Column(checked.card.bins._target.heading, table["n"], fmt.weights),
        Column("Bad rate", table["event_rate"], fmt.percents),
        Column("Predicted", table["predicted"], fmt.percents),
        Column("AUC", table["auc"], THREE),
        Column("95% limits", limits(table, "auc")),
        Column("Approved", table["approval_rate"], fmt.percents),
        Column("Ratio", shown_ratios(table), THREE),
        Column("p", table["approval_p"], fmt.p_values),
    ]
    footnote = (
        f"Approved: a score of {score_text(checked.cutoff or 0)} or more. "
        "Ratio: the group's approval rate divided by the highest, "
        f"among groups that are not missing and have at least {SIZEABLE:.0%} of the rows. "
        "Its p allows for the number of groups."
    )
    return Table(f"Segments: {sample}", columns, footnote)


def finding_bullets(findings: pd.DataFrame) -> list[Bullets]:
    sentences = [f"{row.severity.capitalize()}: {row.finding}" for row in findings.itertuples()]
    return [Bullets("Open findings", sentences)] * bool(sentences)


def validation_summary(checked: "CardValidation") -> Summary:
    main = checked.main
    parts: list[Part] = [samples_table(checked), ranking_table(checked), bands_table(checked, main)]
    parts += [variables_table(checked, main)] * (main in checked.new_samples)
    parts += [segments_table(checked, name) for name, each in checked.counted.items() if each.parts]
    parts += finding_bullets(checked.findings())
    return Summary("Validation of the scorecard", checked.card.formula, parts, checked.notes)
