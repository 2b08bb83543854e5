"""The section of a regression: its tables and charts, then its accuracy and checks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import cast

import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.result import Result
from modelkit.core.summary import Column, Table
from modelkit.diagnostics.diagnose import Diagnostics, diagnose
from modelkit.evaluation.binary_validation import BinaryValidation
from modelkit.evaluation.class_validation import ClassValidation
from modelkit.evaluation.validate import validate
from modelkit.models.effect_sizes import marginal_effects_per_step, step_label
from modelkit.models.family import ODDS_RATIO
from modelkit.models.fit import Fit
from modelkit.models.likelihood_fit import BinaryFit, LikelihoodFit
from modelkit.models.model import FittedModel
from modelkit.models.summaries import anova_table
from modelkit.plots.charts import Chart, chart_of
from modelkit.plots.fits import estimates_kind
from modelkit.plots.predictions import has_one_numeric_input
from modelkit.reporting.findings import fit_findings
from modelkit.reporting.section import Piece, Section, Subheading, printed, section_of

MOST_REFITTED_CELLS = 3e7
"""Rows × columns × terms beyond which a report neither refits the model for each term nor gives marginal effects."""
UNCHECKED = (
    "The rows were read in batches. The estimates and tests use all of them; "
    "the diagnostic tests and the measures of influence need every row in memory, and were not made."
)


@section_of.register
def fit_section(fit: Fit, others: Sequence[object]) -> Section:
    model = fit._model
    if model.training is None:
        method = [("Formula", model.design.formula.expanded), ("Source", "A saved model, without rows")]
        return printed(fit, *_charts(fit, [None]), method=method)
    affordable = model.holds_rows and len(model.y) * len(model.working) * len(fit.terms) <= MOST_REFITTED_CELLS
    tests, test_name = _term_tests(fit, affordable)
    pieces: list[Piece] = []
    per_column = model.kernel.per_column
    if any(len(term.columns) * per_column > 1 or len(term.term.factors) > 1 for term in model.design.terms):
        footnote = f"{test_name} of each term, after all the others that do not contain it (type II)."
        pieces.append(anova_table("Tests of whole terms", tests, footnote))
    if fit.family.kind == "binary" and affordable and fit.df_model:
        pieces.append(_marginal_effects(cast(BinaryFit, fit)))
    pieces += _charts(fit, _chart_kinds(fit))
    if not model.holds_rows:  # There will be no diagnostics, but a sample can show the residuals.
        pieces += [UNCHECKED] if model.exact else [chart_of(fit, "residuals"), UNCHECKED]
    findings = fit_findings(fit, tests)
    for check in _checks(fit, others):
        subsection = section_of(check, others)
        pieces += [Subheading(subsection.title), *subsection.pieces]
        findings += subsection.findings
    return printed(fit, *pieces, findings=findings, method=_method(model))


def _checks(fit: Fit, others: Sequence[object]) -> Iterator[Result]:
    """The validation and diagnostics that go with a fit, unless they are among the `others` in the report."""
    checks = [other for other in others if isinstance(other, Diagnostics | BinaryValidation | ClassValidation)]
    shown = {type(check) for check in checks if check._fit is fit}
    if fit.family.kind != "number" and BinaryValidation not in shown and ClassValidation not in shown:
        yield validate(fit)
    if fit._model.holds_rows and Diagnostics not in shown:
        yield diagnose(fit)


def _term_tests(fit: Fit, affordable: bool) -> tuple[pd.DataFrame, str]:
    if fit.family.least_squares:
        return fit.anova(), "Wald's F test, under the robust errors," if fit._model.covariance.robust else "F test"
    fit = cast(LikelihoodFit, fit)
    if affordable and not fit._model.covariance.robust:
        with suppress(FitError):
            return fit.anova(test="lr"), "Likelihood-ratio test"
    return fit.anova(test="wald"), "Wald test"


def _charts(fit: Fit, kinds: Sequence[str | None]) -> list[Chart]:
    charts = []
    for kind in kinds:
        with suppress(ModelkitError):  # A model may have nothing to draw.
            charts.append(chart_of(fit, kind))
    return charts


def _chart_kinds(fit: Fit) -> list[str]:
    if has_one_numeric_input(fit):
        return ["fit"]
    kinds = [estimates_kind(fit), "effects"]
    # For other responses, the validation that follows has the calibration chart.
    return [*kinds, "fit"] if fit.family.kind == "number" else kinds


def _marginal_effects(fit: BinaryFit) -> Table:
    table = marginal_effects_per_step(fit)
    points = table[["estimate", "std_error", "conf_low", "conf_high"]] * 100
    labels = table["term"].str.replace(r"\[T\.(.*)\]$", r": \1", regex=True) + list(map(step_label, table["step"]))
    shared = fmt.matching(points["estimate"] * 10, points["std_error"])
    columns = [
        Column("Input", labels),
        Column("Change", points["estimate"], shared),
        Column("95% low", points["conf_low"], shared),
        Column("95% high", points["conf_high"], shared),
    ]
    footnote = (
        f"The mean change in the probability of {fit._model.response} per unit of a number (or the step in brackets), "
        "or for a level against the reference level."
    )
    return Table("Average marginal effects, in percentage points", columns, footnote)


def _estimator(model: FittedModel) -> str:
    family = model.family
    if family.least_squares:
        return "Least squares"
    if family.kind == "binary":
        likelihood = "Firth’s penalized likelihood" if model.firth else "Maximum likelihood"
        return f"{likelihood}, for the event {model.response}"
    if family.ratio != ODDS_RATIO:
        return "Maximum likelihood"
    if family.ordered:
        return f"Maximum likelihood, for proportional odds over {model.response.spelled_order()}"
    return f"Maximum likelihood, for the odds of {model.subject()}"


def _method(model: FittedModel) -> list[tuple[str, str]]:
    covariance, (used, given) = model.covariance, model.any_frame.counts
    errors = {"classical": "Classical", "cluster": f"Clustered by {covariance.cluster}"}
    method = [
        ("Formula", model.design.formula.expanded),
        ("Estimator", _estimator(model)),
        ("Standard errors", errors.get(covariance.kind, f"Robust ({covariance.kind})")),
        ("Rows used", f"{used:,} of {given:,}"),
        ("Rows dropped", " ".join(model.any_frame.notes) or "None"),
    ]
    return [*method, ("Weights", model.weights)] if model.weights else method
