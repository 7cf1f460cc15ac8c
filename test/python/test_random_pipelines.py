"""Random pipelines give scikit-learn's answers, even on each side of each threshold."""

import json
import os
import random

import pytest

from support.policies import (
    FEATURES,
    NAMES,
    NUMBERS,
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
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectPercentile, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

import gpuforest

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")

SEEDS = range(int(os.environ.get("GPUFOREST_PIPELINES", 12)))


def number_steps(rng):
    imputer = SimpleImputer(
        strategy=rng.choice(["mean", "median", "constant"]), add_indicator=rng.random() < 0.3
    )
    monotone = [
        pre.StandardScaler(with_mean=rng.random() < 0.5),
        pre.RobustScaler(),
        pre.MinMaxScaler(clip=True),
        pre.PowerTransformer(),
        pre.QuantileTransformer(n_quantiles=20, output_distribution="uniform"),
        pre.FunctionTransformer(np.arcsinh),
        pre.FunctionTransformer(np.negative),
        pre.FunctionTransformer(np.float32),
    ]
    bins = pre.KBinsDiscretizer(7, strategy="uniform", encode=rng.choice(["onehot", "ordinal"]))
    steps = [imputer, *rng.sample(monotone, rng.randrange(3))]
    return make_pipeline(*steps, *[bins] * (rng.random() < 0.3))


def name_steps(rng):
    encoders = [
        pre.OneHotEncoder(handle_unknown="ignore", drop=rng.choice([None, "first"])),
        pre.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=0.11),
        pre.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
        ),
        pre.TargetEncoder(target_type="continuous"),
    ]
    imputer = SimpleImputer(strategy=rng.choice(["most_frequent", "constant"]))
    return make_pipeline(*[imputer] * (rng.random() < 0.5), rng.choice(encoders))


def random_pipeline(rng):
    numbers = rng.sample(NUMBERS, len(NUMBERS))
    twice = make_union(number_steps(rng), number_steps(rng))
    branches = [(number_steps(rng), numbers[:3]), (twice, numbers[3:]), (name_steps(rng), NAMES)]
    trees = rng.choice([xgb, xgb, lgbm, catboost, forest, histogram])
    is_sparse = trees is not histogram and rng.random() < 0.5
    steps = [make_column_transformer(*branches, sparse_threshold=is_sparse)]
    if rng.random() < 0.3:
        steps.append(SelectPercentile(f_regression, percentile=70))
    if rng.random() < 0.3:
        steps.append(pre.MaxAbsScaler())
    return make_pipeline(*steps, trees("Regressor"))


def at_thresholds(model, file):
    """Rows with values at and beside the file's edges, and where the model's own answer jumps."""
    described = json.loads(file)
    base = fresh(3)[FEATURES].astype(dict.fromkeys(NUMBERS, float))
    parts = [base]
    for position, feature in enumerate(described["features"]):
        inputs = [i for i in described["members"][0]["inputs"] if i.get("feature") == position]
        edges = np.unique([edge for each in inputs for edge in each.get("edges", [])])
        if feature["name"] in NUMBERS:
            edges = np.append(edges[np.abs(edges) < 1e9], jumps(model, base, feature["name"]))
            single = edges.astype(np.float32)
            near = [np.nextafter(e, side) for e in (edges, single) for side in (-np.inf, np.inf)]
            values = np.concatenate([edges, single, *near])
            rows = base.sample(len(values), replace=True, random_state=0)
            parts.append(rows.assign(**{feature["name"]: values}))
    return pd.concat(parts, ignore_index=True)


def jumps(model, rows, column):
    """Found with the model alone, to within 1e-3 of the column's range."""
    values = np.linspace(rows[column].min(), rows[column].max(), 1000)
    answers = model.predict(rows.iloc[[0] * len(values)].assign(**{column: values}))
    changes = np.flatnonzero(np.diff(answers))
    return np.append(values[changes], values[changes + 1])


def assert_exact(conn, model):
    model.fit(training()[FEATURES], np.log(training().cost))
    file = gpuforest.export(model)
    conn.load("m", file)
    assert_scores_alike(conn, model, at_thresholds(model, file), tolerance=2e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_pipeline(cpu_conn, seed):
    assert_exact(cpu_conn, random_pipeline(random.Random(seed)))


def test_one_hot_bins(device_conn):
    bins = make_pipeline(SimpleImputer(), pre.KBinsDiscretizer(9, strategy="uniform"))
    model = make_pipeline(make_column_transformer((bins, NUMBERS)), lgbm("Regressor"))
    assert_exact(device_conn, model)


def test_whole_numbers_that_scale_to_an_absent_zero(device_conn):
    step = make_column_transformer(
        (pre.RobustScaler(), ["driver_age", "claims"]),
        (pre.OneHotEncoder(handle_unknown="ignore"), NAMES),
        sparse_threshold=1,
    )
    assert_exact(device_conn, make_pipeline(step, xgb("Regressor", max_depth=6)))
    assert (step.transform(fresh(3)[FEATURES])[:, 1].toarray() == 0).any()
