"""Runs shell commands in a container, over the Docker API. It does nothing unless `shell.backend` is "docker"."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from harness_core import Middleware, Plugins, hookimpl, in_thread
from harness_plugin_docker.settings import Settings
from harness_plugin_sandbox import Plan, Sandbox, sandbox_middleware
from harness_plugin_shell import Backend, Launch, Process

if TYPE_CHECKING:
    from harness_plugin_sandbox.network.gateway import Gateway

__all__ = ["Settings"]


class Docker(Sandbox):
    """A new container for each command, and one for each session that holds its localhost."""

    name = "docker"
    encoding = "utf-8"

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        super().__init__(plugins)
        self._settings = settings

    async def check(self) -> str:
        def connect() -> None:
            from harness_plugin_docker.daemon import Daemon  # The SDK is slow to import.

            self._daemon = Daemon(self._settings, self.workspace, self.provisions)

        await in_thread(connect)
        description = await self._daemon.check()
        self.walls, self.git_access = self._daemon.walls, "mounted" if self._daemon.is_local else "read-only"
        return description

    async def connect(self, session: str, gateway: "Gateway") -> Callable[[], Awaitable[None]]:
        return await self._daemon.connect(session, gateway)

    async def confine(self, launch: Launch, plan: Plan) -> Process:
        return await self._daemon.start(launch, plan)

    async def aclose(self) -> None:
        await super().aclose()
        if daemon := vars(self).pop("_daemon", None):
            daemon.close()


@hookimpl(optionalhook=True)
def harness_shell_backends(settings: Any, plugins: Plugins) -> list[Backend]:
    return [Docker(settings, plugins)]


@hookimpl
def harness_middleware(plugins: Plugins) -> list[Middleware]:
    return [] if plugins.get("sandbox") else sandbox_middleware(plugins)  # That plugin adds it for every sandbox.
