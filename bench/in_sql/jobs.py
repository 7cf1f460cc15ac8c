"""Jobs on payments, and scoring rows of which some are bad."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from in_sql import tables
from in_sql.real_table import LAST, MODEL, SMALLER_ROWS
from in_sql.setting import Connection, Setting, at_most, check, seconds_of, value

RUN = "CALL gpuforest_run_job('job_scores')"
CHANGES = 1000
WRITTEN_ROWS = 200_000
SINGLE_WRITES = 5000
COLUMNS = {name: name for name in tables.NAMES}


def keyed(setting: Setting, rows: int) -> str:
    """A payments table of the jobs' own, since they index it and write to it."""
    table = tables.repeated(setting, f"payments_keyed_{rows}", COLUMNS, rows)
    with setting.connect(workers=setting.workers) as conn:
        if not value(conn, "SELECT to_regclass(%s)", [f"{table}_pkey"]):
            conn.execute(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
    return table


@contextmanager
def job_on(conn: Connection, table: str) -> Iterator[None]:
    create = "SELECT gpuforest_create_job('job_scores', %s, %s, 'id', track_changes => true)"
    conn.execute(create, [MODEL, table])
    try:
        yield
    finally:
        conn.execute("SELECT gpuforest_drop_job('job_scores'); DROP TABLE job_scores")


def timed_run(conn: Connection) -> tuple[float, tuple[Any, ...]]:
    """Its seconds, and the rows that it read and wrote."""
    seconds = seconds_of(partial(conn.execute, RUN))
    last = "SELECT rows_read, rows_written FROM gpuforest_job_runs ORDER BY run DESC"
    return seconds, conn.execute(last).fetchall()[0]


def plain_insert(conn: Connection, table: str) -> float:
    """Seconds to copy one column into a table of the same shape as the job's."""
    conn.execute("CREATE TABLE plain_scores (LIKE job_scores INCLUDING ALL); CHECKPOINT")
    fill = f"""INSERT INTO plain_scores (id, score, model, scored_at)
        SELECT id, {LAST}, '{MODEL}@1', now() FROM {table}"""
    seconds = seconds_of(partial(conn.execute, fill))
    conn.execute("DROP TABLE plain_scores; CHECKPOINT")
    return seconds


def run_after_changes(conn: Connection, table: str, rows: int) -> float:
    spread = f"SELECT generate_series(1, {rows}, {max(rows // CHANGES, 1)})"
    changed = conn.execute(f"UPDATE {table} SET {LAST} = -{LAST} WHERE id = ANY (ARRAY({spread}))")
    seconds, (read, _) = timed_run(conn)
    check(read == changed.rowcount, "a run reads only the changed rows")
    return seconds


def measure_runs(setting: Setting, conn: Connection, rows: int) -> None:
    table, name = keyed(setting, rows), f"job, {rows:,} rows"
    with job_on(conn, table):
        plain = plain_insert(conn, table)
        first, counts = timed_run(conn)
        check(counts == (rows, rows), "the first run writes every row")
        setting.report(f"{name}, a plain INSERT", 1000 * plain, "ms")
        setting.report_ratio(f"{name}, first run", 1000 * first, 1000 * plain, 1.3)

        # A new connection, as a scheduler would use.
        with setting.connect() as fresh:
            times = [1000 * run_after_changes(fresh, table, rows) for _ in range(setting.repeats)]
        for state, ms in {"cold": times[0], "warm": min(times)}.items():
            setting.report(f"{name}, {CHANGES:,} changes, {state}", ms, "ms", at_most(ms, 1000))

        seconds, counts = timed_run(conn)
        check(counts == (0, 0), "a run with no changes reads no row")
        setting.report(f"{name}, no changes", 1000 * seconds, "ms")

        conn.execute(f"ALTER TABLE {table} DISABLE TRIGGER USER")
        seconds, counts = timed_run(conn)
        check(counts == (rows, 0), "a full pass with nothing to do writes no row")
        setting.report(f"{name}, full pass, no changes", 1000 * seconds, "ms")


def job_runs(setting: Setting) -> None:
    """A job's first run, beside an INSERT of one column; and its later runs"""
    setting.load(MODEL)
    with setting.connect(setting.best_device()) as conn:
        conn.execute("SELECT gpuforest_prewarm(%s)", [MODEL])
        for rows in sorted({min(SMALLER_ROWS, setting.rows), setting.rows}):
            measure_runs(setting, conn, rows)


def microseconds_of_writes(conn: Connection, source: str, rows: int) -> dict[str, float]:
    """For each row, by the kind of write."""

    def one_at_a_time() -> None:
        for key in range(1, SINGLE_WRITES + 1):
            conn.execute(f"UPDATE written SET {LAST} = 0 WHERE id = %s", [key], prepare=True)

    conn.execute("TRUNCATE written")
    bulk = {
        "INSERT ... SELECT": f"INSERT INTO written TABLE {source}",
        "UPDATE of every row": f"UPDATE written SET {LAST} = -{LAST}",
    }
    times = {name: seconds_of(partial(conn.execute, sql)) / rows for name, sql in bulk.items()}
    times["UPDATE of one row"] = seconds_of(one_at_a_time) / SINGLE_WRITES
    return {name: 1e6 * seconds for name, seconds in times.items()}


def job_trigger(setting: Setting) -> None:
    """What track_changes adds to each row that is written"""
    setting.load(MODEL)
    rows = min(WRITTEN_ROWS, setting.rows)
    source = keyed(setting, rows)
    without, tracked = [], []
    with setting.connect("cpu") as conn:
        conn.execute(f"CREATE TABLE written (LIKE {source} INCLUDING ALL)")
        conn.execute("SET synchronous_commit = off")
        for _ in range(setting.repeats):
            without.append(microseconds_of_writes(conn, source, rows))
            with job_on(conn, "written"):
                tracked.append(microseconds_of_writes(conn, source, rows))
        conn.execute("DROP TABLE written")
    for name in without[0]:
        before, after = (statistics.median(t[name] for t in times) for times in (without, tracked))
        setting.report(f"trigger, {name}", after - before, "us/row", f"on top of {before:.2f}")


def bad_rows(setting: Setting) -> None:
    """gpuforest_try_predict with 1% bad rows, beside gpuforest_predict on clean ones"""
    with setting.on_server(MODEL) as content, setting.connect() as conn:
        conn.execute(f"SELECT gpuforest_load('strict', {content}, unknown_category => 'error')")
    rows = min(2 * SMALLER_ROWS, setting.rows)
    unknown = "CASE WHEN mod(n, 100) = 0 THEN 'atlantis' ELSE country END"
    bad = tables.repeated(setting, f"payments_bad_{rows}", COLUMNS | {"country": unknown}, rows)
    queries = [
        f"SELECT count(gpuforest_predict('strict', p)) FROM {tables.plain(setting, rows)} p",
        f"SELECT count(gpuforest_try_predict('strict', p)) FROM {bad} p",
    ]
    with setting.connect(setting.best_device()) as conn:
        counts = [value(conn, query) for query in queries]
        check(counts[0] == rows and abs(counts[1] - 0.99 * rows) <= 1, "1% of the rows are bad")
        clean, ms = setting.milliseconds(conn, *queries)
    setting.report("predict, clean rows", clean, "ms")
    setting.report_ratio("try_predict, 1% bad rows", ms, clean, 1.2)
