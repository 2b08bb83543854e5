"""Calculating a formula's factors from columns of data."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from patsy import PatsyError

from modelkit.core.arrays import Array
from modelkit.core.errors import FormulaError, ModelkitError
from modelkit.core.wording import quoted
from modelkit.data.columns import Coded, Values, as_coded, clean
from modelkit.data.variables import Variable
from modelkit.formulas.expressions import Call, Constant, Expression, Name, Node
from modelkit.formulas.functions import CATEGORIZING, FUNCTIONS, Categorized, as_floats, as_levels
from modelkit.formulas.transforms import LEARNED

Functions = Mapping[str, Callable[..., Any]]


def checked_functions(functions: Functions | None) -> Functions:
    """A private copy of the user's `functions=`."""
    if functions is None:
        return {}
    if not isinstance(functions, Mapping) or not all(map(callable, functions.values())):
        raise ModelkitError('functions= takes a dict from names to functions, such as {"half": lambda x: x / 2}.')
    return dict(functions)


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Calculates factors. A transform such as `center(x)` learns from the first rows that it is given."""

    functions: Functions
    learned: dict[Call, Callable[..., Any]] = field(default_factory=dict)
    times: Mapping[str, Variable] = field(default_factory=dict)
    """The columns whose levels, as a factor, are dates or durations and not their numbers of days."""

    def levels_of(self, name: str, values: Values) -> Coded:
        """A column as `C()` codes it."""
        if name in self.times and not isinstance(values, Coded):
            return self.times[name].as_levels(values)
        return as_coded(values)

    def learn(self, expression: Expression, values: Mapping[str, Values], frequencies: Array | None) -> Any:
        """Calculate a factor on the fitted rows, and refuse a user's function that depends on other rows."""
        on_all_rows = self.apply(expression, values, frequencies)
        if self.functions and not expression.functions.isdisjoint(self.functions):
            self._require_row_by_row(expression, values, on_all_rows)
        return on_all_rows

    def calculate(self, node: Node, values: Mapping[str, Any]) -> Any:
        """Calculate part of an expression that `learn` has already checked. A name may stand for a single number."""
        with np.errstate(all="ignore"):
            return self._value(node, values, None)

    def apply(self, expression: Expression, values: Mapping[str, Values], frequencies: Array | None = None) -> Any:
        """Calculate a factor on any rows: numbers, in one column or several, or `Coded` levels."""
        if isinstance(expression.node, Name):
            return values[expression.node.column]
        try:
            with np.errstate(all="ignore"):
                result = self._value(expression.node, values, frequencies)
            return _as_factor(result, len(values[expression.columns[0]]))
        except (ValueError, TypeError, IndexError, OverflowError, PatsyError) as error:
            reason = re.sub(r"^[\w.<>]+\(\) ", "it ", str(error)).rstrip(".")
            raise FormulaError(f"Cannot calculate {expression.name}: {reason}.") from error

    def _value(self, node: Node, values: Mapping[str, Values], frequencies: Array | None) -> Any:
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Name):
            return values[node.column]
        arguments = [self._value(argument, values, frequencies) for argument in node.arguments]
        options = {name: self._value(each, values, frequencies) for name, each in node.options} if node.options else {}
        if node.function in self.functions:
            return _call_users_function(self.functions[node.function], arguments, options)
        grouping = self.times and arguments and node.function in (*CATEGORIZING, "lump")
        if grouping and isinstance(first := node.arguments[0], Name) and first.column in self.times:
            arguments[0] = self.levels_of(first.column, arguments[0])
        if node.function not in LEARNED:
            if self.learned or self.functions:  # Only transforms and the user's functions give several columns.
                _require_same_dimensions([*arguments, *options.values()])
            return FUNCTIONS[node.function](*arguments, **options)
        if node.function == "lump":
            return self._lumped(node, arguments, options, frequencies)
        count = len(arguments) if node.function == "te" else 1
        columns = [as_floats(argument) for argument in arguments[:count]]
        if node not in self.learned:
            if undefined := [column for column in columns if not np.isfinite(column).all()]:
                return undefined[0]  # The caller reports the rows with undefined values.
            if count == 1 and columns and columns[0].ndim != 1:
                raise ValueError(f"{node.function} needs one column")
            learner = LEARNED[node.function]
            self.learned[node] = learner(*columns, *arguments[count:], frequencies=frequencies, **options)
        return self.learned[node](*columns)

    def _lumped(self, node: Call, arguments: list[Any], options: dict[str, Any], frequencies: Array | None) -> Any:
        if len(arguments) + len(options) != 2 or not arguments:
            raise ValueError("it takes a column and the least number of rows of a level, as in lump(g, 20)")
        if isinstance(arguments[0], Categorized):
            raise ValueError('C() goes outside it, as in C(lump(g, 20), ref="a")')
        values = as_levels(arguments[0])
        if node not in self.learned:
            self.learned[node] = LEARNED["lump"](values, *arguments[1:], frequencies=frequencies, **options)
        return self.learned[node](values)

    def _require_row_by_row(self, expression: Expression, values: Mapping[str, Values], on_all_rows: Any) -> None:
        length = len(values[expression.columns[0]])
        for rows in (slice(0, 1), slice(length // 2, length // 2 + 20)):
            alone = self.apply(expression, {name: values[name][rows] for name in expression.columns})
            if not _agree(_decoded(alone), _decoded(on_all_rows, rows)):
                raise FormulaError(
                    f"{expression.name} gives a row another value when other rows are absent, so a prediction "
                    "would depend on its batch. Use center(x) or standardize(x), or fixed numbers."
                )


def _require_same_dimensions(operands: list[Any]) -> None:
    """numpy would pair one column's rows with the columns of a spline."""
    dimensions = {1 if isinstance(each, Coded) else np.ndim(each) for each in operands if not isinstance(each, tuple)}
    if {1, 2} <= dimensions:
        raise ValueError("it joins one column to several. For their products, write an interaction, a:b")


def _decoded(value: Any, rows: slice = slice(None)) -> Any:
    return value[rows].decoded() if isinstance(value, Coded) else value[rows]


def _agree(left: Array, right: Array) -> bool:
    if left.shape == right.shape and left.dtype.kind == right.dtype.kind == "f":
        return np.allclose(left, right, rtol=1e-9, atol=0, equal_nan=True)
    return np.array_equal(left, right)


def _call_users_function(function: Callable[..., Any], arguments: list[Any], options: dict[str, Any]) -> Any:
    """The user's function gets each column as a Series, which is a copy."""

    def as_argument(value: Any) -> Any:
        if isinstance(value, Coded):
            return pd.Series(_decoded(value)).infer_objects()
        if isinstance(value, np.ndarray) and value.ndim:
            return pd.Series(value, dtype=float, copy=True) if value.ndim == 1 else value.copy()
        return value

    result = function(*map(as_argument, arguments), **{name: as_argument(value) for name, value in options.items()})
    if np.ndim(result) != 1:
        return np.asarray(result, dtype=float)
    column = clean(pd.Series(result))
    if column.missing is None or isinstance(column.values, Coded):
        return column.values
    return np.where(column.missing, np.nan, column.values)


def _as_factor(result: Any, length: int) -> Any:
    if not (isinstance(result, Coded) or np.ndim(result) in (1, 2)) or len(result) != length:
        raise ValueError(f"it must give one value for each row, but gives {quoted(result)}")
    if isinstance(result, np.ndarray) and result.shape[1:] == (0,):
        raise ValueError("it gives no column")
    if isinstance(result, np.ndarray) and result.dtype == bool and result.ndim == 1:
        return Coded(result.view(np.int8), (False, True))
    return result
