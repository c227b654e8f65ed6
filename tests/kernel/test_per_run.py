"""What differs from one run to the next: deps, instructions, the key, tags and history."""

import asyncio
import base64
from dataclasses import dataclass

import pytest
from toys import plugin, results, texts

from harness_core import Harness, Image, Message, ModelAdapter, NeedsProgram, Prompt, Run, Text, UsageError, tool
from harness_core.testing import ScriptedModel, call


@dataclass
class User:
    name: str
    password: str = "correct horse battery"


@tool(approval=True)
def whoami(run: Run[User]) -> str:
    return run.deps.name


class Keys(ModelAdapter):
    """Its models answer with the key that they were given."""

    vendors = ("one", "two")

    async def connect(self, spec):
        return ScriptedModel(then=f"{spec.name} {(spec.api_key or 'none')[-5:]}")


async def test_deps_reach_tools_are_never_kept_and_must_be_given_again(make_harness, harness_home):
    async with make_harness(call("whoami"), "Done.", tools=[whoami]) as harness:
        [request] = (await harness.run("Go", session="s", deps=User("first"), instructions="Be brief.")).pending
        with pytest.raises(NeedsProgram, match="deps="):
            await harness.resume("s", approve=[request.id])
        await harness.resume("s", approve=[request.id], deps=User("second"))
        assert await results(harness, "s") == [("ok", "second")]
        assert all(request.system.endswith("Be brief.") for request in harness.agent.model.requests)
    stored = b"".join(path.read_bytes() for path in harness_home.iterdir() if path.is_file())
    assert b"horse" not in stored and "horse" not in repr(harness.agent.model.requests)


async def test_runs_at_once_each_get_their_own_and_children_inherit(make_harness):
    async def delegate(run: Run) -> str:
        model = ScriptedModel(call("whoami"), lambda request: request.messages[-1].text)
        return (await run.child(tools=["whoami"], model=model).run("Who?")).text

    def reply(request):
        last = request.messages[-1]
        return f"{request.system.split()[-1]} {last.text}" if last.role == "tool" else call("delegate")

    async def instructions(run):
        return f"Serve {run.tags['user']}"

    arguments = {
        "instructions": instructions,
        "make_deps": lambda run: User(run.tags["user"]),
        "approver": lambda _: True,
    }
    async with make_harness(model=ScriptedModel(then=reply), tools=[whoami, delegate], **arguments) as harness:
        done = await asyncio.gather(*(harness.run("Go", tags={"user": name}) for name in "abc"))
    assert [result.text for result in done] == ["a a", "b b", "c c"]


async def test_a_resume_without_the_programs_instructions_sends_nothing(make_harness):
    await make_harness(call("whoami"), tools=[whoami], instructions=lambda run: "Rules.").run("Go", session="s")
    with pytest.raises(NeedsProgram, match="instructions"):
        await make_harness("Done.", tools=[whoami]).resume("s")


async def test_a_tenants_key_goes_to_its_vendor_alone(make_harness):
    keys = {"a": "sk-0123456789-alice", "b": None, "c": ""}
    arguments = {"plugins": [plugin(model_adapters=[Keys()])], "api_key": lambda run: keys[run.deps]}
    async with make_harness(model="one:big", **arguments) as harness:
        assert (await harness.run("Go", session="s", deps="a")).text == "big alice"
        assert (await harness.run("Go", deps="b")).text == "big none"
        with pytest.raises(UsageError, match="empty key"):
            await harness.run("Go", deps="c")
        async with harness.open("s", connect=True, deps="a") as run:
            said = [(await run.complete("Hi", model=name)).text for name in ("one:small", "two:small")]
            assert await run.connect("two:small") is await harness.models.connect("two:small")
        assert said == ["small alice", "small none"]
        assert harness.redactor.text(keys["a"]) == "[secret]"


async def test_a_configured_key_that_names_no_model_does_not_go_to_a_tenants_second_vendor(monkeypatch):
    monkeypatch.setenv("HARNESS_API_KEY", "sk-0123456789-hosts")
    arguments = {"plugins": [plugin(model_adapters=[Keys()])], "api_key": lambda run: "sk-0123456789-alice"}
    async with Harness(only=[], **arguments) as harness, harness.open("s", create=True, model="one:big") as run:
        assert (await run.complete("Hi", model="two:small")).text == "small none"


async def test_the_connections_of_past_tenants_are_closed_and_that_of_a_running_one_is_not(make_harness):
    opened, finish = set(), asyncio.Event()

    class Connection(ScriptedModel):
        async def aclose(self):
            opened.remove(self.name)

    class Counting(Keys):
        async def connect(self, spec):
            async def slowly(request):
                await finish.wait()
                return "Done."

            opened.add(spec.api_key)
            return Connection(then=slowly if spec.api_key == key_of("slow") else "Done.", name=spec.api_key)

    def key_of(tenant):
        return f"sk-0123456789-{tenant}-end"

    arguments = {"plugins": [plugin(model_adapters=[Counting()])], "api_key": lambda run: key_of(run.deps)}
    async with make_harness(model="one:big", **arguments) as harness:
        await harness.start("Go", deps="slow")
        for tenant in range(100):
            assert (await harness.run("Go", deps=tenant)).stop == "done"
        kept = {key_of(tenant) for tenant in ("slow", *range(68, 100))}
        assert opened == kept
        assert {key for key in map(key_of, ("slow", *range(100))) if harness.redactor.text(key) != key} == kept
        finish.set()
        assert (await harness.run("Again", deps=0)).stop == "done"
    assert not opened


async def test_a_session_cannot_change_hands(make_harness):
    async with make_harness(call("whoami"), tools=[whoami]) as harness:
        [request] = (await harness.run("Go", session="s", tags={"tenant": "a"})).pending
        for attempt in (
            harness.run("Hi", session="s", tags={"tenant": "b"}),
            harness.resume("s", approve=[request.id], tags={"tenant": "b"}),
        ):
            with pytest.raises(UsageError, match="another value"):
                await attempt
        with pytest.raises(UsageError, match="printable"):
            await harness.run("Hi", tags={"tenant": 7})
        assert await harness.pending(tags={"tenant": "a"}) == await harness.pending() == [request]
        assert await harness.pending(tags={"tenant": "b"}) == await harness.pending("s", tags={"tenant": "b"}) == []


async def test_a_history_is_taken_as_dictionaries_or_as_messages(make_harness):
    png = b"\x89PNG\r\n\x1a\n"
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{base64.b64encode(png).decode()}"}}
    lookup = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"order": 7}'}}
    history = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": [{"type": "text", "text": "Where is this?"}, picture]},
        {"role": "assistant", "content": None, "tool_calls": [lookup]},
        {"role": "tool", "tool_call_id": "c1", "content": "In Oslo"},
        Message("assistant", [Text("It is in Oslo.")]),
    ]
    async with make_harness("Soon.") as harness:
        events = [event async for event in harness.stream("When?", session="s", history=history)]
        [request] = harness.agent.model.requests
        assert texts(request) == [
            "<notice>\nBe kind.\n</notice>",
            "Where is this?",
            "",
            "In Oslo",
            "It is in Oslo.",
            "When?",
        ]
        assert [part.data for part in request.messages[1].parts if isinstance(part, Image)] == [png]
        assert [event.text for event in events if isinstance(event, Prompt)] == ["When?"]
        assert [event.text async for event in harness.follow("s", after=None) if event.kind == "text"] == ["Soon."]
        with pytest.raises(UsageError, match="new session"):
            await harness.run("Again", session="s", history=history)


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ([{"role": "robot", "content": "Hi"}], "robot"),
        (["Hi"], r"history\[0\]"),
        ([{"role": "tool", "tool_call_id": "c1", "content": "7"}], "does not follow"),
        (
            [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "https://a.test/a"}}]}],
            "data: URLs",
        ),
    ],
)
async def test_a_bad_history_is_named_and_leaves_no_session(make_harness, history, cause):
    harness = make_harness()
    with pytest.raises(UsageError, match=cause):
        await harness.run("Go", history=history)
    assert await harness.sessions() == []
