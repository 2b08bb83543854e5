"""What fits show when they are printed."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.summary import Column, Facts, Part, Role, Summary, Table
from modelkit.formulas.coding import CodedTerm
from modelkit.formulas.design import Design

if TYPE_CHECKING:
    from modelkit.models.class_fit import ClassFit
    from modelkit.models.families.logit import LogisticFit
    from modelkit.models.families.ols import LinearFit
    from modelkit.models.likelihood_fit import LikelihoodFit


Shown = tuple[str, str, fmt.Style | None]
"""A column of the coefficient table: its label, its name in `tidy()` and its style."""


class Line(NamedTuple):
    """A line of a coefficient table. Headings and reference levels have no design `column`."""

    label: str
    role: Role
    column: int | None


def coefficient_lines(design: Design) -> list[Line]:
    """A line for each coefficient, with levels under their factor and its reference level shown."""
    lines = []
    for term in design.coded_terms:
        if all(not suffix for pieces in term.labelled_pieces() for _, suffix in pieces):
            lines += [Line(term.name, "plain", column) for column in term.columns]
            continue
        lines.append(Line(term.name, "group", None))
        lines += [Line(level, "member", None) for level in _reference(term)]
        lines += [
            Line(label, "member", column) for label, column in zip(member_labels(term), term.columns, strict=True)
        ]
    return lines


def member_labels(term: CodedTerm) -> list[str]:
    """Each column's levels, or its number within a spline."""
    return [
        " × ".join(suffix[1:-1].removeprefix("T.") if factor.levels else suffix for factor, suffix in pieces if suffix)
        for pieces in term.labelled_pieces()
    ]


def column_labels(design: Design) -> list[str]:
    """A label for each design column that can stand alone: "SEX: M"."""
    return [
        f"{term.name}: {member}" if member else term.name
        for term in design.coded_terms
        for member in member_labels(term)
    ]


def _reference(term: CodedTerm) -> list[str]:
    if len(term.term.factors) > 1:
        return []
    factor, coding = term.products[0][0]
    if coding is None or coding.column_of_level is None:
        return []
    return [str(factor.levels[level]) for level in np.flatnonzero(coding.column_of_level < 0)]


def on_lines(lines: Sequence[Line], values: Sequence[Any], *, marked: bool = False) -> list[Any]:
    """One value per design column, placed on a table's lines. If `marked`, gaps say why they are gaps."""
    placed: list[Any] = []
    for line in lines:
        if line.column is None:
            placed.append("reference" if marked and line.role == "member" else None)
        else:
            placed.append("aliased" if marked and pd.isna(values[line.column]) else values[line.column])
    return placed


def _coefficients(
    lines: list[Line], tidy: pd.DataFrame, shown: list[Shown], footnote: str, caption: str = "Coefficients"
) -> Table:
    """Columns without a style of their own are in the units of the estimates."""
    shared = fmt.matching(tidy["estimate"], tidy["std_error"])
    columns = [
        Column(label, on_lines(lines, tidy[name].tolist(), marked=name == "estimate"), style or shared)
        for label, name, style in [("Estimate", "estimate", None), ("SE", "std_error", None), *shown]
    ]
    terms = Column("Term", [line.label for line in lines])
    return Table(caption, [terms, *columns], footnote, [line.role for line in lines])


def _test_fact(name: str, df: str, row: pd.Series) -> list[tuple[str, str]]:
    return (
        []
        if np.isnan(row.statistic)
        else [(f"{name}({df})", f"{fmt.number(row.statistic)}, {fmt.p_phrase(row.p_value)}")]
    )


def _criteria(row: pd.Series) -> list[tuple[str, str]]:
    return [("AIC", fmt.fixed(row.aic, 1)), ("BIC", fmt.fixed(row.bic, 1))]


def anova_table(caption: str, tests: pd.DataFrame, footnote: str = "") -> Table:
    """The table of `fit.anova()`, for either family."""
    squares = "sum_sq" in tests
    columns = [Column("Source" if squares else "Term", tests["term"]), Column("df", tests["df"], fmt.counts)]
    if squares:
        residual = tests["mean_sq"][tests["term"] == "Residual"]
        # A small residual mean square would set five decimals for all.
        shared = fmt.significant if (residual < 0.1).any() else fmt.matching(tests["mean_sq"], residual / 10)
        columns.append(Column("Sum of squares", tests["sum_sq"], shared))
        columns.append(Column("Mean square", tests["mean_sq"], shared))
    columns.append(Column("F" if squares else "Chi-square", tests["statistic"], fmt.decimals(2)))
    return Table(caption, [*columns, Column("p", tests["p_value"], fmt.p_values)], footnote)


def linear_summary(fit: "LinearFit") -> Summary:
    row = fit.glance().iloc[0]
    facts = [
        ("Rows", fmt.short(fit.n)),
        ("R²" if fit.basis.spans_constant else "Uncentred R²", fmt.fixed(row.r_squared, 4)),
        ("Adjusted R²", fmt.fixed(row.adj_r_squared, 4)),
        ("Residual SD" + " at weight 1" * bool(fit.weights), fmt.number(fit.sigma)),
    ]
    shown: list[Shown] = [("t", "statistic", fmt.decimals(2)), ("p", "p_value", fmt.p_values)]
    shown += [("95% low", "conf_low", None), ("95% high", "conf_high", None)]
    overall = fit.anova(type="overall")
    if fit.exact:
        shown, overall = [], overall.assign(statistic=np.nan, p_value=np.nan)
    else:
        facts += [*_test_fact("F", f"{fit.df_model}, {fit.df_inference:.0f}", row), *_criteria(row)]
    footnote = f"Std. beta: the change in {fit.response}, in standard deviations, per standard deviation of the column."
    parts: list[Part] = [
        Facts(facts),
        _coefficients(
            coefficient_lines(fit.design),
            fit.tidy(),
            [*shown, ("Std. beta", "std_estimate", fmt.decimals(3))],
            footnote,
        ),
        anova_table(
            "Analysis of variance",
            overall,
            "F is Wald's, under the robust standard errors." * fit.covariance.robust,
        ),
    ]
    return Summary(fit.title, fit.formula, parts, fit.notes)


def _likelihood_facts(fit: "LikelihoodFit", response: tuple[str, str]) -> Facts:
    row = fit.glance().iloc[0]
    facts = [
        (f"{fit.unit.title()}s", fmt.short(fit.n)),
        response,
        ("McFadden R²", fmt.fixed(row.pseudo_r_squared, 4)),
        ("Deviance", fmt.fixed(row.deviance, 1)),
        *_test_fact("Wald chi-square" if fit.covariance.robust else "LR chi-square", str(fit.df_model), row),
        *_criteria(row),
    ]
    return Facts(facts)


def _odds_table(fit: "LikelihoodFit", lines: list[Line], caption: str = "Coefficients", meaning: str = "") -> Table:
    tidy = fit.shown_coefficients.copy()
    wald = "statistic" in tidy
    # The intercept's exponential is an odds, not an odds ratio.
    tidy.loc[fit.coefficient_columns < fit.basis.intercept, "odds_ratio":"odds_ratio_high"] = np.nan
    shown: list[Shown] = [
        *[("z", "statistic", fmt.decimals(2))] * wald,
        ("p", "p_value", fmt.p_values),
        ("Odds ratio", "odds_ratio", fmt.ratios),
        ("95% low", "odds_ratio_low", fmt.ratios),
        ("95% high", "odds_ratio_high", fmt.ratios),
        ("Std. beta", "std_estimate", fmt.decimals(3)),
    ]
    method = "Limits are Wald's," if wald else "p-values and limits are from the penalized likelihood; the limits are"
    footnote = f"{method} for the odds ratio. Std. beta: the change in log-odds per standard deviation of the column."
    return _coefficients(lines, tidy, shown, f"{meaning} {footnote}".lstrip(), caption)


def logistic_summary(fit: "LogisticFit") -> Summary:
    events = f"Events ({fit.outcomes})", f"{fmt.short(fit.events)} ({fmt.percent(fit.events / fit.n)})"
    parts: list[Part] = [_likelihood_facts(fit, events), _odds_table(fit, coefficient_lines(fit.design))]
    return Summary(f"{fit.title} (Firth)" if fit.firth else fit.title, fit.formula, parts, fit.notes)


def class_summary(fit: "ClassFit") -> Summary:
    """The response's classes, and then one table of coefficients for an ordered response, or one for each outcome."""
    lines, count, width = coefficient_lines(fit.design), fit.logits.count, len(fit.shifted)

    def moved(by: int) -> list[Line]:
        return [line if line.column is None else line._replace(column=line.column + by) for line in lines]

    if fit.outcomes.reference is None:
        cuts = [Line(name, "member", row) for row, name in enumerate(fit.coefficient_names[:count])]
        meaning = f"logit P({fit.response} ≤ k) = threshold − x·b, so an odds ratio is that of a higher class."
        tables = [_odds_table(fit, [*moved(count - 1)[1:], Line("Thresholds", "group", None), *cuts], meaning=meaning)]
    else:
        tables = [_odds_table(fit, moved(k * width), f"Log-odds of {fit.odds_of(k * width)}") for k in range(count)]
        tables[:-1] = [replace(table, footnote="") for table in tables[:-1]]
    columns = [
        Column(fit.response, fit.classes),
        Column("Rows", fit.counts, fmt.counts),
        Column("Share", fit.counts / fit.n, fmt.percents),
    ]
    parts: list[Part] = [_likelihood_facts(fit, ("Classes", str(count + 1))), Table("Classes", columns), *tables]
    return Summary(fit.title, fit.formula, parts, fit.notes)
