"""The page of `evaluate --html`, in a real browser."""

import pytest

from stream_rec.evaluation.estimates import Estimate
from stream_rec.evaluation.measures import Scores
from stream_rec.evaluation.page import render
from stream_rec.evaluation.report import Report, Row

MARKUP = "</script><!--<img src=x onerror=alert(1)> & é🎬"

# For each canvas, the number of pixels in each strong colour. Axes, grids and text are grey.
COLOURS = """() => [...document.querySelectorAll("canvas")].map((canvas) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const counts = {};
  for (let at = 0; at < data.length; at += 4) {
    const colour = data.slice(at, at + 3);
    if (data[at + 3] === 255 && Math.max(...colour) - Math.min(...colour) > 60)
      counts[colour] = (counts[colour] ?? 0) + 1;
  }
  return counts;
})"""


def row(ndcg, k):
    value, curve = Estimate(ndcg, None, None), [ndcg * (1 + depth / 10) for depth in range(k)]
    return Row(Scores(*[value] * 4, ndcg, *[None] * 5, curve, curve), None, None)


@pytest.mark.parametrize(("width", "k"), [(1100, 10), (360, 1)])
def test_the_page_plots_every_model_loads_nothing_and_keeps_text_as_text(browser, tmp_path, width, k):
    counts = dict.fromkeys(["lists", "users_asked", "events", "users", "items"], 1)
    report = Report("replay", k, counts, {"hybrid": row(0.4, k), MARKUP: row(0.1, k)}, {}, {})
    path = tmp_path / "report.html"
    path.write_text(render(report, MARKUP), "utf-8")

    page, faults, requests = browser.new_page(viewport={"width": width, "height": 900}), [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: faults.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

    assert page.title() == page.inner_text("h1") == MARKUP
    assert page.locator("#names li").all_text_contents() == ["hybrid", MARKUP]
    assert page.locator("img").count() == 0
    bars, *others = page.evaluate(COLOURS)
    long, short = sorted(bars, key=bars.get, reverse=True)
    assert bars[long] / bars[short] == pytest.approx(4, rel=0.05)
    assert [{long, short} <= set(colours) for colours in others] == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert (faults, requests) == ([], [path.as_uri()])
