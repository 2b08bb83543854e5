"""Charts of coefficients, with their limits."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from modelkit.core import formatting as fmt
from modelkit.core.errors import ModelkitError
from modelkit.models.effects import natural_step, step_label
from modelkit.models.fit import Fit
from modelkit.models.logistic import LogisticFit
from modelkit.models.summaries import column_labels
from modelkit.plots.charts import WIDE, Chart, Panel, Size, draws
from modelkit.plots.marks import few_ticks, guide
from modelkit.plots.style import BLUE, GUIDE, plain

MOST_ROWS = 30
LABEL_LENGTH = 30


def _slopes(fit: Fit) -> tuple[pd.DataFrame, str]:
    """The coefficients to show, largest standardized one first, and a sentence on any that are left out."""
    table = fit.shown_coefficients.assign(label=column_labels(fit.design)).dropna(subset="std_estimate")
    if table.empty:
        raise ModelkitError("The model has no coefficient to draw besides its intercept.")
    table = table.sort_values("std_estimate", key=np.abs, ascending=False, kind="stable")
    left_out = f" Shown are the {MOST_ROWS} largest of {len(table):,}." * (len(table) > MOST_ROWS)
    return table[:MOST_ROWS], left_out


def _on_two_lines(label: str) -> str:
    """Cutting a long label short could remove just the part that tells it from its neighbours."""
    term, _, member = label.partition(": ")
    if len(label) <= LABEL_LENGTH or not member:
        return plain(label, LABEL_LENGTH)
    levels = member.split(" × ")
    room = max((LABEL_LENGTH + 6) // len(levels), 8)
    return f"{plain(term, LABEL_LENGTH)}:\n{' × '.join(plain(each, room) for each in levels)}"


def forest(ax: Axes, labels: pd.Series, middle: pd.Series, low: pd.Series, high: pd.Series, *, null: float) -> None:
    """One estimate to a line. Those whose limits include `null` are hollow and grey."""
    rows, clear = np.arange(len(labels)), ((low > null) | (high < null)).to_numpy()
    for chosen, color, fill in [(clear, BLUE, BLUE), (~clear, GUIDE, "white")]:
        ax.hlines(rows[chosen], low[chosen], high[chosen], color=color, linewidth=1.4)
        ax.plot(middle[chosen], rows[chosen], "o", color=color, markerfacecolor=fill, markersize=5)
    guide(ax, x=null)
    ax.set_yticks(rows, [_on_two_lines(label) for label in labels])
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def forest_size(rows: int, labels: Iterable[str] = ()) -> Size:
    return WIDE[0], 0.95 + rows * (0.31 if any("\n" in _on_two_lines(label) for label in labels) else 0.21)


@draws(Fit, "coefficients")
def coefficients(fit: Fit) -> Chart:
    table, left_out = _slopes(fit)
    scale = (table["std_estimate"] / table["estimate"]).fillna(0)
    unit = "Log-odds" if isinstance(fit, LogisticFit) else f"SDs of {plain(fit.response, 24)}"

    def draw(ax: Axes) -> None:
        forest(
            ax,
            table["label"],
            table["std_estimate"],
            table["conf_low"] * scale,
            table["conf_high"] * scale,
            null=0,
        )
        ax.set_xlabel(f"{unit} per SD of the input")
        few_ticks(ax, 7)

    caption = "Standardized coefficients with 95% limits, largest first. Hollow points cannot be told from zero."
    return Chart(
        caption + left_out, [Panel("Standardized coefficients", draw)], forest_size(len(table), table["label"])
    )


@draws(LogisticFit, "odds_ratios")
def odds_ratios(fit: LogisticFit) -> Chart:
    table, left_out = _slopes(fit)
    table = table.sort_index()
    steps = pd.Series([natural_step(fit, column) for column in table.index], table.index)
    labels = table["label"] + [step_label(step) for step in steps]
    ratio, low, high = (np.exp((table[name] * steps).clip(-28, 28)) for name in ("estimate", "conf_low", "conf_high"))

    def draw(ax: Axes) -> None:
        ax.set_xscale("log")
        forest(ax, labels, ratio, low, high, null=1)
        span = max(high.max(), 1) / min(low.min(), 1)
        wide = LogLocator(subs=(1, 2, 5)) if span < 500 else LogLocator(numticks=6)
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]) if span < 6 else wide)
        ax.xaxis.set_minor_locator(NullLocator())
        ax.xaxis.set_major_formatter(
            FuncFormatter(lambda value, _: f"{value:g}" if value > 1e5 else fmt.short(value, 6))
        )
        ax.set_xlabel("Odds ratio (log scale)")

    caption = (
        f"Odds ratios for {fit.outcomes} with 95% limits, per unit of a number (or the step in brackets), "
        "or against a factor's reference level. Hollow points cannot be told from 1."
    )
    return Chart(caption + left_out, [Panel("Odds ratios", draw)], forest_size(len(table), table["label"]))
