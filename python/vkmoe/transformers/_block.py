"""A vkmoe layer in the place of a model's MoE block."""

from typing import NoReturn

import torch

from .._errors import UnsupportedError
from .._layer import Layer


class MoeBlock(torch.nn.Module):
    """Has no parameters: its weights stay on the Vulkan device, whatever `to` is asked."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer

    def forward(
        self, hidden_states: torch.Tensor, input_ids: torch.Tensor | None = None
    ) -> torch.Tensor:
        return self.layer(hidden_states, input_ids)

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
