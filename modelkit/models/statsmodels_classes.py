"""A multinomial or ordinal fit as a real statsmodels results object. Nothing is fitted again."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.discrete.discrete_model import MNLogit, MultinomialResults, MultinomialResultsWrapper
from statsmodels.miscmodels.ordinal_model import OrderedModel, OrderedResults, OrderedResultsWrapper

from modelkit.core.arrays import Array
from modelkit.core.errors import ModelkitError
from modelkit.models.class_fit import ClassFit
from modelkit.models.families.multinomial import MultinomialFit
from modelkit.models.statsmodels_results import ReadsTables, exog_of, solution_of

MOST_REPEATED_CELLS = 5e7


class _NamesClasses(ReadsTables):
    """statsmodels would number the columns of probabilities, in an order of its own."""

    classes: list[Any]

    def predict(self, exog: Any = None, *args: Any, **options: Any) -> Any:
        found = super().predict(exog, *args, **options)
        named = isinstance(found, pd.DataFrame) and found.shape[1] == len(self.classes)
        return found.set_axis(self.classes, axis=1) if named else found


class _MultinomialResults(_NamesClasses, MultinomialResults): ...


class _OrderedResults(_NamesClasses, OrderedResults): ...


def classes_as_statsmodels(fit: ClassFit) -> Any:
    """MNLogit results, with the reference class first, or OrderedModel results, with their own kind of thresholds."""
    rows = _repeated_rows(fit)
    exog, codes = exog_of(fit).iloc[rows], fit.y[rows].astype(np.intp)
    classes = pd.Categorical.from_codes(codes, pd.Index(fit.classes), ordered=True)
    endog = pd.Series(classes, index=exog.index, name=fit.response)
    build = _multinomial if isinstance(fit, MultinomialFit) else _ordinal
    results, wrapper = build(fit, endog, exog, fit.estimates[fit.estimated], fit.cov().to_numpy())
    results.design = fit.design
    if fit.covariance.robust:
        results.cov_type, results.cov_kwds = fit.covariance.kind, {"description": fit.covariance.notes()[0]}
    return wrapper(results)


def _repeated_rows(fit: ClassFit) -> Array | slice:
    """statsmodels has no weights for these models, so frequencies are spelled out."""
    weights = fit.problem.sample.weights
    if weights is None:
        return slice(None)
    if fit.weight_kind == "sampling" or (weights % 1).any() or fit.n * fit.basis.rank > MOST_REPEATED_CELLS:
        raise ModelkitError(
            f"statsmodels has no weights for this model, and those in {fit.weights} are not whole frequencies that "
            "are few enough to spell out as rows. Use fit.tidy(), fit.cov() and fit.anova()."
        )
    return np.repeat(np.arange(len(weights)), weights.astype(np.intp))


def _multinomial(fit: Any, endog: pd.Series, exog: pd.DataFrame, estimates: Array, covariance: Array) -> Any:
    model = MNLogit(endog.cat.reorder_categories([fit.reference, *fit.compared]), exog, check_rank=False)
    model.df_model, model.df_resid = float(fit.df_model), float(fit.df_resid)
    solution = solution_of(model, estimates, covariance)
    solution.params = estimates.reshape(exog.shape[1], -1, order="F")
    results = _MultinomialResults(model, solution)
    results.kept, results.classes = fit.basis.kept, [fit.reference, *fit.compared]
    return results, MultinomialResultsWrapper


def _ordinal(fit: Any, endog: pd.Series, exog: pd.DataFrame, estimates: Array, covariance: Array) -> Any:
    count, slopes = fit.logits.count, exog.shape[1] - 1
    if not slopes:
        raise ModelkitError("statsmodels' OrderedModel needs an input, and this model has only thresholds.")
    model = OrderedModel(endog, exog.iloc[:, 1:], distr="logit", hasconst=False)
    # It holds the slopes, then the first threshold, and then the logarithm of each gap.
    gaps, jacobian = np.diff(estimates[:count]), np.eye(len(estimates))
    jacobian[1:count] = np.diff(jacobian[:count], axis=0) / gaps[:, None]
    jacobian = np.roll(jacobian, slopes, axis=0)
    own = np.concatenate([estimates[count:], estimates[:1], np.log(gaps)])
    results = _OrderedResults(model, solution_of(model, own, jacobian @ covariance @ jacobian.T))
    results.hasconst, results.kept, results.classes = 0, fit.basis.kept[1:], fit.classes
    return results, OrderedResultsWrapper
