"""The calls that deploying makes to the extension."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import psycopg
from psycopg import sql
from psycopg.rows import tuple_row

from gpuforest._connection import Connection
from gpuforest._errors import Error
from gpuforest._model import CLASS, Floats


def identifier(*names: str) -> sql.Identifier:
    """For a query that has parameters, in which a percent sign is special."""
    return sql.Identifier(*(name.replace("%", "%%") for name in names))


class Rows(NamedTuple):
    """Rows to score: an expression for one row's features, over a FROM list that has `sample.n`."""

    features: sql.Composable
    source: sql.Composable
    params: list[Any]


def json_source(rows: list[str]) -> Rows:
    source = "pg_catalog.unnest(%s::text[]::jsonb[]) WITH ORDINALITY sample (features, n)"
    return Rows(sql.SQL("features"), sql.SQL(source), [rows])


class Version(NamedTuple):
    """A version that has been stored."""

    name: str
    number: int
    feature_names: list[str] | None
    class_labels: list[str] | None


class Extension:
    """Calls gpuforest wherever it is installed, whatever the connection's own factories are."""

    def __init__(self, conn: Connection) -> None:
        self._cursor = psycopg.Cursor(conn, row_factory=tuple_row)
        found = self._cursor.execute(
            "SELECT n.nspname FROM pg_catalog.pg_extension e, pg_catalog.pg_namespace n"
            " WHERE n.oid = e.extnamespace AND e.extname = 'gpuforest'"
        ).fetchone()
        if found is None:
            raise Error("this database lacks the extension: run CREATE EXTENSION gpuforest")
        self._schema = identifier(found[0])

    def _rows(self, query: str, params: Sequence[Any], *parts: sql.Composable) -> list[Any]:
        composed = sql.SQL(query).format(*parts, schema=self._schema)
        return self._cursor.execute(composed, params, binary=True).fetchall()

    def _send(self, content: bytes, piece_bytes: int) -> tuple[sql.SQL, list[bytes]]:
        """An expression for the content, and its parameters."""
        if len(content) <= piece_bytes:
            return sql.SQL("%b::bytea"), [content]
        self._cursor.execute(
            "CREATE TEMPORARY TABLE gpuforest_pieces (start bigint, piece bytea) ON COMMIT DROP;"
            " ALTER TABLE pg_temp.gpuforest_pieces ALTER piece SET STORAGE EXTERNAL"
        )
        for start in range(0, len(content), piece_bytes):
            piece = content[start : start + piece_bytes]
            self._cursor.execute(
                "INSERT INTO pg_temp.gpuforest_pieces VALUES (%s, %b)", [start, piece]
            )
        joined = "pg_catalog.string_agg(piece, '' ORDER BY start)"
        return sql.SQL(f"(SELECT {joined} FROM pg_temp.gpuforest_pieces)"), []

    def stage(
        self, name: str, content: bytes, options: dict[str, Any], piece_bytes: int
    ) -> Version:
        """Stores a version without activating it. The file is sent in pieces of that size."""
        named = sql.Composed([sql.SQL(", {} => %s").format(sql.Identifier(key)) for key in options])
        file, params = self._send(content, piece_bytes)
        query = "SELECT {schema}.gpuforest_load(%s, {}, activate => false{})"
        (number,) = self._rows(query, [name, *params, *options.values()], file, named)[0]
        query = (
            "SELECT feature_names, class_labels FROM {schema}.gpuforest_models"
            " WHERE name = %s AND version = %s"
        )
        return Version(name, number, *self._rows(query, [name, number])[0])

    def score(self, function: str, version: Version, rows: Rows) -> Floats:
        """One row of numbers for each row. A class is given by its position."""
        found = self._rows(
            "SELECT {schema}.{}(%s, {}) FROM {} ORDER BY sample.n",
            [f"{version.name}@{version.number}", *rows.params],
            sql.Identifier(function),
            rows.features,
            rows.source,
        )
        if function == CLASS:
            found = [([(version.class_labels or []).index(label)],) for (label,) in found]
        return np.array([values for (values,) in found], dtype=np.float64)

    def activate(self, version: Version, *, force: bool) -> None:
        query = "SELECT {schema}.gpuforest_activate(%s, %s::integer, %s)"
        self._rows(query, [version.name, version.number, force])
