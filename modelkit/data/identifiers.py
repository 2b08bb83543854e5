"""Which columns are identifiers, such as customer numbers. Their values are never shown."""

import re

import numpy as np

from modelkit.core.arrays import Array

MIN_VALUES = 50
ROWS_PER_VALUE = 4
ROWS_PER_NAMED_VALUE = 20
"""If a column is named like an identifier, its values may repeat more often, as in a year of monthly records."""
MANY_NUMBERS = 4096
LONGEST_SERIES = 200
_ENTITY = "cust|customer|client|member|patient|subject|applicant|borrower|user|account|acct|loan|policy|contract"
_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|no|nr|number|iban|ssn|e?mail|phone)$|^id[\W_]|(nummer|번호)$"
    r"|^(customer|client|member|patient|subject|applicant|borrower|account)$"
    rf"|^({_ENTITY})[\W_]?(id|no|nr|num|number|ref|code)$)|[a-z](I[Dd]|No|Number)$"
)
_INDEX = re.compile(r"(?i)(^|[\W_])index$")


def labels_rows(levels: int, rows: float) -> bool:
    """Whether a column has a level for nearly every row: an identifier that no regression can use."""
    return levels > max(0.8 * rows, 5)


def levels_identify(name: str, counts: Array, rows: float) -> bool:
    """Whether a category is an identifier. `counts` has the rows, or the weight, of each level."""
    if labels_rows(levels := int(np.count_nonzero(counts)), rows):
        return True
    if levels <= MIN_VALUES:
        return False
    # The commonest level is left out, since it may stand for "no identifier".
    others = rows * (1 - counts.max() / counts.sum())
    return bool(others < levels * (ROWS_PER_NAMED_VALUE if _NAME.search(name) else ROWS_PER_VALUE))


def numbers_identify(name: str, distinct: int, rows: int, span: float) -> bool:
    """Whether some whole numbers are an identifier. `span` is the distance from the lowest to the highest."""
    if rows < 20:
        return False
    if distinct == rows:
        # Measurements packed this densely would have many ties. A short series may be years.
        return (rows > LONGEST_SERIES and rows**2 >= 40 * span) or bool(_NAME.search(name) or _INDEX.search(name))
    return bool(_NAME.search(name)) and distinct > np.clip(rows / ROWS_PER_NAMED_VALUE, MIN_VALUES, MANY_NUMBERS)
