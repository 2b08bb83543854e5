"""The size of each effect in the user's own units, and the evidence for it. Findings and charts present these."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.formulas.coding import CodedTerm
from modelkit.formulas.contrasts import Treatment
from modelkit.formulas.expressions import Call, Expression
from modelkit.models.effects import GRID_POINTS, TYPICAL_FROM_ROWS
from modelkit.models.fit import Fit
from modelkit.models.likelihood_fit import SinglePredictorFit
from modelkit.models.model import FittedModel

ESTIMATE_AND_INTERVAL = ["estimate", "conf_low", "conf_high"]
MOST_LOG_CHANGE = 20
"""A change in a logged response beyond this is too large to state as a percentage."""


def term_evidence(fit: Fit, tests: pd.DataFrame) -> pd.DataFrame:
    """The rows of an `anova` table that test an effect, the strongest first, with two more columns.

    `coded` is the term itself. `evidence` is its p-value, raised if it may be due to rare levels alone.
    """
    tests = tests[: len(fit.terms)].assign(coded=fit._model.design.terms).dropna(subset="p_value")
    tests = tests.loc[[_tests_an_effect(fit, term) for term in tests["coded"]]]
    thin = fit._model.thin_columns
    tests["evidence"] = [_evidence(fit, row.coded, row.p_value, thin) for row in tests.itertuples()]
    # p-values underflow on many rows, so the statistic breaks their ties.
    return tests.sort_values(["evidence", "statistic"], ascending=[True, False], kind="stable")


def _tests_an_effect(fit: Fit, term: CodedTerm) -> bool:
    """Without an intercept, the first factor's test asks whether all its means are zero, which is not an effect."""
    carries_constant = not fit._model.basis.intercept and all(
        coding is not None and len(coding.suffixes) == len(factor.levels)
        for pieces in term.products[:1]
        for factor, coding in pieces
    )
    return not carries_constant and term.name not in fit._model.covariance.unsupported


def _evidence(fit: Fit, term: CodedTerm, p_value: float, thin: Array) -> float:
    """A term's p-value. If it has rare levels, no less than that of its clearest other level, after Bonferroni."""
    if not thin[term.columns].any():
        return p_value
    columns = fit._model.coefficient_columns
    others = fit._shown_coefficients["p_value"][np.isin(columns, term.columns) & ~thin[columns]].dropna()
    return max(p_value, others.min() * len(others)) if len(others) else 1.0


def log_unit(fit: Fit, expression: Expression) -> float | None:
    """If an expression is the logarithm of a column, the natural logarithm of its base.

    A response has none unless its errors are symmetric or its fit a quantile: only then can the logarithm be undone.
    """
    redefined = isinstance(expression.node, Call) and expression.node.function in fit._model.design.evaluator.functions
    family = fit.family
    additive = family.kind == "number" and family.support == "real" and family.scale is None
    stays_logged = expression is fit._model.design.formula.response and not additive
    return None if redefined or stays_logged else expression.log_unit


def relative_change(fit: Fit, change: Any) -> Any:
    """For a response log(y), the share by which y grows when the response changes by `change`; otherwise None."""
    unit = log_unit(fit, fit._model.design.formula.response)
    return np.expm1(change * unit) if unit and np.max(np.abs(change * unit)) < MOST_LOG_CHANGE else None


def _step_for(values: Any) -> float:
    """The step in an input for which to state its effect: 1, or else a power of ten near its standard deviation."""
    some = np.asarray(values[:: len(values) // TYPICAL_FROM_ROWS + 1], dtype=float)
    spread = some.std()
    if not spread or (spread < 8 and (spread >= 0.3 or not (some % 1).any())):
        return 1.0
    return float(10 ** np.floor(np.log10(spread * 1.25)))


def step_label(step: float) -> str:
    return "" if step == 1 else f" (+{fmt.short(step)})"


def _natural_step(model: FittedModel, column: int) -> float:
    """`_step_for` a design column."""
    if model.training is None:
        return 1.0
    model = model.on_sample()
    some = model.frame.matrix.take(slice(None, None, len(model.y) // 2000 + 1))
    return _step_for(some.times(np.arange(len(model.shifted)) == column))


class StepEffect(NamedTuple):
    """What one step in a term's column does to the linear predictor."""

    row: int
    """The coefficient's row of `tidy()`."""
    step: float
    """1 for a level, a rise of 10% in a logged input, and otherwise a round amount that suits the input's spread."""
    change: Array
    """The estimate and the ends of its confidence interval."""
    std_error: float

    @property
    def ratio(self) -> Array:
        return np.exp(np.minimum(self.change, 700))


def step_effect(fit: Fit, term: CodedTerm) -> StepEffect | None:
    """The effect of a term of one factor, by its clearest coefficient that does not rest on a rare level.

    None if its coefficients have no such reading: for a spline, contrasts other than treatment, or an aliased column.
    """
    model = fit._model
    (expression,) = term.term.factors
    factor, columns = model.design.factors[expression], model.coefficient_columns
    rows = fit._shown_coefficients[np.isin(columns, term.columns) & ~model.thin_columns[columns]]
    against_reference = isinstance(factor.contrast, Treatment) and len(term.columns) < len(factor.levels)
    if rows["estimate"].isna().any() or factor.width or (factor.levels and not against_reference):
        return None
    if factor.levels:
        step = 1.0
    elif unit := log_unit(fit, expression):
        step = np.log(1.1) / unit
    else:
        step = _natural_step(model, term.columns[0])
    row = int((rows["estimate"] / rows["std_error"]).abs().fillna(0).idxmax())
    change = rows.loc[row, ESTIMATE_AND_INTERVAL].to_numpy(dtype=float) * step
    return StepEffect(row, step, change, rows["std_error"][row] * step)


class EffectPath(NamedTuple):
    """The prediction as one input varies and the others stay typical."""

    values: list[Any]
    predictions: Array
    continuous: bool
    outcome: Any = None
    """With many classes, the one whose probability the input moves most."""
    unlogged: bool = False
    """Whether the predictions of a response log(y) were turned into medians, or other quantiles, of y."""
    share: float = 1.0
    """About how much of the rows, in the middle of the input's range, the values span."""


def effect_path(fit: Fit, name: str) -> EffectPath | None:
    """None if the input has rare levels, has no prediction somewhere, or changes nothing."""
    model = fit._model
    if any(name in factor.expression.columns for factor in model.rare_levels):
        return None
    table, outcome, share = fit.effect(name), None, 1.0
    if fit.family.kind == "classes":
        outcome, table = max(table.groupby("outcome", sort=False), key=lambda group: np.ptp(group[1]["estimate"]))
    if table["estimate"].isna().any() or np.ptp(table["estimate"]) == 0:
        return None
    continuous = len(table) == GRID_POINTS and not model.design.is_categorical(name)
    if continuous:
        # The ends of a curve rest on few rows, so only the middle 90% of the input is kept.
        ends = np.quantile(np.asarray(model.on_sample().frame.sample.values[name]), [0.05, 0.95])
        middle = table["value"].between(*model.design.variables[name].restore(ends))
        if middle.sum() > 2:
            table, share = table[middle], 0.9
    values, predictions = list(table["value"]), table["estimate"].to_numpy()
    if (unit := log_unit(fit, model.design.formula.response)) and predictions.max() * unit < 700:
        return EffectPath(values, np.exp(predictions * unit), continuous, unlogged=True, share=share)
    return EffectPath(values, predictions, continuous, outcome, share=share)


def standardized_slopes(fit: Fit) -> pd.DataFrame:
    """The coefficients that have a standardized estimate, with its interval and their design `column`."""
    table = fit._shown_coefficients.assign(column=fit._model.coefficient_columns).dropna(subset="std_estimate")
    scale = (table["std_estimate"] / table["estimate"]).fillna(0)
    return table.assign(std_low=table["conf_low"] * scale, std_high=table["conf_high"] * scale)


def ratios_per_step(fit: Fit, slopes: pd.DataFrame) -> pd.DataFrame:
    """For some rows of `standardized_slopes`, a round `step` in each column, and its ratio and confidence interval."""
    steps = [_natural_step(fit._model, column) for column in slopes["column"]]
    # Beyond this range, a logarithmic axis cannot be drawn.
    ratios = np.exp(slopes[ESTIMATE_AND_INTERVAL].mul(steps, axis=0).clip(-28, 28))
    return ratios.assign(step=steps)


def marginal_effects_per_step(fit: SinglePredictorFit) -> pd.DataFrame:
    """The average marginal effects, each for a round `step` in its input."""
    table, values = fit.marginal_effects().dropna(), fit._model.frame.sample.values
    steps = [_step_for(values[name]) if name in values else 1 for name in table["term"]]
    return table[[*ESTIMATE_AND_INTERVAL, "std_error"]].mul(steps, axis=0).assign(term=table["term"], step=steps)
