"""Makes the pipelines that are timed beside their bare models, all from fixed seeds.

    python bench/pipeline_workloads.py DIR

Each prepares some columns of payments for XGBoost. It gets a file of rows as it prepares them, and
for each size of model, a file of the whole and one of the bare model. Existing files are kept.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import payments
from workloads import SCORING_SEED, TRAINING_ROWS, TRAINING_SEED, Rows, fraud_among

SEED_ROWS = 20_000
FITTED_ROWS = 20_000

# One tree shows the work that stays on the CPU when a GPU has the trees. It is deep enough to test
# nearly every number.
TREES_AND_DEPTHS = {500: 6, 1: 8}

NUMBERS = [f.name for f in payments.FEATURES if not f.categories and f.sql_type != "boolean"]
FEW_CATEGORIES = payments.CATEGORICAL[:2]
MANY_CATEGORIES = payments.CATEGORICAL[2:]


@dataclass(frozen=True)
class PipelineWorkload:
    name: str
    on_numbers: str | None
    on_categories: dict[str, list[str]]
    is_sparse: bool = False

    def columns(self) -> list[str]:
        return NUMBERS + [name for names in self.on_categories.values() for name in names]

    def prepared_file(self, directory: Path) -> Path:
        return directory / f"pipeline_{self.name}.npz"

    def whole_file(self, directory: Path, trees: int) -> Path:
        return directory / f"pipeline_{self.name}_{trees}.json"

    def bare_file(self, directory: Path, trees: int) -> Path:
        return directory / f"pipeline_{self.name}_{trees}_bare.ubj"


PIPELINES = [
    PipelineWorkload("scaled", "scale", {}),
    PipelineWorkload("one_hot", None, {"one_hot": FEW_CATEGORIES}),
    PipelineWorkload("encoded", None, {"ordinal": FEW_CATEGORIES, "target": MANY_CATEGORIES}),
    PipelineWorkload("bins", "bin", {}),
    PipelineWorkload("sparse", "scale", {"one_hot": FEW_CATEGORIES[:1]}, is_sparse=True),
]


def preparation(workload: PipelineWorkload) -> Any:
    from sklearn import preprocessing
    from sklearn.compose import make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline

    steps = {
        None: "passthrough",
        "scale": make_pipeline(SimpleImputer(strategy="median"), preprocessing.StandardScaler()),
        "bin": make_pipeline(SimpleImputer(), preprocessing.KBinsDiscretizer()),
        "one_hot": preprocessing.OneHotEncoder(handle_unknown="ignore"),
        "ordinal": preprocessing.OrdinalEncoder(),
        "target": preprocessing.TargetEncoder(cv=2),
    }
    return make_column_transformer(
        (steps[workload.on_numbers], NUMBERS),
        *((steps[step], names) for step, names in workload.on_categories.items()),
        sparse_threshold=workload.is_sparse,
    )


def as_xgboost_sees(prepared: Any) -> Rows:
    """What a sparse matrix leaves out is missing."""
    if isinstance(prepared, np.ndarray):
        return prepared
    stored, rows = prepared.tocoo(), np.full(prepared.shape, np.nan)
    rows[stored.row, stored.col] = stored.data
    return rows


def make(directory: Path, workload: PipelineWorkload) -> None:
    from sklearn.pipeline import make_pipeline
    from xgboost import XGBClassifier

    import gpuforest

    def frame_of(rows: Rows) -> Any:
        frame = payments.as_frame(rows).astype(dict.fromkeys(payments.CATEGORICAL, object))
        return frame[workload.columns()]

    rows = payments.rows(TRAINING_ROWS, TRAINING_SEED)
    frame, labels = frame_of(rows[:FITTED_ROWS]), fraud_among(rows)[:FITTED_ROWS]
    np.random.seed(0)  # TargetEncoder draws its folds from this
    steps = preparation(workload)
    prepared = steps.fit_transform(frame, labels)
    for trees, depth in TREES_AND_DEPTHS.items():
        model = XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.05)
        model.fit(prepared, labels).save_model(workload.bare_file(directory, trees))
        whole = gpuforest.export(make_pipeline(steps, model), frame[:1000])
        workload.whole_file(directory, trees).write_bytes(whole)
    scored = steps.transform(frame_of(payments.rows(SEED_ROWS, SCORING_SEED)))
    np.savez_compressed(workload.prepared_file(directory), rows=as_xgboost_sees(scored))


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the benchmark's pipelines.")
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    directory.mkdir(parents=True, exist_ok=True)
    for workload in PIPELINES:
        if workload.prepared_file(directory).exists():
            continue
        print(f"training the pipeline {workload.name}", flush=True)
        try:
            make(directory, workload)
        except ModuleNotFoundError as error:
            print(f"skipped the pipelines: {error.name} is not installed")
            return


if __name__ == "__main__":
    main()
