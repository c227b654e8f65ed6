import shutil
import socket
from ipaddress import ip_address

import pytest
from web_site import fetch, guard_of, page, redirect, serving_site

pytestmark = pytest.mark.skipif(
    not shutil.which("chromium"), reason="Chromium is missing: run ./dev bash .ci/setup/browser.sh"
)
STORY = "This sentence is written by a script, long after the page has loaded."
APP = """<html><head><title>App</title></head><body><noscript>Enable JavaScript.</noscript><div id="app"></div>
<script>fetch("/story").then(r => r.text()).then(text => setTimeout(() => {
  app.innerHTML = `<article><h1>Héllo</h1><p>${text}</p></article>` }, 800))</script></body></html>"""


@pytest.fixture
def site():
    with serving_site() as site:
        site.pages = {"/app": page(APP), "/story": page(STORY, "text/plain")}
        yield site


@pytest.fixture
def other(site):
    with serving_site("127.0.0.2", site.server_port) as other:
        yield other


@pytest.fixture
def make(make_harness):
    def make(browser=None, deny=(), **web):
        settings = {"web": {"allow_hosts": ["127.0.0.1"], "timeout": 90, **web}, "browser": browser or {}}
        settings["approvals"] = {"deny": list(deny)}
        harness = make_harness(only=["web", "browser", "approvals", "files"], settings=settings)
        guard_of(harness, app="127.0.0.1", inner="127.0.0.2", shifty=["127.0.0.1", *["127.0.0.2"] * 9])
        return harness

    return make


async def test_a_page_with_no_text_is_rendered_and_others_only_on_request(make, site):
    script = "<script>document.querySelector('p').append(' Added.'); document.cookie ||= 'a=1'</script>"
    site.pages["/text"] = page(f"<article><p>{'There is text already. ' * 20}</p></article>{script}")
    async with make() as harness:
        app = await fetch(harness, f"http://app.test:{site.server_port}/app")
        plain = await fetch(harness, f"{site.url}/text")
        rendered = [await fetch(harness, f"{site.url}/text", run_javascript=True) for _ in range(2)]
    assert "Héllo" in app.text and STORY in app.text and "fetch(" not in app.text and "Enable" not in app.text
    assert "Added." not in plain.text and "Added." in rendered[0].text
    assert not any(request.headers["Cookie"] for request in site.requests if request.path == "/text")


async def test_every_request_of_a_page_passes_the_guard(make, site, other):
    port = site.server_port
    site.pages["/away"] = redirect(f"{other.url}/")
    site.pages["/leave"] = page(f"<script>location = '{other.url}/'</script>")
    site.pages["/busy"] = page(f"""<p>{STORY}</p><iframe src="{other.url}/"></iframe><script src="/away"></script>
        <script>fetch("http://inner.test:{port}/"); new WebSocket("ws://{other.place}/");
        navigator.sendBeacon("{other.url}/"); new Worker(URL.createObjectURL(new Blob(["fetch('{other.url}/')"])));
        const peer = new RTCPeerConnection({{iceServers: [{{urls: "stun:127.0.0.1:{port}"}}]}});
        peer.createDataChannel("x"); peer.setLocalDescription()</script>""")
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", port))
        async with make() as harness:
            busy = await fetch(harness, f"{site.url}/busy", run_javascript=True)
            urls = [f"{site.url}/away", f"{site.url}/leave", f"http://shifty.test:{port}/app"]
            refused = [await fetch(harness, url, run_javascript=True) for url in urls]
        with pytest.raises(BlockingIOError):
            udp.recv(1, socket.MSG_DONTWAIT)
    assert STORY in busy.text and other.place in busy.text and f"inner.test:{port}" in busy.text
    assert [("private network" in each.text) for each in refused] == [True] * 3
    assert other.connections == 0


async def test_a_public_page_cannot_reach_the_users_own_hosts(make, site, other):
    site.pages["/"] = page(f"<p>{STORY}</p><script>fetch('{other.url}/', {{method: 'POST'}})</script>")
    async with make(allow_hosts=["127.0.0.2"]) as harness:
        guard_of(harness).is_public = lambda address: address == ip_address("127.0.0.1")
        assert f"refused: {other.place}" in (await fetch(harness, site.url)).text
    assert other.connections == 0


async def test_domain_rules_judge_what_a_page_loads_and_where_it_leads(make, site, other):
    site.pages["/loads"] = page(f"<p>{STORY}</p><script src='{other.url}/'></script>")
    site.pages["/leaves"] = page(f"<script>location = '{other.url}/'</script>")
    async with make(deny=["domain:127.0.0.2"], allow_hosts=["127.0.0.0/8"]) as harness:
        loads, leaves = [await fetch(harness, site.url + path, run_javascript=True) for path in ("/loads", "/leaves")]
    assert STORY in loads.text and f"refused: {other.place}" in loads.text
    assert "the user has a rule against it" in leaves.text
    assert other.connections == 0


async def test_limits_hold_and_the_browser_works_after_them(make, site):
    site.pages |= {"/large": page("<script src=/big></script>"), "/big": page("//" + "x" * 500_000)}
    site.pages["/spin"] = page("<script>while (true) {}</script>")
    async with make({"settle": 2}, max_bytes=100_000) as harness:
        assert "larger than 100,000 bytes" in (await fetch(harness, f"{site.url}/large")).text
        settings = harness.plugins.get("web").settings
        settings.timeout = 1
        assert "took more than 1 s" in (await fetch(harness, f"{site.url}/spin", run_javascript=True)).text
        settings.timeout = 90
        assert STORY in (await fetch(harness, f"{site.url}/story", run_javascript=True)).text


async def test_a_missing_browser_is_named(make, site):
    async with make({"executable": "/no/chrome"}) as harness:
        result = await fetch(harness, f"{site.url}/app")
    assert "Title: App" in result.text and "/no/chrome was not found" in result.text
