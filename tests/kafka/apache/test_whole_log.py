"""A whole log, from the Java producer through three brokers to Redis, with one killed midway."""

import subprocess
from contextlib import closing

import pytest

from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.settings import Settings
from stream_rec.sources.files import read_events
from tests.chaos.run import verify
from tests.chaos.state import Undisturbed
from tests.chaos.system import System
from tests.support.examples import build
from tests.support.kafka_scenes import promptly, settings_on
from tests.support.polling import eventually


@pytest.mark.timeout(900)
def test_a_killed_broker_changes_no_total_profile_or_list(
    three_brokers, redis_url, real_log, process_group, tmp_path
):
    records = list(read_events(real_log("kuairand-pure") / "events.csv.gz", Settings()).payloads())
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(value for _, value in records))
    settings = settings_on(three_brokers.address, redis_url).model_copy(update={"data_dir": tmp_path})
    prepare_topics(settings)
    command = build("java", tmp_path / "examples")["produce_file"]
    expected = Undisturbed(settings).after(records)

    with closing(System(settings, process_group, tmp_path)) as system:
        system.start("ingest")
        system.start("rank")
        system.wait_until_working()
        victim, progress = three_brokers.leader(settings.topics.events), system.store.progress
        arguments = [settings.kafka, tmp_path / "events.jsonl", settings.namespace]
        with (tmp_path / "producer.log").open("wb") as log:
            producer = process_group.spawn([*command, *arguments], stdout=subprocess.PIPE, stderr=log)
        committed = next(count for line in producer.stdout if (count := int(line)) > len(records) / 2)
        victim.kill()
        assert committed < len(records) and producer.poll() is None

        three_brokers.wait_for_leaders()
        at_the_election = progress.read()

        def every_partition_moves():
            marks = progress.read()
            moved = all(marks[one] > mark for one, mark in at_the_election.items() if ".events:" in one)
            return moved or system.store.counters()["applied"] == expected.totals["applied"]

        with promptly("resuming on every partition"):
            eventually(every_partition_moves, 60)
        assert int(producer.communicate(timeout=300)[0].split()[-1]) == len(records)
        assert verify(system, records, expected) == []
    print(f"{len(records):,} events, {len(expected.profiles):,} profiles and lists, {expected.totals}")
