"""A pipeline on its raw table, beside its bare model on a table of the rows that it prepares.

Each table has only its model's features, and each column is of the first of boolean, integer and
float8 that holds its values, or else text. So neither is slowed by a type that it does not need.
"""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import payments
from in_sql.setting import (
    Connection,
    Setting,
    Skipped,
    at_most,
    backend_seconds,
    check,
    spent,
    value,
)
from pipeline_workloads import PIPELINES, SEED_ROWS, TREES_AND_DEPTHS, PipelineWorkload
from workloads import SCORING_SEED, Rows

MOST_ROWS = 2_000_000
TARGET = 1.1


def column_for(name: str, values: Rows) -> payments.Feature:
    if name in payments.CATEGORICAL:
        return next(feature for feature in payments.FEATURES if feature.name == name)
    present = values[~np.isnan(values)]
    if np.isin(present, (0, 1)).all():
        return payments.Feature(name, "boolean")
    return payments.Feature(name, "integer" if (present % 1 == 0).all() else "float8")


def fill(setting: Setting, table: str, names: list[str], rows: Rows, copies: int) -> None:
    def insert(_: int) -> None:
        with setting.connect() as conn:
            conn.execute(f"INSERT INTO {table} TABLE {table}_once")

    columns = [column_for(name, values) for name, values in zip(names, rows.T, strict=True)]
    with setting.new_table(table) as conn:
        if conn:
            declared = ", ".join(f"{column.name} {column.sql_type}" for column in columns)
            conn.execute(f"CREATE UNLOGGED TABLE {table} (id bigint, {declared})")
            conn.execute(f"CREATE UNLOGGED TABLE {table}_once (LIKE {table})")
            with conn.cursor().copy(f"COPY {table}_once FROM STDIN") as copy:
                copy.write(payments.as_copy_text(rows, columns))
            with ThreadPoolExecutor(min(8, setting.workers + 1)) as pool:
                list(pool.map(insert, range(copies)))
            conn.execute(f"DROP TABLE {table}_once")


def load(conn: Connection, file: Path, names: list[str] | None) -> str:
    query = "SELECT gpuforest_load(%s, %b, feature_names => %s)"
    conn.execute(query, [file.stem, file.read_bytes(), names])
    return file.stem


def compare(setting: Setting, conn: Connection, workload: PipelineWorkload) -> None:
    copies = max(1, min(setting.rows, MOST_ROWS) // SEED_ROWS)
    every = [feature.name for feature in payments.FEATURES]
    raw = payments.rows(SEED_ROWS, SCORING_SEED)[:, list(map(every.index, workload.columns()))]
    prepared = np.load(workload.prepared_file(setting.directory))["rows"]
    names = [f"x{i}" for i in range(prepared.shape[1])]
    fill(setting, "raw", workload.columns(), raw, copies)
    fill(setting, "prepared", names, prepared, copies)

    is_on_cpu = setting.best_device() == "cpu"
    clock = partial(backend_seconds, conn) if is_on_cpu else time.perf_counter
    for trees in TREES_AND_DEPTHS:
        models = {
            "prepared": load(conn, workload.bare_file(setting.directory, trees), names),
            "raw": load(conn, workload.whole_file(setting.directory, trees), None),
        }
        queries = [f"SELECT avg(gpuforest_predict('{m}', t)) FROM {t} t" for t, m in models.items()]
        # The tables' rows are in different orders, which can change the last bits of a sum.
        bare_answer, whole_answer = (value(conn, query) for query in queries)
        check(math.isclose(bare_answer, whole_answer, rel_tol=1e-11), queries[1])
        rounds = [
            [spent(clock, partial(conn.execute, query)) for query in queries]
            for _ in range(setting.repeats)
        ]
        bare, whole = 1e9 * np.min(rounds, axis=0) / (copies * SEED_ROWS)
        name = f"{workload.name}, {trees} tree{'s' * (trees > 1)}"
        setting.report(f"{name}, bare", bare, "ns/row")
        remark = f"{whole / bare:5.2f} x {at_most(whole / bare, TARGET)}"
        setting.report(f"{name}, pipeline", whole, "ns/row", remark)
    conn.execute("DROP TABLE raw, prepared")


def pipelines(setting: Setting) -> None:
    """avg() of a pipeline's score, beside its bare model's, on two million rows at most"""
    if not all(each.prepared_file(setting.directory).exists() for each in PIPELINES):
        raise Skipped(f"{setting.directory} lacks the pipelines")
    with setting.connect(setting.best_device()) as conn:
        for workload in PIPELINES:
            compare(setting, conn, workload)
