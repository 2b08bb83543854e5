"""modelkit's binning, scorecards and selection as scikit-learn estimators."""

from modelkit.core.errors import require_extra

require_extra("sklearn", "sklearn")

from modelkit.sklearn.estimators import FormulaSelector, ScorecardClassifier, WOETransformer  # noqa: E402

__all__ = ["FormulaSelector", "ScorecardClassifier", "WOETransformer"]
