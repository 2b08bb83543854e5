"""`modelkit curve` and `modelkit interpolate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import modelkit as mk
from modelkit.cli.app import app, tell
from modelkit.cli.output import Format, ReportPath, SavePath, save_model, save_report, show, show_table
from modelkit.cli.source import given, reads_file

Formula = Annotated[str, typer.Argument(help='Such as "y ~ x". Quote it for the shell.')]
At = Annotated[
    list[str] | None, typer.Option(help="Print the value here: 2.5, or 2.5,4 for two inputs. May be repeated.")
]
Duplicates = Annotated[str | None, typer.Option(help="For repeated inputs with different responses: error or mean.")]

_LIMITS = "lower and upper are the 95% confidence limits of the mean, not of a single new row."


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


@app.command()
@reads_file
def curve(
    data: Any,
    formula: Formula,
    form: Annotated[
        str | None, typer.Option(help="polynomial, exponential(10), logarithmic(10), reciprocal or power.")
    ] = None,
    degree: Annotated[int | None, typer.Option(help="The degree of a polynomial.")] = None,
    linearize: Annotated[bool | None, _flag("--linearize", "Fit a line to the transformed data.")] = None,
    compare: Annotated[bool, _flag("--compare", "Fit and rank all the usual curves.")] = False,
    start: Annotated[list[str] | None, typer.Option(help="A parameter of your own formula, as b=0.5; repeat.")] = None,
    bounds: Annotated[list[str] | None, typer.Option(help="A parameter's bounds, as b=0:1 or b=0:; repeat.")] = None,
    weights: Annotated[str | None, typer.Option(help="A column of precision weights.")] = None,
    duplicates: Duplicates = None,
    at: At = None,
    save: SavePath = None,
    report: ReportPath = None,
    format: Format = "text",
) -> None:
    """Fit a usual curve, compare them all, or fit a nonlinear formula."""
    options = given(form=form, degree=degree, linearize=linearize, start=start, bounds=bounds, duplicates=duplicates)
    result: Any
    if compare:
        _allow(options, "with --compare", "linearize", "duplicates")
        result = mk.compare_curves(formula, data, **options, **given(weights=weights, at=at))
    elif start:
        _allow(options, "with --start", "start", "bounds")
        first = {name: values[0] for name, values in _named_numbers("start", start, "b=0.5").items()}
        limits = _named_numbers("bounds", bounds or [], "b=0:1")
        result = mk.nls(formula, data, start=first, bounds=limits, **given(weights=weights))
    else:
        _allow(options, "without --compare or --start", "form", "degree", "linearize")
        result = mk.curve(formula, data, **options, **given(weights=weights))
    table = None
    if at:
        table = result.predict().reset_index() if compare else _values_at(result, at, interval="confidence")
    _present(result, table, format, report, *[_LIMITS] * (not compare))
    save_model(save, result.best if compare else result)


@app.command()
@reads_file
def interpolate(
    data: Any,
    formula: Formula,
    method: Annotated[
        str | None,
        typer.Option(
            help="nearest, linear, quadratic, spline, pchip, makima, lagrange; for two inputs, cubic, natural."
        ),
    ] = None,
    extrapolate: Annotated[bool | None, _flag("--extrapolate", "Answer outside the data too.")] = None,
    duplicates: Duplicates = None,
    rescale: Annotated[bool | None, _flag("--rescale/--no-rescale", "Measure each input by its own range.")] = None,
    at: At = None,
    grid: Annotated[int | None, typer.Option(min=2, max=2000, help="Print this many values along each input.")] = None,
    save: SavePath = None,
    report: ReportPath = None,
    format: Format = "text",
) -> None:
    """Pass a curve or a surface through every point."""
    import pandas as pd

    if at and grid:
        raise mk.ModelkitError("Give --at or --grid, not both.")
    options = given(method=method, extrapolate=extrapolate, duplicates=duplicates, rescale=rescale)
    made = mk.interpolate(formula, data, **options)
    table = _values_at(made, at) if at else None
    if grid:
        axes = [made.variables[name].restore(made.span(grid, k)) for k, name in enumerate(made.inputs)]
        table = made.augment(pd.MultiIndex.from_product(axes, names=made.inputs).to_frame(index=False))
    if table is not None and (outside := table["prediction"].isna().sum()):
        tell("Note", f"{outside:,} of {len(table):,} values are blank, being outside the data. See extrapolate=.")
    _present(made, table, format, report)
    save_model(save, made)


def _allow(options: dict[str, Any], when: str, *allowed: str) -> None:
    if extra := [name for name in options if name not in allowed]:
        raise mk.ModelkitError(f"--{extra[0]} has no meaning {when}.")


def _named_numbers(option: str, pairs: list[str], example: str) -> dict[str, Any]:
    found = {}
    for pair in pairs:
        name, _, text = pair.rpartition("=")
        try:
            if not name or text.count(":") != example.count(":"):
                raise ValueError
            found[name.strip()] = tuple(float(word) if word else None for word in text.split(":"))
        except ValueError:
            raise mk.ModelkitError(f"--{option} takes values such as '{example}', but got {pair!r}.") from None
    return found


def _values_at(result: Any, at: list[str], **options: Any) -> Any:
    import pandas as pd

    rows = [[word.strip() for word in place.split(",")] for place in at]
    if any(len(row) != len(result.inputs) for row in rows):
        raise mk.ModelkitError(f"Each --at takes {','.join(result.inputs)}. Repeat --at for more places.")
    frame = pd.DataFrame(rows, columns=result.inputs)
    numeric = {name: pd.to_numeric for name in result.inputs if result.variables[name].kind == "number"}
    predicted = result.predict(frame, **options)
    return pd.concat([frame.assign(**{name: read(frame[name]) for name, read in numeric.items()}), predicted], axis=1)


def _present(result: Any, table: Any, form: str, report: Path | None, *legend: str) -> None:
    """Values that were asked for follow the text of the result, and replace its CSV or JSON."""
    if table is None or form == "text":
        show(result, form)
    if table is not None:
        show_table(table, form, (*result.notes, *legend))
        if form == "text" and legend:
            print(*legend)
    if report is not None:
        save_report(report, result)
