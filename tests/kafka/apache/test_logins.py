"""Each way to log in, for both client libraries: ingest reads with one, and all else uses the other."""

import sys
import time
from types import SimpleNamespace

import pytest

from stream_rec.errors import StreamRecError
from stream_rec.kafka.dead_letters import read_letters
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.kafka.topics import Admin
from stream_rec.store import Store
from tests.support.kafka_scenes import answers, await_cause, await_outcomes, settings_on
from tests.support.polling import eventually
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread
from tests.support.token_server import CLIENT, SECRET

pytestmark = pytest.mark.kafka

PASSWORDS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


@pytest.fixture
def login(guarded, token_server, redis_url, monkeypatch):
    """`login(way, **changes)` gives settings."""
    monkeypatch.setitem(sys.modules, "our_tokens", SimpleNamespace(fetch=token_server.token))
    monkeypatch.setattr("stream_rec.kafka.tokens._SOURCES", {})
    cert, key = guarded.client
    oauth = {"sasl_mechanism": "OAUTHBEARER"}
    client = {"oauth_token_url": token_server.url, "oauth_client_id": CLIENT, "oauth_client_secret": SECRET}
    ways = {
        "TLS": {},
        "MUTUAL": {"ssl_cert_file": cert, "ssl_key_file": key, "ssl_key_password": "key-secret"},
        "client credentials": oauth | client | {"oauth_scope": "kafka", "oauth_extensions": {"pool": "a"}},
        "callback": oauth | {"oauth_callback": "our_tokens:fetch"},
    } | {
        one: {"sasl_mechanism": one, "sasl_username": "rec", "sasl_password": "sasl-secret"}
        for one in PASSWORDS
    }

    def settings(way, **changes):
        listener, protocol = (way, "SSL") if way in guarded.addresses else ("SASL", "SASL_SSL")
        options = {"security_protocol": protocol, "ssl_ca_file": guarded.server[0]} | ways[way] | changes
        return settings_on(guarded.addresses[listener], redis_url, **options)

    return settings


@pytest.mark.parametrize("way", ["TLS", "MUTUAL", *PASSWORDS, "client credentials", "callback"])
def test_every_client_logs_in(login, way):
    settings = login(way)
    store = Store(settings)
    prepare_topics(settings)
    with in_thread("ingest", settings):
        Publisher(settings, store, 60).publish(settings.topics.events, [*clicks(20), (None, b"?")], wait=True)
    assert outcomes(store) == {"applied": 20, "rejected": 1}
    assert [letter.value for letter in read_letters(settings)] == [b"?"]


@pytest.mark.parametrize(
    ("way", "changes", "cause"),
    [
        ("TLS", {"ssl_ca_file": None}, "certificate verify failed"),
        ("MUTUAL", {"ssl_cert_file": None, "ssl_key_file": None}, "certificate"),
        ("SCRAM-SHA-512", {"sasl_password": "wrong-secret"}, "invalid credentials"),
        ("client credentials", {"oauth_client_secret": "wrong-secret"}, "oauth_token_url.*401"),
        ("client credentials", {"oauth_scope": "another"}, "invalid_token"),
        ("callback", {"oauth_callback": "our_tokens:absent"}, "Cannot load kafka_options.oauth_callback"),
    ],
)
def test_a_refused_login_names_its_cause_and_no_secret(login, way, changes, cause):
    with pytest.raises(StreamRecError, match=cause) as caught:
        Admin(login(way, **changes), timeout=2).describe(["any"])
    assert "secret" not in str(caught.value)


def test_tokens_are_renewed_and_an_outage_of_their_server_is_named(login, token_server, monkeypatch):
    monkeypatch.setattr(token_server, "seconds", 4)
    settings = login("client credentials")
    store, granted, began = Store(settings), token_server.granted, time.monotonic()
    prepare_topics(settings)
    publisher = Publisher(settings, store, 60)

    def publish(first):
        eventually(
            lambda: answers(lambda: publisher.publish(settings.topics.events, clicks(10, first), False)), 60
        )
        await_outcomes(store, applied=first + 10)

    with in_thread("ingest", settings):
        publish(0)
        time.sleep(7)  # every first token has expired, and the broker has closed its connections
        publish(10)
        assert token_server.granted - granted <= 2 + (time.monotonic() - began) / 2  # the clients share them
        with monkeypatch.context() as outage:
            outage.setattr(token_server, "down", True)
            await_cause(store, "no token from kafka_options.oauth_token_url: HTTPError: HTTP Error 503")
        publish(20)
