"""The tokenizer, chat template and defaults of a GGUF."""

from pathlib import Path

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from .._errors import FileError, UnsupportedError
from .._hub import parts_of
from ._keys import Keys
from ._splits import SPLITS
from ._stored import WAY_ON, Stored, check_sampling

_GGML = "tokenizer.ggml."
_TEMPLATE = "tokenizer.chat_template"
_NAMED = {
    "bos_token": _GGML + "bos_token_id",
    "eos_token": _GGML + "eos_token_id",
    "eot_token": _GGML + "eot_token_id",
    "eom_token": _GGML + "eom_token_id",
    "unk_token": _GGML + "unknown_token_id",
    "pad_token": _GGML + "padding_token_id",
}
_SAMPLING = {
    "temperature": "general.sampling.temp",
    "top_k": "general.sampling.top_k",
    "top_p": "general.sampling.top_p",
    "min_p": "general.sampling.min_p",
    "repetition_penalty": "general.sampling.penalty_repeat",
    "repetition_window": "general.sampling.penalty_last_n",
}
_VOCABULARY = "model", "pre", "tokens", "token_type", "scores", "merges"
_FLAGS = "add_bos_token", "add_eos_token", "add_space_prefix", "remove_extra_whitespaces"
_KEYS = _TEMPLATE, *_NAMED.values(), *_SAMPLING.values(), *(_GGML + k for k in _VOCABULARY + _FLAGS)

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4

# A GGUF has room for fewer stop ids than many models have. These special tokens end a reply if the
# vocabulary also has the token beside them.
_ENDS = {
    "<|im_end|>": None,
    "<|endoftext|>": None,
    "<|end_of_text|>": None,
    "<|eot_id|>": None,
    "<|eom_id|>": None,
    "<|EOT|>": None,
    "<|return|>": None,
    "<|call|>": None,
    "<|end|>": "<|assistant|>",  # Phi's end of a turn. gpt-oss goes on to its next channel
    "<|user|>": "[gMASK]",  # GLM stops by starting the next turn
    "<|observation|>": "[gMASK]",
}


def is_gguf(path: Path) -> bool:
    """The hub's blobs and Ollama's have no extension."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return path.suffix == ".gguf" or file.read(4) == b"GGUF"


def read_gguf(path: Path) -> Stored:
    first = path.with_name(parts_of(path.name)[0])
    keys = Keys(first if first.exists() else path, _KEYS)
    tokens = keys.all(_GGML + "tokens", str)
    kind = keys.one(_GGML + "model", str)
    if not tokens or kind in (None, "none", "no_vocab"):
        raise UnsupportedError(f"{path}: the GGUF has no vocabulary; {WAY_ON}")
    if kind not in ("gpt2", "llama"):
        raise _refusal(keys, f"its tokenizer is of the kind {kind!r:.50}")
    types = keys.all(_GGML + "token_type", float, len(tokens))
    ids = _number(tokens)
    named = _read_named(keys, tokens)

    if kind == "gpt2":
        backend, adds_bos = _build_byte_level(keys, ids)
    else:
        backend, adds_bos = _build_sentencepiece(keys, tokens, types, ids), True
    # Older converters left some named tokens as normal ones, but padding may really be one.
    specials = {text for name, text in named.items() if name != "pad_token"}
    specials |= {t for t, type in zip(tokens, types, strict=True) if type in (_UNKNOWN, _CONTROL)}
    backend.add_tokens(
        [
            tokenizers.AddedToken(text, special=text in specials, normalized=False)
            for text, type in zip(tokens, types, strict=True)
            if type == _USER_DEFINED or text in specials
        ]
    )

    around = {
        name: ids[named[name]]
        for name, default in (("bos_token", adds_bos), ("eos_token", False))
        if keys.flag(f"{_GGML}add_{name}", default) and name in named
    }
    backend.post_processor = processors.TemplateProcessing(
        single=[name for name in ("bos_token", "$A", "eos_token") if name in (*around, "$A")],
        special_tokens=list(around.items()),
    )
    ends = [named[name] for name in ("eos_token", "eot_token", "eom_token") if name in named]
    ends += [end for end, beside in _ENDS.items() if end in specials and (beside or end) in ids]
    stated = {key: keys.one(key, float) for key in _SAMPLING.values()}
    return Stored(
        backend=backend,
        named=named,
        template=keys.one(_TEMPLATE, str),
        template_path=keys.path,
        stop_ids={ids[end] for end in ends},
        sampling=check_sampling(keys.path, stated, _SAMPLING),
    )


def _refusal(keys: Keys, cause: str) -> UnsupportedError:
    return UnsupportedError(f"{keys.path}: {cause}, so vkmoe cannot rebuild it exactly; {WAY_ON}")


def _number(tokens: list[str]) -> dict[str, int]:
    """A token that comes twice is encoded as its first id. Its second gives no text."""
    return dict(zip(reversed(tokens), reversed(range(len(tokens))), strict=True))


def _read_named(keys: Keys, tokens: list[str]) -> dict[str, str]:
    named = {}
    for name, key in _NAMED.items():
        id = keys.one(key, float)
        if id is None or id in (-1, 2**32 - 1):
            continue
        if not id.is_integer() or not 0 <= id < len(tokens):
            raise FileError(f"{keys.path}: key {key} is {id:g}, but there are {len(tokens)} tokens")
        named[name] = tokens[int(id)]
    return named


def _build_byte_level(keys: Keys, ids: dict[str, int]) -> tuple[tokenizers.Tokenizer, bool]:
    """And whether it adds BOS by default."""
    name = keys.one(_GGML + "pre", str)
    if name is None:
        raise _refusal(keys, f"its tokenizer lacks the key {_GGML}pre")
    if not (split := SPLITS.get(name)):
        raise _refusal(keys, f"its tokenizer splits text in the manner of {name!r:.50}")
    merges = [merge.partition(" ")[::2] for merge in keys.all(_GGML + "merges", str)]
    if not merges:
        raise _refusal(keys, f"its tokenizer lacks the key {_GGML}merges")
    backend = tokenizers.Tokenizer(models.BPE(ids, merges, ignore_merges=split.whole_words))
    if split.composes:
        backend.normalizer = normalizers.NFC()
    steps = [pre_tokenizers.Split(tokenizers.Regex(p), "isolated") for p in split.patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*steps, to_bytes])
    backend.decoder = decoders.ByteLevel()
    return backend, split.adds_bos


def _build_sentencepiece(
    keys: Keys, tokens: list[str], types: list[float], ids: dict[str, int]
) -> tokenizers.Tokenizer:
    """SentencePiece joins the two neighbours that make the token with the best score."""
    if keys.flag(_GGML + "remove_extra_whitespaces", False):
        raise _refusal(keys, "its tokenizer normalises spaces")
    scores = keys.all(_GGML + "scores", float, len(tokens))
    normal = {text: scores[id] for text, id in ids.items() if types[id] == _NORMAL}
    if len(set(normal.values())) < 2:
        raise _refusal(keys, "its tokenizer's scores are all the same")
    if max(map(len, normal)) > 1024:
        raise _refusal(keys, "its tokenizer has a token of over 1024 characters")
    merges = [
        (text[:cut], text[cut:])
        for text in sorted(normal, key=lambda text: (-normal[text], ids[text]))
        for cut in range(1, len(text))
        if text[:cut] in normal and text[cut:] in normal
    ]
    unknown = tokens[types.index(_UNKNOWN)] if _UNKNOWN in types else None
    model = models.BPE(ids, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True)
    backend = tokenizers.Tokenizer(model)
    scheme = "always" if keys.flag(_GGML + "add_space_prefix", True) else "never"
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    backend.decoder = decoders.Metaspace(prepend_scheme=scheme)
    return backend
