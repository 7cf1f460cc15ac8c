"""Whatever befalls a GPU, auto gives the same bits, gpu gives an error, and the server stays up."""

import shlex
import subprocess
import time
from pathlib import Path

import pytest

from rig import (
    PARALLEL,
    ROUTES,
    TABLE,
    checksum,
    devices_used,
    new_rig,
    on_a_real_gpu_too,
    on_both_routes,
)
from support.database import raises, run
from support.models import random_model


def warm_auto(rig, route, hardware="stand-in"):
    conn = rig.connect(route, hardware, device="auto")
    assert conn.value("SELECT gpuforest_prewarm('m')") == ROUTES[route]
    assert ROUTES[route] in devices_used(conn)
    return conn


@on_both_routes
@on_a_real_gpu_too
def test_gpu_memory_exhausted(rig, route, hardware):
    conn = warm_auto(rig, route, hardware)
    conn.set({"gpuforest.debug_fault": "no_memory"})
    assert [conn.value(checksum()) for _ in range(3)] == [rig.expected] * 3
    (reason,) = rig.fallbacks()
    assert "memory" in reason

    conn.set({"gpuforest.device": "gpu"})
    with raises("53000", "could not score on the GPU: .*memory"):
        conn.value(checksum())
    with raises("53000"):
        conn.value("SELECT gpuforest_predict('m', array_fill(0.5, ARRAY[8]))")

    # With room for one model, the other is evicted and the batch tried again.
    with conn.transaction(force_rollback=True):
        conn.load("other", random_model(8, seed=1))
        conn.set({"gpuforest.debug_fault": "none"})
        other = conn.value(checksum("other"))
        conn.set({"gpuforest.debug_fault": "room_for_one"})
        assert conn.value(checksum()) == rig.expected
        assert conn.value(checksum("other")) == other
        assert conn.column("SELECT name FROM gpuforest_cache WHERE gpu_bytes > 0") == ["other"]


@on_both_routes
@on_a_real_gpu_too
def test_lost_context_under_auto(rig, route, hardware):
    conn = warm_auto(rig, route, hardware)
    conn.set({"gpuforest.debug_fault": "lost_context"})
    assert conn.value(checksum()) == rig.expected
    assert len(rig.fallbacks()) == 1

    # Only a new process can use the GPU again, and the worker is one.
    conn.set({"gpuforest.debug_fault": "none", "gpuforest.device": "gpu"})
    assert devices_used(conn) == {"gpu worker"}
    assert conn.value(checksum()) == rig.expected


@on_both_routes
def test_lost_context_under_gpu(rig, route):
    conn = rig.connect(route, debug_fault="lost_context")
    with raises("58000", "could not score on the GPU: .*lost"):
        conn.value(checksum())
    conn.set({"gpuforest.debug_fault": "none"})
    assert conn.value(checksum()) == rig.expected


def test_parallel_workers_log_a_fault_once(rig):
    conn = warm_auto(rig, "worker")
    conn.set(PARALLEL | {"gpuforest.debug_fault": "no_memory"})
    assert conn.value(checksum()) == rig.expected
    assert len(rig.fallbacks()) == 1


@on_a_real_gpu_too
def test_worker_terminated_in_mid_batch(rig, hardware):
    auto = warm_auto(rig, "worker", hardware)
    strict = rig.connect("worker", hardware)
    for conn in auto, strict:
        conn.set({"gpuforest.debug_fault": "slow", "gpuforest.batch_rows": 1000})
    finishes, fails = rig.start(auto), rig.start(strict)
    rig.terminate(*rig.workers())

    assert finishes.result() == rig.expected
    assert rig.fallbacks() == ["the GPU worker was stopped"]
    with raises("58000", "the GPU worker was stopped"):
        fails.result()
    strict.set({"gpuforest.debug_fault": "none"})
    assert strict.value(checksum()) == rig.expected


def test_no_free_worker_slot(server):
    with new_rig(max_worker_processes=0) as rig, rig.one_test():
        with raises("55000", "(?s)no background worker slot.*max_worker_processes"):
            rig.connect("worker").value(checksum())
        conn = rig.connect("worker", device="auto")
        assert [conn.value(checksum()) for _ in range(3)] == [rig.expected] * 3
        assert rig.fallbacks() == ["no background worker slot is free for the GPU worker"]
        assert devices_used(rig.connect("own")) == {"gpu"}


@pytest.mark.parametrize(
    ("fault", "sqlstate", "reason"),
    [("no_shared_memory", "53200", "out of shared memory"), ("no_worker_slot", "55000", "slot")],
)
def test_parallel_query_without_a_worker(rig, fault, sqlstate, reason):
    conn = rig.connect("worker", debug_fault=fault)
    conn.set(PARALLEL)
    with raises(sqlstate, reason):
        conn.value(checksum())
    conn.set({"gpuforest.device": "auto"})
    assert conn.value(checksum()) == rig.expected
    (logged,) = rig.fallbacks()
    assert reason in logged
    conn.set({"gpuforest.debug_fault": "none", "gpuforest.device": "gpu"})
    assert conn.value(checksum()) == rig.expected


def psql_with_dev_shm(size, script):
    """Runs a script on a throwaway server in a mount namespace, and returns all that it printed."""
    mount = f"mount -t tmpfs -o size={size} tmpfs /dev/shm"
    if subprocess.run(["unshare", "-m", "sh", "-c", mount], capture_output=True).returncode:
        pytest.skip("cannot mount /dev/shm in a namespace")
    with_server = shlex.quote(str(Path(__file__).parents[2] / "scripts/with-server"))
    return run(
        ["unshare", "-m", "sh", "-c", f"{mount} && {with_server} psql -Atq 2>&1"], input=script
    )


@pytest.mark.parametrize("size", ["64m", "8m"])
def test_small_dev_shm(size):
    settings = "".join(f"SET {name} = {value};" for name, value in PARALLEL.items())
    script = f"""
        CREATE EXTENSION gpuforest; {TABLE} {settings}
        SELECT gpuforest_load('m', '{random_model(8, trees=100, depth=6)}') \\gset
        SET gpuforest.debug_stand_in = on; SET gpuforest.max_gpu_backends = 0;
        SET gpuforest.device = cpu; {checksum()};
        SET gpuforest.device = gpu; {checksum()};
        SET gpuforest.device = auto; {checksum()};
    """
    on_cpu, on_gpu, *_, on_auto = psql_with_dev_shm(size, script).splitlines()
    assert int(on_auto) == int(on_cpu)
    assert (on_gpu == on_cpu) if size == "64m" else ("MB of shared memory" in on_gpu)


@on_both_routes
@on_a_real_gpu_too
def test_timeout_and_cancel_in_mid_batch(rig, route, hardware):
    conn = rig.connect(route, hardware, batch_rows=500)
    assert conn.value(checksum()) == rig.expected

    conn.set({"gpuforest.debug_fault": "slow", "statement_timeout": 100})
    with raises("57014", "statement timeout"):
        conn.value(checksum())
    conn.set({"statement_timeout": 0})
    with conn.transaction():
        with raises("57014", "user request"), conn.transaction():
            running = rig.start(conn)
            conn.cancel()
            running.result()
        conn.set({"gpuforest.debug_fault": "none"})
        assert conn.value(checksum()) == rig.expected
    cancel_contributions(conn)
    assert conn.value(checksum()) == rig.expected


def cancel_contributions(conn):
    endless = """SELECT count(gpuforest_contributions('m', features))
                 FROM t, generate_series(1, 100000)"""
    conn.set({"gpuforest.batch_rows": 100000, "statement_timeout": 300})
    started = time.monotonic()
    with raises("57014"):
        conn.value(endless)
    assert time.monotonic() - started < 3
    conn.set({"statement_timeout": 0})


def test_cancel_on_the_cpu(rig):
    cancel_contributions(rig.connect(device="cpu"))


def test_gpu_is_never_a_fallback(rig):
    conn = rig.connect(debug_stand_in=False, gpu_number=15)
    for query in checksum(), checksum(where="id = 1"), "SELECT gpuforest_prewarm('m')":
        with raises("55000", "could not score on the GPU"):
            conn.value(query)
    conn.set({"gpuforest.device": "auto"})
    assert conn.value(checksum()) == rig.expected
    assert conn.value("SELECT gpuforest_prewarm('m')") == "cpu"
