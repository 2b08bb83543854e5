"""Variable selection."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.progress import Progress
from modelkit.core.threads import holding_workers
from modelkit.core.wording import counted, listing
from modelkit.data.batches import needs_memory
from modelkit.data.frames import Data, as_frame
from modelkit.data.missing_codes import codes_notes_among
from modelkit.data.sources.engines import is_source
from modelkit.formulas.evaluation import Functions
from modelkit.formulas.parsing import require_text
from modelkit.models.families.registry import family_named, model_for
from modelkit.models.fit import Fit
from modelkit.models.frame import ModelFrame, model_frame
from modelkit.models.notes import missing_code_notes
from modelkit.selection.candidates import Candidates, Model, candidates_of
from modelkit.selection.classes import ClassScorer
from modelkit.selection.linear import LinearScorer
from modelkit.selection.logistic import LogisticScorer
from modelkit.selection.logs import path_log, subsets_log
from modelkit.selection.notes import OPTIMISTIC
from modelkit.selection.options import Options, as_names
from modelkit.selection.patience import Patience
from modelkit.selection.result import PathSelection, Selection, SubsetSelection
from modelkit.selection.scorer import Scorer
from modelkit.selection.stepwise import Walk
from modelkit.selection.subsets import SubsetSearch

SCORERS: dict[str, Callable[[Candidates, Options], Scorer]] = {
    "ols": lambda candidates, _: LinearScorer(candidates),
    "logit": lambda candidates, options: LogisticScorer(candidates, options.event),
    "multinomial": lambda own, options: ClassScorer(
        own, family_named("multinomial"), family_named("multinomial").read_response(own.problem, options.reference)
    ),
    "ordinal": lambda own, options: ClassScorer(
        own, family_named("ordinal"), family_named("ordinal").read_response(own.problem, options.order)
    ),
}


def select(
    formula: str,
    data: Data,
    *,
    method: str = "stepwise",
    criterion: str = "aic",
    keep: Iterable[str] = (),
    model: str | None = None,
    event: Any = None,
    reference: Any = None,
    order: Sequence[Any] | None = None,
    weights: str | None = None,
    p_enter: float | None = None,
    p_stay: float | None = None,
    max_terms: int | None = None,
    n_best: int = 1,
    by_size: bool = True,
    time_limit: float | None = None,
    progress: bool = True,
    functions: Functions | None = None,
) -> Selection:
    """Choose among the terms of a formula, on the rows that are complete for all of them.

    A factor moves as one term, and an interaction needs the terms that it contains.

    Args:
        formula: The response and every candidate term, such as "MEDV ~ ." or "bad ~ age * region + log(income)".
        data: A table; or, for OLS and a logit, a source that is read in batches.
        method: "forward", "backward", "stepwise", or "subsets" for the exact best of all subsets.
        criterion: "aic", "aicc", "bic", "p", or for OLS "adj_r2" or "cp". Subsets cannot use "p".
        keep: Terms that every model has.
        model: "ols", "logit", "multinomial" or "ordinal". By default, the one that `fit` would choose.
        event: For a logit, the value whose probability is modelled.
        reference: For a multinomial logit, the class that the others are compared with.
        order: For an ordinal logit, the values of the response, lowest first.
        weights: A column of weights: precisions for OLS, frequencies for a logit.
        p_enter: With criterion="p", a term enters at or below this; by default 0.05.
        p_stay: With criterion="p", a term leaves above this; by default 0.10.
        max_terms: The most terms that a model may have, kept ones included.
        n_best: How many subsets to list of each size, or in all if not `by_size`.
        by_size: False looks only for the best subset by the criterion, which is much quicker.
        time_limit: Seconds after which to return the best model so far, marked as not proven.
        progress: Whether a long search shows that it is running.
        functions: The user's own functions for the formula, by name.

    Returns:
        A `Selection`, with the chosen model as `best`. Its `tidy()` lists the steps or subsets.
    """
    require_text(formula)
    # A source is surveyed once, and its stand-in settles the family.
    surveyed = model_frame(formula, data, weights=weights, functions=functions) if is_source(data) else None
    frame = as_frame(data) if surveyed is None else surveyed.sample.frame
    classes = {"reference": reference, "order": copy(order)}
    model = model_for(
        surveyed.design.formula.expanded if surveyed else formula, frame, model, functions, {"event": event, **classes}
    )
    kept = as_names(keep)
    enter, stay = 0.05 if p_enter is None else p_enter, 0.10 if p_stay is None else p_stay
    options = Options(
        model, event, method, criterion, kept, enter, stay, max_terms, n_best, by_size, time_limit, **classes
    )
    if criterion != "p" and (p_enter, p_stay) != (None, None):
        raise ModelkitError(
            f"p_enter= and p_stay= apply to criterion='p', but the criterion is {criterion!r}. "
            "Set the criterion to select by p-value, or leave them out."
        )
    if surveyed and model not in ("ols", "logit"):
        raise needs_memory(f"A {model} model".replace("A o", "An o"))
    frequencies = model != "ols"
    problem = surveyed or model_frame(formula, frame, weights=weights, functions=functions, frequencies=frequencies)
    return search(replace(problem, frequencies=frequencies), options, progress=progress)


def search_again(found: Selection, data: Data) -> Selection:
    design, options = found.problem.design, found.options
    problem = model_frame(
        design.formula.expanded,
        data,
        weights=found.problem.weights,
        functions=design.evaluator.functions,
        frequencies=options.model != "ols",
    )
    return search(problem, options, progress=False)


def search(problem: ModelFrame, options: Options, *, progress: bool) -> Selection:
    """`select` on a problem that is already posed."""
    if options.model != "ols":
        problem = problem.with_classes()
    candidates, subsets = candidates_of(problem, options.keep), options.method == "subsets"
    if options.max_terms is not None and options.max_terms < len(candidates.kept):
        raise ModelkitError(
            f"max_terms={options.max_terms} leaves no room for the {counted(len(candidates.kept), 'term')} that keep= "
            f"forces in: {listing(candidates.names_of(candidates.kept))}."
        )
    with holding_workers(), Progress("Selecting terms", shown=progress) as shown:
        patience = Patience(options, shown)
        scorer = SCORERS[options.model](candidates, options)
        if subsets:
            log = subsets_log(SubsetSearch(scorer, options).run(patience.go_on, patience.expect))
        else:
            log = path_log(Walk(scorer, options).run(patience.go_on))
    if not log.model and not candidates.intercept:
        raise FitError("The search chose no term, and the formula has no intercept, so there is nothing to fit.")
    best = _fitted(scorer, problem, log.model, *([] if log.finished else [log.stop]))
    # A code may be why a candidate was left out, so the search's note covers them all.
    replaced = [log.stop, *codes_notes_among(best.notes)]
    notes = (*missing_code_notes(problem), *(note for note in best.notes if note not in replaced), *log.notes)
    fields = best, problem, options, candidates.names_of(candidates.kept), log.table, log.finished, log.stop
    if not log.finished:
        notes = (log.stop, *notes)
    return SubsetSelection(*fields, notes) if subsets else PathSelection(*fields, notes, scorer.test_name)


def fit_named(found: Selection, terms: Iterable[str]) -> Fit:
    candidates = candidates_of(found.problem, as_names(terms))
    return _fitted(SCORERS[found.options.model](candidates, found.options), found.problem, candidates.kept)


def _fitted(scorer: Scorer, problem: ModelFrame, model: Model, *notes: str) -> Fit:
    fit = scorer.fit(problem.with_terms(problem.design.terms[term].term for term in sorted(model)))
    (used, given), own = problem.counts, set(fit._model.design.formula.columns)
    others = tuple(name for name in problem.design.formula.columns if name not in own) if used < given else ()
    return replace(fit, notes=(*fit.notes, OPTIMISTIC(), *notes), _model=replace(fit._model, complete_in=others))
