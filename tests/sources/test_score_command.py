"""`modelkit score` on a file that is read in parts."""

import gzip
import io
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest

import modelkit as mk
from modelkit.cli.app import app


@pytest.fixture
def score(frame, tmp_path, monkeypatch):
    """Runs the command in this process, whole or in parts of a few hundred rows."""
    monkeypatch.chdir(tmp_path)
    mk.save(mk.scorecard('BAD ~ age + select + `fee "%"`', frame), "card.json")

    def run(*arguments, parts=True):
        with monkeypatch.context() as patch:
            patch.setattr("modelkit.data.reading.parts.PART_BYTES", 50_000 if parts else 2**25)
            patch.setattr("modelkit.data.reading.parts.PART_CELLS", 9_000 if parts else 2**22)
            app(["score", "card.json", *arguments, "--reasons", "2"], standalone_mode=False)

    return run


@pytest.fixture
def text(frame):
    """Every row has a quoted line end, at which no part may be cut."""
    return frame.assign(note='said "no",\nand left').to_csv(index=False).encode()


@pytest.mark.parametrize("name", ["in.csv", "in.csv.gz", "-"])
def test_text_in_parts_gives_the_same_bytes(score, text, tmp_path, name, monkeypatch):
    (tmp_path / "in.csv").write_bytes(text)
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(text))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text)))
    score("in.csv", "-o", "whole.csv", "--skip", "9000", "--skip", "9001", parts=False)
    score(name, "-o", "parts.csv", "--skip", "9000", "--skip", "9001")
    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert len(pd.read_csv("parts.csv")) == 5999


def test_parquet_in_parts_keeps_its_types(score, table, frame):
    pq.write_table(table, "in.parquet")
    score("in.parquet", "-o", "out.parquet")
    found, expected = pq.read_table("out.parquet"), mk.load("card.json").score(frame, reasons=2)
    assert found.select(table.column_names).schema == table.schema
    assert found["loss"].equals(table["loss"])
    assert pq.read_metadata("out.parquet").num_row_groups > 5
    pd.testing.assert_frame_equal(found.select(list(expected)).to_pandas(), expected)


def test_text_in_parts_becomes_parquet_or_a_sheet(score, text, tmp_path, frame):
    (tmp_path / "in.csv").write_bytes(text[:120_000].rpartition(b'left"\n')[0] + b'left"\n')
    score("in.csv", "-o", "out.parquet")
    score("in.csv", "-o", "out.xlsx")
    expected = mk.load("card.json").score(frame)["score"].tolist()
    for found in (pd.read_parquet("out.parquet"), mk.read("out.xlsx")):
        assert len(found) > 700
        assert found["score"].tolist() == expected[: len(found)]


def test_a_late_fault_leaves_no_output(score, frame, tmp_path, capfd):
    frame.assign(age=[*frame["age"][:-1], "old"]).to_csv("in.csv", index=False)
    (tmp_path / "out.csv").write_text("earlier")
    for output in (["-o", "out.csv"], ["-o", "out.parquet"], []):
        with pytest.raises(mk.DataError, match=r"'old'.*line 2 is line 5,\d+ of the file"):
            score("in.csv", *output)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["card.json", "in.csv", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert not capfd.readouterr().out
