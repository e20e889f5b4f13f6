"""What an app imports to read lists straight from Redis. It loads no numerical or Kafka code."""

from typing import Any, Self

from stream_rec.feed_names import PERSONAL, SIMILAR, TRENDING
from stream_rec.store.async_connection import AsyncConnection
from stream_rec.store.client_lookups import Fetched, Lookup, Lookups
from stream_rec.store.connection import Connection

Id = str | int


class Recommendations(list[str]):
    """Item ids, best first.

    `source` is "personal", "similar", "newest" or "trending". Send `list_id` with the events that the list
    leads to.
    """

    scores: list[float]
    source: str
    list_id: str | None
    at: float | None  # when the list was ranked, in epoch seconds
    seed: str | None  # in a `because` feed, the item that the list is like
    progress: list[float | None] | None  # in a `continue` feed, the share of each item that was watched

    def __init__(self, found: Fetched) -> None:
        scores, cached = found
        super().__init__(scores)
        self.scores, self.progress = list(scores.values()), None
        self.source, self.list_id, self.at, self.seed = (
            (cached.source, cached.list_id, cached.at, cached.seed)
            if cached
            else ("trending", None, None, None)
        )
        if cached and cached.progress is not None:
            shares = dict(zip(cached.items, cached.progress, strict=True))
            self.progress = [shares[item_id] for item_id in scores]


class Client:
    """Reads cached lists from one Redis or a cluster. Safe to share between threads.

    A list has at most `k` items. It is topped up from its fallback, and every filter is checked as things are
    now. `feed` names one that has `cached = true`. Other keyword arguments go to redis-py.
    Raises `stream_rec.StreamRecError` when Redis cannot be reached, or the feed is not cached.
    """

    def __init__(
        self, redis_url: str, namespace: str = "rec", pseudonym_key: str | None = None, **options: Any
    ) -> None:
        self._lookups, self._connection = Lookups(namespace, pseudonym_key), Connection(redis_url, **options)

    def recommend(self, user_id: Id, k: int = 10, feed: str | None = None) -> Recommendations:
        return self._run(self._lookups.of(feed or PERSONAL, k, user_id, None))

    def similar(
        self, item_id: Id, k: int = 10, feed: str | None = None, user_id: Id | None = None
    ) -> Recommendations:
        """With `user_id`, the filters hold for that user, and what they have consumed is left out."""
        return self._run(self._lookups.of(feed or SIMILAR, k, user_id, item_id))

    def trending(self, k: int = 10, feed: str | None = None, user_id: Id | None = None) -> Recommendations:
        """With `feed` and no user, this is that feed's fallback. `user_id` is as for `similar`."""
        return self._run(self._lookups.of(feed or TRENDING, k, user_id, None))

    def _run(self, lookup: Lookup) -> Recommendations:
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
            return Recommendations(finished.value)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio."""

    def __init__(
        self, redis_url: str, namespace: str = "rec", pseudonym_key: str | None = None, **options: Any
    ) -> None:
        self._lookups, self._connection = (
            Lookups(namespace, pseudonym_key),
            AsyncConnection(redis_url, **options),
        )

    async def recommend(self, user_id: Id, k: int = 10, feed: str | None = None) -> Recommendations:
        return await self._run(self._lookups.of(feed or PERSONAL, k, user_id, None))

    async def similar(
        self, item_id: Id, k: int = 10, feed: str | None = None, user_id: Id | None = None
    ) -> Recommendations:
        return await self._run(self._lookups.of(feed or SIMILAR, k, user_id, item_id))

    async def trending(
        self, k: int = 10, feed: str | None = None, user_id: Id | None = None
    ) -> Recommendations:
        return await self._run(self._lookups.of(feed or TRENDING, k, user_id, None))

    async def _run(self, lookup: Lookup) -> Recommendations:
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
            return Recommendations(finished.value)

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
