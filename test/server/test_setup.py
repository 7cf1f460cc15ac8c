"""What scripts/setup asks apt for, on systems that stand-ins for apt and dpkg describe."""

import subprocess

import pytest

from support import CHECKOUT

FAKES = {
    "sudo": 'exec "$@"',
    "apt-get": 'echo "apt-get $*"',
    "apt-cache": 'case " $OFFERED " in *" $3 "*) printf "Package: $3\\nVersion: 1\\n"; esac',
    "dpkg-query": 'case " $INSTALLED " in *" $4 "*) echo installed; esac',
    "pg_config": "exit 1",
}


@pytest.fixture
def set_up(tmp_path):
    for name, body in FAKES.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)

    def run(installed, offered, script="setup", *arguments):
        env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "INSTALLED": installed, "OFFERED": offered}
        command = [CHECKOUT / "scripts" / script, *arguments]
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def requested(done):
    assert done.returncode == 0, done.stderr
    return done.stdout.partition("--no-install-recommends")[2].partition("\n")[0].split()


def test_a_fresh_system_gets_its_distributions_server(set_up):
    done = set_up("", "postgresql-16 postgresql-16-pgtap")
    packages = requested(done)
    assert {"g++", "postgresql-16", "postgresql-server-dev-16", "postgresql-16-pgtap"} < {*packages}
    assert f"Installing with apt: {' '.join(packages)}" in done.stdout


def test_an_installed_server_is_preferred_to_a_newer_one(set_up):
    packages = requested(set_up("gcc postgresql-15", "postgresql-15 postgresql-18"))
    assert [name for name in packages if "postgresql" in name] == ["postgresql-server-dev-15"]
    assert "gcc" not in packages


def test_a_system_with_only_postgresql_14_is_told_where_to_get_a_newer_one(set_up):
    done = set_up("postgresql-14", "postgresql-14")
    assert done.returncode == 1
    assert "apt.postgresql.org.sh" in done.stderr
    assert "install" not in done.stdout


def test_the_demo_script_installs_and_then_runs_make(set_up, tmp_path):
    for name, body in {"make": 'echo "make $*"', "pg_config": "echo PostgreSQL 16.1"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    done = set_up("", "postgresql-16", "demo", "ROWS=5")
    assert "make" in requested(done)
    assert done.stdout.endswith("make demo ROWS=5\n")
