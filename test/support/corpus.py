"""Reads the cases of a corpus (test/fixtures/README.md), and puts their rows in tables."""

import csv
import json
import os
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
from psycopg import sql

from support import CHECKOUT

FIXTURES = CHECKOUT / "test/fixtures"
CORPUS = os.environ.get("GPUFOREST_CORPUS", "").rstrip("/")

# Relative to max(1, |expected|). XGBoost and ONNX Runtime add in float32; the others as we do.
TOLERANCES = {
    "xgboost": 1e-5,
    "onnx": 1e-5,
    "lightgbm": 1e-12,
    "catboost": 1e-12,
    "treelite": 1e-12,
}
ISOLATION_FOREST_TOLERANCE = 1e-7


class Sheet:
    """A CSV file whose first column is the id."""

    def __init__(self, path):
        with path.open(newline="", encoding="utf-8-sig") as file:
            header, *lines = csv.reader(file)
        self.names = header[1:]
        self.ids = [int(line[0]) for line in lines]
        self.cells = [[cell or None for cell in line[1:]] for line in lines]

    def numbers(self, prefix=""):
        """The columns whose names start so, with NaN for an empty cell."""
        chosen = [i for i, name in enumerate(self.names) if name.startswith(prefix)]
        return np.array([[float(row[i] or "nan") for i in chosen] for row in self.cells])

    def text(self, name):
        return [row[self.names.index(name)] for row in self.cells]


class Case:
    def __init__(self, folder):
        self.folder = folder
        self.name = folder.name
        self.facts = json.loads((folder / "case.json").read_text(encoding="utf-8"))
        self.model = folder / self.facts["model"]

    def sheet(self, name):
        path = self.folder / f"{name}.csv"
        return Sheet(path) if path.exists() else None

    @cached_property
    def expected(self):
        return self.sheet("expected")

    @property
    def tolerance(self):
        if self.facts["task"] == "anomaly":
            return ISOLATION_FOREST_TOLERANCE
        return TOLERANCES[self.facts["library"]]

    @property
    def classes(self):
        return [str(label) for label in self.facts["classes"] or []]

    @property
    def forms(self):
        """The tables of create_tables(), each with the expression that passes its features."""
        forms = {"by_array": "features", "by_row": "by_row", "by_jsonb": "features"}
        if "scored_from" in self.facts:
            del forms["by_array"]
        return forms

    def load(self, conn, name="m", content=None, **options):
        """Loads the model, with the case's feature names if the file has none."""
        content = content or self.model
        version = conn.load(name, content, force=True, **options)
        names = "SELECT feature_names FROM gpuforest_models WHERE name = %s AND version = %s"
        if not conn.value(names, [name, version]):
            conn.load(name, content, force=True, feature_names=self.sheet("rows").names, **options)

    def create_tables(self, conn):
        rows, named = self.sheet("rows"), self.sheet("rows_named")
        types = {
            name: "bigint" if all(isinstance(value, int) for value in values) else "text"
            for name, values in (self.facts.get("categories", {}) if named else {}).items()
        }
        create_table(conn, "by_row", named or rows, types)
        conn.execute("CREATE TABLE by_array (id bigint, features float8[])")
        with conn.cursor().copy("COPY by_array FROM STDIN") as copy:
            for number, cells in zip(rows.ids, rows.cells, strict=True):
                copy.write_row([number, cells])
        conn.execute("CREATE TABLE by_jsonb AS SELECT id, to_jsonb(by_row) AS features FROM by_row")
        conn.execute("ANALYZE by_array, by_row, by_jsonb")

    def check_outputs(self, conn, query, ids=None):
        """Asserts that a query gives the library's outputs: for these ids, or else for all."""
        positions = [self.expected.ids.index(number) for number in ids or self.expected.ids]
        assert_close(conn.column(query), self.expected.numbers("out_")[positions], self.tolerance)


def create_table(conn, table, sheet, types):
    """A table of the id and a column a feature, which is float8 unless `types` says otherwise."""
    columns = ", ".join(
        f"{sql.Identifier(name).as_string(conn)} {types.get(name, 'float8')}"
        for name in sheet.names
    )
    conn.execute(f"CREATE TABLE {table} (id bigint, {columns})")
    with conn.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for number, cells in zip(sheet.ids, sheet.cells, strict=True):
            copy.write_row([number, *cells])


def assert_close(got, expected, tolerance, what="outputs"):
    """A value that is not finite must be matched exactly."""
    got, expected = np.asarray(got, dtype=float), np.asarray(expected, dtype=float)
    assert got.shape == expected.shape, what
    with np.errstate(invalid="ignore"):
        close = np.abs(got - expected) <= tolerance * np.maximum(1, np.abs(expected))
    same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    wrong = np.argwhere(~np.where(np.isfinite(expected), close, same))
    assert not len(wrong), (
        f"{what}: {len(wrong)} of {got.size} differ, first at {wrong[0]}: "
        f"{got[tuple(wrong[0])]} is not {expected[tuple(wrong[0])]}"
    )


def cases_in(folder):
    cases = [Case(path.parent) for path in sorted(Path(folder).glob("*/case.json"))]
    assert cases, f"{folder} has no cases"
    return cases


def fixture_cases(wanted=lambda case: True):
    """The project's own cases, as pytest parameters."""
    return [pytest.param(c, id=f"fixture-{c.name}") for c in cases_in(FIXTURES) if wanted(c)]


def corpus_cases(wanted=lambda case: True, suffix=""):
    """The cases of $GPUFOREST_CORPUS, or one visible skip."""
    if not CORPUS or (suffix and not Path(CORPUS + suffix).is_dir()):
        skip = pytest.mark.skip(f"no corpus in $GPUFOREST_CORPUS{suffix}")
        return [pytest.param(None, id="corpus", marks=skip)]
    return [pytest.param(c, id=c.name) for c in cases_in(CORPUS + suffix) if wanted(c)]
