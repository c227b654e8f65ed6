"""The hooks. They are plain functions, called once while a `Harness` is assembled.

Each returns a list of objects, and may take any of these arguments by name:

- `settings`: the plugin's own `Settings`, validated;
- `config`: a `Config`, with the workspace, the data folder and the kernel's settings;
- `plugins`: the `Plugins`, to collect from a hook of your own.

Objects are used in rising `order`, then by their plugin's name. Those of a hook marked `tryfirst` come before all
others, and those of one marked `trylast` after. Hook wrappers are refused: use `Middleware`.

A plugin whose hook raises is skipped with a warning, unless it is required or a guard.
"""

# mypy: disable-error-code="empty-body"
from collections.abc import Iterable
from typing import Any

import pluggy

from harness_core.contracts.commands import Command, SlashCommand
from harness_core.contracts.extensions import (
    ApprovalPolicy,
    CompactionStrategy,
    ContextProvider,
    LoopEvaluator,
    Middleware,
    StoreOpener,
)
from harness_core.contracts.functions import ToolLike
from harness_core.contracts.models import ModelAdapter
from harness_core.contracts.tools import Tool, Toolset

hookspec = pluggy.HookspecMarker("harness")
"""Marks a hook that a plugin declares for others to implement. It is pluggy's marker."""
hookimpl = pluggy.HookimplMarker("harness")
"""Marks a plugin's implementation of a hook. It is pluggy's marker."""


@hookspec
def harness_model_adapters(settings: Any, config: Any, plugins: Any) -> Iterable[ModelAdapter]:
    """Adapters. One is chosen by the `vendor:` prefix, or else is the first that claims the model."""


@hookspec
def harness_tools(settings: Any, config: Any, plugins: Any) -> Iterable[ToolLike]:
    """Tools, plain functions and toolsets. A name that two owners use is an error, unless one `replaces`."""


@hookspec
def harness_context_providers(settings: Any, config: Any, plugins: Any) -> Iterable[ContextProvider]:
    """Sources of instructions and notices, all used in order."""


@hookspec
def harness_compaction_strategies(settings: Any, config: Any, plugins: Any) -> Iterable[CompactionStrategy]:
    """Strategies, applied in order until the view fits. One that raises is skipped with an alert."""


@hookspec
def harness_approval_policies(settings: Any, config: Any, plugins: Any) -> Iterable[ApprovalPolicy]:
    """Policies. All judge every call, and the strongest verdict holds. One that raises denies."""


@hookspec
def harness_loop_evaluators(settings: Any, config: Any, plugins: Any) -> Iterable[LoopEvaluator]:
    """Evaluators, asked in order once the model has answered. All must agree; one that raises is an error."""


@hookspec
def harness_middleware(settings: Any, config: Any, plugins: Any) -> Iterable[Middleware]:
    """Wrappers, nested in order. Raising around a tool fails that call; elsewhere it ends the run."""


@hookspec
def harness_session_stores(settings: Any, config: Any, plugins: Any) -> Iterable[StoreOpener]:
    """Stores, chosen by the scheme of the `store` URL."""


@hookspec
def harness_commands(settings: Any, config: Any, plugins: Any) -> Iterable[Command | SlashCommand]:
    """Subcommands of `harness` and slash commands, by name. This runs for `--help`, so import little."""


@hookspec
def harness_add_hookspecs(settings: Any, config: Any, plugins: Any) -> Iterable[object]:
    """Modules or classes with hookspecs of the plugin's own. Read them with `plugins.collect(name)`."""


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
