"""Pages that a GPU reads in place stay pinned for as long as they are needed, and no longer."""

import concurrent.futures
import contextlib
import threading

import psycopg
import pytest

from rig import PARALLEL, ROWS, checksum, new_rig, on_a_real_gpu_too, on_both_routes
from support.database import raises, wait_until
from support.models import random_model
from support.pages import FIRST_ROWS, sent

# So few processes leave each enough shared buffers to read in place.
SETTINGS = {
    "gpuforest.direct_buffers": "on",
    "shared_buffers": "128MB",
    "max_connections": 10,
    "max_worker_processes": 5,
    "max_wal_senders": 2,
    "autovacuum": "off",
}

# gate() is 1. At one row it waits for a lock, as a stable function that leaves the query batched.
SETUP = """
    CREATE EXTENSION pg_buffercache;
    CREATE FUNCTION gate(id int) RETURNS int STABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN 1; END';
    ALTER TABLE t SET (fillfactor = 25);
    CLUSTER t USING t_pkey;
    SELECT sum(features[1]) FROM t;
"""
GATE = "CASE WHEN id = 5000 THEN gate(id) ELSE 1 END"
GATED = checksum().replace("* id", f"* id * {GATE}")
ALL_IN_PLACE = (FIRST_ROWS, 0, ROWS - FIRST_ROWS)
ALL_COPIED = (FIRST_ROWS, ROWS - FIRST_ROWS, 0)

# A scan pins the page that it is on, and perhaps the next.
SCAN_PINS = 2


@pytest.fixture(scope="module")
def direct_rig(server):
    with new_rig(**SETTINGS) as rig:
        rig.admin.execute(SETUP)
        yield rig


@pytest.fixture
def rig(direct_rig):
    with direct_rig.one_test():
        yield direct_rig
        assert pins(direct_rig) == 0


def pins(rig, table="t"):
    query = """SELECT coalesce(sum(pinning_backends), 0) FROM pg_buffercache
        WHERE relfilenode = pg_relation_filenode(%s)"""
    return rig.admin.value(query, [table])


def most_pins(rig):
    """A quarter of a process's even share of shared buffers."""
    return rig.admin.value("""
        SELECT sum(setting::int) FILTER (WHERE name = 'shared_buffers') / 4
            / sum(setting::int) FILTER (WHERE name <> 'shared_buffers')
        FROM pg_settings WHERE name IN ('shared_buffers', 'max_connections', 'max_wal_senders',
            'max_worker_processes', 'autovacuum_max_workers')""")


@contextlib.contextmanager
def paused(rig, *conns, query=GATED):
    """Holds each connection's query at its gate. Gives the futures of their rows."""
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"

    def are_all_waiting():
        return rig.admin.value(waiting) == len(conns)

    with concurrent.futures.ThreadPoolExecutor(len(conns)) as threads:
        rig.admin.execute("SELECT pg_advisory_lock(1)")
        try:
            futures = [threads.submit(conn.rows, query) for conn in conns]
            wait_until(lambda: any(f.done() for f in futures) or are_all_waiting())
            assert [future.result() for future in futures if future.done()] == []
            yield futures
        finally:
            rig.admin.execute("SELECT pg_advisory_unlock(1)")


@contextlib.contextmanager
def direct_buffers_off(rig, conn):
    def wait_for(value):
        wait_until(lambda: conn.value("SHOW gpuforest.direct_buffers") == value)

    with rig.configured("gpuforest.direct_buffers", "off"):
        yield lambda: wait_for("off")
    wait_for("on")


@on_both_routes
@on_a_real_gpu_too
def test_pages_are_read_in_place_with_few_pins(rig, route, hardware):
    conn = rig.connect(route, hardware, send="pages")
    assert sent(conn, GATED) == ALL_IN_PLACE
    with paused(rig, conn) as (running,):
        assert 10 * SCAN_PINS < pins(rig) <= most_pins(rig) + SCAN_PINS
    assert running.result() == [(rig.expected,)]

    conn.execute("CREATE TEMP TABLE t AS TABLE t")
    assert conn.value(checksum()) == rig.expected
    assert sent(conn, checksum()) == ALL_COPIED


@on_a_real_gpu_too
def test_parallel_workers_read_in_place(rig, hardware):
    conn = rig.connect("worker", hardware, send="pages")
    conn.set(PARALLEL)
    assert conn.value(checksum()) == rig.expected
    assert sent(conn, checksum()).in_place >= ROWS - 4 * FIRST_ROWS


NESTED = """
    SELECT sum(gpuforest_predict('m', features) * CASE WHEN id = 10000 THEN (
        SELECT sum(gpuforest_predict('m', features) * CASE WHEN id = 5000 THEN gate(id) ELSE 1 END)
        FROM t AS inner_t WHERE id <> t.id) ELSE 1 END) FROM t"""


def test_a_scan_within_a_scan_shares_the_limit(rig):
    conn = rig.connect(send="pages")
    with paused(rig, conn, query=NESTED) as (running,):
        assert 10 * SCAN_PINS < pins(rig) <= most_pins(rig) + 2 * SCAN_PINS
    assert running.result() == rig.admin.rows(NESTED)
    assert sent(conn, NESTED).as_rows == 2 * FIRST_ROWS


@on_both_routes
@on_a_real_gpu_too
def test_a_cancel_or_an_error_leaves_no_pin(rig, route, hardware):
    conn = rig.connect(route, hardware, send="pages")
    failing = checksum().replace("* id", "/ (id - 5000)")
    with conn.transaction():
        with raises("57014"), conn.transaction(), paused(rig, conn) as (running,):
            assert pins(rig) > SCAN_PINS
            conn.cancel()
            running.result()
        assert pins(rig) == 0
        with raises("22012"), conn.transaction():
            conn.value(failing)
        assert pins(rig) == 0
        conn.execute(f"""DO $$ BEGIN FOR i IN 1..3 LOOP
            BEGIN EXECUTE $q${failing}$q$; EXCEPTION WHEN division_by_zero THEN END;
            END LOOP; END $$""")
        assert pins(rig) == 0

        # Nor do the pins that went with the errors still count toward the limit.
        assert sent(conn, checksum()) == ALL_IN_PLACE
    assert conn.value(checksum()) == rig.expected


@on_both_routes
@on_a_real_gpu_too
def test_a_killed_client_leaves_no_pin(rig, route, hardware):
    conn = rig.connect(route, hardware, send="pages")
    with paused(rig, conn) as (running,):
        assert pins(rig) > SCAN_PINS
        rig.terminate(conn.info.backend_pid)
        assert pins(rig) == 0
    with pytest.raises(psycopg.OperationalError):
        running.result()
    assert rig.connect("worker", hardware, send="pages").value(checksum()) == rig.expected


@on_a_real_gpu_too
def test_a_killed_worker_leaves_no_pin(rig, hardware):
    """The scan fails only if the worker had a batch of it to finish."""
    conn = rig.connect("worker", hardware, send="pages")
    with paused(rig, conn) as (running,):
        assert pins(rig) > SCAN_PINS
        rig.terminate(*rig.workers())
    if running.exception():
        assert "the GPU worker was stopped" in str(running.exception())
    else:
        assert running.result() == [(rig.expected,)]
    assert pins(rig) == 0
    assert sent(conn, checksum()) == ALL_IN_PLACE


def test_an_idle_cursor_holds_only_the_pins_of_its_scan(rig):
    conn = rig.connect(send="pages")
    scores = "SELECT id, gpuforest_predict('m', features) FROM t"
    with conn.transaction():
        conn.execute(f"DECLARE c NO SCROLL CURSOR FOR {scores}")
        for count in 1, 100, 10000:
            assert len(conn.rows(f"FETCH {count} FROM c")) == count
            assert 0 < pins(rig) <= SCAN_PINS
        with conn.transaction(force_rollback=True):
            assert conn.rows("FETCH ALL FROM c") == rig.admin.rows(f"{scores} OFFSET 10101")
        assert pins(rig) == 0
        conn.execute(f"DECLARE sorted NO SCROLL CURSOR FOR {scores} ORDER BY 2; FETCH sorted")
        assert pins(rig) == 0


@on_both_routes
@on_a_real_gpu_too
def test_the_setting_may_change_during_a_scan(rig, route, hardware):
    conn = rig.connect(route, hardware, send="pages")
    with contextlib.ExitStack() as stack:
        with paused(rig, conn) as (running,):
            wait_until_off = stack.enter_context(direct_buffers_off(rig, conn))
        assert running.result() == [(rig.expected,)]
        wait_until_off()
        assert sent(conn, checksum()) == ALL_COPIED
    wait_until(lambda: sent(conn, checksum()) == ALL_IN_PLACE)
    assert conn.value(checksum()) == rig.expected


@on_both_routes
@pytest.mark.parametrize("fault", ["no_memory", "bad_call", "lost_context"])
def test_a_gpu_that_fails_during_a_scan(rig, route, fault):
    conn = rig.connect(route, send="pages")
    conn.execute(f"""
        CREATE FUNCTION pg_temp.fail(device text) RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN
            PERFORM set_config('gpuforest.debug_fault', '{fault}', true),
                set_config('gpuforest.device', device, true);
            RETURN 1; END $$""")
    with conn.transaction():
        with pytest.raises(psycopg.Error, match="could not score on the GPU"), conn.transaction():
            conn.value(GATED.replace("gate(id)", "pg_temp.fail('gpu')"))
        assert pins(rig) == 0
        assert conn.value(GATED.replace("gate(id)", "pg_temp.fail('auto')")) == rig.expected
        assert pins(rig) == 0


SCORES = "SELECT id, note, gpuforest_predict('m', features) FROM busy"


@pytest.fixture
def busy(rig):
    rig.admin.execute("""
        CREATE TABLE busy AS SELECT id, repeat('x', id % 50) || id AS note, features FROM t
        WHERE id <= 8000; CREATE INDEX ON busy (id)""")
    yield
    rig.admin.execute("DROP TABLE busy")


@on_both_routes
@on_a_real_gpu_too
def test_vacuum_does_not_move_tuples_that_wait_for_their_scores(rig, busy, route, hardware):
    conn, old_reader = rig.connect(route, hardware, send="pages"), rig.connect()
    query = SCORES.replace("note", f"note, {GATE}")

    # Until the old reader is gone, not even the scan can prune the deleted tuples.
    old_reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    rig.admin.execute("DELETE FROM busy WHERE id % 3 = 0")
    expected = rig.admin.rows(query)
    with paused(rig, conn, query=query) as (running,):
        assert pins(rig, "busy") > SCAN_PINS
        old_reader.execute("COMMIT")
        rig.admin.execute("VACUUM (TRUNCATE false) busy")
        rig.admin.execute("UPDATE busy SET note = 'new', features[1] = 0")
    assert running.result() == expected


@on_both_routes
@on_a_real_gpu_too
@pytest.mark.parametrize("way", ["in_place", "copied"])
def test_scans_while_the_table_is_updated_and_vacuumed(rig, busy, route, hardware, way):
    conn, writer = rig.connect(route, hardware, send="pages"), rig.connect()
    is_done = threading.Event()

    def write():
        for turn in range(10**9):
            writer.execute(f"""UPDATE busy SET note = md5(note), features[1] = random()
                WHERE id % 11 = {turn % 11}""")
            writer.execute("VACUUM (TRUNCATE false) busy")
            if is_done.is_set():
                return

    with contextlib.ExitStack() as stack:
        if way == "copied":
            stack.enter_context(direct_buffers_off(rig, conn))()
        writing = rig.threads.submit(write)
        stack.callback(writing.result)
        stack.callback(is_done.set)
        for _ in range(3):
            conn.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            from_pages = conn.rows(SCORES)
            conn.set({"gpuforest.enable_batching": "off", "gpuforest.device": "cpu"})
            assert from_pages == conn.rows(SCORES)
            conn.execute("ROLLBACK")
        assert getattr(sent(conn, SCORES), way) == 8000 - FIRST_ROWS


@on_a_real_gpu_too
def test_a_large_table_that_is_not_in_shared_buffers_stays_out(rig, hardware):
    conn = rig.connect("own", hardware, send="pages")

    # VACUUM FULL writes past shared buffers. A quarter of them is what makes a scan use a ring.
    conn.execute("""
        CREATE UNLOGGED TABLE cold WITH (fillfactor = 10) AS
        SELECT id, features, repeat('x', 200) AS note FROM t WHERE id <= 9000""")
    conn.execute("VACUUM FULL cold")
    try:
        assert conn.value("SELECT pg_relation_size('cold')") > 128 * 2**20 / 4
        rows = sent(conn, "SELECT sum(gpuforest_predict('m', features)) FROM cold")
        assert rows.copied > 8900
        cached = "FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('cold')"
        assert conn.value(f"SELECT count(*) {cached}") < 500

        # A scan of so large a table starts where the last one stopped.
        conn.execute("SELECT count(*) FROM (SELECT FROM cold LIMIT 5000) AS part")
        rows = conn.rows("SELECT id, gpuforest_predict('m', features) FROM cold")
        assert rows[0][0] > 1
        expected = "SELECT id, gpuforest_predict('m', features) FROM t WHERE id <= 9000 ORDER BY id"
        assert sorted(rows) == rig.admin.rows(expected)
    finally:
        conn.execute("DROP TABLE cold")


def test_a_standby_reads_in_place(rig):
    standby = rig.cluster.standby()
    conn = standby.connect("stand-in")
    conn.set({"gpuforest.send": "pages"})
    assert [conn.value(checksum()) for _ in range(2)] == [rig.expected] * 2
    assert sent(conn, checksum()) == ALL_IN_PLACE
    standby.stop()


def test_many_clients_do_not_run_out_of_few_buffers(server):
    """Each one's share of the buffers is too small to read in place, so they copy."""
    with new_rig(**SETTINGS | {"shared_buffers": "16MB", "max_connections": 70}) as rig:
        rig.admin.execute(SETUP)
        rig.admin.load("m", random_model(8, trees=2))
        with rig.one_test():
            conns = [rig.connect("worker", send="pages") for _ in range(64)]
            with paused(rig, *conns) as futures:
                assert pins(rig) <= 2048 / 2
            assert [future.result() for future in futures] == [rig.admin.rows(GATED)] * 64
            assert sent(conns[0], GATED) == ALL_COPIED
