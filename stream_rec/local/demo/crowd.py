"""A simulated audience: made-up viewers with distinct tastes, who react to the lists they are shown.

It knows nothing of how lists are made, and does no I/O. The same seed and lists give the same events.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from stream_rec.local.demo.titles import COUNTRIES, CREATORS, TITLES

SHOWN = 8  # the places of a list that a viewer sees
_ATTENTION = 0.85  # the chance of looking at a place, relative to the one above
_TASTES = (1.0, 0.4)  # for a viewer's first and second genre
_OTHER_TASTE = 0.04
_SEARCHING = 0.35  # the share of visits in which a viewer also looks for something without the list
_LEAVING = 0.06  # the share of visits that are a viewer's last; a newcomer takes the seat
_OLDEST_SECONDS = 90 * 86400

Event = dict[str, Any]


@dataclass(frozen=True)
class Video:
    item_id: str
    title: str
    genre: str
    appeal: float  # 0 to 1, to someone who likes the genre


@dataclass
class Person:
    user_id: str
    tastes: dict[str, float]  # by genre
    eagerness: float  # some click far more than others, which is why an experiment must count users
    attributes: dict[str, Any]
    seen: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)  # seen, but worth going back to


class Crowd:
    def __init__(self, size: int = 600, seed: int = 0) -> None:
        self._random = random.Random(seed)
        self._by_genre = {
            genre: [
                Video(f"{genre}-{number}", title, genre, self._random.betavariate(2, 2))
                for number, title in enumerate(titles, 1)
            ]
            for genre, titles in TITLES.items()
        }
        self._videos = {video.item_id: video for videos in self._by_genre.values() for video in videos}
        self._arrivals = 0
        self._arrived: list[Person] = []
        self._viewers = [self._newcomer() for _ in range(size)]

    def catalogue(self, now: float) -> list[dict[str, Any]]:
        """The videos, published in the three months before `now`. No attribute sways a viewer."""
        return [_entry(video, now) for video in self._videos.values()]

    def take_arrivals(self) -> list[Person]:
        """The viewers who have joined since the last call."""
        arrived, self._arrived = self._arrived, []
        return arrived

    def history(self, now: float, each: int = 6) -> list[Event]:
        """What everyone found alone in the hour before `now`, oldest first."""
        events = [
            event
            for viewer in self._viewers
            for _ in range(each)
            for event in self._search(viewer, now - self._random.uniform(1, 3600))
        ]
        return sorted(events, key=lambda event: event["timestamp"])

    def visitors(self, count: int) -> list[Person]:
        """Who comes next: different viewers, some of them for the first time."""
        seats = self._random.sample(range(len(self._viewers)), count)
        for seat in seats:
            if self._random.random() < _LEAVING:
                self._viewers[seat] = self._newcomer()
        return [self._viewers[seat] for seat in seats]

    def react(self, viewer: Person, items: Sequence[str], list_id: str | None, now: float) -> list[Event]:
        """The impressions of a served list, and the clicks, watches and skips that follow."""
        events = []
        for place, item_id in enumerate(items[:SHOWN]):
            events.append(_event(viewer, item_id, "impression", now))
            video = self._videos.get(item_id)
            if video is None or self._random.random() > _ATTENTION**place:
                continue
            liking = _liking(viewer, video)
            is_open = item_id not in viewer.seen or item_id in viewer.unfinished
            if is_open and self._random.random() < liking * viewer.eagerness:
                events += self._play(viewer, video, now)
            elif self._random.random() < 0.2 * (1 - liking) ** 4:
                events.append(_event(viewer, item_id, "skip", now))
        events = [event | {"list_id": list_id} for event in events]
        return events + (list(self._search(viewer, now)) if self._random.random() < _SEARCHING else [])

    def _newcomer(self) -> Person:
        self._arrivals += 1
        tastes = dict(zip(self._random.sample(list(TITLES), len(_TASTES)), _TASTES, strict=True))
        attributes = {"country": self._random.choice(COUNTRIES), "premium": self._random.random() < 0.3}
        viewer = Person(f"viewer-{self._arrivals}", tastes, self._random.betavariate(1.2, 2), attributes)
        self._arrived.append(viewer)
        return viewer

    def _search(self, viewer: Person, now: float) -> Iterator[Event]:
        unseen = [v for genre in viewer.tastes for v in self._by_genre[genre] if v.item_id not in viewer.seen]
        if unseen:
            [video] = self._random.choices(unseen, [_liking(viewer, video) ** 2 for video in unseen])
            yield from self._play(viewer, video, now)

    def _play(self, viewer: Person, video: Video, now: float) -> list[Event]:
        viewer.seen.add(video.item_id)
        share = min(max(self._random.gauss(0.4 + 0.7 * _liking(viewer, video), 0.2), 0.02), 1)
        (viewer.unfinished.add if share < 0.8 else viewer.unfinished.discard)(video.item_id)
        watch = _event(viewer, video.item_id, "watch", now) | {"watch_ratio": round(share, 2)}
        return [_event(viewer, video.item_id, "click", now), watch]


def _entry(video: Video, now: float) -> dict[str, Any]:
    draw = random.Random(video.item_id)
    return {
        "item_id": video.item_id,
        "title": video.title,
        "tags": [video.genre],
        "published_at": round(now - draw.uniform(3600, _OLDEST_SECONDS)),
        "attributes": {
            "creator": draw.choice(CREATORS),
            "minutes": draw.choice((4, 8, 12, 25, 45, 90)),
            "original": draw.random() < 0.25,
            "countries": sorted(draw.sample(COUNTRIES, draw.randint(3, len(COUNTRIES)))),
        },
    }


def _liking(viewer: Person, video: Video) -> float:
    return viewer.tastes.get(video.genre, _OTHER_TASTE) * video.appeal


def _event(viewer: Person, item_id: str, name: str, now: float) -> Event:
    return {"user_id": viewer.user_id, "item_id": item_id, "event": name, "timestamp": now}
