"""Joins carry a table's tuples up to the batch node, which gives what their columns would."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support.batching import agreed_outcome, outcome, plan_nodes, rows_scored
from support.database import Database, wait_until
from support.models import random_model

ROWS = 3000
NAMES = [f"x{i}" for i in range(9)] + ["added"]
FEATURES = ", ".join(NAMES)
SCORE = "gpuforest_predict('m', t)"
JOIN = "t JOIN few USING (g)"
LEFT_JOIN = "t LEFT JOIN few ON few.g = t.g AND share + id > 9"
FILL_LIVE = "TRUNCATE live; INSERT INTO live SELECT * FROM t WHERE id <= 1000"
METHODS = ["hashjoin", "mergejoin", "nestloop"]


@pytest.fixture(scope="module")
def database():
    with Database.create() as created:
        yield created


@pytest.fixture(scope="module")
def tables(database):
    """Rows of t have NULLs, a toasted value and a dropped column, and half lack the last column."""
    types = ["float8", "numeric", "real"] * 3
    columns = ", ".join(
        f"CASE WHEN random() > 0.1 THEN random() END::{kind} AS {name}"
        for name, kind in zip(NAMES, types, strict=False)
    )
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
    return conn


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


@pytest.mark.parametrize(("work_mem", "scored"), [("4MB", "t.id > 900"), ("64kB", "t.id % 99 = 0")])
def test_a_tuple_that_joins_to_several_rows_passes_through(conn, work_mem, scored):
    """The node goes idle where no row needs a score, and wakes where they do."""
    join_by(conn, "hashjoin")
    conn.execute(f"SET LOCAL work_mem = '{work_mem}'; SET LOCAL hash_mem_multiplier = 1")
    conn.load("large", random_model(len(NAMES), trees=300, feature_names=NAMES))
    score = f"gpuforest_predict('large', ARRAY[{FEATURES}])"
    costly = " + ".join(f"(t.id + many.id) / {n}.0" for n in range(3, 9))
    query = f"""SELECT many.id, pad, x1, note,
            CASE WHEN {costly} > 0 AND {scored} THEN {score} END AS score
        FROM t LEFT JOIN many ON many.id / 3 = t.id / 3"""
    assert 0 < rows_scored(conn, query)[0] < conn.value(f"SELECT count(score) FROM ({query}) q")
    check(conn, query)


@pytest.mark.parametrize("change", ["ANALYZE wide; ALTER TABLE wide DROP junk", ""])
def test_columns_stay_columns_if_the_tuples_may_be_far_wider(conn, change):
    """A hash join would write them to disk. The planner knows of no width for either column."""
    join_by(conn, "hashjoin")
    conn.execute(f"CREATE TABLE wide AS SELECT repeat('x', 1500) AS junk, * FROM t; {change}")
    query = f"SELECT gpuforest_predict('m', ARRAY[{FEATURES}]) FROM wide JOIN few USING (g)"
    assert feeds(conn, query) == ["rows"]


@pytest.mark.parametrize("join", ["t JOIN repeats USING (id)", "t LEFT JOIN repeats USING (id)"])
def test_a_row_that_joins_many_times_stays_whole_if_few_may_be_scored(conn, join):
    join_by(conn, "hashjoin")
    conn.execute(f"""CREATE TABLE repeats AS SELECT n % {ROWS} AS id, n
        FROM generate_series(1, {ROWS * 4}) n; ANALYZE repeats""")
    guarded = f"SELECT max(CASE WHEN n < 9 THEN {SCORE} END) FROM {join}"
    assert agreed_outcome(conn, guarded).rows
    assert "t.x0" not in conn.plan(guarded, "VERBOSE")
    assert "t.x0" in conn.plan(f"SELECT max({SCORE}), max(n) FROM {join}", "VERBOSE")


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


@pytest.fixture(scope="module")
def writer(database, tables):
    conn = database.connect()
    conn.execute("CREATE TABLE live (LIKE t INCLUDING ALL); " + FILL_LIVE + "; ANALYZE live")
    return conn


def outcome_after_waiting(conn, writer, statement, batching, before):
    """The statement comes to rows of `live` that are being changed, and has to recheck them."""
    writer.execute(FILL_LIVE)
    is_waiting = f"SELECT pg_blocking_pids({conn.info.backend_pid}) <> '{{}}'"
    with ThreadPoolExecutor() as pool, writer.transaction():
        writer.execute("""
            UPDATE live SET x0 = 1 - x0, x1 = NULL, x2 = 0.5, note = repeat(note, 900)
            WHERE id % 10 = 2;
            UPDATE live SET g = g + 1 WHERE id % 100 = 3;
            DELETE FROM live WHERE id % 100 = 4""")
        changed = "SELECT id, x3, md5(note) FROM live"
        result = pool.submit(outcome, conn, statement, batching, before, changed)
        wait_until(lambda: result.done() or writer.value(is_waiting))
        assert not result.done(), result.result()
    assert result.result().error is None
    return sorted(result.result().rows)


@pytest.mark.parametrize(
    ("method", "statement"),
    [
        *((method, "UPDATE live t SET x3 = {} FROM few WHERE few.g = t.g") for method in METHODS),
        ("hashjoin", "DELETE FROM live t USING few WHERE few.g = t.g AND {} > share"),
        ("hashjoin", "SELECT id, {}, md5(note) FROM live t JOIN few USING (g) FOR UPDATE OF t"),
        ("hashjoin", "SELECT {} FROM t JOIN live l USING (id) FOR SHARE OF l"),
        (
            "hashjoin",
            "MERGE INTO live t USING few ON few.g = t.g WHEN MATCHED THEN UPDATE SET x3 = {}",
        ),
    ],
)
def test_a_row_that_changes_meanwhile_is_rechecked(tables, writer, method, statement):
    features = ", ".join(f"t.{name}" for name in NAMES)
    statement = statement.format(f"gpuforest_predict('m', ARRAY[{features}])")
    before = "".join(f"SET LOCAL enable_{other} = off;" for other in {*METHODS, "sort"} - {method})
    with tables.transaction():
        tables.execute(before)
        assert feeds(tables, statement) == ["tuples"]
    scalar = outcome_after_waiting(tables, writer, statement, "off", before)
    assert outcome_after_waiting(tables, writer, statement, "on", before) == scalar
