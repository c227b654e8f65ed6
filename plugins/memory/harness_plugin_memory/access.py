"""Holds indexed documents to the rules on reading files. A passage is its file's text, by another route."""

from harness_core import Action, Call, Run, Verdict, tool
from harness_plugin_files.rules import Rules

CONFINING = ("files", "workspace")
"""These plugins' policies keep tools inside the workspace, but the user may add a document from anywhere."""
_SEARCH = tool(lambda: None, name="search_memory", effect="read")


async def is_restricted(run: Run, path: str) -> bool:
    """Whether a policy, such as the user's rules, would deny or question a read of this file."""
    verdicts = await _verdicts(run, [path])
    if any(verdict.kind == "deny" for verdict in verdicts):
        return True
    questions = {verdict for verdict in verdicts if verdict.kind in ("ask", "confirm")}
    # A question about every read is put when the model searches, and is not about this file.
    return bool(questions and questions - await _verdicts(run, []))


async def may_show(run: Run, path: str) -> bool:
    """Whether the model may see a file's passages. The rules may have changed since it was added."""
    return not (await is_restricted(run, path) or Rules.of(run).is_hidden(path))


async def _verdicts(run: Run, paths: list[str]) -> set[Verdict]:
    call = Call("", _SEARCH, {}, run, action=Action("read", paths))
    return {verdict for owner, verdict in await run.verdicts(call) if owner not in CONFINING}
