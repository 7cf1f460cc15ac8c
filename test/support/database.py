"""Databases that have the extension, and connections to them."""

import contextlib
import functools
import os
import subprocess
import time
import uuid
from pathlib import Path

import psycopg
import pytest
from psycopg import sql
from psycopg.conninfo import make_conninfo

DEVICES = {
    "cpu": {"gpuforest.device": "cpu"},
    "stand-in": {"gpuforest.device": "gpu", "gpuforest.debug_stand_in": "on"},
    "gpu": {"gpuforest.device": "gpu"},
}


@functools.cache
def program(name):
    """The path of one of the programs of the PostgreSQL under test."""
    pg_config = os.environ.get("PG_CONFIG", "pg_config")
    return str(Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip()) / name)


def run(command, **options):
    """Runs a program and returns its output. If it fails, so does the test, with what it said."""
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout[-2000:]}{done.stderr}"
    return done.stdout


def wait_until(condition, seconds=30):
    """Polls until condition() is true, and returns its value."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return result


@contextlib.contextmanager
def raises(sqlstate, match=None):
    """Expects a server error of that SQLSTATE, whose message, detail or hint matches."""
    with pytest.raises(psycopg.Error, match=match) as caught:
        yield caught
    assert caught.value.sqlstate == sqlstate, caught.value


class Connection(psycopg.Connection):
    """A psycopg connection with shorthands. `notices` has the text of each NOTICE and WARNING."""

    def rows(self, query, params=None):
        return self.execute(query, params).fetchall()

    def column(self, query, params=None):
        return [row[0] for row in self.rows(query, params)]

    def value(self, query, params=None):
        (value,) = self.column(query, params)
        return value

    def plan(self, query, options="COSTS OFF"):
        return "\n".join(self.column(f"EXPLAIN ({options}) {query}"))

    def set(self, settings):
        for name, value in settings.items():
            self.execute("SELECT set_config(%s, %s, false)", [name, str(value)])

    def load(self, name, model, **options):
        """Calls gpuforest_load on bytes, text or a file, with named arguments."""
        content = model.read_bytes() if isinstance(model, Path) else model
        kind = "text" if isinstance(content, str) else "bytea"
        named = "".join(f", {option} => %s" for option in options)
        return self.value(
            f"SELECT gpuforest_load(%s, %s::{kind}{named})", [name, content, *options.values()]
        )


class Database:
    """A database on the server that `server` names; by default, the one in PGHOST."""

    def __init__(self, name, server=""):
        self.name = name
        self.server = server
        self.dsn = make_conninfo(server, dbname=name)
        self._connections = []

    @classmethod
    def create(cls, options="", server="", extension=True):
        """A new database. `options` are those of CREATE DATABASE."""
        database = cls(f"test_{uuid.uuid4().hex[:12]}", server)
        database._administer(f"CREATE DATABASE {{}} TEMPLATE template0 {options}")
        if extension:
            with database.connect() as conn:
                conn.execute("CREATE EXTENSION gpuforest")
        return database

    def connect(self, device=None, **options):
        """A connection in autocommit, which drop() closes. `device` is a key of DEVICES."""
        options = {"autocommit": True, "client_encoding": "UTF8", **options}
        conn = Connection.connect(self.dsn, prepare_threshold=None, **options)
        self._connections.append(conn)
        notices = conn.notices = []
        conn.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        if device:
            conn.set(DEVICES[device])
        return conn

    def psql(self, script, **options):
        """Runs a script, stopping at the first error, and returns the bare output."""
        flags = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "-vON_ERROR_STOP=1"]
        return run([program("psql"), *flags, "-f-", self.dsn], input=script, **options)

    def drop(self):
        for conn in self._connections:
            conn.close()
        self._administer("DROP DATABASE {} WITH (FORCE)")

    def _administer(self, statement):
        with psycopg.connect(self.server, autocommit=True) as conn:
            conn.execute(sql.SQL(statement).format(sql.Identifier(self.name)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.drop()
