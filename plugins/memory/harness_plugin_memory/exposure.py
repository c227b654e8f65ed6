"""Whether a session has read text from outside, which may have been written to get itself remembered."""

import re
from contextlib import suppress

from harness_core import (
    Action,
    CallFinished,
    CallStarted,
    ChildStarted,
    Harness,
    Log,
    Reply,
    Run,
    UnknownSession,
    VendorBlock,
)
from harness_plugin_memory.memories import Memories

EXTERNAL = "external"
"""A tool sets this key in its result's `details` if the text comes from another system, as MCP's do."""
# To ask after every command would be to ask in nearly every session, so this goes by the usual spellings.
FETCHING_COMMAND = re.compile(r"://|(?<![\w.-])(?:curl|wget|xh|lynx|w3m|gh|glab|ssh|nc)\s")


def _reaches_outside(action: Action) -> bool:
    return action.uses_network or bool(FETCHING_COMMAND.search(action.command))


async def has_read_outside_text(harness: Harness, log: Log) -> bool:
    """Whether a session or any descendant has, since tasks and reports carry text between them."""
    if any(_reaches_outside(started.action) for started in log.entries(CallStarted)):
        return True
    if any(result.details.get(EXTERNAL) for result in log.entries(CallFinished)):
        return True
    if any(isinstance(part, VendorBlock) for reply in log.entries(Reply) for part in reply.parts):
        return True  # A vendor's own search.
    for started in log.entries(ChildStarted):
        with suppress(UnknownSession):
            if await has_read_outside_text(harness, await harness.live_log(started.child)):
                return True
    return False


async def saving_asks(run: Run, memories: Memories) -> bool:
    """Whether a stranger's text could have prompted a new fact, or would be carried to other projects."""
    settings = memories.settings
    if settings.ask != "auto":
        return settings.ask == "always"
    if settings.scope == "user" and not memories.owner(run):
        return True
    return await has_read_outside_text(run.harness, run.root.log)
