"""How evenly a batch loads a layer's experts. <vkmoe/balance.h> defines each field."""

from dataclasses import dataclass, field, fields
from typing import Any, Generic, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import Numbers, counts
from ._bias import Biasing
from ._errors import ArgumentError
from ._forward import Array, Tokens
from ._options import optional_count, optional_real
from ._switches import Switches, switch_counts


@dataclass(frozen=True, kw_only=True)
class Coefficients:
    """Of the four losses. Those left out are the papers': 0.003, 0.05, 0.02 and 0.0001."""

    expert: float | None = None
    device: float | None = None
    communication: float | None = None
    sequence: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Drops:
    """Each holder, an expert or a device, kept at most `capacity` pairs."""

    capacity: int
    dropped_pairs: int
    dropped_by_holder: NDArray[np.int64]


@dataclass(frozen=True, kw_only=True, eq=False)
class Balance(Generic[Tokens]):
    """A batch's statistics, from before any pair is dropped, and its routing, from after.

    A pair is one token at one of its experts; a dropped one has the id -1 and the weight 0.
    `drops` is None without a capacity, and `output` unless it was asked for.
    """

    tokens: int
    skipped_tokens: int
    sequences: int
    pairs: int
    devices: int
    devices_kept: int
    max_violation: float
    device_max_violation: float
    unused_experts: int
    mean_devices_reached: float
    most_devices_reached: int
    expert_loss: float
    device_loss: float
    communication_loss: float
    sequence_loss: float
    expert_loads: NDArray[np.int64]
    device_loads: NDArray[np.int64]
    device_tokens: NDArray[np.int64]
    drops: Drops | None
    expert_ids: NDArray[np.int32] = field(repr=False)
    expert_weights: NDArray[np.float32] = field(repr=False)
    output: Tokens | None = field(repr=False)


def _with_arrays(found: dict[str, Any]) -> dict[str, Any]:
    """Signed, so that a difference of two counts does not wrap."""
    return {
        name: np.frombuffer(value, np.uint32).astype(np.int64) if type(value) is bytes else value
        for name, value in found.items()
    }


def _read_lengths(view: NDArray[Any], lengths: "Numbers | None") -> NDArray[np.uint32] | None:
    if lengths is None:
        if view.ndim < 3 or not view.size:
            return None
        return np.full(view.shape[:-2], view.shape[-2], np.uint32)
    given = counts("lengths", lengths)
    if view.size and not given.size:
        raise ArgumentError("lengths is empty, but must add up to the tokens")
    return given


def _read_coefficients(given: Coefficients) -> tuple[float, ...]:
    if not isinstance(given, Coefficients):
        raise ArgumentError(f"coefficients is {given!r}, but must be a vkmoe.Coefficients")
    names = [each.name for each in fields(given)]
    return tuple(optional_real(f"the {name} coefficient", getattr(given, name)) for name in names)


def _read_capacity(factor: float | None, per: str) -> tuple[float, bool]:
    if per not in ("expert", "device"):
        raise ArgumentError(f'capacity_per is {per!r}, but must be "expert" or "device"')
    if per == "device" and factor is None:
        raise ArgumentError("capacity_per goes with a capacity")
    return optional_real("capacity", factor), per == "device"


class Balancing(Biasing):
    def balance(
        self,
        x: Tokens,
        token_ids: "Array | None" = None,
        *,
        lengths: "Numbers | None" = None,
        devices: int | None = None,
        devices_kept: int | None = None,
        coefficients: Coefficients | None = None,
        capacity: float | None = None,
        capacity_per: Literal["expert", "device"] = "expert",
        rate: float = 0.0,
        switches: Switches | None = None,
        output: bool = False,
        residual: bool = False,
        shared: bool = True,
    ) -> Balance[Tokens]:
        """Routes a batch and measures it. With `output` it also runs the experts on that routing.

        `lengths` cut the tokens into sequences; by default x is [..., length, hidden]. `devices`
        are equal runs of experts, by default the layer's groups, and `devices_kept` is M of the
        communication loss; they limit no token. With a `capacity`, each expert or device keeps
        that many times its even share. A `rate` updates the bias once, after the batch.
        """
        view, rows = self._read_float32s(x)
        ids = self._read_token_ids(view, token_ids)
        if rate:
            self._need_own_bias()
        switched = switch_counts(switches)
        chosen, weights = self._new_routing(view, switched)
        found, drops = _native.balance(
            self._handle,
            (_native.FORWARD_ROUTE_ONLY, switched, rows, None, ids, chosen, weights),
            _read_lengths(view, lengths),
            (optional_count("devices", devices), optional_count("devices_kept", devices_kept)),
            _read_coefficients(coefficients or Coefficients()),
            _read_capacity(capacity, capacity_per),
            rate,
        )
        result = None
        if output:
            result = self.experts(
                x, chosen, weights, residual=residual, shared=shared, switches=switches
            )
        return Balance(
            **_with_arrays(found),
            drops=None if capacity is None else Drops(**_with_arrays(drops)),
            expert_ids=chosen,
            expert_weights=weights,
            output=result,
        )
