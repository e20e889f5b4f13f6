"""Fixtures shared by the whole suite. Servers are real, start on first use and listen on loopback only.

STREAM_REC_TEST_KAFKA   bootstrap servers of your own Kafka, instead of the embedded broker
STREAM_REC_TEST_REDIS   the URL of your own Redis, or `redis-server` for the one on the PATH,
                        or `cluster` for three Valkey nodes, instead of one embedded Valkey
STREAM_REC_TEST_DATA    the folder of real logs; tests that need them are skipped without it
"""

import os
import shutil
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from stream_rec.kafka.specs import topic_specs
from stream_rec.kafka.topics import Admin
from stream_rec.local.broker import Broker
from stream_rec.local.processes import ProcessGroup
from stream_rec.local.valkey import Valkey
from stream_rec.settings import Settings
from stream_rec.store import Store
from tests.support.servers import Cluster, system_redis
from tests.support.up import Up

OWN_KAFKA = os.environ.get("STREAM_REC_TEST_KAFKA")
OWN_REDIS = os.environ.get("STREAM_REC_TEST_REDIS", "")


def fresh_namespace():
    return f"test-{uuid.uuid4().hex[:10]}"


def pytest_configure():
    # A developer's own settings must not point a test at a system in use.
    for name in list(os.environ):
        if name.upper().startswith("STREAM_REC_") and not name.startswith("STREAM_REC_TEST_"):
            del os.environ[name]


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):
        # In parallel, the slow files go first, so that the processes end together.
        items.sort(key=lambda item: not item.nodeid.startswith("tests/integration/test_"))


@pytest.fixture(scope="session")
def process_group():
    """Start servers and workers through this, and none survives the test run, however it ends."""
    with closing(ProcessGroup()) as group:
        yield group


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory, process_group):
    if "://" in OWN_REDIS:
        yield OWN_REDIS
        return
    if OWN_REDIS not in ("", "redis-server", "cluster"):
        raise pytest.UsageError("STREAM_REC_TEST_REDIS must be a URL, `redis-server` or `cluster`")
    folder = tmp_path_factory.mktemp("redis")
    if OWN_REDIS == "cluster":
        server = Cluster(folder, process_group)
    else:
        server = Valkey(folder, process_group, binary=system_redis() if OWN_REDIS else None)
    yield server.url
    server.stop()


@pytest.fixture(scope="session")
def shared_broker():
    with closing(Broker()) as broker:
        yield broker


@pytest.fixture
def broker():
    """An embedded broker for one test alone, with no topics."""
    with closing(Broker()) as broker:
        yield broker


@pytest.fixture(scope="session")
def own_kafka(request):
    """The address of the real Kafka that this run uses, or None if it uses the embedded broker."""
    return OWN_KAFKA or (
        request.getfixturevalue("apache_kafka").address if request.config.option.kafka else None
    )


@pytest.fixture(scope="session")
def kafka_address(request, own_kafka):
    return own_kafka or request.getfixturevalue("shared_broker").address


@pytest.fixture(scope="session")
def make_settings(request, redis_url, own_kafka, kafka_address, tmp_path_factory):
    """`make_settings(**fields)`: a fresh namespace, whose topics exist, on the shared servers."""

    def make(**fields):
        defaults = {
            "kafka": kafka_address,
            "redis": redis_url,
            "namespace": fresh_namespace(),
            "data_dir": tmp_path_factory.mktemp("data"),
            "embedded_broker": not own_kafka,
        }
        settings = Settings(**defaults | fields)
        if own_kafka:
            Admin(settings).ensure(topic_specs(settings))
        else:
            request.getfixturevalue("shared_broker").create_topics(settings)
        return settings

    return make


@pytest.fixture
def settings(make_settings):
    return make_settings()


@pytest.fixture
def store(settings):
    with closing(Store(settings)) as store:
        yield store.open()


@pytest.fixture(scope="session")
def start_up(request, own_kafka, process_group, tmp_path_factory):
    """`with start_up(**fields) as up`: a `stream-rec up` of your own, which takes seconds. See `Up`."""

    def start(**fields):
        defaults = {
            "kafka": own_kafka,
            "redis": request.getfixturevalue("redis_url") if OWN_REDIS else None,
            "namespace": fresh_namespace() if own_kafka or OWN_REDIS else "rec",
            "data_dir": tmp_path_factory.mktemp("up"),
        }
        return Up(process_group, Settings(**defaults | fields))

    return start


@pytest.fixture(scope="session")
def stack(start_up):
    """One `stream-rec up` with default settings for all tests: use ids of your own, and do not break it."""
    with start_up() as up:
        yield up


@pytest.fixture(scope="session")
def real_log():
    """`real_log("kuairand-pure")` is that log's folder, holding events.csv.gz. Skips the test without it."""

    def find(name):
        root = os.environ.get("STREAM_REC_TEST_DATA")
        if not root or not Path(root, name).is_dir():
            pytest.skip(f"the {name} log is not in the folder named by STREAM_REC_TEST_DATA")
        return Path(root, name)

    return find


@pytest.fixture(scope="module")
def browser():
    """Chromium. Playwright keeps an event loop running in this thread, so it ends with the module."""
    from playwright.sync_api import sync_playwright

    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)
