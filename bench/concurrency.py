"""Scores from many connections at once, while others are killed in mid-batch.

    scripts/with-server python bench/concurrency.py MODEL_FILE [--stand-in]

pgbench's clients compare every score with the CPU's, under gpuforest.device = gpu, so a wrong score
and a fallback are both errors. The run fails on any error, or if contexts or GPU memory pass what
gpuforest.max_gpu_backends allows.
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

Connection = psycopg.Connection[tuple[Any, ...]]

TABLE_ROWS = 100_000

# Divides by zero if any score differs.
CHECK = """SELECT 1 / (count(*) FILTER (WHERE gpuforest_predict('m', features) <> score) = 0)::int
           FROM txns"""
ENDLESS = "SELECT sum(gpuforest_predict('m', features)) FROM txns, generate_series(1, 100000)"
CONTEXTS = "SELECT backends + (worker_pid IS NOT NULL)::int FROM gpuforest_devices WHERE chosen"

# The worker has more lanes than the backend whose footprint is measured.
MEMORY_MARGIN = 1.25


@dataclass
class Peaks:
    contexts: int = 0
    megabytes: int = 0


def value(conn: Connection, query: str) -> Any:
    return conn.execute(query).fetchall()[0][0]


def prepare(conn: Connection, model: Path) -> None:
    conn.execute("CREATE EXTENSION gpuforest")
    conn.execute("SELECT gpuforest_load('m', %b::bytea)", [model.read_bytes()])
    features = value(conn, "SELECT features FROM gpuforest_models")
    conn.execute("SET gpuforest.device = cpu")
    conn.execute(f"""
        CREATE TABLE txns AS
        SELECT id, features, gpuforest_predict('m', features) AS score
        FROM generate_series(1, {TABLE_ROWS}) AS id,
            LATERAL (SELECT array_agg((4 * random() - 2)::real) AS features
                     FROM generate_series(1, {features}) WHERE id > 0) AS f""")
    conn.execute("ALTER TABLE txns ADD PRIMARY KEY (id)")
    conn.execute("VACUUM ANALYZE txns")


def gpu_megabytes(stand_in: bool) -> int:
    if stand_in:
        return 0
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query, text=True).split()))


def context_megabytes(stand_in: bool) -> int:
    """What one backend's context, model and lanes take."""
    before = gpu_megabytes(stand_in)
    with psycopg.connect(autocommit=True) as conn:
        conn.execute("SET max_parallel_workers_per_gather = 0")
        conn.execute(CHECK)
        return gpu_megabytes(stand_in) - before


def kill_clients(admin: Connection, deadline: float) -> int:
    """Returns how many it killed. A client that fails by itself raises its error here."""
    killed = 0
    with ThreadPoolExecutor(1) as thread:
        while time.monotonic() < deadline:
            with contextlib.closing(psycopg.connect(autocommit=True)) as victim:
                pid = victim.info.backend_pid
                query = thread.submit(victim.execute, ENDLESS)
                time.sleep(random.uniform(0.1, 0.6))
                admin.execute("SELECT pg_terminate_backend(%s)", [pid])
                with contextlib.suppress(psycopg.errors.AdminShutdown):
                    query.result()
            killed += 1
    return killed


def watch(admin: Connection, deadline: float, stand_in: bool) -> Peaks:
    peaks = Peaks()
    while time.monotonic() < deadline:
        peaks.contexts = max(peaks.contexts, value(admin, CONTEXTS))
        peaks.megabytes = max(peaks.megabytes, gpu_megabytes(stand_in))
        time.sleep(0.2)
    return peaks


def run_pgbench(arguments: argparse.Namespace) -> tuple[list[float], list[str]]:
    """Each query's milliseconds in ascending order, and the errors."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "score.sql").write_text(
            f"\\set first random(1, {TABLE_ROWS - arguments.rows + 1})\n"
            f"{CHECK} WHERE id >= :first AND id < :first + {arguments.rows};\n"
        )
        command = ["pgbench", "--no-vacuum", "--file=score.sql", "--log", "--jobs=2"]
        command += [f"--client={arguments.clients}", f"--time={arguments.seconds}"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        logs = Path(folder).glob("pgbench_log*")
        lines = [line for log in logs for line in log.read_text().splitlines()]
    errors = done.stderr.splitlines() if done.returncode else []
    return sorted(int(line.split()[2]) / 1000 for line in lines), errors


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Score from many connections at once.")
    parser.add_argument("model", type=Path)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--rows", type=int, default=10_000, help="rows that each query scores")
    parser.add_argument("--stand-in", action="store_true", help="let the CPU play the GPU")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    stand_in: bool = arguments.stand_in
    os.environ["PGOPTIONS"] = f"-c gpuforest.device=gpu -c gpuforest.debug_stand_in={stand_in}"
    with psycopg.connect(autocommit=True) as admin, ThreadPoolExecutor() as threads:
        prepare(admin, arguments.model)
        if value(admin, "SELECT count(name) FROM gpuforest_devices") == 0:
            print("skipped: there is no GPU; try --stand-in")
            return 0
        cap = int(value(admin, "SHOW gpuforest.max_gpu_backends")) + 1
        baseline = gpu_megabytes(stand_in)
        allowed = round(cap * context_megabytes(stand_in) * MEMORY_MARGIN)

        deadline = time.monotonic() + arguments.seconds
        killer = threads.submit(kill_clients, admin, deadline)
        watcher = threads.submit(watch, admin, deadline, stand_in)
        times, errors = run_pgbench(arguments)
        killed, peaks = killer.result(), watcher.result()

    used = peaks.megabytes - baseline
    print(f"{arguments.clients} clients, {arguments.seconds} s, {arguments.rows:,} rows a query")
    print(f"errors:     {len(errors)}", *errors[:5], sep="\n  ")
    print(f"killed:     {killed} more clients")
    if times:
        rate = len(times) * arguments.rows / arguments.seconds
        print(f"queries:    {len(times):,}, {rate / 1e6:.2f} million rows a second")
        median, tail = times[len(times) // 2], times[len(times) * 99 // 100]
        print(f"latency:    median {median:.0f} ms, 99% {tail:.0f} ms, worst {times[-1]:.0f} ms")
    print(f"contexts:   {peaks.contexts} at most, of {cap} allowed with the worker's")
    if not stand_in:
        print(f"GPU memory: {used} MiB at most, of {allowed} MiB allowed")
    return int(bool(errors) or not times or peaks.contexts > cap or used > allowed)


if __name__ == "__main__":
    sys.exit(main())
