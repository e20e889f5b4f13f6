"""Following a ledger's changes. Each entry names the one before it, so a gap or a restore shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stream_rec.store.connection import Command, Connection, script
from stream_rec.store.keys import LedgerKeys


class Position(NamedTuple):
    id: str = "0-0"
    total: int = 0  # bytes written to the journal up to here

    @property
    def written_at(self) -> float:
        """In epoch seconds, by Redis's clock."""
        return int(self.id.partition("-")[0]) / 1000


@dataclass(frozen=True)
class Page:
    entries: list[bytes]
    end: Position
    full: bool  # there may be more
    broken: bool  # these do not follow the position asked for: entries were trimmed, or Redis went back


class Journals:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def read(self, wanted: Sequence[tuple[LedgerKeys, Position]], limit: int, verify: bool) -> list[Page]:
        """Up to `limit` entries after each position. `verify` finds a break even where there are none."""
        commands: list[Command] = []
        for keys, after in wanted:
            if verify:
                commands.append(("HGET", keys.state, "last"))
            commands.append(("XRANGE", keys.journal, f"({after.id}", "+", "COUNT", limit))
        replies = iter(self._connection.run(commands))
        pages = []
        for _, after in wanted:
            follows = (next(replies) or b"0-0").decode() if verify else after.id
            entries = next(replies)
            end = Position(follows, after.total)
            if entries:
                follows = entries[0][1][b"previous"].decode()
                end = Position(entries[-1][0].decode(), int(entries[-1][1][b"total"]))
            data = [fields[b"data"] for _, fields in entries]
            pages.append(Page(data, end, len(entries) == limit, follows != after.id))
        return pages

    def ends(self, ledgers: Sequence[LedgerKeys]) -> list[Position]:
        replies = self._connection.run([("HMGET", keys.state, "last", "written") for keys in ledgers])
        return [Position(last.decode(), int(total)) if last else Position() for last, total in replies]

    def trim(self, upto: Sequence[tuple[LedgerKeys, Position]]) -> None:
        self._connection.run(
            [script("trim", (keys.state, keys.journal), *position) for keys, position in upto]
        )
