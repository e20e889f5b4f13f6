"""Count the shared counts afresh from the profiles, while events go on.

Deltas take a vote back exactly, but not all that it led to: the weak neighbours that it pushed out of a full
row, or a clock that it moved on. A recount has no such memory. It also mends counts that a failover of
Redis has left out of step with the profiles.
"""

import logging
import time
from collections.abc import Iterator

import msgspec
import numpy as np

from stream_rec.engine.engine import Engine
from stream_rec.ids import user_hashes
from stream_rec.live.reranking import request_reranking
from stream_rec.live.writing.editor import Editor
from stream_rec.schema.profiles import TOUCHED
from stream_rec.settings import Settings
from stream_rec.signals.deltas import HIT, LINK, Deltas, all_votes
from stream_rec.signals.entries import decode_deltas
from stream_rec.signals.merge import revise
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable
from stream_rec.store import Store, Unavailable
from stream_rec.store.journals import Position
from stream_rec.store.snapshots import COUNTS, recount_of

log = logging.getLogger(__name__)

_HITS_AT_ONCE = 1 << 16


def recount_if_requested(settings: Settings, store: Store) -> bool:
    """Returns whether there was a request. The caller holds the trainer's lease."""
    number = store.recounts.requested()
    if number == recount_of(store.snapshots.manifest(COUNTS)):
        return False
    began, hits, chains, positions = time.monotonic(), [np.zeros(0, HIT)], list[np.ndarray](), []
    for shard in range(len(store.shards)):
        positions.append(_read_votes(settings, store, shard, hits, chains))
    engine = _counted(settings, _item_ids(store), hits, chains)
    details = {"positions": positions, "at": time.time(), "recount": number}
    arrays = engine.dump_counts()
    del engine
    while not store.snapshots.publish(COUNTS, arrays, details, store.snapshots.manifest(COUNTS)):
        pass
    request_reranking(store)
    store.progress.announce({})
    log.info("Recounted the shared counts in %.1f s", time.monotonic() - began)
    return True


def _read_votes(
    settings: Settings, store: Store, shard: int, hits: list[np.ndarray], chains: list[np.ndarray]
) -> Position:
    """Add a shard's votes to the lists, and return the position in its journal that they amount to.

    Votes that the present settings would cast otherwise are cast again, which reaches the counts as deltas.
    """
    table, keys, editor = SignalTable.of(settings.signals), store.shards.keys[shard], Editor(store)
    with store.recounts.copy_of(keys) as (position, expected):
        for page in store.shards.scan(shard, keys.copy):
            users, profiles = list(page), Profiles.unpack_whole(list(page.values()))
            expected -= len(users)
            votes = all_votes(profiles)
            votes.set_voters(np.fromiter(user_hashes(users), np.int64, len(users)) >> 24)
            hits.append(votes.hits.copy())
            chains.append(votes.chain.copy())
            recast = revise(profiles, TOUCHED, table).profiles
            if recast.records.tobytes() != profiles.records.tobytes():
                differing = (
                    u for u, a, b in zip(users, profiles.pack(), recast.pack(), strict=True) if a != b
                )
                editor.edit(differing, lambda opened: revise(opened.profiles, TOUCHED, table), urgent=False)
        if expected:
            raise Unavailable("Redis lost the copy of a shard during a recount.")
    return position


def _item_ids(store: Store) -> dict[int, str]:
    """Profiles hold only the keys of items. Their ids are in the last checkpoint and the deltas after it."""
    while True:
        manifest, arrays = store.snapshots.load(COUNTS) or (None, None)
        ids: dict[int, str] = {}
        if arrays:
            ids.update(
                zip(arrays["keys"].tolist(), msgspec.msgpack.decode(arrays["names"].tobytes()), strict=True)
            )
        del arrays
        for deltas in _journals(store):
            ids.update(
                pair for pair in zip(deltas.hits["item"].tolist(), deltas.names, strict=True) if pair[1]
            )
        if store.snapshots.manifest(COUNTS) == manifest:  # or else some deltas may have been trimmed unread
            return ids


def _journals(store: Store) -> Iterator[Deltas]:
    """All that the journals hold, since after a failover the checkpoint's positions may not be in them."""
    for keys in store.shards.keys:
        position, more = Position(), True
        while more:
            [page] = store.journals.read([(keys, position)], 64, verify=False)
            if page.entries:
                yield decode_deltas(page.entries)
            position, more = page.end, page.full


def _counted(
    settings: Settings, ids: dict[int, str], parts: list[np.ndarray], chains: list[np.ndarray]
) -> Engine:
    """Empties both lists as it goes, which halves the memory that is needed."""
    engine, hits = Engine(settings), np.concatenate(parts)
    parts.clear()
    order = np.argsort(hits["second"], kind="stable")
    for begin in range(0, len(order), _HITS_AT_ONCE):
        some = hits.take(order[begin : begin + _HITS_AT_ONCE])
        engine.fold(Deltas(some, np.zeros(0, LINK), [ids.get(key, "") for key in some["item"].tolist()]))
    del hits, order
    while chains:
        engine.fold(Deltas(np.zeros(0, HIT), chains.pop(), []))
    return engine
