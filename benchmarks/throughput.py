"""Events and lists for each second of CPU, and what the state then weighs."""

import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import plain_agent
from benchmarks.rig import Figures, Rig, peak_megabytes, wait_until
from stream_rec.kafka.sender import Sender
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.follower import Follower
from stream_rec.local.environment import environment
from stream_rec.sources.files.log import EventLog
from stream_rec.store.snapshots import COUNTS, MODEL

WARM_UP = 2000  # events sent before the clocks start
SLICE = 1_000_000  # events between checkpoints
PLAIN_EVENTS = 40_000
LISTS = 60_000


def ingest(rig: Rig, log: EventLog) -> Figures:
    """The whole log through Kafka. Folding and checkpoints, the trainer's work, are timed in this process."""
    topic, payloads = rig.settings.topics.events, log.payloads()
    follower, checkpoints = (
        Follower(rig.settings, rig.store, counts_only=True),
        Checkpoints(rig.settings, rig.store),
    )
    rig.start("ingest")
    rig.publisher.publish(topic, islice(payloads, WARM_UP), wait=True)
    follower.sync()
    agent = folding = 0.0
    for _ in range(WARM_UP, len(log), SLICE):
        before = rig.cpu("ingest", "redis")
        rig.publisher.publish(topic, islice(payloads, SLICE), wait=True)
        between, own = rig.cpu("ingest", "redis"), time.thread_time()
        while not follower.sync():
            pass
        checkpoints.write(follower)
        checkpoints.trim()
        agent += between - before
        folding += rig.cpu("ingest", "redis") - between + time.thread_time() - own
    counters, peak = rig.store.counters(), peak_megabytes(rig.process("ingest"))
    if counters["applied"] + counters["duplicate"] + counters["rejected"] != len(log):
        raise RuntimeError(f"Of {len(log)} events, Redis has {counters}")
    rig.stop("ingest")
    timed = len(log) - WARM_UP
    return {"ingest": timed / agent, "ingest_folded": timed / (agent + folding), "ingest_mb": peak}


def plain_ingest(folder: Path, log: EventLog) -> Figures:
    """The start of the log, while profiles are short and sorted sets small, which favours the peer."""
    with Rig(folder) as rig:
        sender, payloads, sent = Sender(rig.settings), log.payloads(), 0

        def send(count: int) -> None:
            nonlocal sent
            sender.send(rig.settings.topics.events, records := list(islice(payloads, count)))
            sent += len(records)
            wait_until(lambda: int(rig.store.connection.call("GET", plain_agent.DONE) or 0) >= sent)

        rig.start("plain", [sys.executable, plain_agent.__file__])
        send(WARM_UP)
        before = rig.cpu("plain", "redis")
        for _ in range(0, PLAIN_EVENTS, 10_000):
            send(10_000)
        return {"plain_ingest": (sent - WARM_UP) / (rig.cpu("plain", "redis") - before)}


def train(rig: Rig) -> Figures:
    """The trainer's first, full fit."""
    rig.start("train")
    wait_until(lambda: rig.store.snapshots.manifest(MODEL), 3600, pause=1)
    figures = {"train_cpu_seconds": rig.cpu("train"), "train_mb": peak_megabytes(rig.process("train"))}
    rig.stop("train")
    return figures


def lasting_state(rig: Rig) -> Figures:
    """Redis's memory with everything but the cached lists, and with nobody waiting for one."""
    rig.store.connection.run([("DEL", keys.changed) for keys in rig.store.shards.keys])
    wait_until(lambda: not rig.store.connection.client.info("memory")["lazyfree_pending_objects"])
    snapshots = [rig.store.snapshots.manifest(name) for name in (COUNTS, MODEL)]
    return {
        "redis_gib": rig.store.memory()[0][0] / 2**30,
        "snapshots_gib": sum(manifest.size for manifest in snapshots if manifest) / 2**30,
    }


def lists(rig: Rig, log: EventLog) -> Figures:
    """Lists for the users of events drawn at random, once the worker has written the similar-item lists."""

    def settle() -> int:
        """Wait for the worker to fall idle. Returns the user lists it has written."""
        totals = [None, rig.store.counters()]
        while totals[-1] != totals[-2] or any(rig.store.queue.backlog().values()):
            time.sleep(1.5)
            totals.append(rig.store.counters())
        return totals[-1]["lists:personal"] + totals[-1]["lists:trending"]

    rig.start("rank")
    written, before = settle(), rig.cpu("rank", "redis")
    drawn = np.random.default_rng(0).choice(len(log.batch), (LISTS // 3000, 3000))
    for rows in drawn.tolist():
        rig.store.queue.add(log.batch.users[row] for row in rows)
        rig.store.progress.announce({})
        wait_until(lambda: not rig.store.queue.backlog()["stale"], pause=0.05)
    spent = rig.cpu("rank", "redis") - before
    keys = [rig.store.keys.users.of(log.batch.users[row]) for row in drawn[0]]
    figures = {
        "lists": (settle() - written) / spent,
        "list_bytes": max(len(value or b"") for value in rig.store.connection.get_many(keys)),
        "rank_mb": peak_megabytes(rig.process("rank")),
    }
    rig.stop("rank")
    return figures


def importing(folder: Path, path: Path, events: int) -> Figures:
    """The `import` command from start to exit, by the wall clock, with no worker running."""
    with Rig(folder) as rig:
        began = time.perf_counter()
        command = [sys.executable, "-m", "stream_rec", "import", str(path)]
        subprocess.run(command, env=environment(rig.settings), capture_output=True, check=False)
        seconds, counters = time.perf_counter() - began, rig.store.counters()
    if counters["applied"] + counters["duplicate"] + counters["rejected"] != events:
        raise RuntimeError(f"Of {events} events, `import` took {counters}")
    return {"import": events / seconds}
