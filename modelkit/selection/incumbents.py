"""The best subsets so far, and the limits that they set for the rest of the search."""

from bisect import insort
from collections.abc import Callable, Iterable
from functools import cmp_to_key

import numpy as np

from modelkit.selection.candidates import Model
from modelkit.selection.criteria import TIE
from modelkit.selection.linear import LinearScorer
from modelkit.selection.options import SearchOptions
from modelkit.selection.scorer import ModelScorer, Score, score_kept
from modelkit.solvers.basis import MAX_INFLATION

DOWNDATE_ERROR = 1e-12
"""A generous bound on the compiled search's relative error in a rise of RSS, per unit of variance inflation."""
MAX_ALLOWED_INFLATION = 1e9
"""Past this, the margin for that error would let too many subsets through."""
CLOSED = -1.0
"""A limit that no deviance meets."""

Entry = tuple[Model, Score]


class Incumbents:
    """A model is wanted if its deviance is within `by_size[terms]` or, `on_lines`, `by_parameters[parameters]`.

    The limits leave a margin, so ties and near ties are all held, and the order in which they came does not matter.
    """

    def __init__(self, scorer: ModelScorer, options: SearchOptions) -> None:
        self.scorer, terms, smallest = scorer, len(scorer.candidates.names), score_kept(scorer)
        self.max_terms = terms if options.max_terms is None else min(options.max_terms, terms)
        self.per_size, self.overall = (options.n_best, 1) if options.by_size else (0, options.n_best)
        self.by_size = np.where(np.arange(terms + 1) > self.max_terms, CLOSED, np.inf if options.by_size else 0.0)
        counts = np.arange(smallest.parameters + scorer.space.basis.rank * scorer.per_column + 1)
        self.by_parameters = np.where(counts < scorer.parameter_limit, np.inf, CLOSED)
        self.scale, self.offset = scorer.criteria.as_lines(options.criterion, counts)
        self._on_lines = scorer.criteria.on_lines
        self.inflation = min(max(scorer.space.basis.inflation, MAX_INFLATION), MAX_ALLOWED_INFLATION)
        """The largest variance inflation that the margin allows for."""
        self.margin, self.base, self.exact_fit = 3 * TIE, 0.0, -np.inf
        if isinstance(scorer, LinearScorer):
            self.margin = DOWNDATE_ERROR * self.inflation
            self.base = scorer.full_rss * (1 - 3 * TIE / self.margin)
            self.exact_fit = 2 * scorer.floor
        self._held: dict[Model, Score] = {}
        self._leaders: list[list[float]] = [[] for _ in range(terms + 2)]
        self.offer(scorer.candidates.kept, smallest)

    def wants(self, deviance: float, sizes: range, parameters: int) -> bool:
        """Whether a model of one of these sizes, with no less deviance and no fewer parameters, may be wanted."""
        open_sizes = self.by_size[sizes.start : min(sizes.stop, self.max_terms + 1)]
        if not len(open_sizes) or parameters >= self.scorer.parameter_limit:
            return False
        if deviance <= max(open_sizes.tolist()):
            return True
        return bool(self._on_lines(deviance) <= self.by_parameters[max(parameters, 0)])

    def offer(self, model: Model, score: Score) -> None:
        """Keep a model if it is wanted, and tighten the limits by it."""
        size, (deviance, parameters) = len(model), score
        if model in self._held or not self.wants(deviance, range(size, size + 1), parameters):
            return
        self._held[model] = score
        padded = deviance + self.margin * (deviance - self.base)
        if self.per_size:
            self.by_size[size] = _enter(self._leaders[size], padded, self.per_size)
        loss = _enter(self._leaders[-1], self._loss(padded, parameters), self.overall)
        np.minimum(self.by_parameters, (loss - self.offset) / self.scale, out=self.by_parameters)
        if deviance <= self.exact_fit:
            # Every larger model that holds this one would tie with it.
            self.max_terms = max(size, min(self.max_terms, parameters - self.scorer.candidates.intercept))
            self.by_size[self.max_terms + 1 :] = CLOSED

    def ranked(self, *, quickly: bool = False) -> tuple[list[Entry], list[list[Entry]]]:
        """The best models overall, and those of each size.

        The compiled search loses digits, so its models are scored again, unless that is slow and time is up.
        """
        wanted = [m for m, (d, k) in self._held.items() if self.wants(d, range(len(m), len(m) + 1), k)]
        afresh = self.scorer.exact and not (quickly and self.scorer.space.basis.rank > 300)
        entries = [(model, self.scorer.score(model) if afresh else self._held[model]) for model in wanted]
        of_size: dict[int, list[Entry]] = {}
        for entry in entries:
            of_size.setdefault(len(entry[0]), []).append(entry)

        def lower_loss(one: Score, other: Score) -> bool:
            return self._loss(one.deviance * (1 + TIE), one.parameters) < self._loss(*other)

        def lower_deviance(one: Score, other: Score) -> bool:
            return bool(one.deviance * (1 + TIE) < other.deviance)

        listed = [_best_first(of_size[size], lower_deviance)[: self.per_size] for size in sorted(of_size)]
        return _best_first(entries, lower_loss)[: self.overall], listed

    def _loss(self, deviance: float, parameters: int) -> float:
        return float(self._on_lines(deviance) * self.scale[parameters] + self.offset[parameters])


def _enter(leaders: list[float], value: float, count: int) -> float:
    """Keep the `count` smallest values, and return what a value must now beat."""
    insort(leaders, value)
    del leaders[count:]
    return leaders[-1] if len(leaders) == count else np.inf


def _best_first(entries: Iterable[Entry], beats: Callable[[Score, Score], bool]) -> list[Entry]:
    """Best first. Ties go to the smaller model, and then to the one whose terms come earlier in the formula."""
    in_order = sorted(entries, key=lambda entry: (len(entry[0]), sorted(entry[0])))

    def compare(one: Entry, other: Entry) -> int:
        return beats(other[1], one[1]) - beats(one[1], other[1])

    return sorted(in_order, key=cmp_to_key(compare))
