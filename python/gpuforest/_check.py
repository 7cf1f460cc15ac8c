"""Compares the database's answers with the model's, and finds the columns that explain a gap."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuforest._errors import ROWS_IN_MESSAGE, ColumnDifference, Difference, MismatchError
from gpuforest._extension import Extension, Rows, Version, json_source
from gpuforest._model import Answer, Floats
from gpuforest._sample import as_json, scalar
from gpuforest._table import Table

PREPARE_ALIKE = (
    "Train on the values as the table has them, or score a view that prepares them as training did."
)
REAL = (
    "A driver reads a real as its shortest decimal, such as 0.3, which is not its value. Train on "
    "the column cast to float8, or score a view that casts it to numeric."
)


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


@dataclass
class Check:
    """A stored version, the sample's rows as they are sent to it, and what it must say of them."""

    extension: Extension
    version: Version
    sample: list[Any]
    answers: list[Answer]

    def _score(self, answer: Answer, rows: Rows) -> Floats:
        return self.extension.score(answer.function, self.version, rows)

    def on_sample(self) -> None:
        rows = json_source(as_json(self.sample))
        for answer in self.answers:
            if differences := _differences(answer, self._score(answer, rows)):
                raise MismatchError(self.version.name, len(self.sample), differences)

    def on_table(self, table: Table, rows: Rows) -> None:
        for answer in self.answers:
            if differences := _differences(answer, self._score(answer, rows)):
                columns = [table.column(feature) for feature in self.sample[0]]
                values = table.read(rows, columns, widen=True)
                causes = [
                    cause
                    for row, _, _ in differences[:ROWS_IN_MESSAGE]
                    for cause in self._causes(answer, row, columns, values[row])
                ]
                is_widened = any(_is_widened(cause, table) for cause in causes)
                notes = [REAL if is_widened else PREPARE_ALIKE]
                raise MismatchError(
                    self.version.name, len(self.sample), differences, table.name, causes, notes
                )

    def _causes(
        self, answer: Answer, row: int, columns: list[str], values: list[Any]
    ) -> list[ColumnDifference]:
        """The values that differ: those that change the answer on their own, if any does."""
        ours = self.sample[row]
        unequal = {
            feature: ColumnDifference(row, column, ours[feature], theirs)
            for feature, column, theirs in zip(ours, columns, map(scalar, values), strict=True)
            if theirs != ours[feature]
        }
        swapped = [ours | {feature: each.in_table} for feature, each in unequal.items()]
        before, *after = self._score(answer, json_source(as_json([ours, *swapped])))
        pairs = zip(unequal.values(), after, strict=True)
        return [each for each, scores in pairs if (scores != before).any()] or [*unequal.values()]


def _is_widened(cause: ColumnDifference, table: Table) -> bool:
    return (
        table.types[cause.column] == "real"
        and isinstance(cause.in_sample, float)
        and float(np.float32(cause.in_sample)) == cause.in_table
    )
