"""A few lists of one feed that are made together, and all that they are made from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_rec.conditions import tree
from stream_rec.conditions.reading import Scope
from stream_rec.conditions.tree import Node
from stream_rec.conditions.values import Spelling
from stream_rec.engine.context import Context, read_context
from stream_rec.engine.feeds.feed import Feed
from stream_rec.engine.query import Query, Subject
from stream_rec.engine.ranking.filters import keys_of
from stream_rec.engine.ranking.model import Model
from stream_rec.engine.state.evidence import Evidence
from stream_rec.ids import item_key
from stream_rec.settings.events import SignalSettings
from stream_rec.signals.records import HEADER, LIKE, RECORD, Profiles
from stream_rec.signals.weights import SignalTable

_DEFAULT_SIGNALS = SignalTable.of(SignalSettings())


@dataclass(slots=True)
class Batch:
    """`profiles` and `subjects` have one row for each list. A list with no user has an empty profile."""

    evidence: Evidence
    model: Model
    signals: SignalTable
    pseudonym: Spelling
    feed: Feed
    query: Query
    now: float  # wall time, or ANY_TIME
    profiles: Profiles
    subjects: Sequence[Subject]

    def __len__(self) -> int:
        return len(self.subjects)

    def alone(self, row: int) -> "Batch":
        return replace(self, profiles=self.profiles[row], subjects=[self.subjects[row]])

    def users(self) -> Context:
        interests = [subject.interests for subject in self.subjects]
        return read_context(self.evidence, self.signals, self.profiles, self.feed.ranking.repeat, interests)

    def items(self, seeds: Sequence[Sequence[str]]) -> Context:
        """The context of imaginary users who have each liked these items and nothing else."""
        keys = keys_of([item_id for own in seeds for item_id in own])
        records = np.zeros(len(keys), RECORD)
        records["item"], records["kind"] = keys, LIKE
        profiles = Profiles(np.zeros(len(seeds), HEADER), records, np.cumsum([0, *map(len, seeds)]))
        context = read_context(self.evidence, _DEFAULT_SIGNALS, profiles, {})
        context.personal = context.recent[:, 0] >= 0
        return context

    @property
    def second(self) -> float:
        """What `now` is in a condition. In a replay, that is the stream's time."""
        return (self.now if self.now >= 0 else self.evidence.trends.clock.now) // 1

    @property
    def filters(self) -> tuple[Node, ...]:
        """The feed's and the request's."""
        query, filters = self.query, self.feed.filters
        if query.filter:
            filters += (query.filter,)
        if query.tags:
            filters += (tree.tagged(tuple(query.tags), query.all_tags),)
        return filters

    def scope(self, subject: Subject, seeds: Sequence[str]) -> Scope:
        entry = self.evidence.catalogue.entry
        known = [found for seed in seeds if (found := entry(item_key(seed)))] if seeds else ()
        return Scope(
            self.second, subject.user_id, subject.attributes, known, self.query.parameters, self.pseudonym
        )
