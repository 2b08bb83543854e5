"""The usual forms. Each is a polynomial in x or in ln x, seen through a transform of y."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from modelkit.core.arrays import Array
from modelkit.core.errors import DataError
from modelkit.data.columns import naming_rows
from modelkit.interpolation.equations import Window, Writer, literal, summed
from modelkit.interpolation.points import Points

LN_10 = float(np.log(10))


@dataclass(frozen=True)
class Link:
    """`straighten` makes y linear, `restore` undoes that, and `slope` is the derivative of `restore`, given y."""

    label: str
    straighten: Callable[[Array], Array]
    restore: Callable[[Array], Array]
    slope: Callable[[Array], Array]


SAME = Link("{}", np.positive, np.positive, np.ones_like)
LOG = Link("ln {}", np.log, np.exp, np.positive)
INVERSE = Link("1/{}", np.reciprocal, np.reciprocal, lambda y: -(y**2))


@dataclass(frozen=True)
class Form:
    """`pattern` is the general equation. `unit` turns the slope of the straight line into m."""

    title: str
    pattern: str
    link: Link = SAME
    logs_x: bool = False
    unit: float = 1.0

    def along(self, x: Array) -> Array:
        """The variable of the polynomial; NaN where it has none."""
        return np.log(np.where(x > 0, x, np.nan)) if self.logs_x else x

    def require_domain(self, points: Points) -> None:
        faults = [
            (self.logs_x, points.inputs[0], "positive", "zero or negative", points.column() <= 0),
            (self.link is LOG, points.response, "positive", "zero or negative", points.y <= 0),
            (self.link is INVERSE, points.response, "other than zero", "zero", points.y == 0),
        ]
        for applies, name, needed, found, rows in faults:
            if applies and rows.any():
                raise DataError(
                    f"The {self.title.lower()} form needs {name} to be {needed}, but it is {found} in "
                    f"{naming_rows(points.sample.labels, rows)}. Choose another form, or write your own for nls."
                )

    def writers(self, window: Window, series: Array) -> Iterator[Writer]:
        """Ways to write a curve of two parameters: the textbook's, then one about the middle of the data."""
        slope = series[1] / window.half
        m = slope * self.unit
        middle = literal(np.exp(window.centre), 17) if self.logs_x else ""
        centred = (lambda name: f"({name}/{middle})") if self.logs_x else window.shifted
        for level, spell in [(series[0] - slope * window.centre, str), (series[0], centred)]:
            if self.link is not LOG or abs(level) < 690:
                yield self._writer(level, m, spell)

    def _writer(self, level: float, m: float, spell: Callable[[str], str]) -> Writer:
        def write(name: str, digits: int) -> str:
            x = spell(name)
            if self.link is INVERSE:
                return f"1/({summed([(m, x), (level, '')], digits)})"
            if self.link is SAME:
                return summed([(m, f"{'log' if self.unit == 1 else 'log10'}({x})"), (level, "")], digits)
            a, rate = literal(np.exp(level), digits), literal(m, digits)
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
