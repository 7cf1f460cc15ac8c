"""Jobs on Citus: where their tables lie, and that the recorded version is the one that scored."""

import pytest

from support.database import raises
from support.jobs import (
    add_loans,
    create_job,
    create_loans,
    last_run,
    risk_model,
    run_job,
    start,
)

PLACE = """
    SELECT citus_table_type, distribution_column, colocation_id
    FROM citus_tables WHERE table_name = %s::regclass"""

LAYOUTS = {
    "by the key": "SELECT create_distributed_table('loans', 'id', shard_count => 5)",
    "by another column": """ALTER TABLE loans DROP CONSTRAINT loans_pkey;
        SELECT create_distributed_table('loans', 'region')""",
    "reference": "SELECT create_reference_table('loans')",
    "single shard": "SELECT create_distributed_table('loans', NULL)",
    "local": "SELECT citus_add_local_table_to_metadata('loans')",
}


@pytest.fixture
def conn(citus):
    with citus.connect() as conn:
        create_loans(conn, rows=0)
        yield conn
        conn.execute("SELECT gpuforest_drop_job(name) FROM gpuforest_jobs")
        conn.execute("DROP TABLE IF EXISTS loans, scores CASCADE")
        conn.execute("SELECT gpuforest_drop('risk')")


def assert_scored_by_their_models(conn):
    """The expected scores are made on the coordinator, from a local copy of the rows."""
    with conn.transaction(force_rollback=True):
        conn.execute("CREATE TEMP TABLE l AS TABLE loans; CREATE TEMP TABLE s AS TABLE scores")
        assert conn.rows("""
            SELECT id FROM l FULL JOIN s USING (id)
            WHERE l IS NULL OR model IS NULL OR (score IS NULL) = (problem IS NULL)
                OR score IS DISTINCT FROM gpuforest_try_predict(model, l)""") == []  # fmt: skip


@pytest.mark.parametrize("source", ["loans", "all_loans"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_job_follows_its_source(conn, layout, source):
    conn.execute(LAYOUTS[layout])
    conn.execute("CREATE VIEW all_loans AS TABLE loans")
    add_loans(conn, 1, 200)
    conn.execute("INSERT INTO loans VALUES (0, 1, 'atlantis')")
    create_job(conn, source, reasons=1)
    assert run_job(conn) == (201, 201, 0, 1)
    assert_scored_by_their_models(conn)

    conn.execute("UPDATE loans SET amount = 999 WHERE id = 1")
    conn.execute("DELETE FROM loans WHERE id IN (2, 3)")
    add_loans(conn, 201, 204)
    assert run_job(conn) == (203, 5, 2, 1)
    conn.load("risk", risk_model(1))
    assert run_job(conn) == (203, 203, 0, 1)
    assert_scored_by_their_models(conn)
    assert "atlantis" in conn.value("SELECT problem FROM scores WHERE id = 0")


@pytest.mark.parametrize("layout", ["by the key", "by another column", "reference"])
def test_its_table_is_distributed_like_its_source(conn, layout):
    conn.execute(LAYOUTS[layout])
    with raises("0A000", match="cannot track changes"):
        create_job(conn, track_changes=True)
    create_job(conn)
    (source,), (scores,) = conn.rows(PLACE, ["loans"]), conn.rows(PLACE, ["scores"])
    if layout == "by another column":
        assert scores[:2] == ("distributed", "id")
    else:
        assert scores == source


def test_a_tracked_source_that_is_distributed_later_is_read_whole(conn):
    add_loans(conn, 1, 20)
    create_job(conn, track_changes=True)
    run_job(conn)
    conn.execute("SET citus.enable_unsafe_triggers = on")
    conn.execute(LAYOUTS["by the key"])
    conn.execute("UPDATE loans SET amount = 999 WHERE id = 1")
    assert run_job(conn) == (20, 1, 0, 0)


def test_an_ordinary_role_with_one_model(citus, conn):
    conn.execute(LAYOUTS["by the key"])
    add_loans(conn, 1, 20)
    conn.execute("CREATE ROLE clerk LOGIN")
    conn.execute("GRANT SELECT ON loans TO clerk; GRANT CREATE ON SCHEMA public TO clerk")
    conn.execute("SELECT gpuforest_grant('risk', 'clerk')")
    clerk = citus.connect(user="clerk")
    create_job(clerk)
    assert run_job(clerk) == (20, 20, 0, 0)
    assert run_job(conn) == (20, 0, 0, 0)


def test_activations_during_runs(citus, conn):
    conn.execute(LAYOUTS["by the key"])
    add_loans(conn, 1, 25_000)
    create_job(conn)
    manager, models = citus.connect(), set()
    for _ in range(3):
        run = start(conn)
        shift = 0
        while not run.done():
            shift += 0.01
            manager.load("risk", risk_model(shift))
        run.result()
        (model,) = last_run(conn, "model")
        assert model != manager.value("SELECT gpuforest_resolve('risk')")
        assert conn.column("SELECT DISTINCT model FROM scores") == [model]
        assert_scored_by_their_models(conn)
        models.add(model)
    assert len(models) == 3
