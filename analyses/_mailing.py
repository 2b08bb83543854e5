"""Whom to mail: the analysis that the direct-mail studies share."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import modelkit as mk
from analyses._common import listed


class Mailing:
    """A stepwise logit built on `train` and judged on `test`. A letter costs `cost`, and a response earns `gain`."""

    def __init__(self, formula: str, train: pd.DataFrame, test: pd.DataFrame, *, cost: float, gain: float):
        self.train, self.test, self.cost, self.gain = train, test, cost, gain
        self.found = mk.select(formula, train, criterion="p", progress=False)
        self.fit = self.found.best
        self.checked = mk.cross_validate(self.found)
        self.holdout = mk.validate(self.fit, test, cutoff=cost / gain)
        self.cutoff = cost / gain
        self.top = self.holdout.tidy().iloc[0]
        self.curves = {
            "Training rows, cross-validated": self._curve(self.checked.predictions(), train),
            "Holdout": self._curve(self.fit.predict(test), test),
        }

    def _curve(self, probability: pd.Series, rows: pd.DataFrame) -> pd.DataFrame:
        """The profit per 1,000 customers at each cut-off."""
        cutoffs = np.linspace(0, 4 * self.cutoff, 81)
        mailed = probability.to_numpy() >= cutoffs[:, None]
        profit = mailed @ (self.gain * rows[self.fit.response].to_numpy() - self.cost)
        return pd.DataFrame({"cutoff": cutoffs, "profit": 1000 * profit / len(rows)})

    def outcome(self, cutoff: float, gain: float | None = None) -> pd.Series:
        """What mailing the holdout from a cut-off would have brought."""
        row, n = self.holdout.classification(cutoff).iloc[0], len(self.test)
        letters = row.true_positives + row.false_positives
        profit = (gain or self.gain) * row.true_positives - self.cost * letters
        return pd.Series({"mailed": letters / n, "reached": row.sensitivity, "profit": 1000 * profit / n})

    def model(self, meaning: Callable[[str], str]) -> list:
        stability = mk.bootstrap(self.found, n=100)
        rates = stability.inclusion().query("chosen").set_index("term")["inclusion"]
        table = pd.DataFrame({"Meaning": rates.index.map(meaning), "Chosen in, %": (100 * rates).round()})
        doubtful = rates.index[rates < 0.7].tolist()
        return [
            f"""
            ## The model
            A holdout of {len(self.test):,} random customers, with their share of the responses, was set aside first. On
            the other {len(self.train):,}, a stepwise search by p-value (0.05 to enter, 0.10 to stay) kept
            {len(self.found.terms)} of {len(self.found.candidates)} candidates.
            """,
            self.found,
            self.fit,
            mk.plot(self.fit, kind="odds_ratios"),
            f"""
            ## How stable is the choice?
            The search was repeated on {stability.glance()["resamples"].item()} bootstrap resamples, and gave
            {stability.glance()["distinct_models"].item()} different models. Chosen in fewer than 70% of them:
            {listed(doubtful) or "none of these terms"}. Where inputs overlap, one stands in for another, so an odds
            ratio describes this model and not a cause.
            """,
            ("The chosen terms, and how often the resamples chose them", table.rename_axis("Term")),
            mk.plot(stability, kind="inclusion"),
        ]

    def accuracy(self) -> list:
        inside, outside = self.checked.glance().iloc[0], self.holdout.glance().iloc[0]
        return [
            f"""
            ## Accuracy on new customers
            On its training rows the model's AUC is {inside.apparent_auc:.3f}. Repeating the search in each of
            {self.checked.n_folds} folds gives {inside.auc:.3f}, and the holdout gives {outside.auc:.3f}
            (95% confidence interval {outside.auc_low:.3f} to {outside.auc_high:.3f}). {self.lift_finding}
            """,
            self.checked,
            self.holdout,
            mk.plot(self.holdout, kind="lift"),
            mk.plot(self.holdout, kind="calibration"),
        ]

    def payoff(self, money: str) -> list:
        tuned = self.curves["Training rows, cross-validated"]
        peak = tuned["cutoff"][tuned["profit"].idxmax()]
        rules = {"Everyone": 0, "Break-even": self.cutoff, "Best in cross-validation": peak}
        table = pd.DataFrame({rule: self._line(cutoff) for rule, cutoff in rules.items()}).T.rename_axis("Rule")
        gains = [self.gain * factor for factor in (0.5, 0.75, 1, 1.5, 2)]
        others = pd.DataFrame({f"{gain:.2f}": self._line(self.cost / gain, gain) for gain in gains}).T
        others["Mailing everyone"] = [self.outcome(0, gain).profit.round() for gain in gains]
        return [
            f"""
            ## The cut-off that pays best
            {money} A letter then pays for itself when the chance of a response is above {self.cost:.2f} /
            {self.gain:.2f} = {self.cutoff:.1%}, and if the probabilities are right, no cut-off does better. As a check,
            the cut-off that earned most on the cross-validated training rows was {peak:.1%}. Neither was chosen on the
            holdout, so it judges both fairly.
            """,
            ("What each rule would have brought on the holdout", table),
            ("Profit at each cut-off. The dashed line is the break-even probability.", self._profit_figure()),
            (
                "The break-even rule on the holdout, if a response is worth less or more",
                others.rename_axis("Worth"),
            ),
        ]

    def _line(self, cutoff: float, gain: float | None = None) -> pd.Series:
        row = self.outcome(cutoff, gain)
        shares = pd.Series({"Cut-off, %": cutoff, "Mailed, %": row.mailed, "Responses reached, %": row.reached})
        return pd.Series({**(100 * shares).round(1), "Profit per 1,000": row.profit.round()})

    def _profit_figure(self) -> Figure:
        figure = Figure(figsize=(5.2, 3.2), layout="constrained")
        ax = figure.subplots()
        for (label, curve), color in zip(self.curves.items(), ["#0072b2", "#d55e00"], strict=True):
            ax.plot(curve["cutoff"], curve["profit"], label=label, color=color)
        ax.axvline(self.cutoff, color="grey", linestyle="--", linewidth=0.9)
        ax.axhline(0, color="grey", linewidth=0.7)
        ax.set(xlabel="Mail from this probability up", ylabel="Profit per 1,000 customers")
        ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[:].set_color("#8793a0")
        ax.tick_params(length=0, labelsize=8.5, labelcolor="#52606d")
        for label in (ax.xaxis.label, ax.yaxis.label):
            label.set(size=9, color="#52606d")
        ax.legend(frameon=False, fontsize=8.5)
        return figure

    @property
    def lift_finding(self) -> str:
        return (
            f"The {self.top.cumulative_share:.0%} of holdout customers ranked highest hold {self.top.gain:.0%} of the "
            f"responses, **{self.top.lift:.1f} times** their share."
        )

    @property
    def profit_finding(self) -> str:
        ruled, blanket = self.outcome(self.cutoff), self.outcome(0).profit
        called = self.holdout.classification().iloc[0]
        earnings = np.repeat(
            [self.gain - self.cost, -self.cost, 0],
            np.array(
                [called.true_positives, called.false_positives, called.false_negatives + called.true_negatives], int
            ),
        )
        reach = 1000 * 1.96 * earnings.std(ddof=1) / len(earnings) ** 0.5
        return (
            f"If a letter costs {self.cost:.2f} and a response earns {self.gain:.2f}, mail from a probability of "
            f"**{self.cutoff:.1%}**. On the holdout that reaches {ruled.reached:.0%} of the responses with "
            f"{ruled.mailed:.0%} of the letters, and earns {ruled.profit:,.0f} ± {reach:,.0f} "
            "(95% confidence interval) per 1,000 customers, where "
            f"mailing everyone {'earns' if blanket >= 0 else 'loses'} {abs(blanket):,.0f}."
        )

    @property
    def cross_validated_profit(self) -> float:
        """Per 1,000 training customers, at the break-even cut-off."""
        curve = self.curves["Training rows, cross-validated"]
        return curve["profit"][(curve["cutoff"] - self.cutoff).abs().idxmin()]

    def odds_finding(self, meaning: Callable[[str], str]) -> str:
        rows = self.fit.tidy().query("term in @self.found.terms")
        row = rows.loc[rows["statistic"].abs().idxmax()]
        return (
            f"The clearest of the {len(self.found.terms)} chosen inputs is `{row.term}` ({meaning(row.term).lower()}): "
            f"each unit multiplies the odds of a response by {row.odds_ratio:.2f}."
        )
