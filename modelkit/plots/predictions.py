"""Charts of what a fit predicts as its inputs vary."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from modelkit.core.errors import ModelkitError
from modelkit.core.wording import quoted_listing
from modelkit.data.columns import Coded, plain_level
from modelkit.evaluation.validate import validate
from modelkit.formulas.expressions import Name
from modelkit.models.effects import GRID_POINTS, effects, input_named, inputs_by_importance
from modelkit.models.families.robust import RobustFit
from modelkit.models.fit import Fit
from modelkit.models.predicted import (
    LOW_WEIGHT,
    exposure_name,
    observed_along,
    observed_name,
    other_offsets,
    predicted_name,
)
from modelkit.plots import marks
from modelkit.plots.charts import HALF, SMALL, WIDE, Chart, Panel, chart_of
from modelkit.plots.labels import distinct_labels, plain
from modelkit.plots.style import BLUE, GUIDE, INK, PALETTE, VERMILION

MOST_EFFECTS = 12
MOST_UNGROUPED = 300
"""Beyond this many rows, counts and costs hide their mean, so they are drawn in groups."""


def has_one_numeric_input(fit: Fit) -> bool:
    """Whether the fit is a line through the data. A column of exposures can be divided out, unlike other offsets."""
    model, inputs = fit._model, fit._model.design.formula.inputs
    exposure, columns = exposure_name(model), set(model.design.formula.offset_columns) - set(inputs)
    if other_offsets(model) or (exposure and (exposure not in columns or not fit.family.is_glm)):
        return False
    return len(inputs) == 1 and not model.design.is_categorical(inputs[0])


def shown_classes(fit: Fit) -> tuple[list[int], str]:
    """The codes of as many classes as there are colours, and a sentence on any that are left out."""
    model = fit._model
    codes = sorted(np.argsort(-model.counts, kind="stable")[: len(PALETTE)].tolist())
    if len(codes) == len(model.counts):
        return codes, ""
    return codes, f" Shown are the {len(codes)} commonest of {len(model.counts)} classes."


def _label_response(ax: Axes, fit: Fit, most: int) -> None:
    if fit.family.kind == "number":
        # A small panel has no room for the name of the exposure, which the caption gives.
        short = f"Rate of {fit.response}" if exposure_name(fit._model) else fit.response
        ax.set_ylabel(plain(name if len(name := observed_name(fit._model)) <= most else short, most))
    else:
        ax.set_ylabel(plain(f"P({fit._model.response if fit.family.kind == 'binary' else fit.response})", most))
    if fit.family.kind != "number" or fit.family.support == "share":
        marks.as_percent(ax.yaxis)


def fitted_line(fit: Fit) -> Chart:
    """The data with the fitted line; with several inputs, the response against the fitted value."""
    model = fit._model
    if not has_one_numeric_input(fit):
        return chart_of(validate(fit), "calibration")
    (name,), exposure = model.design.formula.inputs, exposure_name(model)
    variable, x = model.design.variables[name], np.asarray(model.frame.sample.values[name], dtype=float)
    span = np.linspace(variable.low, variable.high, GRID_POINTS)
    grid = pd.DataFrame({name: variable.restore(span), **({exposure: 1.0} if exposure else {})})
    along, grouped = marks.axis_values(variable, span), fit.family.is_glm and len(x) > MOST_UNGROUPED
    seen = observed_along(model, x, grouped=grouped)
    low = fit.row_weights.to_numpy() < LOW_WEIGHT if isinstance(fit, RobustFit) else np.zeros(0, dtype=bool)
    # With weights, the prediction band depends on the new row's weight.
    for_new_row = fit.family.least_squares and model.weights is None

    def draw(ax: Axes) -> None:
        ax.plot(along, fit.predict(grid), color=BLUE, label="Fit", zorder=3)
        marks.fit_bands(ax, along, partial(fit.predict, grid), for_new_row=for_new_row)
        if seen.sizes is None:
            marks.points(ax, seen.x, seen.y, along=variable, color=INK)
        else:
            marks.sized_points(ax, marks.axis_values(variable, seen.x), seen.y, seen.sizes, color=INK)
        if low.any():
            marks.points(ax, x[low], seen.y[low], along=variable, color=VERMILION)
        ax.set_xlabel(marks.axis_name(variable))
        _label_response(ax, fit, 40)
        marks.few_ticks(ax, 7)
        marks.legend_above(ax)

    subject = f"the {predicted_name(model)}" if fit.family.is_glm or fit.family.estimator else fit.response
    caption = f"The fit of {subject} to {name}. The shaded band is the 95% confidence interval."
    if for_new_row:
        caption += " The dashed lines are the 95% prediction interval, for a single new row."
    if grouped:
        caption += f" Each point pools rows with similar values of {name}."
    if seen.sizes is not None:
        size = exposure or ("trials" if model.weight_kind == "trials" else "weight" if model.weights else "rows")
        caption += f" A point's area is in proportion to its {size}."
    if low.any():
        caption += " Orange rows got less than half of the full weight."
    return Chart(caption + marks.sampling_note(len(seen.x)), [Panel("", draw)], WIDE)


def input_effects(fit: Fit, x: str | Sequence[str] | None = None) -> Chart:
    """A panel for each input, or for those named in `x`, all on one scale."""
    model = fit._model
    names = inputs_by_importance(model) if x is None else [input_named(model, name) for name in np.atleast_1d(x)]
    tables = effects(model, names[:MOST_EFFECTS] if x is None else names, 0.95)
    rare = _rare_values(fit, tables) if x is None else {}
    tables |= {name: tables[name][~rows] for name, rows in rare.items()}
    tables = {name: table for name, table in tables.items() if table.dropna()["value"].nunique() > 1}
    if not tables:
        raise ModelkitError(f"No input can vary on its own in this model: it has {quoted_listing(names) or 'none'}.")
    many_classes, left_out = fit.family.kind == "classes", ""
    if many_classes:
        codes, left_out = shown_classes(fit)
        classes = [model.response.levels[code] for code in codes]
        tables = {name: table[table["outcome"].isin(classes)] for name, table in tables.items()}
    every = pd.concat(tables.values(), ignore_index=True)
    limits = marks.shared_range(every["estimate"], every["lower"], every["upper"])
    panels = [
        Panel(title, partial(_draw_effect, fit, name, tables[name], limits))
        for title, name in zip(distinct_labels(tables, 24), tables, strict=True)
    ]
    subject = {
        "number": f"Predicted {predicted_name(model)}",
        "binary": f"The probability of {model.response}",
        "classes": f"The probability of each class of {fit.response}",
    }[fit.family.kind]
    caption = (
        f"{subject}, with 95% confidence intervals, as {'each input' if len(panels) > 1 else names[0]} varies and any "
        "others stay at their median or commonest level."
    )
    if model.exposure and not (exposure_name(model) and fit.family.is_glm):
        caption += f" Predictions are for one unit of {model.exposure}."
    if len(model.design.formula.offsets) > bool(model.exposure):
        caption += " The offset is held at a typical value."
    if any(table["value"].nunique() == GRID_POINTS for table in tables.values()):
        caption += " Ticks along the foot mark where the data lie."
    if x is None and len(names) > MOST_EFFECTS:
        caption += f" Shown are the {len(panels)} strongest of {len(names):,} inputs."
    if rare:
        caption += " Levels with only a few rows are left out."
    for name, table in tables.items():
        if model.design.is_categorical(name):
            first = table.drop_duplicates("value").reset_index(drop=True)
            caption += marks.level_labels_and_key(name, first["value"][_shown_levels(first)])[1]
    return Chart(caption + left_out, panels, SMALL if len(panels) > 2 and not many_classes else HALF)


def _rare_values(fit: Fit, tables: dict[str, pd.DataFrame]) -> dict[str, pd.Series]:
    """The rows of each input's table that are for rare levels, provided that two others remain."""
    rare_rows = {}
    for factor, levels in fit._model.rare_levels.items():
        name = factor.expression.columns[0]
        levels_are_values = factor.expression.categorizes or isinstance(factor.expression.node, Name)
        if levels_are_values and name in tables and len(factor.levels) - len(levels) > 1:
            spelled = tables[name]["value"].map(lambda value: str(plain_level(value)))
            rare_rows[name] = ~spelled.isin([str(level) for level in factor.levels if level not in levels])
    return rare_rows


def _shown_levels(table: pd.DataFrame) -> pd.Index:
    """All the rows, or those with the lowest and highest estimates."""
    if len(table) <= marks.MOST_LEVELS:
        return table.index
    ordered, half = table.dropna().sort_values("estimate", kind="stable").index, marks.MOST_LEVELS // 2
    return ordered[:half].append(ordered[half:][-half:])


def _draw_effect(fit: Fit, name: str, table: pd.DataFrame, limits: tuple[float, float], ax: Axes) -> None:
    values = fit._model.frame.sample.values[name]
    if table["value"].dtype.kind == "m":
        table = table.assign(value=table["value"] / pd.Timedelta(days=1))
        ax.set_xlabel("Days")
    groups = dict(iter(table.groupby("outcome", sort=False))) if "outcome" in table else {"": table}
    labels = distinct_labels(groups, 14)
    series = [(label, group.reset_index(drop=True)) for label, group in zip(labels, groups.values(), strict=True)]
    first = series[0][1]
    if isinstance(values, Coded) or len(first) != GRID_POINTS:
        rows = _shown_levels(first)
        if len(first) > marks.MOST_LEVELS:
            ax.set_xlabel(f"The extremes of {len(first):,} levels")
        shifts = (np.arange(len(series)) - (len(series) - 1) / 2) * min(0.16, 0.7 / len(series))
        for (label, group), color, shift in zip(series, PALETTE, shifts, strict=False):
            parts = (group[part][rows] for part in ("estimate", "lower", "upper"))
            marks.intervals(ax, np.arange(len(rows)) + shift, *parts, color=color)
            ax.lines[-1].set_label(label)
        marks.label_levels(ax, marks.level_labels_and_key(name, first["value"][rows])[0])
    else:
        for (label, group), color in zip(series, PALETTE, strict=False):
            marks.confidence_band(ax, group["value"], group["lower"], group["upper"], color=color)
            ax.plot(group["value"], group["estimate"], color=color, label=label)
        some = np.sort(values[:: len(values) // 5000 + 1]).astype(float)
        rug = marks.axis_values(fit._model.design.variables[name], some[marks.thinned(len(some), 50)])
        foot = ax.get_xaxis_transform()
        ax.plot(rug, np.full(len(rug), 0.02), "|", color=GUIDE, markeredgewidth=0.6, transform=foot)
        marks.few_ticks(ax)
    if limits[0] < limits[1]:
        margin = 0.08 * (limits[1] - limits[0])
        ax.set_ylim(limits[0] - margin, limits[1] + margin)
    _label_response(ax, fit, 20)
    if len(series) > 1:
        tight = {"borderaxespad": 0.2, "handlelength": 1, "handletextpad": 0.4, "alignment": "left"}
        ax.legend(title=plain(fit.response, 14), loc="upper left", bbox_to_anchor=(1, 1), **tight)
