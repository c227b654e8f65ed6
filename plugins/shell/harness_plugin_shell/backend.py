"""What a place to run commands must do. A plugin offers one through `harness_shell_backends`."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from harness_core import Config, Plugins, Run, ToolError, hookspec

__all__ = ["start_with_cleanup"]


class Launch(NamedTuple):
    """What a back end needs to start one command."""

    run: Run
    arguments: list[str]
    """For a POSIX shell, which the back end chooses: `-c`, a script, and the script's arguments."""
    directory: str
    inherited: dict[str, str]
    """The host's variables that may be passed on. They mean nothing on another system, such as a container."""
    variables: dict[str, str]
    """Those that every command gets."""
    output: Callable[[bytes], None]
    """Takes standard output and error as they come. Call it on the event loop."""
    scratch: Callable[[], Path]
    """The session's private folder on the host, which is removed with the harness."""
    input: bool = False
    """Whether the command is a job, whose standard input `Process.send` feeds. Otherwise that is empty."""
    terminal: bool = False
    """Whether its input and output are a terminal of its own, which is also its controlling terminal."""


class Process(ABC):
    """A started command. It must end by itself if the harness is killed."""

    @abstractmethod
    async def wait(self) -> int:
        """The exit status, once the output is delivered and nothing of the command is left. Called once."""

    @abstractmethod
    async def stop(self) -> None:
        """Make it end, with all that it started, so that `wait` returns."""

    async def send(self, data: bytes) -> None:
        """Add to its input, without waiting until it is read. Ctrl-D at the end closes an input that is no terminal."""
        raise ToolError("In this back end, a job takes no input.")


async def start_with_cleanup(start: Awaitable[Process], cleanup: Callable[[], Awaitable[None]]) -> Process:
    """Start a process, and call `cleanup` once nothing of it is left, or if it fails to start."""
    try:
        return _WithCleanup(await start, cleanup)
    except BaseException:
        await cleanup()
        raise


class _WithCleanup(Process):
    def __init__(self, process: Process, cleanup: Callable[[], Awaitable[None]]) -> None:
        self._process, self._cleanup = process, cleanup

    async def wait(self) -> int:
        try:
            return await self._process.wait()
        finally:
            await self._cleanup()

    async def stop(self) -> None:
        await self._process.stop()

    async def send(self, data: bytes) -> None:
        await self._process.send(data)


class Backend(ABC):
    """A place to run commands."""

    name: str
    """What `shell.backend` calls it."""
    sandboxed: bool = True
    """Whether it keeps a command from changing anything but the workspace. `--auto` relies on this."""
    requested: bool = False
    """Whether its own settings ask for it, when `shell.backend` is not set."""
    encoding: str = sys.getfilesystemencoding()
    """That of commands, and of their input and output. On this machine, the locale decides."""

    @abstractmethod
    async def open(self) -> str:
        """Check that it works, or raise `UsageError`. Returns the system and the shell, in words for the model."""

    @abstractmethod
    async def start(self, launch: Launch) -> Process:
        """Start the command, and return without waiting for it."""

    async def aclose(self) -> None:
        """Called when the harness is left, after every process has been stopped."""
        return None


@hookspec
def harness_shell_backends(settings: Any, config: Config, plugins: Plugins) -> Iterable[Backend]:
    """Places to run commands. Only the chosen one is opened, so do no work before that."""
    return ()
