"""Batching around other extensions' CustomScans, with support/provider.c as the extension."""

import pytest

from custom_scans import SERIAL, check_shapes, create_tables, custom_nodes, shapes_without
from support.batching import agreed_outcome, plan_nodes, rows_scored
from support.cluster import Cluster

SCORE = "gpuforest_predict('m', ARRAY[a, b, c])"

# `family` has the rows of `t`, in two tables that inherit from it.
FAMILY = """
    CREATE TABLE family (LIKE t);
    CREATE TABLE low () INHERITS (family);
    CREATE TABLE high () INHERITS (family);
    INSERT INTO low SELECT * FROM t WHERE id <= 300;
    INSERT INTO high SELECT * FROM t WHERE id > 300;
    ANALYZE family, low, high;
"""
KNOWN = {
    "provider.scan_name": "ColumnarScan",
    "provider.append_name": "ConstraintAwareAppend",
    "provider.modify_name": "ModifyHypertable",
}


@pytest.fixture(scope="module")
def cluster():
    with Cluster(SERIAL) as cluster:
        cluster.configure({"session_preload_libraries": cluster.build_library("provider")})
        with cluster.connect() as conn:
            create_tables(conn)
            conn.execute(f"{FAMILY}; SET search_path = plain; {FAMILY}")
        cluster.restart()
        yield cluster


@pytest.fixture
def conn(cluster):
    with cluster.connect("cpu") as conn:
        yield conn


def scored(conn, statement, after=None):
    """How many rows batch nodes score, once it is checked that they change nothing."""
    assert agreed_outcome(conn, statement, after=after).error is None
    return sum(rows_scored(conn, statement))


@pytest.mark.parametrize("is_known", [False, True])
def test_the_differential_shapes(conn, is_known):
    conn.set(KNOWN if is_known else {"provider.scan_name": "Unknown"})
    sources = ["t", "plain_view t", "family t" if is_known else "parts t"]
    check_shapes(conn, shapes_without(), sources, SERIAL, seed=is_known)


def test_a_scan_that_projects_gives_up_its_calls(conn):
    conn.set({"provider.scan_name": "Unknown"})
    query = f"SELECT id, {SCORE} FROM t WHERE grp = 3 AND {SCORE} > 0.3"
    assert scored(conn, query) == 100
    (scan,) = custom_nodes(conn, query, "Unknown")
    assert scan["Filter"] == "(t.grp = 3)"
    assert sorted(scan["Output"]) == ["a", "b", "c", "id"]


def test_its_whole_row_is_read_by_column(conn):
    conn.set({"provider.scan_name": "Unknown"})
    query = "SELECT id, gpuforest_predict('m', t) FROM t"
    assert scored(conn, query) == 700
    assert "t.*" not in custom_nodes(conn, query, "Unknown")[0]["Output"]


def test_a_scan_that_cannot_project_is_left_as_it_is(conn):
    conn.set({"provider.scan_name": "Unknown", "provider.scan_projects": "off"})
    assert scored(conn, f"SELECT id FROM t WHERE {SCORE} > 0.3") == 0
    assert scored(conn, f"SELECT id, {SCORE} FROM t") == 700
    assert scored(conn, f"SELECT max({SCORE}) FROM t") == 700


@pytest.mark.parametrize(("name", "is_batched"), [("Unknown", False), ("ColumnarScan", True)])
def test_only_a_known_scan_is_read_ahead_of_a_query_that_may_stop(conn, name, is_batched):
    conn.set({"provider.scan_name": name})
    assert (scored(conn, f"SELECT id FROM t WHERE {SCORE} > 0.3 LIMIT 50") > 0) == is_batched
    assert scored(conn, f"SELECT id, {SCORE} FROM t LIMIT 50") == 50


def test_where_current_of_finds_the_scan(conn):
    conn.set({"provider.scan_name": "ColumnarScan"})
    with conn.transaction(force_rollback=True):
        conn.execute(f"DECLARE c CURSOR FOR SELECT id, {SCORE} FROM t")
        last = conn.rows("FETCH 40 FROM c")[-1][0]
        conn.execute("FETCH 1 FROM c")
        conn.set({"provider.scan_name": ""})
        assert conn.column("DELETE FROM t WHERE CURRENT OF c RETURNING id") == [last + 1]


def test_nothing_below_an_unknown_node_changes(conn):
    conn.set({"provider.append_name": "Unknown", "provider.modify_name": "Unknown"})
    query = f"SELECT id, gpuforest_predict('n', ARRAY[a, b, c]) FROM family WHERE {SCORE} > -1"
    assert scored(conn, query) == 700
    for statement in (query, f"INSERT INTO results {query}"):
        batched = custom_nodes(conn, statement, "Unknown", "VERBOSE")
        conn.set({"gpuforest.enable_batching": "off"})
        scalar = custom_nodes(conn, statement, "Unknown", "VERBOSE")
        conn.set({"gpuforest.enable_batching": "on"})
        assert batched[0]["Plans"] == scalar[0]["Plans"]


def test_below_a_known_append_each_node_names_its_table(conn):
    conn.set({"provider.append_name": "ConstraintAwareAppend"})
    query = f"SELECT id FROM family WHERE {SCORE} > 0.3"
    assert scored(conn, query) == 700
    tables = [node["Relation Name"] for node in custom_nodes(conn, query, "GpuForest")]
    assert tables == ["family", "low", "high"]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (f"INSERT INTO results SELECT id, {SCORE} FROM t WHERE {SCORE} > 0.3", 700),
        (f"UPDATE t SET b = {SCORE}", 700),
        (f"UPDATE t SET b = 0 WHERE grp + 1 = 4 AND {SCORE} > 0.3", 100),
        (f"DELETE FROM t WHERE id IN (SELECT id FROM plain.t WHERE {SCORE} > 0.3 ORDER BY 1)", 700),
        # The provider may act on these quals, and must find them where the planner put them.
        (f"DELETE FROM t WHERE {SCORE} > 0.3", 0),
        (f"UPDATE t SET b = 0 WHERE {SCORE} > 0.3 AND costly(grp)", 0),
    ],
)
def test_below_a_known_node_that_modifies(conn, statement, expected):
    conn.execute("""CREATE OR REPLACE FUNCTION costly(int) RETURNS bool STABLE COST 1e6
                    LANGUAGE plpgsql AS 'BEGIN RETURN true; END'""")
    conn.set({"provider.modify_name": "ModifyHypertable"})
    after = "SELECT id, b FROM t UNION ALL SELECT id, score FROM results ORDER BY 1, 2"
    assert scored(conn, statement, after) == expected
    assert plan_nodes(conn, statement)[0]["Custom Plan Provider"] == "ModifyHypertable"
