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
from modelkit.core.notes import Note, Template
from modelkit.core.options import require_type
from modelkit.core.result import Result
from modelkit.core.summary import Bullets, Column, Summary, Table
from modelkit.core.wording import counted, quoted
from modelkit.data.columns import Coded
from modelkit.data.rows import Block
from modelkit.models.fit import Fit
from modelkit.models.inference import test_directions
from modelkit.models.model import FittedModel

MANY_COLUMNS = 200

DIFFERENT_ORDERS = Template(
    "different_class_orders", "{first} and {second} put the classes in different orders, so there is no test."
)
NOT_NESTED = Template(
    "not_nested", "Neither of {first} and {second} contains the other, so there is no test; compare AIC or BIC."
)
SAME_MODEL = Template("same_model", "{first} and {second} are the same model, written in two ways.")
DIFFERENT_REFERENCES = Template(
    "different_references", "The reference classes differ ({classes:and}), so the estimates do not compare."
)
R_SQUARED_LEFT_OUT = Template(
    "r_squared_left_out", "R² is left out, because it is measured from zero for a model without an intercept."
)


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
    models = [fit._model for fit in fits]
    for label, model in zip(labels[1:], models[1:], strict=True):
        _require_comparable(models[0], model, labels[0], label)
    tests: list[dict[str, Any]] = [{}]
    notes = []
    for (first, second), pair in zip(pairwise(labels), pairwise(models), strict=True):
        test, why_not = _nested_test(*sorted(pair, key=lambda model: model.basis.rank))
        tests.append(test)
        if why_not is not None:
            notes.append(why_not(first=first, second=second))
    unordered = [model.response for model in models if model.family.kind == "classes" and not model.family.ordered]
    if len(references := {str(response.reference_level) for response in unordered}) > 1:
        notes.append(DIFFERENT_REFERENCES(classes=sorted(references)))
    if len({model.basis.spans_constant for model in models}) > 1:
        notes.append(R_SQUARED_LEFT_OUT())
    return Comparison(tuple(labels), fits, tuple(tests), tuple(notes))


def _require_comparable(first: FittedModel, other: FittedModel, first_name: str, name: str) -> None:
    """Raise unless the two likelihoods are of the same observations."""
    both, family = f"{first_name} and {name}", first.family
    # Models of classes all give probabilities. Those of numbers may give densities, which compare only in one family.
    if family.kind != other.family.kind or (family.kind == "number" and family != other.family):
        raise ModelkitError(
            f"{both} are of different kinds ({family.title.lower()} and {other.family.title.lower()}), "
            "so their likelihoods cannot be compared."
        )
    one, two = first.frame.sample, other.frame.sample
    if not one.labels.equals(two.labels):
        problem = f"{both} were fitted on different rows ({len(one):,} and {len(two):,}), so they cannot be compared."
        if len(one) == len(two):
            problem = f"{both} were fitted on different rows, or on rows in another order, so they cannot be compared."
        advice = "Fit both to one table, without the rows that either lacks."
        raise DataError(" ".join([problem, advice, *one.notes, *two.notes]))
    if not _same_response(first, other):
        response, other_response = quoted(first.response.name), quoted(other.response.name)
        if response == other_response:
            raise DataError(f"{both} have different values or events of {response}, so they cannot be compared.")
        raise DataError(f"{both} model {response} and {other_response}, so they cannot be compared.")
    if not np.all((1 if one.weights is None else one.weights) == (1 if two.weights is None else two.weights)):
        raise DataError(f"{both} weight the rows differently, so they cannot be compared.")


def _same_response(first: FittedModel, other: FittedModel) -> bool:
    y = other.y
    if first.family.kind == "classes":
        y = Coded(y.astype(np.intp), other.response.levels).positions_in(first.response.levels)
    return np.allclose(first.y, y, rtol=1e-12, atol=0)


def _nested_test(smaller: FittedModel, larger: FittedModel) -> tuple[dict[str, Any], Template | None]:
    """The test of what `larger` adds, or else the reason why there is none."""
    if smaller.family != larger.family:
        return {}, NOT_NESTED
    if larger.family.ordered and smaller.response.levels not in (levels := larger.response.levels, levels[::-1]):
        return {}, DIFFERENT_ORDERS
    if (added := _added_directions(smaller, larger)) is None:
        return {}, NOT_NESTED
    return (test_directions(larger, added), None) if len(added) else ({}, SAME_MODEL)


def _added_directions(smaller: FittedModel, larger: FittedModel) -> Array | None:
    """What `larger` adds to `smaller`, or None if it does not contain it. Columns decide, not names."""
    rank, extra = smaller.basis.rank, larger.basis.rank - smaller.basis.rank
    least_cosine = 1 - 1e-10 - 1e-14 * max(_error_growth(larger), _error_growth(smaller))
    if rank <= max(MANY_COLUMNS, 2 * extra):
        directions, cosines, _ = np.linalg.svd(_projected(np.eye(rank), smaller, larger))
        return directions[:, rank:].T if cosines.min() > least_cosine else None
    # Wide models that share most columns: projecting a few random vectors there and back finds all that differs.
    rng = np.random.default_rng(0)
    outside = _parts_outside(rng.normal(size=(rank, 4)), smaller, larger)
    if np.linalg.svd(_projected(outside, smaller, larger), compute_uv=False).min() <= least_cosine:
        return None
    return _parts_outside(rng.normal(size=(rank + extra, extra + 4)), larger, smaller)[:, :extra].T


def _parts_outside(vectors: Array, model: FittedModel, other: FittedModel) -> Array:
    """Orthonormal vectors that span the parts of a model's `vectors` outside the other's columns, the largest first."""
    rest = vectors - _projected(_projected(vectors, model, other), other, model)
    return np.linalg.svd(rest, full_matrices=False).U


def _projected(vectors: Array, source: FittedModel, target: FittedModel) -> Array:
    """Vectors in one model's orthonormal coordinates, projected on the columns of another, in its coordinates."""
    basis = source.basis
    coefficients = basis.to_shifted(basis.from_orthonormal @ vectors)

    def cross(block: Block) -> Array:
        values = source.frame.matrix.take(block.at, basis.shift).mapped(coefficients)
        return block.x.summed_with(block.weighted(values).T)

    return target.basis.from_orthonormal.T @ target.rows.sum(cross, dense=True)


def _error_growth(model: FittedModel) -> float:
    """By how much rounding error grows on the way to orthonormal columns."""
    return model.basis.inflation if model.basis.well_conditioned else model.basis.inflation**0.5


def _family_label(model: FittedModel) -> str:
    title = model.family.title.lower()
    return f"{title}, {model.response.spelled_order()}" if model.family.ordered else title


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The result of `compare`."""

    _names: tuple[str, ...]
    _fits: tuple[Fit, ...]
    _tests: tuple[dict[str, Any], ...]
    notes: tuple[Note, ...]

    def tidy(self) -> pd.DataFrame:
        """One row per model. `df`, `statistic` and `p_value` test it against the model before."""
        table = pd.concat(
            [fit.glance().drop(columns=["statistic", "p_value"]) for fit in self._fits], ignore_index=True
        )
        if R_SQUARED_LEFT_OUT.among(self.notes):
            table[table.filter(like="r_squared").columns] = np.nan
        table.insert(0, "model", self._names)
        table.insert(1, "formula", [fit.formula for fit in self._fits])
        return table.join(pd.DataFrame(self._tests, columns=["df", "statistic", "p_value"], dtype=float))

    def glance(self) -> pd.DataFrame:
        """One row: the number of rows and of models, and the best model by AIC and by BIC."""
        table = self.tidy().set_index("model")
        best = {"best_aic": table["aic"].idxmin(), "best_bic": table["bic"].idxmin()}
        return pd.DataFrame([{"n": self._fits[0].n, "n_models": len(table), **best}])

    def coefficients(self) -> pd.DataFrame:
        """The `tidy()` of every fit, one below the other, with a `model` column."""
        tables = {name: fit.tidy() for name, fit in zip(self._names, self._fits, strict=True)}
        return pd.concat(tables, names=["model", None]).reset_index(0).reset_index(drop=True)

    def _summary(self) -> Summary:
        table, linear = self.tidy(), self._fits[0].family.least_squares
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
        labels, families = list(self._names), [_family_label(fit._model) for fit in self._fits]
        if len(set(families)) > 1:
            labels = [f"{name} ({family})" for name, family in zip(labels, families, strict=True)]
        formulas = Bullets("", [f"{label}: {fit.formula}" for label, fit in zip(labels, self._fits, strict=True)])
        fit_table = Table(f"Fit to the same {counted(self._fits[0].n, self._fits[0]._model.unit)}", columns, footnote)
        return Summary("Comparison of models", "", [formulas, fit_table, self._estimates_table()], self.notes)

    def _estimates_table(self) -> Table:
        every = self.coefficients().assign(term=[name for fit in self._fits for name in fit._model.coefficient_names])
        terms, shared = every["term"].unique(), fmt.matching(every["estimate"], every["std_error"])
        columns = [Column("Term", terms)]
        for name, rows in every.groupby("model", sort=False):
            by_term = rows.drop_duplicates("term").set_index("term").reindex(terms)
            columns += [Column(str(name), by_term["estimate"], shared), Column("SE", by_term["std_error"], shared)]
        return Table("Estimates, each beside its standard error", columns)
