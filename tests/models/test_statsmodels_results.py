"""`fit.statsmodels` rests on undocumented attributes, so it is held against statsmodels' own fit."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelkit as mk

TERMS = "C(RAD) + RM + LSTAT + RM:LSTAT"


def same(ours, theirs, *names):
    for name in names:
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-10, err_msg=name)


def same_inference(ours, theirs, new):
    assert list(ours.params.index) == list(theirs.params.index)
    same(ours, theirs, "params", "bse", "pvalues", "llf", "aic", "df_model", "df_resid", "fittedvalues")
    same(ours.t_test("RM + 2 * LSTAT = 1"), theirs.t_test("RM + 2 * LSTAT = 1"), "effect", "sd", "pvalue")
    same(*(fit.wald_test("RM = 0, LSTAT = 0", scalar=True) for fit in (ours, theirs)), "statistic", "pvalue")
    np.testing.assert_allclose(ours.predict(new), theirs.predict(new), rtol=1e-6)
    np.testing.assert_allclose(*(fit.get_prediction(new).summary_frame() for fit in (ours, theirs)), rtol=1e-6)
    assert str(ours.summary().tables[1]) == str(theirs.summary().tables[1])


@pytest.mark.parametrize("weights", [None, "DIS"])
@pytest.mark.parametrize("cov", ["classical", "HC1", "HC3", "cluster"])
def test_linear(housing, weights, cov):
    formula = f"MEDV ~ {TERMS}"
    model = smf.ols(formula, housing) if weights is None else smf.wls(formula, housing, weights=housing[weights])
    groups = {"groups": housing["TAX"]} if cov == "cluster" else None
    theirs = model.fit(cov_type="nonrobust" if cov == "classical" else cov, cov_kwds=groups, use_t=True)
    fit = mk.ols(formula, housing, weights=weights, cov=cov, cluster=groups and "TAX")
    same_inference(fit.statsmodels, theirs, housing[:5].iloc[:, ::-1])
    same(fit.statsmodels, theirs, "rsquared", "fvalue", "resid", "HC2_se", "condition_number", "bic")
    np.testing.assert_allclose(fit.tidy()["p_value"], theirs.pvalues, rtol=1e-6)
    np.testing.assert_allclose(
        fit.glance().loc[0, ["statistic", "p_value"]], [theirs.fvalue, theirs.f_pvalue], rtol=1e-6
    )


def test_influence_and_anova(housing):
    ours, theirs = mk.ols(f"MEDV ~ {TERMS}", housing).statsmodels, smf.ols(f"MEDV ~ {TERMS}", housing).fit()
    assert isinstance(ours, type(theirs))
    same(ours.get_influence(), theirs.get_influence(), "hat_matrix_diag", "cooks_distance")
    for kind in (1, 2):
        np.testing.assert_allclose(*(sm.stats.anova_lm(fit, typ=kind) for fit in (ours, theirs)), rtol=1e-6)
    np.testing.assert_allclose(*(fit.wald_test_terms(scalar=True).table for fit in (ours, theirs)), rtol=1e-6)


@pytest.fixture
def dear(housing):
    return housing.assign(dear=(housing["MEDV"] > 22).astype(int))


@pytest.mark.parametrize("cov", ["classical", "HC0", "cluster"])
def test_logit(dear, cov):
    groups = {"cov_kwds": {"groups": dear["TAX"]}} if cov == "cluster" else {}
    theirs = smf.logit(f"dear ~ {TERMS}", dear).fit(disp=0, cov_type=cov.replace("classical", "nonrobust"), **groups)
    ours = mk.logit(f"dear ~ {TERMS}", dear, cov=cov, cluster="TAX" if groups else None).statsmodels
    assert isinstance(ours, type(theirs))
    same_inference(ours, theirs, dear[:5])
    same(ours, theirs, "prsquared", "llr", "bic")
    same(ours.get_margeff(), theirs.get_margeff(), "margeff", "margeff_se")


def test_weighted_logit(dear):
    model = smf.glm(f"dear ~ {TERMS}", dear, family=sm.families.Binomial(), freq_weights=dear["RAD"])
    ours, theirs = mk.logit(f"dear ~ {TERMS}", dear, weights="RAD").statsmodels, model.fit(tol=1e-13)
    same_inference(ours, theirs, dear[:5])
    same(ours, theirs, "deviance", "null_deviance", "pearson_chi2")


def test_average_marginal_effects(dear):
    dear["river"] = dear["CHAS"].map({0: "no", 1: "yes"})
    ours = mk.logit("dear ~ river + RM + LSTAT", dear).marginal_effects()
    theirs = smf.logit("dear ~ river + RM + LSTAT", dear).fit(disp=0).get_margeff(dummy=True)
    assert ours["term"].tolist() == ["river[T.yes]", "RM", "LSTAT"]
    np.testing.assert_allclose(ours[["estimate", "std_error"]].T, [theirs.margeff, theirs.margeff_se], rtol=1e-6)


def test_marginal_effects_run_through_every_term(dear):
    formula = "dear ~ RM * C(CHAS) + I(RM**2) + np.log(LSTAT)"
    ours, theirs = mk.logit(formula, dear).marginal_effects(), smf.logit(formula, dear).fit(disp=0)

    def change(params, before, after):
        columns = [theirs._transform_predict_exog(dear.assign(**side))[0] for side in (before, after)]
        return np.mean(theirs.model.predict(params, columns[1]) - theirs.model.predict(params, columns[0]))

    def effects(params):
        slopes = [change(params, {x: dear[x] - 1e-4}, {x: dear[x] + 1e-4}) / 2e-4 for x in ("RM", "LSTAT")]
        return np.array([slopes[0], change(params, {"CHAS": 0}, {"CHAS": 1}), slopes[1]])

    gradient = sm.tools.numdiff.approx_fprime(theirs.params.to_numpy(), effects, 1e-5, centered=True)
    np.testing.assert_allclose(ours["estimate"], effects(theirs.params.to_numpy()), rtol=1e-6)
    np.testing.assert_allclose(
        ours["std_error"], np.sqrt(np.diag(gradient @ theirs.cov_params() @ gradient.T)), rtol=1e-4
    )


def test_aliased_columns_are_left_out(housing):
    results = mk.ols("MEDV ~ RM + I(2 * RM) + LSTAT", housing).statsmodels
    same(results, smf.ols("MEDV ~ RM + LSTAT", housing).fit(), "params", "bse", "df_resid")


@pytest.mark.parametrize("factor", ["C(RAD)", "C(RAD, Sum)"])
def test_pairs_of_levels(housing, factor):
    formula = f"MEDV ~ {factor} + RM"
    ours, theirs = mk.ols(formula, housing).statsmodels, smf.ols(formula, housing).fit()
    np.testing.assert_allclose(*(fit.t_test_pairwise(factor).result_frame.astype(float) for fit in (ours, theirs)))


def test_a_fit_can_be_pickled_after_its_statsmodels_was_used(housing):
    fit = mk.ols("MEDV ~ C(RAD) + RM", housing)
    table = sm.stats.anova_lm(fit.statsmodels, typ=2)
    assert sm.stats.anova_lm(pickle.loads(pickle.dumps(fit)).statsmodels, typ=2).equals(table)


def test_a_distribution_reads_columns_by_name(dear):
    fit, new = mk.logit("dear ~ RM + LSTAT", dear), dear[["LSTAT", "CRIM", "RM"]][:5]
    np.testing.assert_allclose(fit.statsmodels.get_distribution(new).mean(), fit.predict(new))


FAMILIES = sm.families
LOG = FAMILIES.links.Log()
GLMS = {
    "poisson": ("count", {}, FAMILIES.Poisson()),
    "quasipoisson": ("count", {}, FAMILIES.Poisson()),
    "negative_binomial": ("count", {}, None),
    "gamma": ("MEDV", {}, FAMILIES.Gamma(LOG)),
    "inverse_gaussian": ("MEDV", {}, FAMILIES.InverseGaussian(LOG)),
    "gaussian": ("MEDV", {"link": "log"}, FAMILIES.Gaussian(LOG)),
    "tweedie": ("count", {"power": 1.5}, FAMILIES.Tweedie(var_power=1.5)),
    "quasibinomial": ("share", {"link": "probit"}, FAMILIES.Binomial(FAMILIES.links.Probit())),
}


@pytest.fixture
def counted(dear):
    random = np.random.default_rng(0)
    years, trials = random.uniform(0.5, 2, len(dear)), random.integers(1, 9, len(dear))
    count = random.negative_binomial(3, 3 / (3 + years * dear["MEDV"] / 8))
    share = dear["MEDV"] / 60
    return dear.assign(
        years=years, o=np.log(years), count=count, share=share, trials=trials, events=random.binomial(trials, share)
    )


def same_glm(fit, theirs, new, **offset):
    """`offset` is what statsmodels must be told of the new rows, and modelkit reads from them."""
    ours = fit.statsmodels
    assert isinstance(ours, type(theirs))
    same(ours, theirs, "params", "bse", "pvalues", "llf", "aic", "df_model", "df_resid", "fittedvalues")
    same(ours, theirs, "scale", "deviance", "null_deviance", "pearson_chi2", "resid_deviance")
    same(ours.t_test("RM + 2 * LSTAT = 1"), theirs.t_test("RM + 2 * LSTAT = 1"), "effect", "sd", "pvalue")
    observed = theirs.model.hessian_factor(theirs.params).min() >= 0
    same(ours.get_influence(), theirs.get_influence(observed), "hat_matrix_diag", "cooks_distance")
    expected = theirs.get_prediction(new, **offset).summary_frame()
    for told in ({}, offset):
        np.testing.assert_allclose(ours.get_prediction(new, **told).summary_frame(), expected, rtol=1e-6)
        np.testing.assert_allclose(ours.predict(new, **told), fit.predict(new), rtol=1e-9)
    np.testing.assert_allclose(ours.predict(), theirs.predict(), rtol=1e-6)
    np.testing.assert_allclose(ours.pvalues, fit.tidy()["p_value"], rtol=1e-6)
    assert str(ours.summary().tables[1]) == str(theirs.summary().tables[1])


def fitted_closely(model, fit, **options):
    """statsmodels stops silently at `maxiter`, and its scoring takes 167 steps for one inverse Gaussian here."""
    free = fit.family.estimates_dispersion
    results = model.fit(
        maxiter=500, tol=1e-11, tol_criterion="params", scale="X2" if free else None, use_t=free, **options
    )
    assert results.converged
    return results


@pytest.mark.parametrize("name", GLMS)
@pytest.mark.parametrize("extra", [None, "weights", "frequencies", "offset"])
def test_every_glm(counted, name, extra):
    response, options, family = GLMS[name]
    column = "o" if extra == "offset" else "trials"
    fit = mk.glm(f"{response} ~ {TERMS}", counted, family=name, **options, **({extra: column} if extra else {}))
    keyword = {"weights": "var_weights", "frequencies": "freq_weights", "offset": "offset"}.get(extra)
    family = family or FAMILIES.NegativeBinomial(alpha=fit.family.alpha)
    model = smf.glm(
        fit.response + f" ~ {TERMS}", counted, family=family, **({keyword: counted[column]} if extra else {})
    )
    offset = {"offset": counted["o"][:5]} if extra == "offset" else {}
    same_glm(fit, fitted_closely(model, fit), counted[:5], **offset)


@pytest.mark.parametrize("cov", ["classical", "HC0", "cluster"])
def test_exposure_and_robust_errors(counted, cov):
    formula, groups = f"count ~ {TERMS}", {"groups": counted["TAX"]} if cov == "cluster" else None
    fit = mk.glm(formula, counted, family="poisson", exposure="years", cov=cov, cluster=groups and "TAX")
    model = smf.glm(formula, counted, family=FAMILIES.Poisson(), exposure=counted["years"])
    theirs = fitted_closely(model, fit, cov_type=cov.replace("classical", "nonrobust"), cov_kwds=groups)
    same_glm(fit, theirs, counted[:5], exposure=counted["years"][:5])
    per_year = fit.statsmodels.predict(counted[["RAD", "RM", "LSTAT"]][:5], exposure=1)
    np.testing.assert_allclose(per_year, theirs.predict(counted[:5]), rtol=1e-6)
    np.testing.assert_allclose(fit.statsmodels.get_distribution(counted[:5]).mean(), fit.predict(counted[:5]))


def test_trials(counted):
    fit = mk.logit(f"events ~ {TERMS}", counted, trials="trials")
    model = smf.glm(f"events + I(trials - events) ~ {TERMS}", counted, family=FAMILIES.Binomial())
    same_glm(fit, fitted_closely(model, fit), counted[:5])


def test_least_squares_and_logits_with_offsets(counted):
    fit, new = mk.ols(f"MEDV ~ {TERMS}", counted, offset="o", weights="DIS"), counted[:5]
    model = smf.glm(f"MEDV ~ {TERMS}", counted, offset=counted["o"], var_weights=counted["DIS"])
    same_glm(fit, fitted_closely(model, fit), new, offset=new["o"])
    fit = mk.logit(f"dear ~ {TERMS}", counted, offset="o")
    ours, theirs = fit.statsmodels, smf.logit(f"dear ~ {TERMS}", counted, offset=counted["o"]).fit(disp=0)
    same(ours, theirs, "params", "bse", "llf", "llnull")
    np.testing.assert_allclose(ours.predict(new), fit.predict(new))
    np.testing.assert_allclose(ours.get_prediction(new).se, theirs.get_prediction(new, offset=new["o"]).se, rtol=1e-6)


def test_a_glms_leverage_on_a_cubic_in_calendar_years(counted):
    data = counted.assign(t=2000 + counted["RM"])
    with pytest.warns(mk.ModelkitWarning, match="nearly collinear"):
        ours = mk.glm("count ~ t + I(t**2) + I(t**3)", data, family="poisson").statsmodels
    theirs = smf.glm("count ~ RM + I(RM**2) + I(RM**3)", data, family=FAMILIES.Poisson()).fit()
    np.testing.assert_allclose(ours.get_influence().hat_matrix_diag, theirs.get_hat_matrix_diag(), rtol=1e-3)
    same(ours, theirs, "df_resid", "df_model")
