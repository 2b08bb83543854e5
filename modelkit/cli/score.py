"""`modelkit score` and `modelkit export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import modelkit as mk
from modelkit.cli.app import app
from modelkit.cli.output import guarded
from modelkit.cli.source import ModelPath, Source, given, with_model_and_source
from modelkit.core.files import write_atomically

if TYPE_CHECKING:
    import pandas as pd

Reasons = Annotated[int | None, typer.Option(help="For a card, how many reasons to give.")]
Prefix = Annotated[str | None, typer.Option(help="Text to go before the names of the added columns.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="A .csv, .parquet or .xlsx file; else CSV is printed.")
]


@app.command()
@with_model_and_source
def score(model: Any, source: Source, output: Output = None, reasons: Reasons = None, prefix: Prefix = None) -> None:
    """Add a saved model's scores to a file. All its rows and columns stay, in order and as they were typed."""
    from modelkit.data.reading.verbatim import read_verbatim
    from modelkit.exports import scored
    from modelkit.exports.names import require_free_names

    suffix = ".csv" if output is None else _checked_suffix(output, source.file)
    inputs, kept, kind = read_verbatim(source.file, **source.reading)
    added = _predictions(model, inputs, reasons).add_prefix(prefix or "")
    require_free_names(added, kept)
    if suffix == ".csv":
        # What was already in a text file is passed on untouched; other text must not turn into a formula.
        content = scored.as_csv((kept if kind == "text" else guarded(kept)).join(guarded(added)))
    else:
        table = (scored.with_plain_numbers(kept) if kind in ("text", "Excel") else kept).join(added)
        content = scored.as_sheet(table) if suffix == ".xlsx" else scored.as_parquet(table)
    if output is None:
        sys.stdout.buffer.write(content)
    else:
        print(f"Wrote {write_atomically(output, content)}", file=sys.stderr)


def _checked_suffix(output: Path, file: str) -> str:
    if output.suffix.lower() not in (".csv", ".parquet", ".xlsx"):
        raise mk.ModelkitError(f"--output needs a file name that ends in .csv, .parquet or .xlsx, but got {output}.")
    _require_another_file(output, file)
    return output.suffix.lower()


def _require_another_file(output: Path, file: str) -> None:
    target, source = output.expanduser(), Path("/dev/stdin" if file == "-" else file).expanduser()
    if target.exists() and source.exists() and target.samefile(source):
        raise mk.ModelkitError(f"{output} is the file being read, and would be lost. Give the output another name.")


def _predictions(model: Any, inputs: "pd.DataFrame", reasons: int | None) -> "pd.DataFrame":
    if isinstance(model, mk.Scorecard):
        return model.score(inputs, **given(reasons=reasons))
    if reasons is not None or not hasattr(model, "predict"):
        wanted = "a scorecard or a fit" if reasons is None else "a scorecard for --reasons"
        raise mk.ModelkitError(f"score needs {wanted}, but the saved model is a {type(model).__name__}.")
    if isinstance(model, mk.MultinomialFit | mk.OrdinalFit):
        return model.classified(inputs)
    return model.predict(inputs).to_frame("prediction")


@app.command()
def export(
    model: ModelPath,
    output: Annotated[Path, typer.Argument(help="A .sql, .pmml or .xlsx file.")],
    dialect: Annotated[
        str | None,
        typer.Option(help="For SQL: duckdb, postgres, sqlite, mysql, tsql, oracle, spark, bigquery or snowflake."),
    ] = None,
    table: Annotated[str | None, typer.Option(help="For SQL, the table to score.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option(help="For SQL, the table's name for an input.", metavar="INPUT=COLUMN")
    ] = None,
    prefix: Prefix = None,
    reasons: Reasons = None,
    data: Annotated[str | None, typer.Option(help="For Excel, a file with outcomes to validate on.")] = None,
    gain: Annotated[float | None, typer.Option(help="For Excel's cut-offs, what a good earns.")] = None,
    loss: Annotated[float | None, typer.Option(help="For Excel's cut-offs, what a bad costs.")] = None,
    oversampled: Annotated[bool | None, typer.Option("--oversampled", help="--data oversamples bads.")] = None,
) -> None:
    """Write a saved model as SQL, PMML or an Excel workbook."""
    loaded, options = mk.load(model), given(dialect=dialect, table=table, prefix=prefix, reasons=reasons)
    if columns:
        options["columns"] = dict(pair.rpartition("=")[::2] for pair in columns)
    if judging := given(data=data, gain=gain, loss=loss, oversampled=oversampled):
        if output.suffix.lower() != ".xlsx" or not isinstance(loaded, mk.Scorecard):
            raise mk.ModelkitError(f"--{next(iter(judging))} is for the .xlsx workbook of a scorecard. Leave it out.")
        if data is not None:
            _require_another_file(output, data)
        rows = None if data is None else mk.read(data, types=loaded.column_types)
        options["validation"] = mk.validate(loaded, rows, **given(oversampled=oversampled))
        options["cutoffs"] = mk.cutoffs(loaded, rows, **given(gain=gain, loss=loss, oversampled=oversampled))
    print(f"Wrote {mk.export(loaded, output, **options)}", file=sys.stderr)
