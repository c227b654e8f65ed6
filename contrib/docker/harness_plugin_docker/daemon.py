"""The connection to a daemon, and what its containers may see and use."""

import asyncio
import os
import secrets
import shlex
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import ImageNotFound
from docker.types import LogConfig, Mount

from harness_core import ToolError, UsageError, explain, without_password
from harness_plugin_docker import relay
from harness_plugin_docker.container import Container
from harness_plugin_docker.settings import Settings
from harness_plugin_files.paths import inside, is_too_broad
from harness_plugin_sandbox import Plan
from harness_plugin_sandbox.binds import INSIDE, Bind
from harness_plugin_sandbox.explanations import OWN_LOCALHOST, PROXY_ONLY, Walls
from harness_plugin_sandbox.network.gateway import Gateway, proxy_variables
from harness_plugin_sandbox.provisions import CERTIFICATE_VARIABLES, Provisions, can_be_redirected
from harness_plugin_shell import Launch, Process

PROBE = """[ -w . ] || exit 91; [ -e "$1" ] || exit 90
[ -r /etc/os-release ] && . /etc/os-release
echo "${BASH_VERSION:+ba}sh on ${PRETTY_NAME:-Linux} $(uname -m)"
[ -f "$2" ] && echo local
for program in python3 node script; do command -v $program >/dev/null && echo $program; done; :
"""
IDLE = "echo ready; while sleep 3600; do :; done"
PROXY_PORT = 31280
START_SECONDS = 60


class Daemon:
    """A connection to Docker or Podman. The constructor blocks, so call it in a thread."""

    def __init__(self, settings: Settings, workspace: str, provisions: Provisions) -> None:
        self._settings, self._workspace, self._provisions = settings, workspace, provisions
        environment = {**os.environ, **({"DOCKER_HOST": settings.host} if settings.host else {})}
        self._address = without_password(environment.get("DOCKER_HOST", "its default address"))
        try:
            self._client = docker.from_env(environment=environment)
            self._api = self._client.api
            is_rootless = "rootless" in str(self._api.info().get("SecurityOptions"))
            self._is_podman = "podman" in str(self._api.version().get("Components")).lower()
        except Exception as error:  # The SDK lets those of requests and of paramiko through.
            raise UsageError(f"The Docker daemon at {self._address} cannot be reached: {explain(error)}") from error
        # A rootless daemon maps the container's root to the user who runs it, and every other id to one that owns
        # nothing. Podman can keep the user's own id instead.
        self._keeps_id = is_rootless and self._is_podman
        self._is_mapped = is_rootless and not self._is_podman
        try:
            self._user = settings.user or ("0:0" if self._is_mapped else self._default_user())
            self._pull()
        except BaseException:
            self.close()
            raise
        self.is_local = False
        """Whether the daemon sees this machine's other folders too, and not only the workspace."""
        self.walls = Walls()
        self._relay: list[str] = []
        self._has_script = False
        self._sessions: dict[str, Container] = {}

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
            try:
                self._client.images.get(self._settings.image)
            except ImageNotFound:
                self._client.images.pull(self._settings.image)
        except Exception as error:
            raise UsageError(f"The image {self._settings.image} is missing, and cannot be pulled: {error}") from error

    def close(self) -> None:
        """Close the connection."""
        self._api.close()

    async def check(self) -> str:
        """Describe the container, having made sure that it sees this very workspace and not a namesake."""
        try:
            # A daemon that is elsewhere refuses a mount of this machine's temporary folder.
            is_here = self._api.base_url == "http+docker://localhost"
            system, *has = await self._probe(self._provisions.files[:1] if is_here else [])
        except UsageError:
            system, *has = await self._probe([])
        self.is_local, self._has_script = "local" in has, "script" in has
        if self.is_local and sys.platform == "linux" and not self._settings.network:
            self._relay = next((command for name, command in relay.COMMANDS.items() if name in has), [])
        if self._provisions.allowed.hosts and not self._relay and not self._settings.network:
            raise UsageError(
                "To allow hosts, Docker needs a daemon on this same Linux machine, and an image with python3 or node. "
                "Otherwise only docker.network, which allows all, gives a container a network."
            )
        if not self._settings.network:
            no_network = "The sandbox has no network. The user can set docker.network."
            self.walls = Walls(PROXY_ONLY if self._relay else no_network, OWN_LOCALHOST)
        if not self.is_local:
            self.walls.git = "In a sandbox on a remote daemon, git can only read."
        network = "" if self._settings.network else f", {self._provisions.reach}"
        return (
            f"{system}, in a new container ({self._settings.image}) for each command: one localhost{network}; "
            f"{'/tmp does not last' if self.is_local else 'only the workspace lasts, and .git is read-only'}"
        )

    async def _probe(self, binds: list[Bind]) -> list[str]:
        """What a trial container prints."""
        said, witness = bytearray(), Path(self._workspace, f".harness-{secrets.token_hex(6)}.tmp")
        unshared = f"The daemon at {self._address} must have {self._workspace}, shared, at that same path."
        try:
            witness.touch()
            container = Container(self._api, said.extend)
            options = self._options([Bind(self._workspace, self._workspace, True), *binds], self._workspace)
            await container.start(["-c", PROBE, "sh", witness.name, *(bind.target for bind in binds)], options)
            status = await container.wait()
        except (ToolError, OSError) as error:
            raise UsageError(f"{error}\n{unshared} The image must have /bin/sh.") from error
        finally:
            witness.unlink(missing_ok=True)
        text = said.decode(errors="replace").strip()
        if status:
            problems = {90: unshared, 91: f"The container's user ({self._user}) cannot write the workspace. {unshared}"}
            raise UsageError(problems.get(status, f"A trial container failed with status {status}: {text}"))
        return text.split("\n")

    async def connect(self, session: str, gateway: Gateway) -> Callable[[], Awaitable[None]]:
        """Start the container whose network a session's commands join. It sees nothing but the proxy's sockets."""
        async with AsyncExitStack() as stack:
            script, binds = IDLE, []
            if self._relay:
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-"))
                script = shlex.join([*self._relay, *await self._listen(gateway, folder)])
                binds.append(Bind(folder, f"{INSIDE}/proxy"))
            said, is_settled = bytearray(), asyncio.Event()

            def hear(data: bytes) -> None:
                said[:] = (said + data)[-1000:]
                if b"ready\n" in said:
                    is_settled.set()

            holder = Container(self._api, hear)
            # Podman does not remove a container whose network another still uses.
            await holder.start(["-c", script], self._options(binds, "/"), linger=5)
            ended = asyncio.create_task(holder.wait())
            ended.add_done_callback(lambda _: is_settled.set())
            stack.push_async_callback(asyncio.wait, [ended])
            stack.push_async_callback(holder.stop)
            with suppress(TimeoutError):
                await asyncio.wait_for(is_settled.wait(), START_SECONDS)
            if ended.done() or not is_settled.is_set():
                raise ToolError(f"Not run: the session's network did not start. {said.decode(errors='replace')}")
            self._sessions[session] = holder
            stack.callback(self._sessions.pop, session)
            return stack.pop_all().aclose

    async def _listen(self, gateway: Gateway, folder: str) -> list[str]:
        """Serve the proxy, and this machine's allowed services, on Unix sockets. Returns the relay's arguments."""
        places = {("127.0.0.1", PROXY_PORT): ""} | gateway.allowed.local_ports()
        for number, ((_, port), name) in enumerate(places.items()):
            listener = socket.create_server(f"{folder}/{number}", family=socket.AF_UNIX)
            self._hand_over(f"{folder}/{number}")
            await (gateway.proxy.forward(listener, name, port) if name else gateway.proxy.listen(listener))
        self._hand_over(folder)
        return [f"{address}:{port}:{INSIDE}/proxy/{number}" for number, (address, port) in enumerate(places)]

    def _hand_over(self, path: str) -> None:
        """What root has made for a container must belong to the container's user."""
        if not os.getuid() and not self._is_mapped:
            user, group = map(int, self._user.split(":"))
            os.lchown(path, user, group)

    async def start(self, launch: Launch, plan: Plan) -> Process:
        """Start one command's container."""
        if launch.terminal and not self._has_script:
            raise ToolError(f"Not run: a terminal needs the program `script`, which {self._settings.image} lacks.")
        guarded, variables = plan.guarded, self._provisions.variables("/tmp")
        writable = [*plan.writable, *guarded.pinned]
        binds = {path: Bind(path, path, True) for path in writable} | {p: Bind(p, p) for p in guarded.read_only}
        binds |= {path: Bind(os.devnull, path) for path in guarded.hidden}
        if self.is_local:
            binds = {bind.target: bind for bind in self._provided(plan)} | binds
            certificates = {name: launch.inherited.get(name, "") for name in CERTIFICATE_VARIABLES}
            variables |= {name: path for name, path in certificates.items() if path in binds}
        else:
            binds = {path: bind for path, bind in binds.items() if inside(path, self._workspace)}
        mounts = [*(bind for path, bind in binds.items() if not plan.is_replaced(path)), *plan.git]
        options = self._options(mounts, launch.directory, self._sessions[launch.run.root.session])
        variables |= proxy_variables(f"http://127.0.0.1:{PROXY_PORT}") if self._relay else {}
        options["environment"] |= variables | launch.variables
        container = Container(self._api, launch.output, input=launch.input, terminal=launch.terminal)
        await container.start(launch.arguments, options)
        return container

    def _provided(self, plan: Plan) -> list[Bind]:
        """Skills, and what installing packages needs. The rest of the system is the image's."""
        provisions, rules, home = self._provisions, plan.rules, os.path.expanduser("~")
        shown = [root for root in rules.roots if os.path.isdir(root)]
        shown += [path for path in provisions.packages.readable if os.path.isfile(path) or not inside(path, "/etc")]
        shown = [path for path in shown if not is_too_broad(path) and not can_be_redirected(path, plan.writable)]
        binds = [Bind(path, path) for path in shown if not any(inside(private, path) for private in rules.private)]
        for file in provisions.files:
            binds.append(file._replace(target=f"/tmp{file.target[len(home) :]}") if inside(file.target, home) else file)
        for path in (rules.scratch, *(cache.source for cache in provisions.caches)):
            self._hand_over(path)
        return binds + provisions.caches

    def _options(self, binds: list[Bind], directory: str, holder: Container | None = None) -> dict[str, Any]:
        """A container's settings. A folder that /dev/null is to cover gets an empty one instead."""
        settings, memory = self._settings, self._settings.memory_mb << 20
        emptied = [bind.target for bind in binds if bind.source == os.devnull and os.path.isdir(bind.target)]
        mounts = [Mount(b.target, b.source, "bind", read_only=not b.writable) for b in binds if b.target not in emptied]
        empty = "ro,notmpcopyup" if self._is_podman else "ro"  # Podman would copy in what the mount is to hide.
        limits: Any = self._api.create_host_config(
            mounts=mounts,
            tmpfs={"/tmp": "rw,exec,mode=1777"} | dict.fromkeys(emptied, empty),
            read_only=True,
            network_mode=f"container:{holder.name}" if holder else "bridge" if settings.network else "none",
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
        return options | {"environment": {"HOME": "/tmp"}, "labels": {"harness.workspace": self._workspace}}
