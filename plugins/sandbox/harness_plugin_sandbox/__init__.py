"""Runs shell commands under bubblewrap, and lets `--auto` allow those that run in any sandbox."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from harness_core import ApprovalPolicy, Call, Middleware, Plugins, Run, Toolset, UsageError, Verdict, hookimpl
from harness_plugin_sandbox.base import Plan, Sandbox, sandbox_middleware
from harness_plugin_sandbox.network.grants import Grants
from harness_plugin_sandbox.settings import Settings, is_auto
from harness_plugin_shell import Backend, Launch, Process

if TYPE_CHECKING:
    from harness_plugin_sandbox.network.gateway import Gateway

__all__ = ["Plan", "Sandbox", "Settings", "sandbox_middleware"]


class Bubblewrap(Sandbox):
    """The back end for Linux."""

    name = "bubblewrap"

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        super().__init__(plugins)
        self._settings, self.requested = settings, self.is_auto

    async def check(self) -> str:
        from harness_plugin_sandbox.jail import Jail  # Only a sandbox that is chosen needs the proxy and git.

        self._jail = Jail(self.provisions, self.workspace, shares_network=self._settings.network)
        description = await self._jail.check()
        self.walls = self._jail.walls
        return description

    async def connect(self, session: str, gateway: "Gateway") -> Callable[[], Awaitable[None]]:
        return await self._jail.connect(session, gateway)

    async def confine(self, launch: Launch, plan: Plan) -> Process:
        return await self._jail.start(launch, plan)


class Auto(ApprovalPolicy):
    """What `--auto` means: a command runs unasked in a sandbox, and never runs outside one unconfirmed."""

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        if not call.action.command:
            return None
        if call.action.sandboxed:
            return Verdict("allow", "It runs in a sandbox.")
        return Verdict("confirm", "It would run outside the sandbox.")


def _runs_on_the_host(plugins: Plugins) -> bool:
    """Whether that is known. A plugin that replaces `shell` need not say, because each call's description does."""
    shell = plugins.get("shell")
    backend = getattr(shell.instance, "backend", None) if shell else None
    return isinstance(backend, Backend) and not backend.sandboxed


@hookimpl(optionalhook=True)
def harness_shell_backends(settings: Any, plugins: Plugins) -> list[Backend]:
    return [Bubblewrap(settings, plugins)]


@hookimpl
def harness_approval_policies(settings: Any, plugins: Plugins) -> list[ApprovalPolicy]:
    if not _runs_on_the_host(plugins):
        return [Auto()] if is_auto(plugins) else []
    if settings.auto:
        raise UsageError("--auto needs a sandbox, but shell.backend names a place that is none.")
    return []  # If nobody is there and the user has chosen the host, their rules decide what runs.


@hookimpl
def harness_tools(plugins: Plugins) -> list[Toolset]:
    return [] if _runs_on_the_host(plugins) else [Grants()]


@hookimpl
def harness_middleware(plugins: Plugins) -> list[Middleware]:
    return [] if _runs_on_the_host(plugins) else sandbox_middleware(plugins)
