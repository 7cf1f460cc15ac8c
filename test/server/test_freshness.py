"""No statement gets a stale model, however the model changed and whatever the caller has kept.

Each version gives a constant, so a score says which version answered.
"""

import psycopg
import pytest

from support.database import raises
from support.models import Split, constant_model, plain_model

SETUP = """
CREATE TABLE t AS SELECT ARRAY[id::real] AS features FROM generate_series(1, 2000) id;
ANALYZE t;
SET plan_cache_mode = force_generic_plan;
PREPARE single AS SELECT gpuforest_predict('m', ARRAY[1]);
PREPARE batched(text) AS SELECT avg(gpuforest_predict($1, features)) FROM t;
CREATE FUNCTION in_sql() RETURNS float8 STABLE RETURN gpuforest_predict('m', ARRAY[1]);
CREATE FUNCTION in_expression() RETURNS float8 LANGUAGE plpgsql AS
    $$ BEGIN RETURN gpuforest_predict('m', ARRAY[1]); END $$;
CREATE FUNCTION in_query() RETURNS float8 STABLE LANGUAGE plpgsql AS
    $$ BEGIN RETURN (SELECT avg(gpuforest_predict('m', features)) FROM t); END $$;
CREATE FUNCTION replace_model(score float8) RETURNS integer RETURN
    gpuforest_load('m', replace({template}, '12345', score::text));
"""

CALLERS = [
    "SELECT avg(gpuforest_predict('m', features)) FROM t",
    "SELECT score FROM gpuforest_predict_batch('m', ARRAY[[1]])",
    "EXECUTE single",
    "EXECUTE batched('m')",
    "SELECT in_sql()",
    "SELECT in_expression()",
    "SELECT in_query()",
]


@pytest.fixture
def scorer(device_conn):
    """A connection in which every kind of caller has already used version 1."""
    device_conn.load("m", constant_model(1))
    device_conn.execute(SETUP.format(template=f"'{constant_model(12345)}'::text"))
    assert_scores(device_conn, 1)
    return device_conn


@pytest.fixture
def other(scorer, device_db):
    with device_db.connect() as conn:
        yield conn


@pytest.fixture(params=["same connection", "other connection"])
def manager(request, scorer):
    return scorer if request.param == "same connection" else request.getfixturevalue("other")


def assert_scores(conn, expected):
    assert {caller: conn.value(caller) for caller in CALLERS} == dict.fromkeys(CALLERS, expected)


def assert_gone(conn):
    for caller in CALLERS:
        with raises("42704", match='"m"'), conn.transaction():
            conn.execute(caller)


@pytest.mark.parametrize("in_transaction", [False, True])
def test_every_change_is_seen_by_the_next_statement(scorer, manager, in_transaction):
    if in_transaction:
        scorer.execute("BEGIN")
    manager.load("m", constant_model(2))
    assert_scores(scorer, 2)
    manager.load("m", constant_model(3), activate=False)
    assert_scores(scorer, 2)
    manager.execute("SELECT gpuforest_activate('m', 3)")
    assert_scores(scorer, 3)
    manager.execute("SELECT gpuforest_rollback('m')")
    assert_scores(scorer, 2)
    manager.execute("SELECT gpuforest_drop('m')")
    assert_gone(scorer)
    manager.load("m", constant_model(4))
    assert_scores(scorer, 4)


def test_a_version_that_was_rolled_back_is_not_mistaken_for_its_successor(scorer):
    for score in (2, 3):
        with scorer.transaction(force_rollback=True):
            scorer.load("m", constant_model(score))
            assert_scores(scorer, score)
        assert_scores(scorer, 1)


def test_savepoints(scorer):
    scorer.execute("BEGIN; SELECT replace_model(2); SAVEPOINT a; SELECT replace_model(3)")
    assert_scores(scorer, 3)
    scorer.execute("SAVEPOINT b; SELECT gpuforest_drop('m')")
    assert_gone(scorer)
    scorer.execute("ROLLBACK TO b")
    assert_scores(scorer, 3)
    scorer.execute("ROLLBACK TO a")
    assert_scores(scorer, 2)
    scorer.execute("SELECT replace_model(4); RELEASE a; COMMIT")
    assert_scores(scorer, 4)


def test_an_uncommitted_change_is_invisible_until_its_commit(scorer, other):
    other.execute("BEGIN; SELECT replace_model(2)")
    scorer.execute("BEGIN")
    assert_scores(scorer, 1)
    other.execute("COMMIT")
    assert_scores(scorer, 2)


def test_repeatable_read_keeps_the_model_of_its_snapshot(scorer, other):
    scorer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t LIMIT 1")
    other.execute("SELECT gpuforest_drop('m'); SELECT replace_model(2)")
    scorer.execute("SELECT gpuforest_cache_reset()")
    assert_scores(scorer, 1)
    scorer.execute("COMMIT")
    assert_scores(scorer, 2)


@pytest.mark.parametrize("batching", ["on", "off"])
@pytest.mark.parametrize("fetched", [0, 10])
def test_a_cursor_keeps_the_model_it_was_opened_with(scorer, manager, batching, fetched):
    scorer.set({"gpuforest.enable_batching": batching, "gpuforest.batch_rows": 100})
    query = "SELECT gpuforest_predict('m', features) FROM t"
    scorer.execute(f"BEGIN; DECLARE c NO SCROLL CURSOR FOR {query}")
    scorer.execute(f"MOVE {fetched} IN c")
    manager.execute("SELECT gpuforest_drop('m'); SELECT replace_model(2)")
    assert_scores(scorer, 2)
    assert scorer.column("FETCH ALL FROM c") == [1] * (2000 - fetched)


def test_one_statement_uses_one_version_though_it_replaces_the_model(scorer):
    scores = scorer.column(
        "SELECT gpuforest_predict('m', features), replace_model(2) FROM t LIMIT 3"
    )
    assert scores == [1, 1, 1]
    assert_scores(scorer, 2)


# PL/pgSQL keeps the state of a simple expression until the transaction ends.
@pytest.mark.parametrize(
    "score",
    ["gpuforest_predict('m', ARRAY[1])", "(SELECT avg(gpuforest_predict('m', features)) FROM t)"],
    ids=["expression", "query"],
)
def test_plpgsql_loops_and_exception_blocks(scorer, score):
    scorer.execute(
        f"""
        CREATE PROCEDURE churn(INOUT seen float8[]) LANGUAGE plpgsql AS $$
        DECLARE
            steps text[] := '{{none,replace,undo,none,drop,none,replace,commit,replace,abort}}';
            step text;
            score float8;
        BEGIN
            FOREACH step IN ARRAY steps LOOP
                IF step = 'commit' THEN COMMIT; ELSIF step = 'abort' THEN ROLLBACK; END IF;
                BEGIN
                    IF step IN ('replace', 'undo') THEN
                        PERFORM replace_model(cardinality(seen) + 1);
                    ELSIF step = 'drop' THEN
                        PERFORM gpuforest_drop('m');
                    END IF;
                    score := {score};
                    IF step = 'undo' THEN RAISE 'undo it'; END IF;
                EXCEPTION
                    WHEN raise_exception THEN NULL;
                    WHEN undefined_object THEN score := NULL;
                END;
                seen := seen || score;
            END LOOP;
        END $$
        """
    )
    assert scorer.value("CALL churn('{}')") == [1, 2, 3, 2, None, 2, 7, 7, 9, 7]


def test_a_kept_call_follows_a_row_type_that_changes_under_one_snapshot(scorer, other):
    scorer.load("named", plain_model(Split(0, 5, left=1, right=2), feature_names=["x"]))
    scorer.execute("""
        CREATE TYPE pair AS (x integer, y integer);
        CREATE FUNCTION of_row(r record) RETURNS float8 LANGUAGE plpgsql AS
            $$ BEGIN RETURN gpuforest_predict('named', r); END $$""")
    score = "SELECT of_row('(3,7)'::pair)"
    scorer.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert scorer.value(score) == 1
    other.execute("SET lock_timeout = '5s'; ALTER TYPE pair ALTER ATTRIBUTE x TYPE real")
    scorer.execute("SELECT FROM t LIMIT 1")  # taking a new lock brings news of the change
    assert scorer.value(score) == 1


def test_a_new_extension_starts_its_versions_again_without_confusion(scorer, other):
    other.execute("DROP EXTENSION gpuforest CASCADE; CREATE EXTENSION gpuforest")
    assert other.load("m", constant_model(2)) == 1
    assert scorer.value("EXECUTE batched('m')") == scorer.value("SELECT in_expression()") == 2


@pytest.mark.parametrize("batching", ["on", "off"])
@pytest.mark.parametrize(
    ("call", "sqlstate", "cause"),
    [
        ("'absent', features", "42704", '"absent" does not exist'),
        ("'m@9', features", "42704", "version 9"),
        ("'m', features || features", "22023", "1 feature.*2"),
    ],
)
def test_a_wrong_call_gets_a_hint_and_the_connection_goes_on(
    scorer, batching, call, sqlstate, cause
):
    scorer.set({"gpuforest.enable_batching": batching})
    with raises(sqlstate, match=cause) as caught:
        scorer.execute(f"SELECT gpuforest_predict({call}) FROM t")
    assert caught.value.diag.message_hint
    assert_scores(scorer, 1)


def test_a_record_that_is_older_than_its_type_is_refused_as_the_server_refuses_it(conn):
    if not conn.rows("SELECT FROM pg_settings WHERE name = 'composite_type_mismatch'"):
        pytest.skip("this server does not know which version of its type a record has")
    conn.load("m", plain_model(Split(0, 0.5, 1, 2), feature_names=["x"]))
    conn.execute("""CREATE TYPE one AS (x float8);
        CREATE FUNCTION alter_it() RETURNS text LANGUAGE plpgsql AS
        $$BEGIN ALTER TYPE one ALTER ATTRIBUTE x TYPE numeric; RETURN 'm'; END$$""")
    source = "FROM (SELECT ROW(0.1)::one AS r OFFSET 0) s"
    with pytest.raises(psycopg.Error) as refusal:
        conn.execute(f"SELECT alter_it(), to_jsonb(r) {source}")
    with raises(refusal.value.sqlstate, match=refusal.value.diag.message_primary):
        conn.execute(f"SELECT gpuforest_predict(alter_it(), r) {source}")
