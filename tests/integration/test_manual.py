"""The README, the tutorial, the HTTP reference and the recipes for running it, followed as printed."""

import json
import re
import shutil
from contextlib import closing

import httpx
import pytest
import redis

from stream_rec.local.valkey import Valkey
from stream_rec.settings import Settings
from tests.support.printed import Command, Page, steps_of
from tests.support.samples import load_sample


@pytest.fixture
def follow(tmp_path, process_group):
    return lambda page, **options: Page(f"docs/{page}.md", tmp_path, process_group, **options)


def test_the_readme(tmp_path, process_group):
    with Page("README.md", tmp_path, process_group, skipped=("pip install", "make ")) as page:
        page.run()


def test_the_tutorial(follow):
    with follow("tutorial", stderr=True, lagging=["python app.py"]) as page:
        page.run()


def test_the_first_evaluation(follow):
    follow("evaluate").run(until="Options")


def test_connecting_a_bus(follow):
    with follow("recipes/existing-bus", lagging=["status --json", "dead-letters --json"]) as page:
        page.run(until="Before production")
        again = page.shell("stream-rec import examples/bus/activity.jsonl --source shop.activity --json")
        assert [json.loads(again)[outcome] for outcome in ("applied", "duplicate", "rejected")] == [0, 6, 0]
        page.run()


def test_undoing_bad_data(follow):
    with follow("recipes/bad-data", lagging=["trending"]) as page:
        page.run()


def test_upgrading_opens_what_the_first_release_stored(follow, tmp_path, process_group):
    (tmp_path / "settings.toml").write_text("[signals.weights]\nshare = 0.9\n")
    server = Valkey(tmp_path / "redis", process_group, ["--repl-diskless-sync-delay", "0"])
    # The sample's users have been idle since it was made, and must not expire however long ago that is.
    settings = Settings(redis=server.url, privacy={"idle_days": 36500})
    try:
        load_sample(settings, 1)
        with follow("recipes/upgrade", settings=settings, lagging=["doctor"]) as page:
            page.run()
    finally:
        server.stop()

    (restored := tmp_path / "restored").mkdir()
    shutil.copy(tmp_path / "backup.rdb", restored / "appendonly.aof")
    server = Valkey(restored, process_group)
    try:
        with closing(redis.Redis.from_url(server.url)) as backup:
            assert json.loads(backup.get("rec:format"))["version"] == 1
    finally:
        server.stop()


def routes_shown(markdown):
    """The method and the path of each request whose answer the page prints."""
    for step in steps_of(markdown):
        if isinstance(step, Command) and step.answer and (url := re.search(r":8720([\w/.-]+)", step.text)):
            named = re.search(r" -X (\w+)", step.text)
            has_body = " -d " in step.text and " -G " not in step.text
            yield named[1] if named else "POST" if has_body else "GET", url[1]


def test_the_http_reference_shows_every_route_with_its_real_answer(follow):
    varying = {"score", "shares", "weights", "list_id", "next_cursor", "cached", "records_per_second"}
    varying |= {"at", "updated_at", "first_seen", "timestamp", "partition", "offset", "value"}
    with follow("http", varying=varying, lagging=["/v1/metrics", "/v1/sources", "/v1/dead-letters"]) as page:
        page.run()
        paths = httpx.get(f"{page.up.url}/openapi.json", timeout=60).json()["paths"]
    routes = {(method.upper(), path) for path, methods in paths.items() for method in methods}
    text = page.path.read_text()
    assert set(routes_shown(text)) == routes | {("GET", "/openapi.json")}
    headed = re.findall(r"^### `(\w+) (\S+)`$", text, re.MULTILINE)
    assert sorted(headed) == sorted(routes | {("GET", "/openapi.json")})
    for path, methods in paths.items():
        for parameter in (one for method in methods.values() for one in method.get("parameters", ())):
            assert f"`{parameter['name']}" in text, f"{path} takes {parameter['name']}"
