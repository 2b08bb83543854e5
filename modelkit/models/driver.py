"""The one way in which every family is fitted: response, basis, solution, covariance."""

from dataclasses import replace
from functools import partial

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.wording import counted
from modelkit.data.rows import Rows
from modelkit.models.covariance import Covariance, robust_covariance, with_scaled_weights
from modelkit.models.family import Family
from modelkit.models.frame import TINY, ModelFrame, too_small
from modelkit.models.glm_driver import fit_glm, glm_start, no_convergence, require_inner_means
from modelkit.models.inference import beyond_constant, test_directions
from modelkit.models.model import FittedModel, whole_number
from modelkit.models.normal_theory import normal_log_likelihood
from modelkit.models.responses import Response, constant_response
from modelkit.models.separation import require_mixed_levels, separation_error
from modelkit.solvers.basis import Basis, Projection
from modelkit.solvers.kernel import Kernel, Penalty
from modelkit.solvers.least_squares import centred_squares, least_squares
from modelkit.solvers.newton import NewtonState, NoConvergence, maximize
from modelkit.solvers.separation import Separation, SeparationWatch
from modelkit.solvers.triangular import invert_definite, times_transpose

MOST_PARAMETERS = 5000
"""The limit for a model of many classes."""


def estimate(
    family: Family, frame: ModelFrame, response: Response, *, cov: str = "classical", penalty: Penalty | None = None
) -> FittedModel:
    """Fit a family to a model frame, with the frame's offset if it has one.

    `response` is what the family's `read_response` gave, and `cov` is the kind of covariance.
    """
    if family.estimator is not None:
        return family.estimator.fit(family, frame, response)
    frame = with_scaled_weights(family, frame)
    require_supported(family, frame, response, cov=cov, penalty=penalty)
    frame.require_room()
    rows = frame.rows(response.encode, less_offset=family.least_squares)
    with rows.holding_workers():
        return _fit_rows(family, frame, rows, response, cov, penalty)


def _fit_rows(
    family: Family, frame: ModelFrame, rows: Rows, response: Response, cov: str, penalty: Penalty | None
) -> FittedModel:
    if family.is_glm:
        return fit_glm(family, frame, rows, response, cov)
    if family.least_squares:
        model = _least_squares(family, frame, rows, response)
    else:
        model = _maximum_likelihood(family, frame, rows, response, cov, penalty)
    if cov != "classical":
        kernel, working, bread = model.kernel, model.basis.working_rows(rows), model.covariance.unscaled
        scores = partial(kernel.scores, model.working)
        robust = robust_covariance(cov, frame, working, scores, bread, by_parameter=kernel.scores_by_parameter)
        model = replace(model, covariance=robust)
    if penalty is not None:
        model = replace(model, penalized_ratio=test_directions(model, beyond_constant(model.basis))["statistic"])
    return model


def require_supported(
    family: Family, frame: ModelFrame, response: Response, *, cov: str = "classical", penalty: Penalty | None = None
) -> None:
    """Refuse by name what no solver can fit."""
    if penalty is not None and (family.kind != "binary" or cov != "classical"):
        raise ModelkitError("A penalty needs a binary response, and classical standard errors.")
    if family.kind != "classes":
        return
    if cov in ("HC2", "HC3"):
        raise ModelkitError(f'{cov} errors are defined for ols and logit only. Use cov="HC1".')
    if frame.design.formula.offsets:
        raise ModelkitError(f"The {family.name} family takes no offset.")
    if (count := len(response.class_kernel().owners(width := frame.width))) > MOST_PARAMETERS:
        raise FitError(
            f"With {counted(width, 'column')} and {len(response.levels)} classes of {response.name}, the model has "
            f"{count:,} coefficients, and the limit is {MOST_PARAMETERS:,}. Merge classes or levels, or drop terms."
        )


def _least_squares(family: Family, frame: ModelFrame, rows: Rows, response: Response) -> FittedModel:
    (basis, projection), n = frame.basis_for(rows), frame.counts[0]
    frame.require_spare_rows(n, basis.rank)
    if (span := np.ptp(rows.excerpt_y)) <= 1e-15 * abs(rows.excerpt_y[0]):
        name = " - ".join([response.name, *(f"offset({each.name})" for each in frame.design.formula.offsets)])
        raise constant_response(name, rows.excerpt_y[0])
    if span < TINY:
        raise too_small(response.name)
    solution = least_squares(rows, basis, projection)
    centred, unscaled = centred_squares(rows, basis, projection), times_transpose(basis.from_orthonormal)
    return FittedModel(
        family=family,
        design=frame.design,
        response=response,
        weights=frame.weights,
        frequencies=frame.frequencies,
        training=frame,
        basis=basis,
        working=solution.working,
        shifted=solution.shifted,
        estimates=solution.raw,
        covariance=Covariance("classical", unscaled * (solution.rss / (n - basis.rank)), unscaled),
        n=n,
        log_likelihood=float(normal_log_likelihood(solution.rss, n, frame.log_weights)),
        rss=solution.rss,
        centred_squares=centred,
        tss=centred if basis.spans_constant else projection.squares,
    )


def _maximum_likelihood(
    family: Family, frame: ModelFrame, rows: Rows, response: Response, cov: str, penalty: Penalty | None
) -> FittedModel:
    kernel, (basis, projection) = family.kernel(response), frame.basis_for(rows)
    n = whole_number(basis.total_weight)
    counts = count_classes(response, rows, basis, projection)
    frame.require_spare_rows(n, len(kernel.owners(basis.rank)))
    offers_firth = "firth" in family.options and penalty is None
    try:
        if penalty is None and kernel.can_separate:
            require_mixed_levels(frame, rows.excerpt_y, kernel)
        best, unscaled = _finite_maximum(family, kernel, rows, basis, counts, penalty)
    except Separation as separation:
        raise separation_error(separation, family, frame, rows, basis, response, robust=cov != "classical") from None
    except NoConvergence:
        if family.kind == "binary" and not family.glm.keeps_range:
            raise no_convergence(family, frame, response) from None
        message = (
            f"The {family.title.lower()} of {response.name} did not converge. Look for wild values in the inputs, such "
            "as codes for missing, for rare levels and outcomes, and for inputs that nearly separate the outcomes."
        )
        raise FitError(f"{message} Or try firth=True." if offers_firth else message) from None
    matrix = unscaled
    if penalty is not None:
        matrix = invert_definite(penalty.in_basis(basis).information(basis.working_rows(rows), best))
    return FittedModel(
        family=family,
        design=frame.design,
        response=response,
        weights=frame.weights,
        frequencies=frame.frequencies,
        training=frame,
        basis=basis,
        working=best.at,
        shifted=basis.to_shifted(kernel.by_column(best.at)),
        estimates=kernel.to_raw(basis, best.at),
        covariance=Covariance("classical", matrix, unscaled),
        n=n,
        log_likelihood=float(best.value),
        counts=counts,
        penalty=penalty,
    )


def _finite_maximum(
    family: Family,
    kernel: Kernel,
    rows: Rows,
    basis: Basis,
    counts: Array,
    penalty: Penalty | None,
) -> tuple[NewtonState, Array]:
    """The plain likelihood at the estimate, and the inverse of its information.

    Raises `Separation` if there is no finite estimate, and `NoConvergence` if none was found.
    """
    likelihood = kernel.likelihood(rows, basis, penalty)
    if family.kind == "binary" and (rows.excerpt_offset is not None or not family.glm.keeps_range):
        start = glm_start(family.glm, rows, basis, likelihood, counts[1] / counts.sum())
    else:
        start = likelihood.evaluate(kernel.start(rows, basis, counts, likelihood))
        if not np.isfinite(start.value):  # Thresholds may cross if the few rows of the warm start lack a class.
            start = likelihood.evaluate(kernel.null(basis, counts))
    watch = SeparationWatch(rows, basis, likelihood, kernel) if penalty is None and kernel.can_separate else None
    best = maximize(likelihood, start, watch=watch)
    if family.kind == "binary" and not family.glm.keeps_range:
        require_inner_means(family.glm, basis.working_rows(rows), best.at)
    if penalty is not None or kernel.expected() is not kernel:
        best = kernel.expected().state(basis.working_rows(rows), best.at)
    try:
        covariance = invert_definite(best.information)
    except np.linalg.LinAlgError as error:
        raise NoConvergence from error
    if watch is not None:
        watch.require_sound(best, covariance)
    return best, covariance


def count_classes(response: Response, rows: Rows, basis: Basis, projection: Projection) -> Array:
    """The weight of each class, every one of which must have rows."""
    if len(response.levels) == 2:
        # The pass that found the basis has already summed the codes 0 and 1.
        second = whole_number(projection.origin * basis.total_weight + projection.total)
        counts = np.array([whole_number(basis.total_weight) - second, second], dtype=float)
    else:
        counts = rows.sum(lambda block: np.bincount(block.y.astype(np.intp), block.w, len(response.levels)))
    response.require_rows([level for level, count in zip(response.levels, counts, strict=True) if count])
    return counts.astype(float)
