"""From stored format 1 to format 2, in place. It can be killed at any point, and carries on when run again.

Profiles and accounts move a page at a time, each page in one atomic commit. The catalogue, the model, the
totals and the offsets stay as they are, and the shared counts are read as they are until the recount.
"""

import logging
import time
from collections.abc import Callable

import msgspec
import numpy as np

from stream_rec.errors import StreamRecError
from stream_rec.schema.accounts import Account
from stream_rec.schema.items import Interests
from stream_rec.schema.profiles import BOT, TOUCHED
from stream_rec.schema.windows import Login
from stream_rec.settings import Settings
from stream_rec.signals.merge import revise
from stream_rec.signals.records import HEADER, LEAD_SECONDS, RECORD, Profiles
from stream_rec.signals.weights import SignalTable
from stream_rec.store.connection import Connection, script
from stream_rec.store.coordination import Lease, Workers
from stream_rec.store.format import FORMAT_VERSION, Format
from stream_rec.store.keys import Keys, ShardKeys
from stream_rec.store.ledger import revisions_of
from stream_rec.store.pieces import stored_form
from stream_rec.store.recounts import Recounts
from stream_rec.store.shards import Shards

log = logging.getLogger(__name__)

_OLD_RECORD = np.dtype(RECORD.descr[:8])
_OLD_HEADER = np.dtype([("written", "<i8"), ("horizon", "<i8"), ("minor", "<u4"), ("bot_until", "<u4")])
_LIVELY_SECONDS = 60  # a heartbeat or a commit this recent may be of a process that still runs
_LEASE_SECONDS = 5
_WATCH_SECONDS = 4  # several heartbeats


class _OldAccount(msgspec.Struct):
    interests: Interests | None = None
    interests_at: float = 0.0
    merged_into: str | None = None
    merged_since: float = 0.0
    merged_at: float = 0.0
    aliases: tuple[str, ...] = ()


def migrate(connection: Connection, keys: Keys, settings: Settings, ours: Format) -> None:
    """Return once the namespace has the format `ours`, whichever process converts it."""
    shards, lease = (
        Shards(connection, keys, ours.shards),
        Lease(connection, keys.lease("format"), _LEASE_SECONDS),
    )
    while not (found := Format.decode(stored := connection.call("GET", keys.format))).is_ready:
        if not found.converting:
            _refuse_old_writers(connection, Workers(connection, keys), shards, keys)
            connection.call(
                *script("replace", (keys.format,), stored, ours._replace(converting=True).encode())
            )
        elif lease.acquire():
            _convert(connection, keys, shards, SignalTable.of(settings.signals), lease)
            Recounts(connection, keys).request()
            connection.call("SET", keys.format, ours.encode())
            lease.release()
        else:
            time.sleep(0.2)


def _refuse_old_writers(connection: Connection, workers: Workers, shards: Shards, keys: Keys) -> None:
    """Raise if a process of the release that wrote format 1 is at work."""

    def signs() -> dict[str, float]:
        beats = {
            name: beat["at"]
            for name, beat in workers.read().items()
            if "stopped" not in beat and beat.get("format") != FORMAT_VERSION
        }
        lasts = connection.run([("HGET", shard.state, "last") for shard in shards.keys])
        written = max((int(last.partition(b"-")[0]) / 1000 for last in lasts if last), default=0)
        return beats | {"an import or ingest": written}

    before = signs()
    if max(before.values()) > time.time() - _LIVELY_SECONDS:
        time.sleep(_WATCH_SECONDS)
        running = [name for name, at in signs().items() if at != before.get(name)]
        if running and Format.decode(connection.call("GET", keys.format)).version < FORMAT_VERSION:
            raise StreamRecError(
                f"This namespace must be converted to stored format {FORMAT_VERSION}, but release 0.1.0 is "
                f"still at work on it ({', '.join(running)}). Stop all of its processes, then try again."
            )


def _convert(connection: Connection, keys: Keys, shards: Shards, table: SignalTable, lease: Lease) -> None:
    """Convert all that is not converted yet."""
    for shard in shards.keys:
        old = [shard.prefix + name for name in ("profiles", "old-profiles", "accounts", "old-accounts")]
        connection.call(*script("retire_format_1", (shard.state, *old)))
    for ledger in (*shards.keys, keys.catalogue):
        if connection.call("EXISTS", ledger.prefix + "feed"):
            connection.call("RENAME", ledger.prefix + "feed", ledger.journal)
    if used := connection.call("ZRANGE", old_partitions := f"{keys.namespace}:sources", 0, -1):
        connection.run([("ZADD", keys.partition_ids, time.time(), name) for name in used])
        connection.call("DEL", old_partitions)
    for number, shard in enumerate(shards.keys):
        log.info("Converting to stored format %d: shard %d of %d.", FORMAT_VERSION, number + 1, len(shards))
        _convert_shard(connection, shards, number, shard, table, lease.acquire)


def _convert_shard(
    connection: Connection,
    shards: Shards,
    number: int,
    keys: ShardKeys,
    table: SignalTable,
    carry_on: Callable[[], object],
) -> None:
    old_profiles, old_accounts = keys.prefix + "old-profiles", keys.prefix + "old-accounts"
    while connection.call("EXISTS", old_profiles):
        for page in filter(None, connection.scan_hash(old_profiles)):
            carry_on()
            users = list(map(bytes.decode, page))
            [view] = shards.read({number: users})
            if any(view.heads) or not all(connection.call("HMGET", old_profiles, *users)):
                break  # another process has converted some of these since the scan
            accounts = [_account(old) for old in connection.call("HMGET", old_accounts, *users)]
            profiles = _profiles(list(page.values()), table)
            profiles.headers["has_rules"] = [account.has_rules for account in accounts]
            forms = {
                user: stored_form(None, one, None) for user, one in zip(users, profiles.pack(), strict=True)
            }
            commit = shards.begin(view)
            commit.replace(users, revisions_of([None] * len(users)), [form.head for form in forms.values()])
            commit.put_pieces(forms)
            for user, account in zip(users, accounts, strict=True):
                if account != Account():
                    commit.set_account(user, account.pack())
            # Format 1 left a copy of merged events with the anonymous id. Ranking that id clears it.
            commit.queue([user for user, account in zip(users, accounts, strict=True) if account.logins])
            commit.enrol(users)
            commit.write("HDEL", old_profiles, users)
            commit.write("HDEL", old_accounts, users)
            connection.call(*commit.command())
    connection.call("UNLINK", old_accounts)


def _account(packed: bytes | None) -> Account:
    if not packed:
        return Account()
    old = msgspec.msgpack.decode(packed, type=_OldAccount)
    logins = [Login(int(old.merged_since * 1000), None)] * (old.merged_since > 0)
    logins += [Login(int(old.merged_at * 1000), old.merged_into)] * (old.merged_into is not None)
    return Account(old.interests, old.interests_at, aliases=old.aliases, logins=tuple(logins))


def _profiles(packed: list[bytes], table: SignalTable) -> Profiles:
    size = _OLD_HEADER.itemsize
    old_headers = np.frombuffer(b"".join([one[:size] for one in packed]), _OLD_HEADER)
    old = np.frombuffer(b"".join([one[size:] for one in packed]), _OLD_RECORD)
    headers, records = np.zeros(len(packed), HEADER), np.zeros(len(old), RECORD)
    for name in ("written", "horizon", "bot_until"):
        headers[name] = old_headers[name]
    headers["shown_horizon"] = headers["report_horizon"] = old_headers["minor"]
    for name in _OLD_RECORD.names or ():
        records[name] = old[name]
    records["flags"] &= BOT  # the others are worked out again
    starts = np.cumsum([0, *((len(one) - size) // _OLD_RECORD.itemsize for one in packed)])

    # No event may count as later than its arrival, and each had arrived by its profile's last change.
    arrived = np.repeat(old_headers["written"] // 1000, np.diff(starts))
    lead = records["second"].astype(np.int64) * 1000 + records["milli"] - arrived
    ahead = lead > 0
    records["second"][ahead], records["milli"][ahead] = np.divmod(arrived[ahead], 1000)
    records["lead"][ahead] = np.minimum(np.ceil(lead[ahead] / (LEAD_SECONDS * 1000)), 255)
    return revise(Profiles(headers, records, starts), TOUCHED, table).profiles
