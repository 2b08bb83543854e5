"""All bins' points fitted in one logit, with a penalty on the steps between neighbouring bins."""

from collections.abc import Sequence

import numpy as np

from modelkit.binning.bins import Bins
from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.core.errors import FitError
from modelkit.core.notes import Template
from modelkit.scorecards.card import CardOptions, LeftOut
from modelkit.scorecards.coded import CodedRows
from modelkit.scorecards.penalized import BinCoding, PenalizedLogit
from modelkit.scorecards.woe_logit import CardFit, fit_woe
from modelkit.solvers.triangular import invert_definite

STEP_PENALTY = 2.0
"""Times the number of steps, so that the penalty on a smooth curve does not depend on how finely it is cut."""
CATEGORY_PENALTY = 2.0
SPECIAL_BIN_PENALTY = 1.0
ROUNDS = 5
"""Of the update that adapts the penalties."""
MANY_PARAMETERS, MAX_PARAMETERS = 600, 3000
LEAST_EFFECT = np.log(2) / 20
"""A variable that moves the score by less than this, a twentieth of the PDO, is not worth asking for."""

FITTED_JOINTLY = Template(
    "card_fitted_jointly",
    "All points were fitted together, under a penalty that smooths them; between neighbouring bins they never run "
    "against the WOE. The AUC on these rows is optimistic: use cross_validate, or a holdout.",
)
NO_EFFECT = Template(
    "left_out_no_effect", "Beside the other variables, its bins would all earn nearly the same points."
)


def coding_of(binning: Binning) -> BinCoding:
    """A parameter for each step between bins of values, and one for each bin of missing values or a special code."""
    filled = np.flatnonzero(binning.count)
    ordinary, special = filled[filled < len(binning.ordinary)], filled[filled >= len(binning.ordinary)]
    if binning.kind == "category":
        ordinary = ordinary[np.argsort(-binning.woe[ordinary], kind="stable")]
    steps = np.zeros((max(len(ordinary) - 1, 0), len(binning.bins)))
    if len(steps):
        above = np.triu(np.ones((len(steps), len(ordinary))), 1)
        # Centring pulls a missing or special bin towards the mean of the other bins, not towards the first.
        above -= (above @ binning.count[ordinary] / binning.count[ordinary].sum())[:, None]
        steps[:, ordinary] = above * np.where(np.diff(binning.woe[ordinary]) > 0, -1, 1)[:, None]
    weight = CATEGORY_PENALTY if binning.kind == "category" else STEP_PENALTY
    penalty = np.repeat([weight * len(steps), SPECIAL_BIN_PENALTY], [len(steps), len(special)])
    bounded = np.repeat([True, False], [len(steps), len(special)])
    return BinCoding(np.vstack([steps, np.eye(len(binning.bins))[special]]), penalty, bounded)


def fit_joint(bins: Bins, binnings: Sequence[Binning], options: CardOptions) -> CardFit:
    """With `max_terms`, or very many bins, the WOE logit's search picks the variables first."""
    codings = {each.name: coding_of(each) for each in binnings}
    left_out: list[LeftOut] = []
    if _size(codings) > MANY_PARAMETERS or (options.max_terms is not None and options.max_terms < len(codings)):
        searched = fit_woe(bins, binnings, options)
        codings, left_out = {name: codings[name] for name in searched.effects}, searched.left_out
    if _size(codings) > MAX_PARAMETERS:
        raise FitError(
            f"A joint fit of these {len(codings):,} variables has {_size(codings):,} parameters, and the most is "
            f'{MAX_PARAMETERS:,}. Choose fewer with max_terms= or min_iv=, or use method="woe".'
        )
    if codings:
        rows = CodedRows(bins, [each for each in binnings if each.name in codings])
        codings, intercept, parameters = _adapted(PenalizedLogit(rows, codings))
    while codings:
        model = PenalizedLogit(rows, codings)
        at = model.maximum(np.concatenate([[intercept], *(parameters[name] for name in codings)]), bounded=True).at
        intercept, parameters, effects = float(at[0]), model.by_variable(at), {}
        for name, coding in codings.items():
            # Effects are taken about their mean, which is also the neutral effect for an empty bin.
            effect, count = parameters[name] @ coding.columns, rows.binnings[name].count
            mean = effect @ count / count.sum()
            effects[name], intercept = np.where(count > 0, effect - mean, 0), intercept + mean
        idle = [name for name in codings if np.ptp(effects[name]) < LEAST_EFFECT and name not in options.keep]
        if not idle:
            return CardFit(intercept, effects, left_out, [FITTED_JOINTLY()])
        left_out += [LeftOut(name, "no effect", NO_EFFECT()) for name in idle]
        codings = {name: coding for name, coding in codings.items() if name not in idle}
    return CardFit(0.0, {}, left_out, [])


def _size(codings: dict[str, BinCoding]) -> int:
    return sum(len(coding.columns) for coding in codings.values())


def _adapted(model: PenalizedLogit) -> tuple[dict[str, BinCoding], float, dict[str, Array]]:
    """Each variable's penalty, scaled to the evidence for its effect; and an intercept and parameters to start from.

    This is MacKay's empirical Bayes update, on the quadratic model of the likelihood at the fit without bounds. One
    pseudo-parameter of the usual size keeps every scale finite.
    """
    at, _, _, information = model.maximum(bounded=False)
    pull, usual, sizes = information @ at, model.penalty, np.diff(model.starts, append=len(at))
    penalty = usual
    for _ in range(ROUNDS):
        covariance = invert_definite(information + np.diag(penalty - usual))
        at = covariance @ pull
        effective_df = np.add.reduceat(1 - covariance.diagonal() * penalty, model.starts)
        penalty = usual * np.repeat((effective_df + 1) / (np.add.reduceat(usual * at**2, model.starts) + 1), sizes)
    codings = {name: model.codings[name]._replace(penalty=part) for name, part in model.by_variable(penalty).items()}
    return codings, float(at[0]), model.by_variable(at)
