import io

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import modelkit as mk


@pytest.fixture
def linear(housing):
    return mk.ols("MEDV ~ RM + LSTAT + C(RAD)", housing)


@pytest.fixture
def logistic(housing):
    return mk.logit("I(MEDV > 25) ~ RM + TAX + CHAS", housing)


@pytest.mark.parametrize(
    ("family", "kind", "panels"),
    [
        *[
            ("linear", *pair)
            for pair in {"fit": 1, "coefficients": 1, "residuals": 4, "influence": 2, "effects": 3}.items()
        ],
        *[("logistic", *pair) for pair in {"odds_ratios": 1, "coefficients": 1, "residuals": 2, "effects": 3}.items()],
        *[("logistic", kind, 1) for kind in ("roc", "lift", "gains", "calibration")],
    ],
)
def test_each_kind_is_drawn_inside_its_figure(request, family, kind, panels):
    figure = mk.plot(request.getfixturevalue(family), kind)
    figure.savefig(io.BytesIO(), format="png")
    assert len(figure.axes) == panels
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0, figure.get_figwidth() - box.x1, figure.get_figheight() - box.y1) > -0.03


def test_the_line_and_bands_are_the_fits_own(housing):
    fit = mk.ols("MEDV ~ log(LSTAT)", housing)
    (ax,) = mk.plot(fit).axes
    line, lower, upper, points = ax.lines
    expected = fit.predict({"LSTAT": line.get_xdata()}, interval="prediction")
    np.testing.assert_allclose([each.get_ydata() for each in (line, lower, upper)], expected.iloc[:, :3].T)
    np.testing.assert_array_equal(points.get_xydata(), housing[["LSTAT", "MEDV"]])
    assert len(ax.collections) == 1


def test_an_effect_holds_the_other_inputs_typical(linear, housing):
    effect = linear.effect("RM")
    typical = {"LSTAT": housing["LSTAT"].quantile(0.5, interpolation="lower"), "RAD": 24}
    np.testing.assert_allclose(effect["estimate"], linear.predict({"RM": effect["value"], **typical}))
    np.testing.assert_allclose(mk.plot(linear, "effects", x="RM").axes[0].lines[0].get_ydata(), effect["estimate"])


def test_the_users_settings_neither_change_nor_leak_in(linear):
    def drawn():
        image = io.BytesIO()
        mk.plot(linear).savefig(image, format="png")
        return image.getvalue()

    plain = drawn()
    with mpl.rc_context({"font.size": 20, "axes.facecolor": "black", "xtick.major.size": 9}):
        before = dict(mpl.rcParams.copy())
        assert drawn() == plain
        assert dict(mpl.rcParams.copy()) == before


def test_drawing_on_the_users_axes(linear):
    figure = Figure()
    ax = figure.add_subplot()
    assert mk.plot(linear, "residuals", panel="normal", ax=ax) is figure
    assert ax.get_xlabel() == "Normal quantile"
    with pytest.raises(mk.ModelkitError, match="4 panels"):
        mk.plot(linear, "residuals", ax=ax)


@pytest.mark.parametrize(
    ("options", "message"), [({"kind": "roc"}, "'residuals'"), ({"kind": "effects", "y": "RM"}, "It has x=")]
)
def test_a_wrong_request_lists_the_choices(linear, options, message):
    with pytest.raises(mk.ModelkitError, match=message):
        mk.plot(linear, **options)
