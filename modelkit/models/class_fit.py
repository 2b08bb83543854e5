"""What the fits of a many-valued response share, whether or not its classes are ordered."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from modelkit.core.arrays import Array
from modelkit.core.distributions import critical_value
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.summary import Summary
from modelkit.core.wording import counted, listing
from modelkit.data.columns import Values
from modelkit.data.frames import Data, as_frame, with_columns
from modelkit.data.rows import Block, Rows
from modelkit.models.classes import Classes
from modelkit.models.covariance import Covariance, robust_covariance
from modelkit.models.frame import ModelFrame
from modelkit.models.likelihood_fit import LikelihoodFit, whole
from modelkit.models.notes import fit_notes
from modelkit.models.predictor import Linear, Predictor
from modelkit.models.separation import Cause, require_mixed_levels
from modelkit.models.training import Training
from modelkit.models.weights import weight_notes, with_scaled_weights
from modelkit.solvers.many_classes import ClassKernel, complements
from modelkit.solvers.newton import Likelihood, NoConvergence
from modelkit.solvers.separation import Separation, finite_maximum

MOST_PARAMETERS = 5000


@dataclass(frozen=True, eq=False, repr=False)
class ClassFit(LikelihoodFit):
    """A fit that gives each of several classes a probability. `shifted` has a column for each linear predictor."""

    outcomes: Classes
    counts: Array

    @classmethod
    def of(cls, problem: ModelFrame, outcomes: Classes, cov: str = "classical") -> Self:
        """The fit of a problem that is already posed."""
        if cov in ("HC2", "HC3"):
            raise ModelkitError(f'{cov} errors are defined for ols and logit only. Use cov="HC1".')
        problem = with_scaled_weights(problem)
        logits, y = outcomes.logits, outcomes.encode(problem.response)
        require_few_parameters(outcomes, problem.matrix.width)
        problem.require_room()
        rows = Rows(problem.matrix, y, problem.sample.weights)
        basis, counts = problem.basis_for(rows)[0], count_classes(rows, outcomes)
        n = whole(basis.total_weight)
        problem.require_spare_rows(n, len(logits.owners(basis.rank)))
        try:
            require_mixed_levels(problem, y, logits)
            best, unscaled = finite_maximum(logits, rows, basis, counts)
        except Separation as found:
            raise _separation_error(Cause.of(problem, rows, basis, found, outcomes.encode, logits), outcomes) from None
        except NoConvergence:
            raise FitError(
                f"The {cls.family.title.lower()} of {outcomes.name} did not converge. Look for wild values in the "
                "inputs, such as codes for missing, for rare levels and classes, and for inputs that nearly separate "
                "them."
            ) from None
        by_column = logits.as_matrix(best.at)

        def scores(block: Block) -> tuple[Array, Array]:
            slopes = logits.slopes(block.x.mapped(by_column), block.y)
            return logits.spread(block.x.columns(), block.weighted(slopes)), np.zeros(0)

        covariance = Covariance(cov, unscaled, unscaled)
        if covariance.robust:
            covariance = robust_covariance(cov, problem, basis.working_rows(rows), scores, unscaled, whole=True)
        return cls(
            problem.design,
            problem.weights,
            Training(problem, y),
            basis,
            working=best.at,
            shifted=basis.to_shifted(by_column),
            estimates=cls._tabulated(basis.to_raw(by_column)),
            covariance=covariance,
            n=n,
            log_likelihood=float(best.value),
            notes=(
                *outcomes.notes(),
                *fit_notes(problem, basis, covariance),
                *weight_notes(problem),
            ),
            frequencies=problem.frequencies,
            outcomes=outcomes,
            counts=counts,
        )

    @staticmethod
    @abstractmethod
    def _tabulated(by_column: Array) -> Array:
        """Coefficients by column and predictor, on the first two axes, as the rows of `tidy()`."""

    @property
    def classes(self) -> list[Any]:
        """The values of the response, in the order of the columns of `predict`."""
        return list(self.outcomes.levels)

    @property
    def class_counts(self) -> Array:
        return self.counts

    @cached_property
    def logits(self) -> ClassKernel:
        return self.outcomes.logits

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.design, self.basis, self.shifted, self.logits.as_pairs(self.covariance.matrix))

    @cached_property
    def statsmodels(self) -> Any:
        """This fit as statsmodels' MNLogit or OrderedModel results. It is built on first use."""
        from modelkit.models.statsmodels_classes import classes_as_statsmodels

        return classes_as_statsmodels(self)

    def to_raw(self, working: Array) -> Array:
        by_column = self.logits.as_matrix(working)
        raw = self.basis.to_raw(by_column.reshape(len(by_column), -1))
        return self._tabulated(raw.reshape(-1, *by_column.shape[1:]))

    def likelihood(self) -> Likelihood:
        return self.logits.likelihood(self.rows, self.basis)

    def null_coefficients(self) -> Array:
        return self.logits.null(self.basis, self.counts)

    def encode_response(self, values: Values) -> Array:
        return self.outcomes.encode(values)

    def fit_again(self, problem: ModelFrame) -> Self:
        return self.of(problem, self.outcomes)

    def log_probabilities(self, linear: Array) -> Array:
        """A column for each class, from a column for each linear predictor."""
        with np.errstate(invalid="ignore"):
            return self.logits.log_probabilities(linear.T).T

    def from_linear(self, linear: Array) -> Array:
        return np.exp(self.log_probabilities(linear))

    def row_log_likelihoods(self, linear: Array, y: Array) -> Array:
        return self.log_probabilities(linear)[np.arange(len(y)), y.astype(np.intp)]

    def residual_parts(self, linear: Array, y: Array) -> tuple[Array, Array]:
        chances = self.from_linear(linear)
        return (y[:, None] == np.arange(len(self.counts))) - chances, chances * (1 - chances)

    def confidence_limits(self, linear: Linear, level: float) -> tuple[Array, Array]:
        """By the delta method on the log-odds of each class against the rest, so that they stay between 0 and 1."""
        chances = self.from_linear(linear.values).T
        others = complements(chances)
        with np.errstate(all="ignore"):
            slopes = self.logits.jacobian(linear.values.T) / np.maximum(chances * others, 1e-300)[:, None]
            variances = np.einsum("cjn,njk,ckn->cn", slopes, linear.variances, slopes, optimize=True)
            log_odds, reach = np.log(chances / others), critical_value(level) * np.sqrt(np.maximum(variances, 0))
        return expit(log_odds - reach).T, expit(log_odds + reach).T

    def classify(self, data: Data = None, *, unseen: str = "error") -> pd.Series:
        """The most probable class of each row, as a categorical Series; missing for an incomplete row.

        Args:
            data: New rows. By default, the rows that the model was given.
            unseen: For a level that the fit never saw, an "error", or a "missing" prediction in just those rows.

        Returns:
            A Series on the index of `data`.
        """
        return self.classified(data, unseen=unseen)["prediction"]

    def classified(self, data: Data = None, *, unseen: str = "error") -> pd.DataFrame:
        """The most probable class as `prediction`, and a `probability_` column for each class.

        Args:
            data: New rows. By default, the rows that the model was given.
            unseen: For a level that the fit never saw, an "error", or a "missing" prediction in just those rows.

        Returns:
            A DataFrame on the index of `data`.
        """
        chances = self.predict(data, unseen=unseen)
        values, table = chances.to_numpy(), chances.add_prefix("probability_").rename_axis(columns=None)
        codes, ordered = np.where(np.isnan(values[:, 0]), -1, values.argmax(axis=1)), self.outcomes.reference is None
        table.insert(0, "prediction", pd.Categorical.from_codes(codes, pd.Index(self.classes), ordered=ordered))
        return table

    def augment(self, data: Data = None, *, unseen: str = "error") -> pd.DataFrame:
        """The data with the columns of `classified`."""
        frame = self.problem.sample.frame if data is None else as_frame(data)
        added = self.classified(None if data is None else frame, unseen=unseen)
        return with_columns(frame, {name: added[name].array for name in added.columns})

    def label_predictions(self, values: Array, index: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(values, index=index, columns=pd.Index(self.classes, name=self.response))

    def label_limits(self, parts: dict[str, Array], extrapolation: Array, index: pd.Index) -> pd.DataFrame:
        tables = {name: self.label_predictions(values, index) for name, values in parts.items()}
        return pd.concat({**tables, "extrapolation": pd.DataFrame({"": extrapolation}, index)}, axis=1)

    def _response_columns(self) -> dict[str, float]:
        return {"n_classes": len(self.counts)}

    def _summary(self) -> Summary:
        from modelkit.models.summaries import class_summary

        return class_summary(self)


def count_classes(rows: Rows, outcomes: Classes) -> Array:
    """The weight of each class, every one of which must have rows."""
    counts = rows.sum(lambda block: np.bincount(block.y.astype(np.intp), block.w, len(outcomes.levels)))
    outcomes.require_rows([level for level, count in zip(outcomes.levels, counts, strict=True) if count])
    return counts.astype(float)


def require_few_parameters(outcomes: Classes, width: int) -> None:
    if (count := len(outcomes.logits.owners(width))) > MOST_PARAMETERS:
        raise FitError(
            f"With {counted(width, 'column')} and {len(outcomes.levels)} classes of {outcomes.name}, the model has "
            f"{count:,} coefficients, and the limit is {MOST_PARAMETERS:,}. Merge classes or levels, or drop terms."
        )


def _separation_error(cause: Cause, outcomes: Classes) -> FitError:
    cases = []
    for level, present in cause.levels.items():
        if len(present) == 1:
            cases.append(f"always {outcomes.levels[present[0]]} where it is {level}")
        else:
            absent = [own for code, own in enumerate(outcomes.levels) if code not in present]
            cases.append(f"never {listing(absent, most=3, last='or')} where it is {level}")
    what = "some class can be ruled out for certain in some or all rows"
    return FitError(cause.message(f"{outcomes.name} is {listing(cases, most=3)}" if cases else what, "Merge classes"))
