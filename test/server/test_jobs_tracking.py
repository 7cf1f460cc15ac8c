"""With track_changes no change is missed, whether or not it fires the trigger."""

import pytest

from support.database import Database, program, raises, run, wait_until
from support.jobs import (
    BATCH_ROWS,
    RUN,
    add_loans,
    assert_up_to_date,
    create_job,
    create_loans,
    last_run,
    risk_model,
    run_job,
    stalling_at,
    start,
    wait_until_blocked,
)


@pytest.fixture
def partitioned(cpu_conn):
    """A job that has run, on two partitions. The second has its columns in another order."""
    cpu_conn.load("risk", risk_model())
    cpu_conn.execute("""
        CREATE TYPE region AS ENUM ('north', 'south');
        CREATE TABLE loans (id bigint, amount float8, region region) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF loans FOR VALUES FROM (0) TO (11);
        CREATE TABLE high (region region, amount float8, id bigint);
        ALTER TABLE loans ATTACH PARTITION high FOR VALUES FROM (11) TO (100);
        INSERT INTO loans SELECT id, id * 40, 'north' FROM generate_series(1, 20) AS id""")
    create_job(cpu_conn, track_changes=True)
    run_job(cpu_conn)
    return cpu_conn


@pytest.mark.parametrize(
    ("write", "counts"),
    [
        ("UPDATE high SET amount = 0 WHERE id = 12", (1, 1, 0, 0)),
        ("UPDATE loans SET id = 50 WHERE id = 1", (1, 1, 1, 0)),
        ("SET LOCAL session_replication_role = replica; DELETE FROM low", (0, 0, 10, 0)),
        ("ANALYZE loans, scores; CREATE INDEX ON loans (id)", (0, 0, 0, 0)),
    ],
)
def test_a_run_reads_only_the_changed_rows(partitioned, write, counts):
    partitioned.execute(write)
    assert run_job(partitioned) == counts
    assert_up_to_date(partitioned)


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE loans",
        "TRUNCATE high",
        "TRUNCATE scores",
        "DROP TABLE high",
        "ALTER TABLE loans DETACH PARTITION high",
        """CREATE TABLE more AS SELECT id + 100 AS id, amount, region FROM loans;
           ALTER TABLE loans ATTACH PARTITION more DEFAULT""",
        """ALTER TABLE loans DETACH PARTITION high; UPDATE high SET amount = 0;
           ALTER TABLE loans ATTACH PARTITION high FOR VALUES FROM (11) TO (100)""",
        "ALTER TABLE loans ALTER amount TYPE float8 USING amount * 3",
        "ALTER TABLE loans DROP amount, ADD amount float8 DEFAULT 1",
        "ALTER TYPE region RENAME VALUE 'north' TO 'arctic'",
        "ALTER TABLE low DISABLE TRIGGER USER; UPDATE low SET amount = 900",
    ],
)
def test_what_fires_no_trigger_brings_a_full_pass(partitioned, change):
    partitioned.execute(change)
    _, written, removed, _ = run_job(partitioned)
    assert written + removed > 0
    assert_up_to_date(partitioned)

    partitioned.execute("UPDATE loans SET amount = 200")
    run_job(partitioned)
    assert last_run(partitioned, "full_pass") == ("DISABLE" in change,)
    assert_up_to_date(partitioned)


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TYPE terms RENAME ATTRIBUTE amount TO old;"
        " ALTER TYPE terms RENAME ATTRIBUTE due TO amount",
        "ALTER TYPE region RENAME VALUE 'north' TO 'south'",
    ],
)
def test_so_does_a_change_within_a_composite_column(cpu_conn, change):
    cpu_conn.load("risk", risk_model())
    cpu_conn.execute("""
        CREATE TYPE region AS ENUM ('north');
        CREATE TYPE terms AS (amount float8, due float8, region region);
        CREATE TABLE loans AS SELECT 1 AS id, (1, 900, 'north')::terms AS terms""")
    create_job(cpu_conn, features="terms", track_changes=True)
    run_job(cpu_conn)
    cpu_conn.execute(change)
    assert run_job(cpu_conn) == (1, 1, 0, 0)
    assert_up_to_date(cpu_conn, "(SELECT id, (terms).* FROM loans)")


@pytest.mark.parametrize("table", ["loans", "low"])
def test_a_trigger_that_was_enabled_again_draws_a_hint_that_works(partitioned, table):
    hints = []
    partitioned.add_notice_handler(lambda notice: hints.append(notice.message_hint))
    partitioned.execute(f"ALTER TABLE {table} DISABLE TRIGGER ALL, ENABLE TRIGGER ALL")
    assert run_job(partitioned) == (20, 0, 0, 0)
    partitioned.execute(hints.pop().partition(": ")[2])
    assert [run_job(partitioned)[0] for _ in range(2)] == [20, 0]
    assert hints == []


def test_a_row_that_commits_late_or_from_an_old_snapshot(device_db, cpu_conn):
    create_loans(cpu_conn)
    with device_db.connect() as writer:
        writer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        create_job(cpu_conn, track_changes=True)
        writer.execute("INSERT INTO loans VALUES (0, 1, 'north')")
        assert run_job(cpu_conn) == (20, 20, 0, 0)
        assert run_job(cpu_conn) == (0, 0, 0, 0)
        writer.execute("COMMIT")
    assert run_job(cpu_conn) == (1, 1, 0, 0)


def test_more_changes_than_a_batch(cpu_conn):
    create_loans(cpu_conn)
    create_job(cpu_conn, track_changes=True)
    run_job(cpu_conn)
    add_loans(cpu_conn, 21, BATCH_ROWS + 30)
    assert run_job(cpu_conn) == (BATCH_ROWS + 10, BATCH_ROWS + 10, 0, 0)


def test_changes_are_not_taken_by_a_plan_that_suits_only_a_few(partitioned):
    def sequential_scans():
        partitioned.execute("SELECT pg_stat_force_next_flush()")
        return partitioned.value(
            "SELECT seq_scan FROM pg_stat_all_tables WHERE relname = 'changes'"
        )

    partitioned.execute("UPDATE loans SET amount = 0; ANALYZE gpuforest_internal.changes")
    before = sequential_scans()
    assert run_job(partitioned)[0] == 20
    assert sequential_scans() == before


def test_a_child_is_read_in_full_even_with_a_copy_of_the_trigger(cpu_conn):
    """TimescaleDB's chunks are such children."""
    create_loans(cpu_conn)
    create_job(cpu_conn, track_changes=True)
    trigger = cpu_conn.value("SELECT gpuforest_internal.trigger_name('scores')")
    cpu_conn.execute(f"""
        CREATE TABLE child () INHERITS (loans);
        CREATE TRIGGER {trigger} AFTER INSERT ON child
            FOR EACH ROW EXECUTE FUNCTION gpuforest_internal.record_change('scores');
        ALTER TABLE child ENABLE ALWAYS TRIGGER {trigger}""")
    run_job(cpu_conn)
    add_loans(cpu_conn, 21, 25, "child")
    assert run_job(cpu_conn) == (25, 5, 0, 0)


def test_a_child_that_comes_during_a_run_and_goes_before_the_next_leaves_no_scores(db, conn):
    create_loans(conn, rows=BATCH_ROWS + 10)
    create_job(conn, track_changes=True)
    runner = db.connect()
    with stalling_at(db, 1):
        running = start(runner)
        wait_until_blocked(conn, runner)
        conn.execute("CREATE TABLE child () INHERITS (loans)")
        add_loans(conn, 20_001, 20_005, "child")
    running.result()
    assert_up_to_date(conn)
    conn.execute("DROP TABLE child")
    assert run_job(conn)[2] == 5


def test_a_subscription_is_tracked_and_a_publication_is_not_upset(new_cluster):
    cluster = new_cluster({"wal_level": "logical"})
    publisher = cluster.create_database(extension=False)
    origin, conn = publisher.connect(), cluster.connect()
    origin.execute("CREATE TABLE loans (id bigint PRIMARY KEY, amount float8, region text)")
    origin.execute("CREATE PUBLICATION loans FOR TABLE loans")
    origin.execute("SELECT pg_create_logical_replication_slot('loans', 'pgoutput')")
    create_loans(conn, rows=0)
    create_job(conn, track_changes=True)
    conn.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    conn.execute(f"""CREATE SUBSCRIPTION loans CONNECTION '{publisher.dsn}' PUBLICATION loans
        WITH (create_slot = false, copy_data = false)""")
    run_job(conn)

    add_loans(origin, 1, 5)
    wait_until(lambda: conn.rows("TABLE loans"))
    assert run_job(conn) == (5, 5, 0, 0)
    assert last_run(conn, "full_pass") == (False,)


def dump_and_restore(db, target, path, *options):
    run([program("pg_dump"), "-Fd", "-j2", "-Z0", *options, "-f", path, db.dsn])
    run([program("pg_restore"), "--exit-on-error", "-j2", "-d", target.dsn, path])
    return target.connect()


def test_a_restored_job_catches_up_and_goes_on_tracking(db, conn, tmp_path):
    conn.load("risk", risk_model())
    conn.execute("CREATE TABLE old (unused text, number bigint, amount float8, region text)")
    create_job(conn, "old", "number", track_changes=True)
    run_job(conn)
    conn.execute("""
        ALTER TABLE old RENAME TO loans; ALTER TABLE loans RENAME number TO id;
        ALTER TABLE scores RENAME number TO id; ALTER TABLE loans DROP unused""")
    add_loans(conn, 1, 20)

    with Database.create(extension=False) as target:
        restored = dump_and_restore(db, target, tmp_path / "dump")
        for view in ["gpuforest_jobs", "gpuforest_job_runs"]:
            assert restored.rows(f"TABLE {view}") == conn.rows(f"TABLE {view}")
        assert run_job(restored) == (20, 20, 0, 0)
        add_loans(restored, 21, 22)
        assert run_job(restored) == (2, 2, 0, 0)


def test_a_job_whose_source_is_gone_does_not_fail_a_restore(db, conn, tmp_path):
    create_loans(conn)
    create_job(conn)
    conn.execute("""
        CREATE TABLE dropped AS TABLE loans;
        SELECT gpuforest_create_job('orphan', 'risk', 'dropped', 'id'); DROP TABLE dropped""")
    with Database.create(extension=False) as target:
        restored = dump_and_restore(db, target, tmp_path / "dump", "--exclude-table=loans")
        assert restored.column("SELECT source FROM gpuforest_jobs") == [None, None]
        with raises("42P01", match="source of job"):
            restored.execute(RUN)


def test_a_materialized_view_that_is_restored_after_its_job(db, conn, tmp_path):
    create_loans(conn)
    conn.execute("CREATE MATERIALIZED VIEW totals AS SELECT * FROM loans GROUP BY id")
    create_job(conn, "totals")
    with Database.create(extension=False) as target:
        restored = dump_and_restore(db, target, tmp_path / "dump")
        assert run_job(restored) == (20, 20, 0, 0)
        restored.execute("ALTER MATERIALIZED VIEW totals RENAME TO sums")
        assert run_job(restored) == (20, 0, 0, 0)
