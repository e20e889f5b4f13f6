import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from stream_rec.cli.evaluate import evaluate
from stream_rec.engine.feeds.orders.takings import Takings, kinds_named
from stream_rec.errors import StreamRecError
from stream_rec.evaluation import baselines, visit_splits
from stream_rec.evaluation.feeds import checked_feed, evaluate_feed
from stream_rec.evaluation.history import History
from stream_rec.evaluation.plan import Plan
from stream_rec.schema.events import EventParser
from stream_rec.settings import Settings
from stream_rec.sources.files import read_events

SETTINGS = Settings(feeds={name: {"source": name} for name in ("together", "again", "continue")})
FEEDS = """
[training]
factors = 4

[feeds]
cart = { source = "together" }
cheap = { source = "together", filter = "price <= :most" }
local = { source = "together", filter = "user.country = country" }
again = { source = "again" }
continue = { source = "continue" }
similar = { source = "similar" }
because = { source = "because" }
newest = { source = "newest" }
bought = { source = "trending", goal_events = ["purchase"] }
home = { cap = [{ by = "country", at_most = 1 }] }
"""


def visits(text):
    """`a:12 b:3?4` is: a buys items 1 and 2, and an hour later b views 3 and buys 4."""
    events = []
    for hour, (user, items) in enumerate(word.split(":") for word in text.split()):
        for at, item in enumerate(items):
            if item != "?":
                event = "view" if items[at + 1 : at + 2] == "?" else "purchase"
                events.append({"user_id": user, "item_id": item, "event": event})
                events[-1]["timestamp"] = 1e9 + 3600 * hour + at
    history = History.of(EventParser(SETTINGS).parse_objects(events)[0], SETTINGS)
    return history, Takings.of(history.profiles, history.table, kinds_named(["purchase"]))


def spelt(history, keys):
    return "".join(history.names[key] for key in keys.tolist() if key)


def answers(history, split):
    keys = history.profiles.records["item"][split.answers]
    return [spelt(history, keys[split.answered == question]) for question in range(len(split))]


def test_an_order_is_asked_about_before_its_views_and_split_into_given_and_targets():
    history, takings = visits("a:12 b:3 a:5?6?567 b:8 c:12")
    split, carts = visit_splits.rest_of_order(history, takings, Plan(test_share=0.75, cart=1))
    assert split.places.tolist() == [3, 9]
    assert list(map(len, carts)) == [1, 1]
    wholes = zip(carts, answers(history, split), strict=True)
    assert [sorted(spelt(history, cart) + rest) for cart, rest in wholes] == [list("567"), list("12")]
    assert (split.ends == history.profiles.starts[split.users]).all()


def test_pair_counts_are_of_the_whole_orders_before_the_question():
    history, takings = visits("d:9 e:9 f:9 g:9 a:12 b:132 c:13 a:13 b:24 z:15 y:15")
    split, _ = visit_splits.rest_of_order(history, takings, Plan(test_share=0.2))
    key = {name: key for key, name in history.names.items()}
    carts = [np.array([key["1"]], np.uint64), np.array([key["1"], key["3"]], np.uint64)]
    lists = baselines.pair_counts(history, takings, split, carts, 5)
    assert [spelt(history, row) for row in lists] == ["3294", "2594"]


def test_a_repeat_is_an_item_bought_in_an_earlier_visit():
    history, takings = visits("a:12 a:13 a:4? b:1 a:3554 b:2")
    split = visit_splits.next_repeat(history, takings, Plan(test_share=0.9))
    assert answers(history, split) == ["1", "3"]
    for by_count, expected in ((True, ["21", "132"]), (False, ["21", "312"])):
        assert [spelt(history, row) for row in baselines.own_items(takings, split, 5, by_count)] == expected


@pytest.mark.parametrize("source", ["together", "again"])
def test_on_random_orders_a_feed_does_no_better_than_chance(source):
    """It would, if anything of an order were played or fitted before its question."""
    random = np.random.default_rng(0)
    orders = [f"{random.integers(10)}:{''.join(map(chr, 256 + random.choice(60, 4)))}" for _ in range(1000)]
    plan = Plan(test_share=0.3, refits=30)
    feed = checked_feed(source, SETTINGS, plan, False)
    report = evaluate_feed(visits(" ".join(orders))[0], [], SETTINGS, plan, feed)
    recall = report.rows[f"feed {source}"].scores.recall
    assert recall.value == pytest.approx(10 / 59, abs=0.05)


@pytest.mark.parametrize(("source", "plain"), [("together", "pair counts"), ("again", "most frequent")])
def test_on_online_retail_a_feed_beats_its_plain_method(real_log, source, plain):
    history = History.of(read_events(real_log("online-retail") / "events.csv.gz", SETTINGS).batch, SETTINGS)
    plan = Plan(targets=500, refits=2)
    rows = evaluate_feed(history, [], SETTINGS, plan, checked_feed(source, SETTINGS, plan, False)).rows
    assert next(iter(rows)) == plain
    assert rows[f"feed {source}"].ndcg_change.low > 0.03


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Each visit buys an item and its partner, begins a film, and finishes the one begun last time."""
    random, rows, begun = np.random.default_rng(0), [], {}
    for hour, (user, pair) in enumerate(random.integers([30, 20], size=(300, 2)).tolist()):
        deeds = [f"a{pair},purchase,", f"b{pair},purchase,", f"film{hour},watch,0.3"]
        deeds += [f"film{begun[user]},watch,1"] if user in begun else []
        rows += [f"u{user},{deed},{1_700_000_000 + 3600 * hour + at}" for at, deed in enumerate(deeds)]
        begun[user] = hour
    items = [f"{kind}{pair},{pair},DE" for kind in "ab" for pair in range(20)]
    for name, lines in {
        "log.csv": ["user_id,item_id,event,watch_ratio,timestamp", *rows],
        "items.csv": ["item_id,price,country", *items],
        "users.csv": ["user_id,country", *(f"u{user},DE" for user in range(30))],
        "feeds.toml": [FEEDS],
    }.items():
        (tmp_path / name).write_text("\n".join(lines))
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(evaluate)
    common = ["log.csv", "--config", "feeds.toml", "--refits", "1", "--test-share", "0.2"]
    return lambda options: CliRunner().invoke(app, [*common, *options.split()], catch_exceptions=False)


def ndcg(run, options):
    report = json.loads(run(f"--json --items items.csv {options}").stdout)
    return {name: row["ndcg"]["value"] for name, row in report["models"].items()}


def test_the_table_shows_the_plain_method_and_the_difference(run, tmp_path):
    text = run("--feed again --html page.html").stdout
    for expected in ("next-repeat: ", "most frequent", "feed again", "NDCG change", "±"):
        assert expected in text
        assert expected in (tmp_path / "page.html").read_text()


def test_rules_are_judged_with_their_parameters_and_the_users_attributes(run):
    assert ndcg(run, "--feed cart") == {"pair counts": 1, "feed cart": 1}
    cheap = ndcg(run, "--feed cheap --param most=9")
    assert 0.3 < cheap["feed cheap"] < 0.7 < cheap["feed cheap, no rules"]
    assert ndcg(run, "--feed local --users users.csv")["feed local"] == 1
    assert ndcg(run, "--feed local")["feed local"] == 0
    assert "No user has `user.country`" in run("--feed local --items items.csv").stderr


def test_continue_is_judged_by_what_is_resumed(run):
    figures = ndcg(run, "--feed continue")
    assert figures["feed continue"] == 1 > figures["latest"]


@pytest.mark.parametrize("feed", ["similar", "because", "newest", "home", "home --protocol leave-last-out"])
def test_the_other_sources_stand_beside_trending(run, feed):
    figures = ndcg(run, f"--feed {feed}")
    assert (next(iter(figures)), list(figures)[-1]) == ("trending", f"feed {feed.split()[0]}")
    if feed in ("similar", "because"):
        assert figures[f"feed {feed}"] > 1.5 * figures["trending"]


def test_only_the_goal_events_are_targets(run):
    every, bought = (
        json.loads(run(f"--json --feed {feed}").stdout)["lists"] for feed in ("newest", "bought")
    )
    assert every - bought in range(58, 62)  # the films begun in the last fifth of 300 visits


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--feed carts", "Did you mean `cart`"),
        ("--feed cheap", "Give --items"),
        ("--feed cart --protocol holdout", "a protocol of its own"),
        ("--feed cart --model als", "takes no --model"),
        ("--feed again --cart 1", "whose source is `together`"),
        ("--feed cart --cart 2", "nothing to predict"),
        ("--cart 1", "need --feed"),
    ],
)
def test_what_cannot_be_judged_is_refused(run, options, message):
    with pytest.raises(StreamRecError, match=message):
        run(options)
