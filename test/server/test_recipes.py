"""Runs the SQL of docs/recipes.md, also against a real pg_cron."""

import numpy as np
import pytest

from custom_scans import needs_extension
from support import CHECKOUT
from support.database import wait_until
from support.examples import blocks
from support.models import Split, constant_model, plain_model, random_model

PAGE = CHECKOUT / "docs/recipes.md"
MODEL = plain_model(Split(0, 0.5, left=0.25, right=0.95))


def add_txns(conn, first, last):
    """Rows whose id is a multiple of 100 score high."""
    conn.execute("CREATE TABLE IF NOT EXISTS txns (id bigint PRIMARY KEY, features real[])")
    conn.execute(
        "INSERT INTO txns SELECT id, ARRAY[(mod(id, 100) = 0)::integer]"
        f" FROM generate_series({first}, {last}) AS id"
    )


@needs_extension("pg_cron")
def test_scheduled_scoring_survives_interruption_and_late_commits(new_cluster):
    create_job, schedule = blocks(PAGE, "Score on a schedule")
    cluster = new_cluster({"max_prepared_transactions": 2})
    cluster.restart({"shared_preload_libraries": "pg_cron", "cron.host": cluster.host})
    conn = cluster.connect()
    conn.load("fraud_v3", MODEL)
    add_txns(conn, 1, 10)
    cluster.db.psql(create_job)

    # Prepared transactions outlast a restart. One commits late; one stalls the job's second batch.
    conn.execute("BEGIN")
    add_txns(conn, 11, 20)
    conn.execute("PREPARE TRANSACTION 'late'")
    add_txns(conn, 21, 12_000)
    conn.execute("BEGIN; INSERT INTO txn_scores VALUES (11000, 0, '', NULL, now())")
    conn.execute("PREPARE TRANSACTION 'stall'")

    # Running the job at each restart saves waiting for the clock.
    conn.execute(f"{schedule} SELECT cron.alter_job(jobid, schedule => '@reboot') FROM cron.job")
    cluster.restart()
    conn = cluster.connect()
    stalled = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'transactionid'"
    (job,) = wait_until(lambda: conn.column(stalled))
    conn.execute("SELECT pg_terminate_backend(%s, 30000)", [job])
    assert conn.value("SELECT count(*) FROM txn_scores") == 10_000

    conn.execute("ROLLBACK PREPARED 'stall'")
    conn.execute("COMMIT PREPARED 'late'")
    conn.load("fraud_v3", constant_model(0.5))
    cluster.restart()
    conn = cluster.connect()
    wait_until(lambda: conn.rows("SELECT FROM cron.job_run_details WHERE status = 'succeeded'"))

    assert conn.column("SELECT outcome FROM gpuforest_job_runs") == ["interrupted", "succeeded"]
    assert conn.rows("""
        SELECT model, count(*), bool_and(score = gpuforest_predict(model, features))
        FROM txns LEFT JOIN txn_scores USING (id) GROUP BY model""") == [
        ("fraud_v3@2", 12_000, True)
    ]


@pytest.fixture
def txns(cpu_conn):
    """Returns the features and scores of a new table txns. Its later half has larger amounts."""
    features = np.random.default_rng(0).random((2000, 8), np.float32)
    features[:, 1] *= 24
    features[1000:, 0] += 0.3
    cpu_conn.load("fraud_v3", random_model(8, trees=3, depth=3, link="sigmoid"))
    cpu_conn.execute("CREATE TABLE txns (id bigint, features real[])")
    with cpu_conn.cursor().copy("COPY txns FROM STDIN") as copy:
        for row in enumerate(features.tolist(), 1):
            copy.write_row(row)
    scores = cpu_conn.column("SELECT gpuforest_predict('fraud_v3', features) FROM txns ORDER BY id")
    return features, np.array(scores)


def test_auc_and_calibration(cpu_conn, txns):
    features, scores = txns
    view, auc, calibration = blocks(PAGE, "AUC and calibration by segment")
    cpu_conn.execute(view)
    fraud = features[:, 6] > 0.9
    segments = {"evening": features[:, 1] >= 12, "morning": features[:, 1] < 12}

    for segment, value in cpu_conn.rows(auc):
        rows = segments[segment]
        pairs = np.sign(scores[rows & fraud, None] - scores[rows & ~fraud])
        assert float(value) == pytest.approx((pairs.mean() + 1) / 2)

    bands = cpu_conn.rows(calibration)
    assert sum(band[2] for band in bands) == len(scores)
    for segment, band, _, predicted, observed in bands:
        rows = segments[segment] & (band <= scores) & (scores < band + 0.1)
        assert (predicted, float(observed)) == pytest.approx(
            (scores[rows].mean(), fraud[rows].mean())
        )


def test_drift(cpu_conn, txns):
    def psi(values):
        edges = np.sort(values[:1000])[99:900:100]
        bins = np.searchsorted(edges, values, side="right").reshape(2, 1000)
        earlier, recent = (np.maximum(np.bincount(b, minlength=10) / 1000, 1e-4) for b in bins)
        return np.sum((recent - earlier) * np.log(recent / earlier))

    features, scores = txns
    (query,) = blocks(PAGE, "Drift between two periods")
    found = {name: float(value) for name, value in cpu_conn.rows(query)}
    assert found == pytest.approx({"amount": psi(features[:, 0]), "score": psi(scores)})
    assert found["amount"] > 0.25


def test_what_if(cpu_conn):
    cpu_conn.load("fraud_v3", plain_model(Split(0, 300, left=0, right=1), Split(1, 5, 0, 10)))
    cpu_conn.execute("CREATE TABLE txns AS SELECT 42 AS id, '{900, 7}'::real[] AS features")
    (query,) = blocks(PAGE, "A what-if curve for one row")
    assert cpu_conn.rows(query) == [(0, 10), (250, 10), (500, 11), (750, 11), (1000, 11)]


def test_exposure_offset(cpu_conn):
    xgboost = pytest.importorskip("xgboost")
    age, exposure = np.random.default_rng(0).uniform(0.1, 1, (2, 50))
    claims = np.round(9 * age * exposure)
    data = xgboost.DMatrix(
        age[:, None], claims, base_margin=np.log(exposure), feature_names=["age"]
    )
    booster = xgboost.train({"objective": "count:poisson", "base_score": 1, "nthread": 1}, data, 3)
    cpu_conn.load("claims", bytes(booster.save_raw("json")))
    cpu_conn.execute(
        "CREATE TABLE policies AS SELECT * FROM unnest(%s::float8[], %s::float8[])"
        " WITH ORDINALITY AS p (age, exposure, id)",
        [age.tolist(), exposure.tolist()],
    )
    (query,) = blocks(PAGE, "An exposure offset")
    expected = booster.predict(data).tolist()
    assert [row[1] for row in cpu_conn.rows(query)] == pytest.approx(expected, rel=1e-5)
