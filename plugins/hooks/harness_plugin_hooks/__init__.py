"""Runs the user's commands at fixed points of a session, with the events and the protocol of Claude Code's hooks."""

from collections.abc import Awaitable, Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Self

from harness_core import (
    Alert,
    ApprovalPolicy,
    CompactionStrategy,
    ContextProvider,
    LoopEvaluator,
    Middleware,
    Plugins,
    Run,
    Stopped,
    hookimpl,
    shorten,
)
from harness_plugin_hooks.entries import HooksEnded, HooksStarted
from harness_plugin_hooks.settings import Hook, Settings
from harness_plugin_hooks.sources import Sources, Specs, load

if TYPE_CHECKING:
    from harness_plugin_hooks.active import ActiveHooks

__all__ = ["Hook", "HooksEnded", "HooksStarted", "Plugin", "Settings"]

OUTSIDE_THE_SANDBOX = (
    "Hooks run outside the sandbox. One that runs the project's code, such as its tests, runs what the agent wrote "
    "with your rights. `--disable hooks` turns them off."
)


class Plugin(Middleware):
    """Adds only the parts that some hook needs, so that a run without hooks pays nothing."""

    name = "hooks"

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self._settings, self._plugins = settings, plugins
        self._has_warned = False

    @cached_property
    def _sources(self) -> Sources:
        return load(self._settings, self._plugins)

    @cached_property
    def _active(self) -> "ActiveHooks | None":
        if not self._sources.active:
            return None
        from harness_plugin_hooks.active import ActiveHooks

        return ActiveHooks(self._settings, self._plugins.config, self._sources.active)

    @cached_property
    def trusted_files(self) -> list[str]:
        """The scripts that hooks run. That also protects them from the agent."""
        return [str(path.relative_to(self._plugins.config.workspace)) for path in self._sources.scripts]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._active:
            await self._active.aclose()

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """Tells the user of hooks that do not run, and of those that a sandbox does not hold."""
        if not self._has_warned:
            self._has_warned, shell = True, self._plugins.get("shell")
            for text in filter(self._plugins.config.is_news, self._sources.ignored):
                run.emit(Alert(text))
            backend = getattr(shell and shell.instance, "backend", None)
            if self._sources.active and getattr(backend, "sandboxed", False):
                run.emit(Alert(OUTSIDE_THE_SANDBOX))
        return await call_next()

    @hookimpl
    def harness_add_hookspecs(self) -> list[object]:
        return [Specs]

    @hookimpl(optionalhook=True)
    def harness_doctor_checks(self) -> Iterator[dict[str, str]]:
        for event, hooks in self._sources.active.items():
            yield from ({"name": event, "detail": f"{shorten(each.hook.command)} ({each.origin})"} for each in hooks)
        yield from ({"name": "No effect", "detail": text} for text in self._sources.ignored)

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        if self._active:
            return [self, *self._active.middleware]
        return [self] if self._sources.ignored else []

    @hookimpl
    def harness_approval_policies(self) -> list[ApprovalPolicy]:
        return self._active.policies if self._active else []

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return self._active.providers if self._active else []

    @hookimpl
    def harness_loop_evaluators(self) -> list[LoopEvaluator]:
        return self._active.evaluators if self._active else []

    @hookimpl
    def harness_compaction_strategies(self) -> list[CompactionStrategy]:
        return self._active.strategies if self._active else []

    Settings = Settings
