"""The names of the columns that scoring adds."""

from collections.abc import Iterable

from modelkit.core.errors import ModelkitError
from modelkit.core.wording import quoted
from modelkit.data.frames import ColumnNames


def require_free_names(added: Iterable[str], present: Iterable[str]) -> None:
    columns = ColumnNames(present)
    if taken := [match for name in added for match in columns.matches(name)]:
        raise ModelkitError(
            f'There is already a column {quoted(taken[0])}. Give the new columns other names, as with prefix="new_".'
        )
