import numpy as np
import pytest

from stream_rec.errors import StreamRecError
from stream_rec.evaluation.plan import Plan, Protocol
from stream_rec.evaluation.player import Asking, Player
from stream_rec.evaluation.run import evaluate, fit_places, quietly
from stream_rec.evaluation.splits import make_split
from tests.evaluation.logs import SETTINGS, history_of, random_rows, walking_rows

EVENTS, USERS, ITEMS = 6000, 1000, 200


@pytest.mark.parametrize(
    "protocol", [protocol for protocol in Protocol if protocol is not Protocol.NEW_ITEMS]
)
def test_on_a_random_log_every_model_scores_at_chance(protocol):
    plan = Plan(protocol, ["hybrid", "trending", "item-knn", "als"], test_share=0.3, refits=2)
    report = evaluate(history_of(random_rows(EVENTS, USERS, ITEMS)), [], SETTINGS, plan)
    chance = 10 / (ITEMS - EVENTS / USERS)
    four_errors = 4 * np.sqrt(chance * (1 - chance) / report.counts["lists"])
    for row in report.rows.values():
        for scores in filter(None, [row.scores, row.cached]):
            assert scores.recall.value == pytest.approx(chance, abs=four_errors)


@pytest.mark.parametrize("protocol", [Protocol.REPLAY, Protocol.LEAVE_LAST_OUT])
def test_on_a_predictable_log_the_hybrid_is_nearly_always_right(protocol):
    plan = Plan(protocol, ["hybrid", "popularity"], refits=2)
    rows = evaluate(history_of(walking_rows(EVENTS, USERS, ITEMS)), [], SETTINGS, plan).rows
    assert rows["hybrid"].scores.ndcg.value > 0.9
    assert rows["popularity"].ndcg_change.high < -0.8


def test_a_misspelt_goal_event_is_refused():
    plan = Plan(models=["hybrid"], vary=["goal_events=like,purchse"])
    with pytest.raises(StreamRecError, match="'purchse' has no weight"):
        evaluate(history_of(random_rows(50, 5, 20)), [], SETTINGS, plan)


def test_lists_do_not_change_when_the_future_does():
    past, plan = walking_rows(2850, 300, ITEMS), Plan(refits=4)
    answers = []
    for seed in (1, 2):
        history = history_of(past + random_rows(150, 300, ITEMS + 50, seed))
        split = make_split(history, plan)
        asked = split.places < len(past)
        questions = split.users[asked], split.ends[asked], split.places[asked]
        askings = [Asking("hybrid", SETTINGS.ranking, *questions), Asking("user-knn", None, *questions)]
        player = Player(split.played, history.names, [], SETTINGS)
        answers.append(np.array(player.play(askings, fit_places(split, plan), 10, quietly)))
    assert answers[0].shape == (2, 150, 10)
    assert answers[0].all()
    assert np.array_equal(*answers)
