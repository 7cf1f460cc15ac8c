"""The cache of models: what it keeps, what it lets go, and who may look."""

import functools
import itertools
import re

import pytest

from rig import checksum, on_a_real_gpu_too, on_both_routes
from support.database import raises, run, wait_until
from support.memory import private_kilobytes
from support.models import constant_model, random_model

HOLDERS = {"own": "backend", "worker": "worker"}
ROW = "array_fill(0.5, ARRAY[8])"
LEVEL_MEGABYTES = 4
LEAST_CONTEXT_MEGABYTES = 32


def cached(conn, holder="backend"):
    query = "SELECT name FROM gpuforest_cache WHERE held_by = %s ORDER BY name"
    return conn.column(query, [holder])


def score(conn, name):
    return conn.value(f"SELECT gpuforest_predict(%s, {ROW})", [name])


@on_both_routes
def test_a_stale_model_is_never_served(rig, route):
    conn = rig.connect(route)
    conn.execute("PREPARE mean AS SELECT avg(gpuforest_predict('c', features)) FROM t")
    for value in 1, 2:
        version = rig.admin.load("c", constant_model(value, 8))
        assert conn.value("EXECUTE mean") == value
    with conn.transaction(force_rollback=True):
        conn.load("c", constant_model(3, 8))
        assert conn.value("EXECUTE mean") == 3
    assert conn.value("EXECUTE mean") == 2

    # The version number that was rolled back now means another forest.
    assert rig.admin.load("c", constant_model(4, 8)) == version + 1
    assert conn.value("EXECUTE mean") == 4
    rig.admin.execute("SELECT gpuforest_drop('c')")
    with raises("42704"):
        conn.value("EXECUTE mean")


def test_the_least_recently_used_model_goes_first(rig):
    conn = rig.connect()
    with conn.transaction(force_rollback=True):
        for seed, name in enumerate("abcd"):
            conn.load(name, random_model(8, trees=50, depth=6, seed=seed))
        score(conn, "a")
        host, gpu = conn.rows("SELECT host_bytes, gpu_bytes FROM gpuforest_cache")[0]
        assert host > 0 and gpu > 0
        conn.set({"gpuforest.cache_size": int(3.5 * (host + gpu) / 1024)})
        for name in "bcad":
            score(conn, name)
        assert cached(conn) == ["a", "c", "d"]
        conn.set({"gpuforest.cache_size": int(1.5 * (host + gpu) / 1024)})
        assert cached(conn) == ["d"]


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_a_model_larger_than_the_cache_scores_and_goes(rig, device):
    conn = rig.connect(device=device, cache_size="200kB")
    with conn.transaction(force_rollback=True):
        conn.load("small", constant_model(1, 8))
        score(conn, "small")
        assert conn.value(checksum()) == rig.expected
        assert cached(conn) == ["small"]


def test_the_worker_obeys_the_servers_cache_size(rig):
    conn = rig.connect("worker", batch_rows=1000)
    assert conn.value(checksum()) == rig.expected
    assert cached(conn, "worker") == ["m"]
    with rig.configured("gpuforest.cache_size", 0):
        wait_until(lambda: cached(conn, "worker") == [])
        assert conn.value(checksum()) == rig.expected


def test_the_worker_keeps_a_batchs_models_while_the_last_is_slow_to_arrive(rig):
    """If each were evicted during the other's upload, the batch would never run."""
    conn, bystander, locker = (rig.connect("worker") for _ in range(3))
    names = ["first", "second", "idle"]
    for value, name in enumerate(names, 1):
        rig.admin.load(name, constant_model(value, 8))
    both = """SELECT avg(gpuforest_predict('first', features)
                         + gpuforest_predict('second', features)) FROM t"""
    score(conn, "first")
    score(bystander, "idle")
    conn.plan(both)
    locker.execute("BEGIN; LOCK gpuforest_stored_forests")
    running = rig.threads.submit(conn.value, both)
    wait_until(lambda: rig.admin.rows("SELECT FROM pg_locks WHERE NOT granted"))
    score(bystander, "idle")
    with rig.configured("gpuforest.cache_size", 0):
        wait_until(lambda: "idle" not in cached(bystander, "worker"))
        assert cached(bystander, "worker") == ["first"]
        locker.rollback()
        assert running.result() == 3
        wait_until(lambda: cached(bystander, "worker") == [])
    rig.admin.execute("SELECT gpuforest_drop(name) FROM unnest(%s::text[]) name", [names])


def test_prewarm_and_reset(rig):
    conn = rig.connect(device="auto")
    conn.set({"max_parallel_workers_per_gather": 2})
    assert conn.value("SELECT gpuforest_prewarm('m')") == "gpu"
    on_gpu = "SELECT name, held_by FROM gpuforest_cache WHERE gpu_bytes > 0 ORDER BY 2"
    assert conn.rows(on_gpu) == [("m", "backend"), ("m", "worker")]
    conn.execute("SELECT gpuforest_cache_reset()")
    assert conn.rows("SELECT FROM gpuforest_cache") == []
    with raises("42704"):
        conn.execute("SELECT gpuforest_prewarm('absent')")


@on_both_routes
def test_a_reset_spares_models_in_use(rig, route):
    conn = rig.connect(route, batch_rows=100)
    scores = "SELECT gpuforest_predict('m', features) FROM t LIMIT 5000"
    with conn.transaction():
        conn.execute(f"DECLARE c NO SCROLL CURSOR FOR {scores}")
        rows = conn.rows("FETCH 1000 FROM c")
        conn.execute("SELECT gpuforest_cache_reset()")
        assert rows + conn.rows("FETCH ALL FROM c") == rig.admin.rows(scores)
    assert cached(conn) == []


def test_the_view_shows_only_models_that_the_role_may_use(rig):
    conn = rig.connect("worker")
    with rig.cluster.create_database() as elsewhere:
        stranger = elsewhere.connect("stand-in")
        stranger.set({"gpuforest.max_gpu_backends": 0})
        stranger.load("secret", constant_model(1, 8))
        score(stranger, "secret")
    score(conn, "m")
    assert cached(conn, "worker") == ["m", None]

    with conn.transaction(force_rollback=True):
        conn.execute("CREATE ROLE analyst; SET ROLE analyst")
        assert conn.rows("SELECT FROM gpuforest_cache") == []
        assert conn.rows("SELECT FROM gpuforest_list_cache('{}')") == []
        with raises("42501"), conn.transaction():
            conn.execute("SELECT gpuforest_prewarm('m')")
        conn.execute("SELECT gpuforest_cache_reset()")
        conn.execute("RESET ROLE; GRANT SELECT ON gpuforest_models TO analyst; SET ROLE analyst")
        assert cached(conn, "worker") == ["m"]


@on_both_routes
@pytest.mark.parametrize("part", ["head", "trees"])
def test_a_damaged_forest_is_refused_and_not_remembered(rig, route, part):
    """The head is damaged so that it still decodes, and is mended before the trees are read."""
    conn = rig.connect(route)
    forests = "UPDATE gpuforest_stored_forests SET data = {} WHERE name = 'd'"
    with conn.transaction(force_rollback=True):
        conn.load("d", constant_model(5, 2, feature_names=["width", "height"]))
        with conn.transaction(force_rollback=True):
            if part == "head":
                conn.execute(
                    forests.format("overlay(data PLACING 'W' FROM position('width' IN data))")
                )
                conn.execute("EXPLAIN SELECT gpuforest_predict('d', ARRAY[id, id]) FROM t")
            else:
                conn.execute(forests.format("set_bit(data, 8 * length(data) - 1, 1)"))
                with raises("XX001", "digest"), conn.transaction():
                    conn.execute("SELECT gpuforest_predict('d', ARRAY[1, 2])")
        if part == "head":
            with raises("XX001", "digest"), conn.transaction():
                conn.execute("SELECT gpuforest_predict('d', ARRAY[1, 2])")
        assert conn.value("SELECT gpuforest_predict('d', ARRAY[1, 2])") == 5


def nvidia_smi(query):
    return run(["nvidia-smi", query, "--format=csv,noheader,nounits"])


def process_megabytes(pid):
    """0 where nvidia-smi cannot tell processes apart, as in most containers and VMs."""
    listed = nvidia_smi("--query-compute-apps=pid,used_memory")
    return sum(map(int, re.findall(rf"^{pid}, (\d+)$", listed, re.MULTILINE)))


def device_megabytes():
    """Of all the GPUs, which nvidia-smi may number otherwise than CUDA does."""
    return sum(map(int, re.findall(r"^\d+$", nvidia_smi("--query-gpu=memory.used"), re.MULTILINE)))


class Churn:
    """Loads, scores and drops one new model after another."""

    def __init__(self, conn, trees):
        self.conn = conn
        self.model = random_model(8, trees=trees, depth=6, base_score=0.125)
        self.numbers = itertools.count()

    def run(self, rounds):
        for number in itertools.islice(self.numbers, rounds):
            model = self.model.replace('"base_score": 0.125', f'"base_score": {number}')
            self.conn.load("churn", model)
            self.conn.value(checksum("churn", "id <= 300"))
            self.conn.execute("SELECT gpuforest_drop('churn')")

    def warm_up(self, rig, route):
        """Returns the process that holds the models."""
        self.run(100)
        return self.conn.info.backend_pid if route == "own" else rig.workers()[0]


@on_both_routes
@on_a_real_gpu_too
def test_host_memory_is_level_over_500_models(rig, route, hardware):
    conn = rig.connect(route, hardware)
    churn = Churn(conn, trees=8)
    pid = churn.warm_up(rig, route)
    before = private_kilobytes(pid)
    churn.run(400)
    assert private_kilobytes(pid) - before < 4096
    assert 1 <= len(cached(conn, HOLDERS[route])) <= 3


@on_both_routes
def test_gpu_memory_is_level_over_500_models(rig, route):
    conn = rig.connect(route, "gpu")
    churn = Churn(conn, trees=64)
    pid = churn.warm_up(rig, route)
    sees_process = process_megabytes(pid) > 0
    used = functools.partial(process_megabytes, pid) if sees_process else device_megabytes
    assert used() > 0, "nvidia-smi reports no memory in use"
    model_bytes = conn.value("SELECT max(gpu_bytes) FROM gpuforest_cache")
    assert 400 * model_bytes > 2 * LEVEL_MEGABYTES * 2**20, "a leak would be too small to show"

    def stays_level():
        before = used()
        churn.run(400)
        after = used()
        print(f"{'process' if sees_process else 'device'}: {before} MB, then {after} MB")
        return abs(after - before) <= LEVEL_MEGABYTES

    # Other processes move the device's figure for a while, but a leak moves it every time.
    wait_until(stays_level, seconds=0 if sees_process else 180)

    # A figure that does not fall when the context goes was not measuring it.
    with_context = used()
    rig.terminate(pid)
    wait_until(lambda: used() <= with_context - LEAST_CONTEXT_MEGABYTES)
