"""The lease that lets one process at a time fit and publish."""

from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

from stream_rec.store import Store, Unavailable
from stream_rec.store.coordination import Lease
from stream_rec.store.snapshots import MODEL
from stream_rec.threads import in_thread

_LEASE_SECONDS = 15


def training_lease(store: Store) -> Lease:
    return store.lease(MODEL, _LEASE_SECONDS)


def holding(lease: Lease, job: Callable[[], Any], carry_on: Callable[[], bool]) -> Any:
    """Run a job in a thread while renewing its lease. If `carry_on` says no, abandon it and give None.

    A lease that another process has had is not taken back, so the job can no longer publish.
    """
    future, held = in_thread(job), True
    while wait([future], timeout=0.25).not_done:
        try:
            held = held and lease.acquire()
            if not carry_on():
                break
        except Unavailable:
            pass  # the job meets the outage itself, if that lasts
    lease.release()
    return future.result() if future.done() else None
