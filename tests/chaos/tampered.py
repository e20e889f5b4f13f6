"""`python -m tests.chaos.tampered TAMPERING ROLE`: a real worker with one thing broken on purpose."""

import os
import signal
import sys

import numpy as np

from stream_rec.cli import main


def no_offset_check():
    """Take every record for new, whatever the shard's mark says."""
    from stream_rec.live.writing.profiles import Origins

    Origins.is_new = lambda self, positions, shards, marks: np.ones(len(positions), bool)


def die_while_publishing():
    """Fit at once, and be killed after the first piece of the model is in Redis."""
    from stream_rec.roles.train.worker import Trainer
    from stream_rec.store.connection import Connection

    call = Connection.call

    def fatal(self, *command):
        reply = call(self, *command)
        if any(isinstance(part, str) and "{model}:staging" in part for part in command):
            os.kill(os.getpid(), signal.SIGKILL)
        return reply

    Connection.call = fatal
    Trainer._due = lambda self: (True, False)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    main(["worker", sys.argv[2]])
