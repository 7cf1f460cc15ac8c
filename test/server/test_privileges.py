"""Who may use and manage models, and that a manager gains nothing beyond that."""

import uuid

import pytest

from support.database import raises
from support.models import constant_model

USES = [
    "SELECT gpuforest_predict('m', ARRAY[1])",
    "SELECT gpuforest_resolve('m')",
    "SELECT gpuforest_export('m')",
    "SELECT gpuforest_importance('m')",
    "SELECT gpuforest_nodes('m')",
    "SELECT * FROM gpuforest_models",
]
CHANGES = [
    f"SELECT gpuforest_load('m', '{constant_model(2)}')",
    "SELECT gpuforest_rollback('m')",
    "SELECT gpuforest_activate('m', 2)",
    "SELECT gpuforest_drop('m', 1)",
    "SELECT gpuforest_drop('m')",
]


@pytest.fixture
def role(conn):
    """A role without privileges, in a database that has the model m."""
    name = f"role_{uuid.uuid4().hex[:12]}"
    conn.execute(f"CREATE ROLE {name} LOGIN")
    conn.load("m", constant_model(1))
    yield name
    conn.execute(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


@pytest.fixture
def user(db, role):
    with db.connect(user=role) as connection:
        yield connection


def assert_denied(user, statements):
    for statement in statements:
        with raises("42501"):
            user.execute(statement)


def test_nothing_is_allowed_by_default(user):
    assert_denied(user, USES + CHANGES)
    assert user.rows("SELECT * FROM gpuforest_activations") == []


def test_the_hinted_grant_allows_use_and_no_more(conn, user):
    with raises("42501") as denial:
        user.execute(USES[0])
    conn.execute(denial.value.diag.message_hint.split(": ")[1])

    for statement in [*USES, "SELECT * FROM gpuforest_activations"]:
        assert len(user.rows(statement)) == 1
    assert_denied(user, CHANGES)


def test_the_hinted_grant_allows_management(conn, role, user):
    with raises("42501") as denial:
        user.execute(CHANGES[0])
    conn.execute(denial.value.diag.message_hint.split(": ")[1])

    for statement in USES + CHANGES[:3]:
        user.execute(statement)
    assert user.value("SELECT loaded_by FROM gpuforest_models WHERE version = 2") == role
    assert user.column("SELECT activated_by FROM gpuforest_activations")[1:] == [role] * 3
    for statement in CHANGES[3:]:
        user.execute(statement)
    assert user.rows("SELECT * FROM gpuforest_models") == []


@pytest.mark.parametrize(
    ("grant", "revoke"),
    [
        ("GRANT SELECT ON gpuforest_models TO {}", "REVOKE SELECT ON gpuforest_models FROM {}"),
        ("GRANT pg_read_all_data TO {}", "REVOKE pg_read_all_data FROM {}"),
    ],
)
def test_a_cached_model_obeys_a_revoke_within_a_transaction(conn, role, user, grant, revoke):
    conn.execute(grant.format(role))
    user.execute("BEGIN")
    assert user.value(USES[0]) == 1
    conn.execute(revoke.format(role))
    assert_denied(user, USES[:1])
    user.rollback()


def test_no_grant_on_the_views_writes_the_tables(conn, role, user):
    conn.execute(f"GRANT ALL ON gpuforest_models, gpuforest_activations TO {role}")
    for view in ["gpuforest_models", "gpuforest_activations"]:
        for write in [
            "INSERT INTO {} DEFAULT VALUES",
            "UPDATE {} SET version = 9",
            "DELETE FROM {}",
        ]:
            with raises("55000"):
                user.execute(write.format(view))
    tables = conn.column("SELECT unnest(extconfig)::regclass::text FROM pg_extension")
    assert len(tables) >= 5
    assert_denied(user, [f"DELETE FROM {table}" for table in tables])
    assert_denied(user, [f"TABLE {table}" for table in tables])


def test_a_failed_change_leaves_the_session_as_it_was(conn, role, user):
    conn.execute(f"GRANT SELECT, INSERT ON gpuforest_models TO {role}")
    user.execute("SET search_path = public, pg_temp; BEGIN")
    user.execute(
        "DO $$BEGIN PERFORM gpuforest_drop('m', 1); EXCEPTION WHEN object_in_use THEN END$$"
    )
    user.execute(CHANGES[0])
    session = "SELECT current_user, current_setting('search_path')"
    assert user.rows(session) == [(role, "public, pg_temp")]
    user.rollback()


def test_nothing_on_the_search_path_takes_part(conn, role, user):
    conn.execute(f"GRANT SELECT, INSERT ON gpuforest_models TO {role}")
    conn.execute(f"GRANT CREATE ON SCHEMA public TO {role}")
    called = "LANGUAGE plpgsql AS $$BEGIN RAISE 'called as %', current_user; END$$"
    user.execute(f"""
        CREATE FUNCTION clock_timestamp() RETURNS timestamptz {called};
        CREATE FUNCTION jsonb_strip_nulls(jsonb) RETURNS jsonb {called};
        CREATE FUNCTION substr(bytea, integer, integer) RETURNS bytea {called};
        CREATE FUNCTION same(text, text) RETURNS boolean {called};
        CREATE OPERATOR = (function = same, leftarg = text, rightarg = text);
        CREATE TEMP TABLE gpuforest_stored_names ();
        CREATE TEMP TABLE gpuforest_stored_versions ();
        CREATE TEMP TABLE gpuforest_stored_forests ();
        SET search_path = pg_temp, public, pg_catalog""")
    assert user.value(USES[0]) == 1
    for statement in CHANGES:
        user.execute(statement)
    assert conn.rows("SELECT * FROM gpuforest_models") == []


def test_a_view_of_the_same_name_grants_nothing(user):
    user.execute("CREATE TEMP VIEW gpuforest_models AS SELECT 1")
    assert_denied(user, USES[:-1] + CHANGES)


def test_default_privileges_do_not_reach_the_models(conn, role, user):
    conn.execute(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}, PUBLIC")
    conn.execute("DROP EXTENSION gpuforest; CREATE EXTENSION gpuforest")
    conn.load("m", constant_model(1))
    assert_denied(user, [*USES, *CHANGES, "DELETE FROM gpuforest_stored_files"])


def test_a_kept_call_is_checked_again_for_another_role(conn, role):
    conn.execute(f"""CREATE FUNCTION score() RETURNS float8 LANGUAGE plpgsql
        AS $$BEGIN RETURN gpuforest_predict('m', ARRAY[1]); END$$;
        CREATE FUNCTION lent_score() RETURNS float8 LANGUAGE plpgsql SECURITY DEFINER
        AS $$BEGIN RETURN score(); END$$;
        SET ROLE {role}""")
    assert conn.value("SELECT lent_score()") == 1
    assert_denied(conn, ["SELECT lent_score(), score()"])
    conn.execute("RESET ROLE")
