"""Where weights lie, and what that costs. <vkmoe/placement.h> defines each field."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import index
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._checkpoint import Source, as_checkpoint
from ._errors import ArgumentError
from ._options import check_count

Budget: TypeAlias = str | int | None


@dataclass(frozen=True, kw_only=True)
class Fit:
    """How weights divide between one device and the host. Routers, tables and shared experts are
    `fixed_bytes`; the rest counts routed experts."""

    fixed_bytes: int
    resident_bytes: int
    host_bytes: int
    resident_experts: int
    experts: int


@dataclass(frozen=True)
class Estimate:
    """What loading a model would give on each member. `refusal` says why it would fail."""

    members: tuple[Fit, ...]
    refusal: str | None

    @property
    def fits(self) -> bool:
        return self.refusal is None


@dataclass(frozen=True, kw_only=True)
class Room:
    """The most that weights can take, those already loaded included, whatever the budget."""

    device_bytes: int
    host_bytes: int


@dataclass(frozen=True, kw_only=True)
class Counters:
    """What one member has done. A layer that lies whole in one device's memory never shows its
    routing to the host, and so adds only to the last three."""

    hits: int
    misses: int
    missed_bytes: int
    promotions: int
    moved_bytes: int
    readback_waits: int
    tokens: int
    most_members: int
    sent_bytes: int
    returned_bytes: int
    submissions: int


class Seats(NamedTuple):
    """For each routed expert, the member that holds it, and whether it is in device memory."""

    member: NDArray[np.int64]
    resident: NDArray[np.bool_]


def budget_text(memory: Budget) -> str | None:
    if memory is None or isinstance(memory, str):
        return memory
    if isinstance(memory, bool) or not isinstance(memory, int | np.integer):
        raise ArgumentError(
            f'memory is {memory!r}, but must be a size such as "12G", a share such as "25%", or '
            "an int of bytes"
        )
    return f"{check_count('memory', memory, most=2**60)}B"


def estimate_in(
    model: Source, layers: Iterable[int] | None, memory: Budget, rooms: list[Room]
) -> Estimate:
    checkpoint = as_checkpoint(model)
    chosen = checkpoint.moe_layers if layers is None else layers
    indices = np.array([index(check_count("layer", each)) for each in chosen], np.uint32)
    sizes = np.array([(room.device_bytes, room.host_bytes) for room in rooms], np.uint64)
    fits, refusal = _native.estimate(checkpoint._handle, indices, budget_text(memory), sizes)
    return Estimate(tuple(Fit(**fit) for fit in fits), refusal)


def estimate(
    model: Source, *, memory: Budget = None, devices: int = 1, layers: Iterable[int] | None = None
) -> Estimate:
    """How a model's MoE layers would lie on so many equal devices, each with this budget.

    It opens no device, and works from config.json alone. Host memory is taken to have no end:
    `Device.estimate` asks the machine.
    """
    check_count("devices", devices, 1, _native.MAX_DEVICES)
    endless = Room(device_bytes=2**64 - 1, host_bytes=2**64 - 1)
    return estimate_in(model, layers, memory, [endless] * devices)
