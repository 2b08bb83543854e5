"""Printing a result as text, CSV or JSON, and saving its report."""

import json
import math
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import modelkit as mk
from modelkit.cli.app import tell
from modelkit.core.files import require_suffix
from modelkit.core.result import Result

if TYPE_CHECKING:
    import pandas as pd

# A signed number, such as -5 or +8210, is harmless.
_FORMULA_START = re.compile(r"[=@\t\r]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?\Z)")


def _checked_report_path(path: Path | None) -> Path | None:
    return None if path is None else require_suffix(path, "A report", ".html", ".htm")


def _checked_model_path(path: Path | None) -> Path | None:
    return None if path is None else require_suffix(path, "A saved model", ".json")


Formula = Annotated[str, typer.Argument(help='Such as "MEDV ~ CRIM + RM". Quote it for the shell.')]
Format = Annotated[Literal["text", "csv", "json"], typer.Option(help="How to print the result.")]
ReportPath = Annotated[Path | None, typer.Option(help="Also write an HTML report here.", callback=_checked_report_path)]
SavePath = Annotated[Path | None, typer.Option(help="Also save the model here, as JSON.", callback=_checked_model_path)]


def show(result: Result, form: str) -> None:
    if form == "text":
        print(result)
    elif form == "csv":
        show_table(result.tidy(), form, result.notes)
    else:
        content = {"glance": _records(result.glance())[0], "tidy": _records(result.tidy()), "notes": result.notes}
        print(json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False, default=str))


def show_table(table: "pd.DataFrame", form: str, notes: tuple[str, ...]) -> None:
    """Print values that a result calculated. As text, they follow the result and its notes."""
    if form == "text":
        print(f"\n{table.to_string(index=False, na_rep='', float_format='{:.7g}'.format)}")
    elif form == "csv":
        write_csv(table)
        for note in notes:
            tell("Note", note)
    else:
        print(json.dumps({"values": _records(table), "notes": notes}, indent=2, ensure_ascii=False, default=str))


def write_csv(table: "pd.DataFrame") -> None:
    guarded(table).to_csv(sys.stdout, index=False, lineterminator="\n")


def guarded(table: "pd.DataFrame") -> "pd.DataFrame":
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and _FORMULA_START.match(value) else value

    def risky(values: "pd.Series") -> bool:
        return values.dtype != "str" or any(as_text(value) != value for value in values.dropna().unique())

    text = {name: values.map(as_text) for name, values in table.items() if values.dtype.kind == "O" and risky(values)}
    return table.assign(**text).rename(columns=as_text)


def _records(table: "pd.DataFrame") -> list[dict[str, Any]]:
    return [
        {name: None if isinstance(value, float) and not math.isfinite(value) else value for name, value in row.items()}
        for row in table.to_dict("records")
    ]


def save_report(path: Path, *items: Any) -> None:
    mk.report(*items).save(path)
    print(f"Wrote {path}", file=sys.stderr)


def save_model(path: Path | None, model: Result) -> None:
    if path is not None:
        print(f"Wrote {mk.save(model, path)}", file=sys.stderr)
