"""Users: their profiles and accounts, in shards that each keep their own Kafka offsets."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from stream_rec.ids import shard_of, user_digest
from stream_rec.store.connection import Connection
from stream_rec.store.keys import Keys, ShardKeys
from stream_rec.store.ledger import Commit, View, interleave

_ERASED = 1  # the purpose of the hash under which an erasure is remembered


def revision_of(profile: bytes | None) -> int:
    """The wall time of a packed profile's last change in µs, which every change raises. 0 with no profile."""
    return int.from_bytes(profile[:8], "little") if profile else 0


@dataclass
class ShardView:
    shard: int
    state: View
    users: list[str]
    profiles: list[bytes | None]  # as stored
    erased: dict[int, int]  # for each erased user with no profile, by position: the erasure's horizon in ms


class ShardCommit(Commit):
    def __init__(self, keys: ShardKeys, view: View) -> None:
        super().__init__(view)
        self.keys = keys

    def queue(self, users: list[str], since: float | None = None) -> None:
        """Have these users ranked: in turn, for an event produced at `since`, or else in spare time."""
        if since is None:
            self.write("SADD", self.keys.stale, users)
            return
        score = b"%d" % (since * 1000)
        for start in range(0, len(users), 900):  # each piece needs the NX
            piece = users[start : start + 900]
            self.write("ZADD", self.keys.changed, ["NX", *interleave([score] * len(piece), piece)])

    def set_account(self, user: str, account: bytes) -> None:
        self.write("HSET", self.keys.accounts, (user, account))

    def remove(self, users: list[str], old: Sequence[bytes | None]) -> None:
        """Delete all that the shard holds on these users."""
        self.replace(users, old, None)
        self.write("HDEL", self.keys.accounts, users)
        self.write("ZREM", self.keys.changed, users)
        self.write("SREM", self.keys.stale, users)
        self.count(self.keys.state, {"erasures": 1})

    def remember_erasure(self, user: str, horizon: int) -> None:
        self.write("ZADD", self.keys.erased, ("GT", str(horizon), _erased_name(user)))

    def count_feedback(self, experiment: str, counts: Mapping[str, int], seconds: float) -> None:
        if counts:
            self.count(self.keys.feedback(experiment), counts)
            self.write("PEXPIRE", self.keys.feedback(experiment), (str(int(seconds * 1000)),))


def _erased_name(user: str) -> bytes:
    return struct.pack("<Q", user_digest(user, _ERASED))


class Shards:
    def __init__(self, connection: Connection, keys: Keys, count: int) -> None:
        self._connection = connection
        self.keys = [keys.shard(shard) for shard in range(count)]

    def __len__(self) -> int:
        return len(self.keys)

    def of(self, user: str) -> int:
        return shard_of(user, len(self.keys))

    def group(self, users: Iterable[str]) -> dict[int, list[str]]:
        """The users by shard, each shard's in the order given."""
        grouped: dict[int, list[str]] = {}
        for user in users:
            grouped.setdefault(self.of(user), []).append(user)
        return grouped

    def read(self, users: Mapping[int, list[str]], partition_ids: Sequence[str] = ()) -> list[ShardView]:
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
            views.append(ShardView(shard, state, names, next(replies) if names else [], {}))
        self._find_erased([view for view in views if view.state.erasures and None in view.profiles])
        return views

    def _find_erased(self, views: list[ShardView]) -> None:
        missing = [[at for at, profile in enumerate(view.profiles) if profile is None] for view in views]
        commands = [
            ("ZMSCORE", self.keys[view.shard].erased, *(_erased_name(view.users[at]) for at in places))
            for view, places in zip(views, missing, strict=True)
        ]
        for view, places, scores in zip(views, missing, self._connection.run(commands), strict=True):
            view.erased = {at: int(float(score)) for at, score in zip(places, scores, strict=True) if score}

    def begin(self, view: ShardView) -> ShardCommit:
        return ShardCommit(self.keys[view.shard], view.state)

    def user(self, user: str) -> tuple[bytes | None, bytes | None]:
        """One user's packed profile and account."""
        keys = self.keys[self.of(user)]
        profile, account = self._connection.run([("HGET", keys.entries, user), ("HGET", keys.accounts, user)])
        return profile, account

    def scan(self, shard: int) -> Iterator[dict[bytes, bytes]]:
        """A shard's packed profiles by user, in pages. One that changes meanwhile may come twice."""
        return self._connection.scan_hash(self.keys[shard].entries)

    def scan_accounts(self, shard: int) -> Iterator[dict[bytes, bytes]]:
        return self._connection.scan_hash(self.keys[shard].accounts)

    def count_users(self) -> int:
        return sum(self._connection.run([("HLEN", keys.entries) for keys in self.keys]))

    def forget_erasures(self, before: float) -> None:
        self._connection.run([("ZREMRANGEBYSCORE", keys.erased, "-inf", before * 1000) for keys in self.keys])
