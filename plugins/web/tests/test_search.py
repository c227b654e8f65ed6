"""The built-in engines, against stand-ins on loopback that answer as their documentation or source says."""

import json
from urllib.parse import urlsplit

import pytest
from web_site import page, redirect, serving_site

from harness_core import CallFinished, UsageError
from harness_core.testing import call
from harness_plugin_web import engines

HIT = {"title": "A &amp; B", "url": "http://a.test/", "content": "About\nit", "description": "About it"}


def answer(body, status=200, **headers):
    return page(json.dumps(body), "application/json", status, **headers)


@pytest.fixture
def site(monkeypatch):
    with serving_site() as site:
        monkeypatch.setattr(engines.Brave, "url", f"{site.url}/brave")
        monkeypatch.setattr(engines.Tavily, "url", f"{site.url}/tavily")
        yield site


@pytest.fixture
def scraped(site, monkeypatch):
    """The pages that the real ddgs gets, by the name of the site that it asks. None has a result at first."""
    from ddgs.http_client import HttpClient

    send = HttpClient.request

    def to_the_site(client, method, url, **arguments):
        return send(client, method, f"{site.url}/{urlsplit(url).hostname.split('.')[-2]}", **arguments)

    monkeypatch.setattr(HttpClient, "request", to_the_site)
    site.pages = {f"/{name}": page("<p>Nothing.</p>") for name in ("duckduckgo", "startpage", "yahoo")}
    site.pages |= {"/wikipedia": answer(["q", [], [], []]), "/grokipedia": answer({})}
    return site.pages


async def search(make_harness, **settings):
    async with make_harness(call("web_search", query="a & b"), "Done.", only=["web"], settings={"web": settings}) as h:
        return (await h.log((await h.run("Go.")).session)).last(CallFinished).text


EXPECTED = "<untrusted_web_content>\nA & B\nhttp://a.test/\nAbout it\n</untrusted_web_content>"


async def test_the_engines_with_an_api(make_harness, site, monkeypatch):
    results, brave = answer({"results": [HIT]}), answer({"web": {"results": [HIT]}})
    site.pages = {"/search": results, "/tavily": results, "/brave": brave, "/shut/search": page("", status=403)}
    monkeypatch.setenv("TAVILY_API_KEY", "t")
    assert await search(make_harness, search="searxng", searxng_url=site.url) == EXPECTED
    assert await search(make_harness, search="brave", brave_key="b") == EXPECTED
    assert await search(make_harness, search="tavily") == EXPECTED
    searxng, brave, tavily = site.requests
    assert searxng.path == "/search?q=a+%26+b&format=json" and brave.headers["X-Subscription-Token"] == "b"
    assert (tavily.headers["Authorization"], json.loads(tavily.body)["query"]) == ("Bearer t", "a & b")
    assert "search.formats" in await search(make_harness, search="searxng", searxng_url=f"{site.url}/shut")


@pytest.mark.parametrize(("name", "advice"), [("brav", "Did you mean 'brave'"), ("brave", "BRAVE_API_KEY")])
async def test_an_engine_that_cannot_work_is_reported_at_the_start(make_harness, name, advice):
    with pytest.raises(UsageError, match=advice):
        await search(make_harness, search=name)


async def test_ddgs_is_the_default(make_harness, scraped):
    assert await search(make_harness) == "No results."
    hit = '<div class="body"><h2>A &amp; B</h2><a href="http://a.test/">About it</a></div>'
    scraped["/duckduckgo"] = page(f"<html><body>{hit}</body></html>")
    assert await search(make_harness) == EXPECTED


@pytest.mark.parametrize("status", [202, 403, 429])
async def test_a_throttled_search_is_an_error(make_harness, scraped, status):
    scraped |= {f"/{name}": page("Slow down.", status=status) for name in ("duckduckgo", "startpage", "yahoo")}
    said = await search(make_harness)
    assert said.startswith("The search failed")
    assert f"duckduckgo (HTTP {status})" in said


async def test_a_lone_encyclopedia_hit_does_not_hide_that_the_others_were_throttled(make_harness, scraped):
    scraped["/duckduckgo"] = page("Slow down.", status=429)
    scraped["/grokipedia"] = answer({"results": [{"title": "A & B", "snippet": "About it", "slug": "A"}]})
    said = await search(make_harness)
    assert "https://grokipedia.com/page/A" in said
    assert "There may be more" in said and "duckduckgo (HTTP 429)" in said


@pytest.mark.parametrize(("hits", "said"), [(0, "The search failed"), (1, "There may be more"), (8, None)])
async def test_searxng_names_the_engines_that_did_not_answer(make_harness, site, hits, said):
    site.pages["/search"] = answer({"results": [HIT] * hits, "unresponsive_engines": [["google", "CAPTCHA"]]})
    text = await search(make_harness, search="searxng", searxng_url=site.url)
    assert (said in text and "google (CAPTCHA)" in text) if said else "google" not in text


@pytest.mark.parametrize("refusal", [page("Too Many Requests", status=429), redirect("/")], ids=["429", "302"])
async def test_searxngs_limiter_is_named(make_harness, site, refusal):
    site.pages["/search"] = refusal
    assert "pass_ip" in await search(make_harness, search="searxng", searxng_url=site.url)
    assert len(site.requests) == 1


async def test_a_searxng_that_has_moved_is_followed_and_a_key_is_not(make_harness, site):
    def moved(request):
        return redirect(f"/new?{request.path.partition('?')[2]}", 308)

    site.pages = {"/search": moved, "/brave": moved, "/new": answer({"results": [HIT]})}
    assert await search(make_harness, search="searxng", searxng_url=site.url) == EXPECTED
    assert "HTTP 308" in await search(make_harness, search="brave", brave_key="b")
    assert site.requests[-1].path.startswith("/brave")


@pytest.mark.parametrize(
    ("engine", "status", "body"),
    [
        ("tavily", 432, {"detail": {"error": "The plan is spent."}}),
        ("brave", 429, {"type": "ErrorResponse", "error": {"code": "QUOTA_LIMITED", "detail": "The plan is spent."}}),
        ("searxng", 400, {"error": "The plan is spent."}),
    ],
)
async def test_an_engines_own_reason_is_passed_on(make_harness, site, engine, status, body):
    site.pages = dict.fromkeys(["/tavily", "/brave", "/search"], answer(body, status))
    said = await search(make_harness, search=engine, searxng_url=site.url, brave_key="b", tavily_key="t")
    assert f"HTTP {status}" in said and "The plan is spent." in said
    assert len(site.requests) == 1


async def test_a_limit_for_each_second_is_waited_out(make_harness, site):
    limited = answer({"error": {"code": "RATE_LIMITED"}}, 429, X_RateLimit_Reset="1, 1419704")
    answers = [limited, answer({"web": {"results": [HIT]}})]
    site.pages["/brave"] = lambda request: answers.pop(0)
    assert await search(make_harness, search="brave", brave_key="b") == EXPECTED


async def test_an_engines_answer_has_the_limit_of_a_download(make_harness, site):
    site.pages["/search"] = answer({"results": [HIT] * 100})
    assert "web.max_bytes" in await search(make_harness, search="searxng", searxng_url=site.url, max_bytes=1000)
