"""Files that 0.1.0 and 0.2.0 wrote open as the models that they were, and stay so when they are saved again."""

import copy
import json

import numpy as np
import pandas as pd
import pytest

import modelkit as mk
from modelkit.curves.fit import WAVES
from modelkit.persistence.envelope import read_envelope
from modelkit.persistence.migration import migrated
from modelkit.selection.notes import OPTIMISTIC
from tests.persistence.forgeries import forged
from tests.persistence.saved_models import FUNCTIONS, MAKERS, STORE, answers, training_rows

DATA = training_rows()
TABLES = json.loads((STORE / "tables_from_0.2.0.json").read_bytes())
"""What 0.2.0 gave as tidy() and glance() of each file, to 12 digits."""


def opened_and_saved_again(name, folder):
    model = mk.load(STORE / f"{name}.json", functions=FUNCTIONS)
    return model, mk.load(mk.save(model, folder / "again.json"), functions=FUNCTIONS)


@pytest.mark.parametrize(
    "name", [f"{file.parent.name}/{file.stem}" for file in sorted(STORE.glob("version[12]/*.json"))]
)
def test_predictions_tables_and_notes_are_as_they_were(name, tmp_path):
    content, expected = read_envelope(STORE / f"{name}.json"), json.loads((STORE / f"{name}.expected").read_bytes())
    notes = content["model"].get("notes", content["model"].get("model_notes", []))
    model, again = opened_and_saved_again(name, tmp_path)
    for each in (model, again):
        np.testing.assert_allclose(answers(each, DATA[:12]), expected["answers"], rtol=1e-10)
        for table, columns in TABLES[name].items():
            pd.testing.assert_frame_equal(getattr(each, table)(), pd.DataFrame(columns), check_dtype=False, rtol=1e-9)
        assert [note for note in each.notes if note in notes] == notes
    np.testing.assert_array_equal(answers(again, DATA), answers(model, DATA))
    assert str(again) == str(model)


@pytest.mark.parametrize("version", ["version1", "version2"])
@pytest.mark.parametrize("name", ["ols", "ols_aliased", "logit", "multinomial", "ordinal", "selected"])
def test_findings_are_those_of_the_same_model_fitted_today(version, name, tmp_path):
    expected = mk.diagnose(MAKERS[name](DATA))
    for model in opened_and_saved_again(f"{version}/{name}", tmp_path):
        found = mk.diagnose(model, data=DATA)
        assert found.findings == expected.findings
        pd.testing.assert_frame_equal(found.tidy(), expected.tidy())


@pytest.mark.parametrize("version", ["version1", "version2"])
def test_a_selected_model_keeps_its_warning(version, tmp_path):
    assert [len(OPTIMISTIC.among(each.notes)) for each in opened_and_saved_again(f"{version}/selected", tmp_path)] == [
        1,
        1,
    ]
    assert not OPTIMISTIC.among(mk.load(STORE / version / "ols.json").notes)


@pytest.mark.parametrize(("covariance", "weights"), [("classical", "frequency"), ("HC1", "sampling")])
def test_robust_errors_meant_sampling_weights(covariance, weights):
    content = read_envelope(STORE / "version2" / "logit.json")
    content["model"]["covariance"]["kind"] = covariance
    assert migrated(content)["training"]["weights"] == {"column": "f", "type": weights}


@pytest.mark.parametrize("name", ["ols", "scorecard", "nls"])
def test_a_migration_gives_plain_json_and_leaves_its_input_alone(name):
    content = read_envelope(STORE / "version1" / f"{name}.json")
    untouched = copy.deepcopy(content)
    assert json.loads(json.dumps(migrated(content), allow_nan=False))["version"] == 3
    assert content == untouched


def test_the_covariance_of_ill_conditioned_columns_keeps_its_meaning():
    """0.2.0 saved this cubic in calendar years without saying that its covariance is of orthonormal columns."""
    file = STORE / "edge_cases" / "cubic_in_years.json"
    assert migrated(read_envelope(file))["inference"]["basis"]["columns"] == "orthonormal"
    fit = mk.ols(mk.load(file).formula, DATA.assign(year=1950 + DATA["x3"]))
    pd.testing.assert_frame_equal(mk.load(file).tidy(), fit.tidy(), rtol=1e-7)


def test_a_response_that_is_now_refused_is_read_as_it_was(tmp_path):
    """0.1.0 joined two texts that had no comma between them."""
    content = read_envelope(STORE / "version1" / "bins.json")
    code = 'I(status in ["b" "ad"])'
    content["model"]["target"] |= {"code": code, "outcomes": {"name": code, "event": True, "other": False}}
    bins = mk.load(forged(migrated(content), tmp_path / "m.json"))
    recounted = bins.cut("x1", [0], data=DATA.rename(columns={"status": "STATUS"}))["x1"].tidy()
    assert recounted["events"].tolist()[:2] == DATA["event"].groupby(DATA["x1"] >= 0).sum().tolist()


def test_a_curve_keeps_its_warning_of_waves(tmp_path):
    content = read_envelope(STORE / "version1" / "curve.json")
    content["model"]["notes"] = [
        "The residuals run in waves (p < 0.01): the curve misses some of the shape, or neighbouring errors are "
        "related. Either way its limits are too narrow."
    ]
    assert WAVES.among(mk.load(forged(migrated(content), tmp_path / "m.json")).notes) == content["model"]["notes"]


def test_bins_whose_response_uses_a_column_named_pi_open():
    """0.2.0 saved these bins of I(pi > 1) without saying that pi was a column, and not the constant."""
    bins = mk.load(STORE / "edge_cases" / "response_named_pi.json")
    assert bins._target.response.columns == ("pi",)
