"""The reading half of `Connection`, for asyncio."""

import asyncio
from collections.abc import Sequence
from typing import Any

from redis.asyncio import Redis, RedisCluster

from stream_rec.store.connection import DEFAULT_OPTIONS, checked_url, is_cluster, translated_errors


class AsyncConnection:
    """Connects on first use. Belongs to one event loop."""

    def __init__(self, url: str, **options: Any) -> None:
        self._url, self._options = checked_url(url), DEFAULT_OPTIONS | options
        self._client: Any = None
        self._lock = asyncio.Lock()

    async def _connect(self) -> None:
        async with self._lock:
            if self._client is None:
                node = Redis.from_url(self._url, **self._options)
                if is_cluster(await node.execute_command("HELLO")):
                    await node.aclose()
                    self._client = RedisCluster.from_url(self._url, **self._options)
                else:
                    self._client = node

    async def call(self, *command: Any) -> Any:
        with translated_errors():
            if self._client is None:
                await self._connect()
            return await self._client.execute_command(*command)

    async def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        if isinstance(self._client, Redis):
            return await self.call("MGET", *keys)
        return await asyncio.gather(*(self.call("GET", key) for key in keys))

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()
