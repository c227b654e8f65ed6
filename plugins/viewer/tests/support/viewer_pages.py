"""The viewer's page in Chromium."""

import shutil
from contextlib import asynccontextmanager

import pytest
from viewer_sessions import chromium

in_chromium = pytest.mark.skipif(
    not shutil.which("chromium"), reason="Chromium is missing: run ./dev bash .ci/setup/browser.sh"
)
OPEN_ALL = """async () => {
  const more = document.querySelector("#details .pieces > button");
  while (more && !more.hidden) more.click();
  const closed = [...document.querySelectorAll("#details details:not([open])")];
  await Promise.all(closed.map((one) => new Promise((done) => { one.ontoggle = done; one.open = true; })));
}"""
SEEN = """() => ["section", "tool", "message"].map((kind) => [...document.querySelectorAll(`details.${kind}`)].map(
  (one) => [".owner", ".label", ".body"].map((name) => one.querySelector(name).textContent)
))"""


@asynccontextmanager
async def opened(html, folder, width=1200, height=2000, **options):
    """The page in Chromium. It must raise no error, break no rule of its policy, and load nothing."""
    (file := folder / "page.html").write_text(html)
    faults, requests = [], []
    async with chromium() as browser:
        page = await browser.new_page(viewport={"width": width, "height": height}, **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        await page.goto(file.as_uri())
        page.faults = faults
        yield page
    assert not faults
    assert [url for url in requests if not url.startswith("data:")] == [file.as_uri()]


async def choose(page, text):
    await page.locator(".row", has_text=text).first.click()
    return await page.inner_text("#details")


async def show(page, name):
    await page.get_by_role("button", name=name, exact=True).click()
    return await page.locator(".row").all_inner_texts()
