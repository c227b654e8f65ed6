import asyncio
import json
import shlex
from pathlib import Path

import pytest
from compaction_helpers import sent
from files_calls import outcome, perform, plant, shell, use

from harness_core import Action, Decision, Run, Tool, tool
from harness_core.frontend import Asker, SlashCommands
from harness_core.testing import ScriptedModel, call

PLUGINS = ["hooks", "claude", "approvals", "files", "shell"]
RECORD = "cat >> ~/seen"


@pytest.fixture
def make(make_harness):
    def make(*replies, more=(), settings=None, tools=(), **hooks):
        table = {event: [{"command": hook}] if isinstance(hook, str) else hook for event, hook in hooks.items()}
        settings = {"hooks": table, **(settings or {})}
        return make_harness(*replies, only=[*PLUGINS, *more], settings=settings, tools=tools)

    return make


def seen():
    path = Path.home() / "seen"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def answering(**answer):
    return f"echo {shlex.quote(json.dumps(answer))}"


def deciding(decision, **more):
    return answering(hookSpecificOutput={"permissionDecision": decision, "permissionDecisionReason": "Why.", **more})


def claude_settings(event, command, **more):
    return json.dumps({"hooks": {event: [{"hooks": [{"type": "command", "command": command}], **more}]}})


async def test_a_hook_sees_claude_codes_names_whichever_tool_is_used(make, workspace):
    plant(workspace, {"a.txt": "one\n"})
    patch = "*** Begin Patch\n*** Add File: b.txt\n+bee\n*** Add File: c.txt\n+sea\n*** End Patch"
    guard = [{"matcher": "Bash|Edit", "command": RECORD}]
    async with make(PreToolUse=guard) as harness:
        await use(harness, "read_file", path="a.txt")
        await use(harness, "edit_file", path="a.txt", edits=[{"old": "one", "new": "two"}])
        await use(harness, "bash", cmd="ls")
    async with make(PreToolUse=guard, settings={"files": {"patch_models": ["*"]}}) as harness:
        await use(harness, "apply_patch", input=patch)
    edit, command, *patched = seen()
    assert (edit["tool_name"], edit["hook_event_name"], edit["session_id"]) == ("Edit", "PreToolUse", "s")
    assert (edit["tool_input"]["file_path"], edit["tool_input"]["new_string"]) == (str(workspace / "a.txt"), "two")
    assert (command["tool_name"], command["tool_input"]) == ("Bash", {"command": "ls"})
    assert [Path(each["tool_input"]["file_path"]).name for each in patched] == ["b.txt", "c.txt"]


@pytest.mark.parametrize(
    ("hook", "command", "expected", "words"),
    [
        ("echo No. >&2; exit 2", "ls", "denied", "No."),
        (deciding("deny"), "ls", "denied", "Why."),
        (answering(decision="block", reason="Old form."), "ls", "denied", "Old form."),
        (deciding("ask"), "ls", "confirm", "Why."),
        (deciding("allow", additionalContext="Mind it."), "touch a", "ok", "Mind it."),
        (deciding("allow"), "rm -rf a", "confirm", "recursively"),
        (deciding("allow"), "git push", "denied", "rule against"),
        (deciding("allow", updatedInput={"command": "ls -a"}), "ls", "denied", '{"command": "ls -a"}'),
        ("no-such-program", "ls", "denied", "status 127"),
        ("""echo '{"decision": '""", "ls", "denied", "not valid JSON"),
        ("yes", "ls", "denied", "more than 1,000,000 bytes"),
        ([{"command": "sleep 30", "timeout": 0.1}], "ls", "denied", "within 0.1 s"),
        ([{"command": "exit 2", "if": "Bash(git *)"}], "ls", "ok", ""),
        ([{"command": "exit 2", "if": "Bash(git *)"}], "ls; git log", "denied", ""),
        ([{"command": "exit 2", "async": True}], "ls", "ok", ""),
        ([{"command": "sh", "args": ["-c", "exit 2"]}], "ls", "denied", "objects"),
    ],
)
async def test_what_a_guard_can_say(make, hook, command, expected, words):
    async with make(PreToolUse=hook, settings={"approvals": {"deny": ["command:git push"]}}) as harness:
        result = await shell(harness, command)
    assert outcome(result) == expected and words in getattr(result, "text", getattr(result, "reason", ""))


@pytest.mark.parametrize(("language", "stop"), [("", "done"), ("powershell", "needs_approval")])
async def test_a_hook_can_allow_only_a_command_that_it_could_read(make, language, stop):
    class Execute(Tool):
        name, description = "execute", "Runs a command."

        @property
        def parameters(self):
            return {"type": "object"}

        async def describe(self, call):
            return Action("execute", command="make", language=language)

        async def execute(self, call):
            return "Ran."

    async with make(call("execute"), "Done.", tools=[Execute()], PreToolUse=deciding("allow")) as harness:
        assert (await harness.run("Go.")).stop == stop


async def test_a_failure_can_be_let_pass(make):
    async with make(PreToolUse="exit 1", block_on_failure=False) as harness:
        assert outcome(await shell(harness, "ls")) == "ok"


async def test_a_guard_of_files_is_not_got_round_by_a_command_that_edits(make):
    async with make(more=["rewind"], PreToolUse=[{"matcher": "Write", "command": "exit 2"}]) as harness:
        assert outcome(await shell(harness, "echo x > a")) == "ask"


async def test_a_hook_runs_once_across_processes_and_again_for_changed_arguments(make):
    async with make(PreToolUse=RECORD) as harness:
        request = await shell(harness, "touch a")
    async with make(call("run_shell", command="touch b"), PreToolUse=RECORD) as harness:
        (request,) = (await harness.resume("s", approve=[request.id])).pending
        harness.agent.model.replies.append("Done.")
        await harness.resume("s", approve={request.id: Decision(True, arguments={"command": "touch c"})})
    assert [each["tool_input"]["command"] for each in seen()] == ["touch a", "touch b", "touch c"]


async def test_a_guard_that_was_cut_off_blocks_and_does_not_run_again(make):
    hook = f"{RECORD}; sleep 30"
    async with make(call("list_files"), PreToolUse=hook) as harness:
        running = asyncio.create_task(harness.run("Go.", session="s"))
        while not seen():
            await asyncio.sleep(0.02)
        harness.running["s"].stop("stalled", now=True)
        await running
    async with make("Done.", PreToolUse=hook) as harness:
        await harness.resume("s")
        assert "A hook was interrupted" in sent(harness.agent.model.requests[-1]) and len(seen()) == 1


async def test_a_guard_runs_after_the_calls_before_its_own(make):
    async with make(PreToolUse=[{"matcher": "Bash", "command": "test -e a.txt"}]) as harness:
        results = await perform(
            harness, [call("write_file", path="a.txt", content=""), call("run_shell", command="ls")]
        )
    assert [outcome(each) for each in results] == ["ok", "ok"]


async def test_what_hooks_change_is_rewound_and_a_path_stays_text(make, workspace):
    name = "$(touch pwned) a.txt"
    plant(workspace, {"other.txt": "old\n"})
    hooks = {"PreToolUse": "touch before", "Stop": "touch stopped"}
    formatter = 'echo formatted >> "$FILE_PATH"; echo new > other.txt; echo "Line too long." >&2; exit 2'
    async with make(more=["rewind"], PostToolUse=formatter, **hooks) as harness:
        result = await use(harness, "write_file", path=name, content="text\n")
        assert result.status == "ok" and "Line too long." in result.text
        assert (workspace / name).read_text() == "text\nformatted\n" and not (workspace / "pwned").exists()
        await SlashCommands(harness, []).call("s", "rewind")
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"other.txt": "old\n"}


async def test_the_model_can_go_on_editing_a_file_that_a_hook_has_formatted(make, workspace):
    async with make(PostToolUse=[{"matcher": "Edit|Write", "command": 'echo end >> "$FILE_PATH"'}]) as harness:
        await use(harness, "write_file", path="a.txt", content="one\n")
        assert outcome(await use(harness, "edit_file", path="a.txt", old="one", new="two")) == "ok"
    assert (workspace / "a.txt").read_text() == "two\nend\nend\n"


async def test_a_prompt_is_refused_or_added_to(make):
    async with make("Done.", UserPromptSubmit="if grep -q password; then exit 2; else echo On main.; fi") as harness:
        assert (await harness.run("My password is x.", session="s")).stop == "blocked"
        await harness.run("Hello.", session="s")
        text = sent(harness.agent.model.requests[0])
    assert "On main." in text and "password" not in text


async def test_a_stop_hook_sends_the_model_back_once(make):
    hook = """grep -q '"stop_hook_active": true' || { echo Run the tests. >&2; exit 2; }"""
    async with make("Done.", "Tested.", Stop=hook) as harness:
        assert (await harness.run("Go.")).text == "Tested."
        assert "Run the tests." in sent(harness.agent.model.requests[-1])


async def test_a_hook_can_end_the_run(make):
    async with make(
        call("list_files"), PostToolUse=answering(**{"continue": False, "stopReason": "Enough."})
    ) as harness:
        result = await harness.run("Go.")
    assert (result.stop, result.detail) == ("blocked", "Enough.")


async def test_the_events_of_a_session_come_in_order(make):
    @tool(effect="session")
    async def delegate(run: Run) -> str:
        """Has a child work."""
        return (await run.child(model=ScriptedModel("Done."), name="helper").run("Go.")).text

    events = "SessionStart UserPromptSubmit SubagentStart SubagentStop PostToolUseFailure Stop PreCompact SessionEnd"
    replies = call("delegate"), call("read_file", path="absent"), "Done.", "Again."
    async with make(*replies, tools=[delegate], **dict.fromkeys(events.split(), RECORD)) as harness:
        await harness.run("Go.", session="s")
        async with harness.open("s", connect=True) as run:
            await run.compact()
            run.replace_view(run.view[:1], "test")
        await harness.run("More.", session="s")
    again = ["SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"]
    assert [each["hook_event_name"] for each in seen()] == events.split()[:-1] + again
    assert [each["source"] for each in seen() if "source" in each] == ["startup", "compact"]


async def test_a_waiting_call_notifies(make):
    async with make(Notification=RECORD) as harness:
        await shell(harness, "touch a")
    assert [each["notification_type"] for each in seen()] == ["permission_prompt"]


async def test_hooks_of_all_files_add_up_and_need_trust_with_their_scripts(make, workspace, harness_home, cli):
    async def ran():
        async with make("Done.") as harness:
            result = await harness.run("Go.")
        log = (Path.home() / "log").read_text().split()
        (Path.home() / "log").unlink()
        return log, "\n".join(result.alerts)

    plant(harness_home, {"config.toml": '[[hooks.Stop]]\ncommand = "echo user >> ~/log"'})
    plant(workspace, {"harness.toml": '[[hooks.Stop]]\ncommand = "echo toml >> ~/log"', "a.sh": "echo script >> ~/log"})
    plant(workspace, {".claude/settings.json": claude_settings("Stop", 'cd . && sh -e "$CLAUDE_PROJECT_DIR"/a.sh')})
    assert (await ran())[0] == ["user"]
    assert "a.sh" in cli("trust").stdout
    assert await ran() == (["script", "user", "toml"], "")
    async with make() as harness:
        assert outcome(await shell(harness, "echo x > a.sh")) == "confirm"
    plant(workspace, {"a.sh": "echo changed >> ~/log"})
    log, alerts = await ran()
    assert log == ["user", "toml"] and "a.sh is ignored until" in alerts


async def test_what_is_not_supported_or_not_valid_is_named(make):
    hooks = {"Stop": [{"hooks": [{"type": "prompt"}, {"type": "command"}]}], "TeammateIdle": [{}]}
    hooks["PreToolUse"] = [{"matcher": "(", "hooks": [{"command": "true"}]}]
    plant(Path.home(), {".claude/settings.json": json.dumps({"hooks": hooks})})
    async with make("Done.") as harness:
        alerts = "\n".join((await harness.run("Go.")).alerts)
    assert all(each in alerts for each in ("of type prompt", "TeammateIdle", "A Stop hook", "no regular expression"))


async def test_an_event_can_be_named_in_a_variable(make, monkeypatch):
    monkeypatch.setenv("HARNESS_HOOKS__POSTTOOLUSE", json.dumps([{"command": RECORD}]))
    async with make() as harness:
        await use(harness, "list_files")
    assert [each["hook_event_name"] for each in seen()] == ["PostToolUse"]


async def test_what_a_hook_says_of_a_scripts_call_goes_to_the_model_and_not_into_the_data(make_harness, workspace):
    stock = tool(lambda: {"bolts": 3}, name="stock", effect="read")
    note = tool(lambda: "Three bolts.", name="note", effect="read")
    script = "await write_file(path='a.txt', content=await note() + await note())\nprint((await stock())['bolts'] + 39)"
    hook = {"matcher": "stock|note", "command": answering(hookSpecificOutput={"additionalContext": "Mind it."})}
    async with make_harness(
        call("run_code", code=script),
        "Done.",
        only=[*PLUGINS, "code"],
        tools=[stock, note],
        settings={"hooks": {"PostToolUse": [hook]}},
    ) as harness:
        await harness.run("Go.")
    text = sent(harness.agent.model.requests[-1])
    assert (workspace / "a.txt").read_text() == "Three bolts.Three bolts."
    assert ("42" in text, text.count("Mind it.")) == (True, 2)  # Once for each tool.


@pytest.mark.parametrize(("hook", "made"), [(deciding("allow"), ["a", "b"]), ("true", [])])
async def test_unattended_a_hook_can_allow_each_call_of_a_reply(make, workspace, hook, made):
    calls = [call("run_shell", command=f"touch -m {name}") for name in "ab"]
    async with make(calls, "Done.", settings={"unattended": True}, PreToolUse=hook) as harness:
        await harness.run("Go.")
    assert sorted(path.name for path in workspace.iterdir()) == made


async def test_nobody_is_notified_of_a_call_that_yes_approves(make):
    async with make(Notification=RECORD) as harness:
        harness.approver = Asker(None, yes=True)
        await use(harness, "run_shell", command="touch -m a")
    assert not seen()
    async with make(Notification=RECORD) as harness:
        harness.approver = Asker(None, yes=True)
        await perform(harness, call("run_shell", command="rm -rf a"))
    assert len(seen()) == 1
