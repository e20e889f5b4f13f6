import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from stream_rec.engine.training.fit import FitError
from stream_rec.live.history import StoredProfiles
from stream_rec.live.users.changes import Users
from stream_rec.roles.train import fitting, schedule
from stream_rec.roles.train.fitting import train_now
from stream_rec.roles.train.worker import Trainer
from stream_rec.schema.changes import Retract
from stream_rec.store import Unavailable
from stream_rec.store.snapshots import COUNTS, MODEL
from tests.support.inline import T0, Inline, event, taste_groups
from tests.support.polling import eventually


@pytest.fixture
def system(settings):
    system = Inline(settings)
    system.send(taste_groups())
    return system


def version(system):
    manifest = system.store.snapshots.manifest(MODEL)
    return manifest and manifest.details["version"]


def turn(system):
    Trainer(system.settings, system.store).turn(lambda: True)


def test_a_refit_reaches_the_lists(system):
    system.rank()
    assert train_now(system.settings, system.store)["version"] == 1
    system.rank_until(lambda: system.cached("user:a0").model == 1)
    assert {item[0] for item in system.cached("user:a0").items[:10]} == {"a"}


def test_the_trainer_refits_early_only_while_the_data_grows_fast(system):
    turn(system)
    assert version(system) == 1
    assert system.store.snapshots.manifest(COUNTS)
    system.send([event(f"x{n}", "a1", at=20_000) for n in range(30)])
    turn(system)
    assert version(system) == 1
    system.send([event(f"y{n}", "a1", at=20_000) for n in range(150)])
    turn(system)
    assert version(system) == 2


def test_a_new_goal_is_learned_at_the_next_turn_and_only_once(system, make_settings):
    turn(system)
    settings = make_settings(namespace=system.settings.namespace, feeds={"home": {"goal": "taste"}})
    for _ in range(2):
        Trainer(settings, system.store).turn(lambda: True)
    details = system.store.snapshots.manifest(MODEL).details
    assert (details["version"], list(details["info"]["other_blends"])) == (2, ["taste"])


def test_the_schedule_refits_after_any_new_event_and_never_without_one(make_settings):
    system = Inline(make_settings(training={"interval_seconds": 0.001}))
    versions = []
    for events in (taste_groups(), [], [event("x", "a1")]):
        system.send(events)
        turn(system)
        versions.append(version(system))
    assert versions == [1, 1, 2]


def test_a_model_counts_no_retracted_event_and_is_not_outdated_by_them(system):
    good = train_now(system.settings, system.store)["events"]
    assert good == len(taste_groups())
    system.send([event("faulty", f"x{n}", at=20_000 + 60 * n) for n in range(300)])
    assert Users(system.settings, system.store).apply(Retract(user="faulty", at=T0 + 50_000)).removed == 300
    assert train_now(system.settings, system.store, reset=True)["events"] == good
    assert schedule.Schedule(system.settings, system.store).due() is None


def test_a_refit_waits_for_a_bulk_load_to_end(settings, monkeypatch):
    monkeypatch.setattr(schedule, "_FLOOD_EVENTS", 100)
    system = Inline(settings)
    trainer, versions = Trainer(settings, system.store), []
    for events in ([], taste_groups(), []):
        system.send(events)
        trainer.turn(lambda: True)
        versions.append(version(system))
    assert versions == [None, None, 1]


def test_many_trainers_fit_once(system, monkeypatch):
    """Fits are counted, not versions: of several fits at once only one could be published anyway."""
    fits, finish, learn = [], threading.Event(), fitting.learn

    def slow_learn(*arguments):
        fits.append(arguments)
        if len(fits) == 1:
            finish.wait(60)
        return learn(*arguments)

    monkeypatch.setattr(fitting, "learn", slow_learn)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(turn, system)
        eventually(lambda: fits)
        for _ in range(3):
            turn(system)
        finish.set()
        first.result()
    assert (len(fits), version(system)) == (1, 1)


def test_a_failed_fit_publishes_nothing_and_is_noted_until_one_succeeds(system, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(FitError, match="ZeroDivisionError"):
        patch.setattr(fitting, "learn", lambda *_: 1 / 0)
        train_now(system.settings, system.store)
    assert version(system) is None
    assert "ZeroDivisionError" in system.store.note("fit")["error"]
    train_now(system.settings, system.store)
    assert (version(system), system.store.note("fit")) == (1, None)


def test_past_its_limit_the_trainer_takes_whole_users(make_settings):
    system = Inline(make_settings(limits={"max_training_events": 100}))
    system.send(taste_groups())
    sample = StoredProfiles(system.settings, system.store).sample()
    assert (len(sample.records), len(sample)) == (104, 13)
    assert train_now(system.settings, system.store)["events"] == 104


def test_the_vectors_are_learned_from_more_users_than_the_sample_holds(make_settings):
    system = Inline(make_settings(limits={"max_sample_events": 100}))
    system.send(events := taste_groups())
    assert len(StoredProfiles(system.settings, system.store).sample()) == 13
    details = train_now(system.settings, system.store)
    assert (details["events"], details["info"]["users"]) == (len(events), system.store.shards.count_users())


def test_an_outage_while_the_profiles_are_read_is_no_failed_fit(system, monkeypatch):
    def scan(shard):
        raise Unavailable("Redis is down")

    monkeypatch.setattr(system.store.shards, "scan", scan)
    with pytest.raises(Unavailable):
        train_now(system.settings, system.store)
    assert system.store.note("fit") is None
