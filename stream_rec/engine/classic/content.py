"""Models that know an item by its metadata alone, so it needs no events."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix, vstack
from sklearn.cluster import MiniBatchKMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from stream_rec.engine.classic.base import ClassicModel
from stream_rec.engine.state.embeddings import SKETCH_WEIGHTS, sketch
from stream_rec.engine.state.terms import Terms, named_terms, scaled, unit_terms
from stream_rec.ids import item_key
from stream_rec.schema.items import Interests, Item
from stream_rec.signals.weights import SignalTable

RECENCY = 0.95  # an item's weight against the one after it
MAX_CLUSTERS = 64
MAX_CLUSTER_TERMS = 20_000
MAX_EXAMPLES = 500


class _Content(ClassicModel):
    """Holds one sparse row of terms for each catalogue item that has metadata."""

    def __init__(self, catalogue: Sequence[Item], signals: SignalTable) -> None:
        described = {item_key(item.item_id): terms for item in catalogue if (terms := self._terms(item))}
        keys = sorted(described)
        super().__init__(np.array(keys, np.uint64), signals)
        rows = [described[key] for key in keys]
        names = dict.fromkeys(term for terms in rows for term in terms)
        self._vocabulary = {term: column for column, term in enumerate(names)}
        self._vectors = self._matrix(rows)

    def _terms(self, metadata: Item | Interests) -> Terms:
        """An embedding enters as its sketch, and counts as much as all the rest."""
        terms = unit_terms(metadata)
        if isinstance(metadata, Interests) or not any(metadata.embedding):
            return terms
        numbers = sketch(np.array([metadata.embedding]))[0].tolist()
        return scaled(
            terms | {f"~{n}": w for n, w in zip(numbers, SKETCH_WEIGHTS.tolist(), strict=True)}, 1.0
        )

    def _matrix(self, rows: Sequence[Terms]) -> csr_matrix:
        starts = np.cumsum([0, *map(len, rows)])
        columns = np.array([self._vocabulary[term] for terms in rows for term in terms], np.int32)
        weights = np.array([weight for terms in rows for weight in terms.values()], np.float64)
        return csr_matrix((weights, columns, starts), shape=(len(rows), len(self._vocabulary)))

    def _stated(self, interests: Interests | None) -> csr_matrix:
        terms = self._terms(interests) if interests else {}
        return self._matrix([{term: weight for term, weight in terms.items() if term in self._vocabulary}])

    def _reads(self, interests: Interests | None) -> bool:
        return self._stated(interests).nnz > 0

    def _taste(self, columns: np.ndarray, values: np.ndarray, interests: Interests | None) -> np.ndarray:
        """Stated interests plus the mean of the user's items, weighted by signed strength and recency."""
        weights = values * RECENCY ** np.arange(len(values))[::-1]
        return (
            self._stated(interests).toarray()[0] + (weights / np.abs(weights).sum()) @ self._vectors[columns]
        )


class DotProduct(_Content):
    """taste . item, with tags and features at their stated size: (0.9, 0.1) . (0.9, 0.1) is 0.82."""

    def _terms(self, metadata: Item | Interests) -> Terms:
        return super()._terms(metadata) | named_terms(metadata)

    def _score(self, columns: np.ndarray, values: np.ndarray, interests: Interests | None) -> np.ndarray:
        return self._vectors @ self._taste(columns, values, interests)


class Clusters(_Content):
    """k-means over the items. An item scores taste . its cluster's centre; the most typical comes first."""

    def __init__(self, catalogue: Sequence[Item], signals: SignalTable) -> None:
        super().__init__(catalogue, signals)
        if not len(self.keys):
            return
        # Centres are dense, so rare terms are left out.
        self._common = np.argsort(-self._vectors.getnnz(axis=0), kind="stable")[:MAX_CLUSTER_TERMS]
        points = self._vectors[:, self._common]
        clusters = min(math.ceil(math.sqrt(len(self.keys))), MAX_CLUSTERS)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # identical items
            kmeans = MiniBatchKMeans(clusters, n_init=3, random_state=0).fit(points)
        self._centres, self._cluster = kmeans.cluster_centers_, kmeans.labels_
        self._untypical = kmeans.transform(points).min(axis=1)

    def _score(self, columns: np.ndarray, values: np.ndarray, interests: Interests | None) -> np.ndarray:
        affinity = self._centres @ self._taste(columns, values, interests)[self._common]
        return affinity[self._cluster] * (1 - 1e-3 * self._untypical)


class Regression(_Content):
    """A ridge regression of one user's strengths on their items' terms, fitted at each request.

    It has no intercept, so an item like none of theirs is neutral and no unseen item serves as a negative.
    Stated interests count as one more liked item.
    """

    def _score(self, columns: np.ndarray, values: np.ndarray, interests: Interests | None) -> np.ndarray:
        examples = vstack([self._vectors[columns[-MAX_EXAMPLES:]], self._stated(interests)], format="csr")
        used = np.unique(examples.indices)
        coefficients = np.zeros(len(self._vocabulary))
        coefficients[used] = self._learn(examples[:, used], np.append(values[-MAX_EXAMPLES:], 1.0))
        return self._vectors @ coefficients

    def _learn(self, examples: csr_matrix, strengths: np.ndarray) -> np.ndarray:
        return Ridge(fit_intercept=False, solver="lsqr").fit(examples, strengths).coef_


class Classifier(Regression):
    """The same with a logistic regression of liked against not liked. The score is the log odds."""

    def _learn(self, examples: csr_matrix, strengths: np.ndarray) -> np.ndarray:
        # scikit-learn insists on two classes. Without an intercept, an empty example teaches it nothing.
        examples = vstack([examples, csr_matrix((1, examples.shape[1]))], format="csr")
        strengths = np.append(strengths, -1.0)
        model = LogisticRegression(fit_intercept=False, solver="liblinear", random_state=0)
        return model.fit(examples, strengths > 0, np.abs(strengths)).coef_[0]


CONTENT: dict[str, type[_Content]] = {
    "content-dot": DotProduct,
    "content-kmeans": Clusters,
    "content-regression": Regression,
    "content-classifier": Classifier,
}
