"""A scan whose pages go to a GPU reads what any other would, and leaves the same traces."""

import uuid

import pytest

from rig import PARALLEL
from support.batching import outcome, plan_nodes
from support.database import raises
from support.models import random_model
from support.pages import (
    FIRST_ROWS,
    agreed_with_pages,
    assert_scored_from_pages,
    sent,
    unbatched_on_cpu,
)

ROWS = 3000
SCORE = "gpuforest_predict('m', t)"
SCORES = f"SELECT id, note, {SCORE} FROM t"


@pytest.fixture
def conn(gpu_conn):
    gpu_conn.load("m", random_model(2, feature_names=["a", "b"]))
    gpu_conn.execute(f"""
        CREATE TABLE t WITH (autovacuum_enabled = off) AS
        SELECT id, 'note ' || id AS note, random() AS a, random()::real AS b
        FROM generate_series(1, {ROWS}) AS id;
        ANALYZE t; SET gpuforest.send = pages""")
    return gpu_conn


def test_only_visible_tuples_are_scored(conn):
    with conn.transaction(force_rollback=True):
        conn.execute("UPDATE t SET a = 0 WHERE id % 3 = 0")
    conn.execute("DELETE FROM t WHERE id % 7 = 0 OR id BETWEEN 1000 AND 1500")
    with conn.transaction():
        conn.execute("UPDATE t SET b = 1 - b WHERE id % 5 = 0")
        assert_scored_from_pages(conn, SCORES)
    conn.execute("VACUUM t")
    assert_scored_from_pages(conn, SCORES)
    assert_scored_from_pages(conn, f"{SCORES} WHERE a > 0.9")


def test_a_temporary_table(conn):
    conn.execute("CREATE TEMP TABLE t AS TABLE public.t")
    assert_scored_from_pages(conn, SCORES)


@pytest.mark.parametrize("features", ["ARRAY[a, b]", "t"])
def test_partitions_with_their_columns_in_other_places(conn, features):
    conn.execute("""
        ALTER TABLE t RENAME TO whole;
        CREATE TABLE t (LIKE whole) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (1000);
        CREATE TABLE high (junk text, b real, note text, a float8, id int);
        ALTER TABLE high DROP junk;
        ALTER TABLE t ATTACH PARTITION high DEFAULT;
        INSERT INTO t TABLE whole; ANALYZE t""")
    score = f"gpuforest_predict('m', {features})"
    for query in (f"SELECT id, note, {score} FROM t", f"SELECT id FROM t WHERE {score} > 0"):
        assert agreed_with_pages(conn, query).rows
        assert sent(conn, query) == (2 * FIRST_ROWS, ROWS - 2 * FIRST_ROWS, 0)
    assert agreed_with_pages(conn, f"SELECT t, CASE WHEN id > 9 THEN {score} END FROM t").rows


def test_rescans(conn):
    query = f"""SELECT (SELECT sum({SCORE} * length(note)) FROM t WHERE id > least)
        FROM unnest('{{0, 2990, 5000, 100, 2000}}'::int[]) AS least"""
    assert agreed_with_pages(conn, query).rows
    assert sent(conn, query).copied > 2 * ROWS


def test_a_statement_does_not_read_what_it_inserts(conn):
    query = f"INSERT INTO t SELECT -id, note, {SCORE}, b FROM t RETURNING *"
    assert len(agreed_with_pages(conn, query).rows) == ROWS
    assert sent(conn, query).copied == ROWS - FIRST_ROWS


def test_a_parallel_scan(conn):
    expected = unbatched_on_cpu(conn, SCORES).rows
    conn.set(PARALLEL)
    assert "Parallel Seq Scan" in conn.plan(SCORES)
    assert sorted(outcome(conn, SCORES, "on").rows) == sorted(expected)
    rows = sent(conn, SCORES)
    assert rows.as_rows <= 4 * FIRST_ROWS
    assert rows.as_rows + rows.copied == ROWS


@pytest.mark.parametrize("options", ["NO SCROLL CURSOR", "CURSOR", "NO SCROLL CURSOR WITH HOLD"])
def test_cursors(conn, options):
    expected = unbatched_on_cpu(conn, SCORES).rows
    with conn.transaction():
        conn.execute(f"DECLARE c {options} FOR {SCORES}")
        rows = conn.rows("FETCH 100 FROM c")
        with conn.transaction(force_rollback=True):
            rows += conn.rows("FETCH 100 FROM c")
        if "HOLD" not in options:
            with conn.transaction(force_rollback=True):
                rows += conn.rows("FETCH ALL FROM c")
    if "HOLD" in options:
        rows += conn.rows("FETCH ALL FROM c")
    assert list(map(repr, rows)) == expected


def test_row_security_hides_rows_before_they_are_scored(conn):
    role = f"reader_{uuid.uuid4().hex}"
    with conn.transaction(force_rollback=True):
        conn.load("strict", random_model(2))
        conn.execute(f"""
            CREATE TABLE s AS SELECT id, id % 3 = 0 AS is_secret,
                CASE WHEN id % 3 = 0 THEN ARRAY[a] ELSE ARRAY[a, b] END AS f FROM t;
            ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON s USING (NOT is_secret);
            CREATE ROLE {role}; GRANT SELECT ON s TO {role};
            SELECT gpuforest_grant('strict', '{role}')""")
        query = "SELECT id, gpuforest_predict('strict', f) FROM s"
        assert agreed_with_pages(conn, query).error
        conn.execute(f"SET LOCAL ROLE {role}")
        assert len(conn.rows(query)) == ROWS * 2 // 3
        assert_scored_from_pages(conn, query)


@pytest.mark.parametrize("writes_first", [False, True])
def test_serializable_transactions_conflict(conn, device_db, writes_first):
    """A write is noticed by the scan's lock if it comes later, and by the scan itself if not."""
    write = f"UPDATE t SET a = 0 WHERE id = {ROWS - 1}"
    conn.execute("CREATE TABLE totals (total float8)")
    with device_db.connect() as other:
        for each in conn, other:
            each.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
        other.execute("TABLE totals")
        if writes_first:
            other.execute(write)
        plan = conn.plan(f"INSERT INTO totals SELECT sum({SCORE}) FROM t", "ANALYZE")
        assert f"Rows in Copied Pages: {ROWS - FIRST_ROWS}" in plan
        if not writes_first:
            other.execute(write)
        other.execute("COMMIT")
        with raises("40001"):
            conn.execute("COMMIT")


@pytest.mark.parametrize("where", ["true", "a > 0.5"])
def test_statistics_and_explain_count_the_same_rows(conn, where):
    query = f"{SCORES} WHERE {where}"
    counters = "SELECT seq_scan, seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 't'"

    def counts(batching):
        with conn.transaction():
            conn.execute(f"SET LOCAL gpuforest.enable_batching = {batching}")
            (before,) = conn.rows(counters)
            scan = plan_nodes(conn, query)[-1]
            (after,) = conn.rows(counters)
        added = [new - old for old, new in zip(before, after, strict=True)]
        return [*added, scan["Actual Rows"], scan.get("Rows Removed by Filter")]

    assert sent(conn, query).copied > 0
    assert counts("on") == counts("off")
    assert counts("on")[:2] == [1, ROWS]


@pytest.mark.parametrize("link", ["identity", "sigmoid", "exp", "softplus"])
def test_cutoffs_drop_the_same_rows_from_pages(conn, link):
    """The limit is a score that many rows have. Tuples with a NaN are declined."""
    conn.load("linked", random_model(2, trees=2, depth=2, feature_names=["a", "b"], link=link))
    conn.execute("""ALTER TABLE t ALTER b TYPE numeric; UPDATE t SET b = 'NaN' WHERE id % 9 = 0;
        SET gpuforest.batch_rows = 300""")
    score = "gpuforest_predict('linked', t)"
    limit = conn.value(f"SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY {score}) FROM t")
    scores = f"SELECT id, note, {score}, gpuforest_predict_leaves('linked', t) FROM t"

    def removed_by_filter(query):
        return sum(node.get("Rows Removed by Filter", 0) for node in plan_nodes(conn, query))

    for condition in (f"< {limit}", f"<= {limit}", f"> {limit}", f">= {limit}", "> 99"):
        query = f"{scores} WHERE {score} {condition}"
        assert removed_by_filter(query) == ROWS - len(agreed_with_pages(conn, query).rows)
        assert sent(conn, query).copied > ROWS / 2
    assert agreed_with_pages(conn, f"{scores} WHERE {score} BETWEEN {limit} AND {limit}").rows
    for order in (score, f"{score} DESC", f"{score} DESC, id DESC"):
        query = f"SELECT id, note, {score} FROM t ORDER BY {order} LIMIT 20"
        assert len(agreed_with_pages(conn, query).rows) == 20
        assert sent(conn, query).copied > ROWS / 2
