"""What this package raises. The server's own errors arrive as psycopg's."""

from typing import Any, NamedTuple

ROWS_IN_MESSAGE = 5


class Error(Exception):
    """The base of this package's errors."""


class UnsupportedModelError(Error):
    """The object is not a fitted model that gpuforest can score exactly."""


class Difference(NamedTuple):
    """A row of the sample, by position from 0, and the two answers for it."""

    row: int
    expected: list[float]
    actual: list[float]


class MismatchError(Error):
    """The database and the model disagree on the sample. Nothing was stored."""

    def __init__(self, name: str, n_rows: int, differences: list[Difference]) -> None:
        self.differences = differences
        self._arguments = (name, n_rows, differences)
        lines = [
            f'model "{name}" was not deployed: the database disagrees with it on '
            f"{len(differences)} of {n_rows} sample rows",
            *(
                f"  row {row}: the model gives {expected}, the database {actual}"
                for row, expected, actual in differences[:ROWS_IN_MESSAGE]
            ),
        ]
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets it cross between processes. By default it would be rebuilt from its message."""
        return type(self), self._arguments, self.__dict__
