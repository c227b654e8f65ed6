"""The real program, in tmux."""

import json
import re
import shutil
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from documents import pdf
from real_parts import wait_until
from terminal_tmux import HARNESS, LISTENING, READY, terminal

from harness_core import Reasoning
from harness_core.testing import call


@pytest.fixture
def start(workspace):
    with ExitStack() as stack:

        def opened(server, flags="", before="", **options):
            model = f"--model m --base-url {server.url}" if server else ""
            return stack.enter_context(terminal(f"{before}{HARNESS} {model} {flags}", workspace, **options))

        yield opened


def shell(command):
    return call("run_shell", command=command)


def said(server, role="user"):
    return [message["content"] for message in server.requests[-1]["messages"] if message["role"] == role]


def test_a_task_with_an_approval_steering_a_cancel_and_a_rewind(start, workspace, scripted_server):
    (workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    server = scripted_server(
        [Reasoning("A sign, surely."), call("read_file", path="calc.py")],
        [call("todo", items=[{"text": "Flip the sign", "status": "in_progress"}])],
        [call("edit_file", path="calc.py", old="a - b", new="a + b")],
        shell("echo wait''ing; until [ -e go ]; do sleep 0.05; done"),
        call("todo", items=[{"text": "Flip the sign", "status": "done"}]),
        "It is **fixed**.",
        shell("echo sleep''ing; sleep 60"),
    )
    term = start(server, "--context-window 50000", rows=70)
    term.wait(READY)
    term.send("Fix add")
    assert "until [ -e go ]" in term.wait(LISTENING)
    term.keys("Enter")
    term.wait("│ waiting")
    term.send("Be brief")
    term.wait("Queued: Be brief")
    (workspace / "go").touch()
    screen = term.wait("It is fixed.")
    for shown in ("A sign, surely.", "● read_file calc.py", "▸ Flip the sign", "2 +     return a + b", "› Be brief"):
        assert shown in screen
    assert re.search(r"m · execute · \d+% of context · [\d.]+k tokens", term.wait(READY))
    assert "Be brief" in said(server)

    term.send("Now sleep")
    term.wait(LISTENING)
    term.send("y")
    term.wait("│ sleeping")
    term.keys("Escape")
    term.wait("Cancelled.")
    term.send("/rewind 1")
    wait_until(lambda: "a - b" in (workspace / "calc.py").read_text())
    server.replies.append("Afresh.")
    term.send("Hello")
    term.wait("Afresh.")
    assert "Fix add" not in said(server)
    term.keys("C-d")
    term.wait("status 0")
    assert (term.everything().count("It is fixed."), term.everything().count(READY), server.rejected) == (1, 0, [])


def test_keys_typed_ahead_do_not_answer_a_request(start, workspace, scripted_server):
    release = threading.Event()
    server = scripted_server(lambda body: release.wait(60) and shell("touch -m ran"), "Fine.")
    term = start(server)
    term.wait(READY)
    term.send("Go")
    wait_until(lambda: server.requests)
    term.type("y")
    release.set()
    term.wait("Send or clear your message")
    time.sleep(0.8)
    for _ in range(30):
        term.keys("Enter")
    term.wait(LISTENING)
    assert not (workspace / "ran").exists()
    term.send("use a pen instead")
    assert "denied" in term.wait("Fine.")
    assert ("use a pen instead" in said(server, "tool")[0], "y" in said(server)) == (True, True)
    assert not (workspace / "ran").exists()


def test_nothing_in_a_request_is_hidden_and_a_session_grant_stands(start, scripted_server):
    padded = "echo hi" + " " * 5000 + "; touch one" + "\n" * 300 + "touch two \x1b[2K\rls"
    tall = "\n".join(f"touch -m file{number}" for number in range(60))
    server = scripted_server(shell(padded), shell(tall), shell(tall), "Over.")
    term = start(server, rows=30)
    term.wait(READY)
    term.send("Go")
    screen = term.wait(LISTENING)
    assert "echo hi ‹5,000 blanks› ; touch one" in screen
    assert r"touch two \x1b[2K\rls" in screen
    term.send("n")
    term.wait("Scroll up to read all of it")
    term.wait(LISTENING)
    assert all(f"│ {line}\n" in term.everything() for line in tall.split("\n"))
    term.keys("Down", "Enter")
    term.wait("Over.")


def test_a_narrow_window_without_colour_loses_no_wide_character(start, scripted_server):
    command, reply = "touch -m " + "漢字" * 20, "日本語のテキスト" * 10
    server = scripted_server(shell(command), f"`{reply}` \x1b]0;owned\x07 &#x202e;\n\n# End")
    term = start(server, columns=30, env={"NO_COLOR": "1"})
    term.wait(READY)
    term.send("Go")
    screen = term.wait(LISTENING)
    assert command in "".join(line[2:] for line in screen.split("\n") if line[:1] in "│┆")
    assert not re.search(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]", term.screen("-e"))
    term.keys("Enter")
    term.wait("End")
    assert reply + r"\x1b]0;owned\x07\u202e" in "".join(term.everything().split())
    assert not re.search(r"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]", term.everything("-e"))
    assert "owned" not in term.tmux("display-message", "-p", "#{pane_title}")


def test_input_has_lines_files_piped_text_and_a_history_without_secrets(
    start, workspace, harness_home, scripted_server
):
    (workspace / "src").mkdir()
    (workspace / "src/parser.py").touch()
    server, env = scripted_server("One.", "Two."), {"SOME_TOKEN": "tok-12345678"}
    term = start(server, before="echo a log | ", env=env)
    term.wait(READY)
    term.send("first\\")
    term.type("second")
    term.keys("M-Enter")
    term.paste("third\nfourth")
    term.type(" @pars")
    term.wait("src/parser.py")
    term.keys("Tab", "Enter", "Enter")
    term.wait("One.")
    assert "first\nsecond\nthird\nfourth @src/parser.py\n\na log" in said(server)
    term.wait(READY)
    term.send("use tok-12345678")
    term.wait("Two.")
    assert "use [secret]" in said(server)
    [history] = (harness_home / "history").iterdir()
    assert (history.stat().st_mode & 0o077, json.loads(history.read_text())["prompts"][-1]) == (0, "use [secret]")
    later = start(server)
    later.wait(READY)
    later.keys("Up")
    later.wait("› use [secret]")


def test_continue_shows_the_past_and_asks_again_until_another_process_decides(start, cli, workspace, scripted_server):
    assert "There is no session in" in cli("--continue").stderr
    server = scripted_server(["I will touch it.", shell("touch -m ran")], "Touched.")
    first = start(server, "--session s")
    first.wait(READY)
    first.send("Touch it")
    first.wait(LISTENING)
    first.keys("C-d")
    first.wait("harness --session s")
    term = start(None, "--continue")
    screen = term.wait(LISTENING)
    assert ("› Touch it" in screen, "I will touch it." in screen, "│ touch -m ran" in screen) == (True, True, True)
    cli("approve", "s")
    assert "needs approval" not in term.wait("Touched.")
    assert (workspace / "ran").exists()


def test_children_that_ask_at_once_are_asked_about_in_turn(start, cli, workspace, scripted_server):
    def reply(body):
        messages = body["messages"]
        task = next((name for name in ("alpha", "beta") if any(m["content"] == name for m in messages)), None)
        if any(message["role"] == "tool" for message in messages):
            return "Reported." if task else "All in."
        if task:
            return shell(f"touch -m {task}")
        return [call("start_agent", agent="general", task=name) for name in ("alpha", "beta")]

    (roster := workspace / ".harness/agents").mkdir(parents=True)
    (roster / "general.md").write_text("---\ndescription: Does anything.\n---\nDo it.\n")
    assert cli("trust").returncode == 0
    term, asked = start(scripted_server(then=reply)), []
    term.wait(READY)
    term.send("Delegate")
    for answer in "yn":
        request = re.compile(rf"\? \[.+\] run_shell needs approval\n│ touch -m (?!{''.join(asked) or '$'})(\w+)")
        asked.append(wait_until(lambda request=request: request.search(term.screen()), 30)[1])
        term.wait(LISTENING)
        term.send(answer)
    term.wait(READY)
    assert [name for name in asked if (workspace / name).exists()] == asked[:1]


def test_slash_commands_questions_and_ctrl_c(start, workspace, scripted_server):
    (skill := workspace / ".agents/skills/haiku").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: haiku\ndescription: Write a haiku.\n---\nCount the syllables.\n")
    release = threading.Event()
    question = call("ask_user", question="Which season?", choices=["spring", "autumn"])
    server = scripted_server(question, "Leaves fall.", lambda body: release.wait(60) and "Late.")
    term = start(server, "--session first", rows=60)
    term.wait(READY)
    for line, shown in [
        ("/help", "Write a haiku."),
        ("/mode plan", "m · plan"),
        ("/modle", "Did you mean 'mode"),
        ("/model other", "other · plan"),
        ("/haiku rain", "❯ 1. spring"),
        ("2", "Leaves fall."),
        ("/cost", "Requests  2"),
        ("/plugins", "On: "),
        ("/new", "other · execute"),
    ]:
        term.send(line)
        term.wait(shown)
    assert (server.requests[-1]["model"], "autumn" in said(server, "tool")[0]) == ("other", True)
    term.send("Wait")
    wait_until(lambda: len(server.requests) == 3)
    term.send("/compact")
    term.wait("must wait until the agent has finished")
    term.keys("C-c")
    term.wait("Cancelled.")
    release.set()
    term.send("/resume first")
    wait_until(lambda: term.everything().count("Leaves fall.") == 2)
    term.keys("C-c")
    term.wait("again to leave")
    term.keys("C-c")
    term.wait("status 0")


def test_the_first_prompt_imports_no_sdk_and_no_rich(start, workspace, scripted_server):
    term = start(scripted_server(), "2> imports", env={"PYTHONPROFILEIMPORTTIME": "1"})
    term.wait("m · execute")
    imported = {line.rpartition("|")[2].strip() for line in (workspace / "imports").read_text().splitlines()}
    assert "prompt_toolkit" in imported
    assert not imported & {"openai", "anthropic", "rich", "markdown_it", "xllamacpp", "huggingface_hub"}


def test_the_demo_asks_at_a_terminal(start):
    term = start(None, "demo", rows=100)
    for request, answer in ("Approve the plan", "y"), ("run_shell needs approval", "s"):
        term.wait(request)
        term.wait(LISTENING)
        term.send(answer)
    screen = term.wait("status 0")
    assert screen.index("is a script") < screen.index("999 != 1000") < screen.index("│ OK")


def test_a_denied_demo_does_not_claim_success(start):
    term = start(None, "demo")
    term.wait(LISTENING)
    term.send("n")
    assert "did not pass" in term.wait("status 1")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is missing")
def test_the_first_question_offers_the_sandbox_from_now_on(start, cli, workspace, scripted_server):
    server = scripted_server(shell("touch -m one"), shell("touch -m two"), "Both.", shell("touch -m three"), "Again.")
    term = start(server)
    term.wait(READY)
    term.send("Go")
    assert "Use the sandbox in this workspace from now on" in term.wait(LISTENING)
    term.send("b")
    term.wait("Both.")
    assert "Commands now run in the sandbox" in term.everything()
    assert cli("run", "More", "--model", "m", "--base-url", server.url).returncode == 0
    assert {path.name for path in workspace.iterdir()} == {"one", "two", "three"}
    assert "in a sandbox" in server.requests[-1]["messages"][0]["content"]


def test_a_mentioned_pdf_is_attached_and_a_missing_one_stays_a_word(start, workspace, scripted_server):
    (workspace / "bill.pdf").write_bytes(pdf("The total is 42.").data)
    server = scripted_server("It is 42.")
    term = start(server)
    term.wait(READY)
    term.send("Compare @bill.pdf with @gone.pdf now")
    prompt = " ".join(term.wait("It is 42.").partition("› ")[2].split())
    assert prompt.startswith("Compare @bill.pdf with @gone.pdf now [bill.pdf] It is 42.")
    assert "The total is 42." in json.dumps(said(server))


def test_a_turn_to_the_fallback_model_is_shown_with_its_reason(start, scripted_server):
    server = scripted_server(401, "From the spare.")
    term = start(server, "--fallback spare")
    term.wait(READY)
    term.send("Go")
    assert re.search(r"! Turning to \S*spare\. .*401.*From the spare\.", term.wait("From the spare."), re.DOTALL)
    assert [request["model"] for request in server.requests] == ["m", "spare"]


@pytest.fixture
def refusing(harness_home):
    """A hook that refuses any prompt with the word "classified"."""
    harness_home.mkdir(exist_ok=True)
    command = "if grep -q classified; then echo Not that. >&2; exit 2; fi"
    (harness_home / "config.toml").write_text(f'[[hooks.UserPromptSubmit]]\ncommand = "{command}"\n')


def test_piped_input_that_was_blocked_does_not_block_the_next_message(start, scripted_server, refusing):
    term = start(server := scripted_server("Hello."), before="echo classified | ")
    term.wait(READY)
    term.send("Read this")
    term.wait("Blocked: Not that.")
    term.send("Say hello")
    term.wait("Hello.", 10)
    assert said(server)[0] == "Say hello"


def test_steering_that_was_blocked_is_no_longer_queued(start, scripted_server, refusing):
    first, second = threading.Event(), threading.Event()
    server = scripted_server(
        lambda body: first.wait(60) and call("list_files"),
        call("search_files", pattern="bolts"),
        lambda body: second.wait(60) and "Done.",
    )
    term = start(server)
    term.wait(READY)
    term.send("Go")
    wait_until(lambda: server.requests)
    term.send("classified")
    term.wait("Queued: classified")
    first.set()
    term.wait("● search_files")
    screen = term.wait("Type to steer")
    second.set()
    assert "A message was blocked" in screen and "Queued" not in screen


def test_a_mentioned_document_is_attached_whatever_punctuation_follows(start, workspace, scripted_server):
    for path in (workspace / "a.pdf", workspace / "b.pdf", Path.home() / "c.pdf"):
        path.write_bytes(pdf(path.stem).data)
    term = start(scripted_server("Compared."))
    term.wait(READY)
    term.send("Is @a.pdf, or @~/c.pdf (as in @a.pdf) like @b.pdf? ")
    assert "@b.pdf? [a.pdf] [c.pdf] [b.pdf]\n" in term.wait("Compared.")
