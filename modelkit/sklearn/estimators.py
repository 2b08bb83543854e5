"""The three estimators. Each parameter is the option of the same name of the function that it wraps."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

import modelkit as mk
from modelkit.core.arrays import Array
from modelkit.core.errors import warn
from modelkit.core.wording import quoted_listing
from modelkit.data.columns import plain_level
from modelkit.models.families.registry import family_named
from modelkit.scorecards.build import EmptyCard
from modelkit.sklearn.base import BinaryEstimator, FormulaEstimator, InvalidInput


class UnknownEvent(InvalidInput, AttributeError):
    """`hasattr` and scikit-learn's display of an estimator expect an `AttributeError`."""


@dataclass(repr=False, eq=False)
class _Binning(BinaryEstimator):
    terms: str = "."
    event: Any = None
    special: Any = None
    trend: Any = None
    max_bins: Any = None
    min_share: Any = None
    min_events: Any = None
    smoothing: float | None = None

    def _require_known_event(self) -> None:
        """Predictions are right whichever label is the event, but points and bad rates would be reversed."""
        check_is_fitted(self)
        if not self._event_known:
            raise UnknownEvent(
                f"y has the labels {quoted_listing(map(plain_level, self.classes_))}, which do not say which is the "
                f"bad outcome. Pass it to {type(self).__name__} as event=, and fit again."
            )


class WOETransformer(TransformerMixin, _Binning):
    """`woe_bins` as a transformer to columns of weight of evidence. The bins are `bins_`.

    The parameters after `terms` are the options of `woe_bins`, and None keeps its default.

    Args:
        terms: The right-hand side of the formula. The columns of an array are x0, x1 and so on.
        event: The bad outcome. Unless y is 0/1 or boolean, the fitted result needs it.
        special: Codes that get separate bins.
        trend: The shape that the event rate must take.
        max_bins: The most bins of a variable.
        min_share: The least share of the rows in a bin.
        min_events: The fewest events in a bin.
        smoothing: How strongly a bin's rate is drawn towards the overall one.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self._bins = self._call(mk.woe_bins, X, y, sample_weight)
        return self

    @property
    def bins_(self) -> "mk.Bins":
        """The fitted bins."""
        self._require_known_event()
        return self._bins

    def transform(self, X: Any) -> Array:
        frame = self._table(X)
        return self._bins.transform(frame).to_numpy()

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        given = dict(zip(self._names(), _check_feature_names_in(self, input_features), strict=True))
        return np.array([given[name] for name in self._bins.variables], dtype=object)


@dataclass(repr=False, eq=False)
class ScorecardClassifier(ClassifierMixin, _Binning):
    """`scorecard` as a classifier. The card, with its points and reasons, is `card_`.

    The parameters after `terms` are the options of `scorecard`, and None keeps its default.

    Args:
        terms: The right-hand side of the formula. The columns of an array are x0, x1 and so on.
        event: The bad outcome. Unless y is 0/1 or boolean, the fitted result needs it.
        special: Codes that get separate bins.
        trend: The shape that the event rate must take.
        max_bins: The most bins of a variable.
        min_share: The least share of the rows in a bin.
        min_events: The fewest events in a bin.
        smoothing: How strongly a bin's rate is drawn towards the overall one.
        method: How the card is fitted.
        criterion: What its variables are chosen by.
        keep: Variables that the card must have.
        max_terms: The most variables on the card.
        scaling: How log-odds become points.
        unseen: What to do with a value that no bin holds.
    """

    method: str | None = None
    criterion: str | None = None
    keep: Any = None
    max_terms: int | None = None
    scaling: Any = None
    unseen: str | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        try:
            self._card = self._call(mk.scorecard, X, y, sample_weight)
        except EmptyCard as error:
            # One fold or grid point without a useful variable must not end a whole search.
            warn(f"{error} The classifier gives every row the same probability.")
            self._card = None
        weights = None if sample_weight is None else np.asarray(sample_weight)
        self.class_prior_ = np.average(np.ravel(np.asarray(y))[:, None] == self.classes_, axis=0, weights=weights)
        return self

    @property
    def card_(self) -> "mk.Scorecard | None":
        """The fitted card; None if no variable earned a place."""
        self._require_known_event()
        return self._card

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        frame = self._table(X)
        if self._card is None:
            return np.tile(self.class_prior_, (len(frame), 1))
        bad = self._card.predict(frame).to_numpy()
        is_event = [plain_level(label) == self._card.bins._target.outcomes.event for label in self.classes_]
        return np.where(is_event, bad[:, None], 1 - bad[:, None])

    def predict(self, X: Any) -> Array:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@dataclass(repr=False, eq=False)
class FormulaSelector(SelectorMixin, FormulaEstimator):
    """`select` as a transformer that keeps the columns that the chosen terms use. The search is `selection_`.

    The parameters after `terms` are the options of `select`, and None keeps its default.

    Args:
        terms: The right-hand side of the formula. The columns of an array are x0, x1 and so on.
        method: "forward", "backward", "stepwise" or "subsets".
        criterion: "aic", "aicc", "bic", "p", or for OLS "adj_r2" or "cp".
        keep: Terms that every model has.
        max_terms: The most terms that a model may have.
        p_enter: With criterion="p", a term enters at or below this.
        p_stay: With criterion="p", a term leaves above this.
        model: "ols", "logit", "multinomial" or "ordinal". By default, the one that `fit` would choose.
        time_limit: Seconds after which to take the best model so far.
    """

    terms: str = "."
    method: str | None = None
    criterion: str | None = None
    keep: Any = None
    max_terms: int | None = None
    p_enter: float | None = None
    p_stay: float | None = None
    model: str | None = None
    time_limit: float | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        self.selection_ = self._call(mk.select, X, y, sample_weight, progress=False)
        return self

    def _event(self, y: Array) -> dict[str, Any]:
        labels = np.unique(y)
        binary = len(labels) == 2 and (self.model is None or family_named(self.model).kind == "binary")
        return {"event": labels[1]} if binary else {}

    def _get_support_mask(self) -> Array:
        check_is_fitted(self)
        return np.isin(self._names(), self.selection_.best._model.design.formula.inputs)
