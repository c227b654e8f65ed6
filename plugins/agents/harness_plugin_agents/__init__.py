"""Background agents. Each task is a child session, which stops and resumes with its parent."""

import os
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Self

from harness_core import (
    Again,
    Alert,
    ApprovalAsked,
    ApprovalPolicy,
    Completion,
    ContextProvider,
    Event,
    LoopEvaluator,
    Middleware,
    ModelRequest,
    Order,
    Plugins,
    Run,
    SlashCommand,
    SlashContext,
    SlashReply,
    Stopped,
    Tool,
    Toolset,
    hookimpl,
)
from harness_plugin_agents.entries import TaskEnded, TaskGiven, TasksAnnounced
from harness_plugin_agents.restrictions import Restrictions
from harness_plugin_agents.roster import Roster, Specs
from harness_plugin_agents.settings import Agent, Settings

if TYPE_CHECKING:
    from harness_plugin_agents.worker import Slot
    from harness_plugin_agents.workers import WorkerPool

__all__ = ["Agent", "Plugin", "Settings", "TaskEnded", "TaskGiven", "TasksAnnounced"]

POOL = "agents.pool"
"""The key in `run.state`, once a run has tasks."""


class Plugin(Toolset, ContextProvider, Middleware):
    """Offers the tools, and has each run settle and dismiss its tasks."""

    name = "agents"

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self._settings, self._roster = settings, Roster(settings, plugins)

    async def __aenter__(self) -> Self:
        self._roster.load()
        vars(self).pop("_tools", None)
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    @cached_property
    def trusted_files(self) -> list[str]:
        """The workspace's agent files, for `harness trust`. They need it only to choose a model."""
        return self._roster.workspace_files()

    @hookimpl
    def harness_add_hookspecs(self) -> list[object]:
        return [Specs]

    @hookimpl(optionalhook=True)
    def harness_doctor_checks(self) -> list[object]:
        return [self._findings]

    def _findings(self, run: Run) -> list[dict[str, str]]:
        names: dict[str, list[str]] = {}
        for name, member in self._roster.members.items():
            names.setdefault(os.path.dirname(member.origin) or member.origin, []).append(name)
        found = [{"name": "Agents", "detail": f"{folder}: {', '.join(each)}"} for folder, each in names.items()]
        return found + [{"name": "No effect", "detail": text} for text in self._roster.without_effect()]

    @hookimpl
    def harness_tools(self) -> list[Toolset]:
        return [self] if self._roster.may_have_members else []

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [self]

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        # A session may have unfinished tasks even when the roster is gone.
        return [self, ReleaseSlotWhileAsking()] if self._roster.may_have_members else [self]

    @hookimpl
    def harness_approval_policies(self) -> list[ApprovalPolicy]:
        return [Restrictions(self._roster)] if self._roster.may_have_members else []

    @hookimpl
    def harness_loop_evaluators(self) -> list[LoopEvaluator]:
        return [TasksFirst()]

    @hookimpl
    def harness_commands(self) -> list[SlashCommand]:
        return [SlashCommand("agents", "List the agents that tasks can be given to.", self._slash)]

    @cached_property
    def _tools(self) -> list[Tool]:
        from harness_plugin_agents.delegation import make_tools

        return make_tools(self._roster, self._pool)

    def _pool(self, run: Run) -> "WorkerPool":
        from harness_plugin_agents.workers import WorkerPool

        if POOL not in run.state:
            run.state[POOL] = WorkerPool(run, self._roster, self._settings)
        pool: WorkerPool = run.state[POOL]
        return pool

    async def tools(self, run: Run) -> Sequence[Tool]:
        return self._tools if self._roster.members and len(run.lineage) <= self._settings.max_depth else ()

    async def notices(self, run: Run) -> str | None:
        if POOL not in run.state:
            return None
        pool = self._pool(run)
        pool.announce()
        return pool.reminder()

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        if self._roster.members and not run.parent:
            news = filter(run.harness.config.is_news, self._roster.without_effect())
            # After a hand-off the run has only the specialist's tools, which the roster was not written for.
            unknown_tools = self._roster.check_tools(run.tools) if run.agent.only_tools is None else ()
            for warning in [*unknown_tools, *news]:
                run.emit(Alert(warning))
        try:
            if run.last(TaskGiven):
                await self._pool(run).settle()
            return await call_next()
        finally:
            if POOL in run.state:
                await self._pool(run).dismiss()

    async def _slash(self, context: SlashContext) -> SlashReply:
        members = self._roster.members.items()
        lines = [f"{name}: {member.agent.description[:200]} ({member.origin})" for name, member in members]
        return SlashReply("\n".join(lines) or "There are no agents. Define some in .harness/agents/NAME.md.")

    Settings = Settings


class ReleaseSlotWhileAsking(Middleware):
    """With an approver, a child runs on while it waits for the user. It lends its slot to a sibling meanwhile."""

    async def model(
        self, run: Run, request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        if run.parent and request.purpose == "step" and (slot := _slot(run)):
            await slot.take()
        return await call_next(request)

    def observe(self, run: Run, event: Event) -> None:
        if type(event) is ApprovalAsked and (slot := _slot(run)):
            slot.give_up()


def _slot(child: Run) -> "Slot | None":
    pool: WorkerPool | None = child.parent.state.get(POOL) if child.parent else None
    return pool.slots.get(child.session) if pool else None


class TasksFirst(LoopEvaluator):
    """An answer is not final while tasks are unfinished, or before the model has seen their reports."""

    order = Order.AGENTS

    async def evaluate(self, run: Run, answer: str) -> Again | None:
        pool: WorkerPool | None = run.state.get(POOL)
        if not pool or not ((tasks := pool.unfinished()) or pool.news):
            return None
        await pool.wait(tasks)
        if pool.unfinished():
            return Again("Your tasks are still unfinished, and the user has sent a message.", counts=False)
        return Again("Your tasks have ended. Read their reports, and give your whole answer again.", counts=False)
