"""What `monitor` prints."""

from typing import TYPE_CHECKING

from modelkit.core import formatting as fmt
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.evaluation.cards.shifts import SCORE
from modelkit.evaluation.cards.summaries import SHIFTS, THREE, finding_bullets, limits
from modelkit.metrics.stability import SHIFTED

if TYPE_CHECKING:
    from modelkit.evaluation.monitor import Monitoring


def stability_table(watched: "Monitoring") -> Table:
    table = watched.periods()
    columns = [
        Column(watched.by or "Period", table["period"]),
        Column(watched.card.bins._target.heading, table["n"], fmt.weights),
        Column("Mean score", table["mean_score"], fmt.decimals(1)),
        Column("Change", table["points"], fmt.decimals(1)),
        Column("PSI", table["psi"], THREE),
        Column("Shift", table["shift"]),
        Column("Most moved", table["worst_variable"]),
        Column("Its PSI", table["worst_psi"], THREE),
    ]
    return Table("Stability of the score", columns, f"Change: in points, from the training rows. {SHIFTS}")


def variables_table(watched: "Monitoring") -> Table:
    table = watched.tidy().loc[lambda every: every["variable"] != SCORE]
    table = table.assign(real=table["shift"].isin(SHIFTED))
    worst = table.sort_values(["real", "psi"], ascending=False, kind="stable").drop_duplicates("variable")
    several = len(watched.parts) > 1
    columns = [
        Column("Variable", worst["variable"]),
        *[Column(f"Worst {watched.by}", worst["period"])] * several,
        Column("PSI", worst["psi"], THREE),
        Column("Shift", worst["shift"]),
        Column("Points", worst["points"], fmt.decimals(1)),
        Column("Missing", worst["missing"] / worst["n"], fmt.percents),
        Column("Unseen", worst["unseen"] / worst["n"], fmt.percents),
    ]
    footnote = "Points: what the variable's shift adds to the mean score."
    return Table("Stability of the variables", columns, footnote + " tidy() has every period." * several)


def performance_tables(watched: "Monitoring") -> list[Table]:
    table = watched.periods()
    columns = [
        Column(watched.by or "Period", table["period"]),
        Column("Outcomes", table["n_outcomes"], fmt.weights),
        Column("Bad rate", table["event_rate"], fmt.percents),
        Column("Predicted", table["predicted"], fmt.percents),
        Column("Jeffreys p", table["jeffreys_p"], fmt.p_values),
        Column("AUC", table["auc"], THREE),
        Column("95% limits", limits(table, "auc")),
        Column("AUC p", table["auc_drop_p"], fmt.p_values),
    ]
    footnote = "A small Jeffreys p means more bads than predicted; a small AUC p, a lower AUC than in training."
    return [Table("Performance", columns, footnote)] * watched.has_outcomes


def monitoring_facts(watched: "Monitoring") -> Facts:
    row = watched.glance().iloc[0]
    facts = {
        watched.card.bins._target.heading: fmt.short(row.n),
        f"Groups by {watched.by}": str(row.n_periods) * (watched.by is not None),
        "Score PSI": fmt.fixed(row.psi, 3),
        "Change in points": fmt.fixed(row.points, 1),
        "AUC": fmt.fixed(row.auc, 3),
    }
    return Facts([(label, text) for label, text in facts.items() if text])


def monitoring_summary(watched: "Monitoring") -> Summary:
    parts: list[Part] = [monitoring_facts(watched), stability_table(watched), variables_table(watched)]
    parts += [*performance_tables(watched), *finding_bullets(watched.findings())]
    return Summary("Monitoring", watched.card.formula, parts, watched.notes)
