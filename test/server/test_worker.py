"""The shared GPU worker, the cap on contexts, and how auto chooses."""

import psycopg
import pytest

from rig import PARALLEL, ROWS, checksum, devices_used, on_a_real_gpu_too, on_both_routes
from support.cluster import Cluster
from support.database import raises, wait_until
from support.models import random_model

CONTEXTS = "SELECT backends FROM gpuforest_devices WHERE chosen"
HAS_CONTEXT = "SELECT own_context FROM gpuforest_devices WHERE chosen"


@on_a_real_gpu_too
def test_a_parallel_query_opens_no_context_but_the_workers(rig, hardware):
    conn = rig.connect("own", hardware)
    conn.set(PARALLEL)
    assert rig.workers() == []
    assert "Workers Launched: 3" in conn.plan(checksum(), "ANALYZE")
    assert conn.value(checksum()) == rig.expected
    assert conn.rows("SELECT backends, worker_pid FROM gpuforest_devices WHERE chosen") == [
        (0, *rig.workers())
    ]


def test_backends_beyond_the_cap_use_the_worker(rig):
    first, second, third = (rig.connect(max_gpu_backends=2) for _ in range(3))
    assert [devices_used(conn) for conn in (first, second)] == [{"gpu"}] * 2
    assert rig.workers() == []
    assert devices_used(third) == {"gpu worker"}
    assert third.value(CONTEXTS) == 2

    rig.terminate(first.info.backend_pid)
    second.close()
    wait_until(lambda: third.value(CONTEXTS) == 0)
    assert devices_used(third) == {"gpu"}


@on_both_routes
@pytest.mark.parametrize("number", [0, 1])
def test_the_chosen_gpu_is_the_one_opened(rig, route, number):
    conn = rig.connect(route, gpu_number=number, debug_fault="lost_context")
    with raises("58000", f"stand-in {number} lost"):
        conn.value(checksum())


def test_each_gpu_has_its_own_cap_and_worker(rig):
    uses = "SELECT gpu_number, chosen, backends, own_context, worker_pid FROM gpuforest_devices"
    first, second = (rig.connect(max_gpu_backends=1, gpu_number=number) for number in (0, 1))
    assert devices_used(first) == devices_used(second) == {"gpu"}
    assert second.rows(uses) == [(0, False, 1, False, None), (1, True, 1, True, None)]

    # A process has one context, so it reaches any other GPU through that one's worker.
    first.set({"gpuforest.gpu_number": 1, "gpuforest.max_gpu_backends": 2})
    assert devices_used(first) == {"gpu worker"}
    (worker_1,) = rig.workers()
    second.set({"gpuforest.gpu_number": 0})
    assert first.value(checksum()) == second.value(checksum()) == rig.expected
    (worker_0,) = set(rig.workers()) - {worker_1}
    assert first.rows(uses) == [(0, False, 1, True, worker_0), (1, True, 1, False, worker_1)]


def test_a_cursor_outlasts_a_change_of_gpu(rig):
    conn = rig.connect("worker", batch_rows=100)
    scores = "SELECT gpuforest_predict('m', features) FROM t LIMIT 3000"
    rows = []
    with conn.transaction():
        conn.execute(f"DECLARE c NO SCROLL CURSOR FOR {scores}")
        for number in 0, 1, 0:
            conn.set({"gpuforest.gpu_number": number})
            rows += conn.rows("FETCH 1000 FROM c")
    assert rows == rig.admin.rows(scores)
    assert len(rig.workers()) == 2


@on_both_routes
def test_a_gpu_number_past_the_last_is_refused(rig, route):
    conn = rig.connect(route, gpu_number=2)
    with raises("55000", "(?s)there is no GPU number 2.*gpuforest.gpu_number"):
        conn.value(checksum())
    conn.set({"gpuforest.gpu_number": 1})
    assert conn.value(checksum()) == rig.expected


def test_the_worker_serves_any_database_and_uncommitted_models(rig):
    with rig.cluster.create_database() as database:
        conn = database.connect("stand-in")
        conn.set({"gpuforest.max_gpu_backends": 0})
        assert rig.connect("worker").value(checksum()) == rig.expected
        with conn.transaction(force_rollback=True):
            # Several pieces long.
            conn.load("m", random_model(8, trees=50, depth=10, seed=7))
            score = "SELECT gpuforest_predict('m', array_fill(0.5, ARRAY[8]))"
            on_worker = conn.value(score)
            conn.set({"gpuforest.device": "cpu"})
            assert conn.value(score) == on_worker


def test_the_worker_leaves_when_idle(rig):
    rig.admin.execute("ALTER SYSTEM SET gpuforest.worker_idle_timeout = '100ms'")
    try:
        conn = rig.connect("worker", batch_rows=100)
        with conn.transaction(), conn.cursor("c") as cursor:
            cursor.execute("SELECT id, gpuforest_predict('m', features) FROM t ORDER BY id + 0")
            rows = cursor.fetchmany(10)
            rig.admin.execute("SELECT pg_reload_conf()")
            wait_until(lambda: rig.workers() == [])
            rows += cursor.fetchall()
        assert rows == rig.admin.rows(
            "SELECT id, gpuforest_predict('m', features) FROM t ORDER BY 1"
        )
        wait_until(lambda: rig.workers() == [])
        assert conn.value(checksum()) == rig.expected
    finally:
        rig.admin.execute("ALTER SYSTEM RESET gpuforest.worker_idle_timeout")
        rig.admin.execute("SELECT pg_reload_conf()")


# 400 bytes of results a row, so that a few batches fill the worker's pool.
LEAVES = "SELECT id, gpuforest_predict_leaves('m', features) AS leaves FROM t"
LEAVES_CHECKSUM = f"SELECT sum(hash_array(leaves)::bigint * id) FROM ({LEAVES}) AS scored"


@on_both_routes
def test_paused_cursors_stall_nobody(rig, route):
    paused = rig.connect(route)
    with paused.transaction():
        for number in range(12):
            paused.execute(
                f"DECLARE c{number} NO SCROLL CURSOR FOR {LEAVES} WHERE id > 0 LIMIT {ROWS}"
            )
            paused.execute(f"MOVE 3000 FROM c{number}")
        assert rig.connect(route).value(LEAVES_CHECKSUM) == rig.admin.value(LEAVES_CHECKSUM)
        expected = rig.admin.rows(f"{LEAVES} OFFSET 3000")
        for number in 0, 11:
            assert paused.rows(f"FETCH ALL FROM c{number}") == expected


def test_clients_take_turns_when_the_pool_is_full(rig):
    clients = [rig.connect("worker") for _ in range(12)]
    results = rig.threads.map(lambda conn: conn.value(LEAVES_CHECKSUM), clients)
    assert set(results) == {rig.admin.value(LEAVES_CHECKSUM)}


@on_a_real_gpu_too
def test_killed_clients_leak_nothing(rig, hardware):
    survivor = rig.connect("worker", hardware)
    expected = rig.admin.value(LEAVES_CHECKSUM)
    assert survivor.value(LEAVES_CHECKSUM) == expected
    worker = rig.workers()

    # Together they hold the pool several times over.
    for _ in range(3):
        victims = [rig.connect("worker", hardware, debug_fault="slow") for _ in range(5)]
        pids = [victim.info.backend_pid for victim in victims]
        running = [
            rig.start(victim, f"{LEAVES_CHECKSUM}, generate_series(1, 50)") for victim in victims
        ]
        rig.terminate(*pids)
        assert all(isinstance(query.exception(), psycopg.OperationalError) for query in running)
    assert survivor.value(LEAVES_CHECKSUM) == expected
    assert rig.workers() == worker

    if hardware == "stand-in":
        use_the_whole_pool(survivor)


def use_the_whole_pool(conn):
    """One row of this model needs nearly all the pool's room at once."""
    with conn.transaction(force_rollback=True):
        conn.load("wide", random_model(1000000, trees=1, depth=1))
        contributions = "gpuforest_contributions('wide', array_fill(0.5::float8, ARRAY[1000000]))"
        conn.set({"statement_timeout": "20s"})
        assert conn.value(f"SELECT cardinality({contributions})") == 1000001


@on_a_real_gpu_too
def test_a_backend_killed_in_mid_batch_gives_its_context_back(rig, hardware):
    victim = rig.connect("own", hardware, batch_rows=500)
    assert victim.value(checksum()) == rig.expected
    victim.set({"gpuforest.debug_fault": "slow"})
    pid = victim.info.backend_pid
    running = rig.start(victim)
    rig.terminate(pid)
    with raises("57P01"):
        running.result()
    observer = rig.connect("own", hardware)
    wait_until(lambda: observer.value(CONTEXTS) == 0)


def test_the_worker_runs_on_a_standby_and_obeys_a_shutdown(rig):
    with Cluster(primary=rig.cluster) as standby:
        conn = standby.connect("stand-in")
        conn.set({"gpuforest.max_gpu_backends": 0})
        assert conn.value(checksum()) == rig.expected
        standby.stop()
        assert "database system is shut down" in standby.log()


@pytest.mark.parametrize("call", ["gpuforest_predict", "gpuforest_contributions"])
@on_both_routes
def test_lookups_never_start_anything(rig, route, call):
    conn = rig.connect(route, device="auto")
    conn.execute(f"""
        DO $$ BEGIN
            FOR i IN 1..4000 LOOP
                PERFORM {call}('m', features) FROM t WHERE id = i;
            END LOOP;
        END $$""")
    assert conn.value(HAS_CONTEXT) is False
    assert rig.workers() == []


@on_both_routes
def test_auto_pays_for_a_gpu_once_the_savings_add_up(rig, route):
    conn = rig.connect(route, device="auto")
    short = checksum(where="id <= 2000")
    assert devices_used(conn, short) == {"cpu"}
    wait_until(lambda: devices_used(conn, short) != {"cpu"})
    assert conn.value(HAS_CONTEXT) is (route == "own")
    assert devices_used(conn, checksum(where="id <= 3")) <= {"cpu"}


def test_auto_pays_at_once_for_a_long_scan(rig):
    conn = rig.connect(device="auto")
    explained = "SELECT gpuforest_contributions('m', features) FROM t"
    conn.execute(f"{explained} LIMIT 2")
    assert conn.value(HAS_CONTEXT) is False
    assert "gpu" in devices_used(conn, explained)


def test_a_missing_gpu_is_remembered(rig):
    conn = rig.connect("worker", debug_stand_in=False, gpu_number=14)
    with raises("55000"):
        conn.value(checksum())
    with rig.configured("log_min_messages", "debug1"):
        conn = rig.connect("worker", device="auto", debug_stand_in=False, gpu_number=14)
        conn.set(PARALLEL)
        conn.execute("SELECT count(gpuforest_contributions('m', features)) FROM t")
    assert 'starting background worker process "parallel worker' in rig.log()
    assert 'starting background worker process "gpuforest worker' not in rig.log()


@on_both_routes
def test_each_call_on_one_batch_gets_its_own_kind_of_result(rig, route):
    calls = [f"gpuforest_{name}('m', features)" for name in ("predict_leaves", "predict")]
    query = f"SELECT {', '.join(calls)} FROM t WHERE id <= 600 ORDER BY id"
    conn = rig.connect(route)
    rows = conn.rows(query)
    assert "Rows Scored: 600" in conn.plan(query, "ANALYZE")
    conn.set({"gpuforest.enable_batching": "off", "gpuforest.device": "cpu"})
    assert rows == conn.rows(query)


def test_a_batch_that_the_cpu_takes_in_slices_gives_the_same_results(rig):
    """Explaining the whole table takes several slices' time, and 100 rows a small part of one."""
    query = """SELECT sum(hash_array(gpuforest_contributions('m', features))::bigint * id) FROM t"""
    sliced, whole = (rig.connect(device="cpu", batch_rows=rows) for rows in (ROWS, 100))
    assert sliced.value(query) == whole.value(query)
