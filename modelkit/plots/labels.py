"""The user's text as labels that matplotlib takes literally, and that fit."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable

from modelkit.core.wording import printable

_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])|\d+|.")


def plain(text: object, most: int = 40) -> str:
    """One label, cut in the middle if it is longer than `most`."""
    return _literal(_cut(printable(str(text)), most))


def distinct_labels(texts: Iterable[object], most: int) -> list[str]:
    """Labels of at most `most` characters. Any that would become equal keep the words in which they differ."""
    labels = [printable(str(text)) for text in texts]
    shown = {label: _cut(label, most) for label in labels}
    alike = defaultdict(list)
    for label, short in shown.items():
        alike[short].append(label)
    for group in (group for group in alike.values() if len(group) > 1):
        words = [_WORD.findall(label) for label in group]
        shared = set.intersection(*map(set, words))
        for label, label_words in zip(group, words, strict=True):
            rest = re.sub("…+", "…", "".join("…" if word in shared else word for word in label_words))
            rest = _cut("…" + rest.removeprefix("…"), most - 4)
            shown[label] = label[: min(most - len(rest), most * 2 // 3)] + rest
    return [_literal(shown[label]) for label in labels]


def wrapped_labels(texts: Iterable[object], most: int) -> list[str]:
    """Like `distinct_labels`, but a label that fits on two lines is wrapped instead of cut."""
    labels = [printable(str(text)) for text in texts]
    wrapped = [textwrap.wrap(label[: 3 * most], most, break_long_words=False) for label in labels]
    return [
        "\n".join(map(_literal, lines)) if len(lines) == 2 and max(map(len, lines)) <= most else short
        for lines, short in zip(wrapped, distinct_labels(labels, most), strict=True)
    ]


def _cut(label: str, most: int) -> str:
    return label if len(label) <= most else f"{label[: most * 2 // 3]}…{label[-(most // 3) + 1 :]}"


def _literal(label: str) -> str:
    # A legend would skip a label that starts with an underscore, and a dollar sign would start mathematics.
    return re.sub("^_", "\u200b_", label).replace("$", r"\$")
