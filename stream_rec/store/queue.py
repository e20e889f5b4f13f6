"""The users whose lists are out of date. Any number of rank workers claim from it."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from stream_rec.store.connection import Connection, script
from stream_rec.store.refresh import score_of
from stream_rec.store.shards import Heads, Shards

CLAIM_SECONDS = 5
MAX_CLAIM = 2000  # users of one shard


@dataclass(frozen=True)
class Claim:
    shard: int
    token: str
    stamp: str  # Redis's clock in µs when the profiles were read: orders the lists made from them
    erasures: bytes
    users: list[str]
    since: list[float]  # when each user's oldest waiting event was produced; 0 if none waits
    profiles: list[bytes | None]
    accounts: list[bytes | None]


class Queue:
    def __init__(self, connection: Connection, shards: Shards) -> None:
        self._connection = connection
        self._shards = shards

    def claim(self, shards: Iterable[int], limit: int, stale: bool = True) -> list[Claim]:
        """Up to `limit` users from each shard: those whose events have waited longest, then `stale` ones."""
        return self._claim("queued" if stale else "changed", dict.fromkeys(shards, ()), limit)

    def claim_users(self, users: Iterable[str]) -> list[Claim]:
        """These users, queued or not: at most MAX_CLAIM."""
        return self._claim("named", self._shards.group(users), 0)

    def claim_oldest(self, shard: int, tiers: Iterable[int], before: float, limit: int) -> list[Claim]:
        """Up to `limit` users whose lists were ranked before that time: tier by tier, the oldest first."""
        scores = [score for tier in tiers for score in (score_of(tier, 0), score_of(tier, before))]
        return self._claim("oldest", {shard: scores}, limit)

    def _claim(self, whom: str, wanted: Mapping[int, Sequence[str | int]], limit: int) -> list[Claim]:
        token = secrets.token_hex(8)
        commands = []
        for shard, arguments in wanted.items():
            k = self._shards.keys[shard]
            keys = (k.state, k.entries, k.accounts, k.changed, k.stale, k.claims, k.ranked)
            commands.append(script("claim", keys, token, limit, CLAIM_SECONDS, whom, *arguments))
        claims = []
        for shard, reply in zip(wanted, self._connection.run(commands), strict=True):
            if reply:
                stamp, erasures, names, since, profiles, accounts = reply
                users, seconds = [name.decode() for name in names], [float(ms) / 1000 for ms in since]
                claims.append(
                    Claim(shard, token, stamp.decode(), erasures, users, seconds, profiles, accounts)
                )
        groups = [
            Heads(self._shards.keys[claim.shard].profiles, claim.users, claim.profiles) for claim in claims
        ]
        for claim, whole in zip(claims, self._shards.whole(groups), strict=True):
            claim.profiles[:] = whole
        return claims

    def settle(self, claims: Iterable[Claim], tier_of: Callable[[bytes], int]) -> None:
        """Close claims whose lists are written. `tier_of` gives a profile's tier in the refresh."""
        commands = []
        for claim in claims:
            k, ranked_at = self._shards.keys[claim.shard], int(claim.stamp) / 1e6
            listed: list[int | str] = []
            others = []
            for user, profile in zip(claim.users, claim.profiles, strict=True):
                if profile is None:
                    others.append(user)
                else:
                    listed += (score_of(tier_of(profile), ranked_at), user)
            arguments = (claim.token, claim.erasures, len(listed) // 2, *listed, *others)
            commands.append(script("settle", (k.state, k.stale, k.claims, k.ranked), *arguments))
        self._connection.run(commands)

    def add(self, users: Iterable[str]) -> None:
        """Have these users ranked again in spare time."""
        keys = self._shards.keys
        self._connection.run(
            [("SADD", keys[shard].stale, *names) for shard, names in self._shards.group(users).items()]
        )

    def backlog(self) -> dict[str, int]:
        """Users `changed` by events, users `stale` for other reasons, and `claims` in progress."""
        kinds = {"changed": "ZCARD", "stale": "SCARD", "claims": "HLEN"}
        sizes = self._connection.run(
            [(command, getattr(keys, kind)) for keys in self._shards.keys for kind, command in kinds.items()]
        )
        return {kind: sum(sizes[at :: len(kinds)]) for at, kind in enumerate(kinds)}
