"""Pipelines take raw columns in SQL, and give what they give in Python."""

import json
import tracemalloc

import pytest

from support.database import raises
from support.policies import (
    FEATURES,
    NAMES,
    NUMBERS,
    assert_deploys,
    assert_scores_alike,
    catboost,
    forest,
    fresh,
    histogram,
    lgbm,
    np,
    pd,
    training,
    xgb,
)

# isort: split
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, IsolationForest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.pipeline import make_pipeline as chain

import gpuforest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

COVERS = {"Full": 3, "Fire, theft": 2, "Third party": 1}


def apply(function):
    return pre.FunctionTransformer(function)


def columns(numbers="passthrough", names="drop", **settings):
    return make_column_transformer((numbers, NUMBERS), (names, NAMES), **settings)


def one_hot(**settings):
    return pre.OneHotEncoder(**{"handle_unknown": "ignore"} | settings)


def ordinal(**settings):
    return pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, **settings)


def textbook(**settings):
    numbers = chain(SimpleImputer(strategy="median"), pre.StandardScaler())
    return columns(numbers, chain(SimpleImputer(strategy="most_frequent"), one_hot()), **settings)


def filled(*steps):
    return columns(chain(SimpleImputer(), *steps))


class Frequencies(TransformerMixin, BaseEstimator):
    """A step of one's own, which also caps one column."""

    def fit(self, rows, target=None):
        self.shares_ = {name: rows[name].value_counts(normalize=True).to_dict() for name in NAMES}
        return self

    def transform(self, rows):
        encoded = {name: rows[name].map(shares) for name, shares in self.shares_.items()}
        return rows.assign(**encoded, mileage=rows.mileage.clip(upper=21234.5))


PIPELINES = {
    "one_hot": lambda: [textbook(), forest()],
    "sparse": lambda: [textbook(sparse_threshold=1), xgb()],
    "sparse_lightgbm": lambda: [textbook(sparse_threshold=1), lgbm(zero_as_missing=True)],
    "dropped_and_infrequent": lambda: [
        columns(
            names=one_hot(drop="first", max_categories=3, handle_unknown="infrequent_if_exist")
        ),
        xgb(),
    ],
    "scaled_one_hot": lambda: [
        columns(names=one_hot(sparse_output=False)),
        pre.MinMaxScaler(),
        lgbm(),
    ],
    "ordinal_categories": lambda: [
        columns(names=ordinal()),
        histogram(categorical_features=[4, 5, 6]),
    ],
    "target_encoded": lambda: [
        make_column_transformer((pre.TargetEncoder(), NAMES), remainder="passthrough").set_output(
            transform="pandas"
        ),
        lgbm(),
    ],
    "indicators": lambda: [
        columns(chain(SimpleImputer(add_indicator=True), apply(np.log1p))),
        SelectKBest(k=5),
        xgb(),
    ],
    "isolation": lambda: [filled(pre.RobustScaler()), IsolationForest(n_estimators=5)],
    "power": lambda: [columns(pre.PowerTransformer()), histogram()],
    "quantiles": lambda: [
        columns(pre.QuantileTransformer(n_quantiles=40, output_distribution="normal")),
        catboost(),
    ],
    "one_hot_bins": lambda: [filled(pre.KBinsDiscretizer(6, strategy="uniform")), xgb()],
    "bins_then_one_hot": lambda: [
        filled(pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform"), pre.OneHotEncoder()),
        forest(),
    ],
    "named_bins": lambda: [
        apply(
            lambda x: x.assign(driver_age=pd.cut(x.driver_age, [0, 25, 65, 120], labels=[*"abc"]))
        ),
        make_column_transformer((one_hot(), ["driver_age"]), ("passthrough", ["claims"])),
        forest(),
    ],
    "sentinel": lambda: [
        columns(SimpleImputer(missing_values=np.nan, fill_value=-9, strategy="constant")),
        xgb(missing=-9),
    ],
    "sentinel_in_table": lambda: [columns(apply(lambda x: x.replace(2, np.nan))), lgbm()],
    "undefined_logarithm": lambda: [columns(apply(lambda x: np.log(x - 20.5))), lgbm()],
    "falling": lambda: [columns(apply(lambda x: 1 / (x + 3))), histogram()],
    "distance": lambda: [columns(apply(lambda x: (x - 50).abs())), forest()],
    "whole_numbers": lambda: [filled(apply(lambda x: (x / 3).astype(np.int32))), forest()],
    "numbers_as_categories": lambda: [
        make_column_transformer((one_hot(), ["claims", "mileage"]), ("passthrough", ["premium"])),
        xgb(),
    ],
    "number_and_category": lambda: [
        make_column_transformer((one_hot(), ["claims"]), (pre.StandardScaler(), NUMBERS)),
        forest(max_features=1),
    ],
    "numbers_spelled_out": lambda: [
        make_column_transformer((chain(apply(lambda x: x.astype(str)), one_hot()), ["claims"])),
        forest(),
    ],
    "union": lambda: [
        columns(names=ordinal()),
        FeatureUnion(
            [("values", SimpleImputer()), ("gaps", MissingIndicator()), ("none", "drop")],
            transformer_weights={"values": -0.3},
        ),
        VarianceThreshold(),
        GradientBoostingClassifier(n_estimators=5),
    ],
    "selector": lambda: [
        make_column_transformer(
            (ordinal(), make_column_selector(dtype_exclude="number")), remainder=pre.MaxAbsScaler()
        ),
        RFE(forest(), n_features_to_select=4, step=3),
    ],
    "mapping": lambda: [
        apply(lambda x: x[NUMBERS].assign(cover=x.cover.map(COVERS), old=x.fuel == "diesel")),
        xgb(),
    ],
    "own_step": lambda: [Frequencies(), lgbm()],
    "category_type": lambda: [apply(lambda x: x.astype(dict.fromkeys(NAMES, "category"))), lgbm()],
    "catboost_filled": lambda: [
        apply(lambda x: x.fillna({"cover": "none"})),
        catboost(cat_features=NAMES),
    ],
    "linear_leaves": lambda: [columns(), lgbm(linear_tree=True)],
}


def fitted(steps, target="lapsed", features=FEATURES):
    rows = training()
    return chain(*steps).fit(rows[features], rows[target])


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_matches_on_a_raw_table(cpu_conn, name):
    assert_deploys(cpu_conn, fitted(PIPELINES[name]()))


@pytest.mark.parametrize("name", ["sparse", "target_encoded", "numbers_as_categories", "own_step"])
def test_export_needs_no_sample(device_conn, name):
    model = fitted(PIPELINES[name](), "band" if name == "target_encoded" else "lapsed")
    device_conn.load("m", gpuforest.export(model))
    assert_scores_alike(device_conn, model, fresh()[FEATURES])


def test_imbalanced_learn(cpu_conn):
    pipeline = pytest.importorskip("imblearn.pipeline")
    sampler = pytest.importorskip("imblearn.over_sampling").SMOTE(random_state=0)
    model = pipeline.make_pipeline(textbook(), sampler, forest())
    assert_deploys(cpu_conn, model.fit(training()[FEATURES], training().band))


@pytest.mark.parametrize("name", ["Target", "WOE", "Count", "Binary", "OneHot", "CatBoost"])
def test_category_encoders(cpu_conn, name):
    encoder = getattr(pytest.importorskip("category_encoders"), f"{name}Encoder")
    assert_deploys(cpu_conn, fitted([encoder(cols=[*NAMES, "claims"]), lgbm()]))


def test_feature_engine(cpu_conn):
    imputation, encoding, outliers, discretisation = (
        pytest.importorskip(f"feature_engine.{module}")
        for module in ("imputation", "encoding", "outliers", "discretisation")
    )
    steps = [
        imputation.AddMissingIndicator(),
        imputation.MeanMedianImputer(),
        imputation.CategoricalImputer(),
        outliers.Winsorizer(tail="both", fold=1.5, variables=["premium"]),
        discretisation.EqualFrequencyDiscretiser(["driver_age"], q=4, return_object=True),
        encoding.RareLabelEncoder(tol=0.11, n_categories=4, variables=["fuel", "district"]),
        encoding.MeanEncoder(unseen="encode"),
        lgbm(),
    ]
    assert_deploys(cpu_conn, fitted(steps))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, object])
def test_an_array_goes_by_position(cpu_conn, dtype):
    features = FEATURES if dtype is object else NUMBERS
    steps = [(pre.StandardScaler(), slice(0, 4)), (one_hot(), list(range(4, len(features))))]
    model = chain(make_column_transformer(*steps), lgbm())
    model.fit(training()[features].to_numpy(dtype), training().lapsed)
    gpuforest.deploy(cpu_conn, "m", model, fresh()[features].to_numpy(dtype))
    row = fresh(2)[features].dropna().to_numpy(dtype)[:1]
    given = json.dumps({f"f{i + 1}": value for i, value in enumerate(row[0].tolist())})
    score = cpu_conn.value("SELECT gpuforest_predict('m', %s::jsonb)", [given])
    assert score == pytest.approx(model.predict_proba(row)[0, 1], abs=1e-12)


def test_a_pipeline_written_for_polars(cpu_conn):
    pl = pytest.importorskip("polars")

    def frame(rows):
        return pl.DataFrame(rows.astype(object).where(rows.notna(), None).to_dict("list"))

    halve = apply(lambda x: x.with_columns(pl.col("premium") / 2))
    model = chain(halve, columns(pre.StandardScaler(), one_hot()), forest())
    model.fit(frame(training()[FEATURES]), training().lapsed)
    gpuforest.deploy(cpu_conn, "m", model, frame(fresh()[FEATURES]))
    rows = frame(fresh(2)[FEATURES])
    scores = cpu_conn.column(
        "SELECT gpuforest_predict('m', r) FROM jsonb_array_elements(%s) r", [rows.write_json()]
    )
    assert scores == pytest.approx(model.predict_proba(rows)[:, 1], abs=1e-12)


def test_nodes_speak_of_raw_columns(cpu_conn):
    rows = pd.DataFrame({"note": "x", "age": [20.0, 30, 40, 50] * 5, "fuel": ["gas", "oil"] * 10})
    steps = [(pre.StandardScaler(), ["age"]), (one_hot(), ["fuel"])]
    model = chain(make_column_transformer(*steps), histogram("Regressor"))
    gpuforest.deploy(cpu_conn, "m", model.fit(rows, rows.age > 35), rows)
    assert cpu_conn.value("SELECT feature_names FROM gpuforest_models") == ["age", "fuel"]
    root = cpu_conn.rows("SELECT feature, threshold FROM gpuforest_nodes('m') WHERE depth = 0")[0]
    assert root == ("age", pytest.approx(35))


@pytest.mark.parametrize(
    ("step", "change", "sqlstate", "message"),
    [
        (columns(names=pre.OneHotEncoder()), {"fuel": "steam"}, "22023", "steam"),
        (filled(apply(np.log1p), pre.StandardScaler()), {"claims": -1}, "22003", "claims"),
        (
            make_column_transformer((pre.Binarizer(), ["claims"])),
            {"claims": None},
            "22004",
            "claims",
        ),
    ],
)
def test_a_row_that_the_pipeline_refuses_is_an_error(cpu_conn, step, change, sqlstate, message):
    model = fitted([step, lgbm()])
    rows = fresh(unseen=False)[FEATURES].dropna()
    gpuforest.deploy(cpu_conn, "m", model, rows)
    row = rows.iloc[0].to_dict() | change
    with pytest.raises(ValueError):
        model.predict(pd.DataFrame([row]).fillna(np.nan))
    with raises(sqlstate, message):
        cpu_conn.value("SELECT gpuforest_predict('m', %s::jsonb)", [json.dumps(row)])


@pytest.mark.parametrize(
    ("step", "model", "reason"),
    [
        (filled(PCA(2)), forest, '"pca" .* combines several columns'),
        (filled(pre.Normalizer()), forest, "Normalizer.* combines"),
        (filled(pre.PolynomialFeatures()), forest, "PolynomialFeatures.* combines"),
        (columns(KNNImputer()), forest, "KNNImputer.* combines"),
        (apply(lambda x: (x.premium / x.driver_age).to_frame()), forest, "combines"),
        (apply(lambda x: x.premium.fillna(x.mileage).to_frame()), forest, "combines"),
        (columns(apply(lambda x: x.fillna(x.median()))), forest, "other rows"),
        (columns(apply(np.sin)), forest, "FunctionTransformer.* not monotone in feature"),
        (columns(apply(lambda x: x % 1000)), forest, "not monotone"),
        (
            columns(names=chain(apply(lambda x: x.map(str).map(str.lower)), one_hot())),
            forest,
            "text",
        ),
        (make_column_transformer((CountVectorizer(), "fuel")), forest, "CountVectorizer.* text"),
        (columns(pre.StandardScaler()), lambda: lgbm(linear_tree=True), "Scaler.* linear leaves"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(step, model, reason):
    with pytest.raises(gpuforest.UnsupportedModelError, match=f"the step .*{reason}.*view"):
        gpuforest.export(fitted([step, model()]), fresh()[FEATURES])


def test_a_pipeline_must_be_fitted_and_end_in_a_model():
    with pytest.raises(gpuforest.UnsupportedModelError, match="not been fitted"):
        gpuforest.export(chain(textbook(), forest()))
    with pytest.raises(gpuforest.UnsupportedModelError, match="does not end in a model"):
        gpuforest.export(fitted([textbook()]))


@pytest.mark.parametrize("sparse_output", [True, False])
def test_categories_are_never_laid_out_against_each_other(sparse_output):
    count = 3000
    rows = pd.DataFrame({"shop": [f"s{n}" for n in range(count)]})
    encoder = one_hot(sparse_output=sparse_output).fit(rows)
    trees = forest("Regressor").fit(encoder.transform(rows[:50]), range(50))
    tracemalloc.start()
    file = gpuforest.export(Pipeline([("encoder", encoder), ("trees", trees)]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(json.loads(file)["features"][0]["categories"]) == count
    assert peak < count * count * 2
