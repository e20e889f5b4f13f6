"""Whether the workers run, keep time, and have the same settings."""

import time
from collections.abc import Iterator

from stream_rec.live.agreement import behind
from stream_rec.live.doctor.results import Result, skewed
from stream_rec.live.health.workers import Beat, census
from stream_rec.live.shared_settings.commands import Resolved
from stream_rec.store import Store

_WATCH_SECONDS = 3  # a worker beats every second or two
_TIMES = ("at", "started", "progress", "stopped")  # the fields of a heartbeat that its worker's clock sets


def check(resolved: Resolved) -> Iterator[Result]:
    beats, skews = _watch(resolved.store)
    # Containers can share a host name, so each name keeps its largest skew.
    hosts = {beats[name]["host"]: skew for name, skew in sorted(skews.items(), key=lambda one: abs(one[1]))}
    clocks = [
        one for host, skew in hosts.items() for one in skewed("workers.clock", f"the host {host}", skew)
    ]
    # A worker with a slow clock is not to be taken for a silent one.
    for name, skew in skews.items():
        beats[name] = {
            **beats[name],
            **{key: beats[name][key] - skew for key in _TIMES if key in beats[name]},
        }
    yield from _roles(census(beats, resolved.settings.monitoring, time.time()))
    if skews:
        yield from clocks or [Result.ok("workers.clock", "Their clocks agree with this machine's.")]
    if resolved.record:
        yield from _settings(resolved, resolved.record.fingerprint)


def _watch(store: Store) -> tuple[dict[str, Beat], dict[str, float]]:
    """The latest heartbeats, and the seconds by which the clock of each worker seen to beat is ahead of ours.

    One heartbeat cannot tell a slow clock from a dead worker. A new one was written between two of our reads.
    """
    deadline, earliest = time.monotonic() + _WATCH_SECONDS, time.time()
    beats: dict[str, Beat] = dict(store.workers.read())
    skews: dict[str, float] = {}
    while time.monotonic() < deadline and any("stopped" not in beats[name] for name in beats.keys() - skews):
        time.sleep(0.1)
        asked = time.time()
        for name, beat in store.workers.read().items():
            if beat != beats.get(name):
                beats[name] = beat
                skews[name] = beat["at"] - min(max(beat["at"], earliest), time.time())
        earliest = asked
    return beats, skews


def _roles(roles: dict[str, dict]) -> Iterator[Result]:
    found = []
    for role, counted in roles.items():
        waits = [process for process in counted["processes"] if process["waiting"]]
        for process in waits:
            message = f"The {role} worker on {process['host']} waits: {process['waiting']['cause']}"
            found.append(Result.problem("workers.waiting", message, "Mend that cause; it resumes by itself."))
        present = counted["running"] + sum(process["state"] == "waiting" for process in waits)
        start = f"Start `stream-rec {role if role == 'serve' else f'worker {role}'}`"
        if present < counted["expected"]:
            message = f"{present} of {counted['expected']} {role} workers run."
            remedy = f"{start}, or set monitoring.workers.{role} to the number that you mean to run."
            found.append(Result.problem("workers.running", message, remedy))
        elif role == "monitor" and not present:
            found.append(
                Result.warning("workers.running", "No monitor runs, so no alert is raised.", f"{start}.")
            )
    running = ", ".join(
        f"{counted['running']} {role}" for role, counted in roles.items() if counted["running"]
    )
    yield from found or [Result.ok("workers.running", f"Running: {running}.")]


def _settings(resolved: Resolved, fingerprint: int) -> Iterator[Result]:
    found = []
    if late := behind(resolved.settings, resolved.store, settings=fingerprint):
        message = f"These workers are not on the live settings: {', '.join(late)}."
        found.append(Result.problem("settings", message, "See their logs for the cause, and restart them."))
    if resolved.differences:
        changes = "; ".join(map(str, resolved.differences))
        message = f"The settings given to this command differ from the live ones (live -> given): {changes}."
        remedy = "Make them live with `stream-rec config apply FILE`, or bring the file up to date."
        found.append(Result.warning("settings", message, remedy))
    yield from found or [Result.ok("settings", "The workers and this command agree with the live settings.")]
