"""Times TreeSHAP on one CPU thread and on the GPU, beside XGBoost, and checks the answers.

    python bench/contributions.py PROGRAM DIR

PROGRAM is built from contributions.c, and DIR holds the `boosted` workload. PROGRAM checks that
its engines give the same bits. If XGBoost is installed, those are then compared with its values.
"""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

N_FEATURES = 32
N_ROWS = 16_384
TOLERANCE = 1e-4


def time_gpuforest(program: Path, model: Path, rows: NDArray[np.float32]) -> NDArray[np.float64]:
    """Returns the contributions of the first rows."""
    with tempfile.TemporaryDirectory() as scratch:
        rows_file, answers_file = Path(scratch, "rows"), Path(scratch, "answers")
        rows.tofile(rows_file)
        subprocess.run([program, model, rows_file, answers_file], check=True)
        return np.fromfile(answers_file, np.float64).reshape(-1, N_FEATURES + 1)


def time_xgboost(model: Path, rows: NDArray[np.float32]) -> NDArray[np.float64]:
    """Like the program, takes the best CPU time of three runs."""
    import xgboost

    booster = xgboost.Booster({"nthread": 1}, model_file=model)
    matrix = xgboost.DMatrix(rows, nthread=1)
    times = []
    for _ in range(3):
        start = time.thread_time()
        contributions = booster.predict(matrix, pred_contribs=True)
        times.append(time.thread_time() - start)
    name = f"XGBoost {xgboost.__version__}, one thread"
    print(f"{name:<28}{len(rows):>8} rows{len(rows) / min(times):>12.0f} rows/s")
    return np.asarray(contributions, np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path)
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    model = arguments.directory / "boosted.ubj"
    values = np.fromfile(arguments.directory / "rows.f32", np.float32, N_ROWS * N_FEATURES)
    rows = values.reshape(-1, N_FEATURES)

    print("Contributions of boosted, by engine and batch size", flush=True)
    answers = time_gpuforest(arguments.program, model, rows)
    if importlib.util.find_spec("xgboost") is None:
        print("Skipped XGBoost, which is not installed.")
        return
    expected = time_xgboost(model, rows[: len(answers)])
    error = np.max(np.abs(answers - expected) / np.maximum(1, np.abs(expected)))
    print(f"Largest difference from XGBoost: {error:.1e}")
    if not error <= TOLERANCE:
        sys.exit("The contributions differ from XGBoost's.")


if __name__ == "__main__":
    main()
