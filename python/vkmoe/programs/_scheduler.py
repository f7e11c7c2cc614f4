"""Runs a model's steps on a thread, for requests on an event loop."""

import asyncio
import math
import threading
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from .. import Error, Generation, Model, Token
from ._refusal import Refusal

# Sending an event takes more CPU time than all else in a step, so fast steps share one.
_PAUSE_SECONDS = 0.02


class Job:
    """A request's generation. It runs to its end whether or not the client reads."""

    def __init__(self, generation: Generation, is_streamed: bool) -> None:
        self.generation = generation
        self.news = asyncio.Event()
        self._pause = _PAUSE_SECONDS if is_streamed else math.inf
        self._taken, self._due = 0, 0.0 if is_streamed else math.inf

    def has_news(self) -> bool:
        has_tokens = len(self.generation.ids) > self._taken and time.monotonic() >= self._due
        return (has_tokens or self.generation.finish is not None) and not self.news.is_set()

    async def batches(self) -> AsyncIterator[list[Token]]:
        while True:
            self.news.clear()
            # Read first: the last tokens may come between the two.
            finish = self.generation.finish
            tokens = self.generation.take()
            if tokens:
                self._taken, self._due = self._taken + len(tokens), time.monotonic() + self._pause
            yield tokens
            if finish in ("stop", "length"):
                return
            if finish:
                self.generation.take()  # which now raises its error, if it has one
                raise Error("the server could not finish the reply")
            await self.news.wait()


class Scheduler:
    def __init__(self, model: Model, queue: int) -> None:
        self._model, self._queue = model, queue
        self._jobs: dict[Job, asyncio.Task[None]] = {}
        self._arriving = 0
        # One prompt at a time, since tokenizing takes a hundred times the memory of its text.
        self._tokenizing = ThreadPoolExecutor(1)
        self._has_work = threading.Event()
        self._is_running = True

    @asynccontextmanager
    async def running(self, _app: object) -> AsyncIterator[None]:
        stepping = asyncio.create_task(asyncio.to_thread(self._run, asyncio.get_running_loop()))
        try:
            yield
        finally:
            self._is_running = False
            self._has_work.set()
            await stepping
            self._tokenizing.shutdown()

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        while self._is_running:
            try:
                if not self._model.step():
                    self._has_work.wait()
                    self._has_work.clear()
            except Exception:  # Were this thread to end, every later request would hang.
                traceback.print_exc()
                for job in list(self._jobs):
                    job.generation.close()
            if jobs := [job for job in list(self._jobs) if job.has_news()]:
                loop.call_soon_threadsafe(_wake, jobs)
                del jobs  # An idle server would otherwise keep its last replies.

    async def start(
        self, arguments: dict[str, Any], is_streamed: bool, departure: Callable[[], Awaitable[None]]
    ) -> Job:
        """`departure` returns once the client has its answer or has left."""
        unfinished = sum(job.generation.finish is None for job in self._jobs)
        if unfinished + self._arriving >= self._model.sequences + self._queue:
            limits = f"--sequences {self._model.sequences} and --queue {self._queue}"
            raise Refusal(429, f"the server is full, at {limits}: try again", code="queue_full")
        self._arriving += 1
        try:
            generation = await asyncio.get_running_loop().run_in_executor(
                self._tokenizing, partial(self._model.generate, **arguments)
            )
        finally:
            self._arriving -= 1
        job = Job(generation, is_streamed)
        self._jobs[job] = asyncio.create_task(self._close_after(departure, job))
        self._has_work.set()
        return job

    async def _close_after(self, departure: Callable[[], Awaitable[None]], job: Job) -> None:
        try:
            await departure()
        finally:
            job.generation.close()
            job.news.set()
            del self._jobs[job]


def _wake(jobs: list[Job]) -> None:
    for job in jobs:
        job.news.set()
