"""The result of `woe_bins`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.binning.edits import Edit, checked_edges, checked_groups, checked_merge, replayed
from modelkit.binning.options import variable_named
from modelkit.binning.rows import BinningRows, read_values, recounted
from modelkit.binning.screening import MANY_LEVELS, TEXT, Flag, cells_identify, cross_validated_iv, flag_of_bins
from modelkit.binning.search import Limits
from modelkit.binning.summaries import binning_notes, bins_summary
from modelkit.binning.table import Binning
from modelkit.binning.target import Target
from modelkit.binning.unseen import UnseenCounts
from modelkit.binning.woe import Totals
from modelkit.core.digests import digest_of_parts
from modelkit.core.errors import DataError, ModelkitError, warn
from modelkit.core.result import Result
from modelkit.core.summary import Summary
from modelkit.core.wording import quoted
from modelkit.data.frames import Data, as_frame
from modelkit.data.variables import HasInputs, Variable

NOT_SAVED = "Its bins were not saved. To use it, make them again from the data."


class Figures(NamedTuple):
    """A variable's row of the screening table, which holds none of its values."""

    kind: str
    bins: int
    iv: float
    cv_iv: float
    gini: float
    missing_share: float
    trend: str


@dataclass(frozen=True, eq=False)
class Candidate:
    """One variable of the formula. A date, or text that cannot be binned, has neither `cells` nor `binning`."""

    limits: Limits
    cells: Binning | None
    """The finest bins, among whose edges the search chose."""
    binning: Binning | None
    unfit: Flag | None
    saved_figures: Figures | None = None
    """All that `redacted` leaves of the bins."""

    @property
    def figures(self) -> Figures | None:
        """Of bins that are at hand, `cv_iv` is left blank, as it is slow."""
        if not (self.binning and self.cells):
            return self.saved_figures
        own, missing = self.binning, self.cells.count[self.cells.missing_bin] / self.cells.count.sum()
        return Figures(own.kind, int(np.count_nonzero(own.count)), own.iv, np.nan, own.gini, missing, own.shape)

    def redacted(self, cv_iv: float) -> "Candidate":
        """The figures and the flag, without any level, edge or special code."""
        flag = self.unfit or (flag_of_bins(self.binning, redacted=True) if self.binning else None)
        if flag and flag.word == TEXT.word:
            flag = TEXT  # In an older file, its reason quotes values.
        figures = self.figures and self.figures._replace(cv_iv=cv_iv)
        return Candidate(replace(self.limits, special=()), None, None, flag, figures)

    @property
    def flag(self) -> Flag | None:
        return self.unfit or (flag_of_bins(self.binning) if self.binning else None)

    def edited(self, binning: Binning) -> "Candidate":
        """Bins made on purpose overrule a complaint about the automatic ones, but not one about the column."""
        stands = self.unfit and (self.unfit.word in ("leak", "identifier") or binning.trend != "free")
        return replace(self, binning=binning, unfit=self.unfit if stands else None)


@dataclass(frozen=True, eq=False, repr=False)
class Bins(Result, HasInputs):
    """The bins of some variables. Everything but `rows` is plain data, and only edits need the rows."""

    formula: str
    target: Target
    totals: Totals
    smoothing: float
    candidates: Mapping[str, Candidate]
    edits: tuple[Edit, ...]
    row_notes: tuple[str, ...]
    rows: BinningRows | None = None
    saved_fingerprint: str | None = None
    """`fingerprint`, from before some candidates were redacted."""

    @property
    def binnings(self) -> list[Binning]:
        return [each.binning for each in self.candidates.values() if each.binning]

    @property
    def variables(self) -> list[str]:
        """The variables that have bins."""
        return [each.name for each in self.binnings]

    @cached_property
    def shown(self) -> list[Binning]:
        """The bins that are printed, drawn and saved: not an identifier's, nor many levels that say nothing."""
        # Files of format 1 and 2 have no fingerprint, and may have an identifier that was not flagged.
        recheck = self.rows is None and self.saved_fingerprint is None and self.target.weights is None
        edited = {edit.variable for edit in self.edits}

        def is_private(each: Candidate, own: Binning) -> bool:
            if recheck and each.cells and own.name not in edited and cells_identify(each.cells):
                return True
            if not (flag := each.flag) or not flag.excludes:
                return False
            return flag.word == "identifier" or (flag.word != "leak" and len(own.rules.listed) > MANY_LEVELS)

        return [own for own in self.binnings if not is_private(self.candidates[own.name], own)]

    @property
    def fingerprint(self) -> str:
        """A digest of the rows and bads in the finest bins of every candidate."""
        cells = [each.cells for each in self.candidates.values() if each.cells]
        parts = ((each.name, [one.label for one in each.bins], each.count, each.events) for each in cells)
        return self.saved_fingerprint or digest_of_parts(part for own in parts for part in own)

    def redacted(self, used: Collection[str] | None = None) -> "Bins":
        """These bins without their rows, and with no value of a variable that is not `used`, or else `shown`."""
        used = {each.name for each in self.shown} if used is None else used
        candidates = {
            name: each if name in used else each.redacted(self._cv_iv(name)) for name, each in self.candidates.items()
        }
        edits = self.edits_showing(used)
        return replace(self, candidates=candidates, edits=edits, rows=None, saved_fingerprint=self.fingerprint)

    def edits_showing(self, used: Collection[str]) -> tuple[Edit, ...]:
        return tuple(edit if edit.variable in used else edit.redacted() for edit in self.edits)

    @property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        flags = [f"{name}: {flag.reason}" for name, each in self.candidates.items() if (flag := each.flag)]
        return (*binning_notes(self, self.shown), *flags)

    def input_variables(self) -> list[Variable]:
        return [each.variable for each in self.binnings]

    def __getitem__(self, name: str) -> Binning:
        """One variable's bins."""
        candidate = self.candidates[variable_named(name, self.candidates, "The call")]
        if candidate.binning is None:
            reason = NOT_SAVED if candidate.saved_figures else candidate.unfit and candidate.unfit.reason
            raise DataError(f"{quoted(name)} has no bins. {reason}")
        return candidate.binning

    def tidy(self) -> pd.DataFrame:
        """One row per bin. `iv` is the bin's part of its variable's information value."""
        tables = [each.tidy() for each in self.binnings]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def glance(self) -> pd.DataFrame:
        """One row: the counts of rows, bads, variables and edits."""
        n, events = self.totals
        row = {"n": n, "events": events, "event_rate": events / n, "n_candidates": len(self.candidates)}
        return pd.DataFrame([row | {"n_variables": len(self.variables), "n_edits": len(self.edits)}])

    def screening(self) -> pd.DataFrame:
        """One row per variable, the highest IV first. `cv_iv` repeats the automatic binning, so an edit blanks it."""
        return self._strongest(None)

    def _strongest(self, most: int | None) -> pd.DataFrame:
        """The first rows of `screening`. `cv_iv` is slow, so it is worked out for these alone."""
        table = self._screening[:most]
        return table.assign(cv_iv=[self._cv_iv(name) for name in table["variable"]])

    def _cv_iv(self, name: str) -> float:
        each = self.candidates[name]
        if each.saved_figures:
            return each.saved_figures.cv_iv
        if not each.cells or any(edit.variable == name for edit in self.edits):
            return np.nan
        if name not in self._cv_ivs:
            self._cv_ivs[name] = cross_validated_iv(each.cells, each.limits, self.smoothing)
        return self._cv_ivs[name]

    @cached_property
    def _cv_ivs(self) -> dict[str, float]:
        return {}

    @cached_property
    def _screening(self) -> pd.DataFrame:
        rows = []
        for name, each in self.candidates.items():
            row: dict[str, Any] = {"variable": name, "flag": "", "reason": "", "kind": "", "trend": ""}
            if flag := each.flag:
                row |= {"flag": flag.word, "reason": flag.reason}
            if figures := each.figures:
                row |= figures._asdict()
            rows.append(row)
        columns = ["variable", *Figures._fields, "flag", "reason"]
        table = pd.DataFrame(rows, columns=columns).astype({"bins": "Int64"})
        return table.sort_values("iv", ascending=False, kind="stable", ignore_index=True)

    def log(self) -> pd.DataFrame:
        """One row per edit, in order, with its reason."""
        rows = [(edit.variable, edit.action, edit.description, edit.why) for edit in self.edits]
        return pd.DataFrame(rows, columns=["variable", "action", "change", "why"])

    def transform(self, data: Data = None) -> pd.DataFrame:
        """A column of WOE for each variable, on the index of `data`. Values that training never had get 0.

        Args:
            data: By default, the training rows.

        Returns:
            A DataFrame with a column for each variable that has bins.
        """
        frame = self.training_rows().whole().frame if data is None else as_frame(data)
        values = read_values(self.binnings, frame)
        columns = {each.name: each.per_row(each.woe, values[each.name]) for each in self.binnings}
        if (unseen := UnseenCounts.of(self.binnings, values)).rows:
            warn(unseen.note(self.binnings, "Such values get a WOE of 0."))
        return pd.DataFrame(columns, index=frame.index, copy=False)

    def cut(self, name: str, edges: Sequence[float], *, why: str = "", data: Data = None) -> "Bins":
        """New bins, with a variable cut at exactly these edges, whatever the limits. A bin includes its lower edge.

        Args:
            name: A numeric variable.
            edges: At most 250 finite numbers.
            why: The reason, for the log and the model document.
            data: The training rows, if these bins no longer hold them.

        Returns:
            The edited bins. These stay as they are.
        """
        return self._edited(Edit(self[name].name, "cut", checked_edges(edges), str(why)), data)

    def group(self, name: str, groups: Sequence[Sequence[Any]], *, why: str = "", data: Data = None) -> "Bins":
        """New bins, in which each list of levels is one bin. The other levels stay together as they were.

        Args:
            name: A categorical variable.
            groups: Lists of levels, such as [["Self", "Sales"]].
            why: The reason, for the log and the model document.
            data: The training rows, if these bins no longer hold them.

        Returns:
            The edited bins. These stay as they are.
        """
        return self._edited(Edit(self[name].name, "group", checked_groups(self[name], groups), str(why)), data)

    def merge(self, name: str, value: Any, *, into: Any, why: str = "", data: Data = None) -> "Bins":
        """New bins, with missing values (None) or a special code moved to the bin that holds the value `into`.

        Args:
            name: A variable.
            value: A special code, or None for missing values.
            into: A number, level or special code in the bin to join; None for that of missing values.
            why: The reason, for the log and the model document.
            data: The training rows, if these bins no longer hold them.

        Returns:
            The edited bins. These stay as they are.
        """
        return self._edited(Edit(self[name].name, "merge", checked_merge(self[name], value, into), str(why)), data)

    def _edited(self, edit: Edit, data: Data) -> "Bins":
        merges = [earlier for earlier in self.edits if earlier.action == "merge" and edit.action != "merge"]
        (binning,) = recounted(
            [replayed(self[edit.variable], [*merges, edit])], self.training_rows(data), self.smoothing
        )
        if not np.allclose(binning.totals, self.totals, rtol=1e-9):
            raise DataError(
                f"data= must be the rows that the bins were made on, which count {self.totals.n:,.10g} with "
                f"{self.totals.events:,.10g} bads, but has {binning.totals.n:,.10g} with "
                f"{binning.totals.events:,.10g}."
            )
        filled = [each for each in binning.ordinary if each.count] if edit.action == "cut" else []
        for end in (0, -1) if filled else ():
            if not binning.ordinary[end].count and filled[end].woe < 0:
                warn(
                    f"{binning.name} has no training rows in {binning.ordinary[end].label}, so values there count as "
                    f"average, and safer than those in {filled[end].label}. Drop that edge, or build the card with "
                    'unseen="worst".'
                )
        changed = self.candidates[edit.variable].edited(binning)
        return replace(self, candidates={**self.candidates, edit.variable: changed}, edits=(*self.edits, edit))

    def training_rows(self, data: Data = None) -> BinningRows:
        """The rows that the bins were counted on, or those of `data` in their place."""
        if data is not None:
            return self.target.rows(self.binnings, data)
        if self.rows is None:
            raise ModelkitError("This result no longer holds its training rows. Pass the data, or build it again.")
        return self.rows

    def _summary(self) -> Summary:
        return bins_summary(self)
