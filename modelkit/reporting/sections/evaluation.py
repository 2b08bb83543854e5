"""The sections of validations and comparisons."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from modelkit.core import formatting as fmt
from modelkit.core.errors import ModelkitError
from modelkit.core.wording import counted, listing
from modelkit.evaluation.binary_validation import BinaryValidation
from modelkit.evaluation.class_validation import ClassValidation
from modelkit.evaluation.compare import Comparison
from modelkit.evaluation.numeric_validation import NumericValidation
from modelkit.plots.charts import chart_of
from modelkit.reporting.findings import in_percent
from modelkit.reporting.section import Section, printed, section_of, side_by_side

Validation = BinaryValidation | ClassValidation | NumericValidation


def _rows(checked: Validation, count: float) -> str:
    return "the rows it was fitted to" if checked.scored.fitted_rows else counted(count, "validation row")


def _method(checked: Validation, count: float) -> list[tuple[str, str]]:
    return [
        ("Formula", checked.fit._model.design.formula.expanded),
        ("Rows scored", ". ".join([fmt.short(count), " ".join(checked.notes)]).removesuffix(". ")),
    ]


@section_of.register
def binary_section(checked: BinaryValidation, others: Sequence[object]) -> Section:
    row, top = checked.glance().iloc[0], checked.tidy().iloc[0]
    limits = "" if np.isnan(row.auc_low) else f" (95% limits {row.auc_low:.3f} to {row.auc_high:.3f})"
    finding = (
        f"On {_rows(checked, row.n)}, the model's AUC is {row.auc:.3f}{limits}, where 0.5 is chance and 1 is perfect."
    )
    if top.cumulative_share < 1:
        finding += (
            f" The {fmt.percent(top.cumulative_share, 0)} of rows with the highest probability hold "
            f"{fmt.percent(top.gain, 0)} of the events"
        )
        # Where events are common, a band that holds nothing else has few of them.
        most = top.cumulative_share / checked.scored.mean(checked.scored.y)
        if fmt.percent(most, 0) == fmt.percent(top.gain, 0):
            finding += ", which is the most possible"
        elif most < 1 and top.gain > 0.75 * most:
            finding += f", where {fmt.percent(most, 0)} is the most possible"
        finding += "."
    charts = [
        side_by_side(*(chart_of(checked, kind) for kind in pair))
        for pair in [("roc", "calibration"), ("lift", "gains")]
    ]
    return printed(checked, *charts, findings=[finding], method=_method(checked, row.n))


@section_of.register
def classes_section(checked: ClassValidation, others: Sequence[object]) -> Section:
    row, charts = checked.glance().iloc[0], []
    finding = (
        f"On {_rows(checked, row.n)}, the most probable class is the right one in {fmt.percent(row.accuracy)} of rows, "
        f"against {fmt.percent(row.null_accuracy)} with no inputs."
    )
    with suppress(ModelkitError):  # The rows may have no class that is drawn.
        charts.append(chart_of(checked, "calibration"))
    return printed(checked, *charts, findings=[finding], method=_method(checked, row.n))


@section_of.register
def numeric_section(checked: NumericValidation, others: Sequence[object]) -> Section:
    row = checked.glance().iloc[0]
    finding = (
        f"On {_rows(checked, row.n)}, the model misses {checked.fit.response} by {fmt.number(row.mae, 3)} on average"
        f"{in_percent(checked.fit, row.mae)} (RMSE {fmt.number(row.rmse, 3)})."
    )
    return printed(checked, chart_of(checked), findings=[finding], method=_method(checked, row.n))


@section_of.register
def comparison_section(compared: Comparison, others: Sequence[object]) -> Section:
    row = compared.glance().iloc[0]
    verdict = f"both AIC and BIC favour “{row.best_aic}”"
    if row.best_aic != row.best_bic:
        verdict = f"AIC favours “{row.best_aic}”, and BIC, which charges more for each coefficient, “{row.best_bic}”"
    table = compared.tidy()
    close = (table["aic"] < table["aic"].min() + 2) & (table["bic"] < table["bic"].min() + 2)
    if close.sum() > 1:
        tied = listing(f"“{name}”" for name in table["model"][close])
        verdict = f"{tied} are within 2 of the best by both AIC and BIC, so neither criterion tells them apart"
    method = [
        (name, fit._model.design.formula.expanded) for name, fit in zip(compared.names, compared.fits, strict=True)
    ]
    findings = [f"Of the {row.n_models} models compared, {verdict}."]
    return printed(compared, findings=findings, method=[*method, ("Rows used", fmt.short(row.n))])
