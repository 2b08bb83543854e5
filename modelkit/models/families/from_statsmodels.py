"""Families made from statsmodels' family objects."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modelkit.models.family import ODDS_RATIO, Family, Ratio, Support
from modelkit.models.glm.kernels import BinomialKernel, StatsmodelsKernel
from modelkit.models.glm_fit import GlmFit
from modelkit.models.likelihood_fit import BinaryFit
from modelkit.models.responses import Numbers, Outcomes
from modelkit.solvers.kernel import Link

SCALES = {
    "log": "log mean",
    "logit": "log-odds",
    "probit": "probits",
    "cloglog": "the complementary log-log",
    "inverse": "the inverse of the mean",
    "sqrt": "the square root of the mean",
}
RATE_RATIO = Ratio("rate", "rate ratio", "ratio")
MEAN_RATIO = Ratio("mean", "ratio of means", "ratio")
RISK_RATIO = Ratio("risk", "risk ratio", "ratio")


def _mean_in_sql(link: Link, writer: Any, linear: Any) -> Any:
    from modelkit.sql.links import inverse_link

    return inverse_link(link, writer, linear)


def _described(link: Link, support: Support) -> dict[str, Any]:
    """The fields of a family that follow from its link."""
    scales = SCALES | {"log": "log probability"} if support == "share" else SCALES
    scale = None if link.name == "identity" else scales.get(link.name, "the linear predictor")
    ratio = {"count": RATE_RATIO, "share": RISK_RATIO}.get(support, MEAN_RATIO) if link.name == "log" else None
    sql = None if link.name == "custom" else partial(_mean_in_sql, link)
    return {"support": support, "scale": scale, "ratio": ODDS_RATIO if link.name == "logit" else ratio, "sql": sql}


def numeric_family(name: str, title: str, distribution: Any, support: Support, **fields: Any) -> Family:
    """A family for counts, amounts or shares. `fields` are any others of `Family`."""
    from statsmodels.genmod.families import Binomial

    if type(distribution) is Binomial:
        glm: StatsmodelsKernel = BinomialKernel.of(distribution)
    else:
        lowest, highest = -np.inf if support == "real" else 0.0, 1.0 if support == "share" else np.inf
        glm = StatsmodelsKernel.of(distribution, lowest=lowest, highest=highest)
    fields = _described(glm.link, support) | {"weight_kind": "precision"} | fields
    return Family(name=name, title=title, response_type=Numbers, glm=glm, result=GlmFit, **fields)


def binomial_family(
    name: str, title: str, distribution: Any, *, scale: str = "", sql: Callable[[Any, Any], Any] | None = None
) -> Family:
    """A family for a two-valued response, from statsmodels' `Binomial` with a link such as the probit."""
    glm = BinomialKernel.of(distribution)
    family = Family(
        name=name,
        title=title,
        response_type=Outcomes,
        glm=glm,
        result=BinaryFit,
        for_trials=partial(trials_family, title, distribution),
        **_described(glm.link, "share"),
    )
    return replace(family, scale=scale or family.scale, sql=sql or family.sql)


def trials_family(title: str, distribution: Any = None) -> Family:
    """The family for events out of trials; by default with the logit link."""
    from statsmodels.genmod.families import Binomial

    return numeric_family("binomial", title, distribution or Binomial(), "share", weight_kind="trials")
