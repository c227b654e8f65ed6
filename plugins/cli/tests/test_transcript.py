import random
import re

import pytest

from harness_core import (
    Action,
    ApprovalAnswered,
    CallDeferred,
    CallFinished,
    CallMade,
    CallStarted,
    ChildStarted,
    Decision,
    Pending,
    Reply,
    Stopped,
    Tagged,
    Text,
    TextDelta,
    TextWithdrawn,
    ToolCall,
)
from harness_core.frontend import request_text
from harness_plugin_cli.terminal.markdown import LONGEST_BLOCK, LONGEST_LINE, Blocks, Markdown
from harness_plugin_cli.terminal.painting import Painter
from harness_plugin_cli.terminal.transcript import Transcript
from harness_plugin_modes import ModeChanged

DOCUMENT = """\
# Title

A List<int>, a <b>tag</b> and [a link](https://example.org).

[note]: kept

1. first

   ```python
   def f():

       return 1
   ```

2. second

| name | value |
|---|---|
| a_very_long_name_that_cannot_be_broken_at_a_space_anywhere | 1 |

````
```
inside

```
````
The end."""
SHAPES = {
    "words": lambda n: f"w{n} ",
    "lines": lambda n: f"w{n}\n",
    "list": lambda n: f"- w{n}\n",
    "code": lambda n: f"w{n}\n" if n else "```python\nw0\n",
    "table": lambda n: f"| w{n} |\n" if n else "| head |\n|---|\n| w0 |\n",
}


def drawn(*events, columns=50):
    lines = []
    transcript = Transcript("s", Painter(lambda: columns, styled=False), lines.extend)
    for event in events:
        event.session = event.session or "s"
        transcript.show(event)
    return "\n".join(lines)


def test_a_reply_looks_the_same_however_it_is_cut_and_loses_nothing():
    whole, chance = drawn(Reply([Text(DOCUMENT)])), random.Random(1)
    for _ in range(10):
        cuts = sorted(chance.sample(range(len(DOCUMENT)), 60))
        pieces = [TextDelta(DOCUMENT[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert drawn(*pieces, Reply([Text(DOCUMENT)])) == whole
    for kept in ("List<int>", "<b>tag</b>", "https://example.org", "[note]: kept", "2. second", "where", "```"):
        assert kept in whole
    assert "…" not in whole


@pytest.mark.parametrize("shape", SHAPES)
def test_an_endless_block_is_drawn_in_bounded_parts_with_each_word_once(shape):
    pieces, blocks = [SHAPES[shape](n) for n in range(3000)], Blocks()
    parts = [part for piece in pieces for part, _ in blocks.feed(piece)]
    assert parts
    assert max(map(len, [*parts, blocks.tail(40)[0]])) <= LONGEST_BLOCK + 2 * LONGEST_LINE
    assert re.findall(r"w\d+", drawn(*map(TextDelta, pieces), Reply([]))) == [f"w{n}" for n in range(3000)]


def test_withdrawn_text_is_dropped_or_else_marked():
    again = TextWithdrawn(), TextDelta("Right."), Reply([Text("Right.")])
    assert drawn(TextDelta("Wrong"), *again).split() == ["Right."]
    assert re.fullmatch(r"\s*Wrong.\s+\(.*withdrawn.\)\s+Right.", drawn(TextDelta("Wrong.\n\nMore\n"), *again))


def test_a_childs_calls_are_named_and_its_text_stays_out():
    shown = drawn(
        ChildStarted("s.1", "scout"),
        TextDelta("private", session="s.1"),
        Reply([Text("private"), ToolCall("read_file", '{"path": "a\\u001b[2J"}', id="c")], session="s.1"),
        CallStarted("c", "read_file", Action("read"), session="s.1"),
        CallFinished("c", "read_file", "ok", [], session="s.1"),
    )
    assert shown.strip() == r"● [scout] read_file a\x1b[2J"


def test_a_request_shows_the_arguments_that_its_description_leaves_out():
    arguments = {"path": "a.txt", "recursive": True, "to": "everyone"}
    text = request_text(Pending("c", "ask", "s", "share", arguments, Action(paths=["/w/a.txt"])))
    assert text == "share needs approval\n  │ /w/a.txt\n  │ recursive: true\n  │ to: everyone"


def test_a_deferred_call_and_a_blocked_prompt_are_explained_and_code_is_coloured_and_wrapped():
    lines = []
    transcript = Transcript("s", Painter(lambda: 70), lines.extend)
    code = "```python\nif long:\n\treturn " + "word + " * 20 + "1\n```"
    for event in (
        Reply([Text(code), ToolCall("deploy", "{}", id="c")]),
        CallDeferred("c"),
        Tagged("tenant", "a"),
        Stopped("blocked", "It names a customer."),
    ):
        event.session = "s"
        transcript.show(event)
    shown = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))
    assert re.search(r"\x1b\[\d+mif", lines[1]) and shown.count("word") == 20 and "        return" in shown
    assert shown.endswith("○ deploy  still waits for approval\n\n■ Blocked: It names a customer.")


def test_a_tables_cells_are_aligned_and_only_the_wide_columns_wrap():
    table = """\
| name | size | note |
|:-:|--:|---|
| **a** | 1 | 中文 and `code` |
| | 22222 | several words that take more than one line |
| b \\| c | 3 | one_word_that_is_longer_than_its_column |
"""
    assert drawn(Reply([Text(table)]), columns=40).splitlines()[1:] == [
        "  name    size  note",
        "  ─────────────────────────────────────",
        "    a        1  中文 and code",
        "         22222  several words that take",
        "                more than one line",
        "  b | c      3  one_word_that_is_longer",
        "                _than_its_column",
    ]


def test_a_table_keeps_its_markup_and_its_place_among_other_blocks():
    text = (
        "- item\n\n  | a | b |\n  |---|---|\n  | **bold** | plain |\n\nBetween\n\n| c |\n|---|\n| [d](http://e.test) |"
    )
    shown = "\n".join(Painter(lambda: 40).wrapped(Markdown(text)))
    assert "\n     \x1b[1mbold\x1b[0m  plain\n\n  Between\n\n" in shown
    assert re.sub(r"\x1b\[\d+m", "", shown).endswith("\n  d (http://e.test)")


def test_a_call_is_drawn_with_the_arguments_that_it_ran_with():
    request = Pending("c", "ask", "s", "send", {"to": "everyone"})
    shown = drawn(
        Reply([ToolCall("send", '{"to": "everyone"}', id="c")]),
        ApprovalAnswered(request, Decision(True, arguments={"to": "ada"})),
        CallStarted("c", "send", Action()),
        CallFinished("c", "send", "ok", []),
    )
    assert shown.strip() == "● send ada"


def test_a_script_keeps_its_line_when_a_call_in_it_is_shown_by_its_effect():
    shown = drawn(
        Reply([ToolCall("run_code", '{"code": "plan()"}', id="outer")]),
        CallStarted("outer", "run_code", Action("session")),
        CallMade("inner", "set_mode", {}, by="outer"),
        CallStarted("inner", "set_mode", Action("session")),
        ModeChanged("plan"),
        CallFinished("inner", "set_mode", "ok", []),
        CallFinished("outer", "run_code", "ok", []),
    )
    assert shown.strip() == "• Mode: plan\n● run_code plan()"
