"""Run by test_adding.py, with a model that was stored without the toy and the first item that it listed."""

import sys

import numpy as np

from stream_rec.engine import scorers
from tests.engine.scorers import toy


def check(older_model, older_first):
    scorers.SCORERS += (toy.SCORER,)

    from stream_rec.engine.query import Query
    from stream_rec.engine.ranking.blend import DEFAULT_BLEND, LearnedBlend
    from stream_rec.engine.ranking.features import ROW
    from stream_rec.engine.ranking.model import Model
    from tests.support.world import World, taste_events

    assert {"toy.follows", "toy.follows.log", "toy.known", "user.best_follower"} <= set(ROW)
    assert DEFAULT_BLEND.shares["toy"] > DEFAULT_BLEND.shares["content"]

    # What was stored before the toy existed ranks as it did.
    world = World().send(taste_events(users=400))
    world.engine.use(Model.from_arrays(np.load(older_model)))
    assert isinstance(world.engine.model.blend, LearnedBlend)
    assert set(world.engine.model.parts) == {"factors", "sequence", "content"}
    assert older_first in world.top("a1", 3)

    # Items come in a fixed cycle, and there are more of them than candidates.
    world = World().send([(f"u{n}", f"i{(7 * n + step) % 400}") for n in range(600) for step in range(6)])
    stored = world.train_a_blend().engine.model.to_arrays()
    assert (stored["toy_rows"].dtype, stored["toy_shares"].dtype) == (np.int64, np.float16)
    world.engine.use(Model.from_arrays(stored))
    assert world.engine.model.blend.linear[ROW["toy.follows"]] > 0
    assert world.engine.model.blend_weights()["toy"] > 0
    assert "toy" in world.train(blend=False).parts

    listing = world.send([("me", "i123")]).listing("me", Query(explain=True), weights={"toy": 1.0})
    assert listing.items[0] == "i124"
    assert listing.explanations[0].reasons == ["next after you clicked i123"]
    print("checked")


if __name__ == "__main__":
    check(*sys.argv[1:])
