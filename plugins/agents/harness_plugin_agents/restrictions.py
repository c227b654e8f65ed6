"""Holds an agent to its `read_only` and `disallowed_tools`, with all the agents below it."""

from harness_core import ApprovalPolicy, Call, Run, Verdict
from harness_plugin_agents.roster import Roster
from harness_plugin_agents.tool_names import granted


class Restrictions(ApprovalPolicy):
    """Denies a read-only agent what plan mode would, and any agent the tools that were taken from it."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        if not run.parent or not (member := self._roster.members.get(run.agent.name)):
            return None
        agent, name = member.agent, call.tool.name
        if agent.read_only and call.action.effect not in ("read", "session"):
            return Verdict("deny", f"the agent {agent.name!r} may only read.")
        # Not to offer a tool is not enough, since one such as `mcp_call` calls others by name.
        if not granted(None, agent.disallowed_tools, [name]):
            return Verdict("deny", f"the agent {agent.name!r} may not use {name}.")
        return None
