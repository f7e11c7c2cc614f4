"""A whole model on a device: text or ids in, and logits or a stream of tokens out."""

import os
import warnings
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import int32s
from ._checkpoint import open_checkpoint
from ._device import Device, DeviceOptions, Which, choose_device
from ._errors import ArgumentError, ContextError, Notice, UnsupportedError
from ._forward import Array, Progress
from ._generation import Generation
from ._options import check_count, optional_count
from ._sampling import Sampling, sampling_fields
from ._sequences import Sequences

if TYPE_CHECKING:
    from .text import Tokenizer

Prompt: TypeAlias = "str | Sequence[Mapping[str, str]] | Sequence[int] | Array"

# A driver for the CPU takes seconds for these, and Ctrl-C is seen only between steps.
_SOFTWARE_STEP_TOKENS = 64


def _is_chat(prompt: Prompt) -> bool:
    return isinstance(prompt, list | tuple) and any(isinstance(one, Mapping) for one in prompt[:1])


class Generating:
    """Loading, logits and generation. `Model` adds the experiments on routing."""

    def __init__(
        self,
        source: str | os.PathLike[str],
        *,
        revision: str | None = None,
        tokenizer: "str | os.PathLike[str] | Tokenizer | None" = None,
        context: int | None = None,
        sequences: int = 1,
        step_tokens: int | None = None,
        step_outputs: int | None = 256,
        groups: tuple[int, int] = (0, 0),
        device: Device | Which = None,
        progress: Progress | None = None,
        **options: Unpack[DeviceOptions],
    ) -> None:
        from ._hub import locate

        capacity = (
            optional_count("context", context),
            check_count("sequences", sequences, 1, _native.MAX_SEQUENCES),
            optional_count("step_tokens", step_tokens),
            0
            if step_outputs is None
            else max(check_count("step_outputs", step_outputs), sequences),
        )
        self.device = choose_device(device, options)
        self.path = locate(source, revision=revision).absolute()
        self._tokenizer = self.path if tokenizer is None else tokenizer
        checkpoint, self.family, self.layers, self.moe_layers = open_checkpoint(self.path, groups)
        self._handle, shape, sizes, warning = _native.load_model(
            checkpoint, self.device._handle, capacity, progress
        )
        if warning:
            warnings.warn(warning, Notice, stacklevel=2)
        self.vocabulary, self.hidden, self.trained_context = shape
        self.context, self.sequences, most = sizes
        if step_tokens is None and self.device.info.kind == "software":
            most = min(most, _SOFTWARE_STEP_TOKENS)
        self._sequences = Sequences(self._handle, self.sequences, most)

    @cached_property
    def tokenizer(self) -> "Tokenizer":
        from .text import Tokenizer

        given = self._tokenizer
        return given if isinstance(given, Tokenizer) else Tokenizer(given)

    @property
    def sampling(self) -> Sampling:
        """The model's own defaults."""
        fields: Mapping[str, Any] = self.tokenizer.sampling
        return Sampling(**fields)

    @property
    def steps(self) -> int:
        """That generations have taken so far."""
        return self._sequences.steps

    def logits(self, prompt: Prompt, *, last: int | None = None) -> NDArray[np.float32]:
        """After each id of the prompt, or after its `last` few: [ids, vocabulary]."""
        ids = self._read(prompt, self.context)
        rows = optional_count("last", last, len(ids)) or len(ids)
        logits = np.empty((rows, self.vocabulary), np.float32)
        self._sequences.run(ids, (logits, None, ()), rows)
        return logits

    def generate(
        self,
        prompt: Prompt,
        *,
        max_tokens: int | None = None,
        sampling: Sampling | None = None,
        stop: str | Sequence[str] = (),
        text: bool = True,
        variables: Mapping[str, object] | None = None,
    ) -> Generation:
        """Continues text or ids, or answers messages, until the model or a `stop` string ends the
        reply, or `max_tokens` or the context are used up. Nothing runs until a token is asked for.

        `variables` go to the chat template. With `text=False` only ids come, no id ends the reply,
        and sampling is greedy by default, so a prompt of ids needs no tokenizer.
        """
        ids = self._read(prompt, self.context - 1, variables)
        room = self.context - len(ids)
        room = min(room, optional_count("max_tokens", max_tokens) or room)
        if stop and not text:
            raise ArgumentError("stop strings need text=True")
        fields = sampling_fields(sampling or (self.sampling if text else Sampling()))
        reader, stop_ids = None, frozenset[int]()
        if text:
            strings = [stop] if isinstance(stop, str) else stop
            reader = self.tokenizer.reader(ids.tolist(), chat=_is_chat(prompt), stop=strings)
            stop_ids = self.tokenizer.stop_ids
        made = Generation(self._sequences, ids, room, fields, stop_ids, reader)
        self._sequences.add(made)
        return made

    def step(self) -> bool:
        """Takes all open generations a token further, or a part of a prompt. False if there are
        none. Iterating over a generation does this, so only a loop of your own needs it."""
        return self._sequences.step()

    def _read(
        self, prompt: Prompt, most: int, variables: Mapping[str, object] | None = None
    ) -> NDArray[np.int32]:
        given: Any = prompt
        if _is_chat(prompt):
            given = self.tokenizer.encode_chat(given, **variables or {})
        elif variables:
            raise ArgumentError("variables are for the chat template, but there are no messages")
        elif isinstance(prompt, str):
            given = self.tokenizer.encode(prompt)
        if isinstance(given, list | tuple | range):
            try:
                given = np.array(given, None if given else np.int32)
            except ValueError:
                raise ArgumentError("the prompt must be text, messages, or a list of ids") from None
        ids = int32s("the prompt", given)
        if ids.ndim != 1:
            raise ArgumentError(f"the prompt has shape {ids.shape}, but must be one list of ids")
        if not len(ids):
            raise ArgumentError("the prompt is empty, but must have at least one token")
        if len(ids) > most:
            raise ContextError(
                f"the prompt has {len(ids)} tokens, but the context of {self.context} has room for "
                f"{most}"
            )
        if len(outside := ids[ids.view(np.uint32) >= self.vocabulary]):
            raise ArgumentError(
                f"the prompt holds the id {outside[0]}, but the vocabulary has ids 0 to "
                f"{self.vocabulary - 1}"
            )
        return ids

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError("a vkmoe model cannot be copied: its weights are on the device")

    def __repr__(self) -> str:
        return (
            f"<vkmoe.Model {self.path}: {self.family}, {self.sequences} x {self.context} tokens, "
            f"on {self.device.info.name}>"
        )
