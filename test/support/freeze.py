"""Writes test/released/VERSION, for `make freeze`. test/released/README.md says what it holds."""

import gzip
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import catboost
import lightgbm
import numpy as np
from psycopg.errors import FeatureNotSupported, WrongObjectType
from psycopg.types.json import Jsonb
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import gpuforest
from support import CHECKOUT, policies
from support.corpus import FIXTURES, cases_in
from support.database import Database, program, run

RELEASED = CHECKOUT / "test/released"


def record_answers(conn, name, rows):
    conn.execute(
        """
        INSERT INTO answers
        SELECT model, features, gpuforest_predict_margin(model, features),
            gpuforest_predict_all(model, features), gpuforest_predict_leaves(model, features)
        FROM gpuforest_resolve(%s) AS model, unnest(%s::jsonb[]) AS features""",
        [name, [Jsonb(row) for row in rows]],
    )
    for column, function in ("label", "predict_class"), ("contributions", "contributions"):
        # Only classifiers have labels, and only some models have contributions.
        with suppress(FeatureNotSupported, WrongObjectType):
            conn.execute(
                f"""
                UPDATE answers SET {column} = gpuforest_{function}(model, features)
                WHERE model = gpuforest_resolve(%s)""",
                [name],
            )
    odd_rows = [rows[0] | {key: odd} for key in rows[0] for odd in (None, -5, "unseen")]
    conn.execute(
        """
        INSERT INTO odd_rows
        SELECT model, features, gpuforest_check(model, features)
        FROM gpuforest_resolve(%s) AS model, unnest(%s::jsonb[]) AS features""",
        [name, [Jsonb(row) for row in odd_rows]],
    )


def add_fixture(conn, case):
    case.load(conn, case.name)
    case.create_tables(conn)
    rows = conn.column("SELECT features FROM by_jsonb ORDER BY id LIMIT 20")
    record_answers(conn, case.name, rows)
    conn.execute("DROP TABLE by_array, by_row, by_jsonb")


def add_rarer_models(conn):
    """Linear leaves and lookup columns, which are parts of the encoding that no fixture has."""
    rng = np.random.default_rng(0)
    x, kind = rng.random(300), rng.integers(0, 4, 300)
    target = x * kind
    rows = [{"x": a, "kind": b} for a, b in zip(x.tolist(), kind.tolist(), strict=True)]
    names = list(rows[0])

    data = lightgbm.Dataset(np.column_stack([x, kind]), target, feature_name=names)
    booster = lightgbm.train({"linear_tree": True, "num_leaves": 4, "verbose": -1}, data, 3)
    conn.load("lightgbm-linear", booster.model_to_string())
    record_answers(conn, "lightgbm-linear", rows[:20])

    pool = catboost.Pool([list(r.values()) for r in rows], target, ["kind"], feature_names=names)
    settings = {"one_hot_max_size": 4, "depth": 3, "verbose": 0, "allow_writing_files": False}
    with tempfile.NamedTemporaryFile() as file:
        catboost.train(pool, settings, iterations=3).save_model(file.name, format="json")
        conn.load("catboost-one-hot", Path(file.name))
    record_answers(conn, "catboost-one-hot", rows[:20])


def whole_models():
    """Between them they have gaps, limits, bins, maps, members and steps. Each has its target."""

    def prepared(model, on_numbers, **settings):
        one_hot = pre.OneHotEncoder(handle_unknown="ignore")
        steps = (on_numbers, policies.NUMBERS), (one_hot, policies.NAMES)
        return make_pipeline(make_column_transformer(*steps, **settings), model)

    def with_holes(rows):
        return rows.replace(2, np.nan).replace(30, np.nan)

    def filled(rows):
        return rows.assign(cover=rows.cover.fillna("none"), claims=np.log1p(rows.claims))

    logged = TransformedTargetRegressor(
        policies.lgbm("Regressor"), func=np.log1p, inverse_func=np.expm1
    )
    folds = CalibratedClassifierCV(policies.forest(), method="isotonic", cv=2)
    stack = StackingClassifier([("a", policies.xgb()), ("b", policies.lgbm())], cv=2)
    powers = make_pipeline(
        SimpleImputer(), pre.FunctionTransformer(lambda x: x + 1), pre.PowerTransformer("box-cox")
    )
    distance = pre.FunctionTransformer(lambda rows: (rows - 50).abs())
    statistics = policies.catboost(cat_features=policies.NAMES, one_hot_max_size=1)
    return {
        "sparse": (prepared(policies.xgb(), pre.RobustScaler(), sparse_threshold=1), "lapsed"),
        "calibrated": (prepared(folds, powers), "lapsed"),
        "stacked": (prepared(stack, distance), "band"),
        "logged": (prepared(logged, pre.FunctionTransformer(with_holes)), "cost"),
        "mapped": (make_pipeline(pre.FunctionTransformer(filled), statistics), "lapsed"),
    }


def add_whole_models(conn):
    training, sample = policies.training(), policies.fresh()[policies.FEATURES]
    for name, (model, target) in whole_models().items():
        model.fit(training[policies.FEATURES], training[target])
        gpuforest.deploy(conn, f"pipeline-{name}", model, sample)
        record_answers(conn, f"pipeline-{name}", json.loads(sample.to_json(orient="records")))


def add_job_and_grant(conn):
    """The job has run, and some of its scores are out of date."""
    policies.create_table(conn, policies.fresh()[policies.FEATURES])
    conn.execute("""
        SELECT gpuforest_grant('pipeline-sparse', 'pg_signal_backend');
        SELECT gpuforest_create_job(
            'policy_scores', 'pipeline-sparse', 'policies', 'id', track_changes => true
        )""")
    conn.execute("CALL gpuforest_run_job('policy_scores')")
    conn.execute("UPDATE policies SET claims = claims + 3 WHERE id < 10")


def stored_forest(conn, name):
    return conn.value(
        """
        SELECT string_agg(data, '' ORDER BY chunk)
        FROM gpuforest_stored_forests JOIN gpuforest_models USING (name, version)
        WHERE name = %s AND active""",
        [name],
    )


def portable_dump(db):
    """Without the lines that an older psql or server than this one would not understand."""
    dump = run([program("pg_dump"), "--no-owner", db.dsn])
    newer = ("\\restrict", "\\unrestrict", "SET transaction_timeout")
    return "".join(line for line in dump.splitlines(keepends=True) if not line.startswith(newer))


def freeze(version):
    folder = RELEASED / version
    folder.mkdir(parents=True, exist_ok=True)
    script = (CHECKOUT / f"sql/gpuforest--{version}.sql").read_bytes()
    (folder / "install.sql.gz").write_bytes(gzip.compress(script, mtime=0))
    with Database.create() as db:
        conn = db.connect()
        conn.execute("""
            GRANT SELECT ON gpuforest_models TO pg_monitor;
            CREATE TABLE answers (
                model text, features jsonb, margins float8[], outputs float8[], leaves integer[],
                label text, contributions float8[]
            );
            CREATE TABLE odd_rows (model text, features jsonb, problems jsonb)""")
        for case in cases_in(FIXTURES):
            add_fixture(conn, case)
        add_rarer_models(conn)
        add_whole_models(conn)
        add_job_and_grant(conn)
        for name in conn.column("SELECT name FROM gpuforest_models WHERE active"):
            (folder / f"{name}.forest").write_bytes(stored_forest(conn, name))
        (folder / "dump.sql.gz").write_bytes(gzip.compress(portable_dump(db).encode(), mtime=0))


if __name__ == "__main__":
    freeze(sys.argv[1])
