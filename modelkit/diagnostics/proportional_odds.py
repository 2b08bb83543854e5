"""The score test of whether an ordinal logit's coefficients are the same at every threshold."""

from dataclasses import replace

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.distributions import chi_square_p
from modelkit.data.rows import Block
from modelkit.models.class_fit import MOST_PARAMETERS
from modelkit.models.covariance import robust_covariance
from modelkit.models.ordinal import OrdinalFit
from modelkit.solvers.logits import Logits

OVERALL = "(All terms)"


def proportional_odds_tests(fit: OrdinalFit) -> pd.DataFrame:
    """The test of all terms together, and then of each while the others keep one coefficient. Nothing is refitted.

    The terms within an interaction are freed first, or its test would depend on their origins and reference levels.
    """
    basis, count = fit.basis, fit.logits.count
    groups, df = {OVERALL: np.eye(basis.rank)[:, 1:]}, [(basis.rank - 1) * (count - 1)]
    kept = {term.term: np.intersect1d(term.columns, basis.kept) for term in fit.design.terms}
    for term in fit.design.terms:
        family = [own for other, own in kept.items() if other in term.term.margins()]
        columns = basis.root[:, np.concatenate([*family, kept[term.term]])]
        groups[term.name] = np.linalg.qr(np.vstack([0 * columns[0], columns[1:]])).Q
        df.append(len(kept[term.term]) * (count - 1))
    statistics = [np.nan] * len(df)
    if df[0] and basis.rank * count <= min(MOST_PARAMETERS, _units(fit) - 1):
        test = _ScoreTest(fit)
        statistics = [
            test.of(basis.from_orthonormal @ axes, own) for axes, own in zip(groups.values(), df, strict=True)
        ]
    table = {"term": list(groups), "df": df, "statistic": statistics, "p_value": chi_square_p(statistics, df)}
    return pd.DataFrame(table)


def _units(fit: OrdinalFit) -> float:
    return len(fit.y) if fit.covariance.robust else fit.n


class _ScoreTest:
    """The gradient and expected information, at the fit, of the model with coefficients for each threshold."""

    def __init__(self, fit: OrdinalFit) -> None:
        logits, self.covariance = fit.logits, fit.covariance
        free, by_column, self.count = Logits(logits.count), logits.as_matrix(fit.working), logits.count
        self.fitted = free.fold(logits.as_matrix(logits.lift(fit.basis.from_orthonormal)))

        def slopes(block: Block) -> Array:
            return block.weighted(logits.slopes(block.x.mapped(by_column), block.y))

        def sums(block: Block) -> tuple[Array, Array, Array]:
            linear = block.x.mapped(by_column)
            logs = logits.log_probabilities(linear)
            log_density = -np.abs(linear) - 2 * np.log1p(np.exp(-np.abs(linear)))
            # A threshold bounds two classes, and shares one with the next threshold.
            own = np.exp(2 * log_density - logs[:-1]) + np.exp(2 * log_density - logs[1:])
            shared = np.exp(log_density[:-1] + log_density[1:] - logs[1:-1])
            grams = (np.array([block.x.gram(weights) for weights in block.weighted(each)]) for each in (own, shared))
            return block.x.summed_with(slopes(block).T), *grams  # type: ignore[return-value]

        gradient, own, shared = fit.rows.sum(sums)
        information, at = np.zeros(by_column.shape * 2), np.arange(self.count)
        information[:, at, :, at] = own
        information[:, at[1:], :, at[:-1]] = information[:, at[:-1], :, at[1:]] = -shared
        self.gradient, self.information = free.fold(gradient), information.reshape(by_column.size, -1)
        self.variance = self.information
        if fit.covariance.robust:
            self.variance = robust_covariance(
                fit.covariance.kind,
                fit.problem,
                fit.rows,
                lambda block: (free.spread(block.x.columns(), slopes(block)), np.zeros(0)),
                np.eye(by_column.size),
            ).matrix

    def of(self, columns: Array, df: int) -> float:
        """Wald's statistic for the last `df` parameters, after one step towards freeing these working columns."""
        extra = np.kron(columns, np.eye(self.count)[:, 1:])
        axes = np.hstack([self.fitted, extra])
        try:
            solving = np.linalg.solve(axes.T @ self.information @ axes, axes.T)[axes.shape[1] - df :]
        except np.linalg.LinAlgError:
            return np.nan
        covariance, each = replace(self.covariance, matrix=solving @ self.variance @ solving.T), np.eye(len(solving))
        return covariance.wald(each, solving @ self.gradient, each[:0])
