"""A chart is a caption and some panels. A Figure sets them in a grid, and a report lets them flow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, TypeVar

from matplotlib.axes import Axes

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_choice
from modelkit.core.wording import listing, quoted
from modelkit.models.fit import Fit

Size = tuple[float, float]
SMALL: Size = (2.6, 2.1)
HALF: Size = (3.9, 3.0)
WIDE: Size = (5.2, 3.5)
FROM_A_SAMPLE = ("fit", "effects", "residuals")
"""The charts of a fit that a sample can stand in for, when its rows stay in a source."""


@dataclass(frozen=True)
class Panel:
    """One set of axes. `title` must already have been through `plain` or `distinct_labels`."""

    title: str
    draw: Callable[[Axes], None]
    projection: str | None = None

    def paint(self, ax: Axes) -> None:
        self.draw(ax)
        formatter = ax.yaxis.get_major_formatter()
        formatter.set_locs(ax.yaxis.get_majorticklocs().tolist())
        # The factor of a very small or large scale stands where the title would.
        ax.set_title(self.title + "\n" * bool(self.title and formatter.get_offset()))


@dataclass(frozen=True)
class Chart:
    """`caption` says what is shown and how to read it. `size` is that of one panel, in inches.

    `aligned` panels get the same left margin on a page, so that equal scales have equal lengths.
    """

    caption: str
    panels: Sequence[Panel]
    size: Size = HALF
    aligned: bool = False


Maker = TypeVar("Maker", bound=Callable[..., Chart])
_MAKERS: dict[type, dict[str, Callable[..., Chart]]] = {}


def draws(result_type: type, kind: str) -> Callable[[Maker], Maker]:
    """Register a function as `mk.plot(result, kind=...)`. The first kind of the nearest class is the default."""

    def register(maker: Maker) -> Maker:
        _MAKERS.setdefault(result_type, {})[kind] = maker
        return maker

    return register


def chart_of(result: object, kind: str | None = None, **options: Any) -> Chart:
    makers: dict[str, Callable[..., Chart]] = {}
    for result_type in type(result).__mro__:
        makers |= {name: maker for name, maker in _MAKERS.get(result_type, {}).items() if name not in makers}
    if not makers:
        raise ModelkitError(f"plot takes a result such as a fit, but has no chart of a {type(result).__name__}.")
    if kind is None and isinstance(result, Fit) and result.training is None:  # A saved model has no rows to draw.
        kind = "odds_ratios" if "odds_ratios" in makers else "coefficients"
    kind = next(iter(makers)) if kind is None else kind
    require_choice("kind", kind, list(makers))
    known = list(signature(makers[kind]).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        offered = listing(f"{name}=" for name in known) or "none"
        raise ModelkitError(f"The {quoted(kind)} plot has no option {unknown[0]}=. It has {offered}.")
    if kind not in FROM_A_SAMPLE or not isinstance(result, Fit) or not result.streamed:
        return makers[kind](result, **options)
    chart = makers[kind](sampled := result.on_sample(), **options)
    return replace(chart, caption=chart.caption + sample_note(len(sampled.y), result.posed.problem.counts[0]))


def sample_note(shown: int, rows: int) -> str:
    """The sentence for a chart of rows that stay in a source."""
    return f" This is drawn from a seeded random sample: {shown:,} of {rows:,} rows." * (shown < rows)
