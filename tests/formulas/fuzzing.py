"""Random formulas, and what must hold of each. `python -m tests.formulas.fuzzing SEED SECONDS` runs it for longer."""

import random
import re
import sys
import time
import warnings
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import modelkit as mk
from modelkit.formulas.functions import FUNCTIONS

rng = np.random.default_rng(0)
DATA = pd.DataFrame({name: rng.uniform(1, 5, 60) for name in ["y", "x", "z", "Net Income"]}).assign(
    g=list("abcd") * 15,
    k=rng.integers(0, 3, 60),
    flag=rng.random(60) < 0.5,
    gap=np.where(rng.random(60) < 0.1, np.nan, rng.normal(size=60)),
    day=np.datetime64("2024-01-01") + rng.integers(0, 365, 60),
    size=pd.Categorical(["small", "medium", "large"] * 20, ["small", "medium", "large"], ordered=True),
    one=1,
)
COLUMNS = ["x", "x", "x", "z", "z", "g", "g", "k", "k", "flag", "gap", "day", "size", "one", "`Net Income`", 'Q("x")']
SPELLED_CONSTANTS = r"""
    0 1 2 2 3 3 4 4 5 6 -1 0.5 2.5 1e300 1e-300 10**9 2**62 199 True False None pi Inf -Inf [-Inf,2,Inf]
    'a' 'b' '' 'center' '2024-07-01' '2024-13' '\d' '\N{x}' 'é'
    Sum Helmert Poly Diff Treatment Sum('a') Sum(7) Poly([1,2,4]) Poly([1,1,1]) Treatment(1) Treatment([1]) Diff(1)
    [] [2] [2,3] [3,3] c(0,1,2) ['b','a'] [None] [0,'a'] [1,0,-1] [[1],[2],[4]] [[1,2],[3]] [[],[],[]] [[1e300],[2],[0]]
"""
CONSTANTS = SPELLED_CONSTANTS.split()
SPLINE = "df knots lower_bound upper_bound"
OPTIONS = {
    **{"bs": f"{SPLINE} degree include_intercept", "ns": "df knots", "poly": "degree raw", "te": "constraints"},
    **{"cr": f"{SPLINE} constraints", "cc": f"{SPLINE} constraints", "standardize": "center rescale ddof"},
    **{"C": "contrast levels ref", "log": "base", "round": "digits", "Sum": "omit", "Poly": "scores"},
    **{"cut": "breaks labels right include_lowest", "rcs": "parms", "pnorm": "mean sd"},
}
OPERATORS = [*"+-*/+-*/^%<&|", "**", "%%", "//", ">=", "==", "!=", "in", "%in%", "and", "or"]
FAVOURED = [*OPTIONS, *"CCIII", "ifelse", "relevel", "Treatment"]
NAMES = [name for name in FUNCTIONS if name[0].isalpha() and not name.startswith("np.")] + FAVOURED * 4
SCRAPS = [*"()[]`'\"\\,.:~!=#\n\r\0\ud800é²_{@", "not", "lambda", "if", "_0", "1_0", "007", "1j", "**", *OPERATORS]


def value(draw, depth):
    match draw.choice(["column"] * 3 + ["constant"] + ["call", "call", "binary", "binary", "unary"] * (depth > 0)):
        case "column":
            return draw.choice(COLUMNS)
        case "constant":
            return draw.choice(CONSTANTS)
        case "call":
            return call(draw, depth - 1)
        case "unary":
            return f"({draw.choice(['-', '+', '!', 'not '])}{value(draw, depth - 1)})"
    return draw.choice(["({})", "{}"]).format(f"{value(draw, depth - 1)} {draw.choice(OPERATORS)} {value(draw, 0)}")


def call(draw, depth):
    def setting():
        return draw.choice(CONSTANTS) if draw.random() < 0.75 else value(draw, depth)

    name = draw.choice(NAMES)
    known = OPTIONS.get(name, "").split()
    arguments = [value(draw, depth), *(setting() for _ in range(draw.choice([0, 0, 0, 1, 1, 2])))]
    options = [
        f"{option}={setting()}" for option in [*known, "x"] if draw.random() < (0.3 if option in known else 0.02)
    ]
    return f"{name}({', '.join(arguments * (draw.random() < 0.97) + options)})"


def terms(draw, depth):
    if depth and draw.random() < 0.4:
        joined = f"{terms(draw, depth - 1)} {draw.choice('++-:*/')} {terms(draw, depth - 1)}"
        return draw.choice(["{}", "{}", "({})", "({})^2"]).format(joined)
    return call(draw, draw.randrange(3)) if draw.random() < 0.6 else draw.choice([*COLUMNS, ".", "0", "1"])


def formula(draw):
    """From the grammar; one in four is then mutated."""
    text = f"{call(draw, 1) if draw.random() < 0.1 else 'y'} ~ {terms(draw, 2)}"
    if draw.random() < 0.25:
        pieces = re.findall(r"\w+|.", text)
        at = draw.randrange(len(pieces))
        pieces[at : at + draw.randrange(3)] = draw.choices(SCRAPS + pieces, k=draw.randrange(3))
        return "".join(pieces)
    return text


def check(text):
    """Whether the text gives a fit. Raises for any error but a refusal, and for a fit that contradicts itself."""
    try:
        fit = mk.ols(text, DATA)
    except mk.ModelkitError:
        return False
    used = DATA.loc[fit._model.frame.sample.labels]
    predicted, tolerance = fit.predict(used), 1e-6 * np.abs(fit._model.y).max()
    np.testing.assert_allclose(predicted, fit._model.linear_predictor, atol=tolerance, equal_nan=False)
    np.testing.assert_allclose(fit.predict(used[7:8]), predicted[7:8], atol=tolerance)
    assert fit.predict(used[:0]).empty
    again = mk.ols(fit._model.design.formula.expanded, DATA)
    assert again._model.design.formula.terms == fit._model.design.formula.terms
    assert again._model.design.column_names == fit._model.design.column_names
    assert len(fit.tidy()) == len(fit._model.estimates)
    with TemporaryDirectory() as folder:
        loaded = mk.load(mk.save(fit, f"{folder}/fit.json"))
    assert loaded._model.design.column_names == fit._model.design.column_names
    np.testing.assert_array_equal(loaded.predict(used), predicted)
    return True


if __name__ == "__main__":
    warnings.simplefilter("error")
    source, end, faults, outcomes = random.Random(sys.argv[1]), time.monotonic() + float(sys.argv[2]), set(), []
    while time.monotonic() < end:
        written = formula(source)
        try:
            outcomes.append(check(written))
        except Exception as error:
            if (kind := (type(error), str(error)[:25])) not in faults:
                faults.add(kind)
                print(ascii(written), ascii(error)[:160], sep="\n    ")
    print(f"{len(outcomes):,} formulas passed, of which {sum(outcomes):,} gave a fit; {len(faults)} kinds of fault")
