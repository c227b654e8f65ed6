"""What the plugins contribute, sorted once so that a step only walks short lists."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from harness_core.config.loader import Owned, Plugins, as_tool
from harness_core.entries import ToolSpec
from harness_core.errors import PluginError, UsageError, explain
from harness_core.extensions import ContextProvider, Middleware
from harness_core.tools import Tool, Toolset


def _overriding(owned: list[Owned], base: type, method: str) -> list[Owned]:
    """The bound methods that do something."""
    return [Owned(o, getattr(x, method)) for o, x in owned if getattr(type(x), method) is not getattr(base, method)]


def by_name(tools: Iterable[Owned]) -> dict[str, Owned]:
    named: dict[str, Owned] = {}
    for owned in tools:
        if (rival := named.setdefault(owned.item.name, owned)) is not owned:
            first, second = (f"plugin {o.owner!r}" if o.owner else "the program" for o in (rival, owned))
            raise PluginError(f"Two tools are called {owned.item.name!r}: from {first} and from {second}.")
    return named


def spec_of(owner: str, tool: Tool) -> ToolSpec:
    try:
        return ToolSpec(tool.name, tool.description, tool.parameters, owner)
    except TypeError as error:  # Pydantic's errors about types that have no schema.
        raise UsageError(f"Tool {tool.name!r} has no JSON schema: {explain(error).splitlines()[0]}") from error


def program_tools(tools: Iterable[Any]) -> list[Owned]:
    owned = [Owned("", as_tool(item)) for item in tools]
    for _, item in owned:
        if not isinstance(item, Tool | Toolset):
            raise UsageError(f"{item!r} is not a function or a tool.")
    return owned


class Assembly:
    def __init__(self, plugins: Plugins, tools: list[Owned]) -> None:
        for owner, tool in tools + plugins.collect("harness_tools"):
            try:
                if isinstance(tool, Tool):
                    spec_of(owner, tool)
            except UsageError as error:
                if not owner:
                    raise
                plugins.fail(plugins.all[owner], error)
        self.tools = tools + plugins.collect("harness_tools")
        by_name(owned for owned in self.tools if isinstance(owned.item, Tool))
        providers = plugins.collect("harness_context_providers")
        self.instructions = _overriding(providers, ContextProvider, "instructions")
        self.notices = _overriding(providers, ContextProvider, "notices")
        self.strategies = plugins.collect("harness_compaction_strategies")
        self.policies = plugins.collect("harness_approval_policies")
        self.evaluators = plugins.collect("harness_loop_evaluators")
        middleware = plugins.collect("harness_middleware")
        self.around_run = _overriding(middleware, Middleware, "run")
        self.around_model = _overriding(middleware, Middleware, "model")
        self.around_tool = _overriding(middleware, Middleware, "tool")
        self.observers = _overriding(middleware, Middleware, "observe")


@dataclass(slots=True)
class _Wrapped:
    """One object where a closure is five. The garbage collector meets each for every request that is waiting."""

    wrapper: Any
    leading: tuple[Any, ...]
    call_next: Any

    def __call__(self, *arguments: Any) -> Any:
        return self.wrapper(*self.leading, *arguments, self.call_next)


def nest(wrappers: list[Owned], innermost: Any, *leading: Any) -> Any:
    """`innermost` inside the wrappers. Each gets the leading arguments, those of the call, and the next."""
    for _, wrapper in reversed(wrappers):
        innermost = _Wrapped(wrapper, leading, innermost)
    return innermost
