"""One exception for each of the library's statuses."""


class Error(Exception):
    """The base of what vkmoe raises."""


class ArgumentError(Error, ValueError):
    """The call breaks its contract or a stated limit."""


class FileError(Error, OSError):
    """A file is missing, unreadable or damaged."""


class UnsupportedError(Error, NotImplementedError):
    """A sound model, device or request that vkmoe cannot serve."""


class OutOfMemoryError(Error, MemoryError):
    """Host or device memory has run out."""


class DeviceError(Error, RuntimeError):
    """A Vulkan call failed."""


class Notice(UserWarning):
    """The category of vkmoe's warnings: a tuning file that is ignored, a kernel that the driver
    could not build, or a segmentation's note."""
