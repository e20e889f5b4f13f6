"""Does an item's audience hold those who go on to take it, more than the most active users do?

    STREAM_REC_TEST_DATA=FOLDER python -m benchmarks.audience_accuracy kuairand-pure ml-1m

The first 90% of a log's events are played. For up to ITEMS random items that at least three known users
then respond to positively for the first time, the best 1% of the users who have not had the item are picked.
The figure is the share of those takers who are among them, averaged over the items.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.logs import locate
from stream_rec.engine.audience import Appeal, alike_items
from stream_rec.engine.engine import Engine
from stream_rec.engine.training.fit import learn
from stream_rec.engine.training.replay import Replay
from stream_rec.evaluation.estimates import mean
from stream_rec.evaluation.history import History
from stream_rec.settings import Settings
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles
from stream_rec.sources.files import read_events, read_items

ITEMS, PLAYED, PICKED = 300, 0.9, 0.01


def activity(past: Profiles, positive: np.ndarray, clock: float) -> dict[str, np.ndarray]:
    """Scores that know nothing of the item, from a flag for each positive record."""
    days, owners = (clock - past.records["second"].astype(float)).clip(0) / 86400, past.owners
    idle = np.full(len(past), np.inf)
    np.minimum.at(idle, owners, days)
    events = np.bincount(owners, positive, len(past))
    return {
        "most active": events,
        "most active in 30 days": np.bincount(owners, positive & (days < 30), len(past)),
        "most active, over the root of idle days": events / np.sqrt(1 + idle),
    }


def measure(path: Path) -> None:
    settings, items = Settings(), path.with_name("items.csv.gz")
    history = History.of(read_events(path, settings).batch, settings)
    catalogue, engine = read_items(items).catalogue() if items.exists() else [], Engine(settings)
    engine.update_catalogue(catalogue)
    replay = Replay(history.profiles, engine, history.names)
    replay.advance(int(len(history) * PLAYED))
    played = np.zeros(len(history), bool)
    played[replay.order[: replay.position]] = True
    past = replay.played()
    engine.use(learn(past, catalogue, settings, None, blend=False))
    # The stored votes know what came later, so they are cast again from the past alone.
    blank = past.records.copy()
    blank["vote"] = blank["flags"] = 0
    voted = merge(Profiles.empty(len(past)), past.owners, blank, engine.signals).profiles.in_force()

    known, firsts = np.diff(past.starts) > 0, history.firsts(history.weights != 0)
    takes = firsts[~played[firsts] & (history.weights[firsts] > 0) & known[history.users[firsts]]]
    wanted = np.flatnonzero(np.bincount(history.items[takes]) >= 3)
    plain, found = activity(past, history.weights[played] > 0, engine.clock), {}
    for item in np.random.default_rng(0).permutation(wanted)[:ITEMS]:
        key, takers = history.keys[item], history.users[takes[history.items[takes] == item]]
        own, had = Appeal(key, list(alike_items(engine.evidence, key)), engine.clock).scores(voted)
        for name, scores in ({"audience": own} | plain).items():
            best = np.argsort(-np.where(had, -1, scores), kind="stable")[: round(known.sum() * PICKED)]
            found.setdefault(name, []).append(np.isin(takers, best).mean())
    ours = np.array(found["audience"])
    print(f"{path.parent.name}: {known.sum():,} users, {len(ours)} items")
    for name, shares in found.items():
        _, low, high = mean(ours - shares, np.arange(len(ours)))
        lead = f"   the audience leads by {low:+.1%} to {high:+.1%}" if name != "audience" else ""
        print(f"  {name:42}{np.mean(shares):6.1%}{lead}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", help="The names of real logs.")
    for log in parser.parse_args().logs:
        measure(locate(log, Path()))
