"""What one row costs, and what loading a model does."""

import statistics
import time

from in_sql.scans import peak_megabytes
from in_sql.setting import Setting, at_most, check, seconds_of, value

TABLE_ROWS = 20_000
LOOKUPS = 5000
NEW_CONNECTIONS = 9


def lookup(setting: Setting) -> None:
    """A prepared primary-key lookup, with and without a score from boosted"""
    setting.load("boosted")
    table = setting.sample(TABLE_ROWS)
    plain = f"SELECT features[1] FROM {table} WHERE id = %s"
    scored = f"SELECT gpuforest_predict('boosted', features) FROM {table} WHERE id = %s"
    times: dict[str, list[float]] = {plain: [], scored: []}
    with setting.connect() as conn:
        ids = [row[0] for row in conn.execute(f"SELECT id FROM {table} LIMIT {LOOKUPS}")]
        for key in ids:
            for query, taken in times.items():
                start = time.perf_counter()
                conn.execute(query, [key], prepare=True)
                taken.append(time.perf_counter() - start)
        check(not value(conn, "SELECT bool_or(own_context) FROM gpuforest_devices"), "no context")
    without, with_score = (1e6 * statistics.median(taken) for taken in times.values())
    setting.report("lookup, without a score", without, "us")
    added = with_score - without
    setting.report("lookup, added by a score", added, "us", at_most(added, 30))

    def first_score() -> float:
        with setting.connect() as conn:
            return seconds_of(lambda: conn.execute(scored, [ids[0]]))

    first = 1000 * statistics.median(first_score() for _ in range(NEW_CONNECTIONS))
    setting.report("a new connection's first score", first, "ms", at_most(first, 20))


def loading(setting: Setting) -> None:
    """gpuforest_load, from a file on the server"""
    for model in ("forest100", "forest500"):
        size = setting.file(model).stat().st_size
        with setting.on_server(model) as content, setting.connect() as conn:
            start = time.perf_counter()
            peak = peak_megabytes(conn, f"SELECT gpuforest_load('timed', {content})") * 2**20 / size
            seconds = time.perf_counter() - start
            nodes = value(conn, "SELECT nodes FROM gpuforest_models WHERE name = 'timed'")
            conn.execute("SELECT gpuforest_drop('timed')")
        scale = f"{size / 1e6:,.0f} MB, {1e9 * seconds / nodes:,.0f} ns a node"
        setting.report(f"load {model}", seconds, "s", f"{at_most(seconds, 10)} {scale}")
        setting.report(f"load {model}, peak memory", peak, "x file", at_most(peak, 4))
