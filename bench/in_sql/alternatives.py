"""What a user would do without gpuforest, on the same table and one core."""

import json
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import psycopg

from in_sql.setting import (
    ARRAY_ROW,
    COPY_HEADER,
    COPY_TRAILER,
    Connection,
    Setting,
    Skipped,
    check,
    seconds_of,
    value,
)

BULK_ROWS = 200_000
SLOW_ROWS = 10_000
SCORE_ROW = np.dtype(
    [("fields", ">i2"), ("id_length", ">i4"), ("id", ">i8"), ("length", ">i4"), ("score", ">f8")]
)

PLPYTHON = """
CREATE FUNCTION pg_temp.in_python(features real[]) RETURNS float8 LANGUAGE plpython3u AS $$
if "booster" not in SD:
    import sys
    sys.path += {path!r}
    import numpy, xgboost
    model = plpy.execute("SELECT gpuforest_export('boosted') AS file")[0]["file"]
    SD["array"] = numpy.array
    SD["booster"] = xgboost.Booster({{"nthread": 1}}, model_file=bytearray(model))
return float(SD["booster"].inplace_predict(SD["array"]([features], "float32"))[0])
$$
"""


def fill_scores(conn: Connection, score: str, table: str) -> Callable[[], object]:
    return lambda: conn.execute(f"INSERT INTO scores SELECT id, {score} FROM {table}")


def measure(
    setting: Setting,
    conn: Connection,
    name: str,
    model: str,
    table: str,
    fill: Callable[[], object],
) -> None:
    """Times one way of filling the table scores, and compares what it wrote with gpuforest."""
    conn.execute("CREATE TEMPORARY TABLE scores (id bigint, score float8)")
    seconds = seconds_of(fill)
    error = f"max(abs(score - gpuforest_predict('{model}', features)))"
    check(value(conn, f"SELECT {error} FROM scores JOIN {table} USING (id)") < 1e-5, name)
    rows = value(conn, "SELECT count(*) FROM scores")
    setting.report(f"{model}, {name}", rows / seconds, "rows/s")
    conn.execute("DROP TABLE scores")


def with_gpuforest(setting: Setting) -> None:
    """INSERT ... SELECT with gpuforest"""
    table = setting.sample(BULK_ROWS)
    for model in ("boosted", "forest100"):
        setting.load(model)
        for device in sorted({"cpu", setting.best_device()}):
            with setting.connect(device) as conn:
                call = f"gpuforest_predict('{model}', features)"
                conn.execute(f"SELECT count({call}) FROM {table}")
                fill = fill_scores(conn, call, table)
                measure(setting, conn, f"gpuforest, {device}", model, table, fill)


def round_trip(setting: Setting) -> None:
    """Binary COPY out, XGBoost in Python, binary COPY back"""
    try:
        import xgboost
    except ImportError as error:
        raise Skipped("xgboost is not installed") from error
    setting.load("boosted")
    booster = xgboost.Booster({"nthread": 1}, model_file=setting.file("boosted"))
    table = setting.sample(BULK_ROWS)

    with setting.connect("cpu") as conn:

        def fill() -> None:
            # psql is quicker at this than psycopg, which returns to Python for every row.
            export = f"COPY {table} TO STDOUT (FORMAT binary)"
            exported = subprocess.check_output(["psql", "--no-psqlrc", "--command", export])
            rows = np.frombuffer(exported[len(COPY_HEADER) : -len(COPY_TRAILER)], ARRAY_ROW)
            scores = np.empty(len(rows), SCORE_ROW)
            scores["fields"], scores["id_length"], scores["length"] = 2, 8, 8
            scores["id"] = rows["id"]
            scores["score"] = booster.inplace_predict(rows["values"]["value"].astype(np.float32))
            with conn.cursor().copy("COPY scores FROM STDIN (FORMAT binary)") as copy:
                copy.write(COPY_HEADER + scores.tobytes() + COPY_TRAILER)

        measure(setting, conn, "export to Python and back", "boosted", table, fill)


def plpython(setting: Setting) -> None:
    """XGBoost in a PL/Python function"""
    setting.load("boosted")
    table = setting.sample(SLOW_ROWS)
    with setting.connect("cpu") as conn:
        try:
            conn.execute("CREATE EXTENSION IF NOT EXISTS plpython3u")
            conn.execute(PLPYTHON.format(path=[p for p in sys.path if "site-packages" in p]))
            conn.execute(f"SELECT pg_temp.in_python(features) FROM {table} LIMIT 1")
        except psycopg.Error as error:
            raise Skipped(
                f"the server has no PL/Python with XGBoost: {error.diag.message_primary}"
            ) from error
        fill = fill_scores(conn, "pg_temp.in_python(features)", table)
        measure(setting, conn, "PL/Python", "boosted", table, fill)


def as_case(tree: dict[str, list[Any]], node: int = 0) -> str:
    if tree["left_child"][node] < 0:
        return f"{tree['leaf_value'][node]!r}::float8"
    test = f"features[{tree['feature'][node] + 1}] <= {tree['threshold'][node]!r}::float8"
    left, right = (as_case(tree, tree[side][node]) for side in ("left_child", "right_child"))
    return f"CASE WHEN {test} THEN {left} ELSE {right} END"


def case_expressions(setting: Setting) -> None:
    """The trees written out as CASE expressions"""
    setting.load("forest100")
    trees = json.loads(setting.file("forest100").read_bytes())["trees"]
    table = setting.sample(BULK_ROWS)
    with setting.connect("cpu") as conn:
        conn.execute("SET jit = off")  # compiling 86,000 branches would take minutes
        fill = fill_scores(conn, f"({' + '.join(map(as_case, trees))}) / {len(trees)}", table)
        measure(setting, conn, "CASE expressions", "forest100", table, fill)
