"""What this package raises and warns of. The server's own errors arrive as psycopg's."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

ROWS_IN_MESSAGE = 5


class Error(Exception):
    """The base of this package's errors."""


class UnsupportedModelError(Error):
    """The object is not a fitted model that gpuforest can score exactly."""


class UnsupportedConnectionError(Error, TypeError):
    """The object does not lead to a PostgreSQL database."""


class ModelWarning(UserWarning):
    """The model can be deployed, but may not score as you expect. Includes the server's notices."""


def warn(message: str) -> None:
    """Attributes the warning to the line that called this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("gpuforest.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ModelWarning, stacklevel=level)


class Difference(NamedTuple):
    """A row of the sample, by position from 0, and the two answers for it."""

    row: int
    expected: list[float]
    actual: list[float]


class ColumnDifference(NamedTuple):
    """A value that is not the same in a row of the sample and in that row of the table."""

    row: int
    column: str
    in_sample: Any
    in_table: Any


class MismatchError(Error):
    """The database and the model disagree on the sample. Nothing was stored."""

    def __init__(
        self,
        name: str,
        n_rows: int,
        differences: list[Difference],
        table: str | None = None,
        columns: Sequence[ColumnDifference] = (),
        notes: Sequence[str] = (),
    ) -> None:
        self.differences = differences
        self.columns = list(columns)
        self._arguments = (name, n_rows, differences, table, columns, notes)
        lines = [
            f'model "{name}" was not deployed: the database disagrees with it on '
            f"{len(differences)} of {n_rows} sample rows" + (f" of {table}" if table else "")
        ]
        for row, expected, actual in differences[:ROWS_IN_MESSAGE]:
            lines.append(f"  row {row}: the model gives {expected}, the database {actual}")
            lines.extend(
                f'    column "{each.column}" is {_shown(each.in_sample)} in the sample, and '
                f"{_shown(each.in_table)} in the table"
                for each in columns
                if each.row == row
            )
        super().__init__("\n".join([*lines, *notes]))

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets it cross between processes. By default it would be rebuilt from its message."""
        return type(self), self._arguments, self.__dict__


def _shown(value: Any) -> str:
    return "NULL" if value is None else repr(value)
