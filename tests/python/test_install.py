"""The package works in a clean environment outside the checkout, with numpy alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PIP = [sys.executable, "-m", "pip"]
OFFLINE = ["--no-index", "--no-deps"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def check_install(folder, install):
    environment = folder / "environment"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    [packages] = environment.glob("lib/python3.*/site-packages")
    (packages / "numpy").symlink_to(Path(np.__file__).parent)
    install(environment)
    shutil.copytree(ROOT / "tests/cases/qwen2-moe", folder / "case")
    for script in "python/golden.py", "cli/files.py":
        shutil.copy(ROOT / "tests" / script, folder)
    clean = {
        "cwd": folder,
        "env": os.environ | {"PATH": str(environment / "bin"), "PYTHONPATH": ""},
    }
    assert run("python", "golden.py", "case", **clean).startswith(str(packages))
    assert "passed" in run(
        "vkmoe",
        "run",
        "case/model",
        "--layer=0",
        "--input=case/case.safetensors",
        "--verify",
        **clean,
    )
    assert (packages / "vkmoe/py.typed").exists()


def test_wheel(tmp_path, request):
    wheel = request.config.getoption("--wheel") or pytest.skip("needs --wheel=FILE")
    check_install(tmp_path, lambda to: run(*PIP, "--python", to, "install", *OFFLINE, wheel))


@pytest.mark.slow
def test_git(tmp_path):
    """Of the last commit. The build tools are this environment's, so no index is needed."""
    command = *PIP, "install", *OFFLINE, "--no-build-isolation", "--ignore-installed"
    check_install(
        tmp_path, lambda to: run(*command, "--prefix", to, f"git+{ROOT.as_uri()}", cwd=tmp_path)
    )
