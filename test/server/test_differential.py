"""Batching changes no result and no error: generated queries, run with it and without."""

import random

import psycopg
import pytest

from support.database import Database
from support.models import random_model
from support.pages import sent

NAMES = ["a", "b", "c"]

SCHEMA = """
SELECT setseed(0.5);
CREATE TABLE t (id int PRIMARY KEY, junk int, a real, b float8, c numeric, grp int, model text,
                features real[], ragged float8[], doc jsonb, label text, note text);
ALTER TABLE t DROP COLUMN junk;
INSERT INTO t
SELECT i, a, b, c, i % 7, (ARRAY['m', 'n', 'k@1', NULL])[1 + i % 4],
       CASE WHEN i % 53 > 0 THEN ARRAY[a, b, c] END,
       CASE WHEN i % 97 = 0 THEN ARRAY[b] ELSE ARRAY[a, b, c] END,
       jsonb_build_object('a', a, 'b', b, 'c', c) || jsonb_build_object('x' || i % 3, i),
       (ARRAY['x', 'y', 'z'])[1 + i % 3],
       repeat(md5(i::text), CASE WHEN i % 100 = 0 THEN 400 ELSE 1 END)
FROM (SELECT i, CASE WHEN i % 11 > 0 THEN random()::real END AS a, random() AS b,
             round(random()::numeric, 4) AS c FROM generate_series(1, 700) i) s;
CREATE INDEX ON t (grp);
CREATE TABLE g AS SELECT i AS gid, i / 7.0::float8 AS weight FROM generate_series(0, 8) i;
CREATE TABLE parts (LIKE t) PARTITION BY RANGE (id);
CREATE TABLE parts_low PARTITION OF parts FOR VALUES FROM (0) TO (300);
CREATE TABLE parts_high AS
    SELECT note, label, doc, ragged, features, model, grp, c, b, a, id FROM t LIMIT 0;
ALTER TABLE parts_high ALTER id SET NOT NULL;
ALTER TABLE parts ATTACH PARTITION parts_high FOR VALUES FROM (300) TO (1000);
INSERT INTO parts SELECT * FROM t;
CREATE VIEW plain_view AS SELECT * FROM t WHERE id > 5;
CREATE VIEW barrier_view WITH (security_barrier) AS SELECT * FROM t WHERE id % 97 <> 0;
CREATE TABLE results (id int, score float8, seq bigint GENERATED ALWAYS AS IDENTITY);
CREATE FUNCTION halve(x float8) RETURNS float8 IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql
    AS 'BEGIN RETURN x / 2; END';
ANALYZE;
"""

# Each part of a query comes with the traits that decide whether it must be batched.
FAILS, OPAQUE = "may fail", "opaque"

MODELS = ["'m'"] * 6 + ["'n'"] * 3 + ["'k'", "t.model", "'m@1'", "'absent'", "'wide'"]

FEATURES = [
    *[("t.features", None)] * 4,
    ("ARRAY[t.a, t.b, t.c]", None),
    ("ARRAY[t.a, t.a, NULL]", None),
    ("ARRAY[t.id, t.grp, 0]", None),
    ("t.features::float8[]", None),
    ("t", None),
    ("ROW(t.a, t.b, t.c)", None),
    ("t.doc", None),
    ("ARRAY[ln(t.b), t.b, t.c]", None),
    ("ARRAY[t.a, 1.0 / (t.id - 350), t.b]", FAILS),
    ("t.ragged", FAILS),
    ("ARRAY[halve(t.b), t.b, t.a]", OPAQUE),
    ("to_jsonb(t)", OPAQUE),
    ("ARRAY[gpuforest_predict('n', t.features), t.b, t.a]", OPAQUE),
    ("ARRAY[(SELECT max(weight) FROM g), t.b, t.a]", OPAQUE),
]

# Those that a GPU can find in a page.
STORED_FEATURES = [
    ("t.features", None),
    ("t", None),
    ("ARRAY[t.id, t.grp, t.id]", None),
    ("ARRAY[t.a, t.b, t.c]", None),
    ("t.ragged", FAILS),
]

# All give float8.
CALLS = [
    *["gpuforest_predict({m}, {f})"] * 6,
    "(gpuforest_predict_all({m}, {f}))[1]",
    "(gpuforest_predict_margin({m}, {f}))[1]",
    "(gpuforest_predict_leaves({m}, {f}))[2] / 30.0::float8",
    "(gpuforest_contributions({m}, {f}))[1]",
    "(gpuforest_predict_proba('k', {f}))[2]",
    "gpuforest_probability('k', {f}, 'y')",
    "gpuforest_probability('k', {f}, t.label)",
    "ascii(gpuforest_predict_class('k', {f})) - 120.4::float8",
    "(gpuforest_explain({m}, {f}, 2) -> 1 ->> 'contribution')::float8",
]

SOURCES = ["t"] * 5 + ["parts t", "plain_view t", "barrier_view t", "(SELECT * FROM t OFFSET 0) t"]

# {x} and {y} are calls. "always" shapes are batched whatever the features; "usually" ones unless
# the features are opaque or the source can fail.
SHAPES = [
    ("always", "SELECT id, {x} FROM {s}"),
    ("always", "SELECT t.*, {x}, {y}, {x} + 1 FROM {s}"),
    ("always", "SELECT id, note FROM {s} WHERE {x} > 0.3"),
    ("always", "SELECT id, {x}, {y} FROM {s} WHERE grp < 5 AND {x} > 0.2"),
    ("always", "SELECT id FROM {s} WHERE {x} > 0.3 AND {y} < 0.9 OR id = 3"),
    ("always", "SELECT max({x}), min({y}), count({x}) FROM {s}"),
    ("always", "SELECT count(*) FILTER (WHERE {x} > 0.4), max(note) FROM {s}"),
    ("always", "SELECT grp, max({x}), min(label) FROM {s} GROUP BY grp HAVING min({y}) < 2"),
    ("always", "SELECT grp, label, max({x}) FROM {s} GROUP BY CUBE (grp, label)"),
    ("always", "SELECT count(DISTINCT {x}), array_agg(id ORDER BY {y}, id) FROM {s}"),
    ("always", "SELECT {x} > 0.5, count(*) FROM {s} GROUP BY 1"),
    ("always", "SELECT DISTINCT round(({x})::numeric, 1) FROM {s}"),
    ("always", "SELECT id, {x} AS s FROM {s} ORDER BY s DESC, id LIMIT 9"),
    ("always", "SELECT id, rank() OVER (PARTITION BY grp ORDER BY {x}) FROM {s}"),
    ("always", "SELECT id, coalesce({x}, {y}, -1) FROM {s}"),
    ("always", "SELECT id, CASE WHEN {x} > 0.6 THEN 2 WHEN {x} > 0.3 THEN 1 END FROM {s}"),
    ("always", "SELECT id, weight * {x} FROM {s} JOIN g ON gid = grp"),
    ("always", "SELECT gid, id, {x} FROM g LEFT JOIN {s} ON gid = grp AND id < 90"),
    ("always", "SELECT id FROM {s} JOIN g ON gid = grp WHERE {x} > weight"),
    ("always", "SELECT gid, max({x}) FROM {s} JOIN g ON gid = grp GROUP BY gid"),
    ("always", "SELECT id, {x} FROM {s} UNION ALL SELECT -id, {y} FROM {s}"),
    ("always", "SELECT gid, (SELECT max({x} + weight) FROM {s} WHERE grp <= gid) FROM g"),
    ("always", "SELECT gid, top.* FROM g, LATERAL (SELECT id, {x} FROM {s} WHERE grp <= gid"
               " ORDER BY 2, 1 LIMIT 2) top"),
    ("always", "INSERT INTO results SELECT id, {x} FROM {s} RETURNING id, score"),
    ("always", "UPDATE t SET b = {x} WHERE grp > 2 RETURNING id, b, note"),
    ("always", "DELETE FROM t WHERE {x} > 0.5 RETURNING id"),
    ("usually", "SELECT id, {x} FROM {s} ORDER BY b, id LIMIT 20 OFFSET 3"),
    ("usually", "SELECT id, CASE WHEN id % 97 <> 0 AND id <> 350 THEN {x} END FROM {s}"),
    ("usually", "SELECT id, CASE WHEN id < 0 THEN {x} END FROM {s}"),
    ("usually", "SELECT max({x}) FILTER (WHERE id % 97 <> 0 AND id <> 350) FROM {s}"),
    ("usually", "SELECT id, max({x}) OVER (ORDER BY id ROWS 3 PRECEDING) FROM {s}"),
    ("usually", "SELECT id, unnest(ARRAY[{x}, {y}]) FROM {s}"),
    ("usually", "WITH c AS MATERIALIZED (SELECT id, {x} AS s FROM {s}) SELECT * FROM c"),
    ("usually", "SELECT gid FROM g WHERE gid IN (SELECT grp FROM {s} WHERE {x} > 0.5)"),
    ("usually", "SELECT grp, max({x}), min({y}) FROM {s} WHERE {x} > 0.3 GROUP BY grp"),
    ("usually", "SELECT id, v FROM {s}, unnest(ARRAY[{x}, {y}]) v"),
    ("usually", "SELECT id, CASE WHEN {x} > 0.5 THEN {y} END FROM {s}"),
    ("usually", "SELECT id FROM {s} WHERE {x} > ALL (SELECT weight / 3 FROM g)"),
    ("ordered", "SELECT id, {x} FROM {s} LIMIT 40"),
    ("ordered", "SELECT 1 / (id - 20), {x} FROM {s} LIMIT 5"),
    ("ordered", "SELECT id, {x} FROM {s} WHERE {y} > 0.3 LIMIT 12"),
    ("ordered", "SELECT EXISTS (SELECT FROM {s} WHERE {x} > 0.4)"),
    ("maybe", "SELECT id, {x} FROM {s} WHERE 1 / (id - 60) < 5 AND {y} > -9 LIMIT 10"),
    ("maybe", "SELECT id, {x} FROM {s} WHERE 1 / (id - 60) < 5 LIMIT 50"),
    ("maybe", "SELECT id, {x} FROM {s} WHERE 1 / (id - 200) < 5"),
    ("maybe", "SELECT id, {x} FROM {s} ORDER BY grp FETCH FIRST 5 ROWS WITH TIES"),
    ("maybe", "SELECT gid, id FROM g LEFT JOIN {s} ON gid = grp AND {x} > weight"),
    ("maybe", "SELECT id, {x} FROM g JOIN {s} ON id = gid * 50 WHERE {x} > weight / 3"),
    ("maybe", "SELECT id, gid FROM {s} JOIN g ON gid = round({x} * 5)"),
    ("maybe", "SELECT * FROM (SELECT {x}, rank() OVER (ORDER BY id) r FROM {s}) w WHERE r < 9"),
    ("maybe", "SELECT id, {x} FROM t WHERE grp = 3 FOR UPDATE"),
]  # fmt: skip

# An unknown model, or one without names. Any other such error is a mistake in a query or a plan.
MODEL_ERRORS = ("42704", "55000")

PLANNERS = [
    {},
    {},
    {"enable_hashjoin": "off", "enable_nestloop": "off", "enable_hashagg": "off"},
    {"enable_hashjoin": "off", "enable_mergejoin": "off", "enable_material": "off"},
    {"enable_seqscan": "off", "work_mem": "64kB"},
]

PARALLEL = {
    "max_parallel_workers_per_gather": 2,
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
    "min_parallel_table_scan_size": 0,
}


def load_models(conn):
    sigmoid = {"feature_names": NAMES, "link": "sigmoid"}
    conn.load("m", random_model(3, trees=20, seed=1, **sigmoid))
    conn.load("n", random_model(3, seed=2, input_precision="float32", **sigmoid))
    conn.load("wide", random_model(4, seed=3))
    classes = {"feature_names": NAMES, "link": "softmax", "class_labels": ["x", "y", "z"]}
    conn.load("k", random_model(3, outputs=3, seed=4, **classes))


@pytest.fixture(scope="module")
def tables():
    with Database.create() as database:
        conn = database.connect()
        conn.execute(SCHEMA)
        load_models(conn)
        yield database


def generate(rng, shape, sources=SOURCES, features=FEATURES, models=MODELS):
    """Returns a query of this shape, and whether it must be batched."""
    promise, template = shape
    (x, x_trait), (y, y_trait) = rng.choices(features, k=2)
    if rng.random() < 0.5:
        y, y_trait = x, x_trait
    source = rng.choice(sources)
    query = template.format(
        x=rng.choice(CALLS).format(m=rng.choice(models), f=x),
        y=rng.choice(CALLS).format(m=rng.choice(models), f=y),
        s=source,
    )
    is_plain = OPAQUE not in (x_trait, y_trait) and "barrier" not in source
    # A join can stop reading one side early, so it is less sure than it looks.
    is_sure = promise == "always" and (is_plain or "JOIN" not in template)
    return query, is_sure or (promise in ("usually", "ordered") and is_plain)


def outcome(conn, query, settings, ordered):
    """The rows and the notices, or the error. Nothing that the query changes is kept."""
    conn.notices.clear()
    try:
        with conn.transaction(force_rollback=True):
            changes = (f"set_config('{k}', '{v}', true)" for k, v in settings.items())
            conn.execute(f"SELECT {', '.join(changes)}")
            rows = [repr(row) for row in conn.rows(query)]
            return (rows if ordered else sorted(rows)) + conn.notices
    except psycopg.Error as error:
        assert error.sqlstate.startswith("22") or error.sqlstate in MODEL_ERRORS, (query, error)
        diag = error.diag
        return error.sqlstate, diag.message_primary, diag.message_detail, diag.message_hint


def compare(conn, query, settings, ordered):
    batched = outcome(conn, query, settings | {"gpuforest.enable_batching": "on"}, ordered)
    scalar = {"gpuforest.enable_batching": "off", "gpuforest.device": "cpu"}
    return batched, outcome(conn, query, settings | scalar, ordered)


def is_batched(conn, query, settings):
    plan = outcome(conn, f"EXPLAIN (VERBOSE) {query}", settings, ordered=True)
    return any("Custom Scan (GpuForest)" in (line or "") for line in plan)


def test_serial_queries_agree_row_for_row(tables, device):
    conn = tables.connect(device)
    rng = random.Random(device == "cpu")  # the stand-in rehearses just what a GPU will get
    n_errors = 0
    shapes = SHAPES * (12 if device == "cpu" else 3)
    for shape in shapes:
        query, must_batch = generate(rng, shape)
        settings = rng.choice(PLANNERS) | {
            "max_parallel_workers_per_gather": 0,
            "gpuforest.batch_rows": rng.choice([7, 100, 10000]),
        }
        batched, scalar = compare(conn, query, settings, ordered=True)
        assert batched == scalar, (query, settings)
        assert not must_batch or is_batched(conn, query, settings), (query, settings)
        n_errors += isinstance(scalar, tuple)
    assert len(shapes) / 20 < n_errors < len(shapes) / 2


def test_parallel_queries_agree(tables, device):
    """Workers race, so only the set of rows is fixed, and only whether there is an error."""
    conn = tables.connect(device)
    rng = random.Random(2 + (device == "cpu"))
    for shape in SHAPES * (2 if device == "cpu" else 1):
        if shape[0] not in ("always", "usually"):
            continue
        query, _ = generate(rng, shape)
        batched, scalar = compare(conn, query, PARALLEL, ordered=False)
        assert batched == scalar or type(batched) is type(scalar) is tuple, query


@pytest.mark.parametrize("device", ["stand-in", "gpu"], indirect=True)
def test_queries_that_send_pages_agree(tables, device):
    conn = tables.connect(device)
    conn.set({"gpuforest.send": "pages", "max_parallel_workers_per_gather": 0, "jit": "off"})
    rng = random.Random(4)
    n_errors = n_with_pages = 0
    for shape in SHAPES * 3:
        features, models = [rng.choice(STORED_FEATURES)], [rng.choice(["'m'", "'n'", "'k'"])]
        query, _ = generate(rng, shape, ["t"] * 4 + ["parts t", "plain_view t"], features, models)
        settings = rng.choice(PLANNERS[:-1]) | {"gpuforest.batch_rows": rng.choice([7, 100, 10000])}
        batched, scalar = compare(conn, query, settings, ordered=True)
        assert batched == scalar, (query, settings)
        if isinstance(scalar, tuple):
            n_errors += 1
        else:
            n_with_pages += sent(conn, query).copied > 0
    assert n_errors > 10
    assert n_with_pages > 30
