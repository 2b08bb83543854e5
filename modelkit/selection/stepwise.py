"""Forward, backward and stepwise selection: one loop, for every family and criterion."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError
from modelkit.core.notes import Template
from modelkit.core.wording import counted
from modelkit.selection import notes
from modelkit.selection.candidates import Model
from modelkit.selection.criteria import COLUMNS, TIE, Measure
from modelkit.selection.options import SearchOptions
from modelkit.selection.scorer import MAX_COST, ModelScorer, NoEstimate, Score, score_kept


class Move(NamedTuple):
    """A term to add or drop, with the criterion after the move or the p-value of its test."""

    term: int
    value: float


class Obstacle(NamedTuple):
    """Why a term was passed over: the note that says so, and any other terms that are involved."""

    template: Template
    others: Model = Model()


ALIASED = Obstacle(notes.TERM_ALIASED)


class Step(NamedTuple):
    """A move that was made, and the model after it. A model that has no estimate has no score."""

    model: Model
    score: Score | None
    term: int | None = None
    df: float = np.nan
    statistic: float = np.nan
    p_value: float = np.nan
    runner_up: Move | None = None
    obstacle: Obstacle | None = None

    @property
    def action(self) -> str:
        return "start" if self.term is None else "add" if self.term in self.model else "drop"


class StepwiseSearch:
    """A path through the models, one term at a time. `steps` is its log.

    Args:
        scorer: Fits the models.
        options: The method, the criterion and their limits.
        wrong_sign: A constraint on signs. Whenever no move is due, it is asked for a term of the model whose sign is
            not allowed. That term is barred for good, and the search goes on.
        runners_up: Whether to find the best move that is not made at each step, which takes more fits.
    """

    def __init__(
        self,
        scorer: ModelScorer,
        options: SearchOptions,
        *,
        wrong_sign: Callable[[Model], int | None] = lambda _: None,
        runners_up: bool = True,
    ) -> None:
        self.scorer, self.options, self.candidates = scorer, options, scorer.candidates
        self._loss = None if options.criterion == "p" else scorer.criteria.loss(options.criterion)
        self.max_terms = len(self.candidates.names) if options.max_terms is None else options.max_terms
        self.steps: list[Step] = []
        self.passed_over: dict[int, Obstacle] = {}
        self.barred: list[int] = []
        """The terms that had the wrong sign, in the order in which they were found."""
        self.declined: Move | None = None
        """The best move from the final model, which was not worth making."""
        self.cycled = self.finished = False
        self._wrong_sign, self._runners_up = wrong_sign, runners_up
        self._max_cost = MAX_COST
        if self._loss is not None and not runners_up:
            # Only a removal that costs less than the penalty on a parameter can matter.
            self._max_cost = float(self._loss(1.0, 2) - self._loss(1.0, 1))
        self._leaving: list[int] = []
        self._entering: list[int] = []

    @property
    def model(self) -> Model:
        return self.steps[-1].model

    def run(self, go_on: Callable[[int], bool] = lambda _: True) -> "StepwiseSearch":
        """Move until no move is due, or until `go_on`, which is told the number of steps made, says no."""
        if self.options.method == "backward":
            self._start_full()
        else:
            self.steps.append(Step(self.candidates.kept, score_kept(self.scorer)))
        while not self.finished and (len(self.model) > self.max_terms or go_on(len(self.steps) - 1)):
            self._leaving, self._entering = self._movable_terms()
            if due := self._due_by_test() if self._loss is None else self._due_by(self._loss):
                self._make(*due)
            elif (term := self._wrong_sign(self.model)) is not None:
                self._bar(term)
            else:
                self.finished = True
        return self

    def _start_full(self) -> None:
        """Start from all terms, and drop those that leave the model without an estimate or add nothing to it."""
        candidates, scorer = self.candidates, self.scorer
        if scorer.space.basis.rank >= scorer.n and candidates.width >= scorer.parameter_limit:
            raise FitError(
                f"Backward selection starts from all {counted(candidates.width, 'coefficient')}, "
                f"which is too many for {counted(scorer.n, 'usable row')}. Use method='stepwise' or 'forward'."
            )
        if candidates.kept:
            score_kept(scorer)
        step = Step(candidates.everything, None)
        while True:
            try:
                score = scorer.score(step.model)
                break
            except NoEstimate as failure:
                self.steps.append(step)
                cause = max(failure.terms - candidates.kept or step.model - candidates.kept)
                # The interactions that contain a term must leave before it can.
                term = max(candidates.children[cause] & step.model | {cause})
                if term == cause:
                    self.passed_over[term] = _obstacle(term, failure)
                else:
                    self.passed_over[term] = Obstacle(notes.TERM_LACKS_PARENT, Model({cause}))
                step = Step(step.model - {term}, None, term, obstacle=self.passed_over[term])
        self.steps.append(step._replace(score=score))
        span = scorer.space.span(self.model)
        aliased = span.columns[span.basis.aliased].tolist()
        while (redundant := self._last_redundant(aliased)) is not None:
            self.passed_over[redundant] = ALIASED
            self.steps.append(Step(self.model - {redundant}, score, redundant, df=0, obstacle=ALIASED))

    def _last_redundant(self, aliased: list[int]) -> int | None:
        """The last term that may leave at no cost. Its columns are removed from the list of `aliased` ones."""
        terms = self.candidates.droppable(self.model)
        for term in reversed(terms) if aliased else ():
            # A copy of earlier columns needs no test, which on thousands of columns is slow.
            if (columns := list(self.candidates.columns[term])) and aliased[-len(columns) :] == columns:
                del aliased[-len(columns) :]
                return term
        aliased.clear()
        if not terms or (df := self.scorer.tests(self.model, terms).df).all():
            return None
        return terms[int(np.flatnonzero(df == 0)[-1])]

    def _movable_terms(self) -> tuple[list[int], list[int]]:
        """The terms that may leave, and those that may enter."""
        method, model = self.options.method, self.model
        leaving = [] if method == "forward" else self.candidates.droppable(model)
        if method == "backward" or len(model) >= self.max_terms:
            return leaving, []
        return leaving, [term for term in self.candidates.addable(model) if term not in self.barred]

    def _bar(self, term: int) -> None:
        self.barred.append(term)
        if self.options.method == "backward":
            self._make(Move(term, np.nan))
        else:
            # Until the term first entered, the path is the one that a search without it would take.
            entered = next(at for at, step in enumerate(self.steps) if term in step.model)
            del self.steps[entered:]

    def _due_by(self, loss: Measure) -> list[Move]:
        """The move that improves the criterion most, and the runner-up; or none."""
        current, too_large = loss(*self._score()), len(self.model) > self.max_terms
        by_loss = self._by_loss(loss, np.inf if self._runners_up or too_large else current)
        ranked = list(islice(by_loss, 2 if self._runners_up else 1))
        as_reported = self.scorer.criteria.measures()[COLUMNS[self.options.criterion]]
        moves = [Move(term, float(as_reported(*score))) for term, score in ranked]
        if ranked:
            term, (deviance, parameters) = ranked[0]
            redundant = term in self.model and parameters == self._score().parameters
            if too_large or redundant or loss(deviance * (1 + TIE), parameters) < current:
                return moves
        self.declined = moves[0] if moves else None
        return []

    def _by_loss(self, loss: Measure, max_loss: float) -> Iterator[tuple[int, Score]]:
        """The moves from best to worst. A model is fitted only once its bound is the lowest, and within `max_loss`."""
        sides = [self._bounds(terms) for terms in (self._leaving, self._entering) if terms]
        if not sides:
            return
        terms, deviances, parameters, waiting = map(np.concatenate, zip(*sides, strict=True))
        # `losses[0]` is each move's loss, or a bound until it is `known`. Anything up to `losses[1]` ties with it.
        known, with_tie = np.full(len(terms), self.scorer.exact), np.array([[1], [1 + TIE]])
        losses = loss(deviances * with_tie, parameters)
        waiting &= ~(losses[0] > max_loss)
        while waiting.any():
            tied = np.flatnonzero(waiting & (losses[0] <= losses.max(axis=0)[waiting].min()))
            unknown = tied[~known[tied]]
            at = unknown[0] if len(unknown) else min(tied, key=lambda at: self._precedence(terms[at]))
            term = int(terms[at])
            if known[at]:
                waiting[at] = False
                yield term, Score(deviances[at], parameters[at])
            elif (score := self._try(term)) is None:
                waiting[at] = False
            else:
                deviances[at], known[at] = score.deviance, True
                losses[:, at] = loss(score.deviance * with_tie[:, 0], parameters[at])

    def _bounds(self, terms: list[int]) -> tuple[Array, Array, Array, Array]:
        """For terms that all leave or all enter: each one, its least deviance, its parameters, and if it may move."""
        df, least = self.scorer.moves(self.model, terms, max_cost=self._max_cost)
        parameters = self._score().parameters + (-df if terms[0] in self.model else df)
        return np.array(terms), least, parameters, self._may_move(terms, df)

    def _precedence(self, term: int) -> int:
        """Of tied moves, the lowest is made: the one that leaves the earlier terms in the model."""
        return -1 - term if term in self.model else term

    def _due_by_test(self) -> list[Move]:
        """The removal, or else the entry, that the p-values call for, and the runner-up; or none."""
        worst = list(islice(self._by_test(self._leaving), 2))
        if worst and self._must_leave(worst[0]):
            return worst
        best = list(islice(self._by_test(self._entering), 2))
        if best and best[0].value <= self.options.p_enter:
            after = self.model | {best[0].term}
            self.cycled = any(step.model == after for step in self.steps)
            if not self.cycled:
                return best
        self.declined = next(iter(best + worst), None)
        return []

    def _must_leave(self, move: Move) -> bool:
        return move.value > self.options.p_stay or len(self.model) > self.max_terms

    def _by_test(self, terms: list[int]) -> Iterator[Move]:
        """Entries from the smallest p-value up, or removals from the largest down."""
        if not terms:
            return
        tests = self.scorer.tests(self.model, terms)
        sign = -1 if terms[0] in self.model else 1
        log_p, waiting = np.where(tests.df > 0, tests.log_p, 0), self._may_move(terms, tests.df)
        first = True
        while waiting.any():
            lowest = (sign * log_p[waiting]).min()
            tied = np.flatnonzero(waiting & (sign * log_p <= lowest + 10 * TIE * max(abs(lowest), 1)))
            at = min(tied, key=lambda at: self._precedence(terms[at]))
            waiting[at], move = False, Move(terms[at], float(np.exp(log_p[at])))
            due = move.value <= self.options.p_enter if sign > 0 else self._must_leave(move)
            # Only the move that would be made is fitted, to make sure that it has an estimate.
            if not first or not due or self._try(move.term):
                first = False
                yield move

    def _may_move(self, terms: list[int], df: Array) -> Array:
        if terms[0] in self.model:
            return np.ones(len(terms), bool)
        saturating = df >= self.scorer.parameter_limit - self._score().parameters
        blocked = saturating | (df == 0)
        for at in np.flatnonzero(blocked):
            self.passed_over[terms[at]] = Obstacle(notes.TERM_SATURATES) if saturating[at] else ALIASED
        return ~blocked

    def _try(self, term: int) -> Score | None:
        """The score after a move; or None, with the term passed over, if that model has no estimate."""
        try:
            return self.scorer.score(self.model ^ {term})
        except NoEstimate as failure:
            self.passed_over[term] = _obstacle(term, failure)
            return None

    def _score(self) -> Score:
        score = self.steps[-1].score
        assert score is not None
        return score

    def _make(self, move: Move, runner_up: Move | None = None) -> None:
        model, term = self.model, move.term
        # An exact scorer has already worked out every move of this side, and remembers them.
        side = (self._leaving if term in model else self._entering) if self.scorer.exact else [term]
        tests, at, after = self.scorer.tests(model, side), side.index(term), model ^ {term}
        df = int(tests.df[at])
        if self.scorer.exact:
            parameters = self._score().parameters + (-df if term in model else df)
            score = Score(float(self.scorer.moves(model, side).least[at]), parameters)
        else:
            score = self.scorer.score(after)
        test = df, tests.statistic[at], tests.p_at(at)
        self.steps.append(Step(after, score, term, *test, runner_up, None if df else ALIASED))


def _obstacle(term: int, failure: NoEstimate) -> Obstacle:
    others = failure.terms - {term}
    return Obstacle(failure.cause.jointly if others else failure.cause.alone, others)
