"""When to give up the connections to a node, because the address may lead to another by now.

A failover moves the address and leaves open connections where they are. A writer learns of it from an
error. A reader gets none from a primary that has become a replica, so the node's role is asked for too.
"""

import time

from redis import exceptions

_CHECK_SECONDS = 1.0
_REPLICA_SECONDS = 15.0  # an address may be meant to lead to replicas, so those are left only now and then


def hello_field(hello: list[bytes], name: bytes) -> bytes:
    """Read the answer to HELLO, which, unlike INFO and ROLE, every ACL user may send."""
    return hello[hello.index(name) + 1]


def suggests_failover(error: Exception) -> bool:
    gone = (exceptions.ConnectionError, exceptions.TimeoutError)
    demoted = (exceptions.ReadOnlyError, exceptions.MasterDownError)
    # The last is what a primary says when it is cut off from its replicas.
    return isinstance(error, gone + demoted) or str(error).startswith("NOREPLICAS")


class RoleWatch:
    def __init__(self) -> None:
        self._check_at = time.monotonic() + _CHECK_SECONDS
        self._leave_at = 0.0

    def due(self) -> bool:
        """Whether it is time to send HELLO."""
        now = time.monotonic()
        if now < self._check_at:
            return False
        self._check_at = now + _CHECK_SECONDS
        return True

    def should_leave(self, hello: list[bytes]) -> bool:
        now = time.monotonic()
        if hello_field(hello, b"role") == b"master":
            self._leave_at = 0.0
        elif now >= self._leave_at:
            self._leave_at = now + _REPLICA_SECONDS
            return True
        return False
