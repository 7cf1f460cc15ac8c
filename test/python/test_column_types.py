"""Steps and trees that care whether a column is boolean, integer, text or None."""

import pytest

from support.policies import (
    assert_deploys,
    assert_scores_alike,
    catboost,
    fresh,
    lgbm,
    np,
    pd,
    training,
    xgb,
)

# isort: split
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline as chain
from sklearn.preprocessing import FunctionTransformer as apply
from sklearn.preprocessing import OneHotEncoder

import gpuforest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

COLUMNS = ["premium", "claims", "cover", "is_diesel"]


def prepare(rows):
    return rows.assign(is_diesel=rows.fuel == "diesel")[COLUMNS]


def fit(*steps, prepare=prepare):
    return chain(*steps).fit(prepare(training()), training().lapsed)


def change(column, function):
    return apply(lambda rows: rows.assign(**{column: function(rows[column])}).drop(columns="cover"))


def dummies(column, names):
    kept = ["premium", *names]
    return apply(
        lambda rows: pd.get_dummies(rows, columns=[column]).reindex(columns=kept, fill_value=0)
    )


def export_and_compare(conn, model, prepare=prepare):
    conn.execute("SELECT gpuforest_load('m', %s)", [gpuforest.export(model)])
    assert_scores_alike(conn, model, prepare(fresh()))


STEPS = {
    "negated": lambda: change("is_diesel", lambda x: ~x),
    "mapped_boolean": lambda: change("is_diesel", lambda x: x.map({True: 5, False: 2})),
    "spelled_integer": lambda: change("claims", lambda x: x.astype(str).map({"0": 7, "2": 3})),
    "dummies_of_text": lambda: dummies("cover", ["cover_Full", "cover_Third party"]),
    "dummies_of_integers": lambda: dummies("claims", ["claims_0", "claims_2"]),
}


@pytest.mark.parametrize("step", STEPS)
def test_a_step_is_given_the_types_of_training(cpu_conn, step):
    assert_deploys(cpu_conn, fit(STEPS[step](), lgbm()), prepare)


def test_dummies_of_floats(cpu_conn):
    def floats(rows):
        return prepare(rows).astype({"claims": float})

    model = fit(dummies("claims", ["claims_0.0", "claims_2.0"]), lgbm(), prepare=floats)
    assert_deploys(cpu_conn, model, floats)


@pytest.mark.parametrize("step", ["mapped_boolean", "spelled_integer", "dummies_of_text"])
def test_export_asks_for_a_sample_where_it_guessed_a_type_wrong(step):
    with pytest.raises(gpuforest.UnsupportedModelError, match="pass a sample"):
        gpuforest.export(fit(STEPS[step](), lgbm()))


def test_an_encoder_shows_that_a_column_is_boolean(cpu_conn):
    encoder = pytest.importorskip("category_encoders").CatBoostEncoder(cols=["is_diesel", "cover"])
    export_and_compare(cpu_conn, fit(encoder, lgbm()))


def test_an_encoder_shows_that_null_was_none(cpu_conn):
    def with_none(rows):
        return rows[["cover"]].astype(object).where(rows[["cover"]].notna(), None)

    steps = SimpleImputer(strategy="most_frequent"), OneHotEncoder(), xgb()
    export_and_compare(cpu_conn, fit(*steps, prepare=with_none), with_none)


@pytest.mark.parametrize("has_indicator", [False, True])
def test_catboost_tests_single_names_behind_a_step(cpu_conn, has_indicator):
    imputer = SimpleImputer(strategy="constant", add_indicator=has_indicator)
    steps = make_column_transformer(
        ("passthrough", ["is_diesel"]), (imputer, ["cover"]), remainder="passthrough"
    )
    model = fit(steps, catboost(cat_features=[0, 1], one_hot_max_size=8))
    assert_deploys(cpu_conn, model, prepare)
    if not has_indicator:
        cpu_conn.execute("SELECT gpuforest_drop('m')")
        export_and_compare(cpu_conn, model)


def test_a_rule_about_two_rare_values_combines_columns():
    def rule(rows):
        is_exempt = (rows.claims == 3) & (rows.driver_age == 41)
        return pd.DataFrame({"premium": rows.premium.mask(is_exempt, 0)})

    model = fit(apply(rule), lgbm(), prepare=lambda rows: rows[["premium", "claims", "driver_age"]])
    with pytest.raises(gpuforest.UnsupportedModelError, match="combines several columns"):
        gpuforest.export(model)


def test_a_subclass_that_predicts_in_its_own_way_gets_a_warning():
    class Floored(pytest.importorskip("xgboost").XGBRegressor):
        def predict(self, rows):
            return np.maximum(super().predict(rows), 300)

    model = Floored(n_estimators=2, n_jobs=1).fit(training()[["claims"]], training().cost)
    for each in (model, [model, model]):
        with pytest.warns(gpuforest.ModelWarning, match=r"Floored has its own predict\(\)"):
            gpuforest.export(each)
