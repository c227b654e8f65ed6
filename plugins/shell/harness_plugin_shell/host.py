"""Runs commands on this machine. Sandboxes that are programs, like bubblewrap, start through `spawn` too."""

import asyncio
import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cache

from harness_core import HarnessError, ToolError
from harness_plugin_shell.backend import Backend, Launch, Process

__all__ = ["host_shell", "host_system", "spawn"]

GRACE = 2.0
"""Seconds between TERM and KILL."""
DRAIN = 0.2
"""Seconds to wait for the end of the output, which a process that got away may hold open for ever."""

ROWS, COLUMNS = 50, 200
"""The size of a job's terminal."""
END_OF_INPUT = b"\x04"

# The first shell's input is a pipe that only the harness holds. However the harness ends, the watcher's `read` returns.
# The command's own input comes in the place of standard error, since a POSIX shell can name only ten descriptors.
# Opening a terminal by its name makes it the session's controlling terminal.
# `pkill -s 0` reaches the command's own session, with the groups that programs like `timeout` make in it.
WATCHED = """exec 3<&0 <&2 2>&1
[ -z "$1" ] || exec <>"$1"; shift
( (PATH=/usr/bin:/bin; trap '' TERM HUP; read _ <&3
   pkill -TERM -s 0; kill -TERM 0; sleep 1; pkill -KILL -s 0; kill -KILL 0) </dev/null >/dev/null 2>&1 & )
exec "$@" 3<&-"""


@cache
def host_shell() -> str:
    """Not from the PATH, which may lead into the workspace."""
    places = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/run/current-system/sw/bin"
    return shutil.which("bash", path=places) or "/bin/sh"


def host_system() -> str:
    """The shell and the system, in words for the model."""
    system = os.uname()
    name = "macOS" if system.sysname == "Darwin" else system.sysname
    return f"{os.path.basename(host_shell())} on {name} {system.machine}"


class Host(Backend):
    """Runs commands as the user, with nothing in their way."""

    name = "host"
    sandboxed = False

    async def open(self) -> str:
        if os.name != "posix":
            raise HarnessError("it needs a POSIX system. On Windows, run harness in WSL, or disable the plugin.")
        return host_system()

    async def start(self, launch: Launch) -> Process:
        command, environment = [host_shell(), *launch.arguments], launch.inherited | launch.variables
        return await spawn(
            command, launch.directory, environment, launch.output, input=launch.input, terminal=launch.terminal
        )


async def spawn(
    command: Sequence[str],
    directory: str,
    environment: Mapping[str, str],
    output: Callable[[bytes], None],
    *,
    input: bool = False,
    terminal: bool = False,
) -> Process:
    """Start a program in a session of its own, which ends when the harness does. It never has the user's terminal.

    `input` and `terminal` are those of `Launch`.
    """
    loop, session = asyncio.get_running_loop(), _Session(output)
    with ExitStack() as theirs, ExitStack() as on_failure:
        on_failure.callback(session.close_pipes)
        source = await session.open_pipes(terminal=terminal) if input or terminal else os.open(os.devnull, os.O_RDWR)
        theirs.callback(os.close, source)
        await loop.subprocess_exec(
            lambda: session,
            *("/bin/sh", "-c", WATCHED, "sh", os.ttyname(source) if terminal else ""),
            *command,
            cwd=directory,
            env=environment,
            stdout=source if terminal else asyncio.subprocess.PIPE,
            stderr=source,
            start_new_session=True,
        )
        on_failure.pop_all()
    return session


class _Screen(asyncio.Protocol):
    """Passes on what a terminal shows, as a subprocess's standard output."""

    def __init__(self, session: "_Session") -> None:
        self._session = session

    def data_received(self, data: bytes) -> None:
        self._session.pipe_data_received(1, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._session.pipe_connection_lost(1, exc)


class _Session(asyncio.SubprocessProtocol, Process):
    def __init__(self, output: Callable[[bytes], None]) -> None:
        self._output = output
        self._exited, self._drained = asyncio.Event(), asyncio.Event()
        self._keyboard: asyncio.WriteTransport | None = None
        self._screen: asyncio.ReadTransport | None = None

    async def open_pipes(self, *, terminal: bool) -> int:
        """Make a pipe or a terminal for the command's input, and return the command's end of it."""
        import termios  # Windows has none, and there the plugin must still load.

        loop = asyncio.get_running_loop()
        if terminal:
            ours, theirs = os.openpty()
            termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
            self._screen, _ = await loop.connect_read_pipe(lambda: _Screen(self), os.fdopen(os.dup(ours), "rb", 0))
        else:
            theirs, ours = os.pipe()
        self._keyboard, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(ours, "wb", 0))
        return theirs

    def close_pipes(self) -> None:
        if self._keyboard and (not self._keyboard.is_closing() or self._keyboard.get_write_buffer_size()):
            self._keyboard.abort()
        if self._screen:
            self._screen.close()

    async def send(self, data: bytes) -> None:
        if not self._keyboard:
            return await super().send(data)
        if self._keyboard.is_closing():
            raise ToolError("The job's input is closed.")
        if not self._screen and data.endswith(END_OF_INPUT):
            self._keyboard.write(data[:-1])
            self._keyboard.close()
        else:
            self._keyboard.write(data)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._output(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()

    async def wait(self) -> int:
        try:
            await self._exited.wait()
            await _at_most(DRAIN, self._drained)
        finally:
            self._signal(signal.SIGKILL)
            self._transport.close()
            self.close_pipes()
        status = self._transport.get_returncode() or 0
        return status if status >= 0 else 128 - status

    async def stop(self) -> None:
        if not self._exited.is_set():
            self._signal(signal.SIGTERM)
            if not await _at_most(GRACE, self._exited):
                self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        """The watcher outlives TERM, and while it lives, the session's id cannot pass to a stranger."""
        leader = self._transport.get_pid()
        for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
            with suppress(OSError):
                if name.isdigit() and os.getsid(int(name)) == leader and os.getpgid(int(name)) != leader:
                    os.kill(int(name), number)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, number)


async def _at_most(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
