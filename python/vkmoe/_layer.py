"""A layer whose weights are on a device."""

from dataclasses import astuple, dataclass
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._ablation import Ablating
from ._arrays import Numbers, addressable, counts, floats, int32s, vector
from ._balance import Balancing
from ._checkpoint import Checkpoint, Source, as_checkpoint
from ._description import Rules
from ._device import PRECISIONS, Device, resolve_device
from ._errors import ArgumentError, UnsupportedError
from ._forward import Array, Progress, forward_flags
from ._options import check_count
from ._placement import Seats
from ._switches import Switches, switch_counts


@dataclass(frozen=True)
class Verdict:
    """`error` is that of `worst_token`. <vkmoe/reference.h> defines each field."""

    passed: bool
    error: float
    worst_token: int
    misrouted: int
    first_misrouted: int


class Experts(NamedTuple):
    """gate and up are [width, hidden], down is [hidden, width], and the biases, all or none, are
    vectors. For routed experts each has a leading dimension: the expert."""

    gate: Array
    up: Array
    down: Array
    gate_bias: "Array | None" = None
    up_bias: "Array | None" = None
    down_bias: "Array | None" = None


def _weight(
    name: str, array: "Array | None", dimensions: int, *, is_vector: bool = False
) -> NDArray[Any] | None:
    if array is None:
        return None
    view = floats(name, array)
    if view.ndim != dimensions or not view.size:
        raise ArgumentError(
            f"{name} has shape {view.shape}, but must have {dimensions} dimensions, none empty"
        )
    return addressable(view[..., None, :] if is_vector else view)


def _expert_weights(name: str, experts: Experts | None, leading: int) -> list[NDArray[Any] | None]:
    if experts is None:
        return [None] * len(Experts._fields)
    weights = []
    for field, array in zip(Experts._fields, Experts(*experts), strict=True):
        is_vector = field.endswith("_bias")
        if array is None and not is_vector:
            raise ArgumentError(f"{name}.{field} is None, but must be an array")
        weights.append(
            _weight(f"{name}.{field}", array, leading + 2 - is_vector, is_vector=is_vector)
        )
    return weights


def _loading(
    device: Device,
    progress: Progress | None,
    experts: int,
    bias: "bool | Numbers | None",
    loads: "Numbers | None",
    homes: "Numbers | None",
) -> "_native._Loading":
    values = None
    if bias is not None and not isinstance(bias, bool):
        values = vector("selection_bias", bias, experts, np.float32)
    return (
        device._handle,
        progress,
        bias is True or values is not None,
        values,
        None if loads is None else vector("loads", loads, experts, np.float64),
        None if homes is None else vector("homes", counts("homes", homes), experts, np.uint32),
    )


class Layer(Balancing, Ablating):
    """Made by `from_checkpoint` or `from_arrays`. Dropping it frees its device memory.

    x is [..., hidden]: a numpy array or a CPU tensor of float32, float16 or bfloat16. Results are
    of the same kind. Calls release the GIL, and any thread may make them.
    """

    _source: tuple[str, tuple[int, int], int] | None = None

    @classmethod
    def from_checkpoint(
        cls,
        checkpoint: Source,
        layer: int,
        *,
        rules: Rules | None = None,
        selection_bias: "bool | Numbers | None" = None,
        loads: "Numbers | None" = None,
        homes: "Numbers | None" = None,
        device: Device | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """`rules` replace the checkpoint's own. `progress` gets the bytes done and their total.

        `selection_bias` replaces the layer's; True gives zeros to a layer that has none. `loads`
        say how often each expert is picked: they even out the device's members, and choose the
        experts that start in device memory. `homes` name each expert's member instead.
        """
        checkpoint = as_checkpoint(checkpoint)
        experts = checkpoint.describe(layer).experts
        device = resolve_device(device)
        loaded = _native.load_checkpoint(
            (checkpoint._handle, layer, None if rules is None else astuple(rules)),
            _loading(device, progress, experts, selection_bias, loads, homes),
        )
        made = cls(device, loaded, True)
        made._source = *checkpoint._origin, layer
        return made

    @classmethod
    def from_arrays(
        cls,
        routed: Experts,
        *,
        top_k: int,
        router: "Array | None" = None,
        rules: Rules | None = None,
        router_bias: "Array | None" = None,
        selection_bias: "bool | Array | None" = None,
        hash_table: "Array | None" = None,
        shared: Experts | None = None,
        shared_gate: "Array | None" = None,
        loads: "Numbers | None" = None,
        homes: "Numbers | None" = None,
        device: Device | None = None,
        progress: Progress | None = None,
    ) -> Self:
        """Copies the weights to the device, in their own precision.

        `router` is [experts, hidden]; without one, only `experts` can be called. Its biases are
        [experts], `hash_table` is [token ids, top_k], and `shared_gate` is [hidden]. The rest is
        as in `from_checkpoint`.
        """
        weights = _expert_weights("routed", routed, 1) + _expert_weights("shared", shared, 0)
        blank = np.zeros((routed[0].shape[0], routed[0].shape[2]), np.float16)
        stored_bias = None if isinstance(selection_bias, bool) else selection_bias
        weights += [
            blank if router is None else _weight("router", router, 2),
            _weight("router_bias", router_bias, 1, is_vector=True),
            _weight("selection_bias", stored_bias, 1, is_vector=True),
            _weight("shared_gate", shared_gate, 1, is_vector=True),
            None if hash_table is None else int32s("hash_table", hash_table),
        ]
        device = resolve_device(device)
        loaded = _native.load_arrays(
            tuple(weights),
            check_count("top_k", top_k),
            astuple(rules or Rules()),
            _loading(device, progress, len(blank), selection_bias is True, loads, homes),
        )
        return cls(device, loaded, router is not None)

    def seats(self) -> Seats:
        """Where each routed expert is, until the next load or run on the device."""
        member, resident = np.array(_native.get_seats(self._handle), np.int64).T
        return Seats(member, resident != 0)

    def verify(
        self,
        x: Array,
        token_ids: "Array | None" = None,
        *,
        residual: bool = False,
        shared: bool = True,
        switches: Switches | None = None,
    ) -> Verdict:
        """Runs x in float32, and judges the result by the CPU reference, at the bounds of the
        device's precision. It reads the layer's checkpoint again."""
        if self._source is None:
            raise UnsupportedError("verify reads the weights again, and so needs from_checkpoint")
        path, groups, index = self._source
        checkpoint = Checkpoint(path, groups=groups)
        view, rows = self._read_float32s(x)
        ids = self._read_token_ids(view, token_ids)
        switched = switch_counts(switches)
        flags, routing = forward_flags(residual, shared), self._new_routing(view, switched)
        batch = flags, switched, rows, np.empty_like(rows), ids, *routing
        biased = self.description.selection_biased and not self.description.hash_rows
        bias = self.get_bias() if biased else None
        _native.run(self._handle, batch)
        weights = checkpoint._handle, index, astuple(self.description.rules)
        return Verdict(*_native.verify(weights, bias, batch, PRECISIONS[self.device.precision]))

    # The weights are only on the device, so copies share them.
    def __deepcopy__(self, memo: object) -> Self:
        made = object.__new__(type(self))
        vars(made).update(vars(self))
        self._copies.add(made)
        return made

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("a vkmoe layer cannot be pickled: its weights are on the device")

    def __repr__(self) -> str:
        shape = self.description
        return (
            f"<vkmoe.Layer: {shape.top_k} of {shape.experts} experts, {shape.hidden} x "
            f"{shape.width} {'/'.join(dict.fromkeys(shape.formats))}, on {self.device.info.name}>"
        )
