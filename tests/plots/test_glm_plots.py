"""The charts of GLMs, and of quantile and robust fits, show the numbers that they claim to."""

import io

import numpy as np
import pytest
from scipy import stats

import modelkit as mk
from modelkit.plots.charts import makers_for
from modelkit.plots.style import styled
from tests.reporting.families import MODELS, fitted, policies


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_chart_is_drawn_inside_its_figure(name):
    fit = fitted(name)
    refused = {"quasipoisson": ["rootogram"], "quantile": ["influence"], "robust": ["influence"]}.get(name, [])
    for kind in refused:
        with pytest.raises(mk.ModelkitError, match=kind):
            mk.plot(fit, kind)
    figures = [mk.plot(fit, kind) for kind in makers_for(fit) if kind not in refused]
    for figure in [*figures, mk.plot(fitted(name, "age", 60))]:
        figure.savefig(io.BytesIO(), format="png", dpi=100)
        with styled():  # The number of ticks depends on the style.
            box = figure.get_tightbbox()
        assert min(box.x0, box.y0, figure.get_figwidth() - box.x1, figure.get_figheight() - box.y1) > -0.03


def test_the_fit_is_drawn_over_rates_sized_by_exposure():
    fit, data = fitted("poisson", "age", 60), policies(60)
    (ax,) = mk.plot(fit).axes
    ages, rates = ax.lines[0].get_data()
    np.testing.assert_allclose(rates, np.exp(fit.coefficients["Intercept"] + fit.coefficients["age"] * ages))
    points = ax.collections[-1]
    np.testing.assert_allclose(points.get_offsets(), np.c_[data["age"], data["claims"] / data["years"]])
    np.testing.assert_allclose(points.get_sizes() / points.get_sizes().max(), data["years"] / data["years"].max())


def test_many_rows_are_pooled_by_their_trials():
    data = policies().assign(age=lambda table: table["age"] // 10)
    (ax,) = mk.plot(mk.logit("dead ~ age", data, trials="n")).axes
    totals = data.groupby("age")[["dead", "n"]].sum()
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), np.c_[totals.index, totals["dead"] / totals["n"]])


def test_a_line_is_not_drawn_through_rows_whose_offsets_differ():
    assert mk.plot(fitted("poisson_offset", "age")).axes[0].get_title("left") == "Actual against expected"


@pytest.mark.parametrize(("name", "title"), [("poisson", "Rate ratios"), ("gamma", "Ratios of means")])
def test_ratios_are_on_a_log_axis(name, title):
    fit = fitted(name)
    (ax,) = mk.plot(fit, "ratios").axes
    assert (ax.get_title("left"), ax.get_xscale()) == (title, "log")
    drawn = np.concatenate([line.get_xdata() for line in ax.lines[:2]])
    np.testing.assert_allclose(np.sort(drawn), np.sort(np.exp(fit.coefficients[1:] * [10, 1, 1])))


def test_a_rootogram_hangs_the_observed_counts_from_the_expected():
    fit, claims = fitted("poisson"), policies()["claims"]
    (ax,) = mk.plot(fit, "rootogram").axes
    expected = stats.poisson.pmf(np.arange(claims.max() + 1)[:, None], fit.predict()).sum(axis=1)
    np.testing.assert_allclose([bar.get_height() ** 2 for bar in ax.patches], np.bincount(claims), atol=1e-9)
    np.testing.assert_allclose([bar.get_y() + bar.get_height() for bar in ax.patches], np.sqrt(expected))


def test_residuals_are_quantile_residuals_where_the_family_has_a_distribution():
    fit = fitted("gamma")
    (ax,) = mk.plot(fit, "residuals", panel="distribution").axes
    shape = 1 / fit.glance()["dispersion"].item()
    places = stats.gamma.cdf(policies()["cost"], shape, scale=fit.predict() / shape)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.sort(stats.norm.ppf(places)), atol=1e-8)
    labels = [ax.get_ylabel() for ax in mk.plot(fitted("quasipoisson"), "residuals").axes]
    assert "Pearson" in labels[0]
    assert len(labels) == 3


def test_the_lorenz_curve_ranks_by_rate():
    fit, data = fitted("poisson"), policies()
    ranked = data.assign(rate=fit.predict() / data["years"]).sort_values("rate")[["years", "claims"]]
    shares = ranked.cumsum() / ranked.sum()
    x, y = mk.plot(fit, "lorenz").axes[0].lines[0].get_data()
    np.testing.assert_allclose(y[1:], np.interp(x[1:], shares["years"], shares["claims"]), atol=1e-9)


def test_a_quantile_fit_shows_the_share_below_it():
    (ax,) = mk.plot(fitted("quantile"), "residuals", panel="share").axes
    assert ax.lines[0].get_ydata().mean() == pytest.approx(0.9, abs=0.01)


def test_a_cut_rootogram_has_only_whole_bars():
    counts = np.arange(130).repeat(2)
    figure = mk.plot(mk.glm("y ~ log(x)", {"y": counts, "x": counts + 5}, family="poisson"), "rootogram")
    assert [bar.get_height() ** 2 for bar in figure.axes[0].patches] == pytest.approx([6] * 33)
    assert "Counts above 98 " in figure.caption


def test_the_odds_of_a_share_are_drawn_only_on_request(tmp_path):
    fit = fitted("fractional")
    assert "Standardized" in mk.plot(mk.load(mk.save(fit, tmp_path / "fit.json"))).caption
    assert "s / (1 − s)" in mk.plot(fit, "odds_ratios").caption


def test_levels_without_a_reference_are_not_passed_off_as_ratios():
    assert "not ratios" in mk.plot(fitted("poisson", "0 + region"), "ratios").caption
    assert "not ratios" not in mk.plot(fitted("poisson"), "ratios").caption


def test_cooks_distances_stand_at_the_positions_that_label_them():
    rows = policies(60)
    fit = mk.glm("cost ~ age", rows.assign(age=rows["age"].mask(rows.index < 5)), family="gamma")
    (ax,) = mk.plot(fit, "influence", panel="cooks").axes
    assert [text.xy[0] for text in ax.texts] == [int(text.get_text()) for text in ax.texts] != []
