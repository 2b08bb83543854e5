"""The section of a regression: its tables and charts, then its accuracy and checks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import cast

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.errors import FitError
from modelkit.core.result import Result
from modelkit.core.summary import Column, Table
from modelkit.diagnostics.diagnose import Diagnostics, diagnose
from modelkit.diagnostics.influence import fits_exactly
from modelkit.evaluation.binary_validation import BinaryValidation
from modelkit.evaluation.class_validation import ClassValidation
from modelkit.evaluation.glm_validation import GlmValidation
from modelkit.evaluation.predictions import judged_as
from modelkit.evaluation.validate import validate
from modelkit.models.effect_sizes import marginal_effects_per_step, step_label
from modelkit.models.families.robust import RobustFit
from modelkit.models.fit import Fit
from modelkit.models.inference import default_test
from modelkit.models.likelihood_fit import LikelihoodFit, SinglePredictorFit
from modelkit.models.predicted import LOW_WEIGHT, outcome_name
from modelkit.models.summaries import anova_table
from modelkit.plots.fits import estimates_kind
from modelkit.plots.predictions import has_one_numeric_input
from modelkit.reporting.findings import fit_findings
from modelkit.reporting.method import fit_method
from modelkit.reporting.section import Piece, Section, Subheading, possible_charts, printed, section_of

MOST_REFITTED_CELLS = 3e7
"""Rows × columns × terms beyond which a report neither refits the model for each term nor gives marginal effects."""
MOST_DOWNWEIGHTED = 10
UNCHECKED = (
    "The rows were read in batches. The estimates and tests use all of them; "
    "the diagnostic tests and the measures of influence need every row in memory, and were not made."
)


@section_of.register
def fit_section(fit: Fit, others: Sequence[object]) -> Section:
    model = fit._model
    if model.training is None:
        return printed(fit, *possible_charts(fit, [None]), method=fit_method(model))
    affordable = model.holds_rows and len(model.y) * len(model.working) * len(fit.terms) <= MOST_REFITTED_CELLS
    tests, test_name = _term_tests(fit, affordable)
    pieces: list[Piece] = []
    per_column = model.kernel.per_column
    if any(len(term.columns) * per_column > 1 or len(term.term.factors) > 1 for term in model.design.terms):
        footnote = f"{test_name} of each term, after all the others that do not contain it (type II)."
        pieces.append(anova_table("Tests of whole terms", tests, footnote, as_f="F test" in test_name))
    if (fit.family.kind == "binary" or fit.family.support == "share") and affordable and fit.df_model:
        pieces.append(_marginal_effects(cast(SinglePredictorFit, fit)))
    if isinstance(fit, RobustFit):
        pieces += _downweighted(fit)
    pieces += possible_charts(fit, _chart_kinds(fit))
    if not model.holds_rows:  # There will be no diagnostics, but a sample can show the residuals.
        pieces += [*possible_charts(fit, [] if fits_exactly(model) else ["residuals", "rootogram"]), UNCHECKED]
    findings = fit_findings(fit, tests)
    for check in _checks(fit, others):
        subsection = section_of(check, others)
        pieces += [Subheading(subsection.title), *subsection.pieces]
        findings += subsection.findings
    return printed(fit, *pieces, findings=findings, method=fit_method(model))


def _checks(fit: Fit, others: Sequence[object]) -> Iterator[Result]:
    """The validation and diagnostics that go with a fit, unless they are among the `others` in the report."""
    kinds = Diagnostics | BinaryValidation | ClassValidation | GlmValidation
    shown = {type(other) for other in others if isinstance(other, kinds) and other._fit is fit}
    if judged_as(fit._model) != "numbers" and shown <= {Diagnostics}:
        yield validate(fit)
    if fit._model.holds_rows and fit.family.estimator is None and Diagnostics not in shown:
        yield diagnose(fit)


def _term_tests(fit: Fit, affordable: bool) -> tuple[pd.DataFrame, str]:
    if fit.family.least_squares:
        return fit.anova(), "Wald's F test, under the robust errors," if fit._model.covariance.robust else "F test"
    if fit.family.estimator:
        return fit.anova(), "Wald's F test"
    fit = cast(LikelihoodFit, fit)
    if affordable and (test := default_test(fit._model)) != "wald":
        with suppress(FitError):
            return fit.anova(test=test), "Likelihood-ratio test" if test == "lr" else "F test, on the deviance,"
    return fit.anova(test="wald"), "Wald test"


def _chart_kinds(fit: Fit) -> list[str]:
    kinds = ["fit"] if has_one_numeric_input(fit) else [estimates_kind(fit), "effects"]
    # For other responses, the validation that follows has the calibration chart.
    if judged_as(fit._model) == "numbers" and "fit" not in kinds:
        kinds.append("fit")
    return [*kinds, "residuals"] if fit.family.estimator else kinds


def _downweighted(fit: RobustFit) -> list[Table]:
    model, weights = fit._model, fit.row_weights.to_numpy()
    low = np.flatnonzero(weights < LOW_WEIGHT)
    fitted = model.linear_predictor
    rows = low[np.argsort(-np.abs(model.y - fitted)[low], kind="stable")[:MOST_DOWNWEIGHTED]]
    style = fmt.matching(fitted[rows])
    columns = [
        Column("Position", list(map(str, model.frame.sample.positions[rows]))),
        Column(fit.response, model.y[rows], style),
        Column("Fitted", fitted[rows], style),
        Column("Weight", weights[rows], fmt.decimals(2)),
    ]
    footnote = "Positions count from 0, as in data.iloc."
    if len(low) > len(rows):
        footnote += f" Shown are the {len(rows)} largest residuals of {len(low):,}."
    return [Table("Rows with less than half of the full weight", columns, footnote)] if len(low) else []


def _marginal_effects(fit: SinglePredictorFit) -> Table:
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
    of_events = judged_as(fit._model) == "events"
    subject = f"the probability of {outcome_name(fit._model)}" if of_events else fit.response
    footnote = (
        f"The mean change in {subject} per unit of a number (or the step in brackets), or for a level against the "
        "reference level."
    )
    return Table("Average marginal effects, in percentage points", columns, footnote)
