"""Waiting for something that another process does."""

import time


def eventually(check, timeout=30.0, what=None, interval=0.02):
    """Call `check` until it returns something true, and return that.

    A failed assertion inside it counts as "not yet", and is the error shown if time runs out.
    """
    deadline = time.monotonic() + timeout
    while True:
        failure = None
        try:
            if result := check():
                return result
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise AssertionError(f"not within {timeout} s: {what or check.__qualname__}") from failure
        time.sleep(interval)
