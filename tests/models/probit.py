"""A family that modelkit lacks, written as a maintainer would add it: this file, and a line in the registry."""

import math

from sqlglot import exp
from statsmodels.genmod import families

from modelkit.models.glm import binomial_family


def normal_cdf_in_sql(writer, z):
    scaled = exp.Mul(this=exp.paren(z), expression=writer.number(-math.sqrt(0.5)))
    return exp.Mul(this=writer.number(0.5), expression=exp.Anonymous(this="ERFC", expressions=[scaled]))


FAMILY = binomial_family(
    "probit",
    "Probit regression",
    families.Binomial(families.links.Probit()),
    scale="probits",
    sql=normal_cdf_in_sql,
)
