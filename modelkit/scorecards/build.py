"""`scorecard`: from a raw table to a points table."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logit

from modelkit.binning.bins import NOT_SAVED, Bins
from modelkit.binning.build import counted_on, woe_bins
from modelkit.binning.options import require_amount, variable_named
from modelkit.binning.screening import passing_for_chance
from modelkit.binning.table import Binning
from modelkit.binning.target import variables_of
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FitError, ModelkitError, warn
from modelkit.core.formatting import percent
from modelkit.core.options import require_choice, require_count, require_share, require_type
from modelkit.core.wording import listing, quoted, suggestion
from modelkit.data.frames import ColumnNames, Data, as_frame
from modelkit.data.sources.engines import as_source
from modelkit.formulas.parsing import parse, require_text
from modelkit.scorecards.card import CardOptions, Coefficient, LeftOut, Scorecard
from modelkit.scorecards.joint import fit_joint
from modelkit.scorecards.points import Characteristic, score_distribution
from modelkit.scorecards.reasons import with_baselines
from modelkit.scorecards.scaling import Scaling, require_positive
from modelkit.scorecards.scoring import UNSEEN_RULES
from modelkit.scorecards.woe_logit import CRITERIA, fit_woe

METHODS = {"woe": fit_woe, "joint": fit_joint}
USUAL_SCALING = Scaling(points=600, odds=50, pdo=20)


class EmptyCard(FitError):
    """Every candidate was left out."""


def scorecard(
    formula: str,
    data: Data,
    *,
    event: Any = None,
    weights: str | None = None,
    bins: Bins | None = None,
    method: str = "woe",
    scaling: Scaling = USUAL_SCALING,
    keep: Iterable[str] = (),
    max_terms: int | None = None,
    min_iv: float = 0.002,
    criterion: str = "aic",
    unseen: str = "neutral",
    bad_rate: float | None = None,
    oversampling: float | None = None,
    **binning: Any,
) -> Scorecard:
    """Bin the variables, choose among them, and scale the model to points. A higher score means less risk.

    Args:
        formula: Such as "BAD ~ . - ID".
        data: A DataFrame or other table; or Parquet files, DuckDB or Spark, which are read in batches.
        event: The bad outcome. Needed unless the response is 0/1 or boolean, or `bins` knows it.
        weights: A column of frequencies. By default, that of `bins`.
        bins: From `woe_bins`, perhaps edited. They are counted afresh on `data`.
        method: "woe" for a logit on WOE columns, or "joint" to fit all bins' points together.
        scaling: How log-odds become points, and how points are rounded.
        keep: Variables that stay in, even if they are flagged.
        max_terms: The most variables.
        min_iv: The least information value of a variable.
        criterion: How the WOE logit chooses: "aic", "bic" or "p".
        unseen: What a value gets that training never had: "neutral" points, the "worst" bin's, or an "error".
        bad_rate: The bad rate of the portfolio, if the sample's is not.
        oversampling: Or else, how many times as likely a bad was to be sampled as a good.
        **binning: Without `bins`, options of `woe_bins`, such as `special=` and `max_bins=`.

    Returns:
        The card: a points table that scores, prints and saves.
    """
    require_choice("method", method, METHODS)
    require_choice("criterion", criterion, CRITERIA)
    require_amount("min_iv", min_iv)
    require_choice("unseen", unseen, UNSEEN_RULES)
    require_type("scaling=", scaling, Scaling, "an mk.Scaling")
    if unknown := [name for name in binning if name not in (woe_bins.__kwdefaults__ or ())]:
        known = [*(scorecard.__kwdefaults__ or ()), *(woe_bins.__kwdefaults__ or ())]
        raise ModelkitError(f"scorecard has no option {unknown[0]}=. {suggestion(unknown[0], known)}")
    left_out, notes = list[LeftOut](), list[str]()
    if bins is None:
        bins = woe_bins(formula, data, event=event, weights=weights, **binning)
    elif binning:
        raise ModelkitError(f"{next(iter(binning))}= has no effect on bins that are already made. Give it to woe_bins.")
    else:
        bins, left_out, notes = _adopted(bins, formula, data, event, weights)
    named = keep if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]
    kept = tuple(dict.fromkeys(bins[variable_named(name, bins._candidates, "keep=")].name for name in named))
    if max_terms is not None:
        require_count("max_terms", max_terms, least=max(len(kept), 1))
    recipe = CardOptions(
        method, scaling, unseen, kept, max_terms, min_iv, criterion, _correction(bins, bad_rate, oversampling)
    )
    return build_card(formula.strip(), bins, recipe, left_out, notes)


def build_card(
    formula: str, bins: Bins, recipe: CardOptions, left_out: Sequence[LeftOut] = (), notes: Sequence[str] = ()
) -> Scorecard:
    """`scorecard` on bins that hold their rows. `left_out` and `notes` are what the caller has already settled."""
    usable, screened = _screened(bins, recipe)
    left_out = [*left_out, *screened]
    fitted = METHODS[recipe.method](bins, usable, recipe) if usable else None
    if fitted is None or not fitted.effects:
        reasons = [f"{each.variable}: {each.reason}" for each in [*left_out, *(fitted.left_out if fitted else ())]]
        raise EmptyCard(f"No variable is left for the card. {' '.join(reasons[:5])} To use one, put it in keep=.")
    scaling = recipe.scaling
    share = (scaling.offset - scaling.factor * (fitted.intercept + recipe.correction)) / len(fitted.effects)
    table = [_characteristic(bins[name], share - scaling.factor * own, recipe) for name, own in fitted.effects.items()]
    scores = score_distribution(table, bins._training_rows(), scaling)
    return Scorecard(
        formula,
        with_baselines(table, scores, recipe.correction, "mean", None),
        recipe,
        scores,
        bins,
        fitted.terms,
        (*left_out, *fitted.left_out),
        (*notes, *fitted.notes, *_warn_of_signs(fitted.terms), *_scaling_notes(bins, recipe, len(table))),
        fit=fitted.fit,
    )


def _screened(bins: Bins, recipe: CardOptions) -> tuple[list[Binning], list[LeftOut]]:
    """The variables that the fit may choose from, and the others."""
    usable, left_out, edited = [], [], {edit.variable for edit in bins._edits}
    searched = [
        (c.prebins, c.binning) for c in bins._candidates.values() if c.prebins and c.binning and not c.column_flag
    ]
    chance = passing_for_chance(searched) - edited
    for name, candidate in bins._candidates.items():
        flag = candidate.flag
        if name in recipe.keep:
            if flag and np.ptp(bins[name].woe[bins[name].count > 0]) < 1e-9:
                raise DataError(f"keep= names {quoted(name)}, which can earn no points. {flag.reason}")
            usable.append(bins[name])
        elif flag and flag.excludes:
            left_out.append(LeftOut(name, flag.word, flag.reason))
        elif candidate.binning is None:
            left_out.append(LeftOut(name, "no bins", NOT_SAVED))
        elif bins[name].iv < recipe.min_iv:
            left_out.append(LeftOut(name, "low IV", f"Its information value is below min_iv={recipe.min_iv:g}."))
        elif name in chance:
            left_out.append(
                LeftOut(name, "chance", "Its bins differ little more than the best bins of pure noise would.")
            )
        else:
            usable.append(bins[name])
    return usable, left_out


def _warn_of_signs(terms: Sequence[Coefficient]) -> list[str]:
    """Warn of kept variables whose sign is wrong, and give the warning as a note."""
    if not (wrong := [each.term for each in terms[1:] if each.estimate > 0]):
        return []
    note = (
        f"keep= holds {listing(wrong)} in the card with the wrong sign, so that riskier bins earn more points. "
        'Take it out of keep=, or use method="joint".'
    )
    warn(note)
    return [note]


def _characteristic(binning: Binning, points: Array, recipe: CardOptions) -> Characteristic:
    points, met = recipe.scaling.rounded(points), binning.count > 0
    if recipe.unseen != "neutral":
        points = np.where(met, points, points[met].min() if recipe.unseen == "worst" else np.nan)
    return Characteristic(binning, tuple(points.tolist()), np.nan, (binning.name,) * len(points))


def _adopted(
    bins: Bins, formula: str, data: Data, event: Any, weights: str | None
) -> tuple[Bins, list[LeftOut], list[str]]:
    """The user's bins for the variables of this formula, counted on this data."""
    require_type("bins=", bins, Bins, "the result of woe_bins")
    require_text(formula)
    frame, target = as_source(data) or as_frame(data), bins._target
    columns = ColumnNames(frame.columns)
    if (weights := target.weights if weights is None else weights) is not None:
        target = replace(target, weights=columns.find(weights, user="weights="))
    parsed = parse(formula, columns, reserved=(target.weights,))
    if parsed.response.code != target.response.code or (
        event is not None
        and str(event).casefold() != str(target.outcomes.event).casefold()
        and event != target.outcomes.event
    ):
        asked = parsed.response.name + ("" if event is None else f" = {event}")
        raise DataError(f"The bins were made for {target.outcomes}, but the card is for {asked}. Make them again.")
    names = list(variables_of(parsed))
    candidates = {name: bins._candidates[name] for name in names if name in bins._candidates}
    edits = tuple(edit for edit in bins._edits if edit.variable in candidates)
    own = replace(bins, _target=target, _candidates=candidates, _edits=edits)
    if not own._binnings:
        raise DataError(f"bins= has bins for none of the formula's variables. {suggestion(names[0], bins.variables)}")
    own = counted_on(own, target.rows(own._binnings, frame))
    same = all(
        np.allclose(each.count, bins[each.name].count) and np.allclose(each.woe, bins[each.name].woe)
        for each in own._binnings
    )
    notes = ["The bins were made on other rows or weights. Their counts and WOE are those of this data."] * (not same)
    left_out = [LeftOut(name, "no bins", "bins= has no bins for it.") for name in names if name not in candidates]
    return own, left_out, notes


def _correction(bins: Bins, bad_rate: float | None, oversampling: float | None) -> float:
    if bad_rate is not None and oversampling is not None:
        raise ModelkitError("bad_rate= and oversampling= are two ways to say one thing. Give only one.")
    if oversampling is not None:
        require_positive("oversampling", oversampling)
        return -math.log(oversampling)
    if bad_rate is None:
        return 0.0
    require_share("bad_rate", bad_rate, example=0.03)
    return float(logit(bad_rate) - logit(bins._totals.events / bins._totals.n))


def _scaling_notes(bins: Bins, recipe: CardOptions, variables: int) -> list[str]:
    notes, scaling, (count, events) = [], recipe.scaling, bins._totals
    if recipe.correction:
        bads = events * math.exp(recipe.correction)
        notes.append(
            f"Scores and probabilities are for a portfolio bad rate of {percent(bads / (bads + count - events))}. "
            f"Counts and coefficients are those of the sample, where it is {percent(events / count)}."
        )
    if scaling.decimals is not None:
        error = 10.0**-scaling.decimals * math.sqrt(variables / 12) / scaling.factor
        if error > 0.1:
            notes.append(f"Rounding the points moves the log-odds by about {error:.2g}. Use a larger pdo, or decimals.")
    return notes
