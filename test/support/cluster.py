"""A server of a test's own, for settings that need a restart, crashes and standbys."""

import atexit
import contextlib
import functools
import os
import pwd
import re
import shutil
import signal
import tempfile
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from support import CHECKOUT
from support.database import Database, program, run, wait_until

INITDB = ["-Ddata", "-Upostgres", "-Atrust", "-EUTF8", "--locale=C", "--no-sync"]
FAULT = re.compile("|".join((CHECKOUT / "test/log-faults.txt").read_text().splitlines()))


def _owner():
    """How subprocess is to run server programs, which refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    try:
        user = pwd.getpwnam("postgres")
    except KeyError:
        user = pwd.getpwnam("nobody")
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": groups}


def _new_folder():
    folder = Path(tempfile.mkdtemp(prefix="gpuforest.", dir="/tmp"))
    if owner := _owner():
        os.chown(folder, owner["user"], owner["group"])
    return folder


@functools.cache
def _fresh_data():
    """What initdb makes by default. Copying that is far quicker than running it again."""
    folder = _new_folder()
    atexit.register(shutil.rmtree, folder)
    run([program("initdb"), *INITDB], cwd=folder, **_owner())
    return folder / "data"


class Cluster:
    """A running server on a private socket. Its database `postgres` has the extension.

    `settings` go in postgresql.conf, `env` in the server's environment, and `initdb` has more
    arguments for that program. With `primary` it is a hot standby of that cluster.
    """

    def __init__(self, settings=None, *, env=None, initdb=(), primary=None):
        self.folder = _new_folder()
        self.data = self.folder / "data"
        self.host = str(self.folder)
        self.port = 5432
        self.dsn = make_conninfo(host=self.host, port=self.port, user="postgres", dbname="postgres")
        self.db = Database("postgres", self.dsn)
        self.env = {**os.environ, "PGPORT": str(self.port), **(env or {})}
        self._standbys = []
        try:
            self._create(settings or {}, initdb, primary)
        except BaseException:
            self.destroy()
            raise

    def _create(self, settings, initdb, primary):
        if primary:
            self.run("pg_basebackup", "-Ddata", "-R", "-cfast", "--no-sync", "-d", primary.dsn)
        elif initdb:
            self.run("initdb", *INITDB, *initdb)
        else:
            run(["cp", "-a", _fresh_data(), self.data])
        private = {"listen_addresses": "", "unix_socket_directories": self.host, "fsync": "off"}
        self.configure(private | {"log_min_error_statement": "warning"} | settings)
        self.start()
        if not primary:
            self.db.psql("CREATE EXTENSION gpuforest")

    def run(self, name, *arguments):
        """Runs a PostgreSQL program as the server's user, in the cluster's folder."""
        return run([program(name), *arguments], cwd=self.folder, env=self.env, **_owner())

    def build_library(self, name):
        """Compiles support/NAME.c for this server to load, and returns the library's path."""
        headers = run([program("pg_config"), "--includedir-server"]).strip()
        library = self.folder / f"{name}.so"
        flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", "-DUSE_ASSERT_CHECKING", f"-I{headers}"]
        run(["gcc", *flags, "-o", library, CHECKOUT / f"test/support/{name}.c"])
        library.chmod(0o644)
        return library

    def configure(self, settings):
        """Adds settings, which take effect at the next start."""
        with (self.data / "postgresql.conf").open("a") as conf:
            for name, value in settings.items():
                quoted = str(value).replace("'", "''")
                conf.write(f"{name} = '{quoted}'\n")

    def start(self):
        try:
            self.run("pg_ctl", "start", "-Ddata", "-llog")
        except AssertionError as error:
            raise AssertionError(f"the server did not start:\n{self.log()}") from error

    def stop(self, mode="fast"):
        self.run("pg_ctl", "stop", "-Ddata", "-m", mode)

    def restart(self, settings=None):
        self.stop()
        self.configure(settings or {})
        self.start()

    def crash(self):
        """Kills a backend, and waits until the server has recovered from its WAL."""
        recoveries = self.log().count("reinitializing")
        os.kill(self.connect().info.backend_pid, signal.SIGKILL)
        wait_until(lambda: self.log().count("reinitializing") > recoveries)
        wait_until(self._is_up)

    def _is_up(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True

    def standby(self, settings=None):
        """A hot standby, which is destroyed with this cluster."""
        self._standbys.append(Cluster(settings, env=self.env, primary=self))
        return self._standbys[-1]

    def wait_for_standbys(self):
        """Returns once they have replayed everything committed so far."""
        with self.connect() as conn:
            position = conn.value("SELECT pg_current_wal_flush_lsn()")
        for standby in self._standbys:
            with standby.connect() as conn:
                replayed = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
                wait_until(lambda conn=conn, query=replayed: conn.value(query, [position]))

    def connect(self, device=None, **options):
        return self.db.connect(device, **options)

    def create_database(self, options="", extension=True):
        return Database.create(options, self.dsn, extension)

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def destroy(self):
        """Removes the server, and fails if it has logged a crash, a leak or a failed check."""
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder)
            for standby in self._standbys:
                stack.callback(standby.destroy)
            if (self.data / "postmaster.pid").exists():
                self.stop("immediate")
            log = self.log() if (self.folder / "log").exists() else ""
        if fault := FAULT.search(log):
            start = log.rfind("\n", 0, fault.start()) + 1
            raise AssertionError(f"the server logged a fault:\n{log[start : start + 4000]}")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.destroy()
