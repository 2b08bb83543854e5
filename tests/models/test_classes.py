"""Multinomial and ordinal fits against published answers, R, statsmodels and the binary logit."""

import json
import re
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.tools.numdiff import approx_fprime

import modelkit as mk
from tests.support import as_printed, published

REFERENCE = Path(__file__).parent.parent / "reference"
R = json.loads((REFERENCE / "classes.json").read_text())
DATA = pd.read_csv(REFERENCE / "classes.csv")
GRADES = ["poor", "fair", "good", "best"]
both = pytest.mark.parametrize("family", ["multinomial", "ordinal"])


def fitted(family, right, data=DATA, **options):
    if family == "ordinal":
        return mk.ordinal(f"grade ~ {right}", data, order=GRADES, **options)
    return mk.multinomial(f"mode ~ {right}", data, reference="rail", **options)


def as_in_r(name):
    return re.sub(r"\[T\.(\w+)\]", r"\1", name).replace(" ", "").replace("**", "^").replace("Intercept", "(Intercept)")


def test_hsbdemo(reference_data):
    answer, data = published(reference_data, "hsbdemo_multinomial"), pd.read_csv(reference_data / "hsbdemo.csv")
    data["ses"] = pd.Categorical(data["ses"], ["low", "middle", "high"])
    fit = mk.multinomial(answer["formula"], data, reference="academic")
    for column in ("estimate", "std_error"):
        for outcome, rows in fit.tidy().groupby("outcome"):
            assert_allclose(rows[column], answer[column][outcome], atol=1e-4)
    assert fit.glance().loc[0, ["deviance", "aic"]].tolist() == [as_printed(answer[k]) for k in ("deviance", "aic")]


def test_copenhagen(reference_data):
    answer = published(reference_data, "copenhagen_housing_ordinal")
    data = mk.datasets.load("copenhagen")
    pd.testing.assert_frame_equal(data, pd.read_csv(reference_data / answer["data"]))
    data = data.assign(**{name: pd.Categorical(data[name], data[name].unique()) for name in answer["reference"]})
    fit = mk.ordinal(answer["formula"], data, order=answer["order"], weights="Freq")
    table = fit.tidy().set_index("term").rename(index=as_in_r)
    # polr stops at a relative gain of 1e-8, which leaves its seventh decimal in doubt.
    assert table["estimate"].to_dict() == pytest.approx(answer["estimate"] | answer["thresholds"], abs=1e-6)
    assert table["std_error"][2:].to_dict() == {name: as_printed(v) for name, v in answer["std_error"].items()}
    assert fit.glance().loc[0, ["deviance", "aic"]].tolist() == [as_printed(answer[k]) for k in ("deviance", "aic")]


@both
@pytest.mark.parametrize("case", range(10))
def test_against_r(family, case):
    r = R[family][case]
    fit = fitted(family, r["right"], weights="f" if r["weighted"] else None)
    table = fit.tidy().set_axis(map(as_in_r, fit._model.coefficient_names))
    assert table["estimate"].to_dict() == pytest.approx(r["estimate"], abs=2e-6)
    # polr's Hessian is by finite differences.
    assert table["std_error"].to_dict() == pytest.approx(r["std_error"], rel=1e-5)
    assert_allclose(fit.glance().loc[0, ["deviance", "aic"]], [r["deviance"], r["aic"]], rtol=1e-10)
    assert_allclose(fit.predict(DATA[:5])[list(r["probabilities"])], pd.DataFrame(r["probabilities"]), atol=1e-6)
    assert fit.classify(DATA[:5]).tolist() == r["called"]
    tests = fit.anova().set_index("term").rename(index=as_in_r).loc[r["terms"]]
    assert tests["df"].tolist() == r["df"]
    # car refits at the default tolerance of 1e-8 of the deviance.
    assert_allclose(tests["statistic"], r["lr"], atol=1e-4)


def test_profile_limits_and_robust_errors_against_r():
    limits = fitted("ordinal", "x1 + x2 + g").tidy(limits="profile")[["conf_low", "conf_high"]]
    assert_allclose(limits[3:], R["profile"], atol=2e-4)  # MASS interpolates the profile.
    for options, name in [({"cov": "HC0"}, "hc0"), ({"cluster": "firm"}, "cluster")]:
        errors = fitted("ordinal", "x1 + x2 + g", **options).tidy()["std_error"]
        assert_allclose(np.roll(errors, -3), R[name], rtol=1e-5)


def test_multinomial_robust_errors_against_statsmodels():
    codes = pd.Categorical(DATA["mode"], ["rail", "bus", "car", "walk"]).codes
    peer = sm.MNLogit(codes, sm.add_constant(DATA[["x1", "x2"]].to_numpy())).fit(disp=0, cov_type="HC0")
    assert_allclose(fitted("multinomial", "x1 + x2", cov="HC0").tidy()["std_error"], peer.bse.T.ravel(), rtol=1e-7)


@both
@pytest.mark.parametrize("options", [{}, {"weights": "f"}, {"sampling_weights": "f"}, {"cluster": "firm"}])
def test_two_classes_give_the_binary_logit(family, options):
    data = DATA.assign(y=DATA["grade"].isin(["good", "best"]) * 1)
    fit, binary = (make("y ~ x1 * h + g", data, **options) for make in (getattr(mk, family), mk.logit))
    same = {"rtol": 1e-7, "atol": 1e-9}
    limits = "wald" if fit._model.covariance.robust else "profile"
    ours, table = (each.tidy(limits=limits).loc[:, "estimate":"odds_ratio_high"] for each in (fit, binary))
    assert_allclose(ours[1:], table[1:], rtol=1e-5)
    assert_allclose(ours.iloc[0, :2], table.iloc[0, :2] * [-1 if family == "ordinal" else 1, 1], **same)
    assert_allclose(fit.glance().drop(columns="n_classes"), binary.glance().drop(columns="events"), **same)
    assert_allclose(fit.anova().iloc[:, 1:], binary.anova().iloc[:, 1:], rtol=1e-6)
    bands = fit.predict(data, interval="confidence").xs(1, axis=1, level=1)
    assert_allclose(bands, binary.predict(data, interval="confidence").iloc[:, :3], **same)
    for tool, columns in [(mk.validate, ["n", "log_loss", "brier"]), (mk.diagnose, ["max_vif", "max_leverage"])]:
        assert_allclose(tool(fit).glance()[columns], tool(binary).glance()[columns], rtol=1e-6)
    assert_allclose(*(mk.diagnose(each).influence["cooks_distance"] for each in (fit, binary)), rtol=1e-6)
    assert_allclose(*(mk.diagnose(each).dfbetas.iloc[:, 1:] for each in (fit, binary)), rtol=1e-6)


@both
def test_statsmodels_results_match_a_fit_of_its_own(family):
    fit = fitted(family, "x1 + g + I(2 * x1)", weights="f")
    results = fit.statsmodels
    model = results.model
    peer = model.fit(method="newton", disp=0)
    assert isinstance(model, sm.MNLogit | OrderedModel)
    assert_allclose(results.params, peer.params, atol=1e-6)
    assert_allclose(results.bse, peer.bse, rtol=1e-4)
    assert_allclose([results.llf, results.aic, results.nobs], fit.glance().loc[0, ["log_likelihood", "aic", "n"]])
    assert_allclose(results.predict(DATA)[fit.classes], fit.predict(DATA))
    assert "g[T.b]" in str(results.summary())
    with pytest.raises(mk.ModelkitError, match="no weights"):
        _ = fitted(family, "x1", weights="x2").statsmodels


@both
def test_limits_of_probabilities_follow_the_delta_method(family):
    fit, x = fitted(family, "x1"), 0.7

    def log_odds(b):
        if family == "ordinal":
            chances = np.diff([0, *expit(b[:3] - b[3] * x), 1])
        else:
            chances = np.insert(np.exp(b.reshape(3, 2) @ [1, x]), 2, 1)
        return np.log(chances / (chances.sum() - chances))

    b = fit.coefficients.to_numpy()
    slopes = approx_fprime(b, log_odds, centered=True)
    reach = 1.959963984540054 * np.sqrt(np.diag(slopes @ fit.cov().to_numpy() @ slopes.T))
    found = fit.predict({"x1": [x]}, interval="confidence")
    assert_allclose([found["lower"].iloc[0], found["upper"].iloc[0]], expit([log_odds(b) - reach, log_odds(b) + reach]))


@both
@settings(max_examples=15)
@given(seed=st.integers(0, 1000), power=st.integers(-9, 9), offset=st.sampled_from([0, 1e4]))
def test_row_order_and_units_change_nothing(family, seed, power, offset):
    moved = DATA.sample(frac=1, random_state=seed).assign(x1=lambda data: (data["x1"] + offset) * 10.0**power)
    # A square far from zero takes the path for ill-conditioned columns.
    one, other = (fitted(family, "x1 + I(x1**2) + g", data) for data in (DATA, moved))
    assert_allclose(other.predict().sort_index(), one.predict(), atol=1e-6)
    assert_allclose(other.anova(type=1)["statistic"], one.anova(type=1)["statistic"], atol=1e-4)
    assert_allclose(*(mk.diagnose(fit).tidy()["statistic"][:-1] for fit in (one, other)), rtol=1e-4)


@both
def test_many_rows_and_a_sparse_factor(family):
    rng, n = np.random.default_rng(0), 30_000
    data = pd.DataFrame({"x": rng.normal(size=n), "g": rng.integers(40, size=n)})
    data["y"] = np.digitize(data["x"] + rng.logistic(size=n), [-1, 0, 1.5])
    fit = getattr(mk, family)("y ~ x + C(g)", data)
    model, params = fit.statsmodels.model, np.asarray(fit.statsmodels.params).ravel(order="F")
    assert model.loglike(params) == pytest.approx(fit._model.log_likelihood, rel=1e-12)
    assert np.abs(model.score(params)).max() < 1e-3


@both
def test_standardized_estimates_and_aliases(family):
    table = fitted(family, "x1 + I(2 * x1)").tidy()
    ours = table[table["term"] == "x1"]
    assert_allclose(ours["std_estimate"], ours["estimate"] * DATA["x1"].std())
    assert_allclose(table.dropna(subset="estimate")["estimate"], fitted(family, "x1").tidy()["estimate"])
    assert table["estimate"].isna().sum() == len(ours)


@both
def test_predictions_keep_their_rows_and_survive_wild_values(family):
    fit = fitted(family, "x1")
    new = pd.DataFrame({"x1": [1e4, np.nan, -1e4, 0]}, index=[1, 1, 2, 2])
    chances = fit.predict(new)
    assert chances.index.equals(new.index)
    assert_allclose(chances.sum(axis=1, skipna=False), [1, np.nan, 1, 1])
    assert fit.augment(new)["prediction"].isna().tolist() == [False, True, False, False]
    assert fit.predict(new, interval="confidence")["upper"].isna().sum().tolist() == [1] * 4


def test_the_order_is_never_alphabetical():
    for data in (DATA, DATA.astype({"grade": "category"})):
        with pytest.raises(mk.DataError, match=r"no order of its own.*order="):
            mk.ordinal("grade ~ x1", data)
    declared = DATA.assign(grade=pd.Categorical(DATA["grade"], ["awful", *GRADES], ordered=True))
    fit = mk.fit("grade ~ x1", declared)
    assert (type(fit), fit.classes) == (mk.OrdinalFit, GRADES)
    assert (fit.notes[1].code, fit.notes[1].values["classes"]) == ("absent_classes", ["awful"])
    backwards = mk.ordinal("grade ~ x1", declared, order=GRADES[::-1])
    assert backwards.coefficients["x1"] == pytest.approx(-fit.coefficients["x1"])
    assert mk.ordinal("f ~ x1", DATA.assign(f=pd.Categorical(DATA["f"], [4, 0, 1, 2, 3]))).classes == [0, 1, 2, 3, 4]


def test_the_reference_changes_no_probability():
    one, other = mk.fit("mode ~ x1", DATA), fitted("multinomial", "x1")
    assert (one.reference, other.reference) == ("bus", "rail")
    pd.testing.assert_frame_equal(one.predict(), other.predict())
    assert other.coefficients["bus", "x1"] == pytest.approx(-one.coefficients["rail", "x1"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mk.ordinal("grade ~ x1", DATA, order=GRADES[:3]), "lacks 'best'"),
        (lambda: mk.ordinal("grade ~ x1", DATA, order=[*GRADES, "poor"]), "repeats 'poor'"),
        (lambda: mk.ordinal("grade ~ x1", DATA, order=set(GRADES)), "takes a list"),
        (lambda: fitted("ordinal", "x1 - 1"), "thresholds"),
        (lambda: mk.multinomial("mode ~ x1", DATA, reference="tram"), "reference='tram' is not a value"),
        (lambda: mk.multinomial("x2 ~ x1", DATA), "at most 50 classes"),
        (lambda: mk.multinomial("mode ~ x1", DATA.assign(mode="bus")), "nothing to explain"),
        (lambda: mk.multinomial("mode ~ x1 + x2", DATA[:7]), "no residual degree of freedom"),
        (lambda: fitted("ordinal", "x1", cov="HC3"), 'Use cov="HC1"'),
        (lambda: mk.fit("mode ~ x1", DATA, firth=True), "multinomial, which has no option firth="),
        (lambda: mk.fit("y ~ x1", DATA.assign(y=[*DATA["f"].astype(str)[1:], "n/a"])), "text such as 'n/a'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(mk.ModelkitError, match=message):
        call()


@pytest.mark.parametrize(
    ("family", "column", "message"),
    [
        ("multinomial", np.where((DATA["mode"] != "car") & (DATA["f"] == 0), "u", "v"), "never car where it is u"),
        ("multinomial", (DATA["mode"] == "rail") + DATA["x2"] / 100, "ruled out"),
        ("ordinal", np.where((DATA["grade"] == "best") & (DATA["f"] == 0), "u", "v"), "always best where it is u"),
        ("ordinal", DATA["grade"].map(GRADES.index) + DATA["x2"] / 100, "ruled out"),
    ],
)
def test_separation_is_named(family, column, message):
    with pytest.raises(mk.FitError, match=f"^z separates the values of .*{message}"):
        fitted(family, "x1 + z + g", DATA.assign(z=column))


def test_a_level_in_one_middle_class_does_not_separate_ordered_classes():
    fit = fitted("ordinal", "z", DATA.assign(z=(DATA["grade"] == "fair") & (DATA["f"] == 0)))
    assert fit.tidy()["std_error"].max() < 1


@both
@given(seed=st.integers(0, 10_000))
def test_separation_is_found_exactly_when_one_linear_program_finds_it(family, seed):
    rng, unit = np.random.default_rng(seed), np.eye(3)
    x = np.column_stack([np.ones(16), rng.normal(size=16).round(1), np.arange(16) % 4 == 0])
    y = np.append([0, 1, 2], np.digitize(3 * x[3:, 1] + rng.logistic(size=13), [-1, 1]))
    rows = list(zip(x, y, strict=True))
    if family == "multinomial":
        lines = [np.kron(row, (unit[k] - unit[j])[1:]) for row, k in rows for j in range(3)]
    else:
        lines = [(2 * (j < k) - 1) * np.append(unit[j, :2], row[1:]) for row, k in rows for j in {k - 1, k} & {0, 1}]
    separated = linprog(-np.sum(lines, axis=0), -np.array(lines), np.zeros(len(lines)), bounds=(-1, 1)).fun < -1e-7
    with pytest.raises(mk.FitError, match="separate") if separated else nullcontext():
        getattr(mk, family)("y ~ a + b", {"y": y, "a": x[:, 1], "b": x[:, 2]})
