"""Joins carry a table's tuples up to the batch node, which gives what their columns would."""

import pytest

from support.batching import agreed_outcome, plan_nodes
from support.database import Database
from support.models import random_model

ROWS = 3000
NAMES = [f"x{i}" for i in range(9)] + ["added"]
FEATURES = ", ".join(NAMES)
SCORE = "gpuforest_predict('m', t)"
JOIN = "t JOIN few USING (g)"
LEFT_JOIN = "t LEFT JOIN few ON few.g = t.g AND share + id > 9"
METHODS = ["hashjoin", "mergejoin", "nestloop"]


@pytest.fixture(scope="module")
def tables():
    """Rows of t have NULLs, a toasted value and a dropped column, and half lack the last column."""
    types = ["float8", "numeric", "real"] * 3
    columns = ", ".join(
        f"CASE WHEN random() > 0.1 THEN random() END::{kind} AS {name}"
        for name, kind in zip(NAMES, types, strict=False)
    )
    with Database.create() as database:
        conn = database.connect("cpu")
        conn.execute(f"""
            CREATE TABLE t AS SELECT id, 0 AS dropped, 'n' || id AS note, {columns}, id % 20 AS g
            FROM generate_series(1, {ROWS}) AS id;
            ALTER TABLE t DROP dropped, ADD added float8 DEFAULT 0.25,
                ALTER note SET STORAGE external, ADD PRIMARY KEY (id);
            UPDATE t SET added = random() WHERE id % 2 = 0;
            UPDATE t SET note = repeat('long', 1000) WHERE id % 1000 = 1;
            CREATE TABLE few AS SELECT g, 'm' AS model, g / 20.0 AS share
            FROM generate_series(1, 25) g;
            CREATE TABLE many AS SELECT id, repeat('x', 60) AS pad FROM generate_series(2, 2500) id;
            CREATE INDEX ON t (g); CREATE UNIQUE INDEX ON few (g); CREATE UNIQUE INDEX ON many (id);
            ANALYZE""")
        conn.set({"max_parallel_workers_per_gather": 0, "jit": "off", "join_collapse_limit": 1})
        conn.load("m", random_model(len(NAMES), trees=30, feature_names=NAMES))
        yield conn


@pytest.fixture
def conn(tables):
    with tables.transaction(force_rollback=True):
        yield tables


def join_by(conn, method):
    for other in set(METHODS) - {method}:
        conn.execute(f"SET LOCAL enable_{other} = off")


def feeds(conn, query):
    return [node["Feed"] for node in plan_nodes(conn, query, "VERBOSE") if "Feed" in node]


def check(conn, query, **options):
    assert "tuples" in feeds(conn, query)
    outcome = agreed_outcome(conn, query, is_ordered=False, **options)
    assert outcome.rows or outcome.error
    return outcome


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id, {SCORE}, note, share FROM {LEFT_JOIN}",
        f"SELECT gpuforest_predict('m', j) FROM (SELECT {FEATURES}, share FROM {LEFT_JOIN}) j",
    ],
)
def test_each_kind_of_join(conn, method, query):
    join_by(conn, method)
    if method == "mergejoin":
        conn.execute("SET LOCAL enable_sort = off")
    check(conn, query)


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT t.*, few.*, {SCORE} FROM {JOIN}",
        f"SELECT gpuforest_predict(model, t) FROM {JOIN}",
        f"SELECT gpuforest_predict('m', ARRAY[{', '.join(NAMES[1:])}, share * x0]) FROM {JOIN}",
        f"SELECT g, max({SCORE}), max(note) FROM {JOIN} GROUP BY g",
        f"SELECT id, sum(CASE WHEN id % 1500 = 3 THEN {SCORE} END) FROM {JOIN} GROUP BY id",
        f"SELECT id FROM {JOIN} WHERE {SCORE} > share",
        f"SELECT {SCORE}, t.ctid FROM {JOIN} WHERE share < (SELECT x0 FROM many WHERE id = t.id)",
        f"SELECT gpuforest_explain('m', t) FROM {JOIN}",
        f"SELECT {SCORE} FROM t WHERE NOT EXISTS (SELECT FROM few WHERE g = t.g + 10)",
    ],
)
def test_each_use_of_the_columns(conn, query):
    join_by(conn, "hashjoin")
    check(conn, query)


def test_joins_that_put_rows_off_to_disk(conn):
    join_by(conn, "hashjoin")
    conn.execute("SET LOCAL work_mem = 64; SET LOCAL hash_mem_multiplier = 1")
    conn.execute("UPDATE t SET x1 = NULL, x3 = NULL, x4 = NULL, x7 = NULL WHERE id % 3 = 0")
    query = f"""SELECT t.id, {SCORE}, note, a.pad || b.pad
        FROM t LEFT JOIN many a ON a.id = t.id LEFT JOIN many b ON b.id = t.id + 1"""
    assert [
        node["Hash Batches"] > 1 for node in plan_nodes(conn, query) if "Hash Batches" in node
    ] == [True] * 2
    check(conn, query)


def test_parallel_workers(conn):
    conn.execute("""SET LOCAL max_parallel_workers_per_gather = 2;
        SET LOCAL parallel_setup_cost = 0; SET LOCAL min_parallel_table_scan_size = 0""")
    query = f"SELECT g, max({SCORE}) FROM {JOIN} GROUP BY g"
    assert "Gather" in conn.plan(query)
    check(conn, query)


def test_a_bad_row_has_its_own_error(conn):
    conn.execute("UPDATE t SET x1 = 1e400 WHERE id = 2002")
    query = f"SELECT gpuforest_predict('m', ARRAY[{FEATURES}]) FROM {JOIN}"
    assert check(conn, query).error[0] == "22003"


def test_rows_that_pass_straight_through(conn):
    conn.execute("SET LOCAL gpuforest.batch_memory = 64")
    query = f"SELECT max({SCORE}), max(note), max(s) FROM {JOIN}, LATERAL (SELECT share AS s) l"
    check(conn, query, before=f"DECLARE hog CURSOR FOR SELECT {SCORE} FROM t; MOVE 999 IN hog")


def test_explain_names_the_columns(conn):
    join_by(conn, "hashjoin")
    plan = conn.plan(f"SELECT gpuforest_predict(model, t) FROM {JOIN}", "VERBOSE")
    assert "Model: few.model" in plan
    assert plan.count("t.x0, t.x1, t.x2") == 2


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT gpuforest_predict('m', ARRAY[{FEATURES}]) FROM t RIGHT JOIN few USING (g)",
        f"SELECT gpuforest_predict('m', ARRAY[x0, x1, 0, 0, 0, 0, 0, 0, 0, 0]) FROM {JOIN}",
    ],
)
def test_columns_stay_columns_if_few_or_on_the_nullable_side(conn, query):
    assert feeds(conn, query) == ["rows"]
    assert agreed_outcome(conn, query, is_ordered=False).rows
