"""Charts of a card's stability and performance, period by period."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_choice
from modelkit.evaluation.cards.shifts import SCORE
from modelkit.evaluation.monitor import Monitoring
from modelkit.metrics.stability import LARGE, MODERATE, SHIFTED
from modelkit.plots import marks
from modelkit.plots.charts import WIDE, Chart, Panel, draws
from modelkit.plots.labels import distinct_labels
from modelkit.plots.scorecards import LONGEST_NAME, MOST_RANKED, Names, chosen_names, panel_titles, rows_size
from modelkit.plots.style import BLUE, GUIDE, INK, MUTED, VERMILION

MOST_LABELS = 12
MOST_SHARES = 4


def _name_periods(ax: Axes, periods: Sequence[Any]) -> None:
    step = -(-len(periods) // MOST_LABELS)
    marks.label_levels(ax, periods[::step])
    marks.label_ticks(ax.xaxis, range(0, len(periods), step), distinct_labels(periods[::step], 16))
    ax.set_xlim(-0.5, len(periods) - 0.5)


def _ranked(table: pd.DataFrame) -> list[str]:
    """The score, then the variables that moved most."""
    worst = table.groupby("variable", sort=False)["psi"].max()
    return [SCORE, *worst.drop(SCORE).sort_values(ascending=False, kind="stable").index]


@draws(Monitoring, "psi")
def psi(watched: Monitoring) -> Chart:
    """Every variable in every period."""
    table, periods = watched.tidy(), list(watched.parts)
    ranked = _ranked(table)
    names = ranked[:MOST_RANKED]
    by_name = table.assign(shifted=table["shift"].isin(SHIFTED)).set_index("variable").loc[names]
    values, shifted = (by_name[name].to_numpy().reshape(len(names), -1) for name in ("psi", "shifted"))

    def bars(ax: Axes) -> None:
        ax.barh(range(len(names)), values[:, 0], 0.7, color=np.where(shifted[:, 0], VERMILION, BLUE).tolist())
        marks.guide(ax, x=MODERATE)
        marks.guide(ax, x=LARGE)
        ax.set(xlabel="PSI")
        marks.label_rows(ax, names, LONGEST_NAME)

    def grid(ax: Axes) -> None:
        shades = LinearSegmentedColormap.from_list("psi", ["#f7f9fb", "#fbe3b5", "#f0a070"])
        edges = np.arange(len(periods) + 1) - 0.5, np.arange(len(names) + 1) - 0.5
        ax.pcolormesh(*edges, values, cmap=shades, vmin=0, vmax=LARGE, edgecolors="white", linewidth=0.5)
        for (row, column), value in np.ndenumerate(values if len(periods) <= MOST_LABELS else np.empty((0, 0))):
            look: dict[str, Any] = {"color": INK, "weight": "bold"} if shifted[row, column] else {"color": MUTED}
            ax.text(column, row, f"{value:.3f}", ha="center", va="center", fontsize=7, **look)
        _name_periods(ax, periods)
        marks.label_rows(ax, names, LONGEST_NAME)
        ax.spines[:].set_visible(False)

    cut = f" Shown are the {len(names) - 1} variables that moved most." * (len(names) < len(ranked))
    if len(periods) == 1:
        caption = f"The PSI against the training rows. The lines are the customary limits; orange is a shift.{cut}"
        return Chart(caption, [Panel("Stability", bars)], rows_size(len(names), WIDE[0]))
    caption = f"The PSI against the training rows, darkest from {LARGE}."
    caption += " Bold figures are shifts beyond chance." * bool(shifted.any() and len(periods) <= MOST_LABELS)
    return Chart(
        caption + cut, [Panel("Stability", grid)], rows_size(len(names) + 1, min(2.6 + 0.55 * len(periods), 7.6))
    )


@draws(Monitoring, "score")
def score(watched: Monitoring) -> Chart:
    """The score's PSI and its mean, by period."""
    table, periods = watched.periods(), list(watched.parts)

    def index(ax: Axes) -> None:
        ax.plot(table["psi"], "o-", color=BLUE, markersize=4, label="PSI")
        ax.plot(table["limit"], "_-", color=GUIDE, linewidth=1, label="Limit of chance")
        marks.guide(ax, y=MODERATE)
        ax.set(ylabel="PSI", ylim=(0, 1.35 * max(MODERATE, table["psi"].max(), table["limit"].max())))
        ax.legend(loc="upper left", ncols=2)
        _name_periods(ax, periods)

    def points(ax: Axes) -> None:
        ax.bar(table.index, table["points"], 0.7, color=np.where(table["points"] < 0, VERMILION, BLUE).tolist())
        marks.guide(ax, y=0)
        ax.set(ylabel="Points above training")
        _name_periods(ax, periods)

    caption = f"How far the scores have moved from those of training. The dashed line is a PSI of {MODERATE:.2f}."
    return Chart(caption, [Panel("PSI of the score", index), Panel("Mean score", points)])


@draws(Monitoring, "performance")
def performance(watched: Monitoring) -> Chart:
    if not watched.has_outcomes:
        raise ModelkitError(f"This chart needs outcomes, but no row has one in {watched.card.bins._target.code}.")
    table, periods = watched.periods(), list(watched.parts)

    def ranking(ax: Axes) -> None:
        marks.intervals(ax, table.index, table["auc"], table["auc_low"], table["auc_high"])
        marks.guide(ax, y=watched.card.glance()["auc"].item(), label="In training")
        ax.set(ylabel="AUC")
        _name_periods(ax, periods)

    def level(ax: Axes) -> None:
        marks.intervals(ax, table.index, table["event_rate"], table["rate_low"], table["rate_high"])
        ax.plot(table["predicted"], "_-", color=VERMILION, linewidth=1.2, label="Predicted")
        ax.set(ylabel="Bad rate", ylim=(0, None))
        marks.as_percent(ax.yaxis)
        _name_periods(ax, periods)

    caption = "AUC and bad rate, with 95% limits. The dashed line is the training AUC; orange is the predicted rate."
    return Chart(caption, [Panel("Discrimination", ranking), Panel("Calibration", level)])


@draws(Monitoring, "shares")
def shares(watched: Monitoring, x: Names = None, period: Any = None) -> Chart:
    """Where the rows went in one period, by default the last: for `x`, or for what moved most."""
    require_choice("period", period := list(watched.parts)[-1] if period is None else period, watched.parts)
    summary, table = (own[own["period"] == period] for own in (watched.tidy(), watched.bins()))
    names = _ranked(summary)[:MOST_SHARES] if x is None else chosen_names(x, _ranked(summary))[0]
    tables = [table[(table["variable"] == name) & (table["expected"] + table["actual"] > 0)] for name in names]

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        ax.barh(np.arange(len(own)), own["expected"], 0.7, color=GUIDE, alpha=0.35, label="In training")
        ax.plot(own["actual"], np.arange(len(own)), "o", color=BLUE, markersize=4, clip_on=False, label="Monitored")
        ax.set(xlabel="Share of the rows")
        marks.as_percent(ax.xaxis)
        marks.few_ticks(ax, 5)
        marks.label_rows(ax, list(own["bin"]), 26)

    panels = [
        Panel(f"{title}, PSI {own['psi'].sum():.3f}", partial(draw, own))
        for title, own in zip(panel_titles(names), tables, strict=True)
    ]
    caption = (
        f"The share of rows in each bin{f' in {period}' * bool(watched.by)}, over a grey bar for that in training."
    )
    return Chart(caption, panels, rows_size(max(map(len, tables))))
