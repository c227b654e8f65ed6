"""The slash commands that need no terminal, so that editors get them too."""

from harness_core import SlashContext, SlashReply
from harness_plugin_cli.summaries import session_rows

LATEST_SESSIONS = 15
INIT = """\
Write an AGENTS.md at the top of this workspace, for coding agents that will work here and know nothing of it yet.

First read the README, the build and CI files, any instructions for agents that exist already, and enough of the code \
to check them. Then record what a newcomer would otherwise get wrong or be slow to find:
- the exact commands to install, build, lint, run all the tests and run one test;
- how the code is laid out, where the names of the folders do not tell;
- conventions of this project that differ from the usual ones.

State only what you have seen in the files, leave out general advice, and keep it under 60 lines. If AGENTS.md or \
CLAUDE.md exists, improve that file with small edits and do not start another."""


async def init(context: SlashContext) -> SlashReply:
    """`/init`. What follows the command is added to the prompt."""
    return SlashReply(prompt=f"{INIT}\n\n{context.argument}".strip())


async def cost(context: SlashContext) -> SlashReply:
    """`/cost`: the session's tokens, and what they cost."""
    usage = (await context.log()).usage
    if not usage.requests:
        return SlashReply("This session has made no request yet.")
    lines = [
        f"Requests  {usage.requests:,}",
        f"Input     {usage.input_tokens:,} tokens, {usage.cache_read_tokens:,} of them from the cache",
        f"Output    {usage.output_tokens:,} tokens, {usage.reasoning_tokens:,} of them reasoning",
        f"Cost      {'no price is known for this model' if usage.cost is None else f'${usage.cost:.4f}'}",
    ]
    return SlashReply("\n".join(lines + ["Some counts are estimates: the server sent none."] * usage.estimated))


async def plugins(context: SlashContext) -> SlashReply:
    """`/plugins`: which are on, and why the others are off."""
    found = context.harness.plugins
    lines = [f"On: {', '.join(plugin.name for plugin in found.active)}"]
    lines += [f"Off: {plugin.name} ({plugin.off})" for plugin in found.all.values() if plugin.off]
    return SlashReply("\n".join([*lines, "`harness plugins` says what each adds, and switches them."]))


async def sessions(context: SlashContext) -> SlashReply:
    """`/sessions`: the latest ones in this workspace."""
    harness = context.harness
    found = await harness.store.sessions(workspace=str(harness.config.workspace), limit=LATEST_SESSIONS)
    marks = ["*" if info.id == context.session else " " for info in found]
    rows = [f"{mark} {row}" for mark, row in zip(marks, session_rows(found), strict=True)]
    return SlashReply("\n".join(rows) or "This workspace has no sessions yet.")
