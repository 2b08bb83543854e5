"""Running many refits, of which some may fail or warn without stopping the rest."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from modelkit.core.errors import FitError, ModelkitError, as_notes, warn
from modelkit.core.notes import Note, Template
from modelkit.evaluation.resampling.observations import Draw

Outcome = TypeVar("Outcome")

REFIT_WARNED = Template(
    "refit_warned", "In {count:,} {noun}s, the refit warned: {warning}", one="In 1 {noun}, the refit warned: {warning}"
)


@dataclass
class Refits:
    """`noun` is "fold" or "resample". `failed` takes the `count` of failures, the `total` and the first `error`."""

    noun: str
    failed: Template
    total: int = 0
    errors: list[str] = field(default_factory=list)
    warnings: Counter[str] = field(default_factory=Counter)

    def run(self, work: Callable[[Draw], Outcome], draw: Draw) -> Outcome | None:
        self.total += 1
        with as_notes() as caught:
            try:
                outcome = work(draw)
            except ModelkitError as error:
                self.errors.append(str(error))
                return None
        self.warnings.update(dict.fromkeys(map(str, caught), 1))
        return outcome

    def notes(self) -> list[Note]:
        """On what went wrong. A failure is a warning too, and an error if most refits failed."""
        notes = [
            REFIT_WARNED(count=count, noun=self.noun, warning=text) for text, count in self.warnings.most_common(2)
        ]
        if not self.errors:
            return notes
        if 2 * len(self.errors) > self.total:
            raise FitError(
                f"The model could not be fitted in {len(self.errors):,} of {self.total:,} {self.noun}s, which leaves "
                f"too few to judge it by. In the first: {self.errors[0]}"
            )
        warn(note := self.failed(count=len(self.errors), total=self.total, error=self.errors[0]))
        return [note, *notes]
