"""The model's versions, as an operator sees and changes them."""

from typing import Any

from stream_rec.errors import StreamRecError
from stream_rec.live.agreement import wait_for_workers
from stream_rec.settings import Settings
from stream_rec.store import Store
from stream_rec.store.models import Version


class NoSuchVersion(StreamRecError):
    """There is no such version to roll back to."""


def describe_versions(store: Store) -> dict[str, Any]:
    """The live `version` (0 before the first fit), whether it is `frozen`, and `versions`, newest first."""
    versions = store.models.versions()
    return {
        "version": next((version.number for version in versions if version.live), 0),
        "frozen": store.models.controls().frozen,
        "versions": [_describe(version) for version in versions],
    }


def roll_back(settings: Settings, store: Store, number: int | None = None) -> None:
    """Make a kept version live and freeze it. Returns once the running workers use it.

    By default it is the newest version before the live one that no rollback has gone back past.
    """
    from stream_rec.live.reranking import request_reranking  # slow, since it brings in the engine

    while True:
        versions = store.models.versions()
        live = next((version for version in versions if version.live), None)
        if live is None:
            raise NoSuchVersion("No model has been fitted yet.")
        if number == live.number:  # the command was repeated
            store.models.freeze()
            break
        if store.models.restore(_target(versions, live, number), live):
            break
    request_reranking(store)
    wait_until_loaded(settings, store)


def wait_until_loaded(settings: Settings, store: Store) -> None:
    """Wake the workers, and return once they all use the live model."""
    store.progress.announce({})
    wait_for_workers(settings, store, "model", store.models.live_version)


def _target(versions: list[Version], live: Version, number: int | None) -> int:
    if number is None:
        earlier = [
            version.number for version in versions if version.number < live.number and not version.undone
        ]
        if not earlier:
            raise NoSuchVersion(
                f"There is no version to go back to from {live.number}. See `stream-rec model list`, "
                "or fit from nothing with `stream-rec model reset`."
            )
        return earlier[0]
    if number not in (numbers := [version.number for version in versions]):
        raise NoSuchVersion(f"Version {number} is not kept. These are: {', '.join(map(str, numbers))}.")
    return number


def _describe(version: Version) -> dict[str, Any]:
    details = version.details
    info = details.get("info", {})
    return {
        "version": version.number,
        "live": version.live,
        "rolled_back": version.undone,
        "fitted_at": details["fitted_at"],
        "blend_fitted_at": details.get("blend_fitted_at"),
        "events": details["events"],
        # A new blend that lost to the one before it was not used.
        "quality": info.get("blend_quality" if info.get("blend_replaced") else "previous_blend_quality"),
        "weights": details["weights"],
        "bytes": version.manifest.size,
    }
