"""`harness acp`: takes stdin and stdout for the protocol alone, and serves until the editor leaves."""

import asyncio
import os
import stat
import sys
from argparse import Namespace
from contextlib import aclosing, suppress
from typing import cast

from acp import Agent, run_agent
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES
from acp.stdio import stdio_streams

from harness_core import UsageError, stop_signals
from harness_plugin_acp.server import Server


def _is_a_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


async def _private_streams() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """From here on, whatever a plugin, a library or a subprocess prints goes to stderr, and their stdin is empty."""
    stdin, stdout = sys.stdin, sys.stdout
    incoming, outgoing = os.fdopen(os.dup(0), "r"), os.fdopen(os.dup(1), "w")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    stdout.flush()  # What plugins printed while they were imported.
    sys.stdin, sys.stdout = incoming, outgoing  # This is where the SDK looks.
    streams = await stdio_streams(DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    if sys.platform != "win32":  # There, it looks again for each message.
        sys.stdin, sys.stdout = stdin, sys.stderr
        incoming.close()
        outgoing.close()
    return streams


async def serve(args: Namespace) -> int:
    """`harness acp`: speak to an editor over standard input and output."""
    if args.workspace:
        raise UsageError("The editor names each session's folder, so `harness acp` takes no --workspace.")
    if not (_is_a_pipe(0) and _is_a_pipe(1)):
        raise UsageError(
            "`harness acp` talks to an editor through pipes. Add it to your editor as a custom agent, "
            f"with the command {os.path.abspath(sys.argv[0])} and the argument acp."
        )
    reader, writer = await _private_streams()
    async with aclosing(Server(args)) as server:
        # The SDK answers "method not found" for the parts of `Agent` that are left out.
        serving = asyncio.create_task(run_agent(cast(Agent, server), writer, reader))
        with suppress(NotImplementedError):  # Windows.
            for number in stop_signals():
                asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving
    return 0
