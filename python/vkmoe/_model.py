"""A whole model's loss and load on a text, under its own routing and others."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._ablation import SWEEPS, Sweeps, Variant, choose_variants
from ._balance import Balance, Coefficients
from ._errors import ArgumentError, UnsupportedError
from ._forward import Progress
from ._generating import Generating, Prompt
from ._layer import Layer
from ._options import check_count
from ._switches import Switches, switch_counts

_MOST_IDS = 2**31 - 1
# `balance` runs the text again for the layers whose inputs these do not hold.
_MOST_CAPTURED_BYTES = 2**31


@dataclass(frozen=True)
class Loss:
    """`loss` is in nats, the mean over the predicted `tokens`."""

    loss: float
    perplexity: float
    tokens: int


@dataclass(frozen=True)
class AblatedLoss(Loss, Variant):
    """The loss with these switches in every MoE layer."""


@dataclass(frozen=True)
class AblatedLosses:
    """As `Ablations`: the first row is the model without switches."""

    rows: tuple[AblatedLoss, ...]
    skipped: Mapping[str, str]


class Model(Generating):
    """A whole language model on a device. Dropping it, and its generations, frees the memory.

    `source` is a folder, a GGUF, or a name on the Hugging Face hub: "owner/name", or
    "owner/name:Q4_K_M" for one of its GGUFs. `tokenizer` names another one than the model's own.

    There are `sequences` caches of `context` ids each, by default the trained context up to 4096.
    A step takes `step_tokens`, of which `step_outputs` get logits; see <vkmoe/sequences.h>.
    `device` is open, or is opened with the further options, as a `Device`. `progress` gets the
    bytes loaded and their total.

    A prompt is text, a list of messages, or ids. Any thread may call, and calls release the GIL.
    """

    _switched: tuple[Switches | None, bool] = None, True

    def switch(self, switches: Switches | None = None, *, shared: bool = True) -> None:
        """Gives every MoE layer other routing, for all later calls, and empties the caches."""
        if switches or not shared:
            self._borrow()  # which refuses a dense model
        self._sequences.switch(switch_counts(switches), shared)
        self._switched = switches, shared

    def perplexity(
        self, text: Prompt, *, window: int | None = None, progress: Progress | None = None
    ) -> Loss:
        """The text is cut into windows, by default of the context, and every id of a window but
        the first is predicted. `progress` gets the windows done and their total."""
        windows = [ids for ids in self._cut(text, window) if len(ids) > 1]
        if not windows:
            raise ArgumentError("a loss takes a window of at least 2 ids, but there is 1")
        total, tokens = 0.0, 0
        for done, ids in enumerate(windows, 1):
            found = np.empty(len(ids) - 1, np.float32)
            self._sequences.run(ids, (None, found, ()), len(ids))
            total, tokens = total - float(found.sum(dtype=np.float64)), tokens + len(found)
            if progress is not None:
                progress(done, len(windows))
        loss = total / tokens
        return Loss(loss, math.exp(loss) if loss < 700 else math.inf, tokens)

    def ablate(
        self,
        text: Prompt,
        *,
        sweeps: Sweeps = SWEEPS,
        devices: int | None = None,
        window: int | None = None,
        progress: Progress | None = None,
    ) -> AblatedLosses:
        """The loss under each set of switches, with `sweeps` and `devices` as in `Layer.ablate`.
        `progress` gets the rows done and their total."""
        variants, skipped = choose_variants(self._borrow(), sweeps, devices)
        ids, (before, shared), rows = self._read(text, _MOST_IDS), self._switched, []
        try:
            for variant in variants:
                self.switch(variant.switches, shared=variant.shared)
                rows.append(
                    AblatedLoss(**vars(variant), **vars(self.perplexity(ids, window=window)))
                )
                if progress is not None:
                    progress(len(rows), len(variants))
        finally:
            self.switch(before, shared=shared)
        return AblatedLosses(tuple(rows), skipped)

    def capture(
        self, text: Prompt, *, layers: Iterable[int] | None = None, window: int | None = None
    ) -> dict[int, NDArray[np.float32]]:
        """What each MoE layer, or each of `layers`, takes for the text: [ids, hidden]."""
        windows = self._cut(text, window)
        ends = np.cumsum([0, *map(len, windows)])
        found = {i: np.empty((ends[-1], self.hidden), np.float32) for i in self._choose(layers)}
        for ids, (start, end) in zip(windows, pairwise(ends), strict=True):
            parts = tuple(found[i][start:end] if i in found else None for i in range(self.layers))
            self._sequences.run(ids, (None, None, parts), len(ids))
        return found

    def balance(
        self,
        text: Prompt,
        *,
        layers: Iterable[int] | None = None,
        window: int | None = None,
        devices: int | None = None,
        devices_kept: int | None = None,
        coefficients: Coefficients | None = None,
        capacity: float | None = None,
        capacity_per: Literal["expert", "device"] = "expert",
    ) -> dict[int, Balance[NDArray[Any]]]:
        """`Layer.balance` of each MoE layer, or each of `layers`, with each window as a sequence.
        A `capacity` counts what would be dropped, and changes nothing for the layers after."""
        ids = self._read(text, _MOST_IDS)
        chosen, lengths = self._choose(layers), [len(each) for each in self._cut(ids, window)]
        at_once = max(_MOST_CAPTURED_BYTES // (4 * len(ids) * self.hidden), 1)
        return {
            index: self._borrow(index).balance(
                x,
                lengths=lengths,
                devices=devices,
                devices_kept=devices_kept,
                coefficients=coefficients,
                capacity=capacity,
                capacity_per=capacity_per,
                switches=self._switched[0],
            )
            for i in range(0, len(chosen), at_once)
            for index, x in self.capture(ids, layers=chosen[i : i + at_once], window=window).items()
        }

    def _cut(self, text: Prompt, window: int | None) -> list[NDArray[np.int32]]:
        size = self.context if window is None else check_count("window", window, 2, self.context)
        ids = self._read(text, _MOST_IDS)
        return [ids[start : start + size] for start in range(0, len(ids), size)]

    def _choose(self, layers: Iterable[int] | None) -> Sequence[int]:
        if not self.moe_layers:
            raise UnsupportedError(f"{self.path} is a dense model, and so has no routing")
        chosen = self.moe_layers if layers is None else tuple(layers)
        if unknown := set(chosen) - set(self.moe_layers):
            raise ArgumentError(f"layers names {unknown}, but the MoE layers are {self.moe_layers}")
        return chosen

    def _borrow(self, index: int | None = None) -> Layer:
        """By default the first MoE layer."""
        loaded = _native.borrow_layer(
            self._handle, self._choose(None)[0] if index is None else index
        )
        return Layer(self.device, loaded, True)
