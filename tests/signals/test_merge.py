import random
from collections import Counter

import numpy as np
import pytest

from stream_rec.ids import item_key
from stream_rec.schema.events import EventParser
from stream_rec.settings import Settings
from stream_rec.signals.bots import by_bots
from stream_rec.signals.deltas import ADD, CONTEXT, START, WINDOW, all_votes
from stream_rec.signals.encode import to_records
from stream_rec.signals.merge import APPLIED, COMPLETED, FLAGGED, OPENED, merge, remove
from stream_rec.signals.records import MAX_MINOR_RECORDS, MAX_RECORDS, Profiles
from stream_rec.signals.replay import VoteReplay
from stream_rec.signals.weights import SignalTable, digest
from tests.support.inline import event

SETTINGS = Settings()
TABLE = SignalTable.of(SETTINGS.signals)


def pairs_of(chain):
    """What a chain adds, by (item, earlier item, distance)."""
    pairs, run = Counter(), []
    for item, op in zip(chain["item"].tolist(), chain["op"].tolist(), strict=True):
        run = [] if op == START else run
        if op not in (START, CONTEXT):
            for distance, earlier in enumerate(reversed(run[-WINDOW:]), 1):
                pairs[item, earlier, distance] += 1 if op == ADD else -1
        run.append(item)
    return pairs


class User:
    """One user's profile, and the sum of the deltas that it has given."""

    def __init__(self, *batches):
        self.profile, self.pairs, self.gains = Profiles.empty(1), Counter(), Counter()
        self.names = {}
        self.outcomes = [outcome for batch in batches for outcome in self.take(batch)]

    def take(self, events):
        batch, rejections = EventParser(SETTINGS).parse_objects(events)
        assert not rejections
        merged = merge(self.profile, np.zeros(len(batch), np.int64), to_records(batch, 2e9), TABLE)
        self.profile = Profiles.unpack_whole(merged.profiles.pack())
        self.pairs.update(pairs_of(merged.deltas.chain))
        self.names |= {item_key(item): item for item in batch.items}
        for key, gain in merged.deltas.hits[["item", "gain"]].tolist():
            self.gains[self.names[key]] += gain
        return merged.outcomes.tolist()


def strength(*steps):
    """Of one item after these (event, fields) steps, a minute apart unless they say otherwise."""
    events = [event("u", "i", name, **{"at": 60 * at} | fields) for at, (name, fields) in enumerate(steps)]
    return float(digest(User(events).profile.records, TABLE)["strength"][0])


def watch(ratio, **fields):
    return "watch", {"watch_ratio": ratio, **fields}


CLICK, SKIP, LIKE, DISLIKE = (("click", {}), ("skip", {}), ("like", {}), ("dislike", {}))


def test_a_watch_grows_with_its_share_and_is_strong_from_80_percent():
    ladder = [strength(watch(ratio)) for ratio in (0.0, 0.3, 0.6, 0.8, 1.0)]
    assert ladder == sorted(set(ladder))
    assert 0 < strength(CLICK) < ladder[3] / 3
    assert ladder[3] > 0.95 * ladder[4]


def test_progress_reports_replace_each_other_but_a_second_viewing_adds():
    assert strength(watch(0.1), watch(0.5), watch(0.9), watch(0.7)) == pytest.approx(strength(watch(0.9)))
    assert strength(watch(0.9), watch(0.9, at=86400)) == pytest.approx(1.5 * strength(watch(0.9)))


def test_repeats_saturate():
    assert strength(CLICK) < strength(CLICK, CLICK) < strength(*[CLICK] * 100) < 2 * strength(CLICK)


def test_one_skip_is_weak_and_repeated_skips_are_as_bad_as_a_dislike():
    assert (strength(SKIP), strength(*[SKIP] * 9), strength(DISLIKE)) == (-0.25, -1, -1)
    assert strength(watch(1), SKIP) > 0.5


def test_the_latest_opinion_wins():
    assert strength(watch(1), LIKE, DISLIKE) == -1
    assert strength(DISLIKE, LIKE) == 1
    stars = [strength(("rating", {"rating": rating})) for rating in (1, 2, 3, 4, 5)]
    assert stars == pytest.approx([-1, -1 / 3, 0.2, 0.6, 1])


def test_skips_and_impressions_add_nothing_to_shared_counts():
    user = User([event("u", "a"), event("u", "b", "skip", 1), event("u", "c", "impression", 2)])
    assert not user.pairs
    assert user.gains["b"] == user.gains["c"] == 0
    assert strength(("impression", {})) == 0


def test_one_user_adds_at_most_one_to_an_item_and_to_a_pair():
    names = ["purchase", "dislike", "like", "click"]
    user = User([event("u", "ab"[n % 2], names[n // 2 % 4], n * 4000) for n in range(200)])
    assert user.gains == pytest.approx({"a": 1, "b": 1})
    assert list(user.pairs.values()) == [1]


def test_duplicates_are_told_by_id_or_by_every_field():
    events = [
        event("u", "a"),
        event("u", "a"),
        event("u", "a", at=0.001),
        event("u", "a", "like"),
        event("u", "b", event_id=7),
        event("u", "c", at=9, event_id="7"),
        event("u", "b", event_id=8),
    ]
    assert [bool(outcome) for outcome in User(events).outcomes] == [
        True,
        False,
        True,
        True,
        True,
        False,
        True,
    ]


def test_a_viewing_opens_once_and_completes_once():
    reports = [
        event("u", "i", "watch", at, watch_ratio=r) for at, r in [(1, 0.5), (2, 0.8), (3, 1), (90_000, 1)]
    ]
    outcomes = User([event("u", "i"), *reports]).outcomes
    assert [bool(outcome & OPENED) for outcome in outcomes] == [True, False, False, False, True]
    assert [bool(outcome & COMPLETED) for outcome in outcomes] == [False, False, True, False, True]


def random_events(rng, count):
    names = ["click", "watch", "watch", "skip", "like", "dislike", "impression", "purchase"]
    times = sorted(rng.sample(range(10_000), count))
    return [event("u", rng.randrange(40), rng.choice(names), at, watch_ratio=rng.random()) for at in times]


@pytest.mark.parametrize("seed", range(25))
def test_order_batching_and_repeats_change_neither_profile_nor_counts(seed):
    rng = random.Random(seed)
    events = random_events(rng, rng.choice([3, 30, 400]))
    shuffled = events + rng.sample(events, 3)
    rng.shuffle(shuffled)
    step = rng.choice([1, 7, 1000])
    ordered, messy = User(events), User(*(shuffled[at : at + step] for at in range(0, len(shuffled), step)))
    assert messy.profile.records.tobytes() == ordered.profile.records.tobytes()
    assert messy.pairs == ordered.pairs
    assert all(
        messy.gains[item] == pytest.approx(ordered.gains[item], abs=1e-5)
        for item in messy.gains | ordered.gains
    )
    assert messy.outcomes.count(0) == 3


def test_a_replay_gives_the_deltas_that_the_events_gave():
    user = User(random_events(random.Random(0), 300))
    deltas = VoteReplay(user.profile, TABLE).deltas(np.arange(300))
    assert pairs_of(deltas.chain) == user.pairs
    assert deltas.hits["gain"].sum() == pytest.approx(user.gains.total())


def test_a_profile_is_bounded_and_what_was_trimmed_is_not_taken_again():
    events = [event("u", n, at=n * 60) for n in range(MAX_RECORDS + 700)]
    user = User(events)
    assert len(user.profile.records) == MAX_RECORDS
    assert all(user.outcomes)
    assert not any(user.take(events))


def test_reports_and_impressions_do_not_crowd_out_history():
    reports = [event("u", "film", "watch", 10 + n, watch_ratio=n / 3000) for n in range(3000)]
    events = [
        event("u", "first"),
        *reports,
        *(event("u", n, "impression", 4000 + n // 10) for n in range(3000)),
    ]
    user = User(events)
    assert len(user.profile.records) < 2 * MAX_MINOR_RECORDS + 20
    assert digest(user.profile.records, TABLE)["strength"][:2].tolist() == pytest.approx([0.3, 1])
    assert set(user.outcomes) >= {APPLIED} and not any(outcome & FLAGGED for outcome in user.outcomes)
    assert not any(user.take(events))


@pytest.mark.parametrize(
    ("gap", "first_flagged"),
    [
        (lambda rng: rng.uniform(0.003, 0.1), 600),
        (lambda rng: rng.uniform(0.003, 2), 2500),
        (lambda rng: 5, 199),
    ],
    ids=["burst", "tireless", "metronome"],
)
def test_a_bot_stops_feeding_shared_counts_until_it_has_been_quiet_for_a_day(gap, first_flagged):
    rng = random.Random(0)
    times = np.cumsum([gap(rng) for _ in range(first_flagged + 50)]).tolist()
    user = User([event("u", n, at=at) for n, at in enumerate(times)])
    assert [bool(outcome & FLAGGED) for outcome in user.outcomes] == [False] * first_flagged + [True] * 50
    assert user.gains.total() == pytest.approx(0.3 * first_flagged)
    assert len({item for item, _, _ in user.pairs}) == first_flagged - 1
    later = user.take([event("u", "x", at=times[-1] + 8000), event("u", "y", at=times[-1] + 90_000)])
    assert [bool(outcome & FLAGGED) for outcome in later] == [True, False]


@pytest.mark.parametrize("name", ["kuairand-pure", "online-retail", "deskdrop", "ml-100k", "ml-1m"])
def test_under_one_percent_of_a_real_log_is_flagged(real_log, name):
    from stream_rec.sources.files import read_events
    from stream_rec.sources.files.options import ReadOptions

    batch = read_events(real_log(name) / "events.csv.gz", SETTINGS, ReadOptions()).batch
    users, owners = np.unique(batch.users, return_inverse=True)
    outcomes = merge(Profiles.empty(len(users)), owners, to_records(batch, 2e9), TABLE).outcomes
    assert np.mean(outcomes & FLAGGED != 0) < 0.01


def test_a_larger_quantity_weighs_more_with_diminishing_returns():
    weights = [strength(("purchase", {"quantity": quantity})) for quantity in (1, 11, 21, 10_000)]
    assert weights[0] == strength(("purchase", {})) == 1.5
    assert weights[1] - weights[0] > weights[2] - weights[1] > 0
    assert weights[2] < weights[3] < 10


@pytest.mark.parametrize(
    ("name", "undoing"), [("like", "unlike"), ("bookmark", "unbookmark"), ("cart", "remove_from_cart")]
)
def test_an_undoing_event_takes_back_the_earlier_ones_in_any_order(name, undoing):
    others = [event("u", "a"), event("u", "b", name, 2), event("u", "c", at=5), event("u", "d", name, 7)]
    undone = [event("u", item, name, at) for item, at in (("c", 1), ("d", 3), ("e", 6))]
    undone += [event("u", item, undoing, at) for item, at in (("c", 4), ("d", 4.5), ("e", 8))]
    right = User(others)
    for seed in range(5):
        events = random.Random(seed).sample(others + undone, 10)
        user = User(*([one] for one in events))
        assert user.profile.in_force().records.tobytes() == right.profile.records.tobytes()
        assert (user.pairs, +Counter({item: round(gain, 4) for item, gain in user.gains.items()})) == (
            right.pairs,
            Counter({item: round(gain, 4) for item, gain in right.gains.items()}),
        )


def test_an_undoing_event_that_is_given_a_weight_is_an_event_like_any_other():
    settings = Settings(signals={"weights": {"unlike": -0.5}})
    batch, _ = EventParser(settings).parse_objects([event("u", "a", "like"), event("u", "a", "unlike", 1)])
    table = SignalTable.of(settings.signals)
    profile = merge(Profiles.empty(1), np.zeros(2, np.int64), to_records(batch, 2e9), table).profiles
    assert digest(profile.in_force().records, table)["strength"].tolist() == [0.5]


@pytest.mark.parametrize(
    "events",
    [
        [event("u", n // 100, "dwell", 5 * n, dwell_seconds=5) for n in range(3000)],
        [event("u", "page", "view", 5 * n) for n in range(1000)],
        [event("u", n, "rating", rating=4) for n in range(900)],
        [event("u", n, "purchase", n / 1e6) for n in range(900)],
        [event("u", n, "rating", n * 0.02, rating=4) for n in range(900)],
    ],
    ids=["dwell heartbeat", "heartbeat on one item", "one date", "one request", "upload of ratings"],
)
def test_what_apps_do_on_a_persons_behalf_is_no_bot(events):
    user = User(events)
    assert all(user.outcomes)
    assert not any(outcome & FLAGGED for outcome in user.outcomes)


def test_a_flag_expires_for_training_too_and_goes_with_the_events_that_caused_it():
    burst = [event("u", n, at=n / 100) for n in range(700)]
    flagged = User(burst, [event("u", "soon", at=100)])
    assert by_bots(flagged.profile).all()
    flagged.take([event("u", "later", at=3 * 86400)])
    assert by_bots(flagged.profile).tolist() == [False] * 199 + [True] * 502 + [False]
    left = remove(flagged.profile, np.arange(702) < 700, TABLE).profiles
    assert left.pack() == User([event("u", "soon", at=100), event("u", "later", at=3 * 86400)]).profile.pack()


def test_progress_reports_do_not_push_out_impressions():
    shown = [event("u", n, "impression", n) for n in range(50)]
    user = User(shown, [event("u", "film", "watch", 100 + 5 * n, watch_ratio=n / 1500) for n in range(1500)])
    assert digest(user.profile.records, TABLE)["impressions"].sum() == 50


def test_the_counts_are_the_sum_of_the_stored_votes_even_when_a_profile_is_trimmed():
    rng = random.Random(0)
    names = ["click", "impression", "impression", "watch", "dislike"]
    events = [
        event("u", rng.randrange(9000), rng.choice(names), n * 60 - rng.randrange(600)) for n in range(20_000)
    ]
    user = User(events[:19_900], *([one] for one in events[19_900:]))
    assert len(user.profile.records) == MAX_RECORDS
    votes = all_votes(user.profile)
    assert +pairs_of(votes.chain) == +user.pairs and not -user.pairs
    assert votes.hits["gain"].sum() == pytest.approx(user.gains.total(), rel=1e-4)
