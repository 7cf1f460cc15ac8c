"""Runs the ```sql blocks of the README and of docs/, each page in a database of its own, and
checks the results that the page states.

A page finds the extension, the demo's model and table, and the model files below in the server's
data directory and in psql's.
"""

import re
import shutil

import pytest

from support import CHECKOUT
from support.cluster import Cluster
from support.corpus import FIXTURES
from support.database import Database
from support.examples import BLOCK, check_examples

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("**/*.md"))]

FILES = {
    "fraud.json": CHECKOUT / "demo/fraud.json",
    "model.json": FIXTURES / "xgboost-binary/model.json",
    "claims.json": FIXTURES / "xgboost-exposure/model.json",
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
    return page.exists() and BLOCK.search(page.read_text(encoding="utf-8"))


@pytest.mark.parametrize("page", list(filter(has_sql, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, cluster):
    text = page.read_text(encoding="utf-8").replace(
        "CREATE EXTENSION gpuforest;", "CREATE EXTENSION IF NOT EXISTS gpuforest;"
    )
    try:
        with cluster.create_database() as db:
            db.psql("\\set rows 2000\n\\i demo/txns.sql", cwd=CHECKOUT)
            check_examples(text, db.dsn, cwd=cluster.data)
    finally:
        with cluster.connect() as conn:
            for role in conn.column("SELECT oid::regrole::text FROM pg_roles WHERE oid >= 16384"):
                conn.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


@pytest.mark.parametrize("page", list(filter(has_sql, PAGES)), ids=lambda page: page.name)
def test_no_result_is_stated_in_a_plain_comment(page):
    """A comment of one word after a statement is a result that lacks its `=>`."""
    for sql, _ in BLOCK.findall(page.read_text(encoding="utf-8")):
        assert not re.findall(r"^.*; +-- \S+$", sql, re.MULTILINE)


@pytest.mark.parametrize(
    ("sql", "text", "right", "wrong"),
    [
        ("SELECT 25; SELECT 2;  -- => {}\nSELECT 25;", None, "2", "25"),
        ("SELECT 25;  -- => {}", None, "25", "2"),
        ("SELECT 1 / 3.0;  -- => {}...", None, "0.333", "0.334"),
        ("VALUES (1, 'a'), (2, 'b');\n-- => 1 | a\n-- => {}", None, "2 | b", ""),
        ("SELECT 1; SELECT 2 AS n, 3 AS m;", " {} | m\n---+---\n 2 | 3\n(1 row)", "n", "k"),
        ("SELECT generate_series(1, 9);", "1\n{}\n...", "2", "3"),
        ("SELECT 1 / {};", "ERROR:  division by zero", "0", "1"),
        ("SELECT {}; SELECT 1 / 0;", "ERROR:  division by zero", "1", "absent"),
        ("SELECT 1 / {};", None, "1", "0"),
        ("COMMIT;", "WARNING:  there is {} transaction in progress", "no", "a"),
    ],
)
def test_a_wrong_example_is_noticed(device_db, sql, text, right, wrong):
    page = f"```sql\n{sql}\n```\n" + (f"\n```text\n{text}\n```\n" if text else "")
    check_examples(page.format(right), device_db.dsn)
    with pytest.raises(AssertionError):
        check_examples(page.format(wrong), device_db.dsn)


def test_the_demo_shows_the_plan_scores_device_and_rate(server):
    with Database.create(extension=False) as db:
        output = db.psql("\\set rows 5000\n\\i demo/demo.sql", cwd=CHECKOUT)
    assert "Custom Scan (GpuForest)" in output
    assert len(re.findall(r"^\d+\|[\d.]+\|\w+\|[\w ]+\|0\.\d+\|\w+$", output, re.MULTILINE)) == 5
    assert re.search(r"^Device: \w.*\nRate: +[\d.]+ million rows a second", output, re.MULTILINE)
