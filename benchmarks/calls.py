"""The CPU time of every HTTP route and every command, one call at a time."""

import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle
from typing import Any

import httpx
import polars as pl

from benchmarks.attributes import COUNTRIES, FEEDS, describe, entry_of
from benchmarks.rig import Figures, Rig, command, cpu_seconds
from benchmarks.scene import Scene
from benchmarks.up import Running, up
from stream_rec.roles.train.fitting import Fit, refit
from stream_rec.roles.train.leasing import holding, training_lease
from stream_rec.settings import Settings

RUN_SECONDS, MOST_CALLS = 0.1, 50  # a run of a quick call repeats it
IDLE_SECONDS = 4
SLOW_SECONDS = 5  # a command that takes longer is run once
LONG_AGO = 1_000_000  # an event at this time leaves the stream's clock alone
ROWS = {"because": {"source": "because"}, "resume": {"source": "continue"}, "new": {"source": "newest"}}

# Makes a request, and sends whatever must come before it. That is not timed.
Maker = Callable[[], httpx.Request]


def calls(scene: Scene) -> Iterator[Figures]:
    """On the state with attributes for every user and item. Those that change it come last."""
    users, items = (list(dict.fromkeys(ids)) for ids in (scene.log.batch.users, scene.log.batch.items))
    with scene.folder(with_state=True) as folder:
        with Rig(folder) as rig:
            describe(rig.store, users, items)
            _keep_another_model(rig)
        with (
            up(folder, feeds=FEEDS | ROWS, lists={"refresh_cores": 0}) as running,
            httpx.Client(base_url=running.url, timeout=900, trust_env=False) as http,
        ):
            running.wait_until_idle()
            requests = _Requests(http, running.with_lists(scene.users), _middle_hour(scene))
            timer = _Timer(running, http, scene.runs)
            yield from timer.time(requests.reads())
            yield from _time_commands(scene, running, requests, items)
            running.wait_until_idle()
            yield from timer.time(requests.writes())
    if timer.untimed:
        raise RuntimeError(f"No call is timed for {sorted(timer.untimed)}")


def _keep_another_model(rig: Rig) -> None:
    """A quick one, as version 2, so that a rollback to version 1 has a whole model to load."""
    settings, lease = Settings(limits={"max_training_events": 5000}), training_lease(rig.store)
    lease.acquire()
    holding(lease, partial(refit, settings, rig.store, lease, Fit.VECTORS, despite_freeze=True), lambda: True)
    command(rig.settings, "model", "rollback", 1)


def _middle_hour(scene: Scene) -> dict[str, int]:
    middle = int(scene.log.batch.times[len(scene.log.batch) // 2])
    return {"since": middle, "until": middle + 3600}


class _Timer:
    """Counts the CPU time of the server, Redis and ingest, less what they use when idle."""

    def __init__(self, running: Running, http: httpx.Client, runs: range) -> None:
        self._processes, self._http, self._runs = running.processes("serve", "redis", "ingest"), http, runs
        paths = http.get("/openapi.json").json()["paths"]
        self.untimed = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
        cpu, seconds = self._spent(partial(time.sleep, IDLE_SECONDS))
        self._idle_share = cpu / seconds

    def time(self, makers: dict[str, Maker]) -> Iterator[Figures]:
        """The first call of each kind loads what it needs, and is left out."""
        for name, make in makers.items():
            first = make()
            route = f"{first.method} {first.url.path}"
            label = f"call:`{route}`" + ("" if name.startswith("/") else f", {name}")
            self.untimed.discard(route)
            seconds = self._each([first])[1]
            for _ in self._runs:
                times = max(min(int(RUN_SECONDS / seconds), MOST_CALLS), 1)
                cpu, seconds = self._each([make() for _ in range(times)])
                yield {label: 1000 * max(cpu - seconds * self._idle_share, 0)}

    def _each(self, requests: list[httpx.Request]) -> tuple[float, float]:
        cpu, seconds = self._spent(lambda: [_send(self._http, request) for request in requests])
        return cpu / len(requests), seconds / len(requests)

    def _spent(self, work: Callable[[], object]) -> tuple[float, float]:
        """CPU-seconds and seconds."""
        before, began = cpu_seconds(self._processes), time.perf_counter()
        work()
        return cpu_seconds(self._processes) - before, time.perf_counter() - began


def _send(http: httpx.Client, request: httpx.Request) -> httpx.Response:
    if not (answer := http.send(request)).is_success:
        raise RuntimeError(f"{request.url} answered {answer.text}")
    return answer


class _Requests:
    """Each is named after its case, or after its path if that says it all."""

    def __init__(self, http: httpx.Client, users: list[str], hour: dict[str, int]) -> None:
        self._http, self._users, self._serial, self.hour = http, users, count(), hour
        self.items = [one["item_id"] for one in self._send(self._get("/v1/trending", k=1000))["items"]]

    def user(self) -> str:
        return random.choice(self._users)

    def item(self) -> str:
        return random.choice(self.items)

    def newcomer(self, events: int = 5) -> str:
        """A new user with that many events."""
        clicks = self._clicks(events)
        self._send(self._post("/v1/events", clicks, wait=True))
        return clicks[0]["user_id"]

    def reads(self) -> dict[str, Maker]:
        get, post, user, item, items = self._get, self._post, self.user, self.item, self.items

        def recommend(**parameters: Any) -> httpx.Request:
            return get("/v1/recommendations", user_id=user(), **parameters)

        def why(place: int) -> httpx.Request:
            listed = self._send(get("/v1/recommendations", user_id=(asked := user()), k=1000))["items"]
            return get("/v1/why", user_id=asked, item_id=listed[:place][-1]["item_id"])

        cursor = self._send(recommend(k=10))["next_cursor"]
        rows = [{"feed": name} for name in ("mail", *ROWS)] + [{}]
        plain = [
            "users/recent",
            "feeds",
            "model",
            "status",
            "metrics",
            "experiment",
            "sources",
            "dead-letters",
            "access",
        ]
        return {
            "top 10": recommend,
            "top 1,000": partial(recommend, k=1000),
            "page 2": partial(recommend, cursor=cursor),
            "excluding 1,000": partial(recommend, exclude=items),
            "with 5 items of `context`": lambda: recommend(context=random.sample(items, 5)),
            "with a `tag`": partial(recommend, tag="shelf0"),
            "with a `filter`": partial(recommend, filter="price < 5"),
            "with `diversity`": partial(recommend, diversity=0.5),
            "a feed with rules": partial(recommend, feed="mail"),
            "explaining 10": partial(recommend, explain=True),
            "explaining 1,000": partial(recommend, explain=True, k=1000),
            "/similar-items": lambda: get("/v1/similar-items", item_id=item()),
            "/trending": partial(get, "/v1/trending"),
            "of 10": lambda: post("/v1/rerank", {"user_id": user(), "items": items[:10]}),
            "of 1,000": lambda: post("/v1/rerank", {"user_id": user(), "items": items}),
            "five rows": lambda: post("/v1/page", {"user_id": user(), "rows": rows}),
            "for the 5th item": partial(why, 5),
            "for the 500th item": partial(why, 500),
            "/preview": lambda: post("/v1/feeds/preview", {"feed": FEEDS["mail"], "user_id": user()}),
            "/items": lambda: get("/v1/items", item_id=item()),
            "with no match": lambda: get("/v1/items/search", q=f"nothing{next(self._serial)}"),
            "/trend": lambda: get("/v1/items/trend", item_id=item()),
            "the best 1,000": lambda: get("/v1/audience", item_id=item(), k=1000),
            "under a filter that nobody passes": lambda: get("/v1/audience", item_id=item(), feed="nobody"),
            "/history": lambda: get("/v1/users/history", user_id=user()),
            "/users": lambda: get("/v1/users", user_id=user()),
            **{f"/v1/{path}": partial(get, f"/v1/{path}") for path in plain},
            **{path: partial(get, path) for path in ("/metrics", "/healthz", "/readyz", "/")},
            "a dry run for one hour": partial(
                self._request, "DELETE", "/v1/events", dry_run=True, **self.hour
            ),
            "once fitted": lambda: get("/v1/similar-users", user_id=user()),
        }

    def writes(self) -> dict[str, Maker]:
        post, request, newcomer = self._post, self._request, self.newcomer

        def entries(size: int) -> list[dict[str, Any]]:
            return [entry_of(f"benchmark-{n}", next(self._serial), 1) for n in range(size)]

        def delete_item() -> httpx.Request:
            self._send(post("/v1/items", entry := entry_of(f"gone-{next(self._serial)}", 0, 1), wait=True))
            return request("DELETE", "/v1/items", item_id=entry["item_id"])

        def put_feed() -> httpx.Request:
            return request("PUT", "/v1/feeds", FEEDS["mail"], name=f"feed{next(self._serial)}")

        def delete_feed() -> httpx.Request:
            self._send(put := put_feed())
            return request("DELETE", "/v1/feeds", name=put.url.params["name"])

        def roll_back() -> httpx.Request:
            self._send(post("/v1/model/rollback", version=2))
            return post("/v1/model/rollback", version=1)

        def thaw() -> httpx.Request:
            self._send(post("/v1/model/freeze"))
            return post("/v1/model/thaw")

        countries = cycle(COUNTRIES)
        return {
            "1 event": lambda: post("/v1/events", self._clicks(1), wait=True),
            "1 item": lambda: post("/v1/items", entries(1), wait=True),
            "/put-user": lambda: request(
                "PUT", "/v1/users", {"attributes": {"country": next(countries)}}, user_id=self.user()
            ),
            "/merge": lambda: post("/v1/users/merge", user_id=self.user(), anonymous_id=newcomer()),
            "of one user": lambda: request("DELETE", "/v1/events", user_id=newcomer(), event="click"),
            "/erase": lambda: request("DELETE", "/v1/users", user_id=newcomer()),
            "/delete-item": delete_item,
            "/put-feed": put_feed,
            "/delete-feed": delete_feed,
            "/freeze": partial(post, "/v1/model/freeze"),
            # These leave work for the other roles, some of which falls on Redis.
            "10,000 of one user": lambda: post("/v1/events", self._clicks(10_000), wait=True),
            "10,000 items": lambda: post("/v1/items", entries(10_000), wait=True),
            "/rollback": roll_back,
            "/thaw": thaw,
        }

    def _clicks(self, size: int) -> list[dict[str, Any]]:
        user, items = f"benchmark-{next(self._serial)}", cycle(self.items)
        return [
            {"user_id": user, "item_id": next(items), "event": "click", "timestamp": LONG_AGO + 60 * n}
            for n in range(size)
        ]

    def _request(self, method: str, path: str, body: Any = None, **parameters: Any) -> httpx.Request:
        return self._http.build_request(method, path, params=parameters, json=body)

    def _get(self, path: str, **parameters: Any) -> httpx.Request:
        return self._request("GET", path, **parameters)

    def _post(self, path: str, body: Any = None, **parameters: Any) -> httpx.Request:
        return self._request("POST", path, body, **parameters)

    def _send(self, request: httpx.Request) -> Any:
        return _send(self._http, request).json()


def _time_commands(
    scene: Scene, running: Running, requests: _Requests, items: list[str]
) -> Iterator[Figures]:
    """The command's own CPU time and memory. `import` and `train` have figures of their own."""
    folder = running.settings.data_dir
    run = partial(command, Settings(data_dir=folder))
    catalogue, settings = folder / "items.parquet", folder / "settings.toml"
    entries = pl.DataFrame([entry_of(item, number, len(items)) for number, item in enumerate(items)])
    entries.unnest("attributes").write_parquet(catalogue)
    settings.write_text(run("config", "show", "--changed").output)
    hour = [part for name, at in requests.hour.items() for part in (f"--{name}", at)]
    arguments: dict[str, Callable[[], list[object]]] = {
        "recommend USER": lambda: ["recommend", "--", requests.user()],
        "status": list,
        "doctor": list,
        "inspect rec.events": list,
        "inspect LOG": lambda: ["inspect", scene.path],
        "config show": list,
        "config apply FILE": lambda: ["config", "apply", settings],
        "model list": list,
        "model freeze": list,
        "model rollback 1": list,
        "retract --user-id USER": lambda: ["retract", "--user-id", requests.newcomer()],
        "retract --dry-run, for one hour": lambda: ["retract", "--dry-run", *hour],
        "export-lists FILE": lambda: ["export-lists", folder / "lists.csv"],
        "items FILE, for every item": lambda: ["items", catalogue],
    }
    requests.newcomer()  # so that the topic has records to inspect
    for name, make in arguments.items():
        line, _, case = name.partition(", ")
        label = f"`{line}`" + (case and f", {case}")
        for _ in scene.runs:
            spent = run(*make() or name.split())
            yield {f"command:{label}": spent.cpu_seconds, f"memory:{label}": spent.megabytes}
            if spent.seconds > SLOW_SECONDS:
                break
