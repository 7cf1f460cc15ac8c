"""Batching on Citus's columnar tables."""

import pytest

from custom_scans import (
    SERIAL,
    check_shapes,
    create_tables,
    custom_nodes,
    needs_extension,
    shapes_without,
)
from support.batching import agreed_outcome, rows_scored
from support.database import Database

pytestmark = needs_extension("citus_columnar")

# `t` is made anew, since Citus cannot explain a whole row that has a dropped column.
TO_COLUMNAR = """
    CREATE EXTENSION citus_columnar;
    DROP TABLE t CASCADE;
    CREATE TABLE t USING columnar AS TABLE plain.t;
    CREATE VIEW barrier_view WITH (security_barrier) AS SELECT * FROM t WHERE id % 97 <> 0;
    ALTER TABLE parts_low SET ACCESS METHOD columnar;
    ALTER TABLE results SET ACCESS METHOD columnar;
    SET columnar.chunk_group_row_limit = 1000;
    CREATE TABLE long USING columnar AS
        SELECT i AS id, a, b, c, note FROM t, generate_series(id, 5000, 700) i ORDER BY i;
    ANALYZE;
"""


@pytest.fixture(scope="module")
def conn(server):
    with Database.create() as database:
        conn = database.connect("cpu")
        create_tables(conn)
        conn.execute(TO_COLUMNAR)
        conn.set(SERIAL)
        yield conn


def test_the_differential_shapes(conn):
    """Columnar tables cannot be changed or locked."""
    shapes = shapes_without("UPDATE", "DELETE") * 6
    check_shapes(conn, shapes, ["t", "t", "parts t", "barrier_view t"], SERIAL)


def test_chunk_groups_and_columns_are_still_skipped(conn):
    query = "SELECT id FROM long WHERE id > 4000 AND gpuforest_predict('m', ARRAY[a, b, c]) > 0.3"
    assert agreed_outcome(conn, query).rows
    assert rows_scored(conn, query) == [1000]
    (scan,) = custom_nodes(conn, query, "ColumnarScan")
    assert scan["Columnar Chunk Groups Removed by Filter"] == 4
    assert scan["Columnar Projected Columns"] == "id, a, b, c"
