"""Runs a statement with its table's pages sent to a GPU, and tells how its rows were sent."""

from typing import NamedTuple

from support.batching import outcome, plan_nodes

SEND_PAGES = "SET LOCAL gpuforest.send = pages"

# Even when pages are asked for, each scan sends this many rows first.
FIRST_ROWS = 16


class Sent(NamedTuple):
    """How many rows were scored each way. A tuple that the GPU declines counts among `as_rows`."""

    as_rows: int
    copied: int
    in_place: int


def sent_in(nodes):
    scored, copied, in_place = (
        sum(node.get(key, 0) for node in nodes)
        for key in ("Rows Scored", "Rows in Copied Pages", "Rows in Pages in Place")
    )
    return Sent(scored - copied - in_place, copied, in_place)


def sent(conn, statement):
    """With the connection's own settings. Changes nothing."""
    return sent_in(plan_nodes(conn, statement))


def sent_as_pages(conn, statement):
    with conn.transaction(force_rollback=True):
        conn.execute(SEND_PAGES)
        return sent(conn, statement)


def unbatched_on_cpu(conn, statement):
    return outcome(conn, statement, "off", "SET LOCAL gpuforest.device = cpu")


def agreed_with_pages(conn, statement):
    """Fails unless pages give the rows, the error and the notices of single calls on the CPU."""
    expected = unbatched_on_cpu(conn, statement)
    assert outcome(conn, statement, "on", SEND_PAGES) == expected, statement
    return expected


def assert_scored_from_pages(conn, statement, declined=0):
    """For one scan and one call, of which each row is returned."""
    n_rows = len(agreed_with_pages(conn, statement).rows)
    as_rows = FIRST_ROWS + declined
    assert sent_as_pages(conn, statement) == (as_rows, n_rows - as_rows, 0), statement
