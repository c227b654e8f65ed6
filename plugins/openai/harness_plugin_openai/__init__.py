"""Models that speak OpenAI's Chat Completions or Responses protocol, from any vendor."""

from collections.abc import Collection, Iterable
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from harness_core import (
    Discovered,
    LoopEvaluator,
    Model,
    ModelAdapter,
    ModelSpec,
    Plugins,
    hookimpl,
    hookspec,
    lazy_exports,
)
from harness_plugin_openai.settings import Settings
from harness_plugin_openai.unparsed import UnparsedCalls

if TYPE_CHECKING:
    from harness_plugin_openai.chat import ChatModel
    from harness_plugin_openai.profile import Profile
    from harness_plugin_openai.responses import ResponsesModel
    from harness_plugin_openai.routing import Router
    from harness_plugin_openai.vendors import VENDORS

__all__ = ["VENDORS", "ChatModel", "Profile", "ResponsesModel"]
__getattr__ = lazy_exports(__name__, ChatModel="chat", ResponsesModel="responses", Profile="profile", VENDORS="vendors")


@hookspec
def harness_openai_vendors(settings: Any) -> Iterable["Profile"]:
    """Vendor profiles. One with the name of a built-in profile takes its place."""
    return ()


class Adapter(ModelAdapter):
    """Makes the models that speak Chat Completions or Responses."""

    order = 100  # It claims any model that has a URL, so other adapters come first.

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self._settings, self._plugins = settings, plugins

    @cached_property
    def _router(self) -> "Router":
        from harness_plugin_openai.routing import Router

        return Router([profile for _, profile in self._plugins.collect("harness_openai_vendors")], self._settings)

    @property
    def vendors(self) -> Collection[str]:  # type: ignore[override]
        return self._router.profiles.keys()

    def claim(self, spec: ModelSpec) -> str | None:
        profile = self._router.choose(spec)
        return profile.name if profile else None

    async def connect(self, spec: ModelSpec) -> Model:
        return self._router.connect(spec)

    async def discover(self) -> list[Discovered]:
        from harness_plugin_openai.discovery import discover

        return await discover(list(self._router.profiles.values()))


@hookimpl
def harness_add_hookspecs() -> list[object]:
    return [SimpleNamespace(harness_openai_vendors=harness_openai_vendors)]


@hookimpl
def harness_model_adapters(settings: Settings, plugins: Plugins) -> list[ModelAdapter]:
    return [Adapter(settings, plugins)]


@hookimpl
def harness_loop_evaluators() -> list[LoopEvaluator]:
    return [UnparsedCalls()]
