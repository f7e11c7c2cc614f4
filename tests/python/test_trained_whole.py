"""Trained models through `vkmoe generate` and `vkmoe.Model`, against transformers in float32.

`-s` shows the figures.
"""

import json
import math
import subprocess
import time
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from trained import GRANITE, SMOLLM, TEXT, download
from transformers import AutoModelForCausalLM, AutoTokenizer

import vkmoe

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
        self.model = vkmoe.Model(self.folder, context=1024)

    @torch.no_grad()
    def logits(self, ids):
        return self.stock(torch.tensor([ids[:-1]]), use_cache=False).logits[0]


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
    options = "--ids", json.dumps(prompt), "--max-tokens", str(count), "--logits", path, "--json"
    new = json.loads(subprocess.check_output([PROGRAM, "generate", trained.folder, *options]))[
        "ids"
    ]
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
    found = trained.model.perplexity(trained.tokenizer.decode(ids))
    ours, expected = found.perplexity, math.exp(loss)
    print(f"\nperplexity of {found.tokens} ids: {ours:.4f}, and {expected:.4f} in transformers")
    assert found.tokens == len(ids) - 1
    assert ours == pytest.approx(expected, rel=5e-3)


def test_a_reply_streams_its_text_at_little_cost(trained, monkeypatch):
    """The device's answers are played back, since lavapipe's work empties the CPU's caches."""
    chat, feed, answers = [{"role": "user", "content": QUESTION}], vkmoe._native.feed, []
    ask = partial(trained.model.generate, chat, max_tokens=trained.new_tokens, stop="never said")
    monkeypatch.setattr("vkmoe._native.feed", lambda *a: answers.append(feed(*a)) or answers[-1])
    tokens = list(ask())
    assert "".join(each.text for each in tokens) == trained.tokenizer.decode([t.id for t in tokens])

    played, times = cycle(answers[-len(tokens) :]), []
    monkeypatch.setattr("vkmoe._native.feed", lambda *_: next(played))
    for _ in range(100):
        reply = ask()
        again, start = [next(reply)], time.thread_time()
        again += reply
        times.append((time.thread_time() - start) / (len(again) - 1))
        assert again == tokens
    print(f"\nPython adds {np.median(times) * 1e6:.1f} us to a step")
    assert np.median(times) < 100e-6
