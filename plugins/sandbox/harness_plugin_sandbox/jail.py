"""Builds bubblewrap's command line.

The root starts empty, and only what builds need is put in. A read-only copy of the whole disk would leave
every secret that we did not think of readable, and every Unix socket (Docker's, D-Bus, ssh-agent) usable.
"""

import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from harness_core import ToolError, UsageError, in_thread
from harness_plugin_files.paths import inside
from harness_plugin_files.programs import find_program
from harness_plugin_files.workspace.mounts import outermost
from harness_plugin_sandbox.base import Plan
from harness_plugin_sandbox.explanations import OWN_LOCALHOST, PROXY_ONLY, Walls
from harness_plugin_sandbox.network.gateway import Gateway, proxy_variables
from harness_plugin_sandbox.network.namespace import Namespace
from harness_plugin_sandbox.provisions import SYSTEM, Provisions, can_be_redirected, existing
from harness_plugin_shell import Launch, Process
from harness_plugin_shell.host import host_shell, host_system, spawn

ISOLATION = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL")
# Ctrl-C at a job's terminal goes to bubblewrap too, which must outlive it.
IGNORE_INTERRUPTS = ("/bin/sh", "-c", 'trap "" INT QUIT; exec "$@"', "sh")
HEED_INTERRUPTS = ("/usr/bin/env", "--default-signal=INT,QUIT")


class Jail:
    """Starts commands under bubblewrap."""

    def __init__(self, provisions: Provisions, workspace: str, *, shares_network: bool) -> None:
        self._provisions, self._workspace, self._shares_network = provisions, workspace, shares_network
        self._program, self._nsenter = (find_program(name, workspace) or "" for name in ("bwrap", "nsenter"))
        self._has_namespaces = False
        self._sessions: dict[str, tuple[Namespace, int]] = {}
        """Each with the port of its proxy."""
        self.walls = Walls() if shares_network else Walls(PROXY_ONLY, OWN_LOCALHOST)

    async def check(self) -> str:
        """Try it out, and describe it for the model."""
        if sys.platform != "linux":
            problem = "bubblewrap exists only on Linux. On macOS, install the srt or the docker plugin"
        elif not self._program:
            problem = "bubblewrap (bwrap) is not installed"
        else:
            lacks = "" if self._shares_network else await self._try_namespace()
            if self._has_namespaces or not (failure := await self._try([])):
                return f"{host_system()}, in a sandbox: it can write only the workspace and /tmp{self._network(lacks)}"
            problem = f"bubblewrap fails here ({failure})"
        raise UsageError(f"There is no working sandbox: {problem}. Fix that, or choose another with shell.backend.")

    def _network(self, lacks: str) -> str:
        if not lacks:
            return "" if self._shares_network else f"; its own localhost, and {self._provisions.reach}"
        if self._provisions.allowed.hosts:
            raise UsageError(f"The sandbox cannot allow hosts here: {lacks}.")
        self.walls = Walls("The sandbox has no network.", "In this sandbox, each command has its own localhost.")
        return "; no network, and each command has its own localhost"

    async def _try_namespace(self) -> str:
        """What keeps commands from sharing a network namespace here, if anything."""
        if not self._nsenter:
            return "nsenter, of util-linux, is not installed"
        try:
            namespace = await in_thread(lambda: Namespace(self._program, self._nsenter, []))
        except OSError as error:
            return f"no network namespace can be made ({error})"
        try:
            failure = await self._try(namespace.enter)
        finally:
            namespace.close()
        self._has_namespaces = not failure
        return failure

    async def _try(self, enter: list[str], *command: str) -> str:
        """What a trial command says if it fails."""
        said = bytearray()
        trial = [*self._base(enter), *_mount("--ro-bind", existing(SYSTEM.split())), *command, "/bin/sh", "-c", ":"]
        status = await (await spawn(trial, "/", {}, said.extend)).wait()
        return (said.decode(errors="replace").strip() or f"status {status}") if status else ""

    async def connect(self, session: str, gateway: Gateway) -> Callable[[], Awaitable[None]]:
        """Make a session's localhost, with the proxy and the allowed services of this machine on it."""

        async def close() -> None:
            if session in self._sessions:
                self._sessions.pop(session)[0].close()

        if self._has_namespaces:
            local = gateway.allowed.local_ports()
            try:
                namespace = await in_thread(lambda: Namespace(self._program, self._nsenter, [*local, ("127.0.0.1", 0)]))
            except OSError as error:
                raise ToolError(f"Not run: the sandbox's network cannot be made ({error}).") from error
            for listener, ((_, port), name) in zip(namespace.listeners, local.items(), strict=False):
                await gateway.proxy.forward(listener, name, port)
            self._sessions[session] = namespace, await gateway.proxy.listen(namespace.listeners[-1])
        return close

    async def start(self, launch: Launch, plan: Plan) -> Process:
        """Start one command."""
        scratch = launch.scratch() / "tmp"
        options = await in_thread(lambda: list(self._mounts(plan, scratch)))
        environment, enter = launch.inherited | self._provisions.variables("/tmp"), []
        if self._has_namespaces:
            namespace, port = self._sessions[launch.run.root.session]
            environment, enter = environment | proxy_variables(f"http://127.0.0.1:{port}"), namespace.enter
        environment |= launch.variables
        # These would also load libraries, perhaps from the workspace, into bubblewrap itself.
        for name in [name for name in environment if name.startswith(("LD_", "GCONV_PATH"))]:
            options += ["--setenv", name, environment.pop(name)]
        before: tuple[str, ...] = ()
        if not launch.terminal:
            options.append("--new-session")
        elif not await self._try(enter, *HEED_INTERRUPTS):
            before = IGNORE_INTERRUPTS
        shell = [*(HEED_INTERRUPTS if before else ()), host_shell(), *launch.arguments]
        command = [*before, *self._base(enter), *options, "--chdir", launch.directory, *shell]
        return await spawn(command, "/", environment, launch.output, input=launch.input, terminal=launch.terminal)

    def _base(self, enter: list[str]) -> list[str]:
        network = ["--share-net"] if enter or self._shares_network else []
        # Without a capability, root could still change the host's kernel through these.
        kernel = _mount("--ro-bind", existing(["/proc/sys", "/proc/sysrq-trigger"]))
        return [*enter, self._program, *ISOLATION, *network, "--proc", "/proc", *kernel, "--dev", "/dev"]

    def _mounts(self, plan: Plan, scratch: Path) -> Iterator[str]:
        """A later mount covers an earlier one, so they go from the shortest path to the longest."""
        scratch.mkdir(exist_ok=True)
        provisions, rules, guarded = self._provisions, plan.rules, plan.guarded
        outside = provisions.shown(rules, plan.writable)
        outside += existing([os.path.realpath("/etc/resolv.conf")]) if self._shares_network else []
        shown, writable = outermost(outside), [*plan.writable, *provisions.writable]
        tops = [*shown, *provisions.writable]
        covered = [path for path in provisions.private(rules) if any(inside(path, top) for top in tops)]
        hidden = outermost([*(path for path in covered if path not in outside), *guarded.hidden])
        # What was asked for by name shows even within a hidden folder, like the skills in the data folder.
        shown += [path for path in outside if any(inside(path, top) for top in hidden)]

        # A cache that the user has made writable may hold the harness's own environment, as uv's does.
        environment = outermost(map(os.path.realpath, rules.imports.environment)) if provisions.writable else []
        read_only = [path for path in environment if any(inside(path, top) for top in provisions.writable)]
        mounts = {path: ["--ro-bind", path] for path in shown} | {path: ["--bind", path] for path in writable}
        mounts |= {path: ["--ro-bind", path] for path in read_only + guarded.read_only}
        mounts |= {path: ["--tmpfs"] if os.path.isdir(path) else ["--ro-bind", os.devnull] for path in hidden}
        for bind in (*provisions.files, *provisions.caches):
            # In a folder of the host's, a mount needs a real file or folder to cover.
            is_on_host = any(inside(bind.target, top) for top in shown if top != bind.target)
            target = os.path.realpath(bind.target) if is_on_host else bind.target
            is_named = target in provisions.readable or can_be_redirected(target, writable)
            if not is_named and (os.path.exists(target) or not is_on_host):
                mounts[target] = ["--bind" if bind.writable else "--ro-bind", bind.source]
        mounts = {path: how for path, how in mounts.items() if not plan.is_replaced(path)}
        mounts |= {bind.target: ["--bind" if bind.writable else "--ro-bind", bind.source] for bind in plan.git}

        yield from ("--bind", str(scratch), "/tmp")
        for path in sorted(mounts, key=len):
            if path in outermost(plan.writable) and (
                pinned := [folder for folder in guarded.pinned if inside(folder, path)]
            ):
                # The real mount covers these, so files can still be renamed and linked from one folder to another.
                yield from ("--bind", path, path)
                yield from (word for folder in reversed(pinned) for word in ("--tmpfs", folder))
            yield from (*mounts[path], path)
        for path in [*(path for path, how in mounts.items() if how == ["--tmpfs"]), "/"]:
            yield from ("--remount-ro", path)


def _mount(option: str, paths: list[str]) -> list[str]:
    return [word for path in paths for word in (option, path, path)]
