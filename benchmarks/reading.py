"""Time `mk.read` beside `pandas.read_csv` on clean files of 30 columns."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import modelkit as mk


def write_table(path: Path, rows: int, *, mixed: bool) -> None:
    """30 columns of decimals, or else 18 of decimals, some with gaps, 8 of integers and 4 of text."""
    rng = np.random.default_rng(0)
    columns = {f"x{i}": pa.array(rng.normal(50, 20, rows).round(4)) for i in range(18 if mixed else 30)}
    if mixed:
        columns |= {f"x{i}": pa.array(columns[f"x{i}"].to_numpy(), mask=rng.random(rows) < 0.1) for i in range(4)}
        columns |= {f"n{i}": pa.array(rng.integers(0, 10 ** (1 + i % 5), rows)) for i in range(8)}
        columns |= {f"c{i}": pa.array(rng.choice(["own", "rent", "family", "other"], rows)) for i in range(4)}
    with path.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=False, quoting_style="none"))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for rows, mixed in [(1_000_000, False), (1_000_000, True), (500, True)]:
            write_table(path, rows, mixed=mixed)
            ours, theirs = (
                min(timeit.repeat(partial(reader, path), number=1, repeat=3)) for reader in (mk.read, pd.read_csv)
            )
            print(
                f"{rows:>9,} x 30 {'mixed' if mixed else 'decimals':<8}  mk.read {ours:.3f} s  "
                f"pandas.read_csv {theirs:.3f} s  ratio {theirs / ours:.1f}"
            )


if __name__ == "__main__":
    main()
