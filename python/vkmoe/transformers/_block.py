"""A vkmoe layer in the place of a model's MoE block."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, NoReturn, cast

import torch

from .._balance import Balance
from .._errors import UnsupportedError
from .._layer import Layer
from .._switches import Switches

# Of the model's forward that is running. transformers does not hand it to a block.
_attention_mask: ContextVar[object] = ContextVar("attention_mask", default=None)


def share_attention_mask(decoder: torch.nn.Module) -> None:
    def begin(_: object, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
        _attention_mask.set(args[1] if len(args) > 1 else kwargs.get("attention_mask"))

    def end(*_: object) -> None:
        _attention_mask.set(None)

    decoder.register_forward_pre_hook(begin, with_kwargs=True)
    decoder.register_forward_hook(end, always_call=True)


def _real_tokens(length: int) -> torch.Tensor | None:
    """Which of each sequence's last tokens are no padding. None if all."""
    mask = _attention_mask.get()
    if mask is None:
        return None
    if not isinstance(mask, torch.Tensor) or mask.ndim != 2:
        raise UnsupportedError(
            "balancing tells padding by an attention_mask of [sequences, length], and this one is "
            "already expanded, as for a static cache"
        )
    real = mask[:, -length:] != 0
    return None if real.all() else real


class MoeBlock(torch.nn.Module):
    """Has no parameters: its weights stay on the Vulkan device, whatever `to` is asked.

    Its forwards take `switches` and `shared` as the layer does. With `balancing`, a dict of the
    keywords of `Layer.balance`, each also leaves its statistics in `balance`. Padding is then left
    out, and its output is zero.
    """

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer
        self.switches: Switches | None = None
        self.shared = True
        self.balancing: Mapping[str, Any] | None = None
        self.balance: Balance[torch.Tensor] | None = None

    def forward(
        self, hidden_states: torch.Tensor, input_ids: torch.Tensor | None = None
    ) -> torch.Tensor:
        if self.balancing is None:
            return self.layer(hidden_states, input_ids, shared=self.shared, switches=self.switches)
        x, options, real = hidden_states, self.balancing, _real_tokens(hidden_states.shape[-2])
        if real is not None:
            x, input_ids = x[real], None if input_ids is None else input_ids[real]
            options = {"lengths": real.sum(1)[real.any(1)], **options}
        found = self.layer.balance(
            x, input_ids, shared=self.shared, switches=self.switches, output=True, **options
        )
        self.balance = replace(found, output=None)
        output = cast("torch.Tensor", found.output)
        return (
            output if real is None else torch.zeros_like(hidden_states).index_put((real,), output)
        )

    def extra_repr(self) -> str:
        return repr(self.layer)

    def _save_to_state_dict(self, *args: object, **kwargs: object) -> NoReturn:
        raise UnsupportedError(
            "state_dict and save_pretrained would leave out the MoE blocks, held by Vulkan"
        )

    def _load_from_state_dict(
        self, state_dict: dict[str, object], prefix: str, *args: object, **kwargs: object
    ) -> None:
        if any(key.startswith(prefix) for key in state_dict):
            raise UnsupportedError(
                f"load_state_dict cannot change {prefix}*, which is on the Vulkan device"
            )
