"""One awkward table, and every engine's way of holding it."""

import os
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support import require_program

ROWS = 6000


def loans(rows=ROWS, seed=0):
    """NULL beside NaN, decimals, float32, booleans, dates, awkward names, and a level in the last rows alone."""
    rng = np.random.default_rng(seed)

    def gaps(share):
        return rng.random(rows) < share

    age, ratio, cents = rng.integers(18, 80, rows), rng.gamma(2, 0.2, rows), rng.integers(0, 90, rows)
    owner, job = gaps(0.4), rng.choice(["Office", "Sales", "Self", "d'été"], rows).astype(object)
    job[-rows // 20 :] = "Abroad"
    signal = -0.03 * (age - 45) + 1.5 * ratio + 0.012 * cents - 0.6 * owner + 0.7 * (job == "Sales") - 2
    bad = rng.random(rows) < 1 / (1 + np.exp(-signal))
    columns = {
        "BAD": pa.array(bad.astype(np.int8), mask=gaps(0.01)),
        "loss": signal + rng.normal(size=rows),
        "age": pa.array(age, mask=gaps(0.02)),
        "debt.ratio": pa.array(np.where(gaps(0.02), np.nan, ratio).astype(np.float32), mask=gaps(0.02)),
        'fee "%"': pa.array([Decimal(int(each)) / 100 for each in cents], pa.decimal128(9, 2), mask=gaps(0.01)),
        "owns home": pa.array(owner, mask=gaps(0.01)),
        "select": pa.array(job, pa.string(), mask=gaps(0.02)),
        "grade": rng.integers(1, 4, rows).astype(np.int32),
        "noise": rng.normal(1e6, 1, rows),
        "w": rng.integers(0, 4, rows) / 2,
        "opened": pa.array(np.datetime64("2024-01-01") + np.sort(rng.integers(0, 120, rows)), mask=gaps(0.01)),
    }
    return pa.table(columns)


def as_files(table, folder, pieces=5):
    """Uneven files of small row groups, one of them empty."""
    folder.mkdir()
    ends = [0, 0, *(len(table) * np.linspace(0, 1, pieces)[1:] ** 2).astype(int)]
    for i in range(pieces):
        pq.write_table(table[ends[i] : ends[i + 1]], folder / f"part-{i}.parquet", row_group_size=len(table) // 6 + 1)
    return folder


def start_spark(master, folder, **settings):
    """A session that listens on loopback alone."""
    require_program("java")
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    from pyspark.sql import SparkSession

    settings |= {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.local.dir": str(folder),
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


def stop_spark(session):
    """`stop` leaves the JVM running. It ends when its input is closed."""
    gateway = session.sparkContext._gateway
    session.stop()
    gateway.shutdown()
    gateway.proc.stdin.close()
    gateway.proc.wait(60)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    session = start_spark("local[2]", tmp_path_factory.mktemp("spark"))
    yield session
    stop_spark(session)


@pytest.fixture
def duck():
    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as own:
        yield own


@pytest.fixture(scope="session")
def table():
    return loans()


@pytest.fixture(scope="session")
def files(table, tmp_path_factory):
    return as_files(table, tmp_path_factory.mktemp("loans") / "loans")


@pytest.fixture(scope="session")
def frame(table):
    return table.to_pandas()


@pytest.fixture(params=["pandas", "parquet", "duckdb", pytest.param("spark", marks=pytest.mark.xdist_group("spark"))])
def data(request, files, monkeypatch):
    """The table in each engine. The sample is made small, so that no result can be right by way of it."""
    monkeypatch.setattr("modelkit.data.sources.first_pass.SAMPLE_ROWS", 200)
    monkeypatch.setattr("modelkit.data.sources.engine.MAX_BATCH_ROWS", 700)
    monkeypatch.setattr("modelkit.data.sources.stream.CACHED_BYTES", 0)
    match request.param:
        case "pandas":
            return pd.read_parquet(files).sample(frac=1, random_state=0)
        case "parquet":
            return f"{files}/*.parquet"
        case "duckdb":
            return request.getfixturevalue("duck").read_parquet(f"{files}/*.parquet")
    session = request.getfixturevalue("spark")
    whole = session.read.parquet(str(files))
    return whole.union(whole.where("age > 1000").coalesce(1))
