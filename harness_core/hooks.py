"""The hooks. They are plain functions, called once while a `Harness` is assembled.

Each returns a list of objects, and may take any of these arguments by name:

- `settings`: the plugin's own `Settings`, validated;
- `config`: the workspace, the data folder and the kernel's settings;
- `plugins`: all plugins, to collect from a hook of your own.

A plugin whose hook raises is skipped with a warning, unless it is required or a guard.
"""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import pluggy

from harness_core.config.settings import Config
from harness_core.extensions import (
    ApprovalPolicy,
    Command,
    CompactionStrategy,
    ContextProvider,
    LoopEvaluator,
    Middleware,
    SlashCommand,
    StoreOpener,
)
from harness_core.model import ModelAdapter
from harness_core.tools import Tool, Toolset

if TYPE_CHECKING:
    from harness_core.config.loader import Plugins

hookspec = pluggy.HookspecMarker("harness")
hookimpl = pluggy.HookimplMarker("harness")


@hookspec
def harness_model_adapters(settings: Any, config: Config, plugins: "Plugins") -> Iterable[ModelAdapter]:
    """Adapters. One is chosen by the `vendor:` prefix, or else is the first that claims the model."""
    return ()


@hookspec
def harness_tools(settings: Any, config: Config, plugins: "Plugins") -> Iterable[Tool | Toolset | Callable[..., Any]]:
    """Tools, plain functions and toolsets. A name that two owners use is an error naming both."""
    return ()


@hookspec
def harness_context_providers(settings: Any, config: Config, plugins: "Plugins") -> Iterable[ContextProvider]:
    """Sources of instructions and notices, all used in order. One that raises is skipped with an alert."""
    return ()


@hookspec
def harness_compaction_strategies(settings: Any, config: Config, plugins: "Plugins") -> Iterable[CompactionStrategy]:
    """Strategies, applied in order until the view fits. One that raises is skipped with an alert."""
    return ()


@hookspec
def harness_approval_policies(settings: Any, config: Config, plugins: "Plugins") -> Iterable[ApprovalPolicy]:
    """Policies. All judge every call, and the strongest verdict holds. One that raises denies."""
    return ()


@hookspec
def harness_loop_evaluators(settings: Any, config: Config, plugins: "Plugins") -> Iterable[LoopEvaluator]:
    """Evaluators, asked in order once the model has answered. All must agree; one that raises is an error."""
    return ()


@hookspec
def harness_middleware(settings: Any, config: Config, plugins: "Plugins") -> Iterable[Middleware]:
    """Wrappers, nested in order. Raising around a tool fails that call; elsewhere it ends the run."""
    return ()


@hookspec
def harness_session_stores(settings: Any, config: Config, plugins: "Plugins") -> Iterable[StoreOpener]:
    """Stores, chosen by the scheme of the `store` URL."""
    return ()


@hookspec
def harness_commands(settings: Any, config: Config, plugins: "Plugins") -> Iterable[Command | SlashCommand]:
    """Subcommands of `harness` and slash commands, by name. This runs for `--help`, so import little."""
    return ()


@hookspec
def harness_add_hookspecs(settings: Any, config: Config, plugins: "Plugins") -> Iterable[object]:
    """Modules or classes with hookspecs of the plugin's own. Read them with `plugins.collect(name)`."""
    return ()


RETURNS: dict[str, Any] = {
    "harness_model_adapters": ModelAdapter,
    "harness_tools": Tool | Toolset,
    "harness_context_providers": ContextProvider,
    "harness_compaction_strategies": CompactionStrategy,
    "harness_approval_policies": ApprovalPolicy,
    "harness_loop_evaluators": LoopEvaluator,
    "harness_middleware": Middleware,
    "harness_session_stores": StoreOpener,
    "harness_commands": Command | SlashCommand,
}
