"""Queries that score a whole table, each beside its twin that only reads features[1]."""

import math
import threading
from pathlib import Path

from in_sql.setting import COLUMNS, MAIN_MODELS, Connection, Setting, at_most, check, value

CHECKED_ROWS = 20_000
AVERAGE = "SELECT avg(gpuforest_predict('{}', {})) FROM {}"


def warm(setting: Setting, conn: Connection, model: str) -> str:
    """Readies the model, checks it against unbatched calls on the CPU, and returns its call."""
    setting.load(model)
    call = f"gpuforest_predict('{model}', features)"
    query = f"SELECT id, {call} FROM {setting.sample(CHECKED_ROWS)} ORDER BY id"
    with setting.connect("cpu") as scalar:
        scalar.execute("SET gpuforest.enable_batching = off")
        check(conn.execute(query).fetchall() == scalar.execute(query).fetchall(), query)
    return call


def select_list(setting: Setting) -> None:
    """A select list, a filter and a top 100, with no workers"""
    table = setting.txns()
    shapes = [
        ("select list", f"SELECT {{}} FROM {table}", 1.5, MAIN_MODELS[:2]),
        ("filter", f"SELECT id FROM {table} WHERE {{}} > {{}}", 1.3, MAIN_MODELS[:1]),
        ("top 100", f"SELECT id FROM {table} ORDER BY {{}} DESC LIMIT 100", 1.3, MAIN_MODELS[:1]),
    ]
    with setting.connect(setting.best_device()) as conn:

        def query(shape: str, score: str) -> str:
            """Each filter passes a hundredth of the rows."""
            percentile = f"percentile_cont(0.99) WITHIN GROUP (ORDER BY {score})"
            cut = value(conn, f"SELECT {percentile} FROM {setting.sample(CHECKED_ROWS)}")
            return shape.format(score, cut)

        for name, shape, target, models in shapes:
            scores = ["features[1]", *(warm(setting, conn, model) for model in models)]
            queries = [query(shape, score) for score in scores]
            twin, *times = setting.milliseconds(conn, *queries, explain=True)
            setting.report(f"{name}, features[1]", twin, "ms")
            for model, ms in zip(models, times, strict=True):
                setting.report_ratio(f"{name}, {model}", ms, twin, target)


def aggregate(setting: Setting) -> None:
    """avg() of the score, without and with parallel workers"""
    table = setting.txns()
    models = setting.trained(MAIN_MODELS)
    averages: dict[str, float] = {}
    for workers in (0, setting.workers):
        with setting.connect(setting.best_device(), workers) as conn:
            queries = [AVERAGE.format(model, "features", table) for model in models]
            for model, query in zip(models, queries, strict=True):
                warm(setting, conn, model)
                average = value(conn, query)
                check(math.isclose(average, averages.setdefault(model, average)), query)
            twin, *times = setting.milliseconds(
                conn, f"SELECT sum(features[1]) FROM {table}", *queries
            )
        setting.report(f"{workers} workers, sum(features[1])", twin, "ms")
        for model, ms in zip(models, times, strict=True):
            target = 1.0 if workers == 0 else 2.0 if model == "forest500" else 1.5
            setting.report_ratio(f"{workers} workers, {model}", ms, twin, target)


def columns(setting: Setting) -> None:
    """A table with a column for each feature, with no workers"""
    table = setting.txn_columns() + " t"
    array = AVERAGE.format("boosted", f"ARRAY[{', '.join(COLUMNS)}]", table)
    row = AVERAGE.format("boosted", "t", table)
    with setting.connect(setting.best_device()) as conn:
        warm(setting, conn, "boosted")
        check(math.isclose(value(conn, array), value(conn, row)), row)
        last = f"SELECT sum({COLUMNS[-1]}) FROM {table}"
        twin, array_ms, row_ms = setting.milliseconds(conn, last, array, row)
    setting.report("columns, sum of the last", twin, "ms")
    setting.report_ratio("columns, ARRAY[...]", array_ms, twin, None)
    setting.report_ratio("columns, whole row", row_ms, array_ms, 1.2)


def private_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) / 1024


def peak_megabytes(conn: Connection, query: str) -> float:
    """The most private memory that the backend holds while it runs the query."""
    pid = conn.info.backend_pid
    running = threading.Thread(target=conn.execute, args=[query])
    peak = 0.0
    running.start()
    while running.is_alive():
        peak = max(peak, private_megabytes(pid))
        running.join(0.002)
    return peak


def memory(setting: Setting) -> None:
    """A backend's peak private memory, on a tenth of the table and on all of it"""
    with setting.connect(setting.best_device()) as conn:
        call = warm(setting, conn, "boosted")
        query = f"EXPLAIN (ANALYZE, TIMING OFF) SELECT id, {call} FROM {setting.txns()} LIMIT "
        tenth = peak_megabytes(conn, query + str(setting.rows // 10))
        whole = peak_megabytes(conn, query + str(setting.rows))
    setting.report("memory, a tenth of the rows", tenth, "MB")
    setting.report(
        "memory, all rows", whole, "MB", f"{whole / tenth:5.2f} x {at_most(whole / tenth, 1.05)}"
    )


def contributions(setting: Setting) -> None:
    """gpuforest_contributions for boosted, with no workers"""
    setting.load("boosted")
    total = "(SELECT sum(c) FROM unnest(gpuforest_contributions('boosted', features)) c)"
    margin = "(gpuforest_predict_margin('boosted', features))[1]"
    for device in sorted({"cpu", setting.best_device()}):
        rows = min(setting.rows, 200_000 if device == "gpu" and not setting.stand_in else 200)
        with setting.connect(device) as conn:
            error = value(conn, f"SELECT max(abs({total} - {margin})) FROM {setting.sample(100)}")
            check(error < 1e-4, "contributions add up to the margin")
            query = f"SELECT gpuforest_contributions('boosted', features) FROM {setting.txns()}"
            (ms,) = setting.milliseconds(conn, f"{query} LIMIT {rows}", explain=True)
        remark = "(at least 127,000 on an H100)" if device == "gpu" else ""
        setting.report(f"contributions, {device}", 1000 * rows / ms, "rows/s", remark)
