"""The public `export`, which hands a model to the writer that the file's name asks for."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelkit.core.errors import ModelkitError
from modelkit.core.files import write_atomically
from modelkit.core.options import require_type
from modelkit.models.fit import Fit
from modelkit.scorecards.card import Scorecard

if TYPE_CHECKING:
    from modelkit.evaluation.card_validation import CardValidation
    from modelkit.evaluation.cutoffs import Cutoffs

_OPTIONS = {
    ".sql": ("dialect", "table", "columns", "prefix", "reasons"),
    ".pmml": ("prefix", "reasons"),
    ".xlsx": ("reasons", "validation", "cutoffs"),
}


def export(
    model: Scorecard | Fit,
    path: str | os.PathLike[str],
    *,
    dialect: str | None = None,
    table: str | None = None,
    columns: Mapping[str, str] | Callable[[str], str] | None = None,
    prefix: str | None = None,
    reasons: int | None = None,
    validation: "CardValidation | None" = None,
    cutoffs: "Cutoffs | None" = None,
) -> Path:
    """Write a scorecard as .sql, .pmml or .xlsx, or a regression as .sql. No training row is needed.

    Args:
        model: A scorecard, or a fit with one linear predictor, live or loaded.
        path: The file, whose suffix picks the format. It is written whole or not at all.
        dialect: For SQL, which needs it: "duckdb", "postgres", "sqlite", "mysql", "tsql" (SQL Server), "oracle",
            "spark", "bigquery" or "snowflake".
        table: For SQL, the table or view to score, perhaps with its schema. By default "applications".
        columns: For SQL, the table's names for the inputs where they differ: a dict, or a function such as `str.lower`.
        prefix: For SQL and PMML, what goes before the names of the added columns.
        reasons: How many reasons a card gives. By default none in SQL, and four in PMML and Excel.
        validation: For Excel, the result of `validate`. By default, the card's figures on its development rows.
        cutoffs: For Excel, the result of `cutoffs`, with the same default.

    Returns:
        The path.
    """
    require_type("export", model, (Scorecard, Fit), "a scorecard or a fit")
    require_type("export", path, (str, os.PathLike), "the name of a file after the model")
    suffix = Path(path).suffix.lower()
    if suffix not in _OPTIONS:
        hint = " To keep a model as JSON, use mk.save." if suffix == ".json" else ""
        raise ModelkitError(f"An export needs a file name that ends in .sql, .pmml or .xlsx, but got {path}.{hint}")
    if suffix != ".sql" and not isinstance(model, Scorecard):
        raise ModelkitError(f"Only a scorecard can be exported as {suffix}. Export a regression as .sql.")
    if isinstance(model, Scorecard):
        model._table.require_portable()
    elif model.family.sql is None:
        own = model.family.link.name == "custom"
        kind = "with a link of your own" if own else f"of the {model.family.name} family"
        raise ModelkitError(
            f"export takes a fit whose prediction can be written in SQL, but got one {kind}. "
            f"To keep the model, use {'pickle' if own else 'mk.save'}."
        )
    for_sql = {"dialect": dialect, "table": table, "columns": columns}
    given = {**for_sql, "prefix": prefix, "reasons": reasons, "validation": validation, "cutoffs": cutoffs}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if unsuited := [name for name in options if name not in _OPTIONS[suffix]]:
        raise ModelkitError(f"{unsuited[0]}= does not apply to a {suffix} file. Leave it out.")
    # Each format's library is slow to load, so it loads only when it is used.
    if suffix == ".sql" or not isinstance(model, Scorecard):
        from modelkit.exports.query import as_sql

        content = as_sql(model, **options)
    elif suffix == ".pmml":
        from modelkit.exports.pmml import as_pmml

        content = as_pmml(model, **options)
    else:
        from modelkit.exports.workbook import as_workbook

        content = as_workbook(model, **options)
    return write_atomically(path, content)
