"""Measures of each row's prediction, from the log-probabilities of its classes and the code of the one seen."""

import numpy as np

from modelkit.core.arrays import Array


def class_losses(logs: Array, y: Array) -> Array:
    return -logs[np.arange(len(y)), y.astype(np.intp)]


def hits(logs: Array, y: Array) -> Array:
    """Whether the most probable class is the one seen."""
    return logs.argmax(axis=1) == y


def squared_errors(logs: Array, y: Array) -> Array:
    """Half the sum over the classes, so that two classes give the binary Brier score."""
    return ((np.exp(logs) - (y[:, None] == np.arange(logs.shape[1]))) ** 2).sum(axis=1) / 2


def confusion_counts(logs: Array, y: Array, weights: Array | None) -> Array:
    """The weight of the rows by the class seen and the most probable one."""
    count = logs.shape[1]
    return np.bincount(y.astype(np.intp) * count + logs.argmax(axis=1), weights, count**2).reshape(count, count)
