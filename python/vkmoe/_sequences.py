"""Gives a model's sequences to its open generations, and takes them through shared steps."""

import threading
from collections import deque
from weakref import ref

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import Error
from ._generation import Generation

# What a cached id that is written over counts against one that is kept. It may never be missed.
_LOSS = 1 / 8


class Sequences:
    """It holds generations weakly, so one that is dropped ends. A generation that loses its
    sequence waits for another, and feeds it what that lacks."""

    def __init__(self, handle: "_native._Model", count: int, step_tokens: int) -> None:
        self.steps = 0
        self._handle, self._count, self._step_tokens = handle, count, step_tokens
        self._lock = threading.Lock()
        self._waiting: deque[ref[Generation]] = deque()
        self._running: dict[int, ref[Generation]] = {}  # by sequence, the oldest first

    def add(self, generation: Generation) -> None:
        self._waiting.append(ref(generation))

    def step(self, awaited: Generation | None = None) -> bool:
        with self._lock:
            if awaited and (awaited._ready or awaited.finish):  # by another thread's step
                return True
            try:
                running = self._admit(awaited)
                if running:
                    self._advance(running)
            except BaseException:  # Ctrl-C may have come between a feed and the note of it
                self._evict_all()
                raise
            return bool(running)

    def run(self, ids: NDArray[np.int32], results: "_native._Results", fresh: int) -> None:
        """Feeds at least the last `fresh` ids, in a step of their own."""
        with self._lock:
            running = self._open()
            if len(running) == self._count:
                self._evict(next(reversed(running)))
            sequence, kept = self._choose(ids[: len(ids) - fresh])
            _native.feed(self._handle, ((sequence, ids, kept, len(ids), None),), results)

    def switch(self, switches: "_native._Switches", shared: bool) -> None:
        with self._lock:
            self._evict_all()
            _native.switch_model(self._handle, switches, shared)

    def _open(self) -> dict[int, Generation]:
        found = {}
        for sequence, held in list(self._running.items()):
            if (generation := held()) and not generation.finish:
                found[sequence] = generation
            else:
                del self._running[sequence]
        return found

    def _evict(self, sequence: int) -> None:
        self._waiting.appendleft(self._running.pop(sequence))

    def _evict_all(self) -> None:
        for sequence in reversed(list(self._running)):
            self._evict(sequence)

    def _choose(self, ids: NDArray[np.int32]) -> tuple[int, int]:
        """The free sequence whose cache suits these ids best, and how many of them it holds."""
        best = -np.inf, 0, 0
        for sequence in range(self._count):
            if sequence not in self._running:
                held = np.frombuffer(_native.get_ids(self._handle, sequence), np.int32)
                same = held[: len(ids)] == ids[: len(held)]
                kept = len(same) if same.all() else int(same.argmin())
                best = max(best, (kept - _LOSS * (len(held) - kept), sequence, kept))
        return best[1:]

    def _admit(self, awaited: Generation | None) -> dict[int, Generation]:
        running = self._open()
        if awaited and len(running) == self._count and awaited not in running.values():
            # Nobody may be reading one whose tokens lie unread, so it must not hold up the others.
            unread = next((s for s, each in running.items() if each._ready), None)
            if unread is not None:
                self._waiting.append(self._running.pop(unread))
                del running[unread]
        while self._waiting and len(running) < self._count:
            generation = self._waiting[0]()
            if generation and not generation.finish and generation not in running.values():
                # The last id is always fed, since its logits are not kept.
                sequence, generation._fed = self._choose(generation._all[: generation._known - 1])
                if not generation.ids:
                    generation.cached_tokens = generation._fed
                running[sequence], self._running[sequence] = generation, self._waiting[0]
            self._waiting.popleft()
        return running

    def _advance(self, running: dict[int, Generation]) -> None:
        """Each takes one id, and the oldest prompts share what room the step has left."""
        room, feeds = max(self._step_tokens - len(running), 0), []
        for sequence, each in running.items():
            end = min(each._known, each._fed + 1 + room)
            room -= end - each._fed - 1
            sampling = each._sampling if end == each._known else None
            feeds.append((sequence, each._all, each._fed, end, sampling))
        try:
            next_ids = _native.feed(self._handle, tuple(feeds))
        except Error as error:
            for sequence, each in running.items():
                if len(running) == 1:
                    each._fail(error.with_traceback(None))
                else:  # only the one at fault is to fail
                    self._advance({sequence: each})
            return
        self.steps += 1
        for each, feed, id in zip(running.values(), feeds, next_ids, strict=True):
            each._fed = feed[3]
            if id is not None and not each.finish:
                each._accept(id)
