"""How the client reads a list.

A lookup yields each command that it needs and is sent the reply, so that both clients share it.
"""

import time
from collections.abc import Generator
from typing import Any, NamedTuple

from stream_rec.conditions import tree
from stream_rec.conditions.reading import Scope, holds
from stream_rec.errors import StreamRecError
from stream_rec.feed_names import OWN_ITEMS, SEEDED
from stream_rec.ids import item_key, pseudonym, pseudonymiser, shard_of
from stream_rec.schema.lists import CachedList, decode_list
from stream_rec.schema.profiles import items_acted_on, layout_of
from stream_rec.schema.promises import Promise, Promises
from stream_rec.schema.shown import decode_attributes, decode_shown, is_shown
from stream_rec.schema.top_up import topped_up
from stream_rec.store.connection import Command
from stream_rec.store.format import Format
from stream_rec.store.keys import Keys, ShardKeys
from stream_rec.store.pieces import assembled, piece_name


class Fetched(NamedTuple):
    scores: dict[str, float]  # by item, the best first
    cached: CachedList | None  # the list that most of it came from


Lookup = Generator[Command, Any, Fetched]


class Lookups:
    """Safe to share between threads."""

    def __init__(self, namespace: str, pseudonym_key: str | None) -> None:
        self._keys, self._pseudonym_key = Keys(namespace), pseudonym_key
        self._pseudonym = pseudonymiser(pseudonym_key)
        self._format: Format | None = None
        self._settings: tuple[bytes | None, Promises] = None, Promises(None)  # with their token

    def of(self, feed: str, k: int, user_id: str | int | None, item_id: str | int | None) -> Lookup:
        if k < 1:
            raise ValueError("k must be at least 1")
        user = None if user_id is None else pseudonym(str(user_id), self._pseudonym_key)
        seed, keys = None if item_id is None else str(item_id), self._keys
        if self._format is None and (stored := (yield "GET", keys.format)):
            found = Format.decode(stored)
            found.require(Format.current(found.shards, self._pseudonym_key))
            self._format = found if found.is_ready else None
        fallback, key = keys.fallback_of(feed), keys.list_of(feed, user if seed is None else seed)
        value, blocks, token = yield "MGET", key, keys.catalogue.blocks, keys.settings_token
        if token != self._settings[0]:
            self._settings = token, Promises((yield "GET", keys.settings))
        promise = self._settings[1].of(feed, user)
        if (promise.source in SEEDED) != (seed is not None):
            call = "similar(item_id, feed=...)" if seed is None else "recommend(user_id, feed=...)"
            raise StreamRecError(f"The feed `{feed}` has the source `{promise.source}`. Read it with {call}.")

        own = decode_list(value) if value else None
        shared = user is not None and (seed is not None or key == fallback)  # it may have what they consumed
        if own and len(own.items) >= k and not (promise.filters or shared) and _is_clean(own, blocks):
            return Fetched(dict(zip(own.items[:k], own.scores, strict=False)), own)
        scope = yield from self._scope(promise, user, seed or (own.seed if own else None))
        consumed = (yield from self._consumed(user)) if shared else set()
        chosen = yield from self._shown(own, blocks, promise, scope, k, consumed)
        # Until profiles are converted to this release's format, nothing tells what their users have consumed.
        converting = own and user and self._format is None
        if len(chosen) >= k or key == fallback or promise.source in OWN_ITEMS or converting:
            return Fetched(chosen, own)
        value = yield "GET", fallback
        rest = decode_list(value) if value else None
        left_out = (consumed if shared else (yield from self._consumed(user))) | set(map(item_key, chosen))
        left_out.update([item_key(seed)] if seed else [])
        more = yield from self._shown(rest, blocks, promise, scope, k - len(chosen), left_out)
        return Fetched(topped_up(chosen, more.items(), k), own or rest)

    def _scope(self, promise: Promise, user: str | None, seed: str | None) -> Generator[Command, Any, Scope]:
        """Reads only what the filters mention."""
        scope = Scope(time.time() // 1, user, pseudonym=self._pseudonym)
        kinds = {name.kind for condition in promise.filters for name in condition.inputs}
        if user and tree.USER in kinds and self._format:
            scope.attributes = decode_attributes((yield "HGET", self._shard(user).accounts, user))
        if seed and tree.SEED in kinds and (packed := (yield "HGET", self._keys.catalogue.entries, seed)):
            scope.seeds = [entry for entry in [decode_shown(packed)] if not entry.deleted]
        return scope

    def _shown(
        self,
        cached: CachedList | None,
        blocks: bytes | None,
        promise: Promise,
        scope: Scope,
        k: int,
        left_out: set[int],
    ) -> Generator[Command, Any, dict[str, float]]:
        """The first k of a list's items that may be shown and pass the filters as the catalogue is now."""
        pairs = list(zip(cached.items, cached.scores, strict=True)) if cached else []
        if left_out:
            pairs = [pair for pair in pairs if item_key(pair[0]) not in left_out]
        if not cached or (not promise.filters and _is_clean(cached, blocks)):
            return dict(pairs[:k])
        kept, now = dict[str, float](), time.time()
        for part in (pairs[:k], pairs[k:]):  # the first k are nearly always enough
            if part and len(kept) < k:
                entries = yield "HMGET", self._keys.catalogue.entries, *[item for item, _ in part]
                for (item_id, score), packed in zip(part, entries, strict=True):
                    entry = decode_shown(packed) if packed else None
                    shown = len(kept) < k and (entry is None or is_shown(entry, now))
                    if shown and all(holds(condition, entry, scope) for condition in promise.filters):
                        kept[item_id] = score
        return kept

    def _consumed(self, user: str | None) -> Generator[Command, Any, set[int]]:
        if user is None or self._format is None:
            return set()
        keys = self._shard(user).profiles
        if (head := (yield "HGET", keys.heads, user)) is None:
            return set()
        names = [piece_name(user, number) for number in range(layout_of(head)[0])]
        pieces = (yield "HMGET", keys.pieces, *names) if names else []
        if None in pieces or (names and layout_of((yield "HGET", keys.heads, user)) != layout_of(head)):
            return (yield from self._consumed(user))  # it was settled in between
        return items_acted_on(assembled(head, pieces))

    def _shard(self, user: str) -> ShardKeys:
        assert self._format
        return self._keys.shard(shard_of(user, self._format.shards))


def _is_clean(cached: CachedList, blocks: bytes | None) -> bool:
    return cached.blocks == (blocks or b"").decode() and (
        cached.expires is None or time.time() < cached.expires
    )
