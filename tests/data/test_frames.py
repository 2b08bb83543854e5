"""Every function takes other kinds of table, and gives what it gives for pandas."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import modelkit as mk

DATA = mk.datasets.load("german_credit")[["BAD", "CHECKING", "DURATION", "AMOUNT", "AGE"]][:400]
DATA = DATA.assign(
    CHECKING=DATA["CHECKING"].mask(DATA.index % 17 == 0),
    AGE=DATA["AGE"].astype("Int64").mask(DATA.index % 11 == 0),
    old=(DATA["AGE"] > 40).astype("boolean").mask(DATA.index % 13 == 0),
    day=[datetime.date(2024, 1, 1) + datetime.timedelta(row) for row in DATA.index],
    t=np.arange(400.0),
)
TERMS = "CHECKING + DURATION + AGE + old"
KINDS = {
    "polars": pl.from_pandas,
    "polars categorical": lambda data: pl.from_pandas(data).with_columns(pl.col("CHECKING").cast(pl.Categorical)),
    "arrow": lambda data: pa.Table.from_pandas(data, preserve_index=False).replace_schema_metadata(),
    "record batch": lambda data: pa.RecordBatch.from_pandas(data, preserve_index=False).replace_schema_metadata(),
    "dict": lambda data: {name: column.to_numpy(object, na_value=None) for name, column in data.items()},
}
CALLS = {
    "profile": lambda data: mk.profile(f"BAD ~ {TERMS}", data).tidy(),
    "ols": lambda data: mk.ols(f"AMOUNT ~ {TERMS} + day", data).tidy(),
    "predict": lambda data: mk.logit(f"BAD ~ {TERMS}", DATA).predict(data, interval="confidence"),
    "validate": lambda data: mk.validate(mk.logit(f"BAD ~ {TERMS}", DATA[:200]), data).glance(),
    "select": lambda data: mk.select(f"BAD ~ {TERMS}", data).tidy(),
    "split": lambda data: mk.split(data, time="day", at="2024-06")[1][["AMOUNT"]].astype(float),
    "bins": lambda data: mk.woe_bins(f"BAD ~ {TERMS}", data).transform(data),
    "scorecard": lambda data: mk.scorecard(f"BAD ~ {TERMS}", data).score(data),
    "monitor": lambda data: mk.monitor(mk.scorecard(f"BAD ~ {TERMS}", DATA[:200], unseen="neutral"), data).tidy(),
    "curve": lambda data: mk.curve("AMOUNT ~ AGE", data, degree=2).tidy(),
    "interpolate": lambda data: mk.interpolate("AMOUNT ~ t", data).predict(data).to_frame(),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("call", CALLS)
def test_the_same_answer_as_for_pandas(call, kind):
    pd.testing.assert_frame_equal(CALLS[call](KINDS[kind](DATA)), CALLS[call](DATA), check_dtype=False)


def test_a_report_shows_any_table():
    assert mk.report(pl.DataFrame({"a": [1.5]})).html == mk.report(pd.DataFrame({"a": [1.5]})).html


@pytest.mark.parametrize(
    ("data", "message"),
    [("loans.csv", r"mk\.read\('loans\.csv'\)"), ([1, 2], "is a list"), (pl.LazyFrame({"y": [1]}), r"collect\(\)")],
)
def test_what_is_not_a_table(data, message):
    with pytest.raises(mk.DataError, match=message):
        mk.ols("y ~ 1", data)
