"""Runs a stdio server, limits its output, and ends its whole process group once the server or the harness is gone.

A script, run by path as `watchdog.py HARNESS_PID COMMAND...` at the head of a new process group. It can import nothing
but the standard library. The SDK would buffer a line of any length, so the server's output passes through here.
"""

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

MAX_MESSAGE_BYTES = 64 * 10**6
"""For every transport. It leaves room for an image of 20 MB, which some servers send twice in one result."""
TOO_LARGE = f"It sent a message larger than {MAX_MESSAGE_BYTES // 10**6} MB, which is the limit."
MAX_STDERR_BYTES = 10**7
GRACE_SECONDS, POLL_SECONDS = 2, 0.25


def watch(harness: int) -> None:
    """While the harness lives, keep the file of error output small. Then end the process group."""
    while os.getppid() == harness:
        with suppress(OSError):
            if os.fstat(2).st_size > MAX_STDERR_BYTES:
                os.ftruncate(2, 0)
        time.sleep(POLL_SECONDS)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGKILL)


def relay(server: "subprocess.Popen[bytes]") -> None:
    """Pass the server's output on until it has ended. A line that is too long ends the server."""
    assert server.stdout
    output, line_bytes = server.stdout.fileno(), 0
    while True:
        has_ended = server.poll() is not None  # A child of the server may keep the pipe open.
        if not select.select([output], [], [], 0 if has_ended else POLL_SECONDS)[0]:
            if has_ended:
                return
            continue
        if not (chunk := os.read(output, 2**16)):
            return
        _, newline, last_line = chunk.rpartition(b"\n")
        line_bytes = len(last_line) + (0 if newline else line_bytes)
        if line_bytes > MAX_MESSAGE_BYTES:
            server.kill()
            print(TOO_LARGE, file=sys.stderr, flush=True)
            return
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()


def main(harness: str, *command: str) -> None:
    """Run the server's command, and end it when harness ends."""
    signal.signal(signal.SIGTERM, lambda *_: None)  # Unlike ignoring it, a handler is not inherited.
    try:
        server = subprocess.Popen(command, stdout=subprocess.PIPE)
    except OSError as error:
        sys.exit(f"{command[0]} cannot be started: {error.strerror}")
    os.close(0)
    threading.Thread(target=watch, args=(int(harness),), daemon=True).start()
    try:
        with suppress(BrokenPipeError):  # The harness is gone, and the server still gets its time to end.
            relay(server)
        # Our output stays open until now, so these words are there when the harness finds it closed.
        status = server.wait()
        print(f"(killed by signal {-status})" if status < 0 else f"(exit status {status})", file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
