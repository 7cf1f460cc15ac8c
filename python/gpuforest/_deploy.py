"""Loads a model, checks it against its library, and activates it, in one transaction."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import psycopg
from psycopg import sql
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from gpuforest._errors import Difference, Error, MismatchError
from gpuforest._libraries import wrap
from gpuforest._model import Answer, Floats
from gpuforest._sample import check_sample, json_rows

# The time that libpq takes to send one message grows with the square of its size.
PIECE_BYTES = 16 << 20


class _Extension:
    """Calls gpuforest wherever it is installed, whatever the connection's own factories are."""

    def __init__(self, conn: psycopg.Connection[Any]) -> None:
        self._cursor = psycopg.Cursor(conn, row_factory=tuple_row)
        found = self._cursor.execute(
            "SELECT n.nspname FROM pg_catalog.pg_extension e, pg_catalog.pg_namespace n"
            " WHERE n.oid = e.extnamespace AND e.extname = 'gpuforest'"
        ).fetchone()
        if found is None:
            raise Error("this database lacks the extension: run CREATE EXTENSION gpuforest")
        self._schema = sql.Identifier(found[0].replace("%", "%%"))

    def _column(self, query: sql.SQL, params: Sequence[Any], *parts: sql.Composable) -> list[Any]:
        composed = query.format(*parts, schema=self._schema)
        return [row[0] for row in self._cursor.execute(composed, params, binary=True)]

    def _send(self, content: bytes) -> tuple[sql.SQL, list[bytes]]:
        """An expression for the content, and its parameters."""
        if len(content) <= PIECE_BYTES:
            return sql.SQL("%b::bytea"), [content]
        self._cursor.execute(
            "CREATE TEMPORARY TABLE gpuforest_pieces (start bigint, piece bytea) ON COMMIT DROP;"
            " ALTER TABLE pg_temp.gpuforest_pieces ALTER piece SET STORAGE EXTERNAL"
        )
        for start in range(0, len(content), PIECE_BYTES):
            piece = content[start : start + PIECE_BYTES]
            self._cursor.execute(
                "INSERT INTO pg_temp.gpuforest_pieces VALUES (%s, %b)", [start, piece]
            )
        joined = "pg_catalog.string_agg(piece, '' ORDER BY start)"
        return sql.SQL(f"(SELECT {joined} FROM pg_temp.gpuforest_pieces)"), []

    def stage(self, name: str, content: bytes, options: dict[str, Any]) -> int:
        named = sql.Composed([sql.SQL(", {} => %s").format(sql.Identifier(key)) for key in options])
        file, params = self._send(content)
        query = sql.SQL("SELECT {schema}.gpuforest_load(%s, {}, activate => false{})")
        return int(self._column(query, [name, *params, *options.values()], file, named)[0])

    def feature_names(self, name: str, version: int) -> list[str] | None:
        query = sql.SQL(
            "SELECT feature_names FROM {schema}.gpuforest_models WHERE name = %s AND version = %s"
        )
        names: list[str] | None = self._column(query, [name, version])[0]
        return names

    def score(self, function: str, model: str, rows: list[str]) -> Floats:
        query = sql.SQL(
            "SELECT {schema}.{}(%s, features) FROM pg_catalog.unnest(%s::text[]::jsonb[])"
            " WITH ORDINALITY sample (features, n) ORDER BY n"
        )
        return np.array(self._column(query, [model, rows], sql.Identifier(function)))

    def activate(self, name: str, version: int, *, force: bool) -> None:
        query = sql.SQL("SELECT {schema}.gpuforest_activate(%s, %s::integer, %s)")
        self._column(query, [name, version, force])


def _differences(answer: Answer, actual: Floats) -> list[Difference]:
    expected = answer.values
    agrees = np.zeros(len(expected), dtype=bool)
    if actual.shape == expected.shape:
        with np.errstate(invalid="ignore"):
            is_close = np.isfinite(expected) & (np.abs(actual - expected) <= answer.tolerance)
        is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
        agrees = np.asarray((is_close | is_same).all(axis=1))
    return [
        Difference(row, expected[row].tolist(), actual[row].tolist())
        for row in np.flatnonzero(~agrees).tolist()
    ]


def deploy(
    conn: psycopg.Connection[Any],
    name: str,
    model: Any,
    sample: Any,
    *,
    activate: bool = True,
    force: bool = False,
    comment: str | None = None,
    feature_names: Sequence[str] | None = None,
    class_labels: Sequence[str] | None = None,
    unknown_category: Literal["error", "missing"] | None = None,
    array_categories: Literal["codes", "names"] | None = None,
) -> int:
    """Stores a fitted model as the next version of `name`, commits, and returns that version.

    The database first scores `sample`, a data frame or an array that the model can predict on. If
    it disagrees with the model, this raises MismatchError and nothing is stored. With
    activate=False the version is only staged, as `name@version`. The other options are those of
    gpuforest_load().
    """
    if conn.info.transaction_status != TransactionStatus.IDLE:
        raise Error(
            "the connection has a transaction open, so nothing would be committed: "
            "call conn.commit() or conn.rollback() first"
        )
    wrapped = wrap(model)
    check_sample(sample)
    content = wrapped.export()
    given = {
        "comment": comment,
        "feature_names": None if feature_names is None else list(map(str, feature_names)),
        "class_labels": None if class_labels is None else list(map(str, class_labels)),
        "unknown_category": unknown_category,
        "array_categories": array_categories,
    }
    options = wrapped.options() | {key: value for key, value in given.items() if value is not None}
    answers = wrapped.answers(sample)

    with conn.transaction():
        extension = _Extension(conn)
        version = extension.stage(name, content, options)
        stored_names = extension.feature_names(name, version)
        rows = json_rows(
            sample,
            stored_names,
            by_name=feature_names is None and wrapped.was_fitted_by_name(stored_names),
            category_names=wrapped.knows_category_names(),
        )
        for answer in answers:
            actual = extension.score(answer.function, f"{name}@{version}", rows)
            if differences := _differences(answer, actual):
                raise MismatchError(name, len(rows), differences)
        if activate:
            extension.activate(name, version, force=force)
    return version
