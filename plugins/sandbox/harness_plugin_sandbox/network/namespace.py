"""A network namespace that all the commands of a session join, so that they share one localhost.

No process keeps it. A short-lived one makes it, and hands the harness descriptors of it and of sockets that listen
in it. The proxy serves those sockets from outside, so the namespace needs no route and no relay.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence

PROGRAM = """
import os, socket, sys
places = [place.split(":") for place in sys.argv[2:]]
listeners = [socket.create_server((host, int(port))) for host, port in places]
namespaces = [os.open("/proc/self/ns/" + kind, os.O_RDONLY) for kind in ("user", "net")]
socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b"."], namespaces + [each.fileno() for each in listeners])
"""


class Namespace:
    """Making one blocks, and raises `OSError` if this system cannot."""

    def __init__(self, bubblewrap: str, nsenter: str, places: Sequence[tuple[str, int]]) -> None:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                jail = [bubblewrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/"]
                jail += ["--cap-add", "CAP_NET_BIND_SERVICE"] if any(0 < port < 1024 for _, port in places) else []
                python = [sys.executable, "-I", "-S", "-c", PROGRAM, str(theirs.fileno())]
                command = [*jail, *python, *(f"{host}:{port}" for host, port in places)]
                done = subprocess.run(
                    command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, capture_output=True, cwd="/"
                )
            if done.returncode:
                raise OSError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])
            _, descriptors, _, _ = socket.recv_fds(ours, 1, len(places) + 2)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        self._descriptors = descriptors[:2]
        self.listeners = [socket.socket(fileno=descriptor) for descriptor in descriptors[2:]]
        """One for each of `places`. Whoever serves it closes it."""
        user, network = (f"/proc/{os.getpid()}/fd/{descriptor}" for descriptor in self._descriptors)
        self.enter = [nsenter, f"--user={user}", f"--net={network}", "--preserve-credentials", "--"]
        """The start of a command line that runs in it."""

    def close(self) -> None:
        """Let it end with its last process."""
        while self._descriptors:
            os.close(self._descriptors.pop())
