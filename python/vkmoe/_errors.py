"""One exception for each of the library's statuses, and the package's warning."""

import inspect
import warnings


class Error(Exception):
    """The base of what vkmoe raises."""


class ArgumentError(Error, ValueError):
    """The call breaks its contract or a stated limit."""


class ContextError(ArgumentError):
    """A prompt is too long for the model's context."""


class FileError(Error, OSError):
    """A file is missing, unreadable or damaged."""


class UnsupportedError(Error, NotImplementedError):
    """A sound model, device or request that vkmoe cannot serve."""


class OutOfMemoryError(Error, MemoryError):
    """Host or device memory has run out."""


class DeviceError(Error, RuntimeError):
    """A Vulkan call failed."""


class Notice(UserWarning):
    """The category of vkmoe's warnings: something runs more slowly than it could, a tuning file is
    ignored, or a segmentation has a note."""


_told: set[str] = set()


def notice_once(message: str) -> None:
    """Once in a process, at the line that called into the package."""
    if message in _told:
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "vkmoe":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, Notice, stacklevel=level)
    _told.add(message)
