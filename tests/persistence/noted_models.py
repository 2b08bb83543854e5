"""Models with many kinds of note, as 0.2.0 made them for saved/with_notes."""

import numpy as np
import pandas as pd

import modelkit as mk


def noted_models(data):
    row, noise = np.arange(len(data)), np.random.default_rng(0).normal(size=(3, len(data)))
    data = data.assign(
        zero=(row > 1) * 1.0,
        half=0.5 + row % 2,
        wait=pd.to_timedelta(data["x3"], unit="D"),
        odd=np.array(["a", "A", "?"])[row % 3],
        same="one",
        five=5.0,
        blank=np.nan,
        rare=np.where(row == 0, "lone", data["g"]),
        line=2 * data["x1"] + 1,
        wave=5 + np.sin(3 * data["t"]) + data["t"],
        digits=np.array(["1,5x", *map(str, range(19))])[row % 20],
        row_id=row,
        leak=data["event"] + noise[0] / 100,
        noise=noise[1],
        copy=data["x1"],
        wide=1e4 * data["x2"],
    )
    card = mk.scorecard("event ~ x1 + x2 + g", data)
    everything = "event ~ x1 + x2 + copy + g + noise + day + five + blank + digits + row_id + ID + leak"
    small = mk.Scaling(pdo=1, decimals=0)
    return {
        "columns": mk.ols("y ~ gap + wait + odd + same + five", data, weights="zero"),
        "rare": mk.ols("y ~ rare", data, cov="HC1"),
        "lumped": mk.ols("y ~ lump(rare, 2)", data, cluster="k"),
        "aliased": mk.ols("y ~ x1 + twice + copy + line + five + I(3 * x1)", data),
        "exact": mk.ols("line ~ x1", data),
        "fractional": mk.logit("event ~ x1", data, weights="half"),
        "sampled": mk.logit("event ~ x1", data, sampling_weights="w"),  # In 0.2.0: weights="w", cov="HC1".
        "absent": mk.ordinal("k ~ x1", data, order=[5, 10, 15, 20]),
        "waves": mk.curve("wave ~ t", data, form="polynomial", degree=1, weights="w"),
        "dates": mk.curve("y ~ day", data, form="polynomial", degree=1),
        "durations": mk.curve("y ~ wait", data, form="polynomial", degree=1),
        "exact_curve": mk.curve("line ~ x1", data, form="polynomial", degree=1),
        "bound": mk.nls("log(y) ~ a + b * X1", data, start={"a": 50, "b": 0}, bounds={"a": (40, 60)}),
        "averaged": mk.interpolate("y ~ k", data, duplicates="mean"),
        "rescaled": mk.interpolate("y ~ x1 + wide", data[:30]),
        "flags": mk.scorecard(everything, data, weights="zero", scaling=small, bad_rate=0.05),
        "limited": mk.scorecard("event ~ x1 + x2 + g", data, max_terms=1, min_iv=0),
        "kept": mk.scorecard("event ~ x1 + x2 + g", data, max_terms=1, keep=["g"], min_iv=0),
        "recounted": mk.scorecard("event ~ x1 + x2 + g + h", data[20:], bins=card.bins),
        "fuzzy": mk.infer_rejects(card, data[:50], uplift=0.2),
        "hard": mk.infer_rejects(card, data[:50], method="hard", cutoff=500),
    }
