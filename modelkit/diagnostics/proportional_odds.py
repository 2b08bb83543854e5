"""The score test of whether an ordinal logit's coefficients are the same at every threshold."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p
from modelkit.data.rows import Block
from modelkit.models.covariance import robust_covariance
from modelkit.models.driver import MOST_PARAMETERS
from modelkit.models.model import FittedModel
from modelkit.solvers.many_classes import Multinomial

OVERALL = "(All terms)"


def proportional_odds_tests(model: FittedModel) -> pd.DataFrame:
    """The test of all terms together, and then of each while the others keep one coefficient. Nothing is refitted.

    The terms within an interaction are freed first, or its test would depend on their origins and reference levels.
    """
    basis, count = model.basis, model.kernel.count
    groups, df = {OVERALL: np.eye(basis.rank)[:, 1:]}, [(basis.rank - 1) * (count - 1)]
    kept = {
        term.term: basis.kept[slice(*np.searchsorted(basis.kept, [term.columns.start, term.columns.stop]))]
        for term in model.design.terms
    }
    for term in model.design.terms:
        margins = [kept[margin] for margin in term.term.margins() if margin in kept]
        columns = basis.root[:, np.concatenate([*margins, kept[term.term]])]
        groups[term.name] = np.linalg.qr(np.vstack([0 * columns[0], columns[1:]])).Q
        df.append(len(kept[term.term]) * (count - 1))
    statistics = [np.nan] * len(df)
    if df[0] and basis.rank * count <= min(MOST_PARAMETERS, model.n - 1):
        statistics = list(_ScoreTest(model).of(list(groups.values()), df))
    table = {"term": list(groups), "df": df, "statistic": statistics, "p_value": chi_square_p(statistics, df)}
    return pd.DataFrame(table)


class _ScoreTest:
    """The gradient and expected information, at the fit, of the model with coefficients for each threshold."""

    def __init__(self, model: FittedModel) -> None:
        logits, self.covariance = model.response.class_kernel(), model.covariance
        free, by_column, self.count = Multinomial(logits.count), logits.as_matrix(model.working), logits.count
        self.basis = model.basis
        self.fitted = free.fold(logits.as_matrix(logits.lift(model.basis.from_orthonormal)))

        def slopes(block: Block) -> Array:
            return block.weighted(logits.slopes(block.x.mapped(by_column), block.y))

        def sums(block: Block) -> tuple[Array, Array, Array]:
            linear = block.x.mapped(by_column)
            logs = logits.log_probabilities(linear)
            log_density = -np.abs(linear) - 2 * np.log1p(np.exp(-np.abs(linear)))
            # A threshold bounds two classes, and shares one with the next threshold.
            diagonal = np.exp(2 * log_density - logs[:-1]) + np.exp(2 * log_density - logs[1:])
            off_diagonal = np.exp(log_density[:-1] + log_density[1:] - logs[1:-1])
            grams = (
                np.array([block.x.gram(weights) for weights in block.weighted(each)])
                for each in (diagonal, off_diagonal)
            )
            return block.x.summed_with(slopes(block).T), *grams  # type: ignore[return-value]

        gradient, diagonal, off_diagonal = model.rows.sum(sums)
        information, at = np.zeros(by_column.shape * 2), np.arange(self.count)
        information[:, at, :, at] = diagonal
        information[:, at[1:], :, at[:-1]] = information[:, at[:-1], :, at[1:]] = -off_diagonal
        self.gradient, self.information = free.fold(gradient), information.reshape(by_column.size, -1)
        self.variance = self.information
        if model.covariance.robust:
            self.variance = robust_covariance(
                model.covariance.kind,
                model.frame,
                model.rows,
                lambda block: (free.spread(block.x.columns(), slopes(block)), np.zeros(0)),
                np.eye(by_column.size),
                by_parameter=True,
            ).matrix

    def of(self, groups: list[Array], dfs: list[int]) -> Iterator[float]:
        """For each group of orthonormal directions, Wald's statistic for its last `df` parameters, after one step."""
        fitted, per_column = self.fitted, self.count - 1
        freed = np.kron(self.basis.from_orthonormal @ np.hstack(groups), np.eye(self.count)[:, 1:])
        pulled = self.information @ fitted
        try:
            # Project out the parameters that the fit already has.
            freed -= fitted @ np.linalg.solve(fitted.T @ pulled, pulled.T @ freed)
        except np.linalg.LinAlgError:
            yield from [np.nan] * len(dfs)
            return
        by_information = self.information @ freed
        by_variance = by_information if self.variance is self.information else self.variance @ freed
        ends = np.cumsum([0, *(group.shape[1] * per_column for group in groups)])
        for (start, stop), df in zip(pairwise(ends), dfs, strict=True):
            axes = freed[:, start:stop].T
            yield self._wald(
                axes @ self.gradient, axes @ by_information[:, start:stop], axes @ by_variance[:, start:stop], df
            )

    def _wald(self, gradient: Array, information: Array, variance: Array, df: int) -> float:
        each = np.eye(len(gradient))
        try:
            solving = np.linalg.solve(information, each[:, len(each) - df :]).T
        except np.linalg.LinAlgError:
            return np.nan
        return replace(self.covariance, matrix=variance).wald(solving, gradient, solving[:0])
