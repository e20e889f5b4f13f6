import numpy as np
import pytest

from stream_rec.errors import StreamRecError
from stream_rec.evaluation.plan import Plan, Protocol
from stream_rec.evaluation.run import evaluate
from stream_rec.evaluation.splits import make_split, places_of
from stream_rec.ids import item_key
from stream_rec.schema.items import Item
from tests.evaluation.logs import SETTINGS, history_of, random_rows

ITEMS, SHELVES = 400, 10
CATALOGUE = [Item(str(n), tags=(f"shelf{n % SHELVES}",)) for n in range(ITEMS)]
PLAN = Plan(Protocol.NEW_ITEMS, ["hybrid", "content", "content-dot"], test_share=0.5, refits=1)


def test_a_tenth_of_the_items_is_never_played_and_each_question_sees_only_the_past():
    history = history_of(random_rows(3000, 100, ITEMS))
    split = make_split(history, PLAN, CATALOGUE[:200])
    new = [item_key(item) for item in split.among]
    assert len(new) == 20
    assert max(map(int, split.among)) < 200
    assert not np.isin(split.played.records["item"], new).any()
    assert np.isin(history.profiles.records["item"][split.answers], new).all()

    seconds, asked_at = split.played.records["second"], history.profiles.records["second"][split.answers]
    assert split.places.tolist() == [np.count_nonzero(seconds < second) for second in asked_at]
    for user, end, place in zip(split.users, split.ends, split.places, strict=True):
        begin, after = split.played.starts[user : user + 2]
        assert end - begin == np.count_nonzero(places_of(split.played)[begin:after] < place) > 0


@pytest.mark.parametrize("loyal", [False, True])
def test_new_items_are_found_only_where_their_tags_tell_who_takes_them(loyal):
    rows = random_rows(5000, 500, ITEMS)
    if loyal:
        rows = [(user, item - item % SHELVES + user % SHELVES, event) for user, item, event in rows]
    for row in evaluate(history_of(rows), CATALOGUE, SETTINGS, PLAN).rows.values():
        assert row.scores.recall.value == pytest.approx(1 if loyal else 10 / 40, abs=0.1)


def test_the_protocol_needs_a_catalogue_and_by_default_compares_the_models_that_read_it():
    with pytest.raises(StreamRecError, match="needs --items"):
        Plan(Protocol.NEW_ITEMS).contenders(SETTINGS.ranking, has_catalogue=False)
    assert list(Plan(Protocol.NEW_ITEMS).contenders(SETTINGS.ranking, True)) == ["hybrid", "content"]
