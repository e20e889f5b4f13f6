import math

import numpy as np
import pytest

from stream_rec.evaluation.estimates import mean, ratio_change
from stream_rec.evaluation.measures import Judge
from stream_rec.evaluation.plan import Plan, Protocol
from stream_rec.evaluation.splits import make_split
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from tests.evaluation.logs import written


def lists(*rows):
    return np.array([[0 if item == "." else item_key(item) for item in row] for row in rows], np.uint64)


def test_measures_worked_out_by_hand():
    # Held back: a likes 4 and 5 and skips 6; b likes 4.
    history = written("a1 a2 a3 a4 a5 a6- b1 b4")
    split = make_split(history, Plan(Protocol.HOLDOUT, test_share=0.5))
    scores = Judge(history, split, [Item("x"), Item("y")]).score(lists("645", "x2."))
    assert scores.precision.value == pytest.approx((2 / 3 + 0) / 2)
    assert scores.recall.value == pytest.approx((1 + 0) / 2)
    assert scores.mrr.value == pytest.approx((1 / 2 + 0) / 2)
    assert scores.ndcg.value == pytest.approx((1 / math.log2(3) + 1 / 2) / (1 + 1 / math.log2(3)) / 2)
    assert scores.recall_by_depth == pytest.approx([0, 0.25, 0.5])
    assert scores.coverage == 5 / 8
    assert scores.later_skipped.value == pytest.approx(1 / 5)
    assert scores.skipped_when_met.value == pytest.approx(1 / 3)
    assert scores.popularity_bias.value == pytest.approx((0 + 2 + 1 + 0 + 1) / (3 * 1.5 + 2 * 2))


def test_a_skip_counts_only_for_lists_asked_before_it():
    history = written("b1 b2 b3   a1 a7- a2")
    judge = Judge(history, make_split(history, Plan(test_share=0.5)))
    assert judge.later(lists("7", "7"))[0].tolist() == [1, 0]


def test_variety_is_low_for_items_with_the_same_audience():
    history = written("a1 a2 b3 c8 c9")
    judge = Judge(history, make_split(history, Plan(test_share=0.2)))
    assert judge.score(lists("12")).variety.value == pytest.approx(0)
    assert judge.score(lists("13")).variety.value == pytest.approx(1)


def test_an_item_is_new_until_enough_users_have_liked_it():
    history = written(" ".join(f"{user}1" for user in "abcdefghijklmnopqrstuvwxyz") + " a2")
    judge = Judge(history, make_split(history, Plan(test_share=0.01)))
    assert judge.score(lists("12")).new_items.value == 0.5


def test_intervals_hold_the_truth_when_a_users_answers_are_alike():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(50), 20)
    estimates = [mean(random.normal(size=50)[users] + random.normal(size=1000), users) for _ in range(400)]
    assert np.mean([estimate.low < 0 < estimate.high for estimate in estimates]) == pytest.approx(
        0.95, abs=0.03
    )
    assert mean(np.array([1.0, 3.0]), np.array([7, 7])) == (2, None, None)


def test_a_paired_change_is_free_of_the_noise_that_both_sides_share():
    noise, ones = np.random.default_rng(0).random(100), np.ones(100)
    assert ratio_change((noise + 0.01, ones), (noise, ones), np.arange(100)) == pytest.approx([0.01] * 3)
