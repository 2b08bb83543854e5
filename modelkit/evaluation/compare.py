"""Models side by side."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, ModelkitError
from modelkit.core.options import require_type
from modelkit.core.result import Result
from modelkit.core.summary import Bullets, Column, Summary, Table
from modelkit.core.wording import counted, listing, quoted, with_article
from modelkit.data.columns import Coded
from modelkit.data.rows import Block
from modelkit.models.families.multinomial import MultinomialFit
from modelkit.models.families.ols import LinearFit
from modelkit.models.families.ordinal import OrdinalFit
from modelkit.models.fit import Fit
from modelkit.models.likelihood_fit import ClassFit

MANY_COLUMNS = 200


def compare(*fits: Fit, names: Sequence[str] | None = None) -> "Comparison":
    """Set fits of the same response and rows side by side, and test each against the one before, where they nest.

    Args:
        *fits: Two or more, as separate arguments.
        names: What to call the models. By default "Model 1", "Model 2" and so on.

    Returns:
        A result whose `tidy()` has a row for each fit, and whose `coefficients()` has all their estimates.
    """
    for fit in fits:
        require_type("compare", fit, Fit, "regressions, as separate arguments")
    if len(fits) < 2:
        raise ModelkitError(f"compare needs at least two fits, but got {len(fits)}.")
    names = [f"Model {i + 1}" for i in range(len(fits))] if names is None else names
    labels = [str(name) for name in names] if isinstance(names, Iterable) and not isinstance(names, str) else []
    if len(labels) != len(fits) or len(set(labels)) != len(fits):
        raise ModelkitError(f"names= needs a list of {len(fits)} different names, one for each fit.")
    for label, fit in zip(labels[1:], fits[1:], strict=True):
        _require_same_rows(fits[0], fit, labels[0], label)
    tests: list[dict[str, Any]] = [{}]
    notes = []
    for (before, earlier), (after, later) in pairwise(zip(labels, fits, strict=True)):
        smaller, larger = sorted((earlier, later), key=lambda fit: fit._model.basis.rank)
        extra = _directions_beyond(larger, smaller) if _same_family(larger, smaller) else None
        tests.append({} if extra is None or not len(extra) else larger.test_directions(extra))
        if isinstance(earlier, OrdinalFit) and isinstance(later, OrdinalFit) and not _same_family(earlier, later):
            notes.append(f"{before} and {after} put the classes in different orders, so there is no test.")
        elif extra is None:
            notes.append(
                f"Neither of {before} and {after} contains the other, so there is no test; compare AIC or BIC."
            )
        elif not len(extra):
            notes.append(f"{before} and {after} are the same model, written in two ways.")
    if len(references := {str(fit.reference) for fit in fits if isinstance(fit, MultinomialFit)}) > 1:
        notes.append(f"The reference classes differ ({listing(sorted(references))}), so the estimates do not compare.")
    if len({fit._model.basis.spans_constant for fit in fits}) > 1:
        notes.append("R² is left out, because it is measured from zero for a model without an intercept.")
    return Comparison(tuple(labels), fits, tuple(tests), tuple(notes))


def _same_family(first: Fit, other: Fit) -> bool:
    """Ordinal fits nest only if they put the classes in one order, or its reverse."""
    if isinstance(first, OrdinalFit) and isinstance(other, OrdinalFit):
        return first.classes in (other.classes, other.classes[::-1])
    return type(first) is type(other)


def _kind(fit: Fit) -> str:
    order = f", {fit._model.response.spelled_order()}" if isinstance(fit, OrdinalFit) else ""
    return f" ({fit.family.title.lower()}{order})"


def _same_response(first: Fit, other: Fit) -> bool:
    if isinstance(first, ClassFit) and isinstance(other, ClassFit):
        return np.array_equal(
            first.y, Coded(other.y.astype(np.intp), other.outcomes.levels).positions_in(first.classes)
        )
    return np.allclose(first.y, other.y, rtol=1e-12, atol=0)


def _require_same_rows(first: Fit, other: Fit, first_name: str, name: str) -> None:
    if type(first) is not type(other) and not (isinstance(first, ClassFit) and isinstance(other, ClassFit)):
        raise ModelkitError(
            f"{first_name} is {with_article(first.title.lower())} and {name} is {with_article(other.title.lower())}, "
            "so their likelihoods cannot be compared."
        )
    one, two = first.problem.sample, other.problem.sample
    if not one.labels.equals(two.labels):
        sizes = f" ({len(one):,} and {len(two):,})" if len(one) != len(two) else ", or on rows in another order"
        raise DataError(
            f"{first_name} and {name} were fitted on different rows{sizes}, so they cannot be compared. "
            + " ".join(["Fit both to one table, without the rows that either lacks.", *one.notes, *two.notes])
        )
    if not _same_response(first, other):
        differ = (
            "have different values or events of"
            if first.response == other.response
            else f"model {quoted(first.response)} and"
        )
        raise DataError(f"{first_name} and {name} {differ} {quoted(other.response)}, so they cannot be compared.")
    if not np.all((1 if one.weights is None else one.weights) == (1 if two.weights is None else two.weights)):
        raise DataError(f"{first_name} and {name} weight the rows differently, so they cannot be compared.")


def _directions_beyond(larger: Fit, smaller: Fit) -> Array | None:
    """What `larger` adds to `smaller`, or None if it does not contain it. Columns decide, not names."""
    rank, extra = smaller.basis.rank, larger.basis.rank - smaller.basis.rank
    least = 1 - 1e-10 - 1e-14 * max(_rounding(larger), _rounding(smaller))
    if rank <= max(MANY_COLUMNS, 2 * extra):
        directions, cosines, _ = np.linalg.svd(_projected(np.eye(rank), smaller, larger))
        return directions[:, rank:].T if cosines.min() > least else None
    # The two share most of their columns. What a few random vectors lose on the way there and back is all that differs.
    rng = np.random.default_rng(0)
    stray = _lost(rng.normal(size=(rank, 4)), smaller, larger)
    if np.linalg.svd(_projected(stray, smaller, larger), compute_uv=False).min() <= least:
        return None
    return _lost(rng.normal(size=(rank + extra, extra + 4)), larger, smaller)[:, :extra].T


def _lost(vectors: Array, own: Fit, other: Fit) -> Array:
    """Orthonormal vectors that span the parts of `vectors` outside the `other` fit's columns, the largest first."""
    rest = vectors - _projected(_projected(vectors, own, other), other, own)
    return np.linalg.svd(rest, full_matrices=False).U


def _projected(vectors: Array, source: Fit, target: Fit) -> Array:
    """Vectors in one fit's orthonormal coordinates, projected on the columns of another and put in its coordinates."""
    basis = source.basis
    coefficients = basis.to_shifted(basis.from_orthonormal @ vectors)

    def cross(block: Block) -> Array:
        own = source.problem.matrix.take(block.at, basis.shift).mapped(coefficients)
        return block.x.summed_with(block.weighted(own).T)

    return target.basis.from_orthonormal.T @ target.rows.sum(cross, dense=True)


def _rounding(fit: Fit) -> float:
    """By how much rounding error grows on the way to orthonormal columns."""
    return fit._model.basis.inflation if fit._model.basis.well_conditioned else fit._model.basis.inflation**0.5


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The result of `compare`."""

    names: tuple[str, ...]
    fits: tuple[Fit, ...]
    tests: tuple[dict[str, Any], ...]
    notes: tuple[str, ...]

    def tidy(self) -> pd.DataFrame:
        """One row per model. `df`, `statistic` and `p_value` test it against the model before."""
        table = pd.concat([fit.glance().drop(columns=["statistic", "p_value"]) for fit in self.fits], ignore_index=True)
        if len({fit._model.basis.spans_constant for fit in self.fits}) > 1:
            table[table.filter(like="r_squared").columns] = np.nan
        table.insert(0, "model", self.names)
        table.insert(1, "formula", [fit.formula for fit in self.fits])
        return table.join(pd.DataFrame(self.tests, columns=["df", "statistic", "p_value"], dtype=float))

    def glance(self) -> pd.DataFrame:
        """One row: the number of rows and of models, and the best model by AIC and by BIC."""
        table = self.tidy().set_index("model")
        best = {"best_aic": table["aic"].idxmin(), "best_bic": table["bic"].idxmin()}
        return pd.DataFrame([{"n": self.fits[0].n, "n_models": len(table), **best}])

    def coefficients(self) -> pd.DataFrame:
        """The `tidy()` of every fit, one below the other, with a `model` column."""
        tables = {name: fit.tidy() for name, fit in zip(self.names, self.fits, strict=True)}
        return pd.concat(tables, names=["model", None]).reset_index(0).reset_index(drop=True)

    def _summary(self) -> Summary:
        table, linear = self.tidy(), isinstance(self.fits[0], LinearFit)
        quality = (
            [
                Column("R²", table["r_squared"], fmt.decimals(4)),
                Column("Residual SD", table["sigma"], fmt.significant),
            ]
            if linear
            else [Column("Deviance", table["deviance"], fmt.decimals(1))]
        )
        columns = [
            Column("Model", table["model"]),
            Column("Model df", table["df_model"], fmt.counts),
            *quality,
            Column("AIC", table["aic"], fmt.decimals(1)),
            Column("BIC", table["bic"], fmt.decimals(1)),
        ]
        footnote = "Lower AIC and BIC are better."
        if table["df"].notna().any():
            columns.append(Column("Test df", table["df"], fmt.counts))
            columns.append(Column("F" if linear else "Chi-square", table["statistic"], fmt.decimals(2)))
            columns.append(Column("p", table["p_value"], fmt.p_values))
            footnote += " Each test is against the model above; a small p favours the larger of the two."
        kinds = [_kind(fit) for fit in self.fits]
        described = zip(self.names, kinds if len(set(kinds)) > 1 else [""] * len(kinds), self.fits, strict=True)
        formulas = Bullets("", [f"{name}{kind}: {fit.formula}" for name, kind, fit in described])
        fit_table = Table(f"Fit to the same {counted(self.fits[0].n, self.fits[0].unit)}", columns, footnote)
        return Summary("Comparison of models", "", [formulas, fit_table, self._estimates_table()], self.notes)

    def _estimates_table(self) -> Table:
        every = self.coefficients().assign(term=[name for fit in self.fits for name in fit._model.coefficient_names])
        terms, shared = every["term"].unique(), fmt.matching(every["estimate"], every["std_error"])
        columns = [Column("Term", terms)]
        for name, rows in every.groupby("model", sort=False):
            own = rows.drop_duplicates("term").set_index("term").reindex(terms)
            columns += [Column(str(name), own["estimate"], shared), Column("SE", own["std_error"], shared)]
        return Table("Estimates, each beside its standard error", columns)
