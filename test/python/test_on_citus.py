"""deploy() on a Citus coordinator, checked against a distributed table."""

import pytest

from support.policies import NUMBERS, create_table, forest, fresh, np, training

# isort: split
import gpuforest


@pytest.fixture(scope="module")
def model(citus):
    with citus.connect() as conn:
        create_table(conn, fresh())
        conn.execute("SELECT create_distributed_table('policies', 'id')")
        conn.execute("CREATE VIEW all_policies AS TABLE policies")
        conn.execute("CREATE ROLE manager LOGIN")
        conn.execute("GRANT SELECT, INSERT ON gpuforest_models, policies, all_policies TO manager")
    return forest("Regressor").fit(training()[NUMBERS], training().cost)


@pytest.mark.parametrize("user", ["postgres", "manager"])
@pytest.mark.parametrize("table", ["policies", "all_policies"])
def test_a_deployed_model_scores_on_the_workers(citus, model, user, table):
    conn, rows = citus.connect(user=user), fresh()[NUMBERS]
    sample = rows.sample(40, random_state=0)
    version = gpuforest.deploy(conn, "m", model, sample, table=table, key="id")
    scores = conn.column("SELECT gpuforest_predict('m', p) FROM policies p ORDER BY id")
    np.testing.assert_allclose(scores, model.predict(rows.sort_index()), rtol=1e-12)

    with pytest.raises(gpuforest.MismatchError, match="NULL in the"):
        gpuforest.deploy(conn, "m", model, sample.fillna(0), table=table, key="id")
    assert citus.workers[0].connect().value("SELECT gpuforest_resolve('m')") == f"m@{version}"
