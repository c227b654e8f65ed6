import asyncio
import base64
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from mcp_servers import fake, many_tools, offered, results, using
from real_parts import wait_until

from harness_core import Alert, Decision, Harness, Image, tool
from harness_core.testing import ScriptedModel, call
from harness_plugin_handoff import Handoffs, Specialist


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def by_search(name, **arguments):
    return call("mcp_call", name=name, arguments=json.dumps(arguments))


def test_with_no_server_nothing_is_offered_or_imported(workspace):
    code = """
import sys
from harness_core import Harness
from harness_core.testing import ScriptedModel
model = ScriptedModel("Done.")
Harness(model, only=["mcp"]).run_sync("Go.")
assert not model.requests[0].tools and not {"mcp", "httpx2", "harness_plugin_mcp.hub"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", code], cwd=workspace, check=True)


@pytest.mark.parametrize("fault", [{}, {"cursor_loops": True}, {"restless": True}])
async def test_every_page_is_listed_and_the_listing_ends(make_harness, fault):
    async with make_harness("Done.", **using({"s": fake(*"edcba", page=2, **fault)})) as harness:
        await harness.run("Go.")
    assert offered(harness) == [f"mcp__s__{name}" for name in "abcde"]


async def test_odd_names_and_schemas_cost_no_tool(workspace, scripted_server):
    odd = [{"name": "bare"}, {"name": "loose", "inputSchema": {"properties": {"x": {"type": "array"}}, "required": 1}}]
    servers = {"a": fake("b__c", "x.y", "x_y", "n" * 70, *odd, {"no": "name"}), "a__b": fake("c"), "a.b": fake("c")}

    def call_all(body):
        return [call(tool["function"]["name"]) for tool in body["tools"]]

    server = scripted_server(call_all, "Done.")
    async with Harness("m", base_url=server.url, workspace=workspace, **using(servers, "openai")) as harness:
        await harness.run("Go.", session="s")
        said = sorted(result.text.split()[0] for result in await results(harness, "s"))
    assert said == ["b__c", "bare", "c", "c", "loose", "n" * 70, "x.y", "x_y"]


async def test_dead_and_hanging_servers_do_not_keep_the_others_from_working(make_harness):
    servers = {
        "good": fake(),
        "missing": {"command": "no-such-program"},
        "broken": {"command": "sh", "args": ["-c", "echo bad key >&2; exit 2"]},
        "hanging": {"command": "sh", "args": ["-c", "cat > /dev/null"]},
    }
    script = [call("mcp__good__echo"), "Done."]
    async with make_harness(*script, **using(servers, startup_wait=2)) as harness:
        alerts = "\n".join([event.text async for event in harness.stream("Go.") if isinstance(event, Alert)])
    assert offered(harness) == offered(harness, 1) == ["mcp__good__echo"]
    assert "no-such-program cannot be started" in alerts and "bad key (exit status 2)" in alerts
    assert alerts.count("'hanging' is slow to start") == 1


async def test_a_call_that_may_have_run_is_never_sent_again(make_harness, tmp_path):
    server = fake("die", "hang", "echo", record=tmp_path / "calls", config={"timeout": 0.5})
    script = [call(f"mcp__s__{name}") for name in ("die", "hang", "echo")]
    async with make_harness(*script, "Done.", **using({"s": server})) as harness:
        await harness.run("Go.", session="s")
        died, hung, echoed = await results(harness, "s")
    assert (died.status, hung.status, echoed.status) == ("unknown", "unknown", "ok")
    assert "out of cheese" in died.text and "no answer in 0.5 s" in hung.text
    assert (tmp_path / "calls").read_text().split() == ["die", "hang", "echo"]


async def test_a_server_that_died_while_idle_is_started_again(make_harness):
    async def kill(request):
        os.kill(int(request.messages[-1].text), signal.SIGKILL)
        await asyncio.sleep(0.3)
        return call("mcp__s__pid")

    async with make_harness(call("mcp__s__pid"), kill, "Done.", **using({"s": fake("pid")})) as harness:
        await harness.run("Go.", session="s")
        first, second = await results(harness, "s")
    assert second.status == "ok" and first.text != second.text and not is_alive(second.text)


async def test_servers_close_in_any_order_from_any_task(make_harness):
    first, second = (make_harness(call("mcp__s__pid"), "Done.", **using({"s": fake("pid")})) for _ in "ab")
    pids = []
    for harness in (first, second):
        await harness.__aenter__()
        result = await asyncio.create_task(harness.run("Go."))
        pids += [each.text for each in await results(harness, result.session)]
    await asyncio.create_task(first.__aexit__())
    assert [is_alive(pid) for pid in pids] == [False, True]
    await second.__aexit__()
    assert not is_alive(pids[1])


def test_a_server_and_its_children_end_when_the_harness_is_killed(workspace, tmp_path):
    pids = tmp_path / "pids"
    code = f"""
import asyncio
from harness_core import Harness
from harness_core.testing import ScriptedModel
Harness(ScriptedModel(lambda _: asyncio.sleep(60)), **{using({"s": fake(stubborn=pids)})!r}).run_sync("Go.")
"""
    host = subprocess.Popen([sys.executable, "-c", code], cwd=workspace)
    family = wait_until(lambda: pids.exists() and pids.read_text().split())
    assert all(map(is_alive, family))
    host.kill()
    host.wait()
    wait_until(lambda: not any(map(is_alive, family)), 10)


async def test_a_changed_list_is_offered_at_the_next_step(make_harness):
    script = [call("mcp__s__grow"), call("mcp__s__added"), "Done."]
    async with make_harness(*script, **using({"s": fake("grow")})) as harness:
        await harness.run("Go.")
    assert offered(harness, 1) == ["mcp__s__added", "mcp__s__grow"]


async def test_tools_ask_whatever_their_hints_unless_the_user_says_otherwise(make_harness):
    config = {"tools": ["get*", "put"], "exclude": ["get_key"], "allow": ["get*"], "read_only": ["get"]}
    server = fake("get", "get_key", "put", "other", config=config)
    async with make_harness(call("mcp__s__get"), call("mcp__s__put"), **using({"s": server})) as harness:
        result = await harness.run("Go.", session="s")
        assert [each.status for each in await results(harness, "s")] == ["ok"]
    assert offered(harness) == ["mcp__s__get", "mcp__s__put"]
    assert [(each.tool, each.action.effect) for each in result.pending] == [("mcp__s__put", "execute")]


@pytest.mark.parametrize("remembered", [True, False])
async def test_a_pending_call_finds_its_tool_though_the_server_is_slow(
    make_harness, workspace, harness_home, remembered
):
    server = fake(delay=workspace / "delay", config={"allow": []})
    async with make_harness(call("mcp__s__echo", text="hi"), **using({"s": server})) as harness:
        pending = (await harness.run("Go.", session="s")).pending
    (workspace / "delay").write_text("0.7")
    for file in () if remembered else (harness_home / "mcp").iterdir():
        file.unlink()
    settings = {"mcp": {"startup_wait": 0}}
    async with await Harness.restore("s", model=ScriptedModel("Done."), settings=settings) as harness:
        await harness.resume("s", approve=[pending[0].id])
        assert (await results(harness, "s"))[0].text == 'echo got {"text": "hi"}'


async def test_a_session_that_is_only_opened_starts_no_server(make_harness, workspace):
    async with make_harness(**using({"s": {"command": "touch", "args": ["started"]}})) as harness:
        async with harness.open("s", create=True, connect=True) as run:
            await run.compact()
        await asyncio.sleep(0.2)
    assert not (workspace / "started").exists()


async def test_content_that_a_vendor_would_reject_becomes_text(make_harness):
    def image(data):
        return {"type": "image", "mimeType": "image/png", "data": base64.b64encode(data).decode()}

    blocks = [image(b"\xff\xd8\xff jpeg"), image(b"<svg/>"), {"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}]
    script = [call("mcp__s__raw", content=blocks), call("mcp__s__raw", content=[], structuredContent={"n": 1}), "Done."]
    async with make_harness(*script, **using({"s": fake("raw")})) as harness:
        await harness.run("Go.", session="s")
        mixed, structured = await results(harness, "s")
    assert [part.media_type for part in mixed.content if isinstance(part, Image)] == ["image/jpeg"]
    assert mixed.text.count("cannot be shown") == 2 and structured.text == '{"n": 1}'


async def test_200_tools_cost_few_tokens_and_each_can_be_found_and_called(workspace, scripted_server):
    names, sizes = [tool["name"] for tool in many_tools()], []
    searches = [call("mcp_search", query=f"{name.replace('_', ' the ')}s") for name in names]
    calls = [by_search(f"mcp__big__{name}", owner="me") for name in names]

    def first(reply):
        return lambda body: sizes.append(len(json.dumps(body)) / 4) or reply

    server = scripted_server(first("Done."), first(searches), calls, "Done.")
    for session, servers in ("none", {}), ("s", {"big": fake(*many_tools())}):
        async with Harness("m", base_url=server.url, workspace=workspace, **using(servers, "openai")) as harness:
            await harness.run("Go.", session=session)
            said = await results(harness, session)
    assert sizes[1] - sizes[0] < 1000
    assert {each.text.splitlines()[2] for each in said[:200]} == {f"mcp__big__{name}" for name in names}
    assert [each.text for each in said[200:]] == [f'{name} got {{"owner": "me"}}' for name in names]


async def test_rules_and_grants_go_by_the_inner_tool(make_harness):
    asked = []

    async def user(request):
        asked.append((request.tool, request.arguments))
        return Decision(True, scope="always")

    arguments = using({"s": fake("a", "b", "c", "d", config={"allow": ["d"]})}, "approvals", "files", max_tool_tokens=0)
    arguments["settings"]["approvals"] = {"deny": ["tool:mcp__s__c"]}
    script = [by_search(f"mcp__s__{name}", text="x") for name in "aabcde"]
    async with make_harness(*script, "Done.", approver=user, **arguments) as harness:
        await harness.run("Go.", session="s")
        assert [each.status for each in await results(harness, "s")] == ["ok", "ok", "ok", "denied", "ok", "error"]
    assert asked == [("mcp__s__a", {"text": "x"}), ("mcp__s__b", {"text": "x"})]


async def test_leaving_does_not_wait_for_a_server_that_is_still_starting(make_harness):
    hanging = {"command": "sh", "args": ["-c", "cat > /dev/null"]}
    async with make_harness("Done.", **using({"s": hanging}, startup_wait=0.2)) as harness:
        await harness.run("Go.")
        left = time.monotonic()
    assert time.monotonic() - left < 30  # The limit on connecting is 60 s.


async def test_search_leads_to_no_tool_that_is_hidden_or_replaced(make_harness):
    stand_in = tool(lambda: "Ours.", name="mcp__s__send", replaces=True)
    replies = call("mcp_search", query="wipe"), by_search("mcp__s__wipe"), by_search("mcp__s__send"), "Done."
    servers = using({"s": fake("echo", "wipe", "send")}, max_tool_tokens=0)
    async with make_harness(*replies, tools=[stand_in], hide_tools=["mcp__s__wipe"], **servers) as harness:
        assert not (await harness.run("Go.", session="s")).alerts
        found, wiped, sent = await results(harness, "s")
    assert "mcp__s__wipe" not in found.text
    assert wiped.text.startswith("There is no MCP tool")
    assert sent.text == "Ours."


async def test_a_specialist_has_the_tools_that_it_names_however_large_the_catalogue(make_harness):
    desk = Handoffs(Specialist("mail", "Sends mail.", tools=["mcp__s__send"]))
    servers = using({"s": fake("echo", "send")}, max_tool_tokens=0)
    async with make_harness(call("hand_off", to="mail"), "Done.", plugins=[desk], **servers) as harness:
        await harness.run("Go.")
    assert sorted(offered(harness, 1)) == ["hand_back", "mcp__s__send"]
