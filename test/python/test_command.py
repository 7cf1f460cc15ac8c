"""`gpuforest deploy` opens a saved model, and takes its sample from the table."""

import pickle

import pytest

from support.policies import (
    FEATURES,
    NAMES,
    NUMBERS,
    assert_scores_alike,
    catboost,
    create_table,
    forest,
    fresh,
    lgbm,
    training,
    xgb,
)

# isort: split
import joblib
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from gpuforest._command import main


@pytest.fixture
def command(cpu_conn, device_db, capsys):
    """Runs it on the table `policies`, and returns its status and both its outputs."""
    create_table(cpu_conn, fresh())
    cpu_conn.execute("ALTER TABLE policies ALTER premium TYPE numeric, ALTER fuel TYPE char(20)")

    def run(path, *more):
        arguments = ["deploy", "m", str(path), "--table", "policies", "--dsn", device_db.dsn]
        return main([*arguments, *more]), *capsys.readouterr()

    return run


def saved(model, folder):
    (folder / "model.pkl").write_bytes(pickle.dumps(model))
    return folder / "model.pkl"


def pipeline(**settings):
    steps = [(StandardScaler(), NUMBERS), (OneHotEncoder(**settings), NAMES)]
    model = make_pipeline(make_column_transformer(*steps), forest())
    return model.fit(training()[FEATURES], training().lapsed)


def as_categories(rows):
    return rows[FEATURES].astype(dict.fromkeys(NAMES, "category"))


def test_a_pickle_and_a_joblib_file(cpu_conn, command, tmp_path):
    model = pipeline(handle_unknown="ignore")
    status, output, errors = command(saved(model, tmp_path))
    assert (status, output) == (0, "m@1\n")
    assert "runs the code" in errors
    joblib.dump(model, tmp_path / "model.gz", compress=3)
    assert command(tmp_path / "model.gz", "--no-activate", "--comment", "new")[1] == "m@2\n"
    assert cpu_conn.rows("SELECT comment FROM gpuforest_models WHERE NOT active") == [("new",)]
    assert_scores_alike(cpu_conn, model, fresh(2)[FEATURES])


@pytest.mark.parametrize("flavor", ["sklearn", "xgboost", "lightgbm", "catboost"])
def test_an_mlflow_folder(cpu_conn, command, tmp_path, flavor):
    pytest.importorskip("yaml")
    rows, target, prepare = as_categories(training()), training().lapsed, as_categories
    if flavor == "sklearn":
        model, keys = pipeline(handle_unknown="ignore"), "pickled_model: model.pkl"
        saved(model, tmp_path)
    elif flavor == "xgboost":
        model = xgb(enable_categorical=True).fit(rows[[*NUMBERS, "cover"]], target)
        keys = "data: model.ubj, model_class: xgboost.sklearn.XGBClassifier"
        model.save_model(tmp_path / "model.ubj")
        prepare = lambda rows: as_categories(rows)[[*NUMBERS, "cover"]]  # noqa: E731
    elif flavor == "lightgbm":
        model, keys = lgbm().fit(rows, target), "data: model.lgb"
        model.booster_.save_model(tmp_path / "model.lgb")
    else:
        prepare = lambda rows: rows[[*NUMBERS, "district"]]  # noqa: E731
        model = catboost(cat_features=["district"]).fit(prepare(training()), target)
        keys = "data: model.cb, model_type: CatBoostClassifier, save_format: cbm"
        model.save_model(str(tmp_path / "model.cb"))
    (tmp_path / "MLmodel").write_text(f"flavors:\n  python_function: {{}}\n  {flavor}: {{{keys}}}")
    status, output, errors = command(tmp_path)
    assert (status, output) == (0, "m@1\n"), errors
    assert_scores_alike(cpu_conn, model, prepare(fresh(2)))


def test_rows_that_the_model_refuses_are_left_out_with_a_warning(command, tmp_path):
    status, _, errors = command(saved(pipeline(), tmp_path))
    assert status == 0
    assert "warning: the model refuses" in errors


def test_a_model_without_names_needs_its_columns(cpu_conn, command, tmp_path):
    path = saved(forest().fit(training()[NUMBERS].to_numpy(), training().lapsed), tmp_path)
    assert "--features" in command(path)[2]
    assert command(path, "--features", ",".join(NUMBERS))[0] == 0
    assert cpu_conn.value("SELECT feature_names FROM gpuforest_models") == NUMBERS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.pkl", b'{"learner": {}}', "cannot be read as a pickle"),
        ("model.pkl", pickle.dumps({"a": 1}), "a dict is not a model"),
        ("model.pkl", b"cno_such_module\nModel\n.", "needs the module no_such_module"),
        ("notes.txt", b"", "has no file MLmodel"),
        ("MLmodel", b"flavors: {keras: {}}", "flavors are keras"),
    ],
)
def test_a_file_that_is_no_model(cpu_conn, command, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    status, output, errors = command(tmp_path / name if name == "model.pkl" else tmp_path)
    assert (status, output) == (1, "")
    assert message in errors
    assert cpu_conn.value("SELECT count(*) FROM gpuforest_models") == 0
