"""Multinomial and ordinal logits, with their coefficient tables, against statsmodels.

statsmodels gets ready arrays, and for OrderedModel BFGS, its quickest method that reaches the maximum.
"""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import modelkit as mk
from benchmarks._timing import header, peak_bytes, row, timed, verdict

SHAPES = [(200_000, 20, 4), (20_000, 8, 7), (500, 5, 3)]
TARGETS = {"multinomial": 3, "ordinal": 10}
BUDGET = 1.5


def problem(family, rows, inputs, classes):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, inputs)) + 0.5 * rng.normal(size=(rows, 1))
    signal = x @ rng.normal(size=(inputs, classes)) / inputs**0.5
    if family == "multinomial":
        return x, (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
    return x, np.digitize(signal[:, 0] + rng.logistic(size=rows), np.linspace(-1.5, 1.5, classes - 1))


def by_statsmodels(family, x, y):
    if family == "multinomial":
        results = sm.MNLogit(y, sm.add_constant(x), check_rank=False).fit(disp=0)
    else:
        results = OrderedModel(y, x, distr="logit").fit(method="bfgs", disp=0)
    return results.bse, results.llf


def compare(family, shape):
    x, y = problem(family, *shape)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)

    def by_modelkit():
        fit = getattr(mk, family)("y ~ .", data)
        return fit.tidy(), fit._model.log_likelihood

    own, (_, value) = timed(by_modelkit, budget=BUDGET)
    peer, (_, peer_value) = timed(lambda: by_statsmodels(family, x, y), budget=BUDGET)
    np.testing.assert_allclose(value, peer_value, rtol=1e-8)
    target, memory = TARGETS[family] if shape == SHAPES[0] else None, peak_bytes(by_modelkit) / 2**20
    row(family, " × ".join(f"{size:,}" for size in shape), own, peer, verdict(peer / own, target), memory)


def main():
    header("Model", "Rows × inputs × classes", "modelkit (s)", "statsmodels (s)", "Faster by", "Peak memory (MiB)")
    for family in TARGETS:
        for shape in SHAPES:
            compare(family, shape)
