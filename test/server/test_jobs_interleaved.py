"""Runs are interleaved with random writes, activations, cancels and a crash."""

import contextlib
import random

import psycopg
import pytest

from support.jobs import (
    BATCH_ROWS,
    assert_up_to_date,
    create_job,
    create_loans,
    risk_model,
    run_job,
    stalling_at,
    start,
    wait_until_blocked,
)

ROWS = 2 * BATCH_ROWS + 500
ENDINGS = ["finish", "cancel", "finish", "terminate", "crash", "finish"]

# Random writes leave these keys alone. Each is in another batch, and a run can be stalled there.
STALLS = [100, BATCH_ROWS + 2100, ROWS]


def write(conn, rng, parity):
    """Changes only keys of that parity, so that two writers never wait for each other."""
    first = rng.randrange(-200, ROWS + 200)
    some = f"id BETWEEN {first} AND {first + rng.randrange(200)} AND mod(abs(id), 2) = {parity}"
    some += f" AND id <> ALL (ARRAY{STALLS})"
    amount, region = rng.randrange(1000), rng.choice(["north", "south", "west"])
    statements = [
        f"UPDATE loans SET amount = {amount}, region = '{region}' WHERE {some}",
        f"UPDATE loans SET id = id + {2 * rng.randrange(10**6, 10**9)} WHERE {some}",
        f"DELETE FROM loans WHERE {some}",
        f"""INSERT INTO loans SELECT id, {amount}, '{region}'
            FROM generate_series(-200, {ROWS + 200}) AS id WHERE {some} ON CONFLICT DO NOTHING""",
    ]
    for statement in rng.sample(statements, 3):
        conn.execute(statement)


def maybe_activate(conn, rng):
    if rng.random() < 0.25:
        conn.execute("SELECT gpuforest_activate('risk', %s)", [rng.randint(1, 2)])


def disturbed_run(cluster, rng, ending):
    """Stalls a run, changes things under it, and then ends it in that way."""
    conn, late, runner = (cluster.connect() for _ in range(3))
    stall = rng.choice(STALLS)
    maybe_activate(conn, rng)
    write(conn, rng, 0)
    # A problem that is new each time makes the run write this key.
    conn.execute("UPDATE loans SET region = %s WHERE id = %s", [str(rng.random()), stall])
    late.execute("BEGIN")
    write(late, rng, 1)

    with stalling_at(cluster.db, stall):
        running = start(runner)
        wait_until_blocked(conn, runner)
        write(conn, rng, 0)
        maybe_activate(conn, rng)
        if ending == "crash":
            late.execute("PREPARE TRANSACTION 'late'")
            cluster.crash()
        elif ending != "finish":
            conn.execute(f"SELECT pg_{ending}_backend(%s)", [runner.info.backend_pid])
            running.exception()
    assert (running.exception() is None) == (ending == "finish")
    late.execute("COMMIT")


@pytest.mark.parametrize("track_changes", [False, True])
@pytest.mark.parametrize("seed", [1])
def test_after_a_last_run_the_table_equals_a_fresh_scoring(new_cluster, seed, track_changes):
    rng = random.Random(f"{seed} {track_changes}")
    cluster = new_cluster({"max_prepared_transactions": 1, "gpuforest.device": "cpu"})
    conn = cluster.connect()
    create_loans(conn, ROWS)
    conn.load("risk", risk_model(1))
    create_job(conn, track_changes=track_changes)

    outcomes = []
    for ending in rng.sample(ENDINGS, len(ENDINGS)):
        crash = pytest.raises(psycopg.OperationalError)
        with crash if ending == "crash" else contextlib.nullcontext():
            disturbed_run(cluster, rng, ending)
        outcomes.append("succeeded" if ending == "finish" else "interrupted")
        if ending == "crash":
            conn = cluster.connect()
            run_job(conn)
            conn.execute("COMMIT PREPARED 'late'")
            outcomes.append("succeeded")
        if rng.random() < 0.5:
            run_job(conn)
            assert_up_to_date(conn)
            outcomes.append("succeeded")

    assert conn.column("SELECT outcome FROM gpuforest_job_runs") == outcomes
    run_job(conn)
    assert_up_to_date(conn)
    assert conn.value("SELECT bool_and(full_pass) FROM gpuforest_job_runs") != track_changes
