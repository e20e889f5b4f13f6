import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_rec.roles.serve.paging import next_cursor, read_cursor, unseen


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.text(min_size=1), min_size=3, max_size=40, unique=True))
def test_a_cursor_remembers_exactly_the_earlier_pages(items):
    first = next_cursor([], items[:1])
    second = next_cursor(read_cursor(first), items[1:2])
    assert list(unseen(items, read_cursor(second))) == list(range(2, len(items)))


@pytest.mark.parametrize("spoil", [lambda c: c[:-3], lambda c: c[4:], lambda c: c + "AAAA", lambda c: "é"])
def test_a_damaged_cursor_is_refused(spoil):
    with pytest.raises(ValueError, match="next_cursor"):
        read_cursor(spoil(next_cursor([], ["a", "b", "c"])))
