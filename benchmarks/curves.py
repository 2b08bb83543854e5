"""Interpolation beside direct scipy calls and MetPy, and curve fits beside numpy and scipy. Times include building."""

import numpy as np
import pandas as pd
from scipy import interpolate, optimize

import modelkit as mk
from benchmarks._timing import header, row, timed, verdict

QUERIES = 1_000_000
LINES = {
    "nearest": lambda x, y: interpolate.interp1d(x, y, "nearest-up"),
    "linear": interpolate.interp1d,
    "quadratic": lambda x, y: interpolate.make_interp_spline(x, y, k=2),
    "spline": interpolate.CubicSpline,
    "pchip": interpolate.PchipInterpolator,
    "makima": lambda x, y: interpolate.Akima1DInterpolator(x, y, method="makima"),
    "lagrange": interpolate.BarycentricInterpolator,
}


def race(job: str, ours, peer: str, theirs, *, faster: float | None = None, budget: float = 0.4) -> None:
    """By default the target is to take at most 1.2 times as long as the peer."""
    ours()
    (own_time, own), (peer_time, other) = timed(ours, budget=budget), timed(theirs, budget=budget)
    np.testing.assert_allclose(own, other, rtol=1e-4, atol=1e-5)
    ratio = verdict(own_time / peer_time, 1.2, at_most=True) + " the time"
    row(job, own_time, peer, peer_time, ratio if faster is None else verdict(peer_time / own_time, faster) + " faster")


def lines() -> None:
    rng = np.random.default_rng(0)
    scattered = rng.random(QUERIES)
    for order, at in [("random", scattered), ("sorted", np.sort(scattered))]:
        for method, direct in LINES.items():
            x = np.linspace(0, 1, 12 if method == "lagrange" else 1000) ** 1.1
            y = np.sin(9 * x)
            table = pd.DataFrame({"x": x, "y": y})
            race(
                f"{method}, {len(x):,} points, 1M {order} queries",
                lambda t=table, m=method, at=at: mk.interpolate("y ~ x", t, method=m).predict(at),
                "scipy",
                lambda x=x, y=y, direct=direct, at=at: direct(x, y)(at),
            )


def _scattered(count: int, queries: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(1)
    x, y = np.vstack([rng.random((count - 4, 2)), [[0, 0], [0, 1], [1, 0], [1, 1]]]).T
    return pd.DataFrame({"x": x, "y": y, "z": np.sin(5 * x) * np.cos(3 * y)}), rng.random((queries, 2))


def surfaces() -> None:
    table, scattered = _scattered(1000, QUERIES)
    for order, at in [("random", scattered), ("grid", np.mgrid[0:1:1000j, 0:1:1000j].reshape(2, -1).T)]:
        for method in ("nearest", "linear", "cubic"):
            race(
                f"surface, {method}, 1,000 points, 1M {order} queries",
                lambda m=method, at=at: mk.interpolate("z ~ x + y", table, method=m).predict(*at.T),
                "scipy",
                lambda m=method, at=at: interpolate.griddata(table[["x", "y"]], table["z"], at, method=m),
            )


def natural() -> None:
    from metpy.interpolate import natural_neighbor_to_points

    table, at = _scattered(10_000, 10_000)
    race(
        "natural neighbour, 10,000 points and queries",
        lambda: mk.interpolate("z ~ x + y", table, method="natural").predict(*at.T),
        "MetPy",
        lambda: natural_neighbor_to_points(table[["x", "y"]].to_numpy(), table["z"].to_numpy(), at),
        faster=50,
    )


def fits() -> None:
    x, noise = np.random.default_rng(2).random((2, 1_000_000))
    y = 2 * np.exp(1.5 * x) + noise
    table = pd.DataFrame({"x": x, "y": y})

    def direct() -> np.ndarray:
        return optimize.curve_fit(lambda x, a, b: a * np.exp(b * x), x, y, [1, 1])[0]

    jobs = [
        ("degree 6", lambda: mk.curve("y ~ x", table, degree=6), "polyfit", lambda: np.polyfit(x, y, 6)[::-1]),
        ("exponential", lambda: mk.curve("y ~ x", table, form="exponential"), "curve_fit", direct),
        ("nls", lambda: mk.nls("y ~ a*exp(b*x)", table, start={"a": 1, "b": 1}), "curve_fit", direct),
    ]
    for job, ours, peer, theirs in jobs:
        race(f"{job}, 1M rows", lambda ours=ours: ours().coefficients.to_numpy(), peer, theirs, faster=2, budget=1)


def main() -> None:
    header("Job", "modelkit (s)", "Peer", "Peer (s)", "Ratio")
    for part in (lines, surfaces, natural, fits):
        part()
