"""How much memory a server process uses."""

import os
import re
from pathlib import Path

import pytest


def _sizes(pid):
    if "GPUFOREST_SANITIZED" in os.environ:
        pytest.skip("ASan holds on to freed memory")
    return dict(re.findall(r"(\w+):\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()))


def private_kilobytes(pid):
    """Where the kernel does not tell private from shared memory, both."""
    sizes = _sizes(pid)
    return int(sizes.get("RssAnon", sizes["VmRSS"]))


def peak_kilobytes(pid):
    sizes = _sizes(pid)
    if "VmHWM" not in sizes:
        pytest.skip("the kernel does not report peak memory")
    return int(sizes["VmHWM"])
