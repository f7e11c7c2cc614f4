"""`experts_implementation="vkmoe"`: routed experts on the default device, the rest in PyTorch."""

import math
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

import torch
from transformers.activations import SiLUActivation

from .._arrays import int32s
from .._description import Rules
from .._errors import UnsupportedError
from .._gradient import refuse_backward
from .._layer import Experts, Layer
from ._watch import Watch

_WEIGHTS = "gate_up_proj", "down_proj"
_BIASES = "gate_up_proj_bias", "down_proj_bias"
_DTYPES = torch.float32, torch.float16, torch.bfloat16


class _State(NamedTuple):
    """All that an upload depends on, but for the weights' values."""

    top_k: int
    rules: Rules
    layout: object


class _Upload(NamedTuple):
    state: _State
    watches: list[Watch]
    layer: Layer


_uploads: WeakKeyDictionary[torch.nn.Module, _Upload] = WeakKeyDictionary()
_frozen: WeakSet[torch.nn.Module] = WeakSet()


def _refusal(module: object, what: str) -> UnsupportedError:
    return UnsupportedError(f"vkmoe cannot compute {type(module).__name__}: {what}")


def _clamp(module: Any) -> float:
    if not module.limit > 0:
        raise _refusal(module, f"its limit is {module.limit}, but must be positive")
    return 0.0 if math.isinf(module.limit) else float(module.limit)


def _rules_of(module: Any) -> Rules:
    gating = getattr(module._apply_gate, "__qualname__", "unnamed")
    if gating == "GptOssExperts._apply_gate":
        if module.alpha != 1.702:
            raise _refusal(module, f"its alpha is {module.alpha}, but must be 1.702")
        return Rules(activation="gpt-oss", clamp=_clamp(module))
    if gating not in ("_default_apply_gate", "DeepseekV4Experts._apply_gate"):
        raise _refusal(module, f"it has an _apply_gate of its own, {gating}")
    if not module.is_concatenated:
        raise _refusal(module, "is_concatenated is false")
    act_fn = module.act_fn
    if act_fn is not torch.nn.functional.silu and type(act_fn) not in (
        SiLUActivation,
        torch.nn.SiLU,
    ):
        raise _refusal(module, f"its act_fn is {act_fn}, but must be SiLU")
    return Rules() if gating == "_default_apply_gate" else Rules(clamp=_clamp(module))


def _upload(module: Any, tensors: list[torch.Tensor], state: _State) -> _Upload:
    for name, tensor in zip(_WEIGHTS + _BIASES, tensors, strict=False):
        if type(tensor) is not torch.Tensor or tensor.dtype not in _DTYPES or not tensor.is_cpu:
            found = f"a {type(tensor).__name__} of {tensor.dtype} on {tensor.device}"
            raise _refusal(
                module, f"{name} is {found}, but must be float32, float16 or bfloat16 on the CPU"
            )

    def split(fused: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return fused.chunk(2, dim=1) if module.is_concatenated else (fused[:, ::2], fused[:, 1::2])

    gate_up, down = (tensor.mT if module.is_transposed else tensor for tensor in tensors[:2])
    arrays = [*split(gate_up), down]
    if module.has_bias:
        arrays += [*split(tensors[2]), tensors[3]]
    # First, so that a write during the upload is noticed. The upload refuses an empty tensor.
    watches = [Watch(tensor) for tensor in tensors if tensor.numel() and module not in _frozen]
    layer = Layer.from_arrays(Experts(*arrays), top_k=state.top_k, rules=state.rules)
    return _Upload(state, watches, layer)


def _is_current(upload: _Upload, state: _State, top_k_index: torch.Tensor) -> bool:
    """Only the chosen experts reach the output. A change to another is found when it is chosen."""
    ids = set(int32s("top_k_index", top_k_index).ravel().tolist())
    chosen = [expert for expert in ids if 0 <= expert < upload.layer.description.experts]
    return upload.state == state and all(watch.is_unchanged(chosen) for watch in upload.watches)


def experts_forward(
    module: Any, hidden_states: torch.Tensor, top_k_index: torch.Tensor, top_k_weights: torch.Tensor
) -> torch.Tensor:
    """transformers has no call for loading, so weights are uploaded when first seen."""
    if not module.has_gate:
        raise _refusal(module, "has_gate is false, and vkmoe's experts are gated")
    tensors = [getattr(module, name) for name in _WEIGHTS + (_BIASES if module.has_bias else ())]
    views = [(t.data_ptr(), t.dtype, t.shape, t.stride()) for t in tensors]
    layout = module.is_transposed, module.is_concatenated, views
    state = _State(top_k_index.shape[-1], _rules_of(module), layout)
    upload = _uploads.get(module)
    if upload is None or not _is_current(upload, state, top_k_index):
        # The old copy leaves the device first, as there may be no room for both.
        del upload
        _uploads.pop(module, None)
        upload = _uploads[module] = _upload(module, [t.detach() for t in tensors], state)
    output = upload.layer.experts(hidden_states, top_k_index, top_k_weights)
    return refuse_backward(output, output, *tensors)


def release(model: torch.nn.Module) -> None:
    """Frees the device's copy of the experts that the hook uploaded. The next use uploads again."""
    for module in model.modules():
        _uploads.pop(module, None)
        _frozen.discard(module)


def freeze(model: torch.nn.Module) -> None:
    """Promises that the experts stay as they are now until `release`, so the hook stops looking."""
    release(model)
    _frozen.update(model.modules())
