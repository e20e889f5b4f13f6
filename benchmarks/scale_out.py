"""Two ingest and two rank workers beside one of each, by CPU time, on a cluster of three Valkey nodes."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice

import numpy as np

from benchmarks.rig import Figures, Rig, check_totals, cpu_seconds, wait_for_lists, wait_for_quiet, wait_until
from benchmarks.scene import Scene
from stream_rec.kafka.sender import Record

WARM_UP = 2000
RUN_EVENTS = 120_000
ROLES = ("ingest", "rank")
SHAPES = {"node": (False, 1), "one": (True, 1), "two": (True, 2)}  # whether on a cluster, and workers a role


def scale_out(scene: Scene) -> Iterator[Figures]:
    """The three systems take turns, and each run gives all of them the same next part of the log."""
    payloads = scene.log.payloads()
    count = min(RUN_EVENTS, (len(scene.log) - WARM_UP) // len(scene.runs))
    first = list(islice(payloads, WARM_UP))
    with ExitStack() as cleanup:
        rigs = {}
        for name, (cluster, workers) in SHAPES.items():
            # Each has an embedded broker, since they would otherwise share Apache Kafka's topics.
            rig = scene.rig(cluster=cluster, kafka=None, lists={"refresh_cores": 0})
            rigs[name] = cleanup.enter_context(rig)
            _start(rigs[name], workers, first)
        for _ in scene.runs:
            records = list(islice(payloads, count))
            spent = {name: _work(rig, records) for name, rig in rigs.items()}
            totals = {name: sum(map(sum, each.values())) for name, each in spent.items()}
            yield {
                "scale_out_percent": 100 * (totals["two"] / totals["one"] - 1),
                "cluster_percent": 100 * (totals["one"] / totals["node"] - 1),
                **{
                    f"{role}_share_percent": 100 * max(spent["two"][role]) / sum(spent["two"][role])
                    for role in ROLES
                },
                **{
                    f"{name}_{role}_seconds": sum(each[role]) for name, each in spent.items() for role in each
                },
            }
        for rig in rigs.values():
            check_totals(rig.store, WARM_UP + count * len(scene.runs))


def _start(rig: Rig, workers: int, records: list[Record]) -> None:
    for role in ROLES * workers:
        rig.start(role)

    def shared_out() -> bool:
        held = [
            beat.get("partitions", 0)
            for beat in rig.store.workers.read().values()
            if beat["role"] == "ingest"
        ]
        return min(held) >= rig.settings.kafka_options.partitions // workers

    wait_until(shared_out)
    rig.publisher.publish(rig.settings.topics.events, records, wait=True)
    wait_for_lists(rig.store)


def _work(rig: Rig, records: list[Record]) -> dict[str, list[float]]:
    """The CPU-seconds of each process, by role.

    The rank workers are held until ingest is done. They then rank each changed user once, so the work is the
    same however fast they are.
    """
    processes = {role: rig.processes(role) for role in (*ROLES, "redis")}

    def clocks() -> dict[str, np.ndarray]:
        return {role: np.array([cpu_seconds([one]) for one in processes[role]]) for role in processes}

    before = clocks()
    for process in processes["rank"]:
        process.suspend()
    try:
        rig.publisher.publish(rig.settings.topics.events, records, wait=True)
    finally:
        for process in processes["rank"]:
            process.resume()
    wait_for_quiet(rig.store)
    return {role: (after - before[role]).tolist() for role, after in clocks().items()}
