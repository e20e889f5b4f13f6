import os
import time
from random import Random

import pytest

from stream_rec.local.front import batches, spool
from stream_rec.local.front.spool import Spool
from tests.support.records import batch_of


@pytest.fixture
def clock(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(spool, "time", type("Clock", (), {"time": lambda: now[0]}))
    return now


@pytest.mark.parametrize("seed", range(5))
def test_what_is_needed_is_kept_at_its_offsets_through_trims_and_torn_writes(tmp_path, clock, seed):
    random, held, by_offset, needed = Random(seed), Spool(tmp_path), {}, 0
    for step in range(200):
        batch = batch_of(*[b"%d" % step] * random.randint(1, 4))
        by_offset[held.end] = batch
        held.append(batch)
        needed = random.choice([needed, random.randint(needed, held.end)])
        clock[0] += random.choice([0, 3, 20])
        held.trim(needed, 15, random.choice([200, 2**20]))
        if random.random() < 0.2:
            with max(tmp_path.iterdir()).open("ab") as last:
                last.write(batch[: random.randrange(len(batch))])
            held = Spool(tmp_path)
        assert held.start <= needed and held.end == max(by_offset) + batches.count(batch)
        assert list(held) == [one for offset, one in by_offset.items() if offset >= held.start]
    assert held.start > 0


def test_records_leave_the_disk_once_they_have_been_applied_for_long_enough(tmp_path, clock):
    held = Spool(tmp_path)
    held.append(batch_of(b"personal"))

    def on_disk_after(seconds, needed):
        clock[0] += seconds
        held.trim(needed, 15, 2**20)
        return any(b"personal" in file.read_bytes() for file in tmp_path.iterdir())

    assert [on_disk_after(*step) for step in [(99, 0), (99, 0), (1, 1), (14, 1), (2, 1)]] == [True] * 4 + [
        False
    ]
    assert Spool(tmp_path).end == 1


def test_records_that_nobody_applies_leave_by_the_age_of_their_file(tmp_path):
    Spool(tmp_path).append(batch_of(b"letter"))
    held = Spool(tmp_path)
    held.trim(None, 1000, 2**20)
    assert len(list(held)) == 1
    os.utime(min(tmp_path.iterdir()), (0, time.time() - 1001))
    held = Spool(tmp_path)
    held.trim(None, 1000, 2**20)
    assert (list(held), held.end) == ([], 1)
