"""Runs the postgres_fdw section of docs/beside.md on a coordinator and two shards."""

import contextlib
import re

import pytest

from custom_scans import needs_extension
from support import CHECKOUT
from support.batching import outcome, plan_nodes
from support.cluster import Cluster
from support.database import raises
from support.examples import blocks
from support.models import Split, constant_model, plain_model

pytestmark = needs_extension("postgres_fdw")

ON_SHARD, ON_COORDINATOR, USE = blocks(CHECKOUT / "docs/beside.md", "postgres_fdw")
MODEL = plain_model(Split(0, 0.5, left=0.25, right=0.95), feature_names=["amount"])
PINNED = "gpuforest_predict_pinned((SELECT gpuforest_digest('fraud_v3')), {})"
SHARD_ROWS = 500

# The shards log the plans of what the coordinator sends them.
LOG_PLANS = {
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": 0,
    "auto_explain.log_analyze": "on",
}


def create_txns(conn, shard):
    """Rows whose id is a multiple of 200 score high."""
    conn.execute(f"""
        CREATE TABLE txns AS
        SELECT id, ARRAY[amount] AS features, jsonb_build_object('amount', amount) AS document,
               NULL::float8 AS risk
        FROM generate_series(1, {SHARD_ROWS}) AS i,
             LATERAL (SELECT {shard * 1_000_000}::bigint + i, (i % 200 = 0)::integer::real)
                 AS v (id, amount);
        ANALYZE txns""")


@pytest.fixture(scope="module")
def shards(server):
    with contextlib.ExitStack() as stack:
        shards = [stack.enter_context(Cluster(LOG_PLANS)) for _ in range(2)]
        for number, shard in enumerate(shards):
            create_txns(shard.connect(), number)
            shard.db.psql(f"DROP EXTENSION gpuforest; {ON_SHARD}")
        yield shards


@pytest.fixture(scope="module")
def conn(shards):
    """To the coordinator, whose schema `plain` has a copy of the shards' rows."""
    setup = ON_COORDINATOR
    for number, shard in enumerate(shards):
        setup = setup.replace(f"shard{number}.example", shard.host)
    assert re.findall(r"host '(.*?)'", setup) == [shard.host for shard in shards]
    with Cluster() as coordinator:
        coordinator.db.psql(f"DROP EXTENSION gpuforest; {setup}")
        (coordinator.data / "fraud.json").write_text(MODEL)
        (coordinator.data / "fraud.json").chmod(0o644)
        assert coordinator.db.psql(USE).split() == ["200", "400", "1000200", "1000400"]
        conn = coordinator.connect()
        conn.execute("CREATE SCHEMA plain")
        for table in ("txns", "txns_0", "txns_1"):
            conn.execute(f"CREATE TABLE plain.{table} AS TABLE {table}")
        yield conn


def remote_scores(conn, statement):
    """The statements that it sends to shards and that score."""
    sent = [node.get("Remote SQL", "") for node in plan_nodes(conn, statement, "VERBOSE")]
    return [sql for sql in sent if "gpuforest_predict" in sql]


def batched_by_each(shards, conn, statement):
    """How many rows each shard scores in batches, once the result is known to be a copy's."""
    starts = [len(shard.log()) for shard in shards]
    after = None if statement.startswith("SELECT") else "SELECT id, risk FROM txns"
    found = outcome(conn, statement, "on", after=after)
    expected = outcome(conn, statement, "off", "SET LOCAL search_path = plain, public", after)
    assert found.rows and sorted(found.rows) == sorted(expected.rows)
    logs = [shard.log()[start:] for shard, start in zip(shards, starts, strict=True)]
    return [sum(map(int, re.findall(r"Rows Scored: (\d+)", log))) for log in logs]


@pytest.mark.parametrize("features", ["features", "document"])
@pytest.mark.parametrize(
    ("statement", "sent"),
    [
        ("SELECT id FROM txns WHERE {0} > 0.9", "SELECT id FROM public.txns WHERE (({0} > 0.9"),
        ("SELECT count(*) FROM txns WHERE {0} > 0.9", "FROM public.txns WHERE (({0} > 0.9"),
        (
            "SELECT avg({0}) FROM txns_0 UNION ALL SELECT avg({0}) FROM txns_1",
            "SELECT avg({0}) FROM",
        ),
        ("UPDATE txns SET risk = {0}", "UPDATE public.txns SET risk = {0}"),
        ("UPDATE txns SET risk = 1 WHERE {0} > 0.9", "precision WHERE (({0} > 0.9"),
        ("DELETE FROM txns WHERE {0} > 0.9", "DELETE FROM public.txns WHERE (({0} > 0.9"),
    ],
)
def test_shards_score_their_own_rows_in_batches(shards, conn, statement, sent, features):
    statement = statement.format(PINNED.format(features))
    sent = sent.format(f"public.gpuforest_predict_pinned($1::bytea, {features})")
    remote = remote_scores(conn, statement)
    assert [sent in sql for sql in remote] == [True, True], remote
    assert batched_by_each(shards, conn, statement) == [SHARD_ROWS] * 2


@pytest.mark.parametrize(
    "query",
    [
        "SELECT id FROM txns WHERE gpuforest_predict('fraud_v3', features) > 0.9",
        f"SELECT id, {PINNED.format('features')} FROM txns",
        f"SELECT avg({PINNED.format('features')}) FROM txns",
        f"""SELECT id FROM (SELECT id, features[1] AS amount FROM txns) AS t
            WHERE {PINNED.format("t")} > 0.9""",
    ],
)
def test_what_the_coordinator_scores_itself(shards, conn, query):
    assert remote_scores(conn, query) == []
    assert batched_by_each(shards, conn, query) == [0, 0]


def test_a_view_on_a_shard_scores_a_select_list_there(shards, conn):
    shards[0].db.psql("""
        CREATE VIEW scored AS SELECT id, gpuforest_predict('fraud_v3', features) AS score FROM txns;
        GRANT SELECT ON scored TO coordinator""")
    conn.execute("""
        CREATE FOREIGN TABLE scored (id bigint, score float8) SERVER shard0;
        CREATE TABLE plain.scored AS
            SELECT id, gpuforest_predict('fraud_v3', features) FROM txns_0""")
    assert batched_by_each(shards, conn, "SELECT * FROM scored") == [SHARD_ROWS, 0]


def test_the_coordinators_version_scores_and_a_shard_that_lacks_it_says_so(shards, conn):
    count = f"SELECT count(*) FROM {{}} WHERE {PINNED.format('features')} > 0.9"
    with conn.transaction(force_rollback=True):
        file = constant_model(1, feature_names=["amount"]).encode()
        conn.load("fraud_v3", file)
        conn.execute("INSERT INTO model_inbox_0 VALUES ('fraud_v3', %s)", [file])
        assert conn.value(count.format("txns_0")) == SHARD_ROWS
        digest = conn.value("SELECT gpuforest_digest('fraud_v3')").hex()
        lacks = f"(?s)no model in .* on this server has digest .x{digest}.*Load the same.*remote"
        with raises("42704", match=lacks), conn.transaction():
            conn.execute(count.format("txns"))
        conn.execute("SELECT gpuforest_rollback('fraud_v3')")
        assert conn.value(count.format("txns")) == 4


def test_a_model_that_one_shard_refuses_is_kept_by_none(shards, conn):
    shards[1].connect().load("other", constant_model(1, n_features=2))
    with raises("55000"):
        conn.execute("CALL load_everywhere('other', %s)", [MODEL.encode()])
    for node in (conn, shards[0].connect()):
        assert node.column("SELECT name FROM gpuforest_models") == ["fraud_v3"]
