"""A regression of any family."""

import math
from typing import Literal

import numpy as np

from modelkit.persistence.schema.formulas import SavedDesign
from modelkit.persistence.schema.values import (
    Amount,
    Count,
    Number,
    Positive,
    SavedArray,
    SavedFile,
    SavedNote,
    SavedPart,
    Value,
    is_rising,
    require,
    require_levels,
    require_shapes,
)


class SavedClasses(SavedPart, kw_only=True):
    """The values of a categorical response. A binary one has the non-event, and then the event.

    `reference` is the position of the class that the others are compared with; ordered classes have none. `absent`
    classes were given a place in the order, but had no rows.
    """

    name: str
    levels: tuple[Value, ...]
    reference: Count | None = None
    absent: tuple[Value, ...] = ()

    def __post_init__(self) -> None:
        require_levels(self.levels)
        require(len(self.levels) > max(1, self.reference or 0), "it lacks classes")


class RegressionModel(SavedPart, kw_only=True):
    """The linear predictor is (design columns - `centers`) times `centered_coefficients`, which keeps most digits.

    With many classes, that matrix has a column for each predictor. `coefficients` are those of the design columns
    themselves, as tidy() lists them. The `aliased` columns have no estimate, and their coefficients are zero.
    """

    family: str
    link: str
    design: SavedDesign
    classes: SavedClasses | None = None
    coefficients: SavedArray
    aliased: tuple[Count, ...] = ()
    centers: SavedArray
    centered_coefficients: SavedArray

    @property
    def predictors(self) -> int:
        return len(self.classes.levels) - 1 if self.classes else 1

    @property
    def ordered(self) -> bool:
        return self.classes is not None and self.classes.reference is None

    @property
    def kept(self) -> SavedArray:
        """The columns that are not aliased."""
        return np.delete(np.arange(self.centers.size), self.aliased)

    @property
    def by_column(self) -> SavedArray:
        return self.centered_coefficients.reshape(self.centers.size, self.predictors)

    def parameters(self, columns: int) -> int:
        """Ordered classes share every coefficient but the intercept."""
        return columns + self.predictors - 1 if self.ordered else columns * self.predictors

    def __post_init__(self) -> None:
        width, matrix = self.centers.size, self.centered_coefficients.ndim > 1 or self.predictors > 1
        require_shapes(self, centers=(width,), coefficients=(self.parameters(width),))
        require_shapes(self, centered_coefficients=(width, self.predictors) if matrix else (width,))
        require(is_rising([-1, *self.aliased, width]), "aliased is not some of its columns, in order")
        require(self.design.intercept or not self.centers.any(), "it centers columns without an intercept")
        require(not self.by_column[list(self.aliased)].any(), "an aliased column has a coefficient")
        require(not self.ordered or is_rising(-self.by_column[0]), "its thresholds are not in order")
        expected, sizes = self.by_column.copy(), np.abs(self.by_column)
        expected[0] -= self.centers @ expected
        sizes[0] += np.abs(self.centers) @ sizes
        agree = np.abs(self._listed(expected) - self.coefficients) <= 1e-9 * np.abs(self._listed(sizes))
        require(agree.all(), "its coefficients and centered_coefficients differ")

    def _listed(self, by_column: SavedArray) -> SavedArray:
        return np.concatenate([-by_column[0], by_column[1:, 0]]) if self.ordered else by_column.T.ravel()


class SavedBasis(SavedPart, kw_only=True):
    """The centered design columns are Q times `r_factor`, where Q is orthonormal under the weights.

    `columns` says whether inference refers to the centered columns that are not aliased, or to Q. `column_sums` are
    the weighted sums of the centered columns.
    """

    columns: Literal["centered", "orthonormal"]
    r_factor: SavedArray
    column_sums: SavedArray
    total_weight: Positive


class SavedProfile(SavedPart, kw_only=True):
    """The p-values and 95% intervals from the profile likelihood, for each row of tidy(). They need the rows."""

    p_value: SavedArray
    conf_low: SavedArray
    conf_high: SavedArray


class RegressionInference(SavedPart, kw_only=True):
    """The `coefficients` of the basis's columns, with their `covariance` and the inverse of their information.

    With many classes, they run through the predictors for one column and then the next; ordered classes have their
    intercepts and then one slope for each column. `unreliable_terms` have a level that lies in one row or cluster.
    """

    basis: SavedBasis
    coefficients: SavedArray
    covariance_type: Literal["classical", "HC0", "HC1", "HC2", "HC3", "cluster"]
    covariance: SavedArray
    inverse_information: SavedArray
    cluster_column: str | None = None
    clusters: Count | None = None
    unreliable_terms: tuple[str, ...] = ()
    profile: SavedProfile | None = None

    def __post_init__(self) -> None:
        count, robust = self.coefficients.size, self.covariance_type != "classical"
        require_shapes(self, coefficients=(count,))
        require_shapes(self, covariance=(count, count), inverse_information=(count, count), finite=robust)
        require(self.clusters not in (0, 1), "it has too few clusters")


class SavedWeights(SavedPart, kw_only=True):
    column: str
    type: Literal["precision", "frequency", "sampling"]


class SumsOfSquares(SavedPart, kw_only=True):
    """`total` is `about_mean`, or about zero if the model has no constant."""

    residual: Amount
    about_mean: Positive
    total: Positive


class SavedFirth(SavedPart, kw_only=True):
    """The fit used Firth's penalty. `likelihood_ratio` tests the whole model."""

    likelihood_ratio: Number


class RegressionTraining(SavedPart, kw_only=True):
    """`complete_columns` are other columns in which the rows had to have a value: those that a search left out."""

    n: Positive
    weights: SavedWeights | None = None
    class_counts: tuple[Amount, ...] = ()
    log_likelihood: Number
    sums_of_squares: SumsOfSquares | None = None
    firth: SavedFirth | None = None
    complete_columns: tuple[str, ...] = ()
    notes: tuple[SavedNote, ...] = ()

    def __post_init__(self) -> None:
        if counts := self.class_counts:
            adds_up = math.isclose(sum(counts), self.n, rel_tol=1e-6) and all(counts[1:])
            require(adds_up, "its class_counts do not add up to n")
            require(math.isfinite(float(self.log_likelihood)), "log_likelihood is not finite")


class RegressionFile(SavedFile, kw_only=True, tag="regression"):
    model: RegressionModel
    inference: RegressionInference
    training: RegressionTraining

    def __post_init__(self) -> None:
        model, inference, training, kept = self.model, self.inference, self.training, self.model.kept
        require_shapes(inference.basis, r_factor=(kept.size, model.centers.size), column_sums=model.centers.shape)
        require_shapes(inference, coefficients=(model.parameters(kept.size),))
        require(training.n > inference.coefficients.size, "it has too few rows")
        require(
            len(training.class_counts) == len(model.classes.levels if model.classes else ()), "a class has no count"
        )
        if inference.profile:
            require(training.firth, "only a Firth fit has a profile")
            shapes = dict.fromkeys(("p_value", "conf_low", "conf_high"), model.coefficients.shape)
            require_shapes(inference.profile, finite=False, **shapes)
        r_factor = inference.basis.r_factor
        triangle = r_factor[:, kept] if model.aliased else r_factor
        require(triangle.diagonal().all() and not np.tril(triangle, -1).any(), "r_factor is not triangular")
        self._require_one_fit(triangle)

    def _require_one_fit(self, triangle: SavedArray) -> None:
        """Predictions use the model's coefficients, and tests those of the basis."""
        model, inference, count = self.model, self.inference, self.model.predictors
        if model.ordered:
            intercepts, slopes = np.split(inference.coefficients, [count])
            by_column = np.vstack([intercepts, np.repeat(slopes[:, None], count, axis=1)])
        else:
            by_column = inference.coefficients.reshape(-1, count)
        r_factor, squares = inference.basis.r_factor, self.training.sums_of_squares
        orthonormal = triangle @ by_column if inference.basis.columns == "centered" else by_column
        # Least-squares estimates that should all be zero are nothing but rounding error.
        rounding = 1e-6 * math.sqrt(squares.total) if squares else 0
        tolerance = 1e-3 * (np.abs(r_factor) @ np.abs(model.by_column)).max(initial=0) + rounding
        agree = np.abs(r_factor @ model.by_column - orthonormal) <= tolerance
        require(agree.all(), "the coefficients of its model and of its inference differ")
