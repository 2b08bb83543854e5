"""GLMs whose maximum is hard to find: among several, or near the edge of the mean's range."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import modelkit as mk
from modelkit.models.families.glm import family_for
from modelkit.models.glm import maximum

CASES = {
    "inverse_gaussian": ("log", np.exp, lambda y, mean: (y - mean) ** 2 / (y * mean**2)),
    "gaussian": ("log", np.exp, lambda y, mean: (y - mean) ** 2),
    "gamma": ("identity", lambda linear: linear, lambda y, mean: 2 * (y / mean - 1 - np.log(y / mean))),
}


def skewed(family, seed):
    rng = np.random.default_rng(seed)
    n = rng.choice([10, 20, 40, 150, 1500])
    x = rng.normal(size=(n, 2)) if seed % 2 else rng.standard_t(3, size=(n, 2))
    mean = np.exp(1 + 2.1 * np.tanh(x[:, 0] / 3))
    if family == "gamma":
        y = mean * rng.gamma(0.7, 1, n)
    else:
        y = rng.wald(mean, 1.0) if family != "gaussian" and seed % 3 else mean * rng.lognormal(0, 1.5, n)
    return pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]})


@pytest.mark.parametrize(
    ("family", "seed"),
    [*(("inverse_gaussian", seed) for seed in (9, 11, 54, 111, 204)), ("gaussian", 14), ("gamma", 27), ("gamma", 65)],
)
def test_the_lowest_of_several_minima_is_found(family, seed):
    """From the intercept alone, each of these ends at a worse minimum or at none."""
    (link, inverse, unit_deviance), rows = CASES[family], skewed(family, seed)
    x, y, rng = sm.add_constant(rows[["a", "b"]].to_numpy()), rows["y"].to_numpy(), np.random.default_rng(0)

    def deviance(coefficients):
        return np.nan_to_num(unit_deviance(y, inverse(x @ coefficients)).sum(), nan=1e300)

    with np.errstate(all="ignore"):
        triples = (rng.choice(len(y), 3, replace=False) for _ in range(1000))
        starts = sorted((np.linalg.solve(x[i], np.log(y[i]) if link == "log" else y[i]) for i in triples), key=deviance)
        lowest = min(optimize.minimize(deviance, start, method="Nelder-Mead").fun for start in starts[:800:16])
    assert mk.glm("y ~ a + b", rows, family=family, link=link).glance()["deviance"][0] == pytest.approx(lowest)


def test_many_well_behaved_rows_are_fitted_from_one_start(monkeypatch):
    monkeypatch.delattr(maximum, "_step_to_responses")
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    fit = mk.glm("y ~ x", {"x": x, "y": rng.wald(np.exp(0.3 * x), 5)}, family="inverse_gaussian")
    assert fit.coefficients["x"] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("link", ["log", "identity", "sqrt", "inverse", "inverse_squared"])
@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "inverse_gaussian", "tweedie", "quasibinomial"])
def test_a_kernel_knows_whether_it_is_concave(family, link):
    kernel = family_for(family, link=link, power=1.5 if family == "tweedie" else None).glm
    linear, step = kernel.link.apply(np.linspace(0.1, 0.9, 9)), 1e-3
    responses = (1e-3, 0.5, 0.999) if family == "quasibinomial" else (1e-3, 0.5, 1e3)
    bends = [
        np.diff([kernel.deviances(linear + move, np.full(9, y)) for move in (-step, 0, step)], 2, axis=0)
        for y in responses
    ]
    assert kernel.concave == (np.min(bends) > -1e-10)


@pytest.mark.parametrize("seed", [13, 52, 34, 61])
def test_a_negative_binomial_with_the_identity_link(seed):
    """The Poisson's fit may lie on the edge, and steps by the expected information may swing for ever."""
    rng = np.random.default_rng(seed)
    n = rng.choice([25, 60, 200])
    a, b = rng.uniform(0, 1, (n, 2)).T
    y, x = rng.poisson((0.3 + 6 * a**1.5 + b / 2) * rng.gamma(1, 1, n)), np.column_stack([np.ones(n), a, b])

    def loss(at):
        theta = np.exp(-at[3])
        return -stats.nbinom.logpmf(y, theta, theta / (theta + np.maximum(x @ at[:3], 1e-12))).mean()

    in_range = {"type": "ineq", "fun": lambda at: x @ at[:3]}
    best = optimize.minimize(loss, [y.mean(), 0, 0, 0], constraints=in_range, options={"ftol": 1e-13}).x
    fit = mk.glm("y ~ a + b", {"y": y, "a": a, "b": b}, family="negative_binomial", link="identity")
    np.testing.assert_allclose([*fit.coefficients, np.log(fit.family.alpha)], best, atol=1e-4)


@pytest.mark.parametrize(("family", "seed"), [("inverse_gaussian", 24), ("gaussian", 51), ("gamma", 16)])
def test_a_term_is_tested_against_the_best_fit_without_it(family, seed):
    rows, link = skewed(family, seed), CASES[family][0]
    full, *reduced = (mk.glm(f"y ~ {terms}", rows, family=family, link=link) for terms in ("a + b", "b", "a"))
    rises = [fit.glance()["deviance"][0] - full.glance()["deviance"][0] for fit in reduced]
    np.testing.assert_allclose(full.anova(test="lr")["statistic"] * full.glance()["dispersion"][0], rises, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 12])
def test_a_fit_is_as_good_as_one_that_a_search_reaches_from_other_models(seed):
    rng, options = np.random.default_rng(seed), {"family": "inverse_gaussian"}
    rows = pd.DataFrame(rng.normal(size=(25, 3)), columns=list("abc"))
    rows["y"] = rng.gamma(1, np.exp(rows["a"]))
    models = mk.select("y ~ a + b + c", rows, method="subsets", n_best=3, **options).tidy()
    fits = [mk.glm(f"y ~ {' + '.join(terms) or 1}", rows, **options) for terms in models["terms"]]
    np.testing.assert_allclose([fit.glance()["deviance"][0] for fit in fits], models["deviance"], rtol=1e-6)


@pytest.mark.parametrize("power", [1, 1.01, 1.5, 1.99, 2, 3])
def test_the_quick_arithmetic_of_a_log_link_is_that_of_statsmodels(power):
    rng = np.random.default_rng(3)
    linear, y = rng.normal(0, 3, (2, 50)), rng.gamma(1, 5, 50) * (rng.random(50) > 0.3 * (power < 2))
    kernel, means = family_for("tweedie", power=power).glm, np.exp(linear)
    values, scores, expected, observed = kernel._parts(linear, y)
    np.testing.assert_allclose(values, -kernel.deviances(linear, y) / 2, rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(scores, (y - means) * means / kernel.distribution.variance(means), rtol=1e-10)
    np.testing.assert_allclose(expected, means**2 / kernel.distribution.variance(means), rtol=1e-12)
    slopes = (kernel._parts(linear - 1e-5, y)[1] - kernel._parts(linear + 1e-5, y)[1]) / 2e-5
    np.testing.assert_allclose(expected if observed is None else observed, slopes, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("wild", [100, 999, -999])
@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("gamma", 2)])
def test_a_wild_input_that_the_warm_start_misses_still_gives_the_maximum(family, power, wild):
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = rng.poisson(np.exp(0.4 * x)) if family == "poisson" else rng.gamma(2, np.exp(0.4 * x))
    x[1] = wild
    means = mk.glm("y ~ x", {"x": x, "y": y}, family=family).predict().to_numpy()
    # The likelihood is concave, so it is highest where the scores add up to zero.
    scores = np.array([np.ones(len(x)), x]) * (y - means) * means ** (1 - power)
    assert np.abs(scores.sum(axis=1) / np.abs(scores).sum(axis=1)).max() < 1e-9


@pytest.mark.parametrize("options", [{"family": "poisson"}, {"family": "tweedie", "power": 1.5}])
def test_a_zero_whose_mean_underflows_has_no_effect(options):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.poisson(np.exp(0.4 * x))
    without = mk.glm("y ~ x", {"x": x, "y": y}, **options)
    fit = mk.glm("y ~ x", {"x": [*x, -99999], "y": [*y, 0]}, **options)
    np.testing.assert_allclose(fit.coefficients, without.coefficients, rtol=1e-8)
    assert fit.glance()["deviance"][0] == pytest.approx(without.glance()["deviance"][0], rel=1e-10)
    assert np.isfinite(fit.glance()["aic"][0])
    assert np.isfinite(mk.diagnose(fit).tidy()["statistic"].dropna()).all()
