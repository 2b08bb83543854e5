"""The FILE argument and the options of `mk.read`, which every command shares."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import modelkit as mk
from modelkit.core.errors import warn
from modelkit.core.wording import quoted_listing


def _option(kind: Any, text: str, *names: str, metavar: str | None = None) -> Any:
    return Annotated[kind | None, typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Reading the file")]


ModelPath = Annotated[Path, typer.Argument(help="A model that --save or mk.save wrote.")]
_FILE = Annotated[str, typer.Argument(help="Delimited text, Excel, Parquet, SAS, SPSS or Stata; - for standard input.")]
_READING = {
    "sheet": _option(str, "The name or number of a workbook's sheet."),
    "encoding": _option(str, "The encoding of the text, such as cp949."),
    "separator": _option(str, "The character between values."),
    "header": _option(int, "The line with the column names, or 0 for none."),
    "names": _option(list[str], "A column name to use; repeat for each."),
    "skip": _option(list[int], "A line to leave out; may be repeated."),
    "fill": _option(bool, "Let short lines end in missing values.", "--fill"),
    "decimal": _option(str, "The decimal mark: . or ,"),
    "date_order": _option(str, "dmy, mdy or ymd."),
    "missing": _option(list[str], "A value that means missing; may be repeated."),
    "types": _option(list[str], "A column's type: number, text, date or boolean.", metavar="COLUMN=TYPE"),
}


class Source(NamedTuple):
    """A file, and the options of `mk.read` for it."""

    file: str
    reading: dict[str, Any]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user typed, so that the others keep the public function's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def reads_file(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's first parameter, the data, into FILE and the options for reading it."""

    def run(file: str, **options: Any) -> None:
        reading = _reading(options)
        command(mk.read(file, **reading), **options)
        if options.get("save") and (codes := reading.get("missing")):
            warn(
                f"The saved model does not know that {quoted_listing(codes, last='or')} means missing. Repeat "
                "--missing whenever you apply it, and recode such values before an export meets them. "
                "A scorecard does keep codes that are given as --special COLUMN=CODE instead."
            )

    return _in_place_of(command, run, file=_FILE)


def applies_model(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a command's first two parameters into MODEL and FILE. The model's own column types decide how it is read."""

    @wraps(command)
    def run(model: Any, source: Source, **options: Any) -> None:
        command(model, mk.read(source.file, **source.reading), **options)

    return with_model_and_source(run)


def with_model_and_source(command: Callable[..., None]) -> Callable[..., None]:
    """`applies_model` for a command that reads the file itself."""

    def run(model: Path, file: str, **options: Any) -> None:
        loaded, reading = mk.load(model), _reading(options)
        reading["types"] = loaded.column_types | reading.get("types", {})
        command(loaded, Source(file, reading), **options)

    return _in_place_of(command, run, model=ModelPath, file=_FILE)


def _reading(options: dict[str, Any]) -> dict[str, Any]:
    """Take the options of `mk.read` out of a command's."""
    reading = given(**{name: options.pop(name) for name in _READING})
    if "types" in reading:
        reading["types"] = dict(pair.rpartition("=")[::2] for pair in reading["types"])
    return reading


def _in_place_of(command: Callable[..., None], run: Callable[..., None], **arguments: Any) -> Callable[..., None]:
    """Give `run` the signature that typer reads: its `arguments`, the command's others, then the reading options."""
    Parameter = inspect.Parameter
    parameters = [
        *(Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=kind) for name, kind in arguments.items()),
        *list(inspect.signature(command).parameters.values())[len(arguments) :],
        *(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in _READING.items()),
    ]
    run = wraps(command)(run)
    run.__dict__["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
