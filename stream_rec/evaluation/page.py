"""A report as one HTML page that loads nothing: it holds its figures, uPlot and the script for the plots."""

import json
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files

from stream_rec.evaluation.report import Figures, Report

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430 }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { overflow-wrap: anywhere } h2 { margin-top: 2rem; font-size: 1.15rem }
section { overflow-x: auto } figure { margin: 1.5rem 0 0 } figcaption { font-weight: 600; text-align: center }
.bars { display: grid; grid-template-columns: fit-content(45%) minmax(0, 1fr) }
.bars ul { margin: 0; padding: 0; min-width: 0; font-size: 13px; text-align: right }
.bars li { overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
.plots { display: grid; grid-template-columns: repeat(auto-fit, minmax(16rem, 1fr)) }
.plots figure { min-width: 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid #d8dee6 }
td { white-space: nowrap }
th:first-child, td:first-child { text-align: left } dt { font-weight: 600 } dd { margin: 0 0 .5rem }
"""
_GLOSSARY = {
    "As cached": "NDCG of the list that a Redis lookup would find, with the refresh at lists.refresh_cores.",
    "NDCG change": "The difference from the first row, on the same questions.",
    "Coverage": "The share of all items that appear in some list.",
    "Popularity bias": "How many users the listed items have, against the items that users chose. 1 is none.",
    "Variety": "1 minus the mean cosine between the audiences of two items in one list.",
    "New items": "The share of places held by items that few users had liked by then.",
    "Later skipped": "The share of places held by items that the user went on to skip or dislike.",
    "Skipped when met": "The same, as a share of the listed items that the user went on to act on.",
}


def render(report: Report, title: str) -> str:
    tables = report.tables()
    shown = {heading for table in tables for heading in table.header}
    terms = "".join(
        f"<dt>{term}</dt><dd>{escape(text)}</dd>" for term, text in _GLOSSARY.items() if term in shown
    )
    script = _asset("vendor/uPlot.iife.min.js") + _asset("evaluation/plots.js")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"<title>{escape(title)}</title><style>{_asset('vendor/uPlot.min.css')}{_STYLE}</style>"
        f"<h1>{escape(title)}</h1><p>{escape(report.summary())}</p>"
        f"{_plots(report)}{''.join(map(_table, tables))}<h2>Terms</h2><dl>{terms}</dl>"
        f"<!-- uPlot: {_asset('vendor/uPlot.LICENSE')} --><script>{script}</script></html>"
    )


def _asset(path: str) -> str:
    return files("stream_rec").joinpath(path).read_text("utf-8")


def _table(table: Figures) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
    return f"<h2>{escape(table.title)}</h2><section><table>{rows}</table></section>"


def _plots(report: Report) -> str:
    """The places that plots.js draws in, and its figures."""
    models = [
        {
            "name": name,
            "ndcg": row.scores.ndcg.value,
            "low": row.scores.ndcg.low,
            "high": row.scores.ndcg.high,
            "cached": row.cached.ndcg.value if row.cached else None,
            "precision": row.scores.precision_by_depth,
            "recall": row.scores.recall_by_depth,
            "coverage": row.scores.coverage,
        }
        for name, row in report.rows.items()
    ]
    # Without a `<`, no name can end the element.
    figures = json.dumps({"k": report.k, "models": models}).replace("<", "\\u003c")
    rings = ". Rings show the lists as cached." if any(row.cached for row in report.rows.values()) else ""
    captions = {"precision": "Precision@K", "recall": "Recall@K", "coverage": "NDCG against coverage"}
    small = "".join(
        f'<figure><figcaption>{caption}</figcaption><div id="{name}"></div></figure>'
        for name, caption in captions.items()
    )
    return (
        f"<figure><figcaption>NDCG@{report.k}, with 95% intervals{rings}</figcaption>"
        '<div class="bars"><ul id="names"></ul><div id="ndcg"></div></div></figure>'
        f'<div class="plots">{small}</div><script type="application/json" id="figures">{figures}</script>'
    )
