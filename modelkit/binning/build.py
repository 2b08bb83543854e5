"""`woe_bins`: two passes over the rows, and then a search on the counts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modelkit.binning.bins import Bins, Candidate
from modelkit.binning.cells import finer_cells, level_cells, number_cells
from modelkit.binning.census import NumberCensus, add_few, take_census
from modelkit.binning.edits import replayed
from modelkit.binning.options import limits_for, require_amount
from modelkit.binning.rows import RawRows, recounted
from modelkit.binning.screening import DATE, unfit_counts, unfit_values
from modelkit.binning.search import Limits, best_bins
from modelkit.binning.table import Binning
from modelkit.binning.target import Posed, pose_bins
from modelkit.binning.woe import Totals, usual_smoothing
from modelkit.core.errors import DataError
from modelkit.core.threads import in_order
from modelkit.core.wording import quoted
from modelkit.data.batches import add
from modelkit.data.float32 import as_decimals
from modelkit.data.frames import Data


def woe_bins(
    formula: str,
    data: Data,
    *,
    event: Any = None,
    weights: str | None = None,
    special: Any = None,
    trend: str | Mapping[str, str] = "auto",
    max_bins: int | Mapping[str, int] = 8,
    min_bins: int | Mapping[str, int] = 1,
    min_share: float | Mapping[str, float] = 0.01,
    min_events: float | Mapping[str, float] = 0,
    candidates: int | Mapping[str, int] = 50,
    objective: str | Mapping[str, str] = "likelihood",
    smoothing: float | None = None,
) -> Bins:
    """Find the best bins of each variable, and their weight of evidence.

    The options from `special` to `objective` take one value, or a dict by variable with "." for the others.

    Args:
        formula: Such as "BAD ~ . - ID". C(x) treats numbers as categories.
        data: A DataFrame or other table; or Parquet files, DuckDB or Spark, which are read in batches.
        event: The bad outcome. Needed unless the response is 0/1 or boolean.
        weights: A column of frequencies, which may be fractional.
        special: Codes that get a bin of their own, such as {"INCOME": [-999]}.
        trend: How the bad rate must run: "rising", "falling", "peak", "valley" or "free". "auto" is monotone
            unless another shape fits clearly better.
        max_bins: The most bins of values; those of missing values and special codes come on top.
        min_bins: The fewest. It is an error if the other limits do not allow so many.
        min_share: The least share of all rows in a bin of values.
        min_events: The fewest bads in a bin of values, and the fewest goods.
        candidates: Edges are chosen among those near this many quantiles.
        objective: What the bins maximize: the binomial "likelihood", or "iv". For "iv", one more pass over the rows
            tries ten times finer edges beside those first chosen.
        smoothing: Rows at the overall bad rate that are added to each bin before its WOE is taken. By default 5,
            or as many as hold half a row of the rarer outcome, if that is more.

    Returns:
        The bins of every variable, to inspect, edit, or give to `scorecard` as `bins=`.
    """
    if smoothing is not None:
        require_amount("smoothing", smoothing)
    posed = pose_bins(formula, data, event, weights)
    options = {
        "special": special,
        "trend": trend,
        "max_bins": max_bins,
        "min_bins": min_bins,
        "min_share": min_share,
        "min_events": min_events,
        "candidates": candidates,
        "objective": objective,
    }
    return find_bins(posed, limits_for(posed.kinds, options, woe_bins.__kwdefaults__ or {}), smoothing)


def find_bins(posed: Posed, limits: Mapping[str, Limits], smoothing: float | None) -> Bins:
    """`woe_bins` on rows that are already posed."""
    special = {name: limits[name].special for name, kind in posed.kinds.items() if kind != "date"}
    combine = partial(add_few, list(special)) if posed.rows.streamed else add
    totals, *censuses = posed.rows.sum(partial(take_census, special), combine=combine)
    totals, blank, flags = Totals(*totals.tolist()), [], {}
    smoothing = usual_smoothing(totals) if smoothing is None else float(smoothing)
    for (name, codes), census in zip(special.items(), censuses, strict=True):
        _require_events(name, limits[name].min_events, totals)
        _require_held(name, codes, posed.rows.dtype_of(name))
        flags[name] = unfit_values(name, census, declared=name in posed.declared)
        if isinstance(census, NumberCensus):
            blank.append(number_cells(name, census, codes, limits[name].candidates, limits[name].min_share * totals.n))
        elif flags[name] is None:
            blank.append(level_cells(name, posed.kinds[name], census, codes, totals))
    if not blank:
        reasons = [f"{name}: {(flags.get(name) or DATE).reason}" for name in list(posed.kinds)[:3]]
        raise DataError(f"No variable can be binned. {' '.join(reasons)}")
    cells = {each.name: each for each in recounted(blank, posed.rows, smoothing)}
    binnings = _merged(list(cells.values()), limits, smoothing)
    finer = [
        finer_cells(binnings[name], cells[name], census)
        for name, census in zip(special, censuses, strict=True)
        if limits[name].objective == "iv"
        and isinstance(census, NumberCensus)
        and len(census.low) > limits[name].candidates
    ]
    if finer:
        settled = {each.name: replace(limits[each.name], trend=binnings[each.name].trend) for each in finer}
        binnings |= _merged(recounted(finer, posed.rows, smoothing), settled, smoothing)
    binnings = {
        name: replace(each, reading=posed.readings.get(name), times=posed.times.get(name))
        for name, each in binnings.items()
    }
    candidates = {
        name: Candidate(
            limits[name],
            cells.get(name),
            binnings.get(name),
            flags.get(name, DATE) or unfit_counts(cells[name], limits[name]),
        )
        for name in posed.kinds
    }
    notes = (*posed.rows.notes, *posed.target.weight_notes(len(posed.rows), totals.n))
    return Bins(posed.formula, posed.target, totals, smoothing, candidates, (), notes, posed.rows)


def _merged(cells: Sequence[Binning], limits: Mapping[str, Limits], smoothing: float) -> dict[str, Binning]:
    return {own.name: own for own in in_order(lambda each: best_bins(each, limits[each.name], smoothing), cells)}


def rebinned(bins: Bins, rows: RawRows) -> Bins:
    """The whole procedure again on other rows: the same options, and then the same edits."""
    kinds = {each.name: each.kind for each in bins.binnings}
    limits = {name: bins.candidates[name].limits for name in kinds}
    readings = {each.name: each.reading for each in bins.binnings}
    times = {each.name: each.times for each in bins.binnings if each.times is not None}
    posed = Posed(bins.formula, bins.target, kinds, frozenset(kinds), rows, readings, times)
    found = find_bins(posed, limits, bins.smoothing)
    candidates = {**bins.candidates, **found.candidates}
    for name, each in bins.candidates.items():
        # Repeated rows would hide an identifier.
        if each.unfit and each.unfit.word == "identifier":
            candidates[name] = replace(candidates[name], unfit=each.unfit)
    rules = [replayed(each, bins.edits) for each in found.binnings if any(e.variable == each.name for e in bins.edits)]
    for binning in recounted(rules, rows, bins.smoothing):
        candidates[binning.name] = candidates[binning.name].edited(binning)
    return replace(found, candidates=candidates, edits=bins.edits)


def counted_on(bins: Bins, rows: RawRows) -> Bins:
    """The same bins, with the counts and the WOE of other rows."""
    binned = {name: each for name, each in bins.candidates.items() if each.binning}
    rules = [rule for each in binned.values() for rule in (each.cells, each.binning) if rule]
    found = recounted(rules, rows, bins.smoothing)
    candidates = {
        name: replace(each, cells=cells, binning=binning)
        for (name, each), cells, binning in zip(binned.items(), found[::2], found[1::2], strict=True)
    }
    candidates = {**bins.candidates, **candidates}
    notes = (*rows.notes, *bins.target.weight_notes(len(rows), found[0].totals.n))
    return replace(
        bins, totals=found[0].totals, candidates=candidates, row_notes=notes, rows=rows, saved_fingerprint=None
    )


def _require_held(name: str, codes: tuple[Any, ...], dtype: Any) -> None:
    if getattr(dtype, "numpy_dtype", dtype) != np.float32:
        return
    with np.errstate(over="ignore"):
        stored = np.array(codes, dtype=np.float32).astype(float)
    if lost := [code for code, *held in zip(codes, stored, as_decimals(stored), strict=True) if code not in held]:
        raise DataError(
            f"{quoted(name)} is float32, which cannot hold the special code {quoted(lost[0])} exactly, so no row would "
            "match it. Convert the column to float64, and round it."
        )


def _require_events(name: str, least: float, totals: Totals) -> None:
    rarer = min(totals.events, totals.n - totals.events)
    if 2 * least > rarer:
        raise DataError(
            f"Two bins of {quoted(name)} cannot each have min_events={least:g} bads and goods: the data has "
            f"{totals.events:,.6g} bads and {totals.n - totals.events:,.6g} goods. Lower min_events, or use more "
            "rows. Weights count as frequencies."
        )
