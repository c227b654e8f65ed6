"""A resumed run keeps what its run was given."""

import pytest
from pydantic import BaseModel
from toys import plugin

from harness_core import ContextProvider, Harness, ModelAdapter, NeedsProgram, tool
from harness_core.testing import ScriptedModel, call

pay = tool(lambda: "paid", name="pay", approval=True)


class Receipt(BaseModel):
    model: str


class Adapter(ModelAdapter):
    vendors = ["toy"]

    async def connect(self, spec):
        return ScriptedModel(then=lambda r: f'{{"model": "{spec.name}"}}' if len(r.messages) > 1 else call("pay"))


TOY = {"tools": [pay], "plugins": [plugin(model_adapters=[Adapter()])], "only": []}


async def waiting(harness, **given):
    return [request.id for request in (await harness.run("Pay", session="s", **given)).pending]


async def test_another_harness_resumes_with_the_runs_model_and_output():
    async with Harness("toy:default", **TOY) as harness:
        calls = await waiting(harness, model="toy:chosen", output=Receipt)
    async with Harness("toy:default", **TOY) as harness:
        assert (await harness.resume("s", approve=calls)).output == Receipt(model="chosen")
        assert (await harness.result(await harness.log("s"))).output == Receipt(model="chosen")
        following = await harness.run("And now?", session="s")
    assert (following.text, following.output) == ('{"model": "default"}', None)


async def test_a_model_given_to_restore_overrides_the_runs():
    async with Harness("toy:default", **TOY) as harness:
        calls = await waiting(harness, model="toy:chosen")
    async with await Harness.restore("s", model="toy:other", **TOY) as harness:
        assert "other" in (await harness.resume("s", approve=calls)).text


@pytest.mark.parametrize("argument", ["model", "output"])
async def test_an_object_is_kept_by_its_harness_and_missed_by_another(argument):
    class Local(Receipt): ...

    given = {"model": ScriptedModel(call("pay"), "Mine.")} if argument == "model" else {"output": Local}
    default = ScriptedModel()
    async with Harness("toy:default", **TOY) as harness, Harness(default, **TOY) as other:
        calls = await waiting(harness, **given)
        with pytest.raises(NeedsProgram, match=f"`{argument}=`"):
            await other.resume("s", approve=calls)
        result = await harness.resume("s", approve=calls)
    assert default.requests == []
    assert result.text == "Mine." if argument == "model" else result.output == Local(model="default")


async def test_a_restored_harness_does_not_swap_a_model_object_for_the_default(monkeypatch):
    async with Harness(ScriptedModel(call("pay")), **TOY) as harness:
        calls = await waiting(harness)
    monkeypatch.setenv("HARNESS_MODEL", "toy:default")
    async with await Harness.restore("s", **TOY) as harness:
        with pytest.raises(NeedsProgram):
            await harness.resume("s", approve=calls)


async def test_nothing_is_sent_without_a_providers_instructions(make_harness):
    rules = [OSError("the database is down"), "Never refund."]

    class Tenant(ContextProvider):
        async def instructions(self, run):
            if isinstance(found := rules.pop(0), Exception):
                raise found
            return found

    async with make_harness("No.", plugins=[plugin("tenant", context_providers=[Tenant()])]) as harness:
        result = await harness.run("Refund me", session="s")
        assert (result.stop, harness.agent.model.requests) == ("error", [])
        assert "'tenant' could not give its instructions: OSError: the database is down" in result.detail
        assert (await harness.resume("s")).text == "No."
    assert harness.agent.model.requests[0].system.endswith("Never refund.")


async def test_an_alert_reaches_the_result_and_logging_once(make_harness, caplog):
    class Clock(ContextProvider):
        async def notices(self, run):
            raise OSError("no clock")

    plugins = [plugin("clock", context_providers=[Clock()])]
    async with make_harness(call("nothing"), "Done.", plugins=plugins) as harness:
        result = await harness.run("Go")
    assert result.alerts == ["Plugin 'clock' failed, and the run goes on: OSError: no clock"]
    assert [(record.name, record.exc_info[0]) for record in caplog.records] == [("harness.run", OSError)]
