"""The runner of the manual's commands must notice a page that is wrong."""

import pytest

from tests.support.printed import Page, matches

PAGE = """# A page

```toml title="a.toml"
# not a heading
k = 1
```

```sh
pip install nothing-at-all
cp a.toml \\
  b.toml    # it's a copy
```

## Reading

```console
$ tail -1 b.toml
k = {k}
$ echo 'two
lines' | wc -l
2
```
"""


def page_of(text, folder, group):
    (folder / "page.md").write_text(text)
    return Page(folder / "page.md", folder, group)


def test_files_are_saved_and_commands_run_up_to_a_heading(tmp_path, process_group):
    page = page_of(PAGE.format(k=2), tmp_path, process_group)
    page.run(until="Reading")
    assert (tmp_path / "b.toml").read_text() == "# not a heading\nk = 1\n"
    with pytest.raises(pytest.fail.Exception, match="It gave:\nk = 1"):
        page.run()


def test_a_command_that_fails_anywhere_in_a_pipe_fails_the_page(tmp_path, process_group):
    with pytest.raises(AssertionError, match="absent"):
        page_of("```sh\ncat absent | sort\n```\n", tmp_path, process_group).run()


def test_reprinting_mends_the_answer(tmp_path, process_group, monkeypatch):
    monkeypatch.setenv("STREAM_REC_TEST_REPRINT", "1")
    page = page_of(PAGE.format(k=2), tmp_path, process_group)
    page.run()
    assert page.path.read_text() == PAGE.format(k=1)


def test_only_white_space_dots_and_marked_lines_are_free():
    assert matches("a  b\nin ... s\n", "a b\nin 0.4 s")
    assert matches("a\nb  # may differ\nc\n", "a\nx\nc\n")
    assert not matches("a b\n", "a b c\n")
    assert not matches("", "a\n")
    assert not matches("a.c\n", "abc\n")


def test_json_may_be_laid_out_freely_and_varying_values_keep_their_shape():
    printed, varying = '{"id": "a", "ok": true,\n "at": {"x": 1}}', ["at"]
    assert matches(printed, '{"id":"a","ok":true,"at":{"x":2.5}}', varying)
    assert not matches(printed, '{"id":"a","ok":true,"at":{"x":2.5}}')
    for wrong in ('"id":"b","ok":true', '"id":"a","ok":1', '"id":"a"', '"id":"a","ok":true,"more":0'):
        assert not matches(printed, f'{{{wrong},"at":{{"x":1}}}}', varying)
    for wrong in ('{"x":null}', '{"y":1}', '{"x":"1"}'):
        assert not matches(printed, f'{{"id":"a","ok":true,"at":{wrong}}}', varying)


def test_standard_error_counts_only_where_it_is_asked_for(tmp_path, process_group):
    (page := tmp_path / "page.md").write_text("```console\n$ echo note >&2; echo result\nnote\nresult\n```\n")
    Page(page, tmp_path / "both", process_group, stderr=True).run()
    with pytest.raises(pytest.fail.Exception, match="It gave:\nresult"):
        Page(page, tmp_path / "output", process_group).run()
