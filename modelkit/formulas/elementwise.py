"""The functions of numbers that a formula may use: their names in R, SAS, MATLAB and numpy, and their derivatives."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from modelkit.core.arrays import Array
from modelkit.core.wording import counted
from modelkit.formulas.transforms import require_whole


class Elementwise(NamedTuple):
    calculate: Callable[..., Any]
    slopes: tuple[str, ...]
    """The derivative by each argument, as a formula in the arguments u, v and w, and in the function's value f."""
    aliases: str = ""
    options: Mapping[str, Any] = {}
    """The arguments after the first that may be left out or named, with their defaults."""


def _whole(name: str, value: Array, least: int, most: int) -> int:
    require_whole(name, int(value) if value.ndim == 0 and value % 1 == 0 else None, least, most)
    return int(value)


def _positive(scale: Array) -> Array:
    return np.where(scale > 0, scale, np.nan)


def _probability(standard: Callable[[Array], Array]) -> Callable[..., Array]:
    return lambda x, location, scale: standard((x - location) / _positive(scale))


def _quantile(standard: Callable[[Array], Array]) -> Callable[..., Array]:
    return lambda p, location, scale: location + _positive(scale) * standard(p)


def _normal_density(x: Array, mean: Array, sd: Array) -> Array:
    return np.exp(-0.5 * ((x - mean) / sd) ** 2) / (_positive(sd) * np.sqrt(2 * np.pi))


_NORMAL, _LOGISTIC = {"mean": 0, "sd": 1}, {"location": 0, "scale": 1}

ELEMENTWISE = {
    "log": Elementwise(
        lambda x, base: np.log(x) / np.log(base), ("1/(u*log(v))", "-f/(v*log(v))"), "ln", {"base": np.e}
    ),
    "log2": Elementwise(np.log2, ("1/(u*log(2))",)),
    "log10": Elementwise(np.log10, ("1/(u*log(10))",)),
    "log1p": Elementwise(np.log1p, ("1/(1 + u)",)),
    "exp": Elementwise(np.exp, ("f",)),
    "expm1": Elementwise(np.expm1, ("exp(u)",)),
    "sqrt": Elementwise(np.sqrt, ("0.5/f",)),
    "cbrt": Elementwise(np.cbrt, ("1/(3*square(f))",)),
    "square": Elementwise(np.square, ("2*u",)),
    "power": Elementwise(np.power, ("v*u**(v - 1)", "f*log(u)"), "pow"),
    "hypot": Elementwise(np.hypot, ("u/f", "v/f")),
    # At a corner, the derivative is the mean of the two sides'.
    "abs": Elementwise(np.abs, ("sign(u)",)),
    "minimum": Elementwise(np.minimum, ("(1 - sign(u - v))/2", "(1 + sign(u - v))/2"), "pmin"),
    "maximum": Elementwise(np.maximum, ("(1 + sign(u - v))/2", "(1 - sign(u - v))/2"), "pmax"),
    "clip": Elementwise(np.clip, ("(sign(u - v) - sign(u - w))/2", "(1 - sign(u - v))/2", "(1 + sign(u - w))/2")),
    "sign": Elementwise(np.sign, ("0",)),
    "round": Elementwise(
        lambda x, digits: np.round(x, _whole("digits", digits, -300, 300)), ("0", "0"), options={"digits": 0}
    ),
    "floor": Elementwise(np.floor, ("0",)),
    "ceil": Elementwise(np.ceil, ("0",), "ceiling"),
    "trunc": Elementwise(np.trunc, ("0",), "fix"),
    "sin": Elementwise(np.sin, ("cos(u)",)),
    "cos": Elementwise(np.cos, ("-sin(u)",)),
    "tan": Elementwise(np.tan, ("1 + square(f)",)),
    "arcsin": Elementwise(np.arcsin, ("1/cos(f)",), "asin arsin"),
    "arccos": Elementwise(np.arccos, ("-1/sin(f)",), "acos arcos"),
    "arctan": Elementwise(np.arctan, ("1/(1 + square(u))",), "atan"),
    # Adding zero turns -0.0, which would give the opposite angle, into 0.0.
    "arctan2": Elementwise(lambda y, x: np.arctan2(y + 0.0, x + 0.0), ("v/(u*u + v*v)", "-u/(u*u + v*v)"), "atan2"),
    "sinh": Elementwise(np.sinh, ("cosh(u)",)),
    "cosh": Elementwise(np.cosh, ("sinh(u)",)),
    "tanh": Elementwise(np.tanh, ("1 - square(f)",)),
    "arcsinh": Elementwise(np.arcsinh, ("1/hypot(1, u)",), "asinh arsinh"),
    "arccosh": Elementwise(np.arccosh, ("1/sinh(f)",), "acosh arcosh"),
    "arctanh": Elementwise(np.arctanh, ("1/(1 - square(u))",), "atanh artanh"),
    "plogis": Elementwise(
        _probability(special.expit),
        ("f*plogis(v, u, w)/w", "-f*plogis(v, u, w)/w", "f*plogis(v, u, w)*(v - u)/square(w)"),
        "expit logistic",
        _LOGISTIC,
    ),
    "qlogis": Elementwise(_quantile(special.logit), ("w/(u*(1 - u))", "1", "qlogis(u)"), "logit", _LOGISTIC),
    "pnorm": Elementwise(
        _probability(special.ndtr),
        ("dnorm(u, v, w)", "-dnorm(u, v, w)", "dnorm(u, v, w)*(v - u)/w"),
        "normcdf probnorm",
        _NORMAL,
    ),
    "qnorm": Elementwise(_quantile(special.ndtri), ("1/dnorm(f, v, w)", "1", "qnorm(u)"), "norminv probit", _NORMAL),
    "dnorm": Elementwise(
        _normal_density,
        ("f*(v - u)/square(w)", "f*(u - v)/square(w)", "f*(square((u - v)/w) - 1)/w"),
        "normpdf",
        _NORMAL,
    ),
    "erf": Elementwise(special.erf, ("2*exp(-square(u))/sqrt(pi)",)),
    "erfc": Elementwise(special.erfc, ("-2*exp(-square(u))/sqrt(pi)",)),
    "erfinv": Elementwise(special.erfinv, ("exp(square(f))*sqrt(pi)/2",)),
    "gamma": Elementwise(special.gamma, ("f*psigamma(u)",)),
    "lgamma": Elementwise(special.gammaln, ("psigamma(u)",), "gammaln"),
    "psigamma": Elementwise(
        lambda x, deriv: special.polygamma(_whole("deriv", deriv, 0, 100), x),
        ("psigamma(u, v + 1)", "0"),
        "digamma",
        {"deriv": 0},
    ),
}

SPELLINGS = {spelling: name for name, entry in ELEMENTWISE.items() for spelling in (name, *entry.aliases.split())}
SPELLINGS |= {f"np.{spelling}": name for spelling, name in SPELLINGS.items() if spelling in vars(np)}
"""The name in `ELEMENTWISE` for each way of writing a function."""


def all_arguments(function: str, arguments: list[Any], options: Mapping[str, Any]) -> list[Any]:
    """Every argument of a call in order, with defaults for those that are left out."""
    entry = ELEMENTWISE[SPELLINGS[function]]
    if len(arguments) == (most := len(entry.slopes)) and not options:
        return arguments
    least, given = most - len(entry.options), dict(options)
    if entry.options and not arguments and "x" in given:
        arguments = [given.pop("x")]
    # This also keeps a ufunc from taking one more argument as the array to write into.
    if not least <= len(arguments) <= most:
        wanted = f"{least} to {most} arguments" if least < most else counted(most, "argument")
        raise ValueError(f"it takes {wanted}, but gets {len(arguments)}")
    later = list(entry.options)[len(arguments) - least :]
    if unknown := given.keys() - set(later):
        raise ValueError(f"it cannot take {min(unknown)}= here")
    return [*arguments, *(entry.options[name] if given.get(name) is None else given[name] for name in later)]
