"""The sections of a profile and of diagnostics."""

from collections.abc import Sequence

import numpy as np

from modelkit.core import formatting as fmt
from modelkit.core.summary import Column, Table
from modelkit.core.wording import agreeing, counted, listing
from modelkit.diagnostics.diagnose import Diagnostics
from modelkit.diagnostics.profile import Profile
from modelkit.models.families.ols import LinearFit
from modelkit.plots.charts import chart_of
from modelkit.plots.inputs import drawable_inputs
from modelkit.reporting.section import Piece, Section, printed, section_of


@section_of.register
def profile_section(profile: Profile, others: Sequence[object]) -> Section:
    strongest = drawable_inputs(profile)
    related = [
        f"{each.name} ({each.figures['strength']:.2f})" for each in strongest[:3] if each.figures["strength"] > 0.05
    ]
    findings = []
    if related and len(strongest) > 1:
        findings.append(
            f"Taken one at a time, the {agreeing(len(related), 'input', 'inputs')} most related to {profile.response}, "
            f"on a scale from 0 to 1, {agreeing(len(related), 'is', 'are')} {listing(related)}."
        )
    charts = [chart_of(profile)] if strongest else []
    return printed(profile, *charts, findings=findings)


@section_of.register
def diagnostics_section(checked: Diagnostics, others: Sequence[object]) -> Section:
    fit, extra = checked.fit, list[Piece]()
    if not (isinstance(fit, LinearFit) and fit.exact):
        extra += [chart_of(checked, "residuals"), chart_of(checked, "influence")]
    if len(vif := checked.vif.dropna()) > 1:
        worst = vif.nlargest(10, "vif_per_df")
        columns = [Column("Term", worst["term"]), Column("VIF", worst["vif_per_df"], fmt.decimals(2))]
        footnote = "1 means no overlap with the other terms."
        footnote += " A term with several columns shows the df-th root of its generalized VIF." * bool(
            worst["df"].max() > 1
        )
        extra.append(
            Table(
                f"{'The largest v' if len(worst) < len(vif) else 'V'}ariance inflation factors",
                columns,
                footnote,
            )
        )
    made = [check for check in checked.checks if not np.isnan(check.statistic)]
    flagged = [check.check.lower() for check in made if check.flagged]
    finding = f"None of {counted(len(made), 'check')} of the model found a problem."
    if flagged:
        finding = (
            f"{len(flagged)} of {counted(len(made), 'check')} of the model {agreeing(len(flagged), 'asks', 'ask')} "
            f"for attention: {listing(flagged)}. The diagnostics say what to do."
        )
    return printed(checked, *extra, findings=[finding] if made else [])
