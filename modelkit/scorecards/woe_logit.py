"""The classic card: a logit on WOE columns, chosen by `select`, without wrong signs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.binning.bins import Bins
from modelkit.binning.rows import BinCodes
from modelkit.binning.table import Binning
from modelkit.binning.woe import is_pure, likelihood_gain
from modelkit.core.arrays import Array
from modelkit.core.wording import agreeing, listing
from modelkit.data.sources.source import Derived
from modelkit.diagnostics.collinearity import vif_table
from modelkit.formulas.tokens import as_code
from modelkit.models.families.logit import LogisticFit, logit
from modelkit.scorecards.card import CardOptions, Coefficient, LeftOut
from modelkit.scorecards.penalized import Coding, PenalizedLogit
from modelkit.selection.search import select

CRITERIA = {"aic": "AIC", "bic": "BIC", "p": "p-values"}
EVENTS_PER_VARIABLE = 10
"""With fewer, a logit on all candidates is too shaky to start from, and the search goes up from none."""
MANY_VARIABLES = 50
"""With more, a search for each wrong sign would take too long, and one fit under bounds finds most of them first."""
WRONG_SIGN = "Beside the other variables its sign runs against its WOE: a riskier bin would earn more points."
BEYOND_CHANCE = 10.83
"""The deviance, at p = 0.001, that earns a place for a variable that separates and so cannot be searched."""


class Fitted(NamedTuple):
    """The log-odds of a bad are the `intercept` plus each variable's effect in the row's bin."""

    intercept: float
    effects: dict[str, Array]
    left_out: list[LeftOut]
    notes: list[str]
    terms: tuple[Coefficient, ...] = ()
    fit: LogisticFit | None = None


class WoeColumns:
    """The training rows as WOE, under the user's names."""

    def __init__(self, bins: Bins, binnings: Sequence[Binning]) -> None:
        rows, outcomes = bins._training_rows(), bins._target.outcomes
        self.response, self.event = outcomes.name, outcomes.event
        self.weights = weights = (bins._target.weights or "(weight)") if rows.weighted else None
        self.binnings = by_name = {each.name: each for each in binnings}

        def table(columns: dict[str, Array], y: Array, w: Array | None, index: pd.Index) -> pd.DataFrame:
            response = pd.Categorical.from_codes(y.astype(np.int8), [outcomes.other, outcomes.event], validate=False)
            extra = {outcomes.name: response, **({} if weights is None else {weights: w})}
            return pd.DataFrame(columns | extra, index=index, copy=False)

        def of_batch(batch: BinCodes, names: Sequence[str]) -> pd.DataFrame:
            pairs = zip(binnings, batch.codes, strict=True)
            columns = {each.name: each.woe.take(codes, mode="clip") for each, codes in pairs if each.name in names}
            return table(columns, batch.y, batch.w, batch.index)

        self.frame: Any
        coded: Any = rows.coded(binnings)
        if coded.in_memory:
            self.frame = of_batch(coded.whole(), list(by_name))
        else:
            self.frame = Derived(coded, [*by_name, self.response, *filter(None, [weights])], of_batch)

    def are_equal(self, one: str, two: str) -> bool:
        if not isinstance(self.frame, Derived):
            return bool(self.frame[one].equals(self.frame[two]))
        # Only columns that take the same values are worth a pass.
        first, second = (set(own.woe[own.count > 0]) for own in (self.binnings[one], self.binnings[two]))
        return first == second and not self.frame.read([one, two]).sum(lambda own: int((own[one] != own[two]).sum()))

    def formula(self, names: Sequence[str]) -> str:
        return f"{as_code(self.response)} ~ {' + '.join(map(as_code, names)) or '1'}"


def fit_woe(bins: Bins, binnings: Sequence[Binning], recipe: CardOptions) -> Fitted:
    """Search, drop the variable whose sign is most clearly wrong, and search again until none is."""
    forced, left_out = _separating(binnings, recipe)
    if len(binnings) > MANY_VARIABLES:
        left_out += _held_at_zero(bins, _without(binnings, left_out), [*forced, *recipe.keep])
    rarer = min(bins._totals.events, bins._totals.n - bins._totals.events)
    binnings = _without(binnings, left_out)
    columns, names = WoeColumns(bins, binnings), [each.name for each in binnings]
    method = "backward" if recipe.max_terms is None and rarer >= EVENTS_PER_VARIABLE * len(names) else "stepwise"
    pool = [name for name in names if name not in forced]
    while True:
        fit = _searched(columns, pool, forced, method, recipe)
        chosen = list(fit._model.design.formula.inputs)
        table = fit.tidy().iloc[:, :7].assign(term=["Intercept", *chosen])
        statistics = table[1:].set_index("term")["statistic"].fillna(np.inf)
        if (wrong := statistics[(statistics > 0) & ~statistics.index.isin(recipe.keep)]).empty:
            break
        left_out.append(LeftOut(wrong.idxmax(), "wrong sign", WRONG_SIGN))
        pool, forced = ([name for name in some if name != wrong.idxmax()] for some in (pool, forced))
        pool = [name for name in pool if name in chosen or method != "backward"]
    decided = {*chosen, *(each.variable for each in left_out)}
    left_out += [_not_chosen(columns, name, chosen, recipe) for name in names if name not in decided]
    estimates = dict(zip(chosen, table["estimate"][1:].fillna(0), strict=True))
    vif = [np.nan, *(vif_table(fit._model)["vif"] if chosen else ())]
    return Fitted(
        table["estimate"][0],
        {each.name: estimates[each.name] * each.woe for each in binnings if each.name in estimates},
        left_out,
        _notes(method, recipe, forced),
        tuple(Coefficient(*row) for row in table.assign(vif=vif).itertuples(index=False)),
        fit,
    )


def _without(binnings: Sequence[Binning], left_out: Sequence[LeftOut]) -> list[Binning]:
    names = {each.variable for each in left_out}
    return [each for each in binnings if each.name not in names]


def _held_at_zero(bins: Bins, binnings: Sequence[Binning], exempt: Sequence[str]) -> list[LeftOut]:
    """The variables that get no weight in a logit whose signs must be right. A slight ridge keeps it finite."""
    codings = {b.name: Coding(-b.woe[None], np.array([0.01]), np.array([b.name not in exempt])) for b in binnings}
    slopes = PenalizedLogit(bins, binnings, codings).climb(bounded=True, tolerance=0.01).at[1:]
    held = [name for name, slope in zip(codings, slopes, strict=True) if slope <= 0 and name not in exempt]
    return [LeftOut(name, "wrong sign", WRONG_SIGN) for name in held]


def _searched(columns: WoeColumns, pool: list[str], forced: list[str], method: str, recipe: CardOptions) -> LogisticFit:
    chosen: Sequence[str] = ()
    if pool:
        found = select(
            columns.formula(pool),
            columns.frame,
            model="logit",
            event=columns.event,
            weights=columns.weights,
            method=method,
            criterion=recipe.criterion,
            keep=[as_code(name) for name in recipe.keep if name in pool],
            max_terms=None if recipe.max_terms is None else recipe.max_terms - len(forced),
            progress=False,
        )
        assert isinstance(found.best, LogisticFit)
        if not forced:
            return found.best
        chosen = found.best.design.formula.inputs
    formula = columns.formula([name for name in columns.binnings if name in (*chosen, *forced)])
    return logit(formula, columns.frame, event=columns.event, weights=columns.weights, firth=bool(forced))


def _separating(binnings: Sequence[Binning], recipe: CardOptions) -> tuple[list[str], list[LeftOut]]:
    """Variables with at most one bin of mixed outcomes have no finite estimate: those to force in, and the others."""
    deviances = {
        each.name: 2 * likelihood_gain(each.count, each.events, each.totals).sum()
        for each in binnings
        if np.count_nonzero(~is_pure(each.count, each.events)) <= 1
        and is_pure(each.count, each.events)[each.count > 0].any()
    }
    earned = [name for name, deviance in deviances.items() if deviance > BEYOND_CHANCE and name not in recipe.keep]
    room = None if recipe.max_terms is None else recipe.max_terms - len(recipe.keep)
    forced = [name for name in recipe.keep if name in deviances] + sorted(earned, key=lambda n: -deviances[n])[:room]
    reason = "All that it tells comes from a few rows of one outcome, too few to earn it a place."
    others = [name for name in deviances if name not in forced]
    return forced, [_no_room(name, recipe) if name in earned else LeftOut(name, "few rows", reason) for name in others]


def _not_chosen(columns: WoeColumns, name: str, chosen: list[str], recipe: CardOptions) -> LeftOut:
    if twins := [other for other in chosen if columns.are_equal(other, name)]:
        return LeftOut(name, "duplicate", f"Its bins hold the same rows as those of {twins[0]}.")
    if len(chosen) == recipe.max_terms:
        return _no_room(name, recipe)
    return LeftOut(
        name, "not selected", f"By {CRITERIA[recipe.criterion]}, it adds too little to the variables in the card."
    )


def _no_room(name: str, recipe: CardOptions) -> LeftOut:
    forced = f", where keep= gives {len(recipe.keep)} to {listing(recipe.keep)}" if recipe.keep else ""
    return LeftOut(name, "max_terms", f"It won no place under max_terms={recipe.max_terms}{forced}.")


def _notes(method: str, recipe: CardOptions, forced: list[str]) -> list[str]:
    notes = [
        f"{'Any variables beyond keep=' if recipe.keep else 'The variables'} were chosen by {method} selection on "
        f"{CRITERIA[recipe.criterion]}. "
        "Bins and variables were chosen on these same rows, so the p-values and the AUC are optimistic: "
        "use cross_validate, or a holdout."
    ]
    if forced:
        notes.append(
            f"{listing(forced)} {agreeing(len(forced), 'makes', 'make')} the outcome certain in some rows, where the "
            "plain logit has no finite estimate, so the estimates are Firth's."
        )
    return notes
