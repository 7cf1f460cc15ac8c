"""What an XGBoost file leaves out is made up for as the manual says, or named in a notice."""

import json

import pytest

from support.corpus import FIXTURES, Case, assert_close


def edited(edit, name="xgboost-exposure"):
    model = json.loads((FIXTURES / name / "model.json").read_bytes())
    edit(model["learner"]["gradient_booster"]["model"])
    return json.dumps(model)


def notices(conn, model, **options):
    said = []

    def hear(notice):
        said.append(f"{notice.message_primary} {notice.message_hint}")

    conn.add_notice_handler(hear)
    try:
        conn.load("m", model, **options)
    finally:
        conn.remove_notice_handler(hear)
    return said


def test_a_base_margin_takes_the_place_of_the_base_score(cpu_conn):
    case = Case(FIXTURES / "xgboost-exposure")
    case.load(cpu_conn)
    case.create_tables(cpu_conn)
    learner = json.loads(case.model.read_bytes())["learner"]
    (base_score,) = json.loads(learner["learner_model_param"]["base_score"])
    got = cpu_conn.column(
        "SELECT exp((gpuforest_predict_margin('m', features))[1] - ln(%s) + ln(0.5))"
        " FROM by_array ORDER BY id",
        [base_score],
    )
    assert_close(got, case.sheet("expected_exposure").numbers()[:, 0], case.tolerance)


def test_categories_that_have_lost_their_names_are_noticed(cpu_conn):
    assert notices(cpu_conn, FIXTURES / "xgboost-binary/model.json") == []
    sliced = edited(lambda model: model["cats"].update(enc=[]), "xgboost-binary")
    (notice,) = notices(cpu_conn, sliced, activate=False)
    for words in ('feature "région" takes codes', "sliced", "save_best", "factor in R"):
        assert words in notice


def split_first_feature(threshold, default_left):
    """Makes every split test the first feature in one way."""

    def edit(model):
        for tree in model["trees"]:
            for node, left in enumerate(tree["left_children"]):
                if left != -1:
                    tree["split_indices"][node] = 0
                    tree["split_conditions"][node] = threshold
                    tree["default_left"][node] = default_left

    return edited(edit)


@pytest.mark.parametrize(
    ("threshold", "default_left"),
    [(2.00001, 0), (-1.001358e-5, 1), (-9.536743e-7, 1), (float("-inf"), 1)],
)
def test_a_model_of_sparse_one_hot_columns_is_noticed(cpu_conn, threshold, default_left):
    model = split_first_feature(threshold, default_left)
    (notice,) = notices(cpu_conn, model)
    assert "sparse matrix" in notice and "missing => 0" in notice
    assert notices(cpu_conn, model, missing=0) == []
    assert notices(cpu_conn, model, missing=float("nan")) == []


@pytest.mark.parametrize(("threshold", "default_left"), [(1, 0), (0.5, 0), (2, 0), (2.00001, 1)])
def test_dense_columns_are_not(cpu_conn, threshold, default_left):
    assert notices(cpu_conn, split_first_feature(threshold, default_left)) == []
