"""The shell escape, the pickers and the shortcuts of the real program, in tmux."""

import json
import os
import threading

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document
from real_parts import wait_until
from terminal_tmux import HARNESS, LISTENING, READY, only_these_servers, terminal

from harness_core import Harness, UsageError
from harness_core.frontend import SlashCommands, served_models, switch_model
from harness_core.testing import ScriptedModel, call
from harness_plugin_cli import own_command
from harness_plugin_cli.terminal.completion import Mentions

SEARCHING = "Type to search"


def opened(server, workspace, flags="", **env):
    command = f"{HARNESS} --model m --base-url {server.url} {flags}"
    # No display, so that nothing reaches the clipboard of whoever runs the tests.
    return terminal(command, workspace, rows=50, env={"SHELL": "/bin/sh", "SSH_CONNECTION": "test", **env})


def test_own_commands_the_editor_whole_output_and_going_back(workspace, tmp_path, scripted_server):
    (editor := tmp_path / "edit").write_text('#!/bin/sh\nprintf " and count" >> "$1"\n')
    editor.chmod(0o755)
    server = scripted_server(
        [call("write_file", path="a.txt", content="a"), call("run_shell", command="seq 30000")], "Counted.", "Again."
    )
    with opened(server, workspace, "--yes", VISUAL=str(editor), SOME_TOKEN="tok-12345678") as term:
        term.wait(READY)
        term.send("!echo $((6 * 7)) $SOME_TOKEN; exit 3")
        term.wait("[Exit code 3]")
        term.send("!echo $$ > pid; echo sleep''ing; sleep 60")
        term.wait("│ sleeping")
        term.keys("Escape")
        term.wait("[Stopped by the user]")
        with pytest.raises(ProcessLookupError):
            os.kill(int((workspace / "pid").read_text()), 0)
        assert not server.requests

        term.type("Write")
        term.keys("C-g")
        term.wait("› Write and count")
        term.keys("Enter")
        assert "more lines (Ctrl+O)" in term.wait("Counted.")
        assert r"42 [secret]\n[Exit code 3]" in json.dumps(server.requests[0])
        term.keys("C-o")
        wait_until(lambda: "\n29000\n29001\n" in term.everything())

        term.send("/diff")
        term.wait("+++ b/a.txt")
        assert "\x1b[32m+a" in term.screen("-e")
        term.send("/copy")
        term.wait("Copied")
        assert term.tmux("show-buffer") == "Counted."
        term.send("/export talk.md")
        term.wait("Wrote the conversation")
        assert "## User\n\nWrite and count" in (workspace / "talk.md").read_text()
        term.send("/export talk.md")
        term.wait("exists already")

        term.wait(READY)
        term.keys("Escape")
        term.wait("Press Esc again")
        term.keys("Escape")
        term.wait("❯   1  Write and count")
        term.keys("Enter")
        term.wait("Went back to before turn 1")
        assert not (workspace / "a.txt").exists()
        term.send(" slowly")
        term.wait("Again.")
        sent = json.dumps(server.requests[-1])
        assert "Write and count slowly" in sent and "Counted." not in sent
        term.send("/quit")
        term.wait("status 0")


def test_modes_pickers_and_the_bell(workspace, harness_home, scripted_server):
    def bells():
        return (workspace / "screen").read_bytes().count(b"\a")

    release = threading.Event()
    write = call("write_file", path="a.txt", content="a")
    replies = (
        lambda body: release.wait(60) and write,
        "Not in plan mode.",
        call("run_shell", command="touch -m x"),
        "Ok.",
    )
    server = scripted_server(*replies, models=["m", "tiny-coder", "big-thinker"])
    harness_home.mkdir(exist_ok=True)
    (harness_home / "config.toml").write_text(only_these_servers(server.url))
    with opened(server, workspace, "--session first --set cli.long_turn_seconds=0") as term:
        term.wait(READY)
        term.tmux("pipe-pane", f"cat > {workspace}/screen")
        term.send("/model tiny-codr")
        term.wait("Did you mean 'tiny-coder'")
        term.send("/model")
        term.wait("big-thinker")
        term.send("tcod")
        term.wait("tiny-coder · execute")

        term.send("Write about walruses")
        wait_until(lambda: server.requests)
        term.keys("BTab")
        term.wait("Mode: plan")
        release.set()
        term.wait("Not in plan mode.")
        assert (server.requests[0]["model"], (workspace / "a.txt").exists()) == ("tiny-coder", False)
        wait_until(lambda: bells() == 1)
        term.keys("BTab", "G", "o", "Enter")
        term.wait(LISTENING)
        wait_until(lambda: bells() == 2)
        term.send("n")
        term.wait("Ok.")

        term.send("/clear")
        assert "walruses" not in term.wait("This is a new session")
        term.send("/sessions")
        term.wait(SEARCHING)
        term.type("zebra")
        term.wait("Nothing matches")
        term.keys("Escape")
        term.wait(READY)
        term.send("/resume")
        term.wait(SEARCHING)
        term.send("first")
        term.wait("Not in plan mode.")


def test_a_mention_is_fuzzy_and_follows_gitignore(workspace):
    def offered(typed):
        return [found.text for found in Mentions(workspace, dict).get_completions(Document(typed), CompleteEvent())]

    for path in "src/user_parser.py", "src/parser.py", "build/parser.py", ".github/ci.yml", "a[1]^.txt", "run.log":
        (workspace / path).parent.mkdir(exist_ok=True)
        (workspace / path).touch()
    (workspace / ".gitignore").write_text("build/\n*.log\n")
    assert offered("@parser") == ["@src/parser.py", "@src/user_parser.py"]
    assert offered("@usrpars") == ["@src/user_parser.py"]
    assert offered("@spars") == ["@src/parser.py", "@src/user_parser.py"]
    assert (offered("@ghci"), offered("@[]^"), offered("@run.log")) == (["@.github/ci.yml"], ["@a[1]^.txt"], [])


async def test_context_counts_by_plugin_and_leaves_no_session_behind(workspace):
    (workspace / "long.txt").write_text("some words here\n" * 500)
    model = ScriptedModel(call("read_file", path="long.txt"), "Read.")
    async with Harness(model, workspace=workspace, context_window=100_000) as harness:
        commands = SlashCommands(harness, [])
        assert "of 100,000" in (await commands.call("s", "context")).text
        assert await harness.store.sessions() == []
        await harness.run((await commands.call("s", "init")).prompt, session="s")
        rows = (await commands.call("s", "context")).text.split("\n")
    owner, tools, results = rows[3].replace(",", "").split()
    assert owner == "files" and 0 < int(tools) < int(results)
    assert any(row.startswith("your messages") for row in rows)


async def test_a_model_that_the_server_does_not_list_needs_a_tag_or_force(scripted_server):
    async with Harness("openai:a", base_url=scripted_server(models=["a", "b:latest"]).url, api_key="key") as harness:
        assert await served_models(harness) == ["openai:a", "openai:b:latest"]
        assert await switch_model(harness, "b") == "b"
        with pytest.raises(UsageError, match="has no model 'c'"):
            await switch_model(harness, "c")
        assert harness.agent.model == "b"
        assert await switch_model(harness, "c --force") == "c"


async def test_an_own_command_does_not_wait_for_what_it_leaves_in_the_background(workspace):
    outcome = await own_command.run_command("sleep 60 & echo $!", workspace, lambda text: None)
    os.kill(int(outcome.output), 9)
    assert outcome.status == 0


async def test_a_real_server_lists_its_models(llama):
    async with Harness("smol", base_url=llama) as harness:
        assert await served_models(harness) == ["smol"]
        with pytest.raises(UsageError, match="Did you mean 'smol'"):
            await switch_model(harness, "small")


async def test_anthropics_list_is_found_below_its_base_url(scripted_server):
    url = scripted_server(models=["claude-a", "claude-b"]).url.removesuffix("/v1")
    async with Harness("anthropic:claude-a", base_url=url, api_key="key") as harness:
        assert await served_models(harness) == ["anthropic:claude-a", "anthropic:claude-b"]
