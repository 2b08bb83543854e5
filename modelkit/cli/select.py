"""`modelkit select`."""

from typing import Annotated, Any

import typer

import modelkit as mk
from modelkit.cli.app import app
from modelkit.cli.fit import Event, Model, Order, Reference, Weights, class_options
from modelkit.cli.output import Format, Formula, ReportPath, SavePath, save_model, save_report, show
from modelkit.cli.source import given, reads_file


@app.command()
@reads_file
def select(
    data: Any,
    formula: Formula,
    method: Annotated[str | None, typer.Option(help="forward, backward, stepwise or subsets.")] = None,
    criterion: Annotated[str | None, typer.Option(help="aic, aicc, bic, adj_r2, cp or p.")] = None,
    keep: Annotated[list[str] | None, typer.Option(help="A term that every model has; may be repeated.")] = None,
    p_enter: Annotated[float | None, typer.Option(help="The p-value at or below which a term enters.")] = None,
    p_stay: Annotated[float | None, typer.Option(help="The p-value above which a term leaves.")] = None,
    max_terms: Annotated[int | None, typer.Option(help="The most terms that a model may have.")] = None,
    n_best: Annotated[int | None, typer.Option(help="How many subsets of each size to list.")] = None,
    by_size: Annotated[bool | None, typer.Option(help="List the best of each size, or only find the winner.")] = None,
    time_limit: Annotated[float | None, typer.Option(help="Seconds after which to take the best so far.")] = None,
    model: Model = None,
    event: Event = None,
    reference: Reference = None,
    order: Order = None,
    weights: Weights = None,
    report: ReportPath = None,
    save: SavePath = None,
    format: Format = "text",
) -> None:
    """Choose among the terms of a formula."""
    search = given(method=method, criterion=criterion, keep=keep, p_enter=p_enter, p_stay=p_stay)
    limits = given(max_terms=max_terms, n_best=n_best, by_size=by_size, time_limit=time_limit)
    family = given(model=model, event=event, weights=weights) | class_options(reference, order)
    found = mk.select(formula, data, **search, **limits, **family)
    show(found, format)
    if format == "text":
        print(f"\n{found.best}")
    save_model(save, found.best)
    if report is not None:
        save_report(report, found, found.best)
