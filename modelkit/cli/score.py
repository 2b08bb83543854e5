"""`modelkit score` and `modelkit export`."""

import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer

import modelkit as mk
from modelkit.cli.app import app
from modelkit.cli.output import guarded
from modelkit.cli.source import ModelPath, Source, given, with_model_and_source
from modelkit.core.files import writing_atomically
from modelkit.core.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

    from modelkit.data.reading.parts import Part

SHEET_ROWS = 2**20
Scored = Iterator[tuple["Part", "pd.DataFrame"]]
Reasons = Annotated[int | None, typer.Option(help="For a card, how many reasons to give.")]
Prefix = Annotated[str | None, typer.Option(help="Text to go before the names of the added columns.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="A .csv, .parquet or .xlsx file; else CSV is printed.")
]


@app.command()
@with_model_and_source
def score(model: Any, source: Source, output: Output = None, reasons: Reasons = None, prefix: Prefix = None) -> None:
    """Add a saved model's scores to a file. All its rows and columns stay, in order and as they were typed."""
    suffix = ".csv" if output is None else _checked_suffix(output, source.file)
    # Printing also waits for the last row, so that a failure leaves nothing that could pass for a result.
    with tempfile.TemporaryFile() if output is None else writing_atomically(output) as file:
        _write(file, suffix, _scored_parts(model, source, reasons, prefix or ""))
        if output is None:
            file.seek(0)
            shutil.copyfileobj(file, sys.stdout.buffer)
    if output is not None:
        print(f"Wrote {output}", file=sys.stderr)


def _scored_parts(model: Any, source: Source, reasons: int | None, prefix: str) -> Scored:
    from modelkit.data.reading.parts import read_parts
    from modelkit.exports.names import require_free_names

    done = 0
    with Progress("Scoring") as progress:
        for part in read_parts(source.file, **source.reading):
            inputs, kept, _ = part.table
            inputs.index = kept.index = kept.index + done
            where = "" if part.whole else f"In rows {done + 1:,} to {done + len(kept):,}: "
            try:
                with warnings.catch_warnings(record=True) as caught:
                    added = _predictions(model, inputs, reasons).add_prefix(prefix)
            except mk.DataError as error:
                raise mk.DataError(f"{where}{error}") from None
            for each in caught:
                warnings.warn(f"{where}{each.message}", each.category, stacklevel=1)
            require_free_names(added, kept)
            done += len(kept)
            progress.update(f"{done:,} rows")
            yield part, added


def _write(file: BinaryIO, suffix: str, scored_parts: Scored) -> None:
    import pandas as pd

    from modelkit.exports import scored

    def typed(part: "Part", added: pd.DataFrame) -> pd.DataFrame:
        # One part cannot tell whether a whole column is plain numbers.
        plain = part.table.kind in ("text", "Excel") and part.whole
        return (scored.with_plain_numbers(part.table.original) if plain else part.table.original).join(added)

    def as_arrow(part: "Part", added: pd.DataFrame) -> Any:
        if (table := part.stored) is None:
            return scored.as_arrow(typed(part, added))
        for name, column in zip(added, scored.as_arrow(added).columns, strict=True):
            table = table.append_column(name, column)
        return table.rename_columns([*part.table.original, *added]).replace_schema_metadata()

    if suffix == ".parquet":
        scored.write_parquet(file, starmap(as_arrow, scored_parts))
    elif suffix == ".csv":
        for number, (part, added) in enumerate(scored_parts):
            # What was already in a text file is passed on untouched; other text must not turn into a formula.
            kept = part.table.original if part.table.kind == "text" else guarded(part.table.original)
            file.write(scored.as_csv(kept.join(guarded(added)), header=not number))
    else:
        parts, additions = [], []
        for part, added in scored_parts:
            parts.append(part.table.original)
            additions.append(added)
            if sum(map(len, parts)) >= SHEET_ROWS:
                raise mk.ModelkitError(f"A sheet holds {SHEET_ROWS - 1:,} rows, and the file has more. Use .csv.")
        whole = part._replace(table=part.table._replace(original=pd.concat(parts)), whole=True)
        file.write(scored.as_sheet(typed(whole, pd.concat(additions))))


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
