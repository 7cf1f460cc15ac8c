"""A GPU as a guest in a server process: its file descriptors, its failures, and its speed."""

import os
import re

import pytest

from rig import ROUTES, ROWS, checksum, devices_used, new_rig, on_a_real_gpu_too, on_both_routes
from support.database import raises, wait_until
from support.models import constant_model

CONTEXTS = "SELECT backends FROM gpuforest_devices WHERE chosen"
MOST_FILES = 220


def open_many_tables(conn):
    """Returns how many descriptors the backend then has."""
    conn.execute("SELECT count(*) FROM parts")
    return len(os.listdir(f"/proc/{conn.info.backend_pid}/fd"))


@pytest.fixture(scope="module")
def few_files(server):
    with new_rig(max_files_per_process=MOST_FILES, fsync="off") as rig:
        rig.admin.execute("CREATE TABLE parts (n int) PARTITION BY LIST (n)")
        for n in range(MOST_FILES):
            rig.admin.execute(f"CREATE TABLE part{n} PARTITION OF parts FOR VALUES IN ({n})")
        yield rig


@on_a_real_gpu_too
@pytest.mark.parametrize("tables_first", [False, True])
def test_the_server_knows_of_a_contexts_descriptors(few_files, hardware, tables_first):
    with few_files.one_test() as rig:
        conn = rig.connect("own", hardware)
        limit = open_many_tables(rig.connect(device="cpu"))
        if tables_first:
            open_many_tables(conn)
        assert devices_used(conn) == {"gpu"}
        assert abs(open_many_tables(conn) - limit) <= 2
        assert conn.value(checksum()) == rig.expected


def test_a_backend_that_cannot_spare_the_descriptors_uses_the_worker(server):
    with new_rig(max_files_per_process=64) as rig, rig.one_test():
        conn = rig.connect("own")
        assert devices_used(conn) == {"gpu worker"}
        assert conn.value(checksum()) == rig.expected
        assert conn.value(CONTEXTS) == 0


def test_a_passing_failure_to_list_gpus_passes(rig):
    unlucky = rig.connect(debug_fault="no_gpu")
    with raises("55000", "no GPU can be used"):
        unlucky.value(checksum())

    conn = rig.connect(device="auto")
    explained = "SELECT gpuforest_contributions('m', features) FROM t WHERE id <= 1000"
    wait_until(lambda: "gpu" in devices_used(conn, explained))
    assert conn.value("SELECT problem FROM gpuforest_devices WHERE chosen") is None

    # CUDA would give the first process the same answer again, and so turn the GPU off for all.
    assert devices_used(unlucky) == {"gpu worker"}
    assert conn.value("SELECT problem FROM gpuforest_devices WHERE chosen") is None


@on_a_real_gpu_too
def test_a_failed_open_can_be_tried_again(rig, hardware):
    conn = rig.connect("own", hardware, debug_fault="bad_call")
    with raises("58000", "could not score on the GPU"):
        conn.value(checksum())
    assert conn.value(CONTEXTS) == 0
    conn.set({"gpuforest.debug_fault": "none"})
    assert devices_used(conn) == {"gpu"}
    assert conn.value(checksum()) == rig.expected
    assert conn.value(CONTEXTS) == 1


@on_both_routes
@on_a_real_gpu_too
def test_only_lack_of_memory_evicts_models(rig, route, hardware):
    conn = rig.connect(route, hardware)
    with conn.transaction(force_rollback=True):
        conn.load("other", constant_model(1, 8))
        conn.value(checksum("other"))
        conn.set({"gpuforest.debug_fault": "bad_call"})
        with raises("58000", "could not score on the GPU") as caught, conn.transaction():
            conn.value(checksum())
        assert "memory" not in str(caught.value)
        conn.set({"gpuforest.debug_fault": "none"})
        assert devices_used(conn) == {ROUTES[route]}
        on_gpu = "SELECT name FROM gpuforest_cache WHERE gpu_bytes > 0 ORDER BY name"
        assert conn.column(on_gpu) == ["m", "other"]


def test_a_fault_in_the_worker_strikes_only_the_client_that_asked(rig):
    faulty, sound = rig.connect("worker", debug_fault="no_memory"), rig.connect("worker")
    for _ in range(2):
        with raises("53000"):
            faulty.value(checksum())
        assert sound.value(checksum()) == rig.expected


def count_batches(conn):
    plan = conn.plan(checksum(), "ANALYZE, COSTS OFF, TIMING OFF")
    return int(re.search(r"Batches: (\d+)", plan)[1])


@on_both_routes
@on_a_real_gpu_too
def test_a_slow_gpu_gets_small_batches_and_then_none(rig, route, hardware):
    """At 50 microseconds a row, a batch of 50 ms has 1,000 rows, and the CPU is quicker."""
    conn = rig.connect(route, hardware, batch_rows=2500, debug_fault="slow_kernels")
    assert conn.value(checksum(where="id <= 5000")) == rig.admin.value(checksum(where="id <= 5000"))
    assert count_batches(conn) >= ROWS / 1000
    conn.set({"gpuforest.device": "auto"})
    assert devices_used(conn) == {"cpu"}

    # Other connections need not find that out for themselves.
    other = rig.connect(route, hardware, device="auto")
    assert all(devices_used(other) == {"cpu"} for _ in range(15))

    # One quick batch is enough to correct it.
    conn.set({"gpuforest.device": "gpu", "gpuforest.debug_fault": "none"})
    conn.execute("SELECT gpuforest_prewarm('m')")
    conn.set({"gpuforest.batch_rows": 8192})
    wait_until(lambda: count_batches(conn) < ROWS / 1000)
