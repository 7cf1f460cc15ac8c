"""The connections and samples that deploy() takes, and what it warns of."""

import warnings

import pytest
from psycopg.conninfo import conninfo_to_dict

from support.database import raises
from support.policies import (
    FEATURES,
    NAMES,
    NUMBERS,
    assert_deploys,
    catboost,
    create_table,
    forest,
    fresh,
    lgbm,
    np,
    pd,
    training,
    xgb,
)

# isort: split
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier

import gpuforest

SAMPLE = fresh()[NUMBERS]
STORED = "SELECT count(*) FROM gpuforest_models"


def fit(model, target="lapsed"):
    return model.fit(training()[NUMBERS], training()[target])


def as_categories(rows):
    """In ASCII, since XGBoost 3.1 to 3.3 damage other names."""
    return rows[FEATURES].replace("électrique", "electric").astype(dict.fromkeys(NAMES, "category"))


def without_gaps(rows):
    return rows[FEATURES].fillna({"cover": "none"})


def test_a_connection_string(cpu_conn, device_db):
    for version, dsn in enumerate([device_db.dsn, f"postgresql+psycopg2:///{device_db.name}"], 1):
        assert gpuforest.deploy(dsn, "m", fit(forest()), SAMPLE) == version
    assert cpu_conn.value(STORED) == 2


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2"])
def test_sqlalchemy(cpu_conn, device_db, driver):
    pytest.importorskip(driver)
    engine = pytest.importorskip("sqlalchemy").create_engine(
        f"postgresql+{driver}://", connect_args=conninfo_to_dict(device_db.dsn)
    )
    gpuforest.deploy(engine, "m", fit(forest()), SAMPLE)
    with engine.connect() as conn:
        gpuforest.deploy(conn, "m", fit(forest()), SAMPLE)
        assert cpu_conn.value(STORED) == 2 == conn.exec_driver_sql(STORED).scalar()
        with pytest.raises(gpuforest.Error, match="transaction open"):
            gpuforest.deploy(conn, "m", fit(forest()), SAMPLE)
    assert engine.pool.checkedout() == 0
    engine.dispose()


def test_anything_else_is_named(cpu_conn):
    with pytest.raises(TypeError, match=r"through a psycopg.Cursor; pass a connection string"):
        gpuforest.deploy(cpu_conn.cursor(), "m", fit(forest()), SAMPLE)
    with pytest.raises(ValueError, match="this dict is none of them"):
        gpuforest.deploy(cpu_conn, "m", fit(forest()), SAMPLE.to_dict())


@pytest.mark.parametrize(
    ("make", "prepare"),
    [
        (forest, lambda rows: rows[NUMBERS]),
        (lgbm, as_categories),
        (lambda: xgb(enable_categorical=True), as_categories),
        (lambda: catboost(cat_features=NAMES), without_gaps),
    ],
)
def test_bare_models_match_on_a_table_from_pandas_or_polars(cpu_conn, make, prepare):
    model = make().fit(prepare(training()), training().lapsed)
    unseen = "XGB" not in type(model).__name__
    assert_deploys(cpu_conn, model, prepare, unseen)
    pl = pytest.importorskip("polars")
    rows = prepare(fresh(2, unseen)).reset_index()
    frame = pl.DataFrame(rows.astype(object).where(rows.notna(), None).to_dict("list"))
    frame = frame.cast(dict.fromkeys(rows.select_dtypes("category"), pl.Categorical))
    assert gpuforest.deploy(cpu_conn, "m", model, frame, table="policies") == 2


def test_quantiles_and_an_offset(cpu_conn):
    quantiles = xgb("Regressor", objective="reg:quantileerror", quantile_alpha=[0.2, 0.8])
    assert_deploys(cpu_conn, fit(quantiles, "cost"), lambda rows: rows[NUMBERS])
    rows = training()
    counts = catboost("Regressor", loss_function="Poisson", cat_features=NAMES)
    counts.fit(without_gaps(rows), rows.lapsed, baseline=np.log(rows.driver_age / 50).to_numpy())
    assert_deploys(cpu_conn, counts, without_gaps)


def test_notices_are_warnings_at_the_callers_line(cpu_conn):
    model = forest().fit(SAMPLE, np.where(fresh().lapsed, "fraud", "legit"))
    cpu_conn.set({"client_min_messages": "error"})
    with pytest.warns(gpuforest.ModelWarning, match="legit") as caught:
        gpuforest.deploy(cpu_conn, "m", model, SAMPLE)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(), pytest.raises(gpuforest.ModelWarning):
        warnings.simplefilter("error")
        gpuforest.deploy(cpu_conn, "m", model, SAMPLE)
    assert cpu_conn.value(STORED) == 1


def test_an_option_that_the_new_version_lacks(cpu_conn):
    model = xgb(enable_categorical=True).fit(as_categories(training()), training().lapsed)
    sample = as_categories(fresh(unseen=False))
    gpuforest.deploy(cpu_conn, "m", model, sample, unknown_category="missing")
    with pytest.warns(gpuforest.ModelWarning, match="unknown_category"):
        gpuforest.deploy(cpu_conn, "m", model, sample)


def test_xgboost_takes_the_zeros_of_a_sparse_sample_for_missing(cpu_conn):
    rows = sparse.csr_matrix(pd.get_dummies(training().fuel).to_numpy(dtype=float))
    model = xgb().fit(rows, training().lapsed)
    with pytest.warns(gpuforest.ModelWarning, match="sparse"):
        gpuforest.deploy(cpu_conn, "dense", model, rows.toarray())
    gpuforest.deploy(cpu_conn, "m", model, rows)
    score = cpu_conn.value("SELECT gpuforest_predict('m', ARRAY[0, 1, 0, 0])")
    assert score == pytest.approx(model.predict_proba(sparse.csr_matrix([[0, 1.0, 0, 0]]))[0, 1])


def test_xgboost_that_lost_its_category_names(cpu_conn):
    rows = training()[["driver_age"]].astype("category")
    sliced = xgb("Regressor", enable_categorical=True).fit(rows, training().cost).get_booster()[:4]
    if b'"enc":[]' not in sliced.save_raw("json"):
        pytest.skip("this release of XGBoost keeps the names")
    with pytest.warns(gpuforest.ModelWarning, match="save_best"):
        gpuforest.deploy(cpu_conn, "m", sliced, rows)
    create_table(cpu_conn, rows.astype(int))
    with pytest.warns(), pytest.raises(gpuforest.MismatchError, match='column "driver_age"'):
        gpuforest.deploy(cpu_conn, "m", sliced, rows, table="policies")


def test_a_null_is_an_error_where_the_library_refuses_it(cpu_conn):
    rows = training()[["driver_age", "claims"]]
    model = GradientBoostingClassifier(n_estimators=3).fit(rows, training().lapsed)
    gpuforest.deploy(cpu_conn, "m", model, rows)
    with raises("22004", "claims"):
        cpu_conn.value("SELECT gpuforest_predict('m', ARRAY[40, NULL])")
