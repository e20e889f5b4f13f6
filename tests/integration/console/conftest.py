import uuid

import pytest

from tests.support.api import serving
from tests.support.console import READ_KEY, WRITE_KEY, opened


@pytest.fixture(scope="module")
def api(make_settings):
    """One server with keys and two taste groups. Each test acts with ids of its own."""
    settings = make_settings(api_key=WRITE_KEY, read_key=READ_KEY, monitoring={"interval_seconds": 0.5})
    with serving(settings, ("ingest", "rank", "monitor")) as api:
        api.plant().describe(
            *({"item_id": f"{g}{n}", "attributes": {"price": n}} for g in "ab" for n in range(30))
        )
        yield api


@pytest.fixture(params=[1300, 320], ids=["desktop", "phone"])
def width(request):
    return request.param


@pytest.fixture
def console(browser, api, width):
    with opened(browser, f"{api.url}/", width, WRITE_KEY) as console:
        yield console


@pytest.fixture
def user(api):
    """A new user, who has clicked a1."""
    name = f"user-{uuid.uuid4().hex[:8]}"
    api.send([(name, "a1")])
    return name
