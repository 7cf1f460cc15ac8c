"""Each library's models deploy, which they do only if the database gives the library's answers."""

from functools import cache

import pytest

np = pytest.importorskip("numpy")
pd = pytest.importorskip("pandas")
ensemble = pytest.importorskip("sklearn.ensemble")
tree = pytest.importorskip("sklearn.tree")

import gpuforest  # noqa: E402

ROWS = 400
SMALL = {"n_estimators": 8, "random_state": 0}
HISTOGRAM = {"max_iter": 8, "min_samples_leaf": 5}
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


@cache
def data(kind):
    """Features of one kind, and a target of each kind."""
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=["a", "Größe in m", "c"])
    city, zip_code = rng.integers(4, size=(2, ROWS))
    value = x["a"] + x["c"] * (city % 2) + (zip_code == 2) + rng.normal(size=ROWS) / 4
    if kind != "plain":
        x["a"] = x["a"].mask((value > 1) & (rng.random(ROWS) < 0.5))
        x["c"] = x["c"].mask((value < 0) & (rng.random(ROWS) < 0.3))
    if kind == "categories":
        x.insert(1, "city", pd.Categorical.from_codes(city, ["Oslo", "Bern", "O'Hare", "Rome"]))
        x["zip"] = pd.Categorical.from_codes(zip_code, [10115, 20095, 50667, 80331])
    targets = {
        "value": value,
        "large": 1e7 + 1e3 * value,
        "positive": np.exp(value / 2),
        "binary": (value > 0.5).astype(int),
        "classes": np.digitize(value, [0, 1]),
        "labels": np.array(["low", "mid", "high"])[np.digitize(value, [0, 1])],
        "several": np.column_stack([value, -2 * value + city]),
    }
    return x, targets


def deploy(conn, model, kind, target, as_array=False, **fit_options):
    x, targets = data(kind)
    x = x.to_numpy() if as_array else x
    assert gpuforest.deploy(conn, "m", model.fit(x, targets[target], **fit_options), x) == 1
    return model


def name_of(value):
    return value if isinstance(value, str) else type(value).__name__


@pytest.mark.parametrize(
    ("model", "kind", "target"),
    [
        (tree.DecisionTreeClassifier(), "gaps", "labels"),
        (tree.DecisionTreeRegressor(), "gaps", "large"),
        (tree.ExtraTreeRegressor(), "plain", "value"),
        (ensemble.RandomForestClassifier(**SMALL, class_weight="balanced"), "gaps", "binary"),
        (ensemble.RandomForestClassifier(**SMALL), "gaps", "labels"),
        (ensemble.RandomForestRegressor(**SMALL), "gaps", "several"),
        (ensemble.ExtraTreesClassifier(**SMALL), "plain", "classes"),
        (ensemble.GradientBoostingClassifier(**SMALL), "plain", "labels"),
        (ensemble.GradientBoostingClassifier(**SMALL, loss="exponential"), "plain", "binary"),
        (ensemble.GradientBoostingClassifier(**SMALL, init="zero"), "plain", "binary"),
        (ensemble.GradientBoostingRegressor(**SMALL, loss="huber"), "plain", "value"),
        (ensemble.HistGradientBoostingClassifier(**HISTOGRAM), "gaps", "binary"),
        (ensemble.HistGradientBoostingClassifier(**HISTOGRAM), "categories", "labels"),
        (ensemble.HistGradientBoostingRegressor(**HISTOGRAM, loss="poisson"), "gaps", "positive"),
        (ensemble.IsolationForest(**SMALL), "plain", "value"),
        (ensemble.IsolationForest(**SMALL, max_features=2), "plain", "value"),
    ],
    ids=name_of,
)
def test_scikit_learn(conn, model, kind, target):
    deploy(conn, model, kind, target)
    assert conn.value(
        "SELECT sum(cover) > 0 AND sum(gain) IS NOT NULL FROM gpuforest_importance('m')"
    )


def test_a_forest_sends_nulls_where_it_learned_to(conn):
    model = deploy(conn, ensemble.RandomForestClassifier(**SMALL), "gaps", "labels")
    rows = pd.DataFrame([[np.nan, 0, 0], [0, 0, np.nan]], columns=model.feature_names_in_)
    scored = conn.rows("""
        SELECT gpuforest_predict_class('m', t), gpuforest_predict_proba('m', t)
        FROM (VALUES (0, NULL, 0), (0, 0, NULL)) t (größe_in_m, a, c)""")
    assert [label for label, _ in scored] == model.predict(rows).tolist()
    assert [p for _, p in scored] == pytest.approx(model.predict_proba(rows), abs=1e-12)


def test_histogram_boosting_takes_unseen_categories_as_missing(conn):
    x, targets = data("categories")
    x = x.assign(city=x["city"].cat.codes * 10, zip=x["zip"].astype(int)).to_numpy(dtype=float)
    model = ensemble.HistGradientBoostingRegressor(**HISTOGRAM, categorical_features=[1, 4])
    model.fit(x, targets["value"])
    x[::3, 1], x[::5, 4], x[::7, 4] = 15, np.nan, -1
    assert gpuforest.deploy(conn, "m", model, x) == 1


@pytest.mark.parametrize(
    ("name", "settings", "kind", "target"),
    [
        ("XGBClassifier", {}, "gaps", "binary"),
        ("XGBClassifier", {"enable_categorical": True}, "categories", "classes"),
        ("XGBClassifier", {"objective": "multi:softmax"}, "plain", "classes"),
        ("XGBRegressor", {"n_estimators": 300}, "gaps", "large"),
        ("XGBRegressor", {"objective": "count:poisson", "booster": "dart"}, "plain", "positive"),
        ("XGBRegressor", {"multi_strategy": "multi_output_tree"}, "plain", "several"),
        ("XGBRFRegressor", {}, "plain", "value"),
    ],
)
def test_xgboost(conn, name, settings, kind, target):
    xgboost = pytest.importorskip("xgboost")
    deploy(conn, getattr(xgboost, name)(**SMALL | settings, n_jobs=1), kind, target)


def test_xgboost_keeps_its_missing_value_and_stops_where_each_class_does(conn):
    xgboost = pytest.importorskip("xgboost")
    x, targets = data("gaps")
    x, y = x.fillna(-999), targets["value"]
    model = xgboost.XGBRegressor(missing=-999, early_stopping_rounds=5, learning_rate=0.9, n_jobs=1)
    model.fit(x[:300], y[:300], eval_set=[(x[300:], y[300:])], verbose=False)
    gpuforest.deploy(conn, "m", model, x)
    gpuforest.deploy(conn, "m", model.get_booster(), x)
    rounds = conn.column("SELECT trees FROM gpuforest_models ORDER BY version")
    assert rounds == [model.best_iteration + 1, model.best_iteration + 6]


@pytest.mark.parametrize(
    ("name", "kind", "target", "as_array"),
    [
        ("LGBMClassifier", "categories", "labels", False),
        ("LGBMClassifier", "gaps", "binary", True),
        ("LGBMRegressor", "gaps", "large", False),
    ],
)
def test_lightgbm(conn, name, kind, target, as_array):
    lightgbm = pytest.importorskip("lightgbm")
    model = getattr(lightgbm, name)(**SMALL, n_jobs=1, verbose=-1)
    deploy(conn, model, kind, target, as_array)
    if target == "labels":
        assert conn.value("SELECT class_labels FROM gpuforest_models") == ["high", "low", "mid"]
        assert gpuforest.deploy(conn, "booster", model.booster_, data(kind)[0]) == 1


@pytest.mark.parametrize("names", [None, ["f0", "f1", "f2"]])
def test_a_data_frame_goes_by_position_to_a_model_fitted_on_an_array(conn, names):
    lightgbm = pytest.importorskip("lightgbm")
    x, targets = data("plain")
    model = lightgbm.LGBMRegressor(**SMALL, n_jobs=1, verbose=-1)
    model.fit(x.to_numpy(), targets["value"])
    gpuforest.deploy(conn, "m", model, x, feature_names=names)
    score = conn.value("SELECT gpuforest_predict('m', ARRAY[1, 0, -1])")
    assert score == pytest.approx(model.booster_.predict([[1, 0, -1]])[0], abs=1e-12)


def squared_error(target, score):
    return score - target, np.ones_like(score)


@pytest.mark.parametrize("objective", ["cross_entropy", squared_error])
def test_a_lightgbm_classifier_without_classes_deploys_as_its_booster(conn, objective):
    lightgbm = pytest.importorskip("lightgbm")
    x, targets = data("plain")
    model = lightgbm.LGBMClassifier(**SMALL, objective=objective, n_jobs=1, verbose=-1)
    with pytest.raises(gpuforest.UnsupportedModelError, match=r"deploy model\.booster_"):
        gpuforest.deploy(conn, "m", model.fit(x, targets["binary"]), x)
    assert gpuforest.deploy(conn, "m", model.booster_, x) == 1


@pytest.mark.parametrize(
    ("name", "settings", "kind", "target"),
    [
        ("CatBoostClassifier", {"cat_features": ["city", "zip"]}, "categories", "binary"),
        ("CatBoostClassifier", {}, "gaps", "labels"),
        ("CatBoostRegressor", {"loss_function": "Poisson"}, "gaps", "positive"),
    ],
)
def test_catboost(conn, name, settings, kind, target):
    catboost = pytest.importorskip("catboost")
    deploy(conn, getattr(catboost, name)(**SMALL, **settings, **QUIET), kind, target)


@pytest.mark.parametrize("names", [None, ["f0", "f1"]])
def test_an_array_may_hold_category_names(conn, names):
    catboost = pytest.importorskip("catboost")
    x, targets = data("categories")
    x = x[["a", "city"]].to_numpy()
    model = catboost.CatBoostRegressor(**SMALL, **QUIET, cat_features=[1]).fit(x, targets["value"])
    assert gpuforest.deploy(conn, "m", model, x, feature_names=names) == 1


@pytest.mark.parametrize(
    ("library", "name", "arguments"),
    [
        ("xgboost", "XGBClassifier", []),
        ("xgboost", "Booster", []),
        ("xgboost", "DMatrix", [np.eye(2)]),
        ("lightgbm", "LGBMClassifier", []),
        ("lightgbm", "Dataset", [np.eye(2)]),
        ("catboost", "CatBoostClassifier", []),
        ("catboost", "Pool", [np.eye(2)]),
    ],
)
def test_what_is_not_a_fitted_model_is_refused(library, name, arguments):
    unfitted = getattr(pytest.importorskip(library), name)(*arguments)
    with pytest.raises(gpuforest.UnsupportedModelError, match=f"this {name} has not been fitted"):
        gpuforest.export(unfitted)
