"""From scikit-learn's X, y and sample_weight to a formula and a table."""

import re
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags, assert_all_finite
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import (
    _check_sample_weight,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.data.frames import as_frame
from modelkit.formulas.tokens import as_code

RESPONSE, WEIGHTS = "(y)", "(sample_weight)"


class InvalidInput(DataError, ValueError):
    """scikit-learn's tools expect a `ValueError`."""


class FormulaEstimator(BaseEstimator):
    """Calls one of modelkit's functions. Parameters left at None keep that function's defaults."""

    terms: str

    def _names(self) -> list[str]:
        return list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)]))

    def _table(self, X: Any, *, reset: bool = False) -> pd.DataFrame:
        """A table keeps its column types; an array must hold numbers."""
        if not reset:
            check_is_fitted(self)
        if hasattr(X, "columns"):
            frame = as_frame(validate_data(self, X, reset=reset, skip_check_array=True))
        else:
            frame = pd.DataFrame(validate_data(self, X, reset=reset, ensure_all_finite="allow-nan"))
        return frame.set_axis(self._names(), axis=1)

    def _call(self, function: Callable[..., Any], X: Any, y: Any, sample_weight: Any, **options: Any) -> Any:
        """Rows of X and y are paired by position, as everywhere in scikit-learn."""
        if not isinstance(self.terms, str) or "~" in re.sub(r"`[^`]*`|'[^']*'|\"[^\"]*\"", "", self.terms):
            raise InvalidInput(
                f'terms= is only the right-hand side of a formula, such as "age + income", but is {self.terms!r}. '
                "The response is the y that fit is given."
            )
        frame = self._table(X, reset=True)
        if y is None:
            raise InvalidInput(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_consistent_length(frame, y)
        added = {RESPONSE: y}
        options |= {name: value for name, value in self.get_params().items() if value is not None}
        if sample_weight is not None:
            added[WEIGHTS], options["weights"] = _check_sample_weight(sample_weight, frame), WEIGHTS
        options = self._event(y if sample_weight is None else y[added[WEIGHTS] != 0]) | options
        try:
            return function(f"{as_code(RESPONSE)} ~ {options.pop('terms')}", frame.assign(**added), **options)
        except DataError as error:
            # scikit-learn's checks look for these words.
            raise InvalidInput(f"{error} X has 1 sample." if len(frame) == 1 else str(error)) from error

    @abstractmethod
    def _event(self, y: Array) -> dict[str, Any]:
        """The `event=` to use unless the user gave one: by scikit-learn's convention, the greater label."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


class BinaryEstimator(FormulaEstimator):
    """For a two-valued y."""

    def _event(self, y: Array) -> dict[str, Any]:
        if (kind := type_of_target(y, input_name="y", raise_unknown=True)) != "binary":
            raise InvalidInput(f"Only binary classification is supported. The type of the target is {kind}.")
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InvalidInput("y has only one class in the rows that count; two are needed.")
        self._event_known = self.get_params()["event"] is not None or self.classes_.tolist() in ([0, 1], [-1, 1])
        return {"event": self.classes_[1]}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
