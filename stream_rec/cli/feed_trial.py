"""The options of `evaluate --feed`, read and checked before the log is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from stream_rec.cli.read_options import pairs_of, read_catalogue
from stream_rec.conditions import tree
from stream_rec.conditions.values import Untyped
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.plan import Plan
from stream_rec.settings import Settings
from stream_rec.sources.files.options import ReadOptions

if TYPE_CHECKING:
    from stream_rec.engine.feeds.feed import Feed
    from stream_rec.evaluation.report import Report


@dataclass(frozen=True)
class FeedTrial:
    feed: "Feed"
    attributes: dict[str, dict[str, Any]]  # by user id
    parameters: dict[str, Untyped]

    @classmethod
    def of(
        cls,
        name: str | None,
        users: Path | None,
        pairs: Sequence[str] | None,
        settings: Settings,
        plan: Plan,
        options: ReadOptions,
        has_catalogue: bool,
    ) -> "FeedTrial | None":
        """None with no feed. Raises StreamRecError."""
        if name is None:
            if users or pairs or plan.cart:
                raise StreamRecError("--users, --param and --cart need --feed.")
            return None
        from stream_rec.evaluation.feeds import checked_feed

        feed, attributes = checked_feed(name, settings, plan, has_catalogue), {}
        given = pairs_of(pairs, "NAME=VALUE, such as max_price=20")
        if users:  # a table of users is read as a catalogue is
            rows = read_catalogue(users, settings, options.for_catalogue({"item_id": "user_id"})).catalogue()
            attributes = {row.item_id: row.attributes for row in rows}
        known = {name for own in attributes.values() for name in own} | {"id"}
        for kind, found, warning in (
            (tree.USER, known, "No user has `user.{}`, so the rules see it as missing. Give it in --users."),
            (tree.PARAMETER, given, "The rules see `:{}` as missing. Give it with --param."),
        ):
            for missing in sorted({one for rule in feed.conditions for one in rule.names(kind)} - set(found)):
                typer.echo(warning.format(missing), err=True)
        return cls(feed, attributes, {name: Untyped(value) for name, value in given.items()})

    def evaluation(self, users: Iterable[str]) -> Callable[..., "Report"]:
        """In the place of `run.evaluate`, for a log whose events have these users."""
        from stream_rec.evaluation.feeds import Circumstances, evaluate_feed

        circumstances = Circumstances(list(dict.fromkeys(users)), self.attributes, self.parameters)
        return partial(evaluate_feed, feed=self.feed, circumstances=circumstances)
