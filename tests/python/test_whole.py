"""The logits of `vkmoe generate` against transformers', for each family and each kind of file."""

import subprocess
from pathlib import Path

import pytest
from safetensors.torch import load_file
from whole_models import CASES, NEW, choose_prompt, errors

import vkmoe

PROGRAM = Path(__file__).resolve().parents[2] / "build/vkmoe"
# The kernels for many tokens take lavapipe longer to compile than all else here together.
PATHS = [
    pytest.param(["--disable", "matrix", "--step-tokens", "4"], id="few"),
    pytest.param([], id="many", marks=pytest.mark.slow),
]


@pytest.mark.skipif(not PROGRAM.exists(), reason="needs build/vkmoe")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kernels", PATHS)
def test_logits_equal_transformers(case, kernels, tmp_path):
    path, model = CASES[case](tmp_path / "model")
    prompt = choose_prompt(model)
    file = tmp_path / "logits.safetensors"
    options = ["--ids", ",".join(map(str, prompt)), "--max-tokens", str(NEW), "--logits", file]
    subprocess.run(
        [PROGRAM, "generate", path, "--device", "llvmpipe", *kernels, *options], check=True
    )
    found = load_file(file)
    ids = found["token_ids"].tolist()
    assert ids[: len(prompt)] == prompt and len(ids) == len(prompt) + NEW
    median, ninth_decile = errors(model, ids[:-1], found["logits"])
    assert median < 5e-3 and ninth_decile < 2e-2


def test_the_package_has_no_use_for_a_dense_model(tmp_path):
    path, _ = CASES["llama-3"](tmp_path / "model")
    with pytest.raises(vkmoe.UnsupportedError, match="dense model"):
        vkmoe.Checkpoint(path)
