from stream_rec.schema.top_up import topped_up

TRENDING = [("b", 1.0), ("c", 0.5), ("d", 0.25), ("e", 0.125)]


def test_trending_items_follow_the_own_ones_once_and_score_no_higher():
    scores = topped_up({"a": 1.0, "b": 0.5}, TRENDING, 4)
    assert list(scores.items()) == [("a", 1.0), ("b", 0.5), ("c", 0.25), ("d", 0.125)]


def test_an_empty_list_becomes_trending_and_a_long_one_is_cut():
    assert list(topped_up({}, TRENDING, 9).items()) == TRENDING
    assert topped_up({"x": 3.0, "y": 2.0}, TRENDING, 1) == {"x": 3.0}
