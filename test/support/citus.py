"""A Citus cluster of a test's own: a coordinator and its workers, each on a private socket."""

import contextlib
from pathlib import Path

from support.cluster import Cluster
from support.database import program, run

SETTINGS = {
    "shared_preload_libraries": "citus",
    "citus.node_conninfo": "sslmode=disable",
    "citus.shard_count": 4,
    "wal_level": "logical",
}


def is_installed():
    shared = Path(run([program("pg_config"), "--sharedir"]).strip())
    return (shared / "extension/citus.control").exists()


class Citus:
    """`coordinator` and `workers` are Clusters, and `settings` are for all of them.

    The coordinator's database `postgres` has both extensions, and with `distribute` its models
    reach the workers.
    """

    def __init__(self, workers=2, settings=None, *, distribute=True):
        self._settings = SETTINGS | (settings or {})
        self.workers = []
        with contextlib.ExitStack() as self._nodes:
            self.coordinator = self._new_node()
            with self.connect() as conn:
                place = [self.coordinator.host, self.coordinator.port]
                conn.execute("SELECT citus_set_coordinator_host(%s, %s)", place)
                for _ in range(workers):
                    self.add_worker()
                conn.execute("CREATE EXTENSION gpuforest")
                if distribute:
                    conn.execute("SELECT gpuforest_distribute()")
            self._nodes = self._nodes.pop_all()

    def _new_node(self):
        node = self._nodes.enter_context(Cluster(self._settings))
        node.db.psql(f"""
            DROP EXTENSION gpuforest;
            CREATE EXTENSION citus;
            ALTER SYSTEM SET citus.local_hostname = '{node.host}';
            SELECT pg_reload_conf()""")
        return node

    def add_worker(self):
        worker = self._new_node()
        with self.connect() as conn:
            conn.execute("SELECT citus_add_node(%s, %s)", [worker.host, worker.port])
        self.workers.append(worker)
        return worker

    def connect(self, device=None, **options):
        """To the coordinator. Like any other setting, `device` does not reach the workers."""
        return self.coordinator.connect(device, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._nodes.close()


def create_table(conn):
    """The distributed table `t`, which everyone may read. Its column `x` has one feature."""
    conn.execute("CREATE TABLE t (id integer PRIMARY KEY, x float8[])")
    conn.execute("SELECT create_distributed_table('t', 'id')")
    conn.execute("INSERT INTO t SELECT id, ARRAY[id / 100.0] FROM generate_series(1, 100) AS id")
    conn.execute("GRANT SELECT ON t TO PUBLIC")


def scores(conn, model="m"):
    """The different scores that the rows of `t` get."""
    return set(conn.column("SELECT gpuforest_predict(%s, x) FROM t", [model]))
