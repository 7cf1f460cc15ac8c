"""A run brings the table of scores up to date, whatever the source's rows, keys and names."""

import re

import psycopg
import pytest
from psycopg import sql

from support.database import raises
from support.jobs import (
    BATCH_ROWS,
    RUN,
    add_loans,
    assert_up_to_date,
    create_job,
    create_loans,
    last_run,
    risk_model,
    run_job,
    stalling_at,
    start,
    wait_until_blocked,
)
from support.models import constant_model

tracked_or_not = pytest.mark.parametrize("track_changes", [False, True])


@pytest.fixture
def conn(cpu_conn):
    create_loans(cpu_conn)
    return cpu_conn


@tracked_or_not
def test_it_follows_rows_and_versions_and_writes_only_what_differs(conn, track_changes):
    create_job(conn, track_changes=track_changes)
    assert run_job(conn) == (20, 20, 0, 0)
    before = conn.rows("SELECT ctid, xmin, xmax FROM scores")
    assert run_job(conn) == (0 if track_changes else 20, 0, 0, 0)
    assert conn.rows("SELECT ctid, xmin, xmax FROM scores") == before

    conn.execute("""
        UPDATE loans SET amount = 900 WHERE id = 1;
        UPDATE loans SET amount = amount + 0.5 WHERE id = 2;
        UPDATE loans SET id = 0 WHERE id = 3;
        DELETE FROM loans WHERE id = 4;
        INSERT INTO loans VALUES (21, 1, 'north')""")
    assert run_job(conn) == (4 if track_changes else 20, 3, 2, 0)
    assert_up_to_date(conn)

    conn.load("risk", risk_model(1))
    assert run_job(conn) == (20, 20, 0, 0)
    assert_up_to_date(conn)
    conn.execute("SELECT gpuforest_rollback('risk')")
    assert run_job(conn) == (20, 20, 0, 0)
    assert_up_to_date(conn)


@tracked_or_not
def test_a_bad_row_gets_its_problem_until_it_is_mended(conn, track_changes):
    conn.execute("UPDATE loans SET region = 'west' WHERE id = 5")
    create_job(conn, reasons=2, track_changes=track_changes, **{"class": "default"})
    assert run_job(conn) == (20, 20, 0, 1)
    ((*results, problem),) = conn.rows(
        "SELECT score, class, reasons, problem FROM scores WHERE id = 5"
    )
    assert results == [None, None, None]
    assert "west" in problem and "region" in problem
    assert run_job(conn)[1] == 0

    conn.execute(
        "UPDATE loans SET region = CASE id WHEN 5 THEN 'north' ELSE 'east' END WHERE id < 6"
    )
    assert run_job(conn)[1:] == (5, 0, 4)
    assert conn.column("""
        SELECT id FROM scores JOIN loans AS l USING (id)
        WHERE CASE WHEN problem IS NULL THEN (score, class, reasons) = (
            gpuforest_probability('risk', l, 'default'), gpuforest_predict_class('risk', l),
            gpuforest_reasons('risk', l, 2, 'default')) END
        ORDER BY id""") == list(range(5, 21))


@pytest.mark.parametrize(
    ("kind", "good", "bad"), [("real[]", "{1}", "{1, 2}"), ("jsonb", '{"x": 1}', '{"y": 1}')]
)
def test_a_features_column(cpu_conn, kind, good, bad):
    cpu_conn.load("risk", constant_model(7, feature_names=["x"]))
    cpu_conn.execute(f"CREATE TABLE t (id integer, f {kind})")
    cpu_conn.execute("INSERT INTO t VALUES (1, %s), (2, %s), (3, NULL)", [bad, good])
    create_job(cpu_conn, "t", features="f")
    assert run_job(cpu_conn) == (3, 3, 0, 2)
    rows = cpu_conn.execute("SELECT * FROM scores ORDER BY id")
    assert [c.name for c in rows.description] == ["id", "score", "model", "problem", "scored_at"]
    assert [(row[1], bool(row[3])) for row in rows] == [(None, True), (7, False), (None, True)]


@tracked_or_not
def test_duplicate_and_null_keys(conn, track_changes):
    conn.execute(
        "ALTER TABLE loans DROP CONSTRAINT loans_pkey; ALTER TABLE loans ALTER id DROP NOT NULL"
    )
    create_job(conn, track_changes=track_changes)
    conn.execute("INSERT INTO loans VALUES (7, 1, 'north'), (NULL, 1, 'north')")
    assert run_job(conn) == (22, 20, 0, 3)
    assert conn.rows("SELECT id, problem FROM scores WHERE score IS NULL") == [
        (7, "2 rows have this key")
    ]
    assert 'job "scores" left out the rows whose key is NULL' in conn.notices

    conn.execute("DELETE FROM loans WHERE amount = 1")
    assert run_job(conn)[1:] == (1, 0, 0)
    assert_up_to_date(conn)


KEYS = {
    "text COLLATE und": "CASE mod(i, 2) WHEN 0 THEN 'a''' ELSE 'B\\' END || i",
    "uuid": "md5(i::text)::uuid",
    "float8": "1.0 / i",
    "timestamptz": "timestamptz '2026-01-01' + i * interval '1 day 1 microsecond'",
    "char(9)": "i",
    "integer[]": "ARRAY[mod(i, 7), i]",
    "pair": "(CASE WHEN i > 5 THEN mod(i, 7) END, i)::pair",
    "code": "i",
    "extra.citext": "CASE mod(i, 2) WHEN 0 THEN 'a' ELSE 'A' END || i",
}


@pytest.mark.parametrize("kind", KEYS)
def test_keys_of_any_sortable_type(cpu_conn, kind):
    conn = cpu_conn
    if "citext" in kind:
        if not conn.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'citext'"):
            pytest.skip("citext is not installed")
        conn.execute("CREATE SCHEMA IF NOT EXISTS extra; CREATE EXTENSION citext SCHEMA extra")
    if "COLLATE" in kind:
        if not conn.rows("SELECT 1 FROM pg_collation WHERE collname = 'und-x-icu'"):
            pytest.skip("the server has no ICU")
        conn.execute("CREATE COLLATION und (provider = icu, locale = 'und')")
    rows = BATCH_ROWS + 50
    conn.load("risk", risk_model())
    conn.execute(f"""
        CREATE TYPE pair AS (a integer, b integer);
        CREATE DOMAIN code AS numeric(8, 1) NOT NULL;
        CREATE TABLE loans (id {kind} PRIMARY KEY, amount float8, region text, i integer);
        INSERT INTO loans SELECT {KEYS[kind]}, i, 'north', i FROM generate_series(1, {rows}) AS i;
        SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -5""")
    create_job(conn, track_changes=True)
    conn.execute(RUN)
    conn.execute("UPDATE loans SET region = 'west' WHERE i < 4; DELETE FROM loans WHERE i = 9")
    conn.execute("RESET DateStyle; RESET extra_float_digits")
    assert last_run(conn) == (rows, rows, 0, 0)
    assert run_job(conn) == (3, 3, 1, 3)
    assert_up_to_date(conn)
    conn.execute("DROP EXTENSION IF EXISTS citext CASCADE")


def test_odd_names_stay_names(cpu_conn):
    name, column = 'a.b"; DROP TABLE t; --%s', "Key's $1 %I"
    table, key = sql.Identifier(name + "2"), sql.Identifier(column)
    cpu_conn.load("it's %s", constant_model(7, feature_names=["s"]))
    cpu_conn.execute(sql.SQL("CREATE TABLE {} ({} text, s real, o real)").format(table, key))
    cpu_conn.execute(
        "SELECT gpuforest_create_job(%s, %s, %s, %s, track_changes => true)",
        [name, "it's %s", table.as_string(cpu_conn), column],
    )
    for text in ["a", "'}\"\\, NULL"]:
        cpu_conn.execute(sql.SQL("INSERT INTO {} VALUES ({})").format(table, text))
        cpu_conn.execute("CALL gpuforest_run_job(%s)", [name])
        scores = sql.SQL("SELECT score FROM {} WHERE {} = {}").format(
            sql.Identifier(name), key, text
        )
        assert cpu_conn.value(scores) == 7


def test_a_view_and_an_extension_in_other_schemas(db):
    conn = db.connect()
    conn.execute("""
        DROP EXTENSION gpuforest; CREATE SCHEMA "M'L"; CREATE EXTENSION gpuforest SCHEMA "M'L";
        ALTER SCHEMA "M'L" RENAME TO "M L"; SET search_path = public, "M L" """)
    create_loans(conn)
    conn.execute("""
        CREATE FUNCTION top() RETURNS bigint LANGUAGE sql STABLE AS 'SELECT max(id) FROM loans';
        CREATE VIEW older AS SELECT * FROM loans WHERE id < top()""")
    create_job(conn, "older")
    assert run_job(conn) == (19, 19, 0, 0)
    conn.execute("DELETE FROM loans WHERE id = 20")
    assert run_job(conn) == (18, 0, 1, 0)


@tracked_or_not
def test_renames_and_a_wider_key(conn, track_changes):
    create_job(conn, track_changes=track_changes)
    run_job(conn)
    conn.execute("""
        ALTER TABLE loans RENAME TO credits; ALTER TABLE credits RENAME id TO number;
        ALTER TABLE scores RENAME TO results; ALTER TABLE credits ALTER number TYPE numeric;
        INSERT INTO credits VALUES (1e30, 1, 'north')""")
    assert run_job(conn)[1:] == (1, 0, 0)
    conn.execute("DELETE FROM credits WHERE number = 1")
    assert run_job(conn) == (0 if track_changes else 20, 0, 1, 0)
    assert_up_to_date(conn, "(SELECT number AS id, * FROM credits)", "results")
    assert conn.rows("SELECT name, source::text, key, scores::text FROM gpuforest_jobs") == [
        ("scores", "credits", "number", "results")
    ]


@pytest.mark.parametrize(
    "change",
    [
        "ALTER TABLE loans ALTER id TYPE uuid USING md5(id::text)::uuid",
        "DELETE FROM loans WHERE id > 20; ALTER TABLE loans ALTER id TYPE integer",
        "DELETE FROM loans WHERE id <> 10; ALTER TABLE loans ALTER id TYPE numeric(12, -1)",
    ],
    ids=["no cast", "out of range", "now equal"],
)
def test_a_key_whose_old_values_do_not_fit_its_new_type(conn, change):
    conn.execute("INSERT INTO loans VALUES (1e10, 1, 'north')")
    create_job(conn, track_changes=True)
    run_job(conn)
    conn.execute(change)
    run_job(conn)
    assert_up_to_date(conn)


def test_a_key_that_changes_its_type_during_a_run(device_db, conn):
    add_loans(conn, 21, BATCH_ROWS + 20)
    create_job(conn)
    with device_db.connect() as runner, device_db.connect() as owner:
        with stalling_at(device_db, 1):
            running = start(runner)
            wait_until_blocked(conn, runner)
            altering = start(owner, "ALTER TABLE loans ALTER id TYPE text")
            wait_until_blocked(conn, owner)
        assert altering.exception() is None
        assert isinstance(running.exception(), psycopg.errors.SerializationFailure)
    assert run_job(conn) == (BATCH_ROWS + 20, 20, 0, 0)


@pytest.mark.parametrize(
    ("drop", "sqlstate", "message"),
    [
        ("DROP TABLE loans; CREATE TABLE loans (id bigint)", "42P01", "source of job"),
        ("DROP TABLE scores", "42P01", "table of scores of job"),
        ("ALTER TABLE loans DROP id", "42703", "key column of job"),
        ("ALTER TABLE loans DROP amount", "42703", 'feature "amount"'),
        ("SELECT gpuforest_drop('risk')", "42704", 'model "risk" does not exist'),
    ],
)
def test_what_is_dropped_fails_the_run_and_no_write(conn, drop, sqlstate, message):
    conn.execute("ALTER TABLE loans ALTER id SET DEFAULT 99")
    create_job(conn, track_changes=True)
    run_job(conn)
    conn.execute(drop)
    conn.execute("INSERT INTO loans DEFAULT VALUES")
    with raises(sqlstate, match=message):
        conn.execute(RUN)
    outcome, error = last_run(conn, "outcome, error")
    assert outcome == "failed" and message in error

    conn.execute("SELECT gpuforest_drop_job('scores')")
    assert conn.rows("TABLE gpuforest_jobs") == conn.rows("TABLE pg_trigger") == []


def test_dropping_a_job_keeps_the_scores(conn):
    create_job(conn)
    run_job(conn)
    conn.execute("SELECT gpuforest_drop_job('scores')")
    assert_up_to_date(conn)
    with raises("42704", match='job "scores" does not exist'):
        conn.execute(RUN)


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "message"),
    [
        ("'j', 'absent', 'loans', 'id'", "42704", "does not exist"),
        ("'j', 'risk', 'loans', 'ID'", "42703", 'column "ID"'),
        ("'j', 'risk', 'loans', NULL", "22004", '"key"'),
        ("'j', 'risk', 'loans_pkey', 'id'", "42809", "cannot be the source"),
        ("'j', 'risk', 'v', 'id', track_changes => true", "42809", "cannot track changes"),
        ("'j', 'risk', 'v', 'score'", "42701", "cannot be called"),
        ("'j', 'risk', 'v', 'id'", "42703", 'feature "amount"'),
        ("'j', 'risk', 'loans', 'id', 'region'", "42804", "cannot be of type text"),
        ("'j', 'risk', 'loans', 'id', class => 'late'", "22023", "has no class"),
        ("'j', 'risk', 'loans', 'id', reasons => -1", "22023", "negative"),
        ("repeat('j', 64), 'risk', 'loans', 'id'", "22023", "1 to 63 bytes"),
        ("'v', 'risk', 'loans', 'id'", "42P07", "already exists"),
    ],
)
def test_mistakes_are_reported_on_creation(conn, arguments, sqlstate, message):
    conn.execute("CREATE VIEW v AS SELECT id, amount AS score FROM loans WHERE false")
    with raises(sqlstate, match=message):
        conn.execute(f"SELECT gpuforest_create_job({arguments})")


def test_a_run_needs_to_commit(conn):
    create_job(conn)
    with raises("2D000", match="autocommit"), conn.transaction():
        conn.execute(RUN)
    conn.execute(f"DO $$BEGIN {RUN}; {RUN}; END$$")
    assert conn.column("SELECT rows_written FROM gpuforest_job_runs") == [20, 0]


def test_a_canceled_run_keeps_its_batches_and_frees_the_job(device_db, conn):
    add_loans(conn, 21, BATCH_ROWS + 20)
    create_job(conn)
    with device_db.connect() as runner, stalling_at(device_db, BATCH_ROWS + 1):
        running = start(runner)
        wait_until_blocked(conn, runner)
        assert last_run(conn, "outcome, rows_written, finished_at") == ("running", BATCH_ROWS, None)
        runner.cancel()
        assert isinstance(running.exception(), psycopg.errors.QueryCanceled)
        assert last_run(conn, "outcome") == ("interrupted",)
        assert (
            runner.rows("SELECT FROM pg_locks WHERE locktype = 'object' AND pid = pg_backend_pid()")
            == []
        )
    assert run_job(conn) == (BATCH_ROWS + 20, 20, 0, 0)


def test_a_run_keeps_its_version_and_a_second_waits_for_it(device_db, conn):
    rows = 2 * BATCH_ROWS + 20
    add_loans(conn, 21, rows)
    create_job(conn)
    with device_db.connect() as first, device_db.connect() as second:
        with stalling_at(device_db, 1):
            runs = [start(first)]
            wait_until_blocked(conn, first)
            conn.load("risk", risk_model(1))
            second.execute("SET default_transaction_isolation = serializable")
            runs.append(start(second))
            wait_until_blocked(conn, second)
        assert [run.exception() for run in runs] == [None, None]
    history = conn.rows("SELECT model, rows_written FROM gpuforest_job_runs")
    assert history == [("risk@1", rows), ("risk@2", rows)]
    assert_up_to_date(conn)


def test_a_source_large_enough_to_be_sampled(conn):
    conn.execute(
        "DROP TABLE loans; CREATE TABLE loans (id integer, amount float8, region text)"
        " PARTITION BY LIST (region)"
    )
    conn.execute("CREATE TABLE rest PARTITION OF loans DEFAULT WITH (fillfactor = 10)")
    add_loans(conn, 1, 5 * BATCH_ROWS)
    assert conn.value("SELECT pg_relation_size('rest')") > 10 * 2**20
    create_job(conn)
    assert run_job(conn) == (5 * BATCH_ROWS, 5 * BATCH_ROWS, 0, 0)
    assert conn.value("SELECT count(DISTINCT scored_at) FROM scores") > 1
    conn.execute("DELETE FROM loans WHERE id > 100")
    assert run_job(conn) == (100, 0, 5 * BATCH_ROWS - 100, 0)


def test_every_scoring_statement_is_batched(device_db, conn):
    add_loans(conn, 21, 2000)
    create_job(conn, reasons=1, track_changes=True, **{"class": "default"})
    with device_db.connect("cpu") as runner:
        try:
            runner.execute("LOAD 'auto_explain'")
        except psycopg.errors.UndefinedFile:
            pytest.skip("auto_explain is not installed")
        options = {"min_duration": 0, "nested_statements": "on", "analyze": "on", "level": "notice"}
        runner.set({f"auto_explain.log_{name}": value for name, value in options.items()})

        def rows_batched():
            runner.notices.clear()
            runner.execute(RUN)
            (plan,) = [plan for plan in runner.notices if "Custom Scan (GpuForest)" in plan]
            return [int(rows) for rows in re.findall(r"Rows Scored: (\d+)", plan)]

        assert min(rows_batched()) >= 2000
        conn.execute("UPDATE loans SET amount = 0 WHERE id <= 500")
        assert min(rows_batched()) >= 500
        conn.load("risk", risk_model(1))
        assert min(rows_batched()) >= 2000
