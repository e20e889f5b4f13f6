"""`python -m tests.chaos.tampered TAMPERING ROLE`: a real worker with one thing broken on purpose."""

import os
import signal
import sys
from unittest.mock import patch  # which, unlike an assignment, fails if the name has gone

import numpy as np

from stream_rec.cli import main


def no_offset_check():
    """Take every record for new, whatever the shard's mark says."""
    from stream_rec.live.writing.profiles import Origins

    patch.object(Origins, "is_new", lambda self, positions, *_: np.ones(len(positions), bool)).start()


def die_while_publishing():
    """Fit at once, and be killed after the first piece of the model is in Redis."""
    from stream_rec.roles.train.fitting import Fit
    from stream_rec.roles.train.schedule import Schedule
    from stream_rec.store.connection import Connection

    call = Connection.call

    def fatal(self, *command):
        reply = call(self, *command)
        if any(isinstance(part, str) and "{model}:staging" in part for part in command):
            os.kill(os.getpid(), signal.SIGKILL)
        return reply

    patch.object(Connection, "call", fatal).start()
    patch.object(Schedule, "due", lambda self: Fit.VECTORS).start()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    main(["worker", sys.argv[2]])
