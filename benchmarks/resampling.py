"""Cross-validation, the bootstrap and suggest, against the same work by hand with statsmodels and scikit-learn.

The peers get a ready numeric matrix and the very same folds and resamples, and are not timed building either.
"""

from itertools import combinations

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict

import modelkit as mk
from benchmarks._timing import header, row, timed, verdict
from modelkit.evaluation.resampling.procedure import procedure_of

BUDGET = 1.0


def problem(family, rows, inputs):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, inputs)) + 0.5 * rng.normal(size=(rows, 1))
    signal = x @ rng.normal(size=inputs) / inputs**0.5 + 0.2 * x[:, 0] * x[:, 1]
    y = signal + rng.normal(size=rows) if family == "ols" else (rng.random(rows) < expit(signal)) * 1.0
    return getattr(mk, family)("y ~ .", pd.DataFrame(x).add_prefix("x").assign(y=y)), sm.add_constant(x), y


def by_statsmodels(family, x, y):
    return sm.OLS(y, x).fit() if family == "ols" else sm.Logit(y, x, check_rank=False).fit(disp=0)


def learner(family):
    if family == "ols":
        return LinearRegression(fit_intercept=False)
    return LogisticRegression(C=np.inf, fit_intercept=False, solver="newton-cholesky", tol=1e-8)


def cross_validation(family, fit, x, y):
    folds = [(training.at, held.at) for training, held in procedure_of(fit).observations.folds(10, 0)]

    def statsmodels():
        predictions = np.empty(len(y))
        for training, held in folds:
            predictions[held] = by_statsmodels(family, x[training], y[training]).predict(x[held])
        return predictions

    def sklearn():
        method = "predict" if family == "ols" else "predict_proba"
        return cross_val_predict(learner(family), x, y, cv=folds, method=method).reshape(len(y), -1)[:, -1]

    return lambda: mk.cross_validate(fit).predictions(), statsmodels, sklearn


def bootstrap(family, fit, x, y):
    draws = [draw.at for draw in procedure_of(fit).observations.resamples(200, 0)]
    return (
        lambda: mk.bootstrap(fit).draws(),
        lambda: [by_statsmodels(family, x[at], y[at]).params for at in draws],
        lambda: [learner(family).fit(x[at], y[at]).coef_.ravel() for at in draws],
    )


def suggest(family, fit, x, y):
    """The peers refit for each interaction only; suggest tries the curves as well."""

    def best(loss):
        pairs = combinations(range(1, x.shape[1]), 2)
        return min(pairs, key=lambda pair: loss(np.column_stack([x, x[:, pair[0]] * x[:, pair[1]]])))

    def sklearn_loss(wider):
        model = learner(family).fit(wider, y)
        return (
            -model.score(wider, y)
            if family == "ols"
            else -model.predict_log_proba(wider)[range(len(y)), y.astype(int)].sum()
        )

    def ours():
        term = mk.suggest(fit).tidy().query("kind == 'interaction'").sort_values("aic_change")["term"].iloc[0]
        return [int(name[1:]) + 1 for name in term.split(":")]

    return ours, lambda: best(lambda wider: -by_statsmodels(family, wider, y).llf), lambda: best(sklearn_loss)


JOBS = [
    (cross_validation, [(500, 12), (100_000, 30)]),
    (bootstrap, [(500, 12), (10_000, 20)]),
    (suggest, [(500, 12), (5000, 20)]),
]


def main():
    header("Job", "Rows × inputs", "modelkit, s", "statsmodels, s", "scikit-learn, s", "Against the faster")
    for job, shapes in JOBS:
        for family in ("ols", "logit"):
            for rows, inputs in shapes:
                times, answers = zip(
                    *(timed(way, budget=BUDGET) for way in job(family, *problem(family, rows, inputs))), strict=True
                )
                for answer in answers[1:]:
                    np.testing.assert_allclose(answers[0], answer, atol=1e-5)
                row(f"{job.__name__}, {family}", f"{rows:,} × {inputs}", *times, verdict(min(times[1:]) / times[0], 2))
