"""Reading ahead wastes little where it does not pay, and heeds what changes between two fetches."""

import re

import pytest

from support.batching import agreed_outcome, plan_nodes, rows_scored
from support.database import Database
from support.models import random_model

ROWS = 30000
SCORE = "gpuforest_predict('m0', f)"
NEXT_ZONE = "CASE current_setting('timezone') WHEN 'UTC' THEN 'Asia/Tokyo' ELSE 'UTC' END"


@pytest.fixture(scope="module")
def tables():
    with Database.create() as database:
        conn = database.connect("cpu")
        conn.execute(f"""
            CREATE TABLE t AS SELECT id, ARRAY[random(), random()] AS f, 'x' AS note,
                                     timestamptz '2020-01-01 UTC' AS seen
            FROM generate_series(1, {ROWS}) AS id; ANALYZE t""")
        conn.set({"max_parallel_workers_per_gather": 0, "jit": "off", "timezone": "UTC"})
        for seed in range(2):
            conn.load(f"m{seed}", random_model(2, seed=seed))
        yield conn


@pytest.fixture
def conn(tables):
    with tables.transaction(force_rollback=True):
        yield tables


def batch_node(conn, query):
    (node,) = [node for node in plan_nodes(conn, query) if "Batches" in node]
    return node


def test_a_node_whose_every_row_ends_a_buffer_goes_idle(conn):
    # The second call would fail, so the child, which could too, may not run ahead of it.
    query = f"""SELECT count(CASE WHEN {SCORE} > 1000 THEN gpuforest_predict_class('m0', f) END)
        FROM t WHERE length(note) > 0"""
    assert agreed_outcome(conn, query).error is None
    assert 0 < batch_node(conn, query)["Batches"] < ROWS / 10


def test_a_node_whose_every_row_has_its_own_model_goes_idle(conn):
    conn.execute(
        "SELECT count(gpuforest_load('n' || i, %s::text)) FROM generate_series(0, 999) AS i",
        [random_model(2, trees=1, depth=1)],
    )
    query = "SELECT sum(gpuforest_predict('n' || id % 1000, f)) FROM t"
    assert agreed_outcome(conn, query).error is None
    assert 0 < batch_node(conn, query)["Rows Scored"] < ROWS / 4


@pytest.mark.parametrize(
    ("guard", "is_idle"),
    [
        ("id > 0", False),
        ("id / 3.0 + id / 7.0 + id / 11.0 + id / 13.0 > 0", True),
        ("extract(hour FROM seen) + extract(dow FROM seen) + extract(doy FROM seen) > 0", True),
    ],
)
def test_a_node_whose_guard_costs_more_than_its_model_goes_idle(conn, guard, is_idle):
    conn.load("tiny", random_model(2, trees=1, depth=1))
    conn.load("large", random_model(2, trees=300, depth=4))
    query = "SELECT sum(CASE WHEN {} THEN gpuforest_predict('{}', f) END) FROM t"
    (scored,) = rows_scored(conn, query.format(guard, "tiny"))
    assert scored < ROWS / 4 if is_idle else scored == ROWS
    assert rows_scored(conn, query.format(guard, "large")) == [ROWS]


def test_a_node_goes_on_reading_pages_whose_features_are_null(conn):
    """That is quicker than passing the rows through. An idle node would miss the last few."""
    conn.execute(f"CREATE TABLE sparse AS SELECT CASE WHEN id > {ROWS - 9} THEN f END AS f FROM t")
    assert rows_scored(conn, f"SELECT sum({SCORE}) FROM sparse") == [9]


@pytest.mark.parametrize(
    ("window", "is_batched"),
    [
        ("lag({}) OVER w", True),
        ("lead({}, 2, 0) OVER w", True),
        ("first_value({}) OVER w", True),
        ("avg({}) OVER (w ROWS BETWEEN 50 PRECEDING AND 1 PRECEDING)", True),
        ("lag({}, 190) OVER w", False),
        ("lead({}, id) OVER w", False),
        ("lag(0, 1, {}) OVER w", False),
        ("nth_value({}, 190) OVER w", False),
        ("ntile(9 + ({} > 0)::int) OVER w", False),
        ("avg({}) OVER (w ROWS BETWEEN 190 FOLLOWING AND 191 FOLLOWING)", False),
        ("avg({}) OVER (w RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING)", False),
    ],
)
def test_a_window_argument_is_batched_only_if_most_rows_need_it(conn, window, is_batched):
    query = f"""SELECT {window.format(SCORE)} FROM t WHERE id <= 600
                WINDOW w AS (PARTITION BY id / 200 ORDER BY id)"""
    assert agreed_outcome(conn, query).error is None
    assert rows_scored(conn, query) == ([600] if is_batched else [])


def test_a_model_that_first_comes_late_is_batched(conn):
    conn.execute("SET LOCAL gpuforest.batch_memory = '1MB'")
    model = f"CASE WHEN id < {ROWS // 2} THEN 'm0' ELSE 'm1' END"
    assert rows_scored(conn, f"SELECT *, gpuforest_predict({model}, f) FROM t") == [ROWS]


@pytest.mark.parametrize("wanted", [2, 4, 17, 128, 1025])
def test_a_query_that_stops_has_scored_a_third_more_at_most(conn, wanted):
    query = f"SELECT id FROM t WHERE {SCORE} > -1000 LIMIT {wanted}"
    assert wanted <= batch_node(conn, query)["Rows Scored"] <= wanted * 4 / 3


@pytest.mark.parametrize("wanted", [2, 100])
def test_a_first_fetch_does_not_search_beyond_its_rows(conn, wanted):
    read = "SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 't'"
    before = conn.value(read)
    conn.execute(f"DECLARE c CURSOR FOR SELECT {SCORE} FROM t WHERE id <= {wanted}")
    assert len(conn.rows(f"FETCH {wanted} FROM c")) == wanted
    assert conn.value(read) - before == wanted


def rows_read(conn, query):
    """How many of the rows of `t` the query looks at."""
    read = """SELECT seq_tup_read + coalesce(idx_tup_fetch, 0) FROM pg_stat_xact_user_tables
              WHERE relname = 't'"""
    before = conn.value(read)
    conn.execute(query)
    return conn.value(read) - before


@pytest.mark.parametrize(
    "source",
    [
        "t WHERE id <= 1000 AND {}",
        "t WHERE id <= 1000 AND tableoid > 0 AND {}",
        "t WHERE id <= 1000 AND {} ORDER BY rank",
        "t JOIN few USING (id) WHERE {} OR few.other",
    ],
)
def test_a_query_that_stops_does_not_search_to_the_end(conn, source):
    conn.execute("""
        CREATE TABLE few AS SELECT id, false AS other FROM t WHERE id <= 1000;
        ALTER TABLE t ADD rank int GENERATED ALWAYS AS (id) STORED;
        CREATE INDEX ON t (rank); ANALYZE t, few;
        SET LOCAL enable_sort = off; SET LOCAL enable_nestloop = off""")
    query = f"SELECT id FROM {source.format(f'{SCORE} > -1000')} LIMIT 999"
    assert rows_read(conn, query) < ROWS / 5


@pytest.mark.parametrize("count", [30, 900])
def test_a_limit_above_a_filter_has_the_rows_that_it_is_sure_to_need_batched(conn, count):
    conn.execute("CREATE INDEX ON t (id); SET LOCAL enable_sort = off")
    query = f"SELECT id FROM t WHERE note = 'x' AND {SCORE} > 0 ORDER BY id LIMIT {count}"
    assert len(agreed_outcome(conn, query).rows) == count
    assert count <= batch_node(conn, query)["Rows Scored"] <= rows_read(conn, query)
    batched = rows_read(conn, query)
    conn.execute("SET LOCAL gpuforest.enable_batching = off")
    assert rows_read(conn, query) == batched


def test_a_limit_above_a_filter_on_a_nested_loops_lookups_is_batched(conn):
    conn.execute("""CREATE INDEX ON t (id); CREATE TABLE few AS SELECT id FROM t LIMIT 2000;
        ANALYZE few; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off""")
    query = f"SELECT id FROM few JOIN t USING (id) WHERE {SCORE} > 0 LIMIT 300"
    assert len(agreed_outcome(conn, query).rows) == 300
    assert batch_node(conn, query)["Rows Scored"] >= 300


def test_a_fetch_above_a_filter_reads_no_row_beyond_its_own(conn):
    last = conn.value(f"SELECT id FROM t WHERE {SCORE} > 0 OFFSET 499 LIMIT 1")
    declare = f"""DECLARE c NO SCROLL CURSOR FOR
        SELECT id FROM t WHERE 1 / (id - {last + 1}) < 9 AND {SCORE} > 0; MOVE 200 IN c"""
    assert len(agreed_outcome(conn, "FETCH 300 FROM c", declare).rows) == 300
    assert agreed_outcome(conn, "FETCH 301 FROM c", declare).error[0] == "22012"


def test_it_reads_ahead_once_single_calls_have_cost_more_than_a_search_could(conn):
    conn.load("large", random_model(2, trees=300, depth=4))
    conn.execute("CREATE INDEX ON t (id); SET LOCAL enable_sort = off")
    query = """SELECT id FROM t WHERE note = 'x' AND gpuforest_predict('large', f) > -1000
               ORDER BY id LIMIT 20000"""
    assert 10000 < batch_node(conn, query)["Rows Scored"] < 26000


def test_a_model_that_depends_on_a_setting_follows_it_between_fetches(conn):
    model = "CASE WHEN extract(timezone FROM now()) = 0 THEN 'm0' ELSE 'm1' END"
    declare = f"DECLARE c CURSOR FOR SELECT gpuforest_predict({model}, f) FROM t"
    before = f"{declare}; FETCH 20 FROM c; SET LOCAL timezone = 'Asia/Tokyo'"
    assert len(agreed_outcome(conn, "FETCH 20 FROM c", before).rows) == 20


def test_an_sql_function_follows_a_setting_that_its_caller_changes(conn):
    model = "CASE WHEN extract(timezone FROM seen) = 0 THEN 'm0' ELSE 'm1' END"
    conn.execute(f"""CREATE FUNCTION scores() RETURNS SETOF float8 STABLE LANGUAGE sql AS
        $$SELECT gpuforest_predict({model}, f) FROM t WHERE id <= 300$$""")
    query = f"SELECT scores(), set_config('timezone', {NEXT_ZONE}, true)"
    assert len(agreed_outcome(conn, query).rows) == 300


def test_an_array_that_the_child_helps_to_compute_is_warned_about(conn):
    query = "SELECT sum(gpuforest_predict('m0', ARRAY[f[1]::real, length(note)])) FROM t"
    assert len(agreed_outcome(conn, query).notices) == 1
    assert rows_scored(conn, query) == [ROWS]


def test_a_leader_holds_no_memory_for_partitions_that_it_does_not_read(conn):
    conn.execute("CREATE TABLE p (LIKE t) PARTITION BY HASH (id)")
    for i in range(8):
        conn.execute(f"CREATE TABLE p{i} PARTITION OF p FOR VALUES WITH (modulus 8, remainder {i})")
    conn.execute("""INSERT INTO p TABLE t; ANALYZE p; SET LOCAL max_parallel_workers_per_gather = 2;
        SET LOCAL parallel_setup_cost = 0; SET LOCAL min_parallel_table_scan_size = 0;
        SET LOCAL parallel_leader_participation = off""")
    held = "SELECT count(*) FROM pg_get_backend_memory_contexts() WHERE name = 'gpuforest node'"
    query = f"SELECT ({held} AND s IS NOT NULL) FROM (SELECT sum({SCORE}) AS s FROM p) z"
    assert "Gather" in conn.plan(query)
    assert conn.value(query) == 0


@pytest.mark.parametrize(
    ("actions", "scored"),
    [
        ("WHEN NOT MATCHED THEN INSERT VALUES (t.id, {0})", [300]),
        ("WHEN MATCHED AND t.id > 50 THEN DO NOTHING WHEN MATCHED THEN UPDATE SET e = {0}", [50]),
        ("WHEN MATCHED AND r.id > 50 THEN DO NOTHING WHEN MATCHED THEN UPDATE SET e = {0}", [50]),
        ("WHEN MATCHED AND t.id::text LIKE '777%' THEN UPDATE SET e = {0}", []),
        (
            "WHEN MATCHED AND t.id <= 50 THEN UPDATE SET e = {0}"
            " WHEN NOT MATCHED THEN INSERT VALUES (t.id, {0})",
            [350],
        ),
    ],
)
def test_merge_explains_only_the_rows_that_reach_an_action(conn, actions, scored):
    conn.execute("""CREATE TABLE r AS SELECT id, NULL::jsonb AS e FROM t WHERE id <= 700;
        CREATE TABLE arrivals AS SELECT * FROM t WHERE id <= 1000; ANALYZE r, arrivals""")
    actions = actions.format("gpuforest_explain('m0', f)")
    merge = f"MERGE INTO r USING arrivals t ON r.id = t.id {actions}"
    assert agreed_outcome(conn, merge, after="SELECT * FROM r ORDER BY id").error is None
    assert rows_scored(conn, merge) == scored


def test_a_window_scores_none_of_the_rows_that_its_run_condition_skips(conn):
    query = f"""SELECT sum(s) FROM (SELECT row_number() OVER w AS n, max({SCORE}) OVER w AS s FROM t
        WINDOW w AS (PARTITION BY id / 1000 ORDER BY id)) z WHERE n <= 2"""
    assert "Run Condition" in conn.plan(query)
    assert sum(rows_scored(conn, query)) < 100


@pytest.mark.parametrize(
    "query",
    [
        "SELECT {others} FROM t WHERE {score} > 1000",
        "SELECT CASE WHEN {score} > 1000 THEN {others} END FROM t",
        "SELECT sum({others}) FILTER (WHERE {score} > 1000) FROM t",
        "SELECT CASE WHEN gpuforest_predict('m0', ARRAY[id, id]) > 1000 THEN {others} END FROM t",
    ],
)
def test_few_models_are_scored_in_case_they_are_needed(conn, query):
    for i in range(10):
        conn.load(f"n{i}", random_model(2, seed=i))
    others = " + ".join(f"gpuforest_predict('n{i}', f)" for i in range(10))
    query = query.format(score=SCORE, others=others)
    assert agreed_outcome(conn, query).error is None
    models = [node["Model"] for node in plan_nodes(conn, query) if node.get("Rows Scored")]
    unguarded = re.findall(r"(?:^|, )(\w+)(?=,|$)", ", ".join(models))
    assert unguarded.count("m0") == 1
    assert len(unguarded) <= 5
