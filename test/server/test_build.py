"""Which CUDA compiler the build chooses, with a stand-in for nvcc, and what the build leaves."""

import subprocess
import sys

import pytest

from support import CHECKOUT
from support.database import run

MAKEFILE = f"""
include {CHECKOUT}/cuda/cuda.mk
all install: build/cuda-choice
\t@echo $(NVCC) $(if $(NVCC),$(CUDA_ARCHS))
"""


@pytest.fixture
def make(tmp_path):
    (tmp_path / "Makefile").write_text(MAKEFILE)
    (tmp_path / "nvcc").write_text("#!/bin/sh\necho sm_80 sm_86 sm_90\n")
    (tmp_path / "nvcc").chmod(0o755)

    def make(*arguments, finds_nvcc):
        path = f"{tmp_path}:/usr/bin:/bin" if finds_nvcc else "/usr/bin:/bin"
        return run(["env", "-i", f"PATH={path}", "make", *arguments], cwd=tmp_path).split()

    return make


@pytest.mark.parametrize(
    ("arguments", "archs"),
    [([], ["80", "90"]), (["NVCC=nvcc"], ["80", "90"]), (["CUDA_ARCHS=86"], ["86"])],
)
def test_install_keeps_an_nvcc_that_sudo_would_not_find(make, tmp_path, arguments, archs):
    make("all", *arguments, finds_nvcc=True)
    assert make("install", finds_nvcc=False) == [str(tmp_path / "nvcc"), *archs]


def test_install_keeps_a_build_for_the_cpu_unless_told_otherwise(make):
    make("all", "NVCC=", finds_nvcc=True)
    assert make("install", finds_nvcc=True) == []
    assert make("install", "NVCC=nvcc", finds_nvcc=True) == ["nvcc", "80", "90"]


def test_python_finds_the_package_and_not_the_library_at_the_top_of_the_checkout():
    script = "import gpuforest; print(gpuforest.deploy.__name__)"
    assert (CHECKOUT / "gpuforest.so").exists()
    assert run([sys.executable, "-c", script], cwd=CHECKOUT) == "deploy\n"


@pytest.mark.parametrize(("version", "builds"), [("11.8", False), ("12.0", True), ("13.0", True)])
def test_an_old_toolkit_is_refused_before_anything_is_built(make, tmp_path, version, builds):
    (tmp_path / "nvcc").write_text(
        f"#!/bin/sh\necho Cuda compilation tools, release {version}, V\n"
    )
    command = ["env", "-i", f"PATH={tmp_path}:/usr/bin:/bin", "make", "all"]
    made = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (made.returncode == 0) == builds == (tmp_path / "build").exists()
    assert builds or ("needs CUDA 12.0 or later" in made.stderr and "is 11.8" in made.stderr)
    assert make("all", "NVCC=", finds_nvcc=True) == []
