"""How the levels of a factor become columns."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import patsy

from modelkit.core.arrays import Array
from modelkit.core.wording import quoted, quoted_listing

MAX_CONTRAST_LEVELS = 1000


@dataclass(frozen=True, eq=False)
class Coding:
    """A factor's columns: indicators, given by each level's column (-1 for none), or a contrast matrix."""

    suffixes: tuple[str, ...]
    column_of_level: Array | None = None
    matrix: Array | None = None

    def write(self, codes: Array, out: Array) -> None:
        """Put the columns for `codes` into `out`, one column to a row of it."""
        if self.column_of_level is not None:
            np.equal(self.column_of_level.take(codes), np.arange(len(out), dtype=np.int16)[:, None], out=out)
        elif self.matrix is not None:
            out[:] = self.matrix[codes].T

    def by_level(self) -> tuple[Array, Array]:
        """The columns in which each level may have an entry, and those entries: a row of both for each level."""
        if self.column_of_level is not None:
            columns = self.column_of_level.astype(np.intp)[:, None]
            return np.maximum(columns, 0), 1.0 * (columns >= 0)
        assert self.matrix is not None
        return np.indices(self.matrix.shape)[1], self.matrix


@dataclass(frozen=True)
class Treatment:
    """Each level against a reference. patsy's own would build a levels-by-levels matrix."""

    reference: Any = None

    def position(self, levels: tuple[Any, ...]) -> int:
        if self.reference is None:
            return 0
        if str(self.reference) in (spelled := [str(level) for level in levels]):
            return spelled.index(str(self.reference))
        if self.reference in levels:
            return levels.index(self.reference)
        # As in patsy, a whole number may be a position, but not where it could be mistaken for a level.
        if isinstance(self.reference, int) and isinstance(levels[0], str) and abs(self.reference) < len(levels):
            return self.reference % len(levels)
        raise ValueError(f"the reference {quoted(self.reference)} is not among its levels, {quoted_listing(levels)}")


@dataclass(frozen=True)
class PatsyContrast:
    """One of patsy's other contrasts, by name, since its own objects cannot be pickled."""

    name: Literal["Sum", "Helmert", "Poly", "Diff"]
    arguments: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...]

    @classmethod
    def of(cls, name: Any, *arguments: Any, **options: Any) -> "PatsyContrast":
        return cls(name, arguments, tuple(options.items()))

    def build(self) -> Any:
        return getattr(patsy, self.name)(*self.arguments, **dict(self.options))


CONTRASTS: dict[str, Any] = {
    "Treatment": Treatment,
    **{name: partial(PatsyContrast.of, name) for name in ("Sum", "Helmert", "Poly", "Diff")},
}


def code_levels(contrast: Any, levels: tuple[Any, ...], *, full: bool) -> Coding:
    """Code `levels` with a column for each if `full`, and with one fewer otherwise."""
    if isinstance(contrast, Treatment):
        reference = contrast.position(levels)
        columns = np.arange(len(levels), dtype=np.int16)
        if full:
            return Coding(tuple(f"[{level}]" for level in levels), columns)
        others = tuple(f"[T.{level}]" for i, level in enumerate(levels) if i != reference)
        return Coding(others, np.insert(columns[:-1], reference, -1))
    if len(levels) > MAX_CONTRAST_LEVELS:
        raise ValueError(f"contrasts other than Treatment take at most {MAX_CONTRAST_LEVELS:,} levels")
    if not isinstance(contrast, tuple | PatsyContrast):
        raise ValueError(f"its contrast must be one of {', '.join(CONTRASTS)}; for a reference level, use ref=")
    with np.errstate(all="ignore"):
        given = _as_matrix(contrast, len(levels)) if isinstance(contrast, tuple) else contrast.build()
        coded = patsy.contrasts.code_contrast_matrix(full, list(levels), given)
    if not np.isfinite(coded.matrix).all():
        raise ValueError("its contrast must consist of finite numbers")
    return Coding(tuple(coded.column_suffixes), matrix=coded.matrix)


def _as_matrix(rows: tuple[Any, ...], levels: int) -> Array:
    if len(rows) != levels:
        raise ValueError(f"its contrast matrix needs one row for each of its {levels} levels")
    return np.array(rows, dtype=float).reshape(levels, -1)
