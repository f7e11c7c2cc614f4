from collections.abc import Callable
from typing import Any, Literal, NewType

from numpy.typing import NDArray

_Device = NewType("_Device", object)
_Checkpoint = NewType("_Checkpoint", object)
_Layer = NewType("_Layer", object)
_Info = tuple[int, str, str, Literal["software", "other", "integrated", "discrete"], int]
_Fields = dict[str, Any]
_Progress = Callable[[int, int], object] | None
_Array = NDArray[Any] | None

VERSION: str
FORWARD_RESIDUAL: int
FORWARD_NO_SHARED: int
FORWARD_GIVEN_ROUTING: int
FORWARD_ROUTE_ONLY: int
FEATURE_MATRIX: int
FEATURE_INT8_DOT: int
FEATURE_FLOAT16: int
FEATURE_SUBGROUPS: int

def list_devices() -> list[_Info]: ...
def open_device(name: str | None, disabled: int, /) -> tuple[_Device, _Info]: ...
def open_checkpoint(
    path: bytes, groups: tuple[int, int], /
) -> tuple[_Checkpoint, str, list[bool]]: ...
def describe(checkpoint: _Checkpoint, index: int, /) -> _Fields: ...
def read_router(checkpoint: _Checkpoint, index: int, /) -> bytearray: ...
def load_checkpoint(
    device: _Device,
    checkpoint: _Checkpoint,
    index: int,
    rules: _Fields | None,
    progress: _Progress,
    /,
) -> tuple[_Layer, _Fields]: ...
def load_arrays(
    device: _Device, arrays: tuple[_Array, ...], top_k: int, rules: _Fields, progress: _Progress, /
) -> tuple[_Layer, _Fields]: ...
def run(
    layer: _Layer,
    flags: int,
    x: _Array,
    output: _Array,
    token_ids: _Array,
    expert_ids: _Array,
    expert_weights: _Array,
    /,
) -> None: ...
def get_path(layer: _Layer, tokens: int, /) -> str: ...
