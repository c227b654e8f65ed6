"""The chat's first question about a command also offers the sandbox, which ends most such questions."""

from harness_core import Config, Decision, Harness, HarnessError, Pending
from harness_core.frontend import Option

SETTINGS = {"sandbox": {"auto": True}}
OPTION = Option("box", "Use the sandbox in this workspace from now on: commands run there unasked", Decision(True))
"""Its decision approves nothing. The request waits, and is judged again once the sandbox is on."""


async def can_offer(harness: Harness, request: Pending) -> bool:
    """Whether the user has made no choice about where commands run, and the sandbox works here."""
    config, shell = harness.config, harness.plugins.get("shell")
    if request.action.sandboxed or not (shell and harness.plugins.get("sandbox")):
        return False
    if any("backend" in layer.table("shell") or "auto" in layer.table("sandbox") for layer in config.layers):
        return False
    try:
        only = ["shell", "sandbox"]
        async with Harness(workspace=config.workspace, settings=SETTINGS, store=":memory:", only=only, lazy=True):
            return True
    except HarnessError:
        return False


def accept(config: Config) -> str:
    """Turn the sandbox on for the workspace's next harness, and say how to turn it off."""
    return f"Commands now run in the sandbox in this workspace. To undo that, delete {config.keep(SETTINGS)}"
