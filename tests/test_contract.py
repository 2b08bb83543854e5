"""What the manual promises of every result."""

import dataclasses
import pickle
import subprocess
import sys
from functools import cache

import pandas as pd
import pytest
from rich.cells import cell_len

import modelkit as mk

DATA = mk.datasets.load("housing").rename(columns={"RM": "방 수"}).assign(dear=lambda data: data["MEDV"] > 25)
MAKERS = {
    "ols": lambda: mk.ols("MEDV ~ `방 수` + C(RAD)", DATA),
    "logit": lambda: mk.logit("dear ~ `방 수` + LSTAT", DATA),
    "profile": lambda: mk.profile("MEDV ~ .", DATA),
    "diagnose ols": lambda: mk.diagnose(made("ols")),
    "diagnose logit": lambda: mk.diagnose(made("logit")),
    "validate ols": lambda: mk.validate(made("ols"), DATA),
    "validate logit": lambda: mk.validate(made("logit"), DATA),
    "compare": lambda: mk.compare(mk.ols("MEDV ~ 1", DATA), made("ols")),
}
FIT_COLUMNS = "term estimate std_error statistic p_value conf_low conf_high std_estimate"
FIT_GLANCE = "n df_model df_resid log_likelihood aic bic"
PROMISED = {
    "ols": (FIT_COLUMNS, f"{FIT_GLANCE} r_squared adj_r_squared sigma statistic p_value"),
    "logit": (f"{FIT_COLUMNS} odds_ratio", f"{FIT_GLANCE} deviance null_deviance pseudo_r_squared"),
    "validate ols": ("", "n rmse mae r_squared"),
    "validate logit": ("", "n auc auc_low auc_high gini ks brier log_loss"),
}


@cache
def made(name):
    return MAKERS[name]()


@pytest.mark.parametrize("name", MAKERS)
def test_every_result(name):
    result = made(name)
    assert len(result.glance()) == 1
    for table, promised in zip((result.tidy(), result.glance()), PROMISED.get(name, ("", "")), strict=True):
        assert list(table.columns[: len(promised.split())]) == promised.split()
    assert all(note.endswith(".") for note in result.notes)
    assert "nan" not in str(result).split()
    assert "<table>" in result._repr_html_()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).tidy(), result.tidy())
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.notes = ()


def test_columns_line_up_with_double_width_names():
    lines = str(made("ols")).split("\n")
    rows = [line for line in lines if line.startswith(("방 수", "  2 "))]
    assert len(rows) == 2
    assert cell_len(rows[0]) == cell_len(rows[1])


def test_a_fit_loads_no_heavy_library():
    script = (
        "import sys, modelkit as mk; assert 'pandas' not in sys.modules;"
        "str(mk.ols('MEDV ~ .', mk.datasets.load('housing')));"
        "print(*sorted({'statsmodels', 'matplotlib', 'scipy.stats', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
