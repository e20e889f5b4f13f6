"""Every link between the pages of the manual leads somewhere, and the README leads to every page."""

import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose_of(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


def links_of(page):
    """Each link within the repository, as its text, its file and its anchor."""
    for link in re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page))):
        if "://" not in link:
            file, _, anchor = link.partition("#")
            yield link, (page.parent / file).resolve() if file else page, anchor


def anchors_of(page):
    """As GitHub makes them from the headings. A repeated one is numbered."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.+)$", prose_of(page), re.M):
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


def broken_links(page):
    return [
        link
        for link, file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]


def test_every_link_and_anchor_resolves():
    assert [f"{page.relative_to(ROOT)}: {link}" for page in PAGES for link in broken_links(page)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) - {file for _, file, _ in links_of(PAGES[0])} == set()


def test_a_missing_page_or_heading_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# `GET /v1/a-b`\n## Twice\n## Twice\n```sh\n# comment [a](code.md)\n```\n"
        "[a](#get-v1a-b) [`b`](a.md#twice-1) [c](https://example.com)\n"
        "[d](b.md) [e](#comment) [f](a.md#twice-2)"
    )
    assert broken_links(page) == ["b.md", "#comment", "a.md#twice-2"]
