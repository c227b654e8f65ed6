import random

from markdown_it import MarkdownIt

from harness_core import Action, Decision, Pending
from harness_plugin_acp.content import literal, shown_diff
from harness_plugin_acp.permissions import choices, request_content
from harness_plugin_files.diffs import unified_diff


def test_a_diff_gives_back_the_text_before_and_after():
    chance = random.Random(1)
    lines = ["a\n", "\n", "--- a\n", "+++ b\n", "@@ -1 +1 @@\n", "\\ No newline at end of file\n", " é\n"]
    for _ in range(300):
        old, new = ("".join(chance.choices(lines, k=3)) + chance.choice(["", "end"]) for _ in "12")
        if old != new:
            [diff] = shown_diff("/a", unified_diff("a", old.encode(), new.encode()))
            assert (diff.old_text, diff.new_text) == (old, new)


def test_distant_changes_are_a_diff_each_and_a_cut_is_said():
    old = "".join(f"{number}\n" for number in range(100))
    diff = unified_diff("a", old.encode(), old.replace("\n10\n", "\nten\n").replace("\n90\n", "\nninety\n").encode())
    first, second, remark = shown_diff("/a", diff + "\\ The rest of the diff is left out\n")
    assert "ten" in first.new_text and "ninety" in second.new_text and "left out" in remark.content.text


def test_text_stays_text_in_markdown():
    for text in "![x](a.png) <img src=a> *b* `c` &amp;", "```\n# Heading\n````\n![x](a.png)", "# Heading":
        [block] = [token for token in MarkdownIt().parse(literal(text)) if token.content]
        assert {child.type for child in block.children or ()} <= {"text"}
        assert "".join(token.content for token in block.children or [block]).removesuffix("\n") == text


def test_similar_commands_are_a_choice_only_when_they_are_offered():
    request = Pending("c", "ask", "s", "run_shell", {}, Action(command="pytest -x"), offer="exactly `pytest -x`")
    assert "similar-session" not in choices(request)
    request.similar_offer = "`pytest ...`"
    assert choices(request)["similar-session"].decision == Decision(True, scope="session", similar=True)
    assert "Similar commands are `pytest ...`" in repr(request_content(request))
