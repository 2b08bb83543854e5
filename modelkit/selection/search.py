"""Variable selection."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from modelkit.data.frames import Data, as_frame
from modelkit.formulas.evaluation import Functions
from modelkit.formulas.parsing import require_text
from modelkit.models.families import model_for
from modelkit.models.problem import Problem, pose
from modelkit.selection.candidates import Candidates, candidates_of
from modelkit.selection.criteria import measures
from modelkit.selection.linear import LinearScorer
from modelkit.selection.logistic import LogisticScorer
from modelkit.selection.options import Options
from modelkit.selection.result import Selection
from modelkit.selection.scorer import Scorer
from modelkit.selection.stepwise import Walk

SCORERS: dict[str, Callable[[Candidates, Options], Scorer]] = {
    "ols": lambda candidates, _: LinearScorer(candidates),
    "logit": lambda candidates, options: LogisticScorer(candidates, options.event),
}
OPTIMISTIC = (
    "The terms were chosen on these same rows, so the p-values, limits and measures of fit are optimistic. "
    "Use cross_validate for an honest error, and bootstrap to see how stable the choice is."
)


def select(
    formula: str,
    data: Data,
    *,
    method: str = "stepwise",
    criterion: str = "aic",
    keep: Iterable[str] = (),
    model: str | None = None,
    event: Any = None,
    weights: str | None = None,
    p_enter: float = 0.05,
    p_stay: float = 0.10,
    max_terms: int | None = None,
    n_best: int = 1,
    by_size: bool = True,
    time_limit: float | None = None,
    progress: bool = True,
    functions: Functions | None = None,
) -> Selection:
    """Choose among the terms of a formula."""
    require_text(formula)
    frame = as_frame(data)
    model = model_for(formula, frame, model, functions)
    kept = tuple(keep) if isinstance(keep, Iterable) and not isinstance(keep, str) else (keep,)
    options = Options(model, event, method, criterion, kept, p_enter, p_stay, max_terms, n_best, by_size, time_limit)
    problem = pose(formula, frame, weights=weights, functions=functions, frequencies=model != "ols")
    return search(problem, options, progress=progress)


def search_again(found: Selection, data: Data) -> Selection:
    design, options = found.problem.design, found.options
    problem = pose(
        design.formula.expanded,
        data,
        weights=found.problem.weights,
        functions=design.evaluator.functions,
        frequencies=options.model != "ols",
    )
    return search(problem, options, progress=False)


def search(problem: Problem, options: Options, *, progress: bool) -> Selection:
    """`select` on a problem that is already posed."""
    candidates = candidates_of(problem, options.keep)
    scorer = SCORERS[options.model](candidates, options)
    walk = Walk(scorer, options).run(lambda _: True)
    steps = walk.steps
    deviance, parameters = np.array([step.score or (np.nan, np.nan) for step in steps]).T
    table = {
        "step": range(len(steps)),
        "action": [step.action for step in steps],
        "term": [None if step.term is None else candidates.names[step.term] for step in steps],
        **{name: [getattr(step, name) for step in steps] for name in ("df", "statistic", "p_value")},
        **measures(scorer, deviance, parameters),
    }
    best = scorer.fit(problem.with_terms(problem.design.terms[term].term for term in sorted(walk.model)))
    best = replace(best, notes=(*best.notes, OPTIMISTIC))
    return Selection(best, problem, options, candidates.names_of(candidates.kept), table, True, "", best.notes)
