from collections import Counter

from stream_rec.local.demo.crowd import SHOWN, Crowd
from stream_rec.schema.events import EventParser
from stream_rec.settings import Settings


def test_titles_are_distinct_and_a_seed_repeats_its_valid_events():
    catalogue = Crowd().catalogue(1_700_000_000)
    assert len({video["title"] for video in catalogue}) == len(catalogue) > 500
    history = Crowd(50).history(1_700_000_000)
    assert history == Crowd(50).history(1_700_000_000) != Crowd(50, seed=1).history(1_700_000_000)
    batch, rejections = EventParser(Settings()).parse_objects(history)
    assert len(batch) == len(history) and not rejections


def test_viewers_click_what_suits_their_taste_and_skip_the_rest():
    audience = Crowd(400)
    catalogue = audience.catalogue(1_700_000_000)
    reactions = {True: Counter(), False: Counter()}
    for viewer in audience.visitors(400):
        for suits, counts in reactions.items():
            items = [video["item_id"] for video in catalogue if (video["tags"][0] in viewer.tastes) == suits]
            events = audience.react(viewer, items[:SHOWN], "list", 0)
            counts.update(event["event"] for event in events if "list_id" in event)
    assert reactions[True]["impression"] == reactions[False]["impression"] == 400 * SHOWN
    assert reactions[True]["click"] > 5 * reactions[False]["click"]
    assert reactions[False]["skip"] > 2 * reactions[True]["skip"]
