"""Mixture-of-experts models on any Vulkan GPU: whole, as a `Model`, or one `Layer` at a time."""

from ._ablation import Ablation, Ablations
from ._balance import Balance, Coefficients, Drops
from ._checkpoint import Checkpoint
from ._description import Description, Rules
from ._device import Device, DeviceInfo, default_device, devices, set_default_device
from ._errors import (
    ArgumentError,
    ContextError,
    DeviceError,
    Error,
    FileError,
    Notice,
    OutOfMemoryError,
    UnsupportedError,
)
from ._generation import Generation, Token
from ._layer import Experts, Layer, Verdict
from ._model import AblatedLoss, AblatedLosses, Loss, Model
from ._native import VERSION
from ._placement import Counters, Estimate, Fit, Room, Seats, estimate
from ._sampling import Sampling
from ._segment import Segmentation, segment
from ._switches import Switches

__version__ = VERSION
__all__ = [
    "AblatedLoss",
    "AblatedLosses",
    "Ablation",
    "Ablations",
    "ArgumentError",
    "Balance",
    "Checkpoint",
    "Coefficients",
    "ContextError",
    "Counters",
    "Description",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Drops",
    "Error",
    "Estimate",
    "Experts",
    "FileError",
    "Fit",
    "Generation",
    "Layer",
    "Loss",
    "Model",
    "Notice",
    "OutOfMemoryError",
    "Room",
    "Rules",
    "Sampling",
    "Seats",
    "Segmentation",
    "Switches",
    "Token",
    "UnsupportedError",
    "Verdict",
    "default_device",
    "devices",
    "estimate",
    "segment",
    "set_default_device",
]
