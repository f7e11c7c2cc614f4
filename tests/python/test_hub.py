"""Finding a model by its path or its name, on a mock of the hub."""

import json
import os
from pathlib import Path

import pytest
from huggingface_hub import constants
from mock_hub import MockHub
from text_models import make_folder, make_gguf

import vkmoe
from vkmoe._hub import locate
from vkmoe.text import Tokenizer

CONFIG = json.dumps({"model_type": "olmoe"}).encode()
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = "model.safetensors.index.json"
SPARE = ["pytorch_model.bin", "consolidated.safetensors", "onnx/config.json", "original/a.pth"]
SPARE += ["original/model.safetensors", "README.md", "model-Q4_K_M.gguf"]
PARTS = [f"Q8_0/M-Q8_0-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
GGUFS = ["M-Q4_K_M.gguf", "M-Q4_K.gguf", "M-IQ4_XS.gguf", "m.q4_0.gguf", "M-Q4_0_4_4.gguf"]
GGUFS += ["M-F16.gguf", "M-BF16.gguf", "mmproj-F16.gguf", "mmproj-F32.gguf", "imatrix.gguf"]
GGUFS += ["M-UD-Q2_K_XL.gguf", "M-Q5_K_S.gguf", "M-i1-Q5_K_S.gguf", "Q6_K/M.gguf", *PARTS]


def filled(names):
    return {name: name.encode() for name in names}


@pytest.fixture
def hub(offline, monkeypatch, tmp_path):
    with MockHub() as hub:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.chdir(tmp_path)
        index = json.dumps({"weight_map": dict(zip("ab", SHARDS, strict=True))}).encode()
        hub.models["a/folder"] = {"config.json": CONFIG, INDEX: index}
        hub.models["a/folder"] |= filled(["tokenizer.json", *SHARDS, *SPARE])
        hub.models["a/gguf"] = {"config.json": CONFIG} | filled(GGUFS)
        yield hub


def test_a_folder_gets_only_the_files_that_are_read(hub):
    folder = locate("a/folder", weights=False)
    assert sorted(os.listdir(folder)) == ["config.json", "tokenizer.json"]
    assert locate("a/folder") == locate("a/folder") == folder
    assert sorted(hub.downloads) == ["config.json", *SHARDS, INDEX, "tokenizer.json"]


@pytest.mark.parametrize(
    ("suffix", "files"),
    [
        (":Q4_K_M", ["M-Q4_K_M.gguf"]),
        (":q4_k", ["M-Q4_K.gguf"]),
        (":Q4_0", ["m.q4_0.gguf"]),
        (":F16", ["M-F16.gguf"]),
        (":Q2_K_XL", ["M-UD-Q2_K_XL.gguf"]),
        (":Q6_K", ["Q6_K/M.gguf"]),
        (":M-i1-Q5_K_S.gguf", ["M-i1-Q5_K_S.gguf"]),
        (":Q8_0", PARTS),
        ("", ["M-Q4_K_M.gguf"]),
    ],
)
def test_a_quantisation_gets_its_parts(hub, suffix, files):
    assert locate("a/gguf" + suffix).read_text() == files[0]
    assert hub.downloads == files


def test_the_only_gguf_needs_no_name(hub):
    hub.models["a/one"] = filled([*PARTS, "mmproj.gguf"])
    assert locate("a/one", weights=False).read_text() == PARTS[0]
    assert hub.downloads == PARTS[:1]


def test_a_tokenizer_comes_by_name(hub, tmp_path):
    folder = make_folder(tmp_path / "folder")
    hub.models["a/text"] = {path.name: path.read_bytes() for path in folder.iterdir()}
    hub.models["a/text"]["a-Q4_K_M.gguf"] = make_gguf(tmp_path / "a.gguf", folder).read_bytes()
    chat = [{"role": "user", "content": "Hello"}]
    for name in "a/text", "a/text:Q4_K_M":
        assert Tokenizer(name, revision="v1").encode_chat(chat) == Tokenizer(folder).encode_chat(
            chat
        )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a/gguf:Q4_XS", "no GGUFs of Q4_XS.* BF16, F16, IQ4_XS, Q4_0_4_4, Q4_K, Q4_K_M, "),
        ("a/gguf:F32", "no GGUFs of F32"),
        ("a/gguf:Q5_K_S", "2 GGUFs of Q5_K_S.* of 'M-Q5_K_S.gguf', 'M-i1-Q5_K_S.gguf'$"),
        ("a/two", "no GGUFs of Q4_K_M.* of Q2_K, Q3_K$"),
        ("a/gap:Q8_0", "lacks 'Q8_0/M-Q8_0-00002-of-00003.gguf'"),
        ("a/pickle", "has no model.safetensors"),
        ("a/pickle:Q4_K_M", "has no GGUF; leave out :Q4_K_M"),
        ("a/gated", "accept its terms"),
        ("a/absent", "no such file or folder, and the hub has no such model"),
        ("a/b--c", "no such file or folder"),
    ],
)
def test_refusals_download_nothing(hub, source, message):
    hub.models["a/two"] = filled(["a-Q2_K.gguf", "a-Q3_K.gguf"])
    hub.models["a/gap"] = filled(PARTS[::2])
    hub.models["a/pickle"] = filled(["config.json", "pytorch_model.bin"])
    hub.models["a/gated"] = {"a.gguf": None}
    with pytest.raises(vkmoe.FileError, match=message):
        locate(source)
    assert not hub.downloads


def test_an_absent_revision_is_named(hub):
    with pytest.raises(vkmoe.FileError, match="no revision v2"):
        locate("a/folder", revision="v2")


def test_another_family_is_refused_before_its_weights_come(hub):
    hub.models["a/bert"] = {"config.json": b'{"model_type": "bert"}', "model.safetensors": b"x"}
    with pytest.raises(vkmoe.UnsupportedError, match="bert"):
        locate("a/bert")
    assert hub.downloads == ["config.json"]


@pytest.mark.parametrize("cause", ["offline", "down"])
def test_the_cache_serves_without_a_hub(hub, monkeypatch, cause):
    found = {name: locate(name) for name in ("a/folder", "a/gguf:Q8_0")}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", cause == "offline")
    hub.is_down = cause == "down"
    assert {name: locate(name) for name in found} == found
    (found["a/folder"] / SHARDS[1]).unlink()
    for name, lack in [
        ("a/folder", f"its cache lacks '{SHARDS[1]}'"),
        ("a/gguf:Q4_K", "its cache has no GGUFs of Q4_K.* Q8_0$"),
        ("a/other", ""),
    ]:
        with pytest.raises(vkmoe.FileError, match=f"the hub cannot be reached.*{lack}"):
            locate(name)


def test_a_path_is_never_sent_to_the_hub(hub):
    hub.models["a/b.gguf"] = hub.models["a/gguf"]
    for mistyped in "a/b.gguf", "./a/gguf", "/a/gguf", "gguf", "a/gguf/c", "", Path("a/gguf"):
        with pytest.raises(vkmoe.FileError, match="no such file or folder; give a model's folder"):
            locate(mistyped)
    Path("a/folder").mkdir(parents=True)
    assert locate("a/folder") == Path("a/folder")
    assert not hub.downloads
