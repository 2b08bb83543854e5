"""A finished search, as a table and notes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from modelkit.core.notes import Note, Template
from modelkit.selection import notes
from modelkit.selection.candidates import Candidates, Model
from modelkit.selection.criteria import decimals_of
from modelkit.selection.scorer import ModelScorer, Score
from modelkit.selection.stepwise import Obstacle, StepwiseSearch
from modelkit.selection.subsets import SubsetSearch


class SearchLog(NamedTuple):
    """The model that a search chose, and the columns of `tidy()`."""

    model: Model
    table: dict[str, Any]
    finished: bool
    stop: Note
    notes: list[Note]


def path_log(search: StepwiseSearch) -> SearchLog:
    steps, candidates, names = search.steps, search.candidates, search.candidates.names
    runners_up = [step.runner_up for step in steps]
    table = {
        "step": range(len(steps)),
        "action": [step.action for step in steps],
        "term": [None if step.term is None else names[step.term] for step in steps],
        "df": [float(step.df) for step in steps],
        "statistic": [step.statistic for step in steps],
        "p_value": [step.p_value for step in steps],
        **_measures(search.scorer, [step.score for step in steps]),
        "size": [len(step.model) for step in steps],
        "runner_up": [move and names[move.term] for move in runners_up],
        "runner_up_action": [
            step.runner_up and ("drop" if step.runner_up.term in step.model else "add") for step in steps
        ],
        "runner_up_value": [move.value if move else np.nan for move in runners_up],
        "note": [
            "" if step.term is None or not step.obstacle else str(_passed_over(candidates, {step.term: step.obstacle}))
            for step in steps
        ],
    }
    by_template: dict[Template, dict[int, Obstacle]] = {}
    for term, obstacle in sorted(search.passed_over.items()):
        if term not in search.model:
            by_template.setdefault(obstacle.template, {})[term] = obstacle
    remarks = [_passed_over(candidates, obstacles) for obstacles in by_template.values()]
    remarks += [*_noise_warning(search.scorer, search.model), *search.scorer.criteria.notes]
    return SearchLog(search.model, table, search.finished, _path_stop(search), remarks)


def _passed_over(candidates: Candidates, obstacles: dict[int, Obstacle]) -> Note:
    """One note on terms that were all passed over for the same reason."""
    templates, others = zip(*obstacles.values(), strict=True)
    return templates[0](terms=candidates.names_of(obstacles), others=candidates.names_of(Model().union(*others)))


def _path_stop(search: StepwiseSearch) -> Note:
    options, move = search.options, search.declined
    if not search.finished:
        return notes.PATH_TIMED_OUT(seconds=options.time_limit)
    if len(search.model) == options.max_terms and (move is None or options.method != "backward"):
        return notes.REACHED_MAX_TERMS(max_terms=options.max_terms)
    if move is None:
        return notes.NO_MOVE_LEFT()
    term, leaving = search.candidates.names[move.term], move.term in search.model
    if options.criterion != "p":
        declined = notes.BEST_REMOVAL_DECLINED if leaving else notes.BEST_ENTRY_DECLINED
        criterion, decimals = options.label, decimals_of(options.criterion)
        return declined(criterion=criterion, term=term, value=move.value, decimals=decimals)
    if search.cycled:
        return notes.WOULD_CYCLE(term=term)
    if leaving:
        return notes.ALL_TERMS_STAY(p_stay=options.p_stay, term=term, p_value=move.value)
    return notes.NO_TERM_ENTERS(p_enter=options.p_enter, term=term, p_value=move.value)


def subsets_log(search: SubsetSearch, column_names: Sequence[str]) -> SearchLog:
    candidates, scorer = search.candidates, search.scorer
    overall, of_each_size = search.incumbents.ranked(quickly=not search.finished)
    chosen, chosen_score = overall[0]
    groups = [group for group in of_each_size if group and group[0][0]] if search.options.by_size else [overall]
    rows = [(float(rank), *entry) for group in groups for rank, entry in enumerate(group, 1)]
    if not any(model == chosen for _, model, _ in rows):
        # With fewer coefficients it can win though others of its size fit better.
        rows = sorted([*rows, (np.nan if chosen else 1.0, chosen, chosen_score)], key=lambda row: len(row[1]))
    ranks = np.array([rank for rank, _, _ in rows])
    table = {
        "size": [len(model) for _, model, _ in rows],
        "rank": ranks if np.isnan(ranks).any() else ranks.astype(int),
        "terms": [candidates.names_of(model) for _, model, _ in rows],
        "deviance": None,  # Holds its place among the columns.
        **_measures(scorer, [score for _, _, score in rows]),
        "chosen": [model == chosen for _, model, _ in rows],
    }
    remarks = [
        cause.subsets(terms=candidates.names_of(terms)) for terms, cause in list(search.brancher.failures.items())[:5]
    ]
    basis = scorer.space.basis
    if len(basis.aliased) and basis.rank < scorer.n:
        remarks.append(notes.SUBSETS_ALIASED(columns=[column_names[column] for column in basis.aliased]))
    remarks += [*_noise_warning(scorer, chosen), *scorer.criteria.notes]
    return SearchLog(chosen, table, search.finished, _subsets_stop(search), remarks)


def _subsets_stop(search: SubsetSearch) -> Note:
    options = search.options
    if not search.finished:
        return notes.SUBSETS_TIMED_OUT(seconds=options.time_limit)
    if options.max_terms is None:
        return notes.SUBSETS_EXACT(criterion=options.label)
    return notes.SUBSETS_EXACT_UP_TO(criterion=options.label, max_terms=options.max_terms)


def _measures(scorer: ModelScorer, scores: Sequence[Score | None]) -> dict[str, Any]:
    deviance, parameters = np.array([score or (np.nan, np.nan) for score in scores], dtype=float).T
    counts = parameters if np.isnan(parameters).any() else parameters.astype(int)
    measures = {name: measure(deviance, parameters) for name, measure in scorer.criteria.measures().items()}
    return {**measures, "deviance": deviance, "parameters": counts}


def _noise_warning(scorer: ModelScorer, model: Model) -> list[Note]:
    parameters = scorer.score(model).parameters
    few = scorer.space.basis.rank < scorer.n or scorer.candidates.width < scorer.parameter_limit
    if few or scorer.criteria.rows_per_parameter * parameters <= scorer.n:
        return []
    return [notes.FITS_NOISE(coefficients=parameters, rows=scorer.n)]
