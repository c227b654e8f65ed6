"""What the back ends that confine commands have in common."""

import asyncio
from abc import abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from harness_core import Middleware, Plugins, UsageError, in_thread
from harness_plugin_files.paths import inside, is_too_broad
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.mounts import Mounts
from harness_plugin_files.workspace.watch import Watch
from harness_plugin_sandbox.binds import Bind
from harness_plugin_sandbox.explanations import Walls
from harness_plugin_sandbox.settings import is_auto, settings_of
from harness_plugin_sandbox.supervisor import Supervisor
from harness_plugin_shell import Backend, Launch, Process
from harness_plugin_shell.backend import start_with_cleanup

if TYPE_CHECKING:
    from harness_plugin_sandbox.network.gateway import Gateway

IDLE_SESSIONS = 8
"""How many sessions keep their localhost and proxy while none of their commands runs."""


@dataclass
class Plan:
    """What one command may see and change."""

    rules: Rules
    guarded: Mounts
    writable: list[str]
    """The workspace and the folders beside it."""
    git: list[Bind]
    """Mounts that put each repository's copy in the place of its git folder."""
    copies: dict[str, str]
    """For each working tree, the git folder of its copy."""

    def is_replaced(self, path: str) -> bool:
        """Whether one of `git` stands in for a path, which then needs no mount of its own."""
        return any(inside(path, bind.target) for bind in self.git)


class Sandbox(Backend):
    """Guards the workspace's paths, lets git work, and gives each session a proxy. A subclass builds the walls."""

    walls = Walls()
    """What to tell the model when a command runs into them."""
    git_access: Literal["mounted", "redirected", "read-only"] = "mounted"
    """Whether it mounts `Plan.git`, has git use `Plan.copies` where they lie, or can do neither."""

    def __init__(self, plugins: Plugins) -> None:
        self._plugins, self.workspace = plugins, str(plugins.config.workspace)
        self._supervisor, self._watch = Supervisor.of(plugins.config), Watch.of(plugins.config)
        self.is_auto = is_auto(plugins)
        """Whether the user wants commands to run in some sandbox, unasked."""
        self._running: Counter[str] = Counter()
        self._closers: dict[str, Callable[[], Awaitable[None]]] = {}
        """By root session, the one used last at the end."""
        self._connecting = asyncio.Lock()

    @abstractmethod
    async def check(self) -> str:
        """Make sure that it works, or raise `UsageError`. Returns the system and the walls, in words for the model."""

    @abstractmethod
    async def connect(self, session: str, gateway: "Gateway") -> Callable[[], Awaitable[None]]:
        """Give a session its localhost, and have `gateway.proxy` listen there. Returns what undoes that."""

    @abstractmethod
    async def confine(self, launch: Launch, plan: Plan) -> Process:
        """Start a command of a session that is connected."""

    async def open(self) -> str:
        # Only a sandbox that is chosen needs the proxy and git.
        from harness_plugin_sandbox.git.copies import Copies
        from harness_plugin_sandbox.provisions import Provisions

        if is_too_broad(self.workspace):
            raise UsageError(f"A sandbox would protect nothing with {self.workspace} as its workspace.")
        settings, config = settings_of(self._plugins), self._plugins.config
        self.provisions: Provisions = await in_thread(lambda: Provisions(settings, config))
        try:
            description = await self.check()
        except BaseException:
            await self.aclose()
            raise
        if self.git_access != "read-only":
            self._supervisor.copies = Copies(is_mounted=self.git_access == "mounted")
        return description

    async def aclose(self) -> None:
        while self._closers:
            await self._disconnect(next(iter(self._closers)))
        if copies := self._supervisor.copies:
            await in_thread(copies.close)
        if provisions := vars(self).pop("provisions", None):
            provisions.close()

    async def start(self, launch: Launch) -> Process:
        session, token = launch.run.root.session, object()

        async def finish() -> None:
            self._running -= Counter([session])
            await self._watch.end(token)
            await self._supervisor.settle_git(launch.run)

        self._running[session] += 1
        return await start_with_cleanup(self._start(launch, token), finish)

    async def _start(self, launch: Launch, token: object) -> Process:
        rules, supervisor = Rules.of(launch.run), self._supervisor
        guarded = await self._watch.begin(launch.run, token, self.provisions.readable)
        await self._connect(launch.run.root.session)
        supervisor.gateways[launch.run.root.session].follow(launch.run)
        plan = Plan(rules, guarded, [self.workspace, *rules.extra_folders], [], {})
        walls = replace(self.walls, hidden=guarded.hidden)
        if copies := supervisor.copies:
            plan.git, plan.copies, notes = await in_thread(lambda: copies.prepare(rules, guarded, launch.directory))
            supervisor.notes += notes
            if copies.unsupported:
                walls.git = f"In the sandbox, git can only read a repository that uses {copies.unsupported}."
        supervisor.walls = walls
        return await self.confine(launch, plan)

    async def _connect(self, session: str) -> None:
        async with self._connecting:
            if session not in self._closers:
                gateway = self.provisions.gateway()
                self._closers[session] = await self.connect(session, gateway)
                self._supervisor.gateways[session] = gateway
            self._closers[session] = self._closers.pop(session)
            for idle in [each for each in self._closers if not self._running[each]][:-IDLE_SESSIONS]:
                await self._disconnect(idle)

    async def _disconnect(self, session: str) -> None:
        close = self._closers.pop(session)
        await self._supervisor.gateways.pop(session).proxy.aclose()
        await close()


def sandbox_middleware(plugins: Plugins) -> list[Middleware]:
    """What every sandbox needs around the calls. If the `sandbox` plugin is off, a back end's own must add it."""
    return [Supervisor.of(plugins.config), Watch.of(plugins.config)]
