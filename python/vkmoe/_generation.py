"""One prompt's continuation."""

from collections import deque
from collections.abc import Set
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import Error

if TYPE_CHECKING:
    from ._sequences import Sequences
    from .text import Reader


class Token(NamedTuple):
    """`text` and `reasoning` are what this id completes: whole characters, and no stop string."""

    id: int
    text: str
    reasoning: str


class Generation:
    """An iterator of `Token`, from `Model.generate`. The id that ends a reply is its last token.

    `ids` are the new ids so far, and `finish` says why there will be no more. Of the
    `prompt_tokens`, `cached_tokens` were in a cache already.
    """

    def __init__(
        self,
        sequences: "Sequences",
        prompt: NDArray[np.int32],
        most_tokens: int,
        sampling: "_native._Sampling",
        stop_ids: Set[int],
        reader: "Reader | None",
    ) -> None:
        self.ids: list[int] = []
        self.finish: Literal["stop", "length", "closed", "error"] | None = None
        self.prompt_tokens, self.cached_tokens = len(prompt), 0
        self._sequences, self._sampling = sequences, sampling
        self._stop_ids, self._reader = stop_ids, reader
        self._ready: deque[Token] = deque()
        self._error: Error | None = None
        # Of all the ids, so many are known, and so many of those are in the sequence's cache.
        self._all = np.empty(len(prompt) + most_tokens, np.int32)
        self._all[: len(prompt)] = prompt
        self._known, self._fed = len(prompt), 0

    def take(self) -> list[Token]:
        """The tokens that are ready, with no step and no wait. After them, any error."""
        if self._error and not self._ready:
            raise self._error
        return [self._ready.popleft() for _ in range(len(self._ready))]

    def close(self) -> None:
        """Frees the sequence, whose cache stays. Any thread may call it, and it never waits."""
        self.finish = self.finish or "closed"

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Token:
        while not self.finish and not self._ready:
            self._sequences.step(self)
        if self._ready:
            return self._ready.popleft()
        raise self._error or StopIteration

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _accept(self, id: int) -> None:
        self._all[self._known] = id
        self._known += 1
        self.ids.append(id)
        reader, stopped, text, reasoning = self._reader, id in self._stop_ids, "", ""
        if reader and not stopped:
            text, reasoning = reader.push(id)
            stopped = reader.stopped
        if not stopped and self._known < len(self._all):
            return self._ready.append(Token(id, text, reasoning))
        more_text, more_reasoning = reader.flush() if reader else ("", "")
        self._ready.append(Token(id, text + more_text, reasoning + more_reasoning))
        self.finish = "stop" if stopped or (reader and reader.stopped) else "length"

    def _fail(self, error: Error) -> None:
        self._error, self.finish = error, "error"
