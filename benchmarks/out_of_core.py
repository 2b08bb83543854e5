"""A logit and a scorecard from Parquet files, beside the same jobs on a DataFrame.

`python -m benchmarks.out_of_core --rows 50000000` runs the full size. Each job has a process of its own, so that its
peak memory is its own. The files go in a temporary folder: 106 bytes a row.
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import modelkit as mk
from benchmarks._timing import header, row, verdict
from modelkit.data.sources.stream import Scan, Spool

FILE_ROWS = 1_000_000
IN_MEMORY_ROWS = 5_000_000
JOBS = {
    "logit": lambda data: mk.logit("BAD ~ .", data),
    "scorecard": lambda data: mk.scorecard("BAD ~ .", data),
    "ols": lambda data: mk.ols("x0 ~ .", data),
    "select (OLS)": lambda data: mk.select("x0 ~ .", data),
    "woe_bins": lambda data: mk.woe_bins("BAD ~ .", data),
}
MAIN_JOBS = ["logit", "scorecard"]


def loans(seed: int, rows: int = FILE_ROWS) -> pa.Table:
    """An outcome with 5% bads and 20 inputs: 12 measurements, 5 counts and 3 categories. Some tell nothing."""
    rng, columns = np.random.default_rng(seed), {}
    common, log_odds = rng.standard_normal(rows), np.full(rows, -3.5)
    for j in range(12):
        x = rng.standard_normal(rows) + 0.5 * common
        log_odds += 0.3 * (-0.8) ** j * x * (j < 10)
        columns[f"x{j}"] = pa.array(
            np.exp(x / 2) if j % 3 == 1 else x, mask=rng.random(rows) < 0.03 if j == 4 else None
        )
    for j in range(5):
        columns[f"n{j}"] = count = rng.integers(0, 6 * (j + 1), rows, dtype=np.int32)
        log_odds += 0.6 * (count / (6 * (j + 1)) - 0.5) * (j < 4)
    for j, levels in enumerate((3, 5, 8)):
        codes = rng.integers(0, levels, rows)
        log_odds += np.linspace(-0.3, 0.3, levels)[codes]
        columns[f"c{j}"] = pa.array([f"level {k}" for k in range(levels)]).take(codes)
    return pa.table({"BAD": (rng.logistic(size=rows) < log_odds).astype(np.int8), **columns})


def write(path: Path, seed: int, rows: int) -> None:
    pq.write_table(loans(seed, rows), path, row_group_size=250_000, use_dictionary=["c0", "c1", "c2"])


def measure(job: str, folder: Path, in_memory: bool) -> tuple[float, float, float, str]:
    """Seconds to load and to work, the peak in GB, and the passes: over the source, and over stored bins."""
    JOBS[job](loans(0, 20_000))  # Imports, and numba's cache.
    passes, run = [0, 0], Scan.run

    def counting(scan: Scan, work: object) -> object:
        passes[isinstance(scan, Spool)] += 1
        return run(scan, work)

    Scan.run, start = counting, time.perf_counter()
    data = pd.read_parquet(folder) if in_memory else folder
    loaded = time.perf_counter()
    JOBS[job](data)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return loaded - start, time.perf_counter() - loaded, peak, f"{passes[0]}" + f" + {passes[1]}" * bool(passes[1])


def alone(job: str, folder: Path, in_memory: bool = False) -> tuple[float, float, float, str]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, job, folder, in_memory).result()


def main(rows: int = IN_MEMORY_ROWS, jobs: list[str] = MAIN_JOBS, folder: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        whole, part, few = folder or Path(scratch, "whole"), Path(scratch, "part"), min(rows, IN_MEMORY_ROWS)
        whole.mkdir(exist_ok=True)
        part.mkdir()
        sizes = [min(FILE_ROWS, rows - start) for start in range(0, rows, FILE_ROWS)]
        paths = [whole / f"{i:05}.parquet" for i in range(len(sizes))]
        if not any(whole.iterdir()):
            with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
                list(pool.map(write, paths, range(len(paths)), sizes))
        if sorted(whole.iterdir()) != paths or [pq.read_metadata(path).num_rows for path in paths] != sizes:
            sys.exit(f"{whole} holds other files than those of {rows:,} rows. Name an empty folder.")
        for path in paths[: -(-few // FILE_ROWS)]:
            (part / path.name).symlink_to(path.absolute())
        print(f"{rows:,} rows of 20 inputs: {sum(path.stat().st_size for path in paths) / rows:.0f} bytes a row.\n")
        header("Job", "Data", "Rows", "Passes", "Seconds", "ns a row", "Peak GB", "Against the DataFrame")
        for job in jobs:
            loading, seconds, peak, _ = alone(job, part, in_memory=True)
            per_row = seconds / few
            row(job, "DataFrame", f"{few:,}", "", seconds, round(per_row * 1e9), peak, f"{loading:.2g} s more to load")
            for count, files in {few: part, rows: whole}.items():
                _, seconds, peak, passes = alone(job, files)
                ratio = verdict(seconds / count / per_row, 3, at_most=True)
                row(job, "Parquet", f"{count:,}", passes, seconds, round(seconds / count * 1e9), peak, ratio)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=IN_MEMORY_ROWS)
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=MAIN_JOBS)
    parser.add_argument("--folder", type=Path, help="Keep the files here, for later runs.")
    main(**vars(parser.parse_args()))
