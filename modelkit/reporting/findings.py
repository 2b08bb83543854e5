"""A regression's main results, in sentences."""

from collections import Counter

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.wording import counted, listing
from modelkit.diagnostics.checks import ALPHA
from modelkit.formulas.coding import CodedTerm
from modelkit.formulas.contrasts import Treatment
from modelkit.models.effects import natural_step
from modelkit.models.fit import Fit
from modelkit.models.linear import LinearFit
from modelkit.models.logistic import LogisticFit
from modelkit.models.summaries import member_labels

MOST_EFFECTS = 3


def fit_findings(fit: Fit, tests: pd.DataFrame) -> list[str]:
    """How well the model does, what its clearest terms say, and which have no clear effect."""
    if isinstance(fit, LinearFit) and fit.exact:
        return [
            f"The model reproduces {fit.response} exactly in all {counted(fit.n, 'row')}.",
            *fit.problem.sample.notes,
        ]
    overall = fit.glance().iloc[0]
    tests = tests[: len(fit.terms)].assign(coded=fit.design.terms).dropna(subset="p_value")
    # p-values underflow on many rows, so the statistic breaks their ties.
    tests = tests.sort_values(["p_value", "statistic"], ascending=[True, False], kind="stable")
    findings = [_overall(fit, overall), *fit.problem.sample.notes]
    if overall.p_value >= ALPHA:
        return findings
    clear, tidy = tests[tests["p_value"] < ALPHA], fit.tidy()
    findings += [_effect(fit, row.coded, tidy, row.p_value) for row in clear[:MOST_EFFECTS].itertuples()]
    rest = []
    if len(clear) > MOST_EFFECTS:
        rest.append(f"Also significant at 5%: {listing(clear['term'][MOST_EFFECTS:])}.")
    # A main effect is not idle while an interaction needs it.
    unclear = [
        row.term for row in tests.itertuples() if row.p_value >= ALPHA and not fit.design.containing[row.coded.term]
    ]
    if unclear:
        rest.append(f"Given the other terms, there is no clear evidence for {listing(unclear, last='or')}.")
    return findings + ([" ".join(rest)] if rest else [])


def _overall(fit: Fit, row: pd.Series) -> str:
    if not fit.df_model:
        return f"The model has no inputs: it gives every row the same prediction of {fit.response}."
    if row.p_value >= ALPHA:
        return (
            f"On {counted(fit.n, 'row')}, the terms together explain {fit.response} no better than chance might "
            f"({fmt.p_phrase(row.p_value)}), so none of their estimates should be read as an effect."
        )
    if isinstance(fit, LogisticFit):
        evidence = (
            "" if np.isnan(row.p_value) else f", and the terms help to predict which ({fmt.p_phrase(row.p_value)})"
        )
        return f"{fit.outcomes} in {fmt.percent(fit.events / fit.n)} of the {counted(fit.n, 'row')}{evidence}."
    what = "variation in" if fit.basis.spans_constant else "sum of squares, measured from zero, of"
    return (
        f"The model explains {fmt.percent(row.r_squared, 0)} of the {what} {fit.response} across "
        f"{counted(fit.n, 'row')}, and leaves a residual standard deviation of {fmt.number(row.sigma, 3)}."
    )


def _effect(fit: Fit, term: CodedTerm, tidy: pd.DataFrame, p_value: float) -> str:
    evidence, factors = fmt.p_phrase(p_value), [fit.design.factors[factor] for factor in term.term.factors]
    subject = f"the odds of {fit.outcomes}" if isinstance(fit, LogisticFit) else fit.response
    if len(factors) > 1:
        others = listing(factor.expression.name for factor in factors[1:])
        return f"The relation of {factors[0].expression.name} to {subject} depends on {others} ({evidence})."
    uses = Counter(name for other in fit.design.terms for name in other.term.columns)
    (factor,), rows = factors, tidy.iloc[term.columns]
    against_reference = isinstance(factor.contrast, Treatment) and len(rows) < len(factor.levels)
    if (
        any(uses[name] > 1 for name in term.term.columns)
        or rows["estimate"].isna().any()
        or factor.width
        or (factor.levels and not against_reference)
    ):
        return (
            f"{term.name} is related to {subject} ({evidence}), in a way that takes several coefficients to describe."
        )
    row = rows.iloc[place := int(rows["statistic"].abs().argmax())]
    if factor.levels:
        name = factor.expression.columns[0] if factor.expression.categorizes else term.name
        reference = factor.levels[factor.contrast.position(factor.levels)]
        step, change = 1.0, f"Where {name} is {member_labels(term)[place]} rather than {reference}"
    else:
        step = natural_step(fit, term.columns[0])
        change = f"Where {term.name} is higher by {fmt.short(step)}"
    held = " and the other inputs are the same" * (len(fit.terms) > 1)
    sizes = np.array([row.estimate, row.conf_low, row.conf_high]) * step
    if isinstance(fit, LogisticFit):
        ratio, low, high = map(fmt.ratio, np.exp(np.minimum(sizes, 700)))
        return f"{change}{held}, {subject} are {ratio} times as high (95% limits {low} to {high})."
    sizes *= np.sign(row.estimate)
    size, low, high = fmt.matching(sizes[:1] * 10, [row.std_error * step * 10])([sizes[0], *sorted(sizes[1:])])
    direction = "higher" if row.estimate > 0 else "lower"
    return f"{change}{held}, {subject} is {direction} by {size} on average (95% limits {low} to {high})."
