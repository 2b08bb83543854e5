"""Seeded problems, and the slow, plainly right way to solve them."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import expit

import modelkit as mk

FORMULAS = {
    "numbers": "y ~ a + b + c + d + e + h + k + m",
    "factors": "y ~ a + f + b + g + c + poly(d, 2) + e",
    "interactions": "y ~ a * f + b * c + f:g + g + a:b",
    "three-way": "y ~ a * b * g + c",
    "no parents": "y ~ f:g + g:a + a:f + b + c + d + e",
    "no intercept": "y ~ f + g + a + b + c + d + a:g - 1",
    "aliased": "y ~ a + b + twice_a + a_plus_b + f + region + c + constant",
    "collinear": "y ~ a + near_a + b + nearer_b + c + d + e + h",
    "empty cell": "y ~ f * sparse + a + b + c + d",
}


def random_data(seed, model="ols", n=None):
    random = np.random.default_rng(seed)
    n = n or (60 if model == "ols" else 300)
    x = random.normal(size=(n, 8)) @ (np.eye(8) + random.normal(scale=random.choice([0.1, 0.6]), size=(8, 8)))
    data = pd.DataFrame(x, columns=list("abcdehkm"))
    data["f"], data["g"] = random.choice(list("pqrs"), n), random.choice(list("uvw"), n)
    signal = x @ (random.normal(size=8) * (random.random(8) < 0.5)) + data.a * (data.f == "q") + (data.g == "v")
    signal = (signal - signal.mean()) / signal.std() * random.choice([0.3, 1, 1.5])
    return data.assign(
        y=signal + random.normal(size=n) if model == "ols" else (random.random(n) < expit(signal)).astype(int),
        w=random.integers(1, 4, n),
        twice_a=2 * data.a,
        a_plus_b=data.a + data.b,
        near_a=data.a + 1e-2 * random.normal(size=n),
        nearer_b=data.b + 1e-5 * random.normal(size=n),
        region=np.where(data.f < "r", "north", "south"),
        constant=3.0,
        sparse=np.where(data.f == "p", "u", data.g),
    )


def contains(term, other):
    return set(other.split(":")) < set(term.split(":"))


def fit_terms(formula, terms, data, **options):
    """Deviance, AIC and BIC from an ordinary fit of a formula written afresh, or None where it has no estimate."""
    try:
        fit = mk.fit(f"y ~ {' + '.join(terms) or '1'}{' - 1' * formula.endswith('- 1')}", data, **options)
    except mk.ModelkitError:
        return None
    deviance = fit._model.rss if isinstance(fit, mk.LinearFit) else -2 * fit._model.log_likelihood
    rank, misfit = fit._model.basis.rank, -2 * fit._model.log_likelihood
    return {"deviance": deviance, "aic": misfit + 2 * rank, "bic": misfit + np.log(fit.n) * rank, "rank": rank}


def every_subset(formula, names, data, *, keep=(), most=None, **options):
    """A row for each subset that obeys the rules, by size and then in formula order."""
    rows = []
    for size in range((len(names) if most is None else most) + 1):
        for terms in combinations(names, size):
            orphaned = any(contains(term, other) and other not in terms for term in terms for other in names)
            if not orphaned and set(keep) <= set(terms) and (fit := fit_terms(formula, terms, data, **options)):
                rows.append({"terms": terms, "size": size, **fit})
    return pd.DataFrame(rows)


def ranked(table, column):
    """Best first, with the rows that tie up to rounding left in their order."""
    values = table[column].to_numpy()
    beaten_by = (values[None] < values[:, None] - 1e-11 * np.abs(values[:, None])).sum(axis=1)
    return table.iloc[np.argsort(beaten_by, kind="stable")]


def correlated(n, p, *, rho=0.5, signal=1.0, seed=0, binary=False):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p)) @ np.linalg.cholesky(rho ** np.abs(np.subtract.outer(range(p), range(p)))).T
    eta = x @ random.normal(size=p) * signal / np.sqrt(p)
    y = (random.random(n) < expit(eta)).astype(int) if binary else eta + random.normal(size=n)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


GLMS = {
    "poisson": {"family": "poisson", "exposure": "years"},
    "quasipoisson": {"family": "quasipoisson", "weights": "w"},
    "negative_binomial": {"family": "negative_binomial", "exposure": "years"},
    "gaussian": {"family": "gaussian", "offset": "o", "weights": "w"},
    "gamma": {"family": "gamma"},
    "tweedie": {"family": "tweedie", "power": 1.3, "exposure": "years", "weights": "w"},
    "inverse_gaussian": {"family": "inverse_gaussian"},
    "fractional": {"family": "fractional"},
    "trials": {"family": "binomial", "trials": "trials", "offset": "o"},
    "logit": {"family": "binomial", "offset": "o"},
}


def glm_data(seed, name, n=200):
    """A response for one of `GLMS`, with effects from faint to strong, and counts from few to very many."""
    data, random = random_data(seed, n=n), np.random.default_rng([seed, 1])
    data = data.assign(years=random.uniform(0.2, 3, n), o=random.normal(size=n), trials=random.integers(1, 30, n))
    linear = data.y / data.y.std() * random.choice([0.05, 0.3, 0.8])
    mean = np.exp(linear) * data.years * random.choice([1, 30, 1e5] if name == "poisson" else [1, 30])
    responses = {
        "poisson": lambda: random.poisson(mean),
        "gamma": lambda: random.gamma(shape := random.choice([0.5, 5]), mean / shape),
        "tweedie": lambda: random.gamma(2 * random.poisson(mean**0.5), mean**0.5),
        "inverse_gaussian": lambda: random.wald(mean, 20 * mean.mean()),
        "fractional": lambda: random.binomial(6, expit(linear)) / 6,
        "trials": lambda: random.binomial(data.trials, expit(linear + data.o)),
        "logit": lambda: random.binomial(1, expit(2 * linear + data.o)),
    }
    return data.assign(y=responses.get(name, lambda: random.negative_binomial(2, 2 / (2 + mean)))())
