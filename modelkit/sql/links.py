"""Inverse links in SQL. Several databases stop when a function overflows or underflows, so arguments are capped."""

import math
from typing import Any

from sqlglot import exp

from modelkit.solvers.kernel import Link
from modelkit.sql.nodes import Sql, binary, case, chain, compare, operand
from modelkit.sql.writer import LARGEST_EXPONENT, Writer

_LOG_OF_LARGEST = 709.7
_TAIL_SCALE, _TAIL_POLE = 0.398942280458828, 3.0
_TAIL_RATIOS = (
    ((1.919761272359796, 7.8935901579104195), (2.9214067723948705, 0.4983348494572391)),
    ((2.489904292547628, 13.227361742904714), (2.7874506394002942, 2.3365238807963027)),
    ((3.469371352457, 6.427748039374052), (2.6330009124609632, 6.068598268699031)),
    ((4.40369314721448, 0.9375302360138664), (2.4408717543174023, 12.963660367160237)),
)
"""Few databases have erf. The normal tail beyond a is exp(-a²/2) × scale / (a + pole), times four ratios of the form
(a + r)² + s. This least-squares fit has a relative error below 2e-14 from 0 to 37, and it repeats `a` only ten times.
"""


def inverse_link(link: Link, writer: Writer, linear: Sql) -> Sql:
    """The mean. It is right only where `linear` is not NULL, and meets the `link_conditions`."""
    one = writer.number(1)
    match link.name:
        case "identity":
            return linear
        case "logit":
            return writer.logistic(linear)
        case "log":
            return _exp(writer, linear, high=_LOG_OF_LARGEST)
        case "logc":
            return binary(exp.Sub, one, _exp(writer, linear))
        case "loglog":
            return exp.Exp(this=exp.Neg(this=_exp(writer, _negative(linear), high=math.log(LARGEST_EXPONENT))))
        case "cloglog":
            return _inverse_cloglog(writer, linear)
        case "probit":
            return _normal_cdf(writer, linear)
        case "cauchit":
            name = "ATN2" if writer.dialect == "tsql" else "ATAN2"
            angle = exp.Anonymous(this=name, expressions=[writer.double(one), _negative(linear)])
            return writer.divide(angle, writer.number(math.pi))
        case "inverse":
            return writer.divide(one, linear)
    assert link.power is not None
    return _power(writer, writer.capped(linear, 1 / (most := _largest_base(link.power)), most), 1 / link.power)


def link_conditions(kernel: Any, writer: Writer, linear: Sql) -> list[Sql]:
    """What `linear` must meet for the mean to be finite, and within the range of the kernel's family."""
    link, power = kernel.link, kernel.link.power
    positive, share = getattr(kernel, "lowest", -math.inf) == 0, getattr(kernel, "highest", math.inf) == 1
    low, high = -math.inf, math.inf
    if link.name in ("log", "logc"):
        high = 0 if share or (positive and link.name == "logc") else _LOG_OF_LARGEST
    elif link.name == "identity":
        low, high = 0 if positive else low, 1 if share else high
    elif link.name == "inverse" and not positive:
        return [compare(exp.GTE, exp.Abs(this=linear), writer.number(1 / _largest_base(1)))]
    elif power is not None and power > 0:
        low, high = 0, 1 if share else _largest_base(power)
    elif power is not None:
        low = 1 if share else 1 / _largest_base(power)
    limits = ((exp.GTE, low), (exp.LTE, high))
    return [binary(relation, linear, writer.number(limit)) for relation, limit in limits if math.isfinite(limit)]


def _largest_base(power: float) -> float:
    return math.exp(LARGEST_EXPONENT * min(abs(power), 1))


def _negative(x: Sql) -> Sql:
    return exp.Neg(this=exp.Paren(this=x))


def _exp(writer: Writer, x: Sql, low: float = -LARGEST_EXPONENT, high: float = _LOG_OF_LARGEST) -> Sql:
    return exp.Exp(this=writer.capped(x, low, high))


def _power(writer: Writer, x: Sql, power: float) -> Sql:
    return exp.Anonymous(this="POWER", expressions=[x, writer.number(power)])


def _inverse_cloglog(writer: Writer, linear: Sql) -> Sql:
    """1 - exp(-rate) loses the digits of a small rate, for which its logarithm is log(rate) - rate/2 + rate²/24."""
    rate, number = _exp(writer, linear, -100, 4), writer.number
    less_half = binary(exp.Sub, writer.capped(linear, -LARGEST_EXPONENT, 0), writer.divide(rate, number(2)))
    small = exp.Exp(this=binary(exp.Add, less_half, writer.divide(_power(writer, rate, 2), number(24))))
    usual = binary(exp.Sub, number(1), exp.Exp(this=exp.Neg(this=rate)))
    return case([(binary(exp.LT, linear, number(-6)), small)], usual)


def _normal_cdf(writer: Writer, z: Sql) -> Sql:
    a, number = writer.capped(exp.Abs(this=z), 1e-100, 37), writer.number

    def quadratic(shift: float, constant: float) -> Sql:
        return binary(exp.Add, _power(writer, binary(exp.Add, a, number(shift)), 2), number(constant))

    parts = [writer.divide(number(_TAIL_SCALE), binary(exp.Add, a, number(_TAIL_POLE)))]
    parts += [writer.divide(quadratic(*top), quadratic(*bottom)) for top, bottom in _TAIL_RATIOS]
    parts.append(exp.Exp(this=binary(exp.Mul, number(-0.5), _power(writer, a, 2))))
    upper_half = case([(binary(exp.GT, z, number(0)), number(1))], number(0))
    return exp.Abs(this=binary(exp.Sub, upper_half, chain(exp.Mul, map(operand, parts))))
