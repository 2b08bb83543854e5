"""Judging models on data, and against each other.

A card and a fit with a binary response share one path. `samples` reads the usable rows of any data, an adapter
(`counts.ModelAdapter`) scores them, `counts` counts them by score in one pass, and `measures`, `stability` and
`findings` read the counts. `validate`, `monitor` and `cutoffs` put these together. Other fits read the same
samples, and `predictions` adds up their measures: `glm_validation` for counts, costs and shares, and
`numeric_validation` for any other number.
"""
