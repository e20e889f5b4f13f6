import json
import math
import random
import time
from collections import Counter, defaultdict

import numpy as np

from stream_rec import Client
from stream_rec.ids import shard_of, user_hashes
from stream_rec.live.health.experiments import results, summarise
from stream_rec.live.writing.feedback import group_of
from stream_rec.local.demo.crowd import SHOWN, Crowd
from stream_rec.schema.responses import total_name
from stream_rec.settings import Settings
from tests.support.inline import Inline

SHARDS = 16


def test_the_hybrid_beats_popularity_significantly_through_direct_lookups(make_settings):
    variants = {"popularity": {"ranking": {"model": "popularity"}}, "hybrid": {}}
    settings = make_settings(experiment={"variants": variants})
    system, audience, now = Inline(settings), Crowd(size=300), time.time() - 1000
    system.send(audience.history(now))
    with Client(settings.redis, settings.namespace) as client:
        for step in range(12):
            system.rank()
            events = []
            for viewer in audience.visitors(100):
                served = client.recommend(viewer.user_id, SHOWN)
                if served.source == "personal":
                    assert served.list_id.startswith(settings.experiment.variant_of(viewer.user_id) + ".")
                events += audience.react(viewer, served, served.list_id, now + step * 30)
            system.send(events)

    hybrid = results(settings, system.store)["variants"]["hybrid"]
    change = hybrid["against_control"]["ctr"]
    assert change["significant"] and 0 < change["low"] < change["value"] < change["high"]
    assert hybrid["ctr"]["low"] < hybrid["clicks"] / hybrid["impressions"] < hybrid["ctr"]["high"]
    assert [cell["position"] for cell in hybrid["positions"]] == list(range(1, SHOWN + 1))
    assert hybrid["positions"][0]["ctr"] > hybrid["positions"][-1]["ctr"]


def test_identical_variants_differ_no_more_often_than_chance():
    """Both get the same lists, so one run of the audience serves for any number of ways to deal it out."""
    audience, chance = Crowd(size=300), random.Random(0)
    catalogue = audience.catalogue(0)
    totals = defaultdict(Counter)
    for _ in range(25):
        for viewer in audience.visitors(300):
            liked = [video["item_id"] for video in catalogue if video["tags"][0] in viewer.tastes]
            events = audience.react(viewer, chance.sample(liked, SHOWN), "list", 0)
            totals[viewer.user_id].update(f"{event['event']}s" for event in events if "list_id" in event)
    groups = dict(zip(totals, group_of(np.array([*user_hashes(totals)]), SHARDS).tolist(), strict=True))

    trials, ours, naive = 300, 0, 0
    for trial in range(trials):
        settings = Settings(experiment={"name": f"trial-{trial}", "variants": {"a": {}, "b": {}}})
        shards = [Counter() for _ in range(SHARDS)]
        for user, counts in totals.items():
            variant = settings.experiment.variant_of(user)
            for measure in ("impressions", "clicks"):
                shards[shard_of(user, SHARDS)][total_name(variant, "g", groups[user], measure)] += counts[
                    measure
                ]
        a, b = summarise(settings, shards)["variants"].values()
        change = b["against_control"]["ctr"]
        ours += change["significant"]
        rate = a["ctr"]["value"]
        error = math.sqrt(rate * (1 - rate) * (1 / a["impressions"] + 1 / b["impressions"]))
        naive += abs(change["value"]) > 1.96 * error

    assert 0.02 <= ours / trials <= 0.075  # 5%, give or take twice the error of so many trials
    assert naive / trials > 0.2  # what treating every impression as independent would claim


def test_a_few_users_are_never_significant_and_no_data_is_no_error():
    settings = Settings(experiment={"variants": {"a": {}, "b": {}, "idle": {}}})
    shards = [
        {total_name(variant, "g", 0, "impressions"): 1000 for variant in "ab"}
        | {total_name("b", "g", 0, "clicks"): 500 + shard}
        for shard in range(3)
    ]
    found = summarise(settings, shards)
    change = found["variants"]["b"]["against_control"]["ctr"]
    assert change["low"] > 0 and not change["significant"] and change["lift"] is None
    assert found["variants"]["idle"]["ctr"] is found["variants"]["idle"]["against_control"]["ctr"] is None
    json.dumps(found, allow_nan=False)
