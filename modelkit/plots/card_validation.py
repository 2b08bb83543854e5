"""Charts of a card's validation, and of cut-offs."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from modelkit.evaluation.card_validation import CardValidation
from modelkit.evaluation.cutoffs import Cutoffs
from modelkit.plots import marks
from modelkit.plots.charts import Chart, Panel, draws
from modelkit.plots.labels import plain
from modelkit.plots.scorecards import Names, chosen_names, panel_titles, rows_size
from modelkit.plots.style import BLUE, GUIDE, INK, PALETTE, VERMILION
from modelkit.plots.validation import interval_rows, rate_rows, segments_chart, thinned_roc, unit_square


def _colors(validation: CardValidation) -> dict[str, str]:
    """The training rows are grey, unless they are all that there is."""
    new = validation._new_samples or list(validation._samples)
    return {name: PALETTE[new.index(name) % len(PALETTE)] if name in new else GUIDE for name in validation._samples}


@draws(CardValidation, "roc")
def roc(validation: CardValidation) -> Chart:
    def draw(ax: Axes) -> None:
        for (name, color), auc in zip(_colors(validation).items(), validation.samples()["auc"], strict=True):
            curve = thinned_roc(validation.roc(name))
            ax.plot(1 - curve["specificity"], curve["sensitivity"], color=color, label=f"{plain(name, 18)}, {auc:.3f}")
        unit_square(ax, "Goods declined", "Bads declined")
        ax.legend(loc="lower right", title="AUC", alignment="left")

    return Chart("The further a ROC curve lies above the diagonal, the better the ranking.", [Panel("ROC curve", draw)])


@draws(CardValidation, "ks")
def ks(validation: CardValidation, sample: str | None = None) -> Chart:
    curve = validation.roc(sample)
    # A row counts the scores below its cut-off, which are those up to the cut-off of the row before.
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

    title = f"Separation: {plain(sample or validation._main, 22)}"
    return Chart("KS is the widest gap between the scores of bads and of goods.", [Panel(title, draw)])


@draws(CardValidation, "calibration")
def calibration(validation: CardValidation) -> Chart:
    def draw(ax: Axes) -> None:
        for name, color in _colors(validation).items():
            table = validation.tidy(name)
            if color != GUIDE:
                ax.vlines(table["predicted"], table["rate_low"], table["rate_high"], color=color, linewidth=1.1)
            ax.plot(table["predicted"], table["event_rate"], "o", color=color, markersize=4, label=plain(name, 18))
        marks.guide(ax)
        marks.as_percent(ax.xaxis, ax.yaxis)
        ax.set(xlabel="Predicted bad rate", ylabel="Observed bad rate")
        ax.legend(loc="upper left", handletextpad=0)

    caption = "Bad rates by score band, with 95% confidence intervals: true probabilities lie on the diagonal."
    return Chart(caption, [Panel("Calibration", draw)])


@draws(CardValidation, "bands")
def bands(validation: CardValidation, sample: str | None = None) -> Chart:
    table = validation.tidy(sample)
    panel = Panel(
        f"Score bands: {plain(sample or validation._main, 18)}",
        partial(rate_rows, table, validation._band_labels(sample), "Bad rate"),
    )
    return Chart("The bad rate of each band is blue, and its prediction orange.", [panel], rows_size(len(table)))


@draws(CardValidation, "woe")
def woe(validation: CardValidation, x: Names = None, sample: str | None = None) -> Chart:
    """Each variable, or those in `x`."""
    ranked = validation.variables(sample).sort_values("training_iv", ascending=False, kind="stable")
    names, cut = chosen_names(x, ranked["variable"].tolist())
    table = validation.woe(sample).query("count + training_count > 0")
    tables = [table[table["variable"] == name] for name in names]

    def draw(bins: pd.DataFrame, ax: Axes) -> None:
        ax.barh(np.arange(len(bins)), bins["training_woe"], 0.7, color=GUIDE, alpha=0.35, label="In training")
        interval_rows(bins, "woe", "woe", ax)
        marks.guide(ax, x=0)
        marks.few_ticks(ax, 5)
        ax.set(xlabel="WOE")
        marks.label_rows(ax, list(bins["bin"]), 26)

    caption = (
        f"Each bin's WOE in the sample “{sample or validation._main}”, with 95% confidence intervals, over a "
        f"grey bar for that in training. Further right means less risk.{cut}"
    )
    panels = [Panel(title, partial(draw, bins)) for title, bins in zip(panel_titles(names), tables, strict=True)]
    return Chart(caption, panels, rows_size(max(map(len, tables))))


@draws(CardValidation, "segments")
def segments(validation: CardValidation, sample: str | None = None) -> Chart:
    auc = validation.samples().set_index("sample")["auc"][sample or validation._main]
    return segments_chart(validation.segments(sample), auc, validation._by, "bad")


def _along_approvals(cutoffs: Cutoffs, column: str, label: str) -> Callable[[Axes], None]:
    table = cutoffs.tidy()
    # The bad rate of the first few approvals is noise, and would set the scale.
    table = table[table["approval_rate"] >= 0.02] if column == "bad_rate" else table
    table, chosen = table.iloc[marks.thinned(len(table))], cutoffs.glance().iloc[0]

    def draw(ax: Axes) -> None:
        ax.plot(table["approval_rate"], table[column], color=BLUE, label="Observed")
        if column == "bad_rate":
            ax.plot(table["approval_rate"], table["predicted_bad_rate"], color=GUIDE, linewidth=1.1, label="Predicted")
            ax.set_ylim(bottom=0)
            marks.as_percent(ax.yaxis)
        else:
            marks.guide(ax, y=0)
        if not np.isnan(chosen[column]):
            text = cutoffs._cutoff_text(chosen.cutoff)
            text = f"Cut-off {text}" if np.isfinite(chosen.cutoff) else text
            ax.plot(chosen.approval_rate, chosen[column], "o", color=VERMILION, markersize=6, label=text, clip_on=False)
        ax.set(xlabel="Applicants approved", ylabel=label, xlim=(0, 1))
        ax.legend(loc="best")
        marks.as_percent(ax.xaxis)

    return draw


@draws(Cutoffs, "tradeoff")
def tradeoff(cutoffs: Cutoffs) -> Chart:
    panels = [Panel("Bad rate", _along_approvals(cutoffs, "bad_rate", "Bad rate of the approved"))]
    if cutoffs._objective.gain is not None:
        panels.append(Panel("Profit", _along_approvals(cutoffs, "profit_per_applicant", "Profit per applicant")))
    best = "lowest probabilities" if cutoffs._adapter.high_is_risky else "highest scores"
    return Chart(f"What follows as more applicants are approved, the {best} first.", panels)
