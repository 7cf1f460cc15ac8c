"""A GPU makes of a stored value what the backend would, or leaves that one tuple to the backend."""

import json

import pytest

from support.corpus import fixture_cases
from support.models import Split, plain_model, random_model
from support.pages import FIRST_ROWS, agreed_with_pages, assert_scored_from_pages, sent_as_pages

SCORES = "SELECT id, note, gpuforest_predict('m', t) FROM t"
ODD_ROWS = "id IN (17, 18, 100, 101, 102, 333, 600)"

# CatBoost's statistics of categories are worked out by the backend.
WITH_STATISTICS = {
    f"catboost-{name}" for name in ("binary", "cbm-lossguide", "cbm-symmetric", "cbm-targets")
}


@pytest.mark.parametrize("case", fixture_cases())
def test_real_models(gpu_conn, case):
    case.load(gpu_conn)
    case.create_tables(gpu_conn)
    for table, features in case.forms.items():
        if table == "by_jsonb":
            continue
        calls = (f"gpuforest_predict_{name}('m', {features})" for name in ("all", "leaves"))
        query = f"SELECT id, {', '.join(calls)} FROM {table}"
        assert agreed_with_pages(gpu_conn, query).rows
        assert (sent_as_pages(gpu_conn, query).copied > 0) == (case.name not in WITH_STATISTICS)


def create_pipeline(conn):
    """It has limits, a refusal of NULL, a lookup, bins, and gaps with and without a fill."""
    features = [
        {"name": "income", "minimum": 0, "maximum": 1e6},
        {"name": "home", "categories": ["OWN", "RENT"], "unknown": "other"},
        {"name": "age", "missing": "error"},
        {"name": "debt"},
        {"name": "years"},
        {"name": "branch", "categories": [7, 300, 1000000], "unknown": "other"},
    ]
    gap = {"edges": [10, 20, 30, 40], "values": [0, 1, None, 2, 3]}
    inputs = [
        {"feature": 0, "edges": [50000], "values": [0, 1], "missing": 1},
        {"feature": 1, "codes": [1], "values": [1], "default": 0, "other": 2, "missing": 3},
        {"feature": 2, "edges": [25, 60], "values": [0, 1, 0]},
        {"feature": 3, "missing": 2} | gap,
        {"feature": 4, "missing": None} | gap,
        {"feature": 5, "codes": [0, 2], "values": [1, 2], "default": 0, "other": 3, "missing": 1},
    ]
    splits = (Split(i % 6, 0.5 + i // 6, 2**i, 0, i % 4 == 1) for i in range(18))
    members = [{"file": plain_model(*splits), "inputs": inputs}]
    model = {"format": "gpuforest", "version": 2, "features": features, "members": members}
    conn.load("m", json.dumps(model))
    conn.execute("""
        CREATE TABLE t AS SELECT id, 'note ' || id AS note,
            ('{0, 50000, 50000.01, 1e6, NULL}'::numeric[])[1 + id % 5] AS income,
            ('{OWN, RENT, BOAT, NULL}'::text[])[1 + id % 4] AS home,
            18 + id % 61 AS age,
            ('{10, 20, 20.001, 30, 30.001, 41, NULL}'::float8[])[1 + id % 7] AS debt,
            nullif(id % 47, 46)::smallint AS years,
            ('{7, 300, 1000000, 8, NULL, 7, 7, 300, 9}'::int[])[1 + id % 9] AS branch
        FROM generate_series(1, 2000) AS id""")


def test_a_pipeline(gpu_conn):
    create_pipeline(gpu_conn)
    assert_scored_from_pages(gpu_conn, SCORES)
    assert_scored_from_pages(gpu_conn, "SELECT gpuforest_contributions('m', t) FROM t")
    assert gpu_conn.value("SELECT count(DISTINCT gpuforest_predict('m', t)) FROM t") > 200


def rewrite(conn, column, value, where=ODD_ROWS):
    """Changes some rows of t, and leaves them in their places."""
    conn.execute(f"""
        CREATE TEMP TABLE copied AS TABLE t; UPDATE copied SET {column} = {value} WHERE {where};
        TRUNCATE t; INSERT INTO t SELECT * FROM copied ORDER BY id; DROP TABLE copied""")


@pytest.mark.parametrize(
    ("column", "value", "sqlstate"),
    [("age", "NULL", "22004"), ("income", "-id / 1e9", "22003"), ("income", "1e6 + id", "22003")],
)
def test_what_a_pipeline_refuses(gpu_conn, column, value, sqlstate):
    create_pipeline(gpu_conn)
    rewrite(gpu_conn, column, value)
    assert agreed_with_pages(gpu_conn, SCORES).error[0] == sqlstate
    tolerant = "SELECT id, note, gpuforest_try_predict('m', t) FROM t"
    assert sum("None" in row for row in agreed_with_pages(gpu_conn, tolerant).rows) == 7
    assert sent_as_pages(gpu_conn, tolerant) == (FIRST_ROWS, 2000 - FIRST_ROWS - 7, 0)

    # Another error comes first only if its row does.
    for row, first in (16, "22012"), (19, sqlstate):
        query = f"SELECT gpuforest_predict('m', t), 1 / (id - {row}) FROM t"
        assert agreed_with_pages(gpu_conn, query).error[0] == first


LONG_NAMES = {
    "compressed": "repeat('y', 9000)",
    "toasted": "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) AS i)",
}


@pytest.fixture
def shop(gpu_conn):
    names = ["a", "b", "late", *(gpu_conn.value(f"SELECT {name}") for name in LONG_NAMES.values())]
    trees = [Split(0, code + 0.5, 2**code, 0) for code in range(5)]
    trees += [Split(1, cut / 10, cut / 7, 0, cut % 2 == 1) for cut in range(10)]
    keys = {"feature_names": ["kind", "price"], "category_names": [names, None]}
    gpu_conn.load("m", plain_model(*trees, **keys))
    gpu_conn.execute("""
        CREATE TABLE t AS SELECT id, 'note ' || id AS note, chr(97 + id % 2) AS kind,
            round(id % 97 / 97.0, 2) AS price FROM generate_series(1, 600) AS id""")
    return gpu_conn


@pytest.mark.parametrize(
    ("column", "value"),
    [*(("kind", name) for name in LONG_NAMES.values()), ("price", "'NaN'"), ("price", "1e-90")],
    ids=[*LONG_NAMES, "NaN", "tiny"],
)
def test_an_unusual_value_declines_only_its_tuple(shop, column, value):
    rewrite(shop, column, value)
    assert_scored_from_pages(shop, SCORES, declined=7)
    for query in (
        "SELECT * FROM t WHERE gpuforest_predict('m', t) < 32",
        "SELECT id FROM t ORDER BY gpuforest_predict('m', t), id LIMIT 10",
    ):
        assert agreed_with_pages(shop, query).rows
        assert sent_as_pages(shop, query).as_rows == FIRST_ROWS + 7


@pytest.mark.parametrize("value", LONG_NAMES.values(), ids=LONG_NAMES)
def test_a_long_value_beside_the_features_declines_nothing(shop, value):
    rewrite(shop, "note", value)
    assert_scored_from_pages(shop, SCORES)


def test_a_tuple_that_lacks_a_column_is_declined_if_that_has_a_default(shop):
    shop.execute("ALTER TABLE t DROP price, ADD price numeric")
    assert_scored_from_pages(shop, SCORES)
    shop.execute("""
        ALTER TABLE t DROP price, ADD price numeric DEFAULT 0.35, ADD later text DEFAULT 'x';
        INSERT INTO t SELECT id + 600, note, kind, nullif(id % 10, 0) / 10.0 FROM t""")
    query = "SELECT *, gpuforest_predict('m', t) FROM t"
    assert_scored_from_pages(shop, query, declined=600 - FIRST_ROWS)


def test_a_category_that_comes_late_is_declined_until_the_gpu_has_heard_of_it(shop):
    rewrite(shop, "kind", "'late'", where="id > 200")
    shop.set({"gpuforest.batch_rows": 20})
    assert agreed_with_pages(shop, SCORES).rows
    assert FIRST_ROWS < sent_as_pages(shop, SCORES).as_rows <= FIRST_ROWS + 3 * 20


def test_an_unknown_category(shop):
    rewrite(shop, "kind", "'unknown ' || id")
    assert "unknown 17" in str(agreed_with_pages(shop, SCORES).error)
    tolerant = "SELECT id, kind, gpuforest_try_predict('m', t) FROM t"
    assert sum("None" in row for row in agreed_with_pages(shop, tolerant).rows) == 7
    assert sent_as_pages(shop, tolerant).copied == 600 - FIRST_ROWS - 7


@pytest.mark.parametrize(
    ("value", "is_bad"),
    [
        ("NULL", False),
        ("'[5:6]={0.1, 0.9}'", False),
        ("'{}'", True),
        ("'{1}'", True),
        ("'{1, 2, 3}'", True),
        ("'{{1, 2}, {3, 4}}'", True),
        ("array_fill(1, ARRAY[9000])", True),
    ],
)
def test_odd_arrays(gpu_conn, value, is_bad):
    gpu_conn.load("m", random_model(2))
    gpu_conn.execute("""CREATE TABLE t AS SELECT id, ARRAY[random(), random()] AS f
        FROM generate_series(1, 600) AS id""")
    rewrite(gpu_conn, "f", value)
    strict = agreed_with_pages(gpu_conn, "SELECT id, gpuforest_predict('m', f) FROM t")
    assert (strict.error is not None) == is_bad
    tolerant = "SELECT id, gpuforest_try_predict('m', f) FROM t"
    assert agreed_with_pages(gpu_conn, tolerant).rows
    assert sent_as_pages(gpu_conn, tolerant).copied >= 600 - FIRST_ROWS - 7
