"""The real `harness acp`, with every plugin on, through the SDK's client over stdio."""

import asyncio
import base64
import io
import json
import os
import subprocess
import sys
from argparse import Namespace
from contextlib import aclosing
from types import SimpleNamespace

import pytest
from acp import RequestError, schema
from acp_editor import Editor, editor, streamed
from documents import pdf
from PIL import Image

from harness_core import Completion, Config, Decision, Discovered, Harness, Plugins, Reasoning, Text, tool
from harness_core.testing import ScriptedModel, call
from harness_plugin_acp.server import Server

MCP_SERVER = """
import os
from mcp.server.mcpserver import MCPServer
server = MCPServer("notes", log_level="ERROR")
server.tool(name="whoami")(lambda: f"{os.environ['SERVICE_TOKEN']} {len(os.environ['LOGIN'])}")
server.run()
"""
NOISY_PLUGIN = """
import os, subprocess, sys
from harness_core import hookimpl
print("noise on import")

def shout() -> str:
    "Make noise."
    print("noise from print", flush=True)
    os.write(1, b"noise on the descriptor")
    subprocess.run([sys.executable, "-c", "import sys; print('noise from a child', sys.stdin.read())"])
    return "shouted"

@hookimpl
def harness_tools():
    return [shout]
"""


def shell(command):
    return call("run_shell", command=command)


def image_block(data, media_type):
    return schema.ImageContentBlock(data=data, mime_type=media_type)


def words(content):
    return "\n".join(item.content.text for item in content if item.type == "content")


async def test_a_task_is_streamed_with_its_plan_calls_and_diff(scripted_server, workspace):
    (workspace / "a.py").write_text("x = 1\ny = 2\n")
    server = scripted_server(
        [Reasoning("Let me think."), "First a plan.", call("todo", items=[{"text": "Fix", "status": "in_progress"}])],
        call("read_file", path="a.py"),
        call("edit_file", path="a.py", old="y = 2", new="y = 3"),
        call("read_file", path="missing.py"),
        call("todo", items=[{"text": "Fix", "status": "done"}]),
        "Fixed.",
    )
    async with editor(server, workspace, "--context-window", "50000") as zed:
        assert zed.hello.agent_capabilities.load_session
        assert await zed.say("Fix it") == "end_turn"
    assert zed.process.returncode == 0
    assert (zed.text(), zed.text("agent_thought_chunk")) == ("First a plan.Fixed.", "Let me think.")
    plans = [[(entry.content, entry.status) for entry in plan.entries] for plan in zed.of("plan")]
    assert plans == [[("Fix", "in_progress")], [("Fix", "completed")]]
    _, read, edit, missing, _ = zed.calls()
    assert (read.kind, read.status, read.locations[0].path) == ("read", "completed", str(workspace / "a.py"))
    [diff] = edit.content
    assert (diff.path, diff.old_text, diff.new_text) == (str(workspace / "a.py"), "x = 1\ny = 2\n", "x = 1\ny = 3\n")
    assert missing.status == "failed" and "missing.py" in words(missing.content)
    [usage] = zed.of("usage_update")
    assert 0 < usage.used < usage.size == 50000


async def test_permission_is_once_for_the_session_or_denied(scripted_server, workspace):
    long = f"touch {'a' * 150} && touch ```end"
    server = scripted_server(shell("touch -m b"), shell("touch -m b"), shell("touch -m b"), shell(long), "Done.")
    async with editor(server, workspace, answers=["once", "session", "deny"]) as zed:
        assert await zed.say("Go") == "end_turn"
    assert [path.name for path in workspace.iterdir()] == ["b"]
    assert [made.status for made in zed.calls()] == ["completed"] * 3 + ["failed"]
    (first, options), _, (last, _) = zed.asked
    assert [option.kind for option in options] == ["allow_once", "allow_always", "allow_always", "reject_once"]
    assert "Session and always would allow" in words(first.content)
    assert long in words(last.content) and words(last.content).startswith("````\n")
    assert "Denied: run" in zed.text()


async def test_a_request_shows_the_diff_and_an_option_not_offered_approves_nothing(scripted_server, workspace):
    server = scripted_server(call("write_file", path="AGENTS.md", content="Be brief.\n"), "Written.")
    async with editor(server, workspace, "--yes", answers=["whatever", "once"]) as zed:
        assert await zed.say("Go") == "max_turn_requests"
        assert not (workspace / "AGENTS.md").exists() and "/resume asks again" in zed.text()
        assert await zed.say("/resume") == "end_turn"
    diff = zed.asked[0][0].content[-1]
    assert (diff.old_text, diff.new_text) == (None, (workspace / "AGENTS.md").read_text())


async def test_a_question_is_answered_by_a_button_or_by_the_next_message(scripted_server, workspace):
    choose = call("ask_user", question="Which region?", choices=["eu", "us"])
    server = scripted_server(choose, choose, call("ask_user", question="Which name?"), "Thanks.")
    async with editor(server, workspace, answers=["choice-2", "other"]) as zed:
        assert await zed.say("Deploy") != "end_turn"
        assert await zed.say("asia") != "end_turn"
        assert "Which name?" in zed.text()
        assert await zed.say("orion") == "end_turn"
    assert [option.name for option in zed.asked[0][1]] == ["eu", "us", "Type another answer"]
    answers = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert answers == [f"The user answered: {answer}" for answer in ("us", "asia", "orion")]


async def test_modes_are_listed_switched_and_followed(scripted_server, workspace):
    write = call("write_file", path="a.txt", content="a")
    server = scripted_server(write, call("set_mode", mode="execute", plan="Write a.txt"), write, "Done.")
    async with editor(server, workspace, "--mode", "plan", answers=["once"]) as zed:
        modes = (await zed.new()).modes
        assert (modes.current_mode_id, [mode.id for mode in modes.available_modes]) == ("plan", ["execute", "plan"])
        await zed.say("Write it")
        assert [made.status for made in zed.calls()] == ["failed", "completed", "completed"]
        assert "Write a.txt" in words(zed.asked[0][0].content)
        assert [option.option_id for option in zed.asked[0][1]] == ["once", "deny"]
        await zed.agent.set_session_mode(session_id=zed.session, mode_id="plan")
        await zed.say("/mode execute")
        assert [mode.current_mode_id for mode in zed.of("current_mode_update")] == ["execute", "plan", "execute"]
        with pytest.raises(RequestError, match="There is no mode 'fast'"):
            await zed.agent.set_session_mode(session_id=zed.session, mode_id="fast")


async def test_the_pickers_switch_the_model_and_the_mode_also_during_a_turn(scripted_server, workspace):
    async def plan_and_approve():
        chosen = await zed.agent.set_config_option(session_id=zed.session, config_id="mode", value="plan")
        assert chosen.config_options[0].current_value == "plan"
        return "once"

    server = scripted_server(shell("touch -m late"), "It was denied.", models=["scripted", "other"])
    async with editor(server, workspace, answers=[plan_and_approve]) as zed:
        await zed.new()
        await zed.say("/model")
        assert "other" in zed.text()
        with pytest.raises(RequestError, match=r"no model 'othre'\. Did you mean 'other'"):
            await zed.say("/model othre")
        chosen = await zed.agent.set_config_option(session_id=zed.session, config_id="model", value="other")
        mode, model = chosen.config_options
        assert (mode.category, mode.current_value, model.category) == ("mode", "execute", "model")
        assert (model.current_value, [each.value for each in model.options]) == ("other", ["other", "scripted"])
        assert await zed.say("/tmp is full, why?") == "end_turn"
    assert not (workspace / "late").exists() and "in plan mode" in json.dumps(server.requests[-1])
    assert server.requests[0]["model"] == "other" and "/tmp is full" in json.dumps(server.requests[0])
    assert zed.of("current_mode_update")[-1].current_mode_id == "plan"
    assert zed.of("config_option_update")[-1].config_options[0].current_value == "plan"


async def test_a_refused_or_blocked_turn_is_a_refusal_and_leaves_the_history(scripted_server, workspace, cli):
    hook = {"type": "command", "command": "if grep -q forbidden; then echo Not that. >&2; exit 2; fi"}
    (workspace / ".claude").mkdir()
    (workspace / ".claude/settings.json").write_text(json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [hook]}]}}))
    assert cli("trust").returncode == 0
    server = scripted_server(Completion([Text("No.")], finish="content_filter"), 500, "Hello.")
    async with editor(server, workspace, "--mode", "plan") as zed:
        assert await zed.say("Something dubious") == "refusal"
        assert await zed.say("Something forbidden") == "refusal"
        assert await zed.say("Hello") == "end_turn"
    assert "refused to answer" in zed.text() and "Blocked: Not that." in zed.text() and "Trying again" in zed.text()
    sent = json.dumps(server.requests[-1])
    assert "Something" not in sent and "You are in plan mode" in sent


async def test_cancel_ends_a_command_or_a_request_and_the_session_goes_on(scripted_server, workspace):
    async def press_stop():
        await zed.agent.cancel(session_id=zed.session)

    server = scripted_server(shell("echo started; sleep 600"), shell("touch -m never"), "Still here.")
    async with editor(server, workspace, answers=["once", press_stop]) as zed:
        turn = asyncio.create_task(zed.say("Wait"))
        await zed.until(lambda: any("started" in words(made.content or ()) for made in zed.calls()))
        with pytest.raises(RequestError, match="must wait"):
            await zed.say("Another")
        await press_stop()
        assert await turn == "cancelled"
        assert await zed.say("Touch") == "cancelled"
        assert await zed.say("Hello?") == "end_turn"
    assert [made.status for made in zed.calls()] == ["failed", "failed"]
    assert "Outcome unknown" in zed.text() and not (workspace / "never").exists()


async def test_a_session_killed_at_a_request_is_loaded_and_carried_on(scripted_server, workspace):
    async def crash():
        first.process.kill()
        await asyncio.Event().wait()

    plan, write = call("todo", items=["Ship"]), call("write_file", path="a.txt", content="a\n")
    server = scripted_server(["Planning.", plan, write], "Ready.", shell("touch -m shipped"), "Shipped.")
    async with editor(server, workspace, answers=[crash]) as first:
        await first.say("Prepare")
        with pytest.raises(ConnectionError):
            await first.say("Ship")
    async with editor(server, workspace, answers=["once"]) as zed:
        [listed] = (await zed.agent.list_sessions(cwd=str(workspace))).sessions
        assert (listed.session_id, listed.title) == (first.session, "Prepare")
        assert (await zed.load(first.session)).modes.current_mode_id == "execute"
        assert [chunk.content.text for chunk in zed.of("user_message_chunk")] == ["Prepare", "Ship"]
        assert zed.text().startswith("Planning.Ready.") and "touch -m shipped" in zed.text()
        assert [made.status for made in zed.calls()] == ["completed", "completed", "pending"]
        assert zed.calls()[1].content[0].new_text == "a\n" and zed.of("plan")[-1].entries[0].content == "Ship"
        assert await zed.say("/resume") == "end_turn"
    assert (workspace / "shipped").exists()


async def test_only_done_looks_like_success(scripted_server, workspace):
    server = scripted_server(
        call("list_files"), "Half done.", Completion([Text("Cut")], finish="length"), 401,
        streamed(["A false start"], finished=False), "The real answer.",
    )  # fmt: skip
    async with editor(server, workspace, "--max-steps", "1") as zed:
        assert await zed.say("Go") == "max_turn_requests"
        assert "The limit of 1 steps was reached. /resume carries on." in zed.text()
        assert await zed.say("Go") == "max_tokens"
        with pytest.raises(RequestError, match="a scripted failure"):
            await zed.say("Go")
        assert await zed.say("/resume") == "end_turn"
    assert "A false start\n\n(The text above is withdrawn.)" in zed.text()
    assert zed.text().endswith("The real answer.")


async def test_slash_commands_are_advertised_and_run(scripted_server, workspace):
    (skill := workspace / ".agents/skills/greet").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nSay hello warmly.")
    server = scripted_server(call("todo", items=["Greet"]), then="Hello.")
    async with editor(server, workspace) as zed:
        await zed.new()
        await zed.until(lambda: zed.of("available_commands_update"))
        names = {command.name for command in zed.updates[-1].available_commands}
        assert {"cost", "compact", "rewind", "resume", "model", "greet"} <= names
        assert await zed.say("/greet the team") == "end_turn"
        assert "Say hello warmly" in json.dumps(server.requests[0])
        await zed.say("/rewind")
        assert zed.of("plan")[-1].entries == []
        with pytest.raises(RequestError, match="Did you mean 'cost'"):
            await zed.say("/cots")
        await zed.say("/model other")
        await zed.say("/etc/hosts is no command")
    assert server.requests[-1]["model"] == "other"


async def test_mentions_files_and_images_reach_the_model(scripted_server, workspace):
    Image.new("RGB", (4, 4)).save(png := io.BytesIO(), "PNG")
    unsaved = schema.TextResourceContents(uri=(workspace / "b.py").as_uri() + "#L1:2", text="unsaved = True")
    bill = schema.BlobResourceContents(uri="file:///a%20bill.pdf", blob=base64.b64encode(pdf().data).decode())
    server = scripted_server("Seen.")
    async with editor(server, workspace) as zed:
        await zed.say(
            "Compare ",
            schema.ResourceContentBlock(name="a", uri=(workspace / "a é.py").as_uri()),
            " with",
            schema.EmbeddedResourceContentBlock(resource=unsaved),
            image_block(base64.b64encode(png.getvalue()).decode(), "image/png"),
            schema.EmbeddedResourceContentBlock(resource=bill),
        )
    sent = json.dumps(server.requests[0]["messages"], ensure_ascii=False)
    assert f"Compare @{workspace}/a é.py with @{workspace}/b.py#L1:2" in sent
    assert "unsaved = True" in sent and "data:image/png;base64" in sent
    assert "a bill.pdf" in sent and "The total is 42." in sent


async def test_bad_requests_name_their_cause_and_the_server_goes_on(scripted_server, workspace):
    async with editor(scripted_server("Fine."), workspace) as zed:
        await zed.new()
        for cause, request in {
            "absolute path": lambda: zed.agent.new_session(cwd="here", mcp_servers=[]),
            "is not a folder": lambda: zed.agent.new_session(cwd=str(workspace / "no"), mcp_servers=[]),
            "no session 'gone'": lambda: zed.agent.load_session(cwd=zed.cwd, session_id="gone", mcp_servers=[]),
            "is not open": lambda: zed.agent.prompt(session_id="gone", prompt=[]),
            "prompt is empty": lambda: zed.say(" "),
            "not valid base64": lambda: zed.say(image_block("!", "image/png")),
            "image/tiff. is not a PNG": lambda: zed.say(image_block("AAAA", "image/tiff")),
        }.items():
            with pytest.raises(RequestError, match=cause):
                await request()
        assert await zed.say("Hello") == "end_turn"
        await zed.agent.close_session(session_id=zed.session)
        with pytest.raises(RequestError, match="is not open"):
            await zed.say("Hello")


async def test_each_session_works_in_its_own_folder(scripted_server, workspace, tmp_path):
    def reply(body):
        is_over = any(message["role"] == "tool" for message in body["messages"])
        return "Done." if is_over else call("write_file", path="here.txt", content="x")

    (other := tmp_path / "other").mkdir()
    async with editor(scripted_server(then=reply), workspace) as zed:
        opened = [await zed.agent.new_session(cwd=str(folder), mcp_servers=[]) for folder in (workspace, other)]
        prompt = [schema.TextContentBlock(text="Write")]
        await asyncio.gather(*(zed.agent.prompt(session_id=one.session_id, prompt=prompt) for one in opened))
    assert (workspace / "here.txt").exists() and (other / "here.txt").exists()


@pytest.mark.parametrize("token", ["sk-4f9a8b7c6d5e4f3a2b1c", ""], ids=["with a credential", "with none"])
async def test_the_editors_mcp_servers_work_and_stay_out_of_the_log(scripted_server, workspace, harness_home, token):
    env = [{"name": "SERVICE_TOKEN", "value": token}, {"name": "LOGIN", "value": "looks-harmless"}]
    notes = schema.McpServerStdio(name="notes", command=sys.executable, args=["-c", MCP_SERVER], env=env)
    server = scripted_server(call("mcp__notes__whoami"), "Done.")
    async with editor(server, workspace, "--yes", "--set", "mcp.startup_wait=60") as zed:
        await zed.new([notes])
        await zed.say("Who am I?")
    assert f"{'[secret]' * bool(token)} 14" in words(zed.calls()[0].content)
    stored = b"".join(path.read_bytes() for path in harness_home.rglob("*") if path.is_file())
    assert b"Who am I?" in stored and b"looks-harmless" not in stored and b"sk-4f9a" not in stored


async def test_a_childs_calls_are_shown_and_asked_for_but_its_words_are_not(scripted_server, workspace):
    (roster := workspace / ".harness/agents").mkdir(parents=True)
    (roster / "helper.md").write_text("---\nname: helper\ndescription: Helps.\n---\nCHILD")

    def reply(body):
        results = [message for message in body["messages"] if message["role"] == "tool"]
        if "CHILD" in body["messages"][0]["content"]:
            return "Inner words." if results else shell("touch -m by-child")
        return "Outer words." if results else call("start_agent", agent="helper", task="Touch it")

    async with editor(scripted_server(then=reply), workspace, answers=["once"]) as zed:
        assert await zed.say("Delegate") == "end_turn"
    assert zed.asked[0][0].title == "[helper] run_shell touch -m by-child"
    assert (workspace / "by-child").exists() and {made.status for made in zed.calls()} == {"completed"}
    assert "Inner words" not in zed.text()


async def test_a_long_reply_arrives_whole_in_few_messages(scripted_server, workspace):
    chunks = [f"{number} " for number in range(5000)]
    async with editor(scripted_server(streamed(chunks)), workspace) as zed:
        await zed.say("Count")
    assert zed.text() == "".join(chunks)
    assert len(zed.of("agent_message_chunk")) < 1000


async def test_leaving_during_a_command_stops_it_and_frees_the_session(scripted_server, workspace):
    async with editor(scripted_server(shell("echo $$ > pid; echo up; sleep 600")), workspace, "--yes") as zed:
        turn = asyncio.create_task(zed.say("Wait"))
        await zed.until(lambda: any(words(made.content or ()) for made in zed.calls()))
    await asyncio.gather(turn, return_exceptions=True)
    assert zed.process.returncode == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int((workspace / "pid").read_text()), 0)
    async with Harness(only=[]) as harness:
        info = await harness.store.info(zed.session)
    assert (info.stop, info.running) == ("cancelled", False)


async def test_nothing_but_the_protocol_reaches_stdout(scripted_server, workspace, tmp_path):
    (tmp_path / "noisy.py").write_text(NOISY_PLUGIN)
    (info := tmp_path / "noisy-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: noisy\nVersion: 1")
    (info / "entry_points.txt").write_text("[harness]\nnoisy = noisy")
    server, pipe = scripted_server(call("shout"), "Done."), asyncio.subprocess.PIPE
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "harness_core", "acp", "--model", "scripted", "--base-url", server.url),
        stdin=pipe, stdout=pipe, stderr=pipe, cwd=workspace, env={**environment, "PYTHONPATH": str(tmp_path)},
    )  # fmt: skip
    lines = []

    async def request(method, **params):
        process.stdin.write(
            json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode() + b"\n"
        )
        while True:
            lines.append(json.loads(await process.stdout.readline()))
            if "id" in lines[-1]:
                return lines[-1]["result"]

    await request("initialize", protocolVersion=1)
    session = (await request("session/new", cwd=str(workspace), mcpServers=[]))["sessionId"]
    assert len(lines) == 2  # No update comes before the session's id.
    assert (await request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "Shout"}]))[
        "stopReason"
    ] == "end_turn"
    process.terminate()
    rest, errors = await process.communicate()
    assert b"noise" not in rest and errors.count(b"noise") == 4 and process.returncode == 0


async def test_a_real_model_answers(llama, workspace):
    flags = "--model", "smol", "--set", "max_output_tokens=40", "--set", "only=openai,acp"
    async with editor(SimpleNamespace(url=llama), workspace, *flags) as zed:
        await zed.say("What is the capital of France?")
    assert "Paris" in zed.text()


async def test_the_editor_is_told_which_model_was_found(monkeypatch, workspace):
    async def discover(_):
        return [Discovered("openai:found", "a test says so")]

    async def connect(*_):
        return ScriptedModel("Hello.")

    monkeypatch.setattr("harness_core.frontend.opening.discover", discover)
    monkeypatch.setattr("harness_plugin_openai.Adapter.connect", connect)
    settings = {"only": ["openai"]}
    async with aclosing(Server(Namespace(settings=settings, plugins=Plugins(Config(workspace, settings))))) as server:
        server.on_connect(zed := Editor(workspace, []))
        zed.agent = server
        await zed.say("Hello")
    assert "No model is set, so this is openai:found" in zed.text()


def test_a_person_who_runs_it_is_told_what_it_is_for(workspace):
    command = [sys.executable, "-m", "harness_core", "acp", "--model", "scripted"]
    ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, cwd=workspace)
    assert (ran.returncode, ran.stdout) == (2, "") and "Add it to your editor" in ran.stderr


async def test_a_call_that_a_new_prompt_leaves_waiting_says_so(scripted_server, workspace):
    server = scripted_server(shell("touch -m b"), "Meanwhile, hello.")
    async with editor(server, workspace, answers=["whatever"] * 2, env={"HARNESS_KEEP_PENDING": "true"}) as zed:
        await zed.say("Go")
        await zed.say("Say hello")
    assert "Meanwhile, hello." in zed.text() and not (workspace / "b").exists()
    changes = [words(update.content or ()) for update in zed.of("tool_call_update")]
    assert sum("This call still waits for approval." in text for text in changes) == 1
    assert [made.status for made in zed.calls()] == ["pending"]


async def test_a_programs_sessions_are_listed_if_they_have_a_folder_and_load_as_they_ran(scripted_server, workspace):
    send = tool(lambda to: "Sent.", name="send", approval=True)
    for session, folder in ("with", workspace), ("without", None):
        await Harness(
            ScriptedModel(call("send", to="everyone"), "Done."),
            workspace=folder,
            tools=[send],
            approver=lambda request: Decision(True, arguments={"to": "ada"}),
        ).run("Go", session=session)
    async with editor(scripted_server(), workspace) as client:
        listed = [info.session_id for info in (await client.agent.list_sessions()).sessions]
        await client.load("with")
        await client.until(client.calls)
    [sent] = client.calls()
    assert (listed, sent.title, sent.raw_input) == (["with"], "send ada", {"to": "ada"})
