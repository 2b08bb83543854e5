"""The usual forms. In each, some transform of y is a polynomial in x or in ln x."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.curves.equations import Window, Writer, literal, summed
from modelkit.curves.points import Points
from modelkit.data.columns import naming_rows
from modelkit.formulas.tokens import as_code

LN_10 = float(np.log(10))


@dataclass(frozen=True)
class ResponseTransform:
    """`straighten` makes y linear, `restore` undoes that, and `slope` is the derivative of `restore`, given y."""

    label: str
    straighten: Callable[[Array], Array]
    restore: Callable[[Array], Array]
    slope: Callable[[Array], Array]


IDENTITY = ResponseTransform("{}", np.positive, np.positive, np.ones_like)
LOG = ResponseTransform("ln {}", np.log, np.exp, np.positive)
INVERSE = ResponseTransform("1/{}", np.reciprocal, np.reciprocal, lambda y: -(y**2))


@dataclass(frozen=True)
class Form:
    """`pattern` is the general equation. `unit` turns the slope of the straight line into m."""

    title: str
    pattern: str
    link: ResponseTransform = IDENTITY
    logs_x: bool = False
    unit: float = 1.0

    def transform_x(self, x: Array) -> Array:
        """The variable of the polynomial: x, or ln x, which is NaN unless x is positive."""
        return np.log(np.where(x > 0, x, np.nan)) if self.logs_x else x

    def require_domain(self, points: Points) -> None:
        faults = [
            (self.logs_x, points.inputs[0], "positive", "zero or negative", points.column() <= 0),
            (self.link is LOG, points.response, "positive", "zero or negative", points.y <= 0),
            (self.link is INVERSE, points.response, "other than zero", "zero", points.y == 0),
        ]
        for applies, name, needed, seen, rows in faults:
            if applies and rows.any():
                raise DataError(
                    f"The {self.title.lower()} form needs {name} to be {needed}, but it is {seen} in "
                    f"{naming_rows(points.sample.labels, rows)}. {self._advice(points)}"
                )

    def _advice(self, points: Points) -> str:
        """What to do about rows outside the domain. Only our start needs ln y, so `nls` can often fit them all."""
        x, y = points.column(), points.y
        sign, transformed = np.sign(y.sum()), self.transform_x(x)
        usable = (sign * y > 0) & np.isfinite(transformed)
        general = "Choose another form, or write your own for nls."
        if self.link is not LOG or len(np.unique(transformed[usable])) < 2:
            return general
        size, centre = sign * y[usable], Window.around(transformed[usable]).centre
        intercept, slope = np.polynomial.polynomial.polyfit(
            transformed[usable] - centre, np.log(size), 1, w=size / size.max()
        )
        if self.logs_x and (x.min() < 0 or (x.min() == 0 and slope <= 0)):
            return general
        name = as_code(points.inputs[0])
        # With x in years, say, a would be astronomically large or small.
        if not self.logs_x and abs(slope * centre) > 20:
            name = Window(centre, 1).shifted(name)
        else:
            intercept -= slope * centre
        a, m = (f"{letter}_" if letter in points.sample.variables else letter for letter in "am")
        curve = re.sub(r"\b[amx]\b", lambda match: {"a": a, "m": m, "x": name}[match[0]], self.pattern)
        start = {a: float(f"{sign * np.exp(min(intercept, 690)):.3g}"), m: float(f"{slope * self.unit:.3g}")}
        weights = "" if points.weights is None else f", weights={points.weights!r}"
        formula = f"{as_code(points.response)} ~ {curve}"
        return f"To fit this curve to every row, use mk.nls({formula!r}, data, start={start}{weights})."

    def writers(self, window: Window, series: Array) -> Iterator[Writer]:
        """Ways to write a curve of two parameters: the textbook's, then one about the middle of the data."""
        slope = series[1] / window.half
        m = slope * self.unit
        middle = literal(np.exp(window.centre), 17) if self.logs_x else ""
        centred = (lambda name: f"({name}/{middle})") if self.logs_x else window.shifted
        for intercept, write_input in [(series[0] - slope * window.centre, str), (series[0], centred)]:
            if self.link is not LOG or abs(intercept) < 690:
                yield self._writer(intercept, m, write_input)

    def _writer(self, intercept: float, m: float, write_input: Callable[[str], str]) -> Writer:
        def write(name: str, digits: int) -> str:
            x = write_input(name)
            if self.link is INVERSE:
                return f"1/({summed([(m, x), (intercept, '')], digits)})"
            if self.link is IDENTITY:
                return summed([(m, f"{'log' if self.unit == 1 else 'log10'}({x})"), (intercept, "")], digits)
            a, rate = literal(np.exp(intercept), digits), literal(m, digits)
            if self.logs_x:
                return f"{a}*{x}**{rate if m >= 0 else f'({rate})'}"
            return f"{a}*{'exp' if self.unit == 1 else '10**'}({rate}*{x})"

        return write


FORMS = {
    "polynomial": Form("Polynomial", ""),
    "exponential": Form("Exponential", "a*exp(m*x)", LOG),
    "exponential10": Form("Base-10 exponential", "a*10**(m*x)", LOG, unit=1 / LN_10),
    "logarithmic": Form("Logarithmic", "m*log(x) + b", logs_x=True),
    "logarithmic10": Form("Base-10 logarithmic", "m*log10(x) + b", logs_x=True, unit=LN_10),
    "reciprocal": Form("Reciprocal", "1/(m*x + b)", INVERSE),
    "power": Form("Power", "a*x**m", LOG, logs_x=True),
}
