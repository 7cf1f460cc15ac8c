"""Runs the ```sql blocks of the README and of docs/, each page in a database of its own.

A page finds the extension, the demo's model and table, and the model files below in the server's
data directory and in psql's.
"""

import re
import shutil
import textwrap

import pytest

from support import CHECKOUT
from support.cluster import Cluster
from support.corpus import FIXTURES
from support.database import Database

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("**/*.md"))]
SQL_BLOCK = re.compile(r"^ *```sql *\n(.*?)^ *```", re.MULTILINE | re.DOTALL)

FILES = {
    "fraud.json": CHECKOUT / "demo/fraud.json",
    "model.json": FIXTURES / "xgboost-binary/model.json",
    "model.ubj": FIXTURES / "xgboost-multiclass-ubj/model.ubj",
    "model.txt": FIXTURES / "lightgbm-regression/model.txt",
    "catboost.json": FIXTURES / "catboost-binary/model.json",
    "model.onnx": FIXTURES / "onnx-multiclass/model.onnx",
    "model.tl": FIXTURES / "treelite-boosted/model.tl",
}


@pytest.fixture(scope="module")
def cluster():
    """Pages may make roles and change settings, which must not reach other tests."""
    with Cluster() as cluster:
        for name, source in FILES.items():
            shutil.copyfile(source, cluster.data / name)
            (cluster.data / name).chmod(0o644)
        (cluster.data / "demo").symlink_to(CHECKOUT / "demo")
        yield cluster


def has_sql(page):
    return page.exists() and SQL_BLOCK.search(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(has_sql, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, cluster):
    text = page.read_text(encoding="utf-8")
    script = "\n".join(textwrap.dedent(block) for block in SQL_BLOCK.findall(text))
    script = script.replace(
        "CREATE EXTENSION gpuforest;", "CREATE EXTENSION IF NOT EXISTS gpuforest;"
    )
    with cluster.create_database() as db:
        db.psql("\\set rows 2000\n\\i demo/txns.sql", cwd=CHECKOUT)
        db.psql(script, cwd=cluster.data)
    with cluster.connect() as conn:
        for role in conn.column("SELECT oid::regrole::text FROM pg_roles WHERE oid >= 16384"):
            conn.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_the_demo_shows_the_plan_scores_device_and_rate(server):
    with Database.create(extension=False) as db:
        output = db.psql("\\set rows 5000\n\\i demo/demo.sql", cwd=CHECKOUT)
    assert "Custom Scan (GpuForest)" in output
    assert len(re.findall(r"^\d+\|[\d.]+\|0\.\d+\|\w+$", output, re.MULTILINE)) == 5
    assert re.search(r"^Device: \w.*\nRate: +[\d.]+ million rows a second", output, re.MULTILINE)
