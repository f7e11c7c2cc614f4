"""Finding and opening devices."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict

from . import _native
from ._checkpoint import Source
from ._errors import ArgumentError, Notice, notice_once
from ._placement import Budget, Counters, Estimate, Fit, Room, budget_text, estimate_in

Which: TypeAlias = int | str | Sequence[int | str] | None
Precision: TypeAlias = Literal["default", "fast"]
Tuning: TypeAlias = bool | str | os.PathLike[str] | None

PRECISIONS = {"default": _native.PRECISION_DEFAULT, "fast": _native.PRECISION_FAST}
_FEATURES = {
    "matrix": _native.FEATURE_MATRIX,
    "int8-dot": _native.FEATURE_INT8_DOT,
    "float16": _native.FEATURE_FLOAT16,
    "subgroups": _native.FEATURE_SUBGROUPS,
}


@dataclass(frozen=True)
class DeviceInfo:
    index: int
    name: str
    driver: str
    kind: Literal["software", "other", "integrated", "discrete"]
    memory_bytes: int


def devices() -> list[DeviceInfo]:
    """Every Vulkan device, usable or not."""
    return [DeviceInfo(*fields) for fields in _native.list_devices()]


class DeviceOptions(TypedDict, total=False):
    disable: Iterable[str]
    memory: Budget
    pinned: bool
    precision: Precision
    tuning: Tuning


def _names_of(which: Which) -> tuple[str | None, ...]:
    if which is None:
        return (None,)
    return tuple(map(str, which)) if isinstance(which, list | tuple | range) else (str(which),)


def _notice_fallback(members: Iterable[DeviceInfo]) -> None:
    for info in members:
        if info.kind == "software":
            notice_once(
                f"Vulkan found no usable GPU, so vkmoe runs slowly on the CPU, on {info.name}. "
                "Check the GPU's driver, and that a container is given the GPU. To choose the CPU "
                f"on purpose, pass vkmoe.Device({info.index}) as device= or to "
                "vkmoe.set_default_device"
            )


class Device:
    """An open device, which closes once it and its layers are dropped. Threads take turns on it.

    `which` is an index or part of a name; the default is the best real GPU, or else a CPU driver
    with a `Notice`. A list, or "0,1", opens several as one, whose members share out the routed
    experts.

    `memory` is each member's budget for all its layers: "12G" or an int of bytes for all weights,
    or "25%" of the routed experts. The default is what is free. Experts beyond it lie in host
    memory, and move with the routing unless they are `pinned`.

    `precision="fast"` may round activations to 8 bits. `tuning` is a file of `vkmoe tune`, True for
    the user's stored one, or None for none. `disable` hides "matrix", "int8-dot", "float16" or
    "subgroups" from kernel choice.
    """

    def __init__(
        self,
        which: Which = None,
        *,
        disable: Iterable[str] = (),
        memory: Budget = None,
        pinned: bool = False,
        precision: Precision = "default",
        tuning: Tuning = True,
    ) -> None:
        names = {disable} if isinstance(disable, str) else set(disable)
        if unknown := names - _FEATURES.keys():
            raise ArgumentError(f"disable names {unknown}, but takes only {', '.join(_FEATURES)}")
        if precision not in PRECISIONS:
            raise ArgumentError(f'precision is {precision!r}, but must be "default" or "fast"')
        disabled = sum(_FEATURES[name] for name in names)
        file = None if tuning is None or isinstance(tuning, bool) else os.fsencode(tuning)
        wanted = _names_of(which)
        self._handle, members = _native.open_device(
            wanted, disabled, budget_text(memory), pinned, PRECISIONS[precision]
        )
        self.members = tuple(DeviceInfo(*info) for info in members)
        if "" in wanted or None in wanted:
            _notice_fallback(self.members)
        self.info, self.memory, self.precision = self.members[0], memory, precision
        self._options = DeviceOptions(
            disable=names, memory=memory, pinned=pinned, precision=precision, tuning=tuning
        )
        self.tuned_layers, file, ignored = _native.use_storage(self._handle, tuning is True, file)
        self.tuning_path = None if file is None else Path(os.fsdecode(file))
        if ignored:
            reason = ignored.decode(errors="replace")
            warnings.warn(f"ignoring {reason}; 'vkmoe tune' makes a new one", Notice, stacklevel=2)

    def estimate(self, model: Source, *, layers: Iterable[int] | None = None) -> Estimate:
        """How a model's MoE layers, or these of them, would lie if the device held nothing else."""
        has_one_memory = all(member.kind == "integrated" for member in self.members)
        return estimate_in(
            model, layers, None if has_one_memory else self.memory, list(self.room())
        )

    def fit(self) -> tuple[Fit, ...]:
        """How the loaded layers lie. Like `room` and `counters`, it has an item for each member."""
        return tuple(Fit(**fields) for fields, _, _ in _native.get_members(self._handle))

    def room(self) -> tuple[Room, ...]:
        return tuple(Room(**fields) for _, fields, _ in _native.get_members(self._handle))

    def counters(self) -> tuple[Counters, ...]:
        """Since the device was opened, or since `reset_counters`."""
        return tuple(Counters(**fields) for _, _, fields in _native.get_members(self._handle))

    def reset_counters(self) -> None:
        _native.reset_counters(self._handle)

    def __repr__(self) -> str:
        return f"<vkmoe.Device {', '.join(f'{info.index}: {info.name}' for info in self.members)}>"


_default: Device | None = None


def default_device() -> Device:
    """Where layers go that are given no device. Unless it was set, the best real GPU."""
    global _default
    if _default is None:
        _default = Device()
    return _default


def set_default_device(device: Device | None) -> None:
    """Layers that are already loaded stay where they are. None goes back to the best real GPU."""
    global _default
    _default = None if device is None else resolve_device(device)


def resolve_device(device: Device | None) -> Device:
    if device is None:
        return default_device()
    if not isinstance(device, Device):
        raise ArgumentError(
            f"device is {device!r}, but must be a vkmoe.Device, such as vkmoe.Device(0)"
        )
    return device


def choose_device(device: Device | Which, options: DeviceOptions) -> Device:
    """An open device as it is, or else a new one. With options alone, one like the default."""
    if isinstance(device, Device):
        if options:
            raise ArgumentError(
                f"device is open already: give {', '.join(options)} to vkmoe.Device"
            )
        return device
    if device is None and not options:
        return default_device()
    if device is None and _default is not None:
        return Device([info.index for info in _default.members], **_default._options | options)
    return Device(device, **options)
