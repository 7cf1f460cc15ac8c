"""Large and unusual plans: how much of them is rewritten, and that they keep their meaning."""

import pytest

from support.batching import NODE, agreed_outcome, plan_nodes, rows_scored
from support.database import Database
from support.models import Split, constant_model, plain_model, random_model

ROWS = 1200
PARTITIONS = 60
SCORE = "gpuforest_predict('m', ARRAY[a, b])"
WHOLE = "gpuforest_predict('m', t)"

SCHEMA = f"""
SELECT setseed(0.125);
CREATE TABLE t (id int PRIMARY KEY, gone int, grp int, a real, b real, essay text);
ALTER TABLE t DROP gone, ALTER essay SET STORAGE EXTERNAL;
INSERT INTO t SELECT i, i % 10, random(), random(), repeat('x', 4000)
FROM generate_series(1, {ROWS}) i;
CREATE TABLE g AS SELECT i AS gid FROM generate_series(0, 11) i;
CREATE TABLE parts (id int PRIMARY KEY, a real, b real) PARTITION BY RANGE (id);
DO $$BEGIN FOR i IN 0..{PARTITIONS - 1} LOOP EXECUTE format(
    'CREATE TABLE part%s PARTITION OF parts FOR VALUES FROM (%s) TO (%s)', i, i * 20, i * 20 + 20);
END LOOP; END$$;
INSERT INTO parts SELECT id - 1, a, b FROM t;
ANALYZE;
"""

LOOPS = {"enable_hashjoin": "off", "enable_mergejoin": "off"}
HASHES = {"enable_nestloop": "off", "enable_mergejoin": "off"}
MERGES = {"enable_nestloop": "off", "enable_hashjoin": "off"}


@pytest.fixture(scope="module")
def tables():
    with Database.create() as database:
        conn = database.connect("cpu")
        conn.execute(SCHEMA)
        conn.set({"max_parallel_workers_per_gather": 0, "jit": "off", "statement_timeout": "60s"})
        conn.load("m", random_model(2, feature_names=["a", "b"]))
        yield conn


@pytest.fixture
def conn(tables):
    with tables.transaction(force_rollback=True):
        yield tables
    tables.execute("DEALLOCATE ALL")


def test_with_queries_that_each_read_the_last_twice(conn):
    """A walk that followed every reference would take 2^40 steps."""
    steps = "".join(
        f", c{i + 1} AS (SELECT * FROM c{i} WHERE id <= (SELECT max(id) FROM c{i}))"
        for i in range(40)
    )
    query = f"WITH c0 AS (SELECT id, a, b FROM t LIMIT 200){steps} SELECT {SCORE} FROM c40"
    assert len(agreed_outcome(conn, query).rows) == 200


def test_deeply_nested_calls_get_a_few_nodes(conn):
    call = "a"
    for _ in range(150):
        call = f"gpuforest_predict('m', ARRAY[{call}, b])"
    query = f"SELECT {call} FROM t"
    assert agreed_outcome(conn, query).error is None
    assert 1 <= conn.plan(query).count(NODE) <= 4


def test_hundreds_of_calls_in_one_select_list(conn):
    calls = ", ".join(f"gpuforest_predict('m', ARRAY[a + {i}::real, b])" for i in range(400))
    assert agreed_outcome(conn, f"SELECT {calls} FROM t WHERE id <= 250").error is None


@pytest.mark.parametrize("query", ["SELECT {} FROM wide t", "SELECT sum({}) FROM wide t, g"])
def test_the_widest_table(conn, query):
    others = ", ".join(f"0::int2 AS c{i}" for i in range(1598))
    conn.execute(f"CREATE TABLE wide AS SELECT a, b, {others} FROM t LIMIT 250; ANALYZE wide")
    assert agreed_outcome(conn, query.format(WHOLE)).error is None
    assert NODE in conn.plan(query.format(WHOLE))


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT {SCORE} FROM parts WHERE id >= $1",
        f"SELECT max({SCORE}) FROM parts WHERE id >= $1 AND {SCORE} > -9",
        f"SELECT id, {SCORE} FROM parts WHERE id >= $1 ORDER BY id",
    ],
)
def test_a_generic_plan_batches_the_partitions_that_survive_pruning(conn, query):
    """Small partitions share an allowance of nodes, which the pruned ones would have used up."""
    conn.execute(f"SET LOCAL plan_cache_mode = force_generic_plan; PREPARE p (int) AS {query}")
    execute = f"EXECUTE p ({ROWS - 40})"
    assert f"Subplans Removed: {PARTITIONS - 2}" in conn.plan(execute)
    assert agreed_outcome(conn, execute).error is None
    assert sum(rows_scored(conn, execute)) >= 40
    assert agreed_outcome(conn, f"EXECUTE p ({ROWS})").error is None


def test_a_lookup_in_one_partition_gets_no_node(conn):
    conn.set({"plan_cache_mode": "force_generic_plan", "enable_seqscan": "off"})
    conn.execute(f"PREPARE p (int) AS SELECT max({SCORE}) FROM parts WHERE id = $1")
    assert NODE not in conn.plan("EXECUTE p (500)")
    assert agreed_outcome(conn, "EXECUTE p (500)").rows != ["(None,)"]


def test_pruning_by_a_subquery_is_left_to_the_executor(conn):
    conn.set({"plan_cache_mode": "force_generic_plan"})
    key = "CASE WHEN $1 IN (SELECT gid FROM g) THEN 7 END"
    conn.execute(f"PREPARE p (int) AS SELECT {SCORE} FROM parts WHERE id = {key} AND id >= $1")
    assert len(agreed_outcome(conn, "EXECUTE p (3)").rows) == 1


def test_a_wide_table_is_batched_while_a_limit_waits_for_a_score(conn):
    others = ", ".join(f"0::int2 AS c{i}" for i in range(600))
    conn.execute(f"CREATE TABLE wide AS SELECT a, b, {others} FROM t; ANALYZE wide")
    assert NODE in conn.plan(f"SELECT a FROM wide t WHERE {WHOLE} > 99 LIMIT 1")
    assert NODE not in conn.plan(f"SELECT {WHOLE} FROM wide t LIMIT 1")


def test_many_small_partitions_do_not_each_get_a_node(conn):
    query = f"SELECT {SCORE} FROM parts"
    assert len(agreed_outcome(conn, query).rows) == ROWS
    assert 0 < conn.plan(query).count(NODE) < PARTITIONS / 4


@pytest.mark.parametrize("settings", [LOOPS, HASHES, MERGES], ids=str)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT gid, {} FROM t JOIN g ON gid = grp",
        "SELECT gid, max({}) FROM t JOIN g ON gid = grp GROUP BY gid",
        "SELECT gid, {} FROM t LEFT JOIN g ON gid = grp",
        "SELECT {} FROM (SELECT a, b, essay FROM t JOIN g ON gid = grp) t",
        "SELECT {} FROM (SELECT a, b, essay, length(id::text) AS digits FROM t) t",
    ],
)
def test_a_whole_row_is_read_column_by_column_above_a_join(conn, query, settings):
    """Building the rows would fetch every essay."""
    conn.set(settings)
    query = query.format(WHOLE)
    assert agreed_outcome(conn, query, is_ordered=False).error is None
    assert rows_scored(conn, query) == [ROWS]
    assert plan_nodes(conn, query, "ANALYZE, BUFFERS")[0]["Shared Hit Blocks"] < ROWS / 2


@pytest.mark.parametrize("settings", [LOOPS, HASHES, MERGES], ids=str)
@pytest.mark.parametrize(
    "query",
    [
        f"SELECT gid, {WHOLE} FROM g LEFT JOIN t ON gid = grp",
        f"SELECT md5(t::text), {WHOLE} FROM g JOIN t ON gid = grp",
        f"SELECT gid, {WHOLE} FROM g JOIN t ON gid = grp AND length(t::text) > gid * 450",
        f"SELECT {WHOLE} FROM t JOIN t u ON t = u WHERE t.id < 150 AND u.id < 150",
        "SELECT id, gpuforest_explain('m', t) FROM t JOIN g ON gid = grp ORDER BY t LIMIT 150",
    ],
)
def test_a_whole_row_is_still_there_for_whatever_else_needs_it(conn, query, settings):
    conn.set(settings)
    assert agreed_outcome(conn, query, is_ordered=False).error is None
    assert NODE in conn.plan(query)


def test_a_join_finds_every_match_once_its_condition_on_a_score_has_moved(conn):
    conn.load("steps", plain_model(Split(0, 0.5, 1, 2), n_features=2))
    conn.execute("""CREATE TABLE k AS SELECT gid AS x, y::float8 FROM g, generate_series(0, 3) y;
        CREATE UNIQUE INDEX ON k (x, y); ANALYZE k""")
    conn.set(LOOPS | {"enable_indexscan": "off", "enable_bitmapscan": "off"})
    conn.set({"join_collapse_limit": 1, "enable_indexonlyscan": "off"})
    query = """SELECT id, y FROM t JOIN k
        ON k.x = t.grp AND k.y = gpuforest_predict('steps', ARRAY[a, b])"""
    assert NODE in conn.plan(query)
    assert len(agreed_outcome(conn, query).rows) == ROWS
    conn.set({"gpuforest.enable_batching": "off"})
    assert "Inner Unique: true" in conn.plan(query, "VERBOSE")


def test_models_with_the_same_features_in_another_order_share_no_rows(conn):
    for name, features in (("ab", ["a", "b"]), ("ba", ["b", "a"])):
        conn.load(name, plain_model(Split(0, 0.5, 1, 2), feature_names=features))
    query = "SELECT gpuforest_predict('ab', t), gpuforest_predict('ba', t) FROM t"
    expected = conn.rows("SELECT 1 + (a > 0.5)::int, 1 + (b > 0.5)::int FROM t")
    assert NODE in conn.plan(query)
    assert conn.rows(query) == expected


@pytest.mark.parametrize("takes_savepoint", [False, True])
def test_plpgsql_sees_a_version_that_an_older_transaction_commits(new_cluster, takes_savepoint):
    """The reader's two snapshots differ only in which transactions are still running."""
    cluster = new_cluster({"autovacuum": "off"})
    reader, deployer, other, third = (cluster.connect("cpu") for _ in range(4))
    third.execute("""CREATE TABLE unrelated (i int);
        CREATE FUNCTION score() RETURNS float8 LANGUAGE plpgsql
            AS $$BEGIN RETURN gpuforest_predict('m', ARRAY[1]); END$$""")
    third.load("m", constant_model(1))
    deployer.execute("BEGIN")
    deployer.load("m", constant_model(2))
    other.execute("BEGIN; INSERT INTO unrelated VALUES (1)")
    third.execute("INSERT INTO unrelated VALUES (1)")
    reader.execute("BEGIN")
    assert reader.value("SELECT score()") == 1
    if takes_savepoint:
        other.execute("SAVEPOINT s; INSERT INTO unrelated VALUES (1)")
    deployer.execute("COMMIT")
    assert reader.value("SELECT score()") == 2


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum({}) FROM t",
        "SELECT sum(gpuforest_predict('m', ARRAY[{}, a])) FROM t",
        "SELECT id FROM t JOIN g ON gid = grp WHERE {} > 0 ORDER BY a LIMIT 500",
    ],
)
def test_explain_shows_the_same_nodes_as_disabled(conn, query):
    if conn.info.server_version < 180000:
        pytest.skip("EXPLAIN shows disabled nodes from PostgreSQL 18")
    conn.set({"enable_seqscan": "off", "enable_indexscan": "off", "enable_sort": "off"})
    disabled = {}
    for batching in ("on", "off"):
        conn.set({"gpuforest.enable_batching": batching})
        nodes = plan_nodes(conn, query.format(SCORE), "COSTS OFF")
        disabled[batching] = sorted(node["Node Type"] for node in nodes if node["Disabled"])
    assert disabled["on"] == disabled["off"] != []
