"""The throwaway servers that every other test relies on."""

import signal
import subprocess
from pathlib import Path

import pytest

from support import CHECKOUT
from support.database import wait_until

WITH_SERVER = CHECKOUT / "scripts/with-server"


def test_with_server_passes_on_settings_and_status_and_cleans_up():
    script = 'psql -XAtc "SHOW work_mem"; echo "$PGHOST"; exit 7'
    done = subprocess.run(
        [WITH_SERVER, "-c", "work_mem=5MB", "sh", "-c", script], capture_output=True, text=True
    )
    work_mem, folder = done.stdout.split()
    assert (done.returncode, work_mem) == (7, "5MB")
    assert not Path(folder).exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_with_server_cleans_up_when_interrupted(stop):
    script = 'echo "$PGHOST"; head -1 "$PGHOST/data/postmaster.pid"; exec sleep 60'
    with subprocess.Popen(
        [WITH_SERVER, "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        folder, postmaster = (process.stdout.readline().strip() for _ in range(2))
        process.send_signal(stop)
        assert process.wait(30) == 128 + stop
    assert not Path(folder).exists()
    wait_until(lambda: not Path("/proc", postmaster).exists())


def test_cluster_keeps_data_through_a_crash_and_feeds_a_standby(new_cluster):
    cluster = new_cluster({"work_mem": "5MB"})
    standby = cluster.standby()
    cluster.db.psql("CREATE TABLE t AS SELECT current_setting('work_mem') AS setting")
    cluster.wait_for_standbys()
    assert standby.connect().rows("SELECT setting, pg_is_in_recovery() FROM t") == [("5MB", True)]
    cluster.crash()
    assert cluster.connect().value("TABLE t") == "5MB"
    cluster.restart({"work_mem": "6MB"})
    assert cluster.connect().value("SHOW work_mem") == "6MB"
