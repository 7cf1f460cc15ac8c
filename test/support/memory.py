"""How much memory a server process uses."""

import os
import re
from pathlib import Path

import pytest


def private_kilobytes(pid):
    """Where the kernel does not tell private from shared memory, both."""
    if "GPUFOREST_SANITIZED" in os.environ:
        pytest.skip("ASan holds on to freed memory")
    sizes = dict(re.findall(r"(\w+):\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return int(sizes.get("RssAnon", sizes["VmRSS"]))
