"""What the searches rely on: bounds that hold, and short cuts that change no answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import modelkit as mk
from modelkit.models.families.registry import family_named
from modelkit.models.frame import model_frame
from modelkit.selection import likelihood, linear
from modelkit.selection.candidates import Candidates, candidates_of
from modelkit.selection.duality import DualScorer
from modelkit.selection.families import scorer_for
from modelkit.selection.scorer import NoEstimate
from tests.selection.problems import FORMULAS, GLMS, correlated, glm_data, random_data


def scorer_of(family, formula, data, **options):
    frame = model_frame(formula, data, **options)
    return scorer_for(family_named(family), frame, candidates_of(frame, ()), {})


def bounds_and_deviances(scorer, model, thorough):
    for terms in filter(None, (scorer.candidates.addable(model), scorer.candidates.droppable(model))):
        least = scorer.moves(model, terms, thorough=thorough).least
        yield least, np.array([scorer.score(model ^ {term}).deviance for term in terms])


@settings(max_examples=40)
@given(
    st.integers(0, 10**6),
    st.sampled_from([200, 3000]),
    st.sets(st.integers(0, 6)),
    st.booleans(),
    st.booleans(),
)
def test_no_logit_fits_better_than_its_bound(seed, n, model, thorough, skewed):
    data = random_data(seed, "logit", n)
    data["a"] = data.a**3 if skewed else data.a
    scorer = scorer_of("logit", FORMULAS["factors"], data, weights="w")
    for least, deviances in bounds_and_deviances(scorer, frozenset(model), thorough):
        assert (least <= deviances).all()


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([150, 2000]), st.sets(st.integers(0, 6)), st.booleans(), st.booleans())
def test_no_model_of_classes_fits_better_than_its_bound(seed, n, model, ordinal, skewed):
    data = random_data(seed, n=n).assign(y=lambda d: pd.qcut(d.y, [0, 0.3, 0.4, 0.7, 1], labels=False))
    data["a"] = data.a**3 if skewed else data.a
    scorer = scorer_of("ordinal" if ordinal else "multinomial", FORMULAS["factors"], data, weights="w")
    try:
        sides = list(bounds_and_deviances(scorer, frozenset(model), thorough=False))
    except NoEstimate:
        reject()  # Hypothesis draws another case, and fails if too few have an estimate.
    assert sides
    for least, deviances in sides:
        assert (least <= deviances).all()


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_the_bounds_for_classes_are_close_where_effects_are_small(family):
    data = correlated(20_000, 6, signal=0.05).assign(y=lambda d: pd.qcut(d.y, 3, labels=False))
    scorer, model = scorer_of(family, "y ~ .", data), frozenset(range(3))
    for least, deviances in bounds_and_deviances(scorer, model, thorough=False):
        assert (least <= deviances).all()
        assert (deviances - least <= 0.5 * np.abs(deviances - scorer.score(model).deviance) + 1e-3).all()


def test_the_polynomial_bounds_a_logits_short_steps_closely(monkeypatch):
    monkeypatch.delattr(DualScorer, "_dual_changes")
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(-1, 1, (20_000, 6))).add_prefix("x")
    data = data.assign(y=rng.logistic(size=20_000) < 0.2 * data.sum(axis=1) - 2, w=rng.uniform(0.5, 2, 20_000))
    scorer, model = scorer_of("logit", "y ~ . - w", data, weights="w"), frozenset(range(3))
    for least, deviances in bounds_and_deviances(scorer, model, thorough=True):
        assert (least <= deviances).all()
        assert (deviances - least <= 0.03 * np.abs(deviances - scorer.score(model).deviance)).all()


@pytest.mark.parametrize("model", ["logit", "multinomial", "ordinal"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("interactions", {}), ("aliased", {"criterion": "p"}), ("collinear", {"method": "backward"}), ("factors", {})],
)
def test_candidates_taken_in_groups_give_the_same_path(model, kind, options, monkeypatch):
    data = random_data(5, n=400).assign(y=lambda d: pd.qcut(d.y, 2 if model == "logit" else 3, labels=False))
    whole = mk.select(FORMULAS[kind], data, model=model, **options).tidy()
    monkeypatch.setattr(likelihood, "UNGROUPED_COLUMNS", 0)
    monkeypatch.setattr(likelihood, "GROUP_COLUMNS", 2)
    pd.testing.assert_frame_equal(mk.select(FORMULAS[kind], data, model=model, **options).tidy(), whole)


@pytest.mark.parametrize("model", ["ols", "logit"])
@pytest.mark.parametrize("options", [{}, {"method": "backward", "criterion": "bic"}, {"method": "subsets"}])
def test_a_dominant_term_takes_a_short_cut_to_the_same_answer(model, options, monkeypatch):
    data = correlated(4200, 3, binary=True).assign(f=np.arange(4200) % 105)
    data.loc[(data.f < 50) & (data.index % 2 == 0), "y"] = 1
    short = mk.select("y ~ x0 + C(f) + x1 + x2", data, model=model, **options)
    assert ("C(f)" in short.terms) == ("criterion" not in options)
    monkeypatch.setattr(Candidates, "dominant", -1)
    monkeypatch.setattr(linear, "MANY_COLUMNS", 1000)
    pd.testing.assert_frame_equal(
        mk.select("y ~ x0 + C(f) + x1 + x2", data, model=model, **options).tidy(), short.tidy()
    )


def test_a_perfect_fit_proves_what_a_linear_program_does(monkeypatch):
    data = correlated(24, 40, binary=True)
    proved = mk.select("y ~ .", data)
    monkeypatch.setattr(likelihood, "UNGROUPED_COLUMNS", 0)
    found = mk.select("y ~ .", data)
    assert any(note.code.startswith("term_separates") for note in found.notes)
    pd.testing.assert_frame_equal(found.tidy(), proved.tidy())


def test_a_long_walk_of_sweeps_stays_with_fresh_factors():
    scorer = scorer_of("ols", "y ~ (a + b + f + g)**2 + c + twice_a", random_data(1, n=200))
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
    scorer = scorer_of("logit", "y ~ .", correlated(5000, 12, signal=0.7, binary=True))
    model = frozenset(range(6))
    for least, deviances in bounds_and_deviances(scorer, model, thorough=True):
        assert (deviances - least <= 0.05 * np.abs(deviances - scorer.score(model).deviance) + 1e-4).all()


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([200, 2000]), st.sets(st.integers(0, 6), min_size=1), st.booleans())
def test_no_logit_fits_better_than_its_bound_from_any_guess(seed, n, terms, skewed):
    data = random_data(seed, "logit", n)
    data["a"] = data.a**3 if skewed else data.a
    data = data.iloc[np.r_[0:n, 0 : n // 2]]
    scorer = scorer_of("logit", FORMULAS["factors"], data, weights="w")
    model, terms = frozenset(terms), sorted(terms)
    guess = scorer.guess_for_bounds(model)
    guess *= np.random.default_rng(seed).normal(1, 0.1, len(guess))
    bounds = scorer.bounder.bounds(model, guess, terms, lambda _: True)
    assert len(scorer.bounder.y) <= n
    assert 0 <= scorer.score(model).deviance - bounds.deviance < 0.1
    assert (bounds.least <= [scorer.score(model - {term}).deviance for term in terms]).all()


def glm_scorer(name, formula, data):
    search = mk.select(formula, data, max_terms=0, **GLMS[name])._search
    return scorer_for(search.family, search.frame, candidates_of(search.frame, ()), {})


BOUNDED = [name for name in GLMS if name != "inverse_gaussian"]


@settings(max_examples=100)
@given(
    st.integers(0, 10**6),
    st.sampled_from(BOUNDED),
    st.sampled_from([200, 2000]),
    st.sets(st.integers(0, 6), min_size=1),
    st.booleans(),
    st.booleans(),
)
def test_no_glm_fits_better_than_its_bounds(seed, name, n, terms, thorough, skewed):
    data = glm_data(seed, name, n)
    data["a"] = data.a**3 if skewed else data.a
    scorer, model, terms = glm_scorer(name, FORMULAS["factors"], data), frozenset(terms), sorted(terms)
    for least, deviances in bounds_and_deviances(scorer, model, thorough):
        assert (least <= deviances).all()
    guess = scorer.guess_for_bounds(model)
    guess *= np.random.default_rng(seed).normal(1, 0.01, len(guess))
    bounds = scorer.bounder.bounds(model, guess, terms, lambda _: True)
    assert 0.99 * scorer.score(model).deviance < bounds.deviance <= scorer.score(model).deviance
    assert (bounds.least <= [scorer.score(model - {term}).deviance for term in terms]).all()


@pytest.mark.parametrize("name", BOUNDED)
@pytest.mark.parametrize("seed", range(3))
def test_the_bounds_of_a_glm_are_close(name, seed):
    scorer, model = glm_scorer(name, "y ~ a + b + c + d + f + g", glm_data(seed, name, 3000)), frozenset({0, 2, 4})
    for least, deviances in bounds_and_deviances(scorer, model, thorough=True):
        assert (deviances - least <= 0.2 * np.abs(deviances - scorer.score(model).deviance) + 1e-3).all()
