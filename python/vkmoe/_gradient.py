"""vkmoe is forward only. A backward pass through it fails, where it would else miss a term."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch

from ._errors import UnsupportedError


class _ForwardOnly(torch.autograd.Function):
    # Returning a tensor argument would make the result a view that cannot be changed in place.
    @staticmethod
    def forward(ctx: Any, result: Callable[[], torch.Tensor], *sources: object) -> torch.Tensor:
        return result()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> NoReturn:
        raise UnsupportedError("vkmoe computes no gradients, so backward cannot pass its layers")


def refuse_backward(result: torch.Tensor, *sources: object) -> torch.Tensor:
    if not torch.is_grad_enabled():
        return result
    apply: Callable[..., torch.Tensor] = _ForwardOnly.apply
    return apply(result.detach, *sources)
