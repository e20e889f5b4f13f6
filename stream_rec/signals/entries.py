"""Deltas as entries of a shard's journal: a msgpack array of the hits, the chain, the item ids and 2."""

from collections.abc import Sequence

import msgspec
import numpy as np

from stream_rec.signals.deltas import HIT, LINK, Deltas

_FORMAT_1_LINK = np.dtype([("item", "<u8"), ("second", "<u4"), ("op", "u1")])


def encode_deltas(deltas: Deltas) -> bytes:
    return msgspec.msgpack.encode((deltas.hits.tobytes(), deltas.chain.tobytes(), deltas.names, 2))


def decode_deltas(entries: Sequence[bytes]) -> Deltas:
    """Join entries from any shards, with the hits back in time order."""
    packed_hits, chains, name_lists = zip(*map(_parts, entries), strict=True)
    hits = np.frombuffer(b"".join(packed_hits), HIT)
    names = [name for listed in name_lists for name in listed]
    order = np.argsort(hits["second"], kind="stable")
    chain = np.frombuffer(bytearray().join(chains), LINK)
    return Deltas(hits.take(order), chain, [names[at] for at in order.tolist()])


def _parts(entry: bytes) -> tuple[bytes, bytes, list[str]]:
    hits, chain, names, *version = msgspec.msgpack.decode(entry)
    if not version:
        chain = np.frombuffer(chain, _FORMAT_1_LINK)[["item", "op"]].astype(LINK).tobytes()
    return hits, chain, names
