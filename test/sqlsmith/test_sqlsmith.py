"""SQLsmith's queries give the same with batching as without. `make sqlsmith` runs this."""

import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from support.batching import NODE, Outcome, outcome
from support.database import Connection, Database
from support.models import random_model

CANCELED = "57014"


def queries(dsn: str, seed: str) -> Iterator[str]:
    command = ["sqlsmith", f"--target={dsn}", f"--seed={seed}", "--dry-run", "--exclude-catalog"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as smith:
        lines: list[str] = []
        try:
            for line in smith.stdout or []:
                lines.append(line)
                if line.endswith(";\n"):
                    yield "".join(lines)
                    lines = []
        finally:
            smith.kill()


def differ(batched: Outcome, scalar: Outcome) -> bool:
    """A query that could fail in two places may report either, and one may just run out of time."""
    if any(each.error and each.error[0] == CANCELED for each in (batched, scalar)):
        return False
    return not (batched.error and scalar.error) and batched != scalar


def verdict(conn: Connection, query: str) -> str:
    if NODE not in str(outcome(conn, f"EXPLAIN {query}", "on").rows):
        return "not batched"
    scalar = outcome(conn, query, "off")
    if not differ(outcome(conn, query, "on"), scalar):
        return "agreed on an error" if scalar.error else "agreed on rows"

    # Many of the server's functions, such as clock_timestamp(), never give the same value twice.
    for _ in range(5):
        if outcome(conn, query, "off") != scalar or not differ(outcome(conn, query, "on"), scalar):
            return "not repeatable"
    print(f"{query}batched: {outcome(conn, query, 'on')}\nscalar: {scalar}\n")
    return "disagreed"


def test_random_queries_agree() -> None:
    seconds, seed = os.environ["SQLSMITH_SECONDS"], os.environ["SQLSMITH_SEED"]
    verdicts: Counter[str] = Counter()
    with Database.create() as database:
        owner = database.connect()
        for number, name in enumerate(["m", "n"]):
            owner.load(name, random_model(2, feature_names=["a", "b"], link="sigmoid", seed=number))
        owner.execute(Path(__file__).with_name("schema.sql").read_text())

        # The queries call any function of the server's, so they run as a role with no privileges.
        conn = database.connect("cpu", user="smith")
        conn.set({"statement_timeout": "1s", "jit": "off"})
        deadline = time.monotonic() + float(seconds)
        for query in queries(f"{database.dsn} user=smith", seed):
            verdicts[verdict(conn, query)] += 1
            if time.monotonic() > deadline:
                break
    print(", ".join(f"{count} {name}" for name, count in verdicts.most_common()))
    assert verdicts["disagreed"] == 0 < verdicts["agreed on rows"]
