"""A chart is a caption and some panels. A Figure sets them in a grid, and a report lets them flow."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any, TypeVar

from matplotlib.axes import Axes

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_choice
from modelkit.core.wording import listing, quoted
from modelkit.models.family import Kind
from modelkit.models.fit import Fit, on_sample

Size = tuple[float, float]
SMALL: Size = (2.6, 2.1)
HALF: Size = (3.9, 3.0)
WIDE: Size = (5.2, 3.5)
FROM_A_SAMPLE = ("fit", "effects", "residuals")
"""The charts of a fit that are drawn from `on_sample`, which is all the rows if they are in memory."""
DEFAULT_CHARTS: dict[Kind, str] = {"number": "fit", "binary": "roc", "classes": "effects"}
"""Of a fit that has its rows, by its kind of response."""
RATIOS = "ratios"
"""The chart of exp(estimate). A fit has it under its family's name for that, such as "odds_ratios", or not at all."""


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
        # The multiplier of a very small or large scale is printed where the title would be.
        ax.set_title(f"{self.title}\n" if self.title and formatter.get_offset() else self.title)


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
_MAKERS: dict[tuple[type, Kind | None], dict[str, Callable[..., Chart]]] = defaultdict(dict)


def draws(result_type: type, kind: str, *, response: Kind | None = None) -> Callable[[Maker], Maker]:
    """Register a function as `mk.plot(result, kind)`; with `response`, only for fits of that kind of response.

    Except for a fit, the default is the first kind that is registered for the nearest class.
    """

    def register(maker: Maker) -> Maker:
        _MAKERS[result_type, response][kind] = maker
        return maker

    return register


def _makers_for(result: object) -> dict[str, Callable[..., Chart]]:
    keys: list[tuple[type, Kind | None]] = [(result_type, None) for result_type in type(result).__mro__]
    if isinstance(result, Fit):
        keys.insert(0, (Fit, result.family.kind))
    makers: dict[str, Callable[..., Chart]] = {}
    for key in keys:
        makers |= {kind: maker for kind, maker in _MAKERS.get(key, {}).items() if kind not in makers}
    if isinstance(result, Fit):
        ratios = makers.pop(RATIOS)
        if result.family.ratio:
            makers[estimates_kind(result)] = ratios
    return makers


def estimates_kind(fit: Fit) -> str:
    """The chart that best shows a fit's estimates. It needs no rows."""
    return f"{fit.family.ratio.column}s" if fit.family.ratio else "coefficients"


def chart_of(result: object, kind: str | None = None, **options: Any) -> Chart:
    makers = _makers_for(result)
    if not makers:
        raise ModelkitError(f"plot takes a result such as a fit, but has no chart of a {type(result).__name__}.")
    if kind is None and isinstance(result, Fit):
        kind = estimates_kind(result) if result._model.training is None else DEFAULT_CHARTS[result.family.kind]
    kind = next(iter(makers)) if kind is None else kind
    require_choice("kind", kind, list(makers))
    known = list(signature(makers[kind]).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        offered = listing(f"{name}=" for name in known) or "none"
        raise ModelkitError(f"The {quoted(kind)} plot has no option {unknown[0]}=. It has {offered}.")
    if kind not in FROM_A_SAMPLE or not isinstance(result, Fit):
        return makers[kind](result, **options)
    sampled = on_sample(result)
    chart = makers[kind](sampled, **options)
    return replace(chart, caption=chart.caption + sample_note(len(sampled._model.y), result._model.any_frame.counts[0]))


def sample_note(shown: int, rows: int) -> str:
    """What to append to the caption of a chart that shows only a sample of rows that are not in memory."""
    return f" This is drawn from a seeded random sample: {shown:,} of {rows:,} rows." if shown < rows else ""
