"""Times gpuforest's CPU engines beside other predictors, on one thread, and checks their answers.

    python bench/cpu_peers.py PROGRAM DIR [WORKLOAD...]

PROGRAM is built from bench/cpu_engines.c, and DIR holds what bench/workloads.py writes. Every
predictor starts from float32 rows in memory and ends with probabilities, which are compared with
the training library's. A peer that is not installed, or cannot compile a model in time, is listed
with the reason. Workloads other than the main four time gpuforest alone.

lleaves and TL2cgen take minutes to compile a model, so what they make is kept in DIR/peers.
lleaves 1.3 needs llvmlite 0.44 or older.
"""

import argparse
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workloads import N_FEATURES, WORKLOADS

TOLERANCE = 1e-5  # XGBoost and ONNX Runtime add in float32

Rows = NDArray[np.float32]
Predictor = Callable[[Rows], Any]

# The main workloads: each one's library, and the file that the library loads.
LIBRARIES = {
    "boosted": ("XGBoost", "boosted.ubj"),
    "leafwise": ("LightGBM", "leafwise.txt"),
    "forest100": ("scikit-learn", "forest100.pickle"),
    "forest500": ("scikit-learn", "forest500.pickle"),
}


class UnavailableError(Exception):
    """A peer cannot score this model."""


@dataclass
class Workload:
    """A trained model, and where the peers keep what they make of it."""

    name: str
    library: str
    path: Path
    cache: Path
    compile_limit: float

    @cached_property
    def model(self) -> Any:
        """The library's own object, set to use one thread."""
        if self.library == "XGBoost":
            import xgboost

            return xgboost.Booster({"nthread": 1}, model_file=self.path)
        if self.library == "LightGBM":
            import lightgbm

            return lightgbm.Booster(model_file=self.path)
        with self.path.open("rb") as file:
            return pickle.load(file).set_params(n_jobs=1)

    def compiled(self, suffix: str, make: Callable[["Workload", Path], None]) -> Path:
        """The file that make() writes: from the cache, or else from a process with a time limit."""
        target = self.cache / f"{self.name}.{suffix}"
        if target.exists() and target.stat().st_mtime >= self.path.stat().st_mtime:
            return target
        if self.compile_limit == 0:
            raise UnavailableError("not compiled")
        self.cache.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.cache) as scratch:
            partial = Path(scratch) / target.name

            def work() -> None:
                os.setpgrp()  # so that the compilers it starts can be stopped with it
                tempfile.tempdir = scratch
                make(self, partial)

            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            try:
                child.join(self.compile_limit)
            finally:
                late = child.is_alive()
                if late and child.pid:
                    os.killpg(child.pid, signal.SIGKILL)
                    child.join()
            if late:
                raise UnavailableError(f"not compiled within {self.compile_limit:.0f} s")
            if child.exitcode != 0:
                raise UnavailableError("failed to convert the model")
            return partial.replace(target)


def training_library(workload: Workload) -> Predictor:
    """The quickest way that each library offers."""
    model = workload.model
    if workload.library == "XGBoost":
        return lambda rows: model.inplace_predict(rows)
    if workload.library == "LightGBM":
        return lambda rows: model.predict(rows, num_threads=1)
    return lambda rows: model.predict_proba(rows)


def lleaves_peer(workload: Workload) -> Predictor:
    """LightGBM models, compiled for this processor by LLVM."""
    if workload.library != "LightGBM":
        raise UnavailableError("loads only LightGBM models")
    import lleaves  # type: ignore[import-not-found, import-untyped, unused-ignore]

    def make(workload: Workload, target: Path) -> None:
        # Inlining 500 large trees into one function makes LLVM far slower.
        lleaves.Model(model_file=str(workload.path)).compile(cache=str(target), finline=False)

    model = lleaves.Model(model_file=str(workload.path))
    model.compile(cache=str(workload.compiled("lleaves.o", make)))
    return lambda rows: model.predict(rows, n_jobs=1)


def tl2cgen_peer(workload: Workload) -> Predictor:
    """Any of the models, turned into C and compiled by clang."""
    import tl2cgen  # type: ignore[import-not-found, import-untyped, unused-ignore]
    import treelite

    def make(workload: Workload, target: Path) -> None:
        convert = {
            "XGBoost": treelite.frontend.from_xgboost,
            "LightGBM": treelite.frontend.from_lightgbm,
            "scikit-learn": treelite.sklearn.import_model,
        }[workload.library]
        model = convert(workload.model)
        # A file for each tree: compilers are far slower on one function of several large trees.
        tl2cgen.export_lib(model, "clang", target, {"parallel_comp": model.num_tree, "quantize": 1})

    predictor = tl2cgen.Predictor(workload.compiled("tl2cgen.so", make), nthread=1)
    dtype = predictor.threshold_type
    return lambda rows: predictor.predict(tl2cgen.DMatrix(np.asarray(rows, dtype), dtype=dtype))


def forest_as_onnx(forest: Any) -> Any:
    """A scikit-learn forest's second class. skl2onnx lags behind scikit-learn's releases."""
    from onnx import TensorProto, helper

    trees = [estimator.tree_ for estimator in forest.estimators_]

    def joined(of_tree: Callable[[Any], Any]) -> Any:
        return np.concatenate([of_tree(tree) for tree in trees])

    tree_ids = np.repeat(np.arange(len(trees)), [tree.node_count for tree in trees])
    node_ids = joined(lambda tree: np.arange(tree.node_count))
    leaves = joined(lambda tree: tree.children_left < 0)
    exact = joined(lambda tree: tree.threshold)
    nearest = exact.astype(np.float32)
    thresholds = np.where(nearest > exact, np.nextafter(nearest, -np.inf), nearest)
    attributes: dict[str, Any] = {
        "n_targets": 1,
        "aggregate_function": "AVERAGE",
        "nodes_treeids": tree_ids.tolist(),
        "nodes_nodeids": node_ids.tolist(),
        "nodes_modes": np.where(leaves, "LEAF", "BRANCH_LEQ").tolist(),
        "nodes_featureids": joined(lambda tree: tree.feature.clip(0)).tolist(),
        "nodes_values": thresholds.tolist(),
        "nodes_truenodeids": joined(lambda tree: tree.children_left.clip(0)).tolist(),
        "nodes_falsenodeids": joined(lambda tree: tree.children_right.clip(0)).tolist(),
        "target_treeids": tree_ids[leaves].tolist(),
        "target_nodeids": node_ids[leaves].tolist(),
        "target_ids": [0] * leaves.sum(),
        "target_weights": joined(lambda tree: tree.value[:, 0, 1])[leaves].tolist(),
    }
    domain = "ai.onnx.ml"
    graph = helper.make_graph(
        [helper.make_node("TreeEnsembleRegressor", ["rows"], ["p"], domain=domain, **attributes)],
        "forest",
        [helper.make_tensor_value_info("rows", TensorProto.FLOAT, [None, N_FEATURES])],
        [helper.make_tensor_value_info("p", TensorProto.FLOAT, [None, 1])],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid(domain, 3)])


def onnx_runtime_peer(workload: Workload) -> Predictor:
    """Any of the models, as an ONNX tree ensemble."""
    import onnxmltools
    import onnxruntime

    def make(workload: Workload, target: Path) -> None:
        model, shape = workload.model, [None, N_FEATURES]
        inputs = [("rows", onnxmltools.convert.common.data_types.FloatTensorType(shape))]
        if workload.library == "XGBoost":
            graph = onnxmltools.convert_xgboost(model, initial_types=inputs)
        elif workload.library == "LightGBM":
            graph = onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False)
        else:
            graph = forest_as_onnx(model)
        target.write_bytes(graph.SerializeToString())

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(workload.compiled("onnx", make), options)
    source, probabilities = session.get_inputs()[0].name, session.get_outputs()[-1].name
    return lambda rows: session.run([probabilities], {source: rows})[0]


PEERS = {"lleaves": lleaves_peer, "TL2cgen": tl2cgen_peer, "ONNX Runtime": onnx_runtime_peer}


@dataclass
class Result:
    """How fast a predictor was, and the probability of the second class that it gave each row."""

    name: str
    rows_a_second: float
    answers: NDArray[np.float64]


def measure(name: str, predict: Predictor, rows: Rows) -> Result:
    """The best of several passes, in CPU time."""
    best = float("inf")
    for _ in range(5):
        start = time.process_time()
        answers = predict(rows)
        best = min(best, time.process_time() - start)
    last_column = np.asarray(answers, np.float64).reshape(len(rows), -1)[:, -1]
    return Result(name, len(rows) / best, last_column)


def measure_engines(program: Path, model: Path, rows: Rows) -> Iterator[Result]:
    """Runs the program and shows its table. It checks that all the engines give the same bits."""
    with tempfile.TemporaryDirectory() as scratch:
        rows_file, answers_file = Path(scratch) / "rows", Path(scratch) / "answers"
        rows.tofile(rows_file)
        command: list[str | Path] = [
            program,
            f"-n{len(rows)}",
            "-o",
            answers_file,
            model,
            rows_file,
        ]
        table = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        answers = np.fromfile(answers_file).reshape(len(rows), -1)[:, -1]
    print(table, end="")
    for engine, rate, *_ in (line.split() for line in table.splitlines()[2:]):
        if engine != "reference":
            yield Result(f"gpuforest {engine}", float(rate), answers)


def report(result: Result, baseline: Result) -> bool:
    """Prints a line of the table, and says whether the answers were right."""
    errors = np.abs(result.answers - baseline.answers)
    wrong = np.count_nonzero(~(errors <= TOLERANCE))
    print(
        f"{result.name:<20}{result.rows_a_second:>12,.0f}"
        f"{result.rows_a_second / baseline.rows_a_second:>9.1f}{errors.max():>16.1e}"
        + (f"  ({wrong} rows differ)" if wrong else "")
    )
    return not wrong


def compare(workload: Workload, program: Path, model: Path, rows: Rows) -> bool:
    """Prints one workload's table, and says whether gpuforest's answers were right."""
    engines = list(measure_engines(program, model, rows))
    baseline = measure(workload.library, training_library(workload), rows)
    print(f"\n{'predictor':<20}{'rows/s':>12}{'speed-up':>9}{'largest error':>16}")
    report(baseline, baseline)
    for name, load in PEERS.items():
        try:
            report(measure(name, load(workload), rows), baseline)
        except (ImportError, UnavailableError) as reason:
            print(f"{name:<20}skipped: {reason}")
    verdicts = [report(result, baseline) for result in engines]
    return bool(verdicts) and all(verdicts)


def main() -> int:
    """Compares the named workloads, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("program", type=Path)
    parser.add_argument("directory", type=Path)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rows", type=int, default=16384)
    parser.add_argument("--compile-limit", type=float, default=600, help="seconds for each model")
    arguments = parser.parse_args()

    directory = arguments.directory
    right = True
    for name in arguments.workloads:
        model = directory / WORKLOADS[name].file
        rows_file = next(directory.glob(f"{name}.f[36][24]"), directory / "rows.f32")
        library, file = LIBRARIES.get(name, ("", ""))
        print(f"\n{name}", flush=True)
        if not model.exists():
            print(f"skipped: there is no {model}")
        elif WORKLOADS[name].needs_sql:
            print("skipped: it is timed only in SQL, by `make bench-sql`")
        elif library and (directory / file).exists():
            rows = np.fromfile(rows_file, np.float32, arguments.rows * N_FEATURES)
            cache = directory / "peers"
            workload = Workload(name, library, directory / file, cache, arguments.compile_limit)
            right &= compare(workload, arguments.program, model, rows.reshape(-1, N_FEATURES))
        else:
            subprocess.run([arguments.program, f"-n{arguments.rows}", model, rows_file], check=True)
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
