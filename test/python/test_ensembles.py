"""Wrappers, calibration, thresholds, and several models as one."""

import json

import pytest

from support.database import raises
from support.policies import (
    FEATURES,
    NAMES,
    NUMBERS,
    assert_deploys,
    catboost,
    create_table,
    database_answers,
    forest,
    fresh,
    histogram,
    lgbm,
    np,
    training,
    xgb,
)

# isort: split
from sklearn import ensemble, linear_model
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    RandomizedSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import gpuforest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def numbers(rows):
    return rows[NUMBERS]


def fit(model, target="lapsed", prepare=numbers):
    return model.fit(prepare(training()), training()[target])


def three(kind="Classifier"):
    return [("a", xgb(kind)), ("b", lgbm(kind)), ("c", forest(kind))]


def encoded(model, encoder=None):
    step = (encoder or pre.OneHotEncoder(handle_unknown="ignore"), NAMES)
    return make_pipeline(make_column_transformer(step, remainder="passthrough"), model)


def in_units(model, **transform):
    return TransformedTargetRegressor(model, check_inverse=False, **transform)


CLASSIFIERS = {
    "search": lambda: GridSearchCV(lgbm(), {"max_depth": [2, 4]}, cv=2),
    "sigmoid": lambda: CalibratedClassifierCV(lgbm(), cv=2),
    "isotonic": lambda: CalibratedClassifierCV(forest(), method="isotonic", cv=3),
    "temperature": lambda: CalibratedClassifierCV(histogram(), method="temperature", cv=2),
    "temperature_of_shares": lambda: CalibratedClassifierCV(forest(), method="temperature", cv=2),
    "one_fold": lambda: CalibratedClassifierCV(catboost(), ensemble=False, cv=2),
    "soft_vote": lambda: ensemble.VotingClassifier(
        [*three(), ("d", "drop")], voting="soft", weights=[3, 1, 2, 9]
    ),
    "stack": lambda: ensemble.StackingClassifier(three(), cv=2),
    "stack_of_margins": lambda: ensemble.StackingClassifier(
        [("a", histogram()), ("b", histogram(learning_rate=0.5))],
        make_pipeline(pre.StandardScaler(), linear_model.LogisticRegression()),
        stack_method="decision_function",
        cv=2,
    ),
    "bag": lambda: ensemble.BaggingClassifier(n_estimators=6, max_features=3, random_state=0),
    "calibrated_bag": lambda: CalibratedClassifierCV(
        ensemble.BaggingClassifier(histogram(), 2, bootstrap_features=True, random_state=0), cv=2
    ),
}

REGRESSORS = {
    "logarithm": lambda: in_units(lgbm("Regressor"), func=np.log1p, inverse_func=np.expm1),
    "decimal": lambda: in_units(xgb("Regressor"), func=np.log10, inverse_func=lambda x: 10**x),
    "root": lambda: in_units(forest("Regressor"), func=np.sqrt, inverse_func=np.square),
    "scaled": lambda: in_units(forest("Regressor"), transformer=pre.RobustScaler()),
    "box_cox": lambda: in_units(forest("Regressor"), transformer=pre.PowerTransformer("box-cox")),
    "yeo_johnson": lambda: in_units(
        forest("Regressor"), transformer=make_pipeline(pre.StandardScaler(), pre.PowerTransformer())
    ),
    "quantiles": lambda: in_units(
        lgbm("Regressor"),
        transformer=pre.QuantileTransformer(n_quantiles=30, output_distribution="normal"),
    ),
    "vote": lambda: ensemble.VotingRegressor(three("Regressor"), weights=[1, 2, 0.5]),
    "stack": lambda: ensemble.StackingRegressor(three("Regressor"), cv=2),
    "bag": lambda: ensemble.BaggingRegressor(lgbm("Regressor"), 3, random_state=0),
}


@pytest.mark.parametrize("target", ["lapsed", "band"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(cpu_conn, name, target):
    assert_deploys(cpu_conn, fit(CLASSIFIERS[name](), target), numbers)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(cpu_conn, name):
    assert_deploys(cpu_conn, fit(REGRESSORS[name](), "cost"), numbers)


def test_several_targets(cpu_conn):
    model = fit(MultiOutputRegressor(lgbm("Regressor")), ["cost", "lapsed"])
    assert_deploys(cpu_conn, model, numbers)


def test_members_have_their_own_pipelines(device_conn):
    filled = pre.FunctionTransformer(lambda rows: rows.fillna({"cover": "none"}))
    members = [
        ("a", RandomizedSearchCV(encoded(xgb()), {"xgbclassifier__eta": [0.2]}, n_iter=1, cv=2)),
        ("b", CalibratedClassifierCV(encoded(lgbm(), pre.TargetEncoder()), cv=2)),
        ("c", make_pipeline(filled, catboost(cat_features=tuple(NAMES)))),
    ]
    frozen = [(n, FrozenEstimator(fit(m, prepare=lambda rows: rows[FEATURES]))) for n, m in members]
    model = ensemble.VotingClassifier(frozen, voting="soft")
    assert_deploys(device_conn, fit(model, prepare=lambda rows: rows[FEATURES]))


def test_rounding_is_allowed_for_where_a_curve_is_steep_and_nowhere_else(cpu_conn):
    class Shifted(CalibratedClassifierCV):
        def predict_proba(self, rows):
            return super().predict_proba(rows) + np.array([-1e-4, 1e-4])

    settings = {"estimator": xgb(n_estimators=60, learning_rate=1e-4), "method": "isotonic"}
    model = fit(CalibratedClassifierCV(**settings))
    assert_deploys(cpu_conn, model, numbers, tolerance=0.01)
    errors = database_answers(cpu_conn, model) - model.predict_proba(numbers(fresh(2)))
    assert np.abs(errors).max() > 1e-5
    with pytest.raises(gpuforest.MismatchError):
        gpuforest.deploy(cpu_conn, "m", fit(Shifted(xgb(), method="isotonic")), numbers(fresh()))


@pytest.mark.parametrize(
    "make",
    [
        lambda: TunedThresholdClassifierCV(lgbm(), scoring="f1", cv=2, random_state=0),
        lambda: FixedThresholdClassifier(xgb(), threshold=0.8),
        lambda: FixedThresholdClassifier(forest(), threshold=0.8, pos_label=0),
        lambda: FixedThresholdClassifier(DecisionTreeClassifier(random_state=0), threshold=1),
        lambda: FixedThresholdClassifier(
            histogram(), threshold=0.9, pos_label=0, response_method="decision_function"
        ),
        lambda: ensemble.VotingClassifier([*three(), ("d", histogram())]),
        lambda: ensemble.VotingClassifier([("a", xgb(objective="binary:logitraw")), ("b", lgbm())]),
        lambda: ensemble.StackingClassifier(
            three(), linear_model.RidgeClassifier(), stack_method="predict", cv=2
        ),
    ],
)
def test_the_class_is_the_one_that_the_model_predicts(cpu_conn, make):
    model, rows = fit(make()), numbers(fresh(2))
    gpuforest.deploy(cpu_conn, "m", model, numbers(fresh()))
    create_table(cpu_conn, rows)
    classes = cpu_conn.column("SELECT gpuforest_predict_class('m', p) FROM policies p ORDER BY id")
    assert list(map(int, classes)) == model.predict(rows).tolist()
    assert set(classes) == {"0", "1"}


def raw(objective="binary:logitraw"):
    return xgb(objective=objective)


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_pipeline(pre.StandardScaler(), raw()),
        lambda: make_pipeline(pre.StandardScaler(), raw("binary:hinge")),
        lambda: CalibratedClassifierCV(raw(), cv=2),
        lambda: FixedThresholdClassifier(raw(), threshold=-0.3),
        lambda: ensemble.VotingClassifier(
            [("a", raw()), ("b", raw("reg:logistic"))], voting="soft"
        ),
        lambda: ensemble.StackingClassifier([("a", raw()), ("b", lgbm())], cv=2),
    ],
)
def test_wrappers_take_any_output_of_xgboost_for_a_probability(cpu_conn, make):
    model = fit(make())
    assert_deploys(cpu_conn, model, numbers)
    classes = cpu_conn.column("SELECT gpuforest_predict_class('m', p) FROM policies p ORDER BY id")
    assert list(map(int, classes)) == model.predict(numbers(fresh(2))).tolist()


def test_a_warning_where_a_bare_classifier_takes_its_margin_for_a_probability(cpu_conn):
    with pytest.warns(gpuforest.ModelWarning, match="binary:logitraw"):
        gpuforest.deploy(cpu_conn, "m", fit(raw()), numbers(fresh()))


def test_a_list_is_averaged(cpu_conn):
    first, second = fit(xgb()), fit(lgbm(), prepare=lambda rows: rows[["claims", "premium"]])
    rows = numbers(fresh())
    create_table(cpu_conn, rows)
    gpuforest.deploy(cpu_conn, "m", [first, second], rows, weights=[3, 1], table="policies")
    expected = 3 * first.predict_proba(rows) + second.predict_proba(rows[["claims", "premium"]])
    assert database_answers(cpu_conn, first) == pytest.approx(expected / 4, abs=1e-6)
    with pytest.raises(ValueError, match="one number for each"):
        gpuforest.deploy(cpu_conn, "m", [first, second], rows, weights=[1])


def test_the_folds_of_lightgbm_are_averaged(cpu_conn):
    lightgbm = pytest.importorskip("lightgbm")
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    data = lightgbm.Dataset(numbers(training()), training().lapsed)
    folds = lightgbm.cv(settings, data, 5, nfold=3, return_cvbooster=True)["cvbooster"]
    rows = numbers(fresh())
    create_table(cpu_conn, rows)
    gpuforest.deploy(cpu_conn, "m", folds, rows)
    scores = cpu_conn.column("SELECT gpuforest_predict('m', p) FROM policies p ORDER BY id")
    assert scores == pytest.approx(np.mean(folds.predict(rows), axis=0), abs=1e-12)


def test_contributions_add_up_to_the_mean_margin_of_the_folds(cpu_conn):
    model = fit(CalibratedClassifierCV(encoded(lgbm()), cv=3), prepare=lambda rows: rows[FEATURES])
    rows = fresh()[FEATURES]
    gpuforest.deploy(cpu_conn, "m", model, rows)
    create_table(cpu_conn, rows)
    found = cpu_conn.column("SELECT gpuforest_contributions('m', p) FROM policies p ORDER BY id")
    margins = [f.estimator.predict(rows, raw_score=True) for f in model.calibrated_classifiers_]
    assert np.shape(found) == (len(rows), len(FEATURES) + 1)
    assert np.sum(found, axis=1) == pytest.approx(np.mean(margins, axis=0), abs=1e-9)


def test_margins_in_different_units_cannot_be_explained(cpu_conn):
    gpuforest.deploy(cpu_conn, "m", [fit(lgbm()), fit(forest())], numbers(fresh()))
    with raises("0A000", "units"):
        cpu_conn.value("SELECT gpuforest_explain('m', ARRAY[1, 2, 3, 4])")


def test_a_wrapper_that_adds_nothing_gives_the_bare_file():
    search = fit(GridSearchCV(forest(), {"max_features": [1]}, cv=2))
    assert gpuforest.export(FrozenEstimator(search)) == gpuforest.export(search.best_estimator_)
    assert json.loads(gpuforest.export(search))["version"] == 1


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: [], "empty"),
        (lambda: [fit(forest()), fit(forest(), "band")], "number of classes"),
        (lambda: [fit(forest()), fit(forest("Regressor"))], "number of classes"),
        (lambda: [fit(raw()), fit(xgb())], "only some .* give probabilities"),
        (lambda: fit(CalibratedClassifierCV(raw(), method="temperature", cv=2)), "needs probab"),
        (lambda: CalibratedClassifierCV(forest()), "not been fitted"),
        (lambda: fit(GridSearchCV(forest(), {}, refit=False, cv=2)), "refit=True"),
        (lambda: fit(ensemble.StackingClassifier(three(), forest(), cv=2)), "not a linear"),
        (
            lambda: fit(ensemble.StackingClassifier(three(), forest(), passthrough=True, cv=2)),
            "passthrough=False",
        ),
        (
            lambda: fit(in_units(forest("Regressor"), func=np.arctan, inverse_func=np.tan), "cost"),
            r"inverse \(tan\)",
        ),
    ],
)
def test_what_cannot_be_exact_is_refused(make, reason):
    with pytest.raises(gpuforest.UnsupportedModelError, match=reason) as caught:
        gpuforest.export(make())
    assert "inside" not in str(caught.value)
