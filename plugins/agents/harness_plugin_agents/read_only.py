"""Holds an agent that is marked `read_only` to that, with all the agents below it."""

from harness_core import ApprovalPolicy, Call, Run, Verdict
from harness_plugin_agents.roster import Roster


class ReadOnlyAgents(ApprovalPolicy):
    """Denies what plan mode would."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        member = self._roster.members.get(run.agent.name) if run.parent else None
        if member and member.agent.read_only and call.action.effect not in ("read", "session"):
            return Verdict("deny", f"the agent {member.agent.name!r} may only read.")
        return None
