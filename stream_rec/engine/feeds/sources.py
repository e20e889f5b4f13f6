"""The sources, by the names that `settings.feeds.SourceName` allows."""

from stream_rec.engine.feeds.again import Again
from stream_rec.engine.feeds.blended import Because, Personal, Similar, Trending
from stream_rec.engine.feeds.newest import Newest
from stream_rec.engine.feeds.source import Source
from stream_rec.engine.feeds.together import Together
from stream_rec.engine.feeds.unfinished import Unfinished

SOURCES: dict[str, type[Source]] = {
    "personal": Personal,
    "trending": Trending,
    "similar": Similar,
    "because": Because,
    "together": Together,
    "newest": Newest,
    "continue": Unfinished,
    "again": Again,
}
