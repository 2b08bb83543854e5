"""Logistic regression for a two-valued response."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.special import expit

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.options import require_choice
from modelkit.core.summary import Summary
from modelkit.core.wording import listing
from modelkit.data.columns import Values
from modelkit.data.frames import Data
from modelkit.data.rows import Block
from modelkit.formulas.evaluation import Functions
from modelkit.models.covariance import Covariance, robust_covariance
from modelkit.models.family import LIKELIHOOD_OPTIONS, ODDS_RATIO, Family, Link
from modelkit.models.frame import ModelFrame, model_frame
from modelkit.models.hypotheses import beyond_constant
from modelkit.models.likelihood_fit import LikelihoodFit, whole
from modelkit.models.likelihood_tests import coefficient_p_values
from modelkit.models.notes import fit_notes
from modelkit.models.responses import Outcomes, binary_response
from modelkit.models.separation import Cause, require_mixed_levels
from modelkit.models.training import Training
from modelkit.models.weights import weight_notes, weight_options, with_scaled_weights
from modelkit.solvers.logistic import LOGISTIC, Firth, logistic_parts
from modelkit.solvers.newton import Likelihood, NoConvergence
from modelkit.solvers.separation import Separation, finite_maximum
from modelkit.solvers.triangular import invert_definite

MOST_PROFILED_CELLS = 1e6


def _density(log_odds: Array) -> Array:
    return expit(log_odds) * expit(-log_odds)


FAMILY = Family(
    name="logit",
    title="Logistic regression",
    kind="binary",
    link=Link(
        "logit",
        special.logit,
        expit,
        _density,
        lambda log_odds: -_density(log_odds) * np.tanh(log_odds / 2),
        sql=lambda writer, log_odds: writer.logistic(log_odds),
    ),
    variance=lambda p: p * (1 - p),
    derivatives=logistic_parts,
    deviances=lambda log_odds, y: -2 * logistic_parts(log_odds, y)[0],
    canonical=True,
    scale="log-odds",
    ratio=ODDS_RATIO,
    options=(*LIKELIHOOD_OPTIONS, "event", "firth"),
)


def logit(
    formula: str,
    data: Data,
    *,
    event: Any = None,
    weights: str | None = None,
    frequencies: str | None = None,
    sampling_weights: str | None = None,
    firth: bool = False,
    cov: str | None = None,
    cluster: str | None = None,
    functions: Functions | None = None,
) -> "LogisticFit":
    """Fit a logistic regression by maximum likelihood. Rows with a missing value are left out, with a note.

    Args:
        formula: Such as "RESPOND ~ AGE + C(CLIMATE)".
        data: A table in memory; or Parquet files, a DuckDB relation or a Spark DataFrame, which are read in batches.
        event: The value whose probability is modelled. Needed unless the response is 0/1 or boolean.
        weights: A column of frequencies. With `cov=` or `cluster=`, use one of the next two in its place.
        frequencies: A column of frequencies: a weight of 3 stands for three such rows, under any kind of errors.
        sampling_weights: A column of sampling weights, whose scale does not matter. They imply robust errors.
        firth: Use Firth's penalty, whose estimates are finite even where an input separates the outcomes.
        cov: "classical", or the robust "HC0" to "HC3". By default "classical"; with sampling weights, "HC1".
        cluster: A column whose groups may be correlated within; gives clustered errors.
        functions: The user's own functions for the formula, by name.

    Returns:
        The fit, whose predictions are probabilities of the event.
    """
    options, kind = weight_options(weights, frequencies, sampling_weights, cov, cluster)
    require_choice("firth", firth, (False, True))
    if firth and kind != "classical":
        raise ModelkitError(
            "Firth's estimate has no robust or clustered errors, and so takes no sampling weights. "
            "Use firth=True or those, not both."
        )
    problem = model_frame(formula, data, functions=functions, **options).with_classes()
    return fit_logit(problem, event=event, firth=firth, cov=kind)


@dataclass(frozen=True, eq=False, repr=False)
class LogisticFit(LikelihoodFit):
    """The result of `logit`. Its predictions are probabilities of the event."""

    family = FAMILY

    outcomes: Outcomes
    events: int | float
    firth: bool
    penalized_ratio: float = np.nan
    """Firth's test of the whole model. It takes a refit, so it is kept for when the rows are gone."""

    @property
    def event(self) -> Any:
        """The value of the response whose probability is modelled."""
        return self.outcomes.event

    @property
    def class_counts(self) -> Array:
        return np.array([self.n - self.events, self.events])

    def odds_of(self, row: int | None = None) -> str:
        return str(self.outcomes)

    def likelihood(self) -> Likelihood:
        return LOGISTIC.likelihood(self.rows, self.basis, Firth() if self.firth else None)

    def null_coefficients(self) -> Array:
        return LOGISTIC.null(self.basis, self.class_counts)

    def from_linear(self, linear: Array) -> Array:
        return expit(linear)

    def residual_parts(self, linear: Array, y: Array) -> tuple[Array, Array]:
        return logistic_parts(linear, y)[1:]

    def row_log_likelihoods(self, linear: Array, y: Array) -> Array:
        return logistic_parts(linear, y)[0]

    def encode_response(self, values: Values) -> Array:
        return self.outcomes.indicate(values)

    def refit(self, data: Data) -> "LogisticFit":
        return logit(self.design.formula.expanded, data, event=self.event, firth=self.firth, **self._options())

    def fit_again(self, problem: ModelFrame) -> "LogisticFit":
        return fit_logit(problem, event=self.event, firth=self.firth)

    def marginal_effects(self, *, level: float = 0.95) -> pd.DataFrame:
        """The average change in probability per unit of each input, or from a category's reference level.

        An input's effect runs through every term that uses it, squares and interactions included.

        Args:
            level: The confidence level of the limits.

        Returns:
            `term, estimate, std_error, statistic, p_value, conf_low, conf_high`. An input that enters through a
            step, such as `I(x > 3)`, has NaN.
        """
        from modelkit.models.marginal_effects import marginal_effects

        return marginal_effects(self, level)

    @cached_property
    def shown_coefficients(self) -> pd.DataFrame:
        """Firth's estimate is for few events, where Wald's limits and tests mislead, so it shows the likelihood's."""
        if not self.firth or not self.holds_rows or len(self.y) * self.basis.rank**2 > MOST_PROFILED_CELLS:
            return self.tidy()
        return self.tidy(limits="profile").drop(columns="statistic").assign(p_value=coefficient_p_values(self))

    def _response_columns(self) -> dict[str, float]:
        return {"events": self.events}

    def _model_statistic(self) -> float:
        return self.penalized_ratio if self.firth else super()._model_statistic()

    def _summary(self) -> Summary:
        from modelkit.models.summaries import logistic_summary

        return logistic_summary(self)


def fit_logit(problem: ModelFrame, *, event: Any = None, firth: bool = False, cov: str = "classical") -> LogisticFit:
    """`logit` on a problem that is already posed."""
    outcomes, y = binary_response(problem.design.formula.response.name, problem.response, event)
    problem = with_scaled_weights(problem)
    rows = problem.rows(y, outcomes.indicate)
    problem.require_room()
    basis, projection = problem.basis_for(rows)
    n, events = whole(basis.total_weight), whole(projection.origin * basis.total_weight + projection.total)
    problem.require_spare_rows(n, basis.rank)
    try:
        if not firth:
            require_mixed_levels(problem, y)
        best, unscaled = finite_maximum(
            LOGISTIC, rows, basis, np.array([n - events, events]), Firth() if firth else None
        )
    except Separation as found:
        raise _separation_error(Cause.of(problem, rows, basis, found, outcomes.indicate), cov) from None
    except NoConvergence:
        raise FitError(
            f"The logit for {outcomes.name} did not converge. Look for wild values in the inputs, such as codes "
            f"for missing, for rare levels, and for inputs that nearly separate the outcomes"
            f"{'' if firth else '; or try firth=True'}."
        ) from None

    def scores(block: Block) -> tuple[Array, Array]:
        _, residuals, variances = logistic_parts(block.x.times(best.at), block.y)
        return block.weighted(residuals), block.weighted(variances)

    covariance = Covariance(
        cov, invert_definite(Firth().information(basis.working_rows(rows), best)) if firth else unscaled, unscaled
    )
    if covariance.robust:
        covariance = robust_covariance(cov, problem, basis.working_rows(rows), scores, unscaled)
    notes = [
        f"The event is {outcomes}: the model gives its probability, against {outcomes.other}.",
        *fit_notes(problem, basis, covariance),
        *weight_notes(problem),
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
        frequencies=problem.frequencies,
        outcomes=outcomes,
        events=events,
        firth=bool(firth),
    )
    return replace(fit, penalized_ratio=fit.test_directions(beyond_constant(basis))["statistic"]) if firth else fit


def _separation_error(cause: Cause, cov: str) -> FitError:
    where = f"every row where it is {listing(cause.levels, last='or')}" if cause.levels else "some or all rows"
    firth = "Use firth=True" if cov == "classical" else "Use firth=True without robust errors or sampling weights"
    return FitError(cause.message(f"the outcome is certain in {where}", firth))
