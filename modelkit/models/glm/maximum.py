"""The search for a GLM's maximum likelihood, which must start and end with every mean inside its range."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.data.rows import Block, Rows
from modelkit.models.family import Family
from modelkit.models.glm.deviance import constant_guesses
from modelkit.models.glm.negative_binomial import estimate_alpha
from modelkit.solvers.basis import Basis
from modelkit.solvers.kernel import GlmKernel, with_offset
from modelkit.solvers.newton import Likelihood, NewtonState, NoConvergence, Watch, maximize
from modelkit.solvers.separation import SeparationWatch
from modelkit.solvers.triangular import invert_definite, times_transpose


def glm_maximum(family: Family, rows: Rows, basis: Basis, mean: float, *, on_edge: bool) -> tuple[Family, NewtonState]:
    """The family, with its alpha if that is estimated, and the likelihood at its maximum.

    `mean` is that of the response, and `on_edge` says whether any response is at an end of the mean's range.
    """
    kernel = (family.at_alpha(0.0) if family.at_alpha else family).glm
    likelihood = kernel.likelihood(rows, basis)
    watch = SeparationWatch(rows, basis, likelihood, kernel) if on_edge and kernel.can_separate else None
    best = highest_maximum(kernel, rows, basis, likelihood, glm_start(kernel, rows, basis, likelihood, mean), watch)
    if watch is not None:
        watch.require_sound(best, invert_definite(best.information))
    if family.at_alpha:
        alpha, at = estimate_alpha(kernel, basis.working_rows(rows).for_many_passes(), likelihood, best.at)
        family, best = replace(family.at_alpha(alpha), weight_kind=family.weight_kind), best._replace(at=at)
        if not kernel.keeps_range:
            require_inner_means(family.glm, basis.working_rows(rows), best.at)
    return family, best


def highest_maximum(
    kernel: GlmKernel, rows: Rows, basis: Basis, likelihood: Likelihood, start: NewtonState, watch: Watch | None
) -> NewtonState:
    best = maximize(likelihood, start, watch=watch)
    if not kernel.keeps_range:
        require_inner_means(kernel, basis.working_rows(rows), best.at)
    return best


def glm_start(kernel: GlmKernel, rows: Rows, basis: Basis, likelihood: Likelihood, mean: float) -> NewtonState:
    """The likelihood at a point where every row's mean is in range."""
    for at in _starts(kernel, rows, basis, likelihood, mean):
        if np.isfinite(at).all() and np.isfinite((state := likelihood.evaluate(at)).value):
            return state
    raise NoConvergence


def _starts(kernel: GlmKernel, rows: Rows, basis: Basis, likelihood: Likelihood, mean: float) -> Iterator[Array]:
    guesses, y = constant_guesses(kernel, rows, mean), rows.excerpt_y
    constants = [kernel.constant(basis, np.array([guess])) for guess in guesses if np.isfinite(guess)]
    if basis.spans_constant and constants:
        if kernel.link.name in ("log", "logit"):
            rarest = min(mean, 1 - mean) if kernel.link.name == "logit" else min(np.count_nonzero(y) / len(y), 0.5)
            yield kernel.warm_start(rows, basis, constants[0], likelihood, rarest)
        yield from constants
    # The columns' least-squares fit to the link of a mean halfway to each response, and then to that of one mean.
    typical = mean if mean > 0 else float(np.abs(y).mean())
    for share in (0.5, 0.0):

        def sums(block: Block, share: float = share) -> Array:
            target = kernel.link.apply(share * np.maximum(block.y, 0) + (1 - share) * typical)
            return block.x.summed_with(block.weighted(target if block.offset is None else target - block.offset))

        yield times_transpose(basis.from_orthonormal) @ basis.working_rows(rows).sum(sums)


def require_inner_means(kernel: Any, rows: Rows, at: Array) -> None:
    """Raise `NoConvergence` if a mean has come to rest on the edge of its range, where standard errors do not hold."""

    def extremes(block: Block) -> Array:
        means = kernel.means(with_offset(block.x.times(at), block))
        low = means.min(where=block.y == kernel.lowest, initial=np.inf) if kernel.link.name != "log" else np.inf
        return np.array([-low, means.max()])

    low, high = rows.sum(extremes, combine=lambda left, right: np.maximum(left, right)) * [-1, 1]
    if not (low > 1e-12 * high and high < kernel.highest * (1 - 1e-8)):
        raise NoConvergence
