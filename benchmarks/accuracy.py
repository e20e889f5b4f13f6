"""Print the tables of docs/accuracy.md, as Markdown. Every log is run with the default settings.

    STREAM_REC_TEST_DATA=FOLDER python -m benchmarks.accuracy [SECTION ...] [--log NAME ...]

hybrid    the hybrid and each of its scorers: replay on every log, and leave-last-out on ml-1m
published leave-last-out on ml-1m and the Amazon sets, for which others have published figures
trending  the learned trending list, beside counts that decay at one half-life
goals     the goals `next` and `taste`, on the next visit and in a per-user holdout
peers     implicit and rtrec, on the same questions
classic   the classic methods, in a per-user holdout of ml-100k's ratings
ratings   our rating predictors beside scikit-surprise's; fails if an RMSE differs by more than 0.01
skips     kuairand-pure with its skips and watch ratios, against every event taken as a click
controls  what diversity, damping and exploration cost and gain on ml-100k
feeds     the sources `together` and `again`, each beside its plain method
new-items the hybrid and the content scorer on items without events
texts     what a sentence model adds on online-retail; needs the `text` extra, and downloads TEXT_MODEL

FOLDER has one folder a log, with events.csv.gz and perhaps items.csv.gz and ratings.csv.gz.
"""

import argparse
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.accuracy_peers import LIST_PEERS, peer_lists, surprise_ratings
from benchmarks.accuracy_trends import HALF_LIVES, decayed_counts
from stream_rec.engine import classic
from stream_rec.evaluation.estimates import ratio, ratio_change
from stream_rec.evaluation.feeds import checked_feed, evaluate_feed
from stream_rec.evaluation.history import History
from stream_rec.evaluation.measures import Judge
from stream_rec.evaluation.plan import CONTROLS, ENGINE_MODELS, Plan, Protocol
from stream_rec.evaluation.player import Asking, Player
from stream_rec.evaluation.ratings import rating_errors, rmse, split_ratings
from stream_rec.evaluation.report import Figures, with_margin
from stream_rec.evaluation.run import evaluate, fit_places, quietly
from stream_rec.evaluation.splits import make_split
from stream_rec.schema.items import Item
from stream_rec.settings import Settings
from stream_rec.settings.events import kind_of
from stream_rec.signals.merge import merge
from stream_rec.signals.records import Profiles
from stream_rec.sources.files import read_events, read_items

SETTINGS = Settings()
LOGS = ("ml-1m", "ml-100k", "online-retail", "deskdrop", "kuairand-pure")
PUBLISHED_LOGS = ("ml-1m", "amazon-beauty", "amazon-sports")
TASTE = "goal=taste"
NEW_ITEM_LOGS = ("ml-1m", "ml-100k", "online-retail", "kuairand-pure", "amazon-beauty")
TEXT_MODEL = "hf://Xenova/all-MiniLM-L6-v2"
RMSE_TOLERANCE = 0.01
WITH_REPEATS = ("online-retail", "deskdrop")
PEER_REFITS = 5  # they start from scratch, or nearly, each time


def load(log: str, events: str = "events") -> tuple[History, list[Item]]:
    folder = Path(os.environ["STREAM_REC_TEST_DATA"], log)
    history = History.of(read_events(folder / f"{events}.csv.gz", SETTINGS).batch, SETTINGS)
    items = folder / "items.csv.gz"
    return history, read_items(items).catalogue() if items.exists() else []


def show(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def show_table(table: Figures) -> None:
    show(table.header, table.rows)


def runs(logs: Sequence[str]) -> list[tuple[str, Protocol]]:
    replays = [(log, Protocol.REPLAY) for log in logs]
    return replays + [("ml-1m", Protocol.LEAVE_LAST_OUT)] * ("ml-1m" in logs)


def hybrid(logs: Sequence[str]) -> None:
    def row(log: str, protocol: Protocol) -> list[str]:
        history, catalogue = load(log)
        models = [name for name in ENGINE_MODELS if catalogue or name != "content"]
        rows = evaluate(history, catalogue, SETTINGS, Plan(protocol, models)).rows
        ndcg = {name: f"{row.scores.ndcg.value:.3f}" for name, row in rows.items()}
        cached = rows["hybrid"].cached
        return [
            f"{log}, {protocol}",
            with_margin(rows["hybrid"].scores.ndcg),
            f"{cached.ndcg.value:.3f}" if cached else "",
            *(ndcg.get(name, "") for name in ENGINE_MODELS[1:]),
        ]

    show(["Log", "hybrid", "as cached", *ENGINE_MODELS[1:]], (row(*run) for run in runs(logs)))


def published(_: Sequence[str]) -> None:
    def row(log: str) -> list[str]:
        report = evaluate(*load(log), SETTINGS, Plan(Protocol.LEAVE_LAST_OUT, ["hybrid"]))
        return [log, with_margin(report.rows["hybrid"].scores.ndcg, ".4f")]

    show(["Log", "hybrid"], map(row, PUBLISHED_LOGS))


def trending(logs: Sequence[str]) -> None:
    def row(log: str) -> list[str]:
        (history, catalogue), plan = load(log), Plan(models=["trending"])
        learned = evaluate(history, catalogue, SETTINGS, plan).rows["trending"].scores.ndcg
        split = make_split(history, plan)
        judge = Judge(history, split)
        plain = (
            judge.ndcg(decayed_counts(history, split, seconds, plan.k)) for seconds in HALF_LIVES.values()
        )
        return [log, with_margin(learned, ".4f"), *(f"{ndcg.mean():.4f}" for ndcg in plain)]

    show(["Log", "trending", *HALF_LIVES], map(row, logs))


def goals(logs: Sequence[str]) -> None:
    def row(log: str, protocol: Protocol) -> list[str]:
        report = evaluate(*load(log), SETTINGS, Plan(protocol, ["hybrid"], [TASTE]))
        usual, taste = report.rows.values()
        figures = [f"{row.scores.ndcg.value:.3f}" for row in (usual, taste)]
        return [
            f"{log}, {protocol}",
            f"{report.counts['lists']:,}",
            *figures,
            with_margin(taste.ndcg_change, "+.3f"),
        ]

    trials = [(log, Protocol.NEXT_VISIT) for log in logs] + [("ml-100k", Protocol.RANDOM_HOLDOUT)] * (
        "ml-100k" in logs
    )
    show(["Log", "Lists", "next", "taste", "taste - next"], (row(*trial) for trial in trials))


def peers(logs: Sequence[str]) -> None:
    def row(log: str, protocol: Protocol) -> list[str]:
        history, plan = load(log)[0], Plan(protocol, refits=PEER_REFITS)
        split = make_split(history, plan)
        judge = Judge(history, split)
        scores = (judge.score(peer_lists(peer, history, split, plan)) for peer in LIST_PEERS)
        return [f"{log}, {protocol}", *(with_margin(score.ndcg) for score in scores)]

    show(["Log", *LIST_PEERS], (row(*run) for run in runs(logs)))


def classic_methods(_: Sequence[str]) -> None:
    plan = Plan(Protocol.RANDOM_HOLDOUT, ["hybrid", "popularity", *classic.MODELS], [TASTE])
    show_table(evaluate(*load("ml-100k", "ratings"), SETTINGS, plan).tables()[0])


def ratings(_: Sequence[str]) -> None:
    history, models = load("ml-100k", "ratings")[0], ("sgd", "user-knn-pearson", "item-knn-pearson")
    tested = make_split(history, Plan(Protocol.RANDOM_HOLDOUT)).tested
    known, test = split_ratings(history, tested, SETTINGS)
    ours = rating_errors(models, history, tested, SETTINGS)
    theirs = {name: rmse(surprise_ratings(name, known, test, SETTINGS), test) for name in models}
    rows = [[name, f"{ours[name].value:.4f}", f"{theirs[name].value:.4f}"] for name in models]
    show(["Model", "RMSE", "scikit-surprise"], [*rows, ["the mean rating", f"{ours['mean'].value:.4f}", ""]])
    if apart := [name for name in models if abs(ours[name].value - theirs[name].value) > RMSE_TOLERANCE]:
        raise SystemExit(f"More than {RMSE_TOLERANCE} from scikit-surprise: {', '.join(apart)}")


def as_clicks(history: History) -> Profiles:
    """The same records in the same places, each ingested again as a click."""
    records = history.profiles.records.copy()
    records["kind"], records["value"] = kind_of("click"), 0
    clicks = merge(Profiles.empty(len(history.profiles)), history.users, records, history.table).profiles
    if not np.array_equal(clicks.starts, history.profiles.starts):
        raise SystemExit("Taking the events as clicks changed their number, so the runs cannot be compared.")
    return clicks


def skips(_: Sequence[str]) -> None:
    """Both runs answer the same questions, and are judged by what the users really did."""
    history, catalogue = load("kuairand-pure")
    plan = Plan(targets=len(history))
    split = make_split(history, plan)
    judge, users = Judge(history, split), split.users
    asking = Asking("hybrid", SETTINGS.ranking, users, split.ends, split.places)
    measured = []
    for played in (split.played, as_clicks(history)):
        player = Player(played, history.names, catalogue, SETTINGS)
        (lists,) = player.play([asking], fit_places(split, plan), plan.k, quietly)
        skipped, met = judge.later(lists)
        measured.append(
            {
                "Later skipped, % of places": (100 * skipped, (lists != 0).sum(axis=1)),
                "Skipped when met, %": (100 * skipped, met),
                "NDCG@10": (judge.ndcg(lists), np.ones(len(lists))),
            }
        )
    aware, blind = measured

    def row(name: str) -> list[str]:
        form = ".4f" if name.startswith("NDCG") else ".2f"
        both = (with_margin(ratio(*run[name], users), form) for run in (aware, blind))
        return [name, *both, with_margin(ratio_change(aware[name], blind[name], users), f"+{form}")]

    show([f"{len(split):,} lists", "Skips and watch ratios", "All as clicks", "Difference"], map(row, aware))


def controls(_: Sequence[str]) -> None:
    plan = Plan(models=["hybrid"], vary=[f"{name}={value}" for name, value in CONTROLS.items()])
    show_table(evaluate(*load("ml-100k"), SETTINGS, plan).tables()[1])


def feeds(logs: Sequence[str]) -> None:
    settings = Settings(feeds={name: {"source": name} for name in ("together", "again")})
    trials = {"together, any cart": Plan(), "together, one item": Plan(cart=1), "again": Plan()}

    def rows(log: str) -> Iterable[list[str]]:
        history = load(log)[0]
        for trial, plan in trials.items():
            if trial != "again" or log in WITH_REPEATS:
                feed = checked_feed(trial.partition(",")[0], settings, plan, False)
                report = evaluate_feed(history, [], settings, plan, feed)
                plain, *_, own = report.rows.values()
                figures = [with_margin(plain.scores.ndcg), with_margin(own.scores.ndcg)]
                lists = f"{report.counts['lists']:,}"
                yield [log, trial, lists, *figures, with_margin(own.ndcg_change, "+.3f")]

    header = ["Log", "Source", "Lists", "Plain method", "Feed", "Difference"]
    show(header, (row for log in logs for row in rows(log)))


def by_content(log: str, protocol: Protocol, settings: Settings = SETTINGS) -> list[str]:
    """The NDCG of the hybrid and of the content scorer, after one fit."""
    rows = evaluate(*load(log), settings, Plan(protocol, ["hybrid", "content"], refits=1)).rows
    return [with_margin(row.scores.ndcg) for row in rows.values()]


def new_items(_: Sequence[str]) -> None:
    show(["Log", "hybrid", "content"], ([log, *by_content(log, Protocol.NEW_ITEMS)] for log in NEW_ITEM_LOGS))


def texts(_: Sequence[str]) -> None:
    choices = {"words": SETTINGS, "words and the model": Settings(training={"text_model": TEXT_MODEL})}
    rows = (
        [protocol, name, *by_content("online-retail", protocol, settings)]
        for protocol in (Protocol.NEW_ITEMS, Protocol.REPLAY)
        for name, settings in choices.items()
    )
    show(["Protocol", "Titles as", "hybrid", "content"], rows)


SECTIONS: dict[str, Callable[[Sequence[str]], None]] = {
    "hybrid": hybrid,
    "published": published,
    "trending": trending,
    "goals": goals,
    "peers": peers,
    "classic": classic_methods,
    "ratings": ratings,
    "skips": skips,
    "controls": controls,
    "feeds": feeds,
    "new-items": new_items,
    "texts": texts,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="default: all")
    parser.add_argument(
        "--log", action="append", help="the logs of the sections that run on several; default: all five"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")
    if "STREAM_REC_TEST_DATA" not in os.environ:
        print("Skipped: set STREAM_REC_TEST_DATA to the folder of real logs.")
        return
    for section in arguments.sections or SECTIONS:
        print(f"## {section}\n")
        SECTIONS[section](arguments.log or LOGS)


if __name__ == "__main__":
    main()
