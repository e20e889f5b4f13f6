"""Tokens for SASL/OAUTHBEARER. One source serves every client of the process, of both libraries."""

import base64
import json
import pkgutil
import ssl
import threading
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

from stream_rec.errors import StreamRecError
from stream_rec.settings.kafka import KafkaSettings

Token = tuple[str, float]  # its text, and when it expires in epoch seconds

_REQUEST_SECONDS = 5
_RETRY_SECONDS = 2
_UNSTATED_SECONDS = 300  # a server need not say how long its tokens last
_LATEST_EXPIRY = 1e11  # no time in seconds is later, and every time in milliseconds is


class Tokens:
    """Thread-safe. A token is replaced halfway through its life. `failure` says why that last failed."""

    def __init__(self, fetch: Callable[[], Token], origin: str) -> None:
        self._fetch, self._origin = fetch, origin
        self._lock = threading.Lock()
        self._token: Token = ("none", 0.0)
        self._renew_at = 0.0
        self.failure: str | None = None

    def current(self) -> Token:
        """Never raises, as librdkafka calls it from a thread of its own.

        After a failure it gives the old token, with an expiry that makes the client ask again soon.
        """
        with self._lock:
            if time.time() >= self._renew_at:
                self._renew()
            return (self._token[0], time.time() + _RETRY_SECONDS) if self.failure else self._token

    def usable(self) -> bool:
        self.current()
        return time.time() < self._token[1]

    def _renew(self) -> None:
        try:
            text, expiry = self._fetch()
            if not (isinstance(text, str) and time.time() + 1 < expiry < _LATEST_EXPIRY):
                raise ValueError("a token must be text, and its expiry a coming time in epoch seconds")
        except Exception as error:  # a callback may raise anything
            self.failure = f"no token from {self._origin}: {type(error).__name__}: {error}"
            self._renew_at = time.time() + _RETRY_SECONDS / 2
        else:
            self._token, self.failure = (text, float(expiry)), None
            self._renew_at = (time.time() + expiry) / 2


_SOURCES: dict[tuple[object, ...], Tokens] = {}


def tokens(options: KafkaSettings) -> Tokens | None:
    """The source for these options, or None if they use no tokens."""
    if not options.uses_oauth:
        return None
    key = tuple(value for name, value in options if name.startswith("oauth_") and name != "oauth_extensions")
    return _SOURCES.get(key) or _SOURCES.setdefault(key, _source(options))


def _source(options: KafkaSettings) -> Tokens:
    if not options.oauth_callback:
        return Tokens(partial(_client_credentials, options), "kafka_options.oauth_token_url")
    try:
        return Tokens(pkgutil.resolve_name(options.oauth_callback), options.oauth_callback)
    except (ImportError, AttributeError) as error:
        raise StreamRecError(f"Cannot load kafka_options.oauth_callback: {error}") from None


def _client_credentials(options: KafkaSettings) -> Token:
    """The grant of RFC 6749, section 4.4."""
    assert options.oauth_token_url and options.oauth_client_id and options.oauth_client_secret
    form = {"grant_type": "client_credentials"} | (
        {"scope": options.oauth_scope} if options.oauth_scope else {}
    )
    login = ":".join(
        map(quote_plus, [options.oauth_client_id, options.oauth_client_secret.get_secret_value()])
    )
    request = Request(options.oauth_token_url, urlencode(form).encode(), {"Accept": "application/json"})
    request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    trust = ssl.create_default_context()
    if options.ssl_ca_file:
        trust.load_verify_locations(options.ssl_ca_file)
    asked_at = time.time()
    with urlopen(request, timeout=_REQUEST_SECONDS, context=trust) as response:
        answer = json.load(response)
    return answer["access_token"], asked_at + float(answer.get("expires_in", _UNSTATED_SECONDS))
