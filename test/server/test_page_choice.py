"""What gpuforest.send chooses, what always goes as rows, and how much memory pages take."""

import pytest

from rig import PARALLEL
from support.batching import plan_nodes
from support.models import random_model
from support.pages import FIRST_ROWS, agreed_with_pages, sent, sent_as_pages

ROWS = 6000
NAMES = [f"c{i}" for i in range(40)]
WIDE = "SELECT sum(gpuforest_predict('wide', t)) FROM t"

# On a GPU, auto's choice also depends on how busy other processes keep it.
on_stand_in = pytest.mark.parametrize("gpu_conn", ["stand-in"], indirect=True)


@pytest.fixture
def conn(gpu_conn):
    """Numerics are dear to decode, and these are small enough for many to fit in a page."""
    gpu_conn.load("wide", random_model(len(NAMES), feature_names=NAMES))
    gpu_conn.load("narrow", random_model(1, feature_names=["id"]))
    columns = ", ".join(f"id % {7 + i} * 0.03 AS {name}" for i, name in enumerate(NAMES))
    gpu_conn.execute(f"""
        CREATE TABLE t AS SELECT id, id % 50 = 0 AS is_rare, {columns}
        FROM generate_series(1, {ROWS}) AS id;
        SET gpuforest.batch_rows = 200""")
    return gpu_conn


@on_stand_in
def test_auto_sends_pages_only_where_they_save_work(conn):
    assert sent(conn, WIDE).copied >= ROWS - 200

    conn.set({"gpuforest.batch_rows": 20})
    for query in "SELECT sum(gpuforest_predict('narrow', t)) FROM t", f"{WIDE} WHERE is_rare":
        assert sent(conn, query).copied == 0
        assert sent_as_pages(conn, query).copied > 0

    conn.set({"gpuforest.send": "rows"})
    assert sent(conn, WIDE) == (ROWS, 0, 0)


@on_stand_in
@pytest.mark.parametrize("many", [28, 63])
def test_auto_keeps_to_rows_when_many_workers_would_fill_the_bus(conn, many):
    """With 28 the bus could still carry these pages in place, but not as copies."""
    conn.set(PARALLEL | {"max_parallel_workers_per_gather": 2})
    assert "Parallel Seq Scan" in conn.plan(WIDE)
    assert sent(conn, WIDE).copied > ROWS / 2

    conn.set({"max_parallel_workers_per_gather": many, "max_parallel_workers": many})
    conn.execute(f"ALTER TABLE t SET (parallel_workers = {many})")
    assert sent(conn, WIDE) == (ROWS, 0, 0)


@on_stand_in
@pytest.mark.parametrize(("planned", "allowed"), [(2, 63), (63, 0)])
def test_workers_that_are_not_planned_or_not_allowed_do_not_fill_the_bus(conn, planned, allowed):
    conn.set(PARALLEL | {"max_parallel_workers_per_gather": 63, "max_parallel_workers": allowed})
    conn.execute(f"ALTER TABLE t SET (parallel_workers = {planned})")
    assert f"Workers Planned: {planned}" in conn.plan(WIDE)
    assert sent(conn, WIDE).copied > ROWS / 2


@on_stand_in
def test_auto_goes_back_to_rows_if_most_tuples_are_declined(conn):
    conn.execute("UPDATE t SET c39 = 'NaN' WHERE id % 10 > 0")
    conn.execute("CREATE INDEX in_order ON t (id); CLUSTER t USING in_order")
    assert 0 < sent(conn, WIDE).copied < sent_as_pages(conn, WIDE).copied / 2


def test_what_always_goes_as_rows(gpu_conn):
    conn = gpu_conn
    conn.load("m", random_model(2, feature_names=["a", "b"]))
    conn.load("swapped", random_model(2, feature_names=["b", "a"]))
    conn.execute("""
        CREATE TABLE t AS SELECT id, a, b, jsonb_build_object('a', a, 'b', b) AS doc
        FROM (SELECT id, random() AS a, random() AS b FROM generate_series(1, 500) AS id) s""")
    for query in (
        "SELECT gpuforest_predict('m', t) FROM t LIMIT 400",
        "SELECT gpuforest_predict('m', t) FROM t WHERE 1000 / id > 0",
        "SELECT gpuforest_predict('m', ARRAY[a + 1, b]) FROM t",
        "SELECT gpuforest_predict('m', doc) FROM t",
        "SELECT gpuforest_explain('m', t) FROM t",
        "SELECT gpuforest_predict('m', t), gpuforest_predict('swapped', t) FROM t",
    ):
        assert agreed_with_pages(conn, query).rows
        rows = sent_as_pages(conn, query)
        assert rows.as_rows >= 400 and rows.copied == 0, query
    query = "SELECT gpuforest_predict('m', t) FROM t"
    assert sent_as_pages(conn, query).as_rows == FIRST_ROWS
    conn.set({"gpuforest.device": "cpu"})
    assert sent_as_pages(conn, query) == (500, 0, 0)


def test_asking_for_pages_does_not_change_the_batches_of_a_query_that_may_stop(gpu_conn):
    gpu_conn.load("m", random_model(1, feature_names=["id"]))
    gpu_conn.execute("CREATE TABLE t AS SELECT id FROM generate_series(1, 2000) AS id; ANALYZE t")
    query = "SELECT id FROM t WHERE gpuforest_predict('m', t) > -100 LIMIT 500"

    def batches(send):
        gpu_conn.set({"gpuforest.send": send})
        (node,) = [node for node in plan_nodes(gpu_conn, query) if "Batches" in node]
        return node["Batches"]

    assert batches("pages") == batches("rows") > 0


@pytest.mark.parametrize("kilobytes", [256, 1024])
def test_copied_pages_count_toward_batch_memory(gpu_conn, kilobytes):
    """A node has three batches at once, so none may have more than a third of the memory."""
    gpu_conn.load("m", random_model(1, feature_names=["id"]))
    gpu_conn.execute(f"""
        CREATE TABLE t AS SELECT id, repeat('x', 1000) AS note FROM generate_series(1, 3000) AS id;
        SET gpuforest.send = pages; SET gpuforest.batch_memory = {kilobytes}""")
    query = "SELECT sum(gpuforest_predict('m', t)) FROM t"
    assert agreed_with_pages(gpu_conn, query).rows
    (node,) = [node for node in plan_nodes(gpu_conn, query) if "Batches" in node]
    assert node["Rows in Copied Pages"] == 3000 - FIRST_ROWS
    assert gpu_conn.value("SELECT pg_relation_size('t')") / node["Batches"] < kilobytes * 1024 / 3
