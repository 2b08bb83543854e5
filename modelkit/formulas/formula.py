"""A formula, once it is read: a response, terms, and any offsets and trials."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from modelkit.formulas.expressions import Call, Expression, Name, Node, names_in
from modelkit.formulas.terms import Term, margins_first


@dataclass(frozen=True)
class Formula:
    """A formula whose `.` is expanded and whose names are matched to columns."""

    text: str
    response: Expression
    terms: tuple[Term, ...]
    intercept: bool
    offsets: tuple[Expression, ...] = ()
    """What stands inside each `offset()`. Their sum is added to the linear predictor."""
    counts: tuple[Expression, Expression] | None = None
    """The events and failures of `cbind()`. The response is then the share of events, under the events' name."""

    def with_counts(self, events: Expression, failures: Expression) -> "Formula":
        """The formula with `cbind(events, failures)` for its response."""
        return replace(self, response=share_of(events, failures), counts=(events, failures))

    @property
    def events(self) -> Expression:
        return self.counts[0] if self.counts else self.response

    @cached_property
    def trials(self) -> Expression | None:
        return _trials(*self.counts) if self.counts else None

    @cached_property
    def exposure_offset(self) -> Expression | None:
        """The last `offset(log(...))`. Under a log link, the mean is in proportion to what stands inside it."""
        return next((offset for offset in reversed(self.offsets) if logged(offset)), None)

    @property
    def exposure(self) -> str | None:
        """What stands inside: the name of a column, or a calculation such as "days / 365"."""
        return None if self.exposure_offset is None else logged_name(self.exposure_offset)

    def per_unit(self) -> "Formula":
        """The formula at one unit of exposure, where that offset is zero."""
        return replace(self, offsets=tuple(each for each in self.offsets if each != self.exposure_offset))

    @cached_property
    def factors(self) -> tuple[Expression, ...]:
        """The distinct factors on the right-hand side."""
        return tuple(dict.fromkeys([factor for term in self.terms for factor in term.factors]))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns in the terms, which are those that have an effect."""
        return tuple(dict.fromkeys([column for factor in self.factors for column in factor.columns]))

    @cached_property
    def offset_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([column for offset in self.offsets for column in offset.columns]))

    @cached_property
    def needed(self) -> tuple[str, ...]:
        """The columns that a prediction needs: the inputs, and those of the offsets."""
        return tuple(dict.fromkeys([*self.inputs, *self.offset_columns]))

    @cached_property
    def categorized(self) -> frozenset[str]:
        """The columns whose values are made into levels, as by `C(x)`."""
        return frozenset(factor.columns[0] for factor in self.factors if factor.categorizes)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.response.columns, *self.needed]))

    @property
    def expanded(self) -> str:
        """The formula with every term written out."""
        return self.written_with(term.code for term in self.terms)

    def written_with(self, terms: Iterable[str]) -> str:
        """The text of a formula with these terms, and with this one's response, offsets and intercept."""
        right = " + ".join([*(list(terms) or ["1"]), *(f"offset({offset.code})" for offset in self.offsets)])
        return f"{self.response.code} ~ {right}{'' if self.intercept else ' - 1'}"

    def with_terms(self, terms: Iterable[Term]) -> "Formula":
        changed = replace(self, terms=margins_first(terms))
        return replace(changed, text=changed.expanded)


def logged(expression: Expression) -> Node | None:
    """If an expression is a natural logarithm, such as `log(days / 365)`, what it is the logarithm of."""
    match expression.node:
        case Call(_, (inner,), ()) as call if call.name == "log":
            return inner
    return None


def logged_name(expression: Expression) -> str:
    if isinstance(inner := logged(expression), Name):
        return inner.column
    name = expression.name
    while name.startswith("("):
        name = name[1:-1]
    return name[name.index("(") + 1 : -1]


def _bracketed(expression: Expression, text: str) -> str:
    return text if isinstance(expression.node, Name) else f"({text})"


def _trials(events: Expression, failures: Expression) -> Expression:
    """Their sum; for `cbind(y, n - y)`, just `n`."""
    match failures.node:
        case Call("-", (Name(column), subtracted)) if subtracted == events.node:
            return Expression.of_column(column)
    node = Call("+", (events.node, failures.node))
    columns = tuple(dict.fromkeys(names_in(node)))
    return Expression(node, f"{events.name} + {failures.name}", f"({events.code}) + ({failures.code})", columns)


def share_of(events: Expression, failures: Expression) -> Expression:
    """The response that `cbind(events, failures)` stands for."""
    node = Call("/", (events.node, _trials(events, failures).node))
    return Expression(node, events.name, f"cbind({events.code}, {failures.code})", tuple(dict.fromkeys(names_in(node))))


def failures_among(events: Expression, trials: Expression) -> Expression:
    """`trials - events`."""
    name, code = (
        f"{trials.name} - {_bracketed(events, events.name)}",
        f"{trials.code} - {_bracketed(events, events.code)}",
    )
    columns = tuple(dict.fromkeys([*trials.columns, *events.columns]))
    return Expression(Call("-", (trials.node, events.node)), name, code, columns)
