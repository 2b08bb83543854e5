"""The options of a search, checked once."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from modelkit.core.errors import ModelkitError
from modelkit.core.options import require_choice, require_count, require_share
from modelkit.core.wording import quoted
from modelkit.models.families.registry import require_options
from modelkit.selection.criteria import LABELS

METHODS = ("forward", "backward", "stepwise", "subsets")


@dataclass(frozen=True)
class Options:
    """Everything that `select` was told, apart from what the problem holds."""

    model: str
    event: Any
    method: str
    criterion: str
    keep: tuple[str, ...]
    p_enter: float
    p_stay: float
    max_terms: int | None
    n_best: int
    by_size: bool
    time_limit: float | None
    reference: Any = None
    order: Any = None

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_choice("criterion", self.criterion, LABELS)
        require_choice("by_size", self.by_size, (True, False))
        require_share("p_enter", self.p_enter, example=0.05, closed=True)
        require_share("p_stay", self.p_stay, example=0.1, closed=True)
        require_count("n_best", self.n_best, most=1000)
        if self.max_terms is not None:
            require_count("max_terms", self.max_terms, least=0)
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and self.time_limit > 0):
            raise ModelkitError(f"time_limit= must be a positive number of seconds, but is {quoted(self.time_limit)}.")
        require_options(
            self.model, [name for name in ("event", "reference", "order") if getattr(self, name) is not None]
        )
        if self.method == "subsets" and self.criterion == "p":
            raise ModelkitError("P-values compare a model with its neighbours, not all subsets. Use 'aic' or 'bic'.")
        if self.method != "subsets" and (self.n_best != 1 or not self.by_size):
            raise ModelkitError(f"n_best= and by_size= apply to method='subsets', but the method is {self.method!r}.")


def as_names(terms: Any) -> tuple[str, ...]:
    """One name of a term, or several, or None, as a tuple."""
    names = (
        () if terms is None else (terms,) if isinstance(terms, str) or not isinstance(terms, Iterable) else tuple(terms)
    )
    if not all(isinstance(name, str) for name in names):
        raise ModelkitError(f"Terms are given by name, as in keep=['AGE'], but got {quoted(terms)}.")
    return names
