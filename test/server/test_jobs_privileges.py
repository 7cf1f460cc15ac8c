"""A job gives nobody a right that they lack."""

import uuid

import pytest

from support.database import raises
from support.jobs import RUN, add_loans, assert_up_to_date, create_job, create_loans, run_job


@pytest.fixture
def conn(cpu_conn):
    create_loans(cpu_conn)
    return cpu_conn


@pytest.fixture
def role(conn):
    name = f"role_{uuid.uuid4().hex[:12]}"
    conn.execute(f"CREATE ROLE {name} LOGIN; GRANT CREATE ON SCHEMA public TO {name}")
    yield name
    conn.execute(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


@pytest.fixture
def user(device_db, role):
    with device_db.connect("cpu", user=role) as connection:
        yield connection


def allow_reading(conn, role):
    conn.execute(f"SELECT gpuforest_grant('risk', '{role}'); GRANT SELECT ON loans TO {role}")


def test_creating_and_running_need_the_model_and_the_source(conn, role, user):
    rights = [
        (f"SELECT gpuforest_grant('risk', '{role}')", f"SELECT gpuforest_revoke('risk', '{role}')"),
        (f"GRANT SELECT ON loans TO {role}", f"REVOKE SELECT ON loans FROM {role}"),
    ]
    for grant in [*(grant for grant, _ in rights), f"GRANT TRIGGER ON loans TO {role}"]:
        with raises("42501"):
            create_job(user, track_changes=True)
        conn.execute(grant)
    create_job(user, track_changes=True)
    assert run_job(user) == (20, 20, 0, 0)

    for grant, revoke in rights:
        conn.execute(revoke)
        with raises("42501"):
            user.execute(RUN)
        conn.execute(grant)
    user.execute("DROP TABLE scores; SELECT gpuforest_drop_job('scores')")
    assert conn.rows("TABLE pg_trigger") == []


def test_the_table_of_scores_decides_who_sees_runs_and_drops(conn, role, user):
    allow_reading(conn, role)
    create_job(conn)
    run_job(conn)
    assert user.rows("TABLE gpuforest_jobs") == user.rows("TABLE gpuforest_job_runs") == []

    conn.execute(f"GRANT SELECT ON scores TO {role}")
    assert user.column("SELECT job FROM gpuforest_job_runs") == ["scores"]
    with raises("42501", match="to run job"):
        user.execute(RUN)

    conn.execute(f"GRANT ALL ON scores TO {role}")
    assert run_job(user) == (20, 0, 0, 0)
    with raises("42501", match="to drop job"):
        user.execute("SELECT gpuforest_drop_job('scores')")


def test_a_writer_needs_no_right_and_gains_none(conn, role, user):
    create_job(conn, track_changes=True)
    run_job(conn)
    conn.execute(f"GRANT INSERT ON loans TO {role}")
    add_loans(user, 21, 22)
    user.execute("""
        CREATE TABLE mine (id text);
        CREATE TRIGGER t AFTER INSERT ON mine
        FOR EACH ROW EXECUTE FUNCTION gpuforest_internal.record_change('scores');
        INSERT INTO mine VALUES ('not a number')""")
    for statement in [
        "TABLE gpuforest_internal.changes",
        "SELECT gpuforest_internal.open_job('scores', 10, 'drop')",
    ]:
        with raises("42501"):
            user.execute(statement)
    assert run_job(conn) == (2, 2, 0, 0)


@pytest.mark.parametrize(("source", "track_changes"), [("loans", True), ("through_view", False)])
def test_row_security_hides_rows_and_keeps_their_scores(conn, role, user, source, track_changes):
    conn.execute("""
        ALTER TABLE loans ENABLE ROW LEVEL SECURITY;
        CREATE POLICY north ON loans USING (region = 'north');
        CREATE VIEW through_view WITH (security_invoker) AS TABLE loans""")
    allow_reading(conn, role)
    create_job(conn, source, track_changes=track_changes)
    conn.execute(f"GRANT ALL ON scores, through_view TO {role}")
    assert run_job(user) == (10, 10, 0, 0)
    assert run_job(conn) == (20, 10, 0, 0)

    conn.execute("UPDATE loans SET amount = 900 WHERE id <= 2")
    assert run_job(user) == (10, 1, 0, 0)
    assert run_job(conn)[1:] == (1, 0, 0)
    assert_up_to_date(conn)


@pytest.mark.parametrize(
    "addition",
    [
        "CREATE TRIGGER t BEFORE UPDATE ON scores FOR EACH ROW"
        " EXECUTE FUNCTION suppress_redundant_updates_trigger()",
        "ALTER TABLE scores ADD CHECK (score >= 0)",
        "ALTER TABLE scores ADD who text DEFAULT current_user",
        "CREATE INDEX ON scores (abs(score))",
        "CREATE STATISTICS sizes ON (abs(score)) FROM scores",
        """CREATE TABLE parent (LIKE scores) PARTITION BY RANGE (abs(id));
           ALTER TABLE parent ATTACH PARTITION scores FOR VALUES FROM (0) TO (100)""",
        "CREATE DOMAIN note AS text; ALTER TABLE scores ADD note note",
    ],
)
def test_a_superuser_does_not_run_the_code_of_a_jobs_owner(conn, role, user, addition):
    allow_reading(conn, role)
    create_job(user)
    assert run_job(conn) == (20, 20, 0, 0)
    user.execute(addition)
    with raises("42501", match="a superuser cannot run"):
        conn.execute(RUN)
    assert run_job(user) == (20, 0, 0, 0)


def test_nor_that_of_their_view(conn, role, user):
    allow_reading(conn, role)
    user.execute("CREATE VIEW mine AS TABLE loans")
    create_job(user, "mine")
    with raises("42501", match="a superuser cannot run"):
        conn.execute(RUN)


@pytest.mark.parametrize(
    "limit",
    [
        "ALTER TABLE loans ENABLE ROW LEVEL SECURITY",
        """ALTER TABLE loans OWNER TO {role};
           ALTER TABLE loans ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""",
        "REVOKE SELECT ON loans FROM {role}; GRANT SELECT (id, region) ON loans TO {role}",
        "SELECT gpuforest_revoke('risk', '{role}')",
    ],
)
def test_a_superusers_run_shows_the_owner_no_more_than_their_own(conn, role, user, limit):
    allow_reading(conn, role)
    create_job(user, reasons=2)
    conn.execute(limit.format(role=role))
    with raises("42501", match="a superuser cannot run"):
        conn.execute(RUN)
    assert user.rows("TABLE scores") == []


def test_nothing_on_the_search_path_takes_part(conn):
    called = "LANGUAGE plpgsql AS $$BEGIN RAISE 'called'; END$$"
    conn.execute(f"""
        CREATE FUNCTION now() RETURNS timestamptz {called};
        CREATE FUNCTION format(text, text) RETURNS text {called};
        CREATE FUNCTION concat(bigint) RETURNS text {called};
        CREATE FUNCTION unnest(text[]) RETURNS SETOF text {called};
        CREATE FUNCTION array_agg(text) RETURNS text[] {called};
        CREATE FUNCTION same(bigint, bigint) RETURNS boolean {called};
        CREATE OPERATOR = (function = same, leftarg = bigint, rightarg = bigint);
        CREATE TEMP TABLE jobs (); CREATE TEMP TABLE runs (); CREATE TEMP TABLE changes ();
        SET search_path = public, pg_temp, pg_catalog""")
    create_job(conn, track_changes=True)
    for _ in range(2):
        conn.execute("UPDATE loans SET region = region || 'ern' WHERE id < 3")
        conn.execute(RUN)
    conn.execute("SELECT gpuforest_drop_job('scores'); RESET search_path")
    assert conn.value("SELECT count(score) FROM scores") == 18
