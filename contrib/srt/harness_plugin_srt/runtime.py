"""Builds the settings and the command line of `srt`. Its own proxy is not used: the harness's takes its place."""

import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from harness_core import UsageError, in_thread
from harness_plugin_files.paths import inside
from harness_plugin_files.programs import find_program
from harness_plugin_files.rules import GIT_CREDENTIAL
from harness_plugin_sandbox import Plan
from harness_plugin_sandbox.explanations import PROXY_ONLY, Walls
from harness_plugin_sandbox.network.gateway import NOT_PROXIED, Gateway
from harness_plugin_sandbox.provisions import SYSTEM, Provisions, existing
from harness_plugin_shell import Launch, Process
from harness_plugin_shell.backend import start_with_cleanup
from harness_plugin_shell.host import host_shell, host_system, spawn
from harness_plugin_srt.git import git_script
from harness_plugin_srt.settings import Settings

IS_MAC = sys.platform == "darwin"
# On a Mac, programs read from too many places to list, so only those that hold people's files are closed.
CLOSED = ["/Users", "/Volumes", "/private/tmp", "/private/var/root"] if IS_MAC else ["/"]
INSTALL = "Install it with `npm install -g @anthropic-ai/sandbox-runtime`, which needs Node 22"


class Runtime:
    """Starts commands under `srt`."""

    def __init__(self, settings: Settings, workspace: str, provisions: Provisions) -> None:
        self._settings, self._provisions = settings, provisions
        self._program, self._git = (find_program(name, workspace) or "" for name in ("srt", "git"))
        # srt runs on the host, and looks for node and its other helpers on the PATH.
        folders = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
        self._path = os.pathsep.join(folder for folder in folders if not inside(os.path.realpath(folder), workspace))
        self._copies: dict[str, str] = {}
        self._ports: dict[str, int] = {}
        """The port of each session's proxy."""
        if not IS_MAC:
            self._localhost = "each command has its own localhost, so start a server and its client in one"
        else:
            self._localhost = "" if settings.local_ports else "no localhost, unless the user sets srt.local_ports"
        self.walls = Walls(PROXY_ONLY, self._localhost and f"In the sandbox, {self._localhost}.")

    async def check(self) -> str:
        """Try it out, and describe it for the model."""
        if not self._program:
            raise UsageError(f"There is no working sandbox: srt is not on the PATH. {INSTALL}.")
        said = bytearray()
        paths = {"denyRead": CLOSED, "allowRead": existing(SYSTEM.split()), "allowWrite": [], "denyWrite": []}
        with tempfile.TemporaryDirectory(prefix="harness-srt-") as folder:
            command, environment = self._prepare(os.path.realpath(folder), ":", paths, {})
            if await (await spawn(command, f"{folder}/empty", environment, said.extend)).wait():
                raise UsageError(
                    f"There is no working sandbox: srt fails here ({said.decode(errors='replace').strip()})."
                )
        limits = "; ".join(filter(None, [self._provisions.reach, self._localhost]))
        return f"{host_system()}, in a sandbox: it can write only the workspace and $TMPDIR; {limits}"

    async def connect(self, session: str, gateway: Gateway) -> Callable[[], Awaitable[None]]:
        """Have a session's proxy listen on this machine's localhost, where srt leads to it."""

        async def close() -> None:
            del self._ports[session]

        self._ports[session] = await gateway.proxy.listen()
        return close

    async def start(self, launch: Launch, plan: Plan) -> Process:
        """Start one command."""
        temporary = tempfile.TemporaryDirectory(prefix="harness-srt-", ignore_cleanup_errors=True)

        def prepare() -> tuple[list[str], dict[str, str]]:
            folder, scratch = os.path.realpath(temporary.name), launch.scratch() / "tmp"
            scratch.mkdir(exist_ok=True)
            port = self._ports[launch.run.root.session]
            network = {"httpProxyPort": port, "socksProxyPort": port, "allowLocalBinding": self._settings.local_ports}
            script, paths = self._script(launch, plan, str(scratch)), self._paths(plan, str(scratch))
            return self._prepare(folder, script, paths, network, terminal=launch.terminal)

        async def start() -> Process:
            command, environment = await in_thread(prepare)
            directory = f"{temporary.name}/empty"
            return await spawn(
                command, directory, environment, launch.output, input=launch.input, terminal=launch.terminal
            )

        async def remove() -> None:
            await in_thread(temporary.cleanup)

        return await start_with_cleanup(start(), remove)

    def _prepare(
        self, folder: str, script: str, paths: dict[str, list[str]], network: dict[str, Any], *, terminal: bool = False
    ) -> tuple[list[str], dict[str, str]]:
        """Write one command's files. Returns srt's command line and environment."""
        # It starts in an empty folder, because it makes placeholders for protected names in the one where it starts.
        os.mkdir(f"{folder}/empty")
        Path(folder, "run").write_bytes(os.fsencode(script))
        package = os.path.dirname(os.path.dirname(os.path.realpath(self._program)))  # It runs a helper inside.
        paths = paths | {"allowRead": [*paths["allowRead"], folder, package]}
        filesystem = {kind: [{"path": path, "literal": True} for path in listed] for kind, listed in paths.items()}
        network = {"allowedDomains": [], "deniedDomains": [], **network}
        Path(folder, "settings.json").write_text(
            json.dumps({"network": network, "filesystem": filesystem, "allowPty": terminal})
        )
        command = [self._program, "--settings", f"{folder}/settings.json", "--", "/bin/sh", f"{folder}/run"]
        return command, {"PATH": self._path, "HOME": os.path.expanduser("~"), "TMPDIR": folder}

    def _script(self, launch: Launch, plan: Plan, scratch: str) -> str:
        """What runs inside. The command's variables are set only there, where they cannot steer srt itself."""
        variables = {name: value for name, value in launch.inherited.items() if not name.lower().endswith("_proxy")}
        variables |= self._provisions.variables(scratch, mounted=False) | {"NODE_USE_ENV_PROXY": "1"}
        # Nothing leads from the sandbox's localhost to this machine's, so those names go through the proxy.
        local = self._provisions.allowed.local_ports().values()
        variables |= dict.fromkeys(
            ("no_proxy", "NO_PROXY"), ",".join(name for name in NOT_PROXIED if name not in local)
        )
        variables |= launch.variables
        if self._git:
            # The script's path never changes, so that a PATH which was kept from an earlier command still finds it.
            self._copies |= plan.copies
            script = self._provisions.file("bin/git", os.fsencode(git_script(self._git, self._copies)))
            variables["PATH"] = f"{os.path.dirname(script)}:{variables.get('PATH', os.defpath)}"
        valid = {name: value for name, value in variables.items() if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)}
        lines = [f"export {name}={shlex.quote(value)}" for name, value in valid.items()]
        lines.append(f"cd {shlex.quote(launch.directory)} && exec {shlex.join([host_shell(), *launch.arguments])}")
        return "\n".join(lines)

    def _paths(self, plan: Plan, scratch: str) -> dict[str, list[str]]:
        provisions, guarded = self._provisions, plan.guarded
        binds = [*plan.git, *provisions.caches, *provisions.files]
        writable = [*plan.writable, scratch, *provisions.writable, *(bind.source for bind in binds if bind.writable)]
        # On a Mac, a command can replace a writable folder itself with a link, and srt would follow that.
        writable = [path for path in writable if os.path.realpath(path) == path]
        readable = [*provisions.shown(plan.rules, plan.writable), *writable, provisions.folder]
        readable += [bind.source for bind in binds if not bind.writable and bind.source != os.devnull]
        # A configuration file that a mount would have covered may hold a credential.
        covered = [bind.target for bind in plan.git if bind.source != bind.target and os.path.isfile(bind.target)]
        secret = [path for path in covered if GIT_CREDENTIAL.search(Path(path).read_bytes())]
        private = [path for path in provisions.private(plan.rules) if path not in readable]
        environment = map(os.path.realpath, plan.rules.imports.environment)
        libraries = [path for path in environment if any(inside(path, top) for top in provisions.writable)]
        hidden = [path for path in guarded.hidden if not any(inside(top, path) for top in writable)]
        return {
            "denyRead": [*CLOSED, *private, *guarded.hidden, *secret],
            "allowRead": readable,
            "allowWrite": writable,
            "denyWrite": existing([*guarded.read_only, *hidden, *libraries]),
        }
