"""Measures that are means over the rows, such as RMSE, the Brier score and log loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from modelkit.core.arrays import Array


class Predictions(NamedTuple):
    """Rows with a prediction (one number, or one for each class), a response and perhaps a weight."""

    values: Array
    y: Array
    weights: Array | None

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return cls._make(None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True))

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.weights is None else self.weights.sum()

    @property
    def varied(self) -> bool:
        """Whether the response takes more than one value."""
        return bool(self.y[0] != self.y[-1] or np.ptp(self.y))

    def mean(self, values: Array) -> float:
        return float((values.sum() if self.weights is None else values @ self.weights) / self.total_weight)

    def mean_square(self, values: Array) -> float:
        return float(values @ values) / len(values) if self.weights is None else self.mean(values**2)


class ErrorMoments(NamedTuple):
    """The means from which the accuracy of predicted numbers follows."""

    weight: float
    squared_error: float
    absolute_error: float
    error: float
    below: float
    """The share of the rows that lie below their prediction."""
    response: float
    variance: float

    @classmethod
    def of(cls, rows: Predictions) -> "ErrorMoments":
        errors = rows.values - rows.y
        # The mean of equal numbers may differ from them by rounding, which must not pass for a variance.
        mean = rows.mean(rows.y) if rows.varied else float(rows.y[0])
        error_means = rows.mean_square(errors), rows.mean(np.abs(errors)), rows.mean(errors), rows.mean(errors > 0)
        return cls(rows.total_weight, *error_means, mean, rows.mean_square(rows.y - mean))

    def pooled_with(self, other: "ErrorMoments") -> "ErrorMoments":
        weight = self.weight + other.weight
        share = other.weight / weight
        *means, variance = (first + share * (second - first) for first, second in zip(self[1:], other[1:], strict=True))
        between = share * (1 - share) * (other.response - self.response) ** 2
        return ErrorMoments._make([weight, *means, variance + between])

    def measures(self) -> dict[str, float]:
        r_squared = 1 - self.squared_error / self.variance if self.variance else np.nan
        return {"rmse": self.squared_error**0.5, "mae": self.absolute_error, "r_squared": r_squared, "bias": self.error}

    def quantile_measures(self, q: float) -> dict[str, float]:
        """For predictions of the quantile `q`."""
        return {"pinball_loss": self.absolute_error / 2 + (0.5 - q) * self.error, "share_below": self.below}


def by_outcome(rows: Predictions) -> tuple[Predictions, Array | slice]:
    """Shares of trials as a weighted row for each outcome that occurs, and the position that each came from."""
    mixed = np.flatnonzero((rows.y > 0) & (rows.y < 1))
    if rows.weights is None or not len(mixed):
        return rows, slice(None)
    at, events = np.append(np.arange(len(rows.y)), mixed), rows.y[mixed] * rows.weights[mixed]
    events = np.where(np.isclose(events, events.round(), rtol=1e-12, atol=0), events.round(), events)
    y, weights = np.append(np.ceil(rows.y), np.zeros(len(mixed))), np.append(rows.weights, rows.weights[mixed] - events)
    weights[mixed] = events
    return Predictions(rows.values[at], y, weights), at


def binary_losses(log_likelihoods: Array) -> tuple[Array, Array]:
    """Each row's Brier score and log loss, from the log of the probability that it gave to its outcome."""
    return np.expm1(log_likelihoods) ** 2, -log_likelihoods


def class_log_loss(rows: Predictions) -> float:
    """From the log-probability of each class."""
    return -rows.mean(rows.values[np.arange(len(rows.y)), rows.y.astype(np.intp)])


def class_measures(rows: Predictions) -> dict[str, float]:
    """Log loss, accuracy and the Brier score, from the log-probability of each class.

    The Brier score is half the sum over the classes, so that two classes give the binary one.
    """
    logs, y = rows.values, rows.y
    errors = np.exp(logs) - (y[:, None] == np.arange(logs.shape[1]))
    return {
        "log_loss": class_log_loss(rows),
        "accuracy": rows.mean(logs.argmax(axis=1) == y),
        "brier": rows.mean((errors**2).sum(axis=1)) / 2,
    }
