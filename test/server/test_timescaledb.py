"""Batching and jobs on TimescaleDB's hypertables."""

import pytest

from custom_scans import (
    SERIAL,
    check_shapes,
    create_tables,
    custom_nodes,
    needs_extension,
    shapes_without,
)
from support.batching import agreed_outcome, outcome, plan_nodes, rows_scored
from support.cluster import Cluster
from support.database import raises
from support.jobs import RUN, add_loans, assert_up_to_date, create_job, create_loans, run_job
from test_differential import PARALLEL

pytestmark = needs_extension("timescaledb")

# `events` has ten chunks of 1,000 rows, a day each, that end at the last midnight.
TABLES = """
    CREATE TABLE events AS
        SELECT date_trunc('day', now()) - i * interval '86.4 s' AS at, i AS id, i % 4 AS device,
               a, b, c, ARRAY[a, b, c]::real[] AS f, NULL::float8 AS risk
        FROM plain.t, generate_series(id, 10000, 700) i ORDER BY i;
    CREATE TABLE scores (at timestamptz NOT NULL, id int, score float8);
"""
TO_HYPERTABLES = """
    SELECT create_hypertable('t', by_range('id', 200), migrate_data => true);
    SELECT create_hypertable('results', by_range('id', 200));
    SELECT create_hypertable('events', by_range('at', interval '1 day'), migrate_data => true);
    SELECT create_hypertable('scores', by_range('at', interval '1 day'));
"""

# The last chunk of `t` stays as it is, and the first gets a row beside its compressed ones.
COMPRESS = """
    ALTER TABLE t SET (timescaledb.compress, timescaledb.segmentby = 'grp');
    ALTER TABLE events SET (timescaledb.compress, timescaledb.segmentby = 'device');
    DELETE FROM t WHERE id = 9;
    SELECT compress_chunk(c) FROM show_chunks('t', older_than => 600) c;
    SELECT compress_chunk(c) FROM show_chunks('events') c;
    INSERT INTO t SELECT * FROM plain.t WHERE id = 9;
"""

# A stable function in a condition makes TimescaleDB choose the chunks when the query starts.
LATER_CHUNKS = "(SELECT * FROM t WHERE id > 200 + extract(month FROM now())::int) t"
SOURCES = ["t", "plain_view t", "barrier_view t", LATER_CHUNKS, LATER_CHUNKS]

SCORE = "gpuforest_predict('m', f)"
RECENT = "at >= date_trunc('day', now()) - interval '3 days'"


@pytest.fixture(scope="module")
def cluster():
    settings = {
        "shared_preload_libraries": "timescaledb",
        "timescaledb.telemetry_level": "off",
        "timescaledb.max_background_workers": 0,
        "timezone": "UTC",
    }
    with Cluster(SERIAL | settings) as cluster:
        yield cluster


@pytest.fixture(scope="module", params=["rows", "compressed"])
def database(request, cluster):
    with cluster.create_database() as database:
        conn = database.connect()
        conn.execute("CREATE EXTENSION timescaledb")
        create_tables(conn)
        conn.execute(f"{TABLES}; SET search_path = plain; {TABLES}; RESET search_path")
        conn.execute(TO_HYPERTABLES)
        if request.param == "compressed":
            conn.execute(COMPRESS)
        conn.execute("ANALYZE")
        yield database


@pytest.fixture
def conn(database):
    with database.connect("cpu") as conn:
        yield conn


def scored(conn, statement, after=None):
    """How many rows batch nodes score, once the result is known to be the plain table's."""
    result = agreed_outcome(conn, statement, after=after, is_ordered=False)
    plain = outcome(conn, statement, "off", "SET LOCAL search_path = plain, public", after)
    assert result.rows and result.rows == sorted(plain.rows)
    assert plan_nodes(conn, statement, "VERBOSE")
    return sum(rows_scored(conn, statement))


def exclusions(conn, statement):
    """All that EXPLAIN says of chunks that were left out, which batching must not change."""
    counts = []
    for batching in ("off", "on"):
        conn.set({"gpuforest.enable_batching": batching})
        nodes = plan_nodes(conn, statement)
        counts.append([n for node in nodes for key, n in node.items() if "excluded" in key])
    assert counts[0] == counts[1]
    return sum(counts[1])


def test_the_differential_shapes(conn):
    """Compressed rows cannot be locked."""
    check_shapes(conn, shapes_without("FOR UPDATE") * 6, SOURCES, SERIAL)


def test_the_differential_shapes_in_parallel(conn):
    shapes = [shape for shape in shapes_without() if shape[0] in ("always", "usually")]
    check_shapes(conn, shapes * 2, SOURCES, PARALLEL, seed=1)


@pytest.mark.parametrize("features", ["f", "ARRAY[a, b, c]", "e"])
@pytest.mark.parametrize(("where", "n_rows"), [("true", 10000), (RECENT, 3000)])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM events e WHERE {where} AND {score} > 0.5",
        "SELECT count(*) FROM events e WHERE {where} AND {score} > 0.5",
        "SELECT min({score}), max({score}) FROM events e WHERE {where}",
        "SELECT time_bucket('6 hours', at), max({score}) FROM events e WHERE {where} GROUP BY 1",
        "SELECT id, {score} FROM events e WHERE {where} ORDER BY 2 DESC, 1 LIMIT 10",
        "INSERT INTO scores SELECT at, id, {score} FROM events e WHERE {where} RETURNING *",
        "INSERT INTO scores SELECT at, id, {score} FROM plain.events e WHERE {where} RETURNING *",
        "INSERT INTO plain.scores SELECT at, id, {score} FROM events e WHERE {where} RETURNING *",
        "UPDATE events e SET risk = {score} WHERE {where} RETURNING id, risk",
    ],
)
def test_each_row_is_scored_in_a_batch(conn, query, where, n_rows, features):
    query = query.format(where=where, score=f"gpuforest_predict('m', {features})")
    # The planner may repeat the call above its sort, for the top ten.
    assert scored(conn, query) in (n_rows, n_rows + 10)


@pytest.mark.parametrize("features", ["f", "ARRAY[a, b, c]", "e"])
def test_the_filter_of_an_update(conn, features):
    """A compressed chunk is planned as empty, and only the first few such scans are batched."""
    query = f"""UPDATE events e SET risk = 1
        WHERE {{}} AND gpuforest_predict('m', {features}) > 0.5 RETURNING id"""
    assert scored(conn, query.format(RECENT)) == 3000
    is_compressed = conn.value("SELECT bool_or(is_compressed) FROM timescaledb_information.chunks")
    assert scored(conn, query.format("true")) >= (8000 if is_compressed else 10000)


def test_a_delete_keeps_the_rows_that_its_score_spares(conn):
    """Without its last qual, TimescaleDB would delete whole compressed batches."""
    delete = f"DELETE FROM events WHERE device = 1 AND {SCORE} > 0.5"
    assert scored(conn, delete, after="SELECT id FROM events") == 0
    chosen = f"SELECT at, id FROM events WHERE {SCORE} > 0.5"
    delete = f"DELETE FROM events WHERE (at, id) IN ({chosen})"
    assert scored(conn, delete, after="SELECT id FROM events") == 10000


def test_merge(conn):
    merge = f"""MERGE INTO scores s USING (SELECT * FROM events WHERE {RECENT}) e ON s.at = e.at
                WHEN NOT MATCHED THEN INSERT VALUES (e.at, e.id, {SCORE})"""
    assert scored(conn, merge, after="TABLE scores") == 3000


@pytest.mark.parametrize(
    "query",
    [
        f"SELECT id FROM events WHERE {RECENT} AND {SCORE} > 0.5",
        f"SELECT max({SCORE}) FROM events WHERE {RECENT}",
        f"SELECT id FROM events WHERE {RECENT} AND {SCORE} > 0.5 ORDER BY at",
        f"SELECT id FROM events WHERE {RECENT} AND {SCORE} > 0.5 ORDER BY device, at DESC",
    ],
)
@pytest.mark.parametrize("settings", [SERIAL, PARALLEL], ids=["serial", "parallel"])
def test_chunks_are_excluded_at_the_start(conn, query, settings):
    conn.set(settings)
    assert scored(conn, query) == 3000
    assert exclusions(conn, query) == 7


def test_chunks_are_excluded_at_each_rescan(conn):
    query = f"""
        SELECT day, (SELECT count(*) FROM events
                     WHERE at >= day AND at < day + interval '24 h' AND {SCORE} > 0.5)
        FROM generate_series(1, 4) i,
             LATERAL (SELECT date_trunc('day', now()) - i * interval '1 day' OFFSET 0) d (day)"""
    assert scored(conn, query) == 4000
    assert exclusions(conn, query) == 9


def test_a_generic_plan_excludes_other_chunks_each_time(conn):
    conn.set({"plan_cache_mode": "force_generic_plan"})
    conn.execute(f"""PREPARE recent (int) AS SELECT id FROM events
        WHERE at >= date_trunc('day', now()) - $1 * interval '1 day' AND {SCORE} > 0.5""")
    for days in (2, 7, 1):
        assert scored(conn, f"EXECUTE recent({days})") == 1000 * days
        assert exclusions(conn, f"EXECUTE recent({days})") == 10 - days


def test_an_ordered_append_stops_at_its_limit(conn):
    assert scored(conn, f"SELECT id, {SCORE} FROM events ORDER BY at DESC LIMIT 300") == 300
    query = f"SELECT id FROM events WHERE {SCORE} > -1 ORDER BY at DESC LIMIT 1300"
    assert 1300 <= scored(conn, query) <= 2000
    assert custom_nodes(conn, query, "ChunkAppend")


def test_a_limit_holds_in_an_insert_that_starts_late(conn):
    """The insert's plan is set up only after the main query's node has begun."""
    insert = f"""INSERT INTO scores SELECT at, id, {SCORE} FROM plain.events
                 WHERE 1 / (id - 301) < 5 LIMIT 300"""
    assert scored(conn, f"WITH new AS ({insert}) SELECT max({SCORE}) FROM events") == 10300


def test_a_skip_scan_keeps_its_index_scan(conn):
    query = "SELECT DISTINCT ON (grp) grp FROM t WHERE gpuforest_predict('m', features) > 0.3"
    conn.set({"enable_seqscan": "off", "enable_hashagg": "off", "enable_sort": "off"})
    scored(conn, query)
    assert custom_nodes(conn, query, "SkipScan")


@pytest.mark.parametrize("off", ["enable_sort", "enable_hashagg"])
def test_gap_filling(conn, off):
    """Its functions are declared volatile, which would forbid reading ahead of now()."""
    conn.set({off: "off"})
    hour = "time_bucket_gapfill('1 h', at, now() - interval '5 days', now()) AS hour"
    hours = f"SELECT time_bucket('1 h', at) AS at, max({SCORE}) AS s FROM events WHERE {RECENT}"
    for query in (
        f"SELECT {hour}, locf(max(s)) FROM ({hours} GROUP BY 1) e GROUP BY hour",
        f"""SELECT {hour}, device, locf(max({SCORE})), interpolate(min({SCORE}))
            FROM events WHERE {RECENT} GROUP BY hour, device""",
    ):
        assert scored(conn, query) == 3000


@pytest.mark.parametrize("source", ["events", f"events WHERE {RECENT}"])
def test_a_top_n_and_a_join_over_chunks(conn, source):
    scored(conn, f"SELECT id FROM {source} ORDER BY {SCORE} DESC, id LIMIT 20")
    joined = f"(SELECT * FROM {source}) e JOIN generate_series(0, 3) device USING (device)"
    scored(conn, f"SELECT id FROM {joined} WHERE {SCORE} > device / 9.0 ORDER BY at LIMIT 200")


def test_a_continuous_aggregate(conn):
    query = f"SELECT time_bucket('1 day', at) AS day, max({SCORE}) FROM events GROUP BY 1"
    expected = sorted(conn.rows(query.replace("events", "plain.events")))
    conn.execute(f"""CREATE MATERIALIZED VIEW daily
        WITH (timescaledb.continuous, timescaledb.materialized_only = false)
        AS {query} WITH NO DATA""")
    try:
        assert sum(rows_scored(conn, "TABLE daily")) == 10000
        conn.execute("LOAD 'auto_explain'")
        conn.set(
            {
                "auto_explain.log_" + name: value
                for name, value in [
                    ("level", "notice"),
                    ("nested_statements", "on"),
                    ("min_duration", 0),
                ]
            }
        )
        conn.execute("CALL refresh_continuous_aggregate('daily', NULL, now() - interval '4 days')")
        assert any("INSERT" in plan and "(GpuForest)" in plan for plan in conn.notices)
        assert 0 < sum(rows_scored(conn, "TABLE daily")) < 10000
        assert sorted(conn.rows("TABLE daily")) == expected
    finally:
        conn.execute("DROP MATERIALIZED VIEW daily")


@pytest.fixture
def loans(cluster):
    """A connection, as an ordinary role, to a database whose table `loans` is not yet converted."""
    with cluster.create_database() as database:
        conn = database.connect("cpu")
        conn.execute(f"""
            CREATE EXTENSION timescaledb;
            CREATE ROLE {database.name};
            GRANT CREATE ON SCHEMA public TO {database.name};
            GRANT SELECT, INSERT ON gpuforest_models TO {database.name};
            SET ROLE {database.name}""")
        create_loans(conn, rows=12_000)
        yield conn


def convert(conn, table):
    conn.execute(
        "SELECT create_hypertable(%s, by_range('id', 4000), migrate_data => true)", [table]
    )


def check_job_follows_chunks(conn):
    def written_and_removed():
        counts = run_job(conn)[1:3]
        assert_up_to_date(conn)
        return counts

    assert written_and_removed() == (0, 0)
    conn.execute("UPDATE loans SET amount = 900 WHERE id = 1")
    assert written_and_removed() == (1, 0)
    add_loans(conn, 20_001, 20_005)
    assert written_and_removed() == (5, 0)
    conn.execute("SELECT drop_chunks('loans', older_than => 4000)")
    assert written_and_removed() == (0, 3999)
    conn.execute("""
        ALTER TABLE loans SET (timescaledb.compress, timescaledb.segmentby = 'region');
        SELECT compress_chunk(c) FROM show_chunks('loans') AS c""")
    assert written_and_removed() == (0, 0)
    conn.execute("UPDATE loans SET amount = 900 WHERE id = 5001")
    conn.execute("DELETE FROM loans WHERE region = 'north'")
    assert written_and_removed() == (1, 4003)


def test_a_job_follows_a_hypertable_but_cannot_track_it(loans):
    convert(loans, "loans")
    with raises("0A000", match="(?s)loans, which is a hypertable.*Leave out track_changes"):
        create_job(loans, track_changes=True)
    create_job(loans)
    assert run_job(loans) == (12_000, 12_000, 0, 0)
    check_job_follows_chunks(loans)


def test_a_job_stays_right_when_its_tracked_source_becomes_a_hypertable(loans):
    create_job(loans, track_changes=True)
    run_job(loans)
    convert(loans, "loans")
    trigger = loans.value("SELECT gpuforest_internal.trigger_name('scores')")
    loans.execute(f"ALTER TABLE loans ENABLE ALWAYS TRIGGER {trigger}")
    check_job_follows_chunks(loans)
    assert "its source has become a hypertable" in loans.notices[-1]
    loans.execute("SELECT gpuforest_drop_job('scores')")
    assert loans.rows("SELECT FROM pg_trigger WHERE tgname = %s", [trigger]) == []


def test_a_job_follows_a_continuous_aggregate(loans):
    convert(loans, "loans")
    loans.execute("""
        CREATE FUNCTION last_id() RETURNS bigint STABLE RETURN 100000;
        SELECT set_integer_now_func('loans', 'last_id')""")
    loans.execute("""CREATE MATERIALIZED VIEW tens WITH (timescaledb.continuous) AS
        SELECT time_bucket(10, id) AS id, max(amount) AS amount, min(region) AS region
        FROM loans GROUP BY 1""")
    create_job(loans, "tens")
    assert run_job(loans) == (1201, 1201, 0, 0)
    loans.execute("DELETE FROM loans WHERE id < 10; UPDATE loans SET amount = 0 WHERE id < 20")
    loans.execute("CALL refresh_continuous_aggregate('tens', NULL, NULL)")
    assert run_job(loans) == (1200, 1, 1, 0)
    assert_up_to_date(loans, "tens")


def test_a_job_refuses_a_hypertable_of_scores(loans):
    create_job(loans)
    convert(loans, "scores")
    with raises("0A000", match="table of scores .* has become a hypertable"):
        loans.execute(RUN)
