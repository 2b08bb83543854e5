"""Charts of multinomial and ordinal logits, and of their validation."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from modelkit.core import formatting as fmt
from modelkit.core.errors import ModelkitError
from modelkit.evaluation.class_validation import MOST_PRINTED_CLASSES, ClassValidation
from modelkit.evaluation.validate import validate
from modelkit.models.likelihood_fit import ClassFit
from modelkit.plots import marks
from modelkit.plots.charts import HALF, SMALL, Chart, Panel, draws
from modelkit.plots.labels import distinct_labels, plain
from modelkit.plots.predictions import shown_classes
from modelkit.plots.style import BLUE, INK
from modelkit.plots.validation import calibration_panel, which_rows


@draws(ClassValidation, "confusion")
def confusion(checked: ClassValidation) -> Chart:
    counts = checked.confusion().to_numpy()
    if len(counts) > MOST_PRINTED_CLASSES:
        raise ModelkitError(f"A confusion chart holds {MOST_PRINTED_CLASSES} classes. For more, use confusion().")
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    edges, shades = np.arange(len(counts) + 1) - 0.5, LinearSegmentedColormap.from_list("", ["#f5f7fa", BLUE])

    def draw(ax: Axes) -> None:
        ax.pcolormesh(edges, edges, shares, cmap=shades, vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
        for (row, column), count in np.ndenumerate(counts):
            ink = "white" if shares[row, column] > 0.7 else INK
            size = min(9, 48 / len(counts))
            ax.text(column, row, fmt.counts([count])[0], ha="center", va="center", color=ink, size=size)
        marks.label_levels(ax, checked.fit.classes)
        marks.label_ticks(ax.yaxis, range(len(counts)), distinct_labels(checked.fit.classes, 16))
        ax.set(xlim=edges[[0, -1]], ylim=edges[[-1, 0]], xlabel="Most probable class")
        ax.set_ylabel(plain(f"Actual {checked.fit.response}", 30))
        ax.grid(False)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)

    caption = f"Counts of {which_rows(checked)}, shaded by share of the actual class. The diagonal is correct."
    return Chart(caption, [Panel("Confusion", draw)])


@draws(ClassValidation, "calibration")
def calibration(checked: ClassValidation) -> Chart:
    fit, table = checked.fit, checked.calibration()
    codes, left_out = shown_classes(fit)
    tables = {code: table[table["outcome"] == fit.classes[code]] for code in codes}
    titles = distinct_labels(fit.classes, 24)
    panels = [Panel(titles[code], partial(calibration_panel, own)) for code, own in tables.items() if len(own)]
    if not panels:
        raise ModelkitError("These rows have none of the commonest classes. For their figures, use calibration().")
    caption = (
        f"Each class's observed rate by band of {which_rows(checked)}, with 95% limits: true probabilities lie on the "
        "diagonal."
    )
    return Chart(caption + left_out, panels, SMALL if len(panels) > 2 else HALF)


@draws(ClassFit, "confusion")
def confusion_of_fit(fit: ClassFit) -> Chart:
    return confusion(validate(fit))
