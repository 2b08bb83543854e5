"""A regression's key findings: how well it does, and what to beware of."""

from collections import Counter

import numpy as np
import pandas as pd

from modelkit.core.notes import Note, Template
from modelkit.diagnostics.checks import ALPHA
from modelkit.models.effect_sizes import relative_change, term_evidence
from modelkit.models.fit import Fit
from modelkit.models.rare_levels import rare_note
from modelkit.reporting.effect_findings import effect_finding
from modelkit.selection.notes import OPTIMISTIC

MOST_EFFECTS = 3
ROWS_PER_COEFFICIENT = 5
MOST_PERCENT = 0.3
"""An error above this share of the response is stated as a factor."""

EXACT = Template("finding_exact_fit", "The model reproduces {response} exactly in all {rows:count(row)}.")
NO_INPUTS = Template(
    "finding_no_inputs", "The model has no inputs: it gives every row the same prediction of {response}."
)
NO_BETTER_THAN_CHANCE = Template(
    "finding_no_better_than_chance",
    "On {rows:count(row)}, the terms together explain {response} no better than chance might ({p_value:p}), so none "
    "of their estimates should be read as an effect.",
)

ROWS = Template("finding_rows", "The model was fitted to {rows:count(row)}.")
EVENT_SHARE = Template("finding_event_share", "{event} in {share:percent} of the {rows:count(row)}.")
CLASS_SHARES = Template(
    "finding_class_shares",
    "Of the {rows:count(row)}, {response} is {shares:and.5}.",
    each={"shares": "{} in {:percent}"},
)
ASSOCIATED = Template("finding_terms_associated", "The terms together are associated with {response} ({p_value:p}).")

R_SQUARED = Template(
    "finding_r_squared",
    "The model explains {r_squared:percent.0} of the variation in {response} across {rows:count(row)}.",
)
WEIGHTED_R_SQUARED = Template(
    "finding_weighted_r_squared",
    "The model explains {r_squared:percent.0} of the weighted variation in {response} across {rows:count(row)}.",
)
UNCENTRED_R_SQUARED = Template(
    "finding_uncentred_r_squared",
    "The model has an uncentred R² of {r_squared:percent.0} across {rows:count(row)}. With no intercept, that measures "
    "{response} from zero and not from its mean, so it cannot be compared with the usual R².",
)
SIGMA = Template("finding_sigma", "The residual standard deviation is {sigma:number.3}.")
SIGMA_IN_PERCENT = Template(
    "finding_sigma_in_percent",
    "The residual standard deviation is {sigma:number.3}, or about {percent:short.2}% of {column}.",
)
SIGMA_AS_FACTOR = Template(
    "finding_sigma_as_factor",
    "The residual standard deviation is {sigma:number.3}, or a factor of about {factor:short.2} in {column}.",
)

TOO_FEW_ROWS = Template(
    "finding_too_few_rows",
    "With {rows:count(row)} for {coefficients:count(coefficient)}, there are too few rows to tell effects from noise "
    "well, and the model will fit new rows worse than it fits these.",
)
SELECTED_ON_THESE_ROWS = Template(
    "finding_optimistic",
    "A search picked the terms to suit these rows, so the model's fit, p-values and confidence intervals are "
    "optimistic. Judge it on new rows, or by cross-validating the selection.",
)
ALIASED = Template(
    "finding_aliased",
    "{columns:and.4} have no estimate, because their effects cannot be told apart from those of other columns. The "
    "notes name those columns.",
    one="{columns:and} has no estimate, because its effect cannot be told apart from those of other columns. The notes "
    "name those columns.",
)

ALSO_SIGNIFICANT = Template("finding_also_significant", "Also significant at 5%: {significant:and}.")
NO_CLEAR_EVIDENCE = Template(
    "finding_no_clear_evidence", "Given the other terms, there is no clear evidence that {unclear:or} matters."
)


def fit_findings(fit: Fit, tests: pd.DataFrame) -> list[Note]:
    """How well the model does, what its clearest terms say, and which have no clear effect. `tests` is its `anova`."""
    model = fit._model
    warnings = overfitting_findings(fit)
    if len(model.basis.aliased):
        warnings.append(ALIASED(columns=[model.design.column_names[column] for column in model.basis.aliased]))
    if model.exact:
        return [EXACT(response=fit.response, rows=fit.n), *warnings]
    if not fit.df_model:
        return [NO_INPUTS(response=fit.response), *warnings, *_term_findings(fit, tests)]
    overall = fit.glance().iloc[0]
    if overall.p_value >= ALPHA:
        return [NO_BETTER_THAN_CHANCE(rows=fit.n, response=fit.response, p_value=overall.p_value), *warnings]
    overview = _explained(fit, overall) if fit.family.least_squares else _overview(fit, overall.p_value)
    return [*overview, *warnings, *_term_findings(fit, tests)]


def overfitting_findings(fit: Fit) -> list[Note]:
    """Why a fit may look better than it is: dropped rows, few rows, and a search."""
    findings = list(fit._model.any_frame.notes)
    # For a binary response or classes, the diagnostics count the events instead.
    if fit.family.kind == "number" and fit.df_model > 1 and fit.n < ROWS_PER_COEFFICIENT * fit.df_model:
        findings.append(TOO_FEW_ROWS(rows=fit.n, coefficients=len(fit._model.working)))
    if OPTIMISTIC.among(fit.notes):
        findings.append(SELECTED_ON_THESE_ROWS())
    return findings


def _overview(fit: Fit, p_value: float) -> list[Note]:
    model = fit._model
    if fit.family.kind == "binary":
        rows = EVENT_SHARE(rows=fit.n, event=str(model.response), share=model.events / fit.n)
    elif fit.family.kind == "classes":
        shares = list(zip(model.response.levels, model.counts / fit.n, strict=True))
        rows = CLASS_SHARES(rows=fit.n, response=fit.response, shares=shares)
    else:
        rows = ROWS(rows=fit.n)
    return [rows] if np.isnan(p_value) else [rows, ASSOCIATED(response=fit.response, p_value=p_value)]


def _explained(fit: Fit, overall: pd.Series) -> list[Note]:
    model = fit._model
    template = WEIGHTED_R_SQUARED if model.weights else R_SQUARED
    if not model.basis.spans_constant:
        template = UNCENTRED_R_SQUARED
    r_squared = template(response=fit.response, rows=fit.n, r_squared=overall.r_squared)
    # With weights, each row has its own standard deviation.
    return [r_squared] if model.weights else [r_squared, _sigma(fit, overall.sigma)]


def _sigma(fit: Fit, sigma: float) -> Note:
    if (share := relative_change(fit, sigma)) is None:
        return SIGMA(sigma=sigma)
    column = fit._model.design.formula.response.columns[0]
    if share > MOST_PERCENT:
        return SIGMA_AS_FACTOR(sigma=sigma, factor=1 + share, column=column)
    return SIGMA_IN_PERCENT(sigma=sigma, percent=100 * share, column=column)


def _term_findings(fit: Fit, tests: pd.DataFrame) -> list[Note]:
    """The clearest effects, one for each set of inputs, and then the names of the other terms."""
    model = fit._model
    uses = Counter(name for term in model.design.terms for name in term.term.columns)
    effects: dict[tuple[str, ...], Note] = {}
    significant, unclear = [], []
    for row in term_evidence(fit, tests).itertuples():
        inputs = row.coded.term.columns
        alone = all(uses[name] == 1 for name in inputs)
        if row.p_value >= ALPHA:
            # An input may still matter through its square or an interaction.
            if alone or (len(inputs) > 1 and not model.design.containing[row.coded.term]):
                unclear.append(row.term)
        elif inputs in effects:
            continue
        elif len(effects) < MOST_EFFECTS and row.evidence < ALPHA:
            effects[inputs] = effect_finding(fit, row.coded, row.evidence, alone=alone)
        else:
            significant.append(row.term)
    findings = list(effects.values())
    if significant:
        findings.append(ALSO_SIGNIFICANT(significant=significant))
    if unclear:
        findings.append(NO_CLEAR_EVIDENCE(unclear=unclear))
    return [*findings, *rare_note(model.rare_levels, brief=True)]
