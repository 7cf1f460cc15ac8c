"""A table of insurance policies, and small models to fit on it, for the Python package's tests."""

from functools import cache

import pytest

np = pytest.importorskip("numpy")
pd = pytest.importorskip("pandas")
pytest.importorskip("sklearn")

from sklearn import ensemble  # noqa: E402

import gpuforest  # noqa: E402

NUMBERS = ["premium", "mileage", "driver_age", "claims"]
NAMES = ["fuel", "cover", "district"]
FEATURES = NUMBERS + NAMES
SQL_TYPES = {"f": "float8", "i": "bigint", "b": "boolean", "O": "text"}


@cache
def _policies(count, seed, unseen):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "premium": rng.gamma(4, 150, count).round(2),
            "mileage": rng.integers(1, 60, count) * 500.0,
            "driver_age": rng.integers(17, 90, count),
            "claims": rng.poisson(0.8, count),
            "fuel": rng.choice(["petrol", "diesel", "plug-in hybrid", "électrique"], count),
            "cover": rng.choice(["Full", "Third party", "Fire, theft"], count),
            "district": rng.choice([f"D{n}" for n in range(9)], count),
        }
    ).rename_axis("id")
    risk = (
        rows.premium / 400
        + rows.mileage / 15000
        + (rows.driver_age - 50).abs() / 15
        + rows.claims
        + 2 * (rows.fuel == "diesel")
        - 1.5 * (rows.cover == "Full")
        + rows.district.isin(["D1", "D4", "D8"])
        + rng.normal(size=count)
    )
    rows["lapsed"] = (risk > 5.5).astype(int)
    rows["band"] = np.array(["low", "medium", "high"])[np.digitize(risk, [4, 6])]
    rows["cost"] = np.exp(risk / 2).round(2) * 30
    for column in ("premium", "mileage", "cover"):
        rows[column] = rows[column].mask(rng.random(count) < 0.1)
    if unseen:
        rows["fuel"] = rows["fuel"].mask(rng.random(count) < 0.1, "hydrogen")
        rows["district"] = rows["district"].mask(rng.random(count) < 0.1, "d1")
    return rows


def training():
    return _policies(500, 0, False).copy()


def fresh(seed=1, unseen=True):
    """Other rows, with categories that training lacks."""
    return _policies(120, seed, unseen).copy()


def xgb(kind="Classifier", **settings):
    model = getattr(pytest.importorskip("xgboost"), f"XGB{kind}")
    return model(**{"n_estimators": 8, "max_depth": 4, "n_jobs": 1} | settings)


def lgbm(kind="Classifier", **settings):
    model = getattr(pytest.importorskip("lightgbm"), f"LGBM{kind}")
    small = {"n_estimators": 8, "min_child_samples": 5, "min_data_per_group": 5, "num_leaves": 12}
    return model(**small | settings, n_jobs=1, verbose=-1)


def catboost(kind="Classifier", **settings):
    model = getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")
    return model(8, depth=4, verbose=0, thread_count=1, allow_writing_files=False, **settings)


def forest(kind="Classifier", **settings):
    return getattr(ensemble, f"RandomForest{kind}")(5, max_depth=6, random_state=0, **settings)


def histogram(kind="Classifier", **settings):
    model = getattr(ensemble, f"HistGradientBoosting{kind}")
    return model(max_iter=6, min_samples_leaf=5, max_leaf_nodes=12, **settings)


def create_table(conn, rows, name="policies"):
    """The rows as a table whose primary key, `id`, is their index."""
    columns = ", ".join(f'"{c}" {SQL_TYPES[dtype.kind]}' for c, dtype in rows.dtypes.items())
    conn.execute(
        f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} (id int PRIMARY KEY, {columns})"
    )
    with conn.cursor().copy(f"COPY {name} FROM STDIN") as copy:
        for row in rows.astype(object).where(rows.notna(), None).itertuples():
            copy.write_row(row)


def library_answers(model, rows):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows)
    answers = -model.score_samples(rows) if hasattr(model, "score_samples") else model.predict(rows)
    return np.reshape(answers, (len(rows), -1))


def database_answers(conn, model, name="m"):
    function = "proba" if hasattr(model, "predict_proba") else "all"
    query = f"SELECT gpuforest_predict_{function}(%s, p) FROM policies p ORDER BY id"
    return np.array(conn.column(query, [name]))


def assert_scores_alike(conn, model, rows, tolerance=2e-5):
    """Compares without deploy(), and so without its idea of what is close enough."""
    create_table(conn, rows)
    expected = library_answers(model, rows)
    assert len(np.unique(expected, axis=0)) > 1
    assert database_answers(conn, model) == pytest.approx(expected, rel=tolerance, abs=tolerance)


def assert_deploys(conn, model, prepare=lambda rows: rows[FEATURES], unseen=True, **tolerance):
    """Deploys it on some rows of a table, and compares on other rows."""
    sample = prepare(fresh(1, unseen))
    create_table(conn, sample)
    gpuforest.deploy(conn, "m", model, sample, table="policies", key="id", force=True)
    assert_scores_alike(conn, model, prepare(fresh(2, unseen)), **tolerance)
