"""gpuforest_digest and gpuforest_predict_pinned: the same scores and rights as by name."""

import uuid

import pytest

from support.batching import agreed_outcome, rows_scored
from support.database import Database, program, raises, run
from support.models import Split, constant_model, plain_model, random_model

DIGEST = "(SELECT gpuforest_digest('m'))"


def literal(conn, model):
    return "'" + conn.value("SELECT gpuforest_digest(%s)::text", [model]) + "'"


@pytest.fixture
def role(cpu_conn):
    name = f"role_{uuid.uuid4().hex[:12]}"
    cpu_conn.execute(f"CREATE ROLE {name}")
    yield name
    cpu_conn.execute(f"RESET ROLE; DROP OWNED BY {name}; DROP ROLE {name}")


def test_every_form_is_batched_and_has_the_bits_of_gpuforest_predict(device_conn):
    conn = device_conn
    conn.load("m", random_model(2, feature_names=["a", "b"]))
    conn.execute("""
        CREATE TABLE t AS
        SELECT b, a, ARRAY[a, b] AS f, jsonb_build_object('a', a, 'b', b) AS j
        FROM (SELECT random() AS a, random() AS b FROM generate_series(1, 300)) AS s""")
    expected = [repr(row) for row in conn.rows("SELECT gpuforest_predict('m', f) FROM t")]
    for digest in (literal(conn, "m"), DIGEST, "gpuforest_digest('m')"):
        for features in ("f", "t", "j", "ROW(a, b)", "ARRAY[a, b]", "f::text"):
            query = f"SELECT gpuforest_predict_pinned({digest}, {features}) FROM t"
            assert agreed_outcome(conn, query).rows == expected, query
            assert features == "f::text" or sum(rows_scored(conn, query)) >= 299, query
    digest = literal(conn, "m")
    assert f"Model: {digest}" in conn.plan(f"SELECT gpuforest_predict_pinned({digest}, f) FROM t")

    conn.set({"parallel_setup_cost": 0, "min_parallel_table_scan_size": 0})
    query = f"SELECT max(gpuforest_predict_pinned({DIGEST}, f)) FROM t"
    assert "Gather" in conn.plan(query)
    assert conn.value(query) == conn.value("SELECT max(gpuforest_predict('m', f)) FROM t")


def test_a_digest_means_one_version_for_as_long_as_it_is_stored(cpu_conn):
    conn = cpu_conn
    conn.load("m", constant_model(1))
    first = conn.value("SELECT gpuforest_digest('m')")
    conn.load("m", constant_model(2))
    assert conn.column("SELECT gpuforest_digest(v) FROM unnest('{m@1, m}'::text[]) v") == (
        conn.column("SELECT digest FROM gpuforest_models ORDER BY version")
    )
    each = "SELECT gpuforest_predict_pinned(digest, '{0}') FROM gpuforest_models ORDER BY version"
    assert conn.column(each) == [1, 2]

    score = "SELECT gpuforest_predict_pinned(%s, ARRAY[g]) FROM generate_series(1, 300) g"
    conn.load("copy", constant_model(1))
    conn.execute("SELECT gpuforest_drop('m', 1)")
    assert set(conn.column(score, [first])) == {1}
    conn.execute("SELECT gpuforest_drop('copy')")
    with raises("42704", match=f"no model in .* on this server has digest .x{first.hex()}"):
        conn.execute(score, [first])
    with raises("42704", match="does not exist"):
        conn.execute("SELECT gpuforest_digest('copy')")


def test_a_name_is_no_digest(cpu_conn):
    name = "n" * 32
    cpu_conn.load(name, constant_model(1))
    with raises("22023", match="32 bytes, not 1"):
        cpu_conn.execute("SELECT gpuforest_predict_pinned('m', ARRAY[0])")
    with raises("42704"):
        cpu_conn.execute(f"""
            SELECT gpuforest_predict('{name}', ARRAY[g]),
                gpuforest_predict_pinned('{name}', ARRAY[g])
            FROM generate_series(1, 300) g""")
    assert cpu_conn.value("SELECT gpuforest_predict_pinned(NULL, ARRAY[0])") is None


def test_knowing_a_digest_gives_no_right(cpu_conn, role):
    conn = cpu_conn
    for name in ("hidden", "m"):
        conn.load(name, constant_model(1))
    conn.load("secret", constant_model(9))
    digest, secret = (conn.value("SELECT gpuforest_digest(%s)", [name]) for name in ("m", "secret"))
    score = "SELECT max(gpuforest_predict_pinned(%s, ARRAY[g])) FROM generate_series(1, 300) g"

    def denial(digest):
        with raises("42501") as caught:
            conn.execute(score, [digest])
        return str(caught.value).replace(digest.hex(), "")

    conn.execute(f"SET ROLE {role}")
    denial(digest)
    conn.execute(f"RESET ROLE; SELECT gpuforest_grant('m', '{role}'); SET ROLE {role}")
    assert conn.value("SELECT gpuforest_digest('m')") == digest
    assert conn.value(score, [digest]) == 1
    assert denial(secret) == denial(bytes(32))
    with raises("42501"):
        conn.execute("SELECT gpuforest_digest('secret')")
    with raises("22023", match='model "m" expects'):
        conn.execute("SELECT gpuforest_predict_pinned(%s, ARRAY[1, 2])", [digest])


@pytest.mark.parametrize("use", ["EXECUTE score", "SELECT assigned()", "SELECT in_sql()"])
def test_a_cached_plan_does_not_keep_the_score_of_constants(cpu_conn, role, use):
    conn = cpu_conn
    conn.load("m", constant_model(1))
    call = f"public.gpuforest_predict_pinned({literal(conn, 'm')}, ARRAY[0])"
    conn.execute(f"""
        PREPARE score AS SELECT {call};
        CREATE FUNCTION assigned() RETURNS float8 LANGUAGE plpgsql
            AS $$ BEGIN RETURN {call}; END $$;
        CREATE FUNCTION in_sql() RETURNS float8 LANGUAGE sql AS $$ SELECT 1; SELECT {call} $$""")
    for change, undo, sqlstate in [
        (f"SET ROLE {role}", f"RESET ROLE; SELECT gpuforest_grant('m', '{role}')", "42501"),
        (f"SELECT gpuforest_revoke('m', '{role}'); SET ROLE {role}", "RESET ROLE", "42501"),
        ("SELECT gpuforest_drop('m')", "", "42704"),
    ]:
        assert [conn.value(use) for _ in range(7)] == [1] * 7
        conn.execute(change)
        with raises(sqlstate):
            conn.execute(use)
        conn.execute(undo)


def test_a_block_scores_with_what_it_has_just_loaded(device_conn):
    device_conn.execute("""
        CREATE FUNCTION try(file text, features int[]) RETURNS float8 LANGUAGE plpgsql AS $$
        DECLARE
            version int := gpuforest_load('m', file);
            digest bytea := gpuforest_digest('m');
        BEGIN
            RETURN gpuforest_predict_pinned(digest, features);
        END $$""")
    files = [constant_model(value) for value in range(8)]
    assert device_conn.column("SELECT try(f, '{0}') FROM unnest(%s::text[]) f", [files]) == [
        *range(8)
    ]


@pytest.fixture
def wrapped(cpu_conn):
    """Ways to write one score of the column f: directly, and through users' own functions."""
    cpu_conn.load("m", plain_model(Split(0, 0.5, left=0, right=1)))
    call = f"public.gpuforest_predict_pinned({literal(cpu_conn, 'm')}, f)"
    cpu_conn.execute(f"""
        CREATE TABLE t (f real[]);
        INSERT INTO t VALUES ('{{0}}'), ('{{1}}');
        CREATE FUNCTION inlined(f real[]) RETURNS float8 LANGUAGE sql AS $$ SELECT {call} $$;
        CREATE FUNCTION parsed(f real[]) RETURNS float8 IMMUTABLE RETURN {call};
        CREATE FUNCTION "Odd name"(f real[]) RETURNS float8 IMMUTABLE LANGUAGE plpgsql
            AS $$ BEGIN RETURN {call.replace("gpuforest", "GPUFOREST")}; END $$;
        CREATE FUNCTION nested(f real[]) RETURNS float8 IMMUTABLE LANGUAGE plpgsql
            AS $$ BEGIN RETURN public."Odd name" (f); END $$;
        CREATE OPERATOR ### (RIGHTARG = real[], FUNCTION = nested)""")
    return [call, "inlined(f)", "parsed(f)", '"Odd name"(f)', "nested(f)", "(### f)"]


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE INDEX ON t (({}))",
        "CREATE INDEX ON t (f) WHERE {} > 0.5",
        "ALTER TABLE t ADD EXCLUDE (({}) WITH =)",
        "ALTER TABLE t ADD score float8 GENERATED ALWAYS AS ({}) STORED",
        "ALTER TABLE t ADD CHECK ({} < 2)",
        "CREATE TABLE u (f real[], score float8 GENERATED ALWAYS AS ({}) STORED)",
        "CREATE TABLE u (f real[] CHECK ({} < 2))",
        "CREATE TABLE u (f real[]) PARTITION BY RANGE (({}))",
        "CREATE SCHEMA s CREATE TABLE u (f real[] CHECK ({} < 2))",
        "CREATE STATISTICS s ON ({}) FROM t",
        "CREATE DOMAIN d AS real[] CHECK ({} < 2)",
        "SET LOCAL session_replication_role = replica; CREATE INDEX ON t (({}))",
    ],
)
def test_no_definition_of_a_table_may_score(cpu_conn, wrapped, definition):
    for score in wrapped:
        if "DOMAIN" in definition:
            score = score.replace("f)", "VALUE)")
        with raises("0A000", match="cannot use gpuforest_predict_pinned"):
            cpu_conn.execute(definition.format(score))


def test_a_function_in_use_cannot_be_made_to_score(cpu_conn, wrapped, role):
    define = """CREATE OR REPLACE FUNCTION {}(f real[]) RETURNS float8 IMMUTABLE LANGUAGE plpgsql
        AS $$ BEGIN RETURN {}; END $$"""
    cpu_conn.execute(f"GRANT CREATE ON SCHEMA public TO {role}; SET ROLE {role}")
    cpu_conn.execute(define.format("indexed", "later(f)"))
    cpu_conn.execute("CREATE TABLE u (f real[]); CREATE INDEX i ON u (indexed(f))")
    cpu_conn.execute(define.format("spare", wrapped[0]))
    for statement in (
        define.format("indexed", "nested(f)"),
        define.format("later", wrapped[0]),
        "ALTER FUNCTION spare RENAME TO later",
    ):
        with raises("0A000", match="index public.i cannot use"):
            cpu_conn.execute(statement)
    cpu_conn.execute(define.format("later", "f[1]"))


def test_what_a_refused_concurrent_index_leaves_holds_up_nothing_else(cpu_conn, wrapped):
    with raises("0A000"):
        cpu_conn.execute(f"CREATE INDEX CONCURRENTLY i ON t ({wrapped[0]})")
    assert not cpu_conn.value("SELECT indisvalid FROM pg_index WHERE indexrelid = 'i'::regclass")
    cpu_conn.execute("CREATE TABLE u (); CREATE FUNCTION one() RETURNS int RETURN 1; DROP INDEX i")


def test_what_is_allowed_survives_a_parallel_restore_and_a_drop(
    device_db, cpu_conn, wrapped, tmp_path
):
    cpu_conn.execute(f"""
        ALTER TABLE t ADD score float8, ADD other float8 DEFAULT nested('{{1}}');
        CREATE INDEX ON t (score);
        CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN NEW.score := public.nested(NEW.f); RETURN NEW; END $$;
        CREATE TRIGGER fill BEFORE UPDATE OF f ON t FOR EACH ROW EXECUTE FUNCTION fill();
        UPDATE t SET f = f;
        CREATE POLICY high ON t USING ({wrapped[0]} > 0.5);
        CREATE VIEW v AS SELECT {wrapped[0]} AS score FROM t;
        CREATE MATERIALIZED VIEW kept AS TABLE v;
        CREATE INDEX ON kept (score)""")
    run([program("pg_dump"), "-Fc", "-f", tmp_path / "dump", device_db.dsn])
    with Database.create(extension=False) as db:
        run([program("pg_restore"), "-j4", "--exit-on-error", "-d", db.dsn, tmp_path / "dump"])
        conn = db.connect()
        for relation in ("t", "v", "kept"):
            assert conn.column(f"SELECT score FROM {relation} ORDER BY 1") == [0, 1]

        # This connection has not loaded the library.
        with raises("0A000"):
            db.connect().execute("CREATE TABLE u (f real[] CHECK (nested(f) < 2))")
        conn.execute("SELECT gpuforest_drop('m'); ANALYZE t, kept; REINDEX TABLE t")
