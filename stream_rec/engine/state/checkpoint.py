"""The shared counts as named arrays, small once compressed, and back."""

from collections.abc import Mapping

import msgspec
import numpy as np

from stream_rec.compiled import kernel
from stream_rec.engine.state.pairs import BEGIN, LENGTH, ROOM, PairRows
from stream_rec.engine.state.table import CRITICS, FANS, PASSED, SQUARES, TREND
from stream_rec.engine.state.trends import Trends

_COLUMNS = ("pair_neighbours", "pair_after", "pair_before", "pair_users")


def dump(trends: Trends, pairs: PairRows) -> dict[str, np.ndarray]:
    """Items without any event are left out: they come from the catalogue, which is stored elsewhere."""
    table = trends.table
    rows = pairs.rows[: table.size]
    kept = table.stats[: table.size].any(axis=1) | (rows[:, LENGTH] > 0)
    slots = np.flatnonzero(kept)
    arrays = {
        "keys": table.keys[slots],
        "names": np.frombuffer(msgspec.msgpack.encode(table.names[slots].tolist()), np.uint8),
        "stats": table.stats[slots].T.copy(),
        "times": np.array([trends.clock.now, trends.landmark]),
        "votes": trends.clock.votes.copy(),
        "ahead": trends.ahead,
        "sizes": np.array([trends.hits, pairs.width]),
        "pair_lengths": rows[slots, LENGTH],
    }
    places = (np.cumsum(kept) - 1).astype(np.int32)
    for name, column in zip(_COLUMNS, (pairs.neighbours, *pairs.counts.T), strict=True):
        arrays[name] = _pack(rows, column, places if column is pairs.neighbours else places[:0]).copy()
    return arrays


def load(trends: Trends, pairs: PairRows, arrays: Mapping[str, np.ndarray]) -> None:
    """Fill counts that have folded nothing yet."""
    table = trends.table
    slots = table.add(arrays["keys"].copy())
    table.names[slots] = msgspec.msgpack.decode(arrays["names"].tobytes())
    if "ahead" in arrays:
        table.stats[slots], trends.ahead = arrays["stats"].T, arrays["ahead"].copy()
    else:
        table.stats[slots] = _from_format_1(arrays["stats"].T)
    trends.clock.now, trends.landmark = arrays["times"].tolist()
    trends.clock.votes[:] = arrays["votes"]
    trends.hits, pairs.width = arrays["sizes"].tolist()
    trends.reset_orders()

    lengths = arrays["pair_lengths"]
    pairs.reserve(table.capacity)
    pairs.rows[slots, BEGIN] = np.cumsum(lengths) - lengths
    pairs.rows[slots, LENGTH] = pairs.rows[slots, ROOM] = lengths
    pairs.end = int(lengths.sum())
    for name, column in zip(_COLUMNS, (pairs.neighbours, *pairs.counts.T), strict=True):
        _unpack(arrays[name].copy(), column, slots if column is pairs.neighbours else slots[:0])


def _from_format_1(stats: np.ndarray) -> np.ndarray:
    """Near enough to serve until the recount. In place of SQUARES it had all fans but the newest."""
    seen = np.maximum(stats[:, FANS] + stats[:, CRITICS], 1)
    stats = np.column_stack([stats, seen, np.zeros(len(stats)), stats[:, TREND:SQUARES]])
    stats[:, SQUARES:PASSED] = (stats[:, TREND:SQUARES] - stats[:, SQUARES:PASSED]) ** 2
    return stats


@kernel
def _pack(rows: np.ndarray, column: np.ndarray, mapping: np.ndarray) -> np.ndarray:
    """Row after row as LEB128 numbers, each through `mapping` unless that is empty."""
    entries = 0
    for slot in range(len(rows)):
        entries += rows[slot, LENGTH]
    packed = np.empty(5 * entries, np.uint8)
    end = 0
    for slot in range(len(rows)):
        for at in range(rows[slot, BEGIN], rows[slot, BEGIN] + rows[slot, LENGTH]):
            number = mapping[column[at]] if len(mapping) else column[at]
            while number >= 128:
                packed[end] = number & 127 | 128
                number >>= 7
                end += 1
            packed[end] = number
            end += 1
    return packed[:end]


@kernel
def _unpack(packed: np.ndarray, column: np.ndarray, mapping: np.ndarray) -> None:
    at = number = shift = 0
    for byte in packed:
        number |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            column[at] = mapping[number] if len(mapping) else number
            at, number, shift = at + 1, 0, 0
