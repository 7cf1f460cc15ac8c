"""Makes the benchmarks' models and rows, all from fixed seeds.

    python bench/workloads.py DIR [NAME...]

Each model gets a file that gpuforest_load() takes. Rows are raw row-major floats: rows.f32 for most
models, and NAME.f32 or NAME.f64 for one that needs rows of its own. Existing files are kept.
"""

import argparse
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import payments

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "python"))

Rows = NDArray[Any]

N_FEATURES = 32
COUNT_COLUMNS = range(24, 32)
TRAINING_ROWS = 100_000
TRAINING_SEED = 1
SCORING_SEED = 3
SCORING_BYTES = 128 << 20


def transactions(count: int, seed: int) -> Rows:
    """Sixteen normal columns, eight log-normal ones and eight small counts, as float32."""
    rows = np.random.default_rng(seed).standard_normal((count, N_FEATURES), dtype=np.float32)
    rows[:, 16:24] = np.exp(rows[:, 16:24])
    rows[:, COUNT_COLUMNS] = np.floor(6 * np.abs(rows[:, COUNT_COLUMNS]))
    return rows


def with_gaps(count: int, seed: int) -> Rows:
    """Transactions with a tenth of the values missing."""
    rows = transactions(count, seed)
    rows[np.random.default_rng(seed + 100).random(rows.shape, dtype=np.float32) < 0.1] = np.nan
    return rows


def in_float64(count: int, seed: int) -> Rows:
    """Transactions with digits that float32 cannot hold."""
    rows = transactions(count, seed).astype(np.float64)
    rows[:, :24] *= 1 + 1e-9
    return rows


def widened(count: int, seed: int) -> Rows:
    """Transactions followed by noise, 500 columns in all."""
    noise = np.random.default_rng(seed + 100).standard_normal(
        (count, 500 - N_FEATURES), dtype=np.float32
    )
    return np.hstack([transactions(count, seed), noise])


def narrow_payments(count: int, seed: int) -> Rows:
    return payments.rows(count, seed).astype(np.float32)


def risk(rows: Rows | None = None) -> tuple[Rows, Rows]:
    """Each training row's log-odds and its label. Interactions and noise keep trees growing."""
    if rows is None:
        rows = transactions(TRAINING_ROWS, TRAINING_SEED)
    scaled = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    generator = np.random.default_rng(2)
    first, second = (scaled[:, picks] for picks in generator.integers(N_FEATURES, size=(2, 48)))
    log_odds = np.tanh(first * second + first) @ generator.normal(size=48) * 0.6 - 1
    is_fraud = generator.random(TRAINING_ROWS) < 1 / (1 + np.exp(-log_odds))
    return log_odds, is_fraud.astype(np.int32)


Trainer = Callable[[Rows, Path], None]


def xgboost(trees: int, classes: int = 2, **settings: Any) -> Trainer:
    def train(rows: Rows, path: Path) -> None:
        from xgboost import XGBClassifier

        log_odds, labels = risk()
        if classes > 2:
            labels = np.argsort(np.argsort(log_odds)) * classes // len(labels)
        model = XGBClassifier(
            n_estimators=trees, max_depth=8, learning_rate=0.05, random_state=0, **settings
        )
        model.fit(rows, labels[: len(rows)]).save_model(path)

    return train


def lightgbm(rows: Rows, path: Path) -> None:
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(
        n_estimators=500, num_leaves=255, learning_rate=0.05, random_state=0, n_jobs=1, verbose=-1
    )
    model.fit(rows, risk()[1]).booster_.save_model(path)


def train_catboost(trees: int, depth: int, pool: Any, path: Path) -> None:
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(trees, depth=depth, verbose=0, allow_writing_files=False)
    model.fit(pool).save_model(str(path), format="json", pool=pool)


def catboost(trees: int, depth: int) -> Trainer:
    def train(rows: Rows, path: Path) -> None:
        from catboost import Pool

        train_catboost(trees, depth, Pool(rows, risk()[1]), path)

    return train


def fraud_among(rows: Rows) -> Rows:
    return risk(payments.as_effects(rows))[1]


def payments_xgboost(rows: Rows, path: Path) -> None:
    from xgboost import XGBClassifier

    model = XGBClassifier(
        n_estimators=500, max_depth=8, learning_rate=0.05, random_state=0, enable_categorical=True
    )
    model.fit(payments.as_frame(rows), fraud_among(rows)).save_model(path)


def payments_narrow(rows: Rows, path: Path) -> None:
    from xgboost import XGBClassifier

    model = XGBClassifier(
        n_estimators=200, max_depth=6, learning_rate=0.05, random_state=0, enable_categorical=True
    )
    frame = payments.as_frame(rows)[["amount_0", "country", "count_0"]]
    model.fit(frame, fraud_among(rows)).save_model(path)


def payments_lightgbm(rows: Rows, path: Path) -> None:
    from lightgbm import LGBMClassifier

    model = LGBMClassifier(
        n_estimators=500, num_leaves=63, learning_rate=0.05, random_state=0, n_jobs=1, verbose=-1
    )
    model.fit(payments.as_frame(rows), fraud_among(rows)).booster_.save_model(path)


def payments_catboost(rows: Rows, path: Path) -> None:
    train_catboost(500, 6, payments.as_pool(rows, fraud_among(rows)), path)


def scikit_learn(trees: int, depth: int | None) -> Trainer:
    def train(rows: Rows, path: Path) -> None:
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.tree import DecisionTreeClassifier

        import gpuforest

        model = (
            DecisionTreeClassifier(max_depth=depth, random_state=0)
            if trees == 1
            else RandomForestClassifier(trees, max_depth=depth, n_jobs=-1, random_state=0)
        )
        path.write_bytes(gpuforest.export(model.fit(rows, risk()[1])))
        if trees >= 100:  # cpu_peers.py times scikit-learn itself on these
            path.with_name(f"forest{trees}.pickle").write_bytes(pickle.dumps(model))

    return train


@dataclass(frozen=True)
class Workload:
    file: str
    train: Trainer
    rows: Callable[[int, int], Rows] = transactions
    training_rows: int = TRAINING_ROWS
    needs_sql: bool = False  # its trees read other columns than `rows` gives


CATEGORICAL = ["c" if column in COUNT_COLUMNS else "q" for column in range(N_FEATURES)]

WORKLOADS = {
    "payments_xgboost": Workload("payments_xgboost.ubj", payments_xgboost, narrow_payments),
    "payments_lightgbm": Workload("payments_lightgbm.txt", payments_lightgbm, payments.rows),
    "payments_catboost": Workload(
        "payments_catboost.json", payments_catboost, payments.rows, needs_sql=True
    ),
    "payments_narrow": Workload(
        "payments_narrow.ubj", payments_narrow, payments.rows, needs_sql=True
    ),
    "boosted": Workload("boosted.ubj", xgboost(500)),
    "leafwise": Workload("leafwise.txt", lightgbm),
    "forest100": Workload("forest100.json", scikit_learn(100, 10)),
    "forest500": Workload("forest500.json", scikit_learn(500, 15)),
    "tree10": Workload("tree10.json", scikit_learn(1, 10)),
    "tree20": Workload("tree20.json", scikit_learn(1, 20)),
    "catboost": Workload("catboost.json", catboost(1000, 6)),
    # Each of the rest varies one of those. Most have fewer trees, to train sooner.
    "missing": Workload("missing.ubj", xgboost(200), with_gaps),
    "categorical": Workload(
        "categorical.ubj", xgboost(200, enable_categorical=True, feature_types=CATEGORICAL)
    ),
    "classes7": Workload("classes7.ubj", xgboost(32, classes=7)),
    "symmetric": Workload("symmetric.json", catboost(500, 8)),
    "float64": Workload("float64.txt", lightgbm, in_float64),
    "wide": Workload("wide.ubj", xgboost(200, colsample_bytree=0.2), widened, 30_000),
    "unbounded": Workload("unbounded.json", scikit_learn(32, None)),
}


def write_rows(directory: Path, name: str, workload: Workload) -> None:
    sample = workload.rows(1, SCORING_SEED)
    stem = "rows" if workload.rows is transactions else name
    path = directory / f"{stem}.f{8 * sample.itemsize}"
    if not path.exists():
        workload.rows(SCORING_BYTES // sample.nbytes, SCORING_SEED).tofile(path)


def make(directory: Path, name: str) -> None:
    workload = WORKLOADS[name]
    path = directory / workload.file
    if not workload.needs_sql:
        write_rows(directory, name, workload)
    if path.exists():
        return
    print(f"training {name}", flush=True)
    partial = path.with_stem("partial")
    try:
        workload.train(workload.rows(workload.training_rows, TRAINING_SEED), partial)
    except ModuleNotFoundError as error:
        print(f"skipped {name}: {error.name} is not installed")
    else:
        partial.rename(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the benchmarks' models and rows.")
    parser.add_argument("directory", type=Path)
    parser.add_argument("names", nargs="*", metavar="name", help=", ".join(WORKLOADS))
    arguments = parser.parse_args()
    arguments.directory.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or WORKLOADS:
        make(arguments.directory, name)


if __name__ == "__main__":
    main()
