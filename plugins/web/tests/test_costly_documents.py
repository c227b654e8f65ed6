"""A small download can take minutes and gigabytes to turn into text."""

import asyncio
import gzip
import os
import signal
import sys
import time
from pathlib import Path

import pytest
from capped import run_capped
from web_site import approve, fetch, page, pdf, serving_site

from harness_core.testing import call

SLOW_PDF = page(pdf("Words", times=100_000), "application/pdf")
"""Within the limits on size, and yet many seconds of work."""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="It needs /proc, and a limit on memory that holds")


def gzipped(html):
    return page(gzip.compress(html.encode()), Content_Encoding="gzip")


@pytest.fixture
def site():
    with serving_site() as site:
        site.pages = {"/slow": SLOW_PDF, "/plain": page("<p>An ordinary page.</p>")}
        yield site


def child_processes():
    """Those of the main thread, which runs the event loop."""
    return set(Path(f"/proc/self/task/{os.getpid()}/children").read_text().split())


@pytest.mark.parametrize(
    ("make_page", "refusal"),
    [
        (lambda: gzipped("<p>a</p>" * 1_200_000), "more than 200,000 tags"),
        (lambda: page(pdf("Words", times=1_500_000), "application/pdf"), "more than 20 MB of drawing commands"),
    ],
    ids=["html", "pdf"],
)
def test_a_document_that_is_too_large_is_refused_at_once(workspace, site, make_page, refusal):
    site.pages["/"] = make_page()
    calls = [("fetch_url", {"url": site.url}), ("fetch_url", {"url": f"{site.url}/plain"})]
    said = run_capped(workspace, *calls, only=["web"], settings={"web": {"allow_hosts": [site.place]}})
    assert refusal in said
    assert "An ordinary page." in said


@on_linux
async def test_reading_has_a_limit_on_memory(make_harness, site):
    # Each link is made absolute, and so grows to the length of the base.
    site.pages["/"] = gzipped(f'<base href="/{"x" * 100_000}/">' + '<a href="a">a</a>' * 10_000)
    async with make_harness(only=["web"], settings={"web": {"allow_hosts": [site.place]}}) as harness:
        assert "more than 500 MB of memory" in (await fetch(harness, site.url)).text
        assert "An ordinary page." in (await fetch(harness, f"{site.url}/plain")).text


@on_linux
async def test_work_that_takes_too_long_really_ends(make_harness, site):
    before = child_processes()
    async with make_harness(only=["web"], settings={"web": {"allow_hosts": [site.place], "timeout": 1}}) as harness:
        assert "took more than 1 s" in (await fetch(harness, f"{site.url}/slow")).text
        assert child_processes() <= before
        used = time.process_time()
        await asyncio.sleep(0.3)
        assert time.process_time() - used < 0.1, "a thread is still working"


@on_linux
async def test_a_cancel_ends_the_work_and_leaving_the_harness_ends_an_idle_worker(make_harness, site):
    before, settings = child_processes(), {"web": {"allow_hosts": [site.place]}}
    slow = call("fetch_url", url=f"{site.url}/slow")
    async with make_harness(slow, only=["web"], settings=settings, approver=approve) as harness:
        running = asyncio.create_task(harness.run("Go.", session="s"))
        async with asyncio.timeout(20):
            while child_processes() <= before:
                await asyncio.sleep(0.01)
        await harness.cancel("s")
        assert (await running).stop == "cancelled"
        assert child_processes() <= before
        await fetch(harness, f"{site.url}/plain")
    assert child_processes() <= before


@on_linux
async def test_a_worker_that_died_while_idle_is_replaced(make_harness, site):
    before = child_processes()
    async with make_harness(only=["web"], settings={"web": {"allow_hosts": [site.place]}}) as harness:
        await fetch(harness, f"{site.url}/plain")
        (worker,) = child_processes() - before
        os.kill(int(worker), signal.SIGKILL)
        while worker in child_processes():
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)  # For asyncio to learn of it.
        assert "An ordinary page." in (await fetch(harness, f"{site.url}/plain")).text


@pytest.mark.parametrize(("depth", "said"), [(300, "The end."), (5000, "The rest of the page is left out")])
async def test_tags_that_are_never_closed_lose_no_text_silently(make_harness, site, depth, said):
    site.pages["/"] = page("<div>Word. " * depth + "The end.")
    async with make_harness(only=["web"], settings={"web": {"allow_hosts": [site.place]}}) as harness:
        assert said in (await fetch(harness, site.url)).text
