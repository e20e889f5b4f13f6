"""Print the table of docs/refresh.md: how accurate a plain Redis GET is under each budget of the refresh.

    STREAM_REC_TEST_DATA=FOLDER python -m benchmarks.refresh [LOG ...]

For a larger deployment, each of the log's users stands for as many as it takes to make that number.
"""

import argparse

from threadpoolctl import threadpool_limits

from benchmarks.accuracy import LOGS, SETTINGS, load, show
from stream_rec.evaluation.cache import as_cached, cached_places
from stream_rec.evaluation.measures import Judge
from stream_rec.evaluation.plan import Plan
from stream_rec.evaluation.player import Asking, Player
from stream_rec.evaluation.run import fit_places, quietly
from stream_rec.evaluation.splits import make_split
from stream_rec.settings import Settings

DEPLOYMENTS = {"1 million users": 10**6, "10 million": 10**7}


def row(log: str) -> list[str]:
    (history, catalogue), plan = load(log), Plan()
    split = make_split(history, plan)
    fresh = Asking("hybrid", SETTINGS.ranking, split.users, split.ends, split.places)
    crowds = [1, *(users / len(history.profiles) for users in DEPLOYMENTS.values())]
    places = [cached_places(split, SETTINGS, crowd=crowd) for crowd in crowds]
    places.append(cached_places(split, Settings(lists={"refresh_cores": 0})))
    askings = [fresh, *(as_cached(fresh, split, one) for one in places)]
    player, judge = Player(split.played, history.names, catalogue, SETTINGS), Judge(history, split)
    with threadpool_limits(1):
        answers = player.play(askings, fit_places(split, plan), plan.k, quietly)
    best, *cached = (judge.ndcg(answer).mean() for answer in answers)
    return [log, f"{best:.4f}", *(f"{ndcg:.4f} ({ndcg / best:.0%})" for ndcg in cached)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", nargs="*", default=LOGS)
    show(["Log", "Fresh", "Default", *DEPLOYMENTS, "No refresh"], map(row, parser.parse_args().logs))


if __name__ == "__main__":
    main()
