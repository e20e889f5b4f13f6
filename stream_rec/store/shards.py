"""Users: their profiles and accounts, in shards that each keep their own Kafka offsets."""

import struct
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from stream_rec.ids import ERASED, shard_of, user_digest, user_hashes
from stream_rec.schema.profiles import layout_of, revision_of
from stream_rec.store.connection import Connection, script
from stream_rec.store.keys import Keys, ProfileKeys, ShardKeys
from stream_rec.store.ledger import Commit, View, interleave, revisions_of
from stream_rec.store.pieces import Stored, assembled, piece_name

_PAGE_RECORDS = 200_000
_RECENT_KEPT, _RECENT_NOTED = 16, 4  # users, in a shard and from one commit
_NOTING_COMMITS = 10  # in a shard each second. Noting users in every small commit adds 8% to its cost


class Erasure(NamedTuple):
    """All that is left of an erased user, under a hash of the id."""

    horizon: int  # ms
    account: bytes | None  # if some of the events were dated ahead, or the id had log-ins


@dataclass
class ShardView:
    shard: int
    state: View
    users: list[str]
    heads: list[bytes | None]
    profiles: list[bytes | None]  # whole
    erased: dict[int, Erasure]  # for each erased user with no profile, by position


class ShardCommit(Commit):
    def __init__(self, keys: ShardKeys, view: View, noting: bool) -> None:
        """A commit that is `noting` adds some of the users that it changes to the shard's `recent` ones."""
        super().__init__(view)
        self.keys, self._noting = keys, noting

    def replace(self, names: list[str], revisions: bytes, new: Sequence[bytes] | None) -> None:
        """Also keeps the shard's `recent` users."""
        super().replace(names, revisions, new)
        if new is None:
            self.write("ZREM", self.keys.recent, names)
        elif self._noting and (noted := names[-_RECENT_NOTED:]):
            self.write(
                "ZADD", self.keys.recent, interleave([b"%d" % (time.time() * 1000)] * len(noted), noted)
            )
            self.write("ZREMRANGEBYRANK", self.keys.recent, ("0", str(-_RECENT_KEPT - 1)))

    def queue(self, users: list[str], since: float | None = None) -> None:
        """Have these users ranked: in turn, for an event produced at `since`, or else in spare time."""
        if since is None:
            self.write("SADD", self.keys.stale, users)
            return
        score = b"%d" % (since * 1000)
        for start in range(0, len(users), 900):  # each piece needs the NX
            piece = users[start : start + 900]
            self.write("ZADD", self.keys.changed, ["NX", *interleave([score] * len(piece), piece)])

    def enrol(self, users: list[str]) -> None:
        """Have the refresh take up these users, whose lists are of unknown age, before any others."""
        self.write("ZADD", self.keys.ranked, interleave(["0"] * len(users), users))

    def put_pieces(self, forms: Mapping[str, Stored]) -> None:
        """Write what these users' profiles have beside their heads, which go through `replace`."""
        written: list[bytes] = []
        for user, form in forms.items():
            for number, piece in form.pieces.items():
                written += (piece_name(user, number), piece)
        self.write("HSET", self.keys.pieces, written)
        dropped = [piece_name(user, number) for user, form in forms.items() for number in form.dropped]
        self.write("HDEL", self.keys.pieces, dropped)

    def set_account(self, user: str, account: bytes | None) -> None:
        if account:
            self.write("HSET", self.keys.accounts, (user, account))
        else:
            self.write("HDEL", self.keys.accounts, (user,))

    def remove(self, users: list[str], heads: Sequence[bytes | None]) -> None:
        """Delete all that the shard holds on these users."""
        self.replace(users, revisions_of(heads), None)
        pieces = {u: Stored(b"", {}, range(layout_of(head)[0])) for u, head in zip(users, heads, strict=True)}
        self.put_pieces(pieces)
        self.write("HDEL", self.keys.accounts, users)
        self.write("ZREM", self.keys.changed, users)
        self.write("SREM", self.keys.stale, users)
        self.write("ZREM", self.keys.ranked, users)

    def note_removal(self) -> None:
        """Tell whoever read profiles earlier that some of that may no longer be shown or stored."""
        self.count(self.keys.state, {"erasures": 1})

    def remember_erasure(self, user: str, erasure: Erasure) -> None:
        self.write("ZADD", self.keys.erased, ("GT", str(erasure.horizon), _erased_name(user)))
        if erasure.account:
            self.write("HSET", self.keys.erased_ahead, (_erased_name(user), erasure.account))


def _erased_name(user: str) -> bytes:
    return struct.pack("<Q", user_digest(user, ERASED))


class Heads(NamedTuple):
    """Some users of one shard, with the head of each as it was read."""

    keys: ProfileKeys
    users: Sequence[str]
    heads: list[bytes | None]


class Shards:
    def __init__(self, connection: Connection, keys: Keys, count: int) -> None:
        self._connection = connection
        self.keys = [keys.shard(shard) for shard in range(count)]
        self._second, self._begun = 0, [0] * count  # commits, in that second

    def __len__(self) -> int:
        return len(self.keys)

    def of(self, user: str) -> int:
        return shard_of(user, len(self.keys))

    def group(self, users: Iterable[str]) -> dict[int, list[str]]:
        """The users by shard, each shard's in the order given."""
        grouped: dict[int, list[str]] = {}
        users, shards = list(users), len(self.keys)
        for user, hashed in zip(users, user_hashes(users), strict=True):
            grouped.setdefault(hashed % shards, []).append(user)
        return grouped

    def read(
        self,
        users: Mapping[int, list[str]],
        partition_ids: Sequence[str] = (),
        known: Mapping[str, bytes] | None = None,
    ) -> list[ShardView]:
        """For each shard named, its state and then its users' profiles. That order makes a commit safe."""
        commands = []
        for shard, names in users.items():
            commands.append(View.request(self.keys[shard], partition_ids))
            if names:
                commands.append(("HMGET", self.keys[shard].entries, *names))
        replies = iter(self._connection.run(commands))
        views = []
        for shard, names in users.items():
            state = View.of(self.keys[shard], partition_ids, next(replies))
            views.append(ShardView(shard, state, names, next(replies) if names else [], [], {}))
        read = [Heads(self.keys[view.shard].profiles, view.users, view.heads) for view in views]
        for view, profiles in zip(views, self.whole(read, known), strict=True):
            view.profiles = profiles
        self._find_erased([view for view in views if view.state.erasures and None in view.heads])
        return views

    def whole(
        self, groups: Sequence[Heads], known: Mapping[str, bytes] | None = None
    ) -> list[list[bytes | None]]:
        """The whole profile for each head. A head that has changed since it was read is replaced in place.

        `known` holds whole profiles by user, which are not read again if they have the head's revision.
        """
        profiles, commands, missing = [list(group.heads) for group in groups], [], []
        for group, whole in zip(groups, profiles, strict=True):
            places = []
            for at in [at for at, head in enumerate(group.heads) if head and head[8]]:
                held = known.get(group.users[at]) if known else None
                if revision_of(held) == revision_of(whole[at]):
                    whole[at] = held
                else:
                    places.append(at)
            if places:
                commands.append(script("pieces", group.keys, *(group.users[at] for at in places)))
                missing.append((group.heads, whole, places))
        for (heads, whole, places), reply in zip(missing, self._connection.run(commands), strict=True):
            for at, (head, pieces) in zip(places, reply, strict=True):
                heads[at], whole[at] = head, head and assembled(head, pieces)
        return profiles

    def _find_erased(self, views: list[ShardView]) -> None:
        missing = [[at for at, head in enumerate(view.heads) if head is None] for view in views]
        names = [
            [_erased_name(view.users[at]) for at in places]
            for view, places in zip(views, missing, strict=True)
        ]
        commands = [
            ("ZMSCORE", self.keys[view.shard].erased, *group)
            for view, group in zip(views, names, strict=True)
        ]
        for view, places, scores in zip(views, missing, self._connection.run(commands), strict=True):
            if found := {at: int(float(score)) for at, score in zip(places, scores, strict=True) if score}:
                key = self.keys[view.shard].erased_ahead
                accounts = self._connection.call(
                    "HMGET", key, *(_erased_name(view.users[at]) for at in found)
                )
                view.erased = {at: Erasure(found[at], one) for at, one in zip(found, accounts, strict=True)}

    def begin(self, view: ShardView) -> ShardCommit:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._begun = second, [0] * len(self.keys)
        self._begun[view.shard] += 1
        return ShardCommit(self.keys[view.shard], view.state, self._begun[view.shard] <= _NOTING_COMMITS)

    def accounts(self, users: Iterable[str]) -> dict[str, bytes | None]:
        """Each user's packed account."""
        by_shard = self.group(users)
        commands = [("HMGET", self.keys[shard].accounts, *names) for shard, names in by_shard.items()]
        return by_user(by_shard, self._connection.run(commands))

    def heads(self, users: Iterable[str]) -> dict[str, bytes | None]:
        by_shard = self.group(users)
        commands = [("HMGET", self.keys[shard].entries, *names) for shard, names in by_shard.items()]
        return by_user(by_shard, self._connection.run(commands))

    def present(self, users: Sequence[str]) -> list[str]:
        """Those of the users who have a profile, in the order given."""
        heads = self.heads(users)
        return [user for user in users if heads[user]]

    def profiles(self, heads: Mapping[str, bytes | None]) -> dict[str, bytes | None]:
        """The whole profile of each user, given the heads."""
        by_shard = self.group(heads)
        groups = [
            Heads(self.keys[shard].profiles, names, [heads[name] for name in names])
            for shard, names in by_shard.items()
        ]
        return by_user(by_shard, self.whole(groups))

    def user(self, user: str) -> tuple[bytes | None, bytes | None]:
        """One user's whole profile and packed account."""
        keys = self.keys[self.of(user)]
        head, account = self._connection.run([("HGET", keys.entries, user), ("HGET", keys.accounts, user)])
        return self.profiles({user: head})[user], account

    def scan(self, shard: int, keys: ProfileKeys | None = None) -> Iterator[dict[str, bytes]]:
        """A shard's whole profiles by user, in pages, each once."""
        keys = keys or self.keys[shard].profiles
        seen: set[bytes] = set()
        for page in self._connection.scan_hash(keys.heads):
            for user in seen.intersection(page):
                del page[user]
            seen.update(page)
            users, heads = list(map(bytes.decode, page)), list(page.values())
            if heads and not any(map(itemgetter(8), heads)):  # none has pieces
                yield dict(zip(users, heads, strict=True))
                continue
            # In parts, so that a page of the longest profiles holds up neither Redis nor this process.
            begin = size = 0
            for end, head in enumerate(heads, 1):
                size += layout_of(head)[1] if head[8] else 0
                if size > _PAGE_RECORDS or end == len(heads):
                    [whole] = self.whole([Heads(keys, users[begin:end], list(heads[begin:end]))])
                    yield {user: one for user, one in zip(users[begin:end], whole, strict=True) if one}
                    begin, size = end, 0

    def scan_heads(self, shard: int) -> Iterator[dict[bytes, bytes]]:
        return self._connection.scan_hash(self.keys[shard].entries)

    def scan_accounts(self, shard: int) -> Iterator[dict[bytes, bytes]]:
        """A shard's packed accounts by user, in pages. A user may come twice."""
        return self._connection.scan_hash(self.keys[shard].accounts)

    def recent(self) -> list[tuple[str, float]]:
        """Users whose profiles changed lately, the latest first, each with that time in epoch seconds.

        Under load it is a sample, since only a few users of each commit are noted.
        """
        replies = self._connection.run([("ZRANGE", keys.recent, 0, -1, "WITHSCORES") for keys in self.keys])
        flat = [part for reply in replies for part in reply]
        found = [(user.decode(), float(ms) / 1000) for user, ms in zip(flat[::2], flat[1::2], strict=True)]
        return sorted(found, key=lambda one: -one[1])

    def count_users(self) -> int:
        return sum(self._connection.run([("HLEN", keys.entries) for keys in self.keys]))

    def forget_erasures(self, before: float) -> None:
        for keys in self.keys:
            while old := self._connection.call(
                "ZRANGEBYSCORE", keys.erased, 0, before * 1000, "LIMIT", 0, 1000
            ):
                self._connection.run([("HDEL", keys.erased_ahead, *old), ("ZREM", keys.erased, *old)])


def by_user(
    by_shard: Mapping[int, list[str]], replies: Sequence[list[bytes | None]]
) -> dict[str, bytes | None]:
    """A reply for each shard, with a value for each of its users, as one map. Further ones are ignored."""
    return {
        user: value
        for names, values in zip(by_shard.values(), replies, strict=False)
        for user, value in zip(names, values, strict=True)
    }
