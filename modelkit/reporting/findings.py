"""A regression's key findings: how well it does, and what to beware of."""

from collections import Counter
from typing import Any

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

_ASSOCIATED = "The terms together are associated with {response} ({p_value:p})."
_EVENT_SHARE = "{event} in {share:percent} of the {rows:count(row)}."
_CLASS_SHARES = "Of the {rows:count(row)}, {response} is {shares:and.5}."
_EACH_CLASS = {"shares": "{} in {:percent}"}
# For each kind of response: the finding with the test of the whole model, and the one for when that test is undefined.
OVERVIEWS = {
    "number": (
        Template("finding_rows_and_test", "The model was fitted to {rows:count(row)}. " + _ASSOCIATED),
        Template("finding_rows", "The model was fitted to {rows:count(row)}."),
    ),
    "binary": (
        Template("finding_event_share_and_test", f"{_EVENT_SHARE} {_ASSOCIATED}"),
        Template("finding_event_share", _EVENT_SHARE),
    ),
    "classes": (
        Template("finding_class_shares_and_test", f"{_CLASS_SHARES} {_ASSOCIATED}", each=_EACH_CLASS),
        Template("finding_class_shares", _CLASS_SHARES, each=_EACH_CLASS),
    ),
}

_TOTALS = {"centred": "variation in {response}", "uncentred": "sum of squares, measured from zero, of {response}"}
_LEAVES = "across {rows:count(row)}, and leaves a residual standard deviation of {sigma:number.3}"
EXPLAINS = {
    (total, form): Template(f"finding_{total}_r_squared_{form}", "The model explains {r_squared:percent.0} of " + rest)
    for total, name in _TOTALS.items()
    for form, rest in {
        "weighted": f"the weighted {name} across {{rows:count(row)}}.",
        "plain": f"the {name} {_LEAVES}.",
        "percent": f"the {name} {_LEAVES}, about {{percent:short.2}}% of {{column}}.",
        "factor": f"the {name} {_LEAVES}, a factor of about {{factor:short.2}} in {{column}}.",
    }.items()
}
"""A template for each total that R² is a share of, and each way to state the error. The last two are for log(y)."""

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
    "{columns:and.4} have no estimate, being determined by other columns. The notes say which; their effects cannot "
    "be separated.",
    one="{columns:and} has no estimate, being determined by other columns. The notes say which; their effects cannot "
    "be separated.",
)

ALSO_SIGNIFICANT = Template("finding_also_significant", "Also significant at 5%: {significant:and}.")
NO_CLEAR_EVIDENCE = Template(
    "finding_no_clear_evidence", "Given the other terms, there is no clear evidence for {unclear:or}."
)
SIGNIFICANT_AND_UNCLEAR = Template(
    "finding_significant_and_unclear", f"{ALSO_SIGNIFICANT.text} {NO_CLEAR_EVIDENCE.text}"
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
    return [overview, *warnings, *_term_findings(fit, tests)]


def overfitting_findings(fit: Fit) -> list[Note]:
    """Why a fit may look better than it is: dropped rows, few rows, and a search."""
    findings = list(fit._model.any_frame.notes)
    # For a binary response or classes, the diagnostics count the events instead.
    if fit.family.kind == "number" and fit.df_model > 1 and fit.n < ROWS_PER_COEFFICIENT * fit.df_model:
        findings.append(TOO_FEW_ROWS(rows=fit.n, coefficients=len(fit._model.working)))
    if OPTIMISTIC.among(fit.notes):
        findings.append(SELECTED_ON_THESE_ROWS())
    return findings


def _overview(fit: Fit, p_value: float) -> Note:
    model = fit._model
    values: dict[str, Any] = {"rows": fit.n, "response": fit.response}
    if fit.family.kind == "binary":
        values |= {"event": str(model.response), "share": model.events / fit.n}
    elif fit.family.kind == "classes":
        values["shares"] = list(zip(model.response.levels, model.counts / fit.n, strict=True))
    tested, untested = OVERVIEWS[fit.family.kind]
    return untested(**values) if np.isnan(p_value) else tested(**values, p_value=p_value)


def _explained(fit: Fit, overall: pd.Series) -> Note:
    model = fit._model
    total = "centred" if model.basis.spans_constant else "uncentred"
    values = {"response": fit.response, "rows": fit.n, "r_squared": overall.r_squared, "sigma": overall.sigma}
    if model.weights:
        return EXPLAINS[total, "weighted"](**values)
    if (share := relative_change(fit, overall.sigma)) is None:
        return EXPLAINS[total, "plain"](**values)
    values["column"] = model.design.formula.response.columns[0]
    if share > MOST_PERCENT:
        return EXPLAINS[total, "factor"](**values, factor=1 + share)
    return EXPLAINS[total, "percent"](**values, percent=100 * share)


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
    if significant and unclear:
        findings.append(SIGNIFICANT_AND_UNCLEAR(significant=significant, unclear=unclear))
    elif significant:
        findings.append(ALSO_SIGNIFICANT(significant=significant))
    elif unclear:
        findings.append(NO_CLEAR_EVIDENCE(unclear=unclear))
    return [*findings, *rare_note(model.rare_levels, brief=True)]
