"""Building a model whose MoE blocks PyTorch never holds."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

import torch
from tqdm.auto import tqdm
from transformers import (
    CONFIG_MAPPING,
    MODEL_FOR_CAUSAL_LM_MAPPING,
    PreTrainedConfig,
    PreTrainedModel,
)

from .._arrays import Numbers
from .._checkpoint import Checkpoint
from .._description import Rules
from .._device import Device, DeviceOptions, Which, choose_device
from .._errors import ArgumentError, FileError, OutOfMemoryError, UnsupportedError
from .._hub import locate
from .._layer import Layer
from ._block import MoeBlock, share_attention_mask
from ._match import open_matching

# Families that transformers runs under another name. DeepSeekMoE is Llama but for its MoE blocks.
_KNOWN_AS = {"deepseek": "llama", "kimi_k2": "deepseek_v3"}


def _read_config(checkpoint: Checkpoint) -> PreTrainedConfig:
    family = _KNOWN_AS.get(checkpoint.family, checkpoint.family)
    if family not in CONFIG_MAPPING:
        raise UnsupportedError(
            f'model_type is "{family}", whose attention transformers lacks; its MoE layers run '
            "one at a time, as vkmoe.Layer"
        )
    keys, _ = PreTrainedConfig.get_config_dict(checkpoint.path)
    if (outer := keys.pop("model_type", None)) != checkpoint.family:
        raise UnsupportedError(f'model_type is "{outer}", but load takes no multimodal model')
    # It concerns only the experts, for which transformers would ask for Triton kernels.
    if (keys.get("quantization_config") or {}).get("quant_method") == "mxfp4":
        del keys["quantization_config"]
    return CONFIG_MAPPING[family].from_dict(keys)


def _fast_dtype(config: PreTrainedConfig) -> torch.dtype:
    """Without instructions for a 16-bit type, PyTorch takes several times as long on a prompt."""
    native = config.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def _load_layers(
    experts: Checkpoint,
    rules: dict[int, Rules],
    device: Device,
    loads: Mapping[int, Numbers],
    biased: bool,
    progress: bool,
) -> dict[int, Layer]:
    if unknown := loads.keys() - rules.keys():
        raise ArgumentError(f"loads names {unknown}, but the MoE layers are {list(rules)}")
    if refusal := device.estimate(experts, layers=rules).refusal:
        raise OutOfMemoryError(f"{experts.path} does not fit: {refusal}")
    total = sum(experts.describe(index).device_bytes for index in rules)
    layers: dict[int, Layer] = {}
    start = 0
    with tqdm(
        desc="Loading experts", total=total, unit="B", unit_scale=True, disable=not progress
    ) as bar:

        def show(done: int, _: int) -> None:
            bar.update(start + done - bar.n)

        for index in rules:
            layers[index] = Layer.from_checkpoint(
                experts,
                index,
                rules=rules[index],
                selection_bias=biased and not experts.describe(index).hash_rows,
                loads=loads.get(index),
                device=device,
                progress=show,
            )
            start += experts.describe(index).device_bytes
    return layers


def _hollow_class(base: Any, name: str, indices: tuple[int, ...]) -> Any:
    """`base` without its MoE blocks. from_pretrained builds a model with no storage, and then reads
    only the tensors that the model has."""

    def initialize(self: Any, config: Any) -> None:
        base.__init__(self, config)
        layers = self.model.layers
        found = tuple(
            i for i, layer in enumerate(layers) if hasattr(getattr(layer, name), "experts")
        )
        if found != indices and config.model_type != "llama":
            raise UnsupportedError(
                f"transformers reads MoE layers {found} from config.json, but vkmoe {indices}"
            )
        for index in indices:
            setattr(layers[index], name, torch.nn.Identity())
        taken = rf"layers\.({'|'.join(map(str, indices))})\.{name}\."
        self._keys_to_ignore_on_load_unexpected = {
            *(self._keys_to_ignore_on_load_unexpected or ()),
            taken,
        }

    # transformers renames a checkpoint's tensors only for classes from its own modules.
    return type(base.__name__, (base,), {"__init__": initialize, "__module__": base.__module__})


def _add_no_scores(module: object, args: object, output: torch.Tensor) -> tuple[torch.Tensor, None]:
    return output, None


def _refuse_router_logits(module: Any, args: object, kwargs: dict[str, Any]) -> None:
    if kwargs.get("output_router_logits", getattr(module.config, "output_router_logits", False)):
        raise UnsupportedError(
            "output_router_logits and the load-balancing loss need the routers in PyTorch: set it "
            'to False, in model.config too, or use experts_implementation="vkmoe"'
        )


def load(
    path: str | os.PathLike[str],
    *,
    experts: str | os.PathLike[str] | None = None,
    device: Device | Which = None,
    loads: Mapping[int, Numbers] | None = None,
    selection_bias: bool = False,
    dtype: torch.dtype | str | None = None,
    attn_implementation: str | None = None,
    revision: str | None = None,
    progress: bool = True,
    **options: Unpack[DeviceOptions],
) -> PreTrainedModel:
    """A causal language model with its MoE blocks on a Vulkan device, and the rest on the CPU.

    `path` is a folder or a name on the Hugging Face hub, there at `revision`. `experts` is a GGUF
    of the same model to take the MoE blocks from: a path, or as in "owner/name:Q4_K_M". `dtype` and
    `attn_implementation` are as in from_pretrained, and concern the rest of the model. Without a
    `dtype`, a bfloat16 model stays so where the CPU has instructions for that, and any other runs
    in float32.

    `device` is a `vkmoe.Device`, or what opens one with `options`, such as "0,1" with
    `memory="12G"`. `loads`, by layer index, and `selection_bias` are as in `Layer.from_checkpoint`.
    """
    folder = locate(path, revision=revision)
    if not folder.is_dir():
        raise FileError(f"{path} is a file, but must be a model's folder; a GGUF goes in experts=")
    checkpoint = Checkpoint(folder)
    config = _read_config(checkpoint)
    name = "block_sparse_moe" if config.model_type == "granitemoe" else "mlp"
    base: Any = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)]
    source = checkpoint if experts is None else open_matching(locate(experts), checkpoint)
    rules = {index: checkpoint.describe(index).rules for index in checkpoint.moe_layers}
    opened = choose_device(device, options)
    layers = _load_layers(source, rules, opened, loads or {}, selection_bias, progress)
    del checkpoint, source  # which unmaps the experts' pages

    model: PreTrainedModel
    model, report = _hollow_class(base, name, tuple(layers)).from_pretrained(
        str(folder),
        config=config,
        dtype=dtype or _fast_dtype(config),
        attn_implementation=attn_implementation,
        output_loading_info=True,
    )
    # transformers would go on with random values.
    if missing := sorted(report["missing_keys"]):
        raise FileError(
            f"{folder} lacks {len(missing)} of the model's tensors, such as {missing[0]}"
        )
    model.__class__ = base
    for index, layer in layers.items():
        block = MoeBlock(layer).eval()
        if config.model_type == "gpt_oss":  # whose decoder layer unpacks a pair
            block.register_forward_hook(_add_no_scores)
        model.set_submodule(f"model.layers.{index}.{name}", block)
    decoder = model.get_submodule("model")
    decoder.register_forward_pre_hook(_refuse_router_logits, with_kwargs=True)
    share_attention_mask(decoder)
    return model
