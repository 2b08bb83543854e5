"""Judging models on data, and against each other.

A card and a fit with a binary response share one path. An adapter (`counts.ModelAdapter`) says how the model scores
rows, `samples` counts the user's data by score in one pass, and `measures`, `stability` and `findings` read the counts.
`validate`, `monitor` and `cutoffs` put these together.
"""
