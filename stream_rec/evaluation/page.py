"""A report as one HTML page that loads nothing: the plots are inline SVG."""

import io
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_rec.evaluation.report import Figures, Report

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430 }
body { max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h1 { overflow-wrap: anywhere } h2 { margin-top: 2rem; font-size: 1.15rem }
svg { width: 100%; height: auto } section { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .6rem; text-align: right; border-bottom: 1px solid #d8dee6 }
td { white-space: nowrap }
th:first-child, td:first-child { text-align: left } dt { font-weight: 600 } dd { margin: 0 0 .5rem }
"""
_GLOSSARY = {
    "As cached": "NDCG of the list as it was cached at the user's previous event.",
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
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>"
        f"<h1>{escape(title)}</h1><p>{escape(report.summary())}</p>"
        f"{_plots(report)}{''.join(map(_table, tables))}<h2>Terms</h2><dl>{terms}</dl></html>"
    )


def _table(table: Figures) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
    return f"<h2>{escape(table.title)}</h2><section><table>{rows}</table></section>"


def _plots(report: Report) -> str:
    bars_height = 1 + 0.32 * len(report.rows)
    style: Any = {"axes.spines.top": False, "axes.spines.right": False, "text.parse_math": False}
    with matplotlib.rc_context(style):
        figure = Figure(figsize=(10, bars_height + 3.4), layout="constrained")
        grid = figure.add_gridspec(2, height_ratios=[bars_height, 3.4])
        top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        colours = [
            f"C{n}" if n < 10 else matplotlib.colormaps["tab20b"](n % 20) for n in range(len(report.rows))
        ]
        _plot_ndcg(top.subplots(), report, colours)
        precision, recall, coverage = bottom.subplots(1, 3)
        depths = np.arange(1, report.k + 1)
        for row, colour in zip(report.rows.values(), colours, strict=True):
            precision.plot(depths, row.scores.precision_by_depth, ".-", color=colour)
            recall.plot(depths, row.scores.recall_by_depth, ".-", color=colour)
            coverage.plot(100 * row.scores.coverage, row.scores.ndcg.value, "o", color=colour)
        precision.set(xlabel="K", title="Precision@K")
        recall.set(xlabel="K", title="Recall@K")
        coverage.set(xlabel="Coverage, %", title="NDCG against coverage")
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return svg.getvalue()[svg.getvalue().index("<svg") :]


def _plot_ndcg(axes: Axes, report: Report, colours: list) -> None:
    estimates = [row.scores.ndcg for row in report.rows.values()]
    margins = [(estimate.high or estimate.value) - estimate.value for estimate in estimates]
    axes.barh(list(report.rows), [estimate.value for estimate in estimates], xerr=margins, color=colours)
    cached = {name: row.cached.ndcg.value for name, row in report.rows.items() if row.cached}
    if cached:
        axes.scatter(
            list(cached.values()), list(cached), c="white", edgecolors="black", zorder=3, label="as cached"
        )
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    axes.invert_yaxis()
    axes.set(title=f"NDCG@{report.k}, with 95% intervals", xlim=(0, None))
