"""All the checks of one fit."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from modelkit.core import formatting as fmt
from modelkit.core.options import require_choice, require_type
from modelkit.core.result import Result
from modelkit.core.summary import Bullets, Column, Part, Summary, Table
from modelkit.data.frames import Data
from modelkit.diagnostics import checks
from modelkit.diagnostics.checks import Check
from modelkit.diagnostics.collinearity import vif_table
from modelkit.diagnostics.influence import dfbetas_table, influence_table, name_rows
from modelkit.diagnostics.proportional_odds import proportional_odds_tests
from modelkit.diagnostics.residual_tests import durbin_watson
from modelkit.metrics.calibration import hosmer_lemeshow
from modelkit.metrics.scores import ScoreCounts
from modelkit.models.class_fit import ClassFit
from modelkit.models.families.logit import LogisticFit
from modelkit.models.families.ols import LinearFit
from modelkit.models.families.ordinal import OrdinalFit
from modelkit.models.fit import Fit
from modelkit.models.summaries import anova_table


def diagnose(fit: Fit, *, data: Data = None, row_names: str = "position") -> "Diagnostics":
    """Check a fit's assumptions and its rows, in time linear in the rows.

    Args:
        fit: A fit from `ols`, `logit`, `multinomial` or `ordinal`.
        data: For a loaded model, the rows that it was fitted to.
        row_names: How findings and charts name a row: by its "position" in the data, from 0 as in `data.iloc`, or by
            its "index". The tables are on the index either way.

    Returns:
        Each check's verdict and remedy, with the tables of collinearity and influence.
    """
    require_type("diagnose", fit, Fit, "a regression")
    require_choice("row_names", row_names, ["position", "index"])
    fit = fit.with_rows(data)
    vif, influence, groups, notes = vif_table(fit), influence_table(fit), None, []
    named = influence.set_axis(name_rows(fit, row_names))
    found = [checks.influence(named), checks.collinearity(vif)]
    if isinstance(fit, LinearFit) and fit.exact:
        notes.append("The model fits every row exactly, so there are no residuals to check.")
    elif isinstance(fit, LinearFit):
        found[:0] = [*checks.linear_checks(fit), checks.outliers(fit, named)]
    elif isinstance(fit, LogisticFit):
        counts = ScoreCounts.of(influence["fitted"].to_numpy(), fit.y, fit.problem.sample.weights)
        grouped = hosmer_lemeshow(counts, fitted_rows=True)
        groups = pd.DataFrame(grouped.groups)
        found[:0] = checks.logistic_checks(fit, grouped)
    elif isinstance(fit, ClassFit):
        found.insert(0, checks.class_sizes(fit))
    parallel = proportional_odds_tests(fit) if isinstance(fit, OrdinalFit) else None
    if parallel is not None:
        found.insert(0, checks.proportional_odds(parallel))
    if not fit.basis.intercept:
        notes.append("The model has no intercept, so its VIFs are uncentred and also reflect the columns' means.")
    return Diagnostics(fit, tuple(found), vif, influence, groups, parallel, tuple(notes), row_names)


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Result):
    """The result of `diagnose`."""

    fit: Fit
    checks: tuple[Check, ...]
    vif: pd.DataFrame
    """One row per term."""
    influence: pd.DataFrame
    """One row per fitted row: residuals, leverage, Cook's distance and DFFITS."""
    hosmer_lemeshow: pd.DataFrame | None
    """A logit's groups, with their observed and expected events."""
    proportional_odds: pd.DataFrame | None
    """An ordinal logit's score test of all terms together, and then of each."""
    notes: tuple[str, ...]
    row_names: str

    @cached_property
    def dfbetas(self) -> pd.DataFrame:
        """One row per fitted row, and one column per coefficient."""
        return dfbetas_table(self.fit, self.influence)

    @property
    def findings(self) -> list[str]:
        """Each problem found, followed by its remedy."""
        return [f"{check.finding} {check.remedy}" for check in self.checks if check.flagged]

    def tidy(self) -> pd.DataFrame:
        """One row per check."""
        return pd.DataFrame(self.checks, columns=Check._fields)

    def glance(self) -> pd.DataFrame:
        """One row: how many checks ask for attention, and the largest VIF, leverage and Cook's distance."""
        fit = self.fit
        columns = {
            "n": fit.n,
            "n_flagged": len(self.findings),
            "max_vif": self.vif["vif_per_df"].max(),
            "max_leverage": self.influence["leverage"].max(),
            "max_cooks_distance": self.influence["cooks_distance"].max(),
        }
        if isinstance(fit, LinearFit):
            columns["durbin_watson"] = np.nan if fit.exact else durbin_watson(fit)
        return pd.DataFrame([columns])

    def _summary(self) -> Summary:
        verdicts = [
            "Attention" if check.flagged else "Not possible" if np.isnan(check.statistic) else "Passed"
            for check in self.checks
        ]
        table = self.tidy()
        columns = [
            Column("Check", table["check"]),
            Column("Result", verdicts),
            Column("Measure", table["test"]),
            Column("Value", table["statistic"], fmt.decimals(2)),
            Column("p", table["p_value"], fmt.p_values),
        ]
        footnote = (
            f"A check asks for attention at p < {checks.ALPHA}, a VIF above {checks.HIGH_VIF} or a Cook's distance "
            f"above {checks.HIGH_COOKS}. On many rows, tests flag departures too small to matter: "
            "judge their size by the plots."
        )
        if self.row_names == "position" and any(" position " in finding for finding in self.findings):
            footnote += " Positions count from 0, as in data.iloc."
        verdict: Part = Bullets("Findings", self.findings) if self.findings else "No check found a problem."
        parts = [verdict, Table("Checks", columns, footnote)]
        if (parallel := self.proportional_odds) is not None and parallel["statistic"].notna().sum() > 2:
            meaning = "A small p says that the term's odds ratios differ between the thresholds."
            parts.append(anova_table("Score tests of proportional odds", parallel, meaning))
        return Summary("Diagnostics", self.fit.formula, parts, self.notes)
