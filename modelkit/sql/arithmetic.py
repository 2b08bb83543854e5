"""A formula's numeric functions in SQL. Outside its domain each gives NULL, where a database might stop."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from sqlglot import exp

from modelkit.sql.nodes import Sql, any_of, binary, case, compare
from modelkit.sql.writer import LARGEST_EXPONENT, Writer

_OPERATORS = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul}
_AS_THEY_ARE = {"abs": exp.Abs, "floor": exp.Floor, "ceil": exp.Ceil}
_BY_NAME = {"sin": "SIN", "cos": "COS", "tan": "TAN", "arctan": "ATAN"}


class Unwritable(Exception):
    """A term has no SQL. The message says why, and the caller adds the term's name."""


class Arithmetic:
    """An operand is a double-valued expression, or a Python number."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        do = self._do
        self._functions: dict[str, Callable[..., Sql]] = {
            **{symbol: partial(self._operate, kind) for symbol, kind in _OPERATORS.items()},
            **{name: partial(self._apply, kind) for name, kind in _AS_THEY_ARE.items()},
            **{name: partial(self._named, spelled) for name, spelled in _BY_NAME.items()},
            "/": self._divide,
            "**": self._power,
            "power": self._power,
            "//": self._quotient,
            "%": lambda x, y: do("-", x, do("*", y, do("//", x, y))),
            "sign": self._sign,
            "negative": lambda x: do("*", -1, x),
            "square": lambda x: do("*", x, x),
            "sqrt": lambda x: exp.Sqrt(this=self._only(x, exp.GTE, 0)),
            "cbrt": lambda x: do("*", do("sign", x), self._named("POWER", do("abs", x), 1 / 3)),
            "log": self._log,
            "log2": lambda x: self._log(x, 2),
            "log10": lambda x: self._log(x, 10),
            "log1p": lambda x: self._log(do("+", 1, x)),
            "exp": lambda x: exp.Exp(this=self._only(do("maximum", x, -LARGEST_EXPONENT), exp.LT, 709)),
            "expm1": lambda x: do("-", do("exp", x), 1),
            "tanh": lambda x: do("-", 1, do("/", 2, do("+", 1, do("exp", do("*", 2, do("minimum", x, 30)))))),
            "arcsin": lambda x: self._named("ASIN", case([(self._test(exp.LTE, do("abs", x), 1), self._sql(x))])),
            "arccos": lambda x: do("-", math.pi / 2, do("arcsin", x)),
            "arctan2": self._arctan2,
            "hypot": lambda x, y: do("sqrt", do("+", do("square", x), do("square", y))),
            "sinh": lambda x: do("/", do("-", do("exp", x), do("exp", do("negative", x))), 2),
            "cosh": lambda x: do("/", do("+", do("exp", x), do("exp", do("negative", x))), 2),
            "arcsinh": self._arcsinh,
            "arccosh": lambda x: do("log", do("+", x, do("sqrt", do("-", do("square", x), 1)))),
            "arctanh": lambda x: do("/", do("log", do("/", do("+", 1, x), do("-", 1, x))), 2),
            "plogis": self._plogis,
            "qlogis": self._qlogis,
            "dnorm": self._dnorm,
            "trunc": lambda x: do("*", do("sign", x), do("floor", do("abs", x))),
            "minimum": partial(self._extreme, exp.LT, exp.GTE),
            "maximum": partial(self._extreme, exp.GT, exp.LTE),
            "clip": lambda x, low, high: do("minimum", do("maximum", x, low), high),
            "round": self._round,
        }

    def call(self, function: str, operands: Sequence[Any]) -> Sql:
        if function not in self._functions:
            raise Unwritable(f"not every database has {function}")
        return self._functions[function](*operands)

    def polynomial(self, x: Sql, origin: float, coefficients: Sequence[float]) -> Sql:
        """In rising powers of x − `origin`, by Horner's rule."""
        *lower, top = coefficients
        step, total = self._do("-", x, origin) if origin else x, self._sql(top)
        for coefficient in reversed(lower) if any(coefficients) else ():
            total = self._do("*", step, total)
            total = self._do("+", coefficient, total) if coefficient else total
        return total

    def _do(self, function: str, *operands: Any) -> Sql:
        return self.call(function, operands)

    def _sql(self, x: Any) -> Sql:
        return self.writer.number(x) if isinstance(x, int | float) else x

    def _operate(self, kind: type, x: Any, y: Any) -> Sql:
        return binary(kind, self._sql(x), self._sql(y))

    _test = _operate

    def _apply(self, kind: type, x: Any) -> Sql:
        return self.writer.double(kind(this=self._sql(x)))

    def _named(self, name: str, *operands: Any) -> Sql:
        return self.writer.double(exp.Anonymous(this=name, expressions=list(map(self._sql, operands))))

    def _only(self, x: Any, relation: type, limit: float) -> Sql:
        return self.writer.double(case([(self._test(relation, x, limit), self._sql(x))]))

    def _sign(self, x: Any) -> Sql:
        if self.writer.dialect == "oracle":  # Its SIGN of the double 0 is 1.
            return self.writer.double(case([(self._test(exp.EQ, x, 0), self._sql(0))], self._named("SIGN", x)))
        return self._named("SIGN", x)

    def _divide(self, x: Any, y: Any) -> Sql:
        if isinstance(y, int | float) and y:
            return self._sql(x) if y == 1 else self.writer.divide(self._sql(x), self._sql(y))
        return self.writer.divide(self._sql(x), exp.Nullif(this=self._sql(y), expression=self._sql(0)))

    def _quotient(self, x: Any, y: Any) -> Sql:
        if not (isinstance(y, int | float) and float(y).is_integer()):
            raise Unwritable("// and % agree with Python's only for a fixed whole divisor")
        return self._do("floor", self._divide(x, y))

    def _log(self, x: Any, base: Any = None) -> Sql:
        natural = exp.Ln(this=self._only(x, exp.GT, 0))
        if base is None:
            return natural
        return self._divide(natural, math.log(base) if isinstance(base, int | float) else self._log(base))

    def _power(self, x: Any, y: Any) -> Sql:
        if isinstance(y, int | float):
            whole = float(y).is_integer()
            relation = (exp.NEQ if whole else exp.GT) if y < 0 else None if whole else exp.GTE
            return self._named("POWER", x if relation is None else self._only(x, relation, 0), y)
        whole = self._test(exp.EQ, y, self._do("floor", y))
        fine = [
            self._test(exp.GT, x, 0),
            binary(exp.And, self._test(exp.EQ, x, 0), self._test(exp.GTE, y, 0)),
            binary(exp.And, self._test(exp.LT, x, 0), whole),
        ]
        return self._named("POWER", self.writer.double(case([(any_of(fine), self._sql(x))])), y)

    def _arcsinh(self, x: Any) -> Sql:
        do = self._do
        return do("*", do("sign", x), do("log", do("+", do("abs", x), do("sqrt", do("+", 1, do("square", x))))))

    def _arctan2(self, y: Any, x: Any) -> Sql:
        """At the origin it is 0, where some databases stop. Adding zero turns -0.0 into 0.0."""
        origin = binary(exp.And, self._test(exp.EQ, y, 0), self._test(exp.EQ, x, 0))
        angle = self._named("ATN2" if self.writer.dialect == "tsql" else "ATAN2", self._do("+", y, 0), x)
        return self.writer.double(case([(origin, self._sql(0))], angle))

    def _scale(self, scale: Any) -> Any:
        return scale if isinstance(scale, int | float) and scale > 0 else self._only(scale, exp.GT, 0)

    def _plogis(self, x: Any, location: Any, scale: Any) -> Sql:
        do = self._do
        against = do("/", do("-", location, x), self._scale(scale))
        return do("/", 1, do("+", 1, do("exp", do("minimum", against, LARGEST_EXPONENT))))

    def _qlogis(self, p: Any, location: Any, scale: Any) -> Sql:
        do = self._do
        return do("+", location, do("*", self._scale(scale), do("log", do("/", p, do("-", 1, p)))))

    def _dnorm(self, x: Any, mean: Any, sd: Any) -> Sql:
        do, sd = self._do, self._scale(sd)
        # PostgreSQL stops when a product underflows.
        height = do("exp", do("maximum", do("*", -0.5, do("square", do("/", do("-", x, mean), sd))), -600))
        return do("/", height, do("*", sd, math.sqrt(2 * math.pi)))

    def _extreme(self, wins: type, loses: type, x: Any, y: Any) -> Sql:
        """LEAST and GREATEST skip NULL in some databases."""
        if isinstance(y, float) and y == (math.inf if wins is exp.LT else -math.inf):
            return self._sql(x)
        branches = [(self._test(wins, x, y), self._sql(x)), (self._test(loses, x, y), self._sql(y))]
        return self.writer.double(case(branches))

    def _round(self, x: Any, digits: Any = 0) -> Sql:
        """Halves go to the even neighbour, as in numpy and R."""
        do, unit = self._do, 10.0 ** abs(digits)
        scaled = do("/" if digits < 0 else "*", x, unit) if digits else x
        halfway = compare(exp.EQ, do("-", scaled, do("floor", scaled)), self._sql(0.5))
        even = do("*", 2, do("floor", do("+", do("/", scaled, 2), 0.5)))
        whole = case([(halfway, even)], do("floor", do("+", scaled, 0.5)))
        return do("*" if digits < 0 else "/", whole, unit) if digits else whole
