"""Batch nodes share one budget of memory, and pass rows through where a batch would not pay."""

import pytest

from support.batching import agreed_outcome, plan_nodes, rows_scored
from support.memory import peak_kilobytes, private_kilobytes
from support.models import random_model

SCORE = "gpuforest_predict('m', f)"


def partitioned(conn, partitions, rows, note_bytes):
    conn.load("m", random_model(2))
    conn.execute("CREATE TABLE t (id int, f float8[], note text) PARTITION BY HASH (id)")
    for i in range(partitions):
        conn.execute(f"""CREATE UNLOGGED TABLE t{i} PARTITION OF t
            FOR VALUES WITH (modulus {partitions}, remainder {i})""")
    conn.execute(f"""
        INSERT INTO t SELECT i, ARRAY[random(), random()], repeat('x', {note_bytes})
        FROM generate_series(1, {rows}) AS i;
        CREATE INDEX ON t (id); ANALYZE t;
        SET max_parallel_workers_per_gather = 0; SET jit = off""")


def growth_in_megabytes(conn, query):
    """While a cursor is part of the way through the query."""
    with conn.transaction():
        conn.execute(f"DECLARE c NO SCROLL CURSOR FOR {query}; FETCH 1 FROM c")
        before = private_kilobytes(conn.info.backend_pid)
        conn.execute("MOVE 25000 IN c")
        return (private_kilobytes(conn.info.backend_pid) - before) / 1024


def test_the_nodes_of_a_merge_append_share_the_budget(conn):
    partitioned(conn, 32, 40000, 1000)
    conn.execute("SET enable_sort = off; SET gpuforest.batch_memory = '4MB'")
    query = f"SELECT id, note, {SCORE} FROM t ORDER BY id"
    assert "Merge Append" in conn.plan(query)
    scored = rows_scored(conn, query)
    assert (len(scored), sum(scored)) == (32, 40000)
    assert growth_in_megabytes(conn, query) < 5


def test_partitions_that_are_read_in_turn_each_get_all_of_it(conn):
    partitioned(conn, 20, 20000, 1)
    conn.execute("SET gpuforest.batch_memory = '1MB'")
    nodes = plan_nodes(conn, f"SELECT id, {SCORE} FROM t")
    assert [node["Batches"] for node in nodes if "Batches" in node] == [1] * 20


def test_with_no_room_rows_go_to_single_calls(conn):
    partitioned(conn, 8, 500, 1)
    conn.execute("SET enable_sort = off; SET gpuforest.batch_memory = '64kB'")
    query = f"SELECT id, {SCORE} FROM t ORDER BY id"
    assert len(agreed_outcome(conn, query).rows) == 500
    assert rows_scored(conn, query) == [0] * 8


def test_an_error_gives_the_memory_back(conn):
    partitioned(conn, 1, 3000, 100)
    conn.execute("SET gpuforest.batch_memory = '256kB'")
    query = f"SELECT note, {SCORE} FROM t"
    batches = plan_nodes(conn, query)[0]["Batches"]
    for _ in range(10):
        assert agreed_outcome(conn, f"SELECT note, {SCORE} / (id - id) FROM t").error[0] == "22012"
    assert plan_nodes(conn, query)[0]["Batches"] == batches


def test_several_wide_models_still_get_large_batches(cpu_conn):
    columns = ", ".join(f"random()::real AS c{i}" for i in range(300))
    cpu_conn.execute(f"CREATE TABLE t AS SELECT {columns} FROM generate_series(1, 3000); ANALYZE t")
    for m in range(6):
        names = [f"c{30 * m + i}" for i in range(130)]
        cpu_conn.load(f"m{m}", random_model(130, seed=m, feature_names=names))
    query = f"""SELECT {", ".join(f"avg(gpuforest_predict('m{m}', t))" for m in range(6))} FROM t"""
    (node,) = [node for node in plan_nodes(cpu_conn, query) if "Batches" in node]
    assert node["Rows Scored"] == 6 * 3000
    assert node["Batches"] <= 6 * 4


def test_a_model_for_each_row(conn):
    conn.execute(
        "SELECT count(gpuforest_load('m' || i, %s::text)) FROM generate_series(0, 999) AS i",
        [random_model(2, trees=1, depth=1)],
    )
    conn.execute("""CREATE TABLE t AS SELECT 'm' || i % 1000 AS m, ARRAY[random(), random()] AS f
        FROM generate_series(1, 30000) AS i""")
    query = "SELECT gpuforest_predict(m, f) FROM t"
    assert len(agreed_outcome(conn, query).rows) == 30000
    assert growth_in_megabytes(conn, query) < 32


@pytest.mark.parametrize(
    ("guard", "least", "most"),
    [("id < 20", 19, 19), ("id > 100000", 47000, 50000), ("id % 5000 = 0", 1, 9)],
)
def test_a_node_that_scores_few_rows_goes_idle_until_more_are_wanted(cpu_conn, guard, least, most):
    cpu_conn.load("m", random_model(2))
    cpu_conn.execute("""CREATE TABLE t AS SELECT id, ARRAY[random(), random()] AS f
        FROM generate_series(1, 150000) AS id; ANALYZE t""")
    query = (
        f"SELECT count(s), sum(s) FROM (SELECT CASE WHEN {guard} THEN {SCORE} END AS s FROM t) z"
    )
    with cpu_conn.transaction():
        cpu_conn.execute("SET LOCAL max_parallel_workers_per_gather = 0")
        assert agreed_outcome(cpu_conn, query).error is None
        (scored,) = rows_scored(cpu_conn, query)
    assert least <= scored <= most


def test_short_rescans_make_no_batches(cpu_conn):
    cpu_conn.load("m", random_model(2))
    cpu_conn.execute("""CREATE TABLE k AS SELECT i / 3 AS g, ARRAY[random(), random()] AS f
        FROM generate_series(1, 3000) AS i; CREATE INDEX ON k (g); ANALYZE k""")
    query = f"""SELECT sum(s) FROM generate_series(1, 500) AS o,
        LATERAL (SELECT {SCORE} AS s FROM k WHERE g = o LIMIT 2) z"""
    assert agreed_outcome(cpu_conn, query).error is None
    assert sum(rows_scored(cpu_conn, query)) <= 2


def test_a_query_that_may_stop_does_not_search_far_for_rows_to_read_ahead(cpu_conn):
    cpu_conn.load("m", random_model(2))
    cpu_conn.execute("""CREATE TABLE t AS SELECT id, ARRAY[random(), random()] AS f
        FROM generate_series(1, 50000) AS id; ANALYZE t""")
    query = f"SELECT id FROM t WHERE id < 3 AND {SCORE} > -100 LIMIT 2"
    assert plan_nodes(cpu_conn, query)[-1]["Rows Removed by Filter"] < 2000


@pytest.mark.parametrize(
    ("function", "value"),
    [
        ("predict", "jsonb_build_object('a', 1, 'b', 2, 'note', repeat('x', 2000000))"),
        ("explain", "jsonb_build_object('a', 1, 'b', 2, 'note', repeat('x', 2000000))"),
        ("try_predict", "array_fill(1::real, ARRAY[500000])"),
    ],
    ids=["object", "explained object", "overlong array"],
)
def test_large_values_are_detoasted_one_at_a_time(db, conn, function, value):
    conn.load("m", random_model(2, feature_names=["a", "b"]))
    conn.execute(f"""CREATE TABLE one AS SELECT {value} AS f;
        CREATE TABLE t AS SELECT f FROM one, generate_series(1, 40)""")
    reader = db.connect("cpu")
    query = f"SELECT gpuforest_{function}('m', f) FROM t"
    assert "GpuForest" in reader.plan(query)
    before = peak_kilobytes(reader.info.backend_pid)
    assert len(reader.rows(query)) == 40
    assert peak_kilobytes(reader.info.backend_pid) - before < 30 * 1024
