"""How well gpuforest.device = auto chooses."""

import math
import statistics

import psycopg

from in_sql.setting import Connection, Setting, Skipped, at_most, seconds_of

SIZES = [1, 100, 10_000, 100_000, 1_000_000, 10_000_000]

# Quick queries are repeated for this long, since a single timing of one is mostly noise.
SECONDS_OF_REPEATS = 0.15


def timed(conn: Connection, query: str) -> float:
    try:
        return seconds_of(lambda: conn.execute(query))
    except psycopg.errors.QueryCanceled:
        return math.inf


def cold_and_warm(
    setting: Setting, device: str, query: str, patience: float
) -> tuple[float, float]:
    """Seconds on a new connection, and on one that is prewarmed."""
    colds: list[float] = []
    warms: list[float] = []
    while sum(colds) < SECONDS_OF_REPEATS:
        with setting.connect(device) as conn:
            conn.execute(f"SET statement_timeout = {round(1000 * patience)}")
            colds.append(timed(conn, query))
            if sum(colds) < SECONDS_OF_REPEATS:
                continue
            if colds[-1] == math.inf:
                return math.inf, math.inf
            conn.execute("SET statement_timeout = 0")
            conn.execute("SELECT gpuforest_prewarm('boosted')")
            while sum(warms) < SECONDS_OF_REPEATS:
                warms.append(timed(conn, query))
    return statistics.median(colds), statistics.median(warms)


def auto(setting: Setting) -> None:
    """auto against the better of cpu and gpu, for boosted with no workers"""
    if setting.best_device() != "gpu":
        raise Skipped("there is no GPU")
    setting.load("boosted")
    for rows in (size for size in SIZES if size <= setting.rows):
        query = f"SELECT avg(gpuforest_predict('boosted', features)) FROM {setting.sample(rows)}"
        gpu = cold_and_warm(setting, "gpu", query, 0)
        cpu = cold_and_warm(setting, "cpu", query, 1.1 * gpu[0])  # given up once it has lost
        chosen = cold_and_warm(setting, "auto", query, 0)
        for index, state in enumerate(("cold", "warm")):
            ratio = chosen[index] / min(cpu[index], gpu[index])
            others = f"cpu {1000 * cpu[index]:,.2f}, gpu {1000 * gpu[index]:,.2f}"
            remark = f"{ratio:5.2f} x {at_most(ratio, 1.3)} {others}"
            setting.report(f"auto, {rows:,} rows, {state}", 1000 * chosen[index], "ms", remark)
