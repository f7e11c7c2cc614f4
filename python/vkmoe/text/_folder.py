"""The tokenizer, chat template and defaults of a Hugging Face folder."""

from pathlib import Path
from typing import Any

import tokenizers

from .._errors import FileError
from .._json import read_json, read_text
from ._stored import WAY_ON, Stored, blaming, check_sampling

_SAMPLING = "temperature", "top_k", "top_p", "min_p", "repetition_penalty"


def read_folder(folder: Path) -> Stored:
    path, config_path = folder / "tokenizer.json", folder / "tokenizer_config.json"
    if not path.exists():
        raise FileError(f"{folder}: the folder has no tokenizer.json; {WAY_ON}")
    with blaming(path):
        backend = tokenizers.Tokenizer.from_str(read_text(path))
    backend.no_truncation()
    backend.no_padding()

    config = read_json(config_path)
    if "added_tokens_decoder" not in config:  # an older folder
        config |= read_json(folder / "special_tokens_map.json")
    with blaming(config_path):
        named = _add_tokens(backend, config)

    stop_ids = {backend.token_to_id(named["eos_token"])} if "eos_token" in named else set()
    for name in "config.json", "generation_config.json":
        if (folder / name).exists():
            stop_ids |= _read_stop_ids(folder / name)

    template_path = folder / "chat_template.jinja"
    has_file = template_path.exists()
    return Stored(
        backend=backend,
        named=named,
        template=read_text(template_path) if has_file else _default_template(config_path, config),
        template_path=template_path if has_file else config_path,
        stop_ids={id for id in stop_ids if id is not None},
        sampling=_read_sampling(folder),
    )


def _add_tokens(backend: tokenizers.Tokenizer, config: dict[str, Any]) -> dict[str, str]:
    """Adds those that only the config lists or calls special, and returns those with a name."""

    def spelling(token: Any) -> Any:
        return token["content"] if isinstance(token, dict) else token

    more = config.get("extra_special_tokens") or config.get("additional_special_tokens") or []
    named = {
        key: spelling(token)
        for key, token in (config | (more if isinstance(more, dict) else {})).items()
        if key.endswith("_token") and token and isinstance(token, str | dict)
    }
    specials = [*named.values(), *map(spelling, more if isinstance(more, list) else [])]
    listed = sorted((config.get("added_tokens_decoder") or {}).items(), key=lambda row: int(row[0]))
    flags = "lstrip", "rstrip", "normalized", "single_word", "special"
    tokens = {token.content: token for token in backend.get_added_tokens_decoder().values()}
    for _, token in listed:
        stated = {flag: token[flag] for flag in flags if flag in token}
        tokens[token["content"]] = tokenizers.AddedToken(token["content"], **stated)
    for text in specials:
        tokens.setdefault(text, tokenizers.AddedToken(text, special=True)).special = True
    backend.add_tokens(list(tokens.values()))
    return named


def _default_template(path: Path, config: dict[str, Any]) -> str | None:
    template = config.get("chat_template")
    if isinstance(template, list) and all(isinstance(entry, dict) for entry in template):
        template = {str(entry.get("name")): entry.get("template") for entry in template}
    if isinstance(template, dict):
        template = template.get("default")
    if template is not None and not isinstance(template, str):
        raise FileError(f"{path}: chat_template must be a string, or a list of named templates")
    return template


def _read_stop_ids(path: Path) -> set[int]:
    stated = read_json(path).get("eos_token_id")
    ids = stated if isinstance(stated, list) else [] if stated is None else [stated]
    if not all(isinstance(id, int | float) and id % 1 == 0 for id in ids):
        raise FileError(f"{path}: eos_token_id is {stated!r:.50}, but must be an id or a list")
    return {int(id) for id in ids if id >= 0}


def _read_sampling(folder: Path) -> dict[str, float | int]:
    path = folder / "generation_config.json"
    if not path.exists():
        path = folder / "config.json"
    config = read_json(path)
    sampling = check_sampling(path, config, {key: key for key in _SAMPLING})
    if config.get("do_sample"):
        return {"temperature": 1.0, "top_k": 50} | sampling  # transformers' defaults
    sampling.pop("temperature", None)
    return sampling
