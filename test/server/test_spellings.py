"""Values that training saw in another form than their column's type has."""

import json
from pathlib import Path

import pytest

from support.models import Split, plain_model

CATBOOST = (Path(__file__).parents[1] / "fuzz/seeds/catboost-ctr.json").read_text()
HASH_OF_WEB = "1109684552"

# A value, another of its type, and the name that training had for the first with CatBoost's hash.
SPELLINGS = [
    ("'OWN'::char(8)", "'RENT'::char(8)", "OWN     ", 1028858849),
    ("true", "false", "True", 1020970795),
    ("true", "false", "TRUE", 1249301685),
    ("2", "3", "2.0", -797880767),
    ("2::float8", "3::float8", "2.0", -797880767),
    ("2.5::numeric(4, 2)", "3::numeric(4, 2)", "2.50", 1503175613),
]


def two_scores(conn, first, second, columns=""):
    conn.execute(
        f"CREATE TABLE t AS SELECT {columns} * FROM (VALUES ({first}), ({second})) v(channel)"
    )
    return conn.column("SELECT gpuforest_predict('m', t) FROM t")


@pytest.mark.parametrize(("value", "other", "name", "_"), SPELLINGS)
def test_a_name_is_found_as_training_spelled_it(cpu_conn, value, other, name, _):
    keys = {"feature_names": ["channel"], "category_names": [[name]], "unknown_category": "missing"}
    cpu_conn.load("m", plain_model(Split(0, 0, 1, 2), **keys))
    assert two_scores(cpu_conn, value, other) == [1, 2]


@pytest.mark.parametrize(("value", "other", "_", "hashed"), SPELLINGS)
def test_a_name_is_hashed_as_training_spelled_it(cpu_conn, value, other, _, hashed):
    cpu_conn.load("m", CATBOOST.replace(HASH_OF_WEB, str(hashed)).replace("Logloss", "RMSE"))
    assert two_scores(cpu_conn, value, other, "10 AS amount, 'b'::text AS shop,") == [112, 110]


def test_a_pipeline_fills_and_hashes_for_catboost(cpu_conn):
    channel = {"name": "channel", "categories": ["app", "web"], "unknown": "other"}
    inputs = [0, {"feature": 1, "missing": "web"}, {"feature": 2, "missing": "a"}]
    whole = {"format": "gpuforest", "version": 2, "members": [{"file": CATBOOST, "inputs": inputs}]}
    cpu_conn.load(
        "whole", json.dumps({**whole, "features": [{"name": "amount"}, channel, {"name": "shop"}]})
    )
    cpu_conn.load("bare", CATBOOST)
    rows = cpu_conn.rows("""
        SELECT gpuforest_predict_margin('whole', raw), gpuforest_predict_margin('bare', filled)
        FROM (SELECT * FROM generate_series(1, 11) amount,
                     unnest(ARRAY['app', 'web', 'atm', NULL]) channel,
                     unnest(ARRAY['a', 'b', NULL]) shop) raw,
             LATERAL (SELECT amount, coalesce(channel, 'web') AS channel,
                             coalesce(shop, 'a') AS shop) filled""")
    assert len({whole[0] for whole, _ in rows}) > 3
    assert all(whole == bare for whole, bare in rows)


@pytest.mark.parametrize(
    ("threshold", "column", "warns"),
    [
        (0.3, "real", True),
        (0.3, "float8", False),
        (0.5, "real", False),
        (0.30000000522, "real", False),
    ],
)
def test_a_real_column_draws_a_warning_where_its_decimal_would_score_otherwise(
    conn, threshold, column, warns
):
    conn.load("m", plain_model(Split(0, threshold, 1, 2), feature_names=["channel"]))
    two_scores(conn, f"0.3::{column}", f"0.7::{column}")
    assert ["is a real column" in notice for notice in conn.notices] == [True] * warns
