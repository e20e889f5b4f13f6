"""Load the compiled code that writes profiles, so that no event has to wait for it."""

import numpy as np

from stream_rec.schema.events import EventBatch
from stream_rec.schema.profiles import header_with_layout
from stream_rec.signals.edits import packed_edits
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles
from stream_rec.signals.weights import SignalTable


def load_kernels(table: SignalTable) -> None:
    """Takes an empty profile through every step, those of a long one included."""
    no_events = to_records(EventBatch.empty(), 0.0)
    profiles = merge(Profiles.unpack([None]), np.zeros(0, np.int64), no_events, table).profiles
    [edits] = packed_edits(profiles, profiles, np.zeros(1, np.int64))
    Profiles.unpack([header_with_layout(profiles.pack()[0], 1, 0) + edits])
