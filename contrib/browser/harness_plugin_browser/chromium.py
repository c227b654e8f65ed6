"""One Chromium for the harness, started on first need, and a fresh context for each page."""

import asyncio
import os
import shutil
from contextlib import suppress

from playwright.async_api import Browser, BrowserContext, Error, Playwright, Response, async_playwright

from harness_core import ToolError
from harness_plugin_browser.settings import Settings
from harness_plugin_web import Rendered
from harness_plugin_web.addresses import AddressChecker, place_of
from harness_plugin_web.proxy import GuardedProxy

NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge")
MAC_CHROME = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
FLAGS = [
    # The browser finds no host but the proxy by itself, and sends no UDP, which would go round the proxy.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--no-first-run",
    "--blink-settings=imagesEnabled=false",
]
INHERITED = ("PATH", "HOME", "TMPDIR", "TEMP", "TMP", "LANG", "SYSTEMROOT", "LOCALAPPDATA", "LD_LIBRARY_PATH")
HAS_TEXT = "() => document.body && document.body.innerText.trim().length > 40"
DROP_NOSCRIPT = "() => document.querySelectorAll('noscript').forEach(each => each.remove())"
SHOWN_REFUSALS = 5


def _first_line(error: Error) -> str:
    return error.message.partition("\n")[0]


class Chromium:
    """One browser, which renders a limited number of pages at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pages = asyncio.Semaphore(settings.max_pages)
        self._playwright: Playwright | None = None
        self._launching: asyncio.Task[Browser] | None = None

    async def aclose(self) -> None:
        """End the browser, waiting first for a launch that is under way."""
        if self._launching:
            with suppress(Error, ToolError):
                await (await self._launching).close()
        if self._playwright:
            await self._playwright.stop()

    async def _browser(self) -> Browser:
        """The launch is a task of its own, so that a call that is cancelled leaves no browser behind."""
        last = self._launching
        if not last or (last.done() and (last.exception() or not last.result().is_connected())):
            last = self._launching = asyncio.create_task(self._launch())
        return await asyncio.shield(last)

    async def _launch(self) -> Browser:
        self._playwright = self._playwright or await async_playwright().start()
        wanted = [os.path.expanduser(self._settings.executable)] if self._settings.executable else []
        candidates = wanted or [*NAMES, MAC_CHROME, self._playwright.chromium.executable_path]
        if not (executable := next(filter(None, map(shutil.which, candidates)), None)):
            raise ToolError(f"{''.join(wanted) or 'Chromium'} was not found. Install it, or set browser.executable.")
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        try:
            return await self._playwright.chromium.launch(
                executable_path=executable,
                args=FLAGS,
                env={name: value for name, value in os.environ.items() if name.upper() in INHERITED},
                chromium_sandbox=self._settings.sandbox and not is_root,
                handle_sigint=False,
            )
        except Error as error:
            advice = " Its sandbox cannot work here: see browser.sandbox." if "sandboxing" in error.message else ""
            raise ToolError(f"The browser did not start: {_first_line(error)}{advice}") from error

    async def render(self, url: str, guard: AddressChecker, max_bytes: int) -> Rendered:
        """Load a page in an empty profile whose only way out is a proxy that applies the guard."""
        if all(map(guard.is_public, await guard.addresses(*place_of(url)))):
            guard = guard.public_only()  # A stranger's scripts get no way to the user's own hosts.
        async with self._pages, GuardedProxy(guard.addresses, max_bytes) as proxy:
            try:
                context = await (await self._browser()).new_context(
                    proxy={"server": f"socks5://127.0.0.1:{await proxy.listen()}", "bypass": "<-loopback>"},
                    accept_downloads=False,
                    service_workers="block",
                )
                async with context:
                    page = await self._load(context, url)
            except Error as error:
                failure = ToolError(f"The browser could not load the page: {_first_line(error)}")
                if not proxy.exhausted:
                    raise next(iter(proxy.refused.values()), failure) from error
        if proxy.exhausted or len(page.html) > max_bytes:
            raise ToolError(f"The page and what it loads are larger than {max_bytes:,} bytes (web.max_bytes).")
        if not page.url.startswith(("http://", "https://")):  # Its script went on to a page that failed.
            raise next(iter(proxy.refused.values()), ToolError("The page led on to one that could not be loaded."))
        if proxy.refused:
            places = ", ".join([*proxy.refused][:SHOWN_REFUSALS])
            page.note = f"Requests to private or forbidden hosts were refused: {places}."
        return page

    async def _load(self, context: BrowserContext, url: str) -> Rendered:
        page, status = await context.new_page(), 200

        def note_status(response: Response) -> None:
            nonlocal status
            if response.request.is_navigation_request() and response.frame == page.main_frame:
                status = response.status

        page.on("response", note_status)
        page.set_default_timeout(0)  # The caller has the time limit.
        await page.goto(url, wait_until="domcontentloaded")
        with suppress(TimeoutError):  # Some pages never fall quiet. What they show by then will do.
            async with asyncio.timeout(self._settings.settle):
                await page.wait_for_load_state("networkidle")
                await page.wait_for_function(HAS_TEXT, polling=100)
        await page.evaluate(DROP_NOSCRIPT)
        return Rendered(page.url, status, await page.content())
