import asyncio
from contextlib import closing

import pytest
from aiokafka.consumer.fetcher import READ_COMMITTED
from pydantic import ValidationError

from stream_rec.errors import StreamRecError
from stream_rec.kafka.clients import KafkaUnavailable
from stream_rec.kafka.dead_letters import read_letters
from stream_rec.kafka.fetcher import Fetcher
from stream_rec.kafka.publisher import Publisher
from stream_rec.kafka.topics import Admin
from stream_rec.local.broker import Broker
from stream_rec.settings import Settings
from stream_rec.settings.kafka import KafkaSettings
from stream_rec.store import Store
from tests.support.gateway import Gateway, certificate
from tests.support.records import clicks, outcomes
from tests.support.roles import in_thread


@pytest.fixture
def secured(settings, tmp_path):
    """`secured(**changes)` gives settings for a broker that wants a client certificate and a password."""
    cert, key = certificate(tmp_path, "trusted", "key-secret")
    options = {
        "security_protocol": "SASL_SSL",
        "sasl_username": "rec",
        "sasl_password": "sasl-secret",
        "ssl_ca_file": cert,
        "ssl_cert_file": cert,
        "ssl_key_file": key,
        "ssl_key_password": "key-secret",
    }
    with (
        closing(Broker()) as broker,
        closing(Gateway(broker, cert, key, "key-secret", "rec", "sasl-secret")) as gateway,
    ):
        broker.create_topics(settings)
        yield lambda **changes: settings.model_copy(
            update={"kafka": gateway.address, "kafka_options": KafkaSettings(**options | changes)}
        )


def test_every_client_passes_tls_and_sasl(secured):
    settings = secured()
    store = Store(settings)
    with in_thread("ingest", settings):
        Publisher(settings, store, 90).publish(settings.topics.events, [*clicks(20), (None, b"?")], wait=True)
    assert outcomes(store) == {"applied": 20, "rejected": 1}
    assert [letter.value for letter in read_letters(settings)] == [b"?"]


def test_a_refusal_names_its_cause_and_no_secret(secured, tmp_path):
    stranger, _ = certificate(tmp_path, "stranger", "key-secret")
    refusals = [
        ({"sasl_password": "wrong-secret"}, "SASL authentication"),
        ({"ssl_ca_file": stranger}, "certificate verify failed"),
    ]
    for changes, cause in refusals:
        with pytest.raises(KafkaUnavailable, match=cause) as caught:
            Admin(secured(**changes), timeout=1).describe(["any"])
        assert "secret" not in str(caught.value)
    with pytest.raises(StreamRecError, match=r"kafka_options.*ssl\.key") as caught:
        Admin(secured(ssl_key_password="wrong-secret"))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {"sasl_username": "rec", "sasl_password": "secret"},
        {"security_protocol": "SASL_SSL"},
        {"ssl_ca_file": __file__},
        {"security_protocol": "SSL", "ssl_cert_file": __file__},
        {"security_protocol": "SSL", "ssl_ca_file": "absent.pem"},
    ],
)
def test_credentials_that_would_be_ignored_are_refused(options):
    with pytest.raises(ValidationError) as caught:
        Settings(kafka_options=options)
    assert "secret" not in str(caught.value)


def test_ingest_asks_for_committed_records_only(settings):
    async def isolation():
        async with Fetcher(settings, in_memory=False).consumer as consumer:
            return consumer._fetcher._isolation_level

    assert asyncio.run(isolation()) == READ_COMMITTED
