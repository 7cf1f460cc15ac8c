"""Runs a statement with batching and without, and collects all that a client could see of it."""

from typing import NamedTuple

import psycopg

NODE = "Custom Scan (GpuForest)"


class Outcome(NamedTuple):
    rows: list | None
    error: tuple | None
    notices: list


def outcome(conn, statement, batching, before="", after=None):
    """Changes nothing. The rows are the statement's own, followed by those of the query `after`."""
    rows = error = None
    with conn.transaction(force_rollback=True):
        conn.execute(f"SET LOCAL gpuforest.enable_batching = {batching}; {before}")
        conn.notices.clear()
        try:
            cursor = conn.execute(statement)
            rows = cursor.fetchall() if cursor.description else []
            rows = [repr(row) for row in rows + (conn.rows(after) if after else [])]
        except psycopg.Error as caught:
            if conn.closed:
                raise
            error = caught.sqlstate, caught.diag.message_primary, caught.diag.message_detail
    return Outcome(rows, error, list(conn.notices))


def agreed_outcome(conn, statement, before="", after=None, is_ordered=True):
    """Fails unless batching leaves the rows, the error and the notices as they were."""
    scalar = outcome(conn, statement, "off", before, after)
    batched = outcome(conn, statement, "on", before, after)
    if not is_ordered:
        for rows in (scalar.rows, batched.rows):
            (rows or []).sort()
    assert batched == scalar, f"{statement}\nbatched: {batched}\nscalar: {scalar}"
    return scalar


def plan_nodes(conn, statement, options="ANALYZE"):
    """Every node of the statement's plan, from the top. Changes nothing."""
    with conn.transaction(force_rollback=True):
        nodes = [conn.value(f"EXPLAIN ({options}, FORMAT JSON) {statement}")[0]["Plan"]]
    for node in nodes:
        nodes += node.get("Plans", [])
    return nodes


def rows_scored(conn, statement):
    """By each batch node, from the top."""
    return [node["Rows Scored"] for node in plan_nodes(conn, statement) if "Rows Scored" in node]
