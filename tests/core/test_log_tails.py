import numpy as np
import pytest
from scipy import integrate, special, stats

from modelkit.core.distributions import log_chi_square_p, log_f_p


def integrated(distribution, statistic):
    """The log of the tail, from the density relative to its value at the statistic."""
    top = distribution.logpdf(statistic)
    scale = 1e-4 * statistic / (top - distribution.logpdf(statistic * 1.0001))
    area = integrate.quad(lambda t: np.exp(distribution.logpdf(statistic + scale * t) - top), 0, np.inf)[0]
    return top + np.log(area * scale)


def test_chi_square_in_closed_form():
    statistics = np.array([0, 3, 1000, 1200, 2000, 1e8])
    assert log_chi_square_p(statistics, 2) == pytest.approx(-statistics / 2, rel=1e-12)
    assert log_chi_square_p(statistics, 1) == pytest.approx(
        np.log(2) + special.log_ndtr(-np.sqrt(statistics)), rel=1e-12
    )


@pytest.mark.parametrize(("statistic", "df"), [(1500, 7), (4000, 300), (16_000, 9000)])
def test_chi_square_far_out(statistic, df):
    assert log_chi_square_p(statistic, df) == pytest.approx(integrated(stats.chi2(df), statistic), rel=1e-9)


@pytest.mark.parametrize(("statistic", "top", "bottom"), [(2000, 1, 20_000), (1e7, 3, 200), (12, 400, 1e6), (2, 3, 9)])
def test_f_near_and_far(statistic, top, bottom):
    assert log_f_p(statistic, top, bottom) == pytest.approx(integrated(stats.f(top, bottom), statistic), rel=1e-8)


def test_infinite_and_missing_statistics():
    np.testing.assert_equal(log_f_p(np.array([np.inf, np.nan]), 1, 10), [-np.inf, np.nan])
