"""Writes a folder's vocabulary and chat template into a GGUF, as llama.cpp's converter does.

As a script, it converts a dense Llama such as SmolLM2: text_gguf.py FOLDER OUTPUT.gguf [TYPE]
"""

import json
import sys
from functools import partial
from pathlib import Path

import gguf
import torch
from transformers import AutoModelForCausalLM
from whole_gguf import write_gguf


def add_vocabulary(writer, folder, pre="smollm"):
    """`pre` is llama.cpp's name for how the byte-level tokenizer splits words."""
    stored = json.loads(Path(folder, "tokenizer.json").read_text())
    rows = {id: (text, gguf.TokenType.NORMAL) for text, id in stored["model"]["vocab"].items()}
    for token in stored["added_tokens"]:
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        rows[token["id"]] = token["content"], kind
    tokens, kinds = zip(*(rows[id] for id in range(len(rows))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def convert(folder, path, kind="Q8_0", pre="smollm"):
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    stated = json.loads(Path(folder, "config.json").read_text())
    add_text = partial(add_vocabulary, folder=folder, pre=pre)
    write_gguf(path, model, stated, "llama", kind, add_text=add_text)
    return path


if __name__ == "__main__":
    convert(*sys.argv[1:])
