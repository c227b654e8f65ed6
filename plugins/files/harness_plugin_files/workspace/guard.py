"""The `workspace` guard: it judges the paths of every tool's calls, with or without the `files` plugin."""

from harness_core import ApprovalPolicy, Call, Plugins, Run, Verdict, hookimpl, in_thread
from harness_plugin_files.rules import Rules, added_folders


class PathPolicy(ApprovalPolicy):
    """Denies paths outside the workspace, and has protected and secret ones confirmed."""

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        """Judge a call once, in its own run. Its ancestors have the same workspace."""
        if not call.action.paths or run is not call.run:
            return None
        rules = Rules.of(run)
        if rules.links and call.action.effect != "write":
            return rules.verdict(call.action)
        # A run's first verdict lists folders, and one on a write may run git.
        verdict: Verdict | None = await in_thread(lambda: rules.verdict(call.action))
        return verdict


@hookimpl
def harness_approval_policies(plugins: Plugins) -> list[ApprovalPolicy]:
    added_folders(plugins)  # With `files` off, this is what reports a bad table, and has a resumed run remember it.
    return [PathPolicy()]
