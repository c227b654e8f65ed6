from harness_core import CallFinished
from harness_core.testing import call


def test_it_is_discovered(make_harness):
    assert make_harness(only=["example"]).plugins.get("example")


async def test_the_agent_can_use_the_tool(make_harness):
    script = call("greet", name="world"), "Done."
    async with make_harness(*script, only=["example"], settings={"example": {"greeting": "Hi"}}) as harness:
        result = await harness.run("Greet the world.")
        assert (await harness.log(result.session)).last(CallFinished).text == "Hi, world!"
