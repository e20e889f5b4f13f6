"""The HTTP API, with the workers behind it in threads of the test process."""

from contextlib import ExitStack, closing, contextmanager, suppress

import httpx

from stream_rec.local.valkey import free_port
from stream_rec.store import Store
from tests.support.polling import eventually
from tests.support.roles import in_thread
from tests.support.world import START, taste_events

AWKWARD = ["a b", " x ", "/+&=:{}*?#%25", "[bold]é🎬", "9223372036854775807", "007", "a|b", "q\n\"'\\"]


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


class Api:
    """`http` is a client that carries the api_key, if there is one. The other methods insist on a 200."""

    def __init__(self, settings, cleanup):
        self.settings = settings
        self.url = f"http://127.0.0.1:{settings.http.port}"
        key = settings.api_key
        headers = {"Authorization": f"Bearer {key.get_secret_value()}"} if key else {}
        self.http = cleanup.enter_context(httpx.Client(base_url=self.url, headers=headers, timeout=200))
        self.store = cleanup.enter_context(closing(Store(settings)))
        self.time = START

    def call(self, method, path, body=None, **parameters):
        given = {name: value for name, value in parameters.items() if value is not None}
        response = self.http.request(method, path, params=given, json=body)
        assert response.status_code == 200, response.text
        return response.json()

    def get(self, path, **parameters):
        return self.call("GET", path, **parameters)

    def recommend(self, user_id=None, **parameters):
        return self.get("/v1/recommendations", user_id=user_id, **parameters)

    def send(self, events, step=0):
        """Apply (user, item[, event]) tuples, which by default are clicks, `step` seconds apart."""
        objects = []
        for user, item, *event in events:
            self.time += step or 0.001
            objects.append(
                {"user_id": user, "item_id": item, "event": (*event, "click")[0], "timestamp": self.time}
            )
        assert self.call("POST", "/v1/events", objects, wait=True) == {
            "accepted": len(objects),
            "rejected": [],
        }

    def describe(self, *items):
        assert self.call("POST", "/v1/items", items, wait=True) == {"accepted": len(items), "rejected": []}

    def plant(self):
        """Users a0 to a59 like items a0 to a29, and likewise b. Items are tagged `a` or `b`, and `even`."""
        self.describe(
            *(
                {"item_id": f"{g}{n}", "title": f"Film {g}{n}", "tags": [g] + ["even"] * (n % 2 == 0)}
                for g in "ab"
                for n in range(30)
            )
        )
        self.send(taste_events())
        return self

    def ready(self):
        with suppress(httpx.TransportError):
            return self.http.get("/readyz").status_code == 200


@contextmanager
def serving(settings, roles=("ingest", "rank")):
    """A ready server on a free port, with these other roles."""
    settings = settings.model_copy(update={"http": settings.http.model_copy(update={"port": free_port()})})
    with ExitStack() as cleanup:
        running = [cleanup.enter_context(in_thread(role, settings)) for role in (*roles, "serve")]
        api = Api(settings, cleanup)
        eventually(lambda: api.ready() or any(role.done() for role in running), 240)
        assert not any(role.done() for role in running)
        yield api
