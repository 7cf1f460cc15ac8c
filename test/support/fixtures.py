"""The pytest fixtures. CONTRIBUTING.md says when to use which."""

import collections
import contextlib
import os
from pathlib import Path

import pytest

from support.citus import Citus, is_installed
from support.cluster import Cluster
from support.database import DEVICES, Database, program, run


@pytest.fixture(scope="session")
def server():
    """Stops tests from reaching whatever server happens to listen on the default socket."""
    if "PGHOST" not in os.environ:
        pytest.exit("no server: use make test-server, or scripts/with-server", returncode=2)


@pytest.fixture
def db(server):
    """A new database with the extension."""
    with Database.create() as database:
        yield database


@pytest.fixture
def conn(db):
    """A new connection to `db`, in autocommit, with default settings."""
    return db.connect()


@pytest.fixture(scope="session")
def device_db(server):
    """The database of `device_conn`, for a test that needs a second connection to it."""
    with Database.create() as database:
        yield database


@pytest.fixture(scope="session")
def has_gpu(device_db):
    with device_db.connect() as conn:
        return conn.value(Path(__file__).with_name("has_gpu.sql").read_text())


@pytest.fixture(params=DEVICES)
def device(request, has_gpu):
    """Runs the test once for each of "cpu", "stand-in" and "gpu"."""
    if request.param == "gpu" and not has_gpu:
        pytest.skip("no GPU")
    return request.param


@pytest.fixture(scope="session")
def kept_connection(device_db):
    """Lends a device's one connection, after emptying the database."""
    connections, uses = {}, collections.Counter()

    @contextlib.contextmanager
    def lend(device):
        conn = connections.get(device)
        uses[device] += 1
        # A backend keeps the plans of dropped functions, and checks them all at each later drop.
        if conn is not None and uses[device] % 10 == 0:
            conn.close()
        if conn is None or conn.closed:
            conn = connections[device] = device_db.connect()
        conn.execute("DISCARD ALL")
        conn.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE EXTENSION gpuforest")
        conn.execute("GRANT USAGE ON SCHEMA public TO PUBLIC")
        conn.set(DEVICES[device])
        conn.notices.clear()
        yield conn
        if not conn.closed:
            conn.rollback()

    return lend


@pytest.fixture
def device_conn(device, kept_connection):
    """A connection that scores on `device`, to a database with nothing but the extension.

    It serves test after test, because a new one would pay a second for its CUDA context.
    """
    with kept_connection(device) as conn:
        yield conn


@pytest.fixture
def cpu_conn(kept_connection):
    """The same for the CPU alone. It is quicker than `conn`, which makes a database."""
    with kept_connection("cpu") as conn:
        yield conn


@pytest.fixture(params=["stand-in", "gpu"])
def gpu_conn(request, has_gpu, kept_connection):
    """The same for the stand-in and a GPU, without parallel workers."""
    if request.param == "gpu" and not has_gpu:
        pytest.skip("no GPU")
    with kept_connection(request.param) as conn:
        conn.set({"jit": "off", "max_parallel_workers_per_gather": 0})
        yield conn


@pytest.fixture
def new_cluster():
    """Makes a Cluster from the same arguments, and destroys it after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Cluster(*arguments, **options))


@pytest.fixture(scope="session")
def needs_citus(server):
    if not is_installed():
        pytest.skip("Citus is not installed")


@pytest.fixture(scope="module")
def citus(needs_citus):
    """A coordinator and two workers, which its models reach. A file's tests share them."""
    with Citus() as cluster:
        yield cluster


@pytest.fixture
def add_script(server):
    """Adds an install or update script to the throwaway server's installation."""
    folder = Path(run([program("pg_config"), "--sharedir"]).strip()) / "extension"
    if not folder.is_relative_to(os.environ["PGHOST"]):
        pytest.skip("needs a server of scripts/with-server")
    added = []

    def add(versions, script):
        added.append(folder / f"gpuforest--{versions}.sql")
        added[-1].write_text(script, encoding="utf-8")
        added[-1].chmod(0o644)

    yield add
    for path in added:
        path.unlink()


@pytest.fixture
def new_citus(needs_citus):
    """Makes a Citus from the same arguments, and destroys it after the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Citus(*arguments, **options))
