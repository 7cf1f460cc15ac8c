"""A query on distributed tables gives a plain table's result, or Citus refuses it."""

import collections
import random

import psycopg
import pytest

from support.citus import create_table
from support.database import raises, wait_until
from support.jobs import start
from support.models import constant_model, random_model
from test_differential import CALLS, SCHEMA, SHAPES, load_models

FEATURES = {
    "array": "t.features",
    "row": "t",
    "subquery row": "t",
    "jsonb": "t.doc",
    "jsonb of a subquery row": "to_jsonb(t)",
}

# Its features are not in the models' order.
SUBQUERY = "(SELECT c, b, a, id, grp, label, note FROM t) t"

PINNED = "gpuforest_predict_pinned((SELECT gpuforest_digest('m')), {})"

OBJECTS = """
CREATE VIEW shuffled AS SELECT c, b, a, id FROM t;
CREATE VIEW grouped AS SELECT c, b, a, id FROM t GROUP BY id;
CREATE TABLE undistributed AS SELECT i AS id, i / 9.0 AS c, i / 20.0 AS a, 1.0 / i AS b
    FROM generate_series(1, 9) i;
CREATE FUNCTION inlined(anyelement) RETURNS float8 STABLE LANGUAGE sql
    AS $$ SELECT gpuforest_predict('m', $1) $$;
CREATE FUNCTION opaque(anyelement) RETURNS float8 STABLE LANGUAGE plpgsql
    AS $$ BEGIN RETURN gpuforest_predict('m', $1); END $$;
GRANT ALL ON t, g, results, shuffled, grouped, undistributed TO analyst
"""

DISTRIBUTE = [
    "SELECT create_distributed_table('t', 'id'), create_distributed_table('results', 'id')",
    "SELECT create_reference_table('g')",
]


@pytest.fixture(scope="module")
def databases(citus):
    """The same tables and models in an ordinary database, and on the cluster."""
    plain = citus.coordinator.create_database()
    for database in (citus.coordinator.db, plain):
        conn = database.connect()
        conn.execute(SCHEMA)
        conn.execute("DROP TABLE results; CREATE TABLE results (id int, score float8)")
        load_models(conn)
        if database is not plain:
            conn.execute("CREATE ROLE analyst LOGIN")
            for statement in DISTRIBUTE:
                conn.execute(statement)
        conn.execute(OBJECTS)
        conn.execute("SELECT gpuforest_grant(unnest('{m, k}'::text[]), 'analyst')")
    return plain, citus


@pytest.fixture(scope="module")
def analysts(databases):
    return [each.connect(user="analyst") for each in databases]


def outcome(conn, query):
    """The rows, in no order, or the error. Nothing that the query changes is kept."""
    try:
        with conn.transaction(force_rollback=True):
            *changes, last = query.split(";")
            for change in changes:
                conn.execute(change)
            return sorted(map(repr, conn.rows(last)))
    except psycopg.Error as error:
        return error


def assert_same(connections, query):
    expected, actual = (outcome(conn, query) for conn in connections)
    assert isinstance(expected, list), expected
    assert actual == expected


def is_refusal(error):
    """Whether Citus raised it on the coordinator, or gpuforest for a row that it cannot send."""
    return error.sqlstate in ("0A000", "XX000") and not error.diag.context


@pytest.mark.parametrize("user", ["postgres", "analyst"])
@pytest.mark.parametrize("form", FEATURES)
def test_every_shape(databases, form, user):
    plain, distributed = (each.connect(user=user) for each in databases)
    rng, counts = random.Random(form + user), collections.Counter()
    for _, template in SHAPES:
        # Which rows a LIMIT takes is up to the plan. Without it, both must give all.
        if " LIMIT " in template and "ORDER BY" not in template:
            template = template.rpartition(" LIMIT ")[0]
        # Citus writes these two for a worker as SQL that does not parse, even with no score in it.
        template = template.replace("(SELECT FROM", "(SELECT 1 FROM")
        if template.startswith("INSERT"):
            template = template.partition(" RETURNING")[0] + "; TABLE results"
        x, y = (rng.choice(CALLS).format(m="'m'", f=FEATURES[form]) for _ in "xy")
        query = template.format(x=x, y=y, s=SUBQUERY if "subquery" in form else "t")
        expected, actual = outcome(plain, query), outcome(distributed, query)
        if isinstance(actual, psycopg.Error) and is_refusal(actual):
            counts["refused"] += 1
        elif isinstance(expected, psycopg.Error):
            assert getattr(actual, "sqlstate", None) == expected.sqlstate, query
        else:
            assert actual == expected, query
            counts["same"] += 1
    assert counts["same"] >= 40, counts
    distributed.close()


SHUFFLED = "(SELECT c, b, a, id FROM t)"
LATERAL = "LATERAL (SELECT gpuforest_predict('m', t) p FROM g WHERE gid = grp LIMIT 1) x"


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id, gpuforest_predict('m', s) FROM {SHUFFLED} s",
        f"SELECT id, gpuforest_predict('m', s) FROM {SHUFFLED} s (a, c, b)",
        f"WITH s AS {SHUFFLED} SELECT id, gpuforest_explain('m', s) FROM s",
        "SELECT id, gpuforest_predict('m', s) FROM shuffled s",
        "SELECT id, gpuforest_predict('m', s) FROM t, LATERAL (SELECT c, a, b) s",
        f"SELECT id, gpuforest_predict('m', row_to_json(s)) FROM {SHUFFLED} s",
        f"SELECT id, gpuforest_predict('m', to_jsonb(s)::text) FROM {SHUFFLED} s",
        f"SELECT gpuforest_predict('m', d) FROM (SELECT to_jsonb(s) d FROM {SHUFFLED} s) docs",
        f"SELECT gpuforest_predict('m', j) FROM ({SHUFFLED} s JOIN g ON id = gid) j",
        f"SELECT gid, gpuforest_predict('m', s) FROM {SHUFFLED} s LEFT JOIN g ON id = gid",
        f"SELECT gid, gpuforest_predict('m', s) FROM g LEFT JOIN {SHUFFLED} s ON id = gid",
        f"SELECT id, inlined(s) FROM {SHUFFLED} s",
        "SELECT id, gpuforest_check('m', s) FROM (SELECT label AS c, b, a, id FROM t) s",
        'SELECT gpuforest_predict(\'m\', s) FROM (SELECT c, b AS "B", a, id AS "\'{," FROM t) s',
        "SELECT gpuforest_predict('m', s) FROM (SELECT c, 0.5 AS b, NULL::real AS a FROM t) s",
        "SELECT gpuforest_predict('m', s) FROM (SELECT max(c) c, 1 b, 0 a FROM t) s",
        "SELECT id, gpuforest_predict('m', ROW(a, b, c)) FROM t",
        "SELECT id, gpuforest_predict('m', t) FROM t JOIN undistributed USING (id)",
        "SELECT gid, gpuforest_predict('m', to_jsonb(t)) FROM g LEFT JOIN t ON gid = id",
        """SELECT id FROM t JOIN undistributed USING (id)
           WHERE id = 7 AND EXISTS (SELECT FROM g WHERE gpuforest_predict('m', t) < weight)""",
        "SELECT id, gpuforest_predict('m', t) FROM t JOIN undistributed USING (id) WHERE id = 7",
        "SELECT u.id, gpuforest_predict('m', t) FROM t u LEFT JOIN t ON t.id = u.id AND t.grp = 1",
        "SELECT gid, gpuforest_predict('m', s) FROM g LEFT JOIN (TABLE t) s ON gid = grp",
        "SELECT gid, gpuforest_predict('m', s) FROM g LEFT JOIN (TABLE shuffled) s ON gid = id",
        "SELECT gid, gpuforest_predict('m', s) FROM shuffled s LEFT JOIN g ON gid = id",
        "SELECT gpuforest_predict('m', t), count(*) FROM t GROUP BY t",
        f"SELECT p FROM t, {LATERAL}",
        f"SELECT p FROM t LEFT JOIN {LATERAL} ON true",
        f"SELECT p FROM (TABLE t) t JOIN g AS other ON grp = other.gid, {LATERAL}",
        f"SELECT id, {PINNED.format('s')} FROM {SHUFFLED} s",
        f"INSERT INTO results SELECT -id, gpuforest_predict('m', s) FROM {SHUFFLED} s RETURNING *",
    ],
)
def test_a_row_arrives_whole(analysts, query):
    assert_same(analysts, query)


@pytest.mark.parametrize("source", ["t", "shuffled", SHUFFLED])
def test_a_worker_batches_a_row_by_its_columns(analysts, source):
    query = f"EXPLAIN (ANALYZE, VERBOSE) SELECT gpuforest_predict('m', s) FROM {source} s"
    plan = "\n".join(analysts[1].column(query))
    assert "Feed: pages" in plan
    assert plan.count("named_row") + plan.count("CASE") <= 1, "only in the text of the task"


@pytest.mark.parametrize(
    "join",
    [
        "g LEFT JOIN t s ON gid = grp",
        "shuffled s RIGHT JOIN g ON gid = id",
        "g FULL JOIN (grouped s CROSS JOIN g AS other) ON g.gid = id",
    ],
)
def test_a_row_that_would_not_stay_null_is_refused(analysts, join):
    with raises("0A000", match=r"nullable side(.|\n)*Join to \(SELECT \* FROM"):
        analysts[1].rows(f"SELECT gpuforest_predict('m', s) FROM {join}")


@pytest.mark.parametrize(
    "tables",
    [
        "g LEFT JOIN t ON gid = grp",
        "t RIGHT JOIN LATERAL (SELECT 1 FROM g LIMIT 1) one ON grp = 1",
        "t JOIN undistributed USING (id)",
        "managed t",
    ],
)
def test_a_lateral_row_that_might_be_moved_is_refused(databases, tables):
    conn = databases[1].connect()
    with conn.transaction(force_rollback=True):
        conn.execute("CREATE TABLE managed (LIKE t)")
        conn.execute("SELECT citus_add_local_table_to_metadata('managed')")
        with raises("0A000", match=r"lateral subquery(.|\n)*Join to \(SELECT \* FROM"):
            conn.rows(f"SELECT p FROM {tables}, {LATERAL}")


def test_a_model_whose_own_names_are_those_of_an_anonymous_row(databases):
    connections = [each.connect() for each in databases]
    for conn in connections:
        conn.load("f", random_model(3, feature_names=["f1", "f2", "f3"]))
        conn.load("partly", random_model(3, feature_names=["f1", "b", "c"]))
        conn.execute("""CREATE FUNCTION opaque(text, anyelement) RETURNS float8 LANGUAGE plpgsql
            AS $$ BEGIN RETURN gpuforest_predict($1, $2); END $$""")
    rows = "(SELECT c AS f3, b AS f2, a AS f1 FROM t) s"
    assert_same(connections, f"SELECT gpuforest_predict('f', s) FROM {rows}")
    document = "jsonb_build_object('f1', a, 'f2', b, 'f3', c)"
    assert_same(connections, f"SELECT gpuforest_predict('f', {document}) FROM t")
    for query in [
        f"SELECT opaque('f', s) FROM {rows}",
        "SELECT opaque('partly', to_jsonb(s)) FROM (SELECT c, b, a AS f1 FROM t) s",
    ]:
        with raises("0A000", match="may have lost their names"):
            connections[1].rows(query)


def test_naming_a_row_by_hand(cpu_conn):
    query = "SELECT to_jsonb(gpuforest_internal.named_row(ROW({}), '{{b,a}}')) FROM abs(-1) x"
    assert cpu_conn.value(query.format("x, 2")) == {"b": 1, "a": 2}
    assert cpu_conn.value(query.format("1, 2")) == {"b": 1, "a": 2}
    with raises("22023", match="2 names were given for a row of 1"):
        cpu_conn.value(query.format("x"))
    with raises("42804", match="row of type pg_am"):
        cpu_conn.rows("SELECT gpuforest_internal.named_row(pg_am, '{a,b,c,d}') FROM pg_am")


@pytest.mark.parametrize(
    "template",
    [
        "SELECT opaque(s) FROM {} s",
        "SELECT opaque(to_jsonb(s)) FROM {} s",
        """WITH docs AS MATERIALIZED (SELECT to_jsonb(s) AS doc FROM {} s)
           SELECT gpuforest_predict('m', doc) FROM docs""",
    ],
)
def test_features_that_lost_their_names_outside_the_call_are_refused(analysts, template):
    with raises("0A000", match="may have lost their names"):
        analysts[1].rows(template.format("(SELECT c, b, a FROM t)"))
    assert_same(analysts, template.format("t"))


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE t SET b = {} RETURNING id, b",
        "DELETE FROM t WHERE {} > 0.5 RETURNING id",
        """MERGE INTO results USING t ON results.id = t.id
           WHEN NOT MATCHED THEN INSERT VALUES (t.id, {}); TABLE results""",
    ],
)
@pytest.mark.parametrize("features", ["t", "t.features", "t.doc"])
def test_a_pinned_score_changes_rows(analysts, statement, features):
    digest = analysts[0].value("SELECT gpuforest_digest('m')::text")
    assert_same(analysts, statement.format(f"gpuforest_predict_pinned('{digest}', {features})"))
    # Citus allows no STABLE function anywhere in a MERGE.
    if not statement.startswith("MERGE"):
        assert_same(analysts, statement.format(PINNED.format(features)))


def test_a_resolved_name_means_one_version_during_activations(new_citus):
    citus = new_citus()
    conn, manager = citus.connect(), citus.connect()
    create_table(conn)
    conn.load("m", constant_model(1))
    conn.load("m", constant_model(2))
    flip = """DO $$ BEGIN FOR i IN 1..300 LOOP
        PERFORM gpuforest_activate('m', 1 + i % 2); COMMIT; END LOOP; END $$"""
    pinned = """WITH m AS MATERIALIZED (SELECT gpuforest_resolve('m'))
        SELECT array_agg(DISTINCT gpuforest_predict((TABLE m), x)) FROM t"""
    seen = set()

    def saw_an_activation():
        flipping = start(manager, flip)
        while not flipping.done():
            seen.add(tuple(conn.value(pinned)))
        flipping.result()
        return len(seen) > 1

    # One slow query, such as one that opens a GPU context, can outlast all 300 activations.
    wait_until(saw_an_activation)
    assert seen == {(1,), (2,)}
