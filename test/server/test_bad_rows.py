"""gpuforest_try_predict, gpuforest_check and gpuforest_reasons, and the jsonb that they write."""

import random

import pytest

from support.batching import agreed_outcome, plan_nodes, rows_scored
from support.database import raises
from support.models import Split, plain_model, random_model

KEYS = {"feature_names": ["amount", "channel"], "category_names": [None, ["web", "atm"]]}
TREE = Split(0, 10, Split(1, 0.5, 1, 2), 3)


@pytest.fixture
def shop(device_conn):
    device_conn.load("m", plain_model(TREE, **KEYS))
    device_conn.load("tolerant", plain_model(TREE, unknown_category="missing", **KEYS))
    device_conn.execute("""
        CREATE TABLE t AS SELECT id, id % 20 AS amount,
            CASE WHEN id % 100 = 0 THEN 'fax' WHEN id % 2 = 0 THEN 'web' ELSE 'atm' END AS channel
        FROM generate_series(1, 3000) AS id;
        ANALYZE t""")
    return device_conn


@pytest.mark.parametrize("where", ["true", "1 / id >= 0"])
@pytest.mark.parametrize("features", ["t", "to_jsonb(t)"])
def test_bad_rows_are_null_and_the_rest_are_batched(shop, features, where):
    query = f"SELECT gpuforest_try_predict('m', {features}) FROM t WHERE {where}"
    expected = [None if i % 100 == 0 else 3 if i % 20 > 10 else 1 + i % 2 for i in range(1, 3001)]
    assert shop.column(query) == expected
    assert rows_scored(shop, query) == [2970]
    assert plan_nodes(shop, query)[0]["Batches"] <= 2


@pytest.mark.parametrize(
    ("features", "feature", "value", "problem"),
    [
        ("ROW(1, 'fax'::text)", "channel", "fax", "has no category"),
        ("ROW('x'::text, 'web'::text)", "amount", "x", "must be a number"),
        ("ARRAY[1]", None, None, "expects 2 features"),
        ("ARRAY[[1, 0]]", None, None, "one-dimensional"),
        ("""'{"amount": 1}'::jsonb""", "channel", None, "no key matches"),
        ("""'{"amount": [1], "channel": "web"}'""", "amount", "[1]", "JSON object or array"),
        ("'7'::jsonb", None, None, "not a scalar"),
    ],
)
def test_check_names_what_try_predict_passes_over(shop, features, feature, value, problem):
    assert shop.value(f"SELECT gpuforest_try_predict('m', {features})") is None
    (finding,) = shop.value(f"SELECT gpuforest_check('m', {features})")
    assert problem in finding.pop("problem")
    assert finding == {"feature": feature, "value": value, "scored": False}
    error = agreed_outcome(shop, f"SELECT gpuforest_predict('m', {features})").error
    with raises(error[0], match="gpuforest_check.*gpuforest_try_predict"):
        shop.value(f"SELECT gpuforest_predict('m', {features})")


def test_check_lists_every_problem_and_what_is_tolerated(shop):
    both = shop.value("SELECT gpuforest_check('m', ROW('x'::text, 'fax'::text))")
    assert [finding["feature"] for finding in both] == ["amount", "channel"]
    found = "SELECT gpuforest_check('tolerant', t), count(*) FROM t GROUP BY 1 ORDER BY 2"
    unknown = {"feature": "channel", "value": "fax", "problem": "unknown category", "scored": True}
    assert shop.rows(found) == [([unknown], 30), (None, 2970)]
    assert shop.value("SELECT gpuforest_check('m', ARRAY[1, 2])") == [unknown | {"value": 2}]
    assert shop.value("SELECT gpuforest_check('m', ARRAY[NULL, 1])") is None


@pytest.mark.parametrize("function", ["gpuforest_try_predict", "gpuforest_check"])
def test_a_mistake_in_the_query_is_still_an_error(shop, function):
    with raises("42704"):
        shop.rows(f"SELECT {function}('absent', t) FROM t")
    with raises("42703"):
        shop.rows(f"SELECT {function}('m', s) FROM (SELECT amount FROM t) s")
    with raises("42804"):
        shop.rows(f"SELECT {function}('m', id) FROM t")


@pytest.mark.parametrize("outputs", [1, 3])
def test_reasons_are_the_contributions_that_raised_the_score(device_conn, outputs):
    conn, labels = device_conn, ["a", "b", "c"][: max(2, outputs)]
    link = "sigmoid" if outputs == 1 else "softmax"
    conn.load("m", random_model(14, outputs=outputs, class_labels=labels, link=link))
    conn.execute("""CREATE TABLE t AS SELECT id, ARRAY(SELECT random() FROM generate_series(1, 14)
        WHERE id > 0) AS f FROM generate_series(1, 40) AS id""")
    for reasons, explain, top in [
        ("", "14", 4),
        (", 12, NULL", "14", 12),
        (", class => 'a'", "14, 'a'", 4),
        (", 2, 'b'", "14, 'b'", 2),
        (", 0", "14", 0),
    ]:
        query = f"""SELECT gpuforest_reasons('m', f{reasons}), gpuforest_explain('m', f, {explain})
            FROM t"""
        for listed, everything in conn.rows(query):
            assert listed == [each for each in everything if each["contribution"] > 0][:top]
        assert agreed_outcome(conn, query).error is None
        assert rows_scored(conn, query) == [40]
    varying = """
        SELECT gpuforest_reasons('m', f, nullif(id % 3, 0), CASE WHEN id % 2 = 0 THEN 'a' END)
        FROM t"""
    assert agreed_outcome(conn, varying).rows.count("(None,)") == 13
    with raises("22023", match="no class"):
        conn.rows("SELECT gpuforest_reasons('m', f, 1, 'z') FROM t")


def test_an_explanation_is_the_jsonb_that_the_server_would_write(cpu_conn):
    rng = random.Random(0)
    cpu_conn.load("m", random_model(40))
    numbers = [0, 1, -1, 10000, 0.5, 0.0001, 1e15, 1e22, 1e-7, 123456789.125, 1e300, 5e-324]
    numbers += [
        rng.gauss(0, 1) * 10.0 ** rng.randrange(-12, 20) for _ in range(4000 - len(numbers))
    ]
    cpu_conn.execute(
        """CREATE TABLE t AS SELECT array_agg(x ORDER BY i) AS f
        FROM unnest(%s::float8[]) WITH ORDINALITY AS given (x, i) GROUP BY (i - 1) / 40""",
        [[float(number) for number in numbers]],
    )
    for features in ("f", "f::numeric[]"):
        query = f"""
            SELECT bool_and(ROW(e)::record *= ROW(e::text::jsonb)::record), count(*), bool_and(
                (each ->> 'value')::float8 = g[substr(each ->> 'feature', 2)::int]::float8)
            FROM (SELECT {features} AS g, gpuforest_explain('m', {features}, 40) AS e
                  FROM t OFFSET 0) s, jsonb_array_elements(e) AS each"""
        assert cpu_conn.rows(query) == [(True, 4000, True)]


def test_explained_records_may_differ_in_type(cpu_conn):
    cpu_conn.load("m", random_model(2))
    query = """SELECT gpuforest_explain('m', CASE WHEN i % 2 = 0 THEN ROW(i, 0.25)
        ELSE ROW(0.75::float8, i::int2) END) FROM generate_series(1, 9) AS i"""
    assert agreed_outcome(cpu_conn, query).error is None
    assert rows_scored(cpu_conn, query) == [9]
