"""Real model files give their libraries' answers through SQL, with the same bits on every path."""

import json
import re

import numpy as np
import psycopg
import pytest
from psycopg import sql

from support.corpus import assert_close, corpus_cases, fixture_cases
from support.database import DEVICES, raises

CONTRIBUTION_TOLERANCE = 1e-4
GTIL_SOFTMAX_TOLERANCE = 1e-7  # Treelite's own predictor rounds a softmax's terms to float32
EXPLAINED_ROWS = 20

ALTERNATIVES = {
    "expected_all_trees": {"trees": "all"},
    "expected_best_iteration": {"trees": "best"},
    "expected_gtil_float64": {"input_precision": "float64"},
}

UNBATCHED = "SET gpuforest.enable_batching = off"
BATCHED = "SET gpuforest.enable_batching = on; SET gpuforest.batch_rows = {}"


def all_cases(wanted=lambda case: True):
    return fixture_cases(wanted) + corpus_cases(wanted)


def paths(case):
    """Yields a table, its features and the settings. The first form takes every batch size."""
    for position, (table, features) in enumerate(case.forms.items()):
        yield table, features, UNBATCHED
        for rows in ["DEFAULT"] if position else [1, 31, 1000, "DEFAULT"]:
            yield table, features, BATCHED.format(rows)


def fetch(conn, query, settings):
    conn.execute(settings)
    assert ("Custom Scan (GpuForest)" in conn.plan(query)) == (settings != UNBATCHED), query
    return conn.rows(query)


def numbers(texts):
    """Parses float8 values or arrays. As text they are exact, and NaN equals NaN."""
    return np.array([json.loads(text.replace("{", "[").replace("}", "]")) for text in texts], float)


def has_one_prediction(case):
    return bool(case.classes) or case.expected.numbers("out_").shape[1] == 1


def calls_of(case):
    """The scoring functions that apply, each with its arguments after the features."""
    calls = dict.fromkeys(["predict_all", "predict_margin", "predict_leaves"], "")
    if has_one_prediction(case):
        calls["predict"] = ""
    if case.classes:
        label = sql.quote(case.classes[-1])
        calls |= {"predict_proba": "", "predict_class": "", "probability": f", {label}"}
    return calls


def scores_query(calls, table, features):
    columns = (f"gpuforest_{name}('m', {features}{more})::text" for name, more in calls.items())
    return f"SELECT {', '.join(columns)} FROM {table} ORDER BY id"


def expected_probabilities(case):
    outputs, margins = case.expected.numbers("out_"), case.expected.numbers("margin_")
    if case.facts["task"] == "binary":
        is_margin = "label" not in case.expected.names
        second = 1 / (1 + np.exp(-outputs)) if is_margin else outputs
        return np.hstack([1 - second, second])
    if outputs.shape[1] == len(case.classes):
        return outputs
    powers = np.exp(margins - margins.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def check_classifier(case, scores):
    probabilities = expected_probabilities(case)
    assert_close(numbers(scores["predict_proba"]), probabilities, case.tolerance, "proba")
    assert_close(
        numbers(scores["probability"]), probabilities[:, -1], case.tolerance, "probability"
    )

    winners = np.array([case.classes.index(label) for label in scores["predict_class"]])
    if "label" in case.expected.names:
        expected = [case.classes.index(label) for label in case.expected.text("label")]
    else:
        expected = probabilities.argmax(axis=1)
    # Another class may win only if the library had the two level.
    rows = np.arange(len(winners))
    assert_close(
        probabilities[rows, winners], probabilities[rows, expected], case.tolerance, "labels"
    )
    if case.facts["task"] == "multiclass":
        assert_close(numbers(scores["predict"]), winners, 0, "predict")


def check_against_library(case, scores):
    outputs, margins = case.expected.numbers("out_"), case.expected.numbers("margin_")
    assert_close(numbers(scores["predict_all"]), outputs, case.tolerance)
    if margins.size:
        assert_close(numbers(scores["predict_margin"]), margins, case.tolerance, "margins")
    if leaves := case.sheet("leaves"):
        got = numbers(scores["predict_leaves"][: len(leaves.ids)])
        assert_close(got, leaves.numbers(), 0, "leaves")
    if "predict" in scores and case.facts["task"] != "multiclass":
        assert_close(numbers(scores["predict"]), outputs[:, 0], case.tolerance, "predict")
    if case.classes:
        check_classifier(case, scores)


def check_scores(conn, case, device):
    calls = calls_of(case)
    table, features, settings = next(paths(case))
    conn.set(DEVICES["cpu"])
    reference = fetch(conn, scores_query(calls, table, features), settings)
    scores = dict(zip(calls, zip(*reference, strict=True), strict=True))
    check_against_library(case, scores)

    conn.set(DEVICES[device])
    for table, features, settings in paths(case):
        same = fetch(conn, scores_query(calls, table, features), settings) == reference
        assert same, f"{table} differs from single calls on the CPU after: {settings}"
    if "predict" not in calls:
        with raises("42809", match="gpuforest_predict_all"):
            conn.execute(f"SELECT gpuforest_predict('m', {features}) FROM {table}")
    elif "by_array" in case.forms:
        assert scores["predict"] == tuple(
            conn.column(
                "SELECT score::text FROM (SELECT array_agg(features) f, array_agg(id) ids"
                " FROM by_array) g, gpuforest_predict_batch('m', f, ids) ORDER BY id"
            )
        )


def check_contributions(conn, case):
    expected = case.sheet("contribs")
    count = len(expected.ids) if expected else EXPLAINED_ROWS
    calls = {"contributions": "", "predict_margin": ""}
    for table, features, settings in paths(case):
        query = scores_query(calls, f"{table} WHERE id <= {count}", features)
        try:
            rows = fetch(conn, query, settings)
        except psycopg.errors.FeatureNotSupported as error:
            assert not expected and re.search("cover|linear", str(error))
            return
        contributions, margins = (numbers(column) for column in zip(*rows, strict=True))
        sums = contributions.sum(axis=-1).reshape(margins.shape)
        assert_close(sums, margins, CONTRIBUTION_TOLERANCE, "sums of contributions")
        if expected:
            flat = contributions.reshape(count, -1)
            assert_close(flat, expected.numbers(), CONTRIBUTION_TOLERANCE, "contributions")
    assert conn.rows(query) == rows


def check_alternatives(conn, case):
    table, features = next(iter(case.forms.items()))
    for name, options in ALTERNATIVES.items():
        if expected := case.sheet(name):
            case.load(conn, name, **options)
            has_softmax = case.facts["task"] == "multiclass" and "margin_0" in case.expected.names
            tolerance = GTIL_SOFTMAX_TOLERANCE if "gtil" in name and has_softmax else case.tolerance
            for prefix, function in [("out_", "all"), ("margin_", "margin")]:
                call = f"gpuforest_predict_{function}('{name}', {features})"
                if (values := expected.numbers(prefix)).size:
                    got = conn.column(f"SELECT {call} FROM {table} ORDER BY id")
                    assert_close(got, values, tolerance, name)


@pytest.mark.parametrize("case", all_cases())
def test_case(case, device, device_conn):
    case.load(device_conn)
    case.create_tables(device_conn)
    check_scores(device_conn, case, device)
    check_alternatives(device_conn, case)
    check_contributions(device_conn, case)


@pytest.mark.parametrize("case", corpus_cases(suffix="-refused"))
def test_refused(case, cpu_conn):
    with pytest.raises(psycopg.Error) as caught:
        cpu_conn.load("m", case.model)
    error = caught.value.diag
    text = f"{error.message_primary} {error.message_detail or ''} {error.message_hint}".lower()
    assert error.sqlstate[:2] in ("22", "0A")
    assert error.message_hint
    for words in case.facts["error_must_name"]:
        assert any(word in text for word in words.lower().split("|")), text
    assert cpu_conn.value("SELECT count(*) FROM gpuforest_models") == 0
