"""Finds the sample's rows in a table or view, and reads them as the extension does."""

import re
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import sql
from psycopg.rows import tuple_row

from gpuforest._connection import Connection
from gpuforest._errors import Error
from gpuforest._extension import Rows, identifier
from gpuforest._model import label_text

# A name is taken as it is, and failing that as SQL would read it.
RELATION = """
    SELECT n.nspname, c.relname FROM pg_catalog.pg_class c, pg_catalog.pg_namespace n
    WHERE n.oid = c.relnamespace AND c.oid = coalesce(
        pg_catalog.to_regclass(pg_catalog.quote_ident(%(name)s)), pg_catalog.to_regclass(%(name)s))
"""

# A domain has its base type's category, and is described by that type's name.
COLUMNS = """
    SELECT a.attname, pg_catalog.format_type(coalesce(nullif(t.typbasetype, 0), t.oid), -1),
           t.typcategory::text,
           EXISTS (SELECT FROM pg_catalog.pg_constraint k
                   WHERE k.conrelid = a.attrelid AND k.contype = 'p' AND k.conkey = ARRAY[a.attnum])
    FROM pg_catalog.pg_attribute a, pg_catalog.pg_type t
    WHERE a.attrelid = %s::regclass AND a.attnum > 0 AND t.oid = a.atttypid ORDER BY a.attnum
"""

EXACT_FLOATS = "SET LOCAL extra_float_digits = 1"
NUMBERED = "pg_catalog.unnest(%s::text[]) WITH ORDINALITY sample (text, n)"


def _loosely(name: str) -> str:
    return re.sub(r"\W", "_", name).lower()


class Table:
    """A table or view, and its columns."""

    def __init__(self, conn: Connection, name: str) -> None:
        self._cursor = psycopg.Cursor(conn, row_factory=tuple_row)
        found = self._cursor.execute(RELATION, {"name": name}).fetchone()
        if found is None:
            raise Error(f'there is no table or view "{name}"; check its schema and its spelling')
        self.name = name
        self._sql = identifier(*found)
        columns = self._cursor.execute(COLUMNS, [sql.Identifier(*found).as_string(conn)]).fetchall()
        self.types: dict[str, str] = {column: type_name for column, type_name, _, _ in columns}
        self.primary_key: str | None = next((c for c, _, _, is_key in columns if is_key), None)
        self._categories = {column: category for column, _, category, _ in columns}

    def column(self, feature: str) -> str:
        """The column that the extension takes for a feature."""
        cut = feature.encode()[:63].decode(errors="ignore")
        alike = [column for column in self.types if _loosely(column) == _loosely(cut)]
        if cut not in alike and len(alike) != 1:
            raise Error(f'{self.name} has no column "{feature}"; it has {", ".join(self.types)}')
        return cut if cut in alike else alike[0]

    def _select(self, what: sql.Composable, rows: Rows) -> list[Any]:
        query = sql.SQL("SELECT {} FROM {} ORDER BY sample.n").format(what, rows.source)
        return self._cursor.execute(query, rows.params).fetchall()

    def rows_with(self, key: str, values: Sequence[Any]) -> Rows:
        """A copy of one row for each value of the key, in their order.

        The table may lie on other servers, which cannot see a model before it is committed.
        """
        column = self.column(key)
        source = sql.SQL(NUMBERED + " JOIN {} t ON t.{} = sample.text::{}").format(
            self._sql, identifier(column), sql.SQL(self.types[column].replace("%", "%%"))
        )
        texts = [None if value is None else label_text(value) for value in values]
        self._cursor.execute(EXACT_FLOATS)
        found = self._select(
            sql.SQL("sample.n, (t.*)::text"), Rows(sql.SQL("t.*"), source, [texts])
        )
        counts = [0] * len(values)
        for n, _ in found:
            counts[n - 1] += 1
        for text, count in zip(texts, counts, strict=True):
            if count != 1:
                raise Error(
                    f'{self.name} has {count or "no"} rows whose "{column}" is {text}; the key '
                    "must find exactly one for each row of the sample"
                )
        return self.rows_from([record for _, record in found])

    def first_records(self, count: int) -> list[str]:
        """Some rows, as text that rows_from() takes. Unlike rows_with(), this needs no key."""
        self._cursor.execute(EXACT_FLOATS)
        query = sql.SQL("SELECT (t.*)::text FROM {} t LIMIT %s").format(self._sql)
        return [record for (record,) in self._cursor.execute(query, [count])]

    def rows_from(self, records: list[str]) -> Rows:
        source = sql.SQL(NUMBERED + ", pg_catalog.unnest(ARRAY[sample.text::{}]) t")
        return Rows(sql.SQL("t.*"), source.format(self._sql), [records])

    def read(self, rows: Rows, columns: Sequence[str], *, widen: bool) -> list[Any]:
        """The values as a driver gives them, or with `widen`, as float8, boolean and text."""
        casts = {"N": "::float8", "B": ""}
        listed = sql.SQL(", ").join(
            sql.SQL(
                "t.{}" + (casts.get(self._categories[column], "::text") if widen else "")
            ).format(identifier(column))
            for column in columns
        )
        return self._select(listed, rows)
