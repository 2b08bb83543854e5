"""The base class of curves and interpolants, which predict from a table or from plain numbers."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.core.notes import Note
from modelkit.core.result import Result
from modelkit.core.wording import counted, listing
from modelkit.data.columns import Coded, Values
from modelkit.data.frames import ColumnNames, Data, as_frame, with_columns
from modelkit.data.variables import HasInputs, Variable


class Query(NamedTuple):
    """The inputs at which to predict. A missing number is NaN."""

    values: Mapping[str, Values]
    labels: pd.Index | None
    """The index of a table or Series. None for plain numbers, whose predictions are plain numbers too."""
    shape: tuple[int, ...]


def is_table(data: object) -> bool:
    return isinstance(data, Mapping) or hasattr(data, "columns")


def conformed(variable: Variable, given: Any) -> Values:
    """New values of a variable, cleaned as its training values were, and flattened to one dimension."""
    if not isinstance(given, pd.Series):
        given = np.ravel(given)
        if given.dtype.kind in "iuf" and variable.kind not in ("date", "duration") and not variable.missing_codes:
            return np.ma.filled(given.astype(float, copy=False), np.nan)  # These need no cleaning.
        given = pd.Series(given, name=variable.name, copy=False)
    column = variable.conform(given)
    if isinstance(column.values, Coded):
        return column.values
    numbers = column.values.astype(float, copy=False)
    return numbers if column.missing is None else np.where(column.missing, np.nan, numbers)


@dataclass(frozen=True, eq=False, repr=False)
class Relation(Result, HasInputs):
    """A response as a function of its inputs."""

    formula: str
    """The formula, as it was given."""
    response: str
    """The name of the response."""
    _inputs: tuple[str, ...]
    _variables: Mapping[str, Variable]
    notes: tuple[Note, ...]

    @abstractmethod
    def _evaluate(self, values: Mapping[str, Any]) -> Array:
        """The response at cleaned values of the inputs."""

    @abstractmethod
    def _training_rows(self) -> pd.DataFrame:
        """What `predict` and `augment` use when they are given nothing."""

    def _input_variables(self) -> list[Variable]:
        return [self._variables[name] for name in self._inputs]

    def _span(self, count: int, position: int = 0) -> Array:
        """Evenly spaced values over the range of an input."""
        variable = self._variables[self._inputs[position]]
        return np.linspace(variable.low, variable.high, count)

    def _query(self, at: Sequence[Any]) -> Query:
        """Read one table, or plain numbers for each input."""
        at = [given for given in at if given is not None] or [self._training_rows()]
        if len(at) == 1 and is_table(at[0]):
            frame = as_frame(at[0])
            return Query(self._read(frame, self._inputs), frame.index, (len(frame),))
        if len(at) != len(self._inputs):
            raise DataError(
                f"predict takes a table, or values of {listing(self._inputs)} as "
                f"{counted(len(self._inputs), 'argument')}, but got {len(at)}."
            )
        try:
            shape = np.broadcast_shapes(*map(np.shape, at))
        except ValueError:
            raise DataError(f"The values of {listing(self._inputs)} do not pair up. Give equally many.") from None
        indexes = [given.index for given in at if isinstance(given, pd.Series) and given.shape == shape]
        if not all(index.equals(indexes[0]) for index in indexes):
            raise DataError(f"The Series for {listing(self._inputs)} have different indexes. Put them in one table.")
        broadcast = [given if np.shape(given) == shape else np.broadcast_to(given, shape) for given in at]
        values = {
            name: conformed(self._variables[name], given) for name, given in zip(self._inputs, broadcast, strict=True)
        }
        return Query(values, indexes[0] if indexes else None, shape)

    def _read(self, frame: pd.DataFrame, names: Sequence[str]) -> dict[str, Values]:
        columns = ColumnNames(frame.columns)
        return {name: conformed(self._variables[name], frame[columns.find(name, user="The model")]) for name in names}

    def predict(self, data: Any = None, *more: Any) -> Any:
        """The response at new inputs: a Series for a table or Series, and numbers for plain numbers.

        Args:
            data: A table, or values of the first input.
            more: Values of the further inputs.
        """
        query = self._query([data, *more])
        numbers = self._evaluate(query.values)
        if query.labels is not None:
            return pd.Series(numbers, index=query.labels, name="prediction", copy=False)
        return numbers.reshape(query.shape) if query.shape else float(numbers[0])

    def _observed(self, frame: pd.DataFrame) -> Any:
        """The response of new rows, or None if they lack it."""
        present = ColumnNames(frame.columns).matches(self.response)
        return self._read(frame, [self.response])[self.response] if present else None

    def augment(self, data: Data = None) -> pd.DataFrame:
        """The data with a `prediction` column, and a `residual` column if it has the response."""
        frame = self._training_rows() if data is None else as_frame(data)
        added = {"prediction": self._evaluate(self._read(frame, self._inputs))}
        if (observed := self._observed(frame)) is not None:
            added["residual"] = observed - added["prediction"]
        return with_columns(frame, added)
