"""ONNX graphs that prepare their features score raw columns as ONNX Runtime does."""

import numpy as np
import pytest

from support.database import raises

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
pd = pytest.importorskip("pandas")
skl2onnx = pytest.importorskip("skl2onnx")

from onnx import TensorProto, helper, numpy_helper  # noqa: E402
from sklearn import preprocessing as pre  # noqa: E402
from sklearn.compose import make_column_transformer  # noqa: E402
from sklearn.decomposition import PCA  # noqa: E402
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor  # noqa: E402
from sklearn.impute import SimpleImputer  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402

SQL_TYPES = {"float32": "real", "float64": "float8", "int64": "bigint"}


def runtime(model):
    """Gives the last output for a frame: predictions, or the last class's probabilities."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [given.name for given in session.get_inputs()]
    return lambda frame: session.run(None, {n: frame[n].to_numpy()[:, None] for n in names})[-1][
        :, -1
    ]


def store(conn, frame):
    columns = ", ".join(f"{name} {SQL_TYPES.get(str(frame[name].dtype), 'text')}" for name in frame)
    conn.execute(f"CREATE TABLE t (id int, {columns})")
    with conn.cursor().copy("COPY t FROM STDIN") as copy:
        for number, row in enumerate(frame.astype(object).itertuples(index=False)):
            copy.write_row([number, *(None if pd.isna(value) else value for value in row)])


def scores(conn, model, **options):
    conn.load("m", model.SerializeToString(), **options)
    return np.array(conn.column("SELECT gpuforest_predict('m', t) FROM t ORDER BY id"))


def beside_thresholds(model, frame):
    """For each column of reals, pairs of rows that differ by one bit there and in their scores."""
    found, run = [], runtime(model)
    for name in frame.select_dtypes("floating"):
        low = frame.dropna(subset=name).reset_index(drop=True)
        high = low.assign(**{name: low[name].to_numpy()[::-1]})
        first = run(low)
        for _ in range(8 * low[name].dtype.itemsize):
            middle = low.assign(**{name: low[name] / 2 + high[name] / 2})
            same = run(middle) == first
            low[name] = middle[name].where(same, low[name])
            high[name] = high[name].where(same, middle[name])
        found += [low, high]
    return found


def assert_agree(conn, model, frame):
    """ONNX Runtime adds the leaves up in float32."""
    expected = runtime(model)(frame)
    assert len(set(expected)) > 1
    store(conn, frame)
    np.testing.assert_allclose(scores(conn, model), expected, rtol=0, atol=1e-5)


@pytest.fixture(scope="module")
def loans():
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "income": random.lognormal(10, 1, 300).astype("f"),
            "ratio": np.where(random.random(300) < 0.2, np.nan, random.random(300)).astype("f"),
            "balance": random.normal(1e6, 1e3, 300),
            "term": random.choice([12, 36, 60, -1], 300),
            "home": random.choice(["own", "rent", "café", ""], 300),
            "state": random.choice(["CA", "NY", "TX", "WA", np.nan], 300),
        }
    )
    frame["state"] = frame["state"].replace("nan", np.nan)
    risk = np.log(frame.income) + 3 * frame.ratio.fillna(2) + frame.balance / 1e3 + frame.term % 5
    risk += frame.home.str.len() / 2 + frame.state.isin(["NY"]) - 2 * frame.state.isna()
    return frame.astype({"home": object, "state": object}), (risk - risk.median()).to_numpy()


def ignoring(**options):
    return pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False, **options)


def ordinal():
    return pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)


PREPARATIONS = {
    "usual": [
        (make_pipeline(SimpleImputer(), pre.StandardScaler()), ["income", "ratio"]),
        (
            make_pipeline(SimpleImputer(missing_values="", strategy="most_frequent"), ignoring()),
            ["home"],
        ),
        (ignoring(), ["state"]),
        (ignoring(drop="first"), ["term"]),
    ],
    "scalers": [
        (pre.MinMaxScaler(clip=True), ["income"]),
        (make_pipeline(SimpleImputer(), pre.MaxAbsScaler(), pre.RobustScaler()), ["ratio"]),
        (pre.StandardScaler(), ["term"]),
    ],
    "float64": [(pre.StandardScaler(), ["balance"]), (ignoring(), ["home"])],
    "encoders": [
        (ordinal(), ["home"]),
        (make_pipeline(ordinal(), ignoring()), ["term"]),
        (pre.TargetEncoder(), ["home"]),
        ("passthrough", ["income"]),
    ],
}


def convert(loans, transformers, trees):
    frame, risk = loans
    frame = frame[sorted({name for _, names in transformers for name in names})]
    classifies = hasattr(trees, "predict_proba")
    pipeline = make_pipeline(make_column_transformer(*transformers), trees)
    pipeline.fit(frame, risk > 0 if classifies else risk)
    options = {"zipmap": False} if classifies else None
    model = skl2onnx.to_onnx(pipeline, frame[:1], options=options)
    # For float64 input skl2onnx declares a float64 output, which ONNX Runtime refuses.
    model.graph.output[-1].type.tensor_type.elem_type = TensorProto.FLOAT
    return model, frame


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PREPARATIONS)
def test_a_pipeline_agrees_on_unseen_categories_and_beside_thresholds(device_conn, loans, name):
    if name == "usual":
        trees = GradientBoostingClassifier(n_estimators=10, max_depth=4, random_state=0)
    else:
        trees = RandomForestRegressor(5, max_depth=6, random_state=0)
    model, frame = convert(loans, PREPARATIONS[name], trees)
    unseen = {"home": "boat", "state": "ZZ", "term": 48}
    rows = [frame, *beside_thresholds(model, frame[:40])]
    rows += [frame[:20].assign(**{key: value}) for key, value in unseen.items() if key in frame]
    assert_agree(device_conn, model, pd.concat(rows))
    assert set(device_conn.column("SELECT feature FROM gpuforest_importance('m')")) == set(frame)


def test_columns_are_found_by_name_and_null_text_is_imputed(cpu_conn, loans):
    model, frame = convert(
        loans, PREPARATIONS["usual"][:2], RandomForestRegressor(3, random_state=0)
    )
    cpu_conn.load("m", model.SerializeToString())
    row = frame[:1].assign(home="", income=np.float32(20000), ratio=np.float32(0.5))
    given = """'{"ratio": 0.5, "home": null, "income": 20000}'::jsonb"""
    score = cpu_conn.value(f"SELECT gpuforest_predict('m', {given})")
    assert score == pytest.approx(runtime(model)(row)[0], abs=1e-5)
    assert not any("missing value" in notice for notice in cpu_conn.notices)


@pytest.mark.parametrize(
    ("column", "value"), [("home", "'boat'"), ("term", "48"), ("term", "NULL")]
)
def test_an_unknown_category_is_an_error_where_it_is_one_in_onnx_runtime(
    cpu_conn, loans, column, value
):
    strict = [(pre.OneHotEncoder(), ["home", "term"][i : i + 1]) for i in (0, 1)]
    model, frame = convert(
        loans, [*strict, (pre.StandardScaler(), ["term"])], RandomForestRegressor(3, random_state=0)
    )
    assert_agree(cpu_conn, model, frame)
    cpu_conn.execute(f"UPDATE t SET {column} = {value} WHERE id = 7")
    with raises("22004" if value == "NULL" else "22023", match=column):
        cpu_conn.execute("SELECT gpuforest_predict('m', t) FROM t")


@pytest.mark.parametrize(
    ("step", "operator"), [(PCA(1), "MatMul"), (pre.Normalizer(), "Normalizer")]
)
def test_a_step_that_mixes_columns_is_refused_by_name(cpu_conn, loans, step, operator):
    mixing = [(make_pipeline(SimpleImputer(), step), ["income", "ratio"])]
    model, _ = convert(loans, mixing, RandomForestRegressor(1))
    with raises("0A000", match=operator):
        cpu_conn.load("m", model.SerializeToString())


class RandomGraph:
    """A chain of operators on one float input, and then stumps of every comparison."""

    NUMBERS = (-2.0, -1.0, -0.3, 0.0, 0.1, 0.5, 1.0, 2.0, 3.0)

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.last = [], [], "x"
        for _ in range(self.random.integers(1, 5)):
            self.add_operator()
        self.add_stumps()

    def number(self):
        return float(self.random.choice(self.NUMBERS))

    def constant(self, value):
        self.constants.append(numpy_helper.from_array(np.float32(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def add(self, operator, inputs=None, **attributes):
        domain = "" if onnx.defs.has(operator) else "ai.onnx.ml"
        inputs, self.last = inputs or [self.last], f"t{len(self.nodes)}"
        self.nodes.append(
            helper.make_node(operator, inputs, [self.last], None, None, domain, **attributes)
        )

    def add_operator(self):
        kind = self.random.choice(
            ["Scaler", "Imputer", "LabelEncoder", "Cast", "Clip", "Sub", "Div"]
        )
        special = float(self.random.choice([np.nan, self.number()]))
        if kind == "Scaler":
            self.add(kind, offset=[self.number()], scale=[self.number()])
        elif kind == "Imputer":
            self.add(kind, imputed_value_floats=[self.number()], replaced_value_float=special)
        elif kind == "LabelEncoder":
            values = [self.number(), self.number()]
            self.add(kind, keys_floats=[special, 1.5], values_floats=values, default_float=0.25)
        elif kind == "Cast":
            # What a cast makes of NaN, or of a large number, depends on the processor.
            self.add("Imputer", imputed_value_floats=[1.5], replaced_value_float=np.nan)
            self.add("Clip", [self.last, self.constant(-99), self.constant(99)])
            self.add(kind, to=TensorProto.INT64)
            self.add(kind, to=TensorProto.FLOAT)
        elif kind == "Clip":
            self.add(kind, [self.last, self.constant(-1), self.constant(abs(self.number()))])
        elif kind == "Sub":
            self.add(
                kind, [self.last, self.constant(self.number())][:: self.random.choice([1, -1])]
            )
        else:
            self.add(kind, [self.last, self.constant(self.number() or 7)])

    def add_stumps(self):
        """Each gives a bit of the score."""
        modes = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"] * 3
        trees = range(len(modes))
        self.add(
            "TreeEnsembleRegressor",
            n_targets=1,
            nodes_treeids=[tree for tree in trees for _ in range(3)],
            nodes_nodeids=[0, 1, 2] * len(modes),
            nodes_featureids=[0, 0, 0] * len(modes),
            nodes_modes=[name for mode in modes for name in (f"BRANCH_{mode}", "LEAF", "LEAF")],
            nodes_values=[value for _ in trees for value in (self.number(), 0.0, 0.0)],
            nodes_missing_value_tracks_true=self.random.integers(0, 2, 3 * len(modes)).tolist(),
            nodes_truenodeids=[1, 0, 0] * len(modes),
            nodes_falsenodeids=[2, 0, 0] * len(modes),
            target_treeids=[tree for tree in trees for _ in range(2)],
            target_nodeids=[1, 2] * len(modes),
            target_ids=[0, 0] * len(modes),
            target_weights=[weight for tree in trees for weight in (0.0, 2.0**tree)],
        )

    def model(self, ml_version):
        ends = [
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1])]
            for name in ("x", self.last)
        ]
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", ml_version)]
        graph = helper.make_graph(self.nodes, "random", *ends, self.constants)
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def test_random_chains_of_operators_give_the_same_leaves(cpu_conn):
    round_numbers = np.float32([*np.arange(-100, 101) / 10, 1e-45, 3e38, -3e38, np.inf, -np.inf])
    beside = [np.nextafter(round_numbers, np.float32(way)) for way in (-np.inf, np.inf)]
    frame = pd.DataFrame({"x": np.concatenate([round_numbers, *beside, np.float32([np.nan])])})
    store(cpu_conn, frame)
    for seed in range(150):
        model = RandomGraph(seed).model(ml_version=3 + seed % 2)
        actual = scores(cpu_conn, model, feature_names=["x"])
        np.testing.assert_array_equal(actual, runtime(model)(frame), f"seed {seed}")
