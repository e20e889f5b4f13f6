import numpy as np
import pytest

from stream_rec.engine.engine import Engine
from stream_rec.engine.training.replay import Replay
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.plan import Plan, Protocol
from stream_rec.evaluation.splits import make_split, places_of
from tests.evaluation.logs import SETTINGS, history_of, random_rows, written


def named(history, records):
    return "".join(history.names[key] for key in records["item"].tolist())


def answers(history, split):
    return named(history, history.profiles.records[split.answers])


def played(history, split):
    return [named(history, split.played[user].records) for user in range(len(split.played))]


def test_a_replay_asks_before_each_first_positive_event_of_the_test_period():
    history = written("a1 b1 a2 b2 c1   a3 a1 b4- d5 a6")
    split = make_split(history, Plan(test_share=0.5))
    assert answers(history, split) == "356"
    assert split.places.tolist() == [5, 8, 9]


def test_next_visit_asks_once_as_each_later_visit_begins():
    pause = " z9-" * 31  # an event a minute
    history = written(f"a1 a2{pause} a3- b1 a4 a1 b2 a5{pause} b3")
    split = make_split(history, Plan(Protocol.NEXT_VISIT, test_share=0.9))
    assert (answers(history, split), split.answered.tolist()) == ("453", [0, 0, 1])
    assert split.places.tolist() == [33, 70]


def test_with_goal_events_a_target_is_the_first_event_that_led_to_one():
    rows = ["a 1 view", "a 2 view", "b 2 view", "a 3 purchase", "a 2 purchase", "b 1 view"]
    history = history_of(row.split() for row in ["c 1 view", *rows])
    split = make_split(history, Plan(test_share=0.9), goal_events=["purchase"])
    assert (answers(history, split), split.places.tolist()) == ("23", [2, 4])


def test_places_are_those_of_the_trainers_replay():
    history = history_of(random_rows(500, 20, 50))
    order = Replay(history.profiles, Engine(SETTINGS)).order
    assert places_of(history.profiles)[order].tolist() == list(range(500))


def test_leave_last_out_hides_every_users_last_item_and_what_follows():
    history = written("a1 a2 a3 a1 a4- b1 c2 c5")
    split = make_split(history, Plan(Protocol.LEAVE_LAST_OUT))
    assert (played(history, split), answers(history, split)) == (["12", "1", "2"], "35")
    assert played(history, make_split(history, Plan(Protocol.LEAVE_LAST_OUT, targets=1))) == ["12", "1", "2"]


def test_a_holdout_hides_the_latest_share():
    history = written("a1 a2 a3 a4 a5- a6 b1")
    split = make_split(history, Plan(Protocol.HOLDOUT, test_share=0.5))
    assert (played(history, split), answers(history, split)) == (["123", "1"], "46")


def test_a_random_holdout_hides_every_event_on_its_items():
    history = written("a1 a2 a3 a4 a5 a6 a1 a2 a3 a4 a5 a6")
    splits = [make_split(history, Plan(Protocol.RANDOM_HOLDOUT, test_share=0.5, seed=s)) for s in range(4)]
    for split in splits:
        assert sorted(played(history, split)[0] + 2 * answers(history, split)) == list("112233445566")
    assert len({answers(history, split) for split in splits}) > 1


def test_filters_repeat_until_every_user_and_item_has_enough():
    history = written("a1 a2 b1 b2 c2 c3 d3 d4").filtered(min_user_items=2, min_item_users=2)
    assert np.diff(history.profiles.starts).tolist() == [2, 2, 0, 0]


@pytest.mark.parametrize("protocol", Protocol)
@pytest.mark.parametrize("log", ["", "a1- a2- b1-"])
def test_a_log_with_nothing_to_predict_is_refused(protocol, log):
    with pytest.raises(StreamRecError, match="nothing to predict"):
        make_split(written(log), Plan(protocol))
