import json
from contextlib import suppress
from functools import reduce
from operator import getitem
from random import Random

import pytest

import modelkit as mk
from modelkit.persistence.envelope import FORMAT_VERSION
from tests.persistence.forgeries import forged, mutate, use
from tests.persistence.saved_models import FUNCTIONS, MAKERS, STORE, training_rows

CURRENT = STORE / f"version{FORMAT_VERSION}"
ROWS = training_rows()[:25]


@pytest.mark.parametrize(
    ("old", "new"), [('"Sum"', '"dmatrix"'), ("center(x1)", "__import__('os').mkdir('ran')"), ('"ols"', '"os:system"')]
)
def test_a_forged_file_runs_nothing(tmp_path, monkeypatch, old, new):
    monkeypatch.chdir(tmp_path)
    content = json.loads((CURRENT / "ols.json").read_text("utf-8").replace(old, new))
    with pytest.raises(mk.DataError, match="not a valid saved model"):
        mk.load(forged(content, tmp_path / "m.json"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "place", "change", "message"),
    [
        ("logit", "shifted", lambda old: old[::-1], "shifted and estimates differ"),
        ("logit", "working", lambda old: old[::-1], "shifted and working differ"),
        ("logit", "basis.shift", lambda old: [*old[:-1], "NaN"], r"in model\.basis, shift is not finite"),
        ("logit", "n", lambda old: 10**400, r"in model\.n, .* is not a number"),
        ("logit", "estimates", lambda old: [None, *old[1:]], "None is not a number"),
        ("logit", "design.factors.1.1.levels", lambda old: [old[1], *old[1:]], "not distinct"),
        ("logit", "design.calls.transforms.0.rescaling.unit", lambda old: 0, "unit is not a positive number"),
        ("ordinal", "outcomes.levels", lambda old: old[:-1], "shape"),
        ("scorecard", "characteristics.0.binning.bins.1.lower", lambda old: 0.7, "ranges are not in order"),
        ("scorecard", "characteristics.0.points", lambda old: old[:-1], "each bin needs its points"),
        ("scorecard", "characteristics.0.points.0", lambda old: "NaN", "points are not numbers"),
        ("scorecard", "recipe.scaling.decimals", lambda old: 0, "too many decimals"),
        ("scorecard", "characteristics", lambda old: [*old, old[0]], "each once"),
        ("bins", "totals", lambda old: {**old, "more": 1}, "unknown key 'more'"),
        ("curve", "solution.series", lambda old: old[:-1], "series has the shape"),
        ("nls", "model.parameters", lambda old: old[::-1], "other names"),
        ("line", "places", lambda old: old[::-1], "not distinct and in order"),
    ],
)
def test_parts_that_contradict_each_other_are_refused(tmp_path, name, place, change, message):
    content = json.loads((CURRENT / f"{name}.json").read_bytes())
    *steps, last = (int(step) if step.isdigit() else step for step in place.split("."))
    holder = reduce(getitem, steps, content["model"])
    holder[last] = change(holder[last])
    with pytest.raises(mk.DataError, match=message):
        mk.load(forged(content, tmp_path / "m.json"))


@pytest.mark.parametrize("name", MAKERS)
def test_any_forged_value_gives_a_sound_model_or_a_modelkit_error(tmp_path, name):
    random = Random(name)
    for _ in range(8):
        content, model = json.loads((CURRENT / f"{name}.json").read_bytes()), None
        print(mutate(content, random))
        with suppress(mk.ModelkitError):
            model = mk.load(forged(content, tmp_path / "m.json"), functions=FUNCTIONS)
        if model is not None:
            use(model, ROWS, tmp_path, thoroughly=False)
