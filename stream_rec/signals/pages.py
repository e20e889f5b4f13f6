"""Every user's profile, whether they are in memory or too many to be there at once."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Protocol

import numpy as np

from stream_rec.signals.batches import cuts, span
from stream_rec.signals.records import HEADER, RECORD, Profiles

_PAGE_RECORDS = 1 << 15  # so that the work on a page stays in the processor's cache


class PagedProfiles(Protocol):
    def pages(self) -> Iterator[Profiles]:
        """Each user once. Every call reads them again."""

    def sample(self) -> Profiles:
        """As many users as may be in memory at once, drawn at random."""


AllProfiles = Profiles | PagedProfiles


def pages_of(profiles: AllProfiles) -> Iterator[Profiles]:
    if not isinstance(profiles, Profiles):
        return profiles.pages()
    return (span(profiles, begin, end) for begin, end in pairwise(cuts(profiles.starts, _PAGE_RECORDS)))


def sample_of(profiles: AllProfiles) -> Profiles:
    return profiles if isinstance(profiles, Profiles) else profiles.sample()


def joined(pages: Iterable[Profiles]) -> Profiles:
    """All of the pages as one, in no more memory than that takes."""
    headers, records, starts = bytearray(), bytearray(), [np.zeros(1, np.int64)]
    for page in pages:
        starts.append(page.starts[1:] + len(records) // RECORD.itemsize)
        headers += page.headers.tobytes()
        records += page.records.tobytes()
    return Profiles(np.frombuffer(headers, HEADER), np.frombuffer(records, RECORD), np.concatenate(starts))
