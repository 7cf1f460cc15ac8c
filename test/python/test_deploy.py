"""What deploy() does to the database, and what it refuses."""

import pickle

import psycopg
import pytest
from psycopg.rows import dict_row

from support.database import Database

np = pytest.importorskip("numpy")
pytest.importorskip("sklearn")

from sklearn.ensemble import GradientBoostingRegressor  # noqa: E402
from sklearn.linear_model import LinearRegression  # noqa: E402
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # noqa: E402

import gpuforest  # noqa: E402

X = np.arange(40.0).reshape(20, 2)
VERSIONS = "SELECT version, active FROM gpuforest_models ORDER BY version"


def fitted(scale=1, x=X):
    return DecisionTreeRegressor().fit(x, scale * x[:, 0])


def test_it_commits_and_can_stage(db, conn):
    with psycopg.connect(db.dsn, row_factory=dict_row) as ordinary:
        assert gpuforest.deploy(ordinary, "it's", fitted(), X, comment="first") == 1
        assert gpuforest.deploy(ordinary, "it's", fitted(2), X, activate=False) == 2
        assert conn.rows(VERSIONS) == [(1, True), (2, False)]
    assert conn.value("SELECT gpuforest_predict('it''s', ARRAY[4, 5])") == 4
    assert conn.value("SELECT gpuforest_predict('it''s@2', ARRAY[4, 5])") == 8


def test_a_disagreement_is_rolled_back_with_its_rows(conn):
    class Adjusted(DecisionTreeRegressor):
        def predict(self, x):
            return super().predict(x) + 1e-6 * (x[:, 0] > 34)

    gpuforest.deploy(conn, "m", fitted(), X)
    with pytest.raises(gpuforest.MismatchError, match="2 of 20 sample rows\n  row 18") as caught:
        gpuforest.deploy(conn, "m", Adjusted().fit(X, X[:, 0]), X)
    assert caught.value.differences == [(18, [36 + 1e-6], [36]), (19, [38 + 1e-6], [38])]
    assert conn.rows(VERSIONS) == [(1, True)]


def test_a_disagreement_can_be_sent_to_another_process():
    error = gpuforest.MismatchError("m", 20, [gpuforest.Difference(3, [1.0], [2.0])])
    received = pickle.loads(pickle.dumps(error))
    assert str(received) == str(error)
    assert received.differences == [(3, [1], [2])]


def test_other_features_need_force(conn):
    gpuforest.deploy(conn, "m", fitted(), X)
    narrower = X[:, :1]
    with pytest.raises(psycopg.Error, match="force"):
        gpuforest.deploy(conn, "m", fitted(x=narrower), narrower)
    assert conn.rows(VERSIONS) == [(1, True)]
    assert gpuforest.deploy(conn, "m", fitted(x=narrower), narrower, force=True) == 2


@pytest.mark.parametrize(("sample", "reason"), [(X[:0], "is empty"), (X[0], "two-dimensional")])
def test_a_sample_needs_rows_and_columns(conn, sample, reason):
    with pytest.raises(ValueError, match=f"the sample .*{reason}"):
        gpuforest.deploy(conn, "m", fitted(), sample)


def test_an_open_transaction_is_refused(conn):
    with conn.transaction(), pytest.raises(gpuforest.Error, match="transaction open"):
        gpuforest.deploy(conn, "m", fitted(), X)
    assert conn.rows(VERSIONS) == []


def test_the_extension_is_found_in_any_schema():
    with Database.create(extension=False) as database:
        conn = database.connect()
        with pytest.raises(gpuforest.Error, match="CREATE EXTENSION"):
            gpuforest.deploy(conn, "m", fitted(), X)
        conn.execute('CREATE SCHEMA "100% ML"; CREATE EXTENSION gpuforest SCHEMA "100% ML"')
        assert gpuforest.deploy(conn, "m", fitted(), X, feature_names=["p", "q"]) == 1
        assert conn.value("""SELECT "100% ML".gpuforest_predict('m', '{"p": 6, "q": 7}')""") == 6


def test_a_large_file_travels_in_pieces(conn, monkeypatch):
    monkeypatch.setattr(gpuforest._deploy, "PIECE_BYTES", 100)
    model = fitted()
    for version in (1, 2):
        assert gpuforest.deploy(conn, "m", model, X) == version
    assert conn.value("SELECT gpuforest_export('m')") == gpuforest.export(model)


def test_it_leaves_no_prepared_statement_for_a_pooler_to_lose(conn):
    conn.prepare_threshold = 0
    assert gpuforest.deploy(conn, "m", fitted(), X) == 1
    assert conn.prepare_threshold == 0
    assert conn.execute("TABLE pg_prepared_statements", prepare=False).fetchall() == []


def test_exported_bytes_load(conn):
    conn.load("m", gpuforest.export(fitted()))
    assert conn.value("SELECT gpuforest_predict('m', ARRAY[10, 11])") == 10


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("model.json", "gpuforest_load"),
        (LinearRegression().fit(X, X[:, 0]), "LinearRegression is not a decision tree"),
        (DecisionTreeRegressor(), "not been fitted"),
        (DecisionTreeClassifier().fit(X, ["same"] * len(X)), "only one class"),
        (DecisionTreeClassifier().fit(X, X > 9), "several targets"),
        (GradientBoostingRegressor(init=LinearRegression()).fit(X, X[:, 0]), "not a constant"),
    ],
)
def test_what_cannot_be_exact_is_refused(model, reason):
    with pytest.raises(gpuforest.UnsupportedModelError, match=reason):
        gpuforest.export(model)
