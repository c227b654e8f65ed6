"""One command's container, from its creation to its removal."""

import asyncio
import secrets
import shlex
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from docker import APIClient
from docker.errors import DockerException
from docker.utils.socket import frames_iter

from harness_core import ToolError, in_thread
from harness_plugin_shell import Process

# The container's first process. Its standard input is the harness's connection, so however the harness ends, `read`
# fails, this process exits, and the daemon removes the container. That may happen before we can ask for the exit
# status, so the script prints it. Each line of input is a printf format for bytes to pass on to the command, and an
# empty line closes the command's input.
FIRST_PROCESS = """exec 3<&0 4>&2 </dev/null 2>&1
trap 'exit 143' TERM
input=$1 linger=$2; shift 2
[ $input = /dev/null ] || mkfifo $input
(exec 5>$input
 while read -r line <&3; do if [ -n "$line" ]; then printf "$line" >&5 & else exec 5>/dev/null; fi; done
 sleep $linger; kill -TERM $$) &
shell=$(command -v bash || echo /bin/sh)
"$shell" "$@" <$input 3<&- 4>&- &
wait $!
echo $? >&4"""
# The daemon's own terminal would outlast the harness's connection, so `script` makes one inside.
IN_A_TERMINAL = (
    'SHELL=/bin/sh exec script -qec "stty rows 50 cols 200; exec $(command -v bash || echo sh) $1" /dev/null'
)
END_OF_INPUT = b"\x04"
STDOUT = 1


class Container(Process):
    """The command's two streams arrive as standard output, and its status alone as standard error."""

    def __init__(
        self, api: APIClient, output: Callable[[bytes], None], *, input: bool = False, terminal: bool = False
    ) -> None:
        self._api, self._output = api, output
        self._takes_input, self._terminal = input or terminal, terminal
        self.name = f"harness-{secrets.token_hex(8)}"
        self._loop = asyncio.get_running_loop()

    async def start(self, arguments: list[str], options: dict[str, Any], *, linger: int = 0) -> None:
        """Create and start it, with arguments for a shell. It outlives a killed harness by `linger` seconds."""
        if self._terminal:
            arguments = ["-c", IN_A_TERMINAL, "sh", shlex.join(arguments)]
        starting = in_thread(lambda: self._start(arguments, options, linger))
        try:
            await asyncio.shield(starting)
        except BaseException:
            await asyncio.wait([starting])  # Or it could be created just after it was removed.
            await self.stop()
            raise

    def _start(self, arguments: list[str], options: dict[str, Any], linger: int) -> None:
        entrypoint = [
            "/bin/sh",
            "-c",
            FIRST_PROCESS,
            "sh",
            "/tmp/.input" if self._takes_input else "/dev/null",
            str(linger),
        ]
        try:
            self._api.create_container(
                command=arguments,
                entrypoint=entrypoint,
                name=self.name,
                stdin_open=True,
                use_config_proxy=False,
                **options,
            )
            self._socket = self._api.attach_socket(self.name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            self._api.start(self.name)
        except (DockerException, OSError) as error:
            raise ToolError(f"The container did not start: {getattr(error, 'explanation', None) or error}") from error

    async def wait(self) -> int:
        try:
            status: bytes = await in_thread(self._relay)
        finally:
            await self.stop()
            self._socket.close()
        return int(status) if status.strip().isdigit() else 137

    def _relay(self) -> bytes:
        getattr(self._socket, "_sock", self._socket).settimeout(None)  # A command may be silent for long.
        status = b""
        for stream, data in frames_iter(self._socket, tty=False):  # type: ignore[no-untyped-call]
            if stream == STDOUT:  # Waiting for the loop keeps a flood from piling up in memory.
                asyncio.run_coroutine_threadsafe(self._deliver(data), self._loop).result()
            else:
                status = (status + data)[-16:]
        return status

    async def _deliver(self, data: bytes) -> None:
        self._output(data)

    async def send(self, data: bytes) -> None:
        if not self._takes_input:
            raise ToolError("The job's input is closed.")
        closes = not self._terminal and data.endswith(END_OF_INPUT)
        line = "".join(f"\\{byte:03o}" for byte in (data[:-1] if closes else data))
        message = (f"{line}\n" if line else "") + ("\n" if closes else "")
        self._takes_input = not closes
        await in_thread(lambda: getattr(self._socket, "_sock", self._socket).sendall(message.encode()))

    async def stop(self) -> None:
        await in_thread(self._remove)

    def _remove(self) -> None:
        # These fail if the daemon is ahead of us, and if it is out of reach, the container ends by itself.
        with suppress(DockerException, OSError):
            self._api.kill(self.name)
        with suppress(DockerException, OSError):
            self._api.remove_container(self.name, v=True, force=True)
