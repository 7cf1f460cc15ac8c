"""Models come back whole from dumps, crashes and pg_upgrade, and score on a hot standby."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from support.cluster import Cluster
from support.database import Database, program, raises, run
from support.models import constant_model, random_model

# The limits in docs/operations.md.
MAX_FILE_BYTES = 1_000_000_000
MAX_TREES = 1_000_000
MAX_NODES = 50_000_000

SCORES = """
    SELECT name, version, sum(gpuforest_predict(name || '@' || version, txns.features) ORDER BY id)
    FROM gpuforest_models, txns GROUP BY name, version ORDER BY name, version"""
GRANTS = """
    SELECT relname, grantee::regrole::text, privilege_type FROM pg_class, aclexplode(relacl)
    WHERE relname LIKE 'gpuforest%' AND grantee <> relowner ORDER BY 1, 2, 3"""
STATE = [
    "SELECT *, gpuforest_export(name || '@' || version) FROM gpuforest_models ORDER BY 1, 2",
    "SELECT * FROM gpuforest_activations",
    GRANTS,
    "SELECT name, role::text FROM gpuforest_grants",
    "SELECT * FROM scored ORDER BY id",
    "SELECT * FROM gpuforest_jobs",
    SCORES,
]


def populate(conn):
    """Gives a database some history, grants, a job, files of several chunks and a view."""
    conn.load("m", random_model(3, trees=20, depth=6).ljust(2_500_000), comment="it's\n\tfirst")
    conn.load("m", random_model(3, seed=1), missing=-999.0)
    conn.load("m", random_model(3, seed=2), activate=False, feature_names=["a", "b\\", "größe"])
    conn.load("dropped", constant_model(1))
    conn.execute("""
        SELECT gpuforest_grant('m', 'pg_signal_backend'), gpuforest_grant('dropped', 'pg_monitor');
        SELECT gpuforest_drop('dropped');
        GRANT SELECT ON gpuforest_models TO pg_monitor;
        CREATE TABLE txns AS
            SELECT id, ARRAY[random(), random(), NULL]::real[] AS features
            FROM generate_series(1, 200) AS id;
        CREATE MATERIALIZED VIEW scored AS SELECT id, gpuforest_predict('m', features) FROM txns;
        SELECT gpuforest_create_job('kept', 'm', 'txns', 'id', 'features', track_changes => true)
    """)
    conn.execute("CALL gpuforest_run_job('kept')")
    return state(conn)


def state(conn):
    return [conn.rows(query) for query in STATE]


def assert_whole(conn, before):
    assert state(conn) == before
    assert conn.value("SELECT gpuforest_rollback('m')") == 1
    assert conn.load("dropped", constant_model(1)) == 2
    conn.execute("CALL gpuforest_run_job('kept')")
    assert conn.rows("SELECT model, count(score) FROM kept GROUP BY model") == [("m@1", 200)]
    conn.execute("SET ROLE pg_signal_backend")
    assert conn.value("SELECT gpuforest_resolve('m')") == "m@1"


def restore_plain(source, target, path):
    run([program("pg_dump"), "-f", path, source.dsn])
    target.psql(f"\\i {path}")


def restore_custom(source, target, path):
    run([program("pg_dump"), "-Fc", "-Z1", "-f", path, source.dsn])
    run([program("pg_restore"), "--single-transaction", "-d", target.dsn, path])


def restore_in_parallel(source, target, path):
    run([program("pg_dump"), "-Fd", "-j4", "-Z1", "-f", path, source.dsn])
    run([program("pg_restore"), "--exit-on-error", "-j4", "-d", target.dsn, path])


def restore_over_an_older_copy(source, target, path):
    target.psql(f"CREATE EXTENSION gpuforest; SELECT gpuforest_load('m', '{constant_model(9)}')")
    run([program("pg_dump"), "-Fc", "-f", path, source.dsn])
    run([program("pg_restore"), "--clean", "--if-exists", "-1", "-d", target.dsn, path])


@pytest.mark.parametrize(
    "restore", [restore_plain, restore_custom, restore_in_parallel, restore_over_an_older_copy]
)
def test_dump_and_restore(db, conn, restore, tmp_path):
    before = populate(conn)
    with Database.create(extension=False) as target:
        restore(db, target, tmp_path / "dump")
        assert_whole(target.connect(), before)


def test_a_crash_keeps_what_was_committed_and_nothing_else(new_cluster):
    cluster = new_cluster()
    conn = cluster.connect()
    before = populate(conn)
    conn.execute("BEGIN")
    conn.load("m", random_model(3, seed=3))
    cluster.connect().execute("SELECT pg_switch_wal()")
    cluster.crash()
    assert_whole(cluster.connect(), before)


def test_a_hot_standby_scores_and_follows_changes(new_cluster):
    cluster = new_cluster()
    primary, standby = cluster.connect(), cluster.standby().connect()
    before = populate(primary)
    cluster.wait_for_standbys()
    assert state(standby) == before
    with raises("25006"):
        standby.load("m", constant_model(1, 3))

    primary.load("m", constant_model(7, 3))
    cluster.wait_for_standbys()
    assert standby.column("SELECT DISTINCT gpuforest_predict('m', features) FROM txns") == [7]

    standby.execute("SET ROLE pg_monitor")
    score = "SELECT gpuforest_predict('m', ARRAY[1, 2, 3])"
    assert standby.value(score) == 7
    primary.execute("REVOKE SELECT ON gpuforest_models FROM pg_monitor")
    cluster.wait_for_standbys()
    with raises("42501"):
        standby.execute(score)


def upgrade(old_bindir, new_cluster):
    class OldCluster(Cluster):
        def run(self, name, *arguments):
            return super().run(str(Path(old_bindir) / name), *arguments)

    # Both get checksums, whose default differs between versions.
    with OldCluster(initdb=["-k"]) as old:
        before = populate(old.connect())
        old.stop()
        new = new_cluster(initdb=["-k"])
        new.db.psql("DROP EXTENSION gpuforest")
        new.stop()
        try:
            new.run("pg_upgrade", "--no-sync", "-b", old_bindir, "-d", old.data, "-D", new.data)
        finally:
            # pg_upgrade only names its logs, and they go with the cluster.
            for log in new.data.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
                print(*(line for line in log.read_text().splitlines() if "ERROR" in line))
    new.start()
    assert_whole(new.connect(), before)


def test_pg_upgrade_within_a_major_version(new_cluster):
    upgrade(Path(program("postgres")).parent, new_cluster)


@pytest.mark.skipif("GPUFOREST_OLD_BINDIR" not in os.environ, reason="run make test-upgrade")
def test_pg_upgrade_from_an_older_major_version(new_cluster):
    upgrade(os.environ["GPUFOREST_OLD_BINDIR"], new_cluster)


def chain(n_nodes):
    """A tree in as few bytes as may be, all of whose leaves give 1."""
    splits = range(n_nodes // 2)
    arrays = {
        "left_child": [child for i in splits for child in (2 * i + 1, -1)] + [-1],
        "right_child": [child for i in splits for child in (2 * i + 2, -1)] + [-1],
        "feature": [0] * n_nodes,
        "threshold": [0] * n_nodes,
        "leaf_value": [1] * n_nodes,
    }
    return json.dumps(arrays, separators=(",", ":")).encode()


def write_largest_model(path):
    """Returns its SHA-256."""
    average = MAX_NODES // MAX_TREES
    trees = b",".join([chain(average - 1), chain(average + 1)] * (MAX_TREES // 2))
    file = (b'{"format": "gpuforest", "trees": [' + trees + b"]}").ljust(MAX_FILE_BYTES)
    path.write_bytes(file)
    path.chmod(0o644)
    return hashlib.sha256(file).digest()


@pytest.mark.skipif(
    "GPUFOREST_SLOW" not in os.environ, reason="takes minutes and 8 GB; set GPUFOREST_SLOW=1"
)
def test_the_largest_model_dumps_and_restores(new_cluster, tmp_path):
    cluster = new_cluster()
    path = cluster.data / "largest.json"
    digest = write_largest_model(path)
    with cluster.connect() as conn:
        conn.execute("SELECT gpuforest_load('m', pg_read_binary_file('largest.json'))")
        with path.open("ab") as file:
            file.write(b" ")
        with raises("54000", match="too large"):
            conn.execute("SELECT gpuforest_load('m', pg_read_binary_file('largest.json'))")

    target = cluster.create_database(extension=False)
    restore_in_parallel(cluster.db, target, tmp_path / "dump")
    conn = target.connect()
    described = conn.rows("SELECT size, trees, nodes FROM gpuforest_models")
    assert described == [(MAX_FILE_BYTES, MAX_TREES, MAX_NODES)]
    (exported,) = conn.execute("SELECT gpuforest_export('m')", binary=True).fetchone()
    assert hashlib.sha256(exported).digest() == digest
    assert conn.value("SELECT gpuforest_predict('m', ARRAY[1])") == MAX_TREES
