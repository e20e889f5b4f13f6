"""One way to run commands, on a single node or a cluster."""

import hashlib
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import hiredis
import redis
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.exceptions import NoPermissionError, NoScriptError, RedisClusterException, RedisError
from redis.retry import Retry

from stream_rec.errors import StreamRecError

Command = tuple[Any, ...]

# redis-py would refuse a 101st concurrent call rather than queue it.
DEFAULT_OPTIONS: dict[str, Any] = {
    "protocol": 2,
    "socket_timeout": 2,
    "socket_connect_timeout": 2,
    "max_connections": 10_000,
}

_SOURCES: dict[str, str] = {}  # by SHA-1


class Unavailable(StreamRecError):
    """Redis is down, full, failing over or refusing us. The same call may work later."""


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except (RedisError, RedisClusterException) as error:
        cause = str(error)
        if isinstance(error, NoPermissionError):  # it may quote a key, and with it a user's id
            cause = re.sub(r"'.*' key", "namespace's keys", cause, flags=re.DOTALL)
        raise Unavailable(f"Redis is unavailable ({type(error).__name__}): {cause}") from None


@cache
def _sha(name: str) -> str:
    source = (Path(__file__).parent / "lua" / f"{name}.lua").read_text()
    sha = hashlib.sha1(source.encode()).hexdigest()
    _SOURCES[sha] = source
    return sha


def script(name: str, keys: Sequence[str], *arguments: Any) -> Command:
    """The command that runs `lua/<name>.lua`."""
    return ("EVALSHA", _sha(name), len(keys), *keys, *arguments)


def checked_url(url: str) -> str:
    try:
        parse_url(url)
    except ValueError:  # its message may quote a password
        raise StreamRecError("The Redis address must be a URL such as redis://127.0.0.1:6379") from None
    return url


def is_cluster(hello: list[bytes]) -> bool:
    """Read the answer to HELLO, which, unlike INFO, every ACL user may send."""
    return hello[hello.index(b"mode") + 1] == b"cluster"


class _Packer:
    """redis-py's own packer looks at each argument in Python first, which was a quarter of ingest's time."""

    @staticmethod
    def pack(name: str | bytes, *arguments: Any) -> list[bytes]:
        return [hiredis.pack_command((*name.split(), *arguments))]


class Connection:
    """Connects on first use, and again after a failure. Safe to share between threads."""

    def __init__(self, url: str, **options: Any) -> None:
        self._url, self._options = checked_url(url), DEFAULT_OPTIONS | {"command_packer": _Packer} | options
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
        return isinstance(self.client, redis.RedisCluster)

    def _connect(self) -> Any:
        # Callers retry whole steps, after reading again: a blind resend could count a batch twice.
        node = redis.Redis.from_url(self._url, retry=Retry(NoBackoff(), 0), **self._options)
        if not is_cluster(node.execute_command("HELLO")):
            return node
        node.close()
        return redis.RedisCluster.from_url(self._url, retry=Retry(NoBackoff(), 1), **self._options)

    def call(self, *command: Any) -> Any:
        with translated_errors():
            try:
                return self.client.execute_command(*command)
            except NoScriptError:
                return self.client.execute_command("EVAL", _SOURCES[command[1]], *command[2:])

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """Send commands together. They are not atomic, and on a cluster only one key's keep their order."""
        if len(commands) <= 1:
            return [self.call(*command) for command in commands]
        with translated_errors():
            pipeline = self.client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            replies = pipeline.execute(raise_on_error=False)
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
