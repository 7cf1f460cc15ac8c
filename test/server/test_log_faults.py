"""A leak or a failed assertion in a server's log fails the tests, in this server's wording."""

import contextlib
import os
import shutil
import subprocess

import psycopg
import pytest

from support import CHECKOUT
from support.cluster import FAULT, Cluster
from support.database import run, wait_until

LEAKS = ["relation", "buffer", "TupleDesc", "snapshot", "file", "SPI"]


def test_a_cluster_fails_on_each_fault_and_on_nothing_else():
    cluster = Cluster()
    try:
        library = cluster.build_library("misbehave")
        conn = cluster.connect()
        conn.execute(f"CREATE FUNCTION misbehave(text) RETURNS void LANGUAGE c AS '{library}'")
        conn.execute("SELECT misbehave('not at all')")
        assert not FAULT.search(cluster.log())
        for fault in [*LEAKS, "assertion"]:
            start = len(cluster.log())
            with contextlib.suppress(psycopg.OperationalError):
                conn.execute("SELECT misbehave(%s)", [fault])
            assert FAULT.search(cluster.log(), start), fault
        wait_until(lambda: "reinitializing" in cluster.log())
    finally:
        with pytest.raises(AssertionError, match="logged a fault"):
            cluster.destroy()
    assert not cluster.folder.exists()


@pytest.fixture
def run_suite(tmp_path):
    """Runs a suite that has no tests, in a copy of test/run, and returns its summary."""
    (tmp_path / "test").mkdir()
    for name in ("run", "tally.awk", "log-faults.txt"):
        shutil.copy(CHECKOUT / "test" / name, tmp_path / "test")

    def run_suite(suite, log="", **env):
        (tmp_path / "log").write_text(log)
        env = os.environ | {"GPUFOREST_LOG": str(tmp_path / "log")} | env
        run([tmp_path / "test/run", suite], env=env)
        (tmp_path / "build/test/other.tally").write_text("1 0 0\n")
        command = [tmp_path / "test/run", "summary", suite, "other"]
        return subprocess.run(command, capture_output=True, text=True)

    return run_suite


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ('WARNING:  model "leak" was trained on other columns', 0),
        ("WARNING:  resource was not closed: File 12", 1),
        ("postgres: src/cpu/cpu.c:10: f: Assertion `n > 0' failed.", 1),
        ("==12==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x60", 1),
        ("src/cpu/cpu.c:10:3: runtime error: shift exponent 64 is too large", 1),
        ("LOG:  server process (PID 12) was terminated by signal 9: Killed", 1),
    ],
)
def test_a_suite_fails_on_a_fault_in_its_log(run_suite, line, status):
    assert run_suite("unit", log=f"{line}\n").returncode == status


def test_a_server_suite_that_cannot_run_is_no_pass(run_suite):
    done = run_suite("server", PYTHON="false")
    assert done.returncode == 1
    assert "failures in: server" in done.stdout
