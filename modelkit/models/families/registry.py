"""The list of families. The command line reads it for its help, so it imports nothing until a family is needed."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modelkit.models.family import Family

FAMILIES = {
    "ols": "modelkit.models.families.ols",
    "logit": "modelkit.models.families.logit",
    "multinomial": "modelkit.models.families.multinomial",
    "ordinal": "modelkit.models.families.ordinal",
    "quantile": "modelkit.models.families.quantile",
    "robust": "modelkit.models.families.robust",
}
"""The module whose `FAMILY` has each name."""
GLM_FAMILIES = (
    "gaussian",
    "binomial",
    "quasibinomial",
    "fractional",
    "poisson",
    "quasipoisson",
    "negative_binomial",
    "gamma",
    "inverse_gaussian",
    "tweedie",
)
"""The names that `family=` takes."""


def family_named(name: str) -> "Family":
    from modelkit.core.options import require_choice

    require_choice("model", name, list(FAMILIES))
    return import_module(FAMILIES[name]).FAMILY
