"""With `table`, deploy() checks the rows as they lie in the database."""

import pickle

import psycopg
import pytest

from support.policies import NUMBERS, create_table, forest, fresh, histogram, np, pd, training

# isort: split
import gpuforest

STORED = "SELECT count(*) FROM gpuforest_models"


@pytest.fixture(scope="module")
def model():
    return forest("Regressor").fit(training()[NUMBERS], training().cost)


@pytest.fixture
def sample(cpu_conn):
    create_table(cpu_conn, fresh())
    return fresh()[NUMBERS].sample(40, random_state=0)


def test_the_key_is_a_column_or_the_index(cpu_conn, model, sample):
    assert gpuforest.deploy(cpu_conn, "m", model, sample, table="policies", key="id") == 1
    assert gpuforest.deploy(cpu_conn, "m", model, sample.reset_index(), table="policies") == 2
    whole_rows = fresh().reset_index().iloc[:, ::-1]
    assert gpuforest.deploy(cpu_conn, "m", model, whole_rows, table="public.policies") == 3


def test_any_name_and_any_type_of_key(cpu_conn, model, sample):
    cpu_conn.execute("""
        CREATE VIEW "100% Policies" AS
        SELECT md5(id::text)::uuid AS "Key %s", id AS t, premium AS "Premium", mileage::numeric,
               driver_age, claims FROM policies""")
    keys = dict(cpu_conn.rows('SELECT t, "Key %s" FROM "100% Policies"'))
    sample["Key %s"] = [keys[row] for row in sample.index]
    assert gpuforest.deploy(cpu_conn, "m", model, sample, table="100% Policies", key="Key %s") == 1


def test_a_mismatch_names_the_column_and_both_values(cpu_conn, model, sample):
    row = int(np.argmax(sample.driver_age.where(sample.premium.notna())))
    key, age = int(sample.index[row]), int(sample.driver_age.iloc[row])
    change = "UPDATE policies SET driver_age = 45, premium = premium + 1e-9 WHERE id = %s"
    cpu_conn.execute(change, [key])
    message = f'1 of 40 .* of policies\n.*\n.*"driver_age" is {age} in the sample, and 45.0 in the'
    with pytest.raises(gpuforest.MismatchError, match=message) as caught:
        gpuforest.deploy(cpu_conn, "m", model, sample, table="policies")
    assert pickle.loads(pickle.dumps(caught.value)).columns == [(row, "driver_age", age, 45)]
    assert cpu_conn.value(STORED) == 0


def test_what_was_filled_in_before_training_is_caught(cpu_conn, model, sample):
    with pytest.raises(gpuforest.MismatchError, match=r"is 0.0 in the sample, and NULL in the"):
        gpuforest.deploy(cpu_conn, "m", model, sample.fillna(0), table="policies")


def test_a_real_that_training_read_as_a_decimal_is_caught(cpu_conn):
    rows = pd.DataFrame({"rate": [0.2, 0.4] * 10}).rename_axis("id")
    model = histogram("Regressor").fit(rows, rows.rate)
    threshold = (0.2 + 0.4) / 2
    cpu_conn.execute("CREATE TABLE rates AS SELECT 0 AS id, 0.3::real AS rate")
    assert 0.3 <= threshold < float(np.float32(0.3))
    with pytest.raises(gpuforest.MismatchError, match=r"0\.3 in .* 0\.3000000119.*\n.*float8"):
        gpuforest.deploy(cpu_conn, "m", model, rows[:1] * 0 + 0.3, table="rates", key="id")


def test_a_model_without_names_takes_those_of_the_sample(cpu_conn, sample):
    model = forest().fit(training()[NUMBERS].to_numpy(), training().lapsed)
    with pytest.warns(UserWarning, match="feature names"):
        gpuforest.deploy(cpu_conn, "m", model, sample, table="policies")
    assert cpu_conn.value("SELECT feature_names FROM gpuforest_models") == NUMBERS


@pytest.mark.parametrize(
    ("change", "arguments", "error", "message"),
    [
        ("", {"table": "absent"}, gpuforest.Error, 'no table or view "absent"'),
        ("", {"table": "policies", "key": "fuel"}, ValueError, "as a column, or as the name"),
        ("", {"key": "id"}, ValueError, "pass `table` too"),
        ("DELETE FROM policies", {"table": "policies"}, gpuforest.Error, 'no rows whose "id" is'),
        ("", {"table": "policies", "key": "claims"}, gpuforest.Error, "exactly one"),
        ("ALTER TABLE policies DROP claims", {"table": "policies"}, psycopg.Error, "claims"),
        ("CREATE VIEW v AS TABLE policies", {"table": "v"}, ValueError, "pass `key` too"),
    ],
)
def test_rows_that_cannot_be_found(cpu_conn, model, sample, change, arguments, error, message):
    cpu_conn.execute(change)
    with pytest.raises(error, match=message):
        gpuforest.deploy(cpu_conn, "m", model, sample, **arguments)
    assert cpu_conn.value(STORED) == 0
