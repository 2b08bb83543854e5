"""Equations as text, with the fewest digits that still reproduce their curve."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from modelkit.core.arrays import Array
from modelkit.data.frames import ColumnNames
from modelkit.formulas.evaluation import Evaluator
from modelkit.formulas.interpreting import read_expression
from modelkit.formulas.tokens import as_code, tokenize

TOLERANCE = 1e-6
"""A printed equation may differ from its curve by this share of the curve's range."""
DIGITS = range(6, 18)
Writer = Callable[[str, int], str]
"""Writes a right-hand side, given the input's name and a number of significant digits."""


def literal(value: float, digits: int) -> str:
    """A number as it is written in a formula, with at most `digits` significant digits."""
    return repr(float(f"{value:.{digits}g}") + 0.0).removesuffix(".0")


def reproduces(printed: Array, exact: Array) -> bool:
    finite = np.isfinite(exact)
    allowed = TOLERANCE * np.ptp(exact[finite]) + 1e-13 * np.abs(exact[finite]).max()
    return bool((np.abs(printed - exact) <= allowed)[finite].all())


def shortest_equation(response: str, name: str, writers: Iterable[Writer], x: Array, exact: Array) -> str:
    """The first text that gives `exact` when it is read back as a formula; failing that, the last one tried."""
    for write, digits in ((write, digits) for write in writers for digits in DIGITS):
        text = write("x", digits)
        # The added term lets a constant be read as a formula.
        expression = read_expression(tokenize(f"{text} + 0*x"), ColumnNames(["x"]), ())
        if reproduces(Evaluator({}).apply(expression, {"x": x}), exact):
            break
    return f"{as_code(response)} = {write(as_code(name), digits)}"


def summed(terms: Iterable[tuple[float, str]], digits: int) -> str:
    """Coefficients and what each multiplies, as "2*x - 5"."""
    text = ""
    for coefficient, factor in terms:
        size = literal(abs(coefficient), digits)
        product = factor if factor and size == "1" else "*".join(filter(None, [size, factor]))
        text += f" {'-' if coefficient < 0 else '+'} {product}"
    return ("-" if text.startswith(" -") else "") + text[3:] or "0"


def power_of(base: str, exponent: int) -> str:
    if exponent == 0:
        return ""
    return base if exponent == 1 else f"{base}**{exponent}"


@dataclass(frozen=True)
class Window:
    """Maps the range of x onto about [-1, 1], where Chebyshev polynomials are well conditioned."""

    centre: float
    half: float

    @classmethod
    def around(cls, x: Array) -> "Window":
        """A window that covers x. Its centre and half-width are round numbers, so that they print exactly."""
        low, high = float(x.min()), float(x.max())
        decimals = 2 - int(np.floor(np.log10((high - low) / 2 or 1)))
        centre = round((low + high) / 2, decimals)
        return cls(centre, round(max(high - centre, centre - low) + 0.51 * 10.0**-decimals, decimals))

    def scaled(self, x: Array) -> Array:
        return (x - self.centre) / self.half

    def columns(self, x: Array, degree: int) -> Array:
        """One row for each Chebyshev polynomial."""
        return chebyshev.chebvander(self.scaled(x), degree).T

    def to_powers(self, degree: int) -> Array:
        """The matrix that takes Chebyshev coefficients to those of 1, x, x², and so on."""
        matrix = np.eye(degree + 1)
        with np.errstate(all="ignore"):
            for k in range(1, degree + 1):
                times_scaled = (np.append(0, matrix[:-1, k - 1]) - self.centre * matrix[:, k - 1]) / self.half
                matrix[:, k] = times_scaled if k == 1 else 2 * times_scaled - matrix[:, k - 2]
        return matrix

    def shifted(self, name: str) -> str:
        return f"({name} {'+' if self.centre < 0 else '-'} {literal(abs(self.centre), 17)})" if self.centre else name

    def writers(self, series: Array) -> Iterator[Writer]:
        """Ways to write a polynomial, simplest first: in powers of x, of scaled x, and as a Chebyshev series."""
        degree, half = len(series) - 1, literal(self.half, 17)
        negligible = 1e-13 * np.abs(series).sum()

        def writer(coefficients: Array, largest_base: float, factor: Callable[[str, int], str]) -> Writer:
            with np.errstate(all="ignore"):
                kept = np.flatnonzero(np.abs(coefficients) * largest_base ** np.arange(degree + 1.0) > negligible)[::-1]
            return lambda name, digits: summed([(coefficients[k], factor(name, int(k))) for k in kept], digits)

        with np.errstate(all="ignore"):
            powers = self.to_powers(degree) @ series
        if (np.abs(powers) < 1e300).all():
            yield writer(powers, abs(self.centre) + self.half, power_of)
        yield writer(chebyshev.cheb2poly(series), 1, lambda name, k: power_of(f"({self.shifted(name)}/{half})", k))
        yield writer(series, 1, lambda name, k: f"cos({k}*(pi/2 - arcsin({self.shifted(name)}/{half})))" if k else "")
