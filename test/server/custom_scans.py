"""Runs the differential test's shapes over tables that another extension scans."""

import random
from pathlib import Path

import pytest

from support.batching import plan_nodes
from support.database import program, run
from test_differential import (
    PLANNERS,
    SCHEMA,
    SHAPES,
    compare,
    generate,
    is_batched,
    load_models,
    outcome,
)

SERIAL = {"max_parallel_workers_per_gather": 0, "jit": "off"}


def needs_extension(name):
    """A mark for tests that are skipped unless the server has this extension."""
    shared = Path(run([program("pg_config"), "--sharedir"]).strip())
    is_there = (shared / f"extension/{name}.control").exists()
    return pytest.mark.skipif(not is_there, reason=f"{name} is not installed")


def create_tables(conn):
    """The differential test's, once in `public`, to be converted, and once in `plain`."""
    conn.execute(f"CREATE SCHEMA plain; SET search_path = plain; {SCHEMA}; RESET search_path")
    conn.execute(SCHEMA)
    load_models(conn)


def check_shapes(conn, shapes, sources, settings, seed=0, must_batch=True):
    """Each query has one outcome with batching and without, and the plain tables' rows."""
    rng = random.Random(seed)
    is_serial = settings["max_parallel_workers_per_gather"] == 0
    n_compared = 0
    for promise, template in shapes:
        query, is_promised = generate(rng, (promise, template), sources)
        chosen = rng.choice(PLANNERS) | {"gpuforest.batch_rows": rng.choice([7, 10000])} | settings

        # A write decompresses rows, to wherever the table then has room.
        is_ordered = is_serial and not query.startswith(("UPDATE", "DELETE"))
        batched, scalar = compare(conn, query, chosen, is_ordered)
        if is_serial or not type(batched) is type(scalar) is tuple:
            assert batched == scalar, (query, chosen)

        # Any other shape's result may depend on the order in which the rows are stored.
        if promise not in ("always", "usually") or isinstance(batched, tuple):
            continue
        plain = outcome(conn, query, chosen | {"search_path": "plain, public"}, ordered=False)
        if not isinstance(plain, tuple):
            assert sorted(batched) == sorted(plain), (query, chosen)
            n_compared += 1
        if must_batch and is_promised and promise == "always" and not query.startswith("DELETE"):
            assert is_batched(conn, query, chosen), (query, chosen)
    assert n_compared > len(shapes) / 4


def shapes_without(*words):
    return [shape for shape in SHAPES if not any(word in shape[1] for word in words)]


def custom_nodes(conn, statement, provider, options="ANALYZE, VERBOSE"):
    nodes = plan_nodes(conn, statement, options)
    return [node for node in nodes if node.get("Custom Plan Provider") == provider]
