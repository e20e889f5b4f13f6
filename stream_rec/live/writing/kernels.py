"""Load the compiled code that writes profiles, so that no event has to wait for it."""

import numpy as np

from stream_rec.schema.events import EventBatch
from stream_rec.schema.profiles import header_with_layout
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles, edits_between
from stream_rec.signals.weights import SignalTable


def load_kernels(table: SignalTable) -> None:
    """Takes an empty profile through every step, those of a long one included."""
    no_events = to_records(EventBatch.of([]), 0.0)
    [packed] = merge(Profiles.unpack([None]), np.zeros(0, np.int64), no_events, table).profiles.pack()
    Profiles.unpack([header_with_layout(packed, 1, 0) + edits_between(no_events, no_events).tobytes()])
