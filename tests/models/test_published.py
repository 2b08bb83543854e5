"""Answers printed in textbooks and manuals, and NIST's certified ones."""

import numpy as np
import pandas as pd
import pytest

import modelkit as mk
from tests.support import as_printed, published


def table(**columns):
    return pd.DataFrame({name: np.array(values.split(), dtype=float) for name, values in columns.items()})


def printed(*values):
    return [as_printed(value) for value in values]


def test_repair_cost():
    fit = mk.ols("y ~ x", table(x="18 6 30 48 6 36 18 18 30 36", y="25 17 48 58 23 40 30 39 40 60"))
    assert fit.coefficients.tolist() == printed(14.5714, 0.9524)
    predicted = fit.predict({"x": [60, 48, 5]}, interval="prediction")
    assert predicted["estimate"][0] == as_printed(71.714)
    assert predicted["extrapolation"].tolist() == [True, False, True]


def test_dealer_sales():
    data = table(
        y="2.0 1.3 2.4 1.5 0.6 2.0 1.0 2.0 1.3 0.9",
        x1="3.0 1.1 3.5 2.5 0.6 2.8 1.3 3.3 2.0 1.0",
        x2="3.2 3.0 3.6 2.6 1.9 3.5 2.1 3.4 2.8 2.3",
    )
    assert mk.ols("y ~ x1 + x2", data).coefficients.tolist() == printed(-0.4503, 0.3067, 0.4589)


def test_food_spending():
    data = table(
        y="36.2 39.0 81.7 39.0 68.3 106.3 123.9 114.8 97.0 100.2",
        x1="206.2 218.6 264.6 330.5 334.7 365.6 379.3 456.4 502.7 531.0",
        x2="1 4 4 2 3 4 5 6 3 7",
        x3="32 39 41 33 37 31 35 29 27 36",
    )
    assert mk.ols("y ~ .", data).coefficients.tolist() == printed(88.7125, 0.0517, "11.9010", "-2.1480")


def test_reservations():
    data = table(x="11 19 23 26 29 30 38 39 46 49", y="29 33 51 40 49 50 69 70 64 89")
    intercept, slope = mk.ols("y ~ x", data).tidy()[["estimate", "std_error", "statistic", "p_value"]].values.tolist()
    assert intercept == printed(9.736154, 6.62064516, 1.471, 0.1796)
    assert slope[:3] == printed(1.440769, 0.20044164, 7.188)


def test_fitness_from_the_bundled_copy():
    fit = mk.ols("OXYGEN ~ .", mk.datasets.load("fitness"))
    assert fit.r_squared == as_printed(0.8487)
    assert set(fit.tidy()[1:].query("p_value < 0.05")["term"]) == {"RUNTIME", "AGE", "RUNPULSE", "MAXPULSE"}


@pytest.mark.parametrize(("name", "file"), [("housing", "boston.csv"), ("fitness", "fitness.csv")])
def test_bundled_data_equals_the_reference(reference_data, name, file):
    def in_order(frame):
        return frame.sort_values(list(frame.columns), ignore_index=True)

    reference = pd.read_csv(reference_data / file)
    pd.testing.assert_frame_equal(in_order(mk.datasets.load(name)), in_order(reference), check_dtype=False)
    assert set(mk.datasets.variables(name)["variable"]) == set(reference)


def check_parameters(fit, parameters):
    ours = fit.tidy().set_index("term")
    assert set(ours.index) == set(parameters)
    for term, theirs in parameters.items():
        assert ours.loc[term, ["estimate", "std_error"]].tolist() == printed(theirs["estimate"], theirs["std_error"])


def test_boston(reference_data, housing):
    answers = published(reference_data, "boston")
    full, chosen = mk.ols("MEDV ~ .", housing), mk.ols("MEDV ~ . - INDUS - AGE", housing)
    for fit, theirs in [(full, answers["full_model"]), (chosen, answers["selected_model"])]:
        ours = fit.glance().loc[0, ["sigma", "df_resid", "r_squared", "adj_r_squared", "statistic"]].tolist()
        assert ours == printed(*map(theirs.get, ["residual_se", "df_resid", "r_squared", "adj_r_squared", "f"]))
    check_parameters(chosen, answers["selected_model"]["parameters"])
    vif = mk.diagnose(full).vif.set_index("term")["vif"].to_dict()
    assert vif == {term: as_printed(value) for term, value in answers["full_model"]["vif"].items()}


@pytest.mark.parametrize(
    ("formula", "model", "anova"),
    [("OXYGEN ~ .", "full_model", "full_model_anova"), ("OXYGEN ~ . - RSTPULSE", *["five_variable_model"] * 2)],
)
def test_fitness_as_sas_prints_it(reference_data, formula, model, anova):
    answers, fit = published(reference_data, "fitness_sas_reg"), mk.ols(formula, mk.datasets.load("fitness"))
    check_parameters(fit, answers[model]["parameters"])
    for row in fit.anova()[:-1].itertuples():
        theirs = answers[model]["parameters"][row.term]
        assert [row.sum_sq, row.statistic] == printed(theirs["type2_ss"], theirs["f"])
        assert row.p_value < 0.0001 if theirs["p"] == "<.0001" else row.p_value == as_printed(theirs["p"])
    explained, error, _ = fit.anova(type="overall").itertuples()
    ours = [explained.sum_sq, explained.mean_sq, explained.statistic, error.df, error.sum_sq, error.mean_sq]
    assert ours == printed(*map(answers[anova].get, ["ss_model", "ms_model", "f", "df_error", "ss_error", "ms_error"]))


def test_remission(reference_data):
    theirs = published(reference_data, "remission")["cell_li_temp_model"]
    ours = mk.logit("remiss ~ cell + li + temp", pd.read_csv(reference_data / "remission.csv")).tidy().set_index("term")
    for column in ("estimate", "std_error"):
        assert ours[column].to_dict() == pytest.approx(theirs[column], rel=1e-6)


def test_sas_logistic_listing(reference_data):
    answers = published(reference_data, "remission_garbled_sas_logistic")
    fit, last = (
        mk.logit("remiss ~ cell + li", pd.read_csv(reference_data / "remission_garbled.csv")),
        answers["steps"][-1],
    )
    ours = fit.glance().loc[0, ["aic", "bic", "deviance", "statistic"]].tolist()
    assert ours == printed(
        last["aic"], last["sc"], last["minus2logl"], last["global_tests"]["Likelihood Ratio"]["chi2"]
    )
    ratio = fit.tidy().set_index("term").loc["li", ["odds_ratio", "odds_ratio_low", "odds_ratio_high"]]
    assert ratio.tolist() == printed(*last["odds_ratios"]["li"].values())
    assert mk.validate(fit).glance()["auc"][0] == as_printed(last["association"]["c"])

    checked, theirs = mk.diagnose(fit), answers["hosmer_lemeshow"]
    groups = checked.hosmer_lemeshow[["count", "events", "expected"]].values.tolist()
    assert groups == [printed(g["total"], g["observed_1"], g["expected_1"]) for g in theirs["groups"]]
    test = checked.tidy().set_index("test").loc["Hosmer-Lemeshow", ["statistic", "df", "p_value"]]
    assert test.tolist() == printed(theirs["chi2"], theirs["df"], theirs["p"])


BEST_PEER_DIGITS = {
    **{"Norris": 13.0, "Pontius": 12.0, "Filip": 0, "Longley": 13.1, "NoInt1": 0, "NoInt2": 0},
    **{"Wampler1": 9.2, "Wampler2": 13.2, "Wampler3": 9.4, "Wampler4": 7.8, "Wampler5": 5.8},
}


@pytest.mark.parametrize("name", BEST_PEER_DIGITS)
def test_nist_certified_values(reference_data, name):
    certified = published(reference_data, "nist_linear")["datasets"][name]
    fit = mk.ols(certified["formula"], pd.read_csv(reference_data / certified["file"]))
    digits = max(7, BEST_PEER_DIGITS[name] - 0.5)
    np.testing.assert_allclose(fit.coefficients, certified["estimate"], rtol=10**-digits)
    np.testing.assert_allclose(fit.tidy()["std_error"], certified["std_error"], rtol=1e-6, atol=1e-9 * fit._model.exact)
    assert fit.r_squared == pytest.approx(certified["r_squared"], rel=1e-9)
