"""Times nvForest and XGBoost on the GPU, as released and from Python, beside gpuforest's kernels.

    python bench/gpu_peers.py KERNELS CONTRIBUTIONS DIR

The programs are built from bench/kernels.cpp and bench/contributions.c, and DIR holds what
bench/workloads.py writes. The peers need CuPy. One that is not installed is listed with the reason.

Scores start from float32 rows on the GPU and stay there. gpuforest's launches are timed with
events, and a peer's calls by the clock, so its figures include Python's overhead and the link
function. Contributions end in the host's memory, and gpuforest's rows start there too.
"""

import argparse
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cpu_peers import LIBRARIES, UnavailableError
from workloads import N_FEATURES, WORKLOADS

BATCHES = (4_194_304, 16_384)  # as in kernels.cpp
CHECKED_ROWS = 2048
EXPLAINED_ROWS = 16_384
REPEATS = 5
LAYOUTS = ("depth_first", "breadth_first", "layered")
CHUNK_SIZES = (4, 8, 16, 32)
CONTRIBUTION_TOLERANCE = 1e-4

Rows = NDArray[np.float32]
Predictor = Callable[[Any], Any]


@dataclass
class Peer:
    """A library that has loaded one model."""

    version: str
    on_gpu: dict[str, Predictor]  # one for each choice of settings
    on_cpu: Predictor


def nvforest_peer(directory: Path, name: str) -> Peer:
    import nvforest
    import treelite

    library, file = LIBRARIES[name]
    if library == "XGBoost":
        model = treelite.frontend.load_xgboost_model(directory / file)
    elif library == "LightGBM":
        model = treelite.frontend.load_lightgbm_model(directory / file)
    else:
        model = treelite.sklearn.import_model(pickle.loads((directory / file).read_bytes()))
    load = partial(nvforest.load_from_treelite_model, model, device="gpu", precision="single")
    forests = {layout: load(layout=layout) for layout in LAYOUTS}
    on_gpu: dict[str, Predictor] = {
        f"{layout}/{size}": partial(forest.predict_proba, chunk_size=size)
        for layout, forest in forests.items()
        for size in CHUNK_SIZES
    }
    return Peer(nvforest.__version__, on_gpu, partial(treelite.gtil.predict, model))


def xgboost_on(device: str, model: Path) -> Any:
    import xgboost

    if not xgboost.build_info()["USE_CUDA"]:
        raise UnavailableError("this XGBoost was built without CUDA")
    booster = xgboost.Booster(model_file=model)
    booster.set_param({"device": device})
    return booster


def xgboost_peer(directory: Path, name: str) -> Peer:
    library, file = LIBRARIES[name]
    if library != "XGBoost":
        raise UnavailableError("loads only its own models")
    import xgboost

    on_gpu, on_cpu = (xgboost_on(device, directory / file) for device in ("cuda", "cpu"))
    return Peer(xgboost.__version__, {"in place": on_gpu.inplace_predict}, on_cpu.inplace_predict)


PEERS = {"nvForest": nvforest_peer, "XGBoost": xgboost_peer}


def seconds(action: Callable[[], object]) -> float:
    """Until the GPU has finished."""
    import cupy

    cupy.cuda.runtime.deviceSynchronize()
    start = time.perf_counter()
    action()
    cupy.cuda.runtime.deviceSynchronize()
    return time.perf_counter() - start


def best_rate(peer: Peer, rows: Any) -> tuple[float, str]:
    """Millions of rows a second with the settings that were quickest in a trial, and those."""
    for predict in peer.on_gpu.values():
        predict(rows[:CHECKED_ROWS])
    runs = {settings: partial(predict, rows) for settings, predict in peer.on_gpu.items()}
    best = min(runs, key=lambda settings: min(seconds(runs[settings]) for _ in range(2)))
    return len(rows) / statistics.median(seconds(runs[best]) for _ in range(REPEATS)) / 1e6, best


def largest_error(peer: Peer, rows: Any) -> float:
    """In the probability of the last class, against the CPU."""
    import cupy

    def last_class(answers: Any) -> Any:
        return cupy.asnumpy(answers).reshape(len(rows), -1)[:, -1]

    expected = last_class(peer.on_cpu(cupy.asnumpy(rows)))
    return max(float(np.abs(last_class(p(rows)) - expected).max()) for p in peer.on_gpu.values())


def table_of(*command: Path) -> list[list[str]]:
    """The words of each line that a program prints."""
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed: {done.stderr}")
    return [line.split() for line in done.stdout.splitlines() if line]


def our_rates(kernels: Path, directory: Path, name: str) -> list[float]:
    """The program times every model that it finds, so it gets a folder with only this one."""
    model = WORKLOADS[name].file
    with tempfile.TemporaryDirectory() as scratch:
        for file in (model, "rows.f32"):
            Path(scratch, file).symlink_to(directory.resolve() / file)
        words = next(words for words in table_of(kernels, Path(scratch)) if words[0] == model)
    return [float(rate) for rate in words[5:7]]


def beside(peer: Peer, ours: list[float], rows: Any) -> str:
    """The peer's columns of the table."""
    rates, settings = zip(*(best_rate(peer, rows[:count]) for count in BATCHES), strict=True)
    columns = [f"{rate:>10.1f} ({our / rate:5.1f}x)" for our, rate in zip(ours, rates, strict=True)]
    error = largest_error(peer, rows[:CHECKED_ROWS])
    return f"{''.join(columns)}{error:>9.0e}  {', '.join(settings)}"


def compare_scores(kernels: Path, directory: Path, name: str, rows: Any) -> bool:
    """Says whether every peer that is installed ran."""
    ours = our_rates(kernels, directory, name)
    print(f"{name:<11}{'gpuforest':<18}" + "".join(f"{rate:>10.0f}{'':9}" for rate in ours))
    all_ran = True
    for library, load in PEERS.items():
        try:
            peer = load(directory, name)
            print(f"{'':<11}{f'{library} {peer.version}':<18}{beside(peer, ours, rows)}")
        except (ImportError, UnavailableError) as reason:
            print(f"{'':<11}{library:<18}skipped: {reason}")
        except Exception:
            traceback.print_exc()
            all_ran = False
    return all_ran


def compare_contributions(program: Path, model: Path, rows: Rows) -> bool:
    """Each takes the best of three runs. Says whether the answers agree."""
    import cupy

    with tempfile.TemporaryDirectory() as scratch:
        rows_file, answers_file = Path(scratch, "rows"), Path(scratch, "answers")
        rows.tofile(rows_file)
        table = table_of(program, model, rows_file, answers_file)
        answers = np.fromfile(answers_file).reshape(-1, N_FEATURES + 1)
    ours = next(float(words[3]) for words in table if words[:2] == ["GPU", str(len(rows))])
    print(f"{'gpuforest':<18}{ours:>12,.0f}")
    try:
        import xgboost

        booster = xgboost_on("cuda", model)
    except (ImportError, UnavailableError) as reason:
        print(f"{'XGBoost':<18}skipped: {reason}")
        return True
    explain = partial(booster.predict, xgboost.DMatrix(cupy.asarray(rows)), pred_contribs=True)
    expected = explain()[: len(answers)]
    rate = len(rows) / min(seconds(explain) for _ in range(3))
    error = np.max(np.abs(answers - expected) / np.maximum(1, np.abs(expected)))
    title = f"XGBoost {xgboost.__version__}"
    print(f"{title:<18}{rate:>12,.0f} ({ours / rate:.1f}x), largest difference {error:.1e}")
    return bool(error <= CONTRIBUTION_TOLERANCE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kernels", type=Path)
    parser.add_argument("contributions", type=Path)
    parser.add_argument("directory", type=Path)
    given = parser.parse_args()
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except (ImportError, RuntimeError) as reason:
        print(f"Skipping the peers on the GPU, which need one and CuPy: {reason}")
        return 0

    rows = np.fromfile(given.directory / "rows.f32", np.float32).reshape(-1, N_FEATURES)
    on_gpu = cupy.asarray(np.resize(rows, (max(BATCHES), N_FEATURES)))
    print("Million rows a second, and in brackets how many times as fast gpuforest is")
    sizes = "".join(f"{count:>10,}{' rows':<9}" for count in BATCHES)
    print(f"{'':<29}{sizes}{'error':>9}  best settings")
    passed = True
    for name in LIBRARIES:
        if (given.directory / WORKLOADS[name].file).exists():
            passed &= compare_scores(given.kernels, given.directory, name, on_gpu)
        else:
            print(f"{name:<11}skipped: it is not in {given.directory}")

    boosted = given.directory / WORKLOADS["boosted"].file
    if boosted.exists():
        print(f"\nRows a second for the contributions of boosted, {EXPLAINED_ROWS:,} at a time")
        passed &= compare_contributions(given.contributions, boosted, rows[:EXPLAINED_ROWS])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
