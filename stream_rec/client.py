"""What an app imports to read lists straight from Redis. It loads no numerical or Kafka code."""

import time
from collections.abc import Generator, Iterable
from typing import Any, Self

from stream_rec.ids import item_key, pseudonym, shard_of
from stream_rec.schema.lists import CachedList, decode_list
from stream_rec.schema.profiles import items_acted_on, layout_of
from stream_rec.schema.top_up import topped_up
from stream_rec.store.async_connection import AsyncConnection
from stream_rec.store.connection import Command, Connection
from stream_rec.store.format import Format
from stream_rec.store.keys import Keys
from stream_rec.store.pieces import assembled, piece_name

# A lookup yields the commands it needs and is sent their replies, so that both clients share it.
_Lookup = Generator[Command, Any, "Recommendations"]


class Recommendations(list[str]):
    """Item ids, best first.

    `source` is "personal", "similar" or "trending". Send `list_id` with the events that the list leads to.
    """

    scores: list[float]
    source: str
    list_id: str | None
    at: float | None  # when the list was ranked, in epoch seconds

    def __init__(self, items: Iterable[str], scores: list[float], cached: CachedList | None) -> None:
        super().__init__(items)
        self.scores = scores
        self.source, self.list_id, self.at = (
            (cached.source, cached.list_id, cached.at) if cached else ("trending", None, None)
        )


class _Lookups:
    def __init__(self, namespace: str, pseudonym_key: str | None) -> None:
        self._keys, self._pseudonym_key = Keys(namespace), pseudonym_key
        self._format: Format | None = None

    def _recommend(self, user_id: str | int, k: int) -> _Lookup:
        user = pseudonym(str(user_id), self._pseudonym_key)
        return self._list(self._keys.users.of(user), k, user)

    def _list(self, key: str, k: int, user: str | None = None, item: str | None = None) -> _Lookup:
        if k < 1:
            raise ValueError("k must be at least 1")
        if self._format is None and (stored := (yield "GET", self._keys.format)):
            found = Format.decode(stored)
            found.require(Format.current(found.shards, self._pseudonym_key))
            self._format = found if found.is_ready else None
        value, blocks = yield "MGET", key, self._keys.catalogue.blocks
        own = decode_list(value) if value else None
        if own and len(own.items) >= k and _is_clean(own, blocks):
            return Recommendations(own.items[:k], own.scores[:k], own)

        chosen = yield from self._shown(own, blocks)
        # Until profiles are converted to this release's format, nothing tells what their users have consumed.
        if len(chosen) >= k or key == self._keys.trending or (own and user and self._format is None):
            return Recommendations(list(chosen)[:k], list(chosen.values())[:k], own)
        value = yield "GET", self._keys.trending
        trending = decode_list(value) if value else None
        consumed = yield from self._consumed(user)
        rest = (
            (item_id, score)
            for item_id, score in (yield from self._shown(trending, blocks)).items()
            if item_id != item and not (consumed and item_key(item_id) in consumed)
        )
        chosen = topped_up(chosen, rest, k)
        return Recommendations(chosen, list(chosen.values()), own or trending)

    def _shown(
        self, cached: CachedList | None, blocks: bytes | None
    ) -> Generator[Command, Any, dict[str, float]]:
        """A list's items and scores, without those hidden, deleted or expired since it was ranked."""
        scores = dict(zip(cached.items, cached.scores, strict=True)) if cached else {}
        if cached and scores and not _is_clean(cached, blocks):
            now = time.time()
            for item_id, since in zip(
                cached.items, (yield "ZMSCORE", self._keys.catalogue.blocked, *scores), strict=True
            ):
                if since is not None and float(since) <= now:
                    del scores[item_id]
        return scores

    def _consumed(self, user: str | None) -> Generator[Command, Any, set[int]]:
        if user is None or self._format is None:
            return set()
        keys = self._keys.shard(shard_of(user, self._format.shards)).profiles
        if (head := (yield "HGET", keys.heads, user)) is None:
            return set()
        names = [piece_name(user, number) for number in range(layout_of(head)[0])]
        pieces = (yield "HMGET", keys.pieces, *names) if names else []
        if None in pieces or (names and layout_of((yield "HGET", keys.heads, user)) != layout_of(head)):
            return (yield from self._consumed(user))  # it was settled in between
        return items_acted_on(assembled(head, pieces))


def _is_clean(cached: CachedList, blocks: bytes | None) -> bool:
    return cached.blocks == (blocks or b"").decode() and (
        cached.expires is None or time.time() < cached.expires
    )


class Client(_Lookups):
    """Reads cached lists from one Redis or a cluster. Safe to share between threads.

    A list has at most `k` items, topped up from trending. Other keyword arguments go to redis-py.
    Raises `stream_rec.StreamRecError` when Redis cannot be reached.
    """

    def __init__(
        self, redis_url: str, namespace: str = "rec", pseudonym_key: str | None = None, **options: Any
    ) -> None:
        super().__init__(namespace, pseudonym_key)
        self._connection = Connection(redis_url, **options)

    def recommend(self, user_id: str | int, k: int = 10) -> Recommendations:
        return self._run(self._recommend(user_id, k))

    def similar(self, item_id: str | int, k: int = 10) -> Recommendations:
        return self._run(self._list(self._keys.similar.of(str(item_id)), k, item=str(item_id)))

    def trending(self, k: int = 10) -> Recommendations:
        return self._run(self._list(self._keys.trending, k))

    def _run(self, lookup: _Lookup) -> Recommendations:
        reply = None
        try:
            while True:
                command = lookup.send(reply)
                reply = (
                    self._connection.get_many(command[1:])
                    if command[0] == "MGET"
                    else self._connection.call(*command)
                )
        except StopIteration as finished:
            return finished.value

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Lookups):
    """`Client` for asyncio."""

    def __init__(
        self, redis_url: str, namespace: str = "rec", pseudonym_key: str | None = None, **options: Any
    ) -> None:
        super().__init__(namespace, pseudonym_key)
        self._connection = AsyncConnection(redis_url, **options)

    async def recommend(self, user_id: str | int, k: int = 10) -> Recommendations:
        return await self._run(self._recommend(user_id, k))

    async def similar(self, item_id: str | int, k: int = 10) -> Recommendations:
        return await self._run(self._list(self._keys.similar.of(str(item_id)), k, item=str(item_id)))

    async def trending(self, k: int = 10) -> Recommendations:
        return await self._run(self._list(self._keys.trending, k))

    async def _run(self, lookup: _Lookup) -> Recommendations:
        reply = None
        try:
            while True:
                command = lookup.send(reply)
                reply = await (
                    self._connection.get_many(command[1:])
                    if command[0] == "MGET"
                    else self._connection.call(*command)
                )
        except StopIteration as finished:
            return finished.value

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
