"""One row source and one model frame: the same code gives the answers of plain pandas on every engine."""

import numpy as np
import pandas as pd
import pytest

import modelkit as mk
from modelkit.data.batches import OneBatch
from modelkit.data.sample import INCOMPLETE_ROWS, ZERO_WEIGHT_ROWS
from modelkit.data.sources import row_source
from modelkit.models.frame import frame_of_design, model_frame

COLUMNS = ["loss", "age", "select", "noise", "w"]


def as_floats(response):
    return np.asarray(response, dtype=float)


@pytest.fixture
def usable(frame):
    return frame[COLUMNS].dropna().query("w > 0")


def test_batches_map_and_sum(data, frame):
    older = row_source(data).read(["age"]).map(lambda batch: batch["age"].dropna().loc[lambda age: age > 50])
    count, total = older.sum(lambda ages: (len(ages), float(ages.sum())))
    assert (count, total) == ((frame["age"] > 50).sum(), frame["age"][frame["age"] > 50].sum())
    assert older.stored().sum(len) == count
    assert older.map(lambda ages: None).sum(len) is None


def test_a_preview_has_the_columns_asked_for(data):
    names = ["age", "noise"]
    assert all(dtype.kind in "if" for dtype in row_source(data).preview(names)[names].dtypes)


def test_a_dataframe_is_one_batch_and_is_not_copied(frame):
    source = row_source(frame)
    assert source.whole() is source.preview(["age"]) is source.read(["age"]).whole() is frame
    assert row_source(source) is source
    assert OneBatch(frame).map(lambda batch: 1 / 0, known="at hand").whole() == "at hand"


def test_what_needs_all_rows_at_once_is_refused_for_batches(files):
    source, model = row_source(files), model_frame("loss ~ age", files)
    rows = model.rows(as_floats)
    for call in (
        source.whole,
        source.read(["age"]).whole,
        model.whole,
        lambda: model.at(np.arange(5), None),
        lambda: model.with_formula("loss ~ 1"),
        lambda: model.sample,
        lambda: model.matrix,
        lambda: model.response,
        lambda: rows.at(np.arange(5)),
        lambda: rows.collect(lambda block: block.y),
    ):
        with pytest.raises(mk.DataError, match="needs every row in memory"):
            call()


def test_the_totals_and_notes_are_of_all_rows(data, frame, usable):
    model = model_frame("loss ~ age + select + noise", data, weights="w", frequencies=True)
    assert model.counts == (len(usable), len(frame))
    assert model.cases == pytest.approx(usable["w"].sum(), rel=1e-12)
    assert model.with_mean_weight_one().log_weights == pytest.approx(np.log(usable["w"] / usable["w"].mean()).sum())
    assert model.with_mean_weight_one().sum(lambda batch: batch.sample.weights.sum()) == pytest.approx(len(usable))
    (incomplete,) = INCOMPLETE_ROWS.among(model.notes)
    missing = frame[COLUMNS].isna()
    assert incomplete.values["count"] == missing.any(axis=1).sum()
    assert dict(incomplete.values["missing"]) == missing.sum()[missing.any()].to_dict()
    zeros = sum(note.values["count"] for note in ZERO_WEIGHT_ROWS.among(model.notes))
    assert zeros == len(frame[COLUMNS].dropna()) - len(usable)


def test_each_block_has_the_offsets_of_its_rows(data, frame):
    model = model_frame("loss ~ noise", data, offset="grade")
    rows, expected = model.rows(as_floats), frame[["loss", "noise", "grade"]].dropna()
    assert len(rows) == len(expected)
    products = rows.sum(lambda block: (block.offset @ block.y, block.x.summed_with(block.offset)[1]))
    np.testing.assert_allclose(products, expected["grade"] @ expected[["loss", "noise"]], rtol=1e-10)


def test_an_offset_follows_its_rows_and_is_no_input():
    table = pd.DataFrame({"y": [1.0, 2, 4, 8], "x": [1, None, 2, 5], "years": [10, 20, 30, 40], "g": list("abab")})
    model = model_frame("y ~ . - g", table, offset="years")
    assert model.design.formula.inputs == ("x",)
    assert model.at(np.array([2, 0]), None).offsets.tolist() == [40, 10]
    picked = model.rows(as_floats).at(np.array([1, 2]))
    assert picked.collect(lambda block: block.offset).tolist() == [30, 40]
    with pytest.raises(mk.DataError, match="offset in 'g' must be numbers"):
        model_frame("y ~ x", table, offset="g")


def test_a_fitted_design_is_joined_to_other_rows(frame):
    design = model_frame("loss ~ center(age) + select", frame[::2]).design
    model, expected = (
        frame_of_design(design, frame, complete_in=["BAD", "absent"]),
        frame.dropna(subset=[*COLUMNS[:3], "BAD"]),
    )
    centre = frame[::2].dropna(subset=COLUMNS[:3])["age"].mean()
    sums = model.rows(as_floats).sum(lambda block: block.x.columns().sum(axis=1))
    sums = dict(zip(design.column_names, sums, strict=True))
    assert sums["Intercept"] == len(expected)
    assert sums["select[T.Sales]"] == (expected["select"] == "Sales").sum()
    assert sums["center(age)"] == pytest.approx((expected["age"] - centre).sum(), rel=1e-9)


def test_a_chart_gets_every_row_in_memory_and_a_sample_of_batches(files, frame, monkeypatch):
    monkeypatch.setattr("modelkit.data.sources.first_pass.SAMPLE_ROWS", 200)
    in_memory = model_frame("loss ~ age", frame)
    assert in_memory.on_sample() is in_memory
    sample = model_frame("loss ~ age", files).on_sample().whole()
    assert sample.counts[0] == 200
    assert sample.response.tolist() == frame["loss"][sample.sample.labels].tolist()


def test_typical_values_come_from_the_random_sample_and_not_from_the_rows_kept_for_each_level(tmp_path, monkeypatch):
    monkeypatch.setattr("modelkit.data.sources.first_pass.SAMPLE_ROWS", 100)
    rng = np.random.default_rng(0)
    # The rare levels, all with z = 50, are a twentieth of the rows, but outnumber the sample.
    levels = np.append(np.full(5700, "common"), np.repeat([f"rare {k}" for k in range(150)], 2))
    table = pd.DataFrame({"g": levels, "x": rng.integers(0, 2, 6000), "z": rng.choice([0, 0, 0, 1], 6000)})
    table.loc[table["g"] != "common", "z"] = 50
    table["y"] = table["x"] + table["z"] + rng.normal(size=6000)
    table.to_parquet(tmp_path / "a.parquet")
    streamed, in_memory = (mk.ols("y ~ x + z + g", data).effect("x") for data in (tmp_path / "a.parquet", table))
    np.testing.assert_allclose(streamed["estimate"], in_memory["estimate"], rtol=1e-8)


def test_an_error_does_not_pass_off_the_count_in_a_sample_as_that_of_all_rows(files, monkeypatch):
    monkeypatch.setattr("modelkit.data.sources.first_pass.SAMPLE_ROWS", 200)
    with pytest.raises(mk.ModelkitError, match=r"in at least \d+ rows \(at index .* in the source\)"):
        mk.ols("loss ~ log(age - 40)", files)
