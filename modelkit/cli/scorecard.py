"""`modelkit scorecard`."""

from typing import Annotated, Any

import typer

import modelkit as mk
from modelkit.cli.app import app
from modelkit.cli.output import Format, Formula, ReportPath, SavePath, save_model, save_report, show
from modelkit.cli.source import given, reads_file


@app.command()
@reads_file
def scorecard(
    data: Any,
    formula: Formula,
    event: Annotated[str | None, typer.Option(help="The value of the response that is bad.")] = None,
    weights: Annotated[str | None, typer.Option(help="A column of frequencies.")] = None,
    method: Annotated[str | None, typer.Option(help="woe, or joint to fit all points together.")] = None,
    keep: Annotated[list[str] | None, typer.Option(help="A variable that must stay; may be repeated.")] = None,
    max_terms: Annotated[int | None, typer.Option(help="The most variables.")] = None,
    criterion: Annotated[str | None, typer.Option(help="How variables are chosen: aic, bic or p.")] = None,
    unseen: Annotated[str | None, typer.Option(help="For values new to the card: neutral, worst or error.")] = None,
    special: Annotated[
        list[str] | None, typer.Option(help="A code with a bin of its own; may be repeated.", metavar="COLUMN=CODE")
    ] = None,
    trend: Annotated[
        list[str] | None,
        typer.Option(help="auto, rising, falling, peak, valley or free; may be repeated.", metavar="[COLUMN=]TREND"),
    ] = None,
    max_bins: Annotated[int | None, typer.Option(help="The most bins of a variable.")] = None,
    min_share: Annotated[float | None, typer.Option(help="The least share of rows in a bin.")] = None,
    points: Annotated[float | None, typer.Option(help="The score at the stated odds.")] = None,
    odds: Annotated[float | None, typer.Option(help="Goods to one bad at that score.")] = None,
    pdo: Annotated[float | None, typer.Option(help="The points that double the odds.")] = None,
    bad_rate: Annotated[float | None, typer.Option(help="The portfolio's bad rate, if bads are oversampled.")] = None,
    report: ReportPath = None,
    save: SavePath = None,
    format: Format = "text",
) -> None:
    """Build a credit scorecard and print its points table."""
    options = given(event=event, weights=weights, method=method, keep=keep, max_terms=max_terms, criterion=criterion)
    options |= given(unseen=unseen, max_bins=max_bins, min_share=min_share, bad_rate=bad_rate)
    if trend:
        options["trend"] = {name or ".": value for name, _, value in (pair.rpartition("=") for pair in trend)}
    for name, _, code in (pair.rpartition("=") for pair in special or ()):
        options.setdefault("special", {}).setdefault(name or ".", []).append(code)
    card = mk.scorecard(formula, data, scaling=mk.Scaling(**given(points=points, odds=odds, pdo=pdo)), **options)
    show(card, format)
    save_model(save, card)
    if report is not None:
        save_report(report, card, card.bins)
