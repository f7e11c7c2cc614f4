"""Tiny models with a tokenizer of bytes, for the programs' tests."""

import json
import sys
from itertools import pairwise

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from whole_models import COMMON, PLAIN, make_model

TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{{ reasoning_effort }}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}"
)
THOUGHT, ANSWER = "hm", "Ok\x1b[2Jé€!"


def write_tokenizer(folder, template=TEMPLATE):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: id for id, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>", "</think>"])
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    config = dict(eos_token="<|im_end|>") | (dict(chat_template=template) if template else {})
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return tokenizer


@torch.no_grad()
def write_talker(folder, scripted):
    """A random model writes letters without end. A scripted one thinks THOUGHT and says ANSWER
    after a newline, and writes x without end after anything that is not in its script."""
    tokenizer = write_tokenizer(folder)
    keys = dict(vocab_size=264, max_position_embeddings=4096, rms_norm_eps=1e-5)
    model = make_model("mixtral", COMMON | PLAIN | keys)
    embedding, head = model.model.embed_tokens.weight, model.lm_head.weight
    if scripted:
        script = tokenizer.encode(f"\n<think>{THOUGHT}</think>{ANSWER}<|im_end|>").ids
        for name, weight in model.named_parameters():
            weight.fill_("norm" in name)
        embedding[:, 0] = head[tokenizer.token_to_id("x"), 0] = 8
        for axis, (id, next_id) in enumerate(pairwise(script), 1):
            embedding[id, 0] = 0
            embedding[id, axis] = head[next_id, axis] = 8
    else:
        head[: tokenizer.token_to_id("a")] = head[tokenizer.token_to_id("z") + 1 :] = 0
    model.save_pretrained(folder)
    return folder


def talker(tmp_path_factory, scripted):
    folder = tmp_path_factory.getbasetemp() / ("scripted" if scripted else "babbler")
    return folder if folder.exists() else write_talker(folder, scripted)


def command(program, *arguments):
    module = f"vkmoe.programs.{program}"
    return [sys.executable, "-m", module, "--disable", "matrix", *map(str, arguments)]
