"""One way to run commands, on a single node or a cluster."""

import hashlib
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.exceptions import (
    NoPermissionError,
    NoScriptError,
    RedisClusterException,
    RedisError,
    ResponseError,
    SlotNotCoveredError,
)
from redis.retry import Retry

from stream_rec.errors import StreamRecError
from stream_rec.store.address import Address
from stream_rec.store.failover import RoleWatch, hello_field, suggests_failover

Command = tuple[Any, ...]

# redis-py would refuse a 101st concurrent call rather than queue it.
DEFAULT_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_timeout": 2,
    "socket_connect_timeout": 2,
    "max_connections": 10_000,
}

_ONE_SEND = 2**18  # bytes; past this, joining commands costs more than sending each
_SOURCES: dict[str, str] = {}  # by SHA-1


class Unavailable(StreamRecError):
    """Redis is down, full, failing over or refusing us. The same call may work later."""


class Forbidden(Unavailable):
    """The Redis user lacks a right."""


class CannotWrite(Unavailable):
    """Redis's disk is full or failing."""


FAILURES = (RedisError, RedisClusterException)


def unavailable(error: Exception) -> Unavailable:
    """One of `FAILURES`, as our own error."""
    cause = str(error)
    if isinstance(error, NoPermissionError):  # it may quote a key, and with it a user's id
        cause = re.sub(r"'.*' key", "namespace's keys", cause, flags=re.DOTALL)
        return Forbidden(f"Redis refuses this user: {cause}")
    if cause.startswith("MISCONF"):
        return CannotWrite(f"Redis cannot write to its disk, and takes no writes until it can: {cause}")
    return Unavailable(f"Redis is unavailable ({type(error).__name__}): {cause}")


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise unavailable(error) from None


@cache
def _sha(name: str) -> str:
    source = (Path(__file__).parent / "lua" / f"{name}.lua").read_text()
    sha = hashlib.sha1(source.encode()).hexdigest()
    _SOURCES[sha] = source
    return sha


def script(name: str, keys: Sequence[str], *arguments: Any) -> Command:
    """The command that runs `lua/<name>.lua`."""
    return ("EVALSHA", _sha(name), len(keys), *keys, *arguments)


class _Packer:
    """redis-py's own packer looks at each argument in Python first, which was a quarter of ingest's time."""

    @staticmethod
    def pack(name: str | bytes, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*name.split(), *arguments))]


def _run_on_cluster(client: redis.RedisCluster, commands: Sequence[Command]) -> list[Any]:
    """Each node is sent the commands whose first key it holds, and all nodes work at once.

    redis-py's cluster pipeline costs several times as much for each command, so it is left to find the
    successor of a node that has failed, and to send the unanswered commands there.
    """
    nodes: dict[str, tuple[Any, list[int]]] = {}  # by name, each with the places of its commands
    for place, command in enumerate(commands):
        with suppress(SlotNotCoveredError):
            node = client.get_node_from_key(command[3 if command[0] == "EVALSHA" else 1])
            nodes.setdefault(node.name, (node, []))[1].append(place)
    replies: dict[int, Any] = {}
    with ExitStack() as cleanup:
        # One node's failure must not lose the replies of the others, whose commands would then run twice.
        awaited = []
        for node, places in nodes.values():
            with suppress(*FAILURES):
                sending = _sent(client.get_redis_connection(node), [commands[place] for place in places])
                awaited.append(zip(places, cleanup.enter_context(sending), strict=True))
        for answers in awaited:
            with suppress(*FAILURES):  # a read that fails closes its connection
                replies.update(answers)
    if unanswered := [place for place in range(len(commands)) if place not in replies]:
        pipeline = client.pipeline(transaction=False)
        for place in unanswered:
            pipeline.execute_command(*commands[place])
        replies.update(zip(unanswered, pipeline.execute(raise_on_error=False), strict=True))
    return [replies[place] for place in range(len(commands))]


def _run_on_node(client: Any, commands: Sequence[Command]) -> list[Any]:
    with _sent(client, commands) as replies:
        return list(replies)


@contextmanager
def _sent(client: Any, commands: Sequence[Command]) -> Iterator[Iterator[Any]]:
    """Sends the commands, and gives each one's reply or error. Read them all.

    redis-py's pipeline would add a fifth to the cost of a small batch.
    """

    def replies() -> Iterator[Any]:
        shapes = {name: client.response_callbacks.get(name) for name in {command[0] for command in commands}}
        for command in commands:
            try:
                reply, shape = connection.read_response(), shapes[command[0]]
            except ResponseError as error:
                reply, shape = error, None
            yield shape(reply) if shape else reply

    connection = client.connection_pool.get_connection()
    try:
        packed = [_Packer.pack(*command)[0] for command in commands]
        connection.send_packed_command([b"".join(packed)] if sum(map(len, packed)) < _ONE_SEND else packed)
        yield replies()
    except BaseException:
        connection.disconnect()  # or the next caller would get the replies that are left
        raise
    finally:
        client.connection_pool.release(connection)


class Connection:
    """Connects on first use, and again after a failure or a failover. Safe to share between threads."""

    def __init__(self, url: str, **options: Any) -> None:
        self._address = Address(url, DEFAULT_OPTIONS | {"command_packer": _Packer} | options)
        self._role = RoleWatch()
        self._client: Any = None
        self._lock = threading.Lock()

    @property
    def client(self) -> Any:
        if self._client is None:
            with self._lock, translated_errors():
                self._client = self._client or self._connect()
        return self._client

    @property
    def clustered(self) -> bool:
        return type(self.client) is redis.RedisCluster  # `isinstance` would ask its slow metaclass

    def _connect(self) -> Any:
        # Callers retry whole steps, after reading again: a blind resend could count a batch twice.
        node = self._address.client(redis, retry=Retry(NoBackoff(), 0))
        if hello_field(node.execute_command("HELLO"), b"mode") != b"cluster":
            return node
        node.close()
        return redis.RedisCluster.from_url(
            self._address.url, retry=Retry(NoBackoff(), 1), **self._address.options
        )

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Wrap each use of `client` in this. It raises Unavailable, and follows a failover."""
        single = not self.clustered  # a cluster's client follows failovers itself
        try:
            if single and self._role.due() and self._role.should_leave(self._client.execute_command("HELLO")):
                self._reconnect()
            yield
        except FAILURES as error:
            if single and suggests_failover(error):
                self._reconnect()
            raise unavailable(error) from None

    def _reconnect(self) -> None:
        pool = self._client.connection_pool
        pool.update_active_connections_for_reconnect()  # other threads' calls end first
        pool.disconnect(inuse_connections=False)

    def call(self, *command: Any) -> Any:
        with self.attempt():
            try:
                return self.client.execute_command(*command)
            except NoScriptError:
                return self.client.execute_command("EVAL", _SOURCES[command[1]], *command[2:])

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send commands together. They are not atomic, and on a cluster only one key's keep their order."""
        if len(commands) <= 1:
            return [self.call(*command) for command in commands]
        with self.attempt():
            replies = (_run_on_cluster if self.clustered else _run_on_node)(self.client, commands)
        # A command that was answered with an error did nothing. Alone, it gets its script loaded or
        # follows a slot that is moving, or else raises.
        return [
            self.call(*command) if isinstance(reply, Exception) else reply
            for command, reply in zip(commands, replies, strict=True)
        ]

    def get_many(self, keys: Sequence[str | bytes]) -> list[bytes | None]:
        if self.clustered or not keys:
            return self.run([("GET", key) for key in keys])
        return self.call("MGET", *keys)

    def nodes(self) -> list[redis.Redis]:
        """A client for each primary."""
        if not self.clustered:
            return [self.client]
        with translated_errors():
            self.client.nodes_manager.initialize()  # only keyed commands notice a failover by themselves
        return [self.client.get_redis_connection(node) for node in self.client.get_primaries()]

    def scan_hash(self, key: str) -> Iterator[dict[bytes, bytes]]:
        """A hash in pages. A field that changes meanwhile may come twice."""
        cursor = None
        while cursor != 0:
            cursor, page = self.call("HSCAN", key, cursor or 0, "COUNT", 1000)
            yield page

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
