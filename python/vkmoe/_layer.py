"""A layer whose weights are on a device."""

import os
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import addressable, float32s, floats, int32s, like
from ._checkpoint import Checkpoint
from ._description import Rules, check_count, description_of
from ._device import Device, resolve_device
from ._errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "NDArray[Any] | torch.Tensor"
Tokens = TypeVar("Tokens", NDArray[Any], "torch.Tensor")
Progress: TypeAlias = Callable[[int, int], object]


class Experts(NamedTuple):
    """gate and up are [width, hidden], down is [hidden, width], and the biases, all or none, are
    vectors. For routed experts each has a leading dimension: the expert."""

    gate: Array
    up: Array
    down: Array
    gate_bias: "Array | None" = None
    up_bias: "Array | None" = None
    down_bias: "Array | None" = None


def _weight(
    name: str, array: "Array | None", dimensions: int, *, vector: bool = False
) -> NDArray[Any] | None:
    if array is None:
        return None
    view = floats(name, array)
    if view.ndim != dimensions or not view.size:
        raise ArgumentError(
            f"{name} has shape {view.shape}, but must have {dimensions} dimensions, none empty"
        )
    return addressable(view[..., None, :] if vector else view)


def _expert_weights(name: str, experts: Experts | None, leading: int) -> list[NDArray[Any] | None]:
    if experts is None:
        return [None] * len(Experts._fields)
    weights = []
    for field, array in zip(Experts._fields, Experts(*experts), strict=True):
        vector = field.endswith("_bias")
        if array is None and not vector:
            raise ArgumentError(f"{name}.{field} is None, but must be an array")
        weights.append(_weight(f"{name}.{field}", array, leading + 2 - vector, vector=vector))
    return weights


def _check_shape(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if array.shape != shape:
        raise ArgumentError(f"{name} has shape {array.shape}, but x needs {shape}")
    return array


def _flags(residual: bool, shared: bool) -> int:
    return (_native.FORWARD_RESIDUAL if residual else 0) | (
        0 if shared else _native.FORWARD_NO_SHARED
    )


class Layer:
    """Made by `from_checkpoint` or `from_arrays`. Dropping it frees its device memory.

    x is [..., hidden]: a numpy array or a CPU tensor of float32, float16 or bfloat16. Results are
    of the same kind. Calls release the GIL, and any thread may make them.
    """

    def __init__(
        self, device: Device, loaded: "tuple[_native._Layer, dict[str, Any]]", has_router: bool
    ) -> None:
        self._handle, fields = loaded
        self._has_router = has_router
        self.device = device
        self.description = description_of(fields)

    @classmethod
    def from_checkpoint(
        cls,
        checkpoint: Checkpoint | str | os.PathLike[str],
        layer: int,
        *,
        rules: Rules | None = None,
        device: Device | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """`rules` replace the checkpoint's own. `progress` gets the bytes done and their total."""
        check_count("layer", layer)
        if not isinstance(checkpoint, Checkpoint):
            checkpoint = Checkpoint(checkpoint)
        device = resolve_device(device)
        fields = None if rules is None else asdict(rules)
        loaded = _native.load_checkpoint(
            device._handle, checkpoint._handle, layer, fields, progress
        )
        return cls(device, loaded, True)

    @classmethod
    def from_arrays(
        cls,
        routed: Experts,
        *,
        top_k: int,
        router: "Array | None" = None,
        rules: Rules | None = None,
        router_bias: "Array | None" = None,
        selection_bias: "Array | None" = None,
        hash_table: "Array | None" = None,
        shared: Experts | None = None,
        shared_gate: "Array | None" = None,
        device: Device | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Copies the weights to the device, in their own precision.

        `router` is [experts, hidden]; without one, only `experts` can be called. Its biases are
        [experts], `hash_table` is [token ids, top_k], and `shared_gate` is [hidden].
        """
        weights = _expert_weights("routed", routed, 1) + _expert_weights("shared", shared, 0)
        blank = np.zeros((routed[0].shape[0], routed[0].shape[2]), np.float16)
        weights += [
            blank if router is None else _weight("router", router, 2),
            _weight("router_bias", router_bias, 1, vector=True),
            _weight("selection_bias", selection_bias, 1, vector=True),
            _weight("shared_gate", shared_gate, 1, vector=True),
            None if hash_table is None else int32s("hash_table", hash_table),
        ]
        device = resolve_device(device)
        loaded = _native.load_arrays(
            device._handle,
            tuple(weights),
            check_count("top_k", top_k),
            asdict(rules or Rules()),
            progress,
        )
        return cls(device, loaded, router is not None)

    def __call__(
        self,
        x: Tokens,
        token_ids: "Array | None" = None,
        *,
        residual: bool = False,
        shared: bool = True,
    ) -> Tokens:
        """The whole layer. A hash layer needs `token_ids`, one for each token, in x's shape."""
        view, rows = self._read(x)
        ids = self._read_token_ids(view, token_ids)
        output = np.empty(view.shape, view.dtype)
        _native.run(self._handle, _flags(residual, shared), rows, output, ids, None, None)
        return cast("Tokens", like(x, output))

    def route(self, x: Tokens, token_ids: "Array | None" = None) -> tuple[Tokens, Tokens]:
        """Each token's experts (int32) and their weights (float32), both [..., top_k]."""
        view, rows = self._read(x)
        ids = self._read_token_ids(view, token_ids)
        shape = self._routing_shape(view)
        chosen, weights = np.empty(shape, np.int32), np.empty(shape, np.float32)
        _native.run(self._handle, _native.FORWARD_ROUTE_ONLY, rows, None, ids, chosen, weights)
        return like(x, chosen), like(x, weights)

    def experts(
        self,
        x: Tokens,
        expert_ids: Array,
        expert_weights: Array,
        *,
        residual: bool = False,
        shared: bool = True,
    ) -> Tokens:
        """The layer on the given routing, [..., top_k]. An id that is no expert's adds nothing."""
        view, rows = self._read(x)
        shape = self._routing_shape(view)
        chosen = _check_shape("expert_ids", int32s("expert_ids", expert_ids), shape)
        weights = _check_shape("expert_weights", float32s("expert_weights", expert_weights), shape)
        output = np.empty(view.shape, view.dtype)
        flags = _flags(residual, shared) | _native.FORWARD_GIVEN_ROUTING
        _native.run(self._handle, flags, rows, output, None, chosen, weights)
        return cast("Tokens", like(x, output, expert_weights))

    def path(self, tokens: int) -> str:
        """The name of the kernels that a batch of this size takes."""
        return _native.get_path(self._handle, check_count("tokens", tokens))

    def _read(self, x: Array) -> tuple[NDArray[Any], NDArray[Any]]:
        view, hidden = floats("x", x), self.description.hidden
        if view.shape[-1:] != (hidden,):
            raise ArgumentError(f"x has shape {view.shape}, but must be [..., {hidden}]")
        return view, addressable(view if view.ndim == 2 else view.reshape(-1, hidden))

    def _routing_shape(self, view: NDArray[Any]) -> tuple[int, ...]:
        return (*view.shape[:-1], self.description.top_k)

    def _read_token_ids(self, view: NDArray[Any], ids: "Array | None") -> NDArray[Any] | None:
        if not self._has_router:
            raise ArgumentError("this layer was given no router, so only experts() can run it")
        if not self.description.hash_rows:
            return None
        if ids is None:
            raise ArgumentError("token_ids is None, but this layer routes by token id")
        return _check_shape("token_ids", int32s("token_ids", ids), view.shape[:-1])

    # A layer never changes, so copies of a model can share it.
    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("a vkmoe layer cannot be pickled: its weights are on the device")

    def __repr__(self) -> str:
        shape = self.description
        return (
            f"<vkmoe.Layer: {shape.top_k} of {shape.experts} experts, {shape.hidden} x "
            f"{shape.width} {'/'.join(dict.fromkeys(shape.formats))}, on {self.device.info.name}>"
        )
