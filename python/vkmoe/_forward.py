"""Running a loaded layer. The classes that add to this one end in `Layer`."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import addressable, float32s, floats, int32s, like
from ._description import description_of
from ._device import Device
from ._errors import ArgumentError, Notice
from ._options import check_count
from ._switches import Switches, switch_counts

if TYPE_CHECKING:
    import torch

Array: TypeAlias = "NDArray[Any] | torch.Tensor"
Tokens = TypeVar("Tokens", NDArray[Any], "torch.Tensor")
Progress: TypeAlias = Callable[[int, int], object]


def _check_shape(name: str, array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    if array.shape != shape:
        raise ArgumentError(f"{name} has shape {array.shape}, but x needs {shape}")
    return array


def forward_flags(residual: bool, shared: bool) -> int:
    return (_native.FORWARD_RESIDUAL if residual else 0) | (
        0 if shared else _native.FORWARD_NO_SHARED
    )


class Forward:
    def __init__(self, device: Device, loaded: "_native._Loaded", has_router: bool) -> None:
        self._handle, fields, warning = loaded
        if warning:
            warnings.warn(warning, Notice, stacklevel=3)
        self._has_router = has_router
        self._copies = WeakSet([self])
        self.device = device
        self.description = description_of(fields)

    def __call__(
        self,
        x: Tokens,
        token_ids: "Array | None" = None,
        *,
        residual: bool = False,
        shared: bool = True,
        switches: Switches | None = None,
    ) -> Tokens:
        """The whole layer. A hash layer needs `token_ids`, one for each token, in x's shape."""
        view, rows = self._read(x)
        ids = self._read_token_ids(view, token_ids)
        output = np.empty(view.shape, view.dtype)
        # A plain one-token call would notice even these two function calls.
        switched = None if switches is None else switch_counts(switches)
        flags = forward_flags(residual, shared) if residual or not shared else 0
        _native.run(self._handle, (flags, switched, rows, output, ids, None, None))
        result: Tokens = like(x, output)
        return result

    def route(
        self, x: Tokens, token_ids: "Array | None" = None, *, switches: Switches | None = None
    ) -> tuple[Tokens, Tokens]:
        """Each token's experts (int32) and their weights (float32), both [..., top_k]."""
        view, rows = self._read(x)
        ids = self._read_token_ids(view, token_ids)
        switched = switch_counts(switches)
        chosen, weights = self._new_routing(view, switched)
        _native.run(
            self._handle, (_native.FORWARD_ROUTE_ONLY, switched, rows, None, ids, chosen, weights)
        )
        return like(x, chosen), like(x, weights)

    def experts(
        self,
        x: Tokens,
        expert_ids: Array,
        expert_weights: Array,
        *,
        residual: bool = False,
        shared: bool = True,
        switches: Switches | None = None,
    ) -> Tokens:
        """The layer on the given routing, [..., top_k]. An id that is no expert's adds nothing."""
        view, rows = self._read(x)
        switched = switch_counts(switches)
        shape = self._routing_shape(view, switched)
        chosen = _check_shape("expert_ids", int32s("expert_ids", expert_ids), shape)
        weights = _check_shape("expert_weights", float32s("expert_weights", expert_weights), shape)
        output = np.empty(view.shape, view.dtype)
        flags = forward_flags(residual, shared) | _native.FORWARD_GIVEN_ROUTING
        _native.run(self._handle, (flags, switched, rows, output, None, chosen, weights))
        return cast("Tokens", like(x, output, expert_weights))

    def path(self, tokens: int) -> str:
        """The name of the kernels that a batch of this size takes."""
        return _native.get_path(self._handle, check_count("tokens", tokens))

    def _read(self, x: Array) -> tuple[NDArray[Any], NDArray[Any]]:
        view, hidden = floats("x", x), self.description.hidden
        if view.shape[-1:] != (hidden,):
            raise ArgumentError(f"x has shape {view.shape}, but must be [..., {hidden}]")
        return view, addressable(view if view.ndim == 2 else view.reshape(-1, hidden))

    def _read_float32s(self, x: Array) -> tuple[NDArray[Any], NDArray[np.float32]]:
        view, _ = self._read(x)
        return view, float32s("x", x).reshape(-1, self.description.hidden)

    def _routing_shape(self, view: NDArray[Any], switched: "_native._Switches") -> tuple[int, ...]:
        return (*view.shape[:-1], (switched and switched[0]) or self.description.top_k)

    def _new_routing(
        self, view: NDArray[Any], switched: "_native._Switches"
    ) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        shape = self._routing_shape(view, switched)
        return np.empty(shape, np.int32), np.empty(shape, np.float32)

    def _read_token_ids(self, view: NDArray[Any], ids: "Array | None") -> NDArray[Any] | None:
        if not self._has_router:
            raise ArgumentError("this layer was given no router, so only experts() can run it")
        if not self.description.hash_rows:
            return None
        if ids is None:
            raise ArgumentError("token_ids is None, but this layer routes by token id")
        return _check_shape("token_ids", int32s("token_ids", ids), view.shape[:-1])
