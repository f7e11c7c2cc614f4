"""What `load` does with GGUF experts, other files, and the rest of transformers' interface."""

import copy
import json
import shutil
from functools import partial

import pytest
import torch
from families import generate, load_stock, make_model, prompts, worst_error
from files import write_gguf
from safetensors.torch import load_file, save_file
from transformers.integrations.mxfp4 import convert_moe_packed_tensors
from whole_models import BIASED, CASES, LATENT, as_folder

import vkmoe
from vkmoe.transformers import blocks, load

INPUTS = prompts([5])


def copy_with(folder, to, **keys):
    shutil.copytree(folder, to, dirs_exist_ok=True)
    config = json.loads((folder / "config.json").read_text())
    (to / "config.json").write_text(json.dumps(config | keys))


def q8_0(tensor):
    """Rounds the tensor in place, and returns its blocks."""
    runs = tensor.view(-1, 32)
    scales = (runs.abs().amax(1, keepdim=True) / 127).half()
    codes = (runs / scales).round().to(torch.int8)
    runs.copy_(codes * scales.float())
    return torch.cat([scales.view(torch.int8), codes], 1)


def convert(model, path, **changes):
    """A DeepSeek-V3 as a GGUF that states no group limit, scoring, norm or scale."""
    keys = dict(
        block_count=3,
        leading_dense_block_count=1,
        embedding_length=64,
        expert_count=8,
        expert_used_count=2,
    )
    tensors = {}
    for index in 1, 2:
        state = model.model.layers[index].mlp.state_dict()
        for source, name, quantised in [
            ("gate.weight", "ffn_gate_inp.weight", False),
            ("gate.e_score_correction_bias", "exp_probs_b.bias", False),
            ("experts.gate_up_proj", "ffn_gate_up_exps.weight", True),
            ("experts.down_proj", "ffn_down_exps.weight", True),
            *(
                (f"shared_experts.{part}_proj.weight", f"ffn_{part}_shexp.weight", True)
                for part in ("gate", "up", "down")
            ),
        ]:
            tensor = state[source]
            data = (q8_0(tensor) if quantised else tensor).numpy().tobytes()
            tensors[f"blk.{index}.{name}"] = (8 if quantised else 0, tensor.shape[::-1], [data])
    named = {f"deepseek2.{key}": value for key, value in (keys | changes).items()}
    write_gguf(path, {"general.architecture": "deepseek2"} | named, tensors)
    return path


def test_gguf_experts_follow_the_configs_rules(saved, tmp_path):
    stock = load_stock(saved("deepseek_v3"))
    model = load(saved("deepseek_v3"), experts=convert(stock, tmp_path / "model.gguf"))
    assert model.model.layers[1].mlp.layer.description.formats == ("q8_0",) * 3
    (tokens, logits), (expected_tokens, expected) = generate(model, INPUTS), generate(stock, INPUTS)
    assert torch.equal(tokens, expected_tokens)
    assert worst_error(logits, expected) < 5e-3


def test_another_models_gguf_is_refused(saved, tmp_path):
    folder, path = saved("deepseek_v3"), tmp_path / "model.gguf"
    stock = load_stock(folder)
    with pytest.raises(vkmoe.ArgumentError, match="top_k in layer 1 is 3, not 2"):
        load(folder, experts=convert(stock, path, expert_used_count=3))
    with pytest.raises(vkmoe.ArgumentError, match=r"MoE layers are \[1\], not \[1, 2\]"):
        load(folder, experts=convert(stock, tmp_path / "short.gguf", block_count=2))
    stock.model.layers[2].mlp.gate.weight.data *= 1.01
    with pytest.raises(vkmoe.ArgumentError, match="router of layer 2 differs"):
        load(folder, experts=convert(stock, tmp_path / "tuned.gguf"))
    with pytest.raises(vkmoe.FileError, match="experts="):
        load(path)


@pytest.mark.parametrize("options", [{"max_shard_size": "100KB"}, {"save_original_format": False}])
def test_other_layouts_give_the_same_bits(saved, tmp_path, options):
    make_model("mixtral").save_pretrained(tmp_path, **options)
    assert torch.equal(load(tmp_path)(**INPUTS).logits, load(saved("mixtral"))(**INPUTS).logits)


def test_v4_as_released_has_no_model_prefix(saved, tmp_path):
    folder = saved("deepseek_v4")
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    tensors = load_file(folder / "model.safetensors")
    bare = {name.removeprefix("model."): tensor for name, tensor in tensors.items()}
    save_file(bare, tmp_path / "model.safetensors")
    assert torch.equal(load(tmp_path)(**INPUTS).logits, load(folder)(**INPUTS).logits)


def test_fp8_checkpoint(saved, tmp_path):
    fp8 = {"quant_method": "fp8", "weight_block_size": [32, 32]}
    copy_with(saved("mixtral"), tmp_path, quantization_config=fp8)
    tensors = load_file(saved("mixtral") / "model.safetensors")
    for name, tensor in list(tensors.items()):
        if ".experts." in name or "self_attn" in name:
            tensors[name] = (tensor * 64).to(torch.float8_e4m3fn)
            tensors[name + "_scale_inv"] = torch.full([size // 32 for size in tensor.shape], 1 / 64)
    save_file(tensors, tmp_path / "model.safetensors")
    model = load(tmp_path)
    assert model.model.layers[0].mlp.layer.description.formats == ("fp8",) * 3
    assert worst_error(model(**INPUTS).logits, load_stock(tmp_path)(**INPUTS).logits) < 5e-3


def test_absent_keys_take_transformers_defaults(saved, tmp_path):
    shutil.copytree(saved("deepseek_v3"), tmp_path, dirs_exist_ok=True)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["routed_scaling_factor"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert load(tmp_path).model.layers[1].mlp.layer.description.rules.scale == 2.5


def test_a_hub_name_is_found_in_the_cache(saved, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--vkmoe--small", "0" * 40
    shutil.copytree(saved("mixtral"), repository / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert load("vkmoe/small", revision=commit).name_or_path.endswith(commit)
    with pytest.raises(vkmoe.FileError, match="vkmoe/absent: no such file or folder"):
        load("vkmoe/absent")


def test_missing_tensors_are_refused(saved, tmp_path):
    shutil.copytree(saved("mixtral"), tmp_path, dirs_exist_ok=True)
    tensors = load_file(saved("mixtral") / "model.safetensors")
    del tensors["model.norm.weight"]
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(vkmoe.FileError, match=r"model\.norm\.weight"):
        load(tmp_path)


INDEXED = dict(index_n_heads=2, index_head_dim=32, index_topk=3)
MORE_FAMILIES = {name: CASES[name] for name in ("deepseek-moe", "kimi-k2", "glm-4.7-flash")}
MORE_FAMILIES["v3.2"] = partial(as_folder, "deepseek_v32", BIASED | LATENT | INDEXED)


@pytest.mark.parametrize("case", MORE_FAMILIES)
def test_more_families(tmp_path, case):
    folder, stock = MORE_FAMILIES[case](tmp_path)
    model = load(folder, dtype=torch.float32)
    assert list(blocks(model)) == [1]
    assert 0 < worst_error(model(**INPUTS).logits, stock(**INPUTS).logits) < 5e-3


def test_gpt_oss_in_mxfp4(saved, tmp_path):
    copy_with(saved("gpt_oss"), tmp_path, quantization_config={"quant_method": "mxfp4"})
    stock, tensors = load_stock(saved("gpt_oss")), load_file(tmp_path / "model.safetensors")
    for name in [name for name in tensors if name.endswith("_proj")]:
        experts, columns, rows = tensors.pop(name).shape
        codes = torch.randint(256, (experts, rows, columns // 32, 16), dtype=torch.uint8)
        scales = torch.randint(121, 124, codes.shape[:3], dtype=torch.uint8)
        tensors |= {f"{name}_blocks": codes, f"{name}_scales": scales}
        stock.get_parameter(name).data.copy_(convert_moe_packed_tensors(codes, scales))
    save_file(tensors, tmp_path / "model.safetensors")
    model = load(tmp_path)
    assert blocks(model)[0].layer.description.formats == ("fp4",) * 3
    assert worst_error(model(**INPUTS).logits, stock(**INPUTS).logits) < 5e-3


def test_what_transformers_cannot_run_is_refused(saved, tmp_path):
    copy_with(saved("deepseek_v4"), tmp_path, model_type="deepseek_v41")
    with pytest.raises(vkmoe.UnsupportedError, match='deepseek_v41", whose attention'):
        load(tmp_path)
    text = json.loads((saved("deepseek_v3") / "config.json").read_text())
    copy_with(saved("deepseek_v3"), tmp_path, model_type="kimi_k25", text_config=text)
    with pytest.raises(vkmoe.UnsupportedError, match='kimi_k25", but load takes no multimodal'):
        load(tmp_path)


@pytest.mark.parametrize(
    ("stored", "native", "asked", "expected"),
    [
        ("bfloat16", True, None, torch.bfloat16),
        ("bfloat16", False, None, torch.float32),
        ("float16", True, None, torch.float32),
        ("bfloat16", False, "auto", torch.bfloat16),
    ],
)
def test_the_dtype_suits_the_cpu(saved, tmp_path, monkeypatch, stored, native, asked, expected):
    monkeypatch.setattr("torch.cpu._is_avx512_bf16_supported", lambda: native)
    copy_with(saved("mixtral"), tmp_path, dtype=stored)
    assert load(tmp_path, dtype=asked).dtype == expected


@pytest.mark.parametrize("progress", [True, False])
def test_progress(saved, capsys, progress):
    load(saved("mixtral"), progress=progress)
    assert ("Loading experts: 100%" in capsys.readouterr().err) == progress


def test_dtype_moves_and_copies(saved):
    model = load(saved("mixtral"))
    expected = model(**INPUTS).logits
    assert torch.equal(copy.deepcopy(model).to("cpu")(**INPUTS).logits, expected)
    for dtype in torch.float16, torch.bfloat16:
        logits = model.to(dtype)(**INPUTS).logits
        assert logits.dtype == dtype
        assert worst_error(logits, expected) < 3e-2
    with pytest.raises(vkmoe.ArgumentError, match="float64"):
        model.double()(**INPUTS)


def test_what_needs_the_blocks_in_pytorch_is_refused(saved, tmp_path):
    model = load(saved("mixtral"))
    for words, call in {
        "output_router_logits": lambda: model(**INPUTS, output_router_logits=True),
        "state_dict": model.state_dict,
        "save_pretrained": lambda: model.save_pretrained(tmp_path),
        "load_state_dict": lambda: model.load_state_dict(make_model("mixtral").state_dict()),
        "gradients": lambda: model(**INPUTS).logits.sum().backward(),
    }.items():
        with pytest.raises(vkmoe.UnsupportedError, match=words):
            call()


def test_hash_layers_need_token_ids(saved):
    with pytest.raises(vkmoe.ArgumentError, match="token_ids"):
        load(saved("deepseek_v4"))(inputs_embeds=torch.ones(1, 3, 64))
