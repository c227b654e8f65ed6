"""The connection to a daemon, and what its containers may see and use."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import docker
from docker.errors import ImageNotFound
from docker.types import LogConfig, Mount

from harness_core import ToolError, UsageError, explain, without_password
from harness_plugin_docker.container import Container
from harness_plugin_docker.settings import Settings
from harness_plugin_files.paths import inside, is_too_broad
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.mounts import Mounts
from harness_plugin_files.workspace.watch import Watch
from harness_plugin_shell import Launch, Process
from harness_plugin_shell.backend import start_with_cleanup

PROBE = """[ -w . ] || exit 91; [ -e "$1" ] || exit 90
[ -r /etc/os-release ] && . /etc/os-release
echo "${BASH_VERSION:+ba}sh on ${PRETTY_NAME:-Linux} $(uname -m)"
"""


class Daemon:
    """Making one blocks, so do it in a thread."""

    def __init__(self, settings: Settings, workspace: str) -> None:
        self._settings, self._workspace = settings, workspace
        if is_too_broad(workspace):
            raise UsageError(f"A container would protect nothing with {workspace} as its workspace.")
        self._user = settings.user or self._default_user()
        environment = {**os.environ, **({"DOCKER_HOST": settings.host} if settings.host else {})}
        self._address = without_password(environment.get("DOCKER_HOST", "its default address"))
        try:
            self._client = docker.from_env(environment=environment)
            self._api = self._client.api
            self._info = self._api.info()
            self._is_podman = "podman" in str(self._api.version().get("Components")).lower()
        except Exception as error:  # The SDK lets those of requests and of paramiko through.
            raise UsageError(f"The Docker daemon at {self._address} cannot be reached: {explain(error)}") from error
        # Rootless podman would otherwise map the user to one that does not own the workspace.
        self._keeps_id = self._is_podman and "rootless" in str(self._info.get("SecurityOptions"))
        try:
            self._pull()
        except Exception as error:
            self.close()
            raise UsageError(f"The image {settings.image} is missing, and cannot be pulled: {error}") from error

    def _default_user(self) -> str:
        owner = os.stat(self._workspace)
        user, group = (os.getuid(), os.getgid()) if os.getuid() else (owner.st_uid, owner.st_gid)
        if not user:
            raise UsageError(
                "Root owns the workspace, and containers never run as root. Change its owner, or set docker.user."
            )
        return f"{user}:{group}"

    def _pull(self) -> None:
        try:
            self._client.images.get(self._settings.image)
        except ImageNotFound:
            self._client.images.pull(self._settings.image)

    def close(self) -> None:
        self._api.close()

    async def check(self) -> str:
        """Describe the container, having made sure that it sees this very workspace and not a namesake."""
        said, witness = bytearray(), Path(self._workspace, f".harness-{secrets.token_hex(6)}.tmp")
        unshared = f"The daemon at {self._address} must have {self._workspace}, shared, at that same path."
        try:
            witness.touch()
            arguments = ["-c", PROBE, "sh", witness.name]
            container = await self._run(arguments, self._workspace, {}, Mounts(), said.extend)
            status = await container.wait()
        except (ToolError, OSError) as error:
            raise UsageError(f"{error}\n{unshared} The image must have /bin/sh.") from error
        finally:
            witness.unlink(missing_ok=True)
        text = said.decode(errors="replace").strip()
        if status:
            problems = {90: unshared, 91: f"The container's user ({self._user}) cannot write the workspace. {unshared}"}
            raise UsageError(problems.get(status, f"A trial container failed with status {status}: {text}"))
        network = "" if self._settings.network else ", no network"
        return (
            f"{text}, in a new container ({self._settings.image}) for each command: not root{network}; "
            "only the workspace lasts, and .git is read-only"
        )

    async def start(self, launch: Launch) -> Process:
        watch, token = Watch.of(launch.run.harness.config), object()
        return await start_with_cleanup(self._start(launch, watch, token), lambda: watch.end(token))

    async def _start(self, launch: Launch, watch: Watch, token: object) -> Process:
        rules, guarded = Rules.of(launch.run), await watch.begin(launch.run, token)
        roots = {root for root in rules.roots if os.path.isdir(root) and not inside(root, self._workspace)}
        roots = {root for root in roots if not any(inside(private, root) for private in rules.private)}
        is_local = self._api.base_url == "http+docker://localhost"  # A remote daemon has only the workspace.
        guarded.read_only += roots if is_local else ()
        return await self._run(launch.arguments, launch.directory, launch.variables, guarded, launch.output)

    async def _run(
        self,
        arguments: list[str],
        directory: str,
        variables: dict[str, str],
        guarded: Mounts,
        output: Callable[[bytes], None],
    ) -> Container:
        settings, memory = self._settings, self._settings.memory_mb << 20
        folders = [path for path in guarded.hidden if os.path.isdir(path)]
        writable = [path for path in (self._workspace, *guarded.pinned) if path not in guarded.read_only]
        mounts = [Mount(path, path, "bind") for path in writable]
        mounts += [_bind(path, path) for path in guarded.read_only]
        mounts += [_bind("/dev/null", path) for path in guarded.hidden if path not in folders]
        empty = "ro,notmpcopyup" if self._is_podman else "ro"  # Podman would copy in what the mount is to hide.
        limits: Any = self._api.create_host_config(
            mounts=mounts,
            tmpfs={"/tmp": "rw,exec,mode=1777"} | dict.fromkeys(folders, empty),
            read_only=True,
            network_mode="bridge" if settings.network else "none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            cpu_period=100_000,
            cpu_quota=round(settings.cpus * 100_000),
            mem_limit=memory,
            memswap_limit=memory,
            pids_limit=settings.processes,
            auto_remove=True,
            log_config=LogConfig(type="none"),  # Or the daemon would keep all the output on its disk.
        )
        if self._keeps_id:
            limits["UsernsMode"] = "keep-id"
        options = {"image": settings.image, "user": self._user, "working_dir": directory, "host_config": limits}
        options |= {"environment": {"HOME": "/tmp", **variables}, "labels": {"harness.workspace": self._workspace}}
        container = Container(self._api, output)
        await container.start(arguments, options)
        return container


def _bind(source: str, target: str) -> Mount:
    return Mount(target, source, "bind", read_only=True)
