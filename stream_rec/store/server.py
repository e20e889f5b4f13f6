"""What a Redis says of itself: our rights on it, its eviction, its persistence and its clock."""

import time
from typing import Any

from stream_rec.errors import StreamRecError
from stream_rec.store.connection import Connection, Forbidden, script
from stream_rec.store.keys import Keys

# The commands that the roles send, themselves or from scripts, under the ACL rule that allows them.
_COMMANDS = {
    "+@read": "GET MGET GETRANGE EXISTS SCAN PTTL HGET HMGET HGETALL HKEYS HLEN HSCAN SCARD ZCARD ZMSCORE "
    "ZRANGE ZRANGEBYSCORE XRANGE",
    "+@write": "SET SETNX DEL UNLINK COPY RENAME EXPIRE PEXPIRE PERSIST HSET HSETNX HDEL HINCRBY SADD SREM "
    "SPOP ZADD ZREM ZPOPMIN ZREMRANGEBYRANK ZREMRANGEBYSCORE XADD XTRIM",
    "+@pubsub": "PUBLISH SUBSCRIBE",
    "+@connection": "PING",
    "+info": "INFO",
    "+time": "TIME",
}


def least_rights(namespace: str) -> str:
    """ACL rules with which every role works. A cluster also needs `+cluster|slots`."""
    categories = "+@read +@write +@scripting +@pubsub +@connection"
    return f"~{namespace}:* &{namespace}:* {categories} -@dangerous +info +time"


def missing_rights(connection: Connection, keys: Keys) -> list[str]:
    """The ACL rules that this user lacks, such as `+info` or `&rec:*`. Nothing is written to find out."""
    commands = [command for names in _COMMANDS.values() for command in names.split()]
    try:
        refused = connection.call(*script("rights", (keys.format,), keys.wake, *commands))
    except Forbidden as error:
        if "'eval" in str(error):
            return ["+@scripting"]
        if "key" in str(error):
            return [f"~{keys.namespace}:*"]
        raise
    refused = {command.decode() for command in refused}
    missing = []
    for rule, names in _COMMANDS.items():
        lacking = [name for name in names.split() if name in refused]
        missing += [rule] if lacking == names.split() else [f"+{name.lower()}" for name in lacking]
    if "channel" in refused:
        missing.append(f"&{keys.namespace}:*")
    return missing


def require_rights(connection: Connection, keys: Keys) -> None:
    """A right that is missed only later could stop a script half way through its writes."""
    if missing := missing_rights(connection, keys):
        raise StreamRecError(
            f"The Redis user lacks these rights: {' '.join(missing)}. "
            f"These ACL rules give all that is needed: {least_rights(keys.namespace)}"
        )


def info(connection: Connection, section: str) -> list[dict[str, Any]]:
    """One section of INFO, from each primary."""
    with connection.attempt():
        return [node.info(section) for node in connection.nodes()]


def require_no_eviction(connection: Connection) -> None:
    for node in info(connection, "memory"):
        if (policy := node.get("maxmemory_policy", "noeviction")) != "noeviction":
            raise StreamRecError(
                f"Redis has maxmemory-policy {policy}, which would silently drop state when it is full. "
                "Set it to noeviction."
            )


def all_written(connection: Connection) -> bool:
    """Whether every write that Redis has answered is in its append-only file, if it keeps one."""
    return not any(node.get("aof_buffer_length") for node in info(connection, "persistence"))


def require_writable(connection: Connection) -> None:
    """Raise CannotWrite, with Redis's own reason, while it cannot write to its disk."""
    with connection.attempt():
        for node in connection.nodes():
            node.ping()  # Redis refuses this along with the writes


def clock_skew(connection: Connection, keys: Keys) -> float:
    """Seconds by which Redis's clock is ahead of this machine's."""
    before = time.time()
    micros = int(connection.call(*script("stamp", (keys.trending,))))
    return micros / 1e6 - (before + time.time()) / 2
