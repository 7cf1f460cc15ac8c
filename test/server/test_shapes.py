"""Plans that are rearranged for batching, and less common ones: each agrees with no batching."""

import random
import re

import pytest

from rig import PARALLEL
from support.database import Database, raises
from support.models import random_model

ROWS = 2000
SCORE = "gpuforest_predict('m', features)"

SCHEMA = f"""
SELECT setseed(0.25);
CREATE TABLE t (id int PRIMARY KEY, grp int, a real, b real, features real[], score float8,
                seen timestamptz DEFAULT now());
INSERT INTO t SELECT i, i % 10, a, b, ARRAY[a, b]
FROM (SELECT i, random() a, random() b FROM generate_series(1, {ROWS}) i) s;
CREATE TABLE g AS SELECT i AS gid, i / 20.0::float8 AS weight FROM generate_series(0, 11) i;
CREATE TABLE picks AS SELECT i * 4 AS pick, i / 500.0::float8 AS bar FROM generate_series(1, 500) i;
CREATE TABLE parts (LIKE t) PARTITION BY LIST (grp);
CREATE TABLE parts_few PARTITION OF parts FOR VALUES IN (0, 1, 2);
CREATE TABLE parts_rest PARTITION OF parts DEFAULT;
INSERT INTO parts SELECT * FROM t;
ANALYZE;
"""

LOOPS = {"enable_hashjoin": "off", "enable_mergejoin": "off", "enable_memoize": "off"}
HASHES = {"enable_nestloop": "off", "enable_mergejoin": "off"}
MERGES = {"enable_nestloop": "off", "enable_hashjoin": "off"}
SORTS = {"enable_hashagg": "off"}


@pytest.fixture(scope="module")
def tables():
    with Database.create() as database:
        conn = database.connect("cpu")
        conn.execute(SCHEMA)
        conn.load("m", random_model(2, feature_names=["a", "b"]))
        conn.load("n", random_model(2, feature_names=["a", "b"], seed=1))
        yield conn


@pytest.fixture
def conn(tables):
    with tables.transaction(force_rollback=True):
        tables.set({"max_parallel_workers_per_gather": 0})
        yield tables


def outcome(conn, statement, batching):
    """Its rows, or else what it leaves in the table."""
    with conn.transaction(force_rollback=True):
        conn.set({"gpuforest.enable_batching": batching})
        cursor = conn.execute(statement)
        return sorted(map(repr, cursor if cursor.description else conn.rows("TABLE t")))


def rows_scored(conn, statement):
    """Over all batch nodes, having checked that those change nothing."""
    assert outcome(conn, statement, "on") == outcome(conn, statement, "off")
    with conn.transaction(force_rollback=True):
        nodes = [conn.value(f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {statement}")[0]["Plan"]]
    for node in nodes:
        nodes += node.get("Plans", [])
    return sum(node.get("Rows Scored", 0) for node in nodes)


@pytest.mark.parametrize("window", ["ORDER BY id", "PARTITION BY grp ORDER BY id"])
def test_a_window_still_stops_at_its_run_condition(conn, window):
    query = f"""SELECT * FROM (SELECT {SCORE} s, id, row_number() OVER ({window}) n FROM t) w
        WHERE n <= 3"""
    assert "Run Condition" in conn.plan(query)
    assert rows_scored(conn, query) == len(conn.rows(query)) == (30 if "grp" in window else 3)


def test_a_call_may_choose_the_model_of_another(conn):
    model = "CASE WHEN gpuforest_predict('n', ARRAY[b, a]) > 0 THEN 'm' ELSE 'n' END"
    query = f"SELECT gpuforest_predict({model}, features) FROM t WHERE {SCORE} > 0"
    assert rows_scored(conn, query) >= ROWS


@pytest.mark.parametrize("settings", [HASHES, MERGES | SORTS, PARALLEL], ids=str)
@pytest.mark.parametrize("table", ["t", "parts t"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT max({x}), min({x}) FROM {t} WHERE {x} > 0",
        "SELECT grp, max({x}) FROM {t} WHERE {x} > 0 GROUP BY ROLLUP (grp) HAVING min({x}) < 9",
        "SELECT id, {x} FROM {t} WHERE {x} > 0 ORDER BY a",
        "SELECT id, max({x}) OVER (ORDER BY a) FROM {t} WHERE {x} > 0",
        "SELECT id, weight, {x} FROM {t} JOIN g ON gid = grp WHERE {x} > 0",
        "SELECT pick, max({x}) FROM {t} LEFT JOIN picks ON pick = id + 1 WHERE {x} > 0 GROUP BY 1",
    ],
)
def test_a_filter_shares_its_scores_with_the_nodes_above(conn, query, table, settings):
    conn.set(settings)
    assert rows_scored(conn, query.format(x=SCORE, t=table)) == ROWS


def test_a_row_that_a_join_makes_up_gets_a_score_of_its_own(conn):
    score = "gpuforest_predict('m', ARRAY[a, b])"
    query = f"SELECT gid, {score} FROM g LEFT JOIN t ON gid = grp AND {score} > 0"
    assert rows_scored(conn, query) > ROWS
    assert None not in dict(conn.rows(query)).values()


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT pick FROM picks JOIN t ON id = pick WHERE {SCORE} > 0",
        f"SELECT pick, {SCORE} FROM picks JOIN t ON id = pick WHERE {SCORE} > bar",
        f"SELECT max({SCORE}) FROM picks JOIN t ON id = pick WHERE {SCORE} > 0 AND a < 2",
        "SELECT pick FROM picks JOIN t ON id = pick WHERE gpuforest_predict('m', t) > 0",
    ],
)
def test_a_filter_on_the_lookups_of_a_nested_loop_is_batched(conn, query):
    conn.set(LOOPS)
    assert "Index Cond: (id = picks.pick)" in conn.plan(query)
    assert rows_scored(conn, query) == 500


@pytest.mark.parametrize("settings", [HASHES, PARALLEL | HASHES], ids=str)
def test_a_hash_join_reads_no_row_that_would_fail(conn, settings):
    conn.set(settings)
    query = "SELECT id FROM t JOIN g ON gid = grp WHERE {} AND weight {} 0 AND " + f"{SCORE} > 0"
    assert rows_scored(conn, query.format("abs(id) > 0 IS TRUE", ">=")) > ROWS * 0.9
    assert rows_scored(conn, query.format("1 / (id - 99) < 9 IS TRUE", "<")) == 0


def test_a_with_query_is_read_ahead_only_as_far_as_it_will_be_read(conn):
    query = (
        f"WITH c AS MATERIALIZED (SELECT {SCORE} s FROM t WHERE 1 / (id - %s) < 9) SELECT s FROM c"
    )
    assert rows_scored(conn, query % 0 + " UNION ALL SELECT max(s) FROM c") == ROWS
    assert rows_scored(conn, query % 99 + " LIMIT 98") == 0


@pytest.mark.parametrize("since", ["now() - interval '1 day'", "(SELECT min(seen) FROM t)"])
def test_a_bound_that_is_the_same_for_every_row_is_no_risk(conn, since):
    assert rows_scored(conn, f"SELECT id FROM t WHERE seen >= {since} AND {SCORE} > 0 LIMIT 9") > 9


@pytest.mark.parametrize("settings", [LOOPS, HASHES, MERGES], ids=str)
@pytest.mark.parametrize("features", ["features", "t", "ARRAY[a, bar]"])
def test_merge_batches_calls_on_its_target(conn, features, settings):
    conn.set(settings)
    score = f"gpuforest_predict('m', {features})"
    merge = f"""MERGE INTO t USING picks ON id = pick + 100
        WHEN MATCHED AND {score} > 0 THEN UPDATE SET score = {score}, a = 0
        WHEN MATCHED THEN DELETE
        WHEN NOT MATCHED THEN INSERT (id) VALUES (-pick)"""
    assert 475 <= rows_scored(conn, merge) <= 500


def test_a_limit_is_kept_in_a_parallel_worker(conn):
    is_old = conn.info.server_version < 160000
    conn.set(PARALLEL | {"min_parallel_table_scan_size": "1GB"})
    conn.set({"force_parallel_mode" if is_old else "debug_parallel_query": "on"})
    query = f"SELECT {SCORE} FROM t WHERE 1 / (id - 101) < 1 LIMIT "
    assert "Gather" in conn.plan(query + "100")
    assert rows_scored(conn, query + "100") == 100
    with raises("22012"), conn.transaction():
        conn.execute(query + "101")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT {x}, CASE WHEN {x} > 1 THEN gpuforest_explain('m', t) END FROM t",
        "SELECT id FROM t WHERE {x} > 1 AND {why} > 0",
        "SELECT max({why}) FROM t WHERE {x} > 1",
        "SELECT max({why}) FILTER (WHERE {x} > 1) FROM t",
    ],
)
def test_rows_are_explained_only_if_they_pass_the_guard(conn, query):
    flagged = conn.value(f"SELECT count(*) FROM t WHERE {SCORE} > 1")
    query = query.format(x=SCORE, why="(gpuforest_contributions('m', features))[1]")
    assert 0 < flagged < ROWS / 2
    assert rows_scored(conn, query) == ROWS + flagged


@pytest.mark.parametrize("settings", [HASHES, PARALLEL | HASHES], ids=str)
@pytest.mark.parametrize(
    "query",
    [
        "SELECT id, s FROM t, gpuforest_predict('m', features) s",
        "SELECT n, max(c) FROM parts t, unnest(gpuforest_contributions('m', features))"
        " WITH ORDINALITY u (c, n) GROUP BY n",
        "SELECT id, e FROM t LEFT JOIN jsonb_array_elements(gpuforest_explain('m', t)) e ON id < 9",
        f"SELECT id FROM t WHERE round({SCORE}) NOT IN (SELECT gid FROM g)",
        f"SELECT id, {SCORE} > ALL (SELECT weight FROM g WHERE gid < grp) FROM t",
        f"SELECT id, weight FROM t JOIN g ON gid = round({SCORE})",
        f"SELECT {SCORE} FROM t WHERE abs(id) > 0 EXCEPT SELECT weight FROM g",
    ],
)
def test_calls_in_unusual_places_are_batched(conn, query, settings):
    conn.set(settings | {"enable_nestloop": "on", "enable_sort": "off"})
    assert rows_scored(conn, query) >= ROWS - 1  # a hash join takes its first row unbatched


def wander(conn, declaration, seed):
    """What a cursor gives for a random walk, and the notices that closing it draws."""
    rng = random.Random(seed)
    moves = ["FETCH 1", "FETCH PRIOR", "FETCH RELATIVE 0", "FETCH {}", "FETCH BACKWARD {}"] * 3
    moves += ["MOVE {}", "MOVE BACKWARD {}", "FETCH ABSOLUTE {}", "FETCH LAST", "FETCH ALL"]
    conn.execute(declaration)
    seen = []
    for move in ["FETCH 40", *rng.choices(moves, k=60)]:
        cursor = conn.execute(move.format(rng.choice([2, 7, 30, 150])) + " FROM c")
        seen.append((move, cursor.statusmessage, cursor.description and cursor.fetchall()))
    conn.notices.clear()
    conn.execute("CLOSE c")
    return seen, "".join(conn.notices)


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id, {SCORE} FROM t WHERE id + 0 < 300",
        f"SELECT id, {SCORE} FROM t WHERE id < 100 ORDER BY id DESC",
        f"SELECT id, {SCORE} FROM t WHERE id IN (3, 5, 900, 901, 1500) ORDER BY id",
        f"SELECT id FROM parts WHERE id < 400 AND {SCORE} > 0",
        f"SELECT id, gpuforest_explain('m', t) FROM t WHERE id < 200 AND {SCORE} > 0",
        f"SELECT id, {SCORE} FROM t WHERE 1 / (id - 101) < 9 LIMIT 90 OFFSET 10",
        f"SELECT id, {SCORE} FROM t ORDER BY a LIMIT 120",
        f"SELECT id, {SCORE} FROM (SELECT * FROM t ORDER BY a LIMIT 70) s",
        "SELECT gpuforest_predict('m', ARRAY[i / 50.0, 0]) FROM generate_series(1, 50) i",
    ],
)
def test_a_plain_cursor_is_batched_and_scrolls(conn, query):
    conn.execute("LOAD 'auto_explain'")
    conn.set({"auto_explain.log_min_duration": 0, "auto_explain.log_level": "notice"})
    for seed in range(3):
        conn.set({"gpuforest.enable_batching": "on"})
        batched, plan = wander(conn, f"DECLARE c CURSOR FOR {query}", seed)
        conn.set({"gpuforest.enable_batching": "off"})
        assert batched == wander(conn, f"DECLARE c CURSOR FOR {query}", seed)[0]
        assert "GpuForest" in plan


def test_stacked_nodes_read_no_further_than_a_cursor_fetches(conn):
    conn.execute(f"""DECLARE c NO SCROLL CURSOR FOR
        SELECT gpuforest_predict('n', ARRAY[{SCORE}, a]),
               CASE WHEN id < 0 THEN gpuforest_predict('n', ARRAY[1 / (id - 40), a]) END
        FROM t WHERE 1 / (id - 101) < 1""")
    assert len(conn.rows("FETCH 100 c")) == 100


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*) FROM t WHERE {} > 0",
        "SELECT grp, max({0}) FROM t WHERE {0} > 0 GROUP BY grp",
        "SELECT max({0}) FROM parts t WHERE {0} > 0",
        "SELECT weight FROM t LEFT JOIN g ON gid = grp WHERE {} > 0",
    ],
)
@pytest.mark.parametrize("score", [SCORE, "gpuforest_predict('m', t)"])
def test_a_filter_holds_no_column_that_is_not_read_above(conn, query, score):
    conn.set(HASHES)
    query = query.format(score)
    assert rows_scored(conn, query) == ROWS
    outputs = re.findall(r"GpuForest.*\n *Output: (.*)", conn.plan(query, "VERBOSE"))
    assert outputs
    for output in outputs:
        assert not re.search(r"features|\*", output.partition("COALESCE")[0])


def test_a_window_that_stops_reads_no_row_that_would_fail(conn):
    query = f"""
        SELECT * FROM (
            SELECT s, row_number() OVER () AS n
            FROM (SELECT {SCORE} AS s FROM t WHERE 1 / (id - 99) < 9 OFFSET 0) scored) w
        WHERE n <= 50"""
    assert "Run Condition" in conn.plan(query)
    assert len(outcome(conn, query, "off")) == 50
    assert outcome(conn, query, "on") == outcome(conn, query, "off")


@pytest.mark.parametrize("operator", ["AND", "OR"])
def test_a_null_operand_does_not_skip_the_call_after_it(conn, operator):
    query = f"SELECT id, nullif(id % 3, 0) = 1 {operator} {SCORE} > 0 FROM t WHERE id <= 1800"
    assert rows_scored(conn, query) == 1200


@pytest.mark.parametrize(
    "condition", ["t IS NULL IS FALSE", "length(t::text) > 9", "ctid > '(0,0)'"]
)
def test_a_scans_filter_may_read_more_than_columns(conn, condition):
    assert rows_scored(conn, f"SELECT id, {SCORE} FROM t WHERE {condition}") == ROWS
