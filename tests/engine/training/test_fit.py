from dataclasses import replace

import msgspec
import numpy as np
import pytest

from stream_rec.engine.engine import Engine
from stream_rec.engine.query import Query
from stream_rec.engine.ranking.aims import NEXT
from stream_rec.engine.ranking.blend import DEFAULT_BLEND, FixedBlend, LearnedBlend
from stream_rec.engine.ranking.features import NAMES, ROW
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.scorers.factors import ItemFactors
from stream_rec.engine.training.blending import learn_blend, quality
from stream_rec.engine.training.examples import Examples
from stream_rec.engine.training.fit import FitError, Training, learn
from stream_rec.engine.training.replay import Replay
from stream_rec.engine.vectors import als
from stream_rec.ids import item_key
from stream_rec.signals import pages
from tests.support.world import NOW, World, share_of, taste_events


@pytest.fixture(scope="module")
def trained():
    return World().send(taste_events(users=400)).train_a_blend()


@pytest.mark.parametrize("method", ["als", "svd", "pca"])
def test_the_factors_alone_separate_two_tastes(method):
    world = World(training={"method": method, "factors": 4}).send(taste_events())
    assert world.train(blend=False).info["method"] == method
    assert share_of("b", world.send([("new", "b1"), ("new", "b2")]).top("new", model="factors")) == 1


@pytest.mark.parametrize(
    "events",
    [
        [],
        [("u", "x")],
        [("u", "x", "skip")],
        [(u, i) for u in "uv" for i in "xy"],
        [("u", "x"), ("u", "y"), ("v", "x"), ("v", "z")],
    ],
)
@pytest.mark.parametrize("method", ["als", "sgd", "svd", "pca"])
def test_next_to_no_data_gives_a_usable_model(events, method):
    world = World(training={"method": method}, feeds={"home": {"goal": "taste"}})
    if events:
        world.send(events)
    world.train()
    model = Model.from_arrays(world.train(blend=False).to_arrays())
    assert (model.version, model.blend) == (2, DEFAULT_BLEND)
    world.engine.use(model)
    assert world.send([("w", "z")]).top("u") == ["z"]


@pytest.mark.parametrize("users", [2, 6, 300])
@pytest.mark.parametrize("min_user_events", [1, 2])
@pytest.mark.parametrize("method", ["als", "sgd", "svd", "pca"])
def test_a_log_in_which_no_user_has_two_fitted_items(method, min_user_events, users):
    world = World(training={"method": method, "min_user_events": min_user_events, "min_item_events": 2})
    shared = max(1, users // 3)
    world.send([(f"u{n}", item) for n in range(users) for item in (f"shared{n % shared}", f"own{n}")])
    assert len(world.train().keys) == shared
    world.engine.use(Model.from_arrays(world.train(blend=False).to_arrays()))
    assert "own1" in world.top("u0", 1000)


def test_bots_and_sparse_users_and_items_are_left_out():
    world = World(training={"min_user_events": 3, "min_item_events": 2}).send(taste_events())
    world.send([("a0", "lonely")] + [(f"brief{n}", "brief") for n in range(5)])
    burst = [(f"spam{n}", "click", {"timestamp": world.time + n / 100}) for n in range(700)]
    world.send([(bot, *click) for bot in ("bot1", "bot2") for click in burst])
    model = world.train()
    assert set(model.keys.tolist()) == {item_key(f"{group}{n}") for group in "ab" for n in range(30)}
    assert model.info["users"] == 120
    assert "brief" in world.top("a0", 1000)


def test_a_fit_that_is_not_finite_is_refused(trained):
    model = trained.engine.model
    broken = replace(model, parts={"factors": ItemFactors(model.parts["factors"].vectors * np.nan)})
    with pytest.raises(FitError):
        learn(trained.history(), [], trained.settings, broken, blend=False)


def test_a_quick_refit_keeps_the_blend_and_takes_in_new_items():
    world = World().send(taste_events(users=400)).train_a_blend()
    first = world.engine.model
    vectors = first.parts["sequence"].vectors.copy()
    second = world.send([(f"a{n}", "novel") for n in range(40)]).train(blend=False)
    assert second.blend is first.blend
    assert (second.version, second.info["examples"]) == (first.version + 1, first.info["examples"])
    assert item_key("novel") in second.keys.tolist()
    assert share_of("a", world.engine.similar("novel", Query(), NOW).items) == 1
    assert np.array_equal(first.parts["sequence"].vectors, vectors)


def test_a_stored_model_ranks_as_the_original(trained):
    model = trained.engine.model
    assert isinstance(model.blend, LearnedBlend)
    assert sum(model.blend_weights().values()) == pytest.approx(1)
    stored = World().send(taste_events(users=400))
    stored.engine.use(Model.from_arrays(model.to_arrays()))
    assert stored.engine.model.info == model.info
    assert stored.listing("a1").scores == pytest.approx(trained.listing("a1").scores, abs=0.02)


def test_a_stored_blend_is_read_by_feature_name(trained):
    def with_names(names, columns):
        arrays = trained.engine.model.to_arrays()
        about = msgspec.json.decode(arrays["about"].tobytes()) | {"features": names}
        arrays["about"] = np.frombuffer(msgspec.json.encode(about), np.uint8)
        arrays |= {
            name: arrays[name][..., columns]
            for name in ("blend_linear", "blend_hidden", "blend_low", "blend_high")
        }
        return Model.from_arrays(arrays).blend

    assert np.array_equal(
        with_names(NAMES[::-1], slice(None, None, -1)).linear, trained.engine.model.blend.linear
    )
    assert with_names(("unheard of", *NAMES[1:]), slice(None)) is DEFAULT_BLEND


def test_examples_cannot_see_their_own_event():
    """Items are drawn at random, so a blend that does better than chance has been told the answer."""
    world = World().send(taste_events(users=600, groups="a", items=120, each=12))
    examples, _ = Training([], world.settings).collect(world.history(), Model())
    _, report = learn_blend(*examples[NEXT], DEFAULT_BLEND)
    chance = np.mean(1 / np.log2(2 + np.arange(114)))
    assert report["examples"] > 2000
    assert report["blend_quality"] == pytest.approx(chance, abs=0.02)


def examples_favouring(names, weights=1.0):
    """Random features, with the chosen item of example i the best by `names[i]`."""
    features = np.random.default_rng(0).random((len(names), len(NAMES), 20)) * 0.9
    features[np.arange(len(names)), [ROW[name] for name in names], 0] = 1
    ones = np.ones((len(names), 20), np.float32)
    return Examples(features.astype(np.float16), ones, ones[:, 0] * np.float32(weights))


def test_a_blend_goes_live_only_if_no_worse_on_later_examples():
    current = FixedBlend({"content.match": 1.0})
    examples = examples_favouring(["trending.1d"] * 1000)
    blend, report = learn_blend(examples, examples[:100], current)
    assert report["blend_replaced"]
    assert max(blend.shares, key=blend.shares.get) == "trending"
    blend, report = learn_blend(examples, examples_favouring(["content.match"] * 100), current)
    assert blend is None
    assert not report["blend_replaced"]


def test_stronger_signals_count_for_more():
    clicked, watched = "trending.1d", "content.match"
    examples = examples_favouring([clicked, watched] * 1000, [0.1, 1.0] * 1000)
    examples.features[::2, ROW[watched], 1] = examples.features[1::2, ROW[clicked], 1] = 1  # the two compete
    blend, _ = learn_blend(examples, examples, DEFAULT_BLEND)
    assert quality(blend, examples[1::2]) > quality(blend, examples[::2]) + 0.2


def test_a_blend_reads_the_last_hours_only_if_they_help():
    examples = examples_favouring(["trending.15m", "content.match"] * 1000)
    blend, _ = learn_blend(examples, examples[:200], DEFAULT_BLEND)
    assert blend.linear[ROW["trending.15m"]] > 0
    examples = examples_favouring(["content.match"] * 1200)
    blend, _ = learn_blend(examples[:1000], examples[1000:], DEFAULT_BLEND)
    assert blend.linear[ROW["trending.15m"]] == 0
    assert not blend.hidden[:, ROW["trending.15m"]].any()


def test_a_little_used_item_gets_a_vector_like_those_of_its_tag():
    """The rare items are only ever taken with each other, so that their events cannot tell their group."""
    world = World().send(taste_events(users=300))
    world.send([(f"r{n}", f"rare{(n + step) % 20}") for n in range(20) for step in (0, 1, 3)])
    tags = {f"{group}{n}": group for group in "ab" for n in range(30)}
    for item, tag in (tags | {f"rare{n}": "ab"[n // 10] for n in range(20)}).items():
        world.describe(item, tags=[tag])
    model = world.train(blend=False)

    def vectors(prefix, count):
        keys = np.array([item_key(f"{prefix}{n}") for n in range(count)], np.uint64)
        return model.parts["sequence"].vectors[model.rows_of(keys)]

    leanings = vectors("rare", 20) @ (vectors("a", 30) - vectors("b", 30)).mean(axis=0)
    assert leanings[:10].min() > leanings[10:].max()


def test_a_replay_gives_the_counts_of_the_live_run(trained):
    history, engine = trained.history(), Engine(trained.settings)
    replay = Replay(
        history, engine, {item_key(f"{group}{n}"): f"{group}{n}" for group in "ab" for n in range(30)}
    )
    replay.advance(25)
    assert len(replay.played().records) == 25
    assert np.diff(replay.profiles_before(replay.order[[0, 25, 19]]).starts).tolist() == [0, 5, 9]
    replay.advance(len(replay.order))
    live, replayed = trained.engine.dump_counts(), engine.dump_counts()
    assert all(
        np.array_equal(live[name], replayed[name]) for name in live if name.startswith(("pair", "names"))
    )


def test_the_model_is_the_same_on_any_cores_and_in_pages_of_any_size(monkeypatch):
    monkeypatch.setattr(als, "GROUP_CELLS", 100)
    monkeypatch.setattr(als, "GROUP_CELLS_PER_ITEM", 1)
    arrays = []
    for cores, page in ((1, 1 << 15), (3, 20)):
        monkeypatch.setattr(pages, "_PAGE_RECORDS", page)
        world = World(training={"cores": cores}, ranking={"goal": "taste"}).send(taste_events())
        model = replace(world.train(blend=False), info={}, fitted_at=0)
        arrays.append([(name, array.tobytes()) for name, array in model.to_arrays().items()])
    assert arrays[0] == arrays[1]
