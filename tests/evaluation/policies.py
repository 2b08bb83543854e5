"""Insurance policies with a response for each kind of GLM."""

import numpy as np
import pandas as pd


def policies(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows), "g": rng.choice(list("abc"), rows)})
    rate = np.exp(0.4 * table["x"] + 0.3 * (table["g"] == "b"))
    years, n = rng.uniform(0.2, 2, rows), rng.integers(1, 9, rows)
    claims = rng.poisson(rate * years * rng.gamma(3, 1 / 3, rows))
    return table.assign(
        years=years,
        o=rng.normal(0, 0.3, rows),
        w=rng.integers(1, 4, rows),
        n=n,
        claims=claims,
        cost=rng.gamma(3, 100 * rate),
        paid=rng.gamma(2 * claims, 50),
        share=rng.beta(2 * rate, 2),
        dead=rng.binomial(n, rate / (2 + rate)),
        bad=rng.binomial(1, rate / (2 + rate)),
    )


def expanded(groups):
    """A row for each trial."""
    rows = groups.loc[groups.index.repeat(groups["n"])]
    return rows.assign(dead=(rows.groupby(level=0).cumcount() < rows["dead"]).astype(int)).reset_index(drop=True)
