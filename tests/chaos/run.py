"""One seeded run."""

import json
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random
from types import SimpleNamespace

import numpy as np

from stream_rec.kafka.dead_letters import read_letters
from stream_rec.kafka.sender import Sender
from stream_rec.kafka.topic_check import prepare_topics
from stream_rec.local import warmup
from stream_rec.local.broker import Broker
from stream_rec.local.processes import ProcessGroup
from stream_rec.local.valkey import Valkey
from stream_rec.roles.launch import ROLES
from stream_rec.settings import Settings
from tests.chaos import broker_faults
from tests.chaos.faults import Faults
from tests.chaos.state import State, Undisturbed, outdated_lists
from tests.chaos.system import System
from tests.support.apache_kafka import ApacheKafka
from tests.support.failover import OneAddress

BURSTS = 8  # each fault's share of the log is sent in this many pieces, and it strikes between two of them


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)
    comparisons: int = 0
    expected: State | None = None  # at the last comparison


def generated_log(count, seed):
    random = Random(seed)
    for number in range(count):
        event = {
            "user_id": f"u{random.randrange(count // 25)}",
            "item_id": f"i{int(200 * random.random() ** 2)}",
            "event": random.choice(["click", "click", "watch", "skip"]),
            "watch_ratio": round(random.random(), 2),
            "timestamp": 1_700_000_000 + 5 * number,
        }
        yield event["user_id"].encode(), json.dumps(event).encode()


def spoiled(records, seed):
    """The log with some events sent twice and some broken records, since those are counted too."""
    random, mixed = Random(seed), []
    for number, record in enumerate(records):
        mixed.append(record)
        if random.random() < 0.01:
            mixed.append(record if number % 2 else (None, b"{broken %d" % number))
    return mixed


def play(system, records, faults, random, tell=lambda name: None):
    """Send the records, with each of the (name, fault) pairs in turn striking while they are processed."""
    sender = Sender(system.settings, timeout=120)
    bounds = np.linspace(0, len(records), len(faults) * BURSTS + 1).astype(int)
    bursts = (records[start:end] for start, end in pairwise(bounds))
    for name, fault in faults:
        tell(name)
        strike, steps = random.randrange(1, BURSTS - 1), fault()
        for number in range(BURSTS):
            sender.send(system.settings.topics.events, next(bursts))
            time.sleep(random.uniform(0, 0.02))
            if number == strike:
                next(steps)
        next(steps, None)
        system.wait_until_applied()
        system.wait_until_working()


def verify(system, records, expected):
    """Everything that is wrong once the system has settled, in words."""
    system.wait_until_applied()
    time.sleep(2)  # a worker notices within a second that Redis has gone back, and reads again
    system.wait_until_applied()
    system.wait_until_ranked()
    problems = State.read(system.settings).differences(expected)
    if outdated := outdated_lists(system.settings):
        problems.append(f"{outdated:,} users' lists are not current")
    broken = {value for _, value in records if value.startswith(b"{broken")}
    if missing := broken - {letter.value for letter in read_letters(system.settings)}:
        problems.append(f"{len(missing):,} bad records have no dead letter")
    return problems


def run(
    folder,
    records,
    seed,
    names=None,
    count=0,
    roles=ROLES,
    tampering=None,
    binary=None,
    tell=print,
    kafka=False,
):
    """Strike with the faults `names`, or else with `count` of them: all kinds, round after shuffled round.

    With `kafka`, on three Apache Kafka brokers and a Redis with a replica, each with faults of their own.
    """
    random, report = Random(seed), Report()
    with ExitStack() as cleanup:
        group = cleanup.enter_context(closing(ProcessGroup()))
        if not warmup.is_done():
            group.spawn(warmup.command()).wait()
        servers = ApacheKafka(folder / "kafka", group, 3, broker_faults.BRISK) if kafka else Broker()
        broker = cleanup.enter_context(closing(servers))
        # Rewriting the log in the background would change its files under `restore_redis`.
        options = ["--auto-aof-rewrite-percentage", "0"]
        if kafka:
            redis = OneAddress(folder / "redis", group, binary, options)
        else:
            valkey = Valkey(folder / "redis", group, options, binary)
            redis = SimpleNamespace(primary=valkey, url=valkey.url, stop=valkey.stop)
        cleanup.callback(redis.stop)
        quiet = Valkey(folder / "undisturbed", group)
        cleanup.callback(quiet.stop)
        settings = Settings(
            kafka=broker.address,
            redis=redis.url,
            data_dir=folder,
            http={"port": 0},
            # Eight partitions let the embedded broker keep the whole log, which an emptied Redis needs.
            kafka_options={"partitions": 8, "session_timeout_seconds": 2},
        )
        prepare_topics(settings) if kafka else broker.create_topics(settings)
        system = cleanup.enter_context(closing(System(settings, group, folder)))
        faults = Faults(system, redis, random, tampering)
        for role in roles:
            faults.start(role)
        system.wait_until_working()

        kinds, names = faults.all(), list(names or [])
        if kafka:
            kinds |= broker_faults.of_cluster(broker, settings.topics.events, random) | faults.failovers()
        else:
            kinds |= broker_faults.of_embedded(broker, random)
        while len(names) < count:
            names += random.sample(list(kinds), min(len(kinds), count - len(names)))

        def struck(name):
            report.faults[name] += 1
            tell(f"{report.faults.total():4} {name}")

        # Emptying Redis rebuilds everything, which would hide earlier damage. So compare before each time.
        reference = Undisturbed(settings.model_copy(update={"redis": quiet.url}))
        cuts = sorted({0, len(names), *(at for at, name in enumerate(names) if name == "empty Redis")})
        for first, last in pairwise(cuts):
            start, end = (len(records) * at // len(names) for at in (first, last))
            play(
                system,
                records[start:end],
                [(name, kinds[name]) for name in names[first:last]],
                random,
                struck,
            )
            report.expected = reference.after(records[start:end])
            report.problems = verify(system, records[:end], report.expected)
            report.comparisons += 1
            if report.problems:
                break
    return report
