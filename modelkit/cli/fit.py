"""`modelkit fit`."""

from typing import Annotated, Any

import typer

import modelkit as mk
from modelkit.cli.app import app
from modelkit.cli.output import Format, Formula, ReportPath, SavePath, save_model, save_report, show
from modelkit.cli.source import given, reads_file

Model = Annotated[str | None, typer.Option(help="ols or logit. By default, logit for a two-valued response.")]
Event = Annotated[str | None, typer.Option(help="The value of the response whose probability is modelled.")]
Weights = Annotated[str | None, typer.Option(help="A column of weights: precisions for ols, frequencies for logit.")]


@app.command()
@reads_file
def fit(
    data: Any,
    formula: Formula,
    model: Model = None,
    event: Event = None,
    weights: Weights = None,
    cov: Annotated[str | None, typer.Option(help="classical, or HC0 to HC3 for robust standard errors.")] = None,
    cluster: Annotated[str | None, typer.Option(help="A column to cluster the standard errors by.")] = None,
    firth: Annotated[bool | None, typer.Option("--firth", help="Use Firth's estimate for a logit.")] = None,
    report: ReportPath = None,
    save: SavePath = None,
    format: Format = "text",
) -> None:
    """Fit a linear or logistic regression."""
    options = given(model=model, event=event, weights=weights, cov=cov, cluster=cluster, firth=firth)
    fitted = mk.fit(formula, data, **options)
    show(fitted, format)
    save_model(save, fitted)
    if report is not None:
        inputs = mk.profile(fitted.design.formula.expanded, data, **given(event=event))
        save_report(report, fitted, inputs)
