import pytest

from stream_rec.live.catalogue import read_items, scan_items
from stream_rec.live.health.status import status
from stream_rec.roles.train.texts import TextEmbedder
from stream_rec.sources.sentences import SentenceModel
from tests.support.inline import Inline
from tests.support.polling import eventually
from tests.support.roles import in_thread
from tests.support.sentence_model import MEANINGS, write_model

ITEMS = [{"item_id": word, "title": word.title()} for group in MEANINGS for word in group]


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path)


def vectors(system):
    return {item.item_id: item.text_vector for page in scan_items(system.store) for item in page}


def finish(embedder):
    while embedder.turn():
        pass


def test_the_trainer_embeds_old_and_new_items_and_similar_lists_follow_their_meaning(make_settings, model):
    system = Inline(make_settings(training={"text_model": model}))
    system.send_items(ITEMS[1:])
    with in_thread("train", system.settings):
        eventually(lambda: all(vectors(system).values()))
        system.send_items(ITEMS[:1])
        eventually(lambda: vectors(system)["sofa"])
    system.rank_until(
        lambda: (c := system.cached("similar:sofa")) and set(c.items[:2]) == {"couch", "settee"}
    )


def test_a_model_that_cannot_be_used_shows_in_the_status(make_settings, tmp_path):
    system = Inline(make_settings(training={"text_model": str(tmp_path / "missing")}))
    with in_thread("train", system.settings):
        eventually(
            lambda: (
                "No texts are embedded. Cannot use" in repr(status(system.settings, system.store)["workers"])
            )
        )


def test_only_a_change_of_text_drops_the_vector(settings, model):
    system = Inline(settings)
    system.send_items(ITEMS)
    embedder = TextEmbedder(model, system.store)
    finish(embedder)
    before = vectors(system)
    system.send_items(
        [{"item_id": "cup", "title": "Cup", "tags": ["sale"]}, {"item_id": "mug", "title": "Lamp"}]
    )
    assert vectors(system) == before | {"mug": b""}
    finish(embedder)
    assert vectors(system) == before | {"mug": before["lamp"]}


def test_what_is_sent_while_the_model_works_is_not_overwritten(settings, model, monkeypatch):
    system, embed = Inline(settings), SentenceModel.embedded
    system.send_items(ITEMS)
    changes = [
        {"item_id": "cup", "hidden": True},
        {"item_id": "mug", "title": "Lamp"},
        {"item_id": "sofa", "deleted": True},
    ]

    def interrupted(self, items):
        system.send_items(changes)
        return embed(self, items)

    monkeypatch.setattr(SentenceModel, "embedded", interrupted)
    embedder = TextEmbedder(model, system.store)
    embedder.turn()
    cup, mug, sofa = read_items(system.store, ["cup", "mug", "sofa"])
    assert (cup.hidden, bool(cup.text_vector)) == (True, True)
    assert (mug.title, mug.text_vector) == ("Lamp", b"")
    assert (sofa.deleted, sofa.text_vector) == (True, b"")
    embedder.turn()
    assert vectors(system)["mug"] == vectors(system)["lamp"]


def test_with_no_model_the_vectors_are_cleared_even_across_restarts(settings, model):
    system = Inline(settings)
    system.send_items([{"item_id": str(n), "title": "Cup"} for n in range(3000)])
    finish(TextEmbedder(model, system.store))
    assert all(vectors(system).values())
    while TextEmbedder(None, system.store).turn():
        pass
    assert not any(vectors(system).values())
    assert read_items(system.store, ["7"])[0].title == "Cup"
