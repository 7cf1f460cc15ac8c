"""What docs/beside.md says of logical replication."""

import re

import pytest

from support import CHECKOUT
from support.cluster import Cluster
from support.database import wait_until
from support.examples import blocks
from support.jobs import create_job, create_loans, run_job
from support.models import constant_model

PUBLISH_SCHEMA, RECOVER = blocks(CHECKOUT / "docs/beside.md", "Logical replication")
SCORE = "SELECT gpuforest_predict('fraud_v3', ARRAY[0])"


@pytest.fixture(scope="module")
def cluster(server):
    with Cluster({"wal_level": "logical", "wal_retrieve_retry_interval": "10ms"}) as cluster:
        yield cluster


def test_every_table_that_can_be_published_can_still_be_written(cluster):
    """Without a replica identity, a publication forbids UPDATE and DELETE."""
    has_identity = cluster.connect().rows("""
        SELECT relname, relreplident = 'f' OR pg_get_replica_identity_index(c.oid) IS NOT NULL
        FROM pg_class AS c WHERE c.oid >= 16384 AND relkind = 'r' AND relpersistence = 'p'""")
    assert {("gpuforest_stored_names", True), ("changes", True)} <= set(has_identity)
    assert [table for table, has in has_identity if not has] == []


@pytest.mark.parametrize(
    ("publish", "has_jobs"),
    [(PUBLISH_SCHEMA, False), ("CREATE PUBLICATION shop FOR ALL TABLES", True)],
    ids=["schema", "all"],
)
def test_a_subscriber_follows_until_it_collides_and_then_recovers(cluster, publish, has_jobs):
    origin = cluster.create_database()
    publisher, subscriber = origin.connect(), cluster.create_database().connect()
    create_loans(publisher)
    create_job(publisher, track_changes=True)
    publisher.execute(publish)
    publisher.execute("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
    subscriber.execute("""
        CREATE TABLE loans (id bigint PRIMARY KEY, amount float8, region text);
        CREATE TABLE scores (id bigint PRIMARY KEY, score float8, model text, problem text,
                             scored_at timestamptz, class text)""")
    subscriber.execute(f"""CREATE SUBSCRIPTION shop CONNECTION '{origin.dsn}' PUBLICATION shop WITH
        (create_slot = false, slot_name = {origin.name}, copy_data = false, disable_on_error)""")

    def follows(score):
        active = "SELECT digest FROM gpuforest_models WHERE name = 'fraud_v3' AND active"
        wait_until(lambda: subscriber.rows(active) == publisher.rows(active))
        assert subscriber.value(SCORE) == score

    def collides(index, remedy):
        stopped = "SELECT bool_and(NOT subenabled) FROM pg_subscription WHERE subslotname = %s"
        wait_until(lambda: subscriber.value(stopped, [origin.name]))
        assert re.findall(r'unique (?:constraint|index) "(\w+)"', cluster.log())[-1] == index
        subscriber.execute(f"{remedy}; ALTER SUBSCRIPTION shop ENABLE")

    subscriber.load("fraud_v3", constant_model(-1))
    publisher.load("fraud_v3", constant_model(1))
    collides("gpuforest_stored_names_pkey", f"{RECOVER} DELETE FROM gpuforest_stored_names")
    follows(1)

    run_job(publisher)
    publisher.execute("SELECT gpuforest_grant('fraud_v3', 'pg_monitor')")
    publisher.load("fraud_v3", constant_model(2))
    follows(2)
    assert subscriber.rows("TABLE gpuforest_grants") == []
    assert subscriber.value("SELECT count(score) FROM scores") == 20
    assert subscriber.value("SELECT count(*) FROM gpuforest_internal.runs") == has_jobs
    publisher.execute("SELECT gpuforest_rollback('fraud_v3'); SELECT gpuforest_drop('fraud_v3', 2)")
    follows(1)
    assert subscriber.column("SELECT version FROM gpuforest_models") == [1]

    subscriber.load("fraud_v3", constant_model(-3))
    assert subscriber.value(SCORE) == -3
    publisher.load("fraud_v3", constant_model(3))
    collides("gpuforest_stored_versions_pkey", RECOVER)
    follows(3)
    assert subscriber.column("SELECT version FROM gpuforest_models") == [3]
