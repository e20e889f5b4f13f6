import subprocess
import sys
import threading

import pytest

from stream_rec.threads import Cores


def test_results_keep_their_order_and_no_more_jobs_run_than_there_are_cores():
    together, running, most = threading.Barrier(3), set(), []

    def work(number):
        running.add(number)
        together.wait(30)  # passes only if three run at once
        most.append(len(running))
        running.remove(number)
        return number * 2

    assert list(Cores(3).map(work, range(12))) == list(range(0, 24, 2))
    assert max(most) == 3


@pytest.mark.parametrize("count", [1, 2])
def test_the_error_of_a_job_reaches_the_caller(count):
    with pytest.raises(ZeroDivisionError):
        list(Cores(count).map(lambda number: 1 / number, [1, 0]))


ABANDONING = """
import atexit, os, sys
from stream_rec.threads import abandoning_threads

class Fragile:
    def __del__(self, exit=os._exit):
        exit(70)

with abandoning_threads():
    atexit.register(print, "handled")
    if sys.argv[1] == "well":
        held = Fragile()
    else:
        sys.exit(3)
"""


@pytest.mark.parametrize(("ending", "status"), [("well", 0), ("badly", 3)])
def test_work_that_ends_well_has_its_exit_handlers_and_no_teardown(ending, status):
    ran = subprocess.run([sys.executable, "-c", ABANDONING, ending], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (status, "handled\n")
