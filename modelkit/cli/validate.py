"""`modelkit validate` and `modelkit monitor`."""

import math
from typing import Annotated, Any

import modelkit as mk
from modelkit.cli.app import command
from modelkit.cli.options import Format, Gain, Loss, Oversampled, ReportPath, given, option
from modelkit.cli.output import save_report, say, show
from modelkit.cli.source import InputFile, applies_model

Bands = Annotated[int | None, option("N", "How many bands of equal size the scores are cut into.")]


@command
@applies_model
def validate(
    model: Any,
    source: InputFile,
    by: Annotated[str | None, option("COLUMN", "For a card or a logit, a column of segments.")] = None,
    cutoff: Annotated[
        float | None, option("NUMBER", "A card's score to approve from, or a logit's probability.")
    ] = None,
    bands: Bands = None,
    gain: Gain = None,
    loss: Loss = None,
    approval_rate: Annotated[float | None, option("SHARE", "Find the cut-off that approves this share.")] = None,
    bad_rate: Annotated[float | None, option("SHARE", "Find the cut-off that keeps to this bad rate.")] = None,
    oversampled: Oversampled = None,
    report: ReportPath = None,
    format: Format = "text",
) -> None:
    """Measure a saved model on rows with outcomes. For a card, the report is the model document.

    Examples:
        modelkit validate card.json holdout.csv --by region --report card.html
        modelkit validate card.json holdout.csv --gain 1 --loss 5
    """
    data, is_card, chosen = source.read(), isinstance(model, mk.Scorecard), []
    if objective := given(gain=gain, loss=loss, approval_rate=approval_rate, bad_rate=bad_rate):
        if format != "text" and report is None:
            raise mk.ModelkitError(f"--format {format} prints the validation alone. For cut-offs, add --report.")
        chosen.append(mk.cutoffs(model, data, **objective, **given(cutoff=cutoff, oversampled=oversampled)))
        if is_card and math.isfinite(chosen[0].cutoff):
            cutoff = chosen[0].cutoff
    validation = mk.validate(model, data, **given(by=by, cutoff=cutoff, bands=bands, oversampled=oversampled))
    more = ["findings"] if hasattr(validation, "findings") else []
    show(validation, format, more if by is None else ["segments", *more])
    if chosen and format == "text":
        say(f"\n{chosen[0]}")
    items = [model, validation] if is_card else [validation]
    save_report(report, *items, *chosen)


@command
@applies_model
def monitor(
    model: Any,
    source: InputFile,
    by: Annotated[str | None, option("COLUMN", "A column of periods or of dates.")] = None,
    every: Annotated[str | None, option("PERIOD", "For dates: {}.", choices="day week month quarter year")] = None,
    bands: Bands = None,
    training: Annotated[str | None, option("FILE", "For a regression, the rows that it was fitted to.")] = None,
    oversampled: Oversampled = None,
    report: ReportPath = None,
    format: Format = "text",
) -> None:
    """Compare new rows with those that a card or a regression was built on. Outcomes are optional.

    Examples:
        modelkit monitor card.json applications.csv --by opened --every quarter
        modelkit monitor logit.json applications.csv --training train.csv --by opened
    """
    rows = None if training is None else source._replace(file=training).read()
    options = given(by=by, every=every, bands=bands, oversampled=oversampled)
    monitoring = mk.monitor(model, source.read(), training=rows, **options)
    show(monitoring, format, ["periods", "findings"])
    save_report(report, monitoring)
