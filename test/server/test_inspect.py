"""gpuforest_nodes and gpuforest_importance tell the truth about real libraries' models."""

import math

import pytest
from psycopg.rows import namedtuple_row

from support.corpus import corpus_cases, fixture_cases


def goes_left(node, value, names):
    if value is None or (node.zero_is_missing and abs(value) <= 1e-35):
        return node.missing_left
    if node.categories is None:
        return value <= node.threshold
    return (names[int(value)] if names else str(int(value))) in node.categories


def walk(nodes, tree, row, category_names):
    node = nodes[tree, "root"]
    while not node.is_leaf:
        if goes_left(node, row[node.position - 1], category_names.get(node.feature)):
            node = nodes[tree, node.left_child, node.left_is_leaf]
        else:
            node = nodes[tree, node.right_child, node.right_is_leaf]
    return node.node


def read_nodes(conn):
    rows = conn.cursor(row_factory=namedtuple_row).execute("SELECT * FROM gpuforest_nodes('m')")
    nodes = {}
    for node in rows:
        assert (node.tree, node.node, node.is_leaf) not in nodes
        nodes[node.tree, node.node, node.is_leaf] = node
        if node.depth == 0:
            nodes[node.tree, "root"] = node
    return nodes


@pytest.mark.parametrize("case", fixture_cases() + corpus_cases())
def test_the_rows_add_up_to_the_model(device_db, case):
    with device_db.connect() as conn, conn.transaction(force_rollback=True):
        case.load(conn)
        described = conn.rows(
            "SELECT trees, nodes, depth FROM gpuforest_models WHERE active AND name = 'm'"
        )
        counted = conn.rows("""
            SELECT count(DISTINCT tree), count(DISTINCT (tree, node, is_leaf)), max(depth)
            FROM gpuforest_nodes('m')""")
        assert counted == described
        cover = conn.value("SELECT sum(cover) FROM gpuforest_nodes('m') WHERE NOT is_leaf")
        shared = conn.value("SELECT sum(cover) FROM gpuforest_importance('m')")
        assert (shared or 0) == pytest.approx(cover or 0)


def is_lightgbm(case):
    """It compares in float64, so the walk needs no rounding."""
    return case.facts["library"] == "lightgbm" and case.sheet("leaves")


@pytest.mark.parametrize("case", fixture_cases(is_lightgbm))
def test_walking_the_rows_reaches_the_leaves_that_the_library_did(conn, case):
    case.load(conn)
    nodes, leaves = read_nodes(conn), case.sheet("leaves").numbers()
    rows = case.sheet("rows").numbers()
    for row, expected in zip(rows, leaves, strict=False):
        values = [None if math.isnan(value) else value for value in row]
        categories = case.facts.get("categories", {})
        reached = [walk(nodes, tree, values, categories) for tree in range(len(expected))]
        assert reached == list(expected)
