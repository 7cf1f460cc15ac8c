"""On Citus, a change to a model reaches every node or none, and privileges hold on all of them."""

import contextlib
import itertools
import os
import signal

import psycopg
import pytest

from support import CHECKOUT
from support.citus import create_table, scores
from support.database import program, raises, run, wait_until
from support.jobs import start, wait_until_blocked
from support.models import constant_model, random_model
from test_released import read

NOT_DISTRIBUTED = "have not been distributed.*\n.*gpuforest_distribute"
numbers = itertools.count()


@pytest.fixture(scope="module")
def admin(citus):
    conn = citus.connect()
    create_table(conn)
    return conn


@pytest.fixture
def conn(citus, admin):
    """A connection to the coordinator, on which "m" has the versions 1 and, active, 2."""
    with citus.connect() as conn:
        # Numbers are never used again, but these tests are easier to read if they are.
        conn.execute("DELETE FROM gpuforest_stored_names")
        conn.load("m", constant_model(1))
        conn.load("m", constant_model(2))
        yield conn
    with citus.connect() as conn:
        conn.execute("SELECT gpuforest_drop(name) FROM gpuforest_models GROUP BY name")


def new_role(conn):
    role = f"role_{next(numbers)}"
    conn.execute(f"CREATE ROLE {role} LOGIN")
    return role


def assert_denied(conn, model="m"):
    with raises("42501", match="permission denied to use"):
        scores(conn, model)


def test_every_change_reaches_the_workers(conn):
    assert scores(conn) == {2}
    assert scores(conn, "m@1") == {1}
    conn.execute("SELECT gpuforest_activate('m', 1)")
    assert scores(conn) == {1}
    conn.execute("SELECT gpuforest_rollback('m')")
    assert scores(conn) == {2}
    conn.execute("SELECT gpuforest_drop('m', 1)")
    with raises("42704", match="version 1"):
        scores(conn, "m@1")
    conn.execute("SELECT gpuforest_drop('m')")
    with raises("42704"):
        scores(conn)
    assert conn.value("SELECT count(*) FROM gpuforest_internal.copied_forests") == 0


def test_a_model_of_many_chunks_scores_the_same_bits_on_the_workers(conn):
    conn.load("large", random_model(1, trees=300, depth=6))
    here = "SELECT gpuforest_predict('large', ARRAY[id / 100.0]) FROM generate_series(1, 100) id"
    assert scores(conn, "large") == set(conn.column(here))
    plan = conn.plan("SELECT sum(gpuforest_predict('large', x)) FROM t")
    assert plan.index("Citus Adaptive") < plan.index("GpuForest")


def test_a_transaction_scores_with_its_own_changes_and_can_undo_them(citus, conn):
    other = citus.connect()
    # Otherwise Citus would be slow to open a second connection, which cannot see them.
    conn.execute("SET citus.executor_slow_start_interval = 0")
    with conn.transaction(force_rollback=True):
        conn.load("m", constant_model(3))
        assert (scores(conn), scores(other)) == ({3}, {2})
        with conn.transaction(force_rollback=True):
            conn.execute("SELECT gpuforest_activate('m', 1)")
            assert scores(conn) == {1}
        assert scores(conn) == {3}
    assert scores(conn) == {2}
    assert conn.value("SHOW citus.multi_shard_modify_mode") == "parallel"


def test_a_connection_that_cannot_see_its_transactions_change_refuses(conn):
    conn.load("other", constant_model(7))
    conn.execute("SET citus.force_max_query_parallelization = on")
    with conn.transaction(force_rollback=True):
        conn.execute("UPDATE t SET x = x")
        conn.execute("SELECT gpuforest_activate('m', 1)")
        assert scores(conn, "other") == {7}
        with raises("25001", match="Commit the change first"):
            scores(conn)


def test_changes_to_different_models_take_turns(citus, conn):
    role = new_role(conn)
    conn.load("n", constant_model(1))

    def repeat(statements):
        loop = f"DO $$ BEGIN FOR i IN 1..10 LOOP {statements}; COMMIT; END LOOP; END $$"
        return start(citus.connect(), loop)

    loops = [
        repeat(f"""
            PERFORM gpuforest_load('{name}', '{constant_model(3)}'); COMMIT;
            PERFORM gpuforest_grant('{name}', '{role}'); COMMIT;
            PERFORM gpuforest_revoke('{other}', '{role}'), gpuforest_revoke('{name}', '{role}')""")
        for name, other in [("m", "n"), ("n", "m"), ("o", "m")]
    ]
    on_view = "SELECT ON gpuforest_models"
    loops.append(repeat(f"GRANT {on_view} TO {role}; COMMIT; REVOKE {on_view} FROM {role}"))
    for loop in loops:
        loop.result()
    assert scores(conn, "n@10") == {3}
    assert_denied(citus.connect(user=role))


def test_a_manager_who_is_no_superuser(citus, conn):
    role = new_role(conn)
    conn.execute(f"GRANT SELECT, INSERT ON gpuforest_models TO {role}")
    manager = citus.connect(user=role)
    assert manager.load("m", constant_model(3)) == 3
    assert scores(manager) == {3}
    assert manager.value("SELECT count(*) FROM gpuforest_models") == 3
    with raises("25001"), manager.transaction():
        manager.execute("SELECT gpuforest_rollback('m')")
        scores(manager)
    with raises("42501"):
        manager.execute("DELETE FROM gpuforest_internal.copied_versions")
    with raises("42501", match="superuser"):
        manager.execute("SELECT gpuforest_undistribute()")


def test_a_grant_on_one_model_allows_that_and_nothing_more(citus, conn):
    role, stranger = new_role(conn), new_role(conn)
    conn.load("other", constant_model(7))
    user = citus.connect(user=role)
    assert_denied(user)
    conn.execute("SELECT gpuforest_grant('m', %s)", [role])
    conn.load("m", constant_model(3))
    for each in (user, citus.workers[0].connect(user=role)):
        assert (scores(each), scores(each, "m@1")) == ({3}, {1})
        assert_denied(each, "other")
        assert_denied(each, "absent")
        for query in ["gpuforest_nodes('m')", "gpuforest_internal.copied_forests"]:
            with raises("42501"):
                each.execute(f"SELECT * FROM {query}")
    assert_denied(citus.connect(user=stranger))
    conn.execute("SELECT gpuforest_revoke('m', %s)", [role])
    assert_denied(user)

    conn.execute("SELECT gpuforest_grant('m', %s), gpuforest_drop('m')", [role])
    conn.load("m", constant_model(4))
    assert_denied(user)


def test_a_grant_follows_its_role(citus, conn):
    group, member = new_role(conn), new_role(conn)
    conn.execute("SELECT gpuforest_grant('m', %s)", [group])
    conn.execute(f"GRANT {group} TO {member}")
    conn.execute(f"ALTER ROLE {group} RENAME TO renamed")
    conn.execute(f"CREATE ROLE {group} LOGIN")
    user = citus.connect(user=member)
    assert scores(user) == {2}
    assert_denied(citus.connect(user=group))
    conn.execute("DROP OWNED BY renamed")
    assert_denied(user)
    conn.execute("DROP ROLE renamed")


def test_a_right_goes_with_its_grantor_or_with_ownership(citus, conn):
    grantor, role = new_role(conn), new_role(conn)
    user = citus.connect(user=role)
    conn.execute(f"GRANT SELECT ON gpuforest_models TO {grantor} WITH GRANT OPTION")
    citus.connect(user=grantor).execute(f"GRANT SELECT ON gpuforest_models TO {role}")
    assert scores(user) == {2}
    conn.execute(f"DROP OWNED BY {grantor}")
    assert_denied(user)
    conn.execute(f"ALTER VIEW gpuforest_models OWNER TO {role}")
    assert scores(user) == {2}
    conn.execute("ALTER TABLE gpuforest_models OWNER TO postgres")
    assert_denied(user)


@pytest.mark.parametrize("objects", ["gpuforest_models", "ALL TABLES IN SCHEMA public"])
@pytest.mark.parametrize("is_public", [False, True])
def test_a_grant_on_the_view_reaches_the_workers(citus, conn, objects, is_public):
    role = new_role(conn)
    grantee = "PUBLIC" if is_public else role
    user = citus.connect(user=role)
    conn.execute(f"GRANT SELECT ON {objects} TO {grantee}")
    assert scores(user) == {2}
    conn.execute(f"REVOKE SELECT ON gpuforest_models FROM {grantee}")
    assert_denied(user)
    conn.execute(f"REVOKE SELECT ON {objects} FROM {grantee}")
    conn.execute("GRANT SELECT ON t, gpuforest_activations, gpuforest_jobs TO PUBLIC")


def test_a_worker_scores_but_changes_nothing(citus, conn):
    worker = citus.workers[1].connect()
    assert scores(worker) == {2}
    assert worker.value("SELECT gpuforest_resolve('m')") == "m@2"
    for statement in [
        f"SELECT gpuforest_load('m', '{constant_model(9)}')",
        "SELECT gpuforest_activate('m', 1)",
        "SELECT gpuforest_rollback('m')",
        "SELECT gpuforest_drop('m')",
        "SELECT gpuforest_grant('m', 'pg_monitor')",
        "SELECT gpuforest_export('m')",
        "SELECT gpuforest_create_job('j', 'm', 't', 'id', 'x')",
        "CALL gpuforest_run_job('j')",
        "SELECT gpuforest_distribute()",
    ]:
        with raises("55000", match="on a Citus worker\nHINT.*coordinator"):
            worker.execute(statement)


def test_a_load_with_a_worker_down_changes_nothing(citus, conn):
    citus.workers[1].stop()
    try:
        with pytest.raises(psycopg.Error, match="connection"):
            conn.load("m", constant_model(3))
    finally:
        citus.workers[1].start()
    for node in [citus.coordinator, *citus.workers]:
        assert node.connect().value("SELECT gpuforest_resolve('m')") == "m@2"
    assert conn.load("m", constant_model(4)) == 3
    assert scores(conn, "m@3") == {4}


@contextlib.contextmanager
def paused(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_resolving_waits_for_a_commit_to_reach_the_workers(citus, conn, admin):
    reader, workers = citus.connect(), [worker.connect() for worker in citus.workers]
    conn.execute("BEGIN")
    conn.load("m", constant_model(3))
    task = "SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'"
    is_idle = "SELECT state = 'idle' FROM pg_stat_activity WHERE pid = %s"
    first, second = (worker.value(task) for worker in workers)

    # Holding up the second worker gives time to pause the first between the commit's two phases.
    with contextlib.ExitStack() as stack:
        with paused(second):
            commit = start(conn, "COMMIT")
            wait_until(lambda: workers[0].value(is_idle, [first]))
            stack.enter_context(paused(first))
        wait_until(lambda: admin.value("SELECT max(version) FROM gpuforest_models") == 3)
        resolved = start(reader, "SELECT gpuforest_resolve('m')")
        wait_until_blocked(admin, reader)
    assert scores(reader, resolved.result().fetchone()[0]) == {3}
    commit.result()


def test_a_shard_moves_to_a_new_node(new_citus):
    citus = new_citus(1)
    conn = citus.connect()
    create_table(conn)
    conn.load("m", constant_model(1))
    one, every, stranger = new_role(conn), new_role(conn), new_role(conn)
    conn.execute(f"SELECT gpuforest_grant('m', '{one}')")
    conn.execute(f"GRANT SELECT ON gpuforest_models TO {every}")

    new = citus.add_worker()
    conn.load("m", constant_model(2))
    with raises("55000", match=NOT_DISTRIBUTED):
        new.connect().execute("SELECT gpuforest_resolve('m')")
    conn.execute("SELECT replicate_reference_tables()")
    conn.execute(
        """SELECT citus_move_shard_placement(shardid, nodename, nodeport, %s, %s)
        FROM (SELECT * FROM citus_shards WHERE table_name = 't'::regclass LIMIT 1) AS shard""",
        [new.host, new.port],
    )
    for role in (one, every):
        user = citus.connect(user=role)
        assert (scores(user), scores(user, "m@1")) == ({2}, {1})
        assert new.connect(user=role).value("SELECT gpuforest_resolve('m')") == "m@2"
    assert_denied(citus.connect(user=stranger))
    conn.execute(f"SELECT gpuforest_revoke('m', '{one}')")
    with raises("42501"):
        new.connect(user=one).execute("SELECT gpuforest_resolve('m')")


def test_the_rebalancer_brings_the_models_to_a_new_node(new_citus):
    citus = new_citus(1)
    conn = citus.connect()
    create_table(conn)
    conn.load("m", constant_model(1))
    role = new_role(conn)
    conn.execute("SELECT gpuforest_grant('m', %s)", [role])
    new = citus.add_worker()
    conn.execute("SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count')")
    assert scores(citus.connect(user=role)) == scores(new.connect(user=role)) == {1}


@pytest.mark.parametrize(
    ("leave", "rejoin"),
    [
        ("citus_disable_node(%s, %s, synchronous => true)", "citus_activate_node(%s, %s)"),
        ("citus_remove_node(%s, %s)", "citus_add_node(%s, %s)"),
    ],
)
def test_a_node_that_was_away_does_not_use_its_old_copies(new_citus, leave, rejoin):
    citus = new_citus()
    conn, away = citus.connect(), citus.workers[1]
    worker, score = away.connect(), "SELECT gpuforest_predict('m', ARRAY[0])"
    conn.load("m", constant_model(1))
    assert worker.value(score) == 1
    conn.execute(f"SELECT {leave}", [away.host, away.port])
    conn.load("m", constant_model(2))
    conn.execute(f"SELECT {rejoin}", [away.host, away.port])
    with raises("55000", match=NOT_DISTRIBUTED):
        worker.value(score)
    conn.execute("SELECT gpuforest_distribute()")
    assert worker.value(score) == 2


def test_a_cluster_whose_nodes_loaded_their_own_models(new_citus, add_script):
    add_script("released-0.1.0", read(CHECKOUT / "test/released/0.1.0/install.sql.gz"))
    add_script("released-0.1.0--0.1.0", "")
    citus = new_citus(1, distribute=False)
    conn, worker = citus.connect(), citus.workers[0].connect()
    conn.execute("DROP EXTENSION gpuforest")
    conn.execute("CREATE EXTENSION gpuforest VERSION 'released-0.1.0'")
    create_table(conn)
    subquery = "SELECT DISTINCT gpuforest_predict('m', s) FROM (SELECT 0 AS b, id AS a FROM t {}) s"

    def load_on_each_node(value):
        for node in (conn, worker):
            node.load("m", constant_model(value), feature_names=["a"])
        assert scores(conn) == scores(worker) == {value}

    load_on_each_node(1)
    assert conn.value(subquery.format("WHERE id = 1")) == 1
    with raises("0A000", match="ALTER EXTENSION gpuforest UPDATE"):
        conn.value(subquery.format(""))

    conn.execute("ALTER EXTENSION gpuforest UPDATE")
    assert conn.value(subquery.format("")) == 1
    load_on_each_node(2)
    with raises("55000", match="until the models are distributed"):
        conn.execute("SELECT gpuforest_create_job('s', 'm', 't', 'id', 'x')")

    conn.execute("SELECT gpuforest_distribute()")
    conn.load("m", constant_model(3), feature_names=["a"])
    assert scores(conn) == scores(worker) == {3}
    with raises("55000", match="on a Citus worker"):
        worker.load("m", constant_model(9))
    conn.execute("SELECT gpuforest_undistribute()")
    for node in (conn, worker):
        with raises("55000", match=NOT_DISTRIBUTED):
            scores(node)


def test_before_the_step_and_after_undoing_it(new_citus):
    citus = new_citus(1, distribute=False)
    conn = citus.connect()
    create_table(conn)
    conn.load("m", constant_model(1))

    # The worker has a model of its own by that name, as from before it joined.
    worker = citus.workers[0].connect()
    worker.execute("UPDATE pg_dist_local_group SET groupid = 0")
    worker.load("m", constant_model(9))
    worker.execute("UPDATE pg_dist_local_group SET groupid = 1")

    for _ in range(2):
        assert conn.value("SELECT gpuforest_predict('m', ARRAY[0])") == 1
        for each in (conn, worker):
            with raises("55000", match=NOT_DISTRIBUTED):
                scores(each)
        for _ in range(2):
            conn.execute("SELECT gpuforest_distribute()")
            assert scores(conn) == scores(worker) == {1}
        conn.execute("SELECT gpuforest_undistribute()")
    conn.execute("DROP EXTENSION gpuforest")
    assert worker.value("SELECT to_regnamespace('gpuforest_internal')") is None


def test_dropping_the_extension_leaves_nothing(new_citus):
    citus = new_citus(1)
    conn = citus.connect()
    create_table(conn)
    conn.load("m", constant_model(1))
    conn.execute("SELECT gpuforest_grant('m', %s)", [new_role(conn)])
    conn.execute("DROP EXTENSION gpuforest CASCADE")
    for each in (conn, citus.workers[0].connect()):
        assert each.column("SELECT logicalrelid::text FROM pg_dist_partition") == ["t"]
        assert each.value("SELECT to_regnamespace('gpuforest_internal')") is None
    conn.execute("CREATE EXTENSION gpuforest")
    conn.execute("SELECT gpuforest_distribute()")
    conn.load("m", constant_model(2))
    assert scores(conn) == {2}


def test_shards_on_the_coordinator(new_citus):
    conn = new_citus(0).connect()
    conn.execute("UPDATE pg_dist_node SET shouldhaveshards = true")
    create_table(conn)
    conn.load("m", constant_model(1))
    assert scores(conn) == {1}
    with conn.transaction():
        conn.load("m", constant_model(2))
        assert scores(conn) == {2}


def test_a_dump_restores_into_another_cluster(new_citus):
    old, new = new_citus(1), new_citus(1, distribute=False)
    before, after = old.connect(), new.connect()
    create_table(before)
    before.load("m", constant_model(1))
    before.load("m", constant_model(2))
    for conn in (before, after):
        conn.execute("CREATE ROLE analyst LOGIN")
    before.execute("SELECT gpuforest_grant('m', 'analyst')")
    before.execute("SELECT gpuforest_create_job('s', 'm', 't', 'id', 'x')")

    dump = run([program("pg_dump"), old.coordinator.dsn])
    assert "copied_" not in dump
    new.coordinator.db.psql(dump)
    after.execute("SELECT create_distributed_table('t', 'id')")
    after.execute("SELECT gpuforest_distribute()")
    analyst = new.connect(user="analyst")
    assert (scores(analyst), scores(analyst, "m@1")) == ({2}, {1})
    after.execute("CALL gpuforest_run_job('s')")
    assert after.rows("SELECT count(*), min(score) FROM s") == [(100, 2)]


def test_without_citus_the_step_says_so(cpu_conn):
    with raises("55000", match="does not have Citus"):
        cpu_conn.execute("SELECT gpuforest_distribute()")
