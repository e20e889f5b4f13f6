"""A commit is made only if the entries that it replaces are still as they were read."""

import pytest

from stream_rec.store import Store
from stream_rec.store.ledger import Commit, revisions_of

NAMES = ["ana", "ben", "eva"]
OLD = [b"revision of ana", b"ben's revision", None]


@pytest.mark.parametrize("new", [[b"something new"] * 3, None], ids=["set", "deleted"])
@pytest.mark.parametrize("other", [*NAMES, "someone else"])
def test_another_writer_fails_a_commit_only_by_changing_its_entries(settings, new, other):
    store = Store(settings).open()

    def replacing(names, old, new):
        commit = Commit(store.views([])[0])
        commit.replace(names, revisions_of(old), new)
        return commit

    assert store.commit([replacing(NAMES[:2], [None, None], OLD[:2])]) == [True]
    late = replacing(NAMES, OLD, new)
    assert store.commit([replacing([other], [None], [b"got in between"])]) == [True]
    assert store.commit([late]) == [other not in NAMES]


def test_every_one_of_thousands_of_offsets_is_checked_and_moved(settings):
    store, partitions = Store(settings).open(), [f"p{number}" for number in range(9000)]
    every, last = Commit(store.views(partitions)[0]), Commit(store.views(partitions[-1:])[0])
    every.advance(dict.fromkeys(partitions, 9))
    last.advance({partitions[-1]: 5})
    assert store.commit([last, every]) == [True, False]
    every = Commit(store.views(partitions)[0])
    every.advance(dict.fromkeys(partitions, 9))
    assert store.commit([every]) == [True]
    assert set(store.views(partitions)[0].marks.values()) == {9}
