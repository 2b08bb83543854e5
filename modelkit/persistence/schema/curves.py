"""Curves, nonlinear regressions and interpolants."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from modelkit.persistence.schema.formulas import SavedNode, SavedTransform, SavedVariable
from modelkit.persistence.schema.values import (
    Amount,
    Count,
    Number,
    Positive,
    SavedArray,
    SavedFile,
    SavedNote,
    SavedPart,
    require,
    require_distinct,
    require_shapes,
)


class SavedRelation(SavedPart, kw_only=True):
    """A response as a function of its inputs."""

    formula: str
    response: str
    inputs: Annotated[tuple[str, ...], Meta(min_length=1)]
    variables: tuple[SavedVariable, ...]

    def __post_init__(self) -> None:
        require_distinct(self.inputs, "inputs")
        require_distinct(names := [variable.name for variable in self.variables], "variables")
        require(set(self.inputs) <= set(names), "an input is not among its variables")

    def range_of(self, name: str) -> tuple[float, float]:
        ranges = [variable.range for variable in self.variables if variable.name == name and variable.range]
        require(ranges, f"{name} is not among its numeric variables")
        return ranges[0]


class CurveModel(SavedRelation, kw_only=True):
    """A Chebyshev series in (x - `center`) / `half_width`, once the `form` has transformed x and y."""

    form: Literal["polynomial", "exponential", "exponential10", "logarithmic", "logarithmic10", "reciprocal", "power"]
    center: float
    half_width: Positive
    series: SavedArray

    def __post_init__(self) -> None:
        super().__post_init__()
        count = max(self.series.size, 1)
        require_shapes(self, series=(count,))
        require(len(self.inputs) == 1 and self.range_of(self.inputs[0]), "it needs one input")
        require(count == 2 or self.form == "polynomial", "its form takes two parameters")


class CurveInference(SavedPart, kw_only=True):
    """`series_root` times its transpose is the inverse information of the series, on the scale of `series_rss`."""

    series_root: SavedArray
    series_rss: Amount
    linearized: bool = False


class CurveTraining(SavedPart, kw_only=True):
    """The sums of squares are on the scale of the response."""

    n: Count
    weights: str | None = None
    free_parameters: Count
    rss: Amount
    tss: Positive
    log_likelihood: Number
    notes: tuple[SavedNote, ...] = ()

    def __post_init__(self) -> None:
        require(self.free_parameters < self.n, "it has too few rows")


class CurveFile(SavedFile, kw_only=True, tag="curve"):
    model: CurveModel
    inference: CurveInference
    training: CurveTraining

    def __post_init__(self) -> None:
        count = self.model.series.size
        require_shapes(self.inference, series_root=(count, count))


class NonlinearModel(SavedRelation, kw_only=True):
    """`left` and `right` are the two sides of the formula, for a program that has no parser.

    `functions` names the user's own. The printed equation has `digits` significant digits.
    """

    left: SavedNode
    right: SavedNode
    parameters: tuple[str, ...]
    estimates: SavedArray
    transforms: tuple[SavedTransform, ...] = ()
    functions: tuple[str, ...] = ()
    digits: Annotated[int, Meta(ge=1, lt=100)]

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shapes(self, estimates=(len(self.parameters),))
        require_distinct([*self.parameters, *(variable.name for variable in self.variables)], "names")


class NonlinearInference(SavedPart, kw_only=True):
    """`covariance_root` times its transpose is the covariance of the estimates. A parameter on a bound has NaN."""

    covariance_root: SavedArray


class NonlinearFile(SavedFile, kw_only=True, tag="nls"):
    model: NonlinearModel
    inference: NonlinearInference
    training: CurveTraining

    def __post_init__(self) -> None:
        shape = len(self.model.parameters), self.inference.covariance_root.shape[-1]
        require_shapes(self.inference, covariance_root=shape, finite=False)


class InterpolantModel(SavedRelation, kw_only=True):
    """A row of `points` for each of the `values`. Within `tolerance` of their edge, an input counts as on it.

    A surface may `rescale` each input by its range, and `break_ties` between equally good triangulations.
    """

    method: str
    extrapolate: bool = False
    rescale: bool = False
    break_ties: bool = False
    points: SavedArray
    values: SavedArray
    tolerance: tuple[Amount, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        count, inputs = self.values.size, len(self.inputs)
        require(len(self.tolerance) == inputs <= 2, "it needs one or two inputs, each with a tolerance")
        require_shapes(self, values=(count,), points=(count, inputs))
        steps = np.diff(self.points, axis=0)
        ordered = (steps[:, 0] > 0) | ((steps[:, 0] == 0) & (steps[:, -1] > 0))
        require(count > inputs and ordered.all(), "its points are not distinct and in order")
        self.range_of(self.response)
        for name, column, tolerance in zip(self.inputs, self.points.T, self.tolerance, strict=True):
            low, high = self.range_of(name)
            require((low, high) == (column.min(), column.max()), f"the points of {name} leave its range")
            require(tolerance <= 1e-3 * max(-low, high), f"the tolerance of {name} is not a rounding error")


class InterpolantTraining(SavedPart, kw_only=True):
    notes: tuple[SavedNote, ...] = ()


class InterpolantFile(SavedFile, kw_only=True, tag="interpolant"):
    model: InterpolantModel
    training: InterpolantTraining
