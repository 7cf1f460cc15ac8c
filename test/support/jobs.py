"""A table of loans, a model for it, and checks on the job "scores"."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from support.database import wait_until
from support.models import Split, plain_model

RUN = "CALL gpuforest_run_job('scores')"

# The first batch of a run.
BATCH_ROWS = 10_000


def risk_model(shift=0):
    """A classifier of amount and region. It cannot score a region other than north and south."""
    return plain_model(
        Split(0, 100, left=-1 + shift, right=Split(0, 500, left=0.5 + shift, right=2 + shift)),
        Split(1, 0.5, left=-0.25, right=0.25),
        feature_names=["amount", "region"],
        category_names=[None, ["north", "south"]],
        class_labels=["default", "repaid"],
        link="sigmoid",
    )


def add_loans(conn, first, last, table="loans"):
    conn.execute(f"""
        INSERT INTO {table} (id, amount, region)
        SELECT id, mod(id * 37, 1000), (ARRAY['north', 'south'])[mod(id, 2) + 1]
        FROM generate_series({first}, {last}) AS id""")


def create_loans(conn, rows=20):
    conn.load("risk", risk_model())
    conn.execute("CREATE TABLE loans (id bigint PRIMARY KEY, amount float8, region text)")
    add_loans(conn, 1, rows)


def create_job(conn, source="loans", key="id", **options):
    named = "".join(f", {option} => %s" for option in options)
    conn.execute(
        f"SELECT gpuforest_create_job('scores', 'risk', %s, %s{named})",
        [source, key, *options.values()],
    )


def last_run(conn, columns="rows_read, rows_written, rows_removed, rows_with_problems"):
    (row,) = conn.rows(f"SELECT {columns} FROM gpuforest_job_runs ORDER BY started_at DESC LIMIT 1")
    return row


def run_job(conn):
    """Returns how many rows it read, wrote, removed and found problems with."""
    conn.execute(RUN)
    assert last_run(conn, "outcome") == ("succeeded",)
    return last_run(conn)


def assert_up_to_date(conn, source="loans", scores="scores"):
    fresh = f"""
        SELECT id, score, gpuforest_resolve('risk'), score IS NULL
        FROM (SELECT id, gpuforest_try_predict('risk', s) AS score FROM {source} AS s) AS scored"""
    stored = f"SELECT id, score, model, problem IS NOT NULL FROM {scores}"
    assert conn.rows(f"({fresh} EXCEPT {stored}) UNION ALL ({stored} EXCEPT {fresh}) LIMIT 5") == []


def start(conn, statement=RUN):
    """Runs a statement in the background, and returns its future."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(conn.execute, statement)
    pool.shutdown(wait=False)
    return future


def wait_until_blocked(watcher, conn):
    blocked = "SELECT pg_blocking_pids(%s) <> '{}'"
    wait_until(lambda: watcher.value(blocked, [conn.info.backend_pid]))


@contextlib.contextmanager
def stalling_at(db, key):
    """While this lasts, a run waits when it comes to write that key's score."""
    with db.connect() as conn, conn.transaction(force_rollback=True):
        conn.execute("DELETE FROM scores WHERE id = %s", [key])
        conn.execute("INSERT INTO scores (id, model, scored_at) VALUES (%s, '', now())", [key])
        yield
