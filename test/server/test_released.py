"""What earlier releases left behind still opens, and ALTER EXTENSION ... UPDATE leads from it."""

import gzip
import json

import pytest

from support import CHECKOUT
from support.corpus import assert_close
from support.database import Database, raises
from support.models import constant_model

RELEASES = sorted(path.parent for path in CHECKOUT.glob("test/released/*/install.sql.gz"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)

# Everything that an update script could forget.
DEFINITIONS = """
    SELECT pg_describe_object(classid, objid, 0), obj_description(objid, classid::regclass::name),
        pg_get_functiondef(p.oid), p.proacl::text, pg_get_viewdef(c.oid), c.relacl::text,
        c.reloptions, objid = ANY (extconfig),
        ARRAY(SELECT (attname, atttypid::regtype, attnotnull, attstorage, attcollation)::text
            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
        ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid ORDER BY 1)
    FROM pg_extension AS e
    JOIN pg_depend ON refclassid = e.tableoid AND refobjid = e.oid AND deptype = 'e'
    LEFT JOIN pg_proc AS p ON classid = p.tableoid AND objid = p.oid
    LEFT JOIN pg_class AS c ON classid = c.tableoid AND objid = c.oid
    WHERE extname = 'gpuforest' ORDER BY 1"""


def read(path):
    return gzip.decompress(path.read_bytes()).decode()


def version_of(conn):
    return conn.value("SELECT extversion FROM pg_extension WHERE extname = 'gpuforest'")


def assert_same_answers(conn):
    rows = conn.rows("""
        SELECT model, outputs, gpuforest_predict_all(model, features),
            margins = gpuforest_predict_margin(model, features)
            AND leaves = gpuforest_predict_leaves(model, features)
        FROM answers""")
    assert rows
    for model, then, now, same_bits in rows:
        assert same_bits, model
        # A link goes through exp(), whose last bit is up to the C library.
        assert_close(now, then, 1e-14, model)


def assert_same_labels_and_contributions(conn):
    assert conn.value("""
        SELECT bool_and(label = gpuforest_predict_class(model, features))
        FROM answers WHERE label IS NOT NULL""")
    rows = conn.rows("""
        SELECT model, ARRAY(SELECT unnest(contributions)),
            ARRAY(SELECT unnest(gpuforest_contributions(model, features)))
        FROM answers WHERE contributions IS NOT NULL""")
    assert rows
    for model, then, now in rows:
        assert now == pytest.approx(then, rel=1e-9, abs=1e-9), model


def assert_same_problems(conn):
    """Their wording may change."""
    rows = conn.rows("SELECT model, problems, gpuforest_check(model, features) FROM odd_rows")
    assert rows
    for model, *both in rows:
        then, now = ([(p["feature"], p["scored"]) for p in problems or []] for problems in both)
        assert now == then, model


def assert_job_and_grant_work(conn):
    conn.execute("CALL gpuforest_run_job('policy_scores')")
    assert conn.rows("""
        SELECT count(*), bool_and(score = gpuforest_predict('pipeline-sparse', p))
        FROM policies p JOIN policy_scores USING (id)""") == [(120, True)]
    with conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL ROLE pg_signal_backend")
        assert conn.value("SELECT gpuforest_resolve('pipeline-sparse')") == "pipeline-sparse@1"


@each_release
def test_its_dump_restores_and_gives_the_same_answers(server, release):
    with Database.create(extension=False) as db:
        db.psql(read(release / "dump.sql.gz"))
        conn = db.connect()
        if release.name != "0.1.0":
            assert_same_labels_and_contributions(conn)
            assert_same_problems(conn)
            assert_job_and_grant_work(conn)
            assert conn.value("SELECT count(*) FROM gpuforest_job_runs") == 2
        conn.execute("GRANT SELECT ON answers TO pg_monitor; SET ROLE pg_monitor")
        assert_same_answers(conn)


@each_release
def test_updating_from_it_equals_a_fresh_install(conn, add_script, release):
    add_script(f"released-{release.name}", read(release / "install.sql.gz"))
    add_script(f"released-{release.name}--{release.name}", "")
    with Database.create(extension=False) as db:
        db.psql(f"CREATE EXTENSION gpuforest VERSION 'released-{release.name}'")
        db.psql(read(release / "dump.sql.gz"))
        updated = db.connect()
        has_job = release.name != "0.1.0"
        if has_job:
            updated.execute("CALL gpuforest_run_job('policy_scores')")
            updated.execute("UPDATE policies SET claims = claims + 3 WHERE id BETWEEN 20 AND 26")
        updated.execute("ALTER EXTENSION gpuforest UPDATE")
        assert_same_answers(updated)
        if has_job:
            assert_job_and_grant_work(updated)
            last_run = "SELECT full_pass, rows_read FROM gpuforest_job_runs ORDER BY run DESC"
            assert updated.rows(last_run)[0] == (False, 7)

        conn.execute("GRANT SELECT ON gpuforest_models TO pg_monitor")
        assert version_of(updated) == version_of(conn)
        assert updated.rows(DEFINITIONS) == conn.rows(DEFINITIONS), (
            f"write an update script or, if {release.name} is not released yet, run make freeze"
        )


def test_an_update_may_rewrite_the_tables_under_a_live_session(db, conn, add_script):
    add_script(
        f"{version_of(conn)}--next",
        "ALTER TABLE gpuforest_stored_versions ADD added float8 DEFAULT random()",
    )
    score = "SELECT gpuforest_predict('m', ARRAY[0])"
    conn.load("m", constant_model(1))
    assert conn.value(score) == 1
    db.psql("ALTER EXTENSION gpuforest UPDATE TO next")

    assert version_of(conn) == "next"
    assert conn.value(score) == 1
    conn.load("m", constant_model(2))
    assert conn.value(score) == 2


def test_every_file_names_the_same_version(conn):
    version = version_of(conn)
    meta = json.loads((CHECKOUT / "META.json").read_text())
    assert meta["version"] == meta["provides"]["gpuforest"]["version"] == version
    assert f"\n## {version}\n" in (CHECKOUT / "CHANGELOG.md").read_text()


def test_the_library_serves_a_database_that_is_not_updated_yet(server, add_script):
    add_script("released-0.1.0", read(CHECKOUT / "test/released/0.1.0/install.sql.gz"))
    with Database.create(extension=False) as db:
        conn = db.connect()
        conn.execute("CREATE EXTENSION gpuforest VERSION 'released-0.1.0'")
        conn.execute("CREATE SCHEMA gpuforest_internal")
        conn.load("m", constant_model(1))
        assert conn.value("SELECT gpuforest_predict('m', ARRAY[0])") == 1
        conn.execute("SET ROLE pg_monitor")
        with raises("42501", match="can allow it: GRANT SELECT"):
            conn.execute("SELECT gpuforest_predict('m', ARRAY[0])")
        conn.execute("RESET ROLE; SELECT gpuforest_drop('m')")
