"""Whether Redis can be used, and will keep what it is given."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from stream_rec.errors import StreamRecError
from stream_rec.live.doctor.results import Result, skewed
from stream_rec.settings import Settings
from stream_rec.store import Store, Unavailable, server
from stream_rec.store.format import Format

_WHERE = "in redis.conf or your provider's parameters"


def reach(settings: Settings) -> tuple[list[Result], bool]:
    """The results on the connection and on rights, and whether those allow the other checks."""
    try:
        with closing(Store(settings)) as store:
            missing = server.missing_rights(store.connection, store.keys)
    except StreamRecError as error:
        remedy = (
            "Start Redis, or correct `redis` and `redis_options`. Workers and live settings are not checked."
        )
        return [Result.problem("redis.connection", str(error), remedy)], False
    reached = Result.ok("redis.connection", "Redis answers.")
    if not missing:
        return [reached, Result.ok("redis.rights", "The user has every right that the roles need.")], True
    message = f"The user lacks {' '.join(missing)}, so nothing else in Redis is checked."
    remedy = f"Run `ACL SETUSER NAME {' '.join(missing)}`."
    return [reached, Result.problem("redis.rights", message, remedy)], False


def check(settings: Settings, store: Store) -> Iterator[Result]:
    connection = store.connection
    yield _format(settings, store)
    yield _eviction(store)
    yield from _memory(settings, store)
    yield _persistence(server.info(connection, "persistence"), server.info(connection, "replication"))
    yield from skewed("redis.clock", "Redis", server.clock_skew(connection, store.keys)) or [
        Result.ok("redis.clock", "Its clock agrees with this machine's.")
    ]


def _format(settings: Settings, store: Store) -> Result:
    stored = store.connection.call("GET", store.keys.format)
    if stored is None:
        message = f"No role has started in the namespace {settings.namespace}."
        return Result.warning("redis.data", message, "If you expect data, correct `namespace` or `redis`.")
    try:
        found = Format.decode(stored)
        found.require(Format.current(len(store.shards), settings.pseudonym_key))
    except StreamRecError as error:
        return Result.problem("redis.data", str(error), "Use the settings that the running roles have.")
    if not found.is_ready:
        message = "The data is in an earlier release's format, or is being converted from it."
        remedy = "Stop that release's roles and start one of this release, which converts it."
        return Result.warning("redis.data", message, remedy)
    return Result.ok("redis.data", f"The data in the namespace {settings.namespace} fits these settings.")


def _eviction(store: Store) -> Result:
    try:
        server.require_no_eviction(store.connection)
    except Unavailable:
        raise
    except StreamRecError as error:
        return Result.problem("redis.eviction", str(error), f"Set `maxmemory-policy noeviction`, {_WHERE}.")
    return Result.ok("redis.eviction", "It evicts nothing.")


def _memory(settings: Settings, store: Store) -> Iterator[Result]:
    shares = [used / limit for used, limit in store.memory() if limit]
    if shares and max(shares) >= settings.monitoring.memory_share:
        message = f"It uses {max(shares):.0%} of maxmemory, and ingest waits once it is full."
        yield Result.problem("redis.memory", message, "Raise maxmemory, or lower privacy.idle_days.")


def _persistence(disks: list[dict[str, Any]], replication: list[dict[str, Any]]) -> Result:
    """Both have one section of INFO for each primary."""
    name, turn_on = "redis.persistence", f"Set `appendonly yes`, {_WHERE}."
    writes = ("aof_last_write_status", "aof_last_bgrewrite_status", "rdb_last_bgsave_status")
    if failed := [status for status in writes if any(disk.get(status) == "err" for disk in disks)]:
        message = f"Redis could not write to its disk ({', '.join(failed)})."
        return Result.problem(name, message, "Free space in its folder, and see its log for the cause.")
    if all(disk.get("aof_enabled") for disk in disks):
        return Result.ok(name, "It keeps an append-only file.")
    if all(node.get("connected_slaves") for node in replication):
        return Result.warning(
            name, "It keeps no append-only file, so only its replicas guard the data.", turn_on
        )
    message = "It has no append-only file and no replica, so a crash loses what Kafka cannot replay."
    return Result.problem(name, message, turn_on)
