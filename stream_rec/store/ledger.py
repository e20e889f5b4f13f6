"""Optimistic, atomic commits: read a ledger, decide in Python, and write if what was read still holds."""

import os
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgpack

from stream_rec.store.connection import Command, script
from stream_rec.store.keys import LedgerKeys

_STATE_FIELDS = ("version", "erasures", "retractions", "written", "trimmed")
_NO_REVISION = bytes(8)

# A token, such as a version, need only differ from the others.
# Asking the system for each was 3% of a small batch's cost.
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


def new_token() -> str:
    return f"{_random.getrandbits(64):x}"


def revisions_of(entries: Iterable[bytes | None]) -> bytes:
    """The first 8 bytes of each, which change whenever it does."""
    return b"".join([entry[:8] if entry else _NO_REVISION for entry in entries])


def mark_field(partition_id: str) -> str:
    return f"mark:{partition_id}"


@dataclass
class View:
    """A ledger's state at one moment."""

    keys: LedgerKeys
    version: bytes
    erasures: bytes
    retractions: bytes  # changes with each retraction that names no user
    journal_bytes: int  # in the journal and not yet trimmed
    marks: dict[str, int | None]  # for each partition, the first offset that is not applied here

    @staticmethod
    def request(keys: LedgerKeys, partition_ids: Sequence[str]) -> Command:
        return ("HMGET", keys.state, *_STATE_FIELDS, *map(mark_field, partition_ids))

    @classmethod
    def of(cls, keys: LedgerKeys, partition_ids: Sequence[str], reply: list[bytes | None]) -> "View":
        version, erasures, retractions, written, trimmed, *marks = reply
        offsets = {
            partition_id: mark if mark is None else int(mark)
            for partition_id, mark in zip(partition_ids, marks, strict=True)
        }
        journal_bytes = int(written or 0) - int(trimmed or 0)
        return cls(keys, version or b"", erasures or b"", retractions or b"", journal_bytes, offsets)


class Commit:
    """Writes to one ledger. It fails if an offset in the view, or an entry it relies on, has changed."""

    def __init__(self, view: View, exclusive: bool = False) -> None:
        """An `exclusive` commit fails if there has been any other since the view."""
        self.view = view
        self.journal_entry = b""
        self._keys = [view.keys.state, view.keys.entries, view.keys.journal]
        self._guards = {
            mark_field(s): b"" if mark is None else b"%d" % mark for s, mark in view.marks.items()
        }
        self._guards |= {"erasures": view.erasures, "retractions": view.retractions}
        if exclusive:
            self._guards["version"] = view.version
        self._writes: list[tuple[str, int, Sequence[str | bytes], bytes]] = []
        self._state: dict[str, str] = {}

    def write(self, command: str, key: str, arguments: Sequence[str | bytes], revisions: bytes = b"") -> None:
        """Add a command, if it has arguments. A long one is run in pieces of an even length.

        Numbers go as text, since Lua would print them in its own way. `revisions` is for `replace`.
        """
        if arguments:
            if key not in self._keys:
                self._keys.append(key)
            self._writes.append((command, self._keys.index(key) + 1, arguments, revisions))

    def replace(self, names: list[str], revisions: bytes, new: Sequence[bytes] | None) -> None:
        """Set entries, or with None delete them. `revisions` is `revisions_of` them as they were read."""
        self._state["version"] = new_token()
        if new is None:
            self.write("HDEL", self.view.keys.entries, names, revisions)
        else:
            self.write("HSET", self.view.keys.entries, interleave(names, new), revisions)

    def count(self, key: str, counts: Mapping[str, int]) -> None:
        pairs: list[str] = []
        for field, amount in counts.items():
            if amount:
                pairs += (field, str(amount))
        self.write("HINCRBY", key, pairs)

    def advance(self, ends: Mapping[str, int]) -> None:
        """Record that everything before these offsets is applied here. A mark never goes back."""
        for partition_id, end in ends.items():
            mark = self.view.marks[partition_id]
            if mark is None or mark < end:
                self._state[mark_field(partition_id)] = str(end)

    def command(self) -> Command:
        """The finished commit. Its reply is 1 if it was made."""
        guards, state = self._guards, [*chain.from_iterable(self._state.items())]
        plan = ([*guards], [*guards.values()], self.view.version, self._writes, state)
        return script("commit", self._keys, msgpack.packb(plan, use_bin_type=False), self.journal_entry)


def interleave(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    both: list[Any] = [None] * (2 * len(first))
    both[::2], both[1::2] = first, second
    return both
