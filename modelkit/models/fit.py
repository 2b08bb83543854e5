"""What every fitted regression can do, whatever its family."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import critical_value
from modelkit.core.result import Result
from modelkit.data.batches import needs_memory
from modelkit.data.columns import Values
from modelkit.data.frames import Data, as_frame
from modelkit.data.rows import Rows
from modelkit.data.variables import HasInputs, Variable
from modelkit.formulas.design import Design
from modelkit.models.coefficients import covariance_table, tidy_columns
from modelkit.models.covariance import Covariance
from modelkit.models.family import Family
from modelkit.models.frame import ModelFrame, model_frame
from modelkit.models.predictions import augmented, predictions
from modelkit.models.predictor import Linear, Predictor, observe
from modelkit.models.rare_levels import Rare, rare_levels
from modelkit.models.training import Training, holding, no_rows, require_own_rows
from modelkit.solvers.basis import Basis
from modelkit.solvers.kernel import Kernel
from modelkit.solvers.logistic import LOGISTIC


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result, HasInputs):
    """A fitted regression. It keeps its own copy of the rows, so later changes to the data do not reach it."""

    family: ClassVar[Family]
    intervals: ClassVar[tuple[str, ...]]

    design: Design
    weights: str | None
    """The name of the column of weights."""
    training: Training | None
    """The fitted rows, which a loaded fit lacks."""
    basis: Basis
    working: Array
    """The estimates in the basis's working coordinates, to which `covariance` refers."""
    shifted: Array
    estimates: Array
    """The estimates for the user's own columns, in the order of `tidy()`; zero for an aliased one."""
    covariance: Covariance
    n: int | float
    log_likelihood: float
    notes: tuple[str, ...]
    complete_in: tuple[str, ...] = field(default=(), kw_only=True)
    """Other columns in which the fitted rows had to have a value: those that a selection did not choose."""

    @property
    def title(self) -> str:
        return self.family.title

    @property
    def weight_kind(self) -> str | None:
        """What the weights are: "precision", "frequency" or "sampling"; None without weights."""
        return None if self.weights is None else "precision"

    @property
    def unit(self) -> str:
        """What `n` counts."""
        return "case" if self.weight_kind == "frequency" else "row"

    @property
    def problem(self) -> ModelFrame:
        return self._training().problem

    @property
    def y(self) -> Array:
        """The response of the fitted rows, as numbers."""
        return self._training().y

    @property
    def streamed(self) -> bool:
        """Whether the fitted rows are in a source, where only sums can reach them."""
        return self.training is not None and not self.training.problem.in_memory

    @property
    def holds_rows(self) -> bool:
        return self.training is not None and not self.streamed

    def on_sample(self) -> Self:
        """For charts: the same estimates, holding a seeded sample of rows that are in a source."""
        return holding(self, self.posed.problem.on_sample()) if self.streamed else self

    def _training(self) -> Training:
        if self.streamed:
            raise needs_memory()
        return self.posed

    @property
    def posed(self) -> Training:
        """`training`, for code that reads it only through sums."""
        if self.training is None:
            raise no_rows()
        return self.training

    def with_rows(self, data: Data) -> Self:
        """This fit holding the rows of `data`, which must be those that it was fitted to. None changes nothing."""
        if data is None:
            return self
        fit = holding(self, self._frame_for_design(data))
        require_own_rows(fit)
        return fit

    def _frame_for_design(self, data: Data) -> ModelFrame:
        return model_frame(
            self.design,
            as_frame(data),
            weights=self.weights,
            cluster=self.covariance.cluster,
            complete_in=self.complete_in,
        )

    @abstractmethod
    def reproduces_likelihood(self) -> bool:
        """Whether the rows held give the stored measure of fit."""

    @property
    def formula(self) -> str:
        """The formula, as it was given."""
        return self.design.formula.text

    @property
    def response(self) -> str:
        """The name of the response."""
        return self.design.formula.response.name

    @property
    def terms(self) -> list[str]:
        """The names of the terms, without the intercept."""
        return [term.name for term in self.design.terms]

    def input_variables(self) -> list[Variable]:
        return [self.design.variables[name] for name in self.design.formula.inputs]

    @property
    def logits(self) -> Kernel:
        """How the parameters stand to the design columns: one to each, unless there are many classes."""
        return LOGISTIC

    @property
    def df_model(self) -> int:
        return len(self.working) - self.logits.count * self.basis.spans_constant

    @property
    def df_resid(self) -> float:
        return self.n - len(self.working)

    @property
    def coefficients(self) -> pd.Series:
        """The estimates by name; NaN for an aliased column."""
        return pd.Series(np.where(self.estimated, self.estimates, np.nan), self.coefficient_index, name="estimate")

    @property
    def coefficient_columns(self) -> Array:
        """The design column behind each row of `tidy()`."""
        return self.columns_behind(len(self.shifted))

    @property
    def coefficient_names(self) -> list[str]:
        """A name for each row of `tidy()` that no other has."""
        return self.name_coefficients(list(self.design.column_names))

    @property
    def coefficient_index(self) -> pd.Index:
        return pd.Index(self.coefficient_names)

    @property
    def estimated(self) -> Array:
        """Which rows of `tidy()` are not aliased."""
        return np.isin(self.coefficient_columns, self.basis.kept)

    def columns_behind(self, width: int) -> Array:
        """`coefficient_columns`, for a design of any width."""
        return self.logits.owners(width)

    def name_coefficients(self, by_column: list[str]) -> list[str]:
        """A name for each coefficient, from one for each column of this design or of a wider one."""
        return by_column

    def term_column(self) -> list[str]:
        """The `term` column of `tidy()`."""
        return self.coefficient_names

    def to_raw(self, working: Array) -> Array:
        """Working parameters, along the first axis, as the rows of `tidy()`."""
        return self.basis.to_raw(working)

    @property
    def rows(self) -> Rows:
        """The fitted rows, in working coordinates."""
        # The encoder is sent to the rows, and must not take these along.
        problem, y = self.posed
        return self.basis.working_rows(problem.rows(y, replace(self, training=None).encode_response))

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.design, self.basis, self.shifted, self.covariance.matrix)

    @cached_property
    def orthonormal(self) -> Array:
        """The parameters for orthonormal columns, in which hypotheses are stated."""
        return self.logits.lift(self.basis.to_orthonormal) @ self.working

    @cached_property
    def _orthonormal_covariance(self) -> Covariance:
        mapping = self.logits.lift(self.basis.to_orthonormal)
        return replace(self.covariance, matrix=mapping @ self.covariance.matrix @ mapping.T)

    def wald(self, tested: Array, absent: Array) -> float:
        """The chi-square statistic for dropping some orthonormal directions, once the `absent` ones are gone."""
        constraints = self.logits.constraints
        return self._orthonormal_covariance.wald(constraints(tested), self.orthonormal, constraints(absent))

    @cached_property
    def linear_predictor(self) -> Array:
        """x·b on the fitted rows."""
        values = self.predictor.on_matrix(self.problem.matrix)
        values.flags.writeable = False
        return values

    @cached_property
    def rare_levels(self) -> Rare:
        """The levels with only a few rows. A loaded fit cannot tell."""
        if self.training is None:
            return {}
        return rare_levels(self.training.problem)

    @cached_property
    def statsmodels(self) -> Any:
        """This fit as a statsmodels results object, under the user's names. It is built on first use."""
        from modelkit.models.statsmodels_results import as_statsmodels

        if self.streamed:
            raise needs_memory("fit.statsmodels")
        return as_statsmodels(self)

    @property
    @abstractmethod
    def df_inference(self) -> float:
        """The degrees of freedom of tests and limits; infinite where they use the normal distribution."""

    @abstractmethod
    def from_linear(self, linear: Array) -> Array:
        """Predictions on the scale of the response."""

    @abstractmethod
    def encode_response(self, values: Values) -> Array:
        """The response of any rows as the numbers that the model predicts."""

    @abstractmethod
    def anova(self, *, type: Any = 2) -> pd.DataFrame:
        """A test of each term.

        Args:
            type: 2 tests each term after all others that do not contain it, and 1 after the earlier ones.

        Returns:
            A row for each term, with its `df`, `statistic` and `p_value`.
        """

    @abstractmethod
    def test_directions(self, directions: Array) -> dict[str, Any]:
        """The `df`, `statistic` and `p_value` of the test that some orthonormal directions can be dropped."""

    @abstractmethod
    def refit(self, data: Data) -> Self:
        """The same model and options, fitted afresh to other rows.

        Args:
            data: A table with the columns that the model uses.

        Returns:
            A new fit. Levels, means and knots are learned again.
        """

    @abstractmethod
    def fit_again(self, problem: ModelFrame) -> Self:
        """The same estimator, with classical errors, on a problem that is already posed."""

    @abstractmethod
    def standardizing(self) -> float:
        """The sum of squares that turns b·sqrt(a column's sum of squares) into a standardized estimate."""

    @abstractmethod
    def residual_parts(self, linear: Array, y: Array) -> tuple[Array, Array]:
        """Each row's residual, and its variance up to a common factor and before any weight."""

    def _options(self) -> Mapping[str, Any]:
        keywords = {"frequency": "frequencies", "sampling": "sampling_weights"}
        return {
            keywords.get(str(self.weight_kind), "weights"): self.weights,
            "cov": self.covariance.kind,
            "cluster": self.covariance.cluster,
            "functions": self.design.evaluator.functions,
        }

    def cov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates, without aliased columns."""
        return covariance_table(self)

    def tidy(self, *, level: float = 0.95) -> pd.DataFrame:
        """One row per coefficient, with its test, its limits at `level` and its standardized estimate.

        Args:
            level: The confidence level of the limits.

        Returns:
            `term, estimate, std_error, statistic, p_value, conf_low, conf_high, std_estimate`.
        """
        return pd.DataFrame(tidy_columns(self, level))

    @cached_property
    def shown_coefficients(self) -> pd.DataFrame:
        """The table behind what is printed, drawn and reported."""
        return self.tidy()

    def predict(
        self, data: Data = None, *, interval: str | None = None, level: float = 0.95, unseen: str = "error"
    ) -> Any:
        """Predict each row, on the scale of the response; NaN for an incomplete row.

        Args:
            data: New rows. By default, the rows that the model was given. Parquet files, DuckDB or Spark give
                that engine's table, with its own columns and then `prediction`.
            interval: "confidence" for the mean, or, for OLS, "prediction" for one new row.
            level: The confidence level of the interval.
            unseen: For a level that the fit never saw, an "error", or a "missing" prediction in just those rows.
                An engine always gives NULL there.

        Returns:
            A Series on the index of `data`; for many classes, a DataFrame with the probability of each. With
            `interval`, a DataFrame with `estimate`, `lower`, `upper` and `extrapolation`, which is true where an
            input lies outside its fitted range.
        """
        return predictions(self, data, interval, level, unseen)

    def confidence_limits(self, linear: Linear, level: float) -> tuple[Array, Array]:
        """The lower and upper limits of some predictions."""
        reach = critical_value(level, self.df_inference) * np.sqrt(linear.variances)
        return self.from_linear(linear.values - reach), self.from_linear(linear.values + reach)

    def label_predictions(self, values: Array, index: pd.Index) -> Any:
        return pd.Series(values, index=index, name="prediction")

    def label_limits(self, parts: dict[str, Array], extrapolation: Array, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame({**parts, "extrapolation": extrapolation}, index=index)

    def noise_variance(self, frame: pd.DataFrame) -> Array | float:
        return 0.0

    def observed(self, frame: pd.DataFrame) -> Array:
        """The response of new rows, NaN where it is missing."""
        return observe(self.design, frame, self.encode_response)

    def augment(self, data: Data = None, *, unseen: str = "error") -> pd.DataFrame:
        """The data with a `prediction` column, and a `residual` column if it has the response.

        Args:
            data: New rows. By default, the rows that the model was given.
            unseen: For a level that the fit never saw, an "error", or a "missing" prediction in just those rows.

        Returns:
            A new DataFrame, with every row and column of `data`.
        """
        return augmented(self, data, unseen)

    def effect(self, name: str, *, level: float = 0.95) -> pd.DataFrame:
        """Predictions with confidence limits as one input varies, and the others stay typical.

        Typical is the median of a number and the commonest level of a category. With many classes, there is a row
        for each `outcome` and value.

        Args:
            name: The input to vary.
            level: The confidence level of the limits.

        Returns:
            A row for each level, or for each of a grid of numbers: `value, estimate, lower, upper`.
        """
        from modelkit.models.effects import effects, input_named

        name = input_named(self, name)
        return effects(self, [name], level)[name]
