"""A Redis address: the URL of one node, or of the Sentinels that know the primary."""

from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.connection import parse_url

from stream_rec.errors import StreamRecError

_SENTINEL_PORT = 26379
_SENTINEL_SCHEMES = {"redis+sentinel": False, "rediss+sentinel": True}  # whether each uses TLS


class Address:
    """`redis[s]://[user:password@]host[:port][/db]`, or
    `redis[s]+sentinel://[user:password@]host[:port][,host[:port]...]/name[/db]`.

    The user and password are the data nodes'. Sentinels get the options `sentinel_username` and
    `sentinel_password`, and the same TLS options and timeouts. The URL's query adds to `options`.
    """

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self.url, self.options = url, dict(options)
        self._sentinels: list[tuple[str, int]] = []
        try:
            if url.partition("://")[0] in _SENTINEL_SCHEMES:
                self._read_sentinels(url)
            else:
                parse_url(url)
        except ValueError:  # its message may quote a password
            raise StreamRecError(
                "The Redis address must be a URL such as redis://127.0.0.1:6379 or "
                "redis+sentinel://sentinel-1:26379,sentinel-2:26379/mymaster"
            ) from None
        self._sentinel_login = {
            name: self.options.pop(f"sentinel_{name}", None) for name in ("username", "password")
        }

    def client(self, library: ModuleType, **options: Any) -> Any:
        """A client of `library`, which is `redis` or `redis.asyncio`. It connects on first use."""
        options |= self.options
        if not self._sentinels:
            return library.Redis.from_url(self.url, **options)
        shared = {name: value for name, value in options.items() if name.startswith(("socket_", "ssl"))}
        asking = shared | self._sentinel_login | {"protocol": 2}
        return library.Sentinel(self._sentinels, sentinel_kwargs=asking).master_for(self._name, **options)

    def _read_sentinels(self, url: str) -> None:
        scheme, _, rest = url.partition("://")
        authority, _, rest = rest.partition("/")
        login, _, hosts = authority.rpartition("@")
        path, _, query = rest.partition("?")
        name, _, db = path.partition("/")
        for host in hosts.split(","):
            parts = urlsplit(f"//{host.strip()}")
            if not (parts.hostname and name):
                raise ValueError
            self._sentinels.append((parts.hostname, parts.port or _SENTINEL_PORT))
        self._name = unquote(name)
        self.options |= parse_url(f"redis://{login}@/{int(db or 0)}?{query}")
        if _SENTINEL_SCHEMES[scheme]:
            self.options["ssl"] = True
