from collections.abc import Callable
from typing import Any, Literal, NewType

from numpy.typing import NDArray

_Device = NewType("_Device", object)
_Checkpoint = NewType("_Checkpoint", object)
_Layer = NewType("_Layer", object)
_Model = NewType("_Model", object)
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
# change, worst_change, experts_kept, seconds, timed_tokens
_Row = tuple[float, float, float, float | None, int]
# temperature, top_k, top_p, min_p, repetition_penalty, repetition_window, seed
_Sampling = tuple[float, int, float, float, float, int, int]
# sequence, its ids from the start, the first and the end of those to feed, how to choose the next
_Feed = tuple[int, NDArray[Any], int, int, _Sampling | None]
# of the first feed: logits of its last ids, log probabilities, each layer's input to its MLP
_Results = tuple[_Array, _Array, tuple[_Array, ...]]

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
MAX_SEQUENCES: int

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
def make_ablation(
    layer: _Layer, sweep: int, value: int, devices: int, /
) -> tuple[tuple[int, int, int, int], bool]: ...
def ablate(
    layer: _Layer,
    batch: _Batch,
    rows: tuple[tuple[_Switches, bool], ...],
    samples: int,
    progress: _Progress,
    /,
) -> list[_Row]: ...

# Takes the capacity. Gives vocabulary, hidden and trained context; context, sequences and step
# tokens; and the device's warning.
def load_model(
    checkpoint: _Checkpoint,
    device: _Device,
    capacity: tuple[int, int, int, int],
    progress: _Progress,
    /,
) -> tuple[_Model, tuple[int, int, int], tuple[int, int, int], str | None]: ...
def feed(
    model: _Model, feeds: tuple[_Feed, ...], results: _Results = ..., /
) -> list[int | None]: ...
def get_ids(model: _Model, sequence: int, /) -> bytes: ...
def switch_model(model: _Model, switches: _Switches, shared: bool, /) -> None: ...
def borrow_layer(model: _Model, index: int, /) -> _Loaded: ...
def get_members(device: _Device, /) -> list[_Member]: ...
def reset_counters(device: _Device, /) -> None: ...
def get_seats(layer: _Layer, /) -> list[tuple[int, int]]: ...
def estimate(
    checkpoint: _Checkpoint, layers: _Array, memory: str | None, rooms: _Array, /
) -> tuple[list[_Fields], str | None]: ...
def read_keys(path: bytes, wanted: dict[bytes, list[Any]], /) -> None: ...
def digest(values: NDArray[Any], /) -> int: ...
def watch_pages(address: int, size: int, /) -> _Pages | None: ...
def are_pages_untouched(start: int, end: int, /) -> bool: ...
