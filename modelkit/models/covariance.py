"""The covariance of the estimates: classical, robust or clustered."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError, FitError, ModelkitError
from modelkit.core.options import require_choice
from modelkit.core.wording import counted, listing, quoted
from modelkit.data.columns import as_coded
from modelkit.data.rows import Rows
from modelkit.formulas.transforms import lump_advice
from modelkit.models.frame import ModelFrame
from modelkit.solvers.sandwich import FullLeverage, Scores, cluster_meat, row_meat

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")
FEW_CLUSTERS = 30


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of the working coefficients. `unscaled` is the inverse of the information, X'WX."""

    kind: str
    matrix: Array
    unscaled: Array
    cluster: str | None = None
    n_clusters: int = 0
    unsupported: tuple[str, ...] = ()
    """Terms with a level that lies in one row or cluster, whose residuals then add up to zero and show no error."""

    @property
    def robust(self) -> bool:
        return self.kind != "classical"

    def wald(self, contrasts: Array, coefficients: Array, given: Array) -> float:
        """The chi-square statistic for `contrasts @ coefficients == 0`, if the `given` ones are zero already.

        It is NaN where too few clusters or rows support it.
        """
        if len(given) and len(contrasts):
            both = self.wald(np.vstack([contrasts, given]), coefficients, given[:0])
            return float(np.maximum(both - self.wald(given, coefficients, given[:0]), 0))
        if not len(contrasts) or 0 < self.n_clusters <= len(contrasts):
            return np.nan
        values, spread = contrasts @ coefficients, contrasts @ self.matrix @ contrasts.T
        upper, singular = lapack.dpotrf(spread)
        if singular or not lapack.dpocon(upper, np.abs(spread).sum(axis=0).max())[0] > 1e-13:
            return np.nan
        return float(values @ lapack.dpotrs(upper, values)[0])

    def notes(self) -> list[str]:
        unit = "cluster" if self.n_clusters else "row"
        lone = (
            f"Some level of {listing(self.unsupported, last='or')} lies in a single {unit}, so the robust errors and "
            f"tests of that term are too small to be used. To test it, merge {lump_advice()}."
        )
        return self._kind_notes() + [lone] * bool(self.unsupported)

    def _kind_notes(self) -> list[str]:
        if self.kind != "cluster":
            return [f"Standard errors are robust to unequal variance ({self.kind})."] if self.robust else []
        few = f" With fewer than {FEW_CLUSTERS} clusters they tend to be too small." * (self.n_clusters < FEW_CLUSTERS)
        return [f"Standard errors are clustered by {self.cluster} ({counted(self.n_clusters, 'cluster')}).{few}"]


def covariance_kind(cov: str, cluster: str | None) -> str:
    """The kind that the options `cov=` and `cluster=` ask for together."""
    kind = {known.casefold(): known for known in KINDS}.get(str(cov).casefold(), cov)
    require_choice("cov", kind, KINDS)
    if cluster is None and kind == "cluster":
        raise ModelkitError('cov="cluster" needs the column that names the clusters, as in cluster="firm".')
    if cluster is not None and kind not in ("classical", "cluster"):
        raise ModelkitError(f"cluster= and cov={quoted(cov)} ask for different standard errors. Give one of them.")
    return kind if cluster is None else "cluster"


def robust_covariance(
    kind: str, problem: ModelFrame, rows: Rows, scores: Scores, bread: Array, *, whole: bool = False
) -> Covariance:
    """A sandwich covariance from the working `rows`. `whole` scores have a line for each parameter."""
    n, rank, n_clusters, units = problem.cases, len(bread), 0, None
    problem.require_spare_rows(n, rank)
    if problem.cluster is not None:
        clusters = as_coded(problem.sample.values[problem.cluster])
        units = clusters.codes
        if (n_clusters := len(clusters.levels)) < 2:
            raise DataError(
                f"Clustered errors need at least two clusters, but {quoted(problem.cluster)} has one value."
            )
        meat = cluster_meat(rows, scores, clusters.codes, dense=whole) * (
            n_clusters / (n_clusters - 1) * (n - 1) / (n - rank)
        )
    else:
        try:
            power = {"HC2": 1, "HC3": 2}.get(kind, 0)
            meat = row_meat(rows, scores, bread, leverage_power=power, dense=whole, frequencies=problem.frequencies)
        except FullLeverage:
            lone = _lone_terms(problem, None)
            cause = (
                f"some level of {listing(lone, last='or')} has only one row" if lone else "one row has a leverage of 1"
            )
            raise FitError(
                f"{kind} errors are undefined here, because {cause}: such a row is fitted exactly, and its residual "
                f"shows no error. Merge {lump_advice()}, or leave that row or its term out."
            ) from None
        meat *= n / (n - rank) if kind == "HC1" else 1
    return Covariance(kind, bread @ meat @ bread, bread, problem.cluster, n_clusters, _lone_terms(problem, units))


def _lone_terms(problem: ModelFrame, clusters: Array | None) -> tuple[str, ...]:
    """The terms with a cell that lies within one cluster or, without clusters, one row."""
    factors = {
        term.name: own
        for term in problem.design.terms
        if (own := [factor for each in term.term.factors if (factor := problem.design.factors[each]).levels])
    }

    def sizes(batch: ModelFrame) -> tuple[Array, ...]:
        """For each term and cell: its rows, or else 0, 1 or 2 for none, one or several clusters."""
        found = []
        for own in factors.values():
            shape = [len(factor.levels) for factor in own]
            cells = np.ravel_multi_index([batch.matrix.values[factor] for factor in own], shape)
            repeats = None if batch.repeats is None else np.maximum(batch.repeats, 1)
            counts = np.bincount(cells, repeats, np.prod(shape))
            if clusters is not None:
                some = np.zeros(len(counts), dtype=clusters.dtype)
                some[cells] = clusters
                counts = np.sign(counts) + np.sign(np.bincount(cells, clusters != some[cells], len(counts)))
            found.append(counts)
        return tuple(found)

    counted_cells = problem.sum(sizes) if factors else ()
    return tuple(name for name, counts in zip(factors, counted_cells, strict=True) if (counts == 1).any())
