"""Charts of a card's validation, and of cut-offs."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from modelkit.evaluation.card_validation import CardValidation
from modelkit.evaluation.cards.cutoff_summaries import cutoff_text
from modelkit.evaluation.cards.summaries import band_labels
from modelkit.evaluation.cutoffs import Cutoffs
from modelkit.plots import marks
from modelkit.plots.charts import Chart, Panel, draws
from modelkit.plots.labels import plain
from modelkit.plots.scorecards import Names, chosen_names, panel_titles, rows_size
from modelkit.plots.style import BLUE, GUIDE, INK, PALETTE, VERMILION
from modelkit.plots.validation import thinned_roc, unit_square
from modelkit.scorecards.card import Scorecard

MOST_SEGMENTS = 30


def _colors(checked: CardValidation) -> dict[str, str]:
    """The training rows are grey, unless they are all that there is."""
    new = checked.new_samples or list(checked.counted)
    return {name: PALETTE[new.index(name) % len(PALETTE)] if name in new else GUIDE for name in checked.counted}


@draws(CardValidation, "roc")
def roc(checked: CardValidation) -> Chart:
    def draw(ax: Axes) -> None:
        for (name, color), auc in zip(_colors(checked).items(), checked.samples()["auc"], strict=True):
            curve = thinned_roc(checked.roc(name))
            ax.plot(1 - curve["specificity"], curve["sensitivity"], color=color, label=f"{plain(name, 18)}, {auc:.3f}")
        unit_square(ax, "Goods declined", "Bads declined")
        ax.legend(loc="lower right", title="AUC", alignment="left")

    return Chart("The further a ROC curve lies above the diagonal, the better the ranking.", [Panel("ROC curve", draw)])


@draws(CardValidation, "ks")
def ks(checked: CardValidation, sample: str | None = None) -> Chart:
    curve = checked.roc(sample)
    # Each row counts the scores below its cut-off: those up to the one before.
    curve = curve.assign(cutoff=curve["cutoff"].shift(), goods=1 - curve["specificity"])[1:]
    widest = curve.loc[(curve["sensitivity"] - curve["goods"]).abs().idxmax()]
    curve = curve.iloc[marks.thinned(len(curve))]

    def draw(ax: Axes) -> None:
        ax.step(curve["cutoff"], curve["sensitivity"], where="post", color=VERMILION, label="Bads")
        ax.step(curve["cutoff"], curve["goods"], where="post", color=BLUE, label="Goods")
        label = f"KS {abs(widest.sensitivity - widest.goods):.3f}"
        ax.vlines(widest.cutoff, widest.goods, widest.sensitivity, color=INK, linewidth=1, label=label)
        ax.set(xlabel="Score", ylabel="Share up to this score")
        ax.legend(loc="best", handlelength=1.2)
        marks.as_percent(ax.yaxis)

    title = f"Separation: {plain(sample or checked.main, 22)}"
    return Chart("KS is the widest gap between the scores of bads and of goods.", [Panel(title, draw)])


@draws(CardValidation, "calibration")
def calibration(checked: CardValidation) -> Chart:
    def draw(ax: Axes) -> None:
        for name, color in _colors(checked).items():
            table = checked.tidy(name)
            if color != GUIDE:
                ax.vlines(table["predicted"], table["rate_low"], table["rate_high"], color=color, linewidth=1.1)
            ax.plot(table["predicted"], table["event_rate"], "o", color=color, markersize=4, label=plain(name, 18))
        marks.guide(ax)
        marks.as_percent(ax.xaxis, ax.yaxis)
        ax.set(xlabel="Predicted bad rate", ylabel="Observed bad rate")
        ax.legend(loc="upper left", handletextpad=0)

    caption = "Bad rates by score band, with 95% limits: true probabilities lie on the diagonal."
    return Chart(caption, [Panel("Calibration", draw)])


def _rates(table: pd.DataFrame, labels: list[str], ax: Axes) -> None:
    places = np.arange(len(table))
    _limits(table, "event_rate", "rate", ax)
    ax.plot(table["predicted"], places, "|", color=VERMILION, markersize=9, markeredgewidth=1.6, label="Predicted")
    ax.set(xlabel="Bad rate", xlim=(0, min(ax.get_xlim()[1], 1.01)))
    marks.as_percent(ax.xaxis)
    marks.few_ticks(ax, 5)
    marks.label_rows(ax, labels, 22)


def _limits(table: pd.DataFrame, middle: str, prefix: str, ax: Axes) -> None:
    places = np.arange(len(table))
    ax.hlines(places, table[f"{prefix}_low"], table[f"{prefix}_high"], color=BLUE, linewidth=1.1)
    ax.plot(table[middle], places, "o", color=BLUE, markersize=4, clip_on=False, label="Observed")


@draws(CardValidation, "bands")
def bands(checked: CardValidation, sample: str | None = None) -> Chart:
    table = checked.tidy(sample)
    panel = Panel(f"Score bands: {plain(sample or checked.main, 18)}", partial(_rates, table, band_labels(table)))
    return Chart("The bad rate of each band is blue, and its prediction orange.", [panel], rows_size(len(table)))


@draws(CardValidation, "woe")
def woe(checked: CardValidation, x: Names = None, sample: str | None = None) -> Chart:
    """Each variable, or those in `x`."""
    ranked = checked.variables(sample).sort_values("training_iv", ascending=False, kind="stable")
    names, cut = chosen_names(x, ranked["variable"].tolist())
    table = checked.woe(sample).query("count + training_count > 0")
    tables = [table[table["variable"] == name] for name in names]

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        ax.barh(np.arange(len(own)), own["training_woe"], 0.7, color=GUIDE, alpha=0.35, label="In training")
        _limits(own, "woe", "woe", ax)
        marks.guide(ax, x=0)
        marks.few_ticks(ax, 5)
        ax.set(xlabel="WOE")
        marks.label_rows(ax, list(own["bin"]), 26)

    caption = (
        f"Each bin's WOE in the sample “{sample or checked.main}”, with 95% limits, over a grey bar for that in "
        f"training. Further right means less risk.{cut}"
    )
    panels = [Panel(title, partial(draw, own)) for title, own in zip(panel_titles(names), tables, strict=True)]
    return Chart(caption, panels, rows_size(max(map(len, tables))))


@draws(CardValidation, "segments")
def segments(checked: CardValidation, sample: str | None = None) -> Chart:
    every = checked.segments(sample)
    table = every.nlargest(MOST_SEGMENTS, "n").sort_index()
    labels = list(map(str, table["segment"]))

    def ranking(ax: Axes) -> None:
        _limits(table, "auc", "auc", ax)
        marks.guide(ax, x=checked.samples().set_index("sample")["auc"][sample or checked.main], label="All rows")
        ax.set(xlabel="AUC")
        marks.few_ticks(ax, 5)
        marks.label_rows(ax, labels, 22)

    caption = (
        f"The groups of {checked.by}, with 95% limits. The dashed line is the AUC of all rows, and orange marks are "
        "the predicted bad rates."
    ) + f" Shown are the largest {len(table)} of {len(every)}." * (len(table) < len(every))
    panels = [Panel("AUC by segment", ranking), Panel("Bad rate by segment", partial(_rates, table, labels))]
    return Chart(caption, panels, rows_size(len(table)))


def _along_approvals(found: Cutoffs, column: str, label: str) -> Callable[[Axes], None]:
    table = found.tidy()
    # The bad rate of the first few approvals is noise, and would set the scale.
    table = table[table["approval_rate"] >= 0.02] if column == "bad_rate" else table
    table, chosen = table.iloc[marks.thinned(len(table))], found.glance().iloc[0]

    def draw(ax: Axes) -> None:
        ax.plot(table["approval_rate"], table[column], color=BLUE, label="Observed")
        if column == "bad_rate":
            ax.plot(table["approval_rate"], table["predicted_bad_rate"], color=GUIDE, linewidth=1.1, label="Predicted")
            ax.set_ylim(bottom=0)
            marks.as_percent(ax.yaxis)
        else:
            marks.guide(ax, y=0)
        if not np.isnan(chosen[column]):
            text = cutoff_text(found, chosen.cutoff)
            text = f"Cut-off {text}" if np.isfinite(chosen.cutoff) else text
            ax.plot(chosen.approval_rate, chosen[column], "o", color=VERMILION, markersize=6, label=text, clip_on=False)
        ax.set(xlabel="Applicants approved", ylabel=label, xlim=(0, 1))
        ax.legend(loc="best")
        marks.as_percent(ax.xaxis)

    return draw


@draws(Cutoffs, "tradeoff")
def tradeoff(found: Cutoffs) -> Chart:
    panels = [Panel("Bad rate", _along_approvals(found, "bad_rate", "Bad rate of the approved"))]
    if found.aim.gain is not None:
        panels.append(Panel("Profit", _along_approvals(found, "profit_per_applicant", "Profit per applicant")))
    best = "highest scores" if isinstance(found.model, Scorecard) else "lowest probabilities"
    return Chart(f"What follows as more applicants are approved, the {best} first.", panels)
