"""Events and lists for each second of CPU, beside the peers, and events a second for `import`."""

import sys
import time
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from benchmarks import plain_agent
from benchmarks.logs import locate, tenth_of
from benchmarks.rig import Figures, Rig, check_totals, wait_for_lists, wait_for_quiet, wait_until
from benchmarks.scene import Scene
from stream_rec.kafka.sender import Sender
from stream_rec.live.checkpoints import Checkpoints
from stream_rec.live.follower import Follower
from stream_rec.schema.events import EventBatch
from stream_rec.settings import Settings
from stream_rec.sources.files import EventLog, read_events

WARM_UP = 2000  # events sent before the clocks start
SLICE = 1_000_000  # events between checkpoints
PLAIN_EVENTS = 10_000
LIST_ROUNDS, LIST_ROUND = 8, 3000  # in a run, and users drawn for each
PEER_BATCH, PEER_SECONDS = 256, 2


def ingest(scene: Scene) -> Iterator[Figures]:
    """Each run starts from an empty Redis. A generated log takes turns with one of a tenth of its size."""
    with scene.folder() as folder:
        tenth = (name := tenth_of(scene.name)) and read_events(locate(name, folder), Settings())
        for _ in scene.runs:
            with scene.rig() as rig:
                figures = _ingest(rig, scene.log)
            yield figures
            if tenth:
                with scene.rig() as rig:
                    rate = _ingest(rig, tenth)["ingest"]
                yield {"ingest_growth": len(scene.log) / figures["ingest"] / (len(tenth) / rate)}


def _ingest(rig: Rig, log: EventLog) -> Figures:
    """The whole log through Kafka. Folding and checkpoints, the trainer's work, are timed in this process."""
    topic, payloads = rig.settings.topics.events, log.payloads()
    follower = Follower(rig.settings, rig.store, counts_only=True)
    checkpoints = Checkpoints(rig.settings, rig.store)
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
    check_totals(rig.store, len(log))
    timed = len(log) - WARM_UP
    return {
        "ingest": timed / agent,
        "ingest_folded": timed / (agent + folding),
        "ingest_mb": rig.peak("ingest"),
    }


def plain_ingest(scene: Scene) -> Iterator[Figures]:
    """The start of the log, while profiles are short and sorted sets small, which favours the peer."""
    with scene.rig() as rig:
        sender, redis = Sender(rig.settings), rig.store.connection
        records = list(islice(scene.log.payloads(), PLAIN_EVENTS))

        def rate(count: int) -> float:
            redis.call("FLUSHDB")
            before = rig.cpu("plain", "redis")
            sender.send(rig.settings.topics.events, records[:count])
            wait_until(lambda: int(redis.call("GET", plain_agent.DONE) or 0) >= count)
            return count / (rig.cpu("plain", "redis") - before)

        rig.start("plain", [sys.executable, plain_agent.__file__])
        rate(WARM_UP)
        for _ in scene.runs:
            yield {"plain_ingest": rate(len(records))}


def importing(scene: Scene) -> Iterator[Figures]:
    """The command from start to exit, by the wall clock."""
    for _ in scene.runs:
        spent = scene.import_log()
        yield {"import": len(scene.log) / spent.seconds, "import_mb": spent.megabytes}


def lists(scene: Scene) -> Iterator[Figures]:
    """Lists for the users of events drawn at random. The refresh is off, so that no others are ranked."""
    batch, random = scene.log.batch, np.random.default_rng(0)
    peer_rate = _implicit_lists(batch, random)
    with scene.rig(with_state=True, lists={"refresh_cores": 0}) as rig:
        store = rig.store
        rig.start("rank")
        wait_for_quiet(store)
        for _ in scene.runs:
            drawn = random.choice(len(batch), (LIST_ROUNDS, LIST_ROUND)).tolist()
            rounds, before = [{batch.users[row] for row in rows} for rows in drawn], rig.cpu("rank", "redis")
            for users in rounds:
                store.queue.add(users)
                store.progress.announce({})
                wait_for_lists(store)
            spent = rig.cpu("rank", "redis") - before
            values = [store.connection.get_many(list(map(store.keys.users.of, users))) for users in rounds]
            sizes = [len(value) for some in values for value in some if value]
            yield {
                "lists": len(sizes) / spent,
                "implicit_lists": peer_rate(),
                "list_bytes": max(sizes),
                "rank_mb": rig.peak("rank"),
            }


def _implicit_lists(batch: EventBatch, random: np.random.Generator) -> Callable[[], float]:
    """Gives implicit's lists a CPU-second, for the computing alone, each with the user folded in anew."""
    users, items = (
        pl.Series(ids).rank("dense").to_numpy().astype(np.int32) - 1 for ids in (batch.users, batch.items)
    )
    matrix, settings = csr_matrix((np.ones(len(users), np.float32), (users, items))), Settings()
    matrix.data[:] = 1
    # Two sweeps are enough, since what a list costs does not depend on how good the vectors are.
    peer = AlternatingLeastSquares(
        settings.training.factors, 0.05, iterations=2, num_threads=1, random_state=0
    )
    peer.fit(matrix, show_progress=False)

    def rate() -> float:
        done, began = 0, time.thread_time()
        while time.thread_time() - began < PEER_SECONDS:
            asked = np.unique(random.choice(users, PEER_BATCH))
            peer.recommend(asked, matrix[asked], N=settings.lists.size, recalculate_user=True)
            done += len(asked)
        return done / (time.thread_time() - began)

    return rate
