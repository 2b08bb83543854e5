"""Reading a table of bins for new rows, and telling the user of values that training never had."""

from collections.abc import Mapping, Sequence

import numpy as np

from modelkit.binning.rows import spans
from modelkit.binning.table import Binning
from modelkit.core.arrays import Array
from modelkit.core.threads import in_order
from modelkit.core.wording import agreeing, counted, listing, nearest, quoted, quoted_listing
from modelkit.data.columns import Coded, Values, plain_level


def looked_up(binning: Binning, by_bin: Array, values: Values) -> Array:
    """The entry of `by_bin` for each value's bin."""
    found = np.empty(len(values), dtype=by_bin.dtype)
    list(
        in_order(
            lambda span: by_bin.take(binning.locate(values[span]), out=found[span], mode="clip"), spans(len(found))
        )
    )
    return found


def unseen_sentence(binnings: Sequence[Binning], values: Mapping[str, Values]) -> str:
    """How many rows fall in a bin that was empty in training, and through which values; "" if none does."""
    marks = {each: looked_up(each, each.count == 0, values[each.name]) for each in binnings if not each.count.all()}
    marks = {each: marked for each, marked in marks.items() if marked.any()}
    if not marks:
        return ""
    count = int(np.logical_or.reduce(list(marks.values())).sum())
    causes = (f"{each.name} {_described(each, values[each.name][marked])}" for each, marked in marks.items())
    return (
        f"{counted(count, 'row')} {agreeing(count, 'has', 'have')} a value that training never had: {listing(causes)}."
    )


def _described(binning: Binning, values: Values) -> str:
    if isinstance(values, Coded):
        distinct = [None if code < 0 else values.levels[code] for code in np.unique(values.codes)]
    else:
        distinct = [None if np.isnan(value) else plain_level(value) for value in np.unique(values)]
    named = [value for value in distinct if value is not None]
    words = [quoted_listing(named, most=3, last="or")] * bool(named) + ["missing"] * (len(named) < len(distinct))
    known = [level for each in binning.ordinary for level in each.levels]
    near = next(filter(None, (nearest(value, known) for value in named[:3] if isinstance(value, str))), None)
    return f"is {' or '.join(words)} in {len(values):,}" + f" (did you mean {quoted(near)}?)" * (near is not None)
