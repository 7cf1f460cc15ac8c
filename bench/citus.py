"""Scores payments on Citus clusters of growing size, on this host's CPU, one process a node.

Wall time shows the gain only if the host has a core for each node. So each process's CPU time is
reported too: with a core each, a query takes about the slowest worker's plus the coordinator's.
"""

import argparse
import math
import os
import statistics
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from in_sql import tables
from in_sql.real_table import MODEL, score
from in_sql.setting import Connection, Setting, at_least, check, seconds_of, value
from support.citus import Citus, is_installed

SHARDS_A_NODE = 8
SETTINGS = {
    "shared_buffers": "512MB",
    "autovacuum": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": 0,
    "citus.max_adaptive_executor_pool_size": 1,
    "gpuforest.device": "cpu",
}
QUERY = f"SELECT avg({score('p')}) FROM payments p"


class Times(NamedTuple):
    """In milliseconds."""

    wall: float
    coordinator: float
    slowest_worker: float


def cpu_milliseconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def processes(citus: Any, conn: Connection) -> list[int]:
    """The connection's own, and then the one that Citus keeps for it on each worker."""
    name = f"citus_internal gpid={value(conn, 'SELECT citus_backend_gpid()')}"
    task = "SELECT pid FROM pg_stat_activity WHERE application_name = %s"
    return [conn.info.backend_pid, *(each.connect().value(task, [name]) for each in citus.workers)]


def measure(conn: Connection, pids: list[int], statement: str, repeats: int) -> Times:
    def once() -> Times:
        before = [cpu_milliseconds(pid) for pid in pids]
        wall = 1000 * seconds_of(partial(conn.execute, statement))
        own, *workers = (cpu_milliseconds(p) - ms for p, ms in zip(pids, before, strict=True))
        return Times(wall, own, max(workers))

    runs = [once() for _ in range(repeats)]
    return Times(*map(statistics.median, zip(*runs, strict=True)))


def on_cluster(setting: Setting, nodes: int) -> dict[str, Times]:
    with Citus(nodes, SETTINGS | {"citus.shard_count": SHARDS_A_NODE * nodes}) as citus:
        os.environ["PGHOST"] = citus.coordinator.host
        setting.load(MODEL)
        tables.plain(setting, setting.rows)
        with setting.connect("cpu") as conn, setting.on_server(MODEL) as content:
            expected = value(conn, QUERY)
            conn.execute("SELECT create_distributed_table('payments', 'id')")
            conn.execute("ALTER TABLE payments ADD PRIMARY KEY (id)")
            conn.execute("VACUUM (FREEZE, ANALYZE) payments")
            check(math.isclose(value(conn, QUERY), expected), QUERY)
            conn.execute("SELECT gpuforest_create_job('scores', %s, 'payments', 'id')", [MODEL])

            timed = partial(measure, conn, processes(citus, conn))
            return {
                "query": timed(QUERY, setting.repeats),
                "load": timed(f"SELECT gpuforest_load('again', {content})", setting.repeats),
                "job, first run": timed("CALL gpuforest_run_job('scores')", 1),
                "job, no changes": timed("CALL gpuforest_run_job('scores')", 1),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="made by bench/workloads.py")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--rows", type=int, default=400_000)
    parser.add_argument("--repeats", type=int, default=7)
    given = parser.parse_args()
    if not is_installed():
        print("Skipping Citus: it is not installed.")
        return

    setting = Setting(given.directory, given.rows, given.repeats, workers=0, stand_in=False)
    print(f"{given.rows:,} rows, {len(os.sched_getaffinity(0))} cores")
    print(f"{'ms':<28}{'wall':>10}{'coordinator':>14}{'slowest worker':>16}")
    queries = {}
    for nodes in given.nodes:
        measured = on_cluster(setting, nodes)
        queries[nodes] = measured["query"]
        for name, (wall, coordinator, worker) in measured.items():
            print(f"{f'{nodes} nodes, {name}':<28}{wall:>10.1f}{coordinator:>14.1f}{worker:>16.1f}")
    if {1, 4} <= queries.keys():
        one, four = queries[1], queries[4]
        on_cpu = (one.coordinator + one.slowest_worker) / (four.coordinator + four.slowest_worker)
        for name, gain in {"wall time": one.wall / four.wall, "CPU time": on_cpu}.items():
            setting.report(f"4 nodes against 1, by {name}", gain, "x", at_least(gain, 3))


if __name__ == "__main__":
    main()
