import gzip
import io
import subprocess
import sys

import pytest

import modelkit as mk
from modelkit.io import files

KOREAN, GERMAN = "지역,금액\n서울,1\n부산,2\n", "Stadt,Größe\nMünchen,1\nZürich,2\n"


@pytest.mark.parametrize(("text", "encoding"), [(KOREAN, "cp949"), (GERMAN, "cp1252"), (KOREAN, "utf-16")])
def test_another_encoding_is_read_and_named(read_text, text, encoding):
    with pytest.warns(mk.ModelkitWarning, match=f"encoding='{encoding}'"):
        assert read_text(text.encode(encoding)).equals(read_text(text))
    assert read_text(text.encode(encoding), encoding=encoding).equals(read_text(text))


@pytest.mark.parametrize("rows", [2, 30_000])
@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        *[(["O’Brien"], "cp1252"), (["Århus"], "cp1252"), (["O’Brien", "Århus"], "cp1252"), (["“good”"], "cp1252")],
        *[(["£5 note"], "cp1252"), (["A–B"], "cp1252"), (["백민준", "생명과학 시험원"], "utf-16")],
        *[(["µg", "°C"], "cp1252"), (["O’Brien", "D’Arcy"], "cp1252")],
        *[(["서울"], "cp949"), (["남", "여"], "cp949"), (["똠방", "김"], "cp949")],
    ],
)
def test_a_few_words_decide_the_encoding_wherever_they_are(read_text, rows, words, encoding):
    names = ["Smith"] * rows + words
    with pytest.warns(mk.ModelkitWarning, match=f"encoding='{encoding}'"):
        assert (
            read_text("".join(f"{name},1\n" for name in ["name", *names]).replace("1", "n", 1).encode(encoding))[
                "name"
            ].tolist()
            == names
        )


@pytest.mark.parametrize("word", ["é", "똠", "71 ℃ № ㎡", "é§¶¤", "\x1b[31mé"])
def test_odd_utf8_is_still_utf8(read_text, word):
    assert read_text(f"a,b\n{word},1\n")["a"][0] == word


def test_the_warning_shows_what_the_encoding_gave(read_text):
    with pytest.warns(mk.ModelkitWarning, match="which gives 'Größe'"):
        read_text(GERMAN.encode("cp1252"))


def test_standard_input_may_be_gzipped(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"a,b\n1,2\n"))))
    assert mk.read("-").to_dict("list") == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no table"),
        (b"a,b\n", "no rows of data"),
        (b"%PDF-1.7", "PDF"),
        (b'[{"a": 1}]', "JSON"),
        (b"<html><table>", "web page"),
        ("a,b\n1,2\n".encode("utf-16-le"), "encoding="),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "cut short"),
        (b"PK\x03\x04 and no more", "Excel"),
        (b"PAR1\x15 and no more", "Parquet"),
        (b"$FL2@ and no more", "SPSS"),
        (b"x," * 60_000, "limit of 50,000 columns"),
        (b"a,b\n" + b"1,2\n" * 300 + b"x" * 2**23 + b",1\n", "line of more than 4 MiB"),
        (b"a,b\n1," + b"x" * 140_000, "Line 2 .* over 131,072 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_table_is_named(read_text, content, message):
    with pytest.raises(mk.DataError, match=f"table.csv.*{message}"):
        read_text(content)


def test_paths_that_are_not_files(tmp_path):
    (tmp_path / "loans.csv").touch()
    for path, message in [
        (tmp_path / "loan.csv", "Did you mean 'loans.csv'"),
        (tmp_path, "Could not read"),
        ("https://example.invalid/a.csv", "only local files"),
        (3, "path of a file"),
    ]:
        with pytest.raises(mk.DataError, match=message):
            mk.read(path)


def test_a_name_may_begin_with_a_tilde_that_is_no_home_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~old loans.csv").write_text("x,y\n1,3\n2,5\n4,9\n")
    mk.read("~old loans.csv").to_parquet(tmp_path / "~old loans.parquet")
    assert mk.ols("y ~ x", "~old loans.parquet").tidy()["estimate"].tolist() == pytest.approx([1, 2])


def test_a_gzip_bomb_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(files, "ALWAYS_UNPACKED", 2**16)
    with pytest.raises(mk.DataError, match="200 times its size"):
        read_text(gzip.compress(b"0,0\n" * 2**18))


@pytest.mark.parametrize(
    "options",
    [
        *[{"sheet": 1}, {"sheet": 0}, {"encoding": "nope"}, {"separator": "::"}, {"header": -1}, {"header": 9}],
        *[{"names": ["a"]}, {"skip": "x"}, {"decimal": ";"}, {"date_order": "iso"}, {"types": {"z": "text"}}],
        *[{"percent": "yes"}, {"year_cutoff": 30}],
        *[{"types": {"a": "int"}}, {"types": "text"}, {"fill": "yes"}, {"missing": "\udcff"}],
    ],
    ids=ascii,
)
def test_a_bad_option_is_named(read_text, options):
    with pytest.raises(mk.ModelkitError, match=next(iter(options))):
        read_text("a,b\n1,2\n", **options)


def test_a_text_file_loads_no_other_reader(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    code = "import sys, modelkit as mk; mk.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.csv"], text=True).split()
    assert not {"python_calamine", "pyreadstat", "pyarrow.parquet"} & set(loaded)
