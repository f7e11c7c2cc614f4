"""From a model's name on the Hugging Face hub to its files on this machine."""

import os
import re
from collections.abc import Callable, Collection
from pathlib import Path

from . import _native
from ._errors import Error, FileError
from ._json import read_json

_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(.+))?", re.ASCII)
_PART = re.compile(r"-\d{5}-of-(\d{5})\.gguf$")
_QUANTISATION = re.compile(
    r"(?<![A-Z0-9])(?:UD-)?(?:[IT]?Q\d(?:_(?:\d|[KSML]|X+[SL]|NL))*|B?FP?16|FP?32|MXFP4(?:_MOE)?)"
    r"(?![A-Z0-9])"
)
_USUAL_QUANTISATION = "Q4_K_M"
_SINGLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_SMALL_FILES = (
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "hf_quant_config.json",
    "quantize_config.json",
    "quant_config.json",
)
_LISTING_SECONDS = 15


def locate(
    source: str | os.PathLike[str], *, revision: str | None = None, weights: bool = True
) -> Path:
    """A path as it is, the folder of `owner/name`, or the first part of `owner/name:Q4_K_M`.

    Downloads what the hub's cache lacks; without `weights`, only what a tokenizer needs.
    """
    text = os.fspath(source)
    if os.path.exists(text):
        return Path(text)
    named = _NAME.fullmatch(source) if isinstance(source, str) else None
    if not named or (not named[2] and text.endswith((".gguf", ".safetensors", ".json"))):
        raise FileError(
            f"{text}: no such file or folder; give a model's folder, a .gguf file, or a name on "
            "the Hugging Face hub, as owner/name or owner/name:Q4_K_M"
        )

    from huggingface_hub.errors import GatedRepoError

    try:
        return _choose(text, named[2], weights, *_open_repository(named[1], revision))
    except Error:
        raise
    except GatedRepoError:
        raise FileError(
            f"{text}: the model is gated; accept its terms on the hub, then run `hf auth login`"
        ) from None
    except Exception as error:  # of whichever HTTP library this huggingface_hub uses
        raise FileError(f"{text}: the download failed: {_cause(error)}") from error


def parts_of(gguf: str) -> list[str]:
    """The names of all parts of a GGUF, from that of any."""
    if not (part := _PART.search(gguf)):
        return [gguf]
    stem, count = gguf[: part.start()], max(int(part[1]), 1)
    return [f"{stem}-{number:05}-of-{part[1]}.gguf" for number in range(1, count + 1)]


def _cause(error: Exception) -> str:
    return repr(" ".join(str(error).split())[:300] or type(error).__name__)[1:-1]


def _open_repository(
    name: str, revision: str | None
) -> tuple[Collection[str], Callable[[str], Path], str]:
    """Its files, a function that fetches one, and in words where they are."""
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        info = hub.HfApi().model_info(name, revision=revision, timeout=_LISTING_SECONDS)
    except errors.RevisionNotFoundError:
        raise FileError(f"{name}: the hub has no revision {revision} of it") from None
    except errors.RepositoryNotFoundError:
        problem = "the hub has no such model, or it is private and needs `hf auth login`"
    except errors.HFValidationError:
        raise FileError(f"{name}: no such file or folder, nor a valid name on the hub") from None
    except Exception as error:
        problem = f"the hub cannot be reached ({_cause(error)})"
    else:

        def download(file: str) -> Path:
            # Asking by branch once notes its commit for use offline. Asking by commit takes no
            # request for a file in the cache.
            nonlocal revision
            asked, revision = revision, info.sha
            return Path(hub.hf_hub_download(name, file, revision=asked))

        return {file.rfilename for file in info.siblings or ()}, download, "the repository"

    try:
        folder = Path(
            hub.snapshot_download(name, revision=revision, local_files_only=True, allow_patterns=[])
        )
    except errors.LocalEntryNotFoundError:
        raise FileError(f"{name}: no such file or folder, and {problem}") from None
    files = {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
    return files, folder.joinpath, f"{problem}, and its cache"


def _choose(
    source: str,
    wanted: str | None,
    weights: bool,
    files: Collection[str],
    fetch: Callable[[str], Path],
    place: str,
) -> Path:
    def fetch_all(names: list[str]) -> Path:
        if missing := [name for name in names if name not in files]:
            raise FileError(f"{source}: {place} lacks {missing[0]!r}")
        first, *_ = map(fetch, names)
        return first

    ggufs = _list_ggufs(files)
    stored = _SINGLE if _SINGLE in files else _INDEX
    if wanted or (ggufs and (stored if weights else "tokenizer.json") not in files):
        parts = parts_of(_choose_gguf(f"{source}: {place}", ggufs, wanted))
        return fetch_all(parts if weights else parts[:1])

    if weights and stored not in files:
        raise FileError(f"{source}: {place} has no {_SINGLE}, index of shards or GGUF")
    small = [name for name in _SMALL_FILES if name in files]
    folder = fetch_all(["config.json", *small] if weights else small or ["tokenizer.json"]).parent
    if weights:
        _native.open_checkpoint(os.fsencode(folder), (0, 0))  # refuses a family before the wait
        fetch_all([stored])
    if weights and stored == _INDEX:
        shards = read_json(folder / _INDEX).get("weight_map")
        if not shards or not isinstance(shards, dict):
            raise FileError(f"{folder / _INDEX}: weight_map must give the file of each tensor")
        fetch_all(sorted({str(shard).removeprefix("./") for shard in shards.values()}))
    return folder


def _list_ggufs(files: Collection[str]) -> dict[str, str]:
    """The first part of each model, with its quantisation or ""."""
    found = {}
    for file in sorted(files):
        name = file.rpartition("/")[2].lower()
        label = ["", *_QUANTISATION.findall(file.upper())][-1]
        if name.endswith(".gguf") and "mmproj" not in name and (label or "imatrix" not in name):
            found[_PART.sub(r"-00001-of-\1.gguf", file)] = label
    return found


def _choose_gguf(place: str, ggufs: dict[str, str], wanted: str | None) -> str:
    if not ggufs:
        raise FileError(f"{place} has no GGUF; leave out :{wanted}, or name a repository of GGUFs")
    if not wanted and len(ggufs) == 1:
        return next(iter(ggufs))
    key = (wanted or _USUAL_QUANTISATION).upper()
    matches = [file for file, label in ggufs.items() if key in (label, file.upper())]
    matches = matches or [file for file, label in ggufs.items() if label == f"UD-{key}"]
    if len(matches) == 1:
        return matches[0]
    labels = list(ggufs.values())
    choices = [
        label if label and labels.count(label) == 1 else repr(file)
        for file, label in ggufs.items()
        if file in matches or not matches
    ]
    raise FileError(
        f"{place} has {len(matches) or 'no'} GGUFs of {wanted or _USUAL_QUANTISATION}; "
        f"after the colon in owner/name:, give one of {', '.join(choices)}"
    )
