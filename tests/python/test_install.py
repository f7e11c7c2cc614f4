"""The package works in a clean environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from trained import SMOLLM, download

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(folder, *what):
    """Gives a `run` that finds only the new environment's programs, and its site-packages."""
    environment = folder / "environment"
    outside = os.environ | {"PYTHONPATH": ""}
    outside.pop("HF_HUB_OFFLINE")
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(sys.executable, "-m", "pip", "--python", environment, "install", *what, env=outside)
    [packages] = environment.glob("lib/python3.*/site-packages")
    return partial(run, cwd=folder, env=outside | {"PATH": str(environment / "bin")}), packages


def check_matrix_kernels(inside):
    """They run, or the device is why they cannot."""
    in_build = r"many tokens +matrix|no matrix kernels +(the device|this GPU|they|.*lavapipe)"
    assert re.search(in_build, inside("vkmoe", "devices"))


@pytest.fixture
def wheel(request):
    return request.config.getoption("--wheel") or pytest.skip("needs --wheel=FILE")


@pytest.fixture
def git():
    """Of the last commit."""
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def smollm(tmp_path_factory):
    from text_gguf import convert

    folder = download(SMOLLM)
    return SMOLLM, folder, convert(folder, tmp_path_factory.mktemp("gguf") / "model.gguf")


def test_layers_need_only_the_wheel_and_numpy(tmp_path, wheel):
    inside, packages = install(tmp_path, "--no-index", "--no-deps", wheel)
    (packages / "numpy").symlink_to(Path(np.__file__).parent)
    shutil.copytree(ROOT / "tests/cases/qwen2-moe", tmp_path / "case")
    for script in "python/golden.py", "cli/files.py":
        shutil.copy(ROOT / "tests" / script, tmp_path)
    assert inside("python", "golden.py", "case").startswith(str(packages))
    options = "--layer=0", "--input=case/case.safetensors", "--verify"
    assert "passed" in inside("vkmoe", "run", "case/model", *options)
    check_matrix_kernels(inside)

    assert (packages / "vkmoe/py.typed").exists()
    for name in "json-c", "volk":
        [licence] = packages.glob(f"vkmoe-*/licenses/{name}/LICENSE")
        assert "Permission is hereby granted" in licence.read_text()
    for binary in packages / "vkmoe/_native.abi3.so", tmp_path / "environment/bin/vkmoe":
        assert not re.search("json-c|vulkan|R(UN)?PATH", run("readelf", "-d", binary))


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_chat(tmp_path, request, smollm, source):
    """As a user installs it: with build isolation, and the dependencies from an index."""
    inside, packages = install(tmp_path, request.getfixturevalue(source))
    assert not {"torch", "transformers"} & {path.name for path in packages.iterdir()}
    check_matrix_kernels(inside)
    assert "--port" in inside("vkmoe-serve", "--help")
    for model in smollm:
        options = "--temperature=0", "--max-tokens=12", "--disable=matrix"
        answer = inside("vkmoe-chat", model, "--prompt=What is the capital of France?", *options)
        print(model, answer)
        assert "Paris" in answer
