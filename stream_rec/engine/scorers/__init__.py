"""The scorers, one to a file. The blend's features, the candidates and the stored model follow from them.

To add one, write its file, list it here, and add its name to `settings.ranking.ScorerName`.
"""

from stream_rec.engine.scorers import (
    affinity,
    content,
    cooccurrence,
    factors,
    history,
    popularity,
    sequence,
    trending,
)
from stream_rec.engine.scorers.base import Scorer

# In the order in which they offer candidates.
SCORERS: tuple[Scorer, ...] = (
    popularity.SCORER,
    trending.SCORER,
    affinity.SCORER,
    cooccurrence.SCORER,
    factors.SCORER,
    sequence.SCORER,
    history.SCORER,
    content.SCORER,
)
