import json

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from stream_rec.cli.evaluate import evaluate
from stream_rec.engine import classic
from stream_rec.errors import StreamRecError
from stream_rec.evaluation.plan import ENGINE_MODELS


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Two tastes: a user rates items of their own parity 5, and now and then one of the others 1."""
    random = np.random.default_rng(0)
    rows = [
        f"{user};{item};{5 if user % 2 == item % 2 else 1};{1_700_000_000 + 60 * step}"
        for step, (user, item) in enumerate(random.integers([80, 60], size=(2500, 2)).tolist())
        if user % 2 == item % 2 or step % 2
    ]
    (tmp_path / "<b>log.csv").write_text("\n".join(["who;movieId;rating;timestamp", "1;2;eleven;", *rows]))
    (tmp_path / "items.csv").write_text("movieId,genres\n" + "".join(f"{n},kind{n % 2}\n" for n in range(60)))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*options):
    app = typer.Typer()
    app.command()(evaluate)
    arguments = ["<b>log.csv", "--column", "user_id=who", "--refits", "1", *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_tables_and_a_page(folder):
    result = run("--html", "report.html")
    page = (folder / "report.html").read_text("utf-8")
    for text in ("As cached", "Coverage", "RMSE", "diversity=", "popularity_damping=", "exploration="):
        assert text in result.stdout
        assert text in page
    assert "Rejected line 2" in result.stderr
    assert "&lt;b&gt;log.csv" in page


def test_json_for_every_model(folder):
    result = run("--json", "--model", "all", "--items", "items.csv", "--protocol", "holdout", "-k", "5")
    report = json.loads(result.stdout)
    assert list(report["models"]) == [*ENGINE_MODELS, *classic.MODELS]
    assert (report["k"], report["users"], len(report["models"]["als"]["recall_by_depth"])) == (5, 80, 5)
    ndcg = {name: model["ndcg"] for name, model in report["models"].items()}
    assert ndcg["hybrid"]["low"] < ndcg["hybrid"]["value"] < ndcg["hybrid"]["high"]
    assert report["rmse"]["user-knn-pearson"]["high"] < report["rmse"]["mean"]["low"]


def test_damping_lowers_the_popularity_bias(folder):
    models = json.loads(run("--json", "--model", "hybrid", "--vary", "popularity_damping=1").stdout)["models"]
    plain, damped = (model["popularity_bias"]["value"] for model in models.values())
    assert damped < plain


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model", "oracle"], "oracle.*item-knn"),
        (["--model", "content-dot"], "need --items"),
        (["--vary", "diversity=2"], "ranking.diversity"),
        (["--html", "nowhere/report.html"], "no such folder"),
        (["--min-user-items", "500"], "nothing to predict"),
        (["--column", "colour=who"], "'colour', which is no field"),
    ],
)
def test_mistakes_are_named(folder, options, message):
    with pytest.raises(StreamRecError, match=message):
        run(*options)
