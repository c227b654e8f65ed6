"""Runs shell commands under `srt`, Anthropic's sandbox runtime. On macOS, it is the sandbox that `--auto` chooses."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from harness_core import Middleware, Plugins, hookimpl
from harness_plugin_sandbox import Plan, Sandbox, sandbox_middleware
from harness_plugin_shell import Backend, Launch, Process
from harness_plugin_srt.settings import Settings

if TYPE_CHECKING:
    from harness_plugin_sandbox.network.gateway import Gateway

__all__ = ["Settings"]


class Srt(Sandbox):
    """It confines by rules on paths and mounts nothing, so git is led to its copy by a script."""

    name = "srt"
    git_access = "redirected"

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        super().__init__(plugins)
        self._settings, self.requested = settings, self.is_auto and sys.platform == "darwin"

    async def check(self) -> str:
        from harness_plugin_srt.runtime import Runtime  # Only a sandbox that is chosen needs the proxy and git.

        self._runtime = Runtime(self._settings, self.workspace, self.provisions)
        self.walls = self._runtime.walls
        return await self._runtime.check()

    async def connect(self, session: str, gateway: "Gateway") -> Callable[[], Awaitable[None]]:
        return await self._runtime.connect(session, gateway)

    async def confine(self, launch: Launch, plan: Plan) -> Process:
        return await self._runtime.start(launch, plan)


@hookimpl(optionalhook=True, tryfirst=True)
def harness_shell_backends(settings: Any, plugins: Plugins) -> list[Backend]:
    return [Srt(settings, plugins)]


@hookimpl
def harness_middleware(plugins: Plugins) -> list[Middleware]:
    # The sandbox plugin adds it for every sandbox, and without that the docker plugin does.
    return [] if plugins.get("sandbox") or plugins.get("docker") else sandbox_middleware(plugins)
