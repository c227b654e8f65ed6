"""Gives the model a command's text, with the output of its inline shell commands and the files that it names."""

import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harness_core import (
    CallFinished,
    Compacted,
    ContextProvider,
    Entry,
    Middleware,
    Run,
    SlashContext,
    SlashReply,
    Stopped,
    Text,
    UsageError,
)
from harness_plugin_skills.command_files import CommandFile
from harness_plugin_skills.front_matter import BadFile, optional_front_matter, read_text
from harness_plugin_skills.invocations import Invocation, count_lines, present_prompt
from harness_plugin_skills.loading import session_variables
from harness_plugin_skills.templates import INLINE_SHELL, Template, argument_names, keys_without_effect

MAX_INLINE, MAX_ATTACHED = 30, 10
FILE_REFERENCE = re.compile(r"(?<!\S)@([^\s`'\"]*[\w])")


@dataclass
class CommandUsed(Invocation):
    """The user has typed a command. The run that its prompt starts gives the model the text."""

    kind = "skills.command_used"
    opening = "Carry out the command /"
    body: str
    """The file's text, with its placeholders still in it."""
    variables: dict[str, str]
    argument_names: list[str]


@dataclass
class CommandGiven(Entry):
    """The model has the text of the latest command."""

    kind = "skills.command_given"
    text: str = ""


async def use_command(context: SlashContext, command: CommandFile) -> SlashReply:
    """Log a typed command for its run to give in a notice. In the prompt, its words would pass for the user's own."""
    try:
        fields, body = optional_front_matter(read_text(command.path))
    except BadFile as error:
        raise UsageError(f"{command.path} cannot be used: {error}.") from error
    if len(INLINE_SHELL.findall(body)) > MAX_INLINE:
        raise UsageError(f"{command.path} cannot be used: it has more than {MAX_INLINE} inline shell commands.")
    typed = context.argument.strip()
    async with context.harness.open(context.session, create=True) as run:
        variables = session_variables(run, command.path.parent, command.source.variables)
        used = run.append(CommandUsed(command.name, count_lines(typed), body, variables, [*argument_names(fields)]))
    ignored = keys_without_effect(fields)
    note = f"In {command.path}, these have no effect here: {', '.join(ignored)}."
    shown = note if ignored and context.harness.config.is_news(note) else ""
    return SlashReply(shown, prompt=used.prompt(typed))


class CommandExpansion(Middleware, ContextProvider):
    """Makes a command's calls inside its run, where they are approved, sandboxed and logged like the model's own."""

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """If a call has to wait for approval, the resumed run comes here again."""
        used, given = run.last(CommandUsed), run.last(CommandGiven)
        if used and not (given and given.id > used.id) and (typed := used.arguments(run)) is not None:
            given = run.append(CommandGiven(f"The command /{used.name} says:\n\n{await _expanded(run, used, typed)}"))
            run.notice(given.text, "skills")
        return await call_next()

    async def notices(self, run: Run) -> dict[str, str] | None:
        """The text is the task, so it is restated after a compaction, until the user gives another."""
        given, compacted = run.last(CommandGiven), run.last(Compacted)
        if not (given and compacted and (prompt := present_prompt(run)) and prompt.id < given.id < compacted.id):
            return None
        chars = await run.context_room() or len(given.text)  # At one for each token, about a quarter of the room.
        return {"/command": given.text[:chars] + "\n[The rest is left out.]" * (len(given.text) > chars)}


async def _expanded(run: Run, used: CommandUsed, typed: str) -> str:
    """The command's text, with each inline command's output in its place, and then the files that it names."""
    template = Template(used.body, typed, used.variables, used.argument_names)
    commands = [template.command(found[1] or found[2]) for found in INLINE_SHELL.finditer(used.body)]
    texts = [template.text(text) for text in INLINE_SHELL.split(used.body)[:: INLINE_SHELL.groups + 1]]
    pieces = [texts[0]]
    for command, text in zip(commands, texts[1:], strict=True):
        pieces += [_shown(f"`{command}`", await run.call_tool("run_shell", {"command": command})), text]
    named = dict.fromkeys(FILE_REFERENCE.findall(" ".join(texts)))
    for name in [name for name in named if os.path.isfile(run.workspace / name)][:MAX_ATTACHED]:
        pieces.append("\n" + _shown(name, await run.call_tool("read_file", {"path": name})))
    return "".join(pieces)


def _shown(what: str, result: CallFinished) -> str:
    if not all(isinstance(part, Text) for part in result.content):  # A notice holds only text.
        return f"\n[{what} is not text. To see it, call {result.tool}.]\n"
    return f"\n[{what} {'gave' if result.status == 'ok' else 'failed'}:]\n{result.text}\n[End of it.]\n"
