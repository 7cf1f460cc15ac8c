"""One CPU thread in SQL, scan included, beside each training library on rows in memory.

Both are timed in CPU time and in turns, and the best time of each counts. The library's rows are
converted beforehand to the form that it scores quickest.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import payments
from in_sql import tables
from in_sql.setting import (
    PAYMENTS_MODELS,
    Connection,
    Setting,
    at_least,
    backend_seconds,
    check,
    spent,
)
from workloads import SCORING_SEED, Rows

SQL_ROWS = 100_000
TOLERANCE = 1e-5  # XGBoost adds in float32

Predictor = Callable[[], Any]


def xgboost(path: Path, rows: Rows) -> Predictor:
    from xgboost import Booster

    booster, frame = Booster({"nthread": 1}, model_file=path), payments.as_frame(rows)
    return lambda: booster.inplace_predict(frame)


def lightgbm(path: Path, rows: Rows) -> Predictor:
    from lightgbm import Booster

    booster = Booster(model_file=path)
    return lambda: booster.predict(rows, num_threads=1)


def catboost(path: Path, rows: Rows) -> Predictor:
    from catboost import CatBoost, Pool

    model = CatBoost().load_model(str(path), format="json")
    pool = payments.as_pool(rows) if model.get_cat_feature_indices() else Pool(rows)
    return lambda: model.predict(pool, "Probability", thread_count=1)[:, 1]


# Each model's library, how many rows that gets, and how many times as fast gpuforest should be.
LIBRARIES = {
    "payments_xgboost": (xgboost, 10_000, 12),
    "payments_lightgbm": (lightgbm, 10_000, 40),
    "payments_catboost": (catboost, 100_000, 1.5),
    "catboost": (catboost, 100_000, 1.5),
}


def table_for(setting: Setting, model: str, rows: int) -> str:
    if model not in PAYMENTS_MODELS:
        return setting.sample(rows)
    return (tables.with_named_nulls if "catboost" in model else tables.plain)(setting, rows)


def compare(setting: Setting, conn: Connection, model: str) -> None:
    library, library_rows, target = LIBRARIES[model]
    count = min(SQL_ROWS, setting.rows)
    table = table_for(setting, model, count)
    features = "p" if model in PAYMENTS_MODELS else "features"
    call = f"gpuforest_predict('{model}', {features})"
    first = f"FROM {table} p ORDER BY id LIMIT {library_rows}"
    rows: Rows
    if model in PAYMENTS_MODELS:
        rows = payments.rows(tables.SEED_ROWS, SCORING_SEED)[: min(library_rows, count)]
    else:
        arrays = conn.execute(f"SELECT features {first}", binary=True).fetchall()
        rows = np.array(arrays, np.float32)[:, 0]
    predict = library(setting.file(model), rows)

    setting.load(model)
    scores: Rows = np.array(conn.execute(f"SELECT {call} {first}").fetchall())[:, 0]
    check(np.abs(scores - predict()).max() < TOLERANCE, model)

    query = f"SELECT avg({call}) FROM {table} p"
    rounds = [
        (
            spent(time.process_time, predict) / len(rows),
            spent(lambda: backend_seconds(conn), lambda: conn.execute(query)) / count,
        )
        for _ in range(setting.repeats)
    ]
    theirs, ours = 1e6 * np.min(rounds, axis=0)
    setting.report(f"{model}, its library", theirs, "us/row")
    remark = f"{theirs / ours:5.2f} x as fast {at_least(theirs / ours, target)}"
    setting.report(f"{model}, in SQL on the CPU", ours, "us/row", remark)


def one_thread(setting: Setting) -> None:
    """avg() of the score on one CPU thread, beside the model's library"""
    with setting.connect("cpu") as conn:
        for model in setting.trained(list(LIBRARIES)):
            try:
                compare(setting, conn, model)
            except ModuleNotFoundError as error:
                print(f"  skipped {model}: {error.name} is not installed")
