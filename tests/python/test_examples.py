"""The examples, on a small model with a tokenizer of numbers."""

import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from families import VOCABULARY
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(saved, tmp_path, monkeypatch, capsys, device):
    shutil.copytree(saved("deepseek_v4"), tmp_path, dirs_exist_ok=True)
    numbers = Tokenizer(models.WordLevel({str(i): i for i in range(VOCABULARY)}, "0"))
    numbers.pre_tokenizer = pre_tokenizers.Whitespace()
    PreTrainedTokenizerFast(tokenizer_object=numbers).save_pretrained(tmp_path)

    def run(name, *options):
        monkeypatch.setattr("sys.argv", [name, str(tmp_path), *options])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr()

    return run


def test_capture(run_example, tmp_path):
    path = tmp_path / "input.st"
    command = run_example("capture.py", "--layer=0", "--text=5 6 7", f"--output={path}").out
    assert load_file(path)["token_ids"].tolist() == [5, 6, 7]
    assert "passed" in subprocess.check_output(shlex.split(command), text=True)


def test_balance(run_example):
    before, after = re.search(r"from (\S+) to (\S+)", run_example("balance.py").out).groups()
    assert float(after) < float(before) / 2


def test_layer(run_example):
    assert "same output: True" in run_example("layer.py").out
