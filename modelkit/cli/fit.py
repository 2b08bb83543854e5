"""`modelkit fit`."""

import csv
from typing import Annotated, Any

import typer

import modelkit as mk
from modelkit.cli.app import app
from modelkit.cli.output import Format, Formula, ReportPath, SavePath, save_model, save_report, show
from modelkit.cli.source import given, reads_file

Model = Annotated[
    str | None, typer.Option(help="ols, logit, multinomial or ordinal. By default, what suits the response.")
]
Event = Annotated[str | None, typer.Option(help="The value of the response whose probability is modelled.")]
Reference = Annotated[str | None, typer.Option(help="For a multinomial logit, the class to compare the others with.")]
Order = Annotated[str | None, typer.Option(help="For an ordinal logit, the classes from lowest: Low,Medium,High.")]
Weights = Annotated[str | None, typer.Option(help="A column of weights: precisions for ols, frequencies for logits.")]


def class_options(reference: str | None, order: str | None) -> dict[str, Any]:
    """`--order` is a line of CSV, so a class with a comma goes in double quotes."""
    classes = None if order is None else [level.strip() for level in next(csv.reader([order], skipinitialspace=True))]
    return given(reference=reference, order=classes)


@app.command()
@reads_file
def fit(
    data: Any,
    formula: Formula,
    model: Model = None,
    event: Event = None,
    reference: Reference = None,
    order: Order = None,
    weights: Weights = None,
    cov: Annotated[str | None, typer.Option(help="classical, or HC0 to HC3 for robust standard errors.")] = None,
    cluster: Annotated[str | None, typer.Option(help="A column to cluster the standard errors by.")] = None,
    firth: Annotated[bool | None, typer.Option("--firth", help="Use Firth's estimate for a logit.")] = None,
    report: ReportPath = None,
    save: SavePath = None,
    format: Format = "text",
) -> None:
    """Fit a linear regression, or a binary, multinomial or ordinal logit."""
    options = given(model=model, event=event, weights=weights, cov=cov, cluster=cluster, firth=firth)
    fitted = mk.fit(formula, data, **options, **class_options(reference, order))
    show(fitted, format)
    save_model(save, fitted)
    if report is not None:
        inputs = mk.profile(fitted.design.formula.expanded, data, **given(event=event))
        save_report(report, fitted, inputs)
