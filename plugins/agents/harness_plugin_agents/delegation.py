"""The tools through which a model starts tasks and manages them."""

import math
from collections.abc import Callable
from typing import Literal

from harness_core import Call, Run, Tool, ToolError, tool
from harness_plugin_agents.index import index, look_up
from harness_plugin_agents.roster import Roster
from harness_plugin_agents.workers import WorkerPool
from harness_plugin_skills.searching import with_short_names


def make_tools(roster: Roster, pool_of: Callable[[Run], WorkerPool]) -> list[Tool]:
    """`start_agent` and `agent_tasks`."""

    async def start_agent(call: Call, agent: str, task: str) -> str:
        name, pool = "-".join(agent[:100].lower().split()), pool_of(call.run)
        name = with_short_names(roster.members).get(name, name)
        if name not in roster.members or not task.strip():
            raise ToolError(look_up(roster, name))
        return f"Started task {(pool.given_by(call.id) or pool.start(name, task, call.id)).task}."

    async def agent_tasks(
        call: Call,
        action: Literal["wait", "wait_first", "read", "send", "cancel"],
        ids: list[str] | None = None,
        text: str | None = None,
    ) -> str:
        """Wait for tasks, read their status and reports, send them a follow-up `text`, or cancel them.
        Without ids: all unfinished ones."""
        pool = pool_of(call.run)
        tasks = list(dict.fromkeys(map(pool.named, ids or ())))
        if action == "read":
            return "\n\n".join(_whole(pool, task) for task in tasks) or _statuses(pool, list(pool.given))
        if action == "send":
            if len(tasks) != 1 or not text or not text.strip():
                raise ToolError("To send, give one id and the text.")
            if not pool.given_by(call.id):
                await pool.send(tasks[0], text, call.id)
            return f"Sent to {tasks[0]}."
        # One that ended since the model last looked is, to the model, still unfinished.
        tasks = tasks or list(dict.fromkeys([*(ended.task for ended in pool.news), *pool.unfinished()]))
        await (pool.cancel(tasks) if action == "cancel" else pool.wait(tasks, first=action == "wait_first"))
        return _statuses(pool, tasks) if tasks else "No task is unfinished."

    description = (
        "Give a task to a background agent, which sees only `task`. Several can work at once. "
        f"Each report arrives as a notice. Agents:{index(roster)}"
    )
    return [
        tool(start_agent, description=description, effect="session", idempotent=True),
        tool(agent_tasks, effect="session", idempotent=True, timeout=math.inf),
    ]


def _statuses(pool: WorkerPool, tasks: list[str]) -> str:
    return "\n".join(f"{task}: {pool.status(task)}" for task in tasks) or "No task has been started."


def _whole(pool: WorkerPool, task: str) -> str:
    ended = pool.ending(task)
    return f"{task}: {pool.status(task)}\n{ended.report if ended else ''}".rstrip()
