"""Tells the changes that a command cannot have made, and that are therefore the user's."""

import os
import stat
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from harness_core import Call, Middleware, Pause, Run, ToolResult
from harness_plugin_files.paths import inside
from harness_plugin_files.rules import Rules
from harness_plugin_files.timestamps import tick


@dataclass
class Alibi:
    """The absolute paths that a command could not write, and when it ran."""

    unwritable: Collection[str]
    began: float
    ended: float

    def covers(self, path: str) -> bool:
        """Whether the path's last change was someone else's. A deletion has no time, so it never is known to be."""
        if not any(inside(path, top) for top in self.unwritable):
            return False
        try:
            status = os.lstat(path)
        except OSError:
            return False
        has_other_names = status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode)
        margin = tick(status)  # A file's time may be this much earlier than the change.
        return not has_other_names and self.began < status.st_ctime < self.ended - margin


class Witness(Middleware):
    """Notes a sandboxed command's alibi. It is innermost, since other middleware can write where the command cannot."""

    order = 1_000_000

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        if not call.action.command:
            return await call_next()
        began = time.time()
        try:
            return await call_next()
        finally:
            if unwritable := Rules.of(run).unwritable.pop(call.id, None):
                run.state[Alibi, call.id] = Alibi(unwritable, began, time.time())


def take_alibi(call: Call) -> Alibi | None:
    """Remove and return the alibi that `Witness` has noted for a call, if there is one."""
    alibi: Alibi | None = call.run.state.pop((Alibi, call.id), None)
    return alibi
