"""Scans that send the GPU rows, copies of pages, or pages in place, each beside count(*)."""

import math
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from in_sql import tables
from in_sql.real_table import MODEL, score
from in_sql.setting import Connection, Setting, Skipped, at_most, check, value

MOST_REPEATS = 3
SAMPLED_ROWS = 100_000
NARROW_MODEL = "payments_narrow"

# Each way's value of gpuforest.send, without gpuforest.direct_buffers and with it.
WAYS = {
    False: {"rows": "rows", "copied": "pages", "auto": "auto"},
    True: {"in place": "pages", "auto, direct": "auto"},
}
PAGE_COUNTERS = {"copied": "Rows in Copied Pages", "in place": "Rows in Pages in Place"}


@dataclass(frozen=True)
class Query:
    name: str
    text: str
    targets: dict[str, float] = field(default_factory=dict)  # by way, in multiples of count(*)


@dataclass(frozen=True)
class Scan:
    """Queries on one table, which take turns."""

    table: str
    workers: int
    queries: list[Query]
    explain: bool = False  # so that no rows go to the client

    def title(self) -> str:
        return f"{self.table}, {self.workers} workers"


@contextmanager
def direct_buffers(setting: Setting, is_on: bool) -> Iterator[Connection]:
    """Gives a connection to the server while that setting is as asked."""
    with setting.connect("gpu") as conn:
        conn.execute("LOAD 'gpuforest'")
        conn.execute(f"ALTER SYSTEM SET gpuforest.direct_buffers = {is_on}")
        try:
            conn.execute("SELECT pg_reload_conf()")
            while value(conn, "SELECT current_setting('gpuforest.direct_buffers')::bool") != is_on:
                time.sleep(0.01)
            yield conn
        finally:
            with setting.connect() as admin:
                admin.execute("LOAD 'gpuforest'")
                admin.execute("ALTER SYSTEM RESET gpuforest.direct_buffers")
                admin.execute("SELECT pg_reload_conf()")


def plan_nodes(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    for child in node.get("Plans", []):
        yield from plan_nodes(child)


def way_taken(conn: Connection, send: str, query: Query) -> str:
    """Runs the query, and says how its rows were sent: by one way, or each way's share."""
    conn.execute(f"SET gpuforest.send = {send}")
    (explained,) = value(conn, f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query.text}")

    def total(counter: str) -> int:
        return sum(node.get(counter, 0) for node in plan_nodes(explained["Plan"]))

    scored = total("Rows Scored")
    counts = {way: total(counter) for way, counter in PAGE_COUNTERS.items()}
    counts["rows"] = scored - sum(counts.values())
    shares = {way: count / scored for way, count in counts.items() if count > scored / 200}
    if len(shares) == 1:
        return next(iter(shares))
    return " + ".join(f"{share:.0%} {way}" for way, share in shares.items()) or "unbatched"


def agree(first: list[float], second: list[float]) -> bool:
    """Parallel workers add up an average in no fixed order."""
    return len(first) == len(second) and all(
        math.isclose(a, b, rel_tol=1e-11) for a, b in zip(first, second, strict=True)
    )


@dataclass
class Comparison:
    """Keeps the answers and the times by rows, to which the other ways are held."""

    setting: Setting
    answers: dict[str, list[float]] = field(default_factory=dict)
    by_rows: dict[tuple[int, str], float] = field(default_factory=dict)

    def milliseconds(self, conn: Connection, scan: Scan, send: str, text: str) -> float:
        """Checks the last column, since rows with equal scores come in no fixed order."""
        conn.execute(f"SET gpuforest.send = {send}")
        start = time.perf_counter()
        cursor = conn.execute(f"EXPLAIN (ANALYZE, TIMING OFF) {text}" if scan.explain else text)
        elapsed = time.perf_counter() - start
        if not scan.explain:
            answer = [float(row[-1]) for row in cursor]
            check(agree(answer, self.answers.setdefault(text, answer)), f"{text}, by {send}")
        return 1000 * elapsed

    def measure(self, conn: Connection, scan: Scan, is_direct: bool) -> None:
        conn.execute(f"SET max_parallel_workers_per_gather = {scan.workers}")
        # These also open the context and register the buffers, before anything is timed.
        taken = {
            (send, query.name): way_taken(conn, send, query)
            for send in ("pages", "auto")
            for query in scan.queries
        }

        ways = WAYS[is_direct]
        cases = [(query, way) for query in scan.queries for way in ways]
        turns = [("auto", f"SELECT count(*) FROM {scan.table}")]
        turns += [(ways[way], query.text) for query, way in cases]
        rounds = [
            [self.milliseconds(conn, scan, send, text) for send, text in turns]
            for _ in range(min(self.setting.repeats, MOST_REPEATS))
        ]
        count, *times = map(statistics.median, zip(*rounds, strict=True))

        baseline = ("EXPLAIN count(*)" if scan.explain else "count(*)") + ", direct" * is_direct
        self.setting.report(f"{scan.title()}, {baseline}", count, "ms")
        for (query, way), ms in zip(cases, times, strict=True):
            remarks = [
                f"{ms / count:5.2f} x {at_most(ms / count, query.targets.get(way))}".rstrip()
            ]
            if way == "rows":
                self.by_rows[scan.workers, query.text] = ms
            else:
                remarks.append(f"{ms / self.by_rows[scan.workers, query.text]:.2f} x rows")
                if (sent := taken[ways[way], query.name]) != way:
                    remarks.append(f"{'chose' if ways[way] == 'auto' else 'SENT AS'} {sent}")
            self.setting.report(
                f"{scan.title()}, {query.name}, {way}", ms, "ms", ", ".join(remarks)
            )


def compare(setting: Setting, scans: list[Scan]) -> None:
    """Registering the buffers is slow, so it is done once, and has its own turns with count(*)."""
    comparison = Comparison(setting)
    for is_direct in WAYS:
        with direct_buffers(setting, is_direct) as conn:
            for scan in scans:
                comparison.measure(conn, scan, is_direct)


def load(setting: Setting, model: str) -> None:
    if setting.best_device() != "gpu":
        raise Skipped("there is no GPU; try --stand-in")
    setting.load(model)


def percentile(setting: Setting, table: str, expression: str, fraction: float) -> float:
    sample = f"SELECT {expression} AS x FROM {table} p LIMIT {SAMPLED_ROWS}"
    query = f"SELECT percentile_cont({fraction}) WITHIN GROUP (ORDER BY x) FROM ({sample}) s"
    with setting.connect("cpu") as conn:
        return float(value(conn, query))


def on_score(setting: Setting, table: str, call: str) -> list[Query]:
    """A filter that passes a hundredth of the rows, a top 100 and an average."""
    cut = percentile(setting, table, call, 0.99)
    return [
        Query("filter", f"SELECT sum(id) FROM {table} p WHERE {call} > {cut}"),
        Query("top 100", f"SELECT id, {call} FROM {table} p ORDER BY 2 DESC LIMIT 100"),
        Query("avg", f"SELECT avg({call}) FROM {table} p"),
    ]


def pages(setting: Setting) -> None:
    """A filter on the score, a top 100 and avg(), by rows and by pages, beside count(*)"""
    load(setting, MODEL)
    load(setting, "boosted")
    payments, txns = tables.plain(setting, setting.rows), setting.txns()
    queries = {
        payments: on_score(setting, payments, score("p")),
        txns: on_score(setting, txns, score("features", "boosted")),
    }
    targets = [{"copied": 1.5, "in place": 0.7}] * 2 + [{"copied": 2.3, "in place": 1.5}]
    targeted = [replace(q, targets=t) for q, t in zip(queries[payments], targets, strict=True)]
    scans = [
        Scan(table, workers, targeted if (table, workers) == (payments, 0) else queries[table])
        for table in queries
        for workers in sorted({0, min(2, setting.workers), setting.workers})
    ]
    compare(setting, scans)


def pages_choice(setting: Setting) -> None:
    """Where pages gain less: a model of 3 features, filters on another column, a select list"""
    load(setting, MODEL)
    load(setting, NARROW_MODEL)
    table = tables.plain(setting, setting.rows)
    narrow_filter, _, narrow_average = on_score(setting, table, score("p", NARROW_MODEL))
    queries = [replace(q, name=f"narrow {q.name}") for q in (narrow_filter, narrow_average)]
    for percent in (50, 2):
        passing = f"ratio_0 < {percentile(setting, table, 'ratio_0', percent / 100)}"
        text = f"SELECT avg({score('p')}) FROM {table} p WHERE {passing}"
        queries.append(Query(f"avg of {percent}%", text))
    listed = Query("select list", f"SELECT id, {score('p')} FROM {table} p")
    compare(setting, [Scan(table, 0, queries), Scan(table, 0, [listed], explain=True)])


def pages_updated(setting: Setting) -> None:
    """The filter and avg() on payments just updated throughout, so that no page is all-visible"""
    load(setting, MODEL)
    table = tables.just_updated(setting)
    with setting.connect(workers=setting.workers) as conn:
        try:
            conn.execute(f"SELECT count(*) FROM {table}")  # sets hint bits, and prunes
            one_in_100, _, average = on_score(setting, table, score("p"))
            compare(setting, [Scan(table, 0, [one_in_100, average])])
        finally:
            conn.execute(f"DROP TABLE {table}")


def pages_cold(setting: Setting) -> None:
    """The filter with the default 128 MB of shared buffers, and payments in the system's cache"""
    with setting.connect() as conn:
        if value(conn, "SHOW shared_buffers") != "128MB":
            raise Skipped("this server has other shared buffers; use make bench-pages-cold")
    load(setting, MODEL)
    table = tables.plain(setting, setting.rows)
    one_in_100 = replace(on_score(setting, table, score("p"))[0], targets={"copied": 1.5})
    compare(setting, [Scan(table, 0, [one_in_100])])
