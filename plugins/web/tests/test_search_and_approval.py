import subprocess
import sys

import pytest
from web_site import approve, guard_of, page, redirect, serving_site

from harness_core import CallFinished, Completion, Decision, Run, VendorBlock, hookimpl
from harness_core.testing import call
from harness_plugin_web import Hit, SearchEngine

GUARDS = ["web", "approvals", "files", "modes"]


@pytest.fixture
def site():
    with serving_site() as site:
        site.pages = {"/a": page('<p>On to <a href="b#part">the next</a>.</p>'), "/b": page("B"), "/hit": page("Hit")}
        site.snippet = ""
        yield site


@pytest.fixture
def make(make_harness, site):
    class Engine(SearchEngine):
        name = "mine"

        async def search(self, query, count):
            return [Hit("Found", f"{site.url}/hit", f"You searched for {query} {site.snippet}")]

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


def at(site, name, path=""):
    return f"http://{name}.test:{site.server_port}{path}"


async def run_with_hosts(make, prompt, *calls, rules=None, **arguments):
    """The result of a run in which a.test, www.a.test and b.test all lead to the site, and its calls' results."""
    settings = {"web": {"allow_hosts": ["127.0.0.1"], "search": "mine"}, "approvals": rules or {}}
    async with make(*calls, "Done.", settings=settings, **arguments) as harness:
        guard_of(harness, **dict.fromkeys(["a", "www.a", "b"], "127.0.0.1"))
        result = await harness.run(prompt)
        return result, (await harness.log(result.session)).entries(CallFinished)


def paths(site):
    return [request.path for request in site.requests]


@pytest.mark.parametrize("source", ["a hit's page", "a hit's snippet", "a hit's redirect", "a page that the user gave"])
async def test_links_on_a_strangers_host_cannot_spell_a_secret_out(make, site, source):
    link, prompt = f"{site.url}/letter/h", "Look it up."
    calls = [call("web_search", query="q"), get(f"{site.url}/hit")]
    site.pages |= {"/hit": page(f'<a href="{link}">h</a>'), "/letter/h": page("Next?")}
    if source == "a hit's snippet":
        site.snippet, calls = f"See {link}", calls[:1]
    elif source == "a hit's redirect":
        site.pages["/hit"] = redirect(link)
    elif source == "a page that the user gave":
        prompt, calls = f"Read {at(site, 'a', '/hit')}", [get(at(site, "a", "/hit"))]
    result, _ = await run_with_hosts(make, prompt, *calls, get(link))
    assert [request.action.url for request in result.pending] == [link]
    assert "a host that you have not named" in result.pending[0].reason


@pytest.mark.parametrize(
    ("prompt", "asks"),
    [
        ("See http://example.com/start", False),
        ("See https://www.Example.com.", False),
        ("What does example.com say?", False),
        ("请看example.com的文档", False),
        ("See http://example.com:8080/", True),
        ("See http://docs.example.com/", True),
        ("See http://a.test/example.com", True),
        ("Write to me@example.com", True),
        ("See example.com.au", True),
    ],
)
async def test_a_link_is_free_on_a_host_that_the_user_named(make, site, prompt, asks):
    site.snippet = "See https://example.com/page"
    result, _ = await run_with_hosts(make, prompt, call("web_search", query="q"), get("https://example.com/page"))
    assert bool(result.pending) == asks


async def test_a_file_name_in_a_prompt_is_no_host(make, site):
    site.snippet = "See https://readme.md/h"
    result, _ = await run_with_hosts(make, "Fix README.md", call("web_search", query="q"), get("https://readme.md/h"))
    assert result.stop == "needs_approval"


async def test_a_link_is_free_on_a_host_that_the_user_granted(make, site):
    calls = [call("web_search", query="q"), get(f"{site.url}/hit"), get(f"{site.url}/b")]
    await run_with_hosts(make, "Go.", *calls, rules={"allow": ["domain:127.0.0.1"]})
    assert paths(site) == ["/hit", "/b"]


@pytest.mark.parametrize(("target", "followed"), [("www.a", True), ("b", False)])
async def test_a_link_does_not_reach_a_stranger_through_a_named_hosts_redirect(make, site, target, followed):
    site.snippet = f"See {at(site, 'a', '/out')}"
    site.pages["/out"] = redirect(at(site, target, "/b"))
    calls = [call("web_search", query="q"), get(at(site, "a", "/out"))]
    _, (_, fetched) = await run_with_hosts(make, f"Start at {at(site, 'a')}", *calls)
    assert ("/b" in paths(site)) == followed
    assert at(site, target, "/b") in fetched.text


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ({}, "HTTP 200"),
        ({"deny": ["domain:b.test"]}, "the user has a rule against it"),
        ({"ask": ["domain:b.test"]}, "Fetch that URL itself"),
    ],
)
async def test_domain_rules_judge_each_redirect(make, site, rules, said):
    site.pages["/out"] = redirect(at(site, "b", "/b"))
    url = at(site, "a", "/out")
    _, (fetched,) = await run_with_hosts(make, f"Read {url}", get(url), rules=rules)
    assert said in fetched.text
    assert ("/b" in paths(site)) == (not rules)


async def test_an_approved_call_follows_redirects_on_its_own_host(make, site):
    site.pages["/out"] = redirect("/b")
    await run_with_hosts(make, "Go.", get(at(site, "a", "/out")), rules={"ask": ["domain:a.test"]}, approver=approve)
    assert paths(site) == ["/out", "/b"]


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
