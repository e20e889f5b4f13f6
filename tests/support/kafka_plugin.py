"""The tests that `make test-kafka` runs, and their clusters.

A plain run leaves out the tests marked `kafka`. With `--kafka` it runs those, and the streaming and
end-to-end tests, for which Apache Kafka then stands in the place of the embedded broker.
"""

from contextlib import closing

import pytest

from tests.support.apache_kafka import ApacheKafka

STREAMING = (
    "tests/kafka/",
    "tests/integration/test_ingest_worker.py",
    "tests/integration/api/test_writes.py",
    "tests/integration/api/test_lists.py",
    "tests/integration/api/test_privacy.py",
    "tests/integration/api/test_commands.py",
    "tests/integration/api/test_live_settings.py::test_a_rebuild",
)
_CLUSTERS = {"apache_kafka", "three_brokers"}
_EMBEDDED = {"broker"}


def pytest_addoption(parser):
    parser.addoption("--kafka", action="store_true", help="run the tests that concern Apache Kafka, on it")


def pytest_configure(config):
    config.addinivalue_line("markers", "kafka: needs Java and Maven, and runs only with --kafka")


def pytest_collection_modifyitems(config, items):
    def chosen(item):
        fixtures = set(item.fixturenames)
        marked = bool(item.get_closest_marker("kafka") or fixtures & _CLUSTERS)
        if not config.option.kafka:
            return not marked
        streams = item.nodeid.startswith(STREAMING) and "own_kafka" in fixtures and not fixtures & _EMBEDDED
        return marked or streams

    config.hook.pytest_deselected(items=[item for item in items if not chosen(item)])
    # Three brokers use CPU even when idle, so their tests run last.
    items[:] = sorted(filter(chosen, items), key=lambda item: "three_brokers" in item.fixturenames)


@pytest.fixture(scope="session")
def apache_kafka(tmp_path_factory, process_group):
    """One broker for all tests: use topics of your own, and do not break it."""
    with closing(ApacheKafka(tmp_path_factory.mktemp("kafka"), process_group)) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def _three_brokers(tmp_path_factory, process_group):
    with closing(ApacheKafka(tmp_path_factory.mktemp("kafka"), process_group, size=3)) as cluster:
        yield cluster


@pytest.fixture
def three_brokers(_three_brokers):
    """A cluster that a test may break. It is whole, and has no topics, when the test starts."""
    _three_brokers.heal()
    _three_brokers.delete_topics()
    return _three_brokers
