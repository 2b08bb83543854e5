"""Fitting a GLM of counts, amounts or shares: a start within range, the maximum, and the dispersion."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError
from modelkit.core.wording import quoted
from modelkit.data.rows import Block, Rows
from modelkit.formulas.expressions import Name
from modelkit.models.covariance import Covariance, robust_covariance
from modelkit.models.deviance import constant_guesses
from modelkit.models.family import Family
from modelkit.models.frame import ModelFrame
from modelkit.models.links import link_label
from modelkit.models.model import FittedModel, whole_number
from modelkit.models.negative_binomial import estimate_alpha
from modelkit.models.ranges import edge_error, require_in_range, require_inner_levels
from modelkit.models.responses import Response
from modelkit.solvers.basis import Basis
from modelkit.solvers.kernel import GlmKernel, with_offset
from modelkit.solvers.newton import Likelihood, NewtonState, NoConvergence, maximize
from modelkit.solvers.separation import MOST_UNKNOWNS, Separation, SeparationWatch
from modelkit.solvers.triangular import invert_definite, times_transpose


def fit_glm(family: Family, frame: ModelFrame, rows: Rows, response: Response, cov: str) -> FittedModel:
    require_in_range(family, frame, response.name, rows)
    basis, projection = frame.basis_for(rows)
    n = whole_number(basis.total_weight) if frame.frequencies else frame.counts[0]
    # A saturated model of a table of counts needs no spare row, since it has no dispersion to estimate.
    if n < basis.rank or family.estimates_dispersion or family.at_alpha:
        frame.require_spare_rows(n, basis.rank)
    working, mean = basis.working_rows(rows), projection.origin + projection.total / basis.total_weight
    try:
        family, best = _maximum(family, frame, rows, response, basis, mean)
        deviance, pearson, unscaled = _final_statistics(family, working, basis, best)
    except Separation as separation:
        raise edge_error(separation, family, frame, rows, basis, response) from None
    except (NoConvergence, np.linalg.LinAlgError):
        raise no_convergence(family, frame, response) from None
    dispersion = pearson / (n - basis.rank) if family.estimates_dispersion else 1.0
    covariance = Covariance("classical", unscaled * dispersion, unscaled)
    if cov != "classical":
        covariance = robust_covariance(cov, frame, working, partial(family.glm.scores, best.at), unscaled)
    return FittedModel(
        family=family,
        design=frame.design,
        response=response,
        weights=frame.weights,
        frequencies=frame.frequencies,
        training=frame,
        basis=basis,
        working=best.at,
        shifted=basis.to_shifted(best.at),
        estimates=basis.to_raw(best.at),
        covariance=covariance,
        n=n,
        deviance=deviance,
        dispersion=dispersion,
    )


def _maximum(
    family: Family, frame: ModelFrame, rows: Rows, response: Response, basis: Basis, mean: float
) -> tuple[Family, NewtonState]:
    """The family, with its alpha if that is estimated, and the likelihood at its maximum."""
    kernel = (family.at_alpha(0.0) if family.at_alpha else family).glm
    likelihood, y, watch = kernel.likelihood(rows, basis), rows.excerpt_y, None
    if family.support != "real" and (y.min() == 0 or (family.support == "share" and y.max() == 1)):
        # Counting is much quicker than Newton's method is to run off along one level of a wide factor.
        wide = [term for term in frame.design.terms if len(term.columns) > MOST_UNKNOWNS and frame.in_memory]
        require_inner_levels(family, frame, response, wide)
        watch = SeparationWatch(rows, basis, likelihood, kernel) if kernel.can_separate else None
    start = glm_start(kernel, rows, basis, likelihood, mean)
    best = maximize(likelihood, start, watch=watch)
    if watch is not None:
        watch.require_sound(best, invert_definite(best.information))
    if family.at_alpha:
        alpha, at = estimate_alpha(kernel, basis.working_rows(rows).for_many_passes(), likelihood, best.at)
        family, best = replace(family.at_alpha(alpha), weight_kind=family.weight_kind), best._replace(at=at)
    if not kernel.keeps_range:
        require_inner_means(family.glm, basis.working_rows(rows), best.at)
    return family, best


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


def _final_statistics(family: Family, rows: Rows, basis: Basis, best: NewtonState) -> tuple[float, float, Array]:
    """The deviance, Pearson's chi-square if it is needed, and the inverse of the expected information."""
    kernel: Any = family.glm.expected()
    at, known = best.at, kernel.canonical or kernel.constant_information
    if kernel.canonical and not family.estimates_dispersion:
        return max(-2 * float(best.value), 0.0), np.nan, invert_definite(best.information)

    def sums(block: Block) -> tuple[Any, ...]:
        values, scores, information = kernel.derivatives(with_offset(block.x.times(at), block), block.y)
        pearson = scores * np.divide(scores, information, out=np.zeros(len(scores)), where=information > 0)
        gram = 0.0 if known else block.x.gram(block.weighted(information))
        return block.weighted(values).sum(), block.weighted(pearson).sum(), gram

    value, pearson, information = rows.sum(sums)
    if kernel.constant_information:
        unscaled = times_transpose(basis.from_orthonormal)
    else:
        unscaled = invert_definite(best.information if known else information)
    return max(-2 * float(value), 0.0), float(pearson), unscaled


def no_convergence(family: Family, frame: ModelFrame, response: Response) -> FitError:
    """The error for a fit that failed, which names a level if one is to blame."""
    try:
        if family.support not in ("real", "positive"):
            require_inner_levels(family, frame, response, list(frame.design.terms))
    except FitError as error:
        return error
    opening, link = f"The {family.name} model {frame.design.formula.text} did not converge.", family.link
    for offset in frame.design.formula.offsets:
        if link.name == "log" and isinstance(offset.node, Name) and (frame.design.variables[offset.name].low or 0) > 0:
            opening += f" If {offset.name} is an exposure, use exposure={quoted(offset.name)} in place of the offset."
    if family.support == "real" and link.name != "identity":
        return FitError(
            f"{opening} The {link_label(link)} link cannot reach a mean of 0 or change its sign, which the response "
            'may call for in some rows. Use link="identity".'
        )
    if family.glm.keeps_range or family.support == "real":
        return FitError(
            f"{opening} Look for wild values in the response and the inputs, such as codes for missing, and for rare "
            "levels."
        )
    bounds, safe = ("between 0 and 1", "logit") if family.support == "share" else ("above 0", "log")
    return FitError(
        f"{opening} The {link_label(link)} link does not keep the mean {bounds}, and the best fit seems to take it to "
        f'the edge in some rows. Use link="{safe}", or fewer terms.'
    )
