import io
import json
import os
import shlex
import subprocess
import sys

import pandas as pd
import pytest
import statsmodels.formula.api as smf
import typer

import modelkit as mk
from modelkit.cli import app, output
from modelkit.cli.help_pages import SECTIONS
from modelkit.models.families.registry import FAMILIES

COMMANDS = typer.main.get_command(app.app).commands


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, beside a small file. Gives the exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x,y\n1,2\n2,5\n3,5\n4,9\n5,9\n")

    def run_line(line):
        monkeypatch.setattr(sys, "argv", ["modelkit", *shlex.split(line)])
        return app.run(), *capsys.readouterr()

    return run_line


def test_help_lists_every_command_in_the_order_of_work(run):
    names = [name for section in SECTIONS.values() for name in section]
    assert sorted(names) == sorted(COMMANDS)
    assert run("") == run("--help")
    assert sorted(names, key=lambda name: run("-h")[1].index(f"\n  {name} ")) == names


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_examples_that_parse_and_no_python_types(run, name):
    status, page, _ = run(f"{name} --help")
    examples = [shlex.split(line.partition("<")[0]) for line in page.splitlines() if line.startswith("  modelkit ")]
    assert status == 0
    assert examples
    for words in examples:
        assert words[1] == name
        COMMANDS[name].make_context(name, words[2:])
    assert not any(kind in page for kind in ("<bool>", "<str>", "<int>", "<list"))


def test_help_loads_no_heavy_library():
    code = "import sys, modelkit.cli.app as app; app.run(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, "fit", "--help"], text=True).split()
    assert not {"numpy", "pandas", "rich.console"} & set(loaded)


def test_the_shell_completes_choices(command):
    asked = {"_MODELKIT_COMPLETE": "complete_bash", "COMP_WORDS": "modelkit fit --model o", "COMP_CWORD": "3"}
    assert command(env=os.environ | asked).stdout.split() == ["ols", "ordinal"]


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fti a.csv y~x", 2, "'fit'"),
        ("fit a.csv", 2, "FORMULA'. See 'modelkit fit --help'."),
        ("fit a.csv y~x --header x", 2, "--header"),
        ("fit a.csv y~x --types x", 1, "--types takes values such as 'zip=text'"),
        ("fit a.csv y~x --save absent/m.json", 1, "there is no folder absent"),
        ("curve a.csv y~b*x --start b=", 1, "--start takes"),
    ],
)
def test_an_error_is_one_line(run, line, code, message):
    status, printed, errors = run(line)
    assert (status, printed, errors.count("\n")) == (code, "", 1)
    assert message in errors


def test_a_new_family_is_fitted_reported_and_scored(run, tmp_path, monkeypatch):
    monkeypatch.setitem(FAMILIES, "probit", "tests.models.probit")
    rows = pd.DataFrame({"x": range(12), "y": [0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1]})
    rows.to_csv(tmp_path / "a.csv", index=False)
    assert run("fit a.csv y~x --model probit --save m.json --report r.html")[0] == 0
    assert "odds" not in (tmp_path / "r.html").read_text().lower()
    scored = pd.read_csv(io.StringIO(run("score m.json a.csv")[1]))
    assert list(scored["prediction"]) == pytest.approx(smf.probit("y ~ x", rows).fit(disp=False).predict(), rel=1e-6)


def test_a_fault_of_our_own_is_one_line_too(run, monkeypatch):
    monkeypatch.setattr(mk, "read", lambda *_: 1 / 0)
    assert run("fit a.csv y~x")[::2] == (
        1,
        "Error: A fault in modelkit (ZeroDivisionError: division by zero). To report it, set MODELKIT_TRACEBACK=1.\n",
    )


@pytest.mark.parametrize(
    ("name", "line"), [("a.json", "fit a.json y~x --save ./a.json"), ("a.html", "select a.html y~x --report a.html")]
)
def test_no_output_replaces_an_input(run, tmp_path, name, line):
    file = (tmp_path / "a.csv").rename(name)
    assert "is the file being read" in run(line)[2]
    assert file.read_text().startswith("x,y\n")


def test_a_name_that_starts_with_a_tilde_is_a_plain_file(run, tmp_path):
    (tmp_path / "a.csv").rename("~old.csv")
    assert run("fit ~old.csv y~x --save ~old.json --report ~old.html")[0] == 0
    assert run("score ~old.json ~old.csv --output ~new.csv")[0] == 0
    assert len(pd.read_csv(tmp_path / "~new.csv")["prediction"]) == 5


def test_a_closed_pipe_is_quiet_and_the_model_is_still_saved(run, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    line = [sys.executable, "-m", "modelkit.cli", "fit", "a.csv", "y~x", "--save", "m.json"]
    done = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, "Wrote m.json\n")
    assert mk.load(tmp_path / "m.json").coefficients["x"] == pytest.approx(1.8)


def test_the_formula_guard_leaves_signed_numbers():
    texts = ["-5", "+8210", "-1.5e-3", "=1+1", "-1+A1", "@x", "+x"]
    table = pd.DataFrame({"a": texts, "b": pd.Categorical(texts)}).set_axis(["=a", "=a"], axis=1)
    safe = output.without_formulas(table)
    assert list(safe) == ["'=a"] * 2
    assert safe.to_numpy().T.tolist() == [texts[:3] + [f"'{text}" for text in texts[3:]]] * 2
    assert table.iloc[:, 0].tolist() == texts


def test_json_has_null_for_every_kind_of_missing_value(capsys):
    output.show_table(pd.DataFrame({"d": pd.to_datetime([None]), "x": [float("inf")], "n": [1]}), "json", ())
    assert json.loads(capsys.readouterr().out)["values"] == [{"d": None, "x": None, "n": 1}]


def test_a_saved_model_reads_a_like_file_as_it_read_its_own(run, tmp_path):
    (tmp_path / "a.csv").write_text("x;y\n1.000;2\n2.000;5\n3.000;5\n4.000;9\n5.000;9\n-9;7\n")
    (tmp_path / "new.csv").write_text("id;x\na;3.000\nb;-9\nc;-8\n")
    assert run("fit a.csv y~x --missing -9 --decimal , --save m.json")[0] == 0
    _, printed, errors = run("score m.json new.csv --missing -8")
    assert pd.read_csv(io.StringIO(printed))["prediction"].fillna(-1).tolist() == pytest.approx([6, -1, -1])
    assert """Reading with --missing "-9" --decimal ',', as when""" in errors
