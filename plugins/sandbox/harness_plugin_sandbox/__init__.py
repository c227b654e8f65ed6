"""Runs shell commands under bubblewrap, and lets `--auto` allow those that run in any sandbox."""

from typing import Any

from harness_core import ApprovalPolicy, Call, Config, Middleware, Plugins, Run, UsageError, Verdict, hookimpl
from harness_plugin_files.workspace.watch import Watch
from harness_plugin_sandbox.settings import Settings
from harness_plugin_shell import Backend, Launch, Process

__all__ = ["Settings"]


class Bubblewrap(Backend):
    name = "bubblewrap"

    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings, self._config = settings, config
        self.requested = settings.auto

    async def open(self) -> str:
        from harness_plugin_sandbox.jail import Jail

        self._jail = Jail(self._settings, self._config.workspace)
        return await self._jail.check()

    async def start(self, launch: Launch) -> Process:
        return await self._jail.start(launch)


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
def harness_shell_backends(settings: Any, config: Config) -> list[Backend]:
    return [Bubblewrap(settings, config)]


@hookimpl
def harness_approval_policies(settings: Any, plugins: Plugins) -> list[ApprovalPolicy]:
    if settings.auto and _runs_on_the_host(plugins):
        raise UsageError("--auto needs a sandbox, but shell.backend names a place that is none.")
    return [Auto()] if settings.auto else []


@hookimpl
def harness_middleware(config: Config, plugins: Plugins) -> list[Middleware]:
    return [] if _runs_on_the_host(plugins) else [Watch.of(config)]
