"""gpuforest_grant: a role may score with one model, and learns nothing of the others."""

import uuid

import pytest

from support.database import Database, program, raises, run
from support.models import Split, constant_model, plain_model

SCORE = "SELECT gpuforest_predict('m', ARRAY[1])"
GRANTS = "SELECT name, role::text FROM gpuforest_grants ORDER BY 1, 2"


@pytest.fixture
def role(conn):
    """A role that has been granted the model m, and not the model secret."""
    name = f"role_{uuid.uuid4().hex[:12]}"
    conn.execute(f"CREATE ROLE {name} LOGIN")
    conn.load("m", plain_model(Split(0, 0.5, left=0, right=1)))
    conn.load("secret", constant_model(9))
    conn.execute("SELECT gpuforest_grant('m', %s), gpuforest_grant('secret', 'pg_monitor')", [name])
    yield name
    conn.execute(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


@pytest.fixture
def user(db, role):
    with db.connect(user=role) as connection:
        yield connection


def assert_denied(user, *statements):
    for statement in statements:
        with raises("42501"):
            user.execute(statement)


def test_every_version_may_be_used_and_none_read_or_changed(conn, role, user):
    conn.load("m", constant_model(2), activate=False)
    assert user.value(SCORE) == 1
    assert user.value("SELECT gpuforest_predict('m@2', ARRAY[1])") == 2
    assert user.value("SELECT gpuforest_explain('m', ARRAY[1])")[0]["contribution"] > 0
    assert user.value("SELECT gpuforest_resolve('m')") == "m@1"
    assert user.value("SELECT gpuforest_prewarm('m')")
    assert user.value("SELECT count(*) FROM gpuforest_features('m')") == 1
    assert_denied(
        user,
        "SELECT gpuforest_export('m')",
        "SELECT gpuforest_nodes('m')",
        "SELECT gpuforest_importance('m')",
        "SELECT gpuforest_drop('m')",
        "SELECT gpuforest_grant('m', 'pg_monitor')",
        f"SELECT gpuforest_revoke('m', '{role}')",
        f"CALL gpuforest_internal.add_grant('secret', '{role}')",
    )


def test_other_models_cannot_be_told_from_absent_ones(role, user):
    def error(name):
        with raises("42501") as caught:
            user.execute("SELECT gpuforest_predict(%s, ARRAY[1])", [name])
        return str(caught.value).replace(name.split("@")[0], "")

    assert len({error(name) for name in ["secret", "secret@7", "absent", "absent@x"]}) == 1
    assert user.rows(GRANTS) == [("m", role)]
    assert user.rows("TABLE gpuforest_activations") == user.rows("TABLE gpuforest_cache") == []
    assert_denied(user, "TABLE gpuforest_models")


def test_the_hint_offers_a_grant_that_works(conn, user):
    conn.load("it's", constant_model(3))
    score = "SELECT gpuforest_predict('it''s@1', ARRAY[1])"
    with raises("42501") as denial:
        user.execute(score)
    conn.execute(denial.value.diag.message_hint.split(" with ")[1].split(";")[0])
    assert user.value(score) == 3


def test_members_inherit_it_and_a_rename_keeps_it(conn, role, user):
    conn.execute(f'CREATE ROLE "{role} @1" ROLE {role}')
    conn.execute(f"""SELECT gpuforest_grant('secret', '"{role} @1"')""")
    conn.execute(f'ALTER ROLE "{role} @1" RENAME TO {role}_team')
    assert user.value("SELECT gpuforest_predict('secret', ARRAY[1])") == 9

    conn.execute(f"DROP OWNED BY {role}_team; DROP ROLE {role}_team")
    conn.execute(f"CREATE ROLE {role}_team ROLE {role}")
    assert_denied(user, "SELECT gpuforest_predict('secret', ARRAY[1])")
    conn.execute(f"DROP ROLE {role}_team")


def test_it_ends_with_the_model_and_with_the_extension(conn, role, user):
    conn.execute("SELECT gpuforest_drop('m')")
    conn.load("m", constant_model(2))
    assert_denied(user, SCORE)
    assert conn.rows(GRANTS) == [("secret", "pg_monitor")]

    conn.execute("DROP EXTENSION gpuforest; CREATE EXTENSION gpuforest")
    assert conn.rows(GRANTS) == conn.rows("TABLE pg_matviews") == []


def test_wholesale_privileges_do_not_give_it(conn, role, user):
    conn.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}")
    conn.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO {role}")
    conn.execute("DROP EXTENSION gpuforest; CREATE EXTENSION gpuforest")
    conn.load("m", constant_model(1))
    conn.execute("SELECT gpuforest_grant('m', 'pg_monitor')")
    assert_denied(
        user,
        SCORE,
        "TABLE gpuforest_internal.grant_holders",
        "CREATE TABLE gpuforest_internal.mine ()",
    )


def test_a_revoke_reaches_an_open_transaction_and_parallel_workers(conn, role, user):
    conn.execute("CREATE TABLE t AS SELECT ARRAY[i] AS x FROM generate_series(1, 5000) AS i")
    conn.execute(f"GRANT SELECT ON t TO {role}")
    user.set({"parallel_setup_cost": 0, "min_parallel_table_scan_size": 0})
    user.set({"parallel_leader_participation": "off"})
    total = "SELECT sum(gpuforest_predict('m', x)) FROM t"
    assert "Gather" in user.plan(total)
    user.execute("""
        CREATE FUNCTION pg_temp.score() RETURNS float8 LANGUAGE plpgsql
        AS $$BEGIN RETURN gpuforest_predict('m', ARRAY[1]); END$$""")

    for statement in [total, "SELECT pg_temp.score()"]:
        conn.execute("SELECT gpuforest_grant('m', %s)", [role])
        user.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert user.value(statement) > 0
        conn.execute("SELECT gpuforest_revoke('m', %s)", [role])
        assert_denied(user, statement)
        user.rollback()


@pytest.mark.parametrize(
    ("arguments", "sqlstate"),
    [
        ("'absent', 'pg_monitor'", "42704"),
        ("'m@1', 'pg_monitor'", "22023"),
        ("'m', NULL", "22004"),
        ("'m', '0'", "42704"),
    ],
)
def test_bad_arguments(cpu_conn, arguments, sqlstate):
    cpu_conn.load("m", constant_model(1))
    for function in ["gpuforest_grant", "gpuforest_revoke"]:
        with raises(sqlstate):
            cpu_conn.execute(f"SELECT {function}({arguments})")


def test_a_restore_without_privileges_grants_nothing(db, role):
    with Database.create(extension=False) as target:
        target.psql(run([program("pg_dump"), "--no-privileges", db.dsn]))
        assert_denied(target.connect(user=role), SCORE)
        target.psql(f"SELECT gpuforest_grant('m', '{role}')")
        assert target.connect(user=role).value(SCORE) == 1
