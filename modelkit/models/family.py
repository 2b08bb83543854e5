"""What differs between one family of regression and another. The rest of the package asks this record."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NoReturn

from modelkit.core.arrays import Array
from modelkit.core.errors import ModelkitError
from modelkit.solvers.kernel import Derivatives, GlmKernel, Kernel

Kind = Literal["number", "binary", "classes"]


class Link(NamedTuple):
    """How the mean of the response is related to the linear predictor."""

    name: str
    apply: Callable[[Any], Any]
    """From the mean to the linear predictor."""
    inverse: Callable[[Any], Any]
    derivative: Callable[[Array], Array]
    """Of the inverse, at the linear predictor."""
    second_derivative: Callable[[Array], Array]
    sql: Callable[[Any, Any], Any] | None = None
    """The inverse in SQL, from a `sql.Writer` and the expression for the linear predictor. None if it has none."""


class Ratio(NamedTuple):
    """What exp(estimate) is, in a family where it is a ratio."""

    of: str
    name: str
    column: str

    @property
    def columns(self) -> list[str]:
        """Its columns in `tidy()`: the ratio, and the ends of its confidence interval."""
        return [self.column, f"{self.column}_low", f"{self.column}_high"]


ODDS_RATIO = Ratio("odds", "odds ratio", "odds_ratio")


def _needs_one_predictor(*_: Any) -> NoReturn:
    raise ModelkitError("This needs a model with one linear predictor, and a model of many classes has several.")


CLASS_LINK = Link("logit", _needs_one_predictor, _needs_one_predictor, _needs_one_predictor, _needs_one_predictor)
"""With many classes the link depends on the classes themselves, so it is the fitted model that applies it."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Family:
    """A family of regression models.

    Its functions of `(linear, y)` give a value for each row, at a weight and a dispersion of 1. A family of many
    classes refuses them. Fits are pickled with their family, so none of its functions may be a lambda.
    """

    name: str
    """As `model=` and saved files spell it."""
    title: str
    kind: Kind
    """The kind of response, which decides the measures, checks and plots that apply."""
    ordered: bool = False
    """Whether the classes have an order."""
    link: Link
    variance: Callable[[Array], Array] = _needs_one_predictor
    """The variance of the response, given its mean."""
    derivatives: Derivatives = _needs_one_predictor
    """The log-likelihood, its slope in the linear predictor (the score), and its expected information."""
    observed_derivatives: Derivatives | None = None
    """The same with the observed information, if that differs."""
    deviances: Callable[[Array, Array], Array] = _needs_one_predictor
    canonical: bool
    """Whether the link is the canonical one, under which the score is the residual and the information its variance."""
    least_squares: bool = False
    """Whether one step of least squares solves it exactly. Its fits then have sums of squares and R²."""
    estimates_dispersion: bool = False
    """If so, tests are t and F, and weights are precisions. If not, tests are z and chi-square."""
    scale: str | None
    """What the linear predictor measures, such as "log-odds". None if it is in the units of the response."""
    ratio: Ratio | None = None
    streams: bool = True
    """Whether it can be fitted to rows that are read in batches."""
    options: tuple[str, ...]
    """The keywords that it takes."""
    read_response: Callable[..., Any]
    """Makes the `Response` from a model frame, and from options such as `event=`."""
    result: Callable[..., Any]
    """The subclass of `Fit` that users get."""
    class_kernel: Callable[[Any], Kernel] | None = None
    """For many classes, makes the likelihood from their `Classes`."""
    distribution: Any = None
    """statsmodels' family object, if the family was made from one."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Family({self.name!r})"

    def kernel(self, response: Any) -> Kernel:
        """The likelihood, for the solvers."""
        if self.class_kernel is not None:
            return self.class_kernel(response)
        return GlmKernel(self.derivatives, self.link.apply, self.observed_derivatives)

    def log_likelihoods(self, linear: Array, y: Array) -> Array:
        return self.derivatives(linear, y)[0]

    def scores(self, linear: Array, y: Array) -> tuple[Array, Array]:
        """The score and the information, from which Newton's method, score tests and leverages are calculated."""
        return self.derivatives(linear, y)[1:]

    def residuals(self, linear: Array, y: Array) -> tuple[Array, Array]:
        """The response less its mean, and the variance of that."""
        if self.canonical:
            return self.scores(linear, y)  # These keep their digits where the mean is near the end of its range.
        mean = self.link.inverse(linear)
        return y - mean, self.variance(mean)


COMMON_OPTIONS = ("weights", "cov", "cluster", "functions")
LIKELIHOOD_OPTIONS = (*COMMON_OPTIONS, "frequencies", "sampling_weights")
