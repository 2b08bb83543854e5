"""A regression's main results, in sentences."""

from collections import Counter

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.wording import agreeing, counted, listing
from modelkit.diagnostics.checks import ALPHA
from modelkit.formulas.coding import CodedTerm
from modelkit.formulas.contrasts import Treatment
from modelkit.formulas.expressions import Expression
from modelkit.models.class_fit import ClassFit
from modelkit.models.effects import GRID_POINTS, natural_step
from modelkit.models.families.logit import LogisticFit
from modelkit.models.families.ols import LinearFit
from modelkit.models.fit import Fit
from modelkit.models.likelihood_fit import LikelihoodFit
from modelkit.models.rare_levels import rare_note, thin_columns
from modelkit.models.summaries import member_labels
from modelkit.selection.notes import OPTIMISTIC

MOST_EFFECTS = 3
ROWS_PER_COEFFICIENT = 5


def fit_findings(fit: Fit, tests: pd.DataFrame) -> list[str]:
    """How well the model does, what its clearest terms say, and which have no clear effect."""
    cautions = [*overstatements(fit), *_aliasing(fit)]
    if isinstance(fit, LinearFit) and fit.exact:
        return [f"The model reproduces {fit.response} exactly in all {counted(fit.n, 'row')}.", *cautions]
    overall = fit.glance().iloc[0]
    findings = [_overall(fit, overall), *cautions]
    if overall.p_value >= ALPHA:
        return findings
    tests = tests[: len(fit.terms)].assign(coded=fit.design.terms).dropna(subset="p_value")
    tests = tests.loc[[_tests_an_effect(fit, term) for term in tests["coded"]]]
    thin = thin_columns(fit)
    tests["evidence"] = [_evidence(fit, row.coded, row.p_value, thin) for row in tests.itertuples()]
    # p-values underflow on many rows, so the statistic breaks their ties.
    tests = tests.sort_values(["evidence", "statistic"], ascending=[True, False], kind="stable")
    uses = Counter(name for term in fit.design.terms for name in term.term.columns)
    told: dict[tuple[str, ...], str] = {}
    also, unclear = [], []
    for row in tests.itertuples():
        inputs, alone = row.coded.term.columns, all(uses[name] == 1 for name in row.coded.term.columns)
        if row.p_value >= ALPHA:
            # x is not idle while its square or an interaction needs it.
            unclear += [row.term] * (alone or (len(inputs) > 1 and not fit.design.containing[row.coded.term]))
        elif len(told) < MOST_EFFECTS and inputs not in told and row.evidence < ALPHA:
            told[inputs] = _effect(fit, row.coded, row.evidence, thin, alone=alone)
        elif inputs not in told:
            also.append(row.term)
    rest = [f"Also significant at 5%: {listing(also)}."] * bool(also)
    rest += [f"Given the other terms, there is no clear evidence for {listing(unclear, last='or')}."] * bool(unclear)
    return [*findings, *told.values(), *[" ".join(rest)] * bool(rest), *rare_note(fit.rare_levels, brief=True)]


def overstatements(fit: Fit) -> list[str]:
    """Why a fit may look better than it is: lost rows, few rows, and a search."""
    found = list(fit.posed.problem.sample.notes)
    # A logit's own check counts its events instead.
    if isinstance(fit, LinearFit) and fit.df_model > 1 and fit.n < ROWS_PER_COEFFICIENT * fit.df_model:
        found.append(
            f"With {counted(fit.n, 'row')} for {counted(len(fit.working), 'coefficient')}, there are too few rows to "
            "tell effects from noise well, and the model will fit new rows worse than it fits these."
        )
    if OPTIMISTIC() in fit.notes:
        found.append(
            "A search picked the terms to suit these rows, so the model's fit, p-values and limits are optimistic. "
            "Judge it on new rows, or by cross-validating the selection."
        )
    return found


def _evidence(fit: Fit, term: CodedTerm, p_value: float, thin: Array) -> float:
    """A term's p-value. If it has rare levels, no less than that of its clearest other level, after Bonferroni."""
    if not thin[term.columns].any():
        return p_value
    columns = fit.coefficient_columns
    others = fit.shown_coefficients["p_value"][np.isin(columns, term.columns) & ~thin[columns]].dropna()
    return max(p_value, others.min() * len(others)) if len(others) else 1.0


def _tests_an_effect(fit: Fit, term: CodedTerm) -> bool:
    """Without an intercept, the first factor's test asks whether all its means are zero."""
    carries_constant = not fit.basis.intercept and all(
        coding is not None and len(coding.suffixes) == len(factor.levels)
        for pieces in term.products[:1]
        for factor, coding in pieces
    )
    return not carries_constant and term.name not in fit.covariance.unsupported


def _aliasing(fit: Fit) -> list[str]:
    names = [fit.design.column_names[column] for column in fit.basis.aliased]
    return [
        f"{listing(names, most=4)} {agreeing(len(names), 'has', 'have')} no estimate, being determined by other "
        "columns. The notes say which; their effects cannot be told apart."
    ] * bool(names)


def _overall(fit: Fit, row: pd.Series) -> str:
    if not fit.df_model:
        return f"The model has no inputs: it gives every row the same prediction of {fit.response}."
    if row.p_value >= ALPHA:
        return (
            f"On {counted(fit.n, 'row')}, the terms together explain {fit.response} no better than chance might "
            f"({fmt.p_phrase(row.p_value)}), so none of their estimates should be read as an effect."
        )
    evidence = "" if np.isnan(row.p_value) else f", and the terms help to tell which ({fmt.p_phrase(row.p_value)})"
    if isinstance(fit, ClassFit):
        shares = listing(
            (f"{level} in {fmt.percent(count / fit.n)}" for level, count in zip(fit.classes, fit.counts, strict=True)),
            most=5,
        )
        return f"Of the {counted(fit.n, 'row')}, {fit.response} is {shares}{evidence}."
    if isinstance(fit, LogisticFit):
        return f"{fit.outcomes} in {fmt.percent(fit.events / fit.n)} of the {counted(fit.n, 'row')}{evidence}."
    what = "variation in" if fit.basis.spans_constant else "sum of squares, measured from zero, of"
    explains = f"The model explains {fmt.percent(row.r_squared, 0)} of the {'weighted ' * bool(fit.weights)}{what}"
    left = f", and leaves a residual standard deviation of {fmt.number(row.sigma, 3)}" * (not fit.weights)
    left += in_percent(fit, row.sigma) * (not fit.weights)
    return f"{explains} {fit.response} across {counted(fit.n, 'row')}{left}."


def _log_unit(fit: Fit, expression: Expression) -> float | None:
    """`log_unit`, unless the user's own function has the logarithm's name, or the values are classes."""
    own = getattr(expression.node, "function", "") in fit.design.evaluator.functions
    classes = expression is fit.design.formula.response and isinstance(fit, LikelihoodFit)
    return None if own or classes else expression.log_unit


def in_percent(fit: Fit, size: float) -> str:
    """For a response log(y), a clause that gives a distance on that scale in terms of y."""
    response = fit.design.formula.response
    if not (unit := _log_unit(fit, response)) or size * unit > 20:
        return ""
    if (share := np.expm1(size * unit)) > 0.3:
        return f", a factor of about {fmt.short(1 + share, 2)} in {response.columns[0]}"
    return f", about {fmt.short(100 * share, 2)}% of {response.columns[0]}"


def _effect(fit: Fit, term: CodedTerm, p_value: float, thin: Array, *, alone: bool) -> str:
    evidence, (first, *others) = fmt.p_phrase(p_value), term.term.factors
    subject = f"the odds of {fit.odds_of()}" if isinstance(fit, LikelihoodFit) else fit.response
    if others:
        return f"The relation of {first.name} to {subject} depends on {listing(f.name for f in others)} ({evidence})."
    factor, rows = fit.design.factors[first], fit.shown_coefficients[np.isin(fit.coefficient_columns, term.columns)]
    rows = rows[~thin[fit.coefficient_columns[rows.index]]]
    plain_levels = isinstance(factor.contrast, Treatment) and len(term.columns) < len(factor.levels)
    if not alone or rows["estimate"].isna().any() or factor.width or (factor.levels and not plain_levels):
        shape = _shape(fit, first.columns[0]) if len(first.columns) == 1 else None
        return f"{shape} ({evidence})." if shape else f"{term.name} is related to {subject} ({evidence})."
    clearest = int(rows.index[(rows["estimate"] / rows["std_error"]).abs().argmax()])
    row, place = rows.loc[clearest], fit.coefficient_columns[clearest] - term.columns.start
    if factor.levels:
        name = first.columns[0] if first.categorizes else term.name
        reference = factor.levels[factor.contrast.position(factor.levels)]
        step, change = 1.0, f"Where {name} is {member_labels(term)[place]} rather than {reference}"
    elif unit := _log_unit(fit, first):
        step, change = np.log(1.1) / unit, f"Where {first.columns[0]} is 10% higher"
    else:
        step, variable = natural_step(fit, term.columns[0]), fit.design.variables.get(term.name)
        by = {"date": f"later by {counted(step, 'day')}", "duration": f"longer by {counted(step, 'day')}"}
        change = f"Where {term.name} is {by.get(variable.kind if variable else '', f'higher by {fmt.short(step)}')}"
    change += " and the other inputs are the same" * (len(fit.terms) > 1)
    sizes = np.array([row.estimate, row.conf_low, row.conf_high]) * step
    if isinstance(fit, LikelihoodFit):
        ratio, low, high = map(fmt.ratio, np.exp(np.minimum(sizes, 700)))
        return f"{change}, the odds of {fit.odds_of(clearest)} are {ratio} times as high (95% limits {low} to {high})."
    direction, response = "higher" if row.estimate > 0 else "lower", fit.design.formula.response
    if (unit := _log_unit(fit, response)) and np.abs(sizes * unit).max() < 20:
        sizes = np.expm1(sizes * unit) * 100 * np.sign(row.estimate)
        size, low, high = fmt.matching(sizes[:1] * 100, [np.ptp(sizes) * 2.5])([sizes[0], *sorted(sizes[1:])])
        return f"{change}, {response.columns[0]} is typically {size}% {direction} (95% limits {low}% to {high}%)."
    sizes *= np.sign(row.estimate)
    size, low, high = fmt.matching(sizes[:1] * 10, [row.std_error * step * 10])([sizes[0], *sorted(sizes[1:])])
    return f"{change}, {subject} is {direction} by {size} on average (95% limits {low} to {high})."


def _shape(fit: Fit, name: str) -> str | None:
    """What an input does to the prediction, where no single coefficient says it."""
    if any(name in factor.expression.columns for factor in fit.rare_levels):
        return None
    table, logit = fit.effect(name), isinstance(fit, LikelihoodFit)
    subject = f"the probability of {fit.outcomes}" if isinstance(fit, LogisticFit) else fit.response
    if isinstance(fit, ClassFit):
        # The class that the input moves most.
        level, table = max(table.groupby("outcome", sort=False), key=lambda own: np.ptp(own[1]["estimate"]))
        subject = f"the probability of {fit.response} = {level}"
    if table["estimate"].isna().any() or np.ptp(table["estimate"]) == 0:
        return None
    curve = len(table) == GRID_POINTS and not fit.design.is_categorical(name)
    if curve:
        # The ends of a curve rest on few rows.
        ends = fit.design.variables[name].restore(
            np.quantile(np.asarray(fit.on_sample().problem.sample.values[name]), [0.05, 0.95])
        )
        table = table[table["value"].between(*ends)] if table["value"].between(*ends).sum() > 2 else table
    heights = table["estimate"].to_numpy()
    if (unit := _log_unit(fit, response := fit.design.formula.response)) and heights.max() * unit < 700:
        subject, heights = f"the median {response.columns[0]}", np.exp(heights * unit)
    written = (fmt.percents if logit else fmt.matching([np.ptp(heights) * 10]))(heights)
    places = [fmt.short(v, 3) if isinstance(v, float) else str(v).split(" ")[0] if curve else v for v in table["value"]]
    opening = (
        f"With the other inputs typical, {subject}" if len(fit.design.formula.inputs) > 1 else f"The fit of {subject}"
    )
    low, high = int(heights.argmin()), int(heights.argmax())
    if not curve:
        lowest, highest = (f"{written[i]} where {name} is {places[i]}" for i in (low, high))
        return f"{opening} runs from {lowest} to {highest}"
    turns = [(word, i) for word, i in [("peak", high), ("low", low)] if 0 < i < len(table) - 1]
    turn = "".join(f", with a {word} of {written[i]} near {places[i]}" for word, i in turns[:1])
    return f"{opening} goes from {written[0]} to {written[-1]} as {name} goes from {places[0]} to {places[-1]}{turn}"
