"""A fit's predictions as the user gets them: labelled, with limits, or beside the data."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from modelkit.core.options import require_choice, require_share
from modelkit.data.batches import needs_memory
from modelkit.data.frames import ColumnNames, Data, as_frame, with_columns
from modelkit.data.sources.engines import as_source
from modelkit.data.sources.source import Source

if TYPE_CHECKING:
    from modelkit.models.fit import Fit


def predictions(fit: "Fit", data: Data, interval: str | None, level: float, unseen: str) -> Any:
    require_choice("unseen", unseen, ("error", "missing"))
    require_choice("interval", interval, (None, *fit.intervals))
    require_share("level", level, example=0.95)
    if interval is None and (source := as_source(data)) is not None:
        return _in_engine(fit, source)
    frame = _frame(fit, data)
    linear = fit.predictor.on_frame(frame, strict=data is not None, errors=interval is not None, unseen=unseen)
    estimate = fit.from_linear(linear.values)
    if interval is None:
        return fit.label_predictions(estimate, frame.index)
    if interval == "prediction":
        linear = linear._replace(variances=linear.variances + fit.noise_variance(frame))
    lower, upper = fit.confidence_limits(linear, level)
    return fit.label_limits({"estimate": estimate, "lower": lower, "upper": upper}, linear.extrapolation, frame.index)


def augmented(fit: "Fit", data: Data, unseen: str) -> pd.DataFrame:
    frame = _frame(fit, data)
    added = {"prediction": fit.predict(None if data is None else frame, unseen=unseen).to_numpy()}
    columns = ColumnNames(frame.columns)
    if all(columns.matches(name) for name in fit.design.formula.response.columns):
        added["residual"] = fit.observed(frame) - added["prediction"]
    return with_columns(frame, added)


def _frame(fit: "Fit", data: Data) -> pd.DataFrame:
    return fit.problem.sample.frame if data is None else as_frame(data)


def _in_engine(fit: "Fit", source: Source) -> Any:
    """The engine's own table, with a `prediction` column."""
    from modelkit.sql import fit_columns, scored_in

    if fit.family.link.sql is None:
        raise needs_memory()
    inputs = [fit.design.variables[name] for name in fit.design.formula.inputs]
    return scored_in(source, inputs, lambda writer: fit_columns(fit, writer))
