"""The Kafka offsets that this worker knows Redis to hold."""

from collections.abc import Iterable, Mapping, Sequence

from stream_rec.store import Store
from stream_rec.store.ledger import Commit, View


class Rewind(Exception):
    """Redis has lost commits that this worker saw, so reading must resume from Redis's own offsets."""


class Marks:
    """Every ledger has a mark for every partition: the first offset that is not applied to it.

    A batch moves the marks of the ledgers it touches, and `catch_up` those of the rest. So the lowest
    mark is always a safe place to resume from, and each ledger skips what it already has.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.applied: dict[str, int] = {}  # for each partition held, the offset up to which all is applied
        self._seen: dict[str, dict[str, int]] = {}  # by partition id, then ledger

    def check(self, views: Iterable[View]) -> None:
        for view in views:
            for partition_id, mark in view.marks.items():
                seen = self._seen.setdefault(partition_id, {})
                if view.keys.state in seen and (mark is None or mark < seen[view.keys.state]):
                    raise Rewind(f"Redis is behind on {partition_id}")
                if mark is not None:
                    seen[view.keys.state] = mark

    def commit(self, commits: Sequence[Commit], ends: Mapping[str, int]) -> list[bool]:
        """Make each commit together with its offsets. False where it has to be made again from a new view."""
        for commit in commits:
            commit.advance(ends)
        made = self._store.commit(commits)
        for commit, done in zip(commits, made, strict=True):
            for partition_id, end in ends.items() if done else ():
                self._seen.setdefault(partition_id, {})[commit.view.keys.state] = max(
                    end, commit.view.marks[partition_id] or 0
                )
        return made

    def resume(self, partition_id: str, log_start: int) -> int:
        """Take up a partition. Returns the offset to read from, and counts what retention took before it."""
        while True:
            self.release(partition_id)
            views = self._store.views([partition_id])
            marks = [mark for view in views if (mark := view.marks[partition_id]) is not None]
            lost = log_start - max(marks) if marks else 0
            commit = Commit(views[-1])
            commit.count(commit.view.keys.counters, {"lost": max(lost, 0)})
            if lost <= 0 or self.commit([commit], {partition_id: log_start})[0]:
                break
        self.applied[partition_id] = max(min(marks) if len(marks) == len(views) else 0, log_start)
        self.catch_up()
        return self.applied[partition_id]

    def release(self, partition_id: str) -> None:
        self.applied.pop(partition_id, None)
        self._seen.pop(partition_id, None)

    def catch_up(self) -> None:
        """Move the marks that batches passed by. This is also how an idle worker notices a restore."""
        if not self.applied:
            return
        views = self._store.views(list(self.applied))
        self.check(views)
        behind = [
            Commit(view)
            for view in views
            if any(
                mark is None or mark < self.applied[partition_id] for partition_id, mark in view.marks.items()
            )
        ]
        self.commit(behind, self.applied)
        self._store.progress.keep(self.applied)
