import json
from collections import Counter
from dataclasses import asdict

import pytest

from stream_rec.live.health.reading import Reading
from stream_rec.roles.monitor.rules import Memory, Rules
from stream_rec.roles.monitor.window import Window, percentile
from stream_rec.settings import Settings

STEP = 2
START = 1_700_000_000


class Watch:
    """The rules on a clock of their own. `changes` has every alert that was raised (+) or cleared (-)."""

    def __init__(self, **monitoring):
        self.settings = Settings(monitoring=monitoring)
        self.now, self.counters = START, Counter()
        self.state = {
            "lag": 0,
            "queue": {"changed": 0},
            "fit_error": None,
            "memory": [(10, 0)],
            "model": None,
        }
        self.beats, self.alive = {}, set()
        self.open, self.changes = {}, []
        for role in ("ingest", "rank", "train"):
            self.start(role, role)
        self.restart(Memory())

    def restart(self, memory=None):
        memory = memory or Memory(**json.loads(json.dumps(asdict(self.rules.memory))))
        self.rules, self.since = Rules(self.settings, memory), self.now
        self.window = Window(self.settings.monitoring.window_seconds)

    def start(self, name, role):
        self.beats[name] = {"role": role, "host": f"host-{name}", "pid": 1, "started": self.now + 0.1}
        self.alive.add(name)

    def end(self, name, cleanly=False):
        self.alive.remove(name)
        self.beats[name] |= {"stopped": self.now} if cleanly else {}

    def run(self, seconds, each=None, lag_step=0, **state):
        """Returns the changes of these seconds. `each` is added to the totals at every step."""
        self.state |= state
        first = len(self.changes)
        for _ in range(seconds // STEP):
            self.now += STEP
            self.counters = self.counters + Counter(each)
            if lag_step:
                self.state["lag"] = max(self.state["lag"] + lag_step, 0)
            for name in self.alive:
                self.beats[name]["at"] = self.now
            fresh = {"version": self.now, "fitted_at": self.now, "events": self.counters["applied"]}
            fields = self.state | {"model": self.state["model"] or fresh}
            self.window.add(Reading(at=self.now, counters=self.counters, beats=self.beats, **fields))
            for key, message in self.rules.judge(self.window, self.open, self.since).items():
                if bool(message) != bool(self.open.get(key)):
                    self.changes.append(f"{'+' if message else '-'}{' '.join(key).strip()}")
                self.open = {k: text for k, text in (self.open | {key: message}).items() if text}
        return self.changes[first:]


@pytest.fixture
def watch():
    watch = Watch()
    assert watch.run(60, {"applied": 100}) == []
    return watch


@pytest.mark.parametrize("cleanly", [False, True])
@pytest.mark.parametrize("workers", [1, 2])
def test_a_stopped_worker_is_missed_within_30_seconds_until_another_starts(watch, workers, cleanly):
    if workers == 2:
        watch.start("second", "ingest")
        assert watch.run(2) == []
    watch.end("ingest", cleanly)
    assert watch.run(4 if cleanly else 20) == ["+worker_missing ingest"]
    assert f"host-ingest is {'stopped' if cleanly else 'silent'}" in watch.open["worker_missing", "ingest"]
    watch.restart()
    assert watch.run(100) == []
    watch.start("another host", "ingest")
    assert watch.run(2) == ["-worker_missing ingest"]
    assert watch.run(2000) == []


def test_one_newcomer_does_not_make_up_for_two_and_a_quick_restart_raises_nothing(watch):
    watch.end("rank")
    watch.start("rank again", "rank")
    assert watch.run(60) == []
    watch.start("second", "rank")
    watch.run(10)
    watch.end("rank again")
    watch.end("second")
    watch.start("third", "rank")
    assert watch.run(100) == ["+worker_missing rank"]
    assert watch.run(900) == ["-worker_missing rank"]  # one worker is the new normal


def test_the_last_worker_of_a_role_is_missed_for_good_unless_the_settings_want_none():
    for workers, changes in ({}, ["+worker_missing train"]), ({"train": 0}, []):
        watch = Watch(workers=workers)
        watch.run(20)
        watch.end("train", cleanly=True)
        assert watch.run(2000) == changes


def test_lag_alerts_when_it_grows_or_sticks_but_not_when_it_is_a_moments_work(watch):
    assert watch.run(100, {"applied": 100_000}, lag=40_000) == []
    assert watch.run(60, {"applied": 100}, lag=0) == []
    assert watch.run(60, {"applied": 100}, lag_step=200) == ["+lag_growing ingest"]
    watch.restart()
    assert watch.run(20, lag=None) == watch.run(60, lag=800) == []
    assert watch.run(2, lag=10) == ["-lag_growing ingest"]
    assert watch.run(60, lag=5000, queue={"changed": 5000}) == ["+lag_growing ingest", "+lag_growing rank"]


def test_a_backlog_that_drains_raises_nothing():
    assert Watch().run(200, {"applied": 1000}, lag_step=-1000, lag=200_000) == []


def test_a_burst_of_dead_letters_but_not_a_trickle(watch):
    assert watch.run(60, {"applied": 100_000, "rejected": 20, "rejected:json": 20}) == []
    watch.run(60)
    assert watch.run(2, {"rejected": 60, "rejected:time": 60}) == ["+dead_letters"]
    assert "mostly time" in watch.open["dead_letters", ""]
    watch.restart()
    assert watch.run(20) == []
    assert watch.run(20) == ["-dead_letters"]


def test_a_model_is_stale_only_when_new_events_have_waited(watch):
    model = {"version": 1, "fitted_at": watch.now, "events": watch.counters["applied"]}
    assert watch.run(4000, model=model) == []
    assert watch.run(880, {"applied": 1}) == []
    assert watch.run(40, {"applied": 1}) == ["+model_stale"]
    watch.restart()
    assert watch.run(10, fit_error="not finite") == ["+model_failed"]
    assert watch.run(2, model=None, fit_error=None) == ["-model_failed", "-model_stale"]


def test_a_frozen_model_is_not_stale(watch):
    model = {"version": 1, "fitted_at": watch.now, "events": watch.counters["applied"]}
    assert watch.run(2000, {"applied": 1}, model=model, frozen=True) == []
    assert watch.run(1000, {"applied": 1}, frozen=False) == ["+model_stale"]


def test_a_loss_is_reported_once_even_if_no_monitor_saw_it_happen(watch):
    watch.counters = watch.counters + Counter(lost=7)
    watch.restart()
    assert watch.run(10) == ["+events_lost"]
    assert "7 records" in watch.open["events_lost", ""]
    watch.restart()
    assert watch.run(400) == ["-events_lost"]
    watch.restart()
    assert watch.run(10) == []


def test_memory_alerts_on_the_fullest_node_and_does_not_flap(watch):
    assert watch.run(2, memory=[(10, 100), (86, 100)]) == ["+redis_memory"]
    assert watch.run(2, memory=[(10, 100), (84, 100)]) == []
    assert watch.run(2, memory=[(10, 100), (70, 100)]) == ["-redis_memory"]


def test_accuracy_alerts_on_a_real_fall_only(watch):
    def hits(count):
        return {"live_samples": 400, "live_hits": count}

    assert watch.run(300, hits(120)) == watch.run(90, hits(100)) == []
    watch.restart()
    assert watch.run(60, hits(40)) == ["+accuracy_falling"]
    assert watch.run(60, hits(120)) == ["-accuracy_falling"]
    watch.counters = Counter()  # an emptied Redis
    assert watch.run(300, hits(40)) == []


def test_recent_figures_come_from_the_window_and_survive_an_emptied_redis(watch):
    each = {
        "applied": 90,
        "duplicate": 10,
        "lists": 50,
        "lists:similar": 30,
        "latency:20": 9,
        "latency:inf": 1,
    }
    each |= {"served:trending": 1, "served:personal": 3, "served:similar": 50}
    watch.run(40, each | {"live_samples": 10, "live_hits": 3, "live_trending_hits": 1})
    assert watch.window.recent() == {
        "seconds": 30,
        "events_per_second": 50,
        "lists_per_second": 10,
        "records_per_second": {},
        "latency_ms": {"p50": 17.8, "p90": 20, "p99": 60_000},
        "fallback_share": 0.25,
        "accuracy": {"samples": 150, "hit_rate": 0.3, "trending_hit_rate": 0.1},
    }
    watch.counters = Counter()
    watch.run(4, {"applied": 10})
    assert watch.window.recent()["events_per_second"] == 5
    assert percentile({}, 0.5) is None


def test_a_surge_of_flags_and_a_shared_user_id_are_named(watch):
    assert watch.run(60, {"applied": 200, "bot": 2}) == []
    assert watch.run(30, {"applied": 200, "bot": 60}) == ["+shared_user_id"]
    assert "anonymous" in watch.open["shared_user_id", ""]
    assert watch.run(60, {"applied": 200, "bot_users": 2}) == ["+bots_surging", "-shared_user_id"]
    assert watch.run(60, {"applied": 200}) == ["-bots_surging"]


def test_a_topics_rate_adds_up_its_partitions_from_when_each_was_first_read(watch):
    watch.run(2, offsets={"tracks:0:id.0": 1000, "quiet:0:id.0": 7})
    watch.run(2, offsets={"tracks:0:id.0": 1010, "quiet:0:id.0": 7, "tracks:1:id.0": 5000})
    watch.run(2, offsets={"tracks:0:id.0": 1020, "quiet:0:id.0": 7, "tracks:1:id.0": 5020})
    assert watch.window.recent()["records_per_second"] == {"tracks": round(40 / 30, 2), "quiet": 0}
