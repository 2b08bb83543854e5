"""All that a search knows of a model family."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p, f_p, log_chi_square_p, log_f_p
from modelkit.models.fit import Fit
from modelkit.models.frame import ModelFrame
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.spans import Space


class Score(NamedTuple):
    """How well a model fits, and how many parameters it takes. A linear model's deviance is its RSS."""

    deviance: float
    parameters: int


class Moves(NamedTuple):
    """For each of some terms, the model with that term added or dropped. It fits no better than `least`."""

    df: Array
    least: Array


class Tests(NamedTuple):
    """F tests if they have residual degrees of freedom, and otherwise chi-square tests."""

    df: Array
    statistic: Array
    df_resid: Array | None = None

    def p_at(self, at: int) -> float:
        df, statistic = self.df[at], self.statistic[at]
        return float(chi_square_p(statistic, df) if self.df_resid is None else f_p(statistic, df, self.df_resid[at]))

    @property
    def log_p(self) -> Array:
        df, statistic, df_resid = self
        return log_chi_square_p(statistic, df) if df_resid is None else log_f_p(statistic, df, df_resid)


class Unfit(Exception):
    """A model has no estimate. `reason` completes a sentence about a term, and `terms` are those to blame."""

    def __init__(self, reason: str, terms: Model) -> None:
        super().__init__(reason, terms)
        self.reason, self.terms = reason, terms


class Scorer(Protocol):
    """Fits the models of one family on fixed rows. The `terms` of a call are all in `model`, or all outside it."""

    candidates: Candidates
    space: Space
    n: float
    per_column: int
    """How many parameters a term has for each of its columns."""
    exact: bool
    """Whether `moves` gives the deviances themselves, and not just bounds."""
    test_name: str

    def score(self, model: Model) -> Score:
        """Fit a model. Raises `Unfit`."""

    def moves(self, model: Model, terms: Sequence[int], *, thorough: bool = False) -> Moves:
        """Bounds on a model's neighbours. Unless `thorough`, only those of the best few need be close."""

    def tests(self, model: Model, terms: Sequence[int]) -> Tests:
        """The test of each term's entry or removal."""

    def log_likelihood(self, deviance: Array) -> Array: ...

    def fit(self, problem: ModelFrame) -> Fit:
        """The ordinary fit of the chosen terms."""
