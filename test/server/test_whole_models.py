"""Pipelines, calibration and several members, in version 2 of the plain format."""

import json
import math

import pytest

from support.database import raises
from support.models import Split, plain_model

FEATURES = [
    {"name": "income", "minimum": 0},
    {"name": "home", "categories": ["OWN", "RENT"], "unknown": "other"},
    {"name": "age", "missing": "error"},
]
INPUTS = [
    {"feature": 0, "edges": [50000], "values": [0, 1], "missing": 1},  # scaled and imputed
    {"feature": 1, "codes": [1], "values": [1], "default": 0, "other": 0, "missing": 1},
    {"feature": 2, "edges": [25, 60], "values": [0, 1, 0]},  # the middle of three one-hot bins
]


def member(weight):
    trees = [Split(0, 0.5, weight, -1), Split(1, 0.5, 0, 0.5), Split(2, 0.5, 0.25, 0)]
    return {"file": plain_model(*trees, task="binary", link="sigmoid"), "inputs": INPUTS}


def whole_model(members, features=FEATURES, **keys):
    head = {"format": "gpuforest", "version": 2, "features": features}
    return json.dumps({**head, "members": members, **keys})


def averaged_folds(margins=(7,)):
    """The mean of two members' probabilities, with a threshold of 0.7."""
    steps = [
        {"step": "output", "member": 0},
        {"step": "output", "member": 1},
        {"step": "linear", "of": [0, 1], "weights": [1, 1], "divisor": 2},
        {"step": "linear", "of": [2], "weights": [-1], "constant": 1},
        {"step": "linear", "of": [], "weights": [], "constant": 0.7},
        {"step": "margin", "member": 0},
        {"step": "margin", "member": 1},
        {"step": "linear", "of": [5, 6], "weights": [1, 1], "divisor": 2},
    ]
    results = {"outputs": [3, 2], "decision": [4, 2], "margins": margins}
    return whole_model([member(0.5), member(1)], steps=steps, class_labels=[0, 1], **results)


def margin(weight, income, home, age):
    low_income = income is not None and income <= 50000
    return (
        (weight if low_income else -1)
        + 0.5 * (home in ("RENT", None))
        + 0.25 * (not 25 < age <= 60)
    )


def create_loans(conn):
    conn.execute("""
        CREATE TABLE loans AS SELECT income::float8, home, age
        FROM unnest(ARRAY[0, 50000, 50000.01, NULL]) income,
             unnest(ARRAY['OWN', 'RENT', 'BOAT', NULL]) home, generate_series(18, 80) age""")


def test_every_scoring_function_speaks_for_the_whole_model(device_conn):
    device_conn.load("m", averaged_folds())
    create_loans(device_conn)
    rows = device_conn.rows("""
        SELECT income, home, age, gpuforest_predict('m', l), gpuforest_predict_all('m', l),
               gpuforest_predict_proba('m', l), gpuforest_probability('m', l, '0'),
               gpuforest_predict_class('m', l), gpuforest_predict_margin('m', l),
               gpuforest_predict_leaves('m', l), gpuforest_contributions('m', l)
        FROM loans l""")
    assert {row[7] for row in rows} == {"0", "1"}
    for *raw, score, outputs, both, first, label, margins, leaves, contributions in rows:
        folds = [margin(weight, *raw) for weight in (0.5, 1)]
        assert score == pytest.approx(sum(1 / (1 + math.exp(-m)) for m in folds) / 2, abs=1e-15)
        assert (outputs, both, first) == ([score], [1 - score, score], 1 - score)
        assert label == str(int(score > 0.7))
        assert margins == [sum(folds) / 2]
        assert len(leaves) == 6
        assert len(contributions) == 4
        assert sum(contributions) == pytest.approx(margins[0], abs=1e-15)


def test_explanations_and_nodes_speak_of_raw_features(cpu_conn):
    cpu_conn.load("m", averaged_folds())
    row = json.dumps({"income": 100, "home": "BOAT", "age": 30})
    assert cpu_conn.value("SELECT gpuforest_explain('m', %s::jsonb)", [row]) == [
        {"feature": "income", "value": 100, "contribution": pytest.approx(0.875)},
        {"feature": "home", "value": "BOAT", "contribution": pytest.approx(-0.25)},
        {"feature": "age", "value": 30, "contribution": pytest.approx(-0.125)},
    ]
    assert cpu_conn.rows("""
        SELECT feature, threshold, categories, missing_left FROM gpuforest_nodes('m')
        WHERE tree < 3 AND NOT is_leaf""") == [
        ("income", 50000, None, False),
        ("home", None, ["RENT"], True),
        ("age", None, ["(25,60]"], True),
    ]
    assert cpu_conn.column("SELECT splits FROM gpuforest_importance('m')") == [2, 2, 2]


@pytest.mark.parametrize(
    ("fill", "if_null", "missing_left"),
    [(None, 10, [False, True, False, True]), (2, 12, [False, False, True, True])],
)
def test_numbers_that_a_pipeline_makes_missing(device_conn, fill, if_null, missing_left):
    """As a sparse matrix does with zero. Here they are those above 20, up to 30."""
    splits = [Split(0, cut, 2**i, 0, i % 2 == 1) for i, cut in enumerate([1, 1, 2, 3])]
    gap = {"feature": 0, "edges": [10, 20, 30, 40], "values": [1, 2, None, 3, 4], "missing": fill}
    device_conn.load("m", whole_model([{"file": plain_model(*splits), "inputs": [gap]}], [{}]))
    assert device_conn.column("""
        SELECT gpuforest_predict('m', ARRAY[x])
        FROM unnest('{10, 20, 20.001, 30, 30.001, 41, NULL}'::real[]) x
        """) == [15, 12, 10, 10, 8, 0, if_null]
    nodes = "FROM gpuforest_nodes('m') WHERE NOT is_leaf"
    assert device_conn.column(f"SELECT missing_left {nodes}") == missing_left
    assert device_conn.rows(f"SELECT threshold, categories {nodes}") == [
        (10, None),
        (None, ["(,10]", "(20,30]"]),
        (20, None),
        (40, None),
    ]


def test_every_form_of_features_gets_its_gaps(device_conn):
    """The member, given the prepared values, says what is right. Five features fill a vector."""
    trees = plain_model(*(Split(i % 5, 1 + i % 3, 2**i, 0, i % 2 == 1) for i in range(10)))
    gap = {"edges": [10, 20, 30, 40], "values": [1, 2, None, 3, 4]}
    inputs = [{"feature": i, "missing": 2 if i % 2 else None} | gap for i in range(5)]
    features = [{"name": name} for name in "abcde"]
    device_conn.load("m", whole_model([{"file": trees, "inputs": inputs}], features))
    device_conn.load("member", trees)
    device_conn.execute("""
        CREATE TABLE t AS SELECT a, b::real, 25::smallint AS c, d::numeric, e::float8,
            ARRAY[a1, coalesce(b1, CASE WHEN b IS NULL THEN 2 END), NULL,
                  coalesce(d1, CASE WHEN d IS NULL THEN 2 END), e1] AS prepared
        FROM unnest('{10, 20, 30, 31, NULL}'::int[], '{1, 2, NULL, 3, NULL}'::int[]) a (a, a1),
             unnest('{10, 21, 41, NULL}'::int[], '{1, NULL, 4, NULL}'::int[]) b (b, b1),
             unnest('{11, 25, 40, NULL}'::int[], '{2, NULL, 3, NULL}'::int[]) d (d, d1),
             unnest('{0, 25, 50, NULL}'::int[], '{1, NULL, 4, NULL}'::int[]) e (e, e1)""")
    array = "ARRAY[a, b, c, d, e]::real[]"
    for batching in ("on", "off"):
        device_conn.set({"gpuforest.enable_batching": batching})
        for function in ("gpuforest_predict", "gpuforest_contributions"):
            right = device_conn.column(f"SELECT {function}('member', prepared) FROM t")
            for form in ("t", "to_jsonb(t)", array, f"{array}::text"):
                assert device_conn.column(f"SELECT {function}('m', {form}) FROM t") == right
    assert device_conn.column(f"""
        SELECT score FROM gpuforest_predict_batch('m', (SELECT array_agg({array}) FROM t))
        """) == device_conn.column("SELECT gpuforest_predict('member', prepared) FROM t")
    assert device_conn.value("SELECT count(gpuforest_check('m', t)) FROM t") == 0
    assert device_conn.column("SELECT splits FROM gpuforest_importance('m')") == [2] * 5


@pytest.mark.parametrize(("ends", "warns"), [([0.3, 1], True), ([0, 0.3], True), ([0, 1], False)])
def test_a_real_column_draws_a_warning_if_a_gap_ends_on_a_decimal(cpu_conn, ends, warns):
    gap = {"feature": 0, "edges": [*ends, 2], "values": [0, None, 0, 1]}
    trees = plain_model(Split(0, 0.5, 1, 2, False))
    cpu_conn.load("m", whole_model([{"file": trees, "inputs": [gap]}], [{"name": "x"}]))
    cpu_conn.value("SELECT gpuforest_predict('m', t) FROM (SELECT 0.3::real AS x) t")
    assert ["is a real column" in notice for notice in cpu_conn.notices] == [True] * warns


def test_members_in_different_units_score_but_are_not_explained(conn):
    conn.load("m", averaged_folds())
    conn.load("m", averaged_folds(margins=None))
    assert conn.notices == ['the new version of model "m" cannot be explained']
    assert conn.value("SELECT gpuforest_predict_margin('m', ARRAY[1, 0, 30])") == [0.5, 1]
    with raises("0A000", match="different units"):
        conn.value("SELECT gpuforest_explain('m', ARRAY[1, 0, 30])")


@pytest.mark.parametrize("features", ["l", "to_jsonb(l)", "ARRAY[income, 0, age]"])
@pytest.mark.parametrize(
    ("change", "sqlstate", "words"),
    [
        ("age = NULL", "22004", '"age".*cannot be missing'),
        ("income = -1e-300", "22003", '"income"'),
    ],
)
def test_what_the_pipeline_refuses_is_an_error(cpu_conn, features, change, sqlstate, words):
    cpu_conn.load("m", whole_model([member(1)]))
    create_loans(cpu_conn)
    cpu_conn.execute(f"UPDATE loans SET {change} WHERE age = 70")
    with raises(sqlstate, match=words):
        cpu_conn.column(f"SELECT gpuforest_predict('m', {features}) FROM loans l")


def test_a_bare_model_may_refuse_missing_values(cpu_conn):
    features = [{"name": "x", "missing": "error"}]
    cpu_conn.load("m", plain_model(Split(0, 0.5, 1, 2), version=2, features=features))
    assert cpu_conn.value("SELECT gpuforest_predict('m', ARRAY[1::real])") == 2
    for missing in ("NULL", "'NaN'"):
        with raises("22004", match='"x"'):
            cpu_conn.value(f"SELECT gpuforest_predict('m', ARRAY[{missing}::real])")


def test_features_lists_what_a_model_expects(cpu_conn):
    cpu_conn.load("m", whole_model([member(1)]))
    assert cpu_conn.rows("SELECT * FROM gpuforest_features('m')") == [
        (1, "income", "number", None, "scored", None, 0, None),
        (2, "home", "category", ["OWN", "RENT"], "scored", "other", None, None),
        (3, "age", "number", None, "error", None, None, None),
    ]
    cpu_conn.load("n", plain_model(1, category_names=[["a"]], unknown_category="missing"))
    assert cpu_conn.rows("SELECT name, if_unknown FROM gpuforest_features('n')") == [
        (None, "missing")
    ]


def test_a_whole_model_replaces_a_bare_one_of_the_same_shape(conn):
    names = [feature["name"] for feature in FEATURES]
    keys = {"feature_names": names, "category_names": [None, ["OWN", "RENT"], None]}
    conn.load("m", plain_model(0, task="binary", link="sigmoid", **keys))
    assert conn.load("m", averaged_folds()) == 2
    assert conn.notices == [
        'the new version of model "m" refuses values that the active one scores'
    ]
