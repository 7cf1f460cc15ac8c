"""The places where reading rows ahead could show, one by one."""

import json

import psycopg
import pytest

from support.database import raises
from support.models import Split, plain_model, random_model

NODE = "Custom Scan (GpuForest)"
SCORE = "gpuforest_predict('m', features)"
ROWS = 5000
PARALLEL = {"parallel_setup_cost": 0, "parallel_tuple_cost": 0, "min_parallel_table_scan_size": 0}


@pytest.fixture
def conn(conn):
    conn.load("m", random_model(2, feature_names=["a", "b"]))
    conn.load("n", random_model(2, feature_names=["a", "b"], seed=1))
    conn.execute(f"""
        SET max_parallel_workers_per_gather = 0;
        CREATE TABLE t (id int PRIMARY KEY, a real, b real, features real[], score float8);
        INSERT INTO t SELECT i, a, b, ARRAY[a, b]
        FROM (SELECT i, random() a, random() b FROM generate_series(1, {ROWS}) i) s;
        ANALYZE t""")
    return conn


def unbatched(conn, query):
    with conn.transaction(force_rollback=True):
        conn.execute("SET LOCAL gpuforest.enable_batching = off")
        assert NODE not in conn.plan(query)
        return conn.rows(query)


def plan_nodes(conn, query):
    """Every node of the executed plan, from the top."""
    pending = [conn.value(f"EXPLAIN (ANALYZE, VERBOSE, BUFFERS, FORMAT JSON) {query}")[0]["Plan"]]
    for node in pending:
        pending += node.get("Plans", [])
    return pending


def batch_nodes(conn, query):
    return [node for node in plan_nodes(conn, query) if "Rows Scored" in node]


def rows_scored(conn, query):
    return [node["Rows Scored"] for node in batch_nodes(conn, query)]


@pytest.mark.parametrize(
    "statement",
    [
        f"SELECT {SCORE} FROM t",
        f"CREATE TABLE u AS SELECT id, {SCORE} FROM t",
        f"CREATE MATERIALIZED VIEW v AS SELECT id, {SCORE} FROM t",
        f"INSERT INTO t (id, score) SELECT -id, {SCORE} FROM t",
        f"UPDATE t SET score = {SCORE}",
        "MERGE INTO t USING t s ON t.id = s.id"
        " WHEN MATCHED THEN UPDATE SET score = gpuforest_predict('m', s.features)",
    ],
)
def test_a_first_statement_is_batched(conn, db, statement):
    assert rows_scored(db.connect(), statement) == [ROWS]


def test_copy_is_batched(conn):
    conn.execute("LOAD 'auto_explain'")
    conn.set({"auto_explain.log_min_duration": 0, "auto_explain.log_level": "notice"})
    with conn.cursor().copy(f"COPY (SELECT {SCORE} FROM t) TO STDOUT") as copy:
        scores = [(float(score),) for (score,) in copy.rows()]
    assert NODE in conn.notices[-1]
    assert scores == unbatched(conn, f"SELECT {SCORE} FROM t")


def test_merge_writes_the_right_scores(conn):
    conn.execute("CREATE TABLE arrivals AS SELECT id + 2500 AS id, features FROM t")
    merge = """MERGE INTO t USING arrivals s ON t.id = s.id
        WHEN MATCHED AND gpuforest_predict('n', s.features) > 0
            THEN UPDATE SET score = gpuforest_predict('m', s.features) + t.a
        WHEN MATCHED THEN UPDATE SET score = gpuforest_predict('m', t.features)
        WHEN NOT MATCHED THEN INSERT (id, score) VALUES (s.id, gpuforest_predict('n', s.features))
    """
    assert NODE in conn.plan(merge)
    tables = []
    for batching in ("on", "off"):
        with conn.transaction(force_rollback=True):
            conn.execute(f"SET LOCAL gpuforest.enable_batching = {batching}")
            conn.execute(merge)
            tables.append(conn.rows("SELECT id, score FROM t WHERE score IS NOT NULL ORDER BY id"))
    assert len(tables[0]) == ROWS
    assert tables[0] == tables[1]


def test_the_first_argument_of_coalesce_is_not_guarded(conn):
    query = "SELECT coalesce(gpuforest_predict('m', to_jsonb(t)), -1) FROM t"
    assert rows_scored(conn, query) == [ROWS]


def test_a_repeated_call_is_scored_once(conn):
    query = f"SELECT {SCORE}, gpuforest_predict_margin('m', features) FROM t WHERE {SCORE} > 0"
    assert rows_scored(conn, query) == [ROWS]
    assert rows_scored(conn, f"SELECT min({SCORE}), max({SCORE}) FROM t") == [ROWS]


@pytest.mark.parametrize("features", ["features", "ARRAY[a, b]", "t"])
def test_two_models_share_one_upload(conn, features):
    query = f"SELECT gpuforest_predict('m', {features}), gpuforest_predict('n', {features}) FROM t"
    assert rows_scored(conn, query) == [ROWS]
    assert conn.rows(query) == unbatched(conn, query)


def test_the_model_may_vary_by_row(conn):
    query = "SELECT gpuforest_predict((ARRAY['m', 'n', 'm@1'])[1 + id % 3], features) FROM t"
    (node,) = batch_nodes(conn, query)
    assert node["Rows Scored"] == ROWS
    assert node["Batches"] < ROWS / 50
    assert conn.rows(query) == unbatched(conn, query)


def test_only_the_rows_returned_are_explained(conn):
    query = f"SELECT {SCORE} s, gpuforest_explain('m', t) FROM t ORDER BY s DESC LIMIT 100"
    assert rows_scored(conn, query) == [100, ROWS]
    query = f"SELECT gpuforest_contributions('m', features) FROM t WHERE {SCORE} > 1"
    assert rows_scored(conn, query) == [len(conn.rows(query)), ROWS]


@pytest.mark.parametrize("limit", ["10", "10 OFFSET 5", "(SELECT 10)"])
def test_a_sort_still_learns_its_limit(conn, limit):
    nodes = plan_nodes(conn, f"SELECT {SCORE} FROM t ORDER BY a LIMIT {limit}")
    assert [node["Sort Method"] for node in nodes if "Sort Method" in node] == ["top-N heapsort"]
    assert [node["Rows Scored"] for node in nodes if "Batches" in node] == [
        15 if "5" in limit else 10
    ]


def test_a_limit_may_change_between_rescans(conn):
    query = f"""SELECT n, (SELECT count(s) FROM (SELECT {SCORE} s FROM t ORDER BY a LIMIT n) top)
        FROM unnest(ARRAY[3, 50, NULL, 0, 7]) n"""
    assert NODE in conn.plan(query)
    assert conn.rows(query) == [(3, 3), (50, 50), (None, ROWS), (0, 0), (7, 7)]


def test_a_limit_reads_no_row_that_would_fail(conn):
    query = f"SELECT {SCORE} FROM t WHERE 1 / (id - 101) < 1 LIMIT 100"
    assert rows_scored(conn, query) == [100]
    query = f"SELECT 1 / (id - 101), {SCORE} FROM t WHERE {SCORE} < 99 LIMIT 100"
    assert NODE in conn.plan(query)
    assert len(conn.rows(query)) == 100


@pytest.mark.parametrize("condition", ["true", f"{SCORE} < 99"])
def test_a_cursor_reads_no_row_that_would_fail(conn, condition):
    with conn.transaction(force_rollback=True):
        conn.execute(
            f"DECLARE c NO SCROLL CURSOR FOR SELECT {SCORE} FROM t"
            f" WHERE 1 / (id - 101) < 1 AND {condition}"
        )
        fetched = conn.rows("FETCH 60 c") + conn.rows("FETCH 40 c")
        assert fetched == unbatched(conn, f"SELECT {SCORE} FROM t LIMIT 100")
        with raises("22012"):
            conn.execute("FETCH 1 c")


def test_a_bad_row_fails_before_a_later_row_of_the_scan(conn):
    conn.execute("CREATE TABLE u AS SELECT id, features[1:1 + (id <> 50)::int] FROM t")
    with raises("22023", match="expects 2 features, not 1"):
        conn.execute(f"SELECT {SCORE} FROM u WHERE 1 / (id - 60) < 1")


def test_a_cursor_scrolls_and_outlives_its_transaction(conn):
    expected = unbatched(conn, f"SELECT id, {SCORE} FROM t")
    with conn.transaction():
        conn.execute(f"DECLARE plain CURSOR FOR SELECT id, {SCORE} FROM t")
        conn.execute(f"DECLARE held NO SCROLL CURSOR WITH HOLD FOR SELECT id, {SCORE} FROM t")
        conn.execute(f"DECLARE both_ways CURSOR WITH HOLD FOR SELECT id, {SCORE} FROM t")
        conn.execute("MOVE 10 plain; MOVE 10 both_ways; MOVE BACKWARD 3 both_ways")
        assert conn.rows("FETCH BACKWARD 2 plain") == [expected[8], expected[7]]
        assert conn.rows("FETCH 10 held") == expected[:10]
    assert conn.rows("FETCH ALL held") == expected[10:]
    assert conn.rows("FETCH ALL both_ways") == expected[7:]


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id, {SCORE} FROM t",
        f"SELECT id, {SCORE} FROM t FOR UPDATE",
        f"SELECT id, gpuforest_contributions('m', t) FROM t WHERE {SCORE} > 0 LIMIT 900",
        "SELECT id, gpuforest_predict('m', ARRAY[id, 0]) FROM t WHERE id < 50 ORDER BY id",
        f"SELECT id, {SCORE} FROM (SELECT * FROM t OFFSET 0) s",
    ],
)
def test_where_current_of_finds_the_row_fetched(conn, query):
    conn.execute("VACUUM t")
    with conn.transaction():
        conn.execute(f"DECLARE c CURSOR FOR {query}")
        for move in ["NEXT"] * 12 + ([] if "FOR UPDATE" in query else ["PRIOR", "NEXT"]):
            ((fetched, _),) = conn.rows(f"FETCH {move} c")
            assert conn.value("UPDATE t SET score = 1 WHERE CURRENT OF c RETURNING id") == fetched


@pytest.mark.parametrize(
    ("query", "is_batched"),
    [
        (f"SELECT nextval('s'), {SCORE} FROM t", True),
        (f"SELECT nextval('s'), {SCORE} FROM t WHERE {SCORE} > 0 LIMIT 7", True),
        (f"SELECT id, {SCORE} FROM t WHERE nextval('s') % 3 = 0", True),
        ("SELECT gpuforest_predict('m', ARRAY[nextval('s') % 9 / 9.0, a]) FROM t", True),
        (f"SELECT nextval('s'), {SCORE} FROM t WHERE nextval('s') % 3 = 0", False),
        (f"SELECT id FROM t WHERE nextval('s') % 3 = 0 AND {SCORE} > 0 LIMIT 7", False),
        (
            "SELECT CASE WHEN a > b THEN gpuforest_predict('m', ARRAY[nextval('s'), b]) END FROM t",
            False,
        ),
    ],
)
def test_volatile_functions_run_as_often_and_in_the_same_order(conn, query, is_batched):
    conn.execute("CREATE SEQUENCE s")
    assert (NODE in conn.plan(query)) == is_batched
    batched = conn.rows(query), conn.value("SELECT nextval('s')")
    conn.execute("ALTER SEQUENCE s RESTART")
    assert (unbatched(conn, query), conn.value("SELECT nextval('s')")) == batched


def test_no_row_is_locked_ahead(conn, db):
    with conn.transaction():
        conn.execute(f"SELECT FROM (SELECT * FROM t FOR UPDATE) s WHERE {SCORE} < 99 LIMIT 5")
        free = db.connect().rows("SELECT id FROM t FOR UPDATE SKIP LOCKED")
    assert len(free) == ROWS - 5


def test_row_security_and_barriers_come_first(conn, db):
    """The hidden rows are bad, and an error about one would give it away."""
    role = f"{db.name}_analyst"
    with conn.transaction(force_rollback=True):
        conn.execute(f"""
            UPDATE t SET features = '{{1, 2, 3}}' WHERE id % 2 = 1;
            CREATE VIEW evens WITH (security_barrier) AS SELECT * FROM t WHERE id % 2 = 0;
            ALTER TABLE t ENABLE ROW LEVEL SECURITY;
            CREATE POLICY evens ON t USING (id % 2 = 0);
            CREATE ROLE {role};
            GRANT SELECT ON t, evens, gpuforest_models TO {role};
            SET LOCAL ROLE {role}""")
        for table in ("t", "evens"):
            query = f"SELECT id FROM {table} WHERE {SCORE} > 0"
            assert rows_scored(conn, query) == [ROWS / 2]
            assert conn.rows(query) == unbatched(conn, query)


def test_pages_show_only_visible_rows_and_late_columns(conn, db):
    query = "SELECT id, late, gpuforest_predict('m', ARRAY[a, late]) FROM t"
    conn.execute(
        "ALTER TABLE t ADD late real DEFAULT 0.25; DELETE FROM t WHERE id BETWEEN 90 AND 900"
    )
    conn.execute("UPDATE t SET late = 0.75, score = 1 WHERE id % 5 = 0")
    other = db.connect()
    with other.transaction(force_rollback=True):
        other.execute("UPDATE t SET a = 9 WHERE id % 3 = 0")
        assert batch_nodes(conn, query)[0]["Feed"] == "pages"
        assert conn.rows(query) == unbatched(conn, query)


@pytest.mark.parametrize("batch_rows", [5, 8, 8192])
def test_runs_of_rows_stop_at_any_that_is_unusual(conn, batch_rows):
    conn.execute("""
        CREATE TABLE u AS SELECT CASE WHEN id % 29 > 0 THEN id END AS id, CASE
            WHEN id % 31 = 0 THEN NULL WHEN id % 37 = 0 THEN ARRAY[NULL, b] ELSE features
        END AS features FROM t""")
    conn.set({"gpuforest.batch_rows": batch_rows})
    query = f"SELECT {SCORE}, gpuforest_predict_leaves('n', features) FROM u"
    assert conn.rows(query) == unbatched(conn, query)
    node, scan = plan_nodes(conn, query)
    assert (node["Rows Scored"], scan["Actual Rows"]) == (ROWS - ROWS // 31, ROWS)


@pytest.mark.parametrize("kind", ["real", "float8"])
@pytest.mark.parametrize("width", [1, 15, 16, 17, 26, 27, 32, 45])
def test_an_aggregate_gets_each_rows_own_score(conn, kind, width):
    """The widths lie around whole cache lines, and around the longest short array header."""
    conn.load("w", random_model(width, trees=60))
    conn.execute(f"""
        CREATE TABLE u AS SELECT id::int2, CASE
            WHEN id % 31 = 0 THEN NULL
            WHEN id % 37 = 0 THEN NULL::{kind} || x[2:]
            WHEN id % 41 = 0 THEN ('[7:' || {width} + 6 || ']=' || x::text)::{kind}[]
            ELSE x
        END AS features
        FROM t, LATERAL (
            SELECT array_agg(abs(sin(id * i)))::{kind}[] x FROM generate_series(1, {width}) i) r""")
    query = "SELECT array_agg(gpuforest_predict('w', features)) FROM u"
    assert rows_scored(conn, query) == [ROWS - ROWS // 31]
    assert conn.rows(query) == unbatched(conn, query)


@pytest.mark.parametrize("odd", ["{1}", "{1, 2, 3}", "{{1, 2}}", "{}", "{1, NULL, 3}"])
def test_an_array_of_another_shape_within_a_run_is_refused(conn, odd):
    conn.execute(
        "CREATE TABLE u AS SELECT CASE id WHEN 3003 THEN %s ELSE features END AS features FROM t",
        [odd],
    )
    query = f"SELECT sum({SCORE}) FROM u"
    assert NODE in conn.plan(query)
    with pytest.raises(psycopg.DataError) as expected:
        unbatched(conn, query)
    with raises(expected.value.sqlstate) as caught:
        conn.execute(query)
    assert caught.value.diag.message_primary == expected.value.diag.message_primary


def test_the_statistics_count_each_row_read_once(conn):
    read = "SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 't'"
    with conn.transaction():
        before = conn.value(read)
        assert batch_nodes(conn, f"SELECT avg({SCORE}) FROM t")[0]["Feed"] == "pages"
        assert conn.value(read) - before == ROWS


def test_a_whole_row_fetches_only_the_columns_needed(conn):
    conn.execute("""
        ALTER TABLE t ADD essay text, ALTER essay SET STORAGE EXTERNAL;
        CREATE TABLE u (LIKE t INCLUDING STORAGE);
        INSERT INTO u SELECT id, a, b, features, 0, repeat('x', 20000) FROM t LIMIT 200""")
    for query in ("SELECT {} FROM u", "SELECT avg({}) FROM u"):
        query = query.format("gpuforest_predict('m', u)")
        assert conn.rows(query) == unbatched(conn, query)
        assert plan_nodes(conn, query)[0]["Shared Hit Blocks"] < 50


def test_serializable_scans_conflict_with_writers(conn, db):
    first, second = conn, db.connect()
    for each in (first, second):
        each.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        assert batch_nodes(each, f"SELECT avg({SCORE}) FROM t")[0]["Feed"] == "pages"
    first.execute("INSERT INTO t (id) VALUES (-1)")
    second.execute("INSERT INTO t (id) VALUES (-2)")
    first.execute("COMMIT")
    with raises("40001"):
        second.execute("COMMIT")


def test_parallel_workers_add_up_their_statistics(conn):
    query = f"SELECT count(*) FROM t WHERE {SCORE} > 0"
    expected = unbatched(conn, query)
    conn.set(
        PARALLEL | {"max_parallel_workers_per_gather": 2, "parallel_leader_participation": "off"}
    )
    assert "Gather" in conn.plan(query)
    assert rows_scored(conn, query) == [ROWS]
    assert conn.rows(query) == expected


def test_a_costly_model_makes_a_plan_parallel(conn):
    conn.load("costly", random_model(2, trees=3000, depth=2))
    conn.set({"max_parallel_workers_per_gather": 2, "min_parallel_table_scan_size": 0})
    assert "Gather" not in conn.plan(f"SELECT avg({SCORE}) FROM t")
    assert "Gather" in conn.plan("SELECT avg(gpuforest_predict('costly', features)) FROM t")


def test_a_generic_plan_is_batched_for_each_model(conn):
    conn.execute("SET plan_cache_mode = force_generic_plan")
    conn.execute("PREPARE p (text) AS SELECT sum(gpuforest_predict($1, features)) FROM t")
    for model in ("m", "n", "m"):
        assert rows_scored(conn, f"EXECUTE p ('{model}')") == [ROWS]
        direct = f"SELECT sum(gpuforest_predict('{model}', features)) FROM t"
        assert conn.rows(f"EXECUTE p ('{model}')") == unbatched(conn, direct)


def test_the_cost_of_scoring_does_not_switch_the_compiler_on(conn):
    if not conn.value("SELECT pg_jit_available()"):
        pytest.skip("the server has no JIT compiler")
    query = f"SELECT sum({SCORE}) FROM t"
    expected = unbatched(conn, query)
    for threshold, is_compiled in ((200, False), (0, True)):
        conn.set({"jit_above_cost": threshold})
        assert ("JIT" in json.dumps(conn.value(f"EXPLAIN (FORMAT JSON) {query}"))) == is_compiled
        assert conn.rows(query) == expected


def test_a_lookup_gets_no_node(conn):
    assert NODE not in conn.plan(f"SELECT {SCORE} FROM t WHERE id = 7")


def test_rows_newer_than_the_statistics_are_batched(conn):
    query = f"SELECT {SCORE} FROM t WHERE id > {ROWS}"
    assert "rows=1 " in conn.plan(query, "COSTS ON")
    assert NODE in conn.plan(query)


def test_a_failed_query_leaves_the_connection_as_it_was(conn):
    conn.load("steps", plain_model(Split(0, 0.5, 1, 2), n_features=2))
    before = "SELECT count(*) FROM pg_backend_memory_contexts WHERE name LIKE 'gpuforest%'"
    conn.execute(f"SELECT {SCORE} FROM t")
    contexts = conn.value(before)
    for _ in range(5):
        with pytest.raises(psycopg.errors.DivisionByZero):
            conn.execute(f"SELECT 1 / (id - 3000), {SCORE} FROM t")
    assert conn.value(before) == contexts
    assert set(conn.column("SELECT gpuforest_predict('steps', features) FROM t")) == {1, 2}
