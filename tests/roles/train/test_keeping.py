import random

from stream_rec.roles.train.keeping import Kept, thinned

HOUR, DAY = 3600, 86400


def refits(days, count=16, room=1e9, size=lambda: 1):
    """The time of each refit, five minutes apart, with what is kept after it."""
    kept = []
    for number in range(days * DAY // 300):
        now = (number + 1) * 300
        kept = thinned([*kept, Kept(number, now - 300, size())], count, room, now)
        yield now, kept


def test_whenever_things_went_wrong_a_version_from_not_long_before_is_kept():
    for now, kept in refits(20):
        assert len(kept) <= 16 and kept[-1].fitted_at == now - 300
        ages = [now - version.fitted_at for version in kept]
        for noticed_after in (600, HOUR, 6 * HOUR, DAY):
            if now >= noticed_after:
                assert min(age for age in ages if age >= noticed_after) <= 3 * noticed_after
        assert min(now, 2 * DAY) <= max(ages) <= 7 * DAY + 300


def test_large_models_stay_within_the_memory_and_still_reach_back():
    rng = random.Random(0)
    for now, kept in refits(2, room=500, size=lambda: rng.randint(100, 120)):
        assert sum(version.size for version in kept) <= 500
        assert (kept[0].fitted_at, kept[-1].fitted_at) == (0, now - 300)


def test_a_version_that_was_rolled_back_goes_first_and_one_too_large_pushes_out_no_other():
    old, bad, last = Kept(1, 0, 10), Kept(3, 900, 10, undone=True), Kept(2, 300, 10)
    assert thinned([old, bad, last], 2, 100, 1000) == [old, last]
    assert thinned([old, Kept(2, 300, 101)], 2, 100, 1000) == [old]
    assert thinned([old, last], 0, 100, 1000) == []
