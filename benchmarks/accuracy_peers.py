"""Put a split's questions to the peers, which run in an environment of their own."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from stream_rec.engine.classic.similarity import NEIGHBOURS
from stream_rec.engine.vectors.factorization import SGD_EPOCHS, SGD_RATE, SGD_RIDGE
from stream_rec.evaluation.history import History
from stream_rec.evaluation.plan import Plan
from stream_rec.evaluation.ratings import Ratings
from stream_rec.evaluation.run import fit_places
from stream_rec.evaluation.splits import Split, places_of
from stream_rec.settings import Settings
from stream_rec.signals.records import times_of

HERE = Path(__file__).parent
PYTHON = HERE.parent / ".venv-peers/bin/python"
LIST_PEERS = ("implicit-als", "implicit-knn", "rtrec-slim")


def _ask(peer: str, **task: Any) -> np.ndarray:
    if not PYTHON.exists():
        raise SystemExit(f"Make {PYTHON.parents[1]} from benchmarks/peers/requirements.txt first.")
    with tempfile.TemporaryDirectory() as folder:
        questions, answers = Path(folder, "questions.npz"), Path(folder, "answers.npy")
        np.savez(questions, **task)
        subprocess.run([PYTHON, HERE / "peers/accuracy.py", peer, questions, answers], check=True)
        return np.load(answers)


def peer_lists(peer: str, history: History, split: Split, plan: Plan) -> np.ndarray:
    """Lists of item keys, as `Judge` takes them. The peers know no negatives, and get the positive events."""
    played = History(split.played, history.names, history.table)
    order = np.argsort(places_of(split.played))
    places = np.flatnonzero(played.weights[order] > 0)
    records = split.played.records[order[places]]
    items = _ask(
        peer,
        users=played.users[order[places]],
        items=np.searchsorted(history.keys, records["item"]),
        times=times_of(records),
        item_count=len(history.keys),
        asked=split.users,
        places=np.searchsorted(places, split.places),
        fit_places=np.searchsorted(places, fit_places(split, plan)),
        k=plan.k,
    )
    return np.where(items >= 0, history.keys[items], np.uint64(0))


def surprise_ratings(model: str, known: Ratings, test: Ratings, settings: Settings) -> np.ndarray:
    """The predictions of scikit-surprise's equivalent of one of our models, with our constants."""
    return _ask(
        f"surprise-{model}",
        **known._asdict(),
        test_users=test.users,
        test_items=test.items,
        highest=1 + settings.signals.rating_max - settings.signals.rating_min,
        neighbours=NEIGHBOURS,
        sgd=[settings.training.factors, SGD_EPOCHS, SGD_RATE, SGD_RIDGE],
    )
