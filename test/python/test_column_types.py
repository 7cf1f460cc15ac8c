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


def with_nulls(*nulls, is_boolean=False):
    """Makes one column of objects, whose missing values are these in turn."""

    def prepare(rows):
        values = (rows.cover == "Full" if is_boolean else rows.cover).to_numpy(object, copy=True)
        is_null = rows.claims.to_numpy() > 1
        values[rows.cover.isna()] = values[rows.cover.notna()][0]
        values[is_null] = np.resize(np.array(nulls, dtype=object), is_null.sum())
        return pd.DataFrame({"cover": values}, index=rows.index, dtype=object)

    return prepare


def imputed(*missing_values):
    imputers = (SimpleImputer(missing_values=v, strategy="constant") for v in missing_values)
    return *imputers, OneHotEncoder(handle_unknown="ignore"), xgb()


@pytest.mark.filterwarnings("error::gpuforest.ModelWarning")
@pytest.mark.parametrize(("null", "filled"), [(None, np.nan), (None, None), (np.nan, np.nan)])
def test_the_steps_show_what_null_was(cpu_conn, null, filled):
    model = fit(*imputed(filled), prepare=with_nulls(null))
    export_and_compare(cpu_conn, model, with_nulls(null))
    assert_deploys(cpu_conn, model, with_nulls(null))


def test_an_encoder_shows_that_null_was_none_among_booleans(cpu_conn):
    prepare = with_nulls(None, is_boolean=True)
    model = fit(OneHotEncoder(handle_unknown="ignore"), xgb(), prepare=prepare)
    cpu_conn.load("m", gpuforest.export(model))
    scores = cpu_conn.column("""
        SELECT gpuforest_predict('m', t) FROM (VALUES (true), (false), (NULL)) t (cover)""")
    rows = pd.DataFrame({"cover": [True, False, None]})
    assert scores == pytest.approx(model.predict_proba(rows)[:, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("in_training", "in_sample", "taken_for"),
    [
        ([np.nan], [None], "None"),
        ([None], [np.nan], "NaN"),
        ([None, np.nan], [np.nan, None], "NaN"),
    ],
)
def test_a_warning_where_null_could_be_none_or_nan(in_training, in_sample, taken_for):
    model = fit(*imputed(np.nan), prepare=with_nulls(*in_training))
    message = f'SimpleImputer. treats None and NaN differently in feature "cover".* for {taken_for}'
    with pytest.warns(gpuforest.ModelWarning, match=message):
        gpuforest.export(model, with_nulls(*in_sample)(fresh()))


def test_a_warning_where_an_imputer_leaves_none_among_numbers():
    prepare = with_nulls(None, is_boolean=True)
    model = fit(SimpleImputer(strategy="most_frequent"), xgb(), prepare=prepare)
    with pytest.warns(gpuforest.ModelWarning, match="treats None and NaN differently"):
        gpuforest.export(model, prepare(fresh()))


@pytest.mark.filterwarnings("error::gpuforest.ModelWarning")
def test_no_warning_where_none_and_nan_come_to_the_same(cpu_conn):
    prepare = with_nulls(None, np.nan)
    assert_deploys(cpu_conn, fit(*imputed(np.nan, None), prepare=prepare), prepare)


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
