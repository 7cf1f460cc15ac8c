"""Queries on payments, each beside its twin that reads the same rows and scores nothing."""

import math

from in_sql import tables
from in_sql.setting import Connection, Setting, at_most, check, value

MODEL = "payments_xgboost"
CHECKED_ROWS = 2000
SMALLER_ROWS = 1_000_000
LAST = tables.NAMES[-1]


def score(features: str, model: str = MODEL) -> str:
    return f"gpuforest_predict('{model}', {features})"


def warm(setting: Setting, conn: Connection, call: str, table: str) -> None:
    """Checks a call on `table p` against unbatched calls on the CPU."""
    query = f"SELECT id, {call} FROM {table} p ORDER BY id"
    with setting.connect("cpu") as scalar:
        scalar.execute("SET gpuforest.enable_batching = off")
        check(conn.execute(query).fetchall() == scalar.execute(query).fetchall(), query)


def aggregate(
    setting: Setting, name: str, source: str, last: str, models: list[str], targets: list[float]
) -> None:
    """avg() of the score of `source p`, without and with workers, beside the sum of `last`."""
    queries = [f"SELECT avg({score('p', model)}) FROM {source} p" for model in models]
    averages: dict[str, float] = {}
    for workers, target in zip((0, setting.workers), targets, strict=True):
        with setting.connect(setting.best_device(), workers) as conn:
            for model, query in zip(models, queries, strict=True):
                setting.load(model)
                warm(setting, conn, score("p", model), tables.plain(setting, CHECKED_ROWS))
                average = value(conn, query)
                check(math.isclose(average, averages.setdefault(model, average)), query)
            twin, *times = setting.milliseconds(conn, f"SELECT sum({last}) FROM {source}", *queries)
        setting.report(f"{name}, {workers} workers, no scoring", twin, "ms")
        for model, ms in zip(models, times, strict=True):
            setting.report_ratio(f"{name}, {workers} workers, {model}", ms, twin, target)


def whole_row(setting: Setting) -> None:
    """avg() of the score of whole rows of payments, beside the sum of the last column"""
    models = setting.trained([MODEL, "payments_lightgbm"])
    aggregate(setting, "payments", tables.plain(setting, setting.rows), LAST, models, [1.0, 1.3])


def view(setting: Setting) -> None:
    """The same through a view, whose filter on the time passes half of the rows"""
    table = tables.plain(setting, setting.rows)
    with setting.connect() as conn:
        middle = value(conn, f"SELECT created_at FROM {table} WHERE id = {setting.rows // 2}")
        conn.execute(
            f"CREATE OR REPLACE VIEW recent AS SELECT id, {', '.join(tables.NAMES)}"
            f" FROM {table} WHERE created_at > '{middle}'"
        )
    aggregate(setting, "view", "recent", LAST, [MODEL], [1.3, 1.3])


def other_types(setting: Setting) -> None:
    """The same on a table with other types, in another order"""
    setting.load(MODEL)
    table = tables.with_other_types(setting, setting.rows)
    with setting.connect(setting.best_device()) as conn:
        warm(setting, conn, score("p"), tables.with_other_types(setting, CHECKED_ROWS))
        floats = "attrelid = %s::regclass AND atttypid = 'float8'::regtype"
        query = f"SELECT attname FROM pg_attribute WHERE {floats} ORDER BY attnum DESC"
        last = value(conn, query, [table])
    aggregate(setting, "other types", table, last, [MODEL], [1.0, 1.3])


def join(setting: Setting) -> None:
    """The score above a hash join, beside the same join returning all 32 features"""
    setting.load(MODEL)
    table = tables.plain(setting, setting.rows)
    with setting.new_table("regions") as conn:
        if conn:
            region = "SELECT country, length(country) AS region"
            conn.execute(f"CREATE TABLE regions AS {region} FROM {tables.seed(setting)} GROUP BY 1")
    joined = f"FROM {table} p JOIN regions USING (country)"
    features = f"SELECT {', '.join(tables.NAMES)} {joined}"
    scored = {
        "the table's row": f"SELECT {score('p')} {joined}",
        "the join's row": f"SELECT {score('j')} FROM ({features}) j",
    }
    with setting.connect(setting.best_device()) as conn:
        conn.execute("SET enable_mergejoin = off; SET enable_nestloop = off")
        warm(setting, conn, score("p"), tables.plain(setting, CHECKED_ROWS))
        twin, *times = setting.milliseconds(conn, features, *scored.values(), explain=True)
    setting.report("join, no scoring", twin, "ms")
    for name, ms in zip(scored, times, strict=True):
        setting.report_ratio(f"join, {name}", ms, twin, 1.3)


def jsonb(setting: Setting) -> None:
    """avg() of the score of a jsonb column, beside the sum of one key, on a million rows at most"""
    setting.load(MODEL)
    rows = min(setting.rows, SMALLER_ROWS)
    table = tables.as_jsonb(setting, rows)
    query = f"SELECT avg({score('features')}) FROM {table}"
    with setting.connect(setting.best_device()) as conn:
        by_row = value(conn, f"SELECT avg({score('p')}) FROM {tables.plain(setting, rows)} p")
        check(math.isclose(value(conn, query), by_row), query)
        one_key = f"SELECT sum((features ->> '{LAST}')::float8) FROM {table}"
        twin, ms = setting.milliseconds(conn, one_key, query)
    setting.report("jsonb, sum of one key", twin, "ms")
    setting.report_ratio(f"jsonb, {MODEL}", ms, twin, 2.5)


def explain(setting: Setting) -> None:
    """gpuforest_explain beside gpuforest_contributions, on payments"""
    setting.load(MODEL)
    device = setting.best_device()
    table = tables.plain(setting, 200_000 if device == "gpu" and not setting.stand_in else 200)
    calls = [f"gpuforest_{name}('{MODEL}', p)" for name in ("contributions", "explain")]
    with setting.connect(device) as conn:
        rows = value(conn, f"SELECT count(*) FROM {table}")
        for call in calls:
            warm(setting, conn, call, tables.plain(setting, 20))
        queries = [f"SELECT {call} FROM {table} p" for call in calls]
        twin, us = (1000 * ms / rows for ms in setting.milliseconds(conn, *queries, explain=True))
    setting.report("payments, contributions", twin, "us/row")
    setting.report("payments, explain", us, "us/row", f"{us - twin:+.2f} {at_most(us - twin, 0.8)}")


def resolve(setting: Setting) -> None:
    """gpuforest_resolve beside a score in a select list, on a million rows at most"""
    setting.load(MODEL)
    table = tables.plain(setting, SMALLER_ROWS)
    query = f"SELECT id, {score('p')}, {{}} FROM {table} p"
    queries = [query.format(f"'{MODEL}@1'"), query.format(f"gpuforest_resolve('{MODEL}')")]
    with setting.connect(setting.best_device()) as conn:
        warm(setting, conn, score("p"), tables.plain(setting, CHECKED_ROWS))
        twin, ms = setting.milliseconds(conn, *queries, explain=True)
    setting.report("resolve, a constant instead", twin, "ms")
    setting.report_ratio("resolve", ms, twin, 1.1)
