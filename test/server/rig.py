"""A server of its own for the tests of devices, which kill its GPU worker and read its log."""

import concurrent.futures
import contextlib
import re

import pytest

from support.cluster import Cluster
from support.database import wait_until
from support.models import random_model

ROWS = 20000
TABLE = f"""
    CREATE TABLE t AS
    SELECT id, ARRAY(SELECT random()::real FROM generate_series(1, 8) WHERE id > 0) AS features
    FROM generate_series(1, {ROWS}) AS id;
    ALTER TABLE t ADD PRIMARY KEY (id);
    ANALYZE t;
"""
ROUTES = {"own": "gpu", "worker": "gpu worker"}
PARALLEL = {
    "max_parallel_workers_per_gather": 3,
    "min_parallel_table_scan_size": 0,
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
}
WORKERS = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'gpuforest worker'"

# Most tests are about the routes, which the stand-in exercises as well as a GPU, and more cheaply.
on_both_routes = pytest.mark.parametrize("route", ROUTES)
on_a_real_gpu_too = pytest.mark.parametrize("hardware", ["stand-in", "gpu"])


def checksum(model="m", where="true"):
    """A query whose result changes with any bit of any row's score."""
    score = f"gpuforest_predict('{model}', features)"
    return f"SELECT sum(hashfloat8({score})::bigint * id) FROM t WHERE {where}"


def devices_used(conn, query=None):
    """The devices that EXPLAIN ANALYZE names."""
    plan = conn.plan(query or checksum(), "ANALYZE, COSTS OFF, TIMING OFF")
    return set(re.findall("gpu worker|gpu|cpu", " ".join(re.findall("Device: (.*)", plan))))


class Rig:
    """Has the table `t` and the model `m`, whose checksum on the CPU is `expected`."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.admin = cluster.connect("cpu")
        self.admin.execute(TABLE)
        self.admin.load("m", random_model(8, trees=100, depth=6))
        self.expected = self.admin.value(checksum())
        self.has_gpu = self.admin.value("SELECT count(name) > 0 FROM gpuforest_devices")
        self.threads = concurrent.futures.ThreadPoolExecutor(32)
        self._connections = []
        self._log_start = 0

    def connect(self, route="own", hardware="stand-in", device="gpu", **settings):
        """`settings` are gpuforest's, without the prefix."""
        if hardware == "gpu" and not self.has_gpu:
            pytest.skip("no GPU")
        settings = {
            "device": device,
            "debug_stand_in": hardware == "stand-in",
            "max_gpu_backends": 4 if route == "own" else 0,
            **settings,
        }
        conn = self.cluster.connect()
        conn.set({f"gpuforest.{name}": value for name, value in settings.items()})
        self._connections.append(conn)
        return conn

    def start(self, conn, query=None):
        """Runs a query in the background, and returns its future once it waits for a GPU."""
        waiting = "SELECT wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = %s"
        pid = conn.info.backend_pid
        future = self.threads.submit(conn.value, query or checksum())
        wait_until(lambda: future.done() or self.admin.value(waiting, [pid]))
        return future

    @contextlib.contextmanager
    def configured(self, name, value):
        """Changes the server's configuration for a while."""
        self.admin.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        try:
            self.admin.execute("SELECT pg_reload_conf()")
            yield
        finally:
            self.admin.execute(f"ALTER SYSTEM RESET {name}")
            self.admin.execute("SELECT pg_reload_conf()")

    def workers(self):
        return self.admin.column(WORKERS)

    def terminate(self, *pids):
        """Returns once the processes have gone."""
        alive = "FROM pg_stat_activity WHERE pid = ANY (%s::int[])"
        self.admin.execute(f"SELECT pg_terminate_backend(pid) {alive}", [list(pids)])
        wait_until(lambda: not self.admin.rows(f"SELECT {alive}", [list(pids)]))

    def log(self):
        """What the server has logged during this test."""
        return self.cluster.log()[self._log_start :]

    def fallbacks(self):
        return re.findall("gpuforest is scoring on the CPU: (.*)", self.log())

    @contextlib.contextmanager
    def one_test(self):
        """Ends the test's connections and workers, none of which may have crashed."""
        self._log_start = len(self.cluster.log())
        yield self
        pids = [conn.info.backend_pid for conn in self._connections if not conn.closed]
        self.terminate(*pids, *self.workers())
        while self._connections:
            self._connections.pop().close()
        assert not re.findall(
            ".*(?:terminated by signal|reinitializing|leak|not closed).*", self.log()
        )


@contextlib.contextmanager
def new_rig(**settings):
    with Cluster({"max_parallel_workers_per_gather": 0, "jit": "off", **settings}) as cluster:
        yield Rig(cluster)
