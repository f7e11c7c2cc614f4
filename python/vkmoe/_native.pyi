from collections.abc import Callable
from typing import Any, Literal, NewType

from numpy.typing import NDArray

_Device = NewType("_Device", object)
_Checkpoint = NewType("_Checkpoint", object)
_Layer = NewType("_Layer", object)
_Pages = NewType("_Pages", object)
_Info = tuple[int, str, str, Literal["software", "other", "integrated", "discrete"], int]
_Fields = dict[str, Any]
_Progress = Callable[[int, int], object] | None
_Array = NDArray[Any] | None
# top_k, masked, devices, devices_kept
_Switches = tuple[int, int, int, int] | None
# flags, switches, x, output, token_ids, expert_ids, expert_weights
_Batch = tuple[int, _Switches, _Array, _Array, _Array, _Array, _Array]
# checkpoint, index, rules
_Weights = tuple[_Checkpoint, int, tuple[Any, ...] | None]
# device, progress, whether to give the layer a bias, that bias, loads, homes
_Loading = tuple[_Device, _Progress, bool, _Array, _Array, _Array]
# layer, description, the device's warning
_Loaded = tuple[_Layer, _Fields, str | None]
# fit, room, counters
_Member = tuple[_Fields, _Fields, _Fields]
# switches, shared, change, worst_change, experts_kept, seconds, timed_tokens
_Row = tuple[tuple[int, int, int, int], bool, float, float, float, float | None, int]

VERSION: str
FORWARD_RESIDUAL: int
FORWARD_NO_SHARED: int
FORWARD_GIVEN_ROUTING: int
FORWARD_ROUTE_ONLY: int
FEATURE_MATRIX: int
FEATURE_INT8_DOT: int
FEATURE_FLOAT16: int
FEATURE_SUBGROUPS: int
PRECISION_DEFAULT: int
PRECISION_FAST: int
MAX_TOP_K: int
MAX_DEVICES: int

def list_devices() -> list[_Info]: ...
def open_device(
    names: tuple[str | None, ...],
    disabled: int,
    memory: str | None,
    pinned: bool,
    precision: int,
    /,
) -> tuple[_Device, list[_Info]]: ...
def use_storage(
    device: _Device, stored: bool, tuning: bytes | None, /
) -> tuple[int, bytes | None, bytes | None]: ...
def open_checkpoint(
    path: bytes, groups: tuple[int, int], /
) -> tuple[_Checkpoint, str, list[bool]]: ...
def describe(checkpoint: _Checkpoint, index: int, /) -> _Fields: ...
def read_router(weights: _Weights, router: _Array, /) -> None: ...
def verify(
    weights: _Weights, bias: _Array, batch: _Batch, precision: int, /
) -> tuple[bool, float, int, int, int]: ...
def segment(
    path: bytes,
    groups: tuple[int, int],
    output: bytes,
    factor: int,
    shared: int,
    progress: _Progress,
    /,
) -> _Fields: ...
def load_checkpoint(weights: _Weights, options: _Loading, /) -> _Loaded: ...
def load_arrays(
    arrays: tuple[_Array, ...], top_k: int, rules: tuple[Any, ...], options: _Loading, /
) -> _Loaded: ...
def run(layer: _Layer, batch: _Batch, /) -> None: ...
def get_path(layer: _Layer, tokens: int, /) -> str: ...
def balance(
    layer: _Layer,
    batch: _Batch,
    lengths: _Array,
    devices: tuple[int, int],
    coefficients: tuple[float, ...],
    capacity: tuple[float, bool],
    rate: float,
    /,
) -> tuple[_Fields, _Fields]: ...
def control(
    layer: _Layer, batch: _Batch, first: int, violations: _Array, step_tokens: int, rate: float, /
) -> None: ...
def copy_bias(layer: _Layer, bias: NDArray[Any], to_device: bool, /) -> None: ...
def copy_bias_file(path: bytes, bias: NDArray[Any], to_file: bool, /) -> None: ...
def list_sweeps() -> list[str]: ...
def suggest_values(layer: _Layer, sweep: int, devices: int, /) -> list[int]: ...
def ablate(
    layer: _Layer,
    batch: _Batch,
    rows: tuple[tuple[int, int] | None, ...],
    devices: int,
    samples: int,
    progress: _Progress,
    /,
) -> list[_Row]: ...
def get_members(device: _Device, /) -> list[_Member]: ...
def reset_counters(device: _Device, /) -> None: ...
def get_seats(layer: _Layer, /) -> list[tuple[int, int]]: ...
def estimate(
    checkpoint: _Checkpoint, layers: _Array, memory: str | None, rooms: _Array, /
) -> tuple[list[_Fields], str | None]: ...
def digest(values: NDArray[Any], /) -> int: ...
def watch_pages(address: int, size: int, /) -> _Pages | None: ...
def are_pages_untouched(start: int, end: int, /) -> bool: ...
