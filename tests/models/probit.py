"""A family that modelkit lacks, written as a maintainer would add it: this file, and a line in the registry."""

from typing import Any

from statsmodels.genmod import families

from modelkit.models.families.from_statsmodels import binomial_family


def normal_cdf_in_sql(writer: Any, z: Any) -> Any:
    return writer.fill("0.5 * ERFC(-(x) * SQRT(0.5))", z)


FAMILY = binomial_family(
    "probit",
    "Probit regression",
    families.Binomial(families.links.Probit()),
    scale="probits",
    sql=normal_cdf_in_sql,
)
