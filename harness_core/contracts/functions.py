"""How a plain Python function becomes a tool."""

import inspect
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Generator, Mapping
from contextlib import aclosing, closing
from functools import cached_property, partial
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypedDict, TypeVar, Unpack, overload

from pydantic import BaseModel

from harness_core.contracts.schema import Signature
from harness_core.contracts.threads import awaited, in_thread
from harness_core.contracts.tools import Call, Injected, Tool, ToolResult, Toolset
from harness_core.data.approval import Action, Effect
from harness_core.data.errors import UsageError, suggest
from harness_core.data.messages import Content, text_of

P = ParamSpec("P")
R = TypeVar("R")
Unbound = ParamSpec("Unbound")
ToolLike = Tool | Toolset | Callable[..., Any]
"""What `tools=` and the hook `harness_tools` take."""


class ToolOptions(TypedDict, total=False):
    """What `tool` takes beside the function. Each is the `Tool` attribute or method of that name."""

    name: str
    description: str
    effect: Effect
    approval: bool | Callable[..., bool | Awaitable[bool]]
    """Or a function that says whether a call asks. It names the tool's parameters that it needs."""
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
        self._options, self._describe = options, options.get("describe")
        approval = options.get("approval", False)
        self.approval, self._asks = bool(approval), approval if callable(approval) else None
        for option in options.keys() - {"name", "description", "describe", "approval"}:
            if option not in ToolOptions.__annotations__:
                raise UsageError(f"A tool has no option {option!r}.{suggest(option, ToolOptions.__annotations__)}")
            setattr(self, option, options.get(option))
        self._is_async = inspect.iscoroutinefunction(function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function(*args, **kwargs)
        return result

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(
        self: "FunctionTool[Concatenate[Any, Unbound], R]", instance: object, owner: type
    ) -> "FunctionTool[Unbound, R]": ...
    def __get__(self, instance: object, owner: type) -> object:
        """As a method, it is a tool that is bound to the instance."""
        is_method = (
            instance is not None and "." in getattr(self.function, "__qualname__", "").rpartition("<locals>.")[2]
        )
        if not is_method or not inspect.isfunction(self.function):
            return self
        return FunctionTool(self.function.__get__(instance, owner), **self._options)

    @cached_property
    def _signature(self) -> Signature:
        return Signature(self.function, self._inner, injected=Injected)

    @property
    def parameters(self) -> dict[str, Any]:
        return self._signature.schema

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._signature.validate(arguments)

    async def describe(self, call: Call) -> Action:
        action = await awaited(self._describe(call)) if self._describe else Action(self.effect)
        if self._asks:
            arguments, wanted = self._arguments(call), inspect.signature(self._asks).parameters
            named = {name: arguments[name] for name in wanted if name in arguments}
            # A lone parameter that the tool does not have stands for all the arguments.
            asks = self._asks(call.arguments | call.parsed) if len(wanted) == 1 and not named else self._asks(**named)
            action.approval = bool(await awaited(asks))
        return action

    async def execute(self, call: Call) -> object:
        arguments = self._arguments(call)
        positional = [arguments.pop(name) for name in self._signature.positional]
        work: Callable[[], Any] = partial(self.function, *positional, **arguments)
        result = await awaited(await (work() if self._is_async else in_thread(work)))
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            return await _all_yielded(result, call)
        return result

    def _arguments(self, call: Call) -> dict[str, Any]:
        injected = {name: call if issubclass(cls, Call) else call.run for name, cls in self._signature.injected.items()}
        return {**call.parsed, **injected}


async def _all_yielded(generator: Generator[Any, Any, Any] | AsyncGenerator[Any, Any], call: Call) -> object:
    """Show each item as live output. The model gets what the generator returns, or else all that it yielded."""
    parts: list[Content] = []
    abandoned = threading.Event()

    def take(item: object) -> None:
        parts.extend(new := ToolResult(item).parts())
        call.output(text_of(new).removesuffix("\n") + "\n")

    def take_all(items: Generator[Any, None, Any]) -> object:
        with closing(items):
            while not abandoned.is_set():
                try:
                    take(next(items))
                except StopIteration as end:
                    return end.value
        return None

    if isinstance(generator, AsyncGenerator):
        async with aclosing(generator):
            async for item in generator:
                take(item)
        return parts or None
    try:
        returned = await in_thread(partial(take_all, generator))
    finally:
        abandoned.set()  # After a time-out or a cancel, the thread must not go on to the next item.
    return parts or None if returned is None else returned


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
