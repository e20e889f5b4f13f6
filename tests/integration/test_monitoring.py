"""The metrics and alerts topics, read as any Kafka consumer would."""

import json
import signal
import uuid
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from stream_rec.cli import main
from stream_rec.kafka.publisher import Publisher
from stream_rec.live.health.status import Status
from stream_rec.local.broker import Broker
from stream_rec.local.environment import environment
from stream_rec.local.processes import stop
from stream_rec.local.valkey import Valkey
from stream_rec.store import Store
from tests.support.polling import eventually
from tests.support.records import clicks
from tests.support.roles import in_thread, spawn

NO_WORKERS = {"ingest": 0, "rank": 0, "train": 0, "monitor": 0}
QUICK = {"interval_seconds": 0.1, "silent_seconds": 3, "window_seconds": 2}


class Topic:
    def __init__(self, settings, name):
        self._consumer = Consumer(
            {
                "bootstrap.servers": settings.kafka,
                "group.id": uuid.uuid4().hex,
                "enable.auto.commit": False,
                "fetch.wait.max.ms": 50,
                "reconnect.backoff.max.ms": 200,
                "log_level": 0,
            }
        )
        self._consumer.assign([TopicPartition(f"{settings.namespace}.{name}", 0, OFFSET_BEGINNING)])
        self._records = []

    def read(self):
        self._records += [
            json.loads(one.value()) for one in self._consumer.consume(1000, 0.05) if not one.error()
        ]
        return self._records

    def states(self, alert):
        return [record["state"] for record in self.read() if record["alert"] == alert]

    def await_more(self, count=5):
        """Returns the next records."""
        known = len(self.read())
        return eventually(lambda: len(self.read()) >= known + count and self.read()[known:])

    def close(self):
        self._consumer.close()


@pytest.fixture
def topics():
    with ExitStack() as stack:
        yield lambda settings: [
            stack.enter_context(closing(Topic(settings, n))) for n in ("metrics", "alerts")
        ]


@pytest.fixture
def cli(monkeypatch, capsys):
    def run(settings, *arguments):
        for name, value in environment(settings).items():
            monkeypatch.setenv(name, value)
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_:
            main(arguments)
        printed = capsys.readouterr()
        assert exit_.value.code == 0, printed.err
        return printed.out

    return run


def test_two_ingest_workers_give_exact_totals_and_each_stop_raises_one_alert(
    make_settings, process_group, topics, tmp_path
):
    # A worker that waits for a rebalance for longer than `silent_seconds` would count as missing too.
    settings = make_settings(monitoring=QUICK | {"silent_seconds": 15, "workers": {"rank": 0, "train": 0}})
    store, (metrics, alerts) = Store(settings), topics(settings)

    def start():
        return spawn(process_group, "ingest", settings, tmp_path / "log")

    def sharing():
        held = {beat["pid"]: beat.get("partitions", 0) for beat in store.workers.read().values()}
        shares = [held.get(worker.pid, 0) for worker in workers[-2:]]
        return all(shares) and sum(shares) == settings.kafka_options.partitions + 2

    workers = [start(), start()]
    try:
        eventually(sharing, 120)
        with in_thread("monitor", settings):
            skip = json.dumps({"user_id": "u", "item_id": "i", "event": "skip"}).encode()
            sent = [*clicks(3000), *clicks(200), (None, skip), *[(None, b"{")] * 7]
            Publisher(settings, store, 60).publish(settings.topics.events, sent, wait=True)
            record = metrics.await_more()[-1]
            assert (record["version"], record["lag"]) == (1, 0)
            assert record["events"] == {"applied": 3001, "duplicate": 200, "rejected": 7}
            assert record["events_by_type"] == {
                "click": {"applied": 3000, "duplicate": 200},
                "skip": {"applied": 1, "duplicate": 0},
            }
            assert sum(record["rejections"].values()) == 7
            assert record["workers"]["ingest"]["running"] == 2

            for times, how in enumerate([signal.SIGKILL, signal.SIGTERM]):
                cycles = ["raised", "cleared"] * times
                assert alerts.states("worker_missing") == cycles
                workers[times].send_signal(how)
                eventually(lambda: alerts.states("worker_missing") == [*cycles, "raised"], 60)  # noqa: B023
                assert f"Process {workers[times].pid} " in alerts.read()[-1]["message"]
                workers.append(start())
                eventually(sharing, 120)
                eventually(lambda: alerts.states("worker_missing")[-1] == "cleared", 90)
    finally:
        stop(workers, grace_seconds=0)


def test_an_alert_is_raised_once_and_cleared_once_across_restarts_and_with_two_monitors(
    make_settings, topics
):
    settings = make_settings(monitoring=QUICK | {"workers": NO_WORKERS})
    store, (metrics, alerts) = Store(settings), topics(settings)
    store.set_note("fit", {"error": "The fit gave numbers that are not finite."})
    with in_thread("monitor", settings):
        eventually(lambda: alerts.states("model_failed"))
    with ExitStack() as second:
        with in_thread("monitor", settings):
            leader = metrics.await_more(10)[-1]["monitor"]
            second.enter_context(in_thread("monitor", settings))
            assert {record["monitor"] for record in metrics.await_more()} == {leader}
        eventually(lambda: metrics.read()[-1]["monitor"] != leader)
        assert [alert["since"] for alert in metrics.await_more()[-1]["alerts"]] == [alerts.read()[0]["since"]]
        assert alerts.states("model_failed") == ["raised"]
    store.set_note("fit", None)
    with in_thread("monitor", settings):
        metrics.await_more(10)
    assert [record["state"] for record in alerts.read()] == ["raised", "cleared"]


def test_an_outage_of_redis_is_reported_once_by_monitors_that_start_during_it(
    make_settings, process_group, topics, tmp_path
):
    valkey = Valkey(tmp_path, process_group)
    settings = make_settings(redis=valkey.url, monitoring=QUICK | {"workers": NO_WORKERS})
    metrics, alerts = topics(settings)
    valkey.stop()
    try:
        with in_thread("monitor", settings), in_thread("monitor", settings):
            eventually(lambda: alerts.states("redis_down"))
            records = metrics.await_more()
            assert len({record["monitor"] for record in records}) == 1
            assert "events" not in records[-1] and records[-1]["alerts"][0]["alert"] == "redis_down"
            valkey.start()
            eventually(lambda: "events" in metrics.read()[-1] and not metrics.read()[-1]["alerts"])
            metrics.await_more()
        assert alerts.states("redis_down") == ["raised", "cleared"]
    finally:
        valkey.stop()


def test_a_full_redis_is_reported_on_the_topic_and_in_the_status(
    make_settings, process_group, topics, tmp_path
):
    valkey = Valkey(tmp_path, process_group)
    settings = make_settings(redis=valkey.url, monitoring=QUICK | {"workers": NO_WORKERS})
    store, (metrics, alerts) = Store(settings), topics(settings)
    try:
        with in_thread("monitor", settings):
            metrics.await_more(2)
            store.connection.client.config_set("maxmemory", 1000)
            eventually(lambda: alerts.states("redis_memory"))
            assert [alert["alert"] for alert in Status(settings, store).read()["alerts"]] == ["redis_memory"]
            store.connection.client.config_set("maxmemory", 0)
            eventually(lambda: alerts.states("redis_memory") == ["raised", "cleared"])
    finally:
        valkey.stop()


def test_an_outage_of_kafka_shows_in_the_status_and_afterwards_on_the_topic(make_settings, topics):
    with closing(Broker()) as broker:
        settings = make_settings(kafka=broker.address, monitoring=QUICK | {"workers": NO_WORKERS})
        broker.create_topics(settings)
        status, (metrics, alerts) = Status(settings, Store(settings)), topics(settings)
        with in_thread("monitor", settings):
            metrics.await_more(2)
            broker.control("broker_set_down", 1)
            eventually(lambda: [alert["alert"] for alert in status.read()["alerts"]] == ["kafka_down"])
            broker.control("broker_set_up", 1)
            eventually(lambda: alerts.states("kafka_down") == ["raised", "cleared"])


def test_dead_letters_raise_an_alert_are_listed_and_count_once_when_resent_after_a_fix(make_settings, cli):
    settings = make_settings(monitoring=QUICK | {"workers": NO_WORKERS, "window_seconds": 30})
    store = Store(settings)
    assert cli(settings, "dead-letters") == "No dead letters.\n"
    plays = [json.dumps({"user_id": n, "item_id": "[red]x", "event": "replay"}).encode() for n in range(60)]
    with in_thread("monitor", settings), in_thread("ingest", settings):
        eventually(lambda: store.note("monitor"))
        records = [(None, value) for value in [*plays, b"\x1b[2J\xff"]]
        Publisher(settings, store, 60).publish(settings.topics.events, records, wait=True)
        eventually(lambda: store.note("monitor")["alerts"])
        assert "dead_letters: 61 records rejected" in cli(settings, "top")
        assert json.loads(cli(settings, "top", "--json"))["events"]["rejected"] == 61

    letters = json.loads(cli(settings, "dead-letters", "--json"))
    code = next(letter["code"] for letter in letters if "replay" in letter["reason"])
    assert "[red]x" in cli(settings, "dead-letters", "--code", code)
    broken = cli(
        settings, "dead-letters", "--code", next(one["code"] for one in letters if one["code"] != code)
    )
    assert r"\x1b[2J" in broken and "1 in all" in broken

    fixed = settings.model_copy(
        update={"events": settings.events.model_copy(update={"names": {"replay": "click"}})}
    )
    with in_thread("ingest", fixed):
        for _ in range(2):
            outcome = json.loads(cli(fixed, "dead-letters", "--resend", "--code", code, "--json"))
            assert outcome == {"letters": 60, "sent": 60, "rejected": 0}
    assert (store.counters()["applied"], store.counters()["duplicate"]) == (60, 60)
