"""The textbook methods, fitted on demand from profiles. No I/O, and importing this package is light."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from stream_rec.errors import StreamRecError

if TYPE_CHECKING:
    import numpy as np

    from stream_rec.engine.classic.base import ClassicModel
    from stream_rec.schema.items import Item
    from stream_rec.settings import Settings
    from stream_rec.signals.pages import AllProfiles
    from stream_rec.signals.records import Profiles

CONTENT_MODELS = ("content-dot", "content-kmeans", "content-regression", "content-classifier")
MODELS = (
    "item-knn",
    "item-knn-pearson",
    "item-knn-llr",
    "user-knn",
    "user-knn-pearson",
    "als",
    "sgd",
    "svd",
    "pca",
    *CONTENT_MODELS,
)
RATING_MODELS = ("item-knn", "item-knn-pearson", "user-knn", "user-knn-pearson", "sgd")


def fit(
    name: str, history: "AllProfiles", catalogue: Sequence["Item"], settings: "Settings"
) -> "ClassicModel":
    """Fit one of MODELS. CONTENT_MODELS use only `catalogue`, and the others only `history`."""
    if name not in MODELS:
        raise StreamRecError(f"There is no classic model {name!r}. Choose from {', '.join(MODELS)}.")
    from stream_rec.signals.weights import SignalTable

    signals = SignalTable.of(settings.signals)
    if name in CONTENT_MODELS:
        from stream_rec.engine.classic.content import CONTENT

        return CONTENT[name](catalogue, signals)

    from stream_rec.engine.classic.collaborative import Factors, ItemKnn, UserKnn
    from stream_rec.engine.interactions import strengths

    keys, matrix = strengths(history, signals)
    side, knn, measure = name.partition("-knn")
    if not knn:
        return Factors(keys, matrix, signals, name, settings.training.factors)
    return (ItemKnn if side == "item" else UserKnn)(keys, matrix, signals, measure.lstrip("-") or "cosine")


def similar_users(model: "ClassicModel", profile: "Profiles", k: int) -> tuple["np.ndarray", "np.ndarray"]:
    """The at most `k` users most like `profile` under a `user-knn` or `user-knn-pearson` model.

    Returns their positions in the fitted history and their similarities, in (0, 1], best first. A user who
    is in that history finds themself: ask for one more and leave that one out.
    """
    from stream_rec.engine.classic.collaborative import UserKnn

    if not isinstance(model, UserKnn):
        raise TypeError("similar users need a user-knn model")
    return model.similar_users(profile, k)
