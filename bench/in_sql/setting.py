"""What the SQL benchmarks share: the tables, the models, a stopwatch and the report."""

import shutil
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psycopg

from workloads import N_FEATURES, WORKLOADS, Rows, transactions

Connection = psycopg.Connection[tuple[Any, ...]]

PAYMENTS_MODELS = ["payments_xgboost", "payments_lightgbm", "payments_catboost"]
MAIN_MODELS = ["boosted", "leafwise", "forest100", "forest500"]
COLUMNS = [f"x{i}" for i in range(N_FEATURES)]
PIECE_ROWS = 125_000
COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_TRAILER = b"\xff\xff"
REAL_OID = 700

# Rows in COPY's binary format. Each value follows its length.
_ID = [("fields", ">i2"), ("id_length", ">i4"), ("id", ">i8")]
_VALUES = ("values", [("length", ">i4"), ("value", ">f4")], N_FEATURES)
COLUMN_ROW = np.dtype([*_ID, _VALUES])
ARRAY_ROW = np.dtype([*_ID, ("array_header", ">i4", 6), _VALUES])


class Skipped(Exception):
    """A benchmark cannot run on this machine."""


def value(conn: Connection, query: str, params: list[Any] | None = None) -> Any:
    return conn.execute(query, params).fetchall()[0][0]


def backend_seconds(conn: Connection) -> float:
    """The CPU time that the connection's server process has used."""
    return 1e-9 * int(Path(f"/proc/{conn.info.backend_pid}/schedstat").read_text().split()[0])


def spent(clock: Callable[[], float], action: Callable[[], object]) -> float:
    start = clock()
    action()
    return clock() - start


def seconds_of(action: Callable[[], object]) -> float:
    return spent(time.perf_counter, action)


def in_copy_format(rows: Rows, first_id: int, layout: np.dtype[Any]) -> bytes:
    packed = np.empty(len(rows), layout)
    packed["fields"] = 2 if layout == ARRAY_ROW else 1 + N_FEATURES
    packed["id_length"] = 8
    packed["id"] = np.arange(first_id, first_id + len(rows))
    packed["values"]["length"] = 4
    packed["values"]["value"] = rows
    if layout == ARRAY_ROW:
        packed["array_header"] = [20 + 8 * N_FEATURES, 1, 0, REAL_OID, N_FEATURES, 1]
    return COPY_HEADER + packed.tobytes() + COPY_TRAILER


@dataclass
class Setting:
    directory: Path
    rows: int
    repeats: int
    workers: int
    stand_in: bool
    figures: dict[str, float] = field(default_factory=dict)

    def connect(self, device: str = "auto", workers: int = 0) -> Connection:
        options = {
            "gpuforest.device": device,
            "gpuforest.debug_stand_in": self.stand_in,
            "max_parallel_workers_per_gather": workers,
        }
        flags = " ".join(f"-c {name}={setting}" for name, setting in options.items())
        return psycopg.connect(autocommit=True, prepare_threshold=None, options=flags)

    def best_device(self) -> str:
        with self.connect() as conn:
            found = value(conn, "SELECT count(name) FROM gpuforest_devices")
        return "gpu" if found else "cpu"

    def file(self, model: str) -> Path:
        path = self.directory / WORKLOADS[model].file
        if not path.exists():
            raise Skipped(f"{path} is missing")
        return path

    def trained(self, models: list[str]) -> list[str]:
        """Those that have a file. Says which do not, and skips the benchmark if none has."""
        found = [model for model in models if (self.directory / WORKLOADS[model].file).exists()]
        if not found:
            raise Skipped(f"{self.directory} has none of {', '.join(models)}")
        if absent := [model for model in models if model not in found]:
            print(f"  skipped {', '.join(absent)}: not in {self.directory}")
        return found

    @contextmanager
    def on_server(self, model: str) -> Iterator[str]:
        """SQL that reads the model's file, from a copy that the server's user can reach."""
        with tempfile.NamedTemporaryFile() as copy:
            shutil.copyfile(self.file(model), copy.name)
            Path(copy.name).chmod(0o644)
            yield f"pg_read_binary_file('{copy.name}')"

    def load(self, model: str) -> None:
        with self.connect() as conn:
            if not value(conn, "SELECT count(*) FROM gpuforest_models WHERE name = %s", [model]):
                with self.on_server(model) as content:
                    query = f"SELECT gpuforest_load(%s, {content}, feature_names => %s)"
                    conn.execute(query, [model, None if model.startswith("payments") else COLUMNS])

    @contextmanager
    def new_table(self, name: str) -> Iterator[Connection | None]:
        """Gives a connection to make it with, unless it exists. Leaves it frozen and cached."""
        with self.connect() as conn:
            if value(conn, "SELECT to_regclass(%s)", [name]):
                yield None
                return
            yield conn
            conn.execute(f"ALTER TABLE {name} SET (parallel_workers = {self.workers})")
            conn.execute(f"VACUUM (FREEZE, ANALYZE) {name}")
            # Loading and scanning a large table both go through a small ring of buffers.
            conn.execute("CREATE EXTENSION IF NOT EXISTS pg_prewarm")
            conn.execute("SELECT pg_prewarm(%s)", [name])

    def _fill(self, name: str, columns: str, layout: np.dtype[Any]) -> str:
        def copy_piece(start: int) -> None:
            rows = transactions(min(PIECE_ROWS, self.rows - start), seed=1000 + start)
            statement = f"COPY {name} FROM STDIN (FORMAT binary)"
            with self.connect() as conn, conn.cursor().copy(statement) as copy:
                copy.write(in_copy_format(rows, start + 1, layout))

        with self.new_table(name) as conn:
            if conn:
                conn.execute(f"CREATE UNLOGGED TABLE {name} (id bigint, {columns})")
                with ThreadPoolExecutor(min(8, self.workers + 1)) as pool:
                    list(pool.map(copy_piece, range(0, self.rows, PIECE_ROWS)))
        return name

    def txns(self) -> str:
        return self._fill("txns", "features real[]", ARRAY_ROW)

    def txn_columns(self) -> str:
        """The same rows, with a column for each feature."""
        return self._fill("txn_columns", ", ".join(f"{c} real" for c in COLUMNS), COLUMN_ROW)

    def sample(self, rows: int) -> str:
        """A table of the first so many rows of txns."""
        if rows >= self.rows:
            return self.txns()
        name = f"txns_{rows}"
        with self.new_table(name) as conn:
            if conn:
                conn.execute(f"CREATE UNLOGGED TABLE {name} AS TABLE {self.txns()} LIMIT {rows}")
                conn.execute(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
        return name

    def milliseconds(self, conn: Connection, *queries: str, explain: bool = False) -> list[float]:
        """Each query's median time. They take turns, since a shared host's speed drifts.

        Under EXPLAIN no rows go to the client.
        """
        prefix = "EXPLAIN (ANALYZE, TIMING OFF) " if explain else ""
        rounds = [
            [seconds_of(partial(conn.execute, prefix + query)) for query in queries]
            for _ in range(self.repeats)
        ]
        return [1000 * statistics.median(runs) for runs in zip(*rounds, strict=True)]

    def report(self, name: str, figure: float, unit: str, remark: str = "") -> None:
        self.figures[f"{name} ({unit})"] = figure
        print(
            f"  {name:<46}{figure:>12,.{2 if figure < 100 else 0}f} {unit:<7}{remark}", flush=True
        )

    def report_ratio(self, name: str, ms: float, baseline: float, target: float | None) -> None:
        self.report(name, ms, "ms", f"{ms / baseline:5.2f} x {at_most(ms / baseline, target)}")


def at_most(figure: float, target: float | None) -> str:
    if target is None:
        return ""
    return f"(at most {target:g}{'' if figure <= target else ': MISSED'})"


def at_least(figure: float, target: float) -> str:
    return f"(at least {target:g}{'' if figure >= target else ': MISSED'})"


def check(condition: bool, what: str) -> None:
    if not condition:
        raise AssertionError(f"wrong answer: {what}")
