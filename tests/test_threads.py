import importlib
import io
import random
import runpy
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib as mpl
import matplotlib.style
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from threadpoolctl import threadpool_info

import modelkit as mk
from modelkit.core.errors import as_notes, warn
from modelkit.core.threads import in_order
from modelkit.plots import settings
from modelkit.plots.style import styled


def global_state():
    return (
        dict(dict.items(mpl.rcParams)),
        list(warnings.filters),
        warnings.showwarning,
        [pool["num_threads"] for pool in threadpool_info()],
        np.geterr(),
        np.get_printoptions(),
        pd.get_option("display.max_rows"),
        random.getstate(),
        np.random.get_state()[1].tobytes(),  # noqa: NPY002
    )


@pytest.fixture
def busy_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(interval)


def fit_and_report():
    housing = mk.datasets.load("housing").assign(area=["서울", "부산"] * 253)
    fit = mk.logit("I(MEDV > 25) ~ RM + area", housing)
    return mk.report(mk.plot(fit), fit, mk.cross_validate(fit, folds=3)).html


def card_and_report():
    card = mk.scorecard("BAD ~ DURATION + SAVINGS + AGE", mk.datasets.load("german_credit"))
    return mk.report(card, mk.cross_validate(card, folds=3)).html


@pytest.mark.parametrize("job", [fit_and_report, card_and_report])
@pytest.mark.slow
def test_eight_threads_give_the_same_bytes_and_change_no_setting(job, busy_switching):
    alone = job()
    with mpl.rc_context({"font.size": 20, "axes.facecolor": "black"}):
        before = global_state()
        with ThreadPoolExecutor(8) as pool:
            pages = list(pool.map(lambda _: job(), range(8)))
        assert global_state() == before
    assert [page == alone for page in pages] == [True] * 8


def test_large_fits_on_threads_agree_and_give_blas_its_threads_back():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(300_000, 6)), columns=list("yabcde"))
    alone, before = mk.ols("y ~ .", data).coefficients, global_state()
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: mk.ols("y ~ .", data), range(8)))
    assert global_state() == before
    np.testing.assert_allclose([fit.coefficients for fit in fits], [alone] * 8, rtol=1e-12)


def test_another_thread_keeps_its_own_settings_while_a_chart_is_drawn():
    def users_own():
        mpl.rcParams["lines.linewidth"] = 7
        seen.extend([mpl.rcParams["font.size"], Figure().add_subplot().plot([1])[0].get_linewidth()])

    seen = []
    with mpl.rc_context({"font.size": 20}):
        with styled():
            (thread := threading.Thread(target=users_own)).start()
            thread.join()
            assert (mpl.rcParams["font.size"], mpl.rcParams["lines.linewidth"]) == (9, 1.6)
        assert seen == [20, 7]
        assert mpl.rcParams["lines.linewidth"] == 7


def test_a_format_for_which_matplotlib_changes_a_setting_leaves_none_behind(housing):
    figure, before = mk.plot(mk.ols("MEDV ~ RM", housing)), dict(dict.items(mpl.rcParams))
    figure.savefig(io.BytesIO(), format="jpg")
    assert dict(dict.items(mpl.rcParams)) == before


@pytest.fixture
def accessors(monkeypatch):
    """Puts back what a second run of the module wraps."""
    for name in ("_get", "_set", "_update_raw"):
        monkeypatch.setattr(mpl.RcParams, name, getattr(mpl.RcParams, name))
    return monkeypatch


@pytest.mark.parametrize("change", ["_get", "_set", "_update_raw", "__getitem__", "__setitem__"])
def test_a_matplotlib_that_lacks_or_bypasses_an_accessor_is_refused(accessors, change):
    before = dict(dict.items(mpl.rcParams))
    if change.startswith("__"):
        accessors.setattr(mpl.RcParams, change, getattr(dict, change))
    else:
        accessors.delattr(mpl.RcParams, change)
    with pytest.raises(mk.ModelkitError, match="cannot style its charts under matplotlib"):
        runpy.run_path(settings.__file__)
    assert dict(dict.items(mpl.rcParams)) == before


def test_the_users_styles_work_after_a_reload(accessors):
    accessors.setattr(settings, "_overrides", settings._overrides)
    importlib.reload(settings)
    before = dict(dict.items(mpl.rcParams))
    with matplotlib.style.context("dark_background"):
        with styled():
            assert Figure().get_facecolor() == (1, 1, 1, 1)
        assert Figure().get_facecolor() == (0, 0, 0, 1)
    assert dict(dict.items(mpl.rcParams)) == before


def test_notes_take_the_warnings_of_their_own_workers_and_of_no_other_thread():
    with pytest.warns(mk.ModelkitWarning) as issued, as_notes() as notes:  # noqa: PT031
        list(in_order(warn, ["first", "second"]))
        (thread := threading.Thread(target=warn, args=["elsewhere"])).start()
        thread.join()
    assert (sorted(notes), [str(each.message) for each in issued]) == (["first", "second"], ["elsewhere"])
