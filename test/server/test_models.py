"""Managing models from several connections, in other encodings and in other schemas."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.database import Database, raises, wait_until
from support.models import constant_model, random_model

VERSIONS = "SELECT version, active FROM gpuforest_models ORDER BY version"


def once_blocked(db, work, release):
    """Runs work(conn) until it waits for a lock, then release(), and returns what work gives."""
    conn, watcher = db.connect(), db.connect()
    blockers = "SELECT pg_blocking_pids(%s)"
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work, conn)
        try:
            wait_until(lambda: result.done() or watcher.value(blockers, [conn.info.backend_pid]))
            assert not result.done(), result.result()
        finally:
            release()
        return result.result()


def test_concurrent_loads_get_different_versions(db):
    connections = [db.connect() for _ in range(4)]
    start = threading.Barrier(len(connections))

    def load_five(conn):
        start.wait()
        return [conn.load("m", constant_model(1)) for _ in range(5)]

    with ThreadPoolExecutor(len(connections)) as pool:
        versions = [version for five in pool.map(load_five, connections) for version in five]
    assert sorted(versions) == list(range(1, 21))
    assert connections[0].rows(VERSIONS) == [(version, version == 20) for version in range(1, 21)]


@pytest.mark.parametrize(("ending", "version"), [("COMMIT", 2), ("ROLLBACK", 1)])
def test_a_load_waits_for_an_open_one(db, conn, ending, version):
    conn.execute("BEGIN")
    conn.load("m", constant_model(1))
    second = once_blocked(
        db, lambda c: c.load("m", constant_model(2)), lambda: conn.execute(ending)
    )
    assert second == version


def test_compatibility_is_checked_against_the_load_that_was_waited_for(db, conn):
    conn.execute("BEGIN")
    conn.load("m", constant_model(1, n_features=2))
    with raises("55000", match="from 2 to 3"):
        once_blocked(db, lambda c: c.load("m", constant_model(1, n_features=3)), conn.commit)


@pytest.mark.parametrize(
    ("first", "second", "sqlstate", "versions"),
    [
        ("drop('m', 1)", "activate('m', 1)", "42704", [(2, True)]),
        ("activate('m', 1)", "drop('m', 1)", "55006", [(1, True), (2, False)]),
        ("rollback('m')", "rollback('m')", "55000", [(1, True), (2, False)]),
        ("drop('m')", "rollback('m')", "42704", []),
    ],
)
def test_conflicting_changes_take_turns(db, conn, first, second, sqlstate, versions):
    conn.load("m", constant_model(1))
    conn.load("m", constant_model(2))
    conn.execute(f"BEGIN; SELECT gpuforest_{first}")
    with raises(sqlstate):
        once_blocked(db, lambda c: c.execute(f"SELECT gpuforest_{second}"), conn.commit)
    assert conn.rows(VERSIONS) == versions


def test_an_old_snapshot_reads_its_version_but_cannot_change_it(db, conn):
    conn.load("m", constant_model(1))
    conn.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    other = db.connect()
    other.execute("SELECT gpuforest_drop('m')")
    other.load("m", constant_model(2))

    assert conn.value("SELECT gpuforest_resolve('m')") == "m@1"
    assert conn.value("SELECT gpuforest_export('m')") == constant_model(1).encode()
    with raises("40001"):
        conn.execute("SELECT gpuforest_drop('m')")


def test_an_open_change_does_not_hold_up_readers(db, conn):
    conn.load("m", constant_model(1))
    conn.execute("BEGIN; SELECT gpuforest_drop('m')")
    reader = db.connect(options="-c lock_timeout=5s")
    assert reader.value("SELECT gpuforest_resolve('m')") == "m@1"


def test_a_load_can_be_cancelled(conn):
    model = json.loads(random_model(4, trees=1, depth=8))
    model["trees"] *= 500
    conn.execute("CREATE TEMP TABLE file (f text); ALTER TABLE file ALTER f SET STORAGE EXTERNAL")
    conn.execute("INSERT INTO file VALUES (%s)", [json.dumps(model)])
    conn.set({"statement_timeout": "20ms"})
    with raises("57014", match="statement timeout"):
        conn.execute("SELECT gpuforest_load('m', f) FROM file")
    conn.execute("RESET statement_timeout")
    assert conn.load("m", constant_model(1)) == 1


def test_the_extension_can_be_replaced_under_a_live_session(db, conn):
    conn.load("m", constant_model(1))
    assert conn.value("SELECT gpuforest_resolve('m')") == "m@1"
    db.psql('DROP EXTENSION gpuforest; CREATE SCHEMA "M\'L ""1"" @%s"')
    db.psql('CREATE EXTENSION gpuforest SCHEMA "M\'L ""1"" @%s"')
    conn.set({"search_path": '"M\'L ""1"" @%s"'})

    with raises("42704"):
        conn.value("SELECT gpuforest_resolve('m')")
    assert conn.load("m", constant_model(2)) == 1
    assert conn.value("SELECT gpuforest_export('m')") == constant_model(2).encode()


@pytest.mark.parametrize(
    "maintenance",
    [
        "VACUUM FULL gpuforest_stored_versions, gpuforest_stored_forests",
        "REINDEX TABLE CONCURRENTLY gpuforest_stored_versions",
        "ALTER SCHEMA public RENAME TO other; ALTER SCHEMA other RENAME TO public",
    ],
)
def test_lookups_follow_maintenance(db, conn, maintenance):
    conn.load("m", constant_model(1))
    assert conn.value("SELECT gpuforest_resolve('m')") == "m@1"
    db.psql(maintenance)
    assert conn.load("m", constant_model(2)) == 2
    assert conn.value("SELECT gpuforest_resolve('m')") == "m@2"


def test_a_missing_chunk_is_reported(conn):
    conn.load("m", constant_model(1).ljust(3_000_000))
    conn.execute("DELETE FROM gpuforest_stored_files WHERE chunk = 1")
    with raises("XX001", match='part of model "m@1" is missing'):
        conn.execute("SELECT gpuforest_export('m')")


@pytest.mark.parametrize("column", ["stored_size", "head_size", "file_size"])
def test_a_negative_size_is_reported_and_can_be_mended(conn, column):
    conn.load("m", random_model(1, trees=100, depth=6))
    conn.execute(f"UPDATE gpuforest_stored_versions SET {column} = -1")
    for call in "export('m')", "predict('m', ARRAY[i])":
        with raises("XX001", match='version 1 of model "m" is corrupt'):
            conn.execute(f"SELECT gpuforest_{call} FROM generate_series(1, 100) i")
    conn.load("m", constant_model(2), force=True)
    conn.execute("SELECT gpuforest_drop('m', 1)")
    assert conn.value("SELECT gpuforest_predict('m', ARRAY[1])") == 2


def test_a_cut_digest_is_reported_and_can_be_mended(conn):
    conn.load("m", constant_model(1))
    conn.execute("UPDATE gpuforest_stored_versions SET digest = substr(digest, 2)")
    with raises("XX001", match="digest"):
        conn.execute("SELECT gpuforest_predict('m', ARRAY[i]) FROM generate_series(1, 100) i")
    conn.load("m", constant_model(2), force=True)
    conn.execute("SELECT gpuforest_drop('m', 1)")
    assert conn.value("SELECT gpuforest_predict('m', ARRAY[1])") == 2


@pytest.mark.parametrize(("encoding", "shown"), [("LATIN1", "??"), ("SQL_ASCII", "金額")])
def test_text_in_a_database_that_is_not_utf8(server, encoding, shown):
    def model(*names):
        keys = json.loads(constant_model(0.5, 2, feature_names=names, task="binary"))
        return json.dumps(keys, ensure_ascii=False)

    with Database.create(f"ENCODING {encoding} LOCALE 'C'") as db:
        conn = db.connect()
        conn.load("é", model("größe", "año"), class_labels=["não", "sí"])
        conn.load("foreign", model("größe", "金額").encode())

        names = "SELECT feature_names, class_labels FROM gpuforest_models ORDER BY loaded_at"
        assert conn.rows(names) == [
            (["größe", "año"], ["não", "sí"]),
            (["größe", shown], ["0", "1"]),
        ]
        assert conn.value("SELECT gpuforest_export('é')") == model("größe", "año").encode()
        with raises("55000", match='from "größe" to "año"'):
            conn.load("é", model("año", "größe"))


def test_a_rollback_never_returns_to_the_active_version(conn):
    for value in 1, 2, 3:
        conn.load("back", constant_model(value))
    conn.execute("SELECT gpuforest_activate('back', 2); SELECT gpuforest_drop('back', 3)")
    assert conn.value("SELECT gpuforest_rollback('back')") == 1
