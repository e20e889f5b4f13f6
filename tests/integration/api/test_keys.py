import httpx
import pytest

from stream_rec.errors import StreamRecError
from stream_rec.roles.serve.http import check_exposure
from stream_rec.settings import Settings
from tests.support.api import serving

SHOP = "https://shop.example"
OPEN = {"/healthz", "/readyz"}
FOR_READERS = {"/v1/recommendations", "/v1/similar-items", "/v1/trending", "/v1/rerank"}
FOR_READERS |= {"/v1/status", "/v1/model", "/metrics", "/v1/metrics", "/v1/experiment"}
FOR_READERS |= {"/v1/access", "/v1/items/search", "/v1/items/trend", "/v1/sources"}
FOR_READERS |= {"/v1/page", "/v1/why", "/v1/feeds/preview"}


@pytest.fixture(scope="module")
def locked(make_settings):
    settings = make_settings(api_key="write-secret", read_key="read-secret", http={"origins": [SHOP]})
    with serving(settings, roles=()) as api:
        yield api


def test_every_route_asks_for_the_key_it_needs(locked):
    routes = [(m, path) for path, methods in locked.get("/openapi.json")["paths"].items() for m in methods]
    assert len(routes) >= 18
    with httpx.Client(base_url=locked.url) as http:
        for method, path in routes:
            readable = path in FOR_READERS | OPEN or (method == "get" and path in ("/v1/items", "/v1/feeds"))
            for headers, refusal in (
                ({}, None if path in OPEN else 401),
                ({"Authorization": "Bearer write-secre"}, None if path in OPEN else 401),
                ({"Authorization": "Bearer read-secret"}, None if readable else 403),
                ({"X-API-Key": "read-secret"}, None if readable else 403),
                ({"Authorization": "bearer write-secret"}, None),
            ):
                response = http.request(method, path, headers=headers)
                assert response.status_code in ((refusal,) if refusal else (200, 400, 422)), (path, headers)
                assert "-secre" not in response.text


def test_a_listed_origin_may_call_with_a_key_and_no_other(locked):
    page = {"Origin": SHOP, "Sec-Fetch-Site": "cross-site"}
    asking = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "authorization"}
    for response in (
        httpx.options(f"{locked.url}/v1/trending", headers=page | asking),
        locked.http.get("/v1/trending", headers=page | {"Host": "rec.example"}),
    ):
        assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, SHOP)
    assert httpx.get(f"{locked.url}/v1/trending", headers=page).status_code == 401
    assert locked.http.get("/v1/trending", headers={"Origin": "https://other.example"}).status_code == 403


@pytest.mark.parametrize(
    "fields",
    [
        {"http": {"host": "0.0.0.0"}},
        {"http": {"host": "::"}},
        {"http": {"host": ""}},
        {"read_key": "read"},
        {"read_key": "same", "api_key": "same"},
        {"api_key": ""},
        {"api_key": "clé"},
    ],
)
def test_unsafe_settings_are_refused(fields):
    with pytest.raises(StreamRecError, match="key"):
        check_exposure(Settings(**fields))


def test_safe_settings_are_not():
    for fields in ({}, {"http": {"host": "::1"}}, {"http": {"host": "0.0.0.0"}, "api_key": "secret"}):
        assert check_exposure(Settings(**fields)) is None
