"""The DeepSeekMoE paper's ablations."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from . import _native
from ._errors import ArgumentError, UnsupportedError
from ._forward import Array, Forward, Progress, forward_flags
from ._options import check_count, optional_count
from ._switches import Switches, switch_counts

Sweeps: TypeAlias = Mapping[str, Iterable[int] | None] | Iterable[str]

SWEEPS = tuple(_native.list_sweeps())


@dataclass(frozen=True)
class Variant:
    """One value of a sweep."""

    sweep: str
    value: int
    switches: Switches
    shared: bool


@dataclass(frozen=True)
class Ablation(Variant):
    """`layer(x, switches=switches, shared=shared)` against the layer as it is.

    `change` is the relative L2 of the output's change, `worst_change` that of the worst token, and
    `experts_kept` the share of the layer's own choices that remain. `seconds` is the median of a
    forward of the first `timed_tokens`, without copies.
    """

    change: float
    worst_change: float
    experts_kept: float
    seconds: float | None
    timed_tokens: int


@dataclass(frozen=True)
class Ablations:
    """The first row, of the sweep "none", is the layer as it is. `skipped` gives the reason for
    each sweep that does not apply to the layer."""

    rows: tuple[Ablation, ...]
    skipped: Mapping[str, str]


def _values_by_sweep(sweeps: Sweeps) -> Mapping[str, Iterable[int] | None]:
    if not isinstance(sweeps, Mapping):
        sweeps = dict.fromkeys([sweeps] if isinstance(sweeps, str) else sweeps)
    if unknown := sweeps.keys() - SWEEPS:
        raise ArgumentError(f"sweeps names {unknown}, but takes only {', '.join(SWEEPS)}")
    return sweeps


def choose_variants(
    layer: Forward, sweeps: Sweeps, devices: int | None
) -> tuple[list[Variant], dict[str, str]]:
    """The first is the layer as it is. Then the reason for each sweep that does not apply."""
    count = optional_count("devices", devices)
    variants, skipped = [Variant("none", 0, Switches(), True)], {}
    for name, values in _values_by_sweep(sweeps).items():
        sweep = SWEEPS.index(name)
        try:
            values = (
                _native.suggest_values(layer._handle, sweep, count) if values is None else values
            )
        except UnsupportedError as error:
            skipped[name] = str(error)
            continue
        for value in values:
            (top_k, masked, parts, kept), shared = _native.make_ablation(
                layer._handle, sweep, check_count(name, value), count
            )
            switches = Switches(
                top_k=top_k or None, masked=masked, devices=parts or None, devices_kept=kept or None
            )
            variants.append(Variant(name, int(value), switches, shared))
    return variants, skipped


class Ablating(Forward):
    def ablate(
        self,
        x: Array,
        token_ids: "Array | None" = None,
        *,
        sweeps: Sweeps = SWEEPS,
        devices: int | None = None,
        samples: int = 5,
        residual: bool = False,
        progress: Progress | None = None,
    ) -> Ablations:
        """Runs the layer under one set of switches a row, and times each `samples` times.

        `sweeps` names some of "mask", "no-shared", "top-k" and "devices", or maps them to their
        values. `devices` is the number of logical devices. `progress` gets the runs done and their
        total; an exception in it, or Ctrl-C, takes effect when the last has finished.
        """
        view, rows = self._read_float32s(x)
        ids = self._read_token_ids(view, token_ids)
        variants, skipped = choose_variants(self, sweeps, devices)
        batch = forward_flags(residual, True), None, rows, None, ids, None, None
        asked = tuple((switch_counts(each.switches), each.shared) for each in variants)
        results = _native.ablate(
            self._handle, batch, asked, check_count("samples", samples), progress
        )
        made = [
            Ablation(each.sweep, each.value, each.switches, each.shared, *row)
            for each, row in zip(variants, results, strict=True)
        ]
        return Ablations(tuple(made), skipped)
