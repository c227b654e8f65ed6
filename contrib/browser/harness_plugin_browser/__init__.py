"""Fetches pages that need JavaScript, through Playwright."""

from importlib import import_module
from typing import TYPE_CHECKING, Self

from harness_core import hookimpl, in_thread
from harness_plugin_browser.settings import Settings
from harness_plugin_web import Rendered, Renderer
from harness_plugin_web.addresses import AddressChecker

if TYPE_CHECKING:
    from harness_plugin_browser.chromium import Chromium


class Plugin(Renderer):
    """Renders pages for the web plugin, with a browser that starts when it is first needed."""

    requires = ["web"]

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._chromium: Chromium | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        chromium, self._chromium = self._chromium, None
        if chromium:
            await chromium.aclose()

    async def render(self, url: str, guard: AddressChecker, max_bytes: int) -> Rendered:
        module = await in_thread(lambda: import_module("harness_plugin_browser.chromium"))
        self._chromium = self._chromium or module.Chromium(self._settings)
        return await self._chromium.render(url, guard, max_bytes)

    @hookimpl(optionalhook=True)
    def harness_page_renderers(self) -> list[Renderer]:
        return [self]

    Settings = Settings
