"""Judging models on data, and against each other.

A card and a fit with a binary response share one path. `samples` reads the usable rows of any data, an adapter
(`counts.ModelAdapter`) scores them, `counts` counts them by score in one pass, and `measures`, `stability` and
`findings` read the counts. `validate`, `monitor` and `cutoffs` put these together.
"""
