"""Whether the running workers have taken up a change, by what their heartbeats say."""

import time
from collections.abc import Callable

from stream_rec.errors import StreamRecError
from stream_rec.settings import Settings
from stream_rec.store import Store

_PATIENCE_SECONDS = 60


def behind(settings: Settings, store: Store, /, **wanted: int) -> list[str]:
    """The running workers that report one of these fields with another value."""
    since = time.time() - settings.monitoring.silent_seconds
    return sorted(
        name
        for name, beat in store.workers.read().items()
        if beat["at"] > since
        and "stopped" not in beat
        and any(beat.get(field, value) != value for field, value in wanted.items())
    )


def wait_for_workers(settings: Settings, store: Store, field: str, live: Callable[[], int]) -> None:
    """Return once all report `live()` in `field`. It is asked anew, since another change may follow."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while late := behind(settings, store, **{field: live()}):
        if time.monotonic() > deadline:
            raise StreamRecError(
                f"The change is stored, but {', '.join(late)} has not taken it up. See `stream-rec status`."
            )
        time.sleep(0.05)
