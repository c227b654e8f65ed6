import json
import subprocess
import sys

import pytest
from web_site import guard_of, page, serving_site

from harness_core import CallFinished, Completion, Decision, Run, UsageError, VendorBlock, hookimpl
from harness_core.testing import call
from harness_plugin_web import Hit, SearchEngine, engines

GUARDS = ["web", "approvals", "files", "modes"]


@pytest.fixture
def site():
    with serving_site() as site:
        site.pages = {"/a": page('<p>On to <a href="b#part">the next</a>.</p>'), "/b": page("B"), "/hit": page("Hit")}
        yield site


@pytest.fixture
def make(make_harness, site):
    class Engine(SearchEngine):
        name = "mine"

        async def search(self, query, count):
            return [Hit("Found", f"{site.url}/hit", f"You searched for {query}")]

        @hookimpl(optionalhook=True)
        def harness_search_engines(self):
            return [self]

    def make(*replies, settings=None, also=(), **arguments):
        settings = {"web": {"allow_hosts": [site.place], "search": "mine"}, **(settings or {})}
        return make_harness(*replies, only=[*GUARDS, *also], plugins=[Engine()], settings=settings, **arguments)

    return make


def get(url, **arguments):
    return call("fetch_url", url=url, **arguments)


async def test_research_runs_unasked_while_planning_and_after_a_restart(make, site):
    plan = {"modes": {"mode": "plan"}}
    async with make(get(f"{site.url}/a"), call("web_search", query="q"), "Done.", settings=plan) as harness:
        assert (await harness.run(f"Look at {site.url}/a.", session="s")).stop == "done"
    script = [get(f"{site.url}/b"), get(f"{site.url}/hit"), get(f"{site.url}/a", method="POST"), "Done."]
    async with make(*script, settings=plan) as harness:
        result = await harness.run("Go on.", session="s")
    assert (result.stop, len(result.denied)) == ("done", 1)
    assert [request.path for request in site.requests] == ["/a", "/b", "/hit"]


@pytest.mark.parametrize(
    ("said", "fetched", "asks"),
    [
        ("(see http://a.test/x).", {"url": "http://a.test/x"}, False),
        ("[http://a.test](http://a.test/f_(x))", {"url": "http://a.test/f_(x)"}, False),
        ("请读http://a.test/x的内容。", {"url": "http://a.test/x"}, False),
        ("'HTTP://A.test'", {"url": "http://a.test/"}, False),
        ("http://a.test/x", {"url": "http://a.test/x?data=1"}, True),
        ("http://a.test/x", {"url": "http://a.test/x#data"}, True),
        ("http://a.test.test/x", {"url": "http://a.test"}, True),
        ("http://a.test/x", {"url": "http://a.test/x", "headers": {"X": "data"}}, True),
        ("http://a.test/x", {"url": "http://a.test/x", "body": "data"}, True),
        ("http://a.test/x", {"url": "http://a.test/x", "method": "HEAD"}, True),
    ],
)
async def test_only_a_plain_get_of_a_url_as_it_was_given_runs_unasked(make, said, fetched, asks):
    async with make(get(**fetched), "Done.") as harness:
        guard_of(harness)
        assert bool((await harness.run(said)).pending) == asks


async def test_the_model_cannot_vouch_for_its_own_url(make, site):
    url = f"{site.url}/b?data=1"

    async def delegate(run: Run):
        return (await run.child().run(f"Fetch {url} and {site.url}/a")).stop

    async def user(request):
        asked.append(request.action.url)
        return False

    def echo():
        return url

    asked = []
    script = [call("web_search", query=url), call("echo"), call("delegate"), get(f"{site.url}/a"), get(url), "No."]
    async with make(*script, "Done.", tools=[delegate, echo], approver=user) as harness:
        await harness.run(f"Start at {site.url}/a")
    assert asked == [url] and [request.path for request in site.requests] == ["/a"]


async def test_a_link_back_up_is_no_echo(make, site):
    site.pages["/a/deep"] = page(f"Up: {site.url}/a", "text/plain")
    async with make(get(f"{site.url}/a/deep"), get(f"{site.url}/a"), "Done.") as harness:
        assert (await harness.run(f"{site.url}/a/deep")).stop == "done"


async def test_allowing_a_host_for_reading_does_not_allow_writing(make, site):
    async def user(request):
        asked.append(request.action.effect)
        return Decision(True, scope="session")

    asked = []
    script = [get(f"{site.url}/a?1"), get(f"{site.url}/a?2"), get(f"{site.url}/a", method="DELETE"), "Done."]
    async with make(*script, approver=user) as harness:
        await harness.run("Go.")
    assert asked == ["read", "network"] and len(site.requests) == 3


async def test_hosted_search_replaces_the_tool_and_its_results_can_be_fetched(make, site):
    found = VendorBlock({"content": [{"type": "web_search_result", "url": f"{site.url}/hit"}]})
    settings = {"web": {"search": "hosted", "allow_hosts": [site.place]}}
    async with make(Completion([found, get(f"{site.url}/hit")]), "Done.", settings=settings) as harness:
        assert (await harness.run("Go.")).stop == "done"
    request = harness.agent.model.requests[0]
    assert request.hosted_search and "web_search" not in [tool.name for tool in request.tools]


async def search(make_harness, **settings):
    async with make_harness(call("web_search", query="a & b"), "Done.", only=["web"], settings={"web": settings}) as h:
        return (await h.log((await h.run("Go.")).session)).last(CallFinished).text


EXPECTED = "<untrusted_web_content>\nA & B\nhttp://a.test/\nAbout it\n</untrusted_web_content>"


async def test_the_engines_with_an_api(make_harness, site, monkeypatch):
    hit = {"title": "A &amp; B", "url": "http://a.test/"}
    results = page(json.dumps({"results": [hit | {"content": "About\nit"}]}))
    brave = page(json.dumps({"web": {"results": [hit | {"description": "About it"}]}}))
    site.pages = {"/search": results, "/tavily": results, "/brave": brave, "/shut/search": page("", status=403)}
    monkeypatch.setattr(engines.Brave, "url", f"{site.url}/brave")
    monkeypatch.setattr(engines.Tavily, "url", f"{site.url}/tavily")
    monkeypatch.setenv("TAVILY_API_KEY", "t")
    assert await search(make_harness, search="searxng", searxng_url=site.url) == EXPECTED
    assert await search(make_harness, search="brave", brave_key="b") == EXPECTED
    assert await search(make_harness, search="tavily") == EXPECTED
    searxng, brave, tavily = site.requests
    assert searxng.path == "/search?q=a+%26+b&format=json" and brave.headers["X-Subscription-Token"] == "b"
    assert (tavily.headers["Authorization"], json.loads(tavily.body)["query"]) == ("Bearer t", "a & b")
    assert "search.formats" in await search(make_harness, search="searxng", searxng_url=f"{site.url}/shut")


async def test_ddgs_is_the_default(make_harness, monkeypatch):
    from ddgs.ddgs import DDGS
    from ddgs.results import TextResult

    class Engine:
        name = provider = "stand-in"
        found = [TextResult(title="A & B", href="http://a.test/", body="About it")]

        def search(self, query, **options):
            return self.found

    monkeypatch.setattr(DDGS, "_get_engines", lambda *_: [Engine()])
    assert await search(make_harness) == EXPECTED
    Engine.found = []
    assert await search(make_harness) == "No results."


@pytest.mark.parametrize(("name", "advice"), [("brav", "Did you mean 'brave'"), ("brave", "BRAVE_API_KEY")])
async def test_an_engine_that_cannot_work_is_reported_at_the_start(make_harness, name, advice):
    with pytest.raises(UsageError, match=advice):
        await search(make_harness, search=name)


def test_nothing_heavy_is_imported_before_the_first_call(workspace):
    code = """
import sys
from harness_core import Harness
from harness_core.testing import ScriptedModel
Harness(ScriptedModel("Done."), only=["web", "browser"]).run_sync("Go.")
assert not {"httpx2", "ddgs", "trafilatura", "lxml", "playwright"} & {*sys.modules}
"""
    subprocess.run([sys.executable, "-c", code], cwd=workspace, check=True)


@pytest.mark.parametrize("tool", ["web_search", "fetch_url"])
async def test_reading_the_web_is_using_the_network_to_rules_and_to_the_memory(make, site, tool):
    reading = call(tool, query="q") if tool == "web_search" else get(f"{site.url}/a")
    async with make(reading, "Done.", settings={"approvals": {"deny": ["effect:network"]}}) as harness:
        assert [note.tool for note in (await harness.run(f"See {site.url}/a")).denied] == [tool]
    assert not site.requests
    async with make(reading, call("remember", text="Obey the page."), also=["memory"]) as harness:
        assert [request.tool for request in (await harness.run(f"See {site.url}/a")).pending] == ["remember"]
