"""The package installs, outside the checkout, from a wheel and from a git URL."""

import os
import re
import shutil
import sys

import pytest

from support import CHECKOUT
from support.database import run

for module in ("numpy", "setuptools", "wheel", "pip"):  # setuptools objects if pip comes first
    pytest.importorskip(module)

PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.fixture
def source(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(CHECKOUT / "python", tmp_path / "clone/python", ignore=ignored)


def install_and_import(requirement, target):
    run([*PIP, "install", *OFFLINE, "--target", target, requirement])
    script = "import gpuforest; print(gpuforest.__file__, callable(gpuforest.deploy))"
    environment = os.environ | {"PYTHONPATH": f"{target}:{os.environ.get('PYTHONPATH', '')}"}
    output = run([sys.executable, "-c", script], cwd=target, env=environment)
    assert output.split() == [str(target / "gpuforest/__init__.py"), "True"]
    assert (target / "gpuforest/py.typed").exists()


def test_from_a_wheel(source, tmp_path):
    run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, source])
    (wheel,) = tmp_path.glob("gpuforest-*.whl")
    control = (CHECKOUT / "gpuforest.control").read_text()
    assert wheel.name.split("-")[1] == re.search(r"default_version = '(.*)'", control)[1]
    install_and_import(wheel, tmp_path / "site")


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
def test_from_a_git_url(source, tmp_path):
    git = ["git", "-C", source.parent, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add the package"]):
        run([*git, *command])
    install_and_import(f"git+file://{source.parent}#subdirectory=python", tmp_path / "site")
