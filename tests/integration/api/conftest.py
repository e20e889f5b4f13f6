from contextlib import ExitStack

import pytest

from tests.support.api import serving


@pytest.fixture(scope="module")
def planted(make_settings):
    """One server with two taste groups. Tests may add users of their own, but no items."""
    with serving(make_settings()) as api:
        yield api.plant()


@pytest.fixture
def start(make_settings):
    """`start(**settings)` gives an empty system of the test's own."""
    with ExitStack() as cleanup:

        def started(roles=("ingest", "rank"), **fields):
            return cleanup.enter_context(serving(make_settings(**fields), roles))

        yield started
