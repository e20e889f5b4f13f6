"""Answer the questions that benchmarks/accuracy.py has saved, with a peer. Runs in .venv-peers.

accuracy.py PEER QUESTIONS.npz ANSWERS.npy
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import surprise
from implicit.nearest_neighbours import CosineRecommender
from peer_models import interactions, new_als, new_slim, user_items
from threadpoolctl import threadpool_limits

Task = dict[str, np.ndarray]


class Implicit:
    """Refitted from scratch. Each list is for the user's history at that moment."""

    def __init__(self, new_model: Callable, task: Task) -> None:
        self._new_model, self._task = new_model, task
        self._shape = task["users"].max() + 1, int(task["item_count"])
        self._liked: dict[int, set[int]] = defaultdict(set)

    def observe(self, events: slice) -> None:
        for user, item in zip(
            self._task["users"][events].tolist(), self._task["items"][events].tolist(), strict=True
        ):
            self._liked[user].add(item)

    def fit(self, known: int) -> None:
        self._model = self._new_model()
        matrix = user_items(self._task["users"][:known], self._task["items"][:known], self._shape)
        self._model.fit(matrix, show_progress=False)

    def recommend(self, user: int, k: int) -> list[int]:
        items = np.array(sorted(self._liked[user]), np.int32)
        if not len(items):
            return []
        row = user_items(np.zeros_like(items), items, (1, self._shape[1]))
        if isinstance(self._model, CosineRecommender):
            row = row.astype(np.float64)
        return self._model.recommend(0, row, N=k, recalculate_user=True)[0].tolist()


class Rtrec:
    """Takes each event at once, and refits the items that have new events."""

    def __init__(self, task: Task) -> None:
        self._task, self._model = task, new_slim()
        self._fitted, self._last_item = 0, -1

    def _events(self, events: slice) -> list[tuple]:
        return interactions(*(self._task[column][events] for column in ("users", "items", "times")))

    def observe(self, events: slice) -> None:
        arrived = self._events(events)
        self._model.add_interactions(arrived, update_interaction=True)
        # It cannot recommend while it holds an item numbered beyond its last fit.
        beyond = [event for event in arrived if event[1] > self._last_item]
        if beyond and self._fitted:
            self._model.fit(beyond, update_interaction=True, progress_bar=False)
        self._last_item = max((event[1] for event in beyond), default=self._last_item)

    def fit(self, known: int) -> None:
        self._model.fit(self._events(slice(self._fitted, known)), update_interaction=True, progress_bar=False)
        self._fitted = known

    def recommend(self, user: int, k: int) -> list[int]:
        return self._model.recommend(user, top_k=k)


def lists(new_peer: Callable, task: Task) -> np.ndarray:
    """Item numbers of shape (questions, k). A short list is topped up with the most popular items.

    Question q is put to user `asked[q]` after `places[q]` events; fits come after `fit_places` events.
    """
    peer, k, played = new_peer(task), int(task["k"]), 0
    fits = task["fit_places"].tolist()
    seen: dict[int, set[int]] = defaultdict(set)
    answers = np.full((len(task["asked"]), k), -1)

    def play(until: int) -> None:
        nonlocal played
        events = slice(played, until)
        peer.observe(events)
        for user, item in zip(task["users"][events].tolist(), task["items"][events].tolist(), strict=True):
            seen[user].add(item)
        played = until

    for question, (user, place) in enumerate(
        zip(task["asked"].tolist(), task["places"].tolist(), strict=True)
    ):
        while fits and fits[0] <= place:
            play(fits.pop(0))
            peer.fit(played)
            popular = np.argsort(-np.bincount(task["items"][:played]), kind="stable").tolist()
        play(place)
        offered = dict.fromkeys([*peer.recommend(user, k), *popular[: k + len(seen[user])]])
        items = [item for item in offered if item >= 0 and item not in seen[user]][:k]
        answers[question, : len(items)] = items
    return answers


def ratings(new_model: Callable[[Task], surprise.AlgoBase], task: Task) -> np.ndarray:
    """The predicted rating of each (`test_users`, `test_items`)."""
    known = pd.DataFrame({column: task[column] for column in ("users", "items", "values")})
    reader = surprise.Reader(rating_scale=(1, float(task["highest"])))
    model = new_model(task).fit(surprise.Dataset.load_from_df(known, reader).build_full_trainset())
    cells = zip(task["test_users"].tolist(), task["test_items"].tolist(), strict=True)
    return np.array([model.predict(user, item).est for user, item in cells])


def new_svd(task: Task) -> surprise.SVD:
    factors, epochs, rate, ridge = task["sgd"].tolist()
    return surprise.SVD(
        int(factors), int(epochs), init_std_dev=0.02, lr_all=rate, reg_all=ridge, random_state=0
    )


def new_knn(user_based: bool, task: Task) -> surprise.KNNWithMeans:
    options = {"name": "pearson", "user_based": user_based}
    return surprise.KNNWithMeans(int(task["neighbours"]), sim_options=options, verbose=False)


PEERS = {
    "implicit-als": partial(lists, partial(Implicit, new_als)),
    "implicit-knn": partial(lists, partial(Implicit, partial(CosineRecommender, K=100, num_threads=1))),
    "rtrec-slim": partial(lists, Rtrec),
    "surprise-sgd": partial(ratings, new_svd),
    "surprise-user-knn-pearson": partial(ratings, partial(new_knn, True)),
    "surprise-item-knn-pearson": partial(ratings, partial(new_knn, False)),
}

if __name__ == "__main__":
    name, questions, answers = sys.argv[1:]
    warnings.simplefilter("ignore")  # rtrec's solver warns once for each item that does not converge
    with threadpool_limits(1):
        np.save(answers, PEERS[name](dict(np.load(questions))))
