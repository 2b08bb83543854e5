import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pyarrow as pa
import pytest

import modelkit as mk
from tests.support import require_program


@pytest.fixture(scope="session")
def postgres_port():
    """A server of the tests' own, on loopback. PostgreSQL refuses to run as root."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    control = require_program("pg_ctl", *map(str, debian))
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)

        def run(*arguments):
            subprocess.run([control, "-D", f"{folder}/data", "-s", *arguments], cwd=folder, user=user, check=True)

        run("init", "-o", "--auth=trust --username=tests --encoding=UTF8 --no-locale --no-sync")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        run("start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        yield port
        run("stop", "-m", "immediate")


class Database:
    """Loads a frame as the table `applications`, and runs exported SQL on it. Text ignores case, as many do."""

    def __init__(self, dialect, connection, folder):
        self.dialect, self.connection, self.folder = dialect, connection, folder

    def load(self, data, types=None, table="applications"):
        """A float NaN is stored as NULL, unless its column holds objects."""
        text = "TEXT COLLATE caseless" if self.dialect == "postgres" else "TEXT COLLATE NOCASE"
        usual = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "O": text}
        kinds = {name: usual[data[name].dtype.kind] for name in data} | (types or {})
        columns = ", ".join('"{}" {}'.format(name.replace('"', '""'), kind) for name, kind in kinds.items())
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} (row_id INT, {columns})")
        cells = [own if own.dtype == object else own.astype(object).where(own.notna(), None) for _, own in data.items()]
        rows = list(zip(range(len(data)), *cells, strict=True))
        if self.dialect == "postgres":
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        elif self.dialect == "sqlite":
            self.connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        else:
            self.connection.register(
                "given", pa.table({str(i): list(own) for i, own in enumerate(zip(*rows, strict=True))})
            )
            self.connection.execute(f"INSERT INTO {table} SELECT * FROM given")

    def run(self, model, **options):
        path = mk.export(model, self.folder / "model.sql", dialect=self.dialect, **options)
        cursor = self.connection.execute(path.read_bytes().decode())
        found = pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])
        return found.sort_values("row_id").drop(columns="row_id").reset_index(drop=True)

    def score(self, model, data, types=None, **options):
        self.load(data, types)
        return self.run(model, **options)


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "postgres":
        port = request.getfixturevalue("postgres_port")
        connection = psycopg.connect(host="127.0.0.1", port=port, user="tests", dbname="postgres", autocommit=True)
        connection.execute(
            "CREATE COLLATION IF NOT EXISTS caseless "
            "(provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    else:
        connection = (duckdb if request.param == "duckdb" else sqlite3).connect(":memory:")
    with closing(connection):
        yield Database(request.param, connection, tmp_path)


@pytest.fixture(scope="session")
def hmeq(reference_data):
    """A card, and the rows that it was not built on."""
    train, test = mk.split(mk.read(reference_data / "credit" / "hmeq.csv"), test=0.3, seed=0)
    return mk.scorecard("BAD ~ .", train).without_rows(), test.reset_index(drop=True)
