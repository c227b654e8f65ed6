"""Runs shell commands in a container, over the Docker API. It does nothing unless `shell.backend` is "docker"."""

from typing import Any

from harness_core import Config, Middleware, Plugins, hookimpl, in_thread
from harness_plugin_docker.settings import Settings
from harness_plugin_files.workspace.watch import Watch
from harness_plugin_shell import Backend, Launch, Process

__all__ = ["Settings"]


class Docker(Backend):
    name = "docker"

    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings, self._config = settings, config

    async def open(self) -> str:
        def connect() -> None:
            from harness_plugin_docker.daemon import Daemon

            self._daemon = Daemon(self._settings, str(self._config.workspace))

        await in_thread(connect)
        try:
            return await self._daemon.check()
        except BaseException:
            await self.aclose()
            raise

    async def start(self, launch: Launch) -> Process:
        return await self._daemon.start(launch)

    async def aclose(self) -> None:
        self._daemon.close()


@hookimpl(optionalhook=True)
def harness_shell_backends(settings: Any, config: Config) -> list[Backend]:
    return [Docker(settings, config)]


@hookimpl
def harness_middleware(config: Config, plugins: Plugins) -> list[Middleware]:
    return [] if plugins.get("sandbox") else [Watch.of(config)]  # That plugin adds it for every sandbox.
