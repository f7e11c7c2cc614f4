"""Finding and opening devices."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from . import _native
from ._errors import ArgumentError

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


class Device:
    """An open device, which closes once it and its layers are dropped. Threads take turns on it.

    `which` is an index or part of a name; the default is the best real GPU. `disable` hides
    "matrix", "int8-dot", "float16" or "subgroups" from kernel choice.
    """

    def __init__(self, which: int | str | None = None, *, disable: Iterable[str] = ()) -> None:
        names = {disable} if isinstance(disable, str) else set(disable)
        if unknown := names - _FEATURES.keys():
            raise ArgumentError(f"disable names {unknown}, but takes only {', '.join(_FEATURES)}")
        disabled = sum(_FEATURES[name] for name in names)
        self._handle, info = _native.open_device(None if which is None else str(which), disabled)
        self.info = DeviceInfo(*info)

    def __repr__(self) -> str:
        return f"<vkmoe.Device {self.info.index}: {self.info.name}>"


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
