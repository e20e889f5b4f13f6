"""`stream-rec demo`, and its console in a real browser."""

import os
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from stream_rec.local.demo.feeds import FEEDS
from stream_rec.local.processes import stop
from stream_rec.store import Store
from tests.support.console import opened
from tests.support.inline import taste_groups
from tests.support.polling import eventually
from tests.support.roles import gone
from tests.support.up import STREAM_REC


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
        yield text, re.search(r"Console: (\S+)", text)[1]
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        eventually(lambda: gone(children))
        assert not Path(re.search(r"--data-dir (\S+)", text)[1]).exists()
    finally:
        stop([process])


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

    def test_every_view_of_the_console_fills(self, demo, browser):
        with opened(browser, demo[1], 1300) as console:
            page = console.go("").page
            patiently = {"timeout": 120_000}
            expect(page.locator(".label")).to_contain_text("Simulated")
            expect(page.locator(".plot:not(.blank) canvas")).to_have_count(6, **patiently)
            expect(page.locator("td .pill.good")).to_contain_text("significant", **patiently)
            expect(page.locator(".shares .track").first).to_be_visible()
            expect(console.titles("Trending")).to_have_count(6)
            expect(page.locator(".health")).to_have_text("No alerts", **patiently)

            console.go("feeds")
            expect(console.titles("Feeds")).to_have_count(len(FEEDS))
            expect(page.get_by_role("row").filter(has_text="home")).to_contain_text("%")
            console.go("feeds?name=home")
            expect(console.titles("With these rules")).to_have_count(10)
            console.go("users?id=viewer-1")
            expect(console.card("Attributes")).to_contain_text("country")
            console.titles("List").first.click()
            expect(console.card("Attributes")).to_contain_text("creator")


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
