"""The hooks."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Self

from harness_core import (
    ApprovalPolicy,
    Completion,
    Middleware,
    ModelRequest,
    Plugins,
    Run,
    Tool,
    UsageError,
    hookimpl,
    suggest,
)
from harness_plugin_web.approval import FetchPolicy
from harness_plugin_web.extensions import Specs
from harness_plugin_web.parts import Parts
from harness_plugin_web.settings import Settings
from harness_plugin_web.tools import FetchUrl, WebSearch

BUILT_IN = ("ddgs", "searxng", "brave", "tavily")


class HostedSearch(Middleware):
    """Offers the vendor's own search in the model's requests."""

    async def model(
        self, run: Run, request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        # A child that was not given the web does not get it through the vendor.
        wanted = request.purpose == "step" and any(spec.name == FetchUrl.name for spec in request.tools)
        return await call_next(replace(request, hosted_search=True) if wanted else request)


class Plugin:
    """Search and fetching, with the connections that they share."""

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self.settings, self.parts = settings, Parts(settings, plugins)

    async def __aenter__(self) -> Self:
        """Settings that cannot work are reported now, and not by the first call."""
        name, known = self.settings.search, [*BUILT_IN, "hosted", "off", *self.parts.added_engines]
        if name not in known:
            raise UsageError(f"web.search is {name!r}, which is none of {', '.join(known)}.{suggest(name, known)}")
        if name not in ("ddgs", "hosted", "off"):
            _ = self.parts.searcher
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.parts.aclose()

    @hookimpl
    def harness_add_hookspecs(self) -> list[type]:
        return [Specs]

    @hookimpl
    def harness_tools(self) -> list[Tool]:
        fetch = FetchUrl(self.parts)
        return [fetch] if self.settings.search in ("hosted", "off") else [WebSearch(self.parts), fetch]

    @hookimpl
    def harness_approval_policies(self) -> list[ApprovalPolicy]:
        return [FetchPolicy(self.parts.guard)]

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [HostedSearch()] if self.settings.search == "hosted" else []

    Settings = Settings
