"""Matching values to levels, when another system has changed their type or padded them with spaces."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from modelkit.data.float32 import as_decimals, float32_near

PADDING = " \t\r\n\u00a0\u200b\u3000\ufeff"
"""What `read` trims from a cell."""
_TRUTH = {
    True: ("true", "True", "TRUE", "t", "T", "yes", "Yes", "YES", "y", "Y", "1", "1.0"),
    False: ("false", "False", "FALSE", "f", "F", "no", "No", "NO", "n", "N", "0", "0.0"),
}
_DUMPED_TRUTH = (("f", "t"), ("false", "true"), ("False", "True"), ("FALSE", "TRUE"))
ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def are_numbers(levels: Iterable[Any]) -> bool:
    """Whether levels are to be matched as doubles. Booleans, and codes too long for a double, are matched as text."""
    levels = list(levels)
    return bool(levels) and all(type(level) is float or (type(level) is int and abs(level) < 2**53) for level in levels)


def spelled_number(text: str) -> float | None:
    """The number that plain digits spell, if a double holds them all."""
    return float(text) if _DECIMAL.fullmatch(text) and sum(map(str.isdigit, text)) <= 15 else None


class Spellings:
    """The level that each text and number stands for, or None for a missing value. Python and every export read this.

    A text is looked up in `padded` as it is, and then in `texts` without its padding. A number is looked up in
    `numbers`, and so is a text that spells one if the levels are `numeric`.
    """

    def __init__(self, levels: Sequence[Any], missing_codes: Sequence[Any] = (), *, numeric: bool) -> None:
        self.numeric = numeric
        self.padded: dict[str, Any] = {}
        self.texts: dict[str, Any] = {}
        self.numbers: dict[float, Any] = {}
        meanings = {level: level for level in levels} | dict.fromkeys(missing_codes)
        if numeric:
            self.numbers = {float(value): level for value, level in meanings.items()}
        else:
            self._add_texts(meanings)
            self._add_truths(levels)
        self.texts.setdefault("", None)
        self._add_float32()

    def _add_texts(self, meanings: dict[Any, Any]) -> None:
        """Of the levels that differ only in padding, or spell the same number, the shortest stands for the rest."""
        for value in sorted(meanings, key=lambda value: len(str(value))):
            if (text := str(value).strip(PADDING)) in self.texts:
                self.padded[str(value)] = meanings[value]
                continue
            self.texts[text] = meanings[value]
            if (number := spelled_number(text)) is not None:
                self.numbers.setdefault(number, meanings[value])
        # A timestamp column spells a day with its midnight.
        midnights = {f"{day} 00:00:00": self.texts[day] for day in filter(ISO_DAY.fullmatch, self.texts)}
        self.texts = midnights | self.texts

    def _add_truths(self, levels: Sequence[Any]) -> None:
        """A dump may spell a boolean column as t and f, which are read as text."""
        if all(isinstance(level, bool) for level in levels):
            truths = {level: level for level in levels}
        elif (words := tuple(sorted(map(str, levels)))) in _DUMPED_TRUTH:
            truths = dict(zip((False, True), words, strict=True))
        else:
            return
        for truth, level in truths.items():
            self.texts = dict.fromkeys(_TRUTH[truth], level) | self.texts
            self.numbers.setdefault(float(truth), level)

    def _add_float32(self) -> None:
        exact = dict(self.numbers)
        for narrow, decimal in float32_near(exact).items():
            if decimal in exact:
                self.numbers[narrow] = exact[decimal]
        # The levels themselves may be float32 values that were widened to doubles.
        for decimal, level in zip(as_decimals(np.array(list(exact))).tolist(), exact.values(), strict=True):
            self.numbers.setdefault(decimal, level)

    def levels_of(self, values: Sequence[Any]) -> list[Any]:
        """The level of each value. One that has none stays as it is, but for its padding."""
        trimmed = [value.strip(PADDING) if isinstance(value, str) else value for value in values]
        numbers: list[Any] = trimmed
        if self.numeric and any(isinstance(value, str) for value in values):
            numbers = pd.to_numeric(pd.Series(trimmed, dtype=object), errors="coerce").tolist()
        return [
            self.padded[value] if value in self.padded else self.numbers.get(number, self.texts.get(str(bare), bare))
            for value, bare, number in zip(values, trimmed, numbers, strict=True)
        ]

    @cached_property
    def _by_level(self) -> dict[Any, tuple[list[str], list[str], list[float]]]:
        by_level: dict[Any, tuple[list[Any], list[Any], list[Any]]] = {}
        tables: list[dict[Any, Any]] = [self.padded, self.texts, self.numbers]
        for i, table in enumerate(tables):
            for form, level in table.items():
                by_level.setdefault(level, ([], [], []))[i].append(form)
        return by_level

    def of(self, levels: Iterable[Any]) -> tuple[list[Any], ...]:
        """The keys of `padded`, of `texts` and of `numbers` that stand for some levels."""
        chosen = [self._by_level[level] for level in dict.fromkeys(levels) if level in self._by_level]
        return tuple([form for forms in chosen for form in forms[i]] for i in range(3))
