"""`stream-rec demo`, and the dashboard in a real browser."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest
from playwright.sync_api import expect

from stream_rec.local.demo.crowd import Crowd
from stream_rec.local.processes import stop
from stream_rec.store import Store
from tests.support.api import serving
from tests.support.inline import taste_groups
from tests.support.polling import eventually
from tests.support.roles import gone
from tests.support.up import STREAM_REC

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b> &amp;'
expect.set_options(timeout=60_000)


def lists_in(output):
    """The lists of the tour, each with the heading above it."""
    blocks = [block.splitlines() for block in output.split("\n\n") if re.search(r"^ . 1\. ", block, re.M)]
    return [(heading, [line[6:].split("  ")[0] for line in lines]) for heading, *lines in blocks]


@pytest.fixture(scope="class")
def demo(process_group, tmp_path_factory):
    """The output of a running demo up to its address, and that address."""
    log = tmp_path_factory.mktemp("demo") / "output"
    with log.open("wb") as output:
        process = process_group.spawn([*STREAM_REC, "demo", "--port", "0"], stdout=output, stderr=output)
    try:
        eventually(lambda: "Ctrl-C" in log.read_text() or process.poll() is not None, 280)
        text = log.read_text()
        assert process.poll() is None, text
        yield text, re.search(r"Dashboard: (\S+)", text)[1]
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        eventually(lambda: gone(children))
        assert not Path(re.search(r"--data-dir (\S+)", text)[1]).exists()
    finally:
        stop([process])


@contextmanager
def opened(browser, url, width):
    """A page that must throw nothing, break no rule of its policy, fit its width and call no other host."""
    page, faults, requests = browser.new_page(viewport={"width": width, "height": 900}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Failed to load resource" in line.text or faults.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    assert "default-src 'none'" in page.goto(url).headers["content-security-policy"]
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert faults == [] and all(request.startswith(url) for request in requests)
    page.close()


class TestOneRunningDemo:
    def test_the_demo_shows_a_list_reacting_to_a_click_a_watch_and_a_skip(self, demo):
        output, _ = demo
        assert output.startswith("Simulated audience")
        (_, before), *steps = lists_in(output)
        for verb, (heading, after) in zip(("clicks", "watches all of", "skips"), steps, strict=True):
            acted_on = re.match(rf"guest {verb} (.+)\. \d+ ms later", heading)[1]
            assert len(after) == 5 and after != before and acted_on not in after
            before = after
        genre = re.search(r"\(\w+\)", steps[0][0])[0]
        assert sum(title.endswith(genre) for title in steps[0][1]) >= 3

    def test_pressing_watch_changes_the_list_and_every_panel_fills(self, demo, browser):
        with opened(browser, demo[1], 1300) as page:
            titles = page.locator("#list .title")
            expect(titles).to_have_count(8)
            watched = titles.first.inner_text()
            page.get_by_role("button", name=f"Watch {watched}", exact=True).click()
            expect(page.locator("#history li").first).to_contain_text(watched)
            expect(page.locator("#history li").first).to_contain_text("watch 100%")
            assert len(titles.all()) == 8 and watched not in titles.all_inner_texts()

            expect(page.locator("#label")).to_contain_text("Simulated")
            expect(page.locator(".plot:not(.blank) canvas")).to_have_count(6)
            expect(page.locator("#experiment .pill.good")).to_contain_text("significant")
            expect(page.locator("#blend .share").first).to_be_visible()
            expect(page.locator("#trending .title")).to_have_count(6)
            expect(page.locator("#health")).to_have_text("No alerts")

    def test_markup_in_titles_tags_and_ids_shows_as_text(self, demo, browser, request):
        user, catalogue = f"{MARKUP}#&", Crowd().catalogue()
        items = [video | {"title": MARKUP, "tags": ["<i>tag</i>"]} for video in catalogue]
        like = {"user_id": user, "item_id": catalogue[0]["item_id"], "event": "like"}

        def post(path, body):
            httpx.post(
                f"{demo[1].rstrip('/')}{path}?wait=true", json=body, trust_env=False, timeout=60
            ).raise_for_status()

        request.addfinalizer(lambda: post("/v1/items", catalogue))  # the other tests tell videos by title
        post("/v1/items", items)
        post("/v1/events", like)
        with opened(browser, demo[1], 375) as page:
            expect(page.locator("#list .title")).to_have_count(8)
            page.get_by_label("User id").fill(user)
            page.get_by_role("button", name="Show").click()
            expect(page.locator("#history .title")).to_have_text([MARKUP])
            expect(page.locator("#list .title")).to_have_text([MARKUP] * 8)
            expect(page.locator("#trending .title")).to_have_text([MARKUP] * 6)
            assert "<i>tag</i>" in page.locator("#list .tag").all_inner_texts()
            assert page.locator("main img, main b, .tag i").count() == 0 and page.title() == "stream-rec"


def test_an_empty_system_behind_a_key_asks_for_it_and_then_says_what_is_missing(make_settings, browser):
    with serving(make_settings(api_key="the-writing-key", read_key="the-reading-key"), roles=()) as api:
        url = f"{api.url}/"
        assert httpx.get(f"{url}v1/metrics", trust_env=False).status_code == 401
        with opened(browser, url, 375) as page:
            for key in ("wrong ✓", "the-reading-key"):
                expect(page.locator("main")).to_be_hidden()
                page.get_by_label("API key").fill(key)
                page.get_by_role("button", name="Open").click()
                expect(page.locator("#key-note")).to_contain_text("refused")
            expect(page.locator("#alerts")).to_contain_text("No monitor is reporting")
            expect(page.locator(".plot.blank")).to_have_count(6)
            expect(page.locator("#list")).to_contain_text("No items yet")
            page.get_by_role("button", name="Show").click()
            expect(page.locator("#history")).to_contain_text("only read")


def test_a_replay_ends_by_itself_and_leaves_the_configured_servers_alone(settings, tmp_path):
    log = tmp_path / "log.csv"
    rows = [f"{one['user_id']},{one['item_id']},{one['timestamp']}" for one in taste_groups()]
    log.write_text("\n".join(["user,item,time", *rows]))
    own = {
        "REDIS": settings.redis,
        "KAFKA": settings.kafka,
        "NAMESPACE": settings.namespace,
        "API_KEY": "k" * 20,
    }
    done = subprocess.run(
        [*STREAM_REC, "demo", log, "--event", "click", "--seconds", "3", "--port", "0"],
        env=os.environ | {f"STREAM_REC_{name}": value for name, value in own.items()},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("Replay of log.csv")
    heading, items = lists_in(done.stdout)[1]
    assert {item[0] for item in items} == {heading.removeprefix("guest clicks ")[0]}
    assert not Store(settings).counters()
