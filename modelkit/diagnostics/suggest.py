"""The curvature and the interactions that a fit misses."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.distributions import log_chi_square_p, log_f_p
from modelkit.core.errors import FitError, ModelkitError
from modelkit.core.options import require_count, require_type
from modelkit.core.result import Result
from modelkit.core.summary import Column, Facts, Part, Summary, Table
from modelkit.core.threads import holding_workers
from modelkit.core.wording import agreeing, counted, listing
from modelkit.data.frames import Data
from modelkit.diagnostics.additions import Extra, ScoreTests
from modelkit.diagnostics.candidates import (
    MOST_COLUMNS,
    Candidate,
    curves,
    interaction_of,
    interactions,
    main_effects,
    open_pairs,
)
from modelkit.models.families.logit import LogisticFit
from modelkit.models.families.ols import LinearFit
from modelkit.models.fit import Fit

LEVEL = 0.05
MOST_INPUTS = 500
SPARE_REFITS = 100


class Trial(NamedTuple):
    """A candidate's test. `fall` is that of the residual sum of squares, or of the deviance."""

    candidate: Candidate
    fall: float
    df: int
    statistic: float
    log_p: float


def suggest(fit: Any, *, top: int = 10, data: Data = None) -> "Suggestions":
    """Rank the squares, logarithms, splines and two-way interactions that would most improve a fit.

    Each is tested on its own against the fit as it stands, under the fit's weights and kind of errors.

    Args:
        fit: A fit from `ols` or `logit`, or a selection, whose chosen fit is meant.
        top: How many to list.
        data: For a loaded model, the rows that it was built on.

    Returns:
        The strongest terms, each with its test and the formula that takes it in.
    """
    fit = getattr(fit, "best", fit)
    require_type("suggest", fit, (LinearFit, LogisticFit), "a fit from ols or logit")
    require_count("top", top)
    fit = fit.with_rows(data)
    if isinstance(fit, LinearFit) and fit.exact:
        raise FitError(f"The model fits {fit.response} exactly, so no term can improve it.")
    with holding_workers():
        tests = ScoreTests(fit)
        trials, columns, notes = _screened(fit, tests)
        if isinstance(fit, LogisticFit):
            listed = _confirmed(fit, trials, top, notes)
        else:
            listed = _broad(
                trials, lambda candidate: tests.share_left(columns[candidate]()), top, notes, f_tests=_uses_f(fit)
            )
    tried, table = len(trials), _table(fit, listed, len(trials))
    return Suggestions(fit, tried, table, tuple(notes))


@dataclass(frozen=True, eq=False, repr=False)
class Suggestions(Result):
    """The result of `suggest`."""

    fit: Fit
    n_tried: int
    _table: pd.DataFrame
    notes: tuple[str, ...]

    @property
    def terms(self) -> list[str]:
        """The listed terms whose adjusted p-value is below 0.05, strongest first."""
        return self._table["term"][self._table["p_adjusted"] < LEVEL].tolist()

    @property
    def formula(self) -> str:
        """The fit's formula with the first of `terms`, if there is one."""
        return self._table["formula"][0] if self.terms else self.fit.design.formula.expanded

    @property
    def deviance_name(self) -> str:
        return "residual sum of squares" if isinstance(self.fit, LinearFit) else "deviance"

    def tidy(self) -> pd.DataFrame:
        """One row per term, strongest first, with its test and the whole `formula` that takes it in."""
        return self._table.copy()

    def glance(self) -> pd.DataFrame:
        """One row: how many terms were tried, and the strongest."""
        best = self._table[["term", "p_adjusted", "improvement"]].reindex([0])
        return pd.DataFrame({"n": [self.fit.n], "n_tried": [self.n_tried]}).join(best)

    def _summary(self) -> Summary:
        size = f"{self.fit.unit.title()}s", fmt.short(self.fit.n)
        table, facts = self._table, Facts([size, ("Terms tried", f"{self.n_tried:,}")])
        if table.empty:
            nothing = "There is no curve or interaction to add to this model's inputs."
            return Summary("Suggested terms", self.fit.formula, [facts, nothing], self.notes)
        columns = [
            Column("Term", table["term"]),
            Column("df", table["df"], fmt.counts),
            Column("F" if _uses_f(self.fit) else "χ²", table["statistic"], fmt.decimals(2)),
            Column("p", table["p_value"], fmt.p_values),
            Column("Adjusted p", table["p_adjusted"], fmt.p_values),
            Column("Gain", table["improvement"], fmt.percents),
            Column("AIC change", table["aic_change"], fmt.decimals(1)),
        ]
        footnote = (
            f"Adjusted p: multiplied by the {counted(self.n_tried, 'term')} tried (Bonferroni). "
            f"Gain: the share of the {self.deviance_name} that the term removes."
        )
        footnote += " A spline takes the place of its input's own term." * bool(table["replaces"].any())
        advice = "None is clear of chance, given how many were tried."
        if self.terms:
            advice = f"Add one term and ask again, as the gains overlap. With the first: {self.formula}"
        parts: list[Part] = [facts, Table("The strongest, each added alone", columns, footnote), advice]
        return Summary("Suggested terms", self.fit.formula, parts, self.notes)


def _uses_f(fit: Fit) -> bool:
    return isinstance(fit, LinearFit) and not fit.covariance.robust


def _formula(fit: Fit, candidate: Candidate) -> str:
    formula, added, replaced = fit.design.formula, candidate.term, candidate.replaces
    terms = [added if code == replaced else code for code in (term.code for term in formula.terms)]
    return (
        f"{formula.response.code} ~ {' + '.join(terms + [added] * (not replaced))}{'' if formula.intercept else ' - 1'}"
    )


def _table(fit: LinearFit | LogisticFit, listed: list[Trial], tried: int) -> pd.DataFrame:
    fall, df, statistic, log_p = np.reshape([trial[1:] for trial in listed], (-1, 4)).T
    improvement = fall / (fit.rss if isinstance(fit, LinearFit) else -2 * fit.log_likelihood)
    columns = {
        "term": [trial.candidate.term for trial in listed],
        "kind": [trial.candidate.kind for trial in listed],
        "df": df.astype(int),
        "statistic": statistic,
        "p_value": np.exp(log_p),
        "p_adjusted": np.minimum(np.exp(log_p) * tried, 1),
        "improvement": improvement,
        "aic_change": 2 * df + (fit.n * np.log1p(-improvement) if isinstance(fit, LinearFit) else -fall),
        "replaces": [trial.candidate.replaces for trial in listed],
        "formula": [_formula(fit, trial.candidate) for trial in listed],
    }
    return pd.DataFrame(columns)


def _screened(fit: Fit, tests: ScoreTests) -> tuple[list[Trial], dict[Candidate, Callable[[], Extra]], list[str]]:
    """Every candidate that adds something and can be tested, strongest first; what makes its columns; notes."""
    mains, covariance = main_effects(fit), fit.covariance
    if len(mains) > MOST_INPUTS:
        raise ModelkitError(f"suggest takes up to {MOST_INPUTS} inputs, but the fit has {len(mains):,}. Select first.")
    pairs, untested, columns = [], [], dict[Candidate, Callable[[], Extra]]()
    for first, second in open_pairs(fit, mains):
        if len(first.columns) * len(second.columns) <= MOST_COLUMNS:
            pairs.append((first, second))
        else:
            untested.append(interaction_of(first, second).term)
    candidates, found = list[Candidate](), [np.zeros((3, 0))]
    for batch in chain(curves(fit, mains), interactions(fit, pairs)):
        candidates += batch.candidates
        columns.update(zip(batch.candidates, batch.alone, strict=True))
        found.append(np.array(tests.of(batch.extra, robust=covariance.robust)))
    fall, df, robust = np.hstack(found)
    testable = df < min(fit.df_resid, covariance.n_clusters or np.inf)
    untested += [candidate.term for candidate in compress(candidates, ~testable)]
    kept = testable & (df > 0)
    fall, df = np.minimum(fall[kept], fit.rss * (1 - 1e-15) if isinstance(fit, LinearFit) else np.inf), df[kept]
    if isinstance(fit, LinearFit) and _uses_f(fit):
        statistic = fall / df / ((fit.rss - fall) / (fit.df_resid - df))
        log_p = log_f_p(statistic, df, fit.df_resid - df)
    else:
        statistic = robust[kept] if covariance.robust else fall
        log_p = log_chi_square_p(statistic, df)
    trials = list(map(Trial, compress(candidates, kept), fall, df, statistic, log_p))
    notes = [_passed_over(untested, f"more than {MOST_COLUMNS} columns, or more than the rows or clusters can test")]
    if covariance.robust:
        errors = f"clustering by {covariance.cluster}" if covariance.cluster else "unequal variance"
        notes.append(f"Like the fit's errors, the tests allow for {errors}; the gain and AIC do not.")
    return [trials[k] for k in np.argsort(log_p, kind="stable")], columns, [note for note in notes if note]


def _passed_over(terms: list[str], reason: str) -> str:
    return f"{listing(terms, most=4)} {agreeing(len(terms), 'was', 'were')} passed over for {reason}." * bool(terms)


def _broad(
    trials: list[Trial], share_left: Callable[[Candidate], float], top: int, notes: list[str], *, f_tests: bool
) -> list[Trial]:
    """The leaders, but for those that lose half their gain and their significance without a few rows."""
    broad, narrow, bar = list[Trial](), [], np.log(LEVEL / max(len(trials), 1))
    for trial in trials:
        if len(broad) == top:
            break
        share = share_left(trial.candidate) if trial.log_p < bar else 1
        if share >= 0.5 or log_chi_square_p(share * trial.statistic * (trial.df if f_tests else 1), trial.df) < bar:
            broad.append(trial)
        else:
            narrow.append(trial.candidate.term)
    if narrow:
        notes.append(_passed_over(narrow, "owing most of the gain to a few rows of high leverage"))
    return broad


def _confirmed(fit: LogisticFit, trials: list[Trial], top: int, notes: list[str]) -> list[Trial]:
    """Refit the leaders, since one event in a sparse corner can make a score statistic huge.

    A statistic is only ever lowered, so the search ends when the next score cannot reach the list.
    """
    confirmed, failed = list[Trial](), []
    for refits, row in enumerate(trials):
        if len(confirmed) >= top and confirmed[top - 1].log_p <= row.log_p:
            break
        if refits == top + SPARE_REFITS:
            notes.append(
                f"Only the {refits} terms with the highest scores were refitted: the list is the best of those."
            )
            break
        try:
            larger = fit.fit_again(fit.problem.with_formula(_formula(fit, row.candidate)))
        except ModelkitError:
            failed.append(row.candidate.term)
            continue
        fall = max(2 * (larger.log_likelihood - fit.log_likelihood), 0)
        statistic = row.statistic * fall / row.fall if fall < row.fall else row.statistic
        confirmed.append(row._replace(fall=fall, statistic=statistic, log_p=float(log_chi_square_p(statistic, row.df))))
        confirmed.sort(key=lambda each: each.log_p)
    if failed:
        notes.append(_passed_over(failed, "having no finite estimate, as when a term separates the outcomes"))
    return confirmed[:top]
