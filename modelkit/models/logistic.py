"""Logistic regression for a two-valued response."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.options import require_choice
from modelkit.core.summary import Summary
from modelkit.core.wording import agreeing, listing
from modelkit.data.columns import Coded, Values
from modelkit.data.frames import Data
from modelkit.data.rows import Block, Rows
from modelkit.formulas.evaluation import Functions
from modelkit.models.covariance import Covariance, covariance_kind, robust_covariance
from modelkit.models.fit import Fit, Training
from modelkit.models.hypotheses import beyond_constant
from modelkit.models.likelihood_tests import (
    coefficient_p_values,
    directions_test,
    model_test,
    profile_limits,
    term_tests,
)
from modelkit.models.notes import fit_notes
from modelkit.models.problem import Problem, pose
from modelkit.models.responses import Outcomes, binary_response
from modelkit.solvers.basis import Basis
from modelkit.solvers.logistic import (
    firth_covariance,
    fit_logistic,
    logistic_likelihood,
    logistic_parts,
    null_coefficients,
)
from modelkit.solvers.newton import Likelihood, NoConvergence
from modelkit.solvers.separation import Separation, fewest_groups

MOST_PROFILED_CELLS = 1e6


def logit(
    formula: str,
    data: Data,
    *,
    event: Any = None,
    weights: str | None = None,
    firth: bool = False,
    cov: str = "classical",
    cluster: str | None = None,
    functions: Functions | None = None,
) -> "LogisticFit":
    """Fit a logistic regression by maximum likelihood. Rows with a missing value are left out, with a note.

    Args:
        formula: Such as "RESPOND ~ AGE + C(CLIMATE)".
        event: The value whose probability is modelled. Needed unless the response is 0/1 or boolean.
        weights: A column of frequencies: a weight of 3 stands for three such rows.
        firth: Use Firth's penalty, whose estimates are finite even where an input separates the outcomes.
        cov: "classical", or "HC0" to "HC3" for robust errors, which treat weights as sampling weights.
        cluster: A column whose groups may be correlated within; gives clustered errors.
        functions: The user's own functions for the formula, by name.
    """
    kind = covariance_kind(cov, cluster)
    require_choice("firth", firth, (False, True))
    if firth and kind != "classical":
        raise ModelkitError("Firth's estimate has no robust or clustered errors. Use firth=True or those, not both.")
    problem = pose(
        formula, data, weights=weights, cluster=cluster, functions=functions, frequencies=kind == "classical"
    )
    return fit_logit(problem, event=event, firth=firth, cov=kind)


@dataclass(frozen=True, eq=False, repr=False)
class LogisticFit(Fit):
    """The result of `logit`. Its predictions are probabilities of the event."""

    title = "Logistic regression"
    intervals = ("confidence",)

    outcomes: Outcomes
    events: float
    firth: bool
    penalized_ratio: float = np.nan
    """Firth's test of the whole model. It takes a refit, so it is kept for when the rows are gone."""

    @property
    def event(self) -> Any:
        """The value of the response whose probability is modelled."""
        return self.outcomes.event

    @property
    def null_log_likelihood(self) -> float:
        rate = self.events / self.n if self.basis.spans_constant else 0.5
        return float(xlogy(self.events, rate) + xlogy(self.n - self.events, 1 - rate))

    @property
    def df_inference(self) -> float:
        return np.inf

    def likelihood(self) -> Likelihood:
        """The function that the estimates maximize."""
        return logistic_likelihood(self.rows, self.basis, firth=self.firth)

    def null_coefficients(self) -> Array:
        return null_coefficients(self.basis, self.events / self.n)

    def from_linear(self, linear: Array) -> Array:
        return expit(linear)

    def residual_parts(self, linear: Array, y: Array) -> tuple[Array, Array]:
        return logistic_parts(linear, y)[1:]

    def test_directions(self, directions: Array) -> dict[str, Any]:
        return directions_test(self, directions)

    def encode_response(self, values: Values) -> Array:
        return self.outcomes.indicate(values)

    def refit(self, data: Data) -> "LogisticFit":
        return logit(self.design.formula.expanded, data, event=self.event, firth=self.firth, **self._options())

    def tidy(self, *, level: float = 0.95, limits: str = "wald") -> pd.DataFrame:
        """One row per coefficient, with its Wald test and odds ratio.

        Args:
            limits: "wald", or "profile" for limits from the likelihood, which are better on few events.
        """
        require_choice("limits", limits, ("wald", "profile"))
        columns = self._coefficient_columns(level)
        if limits == "profile":
            columns["conf_low"], columns["conf_high"] = profile_limits(self, level)
        with np.errstate(over="ignore"):
            columns["odds_ratio"] = np.exp(columns["estimate"])
            columns["odds_ratio_low"] = np.exp(columns["conf_low"])
            columns["odds_ratio_high"] = np.exp(columns["conf_high"])
        return pd.DataFrame(columns)

    def glance(self) -> pd.DataFrame:
        """One row, with the deviances, McFadden's pseudo-R² and two others, and the test of the whole model."""
        value, null = self.log_likelihood, self.null_log_likelihood
        cox_snell = -np.expm1(2 * (null - value) / self.n)
        columns = {
            **self._glance_columns(),
            "deviance": -2 * value,
            "null_deviance": -2 * null,
            "pseudo_r_squared": 1 - value / null,
            "cox_snell_r_squared": cox_snell,
            "nagelkerke_r_squared": cox_snell / -np.expm1(2 * null / self.n),
            "events": self.events,
            **model_test(self),
        }
        return pd.DataFrame([columns])

    def anova(self, *, type: int = 2, test: str | None = None) -> pd.DataFrame:
        """A chi-square test of each term.

        Args:
            type: 2 tests each term after all others that do not contain it, and 1 after the earlier ones.
            test: "lr" for the likelihood ratio, or "wald". The default is "lr" unless errors are robust.
        """
        require_choice("type", type, (1, 2))
        require_choice("test", test, (None, "lr", "wald"))
        return term_tests(self, type, test or ("wald" if self.covariance.robust else "lr"))

    def marginal_effects(self, *, level: float = 0.95) -> pd.DataFrame:
        """The average change in probability per unit of each input, or from a category's reference level.

        An input's effect runs through every term that uses it, squares and interactions included.
        """
        from modelkit.models.marginal_effects import marginal_effects

        return marginal_effects(self, level)

    def _repose(self, data: Data) -> Problem:
        problem = super()._repose(data)
        return _with_sampling_weights(problem) if self.covariance.robust else problem

    @cached_property
    def shown_coefficients(self) -> pd.DataFrame:
        """Firth's estimate is for few events, where Wald's limits and tests mislead, so it shows the likelihood's."""
        if not self.firth or self.training is None or len(self.y) * self.basis.rank**2 > MOST_PROFILED_CELLS:
            return self.tidy()
        return self.tidy(limits="profile").drop(columns="statistic").assign(p_value=coefficient_p_values(self))

    def _reproduces_likelihood(self) -> bool:
        mean = np.average(logistic_parts(self.linear_predictor, self.y)[0], weights=self.problem.sample.weights)
        return bool(np.isclose(mean * self.n, self.log_likelihood, rtol=1e-8))

    def _standardizing(self) -> float:
        return self.n - 1

    def _summary(self) -> Summary:
        from modelkit.models.summaries import logistic_summary

        return logistic_summary(self)


def fit_logit(problem: Problem, *, event: Any = None, firth: bool = False, cov: str = "classical") -> LogisticFit:
    """`logit` on a problem that is already posed."""
    outcomes, y = binary_response(problem.design.formula.response.name, problem.response, event)
    if cov != "classical":
        problem = _with_sampling_weights(problem)
    weights = problem.sample.weights
    rows = Rows(problem.matrix, y, weights)
    basis, _ = problem.basis_for(rows)
    n, events = (_whole(total) for total in (basis.total_weight, y.sum() if weights is None else y @ weights))
    problem.require_spare_rows(n, basis.rank)
    try:
        best, unscaled = fit_logistic(rows, basis, events / n, firth=firth)
    except Separation as found:
        raise _separation_error(problem, rows, basis, outcomes, found) from None
    except NoConvergence:
        raise FitError(
            f"The logit for {outcomes.name} did not converge. Look for wild values in the inputs, such as codes "
            f"for missing, and for rare levels{'' if firth else '; or try firth=True'}."
        ) from None

    def scores(block: Block) -> tuple[Array, Array]:
        _, residuals, variances = logistic_parts(block.x.times(best.at), block.y)
        return block.weighted(residuals), block.weighted(variances)

    covariance = Covariance(cov, firth_covariance(rows, basis, best.at) if firth else unscaled, unscaled)
    if covariance.robust:
        covariance = robust_covariance(cov, problem, basis.working_rows(rows), scores, unscaled)
    notes = [
        f"The event is {outcomes}: the model gives its probability, against {outcomes.other}.",
        *fit_notes(problem, basis, covariance),
        *_weight_notes(problem, covariance),
    ]
    if firth:
        notes.append(
            "The estimates use Firth's penalty. tidy() gives Wald's limits unless you ask for limits=\"profile\"."
        )
    fit = LogisticFit(
        problem.design,
        problem.weights,
        Training(problem, y),
        basis,
        working=best.at,
        shifted=basis.to_shifted(best.at),
        estimates=basis.to_raw(best.at),
        covariance=covariance,
        n=n,
        log_likelihood=float(best.value),
        notes=tuple(notes),
        outcomes=outcomes,
        events=events,
        firth=bool(firth),
    )
    return replace(fit, penalized_ratio=fit.test_directions(beyond_constant(basis))["statistic"]) if firth else fit


def _with_sampling_weights(problem: Problem) -> Problem:
    """Sampling weights have no scale of their own, so they are made to add up to the number of rows."""
    weights = problem.sample.weights
    return (
        problem
        if weights is None
        else replace(problem, sample=replace(problem.sample, weights=weights / weights.mean()))
    )


def _whole(total: Any) -> float:
    return round(total) if abs(total - round(total)) < 1e-12 * total else float(total)


def _weight_notes(problem: Problem, covariance: Covariance) -> list[str]:
    weights = problem.sample.weights
    if weights is None:
        return []
    if covariance.robust:
        return [
            f"{problem.weights} is taken as sampling weights, scaled to a mean of 1. The standard errors and "
            "Wald tests allow for that; AIC, diagnostics and the limits of AUC are approximate."
        ]
    note = f"Each row counts {problem.weights} times."
    if (weights % 1).any():
        note += ' Some weights are fractional: if they are sampling weights, these errors do not apply; use cov="HC1".'
    return [note]


def _separation_error(problem: Problem, rows: Rows, basis: Basis, outcomes: Outcomes, found: Separation) -> FitError:
    design = problem.design
    found = fewest_groups(rows, basis, found, [term.columns for term in design.terms])
    involved = [term for term in design.terms if np.isin(found.columns, term.columns).any()]
    names = listing(term.name for term in involved) + " together" * (len(involved) > 1)
    where = "some or all rows"
    factors = [design.factors[factor] for term in involved for factor in term.term.factors]
    if len(factors) == 1 and factors[0].levels:
        coded = Coded(problem.matrix.values[factors[0]], factors[0].levels)
        pure = np.flatnonzero(coded.counts(rows.y) * coded.counts(1 - rows.y) == 0)
        where = f"every row where it is {listing((coded.levels[code] for code in pure), last='or')}"
    merge = ", merge rare levels" if any(len(factor.levels) > 2 for factor in factors) else ""
    return FitError(
        f"{names} {agreeing(len(involved), 'separates', 'separate')} the values of {outcomes.name}: the outcome is "
        f"certain in {where}, so no finite estimate exists. Use firth=True{merge}, or leave "
        f"{agreeing(len(involved), 'the term', 'a term')} out."
    )
