"""Mixture-of-experts layers on any Vulkan GPU. `vkmoe.transformers` puts them in whole models."""

from ._checkpoint import Checkpoint
from ._description import Description, Rules
from ._device import Device, DeviceInfo, default_device, devices, set_default_device
from ._errors import (
    ArgumentError,
    DeviceError,
    Error,
    FileError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._layer import Experts, Layer
from ._native import VERSION

__version__ = VERSION
__all__ = [
    "ArgumentError",
    "Checkpoint",
    "Description",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Experts",
    "FileError",
    "Layer",
    "OutOfMemoryError",
    "Rules",
    "UnsupportedError",
    "default_device",
    "devices",
    "set_default_device",
]
