"""Rows that a comparison or a top N has no use for are dropped early, and nothing else changes."""

import pytest

from support.batching import agreed_outcome, plan_nodes
from support.database import Database
from support.models import Split, plain_model, random_model

ROWS = 6000
SCORE = "gpuforest_predict('m', f)"
STEPS = "gpuforest_predict('steps', f)"
CHANCE = "gpuforest_probability('yes_no', f, 'no')"


@pytest.fixture(scope="module")
def tables():
    with Database.create() as database:
        conn = database.connect("cpu")
        conn.execute(f"""
            SELECT setseed(0);
            CREATE TABLE t AS
            SELECT id, CASE WHEN id % 500 <> 0 THEN ARRAY[random(), random()] END AS f
            FROM generate_series(1, {ROWS}) AS id;
            CREATE TABLE p (LIKE t) PARTITION BY RANGE (id);
            CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO ({ROWS // 2});
            CREATE TABLE p1 PARTITION OF p DEFAULT;
            INSERT INTO p TABLE t; ANALYZE t, p""")
        conn.set({"max_parallel_workers_per_gather": 0, "jit": "off", "gpuforest.batch_rows": 200})
        conn.load("m", random_model(2, trees=30))
        conn.load("steps", plain_model(Split(0, 0.5, 0, Split(1, 0.5, 1, 2))))
        conn.load("yes_no", random_model(2, link="sigmoid", class_labels=["no", "yes"]))
        yield conn


@pytest.fixture
def conn(tables):
    with tables.transaction(force_rollback=True):
        yield tables


def removed(conn, query, by):
    nodes = [node for node in plan_nodes(conn, query) if "Batches" in node]
    assert nodes
    return sum(node.get(f"Rows Removed by {by}", 0) for node in nodes)


@pytest.mark.parametrize("operator", ["<", "<=", ">", ">=", "=", "<>"])
@pytest.mark.parametrize("limit", ["1", "0.5", "'NaN'", "'-Infinity'", "(SELECT NULL::float8)"])
def test_a_comparison_passes_the_same_rows(conn, operator, limit):
    for condition in (f"{STEPS} {operator} {limit}", f"{limit} {operator} {STEPS}"):
        query = f"SELECT id FROM t WHERE {condition}"
        passed = agreed_outcome(conn, query).rows
        assert removed(conn, query, "Filter") == ROWS - len(passed)


@pytest.mark.parametrize(
    "condition",
    [
        f"{SCORE} BETWEEN 0 AND 0.5",
        f"{SCORE} > (SELECT avg({SCORE}) FROM t)",
        f"{SCORE} > 0 AND {STEPS} < 2 AND id % 2 = 0",
        f"{CHANCE} > 0.6",
    ],
)
def test_several_comparisons_and_other_scores(conn, condition):
    assert 0 < len(agreed_outcome(conn, f"SELECT id FROM t WHERE {condition}").rows) < ROWS * 0.6


def test_a_limit_that_changes_with_each_scan(conn):
    query = f"""SELECT (SELECT count(*) FROM t WHERE {STEPS} > x)
        FROM unnest('{{2, 0, NULL, 1, -1}}'::float8[]) AS x"""
    assert len(set(agreed_outcome(conn, query).rows)) == 4


@pytest.mark.parametrize("source", ["t", "p", f"t WHERE {SCORE} > -1"])
@pytest.mark.parametrize(
    "order",
    [SCORE, f"{SCORE} DESC", f"{STEPS} DESC NULLS LAST", STEPS, f"{STEPS}, id DESC", CHANCE],
)
def test_a_top_n_has_the_same_rows_even_among_ties(conn, source, order):
    query = f"SELECT id, {SCORE} FROM {source} ORDER BY {order} OFFSET 5 LIMIT 20"
    assert len(agreed_outcome(conn, query).rows) == 20
    assert removed(conn, query, "Top N") > ROWS / 4


def test_a_top_n_starts_again_with_each_scan(conn):
    query = f"""SELECT s.* FROM (VALUES (0, 3), (3000, 50), (5000, 1)) v (first, n),
        LATERAL (SELECT id FROM t WHERE id > first ORDER BY {SCORE} LIMIT n) s"""
    assert len(agreed_outcome(conn, query).rows) == 54


def test_parallel_workers_each_keep_a_top_n(conn):
    conn.execute("""SET LOCAL max_parallel_workers_per_gather = 2;
        SET LOCAL parallel_setup_cost = 0; SET LOCAL min_parallel_table_scan_size = 0""")
    query = f"SELECT id FROM t ORDER BY {SCORE} DESC, id LIMIT 20"
    assert "Gather Merge" in conn.plan(query)
    assert len(agreed_outcome(conn, query).rows) == 20
    assert removed(conn, query, "Top N") > 0


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id FROM t WHERE {SCORE} > 100",
        f"SELECT id FROM t ORDER BY {SCORE} LIMIT 1",
        f"SELECT id FROM t ORDER BY gpuforest_predict('m', f[:2]), {STEPS} LIMIT 1",
    ],
)
def test_a_bad_row_is_not_dropped(conn, query):
    conn.execute("INSERT INTO t VALUES (0, '{0.5, 0.5, 0.5}')")
    assert "expects 2 features" in agreed_outcome(conn, query).error[1]


def test_a_row_whose_other_columns_could_fail_is_not_dropped(conn):
    query = f"SELECT 1 / (id - {ROWS - 1}) FROM t ORDER BY {SCORE} LIMIT 1"
    assert agreed_outcome(conn, query).error[0] == "22012"


def test_a_cursor_turns_around_among_dropped_rows(conn):
    declare = f"DECLARE c SCROLL CURSOR FOR SELECT id FROM t WHERE {SCORE} > 1; MOVE 100 IN c"
    assert len(agreed_outcome(conn, "FETCH BACKWARD 50 FROM c", declare).rows) == 50
