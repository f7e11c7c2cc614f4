"""Opening a second checkpoint, usually a quantised GGUF, for a model's experts."""

import os

import numpy as np

from .._checkpoint import Checkpoint
from .._errors import ArgumentError

_SHAPE = (
    "hidden",
    "experts",
    "top_k",
    "width",
    "shared_width",
    "hash_rows",
    "biased",
    "shared_gated",
    "router_biased",
    "selection_biased",
)
# Routers are never quantised, but a converter may round one to bfloat16: 2^-8 at the worst.
_ROUTER_TOLERANCE = 4e-3


def open_matching(path: str | os.PathLike[str], model: Checkpoint) -> Checkpoint:
    """The checkpoint at `path`, once its shapes and routers are known to be the model's."""
    # The config's rules replace the file's, so the file need not state a group limit.
    other = Checkpoint(path, groups=(1, 1))

    def mismatch(what: str) -> ArgumentError:
        return ArgumentError(f"{other.path} is not the model in {model.path}: {what}")

    # A GGUF may go on with multi-token-prediction blocks.
    layers = tuple(index for index in other.moe_layers if index < model.layers)
    if layers != model.moe_layers:
        raise mismatch(f"its MoE layers are {list(layers)}, not {list(model.moe_layers)}")
    for index in layers:
        found, wanted = vars(other.describe(index)), vars(model.describe(index))
        for field in _SHAPE:
            if found[field] != wanted[field]:
                raise mismatch(f"{field} in layer {index} is {found[field]}, not {wanted[field]}")
        router = model.read_router(index)
        distance, size = np.linalg.norm(other.read_router(index) - router), np.linalg.norm(router)
        if not distance <= _ROUTER_TOLERANCE * size:
            raise mismatch(
                f"the router of layer {index} differs, by {distance:.3g} in a norm of {size:.3g}"
            )
    return other
