"""The reading half of `Connection`, for asyncio."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import redis.asyncio
from redis.asyncio import Redis, RedisCluster

from stream_rec.store.address import Address
from stream_rec.store.connection import DEFAULT_OPTIONS, FAILURES, unavailable
from stream_rec.store.failover import RoleWatch, hello_field, suggests_failover


class AsyncConnection:
    """Connects on first use, and again after a failure or a failover. Belongs to one event loop."""

    def __init__(self, url: str, **options: Any) -> None:
        self._address = Address(url, DEFAULT_OPTIONS | options)
        self._role = RoleWatch()
        self._client: Any = None
        self._lock = asyncio.Lock()

    async def _connect(self) -> None:
        async with self._lock:
            if self._client is None:
                node = self._address.client(redis.asyncio)
                if hello_field(await node.execute_command("HELLO"), b"mode") == b"cluster":
                    await node.aclose()
                    self._client = RedisCluster.from_url(self._address.url, **self._address.options)
                else:
                    self._client = node

    async def _reconnect(self) -> None:
        pool = self._client.connection_pool
        await pool.update_active_connections_for_reconnect()
        await pool.disconnect(inuse_connections=False)

    async def call(self, *command: Any) -> Any:
        try:
            if self._client is None:
                await self._connect()
            due = isinstance(self._client, Redis) and self._role.due()
            if due and self._role.should_leave(await self._client.execute_command("HELLO")):
                await self._reconnect()
            return await self._client.execute_command(*command)
        except FAILURES as error:
            if isinstance(self._client, Redis) and suggests_failover(error):
                with suppress(*FAILURES):
                    await self._reconnect()
            raise unavailable(error) from None

    async def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        if isinstance(self._client, Redis):
            return await self.call("MGET", *keys)
        return await asyncio.gather(*(self.call("GET", key) for key in keys))

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose()
            if manager := getattr(getattr(self._client, "connection_pool", None), "sentinel_manager", None):
                await manager.aclose()
