from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from pandas.testing import assert_frame_equal
from pyarrow import parquet
from scipy.io import savemat

import modelkit as mk

TABLE = pd.DataFrame(
    {
        "n": [0, 1, 2],
        "x": [1.234, np.nan, 5.678],
        "code": ["007", "010", "123"],
        "land": ["NA", None, "Köln"],
        "day": pd.to_datetime(["2024-03-04", None, "1950-01-31"]).as_unit("us"),
    }
)
WRITERS = {
    "xlsx": lambda table, path: table.to_excel(path, index=False, engine="xlsxwriter"),
    "parquet": pd.DataFrame.to_parquet,
    "xpt": pyreadstat.write_xport,
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    path = tmp_path / f"table.{request.param}"
    WRITERS[request.param](TABLE, path)
    return path


@pytest.fixture
def workbook(tmp_path):
    def write(**sheets):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for i, row in enumerate(rows):
                    sheet.write_row(i, 0, row)
        return tmp_path / "book.xlsx"

    return write


def test_each_format_gives_the_same_table_whatever_its_suffix(saved):
    assert_frame_equal(mk.read(saved.rename(saved.with_suffix(".csv"))), TABLE, check_exact=True)


def test_types_and_missing_apply_to_each_format(saved):
    table = mk.read(saved, types={"n": "text", "code": "number"}, missing="NA")
    assert table["n"].tolist() == ["0", "1", "2"]
    assert table["code"].tolist() == [7, 10, 123]
    assert table["land"].isna().tolist() == [True, True, False]


def test_a_file_cut_short_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:200])
    with pytest.raises(mk.DataError, match="Could not read"):
        mk.read(saved)


def test_a_table_set_off_below_a_title(workbook):
    path = workbook(loans=[["Loans"], [], ["", "a", "b"], ["", 1, "1,5"], [], ["", 2, "NA"]])
    assert_frame_equal(mk.read(path), pd.DataFrame({"a": [1, 2], "b": [1.5, np.nan]}))


def test_sheets(workbook):
    path = workbook(Notes=[["Read me"], ["first"]], Old=[["a", "b"], [1, 2]], New=[["a", "b"], [3, 4]])
    with pytest.warns(mk.ModelkitWarning, match="'Old' was read.*'New'.*sheet="):
        assert mk.read(path)["a"][0] == 1
    assert [mk.read(path, sheet=sheet)["a"][0] for sheet in ("new", 3, "3")] == [3, 3, 3]
    with pytest.raises(mk.DataError, match="Did you mean 'New'"):
        mk.read(path, sheet="News")


def test_an_error_cell_is_named_by_its_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2])
        sheet.write_formula(3, 0, "=1/0", None, "#DIV/0!")
    with pytest.raises(mk.DataError, match="'#DIV/0!' on row 4"):
        mk.read(tmp_path / "a.xlsx")


def test_a_cell_in_the_far_corner_is_refused_before_it_fills_memory(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "x")
        sheet.write("XFD1048576", 1)
    with pytest.raises(mk.DataError, match="16,384 columns"):
        mk.read(tmp_path / "a.xlsx")


def test_parquet_gives_no_object_columns(tmp_path):
    columns = {
        "money": [Decimal("1.10"), None],
        "day": [date(2024, 1, 31), None],
        "flag": [True, None],
        "small": pa.array([1, 2], pa.int8()),
        "job": pa.array(["a", "b"]).dictionary_encode(),
    }
    parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    table = mk.read(tmp_path / "a.parquet")
    assert list(map(str, table.dtypes)) == ["float64", "datetime64[us]", "boolean", "int64", "str"]
    assert table["money"][0] == 1.1


def test_value_labels_replace_codes_only_if_all_have_one(tmp_path):
    labels = {"sex": {1: "F", 2: "M"}, "age": {99: "refused"}}
    path = tmp_path / "a.sav"
    pyreadstat.write_sav(pd.DataFrame({"sex": [1, 2], "age": [30, 99]}), path, variable_value_labels=labels)
    assert mk.read(path).to_dict("list") == {"sex": ["F", "M"], "age": [30, 99]}
    assert mk.read(path, types={"sex": "number"})["sex"].tolist() == [1, 2]


def test_labels_keep_the_order_of_their_codes(tmp_path):
    labels = {"variable_value_labels": {"risk": {1: "low", 2: "medium", 3: "high"}}}
    frame = pd.DataFrame({"risk": [3, 1, None, 2]})
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_measure={"risk": "ordinal"}, **labels)
    pyreadstat.write_dta(frame, tmp_path / "t.dta", **labels)
    for name, ordered in [("t.sav", True), ("t.dta", False)]:
        risk = mk.read(tmp_path / name)["risk"].cat
        assert (list(risk.categories), risk.ordered) == (["low", "medium", "high"], ordered)
        assert risk.codes.tolist() == [2, 0, -1, 1]


@pytest.mark.parametrize(("unit", "day"), [("tm", "2024-02-01"), ("tq", "1959-10-01"), ("tw", "2024-01-15")])
def test_stata_periods_are_dates(tmp_path, unit, day):
    frame = pd.DataFrame({"d": pd.to_datetime([day, None])})
    frame.to_stata(tmp_path / "t.dta", convert_dates={"d": unit}, write_index=False)
    assert mk.read(tmp_path / "t.dta")["d"].tolist() == [pd.Timestamp(day), pd.NaT]


def test_formulas_that_were_never_calculated(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["x", "twice"])
        sheet.write(1, 0, 3)
        sheet.write_formula(1, 1, "=A2*2", None, "")
    with pytest.warns(mk.ModelkitWarning, match="cell B2 have no stored value"):
        mk.read(tmp_path / "t.xlsx")


def test_matlab_files_are_named(tmp_path):
    savemat(tmp_path / "t.mat", {"x": [1, 2]})
    with pytest.raises(mk.DataError, match=r"MATLAB \.mat file"):
        mk.read(tmp_path / "t.mat")
