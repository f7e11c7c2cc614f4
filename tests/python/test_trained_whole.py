"""Trained models through `vkmoe generate` and `vkmoe perplexity`, against transformers in float32.

`-s` shows the figures.
"""

import json
import math
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from trained import GRANITE, SMOLLM, TEXT, download
from transformers import AutoModelForCausalLM, AutoTokenizer

PROGRAM = Path(__file__).resolve().parents[2] / "build/vkmoe"
QUESTION = "Explain in a few paragraphs why bread rises."
NEAR_TIE = 0.02  # between two logits

pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="needs build/vkmoe")


class Trained:
    def __init__(self, name, new_tokens, text_tokens):
        self.new_tokens, self.text_tokens = new_tokens, text_tokens
        self.folder = download(name)
        self.tokenizer = AutoTokenizer.from_pretrained(self.folder)
        self.stock = AutoModelForCausalLM.from_pretrained(self.folder, dtype=torch.float32)

    @torch.no_grad()
    def logits(self, ids):
        return self.stock(torch.tensor([ids[:-1]]), use_cache=False).logits[0]

    def vkmoe(self, command, ids, *options):
        arguments = [command, self.folder, "--ids", json.dumps(ids), "--json", *map(str, options)]
        return json.loads(subprocess.check_output([PROGRAM, *arguments]))


@pytest.fixture(
    scope="module",
    params=[
        pytest.param((SMOLLM, 8, 48), id="smollm-short"),
        pytest.param((SMOLLM, 64, 512), id="smollm", marks=pytest.mark.slow),
        pytest.param((GRANITE, 64, 512), id="granite", marks=pytest.mark.slow),
    ],
)
def trained(request):
    return Trained(*request.param)


def test_greedy_ids(trained, tmp_path):
    """transformers is given vkmoe's ids, so every choice is judged, even after a near tie."""
    prompt = trained.tokenizer.apply_chat_template(
        [{"role": "user", "content": QUESTION}], add_generation_prompt=True, return_dict=False
    )
    path, count = tmp_path / "logits.safetensors", trained.new_tokens
    new = trained.vkmoe("generate", prompt, "--max-tokens", count, "--logits", path)["ids"]
    expected, found = trained.logits(prompt + new), load_file(path)["logits"]
    choices = expected[-count:]
    behind = choices.amax(1) - choices[range(count), new]
    errors = (found - expected).norm(dim=1) / expected.norm(dim=1)
    print(f"\n{trained.tokenizer.decode(new)!r}")
    print(
        f"{(behind == 0).sum()} of {count} ids are the same; the worst lags by {behind.max():.1e}"
    )
    print(f"logits: median error {errors.median():.1e}, worst {errors.max():.1e}")
    assert behind.max() <= NEAR_TIE
    # Rounding tips a trained router's near ties, and that moves the logits of later positions too.
    if not hasattr(trained.stock.config, "num_experts_per_tok"):
        assert errors.median() <= 5e-3
        assert errors.quantile(0.9) <= 2e-2


def test_perplexity(trained):
    ids = trained.tokenizer.encode(TEXT.read_text("utf-8"))[: trained.text_tokens]
    loss = torch.nn.functional.cross_entropy(trained.logits(ids), torch.tensor(ids[1:]))
    found = trained.vkmoe("perplexity", ids)
    ours, expected = found["results"][0]["perplexity"], math.exp(loss)
    print(f"\nperplexity of {found['tokens']} ids: {ours:.4f}, and {expected:.4f} in transformers")
    assert found["tokens"] == len(ids) - 1
    assert ours == pytest.approx(expected, rel=5e-3)
