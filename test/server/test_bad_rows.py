"""gpuforest_try_predict, gpuforest_check and gpuforest_reasons, and the jsonb that they write."""

import json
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
        ("'7'::json", None, None, "not a scalar"),
        ("'{}'::json", "amount", None, "no key matches"),
        ("'{1,x}'::text", None, None, "invalid input syntax"),
        ("''::varchar", None, None, "malformed array"),
        ("""'{"amount": '::text""", None, None, "invalid input syntax"),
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
    cpu_conn.load("m", random_model(3))
    query = """SELECT gpuforest_explain('m', CASE WHEN i % 2 = 0 THEN ROW(i, 0.25, i::int8)
        ELSE ROW(0.75::float8, i::int2, true) END) FROM generate_series(1, 9) AS i"""
    assert agreed_outcome(cpu_conn, query).error is None
    assert rows_scored(cpu_conn, query) == [9]


def test_an_object_with_too_few_positions_is_a_bad_row(cpu_conn):
    cpu_conn.load("m", plain_model(TREE, n_features=2))
    query = "SELECT gpuforest_try_predict('m', f) FROM unnest(%s::jsonb[]) AS f"
    assert cpu_conn.column(query, [['{"f1": 1}', '{"f1": 11, "f2": 0}']]) == [None, 3]
    with raises("55000"):
        cpu_conn.column(query, [['{"amount": 1, "channel": 0}']])


@pytest.mark.parametrize(
    ("features", "sqlstate"),
    [
        ("ARRAY[big, id]::float8[]", "22003"),
        ("CASE WHEN id = 50 THEN ROW(id) ELSE ROW(id, id) END", "22023"),
    ],
)
def test_an_error_of_try_predict_comes_before_a_later_rows(cpu_conn, features, sqlstate):
    cpu_conn.load("m", random_model(2))
    cpu_conn.execute("""CREATE TABLE t AS SELECT id, CASE WHEN id = 50 THEN 1e400 ELSE 1 END AS big
        FROM generate_series(1, 3000) AS id; ANALYZE t""")
    query = f"SELECT gpuforest_try_predict('m', {features}) FROM t WHERE 1 / (id - 200) < 9"
    assert "GpuForest" in cpu_conn.plan(query)
    assert agreed_outcome(cpu_conn, query).error[0] == sqlstate


@pytest.mark.parametrize("missing", [{}, {"missing": -1}], ids=str)
@pytest.mark.parametrize("features", ["t", "xs", "to_jsonb(t)"])
def test_limits_hold_between_a_number_and_its_rounding(cpu_conn, features, missing):
    """As float32, 0.7 is lower and 1.1 higher."""
    member = json.loads(plain_model(Split(0, 1, 1, 2), n_features=1, input_precision="float32"))
    model = {"format": "gpuforest", "version": 2, "members": [{"file": member, "options": missing}]}
    model["features"] = [{"name": "x", "minimum": 0.7, "maximum": 1.1}]
    cpu_conn.load("m", json.dumps(model))
    cpu_conn.execute("""CREATE TABLE t AS SELECT x, ARRAY[x] AS xs
        FROM unnest('{0.699999999, 0.7, 1.1, 1.100000001}'::float8[]) AS x""")
    query = f"""SELECT gpuforest_try_predict('m', {features}),
        gpuforest_check('m', {features}) IS NULL FROM t"""
    assert cpu_conn.rows(query) == [(None, False), (1, True), (2, True), (None, False)]
    with raises("22003", match="0.699999999 is out of range"):
        cpu_conn.rows(f"SELECT gpuforest_predict('m', {features}) FROM t")
    assert agreed_outcome(cpu_conn, query).error is None


@pytest.mark.parametrize("label", ["", "pa", "paid up"])
def test_a_class_is_named_in_full(cpu_conn, label):
    cpu_conn.load("m", random_model(2, class_labels=["late", "paid"], link="sigmoid"))
    with raises("22023", match="no class"):
        cpu_conn.value("SELECT gpuforest_probability('m', ARRAY[0, 1], %s)", [label])


def test_each_row_keeps_its_own_class(cpu_conn):
    cpu_conn.load("m", random_model(2, outputs=3, class_labels=["a", "b", "c"], link="softmax"))
    cpu_conn.execute("""CREATE TABLE t AS SELECT ARRAY[random(), random()] AS f,
        (ARRAY['a', 'b', 'c'])[1 + id % 3] AS label FROM generate_series(1, 2000) AS id""")
    for label in ("label", "label::char(2)::text"):
        query = f"SELECT gpuforest_probability('m', f, {label}) FROM t"
        assert agreed_outcome(cpu_conn, query).error is None
        assert rows_scored(cpu_conn, query) == [2000]
