"""Which workers run, and how many should."""

from collections.abc import Mapping
from typing import Any, get_args

from stream_rec.settings.monitoring import MonitoringSettings, Role

_REQUIRED = ("ingest", "rank", "train")

Beat = Mapping[str, Any]


def forgotten(beats: Mapping[str, Beat], settings: MonitoringSettings, now: float) -> list[str]:
    limit = max(settings.forget_worker_seconds, settings.silent_seconds)
    return [name for name, beat in beats.items() if now - beat["at"] > limit]


def census(beats: Mapping[str, Beat], settings: MonitoringSettings, now: float) -> dict[str, dict[str, Any]]:
    """For each role: how many are `running` and `expected`, and those `processes` with the ones missed.

    Unless the settings say how many to expect, it is the most that were ever alive together. So a
    restarted worker makes up for the one before it, whatever its name, and nothing has to be remembered.
    """
    gone = set(forgotten(beats, settings, now))
    roles = {}
    for role in get_args(Role):
        own = [beat for name, beat in beats.items() if beat["role"] == role and name not in gone]
        own.sort(key=_last_progress, reverse=True)
        processes = [_describe(beat, settings, now) for beat in own]
        running = [process for process in processes if process["state"] == "running"]
        missed = [process for process in processes if process["state"] != "running"]
        expected = settings.workers.get(role, max(_most_at_once(own), int(role in _REQUIRED)))
        # A killed worker looks alive for a while. Its successor must not be counted beside it.
        count = _most_at_once([b for b, p in zip(own, processes, strict=True) if p["state"] == "running"])
        roles[role] = {
            "running": count,
            "expected": expected,
            "processes": running[:count] + missed[: max(expected - count, 0)],
        }
    return roles


def _last_progress(beat: Beat) -> float:
    return beat.get("stopped", beat.get("progress", beat["at"]))


def _most_at_once(beats: list[Beat]) -> int:
    spans = [(beat["started"], _last_progress(beat)) for beat in beats]
    return max((sum(first <= start <= last for first, last in spans) for start, _ in spans), default=0)


def _describe(beat: Beat, settings: MonitoringSettings, now: float) -> dict[str, Any]:
    silence = max(now - _last_progress(beat), 0)
    if "stopped" in beat:
        state = "stopped"
    elif silence <= settings.silent_seconds:
        state = "running"
    else:
        state = "waiting" if now - beat["at"] <= settings.silent_seconds else "silent"
    return {
        "state": state,
        "waiting": beat.get("waiting") if state in ("running", "waiting") else None,
        "host": beat["host"],
        "pid": beat["pid"],
        "probe_port": beat.get("probe_port"),
        "silent_seconds": round(silence, 1),
    }
