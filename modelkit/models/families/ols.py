"""Linear regression."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import f_p
from modelkit.core.options import require_choice
from modelkit.core.summary import Summary
from modelkit.data.columns import Values
from modelkit.data.frames import Data
from modelkit.data.rows import Block, Rows
from modelkit.data.sample import inverse_weights
from modelkit.formulas.evaluation import Functions
from modelkit.formulas.expressions import Name
from modelkit.models.coefficients import glance_columns
from modelkit.models.covariance import Covariance, covariance_kind, robust_covariance
from modelkit.models.family import COMMON_OPTIONS, Family, Link
from modelkit.models.fit import Fit
from modelkit.models.frame import TINY, ModelFrame, model_frame, too_small
from modelkit.models.hypotheses import beyond_constant, hypotheses
from modelkit.models.normal_errors import is_exact, normal_log_likelihood, weights_note
from modelkit.models.notes import fit_notes
from modelkit.models.responses import constant_response, numeric_response
from modelkit.models.training import Training
from modelkit.solvers.basis import Projection
from modelkit.solvers.least_squares import least_squares
from modelkit.solvers.triangular import times_transpose


def _unchanged(values: Any) -> Any:
    return values


def _derivatives(linear: Array, y: Array) -> tuple[Array, Array, Array]:
    residuals = y - linear
    return -(residuals**2 + np.log(2 * np.pi)) / 2, residuals, np.ones(residuals.shape)


FAMILY = Family(
    name="ols",
    title="Linear regression",
    kind="number",
    link=Link("identity", _unchanged, _unchanged, np.ones_like, np.zeros_like, sql=lambda _, linear: linear),
    variance=np.ones_like,
    derivatives=_derivatives,
    deviances=lambda linear, y: (y - linear) ** 2,
    canonical=True,
    least_squares=True,
    estimates_dispersion=True,
    scale=None,
    options=COMMON_OPTIONS,
)


def ols(
    formula: str,
    data: Data,
    *,
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | None = None,
    functions: Functions | None = None,
) -> "LinearFit":
    """Fit a linear regression by least squares. Rows with a missing value are left out, with a note.

    Args:
        formula: Such as "MEDV ~ CRIM + RM + log(LSTAT)".
        data: A table in memory; or Parquet files, a DuckDB relation or a Spark DataFrame, which are read in batches.
        weights: A column of precision weights, as in R's `lm`.
        cov: "classical", or "HC0" to "HC3" for errors that are robust to unequal variance.
        cluster: A column whose groups may be correlated within; gives clustered errors.
        functions: The user's own functions for the formula, by name.

    Returns:
        The fit, which prints its coefficients and analysis of variance.
    """
    kind = covariance_kind(cov, cluster)
    return fit_ols(model_frame(formula, data, weights=weights, cluster=cluster, functions=functions), kind)


@dataclass(frozen=True, eq=False, repr=False)
class LinearFit(Fit):
    """The result of `ols`."""

    family = FAMILY
    intervals = ("confidence", "prediction")

    rss: float
    centred_squares: float
    """The response's sum of squares about its mean."""
    tss: float
    """The same, or about zero if the model has no constant."""

    @property
    def sigma(self) -> float:
        """The residual standard deviation."""
        return float(np.sqrt(self.rss / self.df_resid))

    @property
    def r_squared(self) -> float:
        """The share of the response's sum of squares that the model explains; uncentred if it has no constant."""
        return max(1 - self.rss / self.tss, 0.0) if self.df_model else 0.0

    @property
    def exact(self) -> bool:
        """Whether the residuals are nothing but rounding error."""
        return is_exact(self.rss, self.tss)

    @property
    def df_inference(self) -> float:
        return self.covariance.n_clusters - 1 if self.covariance.n_clusters else self.df_resid

    def from_linear(self, linear: Array) -> Array:
        return linear

    def residual_parts(self, linear: Array, y: Array) -> tuple[Array, Array]:
        return y - linear, np.ones(len(y))

    def encode_response(self, values: Values) -> Array:
        return numeric_response(self.response, values)

    def fit_again(self, problem: ModelFrame) -> "LinearFit":
        return fit_ols(problem)

    def refit(self, data: Data) -> "LinearFit":
        return ols(self.design.formula.expanded, data, **self._options())

    def glance(self) -> pd.DataFrame:
        """One row, with R², the residual standard deviation and the F test of the whole model."""
        model = self.test_directions(beyond_constant(self.basis))
        columns = {
            **glance_columns(self),
            "r_squared": self.r_squared,
            "adj_r_squared": 1 - (1 - self.r_squared) * (self.df_model + self.df_resid) / self.df_resid,
            "sigma": self.sigma,
            "statistic": model["statistic"],
            "p_value": model["p_value"],
        }
        return pd.DataFrame([columns])

    def anova(self, *, type: int | str = 2) -> pd.DataFrame:
        """Sums of squares and F tests. With robust or clustered errors, F is the Wald statistic under those.

        Args:
            type: 2 tests each term after all others that do not contain it, and 1 after the earlier ones.
                "overall" divides the total between the model and the residuals.

        Returns:
            A row for each term and for the residuals: `term, df, sum_sq, mean_sq, statistic, p_value`.
        """
        require_choice("type", type, (1, 2, "overall"))
        residual = {"term": "Residual", "df": self.df_resid, "sum_sq": self.rss, "mean_sq": self.sigma**2}
        if type == "overall":
            total = {"term": "Total", "df": self.df_model + self.df_resid, "sum_sq": self.tss}
            return pd.DataFrame(
                [{"term": "Model", **self.test_directions(beyond_constant(self.basis))}, residual, total]
            )
        asked = hypotheses(self.design, self.basis, int(type))
        tests = [
            {"term": term, **self.test_directions(tested, absent if type == 2 else None)}
            for term, tested, absent in asked
        ]
        return pd.DataFrame([*tests, residual], columns=["term", "df", "sum_sq", "mean_sq", "statistic", "p_value"])

    def test_directions(self, directions: Array, absent: Array | None = None) -> dict[str, Any]:
        df = len(directions)
        squares = np.sum((directions @ self.orthonormal) ** 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = squares / df
            if self.covariance.robust:
                f = np.float64(self.wald(directions, directions[:0] if absent is None else absent)) / df
            else:
                f = mean / self.sigma**2
        p = f_p(f, df, self.df_inference)
        return {"df": df, "sum_sq": squares, "mean_sq": mean, "statistic": f, "p_value": p}

    def reproduces_likelihood(self) -> bool:
        rss = np.average((self.y - self.linear_predictor) ** 2, weights=self.problem.sample.weights)
        return bool(np.isclose(rss * self.basis.total_weight, self.rss, rtol=1e-6, atol=1e-12 * self.tss))

    def standardizing(self) -> float:
        return self.centred_squares

    def noise_variance(self, frame: pd.DataFrame) -> Array | float:
        name = self.weights
        return self.sigma**2 * (1 if name is None else inverse_weights(name, frame))

    def _summary(self) -> Summary:
        from modelkit.models.summaries import linear_summary

        return linear_summary(self)


def _centred_squares(rows: Rows, projection: Projection, total_weight: float) -> float:
    """By subtraction, unless that would lose digits."""
    offset = projection.total / total_weight
    if offset * projection.total <= 0.9 * projection.squares:
        return projection.squares - offset * projection.total
    mean = projection.origin + offset
    return float(rows.sum(lambda block: block.weighted(block.y - mean) @ (block.y - mean)))


def fit_ols(problem: ModelFrame, cov: str = "classical") -> LinearFit:
    """`ols` on a problem that is already posed."""
    response, n, weights = problem.design.formula.response, problem.counts[0], problem.sample.weights
    y = numeric_response(response.name, problem.response)
    rows = problem.rows(y, partial(numeric_response, response.name))
    problem.require_room()
    basis, projection = problem.basis_for(rows)
    problem.require_spare_rows(n, basis.rank)
    if np.ptp(y) <= 1e-15 * abs(y[0]):
        raise constant_response(response.name, y[0])
    if np.ptp(y) < TINY:
        raise too_small(response.name)
    solution = least_squares(rows, basis, projection)
    centred = _centred_squares(rows, projection, basis.total_weight)
    tss = centred if basis.spans_constant else projection.squares

    unscaled = times_transpose(basis.from_orthonormal)
    if cov == "classical":
        covariance = Covariance(cov, unscaled * (solution.rss / (n - basis.rank)), unscaled)
    else:

        def scores(block: Block) -> tuple[Array, Array]:
            return block.weighted(block.y - block.x.times(solution.working)), block.weighted(np.ones(len(block.y)))

        covariance = robust_covariance(cov, problem, basis.working_rows(rows), scores, unscaled)

    log_likelihood = normal_log_likelihood(solution.rss, n, problem.log_weights)
    notes = fit_notes(problem, basis, covariance)
    if weights is not None:
        notes.append(weights_note(problem.weights))
    if not isinstance(response.node, Name):
        notes.append(f"Predictions, residuals and R² are on the scale of {response.name}.")
    if not basis.spans_constant:
        notes.append("The model has no intercept, so R² is uncentred: do not compare it with that of a model with one.")
    if is_exact(solution.rss, tss):
        notes.append("The model fits every row exactly, so its standard errors and tests reflect rounding alone.")
    return LinearFit(
        problem.design,
        problem.weights,
        Training(problem, y),
        basis,
        working=solution.working,
        shifted=solution.shifted,
        estimates=solution.raw,
        covariance=covariance,
        n=n,
        log_likelihood=float(log_likelihood),
        notes=tuple(notes),
        rss=solution.rss,
        centred_squares=centred,
        tss=tss,
    )
