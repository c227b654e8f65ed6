"""What the plugins contribute, sorted once so that a step only walks short lists."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from harness_core.contracts.extensions import ContextProvider, Middleware
from harness_core.contracts.functions import ToolLike, as_tool
from harness_core.contracts.output import StructuredOutput
from harness_core.contracts.tools import Tool
from harness_core.data.entries import ToolSpec
from harness_core.data.errors import PluginError, UsageError, explain
from harness_core.settings.plugins import Contribution, Plugins


class Extensions:
    """The contributions of each kind. Of providers and middleware it has the methods that do something."""

    def __init__(self, plugins: Plugins, program_tools: list[Contribution]) -> None:
        for owner, tool in program_tools + plugins.collect("harness_tools"):
            try:
                if isinstance(tool, Tool):
                    spec_of(owner, tool)
            except UsageError as error:
                if not owner:
                    raise
                plugins.fail(plugins.all[owner], error)
        self.tools = program_tools + plugins.collect("harness_tools")
        by_name(without(plugins.config.core.hide_tools, [each for each in self.tools if isinstance(each.item, Tool)]))
        output = Contribution("output", StructuredOutput())
        providers = [*plugins.collect("harness_context_providers"), output]
        self.instructions = _overriding(providers, ContextProvider, "instructions")
        self.notices = _overriding(providers, ContextProvider, "notices")
        self.roles = _overriding(providers, ContextProvider, "role")
        self.strategies = plugins.collect("harness_compaction_strategies")
        self.policies = plugins.collect("harness_approval_policies")
        self.evaluators = [output, *plugins.collect("harness_loop_evaluators")]
        middleware = plugins.collect("harness_middleware")
        self.screens = _overriding(middleware, Middleware, "prompt")
        self.around_run = _overriding(middleware, Middleware, "run")
        self.around_model = _overriding(middleware, Middleware, "model")
        self.around_tool = _overriding(middleware, Middleware, "tool")
        self.observers = _overriding(middleware, Middleware, "observe")


def _overriding(contributions: list[Contribution], base: type, method: str) -> list[Contribution]:
    default = getattr(base, method)
    return [Contribution(o, getattr(x, method)) for o, x in contributions if getattr(type(x), method) is not default]


def by_name(tools: Iterable[Contribution]) -> dict[str, Contribution]:
    """The tools by name. Of two with one name, exactly one must say that it replaces the other."""
    named: dict[str, Contribution] = {}
    for each in tools:
        rival = named.setdefault(each.item.name, each)
        if rival is not each and rival.item.replaces == each.item.replaces:
            first, second = (f"plugin {c.owner!r}" if c.owner else "the program" for c in (rival, each))
            advice = "To keep one of them on purpose, give it `replaces=True`."
            raise PluginError(f"Two tools are called {each.item.name!r}: from {first} and from {second}. {advice}")
        if each.item.replaces:
            named[each.item.name] = each
    return named


def without(names: list[str], tools: list[Contribution]) -> list[Contribution]:
    """The tools, less those of plugins that have these names."""
    return [each for each in tools if not (each.owner and each.item.name in names)]


def spec_of(owner: str, tool: Tool, *, short: bool = False) -> ToolSpec:
    """A tool as the model is told of it; with `short`, in its short form if it has one."""
    try:
        if short and tool.short_form:
            description, names = tool.short_form
            shown = {name: tool.parameters["properties"][name] for name in (each.rstrip("?") for each in names)}
            required = [name for name in names if name in shown]
            return ToolSpec(
                tool.name, description, tool.parameters | {"properties": shown, "required": required}, owner
            )
        return ToolSpec(tool.name, tool.description, tool.parameters, owner)
    except TypeError as error:  # Pydantic's errors about types that have no schema.
        raise UsageError(f"Tool {tool.name!r} has no JSON schema: {explain(error).splitlines()[0]}") from error


def of_the_program(tools: Iterable[ToolLike]) -> list[Contribution]:
    """Tools that belong to no plugin."""
    return [Contribution("", as_tool(item)) for item in tools]


def nest(wrappers: list[Contribution], innermost: Callable[..., Any], *leading: Any) -> Any:
    """`innermost` inside the wrappers. Each gets the leading arguments, those of the call, and the next."""
    for _, wrapper in reversed(wrappers):
        innermost = partial(_call_wrapper, wrapper, innermost, *leading)
    return innermost


def _call_wrapper(wrapper: Callable[..., Any], call_next: Callable[..., Any], *arguments: Any) -> Any:
    return wrapper(*arguments, call_next)
