"""What is evaluated ahead of the query cannot be noticed: not by errors, messages, or its order."""

import itertools
import random

import pytest

from support.batching import NODE, agreed_outcome, rows_scored
from support.database import Database
from support.models import random_model

ROWS = 300
SCORE = "gpuforest_predict('m', f)"

SCHEMA = f"""
SELECT setseed(0.75);
CREATE TABLE t (id int PRIMARY KEY, n int, a float8, b float8, f float8[], label text,
                seen timestamptz);
INSERT INTO t SELECT i, i % 3, a, b, ARRAY[a, b], 'x' || i % 5,
                     timestamptz '2020-01-01 UTC' + i * interval '1 hour'
FROM (SELECT i, random() a, random() + 0.001 b
      FROM generate_series(1, {ROWS}) i) s;
CREATE TABLE g AS SELECT i AS gid FROM generate_series(0, 2) i;
CREATE SEQUENCE s;
CREATE TABLE results (id int UNIQUE, score float8, number bigint DEFAULT nextval('s'));
CREATE TABLE watched (LIKE results INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE watched_all PARTITION OF watched FOR VALUES WITH (modulus 1, remainder 0);

CREATE FUNCTION noisy(x float8) RETURNS float8 IMMUTABLE LANGUAGE plpgsql COST 1
    AS $$BEGIN RAISE NOTICE 'saw %', x; RETURN x; END$$;
CREATE FUNCTION bump() RETURNS int LANGUAGE plpgsql AS $$BEGIN
    RETURN set_config('my.n', (current_setting('my.n')::int + 1)::text, true); END$$;
CREATE FUNCTION last_drawn() RETURNS bigint STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT last_value FROM s); END';
CREATE FUNCTION n_results() RETURNS bigint LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT count(*) FROM results); END';
CREATE FUNCTION bump_trigger() RETURNS trigger LANGUAGE plpgsql
    AS 'BEGIN PERFORM bump(); RETURN NEW; END';
CREATE TRIGGER bump BEFORE INSERT ON watched_all FOR EACH ROW EXECUTE FUNCTION bump_trigger();
CREATE DOMAIN bumping AS float8 CHECK (bump() > 0);
CREATE FUNCTION bump_sum(float8, float8) RETURNS float8 LANGUAGE plpgsql
    AS 'BEGIN RETURN $1 + $2 * bump(); END';
CREATE AGGREGATE bumping_sum(float8) (sfunc = bump_sum, stype = float8, initcond = 0);
ALTER TABLE t SET (autovacuum_enabled = off);
ANALYZE;
"""

RESET = "SET LOCAL my.n = 0; SELECT setval('s', 1), setseed(0)"
STATE = """SELECT current_setting('my.n'), nextval('s'), random(),
    ARRAY(SELECT r::text FROM results r), ARRAY(SELECT w::text FROM watched w)"""


@pytest.fixture(scope="module")
def tables():
    with Database.create() as database:
        conn = database.connect("cpu")
        conn.execute(SCHEMA)
        conn.set({"max_parallel_workers_per_gather": 0, "jit": "off", "my.n": 0})
        # Tables grow with each write that is rolled back, which must not change a join's order.
        conn.set({"enable_hashjoin": "off", "enable_mergejoin": "off"})
        for seed, name in enumerate(["m", "n"]):
            conn.load(name, random_model(2, feature_names=["a", "b"], seed=seed, link="sigmoid"))
        conn.load("costly", random_model(2, trees=3000, depth=3))
        yield conn


@pytest.fixture
def conn(tables):
    with tables.transaction(force_rollback=True):
        yield tables


@pytest.mark.parametrize(
    "query",
    [
        "SELECT CASE WHEN n > 0 THEN {} END FROM t",
        "SELECT CASE WHEN n = 0 THEN 0 ELSE {} END FROM t",
        "SELECT CASE n WHEN 0 THEN 0 ELSE {} END FROM t",
        "SELECT CASE lower(n::text) WHEN '0' THEN 0 WHEN '7' THEN 7 ELSE {} END FROM t",
        "SELECT CASE WHEN noisy(n) > 0 THEN {} END FROM t",
        "SELECT coalesce(nullif(sign(n), 1), {}) FROM t",
        "SELECT id FROM t WHERE n = 0 OR {} > 0.5",
        "SELECT n <> 0 AND {} > 0.5 FROM t",
        "SELECT sum({}) FILTER (WHERE n > 0) FROM t",
        "SELECT sum({}) FILTER (WHERE noisy(n) > 0) FROM t",
        "SELECT sum({}) FILTER (WHERE n > 0) OVER () FROM t",
        "MERGE INTO results r USING t ON r.id = t.id"
        " WHEN NOT MATCHED AND n > 0 THEN INSERT (id, score) VALUES (t.id, {})",
    ],
)
@pytest.mark.parametrize("features", ["ARRAY[a / n, ln(b)]", "f"])
def test_a_guarded_call_is_batched_for_the_rows_that_reach_it(conn, query, features):
    query = query.format(f"gpuforest_predict('m', {features})")
    assert agreed_outcome(conn, query, RESET, STATE).error is None
    assert rows_scored(conn, query) == [ROWS * 2 / 3]


def test_an_unlisted_function_waits_for_its_guard(conn):
    features = "ARRAY[a / n, ln(b::numeric) + noisy(id)]"
    query = f"SELECT CASE WHEN n > 0 THEN gpuforest_predict('m', {features}) END FROM t"
    assert len(agreed_outcome(conn, query).notices) == ROWS * 2 / 3
    assert rows_scored(conn, query) == [ROWS * 2 / 3]


def test_a_costly_model_waits_for_a_cheap_ones_verdict(conn):
    flagged = conn.value(f"SELECT count(*) FROM t WHERE {SCORE} > 0.6")
    costly = "gpuforest_predict('costly', f)"
    assert 0 < flagged < ROWS
    for query in [
        f"SELECT {costly} FROM t WHERE {SCORE} > 0.6",
        f"SELECT id FROM t WHERE {SCORE} > 0.6 AND {costly} > 0",
        f"SELECT CASE WHEN {SCORE} > 0.6 THEN {costly} END FROM t",
    ]:
        agreed_outcome(conn, query)
        assert rows_scored(conn, query)[-1] == ROWS
        assert "costly" not in conn.plan(query).rpartition(NODE)[2]


UNREACHED = [
    "SELECT count(CASE WHEN id < 0 THEN {} END) FROM t",
    "SELECT CASE WHEN label LIKE 'x%' THEN 0 ELSE {} END FROM t",
    "SELECT CASE WHEN id < 0 THEN 1 WHEN label LIKE 'x%' THEN 0 ELSE {} END FROM t",
    f"SELECT CASE WHEN {SCORE} > 2 THEN {{}} END FROM t",
    "SELECT lag({}) OVER (PARTITION BY id) FROM t",
    "SELECT {} > ANY (SELECT gid FROM g WHERE gid < 0) FROM t",
]


@pytest.mark.parametrize("query", UNREACHED)
@pytest.mark.parametrize(
    "feature",
    [
        "1 / n",
        "length(to_tsvector(id::regconfig, 'a'))",
        "cardinality(array_fill(1::float8, ARRAY[134217726 + id]))",
        "ln(factorial(id * 100))",
        "ln(round(id + 0.5, 1000) * 1e100000)",
        "numnode(to_tsquery('simple', repeat(' ', id)))",
        "(p = p)::int",
        "(greatest(ROW(id, p), ROW(id, p)) IS NULL)::int",
        "noisy(id)",
        "(SELECT noisy(gid) FROM g)",
    ],
)
def test_features_that_no_row_reaches_show_nothing(conn, query, feature):
    conn.execute("""SET LOCAL statement_timeout = '20s';
        CREATE TYPE pair AS (id int, document json);
        ALTER TABLE t ADD p pair DEFAULT ROW(1, '{}')""")
    seen = agreed_outcome(conn, query.format(f"gpuforest_predict('m', ARRAY[{feature}, id])"))
    assert (seen.error, seen.notices) == (None, [])


def test_a_function_is_not_called_again_after_its_error(conn):
    """This one keeps state between calls, and leaves it half made."""
    conn.execute("CREATE TABLE hashed (id int) PARTITION BY HASH (id)")
    model = "satisfies_hash_partition('hashed'::regclass, 4, 0, id::text)::text"
    seen = agreed_outcome(conn, f"SELECT gpuforest_predict({model}, f) FROM t")
    assert "partition key has type integer" in seen.error[1]


def test_a_built_in_function_runs_no_operator_of_the_users_early(conn):
    conn.execute("""
        CREATE TYPE ratio AS (n int, d int);
        CREATE FUNCTION compare(a ratio, b ratio) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN (SELECT sign(a.n / a.d - b.n / b.d) FROM g LIMIT 1); END';
        CREATE FUNCTION same(a ratio, b ratio) RETURNS bool IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN compare(a, b) = 0; END';
        CREATE OPERATOR = (leftarg = ratio, rightarg = ratio, function = same);
        CREATE OPERATOR CLASS ratio_ops DEFAULT FOR TYPE ratio USING btree
            AS OPERATOR 3 =, FUNCTION 1 compare(ratio, ratio);
        CREATE TABLE ratios AS SELECT ROW(1, n)::ratio AS r FROM t;
        CREATE FUNCTION total() RETURNS float8 LANGUAGE plpgsql AS $$BEGIN RETURN (
            SELECT sum(gpuforest_predict('m', ARRAY[array_position(ARRAY[r], r), 1]))
                   FILTER (WHERE (r).d <> 0) FROM ratios); END$$""")
    assert agreed_outcome(conn, "SELECT total()").error is None


# A column for each type, with values at and beyond the edges of many functions' domains.
ARGUMENTS = {
    "smallint": "(id - 3)::int2",
    "integer": "id - 3",
    "bigint": "(id - 3)::int8",
    "real": "((id - 3) * 1e37)::real",
    "double precision": "(id - 3) / 2::float8",
    "numeric": "CASE id WHEN 6 THEN 'NaN' ELSE (id - 3) / 2.0 END",
    "boolean": "id > 3",
    "text": "(ARRAY['', 'a', 'year', ' ', '(', '12'])[id]",
    "date": "CASE id WHEN 6 THEN 'infinity' ELSE date '2020-02-27' + id END",
    "timestamp without time zone": "seen::timestamp",
    "timestamp with time zone": "seen",
    "interval": "(id - 3) * interval '1000 days'",
    "jsonb": "(ARRAY['1', '[]', '{\"a\": 1}', 'null', '\"a\"', 'true'])[id]::jsonb",
    "regconfig": "id::regconfig",
    "anyarray": "f",
    "anyelement": "id",
}

CATALOG = """
    SELECT proname, proargtypes::regtype[]::text[], typcategory = 'N'
    FROM pg_proc JOIN pg_type r ON r.oid = prorettype
    WHERE pronamespace = 'pg_catalog'::regnamespace AND prokind = 'f' AND provolatile <> 'v'
      AND NOT proretset AND pronargs > 0 AND proargtypes::regtype[]::text[] <@ %s::text[]
      AND typname NOT IN ('internal', 'void') AND proname !~ '^pg_'
    ORDER BY 1, 2"""


def test_the_servers_own_functions_as_guarded_features(conn):
    columns = {kind: f"c{i}" for i, kind in enumerate(ARGUMENTS)}
    listed = ", ".join(f"{ARGUMENTS[kind]} AS {name}" for kind, name in columns.items())
    conn.execute(f"CREATE TABLE odd AS SELECT id, {listed} FROM t WHERE id <= 6")
    functions = conn.rows(CATALOG, [list(ARGUMENTS)])
    n_batched = n_errors = 0
    for name, kinds, is_number in functions:
        value = f'"{name}"({", ".join(columns[kind] for kind in kinds)})'
        feature = f"{value}::float8" if is_number else f"({value} IS NULL)::int"
        call = f"gpuforest_predict('m', ARRAY[{feature}, 0.5])"
        guarded = f"SELECT CASE WHEN id IN (2, 4) THEN {call} END FROM odd"
        n_errors += agreed_outcome(conn, guarded).error is not None

        # The batch node cannot know that lag() will never evaluate its argument.
        unreached = f"SELECT lag({call}) OVER (PARTITION BY id) FROM odd"
        n_batched += not agreed_outcome(conn, unreached).error and NODE in conn.plan(unreached)
    assert 20 < n_errors < len(functions) / 3
    assert 200 < n_batched < len(functions) * 0.7


POLICIES = [
    f"{SCORE} < 0.5",
    f"n > 0 AND {SCORE} < 0.5 AND gpuforest_predict('n', ARRAY[a, n]) > 0.2",
    f"n = 1 OR {SCORE} < 0.5",
]

READS = [
    "SELECT id FROM {t} WHERE {x} > 0.3",
    "SELECT id, {x} FROM {t}",
    f"SELECT id, {{x}} FROM {{t}} WHERE {SCORE} > 0.2",
    "SELECT max({x}) FILTER (WHERE n < 9) FROM {t}",
    "SELECT id FROM g JOIN {t} ON id = gid * 7 + 1 WHERE {x} > 0.3",
    "UPDATE {t} SET a = 0 WHERE {x} > 0.3 RETURNING id",
]

SPIES = [
    "gpuforest_predict('m', ARRAY[noisy(id), 1])",
    "gpuforest_predict('m', ARRAY[numnode(to_tsquery('simple', repeat(' ', id))), 1])",
    "gpuforest_predict('m', ARRAY[a / id, 1])",
    "gpuforest_predict('n', f)",
    "gpuforest_predict(CASE WHEN a > 0.5 THEN 'n' ELSE 'm' END, f)",
]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("table", ["t", "barrier"])
def test_nothing_of_the_readers_runs_on_rows_that_a_scoring_policy_hides(conn, policy, table):
    role = f"{conn.info.dbname}_reader"
    n_visible = conn.value(f"SELECT count(*) FROM t WHERE {policy}")
    conn.execute(f"""
        CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM t WHERE {policy};
        CREATE POLICY low_risk ON t USING ({policy}) WITH CHECK (true);
        ALTER TABLE t {"ENABLE" if table == "t" else "DISABLE"} ROW LEVEL SECURITY;
        CREATE ROLE {role};
        GRANT SELECT, UPDATE ON t, barrier, g TO {role};
        GRANT SELECT ON gpuforest_models TO {role};
        SET LOCAL ROLE {role}""")
    assert 0 < n_visible < ROWS
    for read, spy in itertools.product(READS, SPIES):
        agreed_outcome(conn, read.format(t=table, x=spy))
    for spy in SPIES:
        for read in (READS[0], READS[-1].partition(" RETURNING")[0]):
            assert rows_scored(conn, read.format(t=table, x=spy))[0] == n_visible, (read, spy)


# Each gives a number. The first ones change something, and the later ones can see a change.
VALUES = [
    "nextval('s')",
    "random()",
    "bump()",
    "(SELECT nextval('s') + t.id)",
    "(a::bumping)::float8",
    "n_results()",
    "current_setting('my.n')::int",
    "last_drawn()",
    "length(set_config('timezone', (id % 9)::text, true))",
    "extract(hour FROM seen)",
    *["a"] * 4,
]

# {x} and {y} are calls, and {u} and {v} are values.
PLACES = [
    "SELECT {u}, {x}, {v} FROM t",
    "SELECT {x}, {y} FROM t",
    "SELECT {u}, {x} FROM t WHERE {v}::int % 3 < 2",
    "SELECT {u} FROM t WHERE {x} > 0.4 AND {v}::int % 3 < 2 LIMIT 20",
    "SELECT CASE WHEN {u}::int % 2 = 0 THEN {x} ELSE {y} END FROM t",
    "SELECT array_agg({x} + {u}), sum({v}) FROM t",
    "SELECT bumping_sum({x}) FROM t WHERE {v}::int % 3 < 2",
    "SELECT n, sum({x}), sum({u}) FROM t GROUP BY ROLLUP (n)",
    "SELECT sum({x}) FILTER (WHERE {u}::int % 2 = 0) FROM t",
    "SELECT * FROM (SELECT {u} u, gpuforest_predict('m', f),"
    " rank() OVER (PARTITION BY n ORDER BY id) r FROM t) w WHERE r < 3",
    "SELECT {u}, sum({x}) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t",
    "SELECT {u}, unnest(ARRAY[{x}, {v}]) FROM t",
    "SELECT {u}, p FROM (SELECT *, {x} p FROM t WHERE {v}::int % 3 < 2 OFFSET 0) t",
    "WITH c AS MATERIALIZED (SELECT *, {x} p, {v} v FROM t) SELECT {u}, p FROM c t",
    "SELECT {u}, {x} FROM t JOIN g ON gid = n AND {v}::int % 3 < 2",
    "SELECT {u}, e FROM t, unnest(ARRAY[{v}, {x}]) e",
    "SELECT id, {x} FROM t UNION ALL SELECT id, {u} FROM t ORDER BY 1",
    "SELECT (SELECT {u} + gid FROM g LIMIT 1), {x} FROM t",
    "INSERT INTO results SELECT id, {x} FROM t WHERE {v}::int % 3 < 2",
    "INSERT INTO results SELECT id, {x} FROM t RETURNING bump()",
    "INSERT INTO watched SELECT id, {x} FROM t WHERE {v}::int % 3 < 2",
    "MERGE INTO results r USING t ON r.id = t.id"
    " WHEN NOT MATCHED THEN INSERT (id, score) VALUES (t.id, {x} + {u})",
]


@pytest.mark.parametrize("place", PLACES)
def test_volatile_functions_run_as_often_and_in_the_same_order(conn, place):
    conn.execute("DELETE FROM t WHERE id > 40")
    rng = random.Random(place)
    n_batched = 0
    for first, second in [("a", "a"), *(rng.choices(VALUES, k=2) for _ in range(40))]:
        u, v, x, y = rng.sample([first, second, "a", rng.choice([first, "a"])], 4)
        call = "gpuforest_predict('m', ARRAY[({} * 7)::int % 10 / 10.0, a])".format
        query = place.format(u=u, v=v, x=call(x), y=call(y))
        assert agreed_outcome(conn, query, RESET, STATE).error is None, query
        n_batched += NODE in conn.plan(query)
    assert n_batched > 0


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO results SELECT id, {} FROM t",
        "INSERT INTO results SELECT id, {} FROM t WHERE seen < now() - interval '1 day'",
        "INSERT INTO results SELECT id, {} FROM t"
        " ON CONFLICT (id) DO UPDATE SET score = excluded.score, number = nextval('s')",
        "UPDATE t SET a = {}, seen = clock_timestamp()",
        "SELECT random(), avg({}) FROM t",
        "WITH gone AS (DELETE FROM t RETURNING *) SELECT {} FROM gone t",
    ],
)
@pytest.mark.parametrize("features", ["f", "to_jsonb(t)"])
def test_side_effects_whose_order_cannot_change_leave_a_statement_batched(
    conn, statement, features
):
    statement = statement.format(f"gpuforest_predict('m', {features})")
    assert rows_scored(conn, statement) == [ROWS]


@pytest.mark.parametrize(
    ("reader", "writer"),
    [
        ("current_setting('my.n')::int % 2", "bump()"),
        ("last_drawn() % 2", "nextval('s')"),
        ("date_part('hour', seen) / 24", "length(set_config('timezone', (id % 9)::text, true))"),
    ],
)
def test_arguments_on_either_side_of_a_volatile_one_see_its_change(conn, reader, writer):
    calls = [f"gpuforest_predict('m', ARRAY[{value}, a])" for value in (reader, writer, reader)]
    assert agreed_outcome(conn, f"SELECT {', '.join(calls)} FROM t", RESET, STATE).error is None


def test_a_window_computes_its_select_list_for_the_rows_that_it_drops(conn):
    query = f"""SELECT * FROM (SELECT noisy(id), {SCORE},
        rank() OVER (PARTITION BY n ORDER BY id) r FROM t) w WHERE r < 3"""
    seen = agreed_outcome(conn, query)
    assert len(seen.notices) > len(seen.rows)


def test_keys_are_not_compared_ahead_of_a_limit(conn):
    """From the hundredth row on, the sort has to compare json, and cannot."""
    conn.execute("""CREATE TABLE keyed AS
        SELECT id / 50 AS run, least(id, 100) AS k, '{}'::json AS doc, f FROM t;
        CREATE INDEX ON keyed (run); ANALYZE keyed; SET LOCAL enable_sort = off""")
    query = f"""SELECT run FROM (SELECT * FROM keyed ORDER BY run, ROW(k, doc) OFFSET 0) s
        WHERE {SCORE} > 0 LIMIT """
    assert agreed_outcome(conn, query + "70").error is None
    assert agreed_outcome(conn, query + "170").error[0] == "42883"


def test_a_trigger_stops_only_what_it_could_change(conn):
    insert = f"INSERT INTO watched SELECT id, {SCORE} FROM t"
    assert NODE in conn.plan(insert)
    assert NODE not in conn.plan(insert + " WHERE id > current_setting('my.n')::int")


def test_a_setting_changed_between_fetches_applies_to_the_later_rows(conn):
    hour = "gpuforest_predict('m', ARRAY[extract(hour FROM seen) / 24, a])"
    script = f"""DECLARE c NO SCROLL CURSOR FOR SELECT {hour} FROM t;
        MOVE 20 c; SET LOCAL timezone = 'Asia/Tokyo'"""
    assert len(agreed_outcome(conn, "FETCH 100 c", before=script).rows) == 100


@pytest.mark.parametrize("model", ["gpuforest_resolve('m')", "(SELECT gpuforest_resolve('m'))"])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT gpuforest_resolve('m'), {} FROM t",
        "SELECT sum({}) FROM t",
        "SELECT CASE WHEN id > 0 THEN {} END FROM t",
        "SELECT id FROM t WHERE n < 9 AND {} > 0.5",
        "INSERT INTO results SELECT id, {} FROM t",
    ],
)
def test_a_model_that_the_query_resolves_is_batched(conn, query, model):
    query = query.format(f"gpuforest_predict({model}, f)")
    assert agreed_outcome(conn, query, RESET, STATE).error is None
    assert rows_scored(conn, query) == [ROWS]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT sum({}) OVER () FROM t",
        "MERGE INTO t USING g ON gid = n WHEN MATCHED THEN UPDATE SET a = {}",
    ],
)
def test_a_subquery_is_run_by_the_first_row_that_needs_it(conn, query):
    query = query.format("gpuforest_predict((SELECT gpuforest_resolve('m')), f)")
    assert agreed_outcome(conn, query, after="SELECT a FROM t ORDER BY id").error is None
    assert ROWS - 3 <= rows_scored(conn, query)[0] < ROWS
