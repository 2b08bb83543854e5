"""A table with a response for every family, and a fit of each."""

from functools import cache

import numpy as np
import pandas as pd

import modelkit as mk


def policies(n=400):
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"age": rng.uniform(18, 80, n), "region": rng.choice(["east", "north", "west"], n)})
    table = table.assign(years=rng.uniform(0.1, 3, n), n=rng.integers(2, 30, n), o=rng.normal(0, 0.3, n))
    linear = (45 - table["age"]) / 40 + 0.9 * (table["region"] == "west")
    mean, share = np.exp(linear), 1 / (1 + np.exp(1 - linear))
    table = table.assign(claims=rng.poisson(mean * table["years"]), visits=rng.poisson(mean * rng.gamma(2, 2, n)))
    table = table.assign(cost=rng.gamma(4, 100 * mean), y=5 * linear + rng.standard_t(2, n))
    table = table.assign(dead=rng.binomial(table["n"], share), bad=rng.binomial(1, share))
    return table.assign(lgd=rng.beta(4 * share, 4 - 4 * share), loss=table["claims"] * table["cost"])


MODELS = {
    "poisson": (mk.glm, "claims", {"family": "poisson", "exposure": "years"}),
    "poisson_offset": (mk.glm, "claims", {"family": "poisson", "exposure": "years", "offset": "o"}),
    "quasipoisson": (mk.glm, "visits", {"family": "quasipoisson"}),
    "negative_binomial": (mk.glm, "visits", {"family": "negative_binomial"}),
    "gamma": (mk.glm, "cost", {"family": "gamma"}),
    "gamma_inverse": (mk.glm, "cost", {"family": "gamma", "link": "inverse", "weights": "n"}),
    "gamma_identity": (mk.glm, "cost", {"family": "gamma", "link": "identity"}),
    "tweedie": (mk.glm, "loss", {"family": "tweedie", "power": 1.5, "exposure": "years"}),
    "fractional": (mk.glm, "lgd", {"family": "fractional"}),
    "trials": (mk.logit, "dead", {"trials": "n"}),
    "probit_trials": (mk.glm, "dead", {"family": "binomial", "link": "probit", "trials": "n"}),
    "risk": (mk.glm, "dead", {"family": "binomial", "link": "log", "trials": "n"}),
    "cloglog": (mk.glm, "bad", {"family": "binomial", "link": "cloglog", "exposure": "years"}),
    "logit_offset": (mk.logit, "bad", {"offset": "o"}),
    "ols_offset": (mk.ols, "y", {"offset": "o"}),
    "quantile": (mk.quantile, "cost", {"q": 0.9}),
    "robust": (mk.robust, "y", {}),
}


def fit_to(name, data, terms="age + region"):
    function, response, options = MODELS[name]
    return function(f"{response} ~ {terms}", data, **options)


@cache
def fitted(name, terms="age + region", n=400):
    return fit_to(name, policies(n), terms)
