"""`modelkit validate` and `modelkit monitor`."""

import math
from typing import Annotated, Any

import typer

import modelkit as mk
from modelkit.cli.app import app
from modelkit.cli.output import Format, ReportPath, save_report, show
from modelkit.cli.source import applies_model, given

Bands = Annotated[int | None, typer.Option(help="How many bands of equal size the scores are cut into.")]
Oversampled = Annotated[
    bool | None, typer.Option("--oversampled", help="The file oversamples bads as the card's training did.")
]


@app.command()
@applies_model
def validate(
    model: Any,
    data: Any,
    by: Annotated[str | None, typer.Option(help="For a card, a column of segments.")] = None,
    cutoff: Annotated[
        float | None, typer.Option(help="A card's score to approve from, or a logit's probability.")
    ] = None,
    bands: Bands = None,
    gain: Annotated[float | None, typer.Option(help="What a good earns; with --loss, adds cut-offs.")] = None,
    loss: Annotated[float | None, typer.Option(help="What a bad costs.")] = None,
    approval_rate: Annotated[float | None, typer.Option(help="Find the cut-off that approves this share.")] = None,
    bad_rate: Annotated[float | None, typer.Option(help="Find the cut-off that keeps to this bad rate.")] = None,
    oversampled: Oversampled = None,
    report: ReportPath = None,
    format: Format = "text",
) -> None:
    """Measure a saved model on rows with outcomes. For a card, the report is the model document."""
    card, chosen = isinstance(model, mk.Scorecard), []
    if aim := given(gain=gain, loss=loss, approval_rate=approval_rate, bad_rate=bad_rate):
        if format != "text" and report is None:
            raise mk.ModelkitError(f"--format {format} prints the validation alone. For cut-offs, add --report.")
        chosen.append(mk.cutoffs(model, data, **aim, **given(cutoff=cutoff, oversampled=oversampled)))
        if card and math.isfinite(chosen[0].cutoff):
            cutoff = chosen[0].cutoff
    checked = mk.validate(model, data, **given(by=by, cutoff=cutoff, bands=bands, oversampled=oversampled))
    show(checked, format)
    if chosen and format == "text":
        print(f"\n{chosen[0]}")
    if report is not None:
        save_report(report, *[model] * card, checked, *chosen)


@app.command()
@applies_model
def monitor(
    model: Any,
    data: Any,
    by: Annotated[str | None, typer.Option(help="A column of periods or of dates.")] = None,
    every: Annotated[str | None, typer.Option(help="For dates: day, week, month, quarter or year.")] = None,
    bands: Bands = None,
    oversampled: Oversampled = None,
    report: ReportPath = None,
    format: Format = "text",
) -> None:
    """Compare new rows with those that a saved card was built on. Outcomes are optional."""
    watched = mk.monitor(model, data, **given(by=by, every=every, bands=bands, oversampled=oversampled))
    show(watched, format)
    if report is not None:
        save_report(report, watched)
