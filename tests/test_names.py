"""One meaning for each class name, so that a search for one finds one thing."""

import re
from collections import Counter
from pathlib import Path

import stream_rec


def test_no_public_class_name_is_used_twice():
    sources = Path(stream_rec.__file__).parent.rglob("*.py")
    names = Counter(
        name for path in sources for name in re.findall(r"(?m)^class ([A-Z]\w*)", path.read_text())
    )
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
