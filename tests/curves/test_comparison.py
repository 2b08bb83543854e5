import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import modelkit as mk
from tests.curves.test_curve import noisy


def test_ranks_by_refitting_and_aicc():
    data = noisy("exponential")
    compared = mk.compare_curves("y ~ x", data)
    table = compared.tidy().set_index("curve")
    errors = [data.y[k] - np.polyval(np.polyfit(data.x.drop(k), data.y.drop(k), 3), data.x[k]) for k in data.index]
    assert table.loc["degree 3", "loo_rmse"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    aic = mk.ols("y ~ poly(x, 3)", data).glance()["aic"][0]
    assert table.loc["degree 3", "aicc"] == pytest.approx(aic + 2 * 5 * 6 / (15 - 5 - 1))
    assert table["loo_rmse"].is_monotonic_increasing
    assert table.sort_values("aicc_rank")["aicc"].is_monotonic_increasing
    assert compared.best is compared[table.index[0]]


def test_the_simplest_exact_curve_wins():
    x = np.arange(1.0, 12)
    row = mk.compare_curves("y ~ x", {"x": x, "y": x**2 + 3 * x}).glance().iloc[0]
    assert row.best == row.best_aicc == "degree 2"


def test_aicc_ranks_nothing_without_enough_rows():
    compared = mk.compare_curves("y ~ x", {"x": [1, 2, 3], "y": [1, 2, 5]})
    assert compared.tidy()["aicc_rank"].isna().all()
    assert compared.glance()["best_aicc"].item() is None


@pytest.mark.parametrize(
    "make",
    [
        lambda data: mk.curve("y ~ x", data, form="power", linearize=True),
        lambda data: mk.nls("y ~ a*exp(b*center(x))", data, start={"a": 1, "b": 0}, bounds={"b": (0, 0.3)}),
        lambda data: mk.interpolate("y ~ x", data, method="makima"),
        lambda data: mk.interpolate("y ~ x + w", data, method="natural", rescale=True),
    ],
)
def test_saving_and_loading(make, tmp_path):
    data = noisy("exponential")
    made, new = make(data), data.rolling(3).mean()
    path = mk.save(made, tmp_path / "made.json")
    pd.testing.assert_series_equal(mk.load(path).predict(new), made.predict(new), check_exact=True)
    assert repr(mk.load(path)) == repr(made)
    assert (str(data.y[5]) in path.read_text(encoding="utf-8")) == isinstance(made, mk.Interpolant)


def test_what_the_data_does_not_allow_is_noted():
    compared = mk.compare_curves("y ~ x", {"x": [0, 1, 1, 2, 3], "y": [1, 2, 3, 5, -1]}, forms="power")
    assert set(compared.predict().columns) == {"degree 1", "degree 2", "degree 3"}
    assert compared.tidy()["loo_rmse"].iloc[-1] == np.inf
    *left_out, replicates, no_better = compared.notes
    assert (replicates.code, replicates.values) == ("replicates_left_out_together", {"input": "x"})
    assert (no_better.code, no_better.values) == ("mean_beats_curves", {"response": "y"})
    assert [note.values["curves"] for note in left_out] == [
        ["degree 4", "degree 5", "degree 6"],
        ["power"],
        ["linear", "spline", "pchip"],
    ]


def test_a_note_on_the_data_is_given_once():
    compared = mk.compare_curves("y ~ x", {"x": [*range(1, 12), np.nan], "y": np.sqrt(np.arange(1, 13))})
    dropped = compared.best.notes[0]
    assert [note for note in compared.notes if note.code == dropped.code] == [dropped]


def test_ticking_shows_and_hides(open_report):
    data = noisy("exponential").rename(columns={"y": "<b>y $1 $2"})
    compared = mk.compare_curves("`<b>y $1 $2` ~ x", data, degrees=[1, 2], forms=["exponential"], at=[2.5, 9])
    page, names = open_report(mk.report(compared, compared)), list(compared.predict().columns)
    window, other = page.locator(".overlay").all()

    def shown(window):
        lines = [name for k, name in enumerate(names) if window.locator(f"[id$='-layer{k}']").is_visible()]
        assert lines == [name for name in names if window.get_by_role("region", name=name, exact=True).is_visible()]
        assert ["x", *lines] == window.locator("thead th:visible").all_inner_texts()
        return lines

    assert shown(window) == names[:1]
    window.get_by_role("checkbox", name="spline").click()
    window.get_by_role("checkbox", name=names[0]).click()
    assert shown(window) == ["spline"]
    value, beyond = (cell.strip() for cell in window.locator("tbody td:visible").all_inner_texts())
    assert (float(value), beyond) == (pytest.approx(compared["spline"].predict(2.5), abs=1e-3), "none")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert shown(window) == [names[1], "spline"]
    card = window.get_by_role("region", name=names[1], exact=True)
    assert card.locator("code").inner_text() == compared[names[1]].equation
    assert card.get_by_role("img", name="Residuals").is_visible()
    assert shown(other) == names[:1]
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.complaints == []


def test_the_curve_that_is_drawn_is_the_fit():
    fit = mk.curve("y ~ x", noisy("power"), form="power")
    line, lower, *_ = mk.plot(fit).axes[0].lines
    assert_allclose(line.get_ydata(), fit.predict(line.get_xdata()))
    assert_allclose(lower.get_ydata(), fit.predict(lower.get_xdata(), interval="prediction")["lower"])


def test_every_result_has_charts_and_a_section():
    data = noisy("power").assign(day=pd.date_range("2024-01-01", periods=15), z=np.sin(np.arange(15)))
    surface = mk.interpolate("y ~ x + z", data, method="natural")
    two_inputs = mk.nls("y ~ a*x^b + c*z", data, start={"a": 1, "b": 1, "c": 0})
    dated = mk.curve("y ~ day", data, degree=2), mk.interpolate("y ~ day", data, method="lagrange")
    html = mk.report(surface, two_inputs, *dated).html
    assert html.count("<svg") == 7
    assert f"<code>{dated[1].equation}</code>" in re.sub("</?span>", "", html)
    assert [ax.get_title() for ax in mk.plot(surface, "methods", view="surface").axes] == list(surface.methods)
    assert len(mk.plot(dated[1], "methods", methods=["spline", "pchip"]).axes) == 2
    with pytest.raises(mk.ModelkitError, match="3d"):
        mk.plot(surface, "surface", ax=Figure().add_subplot())


def test_commands(command, tmp_path):
    data = noisy("exponential")
    data.to_csv(tmp_path / "d.csv", index=False)
    power = command("curve", "d.csv", "y ~ x", "--form", "power", "--at", 2, "--format", "json", "--save", "c.json")
    expected = mk.curve("y ~ x", data, form="power").predict(2)
    assert json.loads(power.stdout)["values"][0]["estimate"] == pytest.approx(expected)
    assert mk.load(tmp_path / "c.json").predict(2) == pytest.approx(expected)
    own = command("curve", "d.csv", "y ~ a*exp(b*x)", "--start", "a=1", "--start", "b=0", "--bounds", "b=:0.3")
    assert "exp(0.3*x)" in own.stdout
    assert "Leave-one-out" in command("curve", "d.csv", "y ~ x", "--compare", "--at", 2, "--report", "c.html").stdout
    assert "checkbox" in (tmp_path / "c.html").read_text(encoding="utf-8")
    assert "--degree has no meaning" in command("curve", "d.csv", "y ~ x", "--compare", "--degree", 2).stderr
    grid = command("interpolate", "d.csv", "y ~ x", "--method", "pchip", "--grid", 15, "--format", "csv")
    assert_allclose(pd.read_csv(io.StringIO(grid.stdout))["prediction"], data.y)
    assert "--extrapolate" in command("interpolate", "d.csv", "y ~ x", "--at", 99).stderr


def test_exact_fits_share_one_note_and_an_error_of_zero():
    compared = mk.compare_curves("y ~ x", {"x": np.arange(1, 12), "y": 0.3 * np.arange(1, 12)})
    (exact,) = [note for note in compared.notes if note.code == "exact_curve"]
    assert exact.values["curves"] == [*(f"degree {k}" for k in range(1, 7)), "power"]
    assert (compared.tidy()["loo_rmse"][:6] == 0).all()


def test_a_number_in_an_equation_is_kept_on_one_line():
    assert "<span>8.1e-08*x</span>" in mk.report(mk.curve("y ~ x", {"x": [0, 1e8, 2e8], "y": [1, 9.1, 17.2]})).html


def test_the_shell_explains_its_interval(command, tmp_path):
    noisy("exponential").to_csv(tmp_path / "t.csv", index=False)
    assert "95% confidence interval of the mean" in command("curve", tmp_path / "t.csv", "y ~ x", "--at", "2").stdout
