"""All bins' points fitted in one logit, with a penalty on the steps between neighbouring bins."""

from collections.abc import Sequence

import numpy as np

from modelkit.binning.bins import Bins
from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.core.errors import FitError
from modelkit.scorecards.card import CardOptions, LeftOut
from modelkit.scorecards.penalized import Coding, PenalizedLogit
from modelkit.scorecards.woe_logit import Fitted, fit_woe
from modelkit.solvers.triangular import invert_definite

STEP_PENALTY = 2.0
"""Times the number of steps, so that the penalty on a smooth curve does not depend on how finely it is cut."""
CATEGORY_PENALTY = 2.0
OWN_BIN_PENALTY = 1.0
ROUNDS = 5
MANY_PARAMETERS, MOST_PARAMETERS = 600, 3000


def coding_of(binning: Binning) -> Coding:
    """A parameter for each step between bins of values, and one for each bin of missing values or a special code."""
    filled = np.flatnonzero(binning.count)
    row, own = filled[filled < len(binning.ordinary)], filled[filled >= len(binning.ordinary)]
    if binning.kind == "category":
        row = row[np.argsort(-binning.woe[row], kind="stable")]
    steps = np.zeros((max(len(row) - 1, 0), len(binning.bins)))
    if len(steps):
        beyond = np.triu(np.ones((len(steps), len(row))), 1)
        # Centring makes the penalty on an own bin pull it towards the mean of the values, not towards their first bin.
        beyond -= (beyond @ binning.count[row] / binning.count[row].sum())[:, None]
        steps[:, row] = beyond * np.where(np.diff(binning.woe[row]) > 0, -1, 1)[:, None]
    weight = CATEGORY_PENALTY if binning.kind == "category" else STEP_PENALTY
    penalty = np.repeat([weight * len(steps), OWN_BIN_PENALTY], [len(steps), len(own)])
    bounded = np.repeat([True, False], [len(steps), len(own)])
    return Coding(np.vstack([steps, np.eye(len(binning.bins))[own]]), penalty, bounded)


def fit_joint(bins: Bins, binnings: Sequence[Binning], recipe: CardOptions) -> Fitted:
    """With `max_terms`, or very many bins, the WOE logit's search picks the variables first."""
    left_out, codings = [], {each.name: coding_of(each) for each in binnings}

    def size() -> int:
        return sum(len(codings[each.name].columns) for each in binnings)

    if size() > MANY_PARAMETERS or (recipe.max_terms is not None and recipe.max_terms < len(binnings)):
        searched = fit_woe(bins, binnings, recipe)
        binnings, left_out = [each for each in binnings if each.name in searched.effects], searched.left_out
    if size() > MOST_PARAMETERS:
        raise FitError(
            f"A joint fit of these {len(binnings):,} variables has {size():,} parameters, and the most is "
            f'{MOST_PARAMETERS:,}. Choose fewer with max_terms= or min_iv=, or use method="woe".'
        )
    if binnings:
        codings, intercept, parameters = _adapted(PenalizedLogit(bins, binnings, codings))
    while binnings:
        problem = PenalizedLogit(bins, binnings, codings)
        start = np.concatenate([[intercept], *(parameters[each.name] for each in binnings)])
        at = problem.climb(start, bounded=True).at
        intercept, parameters = float(at[0]), problem.parted(at)
        effects = {each.name: parameters[each.name] @ codings[each.name].columns for each in binnings}
        for each in binnings:
            # Effects are taken about their mean, and that mean is what is neutral for an empty bin.
            mean = effects[each.name] @ each.count / each.count.sum()
            effects[each.name], intercept = np.where(each.count > 0, effects[each.name] - mean, 0), intercept + mean
        # A variable that moves the score by less than a twentieth of the PDO is not worth asking for.
        idle = [name for name, own in effects.items() if np.ptp(own) < np.log(2) / 20 and name not in recipe.keep]
        if not idle:
            note = (
                "All points were fitted together, under a penalty that smooths them; between neighbouring bins they "
                "never run against the WOE. The AUC on these rows is optimistic: use cross_validate, or a holdout."
            )
            return Fitted(intercept, effects, left_out, [note])
        reason = "Beside the other variables, its bins would all earn nearly the same points."
        left_out += [LeftOut(name, "no effect", reason) for name in idle]
        binnings = [each for each in binnings if each.name not in idle]
    return Fitted(0.0, {}, left_out, [])


def _adapted(problem: PenalizedLogit) -> tuple[dict[str, Coding], float, dict[str, Array]]:
    """Each variable's penalty, scaled to the evidence for its effect; and an intercept and parameters to start from.

    This is MacKay's empirical Bayes update, on the quadratic model of the likelihood at the fit without bounds. One
    imagined parameter of the usual size keeps every scale finite.
    """
    at, _, _, information = problem.climb(bounded=False)
    pull, usual, sizes = information @ at, problem.penalty, np.diff(problem.starts, append=len(at))
    penalty = usual
    for _ in range(ROUNDS):
        covariance = invert_definite(information + np.diag(penalty - usual))
        at = covariance @ pull
        determined = np.add.reduceat(1 - covariance.diagonal() * penalty, problem.starts)
        penalty = usual * np.repeat((determined + 1) / (np.add.reduceat(usual * at**2, problem.starts) + 1), sizes)
    codings = {name: problem.codings[name]._replace(penalty=own) for name, own in problem.parted(penalty).items()}
    return codings, float(at[0]), problem.parted(at)
