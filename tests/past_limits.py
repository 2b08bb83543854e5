"""Asks for more than each limit allows, with 1 GiB of memory to spare. test_limits.py runs this in its own process."""

import gzip
import re
import resource
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import modelkit as mk

rng = np.random.default_rng(0)
rows = 120_000
long = pd.DataFrame({"x": rng.random(rows), "z": rng.random(rows), "y": rng.random(rows), "code": np.arange(rows) // 4})
long["bad"] = (long["x"] + long["y"] > 1).astype(int)
wide = pd.DataFrame(rng.random((700, 600))).add_prefix("x").assign(y=rng.random(700))
fit, card = mk.ols("y ~ x", long), mk.scorecard("bad ~ x", long)
surface = mk.interpolate("y ~ x + z", long[:50])
Path("wide.csv").write_text(",".join(f"c{k}" for k in range(60_000)) + "\n" + ",".join(["1"] * 60_000) + "\n")
Path("bomb.csv.gz").write_bytes(gzip.compress(b"0,0\n" * 2**22) * 200)
with Path("huge.json").open("wb") as file:
    file.truncate(2**31)

# What is asked, and the limit that its refusal must state. A bare figure could match an echo of the request.
REQUESTS = {
    "terms": (partial(mk.ols, "y ~ .^3", wide), "more than 5,000 terms"),
    "interaction": (partial(mk.ols, "y ~ " + ":".join(wide.columns[:9]), wide), "more than 8 inputs"),
    "coefficients": (partial(mk.ols, "y ~ C(code)", long), "limit is 10,000"),
    "degree": (partial(mk.ols, "y ~ poly(x, 100000)", long), "from 1 to 25"),
    "spline": (partial(mk.ols, "y ~ bs(x, df=100000)", long), "from 3 to 200"),
    "contrast": (partial(mk.ols, "y ~ C(code % 9000, Helmert)", long), "at most 1,000 levels"),
    "characters": (partial(mk.ols, "y ~ x" + " + x" * 10**6, long), "limit is 500,000"),
    "brackets": (partial(mk.ols, f"y ~ {'(' * 5000}x{')' * 5000}", long), "more than 50 deep"),
    "classes": (partial(mk.multinomial, "code ~ x", long), "at most 50 classes"),
    "ordered classes": (partial(mk.ordinal, "code ~ x", long), "at most 200 classes"),
    "suggestions": (lambda: mk.suggest(mk.ols("y ~ .", wide)), "up to 500 inputs"),
    "subsets": (partial(mk.select, "y ~ .", wide, method="subsets"), "600 terms is out of reach"),
    "resamples": (partial(mk.bootstrap, fit, n=10**9), "from 2 to 100,000"),
    "bins": (partial(mk.woe_bins, "bad ~ x", long, max_bins=10**6), "from 2 to 30"),
    "candidate edges": (partial(mk.woe_bins, "bad ~ x", long, candidates=10**6), "from 2 to 250"),
    "manual edges": (partial(card.bins.cut, "x", list(range(10**5))), "at most 250 edges"),
    "periods": (partial(mk.monitor, card, long, by="code"), "the most is 500"),
    "bands": (partial(mk.validate, card, long, bands=10**9), "from 1 to 1,000"),
    "reasons": (partial(card.score, long, reasons=10**6), "from 0 to 100"),
    "curve": (partial(mk.curve, "y ~ x", long, degree=10**5), "from 0 to 100"),
    "lagrange": (partial(mk.interpolate, "y ~ x", long, method="lagrange"), "120,000 points"),
    "grid": (partial(surface.grid, 10**5), "25,000,000 nodes"),
    "columns of a file": (partial(mk.read, "wide.csv"), "50,000 columns"),
    "compression": (partial(mk.read, "bomb.csv.gz"), "200 times"),
    "saved model": (partial(mk.load, "huge.json"), "over 1 GiB"),
}

if __name__ == "__main__":
    mapped = int(re.findall(r"VmSize:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
    resource.setrlimit(resource.RLIMIT_AS, (mapped + 2**30, mapped + 2**30))
    for name, (request, limit) in REQUESTS.items():
        try:
            request()
            print(f"{name}: not refused")
        except mk.ModelkitError as error:
            stated = re.search(rf"\b{limit}(?!,?\d)", str(error))
            print(f"{name}: {'refused' if stated else error}")
