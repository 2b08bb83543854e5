"""All that a search knows of a model family."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p, f_p, log_chi_square_p, log_f_p
from modelkit.core.errors import FitError
from modelkit.core.wording import counted, listing
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.criteria import Criteria
from modelkit.selection.notes import Cause
from modelkit.selection.spans import Space

MAX_COST = 10.0
"""A removal that adds more to the scaled deviance for each df is seldom the best move, or even the next best."""

Errors = Literal["fixed", "scaled", "robust"]
"""What tests take for the variance: the information alone, that with Pearson's dispersion, or the sandwich."""


class Score(NamedTuple):
    """How well a model fits, and how many parameters it takes. A linear model's deviance is its RSS."""

    deviance: float
    parameters: int


class Moves(NamedTuple):
    """For each of some terms, the df of adding or dropping it, and a lower bound on the deviance afterwards."""

    df: Array
    least: Array


class TermTests(NamedTuple):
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


class NoEstimate(Exception):
    """A model has no estimate because of `terms`."""

    def __init__(self, terms: Model, cause: Cause) -> None:
        super().__init__(terms, cause)
        self.terms, self.cause = terms, cause


class ModelScorer(Protocol):
    """Fits the models of one family on fixed rows. The `terms` of a call are all in `model`, or all outside it."""

    candidates: Candidates
    space: Space
    criteria: Criteria
    n: float
    parameter_limit: float
    """A model must have fewer parameters than this."""
    per_column: int
    """How many parameters a term has for each of its columns."""
    exact: bool
    """Whether `moves` gives the deviances themselves, and not just bounds."""

    def score(self, model: Model) -> Score:
        """Fit a model. Raises `NoEstimate`."""

    def moves(self, model: Model, terms: Sequence[int], *, thorough: bool = False, max_cost: float = MAX_COST) -> Moves:
        """Bounds on the models one move away.

        Unless `thorough`, tight ones are needed only for the best two entries, and for removals within `max_cost`.
        """

    def tests(self, model: Model, terms: Sequence[int]) -> TermTests:
        """The test of each term's entry or removal."""


def score_kept(scorer: ModelScorer) -> Score:
    """The smallest model that a search may choose, which has to have an estimate."""
    candidates = scorer.candidates
    try:
        score = scorer.score(candidates.kept)
    except NoEstimate as failure:
        names = listing(candidates.names_of(failure.terms))
        if not failure.terms:
            advice = "Try another link." if candidates.intercept else "Leave the intercept in, or keep= a factor."
            raise FitError(f"The model without terms {failure.cause.predicate}. {advice}") from None
        raise FitError(f"A model with {names}, in keep=, {failure.cause.predicate}. Keep fewer terms.") from None
    if score.parameters >= scorer.parameter_limit:
        raise FitError(
            f"The smallest model has {counted(score.parameters, 'coefficient')} but only "
            f"{counted(scorer.n, 'usable row')}. Keep fewer terms, or use more rows."
        )
    return score
