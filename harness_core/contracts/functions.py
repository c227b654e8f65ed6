"""How a plain Python function becomes a tool."""

import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import cached_property, partial
from typing import Any, Generic, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel

from harness_core.contracts.schema import Signature
from harness_core.contracts.threads import in_thread
from harness_core.contracts.tools import Call, Injected, Tool, Toolset
from harness_core.data.approval import Action, Effect
from harness_core.data.errors import UsageError, suggest

P = ParamSpec("P")
R = TypeVar("R")
ToolLike = Tool | Toolset | Callable[..., Any]
"""What `tools=` and the hook `harness_tools` take."""


class ToolOptions(TypedDict, total=False):
    """What `tool` takes beside the function. Each is the `Tool` attribute or method of that name."""

    name: str
    description: str
    effect: Effect
    approval: bool
    idempotent: bool
    timeout: float
    replaces: bool
    short_form: tuple[str, Collection[str]]
    aliases: Collection[str]
    argument_aliases: Mapping[str, str | None]
    describe: Callable[[Call], Action | Awaitable[Action]]


class FunctionTool(Tool, Generic[P, R]):
    """What `tool` makes of a function. It can still be called as that function."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        if isinstance(function, type) and issubclass(function, BaseModel):
            options = {"name": function.__name__, "description": Signature.summary(function), **options}
            function = _run_method(function)
        self.function: Callable[..., Any] = function
        self._inner = function.func if isinstance(function, partial) else function
        self.name = options.get("name") or getattr(self._inner, "__name__", type(function).__name__)
        self.description = options.get("description") or Signature.summary(self._inner)
        self._describe = options.get("describe")
        for option in options.keys() - {"name", "description", "describe"}:
            if option not in ToolOptions.__annotations__:
                raise UsageError(f"A tool has no option {option!r}.{suggest(option, ToolOptions.__annotations__)}")
            setattr(self, option, options.get(option))
        self._is_async = inspect.iscoroutinefunction(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function(*args, **kwargs)
        return result

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.function, self._inner, injected=Injected)

    @property
    def parameters(self) -> dict[str, Any]:
        return self._signature.schema

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._signature.validate(arguments)

    async def describe(self, call: Call) -> Action:
        action = self._describe(call) if self._describe else Action(self.effect)
        return action if isinstance(action, Action) else await action

    async def execute(self, call: Call) -> object:
        injected = {name: call if issubclass(cls, Call) else call.run for name, cls in self._signature.injected.items()}
        work: Callable[[], Any] = partial(self.function, **call.parsed, **injected)
        result = await (work() if self._is_async else in_thread(work))
        return await result if inspect.isawaitable(result) else result


def _run_method(model: type[BaseModel]) -> Callable[..., Any]:
    method = getattr(model, "run", None)
    if not callable(method):
        raise UsageError(f"To be a tool, the model {model.__name__} needs a `run` method.")

    async def run(arguments: Any) -> Any:
        return await (arguments.run() if inspect.iscoroutinefunction(method) else in_thread(arguments.run))

    run.__annotations__["arguments"] = model
    return run


class ToolDecorator(Protocol):
    """What `tool(...)` returns when it is given only options."""

    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> ToolDecorator: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Unpack[ToolOptions]) -> object:
    """Make a tool of a function, sync or async, or of a pydantic model that has a `run` method.

    The schema comes from the signature and the docstring. A parameter annotated `Call` or `Run` is
    filled in by the kernel. `describe` gets the `Call`, with the checked arguments in `call.parsed`.
    """
    return FunctionTool(function, **options) if function else partial(FunctionTool, **options)


def as_tool(item: ToolLike) -> Tool | Toolset:
    """A tool or a toolset as it is, and a function as a tool."""
    if isinstance(item, Tool | Toolset):
        return item
    if not callable(item):
        raise UsageError(f"{item!r} is not a function or a tool.")
    return FunctionTool(item)
