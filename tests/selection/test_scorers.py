"""What the searches rely on: bounds that hold, and a protocol that another family can meet."""

from contextlib import suppress
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

import modelkit as mk
from modelkit.models.frame import model_frame
from modelkit.selection import likelihood
from modelkit.selection.candidates import Candidates, candidates_of
from modelkit.selection.likelihood import LikelihoodScorer
from modelkit.selection.linear import LinearScorer
from modelkit.selection.logistic import LogisticScorer
from modelkit.selection.options import Options
from modelkit.selection.scorer import Unfit
from modelkit.selection.search import SCORERS
from modelkit.selection.stepwise import Walk
from modelkit.selection.subsets import SubsetSearch
from modelkit.solvers.newton import Likelihood, NewtonState
from tests.selection.problems import FORMULAS, correlated, random_data


def bounds_and_deviances(scorer, model, thorough):
    for terms in filter(None, (scorer.candidates.addable(model), scorer.candidates.droppable(model))):
        least = scorer.moves(model, terms, thorough=thorough).least
        yield least, np.array([scorer.score(model ^ {term}).deviance for term in terms])


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([200, 3000]), st.sets(st.integers(0, 6)), st.booleans(), st.booleans())
def test_no_logit_fits_better_than_its_bound(seed, n, model, thorough, skewed):
    data = random_data(seed, "logit", n)
    data["a"] = data.a**3 if skewed else data.a
    scorer = LogisticScorer(candidates_of(model_frame(FORMULAS["factors"], data, weights="w"), ()), None)
    for least, deviances in bounds_and_deviances(scorer, frozenset(model), thorough):
        assert (least <= deviances).all()


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([150, 2000]), st.sets(st.integers(0, 6)), st.booleans(), st.booleans())
def test_no_model_of_classes_fits_better_than_its_bound(seed, n, model, ordinal, skewed):
    data = random_data(seed, n=n).assign(y=lambda d: pd.qcut(d.y, [0, 0.3, 0.4, 0.7, 1], labels=False))
    data["a"] = data.a**3 if skewed else data.a
    options = Options(
        "ordinal" if ordinal else "multinomial", None, "stepwise", "aic", (), 0.05, 0.1, None, 1, True, None
    )
    scorer = SCORERS[options.model](candidates_of(model_frame(FORMULAS["factors"], data, weights="w"), ()), options)
    with suppress(Unfit):
        for least, deviances in bounds_and_deviances(scorer, frozenset(model), thorough=False):
            assert (least <= deviances).all()


@pytest.mark.parametrize("model", ["logit", "multinomial", "ordinal"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("interactions", {}), ("aliased", {"criterion": "p"}), ("collinear", {"method": "backward"}), ("factors", {})],
)
def test_candidates_taken_in_groups_give_the_same_path(model, kind, options, monkeypatch):
    data = random_data(5, n=400).assign(y=lambda d: pd.qcut(d.y, 2 if model == "logit" else 3, labels=False))
    whole = mk.select(FORMULAS[kind], data, model=model, **options).tidy()
    monkeypatch.setattr(likelihood, "WHOLE_COLUMNS", 0)
    monkeypatch.setattr(likelihood, "GROUP_COLUMNS", 2)
    pd.testing.assert_frame_equal(mk.select(FORMULAS[kind], data, model=model, **options).tidy(), whole)


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize("options", [{}, {"method": "backward", "criterion": "bic"}, {"method": "subsets"}])
def test_a_giant_term_takes_a_short_cut_to_the_same_answer(model, options, monkeypatch):
    data = correlated(4200, 3, binary=True).assign(f=np.arange(4200) % 105)
    data.loc[(data.f < 50) & (data.index % 2 == 0), "y"] = 1
    short = mk.select("y ~ x0 + C(f) + x1 + x2", data, model=model, **options)
    assert ("C(f)" in short.terms) == ("criterion" not in options)
    monkeypatch.setattr(Candidates, "giant", -1)
    pd.testing.assert_frame_equal(
        mk.select("y ~ x0 + C(f) + x1 + x2", data, model=model, **options).tidy(), short.tidy()
    )


def test_a_perfect_fit_proves_what_a_linear_program_does(monkeypatch):
    data = correlated(24, 40, binary=True)
    proved = mk.select("y ~ .", data)
    monkeypatch.setattr(likelihood, "WHOLE_COLUMNS", 0)
    found = mk.select("y ~ .", data)
    assert any("separates" in note for note in found.notes)
    pd.testing.assert_frame_equal(found.tidy(), proved.tidy())


def test_a_long_walk_of_sweeps_stays_with_fresh_factors():
    scorer = LinearScorer(candidates_of(model_frame("y ~ (a + b + f + g)**2 + c + twice_a", random_data(1, n=200)), ()))
    candidates, model, random = scorer.candidates, frozenset(), np.random.default_rng(0)
    for _ in range(150):
        sides = [terms for terms in (candidates.addable(model), candidates.droppable(model)) if terms]
        terms = sides[random.integers(len(sides))]
        df, deviances = scorer.moves(model, terms)
        fresh = np.array([scorer.score(model ^ {term}) for term in terms])
        assert deviances == pytest.approx(fresh[:, 0], rel=1e-12)
        assert list(df) == list(abs(fresh[:, 1] - scorer.score(model).parameters))
        model ^= {int(random.choice(terms))}


def test_the_bounds_are_close_enough_to_spare_refits():
    scorer = LogisticScorer(
        candidates_of(model_frame("y ~ .", correlated(5000, 12, signal=0.7, binary=True)), ()), None
    )
    model = frozenset(range(6))
    for least, deviances in bounds_and_deviances(scorer, model, thorough=True):
        assert (deviances - least <= 0.05 * np.abs(deviances - scorer.score(model).deviance) + 1e-4).all()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([200, 2000]), st.sets(st.integers(0, 6), min_size=1), st.booleans())
def test_no_logit_fits_better_than_its_sketch_from_any_guess(seed, n, terms, skewed):
    data = random_data(seed, "logit", n)
    data["a"] = data.a**3 if skewed else data.a
    data = data.iloc[np.r_[0:n, 0 : n // 2]]
    scorer = LogisticScorer(candidates_of(model_frame(FORMULAS["factors"], data, weights="w"), ()), None)
    model, terms = frozenset(terms), sorted(terms)
    guess = scorer.guess_within(model)
    guess *= np.random.default_rng(seed).normal(1, 0.1, len(guess))
    sketch = scorer.sketcher.sketch(model, guess, terms, lambda _: True)
    assert len(scorer.sketcher.y) <= n
    assert 0 <= scorer.score(model).deviance - sketch.deviance < 0.1
    assert (sketch.least <= [scorer.score(model - {term}).deviance for term in terms]).all()


class ThreeOutcomes(LikelihoodScorer):
    """A multinomial logit, with the two parameters of each column side by side."""

    def likelihood(self, rows, basis):
        def evaluate(at):
            def sums(block):
                x, seen = block.x.columns(), np.eye(3)[block.y.astype(int)]
                logs = log_softmax(np.column_stack([np.zeros(len(seen)), x.T @ at.reshape(-1, 2)]), axis=1)
                p = np.exp(logs[:, 1:])
                information = np.einsum("in,nab,jn->iajb", x, p[:, :, None] * (np.eye(2) - p[:, None]), x)
                return (logs * seen).sum(), (x @ (seen[:, 1:] - p)).ravel(), information.reshape(len(at), -1)

            return NewtonState(at, *basis.working_rows(rows).sum(sums))

        return Likelihood(evaluate, self.lift(basis.to_orthonormal) / np.sqrt(basis.total_weight))

    def lift(self, mapping):
        return np.kron(mapping, np.eye(2))

    def null(self, basis):
        return np.zeros(2 * basis.rank)

    def fit(self, problem):
        raise AssertionError("A search has no need of the final fit.")


@pytest.mark.parametrize("method", ["stepwise", "backward", "subsets"])
def test_another_family_needs_only_its_likelihood(method):
    data = correlated(300, 4, seed=3).assign(y=lambda d: np.digitize(d.y, [-0.5, 0.5]))
    scorer = ThreeOutcomes(candidates_of(model_frame("y ~ .", data), ()), data.y.to_numpy(dtype=float))
    options = Options("multinomial", None, method, "aic", (), 0.05, 0.1, None, 1, True, None)
    models = [frozenset(terms) for size in range(5) for terms in combinations(range(4), size)]
    fits = {m: sm.MNLogit(data.y, data.iloc[:, sorted(m)].assign(one=1)).fit(disp=False) for m in models}
    if method == "subsets":
        chosen = SubsetSearch(scorer, options).run(lambda _: True).ledger.standings()[0][0][0]
    else:
        chosen = Walk(scorer, options).run(lambda _: True).model
    assert chosen == min(models, key=lambda model: fits[model].aic)
    assert scorer.score(chosen) == (pytest.approx(-2 * fits[chosen].llf), 2 * len(chosen) + 2)
    full = fits[models[-1]]
    own, covariance = full.params.to_numpy()[0], full.cov_params().to_numpy()[::5, ::5]
    wald = scorer.tests(models[-1], [0])
    assert (wald.df[0], wald.statistic[0]) == (2, pytest.approx(own @ np.linalg.solve(covariance, own)))
