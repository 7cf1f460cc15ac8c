"""A new version that lacks an option of the active one is warned of, if the option matters."""

import json

import pytest

from support import CHECKOUT

SEEDS = CHECKOUT / "test/fuzz/seeds"
CATEGORIES = SEEDS / "xgboost-categories.json"


def stopped_early(**attributes):
    model = json.loads((CHECKOUT / "test/fixtures/xgboost-binary/model.json").read_bytes())
    model["learner"]["attributes"] = {"best_iteration": "2", **attributes}
    return json.dumps(model)


def lost(conn, model, **options):
    """Loads a version, and returns the hints of the warnings about lost options."""
    said = []

    def hear(notice):
        if "lacks the option" in notice.message_primary:
            assert notice.severity_nonlocalized == "WARNING"
            said.append(notice.message_hint.split("again with ")[1])

    conn.add_notice_handler(hear)
    try:
        conn.load("m", model, **options)
    finally:
        conn.remove_notice_handler(hear)
    return said


@pytest.mark.parametrize("more", [{}, {"activate": False}, {"force": True}])
def test_each_lost_option_is_named_with_its_value(cpu_conn, more):
    assert lost(cpu_conn, CATEGORIES, missing=-999.5, unknown_category="missing") == []
    assert lost(cpu_conn, CATEGORIES, **more) == [
        "missing => '-999.5'.",
        "unknown_category => 'missing'.",
    ]


def test_giving_an_option_any_value_is_a_choice(cpu_conn):
    cpu_conn.load("m", CATEGORIES, missing=-999, unknown_category="missing")
    assert lost(cpu_conn, CATEGORIES, missing=float("nan"), unknown_category="error") == []
    assert lost(cpu_conn, CATEGORIES) == []


def test_an_option_that_the_new_file_follows_or_cannot_take_is_not_missed(cpu_conn):
    cpu_conn.load("m", stopped_early(), trees="best")
    assert lost(cpu_conn, stopped_early(), activate=False) == ["trees => 'best'."]
    assert lost(cpu_conn, stopped_early(scikit_learn="{}"), activate=False) == []
    assert lost(cpu_conn, CHECKOUT / "test/fixtures/xgboost-binary/model.json") == []
