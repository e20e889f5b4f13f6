import json

import numpy as np
import pytest

from stream_rec.errors import StreamRecError
from stream_rec.live.versions import describe_versions, roll_back
from stream_rec.roles.train import fitting
from stream_rec.roles.train.fitting import train_now
from stream_rec.roles.train.leasing import training_lease
from stream_rec.roles.train.worker import Trainer
from stream_rec.store.models import NotPublished
from stream_rec.store.snapshots import MODEL
from tests.support.commands import command
from tests.support.inline import Inline, event, taste_groups
from tests.support.samples import load_sample


@pytest.fixture
def system(make_settings):
    system = Inline(make_settings(training={"interval_seconds": 0.001, "factors": 4, "kept_versions": 3}))
    system.send(taste_groups())
    return system


def fit(system, times=1):
    for _ in range(times):
        train_now(system.settings, system.store)


def turn(system):
    Trainer(system.settings, system.store).turn(lambda: True)


def live(system):
    return system.store.models.live_version()


def during_the_fit(monkeypatch, action):
    learn = fitting.learn
    monkeypatch.setattr(fitting, "learn", lambda *given: (action(*given), learn(*given))[1])


def test_a_rollback_restores_the_very_model_and_reaches_the_cached_lists(system):
    fit(system)
    first = system.store.snapshots.load(MODEL)[1]
    system.send([event(f"b{n}", f"a{n % 5}", at=20_000) for n in range(40)])
    fit(system)
    system.rank_until(lambda: all(system.cached(key) for key in ("user:a0", "similar:a1")))
    system.rank()
    system.ranker.close()
    del system.ranker  # a new worker does not know which users have lists
    system.rank_until(lambda: not system.ranker.follower.engine.take_changed(1000))
    assert system.cached("user:a0").model == system.cached("similar:a1").model == 2

    roll_back(system.settings, system.store)
    restored = system.store.snapshots.load(MODEL)[1]
    assert all(np.array_equal(restored[name], first[name]) for name in first)
    system.rank_until(
        lambda: {system.cached(key).model for key in ("user:a0", "similar:a1", "trending")} == {1}
    )


def test_nothing_but_a_thaw_lets_a_refit_undo_a_rollback(system):
    fit(system, 2)
    roll_back(system.settings, system.store)
    system.send([event("x", "a1")])
    turn(system)
    with pytest.raises(StreamRecError, match="frozen"):
        fit(system)
    assert live(system) == 1
    system.store.models.thaw()
    turn(system)
    assert live(system) == 3


def test_a_second_rollback_passes_over_what_the_first_rejected(system):
    fit(system, 3)
    roll_back(system.settings, system.store, 1)
    system.store.models.thaw()
    fit(system)
    roll_back(system.settings, system.store)
    assert live(system) == 1
    with pytest.raises(StreamRecError, match="no version to go back to"):
        roll_back(system.settings, system.store)
    with pytest.raises(StreamRecError, match=r"Version 9 is not kept\. These are: 4, 3, 2, 1"):
        roll_back(system.settings, system.store, 9)
    roll_back(system.settings, system.store, 3)
    assert live(system) == 3


def test_the_model_of_the_first_release_is_the_first_kept_version(make_settings):
    settings = make_settings(signals={"weights": {"share": 0.9}})
    load_sample(settings, 1)
    system = Inline(settings)
    stored = system.store.snapshots.manifest(MODEL)
    assert [version["version"] for version in describe_versions(system.store)["versions"]] == [1]
    fit(system)
    roll_back(settings, system.store)
    assert system.store.snapshots.manifest(MODEL) == stored
    assert len(system.ranker.follower.engine.model.keys) == 79


def test_dropped_versions_leave_nothing_in_redis(system):
    fit(system, 6)
    kept = [version["version"] for version in describe_versions(system.store)["versions"]]
    assert (len(kept), kept[:2], kept[-1]) == (4, [6, 5], 1)
    assert sum("{model}" in key and key.endswith(":snapshot") for key in system.dump()) == 4


@pytest.mark.parametrize("mishap", ["took over", "frozen"])
def test_a_fit_is_dropped_if_its_lease_is_lost_or_the_model_frozen_meanwhile(system, monkeypatch, mishap):
    store = system.store

    def interfere(*_):
        if mishap == "frozen":
            return store.models.freeze()
        store.connection.call("SET", store.keys.lease(MODEL), "another trainer", "EX", 60)

    fit(system)
    during_the_fit(monkeypatch, interfere)
    with pytest.raises(NotPublished, match=mishap):
        fit(system)
    assert live(system) == 1
    assert not any(":staging:" in key for key in system.dump())
    assert training_lease(store).acquire() == (mishap == "frozen")


def test_a_requested_reset_waits_for_a_thaw_and_starts_from_nothing(system, monkeypatch):
    fit(system)
    starts, models = [], system.store.models

    def note_start(_history, _catalogue, _settings, previous, blend):
        starts.append((previous, blend))
        if len(starts) == 1:
            models.request_reset()  # this fit has read the profiles too early to answer it

    during_the_fit(monkeypatch, note_start)
    models.freeze()
    models.request_reset()
    turn(system)
    assert not starts
    models.thaw()
    for _ in range(3):
        turn(system)
    assert (starts, live(system)) == ([(None, True)] * 2, 3)


def test_other_weights_or_factors_bring_a_refit_without_new_events(system):
    fit(system)
    training = system.settings.training.model_copy(update={"factors": 6})
    system.settings = system.settings.model_copy(update={"training": training})
    turn(system)
    turn(system)
    assert (live(system), system.store.snapshots.load(MODEL)[1]["factors"].shape[1]) == (2, 6)


def test_the_commands(system):
    def run(*arguments):
        ran = command(system.settings, "model", *arguments)
        return ran.err if ran.status else ran.out

    def state(*arguments):
        answer = json.loads(run(*arguments, "--json"))
        return answer["version"], answer["frozen"]

    assert "No model has been fitted" in run("rollback")
    assert [state("list"), state("freeze"), state("reset")] == [(0, False), (0, True), (1, True)]
    assert [state("thaw"), state("reset"), state("rollback")] == [(1, False), (2, False), (1, True)]
    assert state("rollback", "1") == (1, True)
    table = run("list").splitlines()
    assert (table[1].split()[:3], table[2].split()[:2]) == (["2", "rolled", "back"], ["1", "live"])
    assert "frozen" in table[-1]
