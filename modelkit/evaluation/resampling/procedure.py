"""What resampling needs to know about a way of building a model."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from modelkit.core.arrays import Array
from modelkit.core.errors import FitError, ModelkitError, as_notes, warn
from modelkit.core.wording import counted, with_article
from modelkit.data.frames import Data
from modelkit.evaluation.resampling.observations import Draw, Observations
from modelkit.metrics.losses import Predictions, binary_losses
from modelkit.metrics.scores import ScoreCounts, auc_with_error

Outcome = TypeVar("Outcome")


class Procedure(ABC):
    """A result, seen as steps that can be taken again on other rows."""

    noun: str
    """What is repeated, as in "the whole selection"."""
    formula: str
    model: Any
    """The model built on all the rows."""
    observations: Observations
    candidates: Sequence[str] = ()
    """The terms that it chooses among, if it chooses."""
    classes: Sequence[Any] = ()
    """The names of the columns of its predictions, if it has one for each class."""
    notes: Sequence[str] = ()
    estimate_notes: Sequence[str] = ()
    """What to know about the values of `estimate`."""

    @abstractmethod
    def refit(self, draw: Draw) -> Any:
        """The model built afresh, with every choice made again. `observations.table(draw)` is the data."""

    @abstractmethod
    def score(self, model: Any, draw: Draw) -> Array:
        """Each row's prediction as `measures` takes it; NaN for a row that `model` cannot score."""

    @abstractmethod
    def measures(self, rows: Predictions) -> dict[str, float]:
        """The measures of some predictions of `score`, the main one first. NaN where the rows leave one undefined."""

    def as_response(self, scores: Array) -> Array:
        """Scores as the predictions that the user knows, such as probabilities."""
        return scores

    def chosen(self, model: Any) -> Sequence[str]:
        """Which `candidates` a model uses."""
        return ()

    def inclusion(self, choices: Sequence[Sequence[str]]) -> dict[str, Any]:
        """The columns of a table of the share of refits that chose each candidate, highest first."""
        counts, own = Counter(term for terms in choices for term in terms), set(self.chosen(self.model))
        names = sorted(self.candidates, key=lambda name: -counts[name])
        rates = [counts[name] / len(choices) for name in names]
        return {"term": names, "chosen": [name in own for name in names], "inclusion": rates}

    def coefficients(self) -> pd.DataFrame:
        """What `estimate` estimates: the `term`, its `label`, `candidate`, `estimate` and `model_std_error`."""
        return pd.DataFrame(columns=["term", "label", "candidate", "estimate", "model_std_error"])

    def estimate(self, draw: Draw) -> tuple[Sequence[str], Sequence[float] | Array]:
        """The terms chosen on a draw, and its value of each of the `coefficients`."""
        return self.chosen(self.refit(draw)), ()


def binary_measures(rows: Predictions, log_likelihoods: Array) -> dict[str, float]:
    """For predictions that rise with the probability of the event."""
    brier, log_loss = map(rows.mean, binary_losses(log_likelihoods))
    auc = auc_with_error(ScoreCounts.of(*rows))[0] if rows.varied else np.nan
    return {"auc": auc, "log_loss": log_loss, "brier": brier}


@singledispatch
def procedure_of(result: object) -> Procedure:
    """The procedure behind a result. Each kind of result registers its own."""
    raise ModelkitError(
        "Only a model can be resampled, such as the result of ols, logit or select, "
        f"but got {with_article(type(result).__name__)}."
    )


def procedure_with(result: Any, data: Data) -> Procedure:
    """`procedure_of` a result that may have been loaded, and so need its rows again."""
    if data is None:
        return procedure_of(result)
    if not hasattr(result, "with_rows"):
        raise ModelkitError(
            f"data= gives a loaded model its rows again, and does not apply to a {type(result).__name__}."
        )
    return procedure_of(result.with_rows(data))


@dataclass
class Attempts:
    """Refits, of which some may fail or warn without stopping the rest. `noun` is "fold" or "resample"."""

    noun: str
    made: int = 0
    failures: list[str] = field(default_factory=list)
    cautions: Counter[str] = field(default_factory=Counter)

    def run(self, work: Callable[[Draw], Outcome], draw: Draw) -> Outcome | None:
        self.made += 1
        with as_notes() as caught:
            try:
                outcome = work(draw)
            except ModelkitError as error:
                self.failures.append(str(error))
                return None
        self.cautions.update(dict.fromkeys(caught, 1))
        return outcome

    def conclude(self, consequence: str) -> list[str]:
        """Notes on what went wrong. A failure is a warning too, and an error if it struck most refits."""
        notes = [
            f"In {counted(count, self.noun)}, the refit warned: {text}" for text, count in self.cautions.most_common(2)
        ]
        if not self.failures:
            return notes
        failed = f"The model could not be fitted in {len(self.failures):,} of {counted(self.made, self.noun)}"
        if 2 * len(self.failures) > self.made:
            raise FitError(f"{failed}, which leaves too few to judge it by. In the first: {self.failures[0]}")
        note = f"{failed}, so {consequence}. In the first: {self.failures[0]}"
        warn(note)
        return [note, *notes]
