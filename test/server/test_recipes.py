"""Runs the SQL of docs/recipes.md against real pg_cron and postgres_fdw servers."""

import re

import pytest

from support import CHECKOUT
from support.database import raises, wait_until
from support.models import Split, constant_model, plain_model

PAGE = CHECKOUT / "docs/recipes.md"
MODEL = plain_model(Split(0, 0.5, left=0.25, right=0.95))


def blocks(heading):
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"^```(?:pg)?sql\n(.*?)^```", section, re.DOTALL | re.MULTILINE)


def require(conn, extension):
    if not conn.rows("SELECT 1 FROM pg_available_extensions WHERE name = %s", [extension]):
        pytest.skip(f"{extension} is not installed")


def add_txns(conn, first, last):
    """Rows whose id is a multiple of 100 score high."""
    conn.execute("CREATE TABLE IF NOT EXISTS txns (id bigint PRIMARY KEY, features real[])")
    conn.execute(
        "INSERT INTO txns SELECT id, ARRAY[(mod(id, 100) = 0)::integer]"
        f" FROM generate_series({first}, {last}) AS id"
    )


def test_scheduled_scoring_survives_interruption_and_late_commits(conn, new_cluster):
    require(conn, "pg_cron")
    procedure, schedule = blocks("Score new rows on a schedule")
    cluster = new_cluster({"max_prepared_transactions": 2})
    cluster.restart({"shared_preload_libraries": "pg_cron", "cron.host": cluster.host})
    conn = cluster.connect()
    conn.load("fraud_v3", MODEL)
    add_txns(conn, 1, 10)
    cluster.db.psql(procedure)

    # Prepared transactions outlast a restart. One commits late; one stalls the job's second batch.
    conn.execute("BEGIN")
    add_txns(conn, 11, 20)
    conn.execute("PREPARE TRANSACTION 'late'")
    add_txns(conn, 21, 60_000)
    conn.execute("BEGIN; INSERT INTO txn_scores VALUES (55000, 0, ''); PREPARE TRANSACTION 'stall'")

    # Running the job at each restart saves waiting for the clock.
    conn.execute(f"{schedule} SELECT cron.alter_job(jobid, schedule => '@reboot') FROM cron.job")
    cluster.restart()
    conn = cluster.connect()
    stalled = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    (job,) = wait_until(lambda: conn.column(stalled))
    conn.execute("SELECT pg_terminate_backend(%s, 30000)", [job])
    assert conn.value("SELECT count(*) FROM txn_scores") == 50_010

    conn.execute("ROLLBACK PREPARED 'stall'")
    conn.execute("COMMIT PREPARED 'late'")
    conn.load("fraud_v3", constant_model(0.5))
    cluster.restart()
    conn = cluster.connect()
    wait_until(lambda: conn.rows("SELECT FROM cron.job_run_details WHERE status = 'succeeded'"))

    assert conn.rows("""
        SELECT model, count(*), bool_and(score = gpuforest_predict(model, features))
        FROM txns LEFT JOIN txn_scores USING (id) GROUP BY model ORDER BY model""") == [
        ("fraud_v3@1", 50_010, True),
        ("fraud_v3@2", 9_990, True),
    ]


def test_shards_score_their_own_rows(conn, new_cluster):
    require(conn, "postgres_fdw")
    on_shard, on_coordinator, use = blocks("Score on the shards")
    coordinator, *shards = clusters = [new_cluster() for _ in range(3)]
    for cluster in clusters:
        cluster.db.psql("DROP EXTENSION gpuforest")
    for number, shard in enumerate(shards):
        add_txns(shard.connect(), number * 1_000_000 + 1, number * 1_000_000 + 250)
        shard.db.psql(on_shard)
        on_coordinator = on_coordinator.replace(f"shard{number}.example", shard.host)
    assert re.findall(r"host '(.*?)'", on_coordinator) == [shard.host for shard in shards]
    coordinator.db.psql(on_coordinator)
    (coordinator.data / "fraud.json").write_text(MODEL)
    (coordinator.data / "fraud.json").chmod(0o644)

    high = [100, 200, 1_000_100, 1_000_200]
    assert coordinator.db.psql(use).split() == [f"{id}|0.95|fraud_v3@1" for id in high]
    conn = coordinator.connect()
    plan = conn.plan(use.split(";")[1], "VERBOSE")
    assert len(re.findall(r"Remote SQL: .* WHERE \(\(score > ", plan)) == len(shards)

    # Only the second shard finds the next version incompatible.
    shards[1].connect().load("fraud_v3", constant_model(1, n_features=2), force=True)
    with raises("55000"):
        conn.execute("CALL load_on_all_shards('fraud_v3', %s)", [MODEL.encode()])
    assert shards[0].connect().column("SELECT version FROM gpuforest_models") == [1]
