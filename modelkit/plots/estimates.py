"""Charts of coefficients, with their limits."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from modelkit.core import formatting as fmt
from modelkit.core.errors import ModelkitError
from modelkit.models.effects import natural_step, step_label
from modelkit.models.families.multinomial import MultinomialFit
from modelkit.models.fit import Fit
from modelkit.models.likelihood_fit import LikelihoodFit
from modelkit.models.rare_levels import thin_columns
from modelkit.models.summaries import column_labels
from modelkit.plots.charts import HALF, WIDE, Chart, Panel, Size, draws
from modelkit.plots.labels import distinct_labels, plain
from modelkit.plots.marks import few_ticks, guide, label_ticks
from modelkit.plots.style import BLUE, GUIDE

MOST_ROWS = 30
MOST_OUTCOMES = 12
LABEL_LENGTH = 30


def _slopes(fit: Fit) -> tuple[pd.DataFrame, str]:
    """The coefficients to show, largest standardized one first, and a sentence on any that are left out."""
    columns = fit.coefficient_columns
    labels = np.array(column_labels(fit.design), dtype=object)[columns]
    table = fit.shown_coefficients.assign(label=labels, column=columns).dropna(subset="std_estimate")
    if table.empty:
        raise ModelkitError("The model has no coefficient to draw besides its intercept.")
    sizes = table["std_estimate"].abs().groupby(table["column"]).max().sort_values(ascending=False, kind="stable")
    thin = thin_columns(fit)[sizes.index]
    sizes = pd.concat([sizes[~thin], sizes[thin]])
    left_out = f" Shown are the {MOST_ROWS} largest of {len(sizes):,}." * (len(sizes) > MOST_ROWS)
    left_out += " Those for or against a level with only a few rows rank last." * bool(thin.any())
    rank = table["column"].map({column: rank for rank, column in enumerate(sizes.index[:MOST_ROWS])})
    return table.loc[rank.dropna().sort_values(kind="stable").index], left_out


def _hollow_note(table: pd.DataFrame, null: str) -> str:
    clear = (table["conf_low"] > 0) | (table["conf_high"] < 0)
    return f" Hollow points cannot be told from {null}." * (not clear.all())


def _by_outcome(
    fit: Fit, table: pd.DataFrame, title: str, caption: str, draw: Callable[[pd.DataFrame, Axes], None]
) -> Chart:
    """One panel; or, for a multinomial logit, one for each outcome, all on one scale."""
    height = forest_size(table["column"].nunique(), table["label"])[1]
    if not isinstance(fit, MultinomialFit):
        return Chart(caption, [Panel(title, partial(draw, table))], (WIDE[0], height))
    short = dict(zip(fit.classes, distinct_labels(fit.classes, 14), strict=True))
    panels = [
        Panel(f"{short[outcome]} against {short[fit.reference]}", partial(draw, own))
        for outcome in fit.compared[:MOST_OUTCOMES]
        if len(own := table[table["outcome"] == outcome])
    ]
    caption += f" Shown are the first {MOST_OUTCOMES} outcomes." * (len(fit.compared) > MOST_OUTCOMES)
    return Chart(caption, panels, (HALF[0], height))


def _on_two_lines(labels: Iterable[str]) -> list[str]:
    """A long label has its term on one line and its level on the next."""
    parts = [label.partition(": ")[::2] if len(label) > LABEL_LENGTH else (label, "") for label in labels]
    terms = distinct_labels((term for term, _ in parts), LABEL_LENGTH)
    members = distinct_labels((member for _, member in parts), LABEL_LENGTH + 6)
    return [f"{term}:\n{member}" if member else term for term, member in zip(terms, members, strict=True)]


def forest(ax: Axes, labels: pd.Series, middle: pd.Series, low: pd.Series, high: pd.Series, *, null: float) -> None:
    """One estimate to a line. Those whose limits include `null` are hollow and grey."""
    rows, clear = np.arange(len(labels)), ((low > null) | (high < null)).to_numpy()
    for chosen, color, fill in [(clear, BLUE, BLUE), (~clear, GUIDE, "white")]:
        ax.hlines(rows[chosen], low[chosen], high[chosen], color=color, linewidth=1.4)
        ax.plot(middle[chosen], rows[chosen], "o", color=color, markerfacecolor=fill, markersize=5)
    guide(ax, x=null)
    label_ticks(ax.yaxis, rows, _on_two_lines(labels))
    ax.set_ylim(len(rows) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def forest_size(rows: int, labels: Iterable[str] = ()) -> Size:
    return WIDE[0], 0.95 + rows * (0.31 if any("\n" in label for label in _on_two_lines(labels)) else 0.21)


@draws(Fit, "coefficients")
def coefficients(fit: Fit) -> Chart:
    table, left_out = _slopes(fit)
    scale = (table["std_estimate"] / table["estimate"]).fillna(0)
    table = table.assign(low=table["conf_low"] * scale, high=table["conf_high"] * scale)
    unit = "Log-odds" if isinstance(fit, LikelihoodFit) else f"SDs of {plain(fit.response, 24)}"

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        ax.update_datalim([(table["low"].min(), 0), (table["high"].max(), 0)])
        forest(ax, own["label"], own["std_estimate"], own["low"], own["high"], null=0)
        ax.set_xlabel(f"{unit} per SD of the input")
        few_ticks(ax, 7)

    caption = "Standardized coefficients with 95% limits, largest first." + _hollow_note(table, "zero")
    return _by_outcome(fit, table, "Standardized coefficients", caption + left_out, draw)


@draws(LikelihoodFit, "odds_ratios")
def odds_ratios(fit: LikelihoodFit) -> Chart:
    table, left_out = _slopes(fit)
    table = table.sort_index()
    steps = pd.Series([natural_step(fit, column) for column in table["column"]], table.index)
    labels = table["label"] + [step_label(step) for step in steps]
    ratio, low, high = (np.exp((table[name] * steps).clip(-28, 28)) for name in ("estimate", "conf_low", "conf_high"))

    def draw(own: pd.DataFrame, ax: Axes) -> None:
        ax.set_xscale("log")
        ax.update_datalim([(low.min(), 0), (high.max(), 0)])
        forest(ax, *(each[own.index] for each in (labels, ratio, low, high)), null=1)
        span = max(high.max(), 1) / min(low.min(), 1)
        wide = LogLocator(subs=(1, 2, 5) if span < 50 else (1, 3)) if span < 1000 else LogLocator(numticks=6)
        ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]) if span < 6 else wide)
        ax.xaxis.set_minor_locator(NullLocator())
        ax.xaxis.set_major_formatter(
            FuncFormatter(lambda value, _: f"{value:g}" if value > 1e5 else fmt.short(value, 6))
        )
        ax.set_xlabel("Odds ratio (log scale)")

    caption = (
        f"Odds ratios for {fit.odds_of()} with 95% limits, per unit of a number (or the step in brackets), "
        f"or against a factor's reference level.{_hollow_note(table, '1')}"
    )
    return _by_outcome(fit, table, "Odds ratios", caption + left_out, draw)
