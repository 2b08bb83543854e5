"""The example data, saved as users save it, gives the model that the clean table gives."""

import gzip
from decimal import Decimal

import pandas as pd
import pyreadstat
import pytest

import modelkit as mk

CREDIT = mk.datasets.load("german_credit")[["BAD", "CHECKING", "DURATION", "PURPOSE", "AMOUNT", "AGE"]]
SAMPLES = {
    "housing": (mk.datasets.load("housing"), "MEDV ~ ."),
    "credit": (
        CREDIT.assign(AGE=CREDIT["AGE"].mask(CREDIT.index % 20 == 4), AMOUNT=CREDIT["AMOUNT"] + 0.25),
        "BAD ~ .",
    ),
}


def text(encoding="utf-8", change=lambda text: text, **options):
    return lambda data, path: path.write_bytes(change(data.to_csv(index=False, **options)).encode(encoding))


def spelled(write, **options):
    """Each decimal number written by `write`."""

    def save(data, path):
        numbers = {name: column.map(write, na_action="ignore") for name, column in data.select_dtypes(float).items()}
        text(**options)(data.assign(**numbers), path)

    return save


def aligned(data, path):
    path.write_text(
        data.to_string(index=False, na_rep=".", formatters={"CHECKING": '"{}"'.format, "PURPOSE": '"{}"'.format})
    )


def titled_workbook(data, path):
    with pd.ExcelWriter(path.with_suffix(".xlsx"), engine="xlsxwriter") as book:
        data.to_excel(book, index=False, startrow=2, startcol=1)
        book.sheets["Sheet1"].write(0, 1, "Extract of March")
    path.with_suffix(".xlsx").rename(path)


FORMS = {
    **{name: text(sep=mark) for name, mark in [("semicolons", ";"), ("tabs", "\t"), ("pipes", "|")]},
    "aligned spaces": aligned,
    "decimal commas": text(sep=";", decimal=","),
    "thousands": spelled("{:,}".format),
    "european thousands": spelled(lambda x: f"{x:,}".translate(str.maketrans(",.", ".,")), sep=";"),
    "currency": spelled("${:,}".format),
    "percent": spelled(lambda x: f"{Decimal(str(x)) * 100}%"),
    "bom": text("utf-8-sig"),
    "utf-16": text("utf-16", sep="\t"),
    "cp949": text("cp949", lambda text: f"주택 및 신용 자료, 서울특별시 강남구 지점\n\n{text}"),
    "windows-1252": text("cp1252", lambda text: f"Données de crédit, société générale à Genève\n\n{text}"),
    "crlf": text(lineterminator="\r\n"),
    "cr": text(lineterminator="\r"),
    "title": text(change=lambda text: f"Extract of March\n\n{text}"),
    "empty rows and columns": text(change=lambda text: "".join(f",{line},,\n,,,\n" for line in text.splitlines())),
    "spaces": text(sep=";", change=lambda text: text.replace(";", " ; ")),
    "trailing separators": text(change=lambda text: text.replace("\n", ",\n"), lineterminator="\n"),
    "dot for missing": text(na_rep="."),
    "NA for missing": text(na_rep="NA"),
    "gzip": lambda data, path: path.write_bytes(gzip.compress(data.to_csv(index=False).encode())),
    "excel": titled_workbook,
    "parquet": lambda data, path: data.to_parquet(path),
    "sas transport": pyreadstat.write_xport,
    "spss": pyreadstat.write_sav,
    "stata": pyreadstat.write_dta,
}


@pytest.mark.filterwarnings("ignore:.*encoding=:modelkit.ModelkitWarning")
@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_model(form, sample, tmp_path):
    data, formula = SAMPLES[sample]
    FORMS[form](data, tmp_path / "sample")
    pd.testing.assert_frame_equal(mk.fit(formula, mk.read(tmp_path / "sample")).tidy(), mk.fit(formula, data).tidy())
