import itertools
import multiprocessing
import os

import pytest

from stream_rec.cli.forks import in_forks
from stream_rec.errors import BadRequest, StreamRecError

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.mark.parametrize("processes", [1, 3])
def test_each_share_arrives_whole_and_in_order(processes):
    def work(number):
        return ((number, os.getpid(), turn, "x" * 100_000) for turn in range(5))

    found = sorted(in_forks(work, processes), key=lambda one: one[0])
    assert [one[::2] for one in found] == list(itertools.product(range(processes), range(5)))
    assert len({one[1] for one in found}) == processes


def refuse():
    raise BadRequest("Redis is away.", "field")


@pytest.mark.parametrize(("fail", "cause"), [(refuse, "Redis is away"), (lambda: os._exit(9), "status 9")])
def test_a_fork_that_fails_ends_the_work_and_the_other_forks(fail, cause):
    with pytest.raises(StreamRecError, match=cause):
        for _ in in_forks(lambda number: fail() if number else itertools.count(), 2):
            pass
    assert not multiprocessing.active_children()
