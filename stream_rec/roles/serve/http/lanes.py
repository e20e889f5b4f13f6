"""Where requests wait their turn: list reads in batches on the event loop, all other work in threads."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from stream_rec.errors import StreamRecError
from stream_rec.roles.serve.answers import ListAnswer
from stream_rec.roles.serve.ask import Ask
from stream_rec.roles.serve.reader import Reader
from stream_rec.roles.serve.shared_engine import SharedEngine

T = TypeVar("T")

MAX_WAITING_READS = 10_000
MAX_WAITING_CALLS = 256
_BATCH = 64
_LOCK_SECONDS = (
    0.02  # the longest that the event loop, and with it the probes, waits for the engine at a time
)


class Overloaded(StreamRecError):
    def __init__(self) -> None:
        super().__init__("Too many requests of this kind are waiting. Try again shortly.")


class Batcher:
    """Answers together the list requests that arrive in one turn of the event loop.

    No request waits for company: batches grow only as the server falls behind, which makes each cheaper.
    The work runs on the loop itself, since handing it to a thread would cost more than the work does.
    """

    def __init__(self, live: SharedEngine, reader: Reader) -> None:
        self._live, self._reader = live, reader
        self._waiting: list[tuple[Ask, asyncio.Future[ListAnswer]]] = []

    def answer(self, ask: Ask) -> asyncio.Future[ListAnswer]:
        self._live.require()
        if len(self._waiting) >= MAX_WAITING_READS:
            raise Overloaded
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._drain)
        self._waiting.append((ask, future := loop.create_future()))
        return future

    def _drain(self) -> None:
        if self._live.lock.acquire(timeout=_LOCK_SECONDS):
            asks, futures = zip(*self._waiting[:_BATCH], strict=True)
            del self._waiting[:_BATCH]
            try:
                for future, answer in zip(futures, self._reader.answer(asks), strict=True):
                    if future.done():
                        continue
                    if isinstance(answer, Exception):
                        future.set_exception(answer)
                    else:
                        future.set_result(answer)
            except Exception as error:
                for future in futures:
                    if not future.done():
                        future.set_exception(error)
            finally:
                self._live.lock.release()
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._drain)


class Lane:
    """Threads for one kind of blocking work, so that a slow kind cannot hold up another."""

    def __init__(self, name: str, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, name)
        self._calls = 0

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        if self._calls >= MAX_WAITING_CALLS:
            raise Overloaded
        self._calls += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)
        finally:
            self._calls -= 1

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
