"""Charts of predictions against outcomes."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from modelkit.evaluation.binary_validation import BinaryValidation
from modelkit.evaluation.class_validation import ClassValidation
from modelkit.evaluation.numeric_validation import NumericValidation
from modelkit.evaluation.validate import validate
from modelkit.models.families.logit import LogisticFit
from modelkit.models.fit import Fit
from modelkit.plots import marks
from modelkit.plots.charts import Chart, Panel, chart_of, draws, sample_note
from modelkit.plots.labels import plain
from modelkit.plots.style import BLUE


def which_rows(checked: BinaryValidation | NumericValidation | ClassValidation) -> str:
    return "the fitted rows" if checked.scored.fitted_rows else "the validation rows"


def thinned_roc(curve: pd.DataFrame) -> pd.DataFrame:
    """Thinning by the distance travelled keeps the corners that heavy ties make."""
    travelled = np.floor((curve["sensitivity"] + 1 - curve["specificity"]).to_numpy() * 500)
    moved = np.diff(travelled) > 0
    return curve[np.append(True, moved) | np.append(moved, True)]


@draws(BinaryValidation, "roc")
def roc(checked: BinaryValidation) -> Chart:
    curve, auc = thinned_roc(checked.roc()), checked.glance()["auc"].item()

    def draw(ax: Axes) -> None:
        ax.plot(1 - curve["specificity"], curve["sensitivity"], color=BLUE)
        ax.text(0.97, 0.05, f"AUC {auc:.3f}", transform=ax.transAxes, ha="right", color=BLUE, weight="bold")
        unit_square(ax, "Non-events flagged (1 − specificity)", "Events caught (sensitivity)")

    caption = (
        f"The ROC curve on {which_rows(checked)}: the further above the diagonal of chance, the better the ranking."
    )
    return Chart(caption, [Panel("ROC curve", draw)])


def unit_square(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set(xlabel=x_label, ylabel=y_label, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    marks.guide(ax)
    marks.as_percent(ax.xaxis, ax.yaxis)


def calibration_panel(table: pd.DataFrame, ax: Axes) -> None:
    marks.intervals(ax, table["predicted"], table["event_rate"], table["rate_low"], table["rate_high"])
    marks.guide(ax)
    marks.as_percent(ax.xaxis, ax.yaxis)
    ax.set(xlabel="Predicted probability", ylabel="Observed rate")


@draws(BinaryValidation, "calibration")
def calibration(checked: BinaryValidation) -> Chart:
    caption = (
        f"Observed rates by band of {which_rows(checked)}, with 95% limits: true probabilities lie on the diagonal."
    )
    return Chart(caption, [Panel("Calibration", partial(calibration_panel, checked.tidy()))])


@draws(BinaryValidation, "lift")
def lift(checked: BinaryValidation) -> Chart:
    table = checked.tidy()

    def draw(ax: Axes) -> None:
        ax.plot(table["cumulative_share"], table["cumulative_lift"], "o-", color=BLUE, markersize=4)
        marks.guide(ax, y=1)
        ax.set(
            xlabel="Rows taken, highest probability first",
            ylabel="Times the overall rate",
            xlim=(0, 1.02),
            ylim=(0, None),
        )
        marks.as_percent(ax.xaxis)

    return Chart(
        f"Lift on {which_rows(checked)}: how much richer in events the top rows are than all.",
        [Panel("Cumulative lift", draw)],
    )


@draws(BinaryValidation, "gains")
def gains(checked: BinaryValidation) -> Chart:
    table = checked.tidy()

    def draw(ax: Axes) -> None:
        ax.plot([0, *table["cumulative_share"]], [0, *table["gain"]], "o-", color=BLUE, markersize=4)
        unit_square(ax, "Rows taken, highest probability first", "Events caught")

    return Chart(
        f"Gains on {which_rows(checked)}: the share of all events that the top rows hold.", [Panel("Gains", draw)]
    )


@draws(NumericValidation, "calibration")
def observed_against_predicted(checked: NumericValidation) -> Chart:
    shown = checked.scored.summed or checked.scored
    predicted, observed, name = shown.linear, shown.y, plain(checked.fit.response, 26)

    def draw(ax: Axes) -> None:
        rows = marks.shown_rows(predicted, observed)
        marks.points(ax, predicted[rows], observed[rows])
        marks.guide(ax)
        marks.few_ticks(ax, 6)
        ax.set(xlabel=f"Predicted {name}", ylabel=f"Observed {name}")

    caption = (
        f"Observed against predicted {checked.fit.response} on {which_rows(checked)}: a perfect fit is the diagonal."
    )
    caption += sample_note(len(observed), checked.scored.rows)
    return Chart(caption + marks.sampling_note(len(observed)), [Panel("Observed against predicted", draw)])


def _on_fitted_rows(kind: str) -> Callable[[Fit], Chart]:
    return lambda fit: chart_of(validate(fit), kind)


draws(Fit, "calibration")(_on_fitted_rows("calibration"))
for _kind in ("roc", "lift", "gains"):
    draws(LogisticFit, _kind)(_on_fitted_rows(_kind))
