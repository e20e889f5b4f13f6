"""On `up`: start-up, idle cost, lookups, freshness, and the highest rate at which lists stay fresh."""

import random
import time
from collections.abc import Callable, Iterator

import msgpack
import numpy as np
import redis

from benchmarks import freshness
from benchmarks.rig import Figures, cpu_seconds, wait_for_lists
from benchmarks.scene import Scene
from benchmarks.up import Running, up
from stream_rec import Client
from stream_rec.kafka.publisher import Publisher
from stream_rec.live.shared_settings.record import change_record

IDLE_SECONDS = 4
LOOKUPS = 1000
FRESH_SECONDS = 6
REFITTING = {"training": {"interval_seconds": 0.5, "blend_interval_seconds": 1e9, "growth": 1e9}}
TRIAL_SECONDS = 10
OLDEST_MS, GROWTH_MS = 1000, 200  # what a rate must keep to: see `_sustains`
RATE_STEP = 1.1


def start(scene: Scene) -> Iterator[Figures]:
    for _ in scene.runs:
        with scene.folder(with_state=True) as folder, up(folder) as running:
            yield {"start_seconds": running.start_seconds}


def idle(scene: Scene) -> Iterator[Figures]:
    everything = [scene.running().process]
    for _ in scene.runs:
        before = cpu_seconds(everything)
        time.sleep(IDLE_SECONDS)
        yield {"idle_percent": 100 * (cpu_seconds(everything) - before) / IDLE_SECONDS}


def lookups(scene: Scene) -> Iterator[Figures]:
    """A run is the median of rounds that take turns, so that both meet the same noise."""
    running = scene.running()
    url, prefix = str(running.settings.redis), running.store.keys.users.prefix
    client, bare, users = Client(url), redis.Redis.from_url(url), running.with_lists(scene.users)

    def micros(lookup: Callable[[str], object]) -> float:
        began = time.perf_counter()
        for user in random.choices(users, k=LOOKUPS):
            lookup(user)
        return (time.perf_counter() - began) / LOOKUPS * 1e6

    for _ in scene.runs:
        rounds = [
            (micros(client.recommend), micros(lambda user: msgpack.unpackb(bare.get(prefix + user))))
            for _ in range(3)
        ]
        yield dict(zip(("lookup_us", "bare_lookup_us"), np.median(rounds, axis=0).tolist(), strict=True))


def fresh(scene: Scene) -> Iterator[Figures]:
    running = scene.running()
    probes = _warmed(scene, running)
    for _ in scene.runs:
        yield _spread("fresh", freshness.measure(running.settings, scene.next_event, probes, FRESH_SECONDS))


def fresh_while_refitting(scene: Scene) -> Iterator[Figures]:
    """The trainer refits as often as it will. A run goes on until it has published a model, within limits."""
    running = scene.running()
    store, probes, trainer = running.store, _warmed(scene, running), running.processes("train")
    change_record(store, lambda record: record.after_apply(record.values | REFITTING))
    store.models.thaw()
    for _ in scene.runs:
        version, cpu, began = store.models.live_version(), cpu_seconds(trainer), time.monotonic()
        millis = freshness.measure(
            running.settings,
            scene.next_event,
            probes,
            FRESH_SECONDS,
            is_enough=lambda version=version: store.models.live_version() != version,
        )
        busy = (cpu_seconds(trainer) - cpu) / (time.monotonic() - began)
        yield _spread("refitting", millis) | {
            "refitting_percent": 100 * busy,
            "refitting_models": store.models.live_version() - version,
        }
    scene.stop()  # the trainer would disturb any part that follows


def highest_rate(scene: Scene) -> Iterator[Figures]:
    """Each run finds a rate that is sustained and one at most RATE_STEP higher that is not.

    The first doubles its way up. The others start from the last answer.
    """
    running = scene.running()
    probes, rate, step = _warmed(scene, running), 4.0 * freshness.RATE, 2.0
    for _ in scene.runs:
        held, failed = 0.0, np.inf
        while failed > held * RATE_STEP * 1.001 and failed > freshness.RATE / 10:
            held, failed = (rate, failed) if _sustains(scene, running, probes, rate) else (held, rate)
            rate = rate * step if failed == np.inf else np.sqrt(held * failed) or rate / step
        yield {"highest_rate": held}
        rate, step = held or failed, RATE_STEP
    scene.stop()  # the state has grown by millions of events


def _sustains(scene: Scene, running: Running, probes: list[str], rate: float) -> bool:
    """Whether 99% of the probes took under OLDEST_MS, and the last not GROWTH_MS longer than the first."""
    settings = running.settings
    millis = freshness.measure(settings, scene.next_event, probes, TRIAL_SECONDS, rate, stop_at=2 * OLDEST_MS)
    # An event for every partition, so that the next trial starts with nothing left of this one.
    event = b'{"user_id":"drain","item_id":"drain","event":"impression","timestamp":1000000}'
    keyed = [(b"%d" % key, event) for key in range(50 * settings.kafka_options.partitions)]
    Publisher(settings, running.store, patience=120).publish(settings.topics.events, keyed, wait=True)
    wait_for_lists(running.store)
    fifths = [np.median(part) for part in np.array_split(millis, 5)]
    return bool(np.percentile(millis, 99) < OLDEST_MS and fifths[-1] - fifths[0] < GROWTH_MS)


def _warmed(scene: Scene, running: Running) -> list[str]:
    """The probe users. The first events move the stream's clock to the present, which is done only once."""
    probes = running.with_lists(scene.users)
    freshness.measure(running.settings, scene.next_event, probes, 2)
    return probes


def _spread(name: str, millis: np.ndarray) -> Figures:
    return {f"{name}_p{share}": float(np.percentile(millis, share)) for share in (50, 99)}
