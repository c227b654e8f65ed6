"""Tools that read, search and edit the workspace's files.

Other plugins may import `rules` (what is protected or secret), `walk` and `globs` (listing as git would),
`editing` (edits that keep every other byte), `diffs`, `mounts` and `programs`.
"""

from harness_core import ApprovalPolicy, Call, Run, Tool, Verdict, hookimpl, in_thread
from harness_plugin_files.rules import Rules
from harness_plugin_files.settings import Settings
from harness_plugin_files.tools import TOOLS

__all__ = ["Settings"]


class PathPolicy(ApprovalPolicy):
    """Judges the paths of any tool's call, so that another plugin's file tools are confined too."""

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        if not call.action.paths or run is not call.run:
            return None
        rules = Rules.of(run)
        if rules.links and call.action.effect != "write":
            return rules.verdict(call.action)
        verdict: Verdict | None = await in_thread(
            lambda: rules.verdict(call.action)
        )  # It may run git, or list folders.
        return verdict


@hookimpl
def harness_tools() -> list[Tool]:
    return TOOLS


@hookimpl
def harness_approval_policies() -> list[ApprovalPolicy]:
    return [PathPolicy()]
