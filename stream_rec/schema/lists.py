"""The value of a cached list, as apps read it."""

import msgpack
import msgspec


class CachedList(msgspec.Struct, gc=False, omit_defaults=True):
    v: str  # the stamp: 16 digits that order a key's writes. It stays first, for write_lists.lua
    items: list[str]
    scores: list[float]
    at: float  # wall time of ranking, epoch seconds
    list_id: str
    source: str  # "personal", "trending", "similar" or "newest"
    clock: int  # the stream's clock at ranking
    model: int  # the version of the model used
    blocks: str  # the catalogue's `blocks` value at ranking: while it holds, no item here is hidden
    expires: float | None  # when it must be ranked again, as when the first of its items expires
    profile: int = 0  # the revision of the profile that it was ranked from; 0 for a shared list
    settings: int = 0  # the digest of the settings that it was ranked under
    catalogue: int = 0  # the mark of the catalogue's last edit that it reflects: see live/edits.py
    missed: bytes | None = b""  # as in `Listing`
    seed: str | None = None  # of the source `because`
    progress: list[float | None] | None = None  # of the source `continue`


_from_json = msgspec.json.Decoder(CachedList).decode
_from_msgpack = msgspec.msgpack.Decoder(CachedList).decode
_floats_from = msgspec.json.Decoder(list[float]).decode
_in_single_floats = msgpack.Packer(use_single_float=True).pack


def decode_list(value: bytes) -> CachedList:
    return _from_json(value) if value[:1] == b"{" else _from_msgpack(value)


def encode_list(cached: CachedList, encoding: str) -> bytes:
    if encoding == "json":
        rounded = ",".join(["%.4g"] * len(cached.scores)) % tuple(cached.scores)
        return msgspec.json.encode(msgspec.structs.replace(cached, scores=_floats_from(f"[{rounded}]")))
    # Single floats keep a list under 1 KB, but are too coarse for times.
    scores = msgspec.Raw(_in_single_floats(cached.scores))
    return msgspec.msgpack.encode(msgspec.structs.replace(cached, scores=scores))
