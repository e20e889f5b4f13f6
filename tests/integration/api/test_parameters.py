"""Queries that a route would misread are refused, and the fast path reads a query as FastAPI does."""

import random
from http.client import HTTPConnection

import msgspec
import pytest

from stream_rec.roles.serve.http.list_routes import LIST_ROUTES
from stream_rec.roles.serve.http.shortcut import Shortcut
from stream_rec.roles.serve.shared_engine import SharedEngine
from stream_rec.store import Unavailable
from tests.support.api import serving

KEY = "secret"


@pytest.fixture(scope="module")
def api(make_settings):
    """With no rank worker and no trainer, only a request changes what the next one gets."""
    with serving(make_settings(api_key=KEY), roles=["ingest"]) as api:
        yield api.plant()


def test_every_route_refuses_an_unknown_parameter_but_takes_a_cache_buster(api):
    routes = [(m, path) for path, methods in api.get("/openapi.json")["paths"].items() for m in methods]
    routes += [("get", path) for path in ("/", "/assets/app.js", "/openapi.json")]
    assert len(routes) >= 21
    for method, path in routes:
        refused = api.http.request(method, f"{path}?colour=red")
        assert (refused.status_code, refused.json()["field"]) == (422, "colour"), (method, path)
        plain, busted = (api.http.request(method, path + query) for query in ("", "?_=1&_=2"))
        assert plain.status_code == busted.status_code, (method, path)
        assert busted.is_success or busted.json() == plain.json()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("recommendations?user_id=a1&exclude_tag=b", "`exclude_tag`. Did you mean `exclude`?"),
        ("recommendations?userId=a1", "`userId`. Did you mean `user_id`?"),
        ("trending?tag[]=a", "`tag[]`. Did you mean `tag`?"),
        ("similar-items?item_id=a1&diversity=1", "`diversity`. This route takes `user_id`, `k`, "),
        ("status?full", "`full`. This route takes none."),
        pytest.param(f"trending?{'x' * 60_000}=1", f"`{'x' * 64}`. This route", id="a long name"),
    ],
)
def test_the_refusal_names_the_parameter_and_the_nearest_known_one(api, target, message):
    response = api.http.get(f"/v1/{target}")
    assert response.status_code == 422
    assert response.json()["error"].startswith(f"Unknown parameter {message}")


def test_a_missing_key_is_named_before_an_unknown_parameter(api):
    assert api.http.get("/v1/trending?colour=red", headers={"Authorization": ""}).status_code == 401


def test_a_write_with_a_doubtful_query_changes_nothing(api):
    before = [api.get("/v1/users", user_id=user) for user in ("a1", "a2")]
    for method, target, field in (
        ("DELETE", "users?user_id=a1&item_id=a3", "item_id"),
        ("DELETE", "users?user_id=a1&user_id=a2", "user_id"),
        ("POST", "users/merge?user_id=a1&anonymous_id=b1&anonymous_id=a2", "anonymous_id"),
    ):
        response = api.http.request(method, f"/v1/{target}")
        assert (response.status_code, response.json()["field"]) == (422, field)
    assert [api.get("/v1/users", user_id=user) for user in ("a1", "a2")] == before


def test_a_repeat_that_leaves_no_doubt_is_taken(api):
    assert api.call("DELETE", "/v1/users", user_id=["nobody", "nobody"]) == {"erased": True}
    assert api.call("DELETE", "/v1/items", item_id=["gone-1", "gone-2"])["accepted"] == 2
    assert len(api.get("/v1/trending", k=[1, 3])["items"]) == 3


GOOD = ["user_id=a1", "user_id=b2", "user_id=%C3%A9+x", "user_id=%FF", "user_id=100%", "user%5Fid=a3"]
GOOD += [
    "k=3",
    "k=%2B4",
    "k=5.0",
    "tag=even",
    "tag=a",
    "tag_mode=all",
    "exclude=a1",
    "exclude=a=b;c",
    "cursor=",
]
GOOD += ["explain=true", "explain=0", "details=on", "_=1", "_", ""]
DOUBTFUL = ["context=a1", "context=b1&context=b2", "item_id=a1", "model=content", "model=item-knn"]
DOUBTFUL += [
    "diversity=0.5",
    "diversity=",
    "diversity=nan",
    "model=",
    "model=best",
    "k=0",
    "k=",
    "k=x",
    "K=3",
]
DOUBTFUL += [
    "tag=",
    "tag",
    "user_id=",
    "explain",
    "cursor=x",
    "colour=red",
    "=1",
    "+",
    "user_id=" + "é" * 200,
]


def ask(api, target, key=KEY):
    """The status, headers and body, less what is drawn or timed anew. httpx would tidy the query."""
    connection = HTTPConnection(api.url.removeprefix("http://"), timeout=200)
    connection.request("GET", target.replace("é", "%C3%A9"), headers={"X-API-Key": key})
    response = connection.getresponse()
    body = msgspec.json.decode(response.read())
    connection.close()
    if "list_id" in body:
        body["list_id"] = len(body["list_id"])
    return response.status, {name: value for name, value in response.getheaders() if name != "date"}, body


def test_the_fast_path_and_fastapi_answer_alike(api, monkeypatch):
    parse, taken = Shortcut._list_request, set()

    def status_of_both(target, key=KEY):
        found = []
        monkeypatch.setattr(Shortcut, "_list_request", lambda *given: found.append(parse(*given)) or found[0])
        fast = ask(api, target, key)
        monkeypatch.setattr(Shortcut, "_list_request", lambda *_: None)
        assert fast == ask(api, target, key), target
        taken.add((fast[0], found[0] is not None))
        return fast[0]

    rng = random.Random(0)
    for path in LIST_ROUTES:
        base = ["item_id=a1"] if "similar" in path else []
        queries = [[*base, "user_id=a4", pair] for pair in GOOD + DOUBTFUL] + [[]]
        queries += [base + rng.choices(GOOD * 4 + DOUBTFUL, k=4) for _ in range(30)]
        for pairs in queries:
            status_of_both(f"{path}?{'&'.join(pairs)}")
    assert status_of_both("/v1/trending", key="wrong") == 401

    def away(_):
        raise Unavailable("Redis is away.")

    monkeypatch.setattr(SharedEngine, "require", away)
    assert status_of_both("/v1/trending") == 503
    # (status, whether the fast path gave it): it takes every good request, and gives two errors itself.
    assert taken == {(200, True), (422, True), (503, True), (422, False), (401, False)}
