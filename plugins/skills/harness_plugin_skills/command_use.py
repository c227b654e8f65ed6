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
    Prompt,
    Run,
    SlashContext,
    SlashReply,
    Stopped,
    UsageError,
)
from harness_plugin_skills.command_files import CommandFile
from harness_plugin_skills.front_matter import BadFile, optional_front_matter, read_text
from harness_plugin_skills.loading import session_variables
from harness_plugin_skills.templates import INLINE_SHELL, Template, argument_names, keys_without_effect

MAX_INLINE, MAX_ATTACHED = 30, 10
FILE_REFERENCE = re.compile(r"(?<!\S)@([^\s`'\"]*[\w])")


@dataclass
class CommandUsed(Entry):
    """The user has typed a command. The run that its prompt starts gives the model the text."""

    kind = "skills.command_used"
    name: str
    texts: list[str]
    """The text before the first of `shell`, between each two, and after the last."""
    shell: list[str]

    @property
    def prompt(self) -> str:
        """How the prompt for it begins."""
        return f"Carry out the command /{self.name}"


@dataclass
class CommandGiven(Entry):
    """The model has the text of the latest command."""

    kind = "skills.command_given"
    text: str = ""


async def use_command(context: SlashContext, command: CommandFile) -> SlashReply:
    """The text goes in a notice. In the prompt, a repository's words would pass for the user's own."""
    try:
        fields, body = optional_front_matter(read_text(command.path))
    except BadFile as error:
        raise UsageError(f"{command.path} cannot be used: {error}.") from error
    inline, typed = list(INLINE_SHELL.finditer(body)), context.argument.strip()
    if len(inline) > MAX_INLINE:
        raise UsageError(f"{command.path} cannot be used: it has more than {MAX_INLINE} inline shell commands.")
    async with context.harness.open(context.session, create=True) as run:
        variables = session_variables(run, command.path.parent, command.source.variables)
        template = Template(body, typed, variables, argument_names(fields))
        texts = [template.text(text) for text in INLINE_SHELL.sub("\0", body.replace("\0", "")).split("\0")]
        used = run.append(CommandUsed(command.name, texts, [template.command(each[1] or each[2]) for each in inline]))
    ignored = keys_without_effect(fields)
    note = f"In {command.path}, these have no effect here: {', '.join(ignored)}."
    shown = note if ignored and context.harness.config.is_news(note) else ""
    return SlashReply(shown, prompt=f"{used.prompt}{': ' + typed if typed else '.'}")


class CommandExpansion(Middleware, ContextProvider):
    """Makes a command's calls inside its run, where they are approved, sandboxed and logged like the model's own."""

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """If a call has to wait for approval, the resumed run comes here again."""
        if used := _waiting(run):
            pieces = [used.texts[0]]
            for command, text in zip(used.shell, used.texts[1:], strict=True):
                pieces += [_shown(f"`{command}`", await run.call_tool("run_shell", {"command": command})), text]
            named = dict.fromkeys(FILE_REFERENCE.findall(" ".join(used.texts)))
            for name in [name for name in named if os.path.isfile(run.workspace / name)][:MAX_ATTACHED]:
                pieces.append("\n" + _shown(name, await run.call_tool("read_file", {"path": name})))
            given = run.append(CommandGiven(f"The command /{used.name} says:\n\n{''.join(pieces)}"))
            run.notice(given.text, "skills")
        return await call_next()

    async def notices(self, run: Run) -> dict[str, str] | None:
        """The text is the task, so it is restated after a compaction, until the user gives another."""
        given, compacted = run.last(CommandGiven), run.last(Compacted)
        if not (given and compacted and (prompt := _task(run)) and prompt.id < given.id < compacted.id):
            return None
        chars = await run.context_room() or len(given.text)  # At one for each token, about a quarter of the room.
        return {"/command": given.text[:chars] + "\n[The rest is left out.]" * (len(given.text) > chars)}


def _task(run: Run) -> Prompt | None:
    return next((prompt for prompt in reversed(run.entries(Prompt)) if not prompt.steering), None)


def _waiting(run: Run) -> CommandUsed | None:
    """The latest command, unless the model has it, or its prompt was never sent."""
    used, given = run.last(CommandUsed), run.last(CommandGiven)
    if not used or (given and given.id > used.id):
        return None
    prompt = _task(run)
    return used if prompt and prompt.id > used.id and prompt.text.startswith(used.prompt) else None


def _shown(what: str, result: CallFinished) -> str:
    return f"\n[{what} {'gave' if result.status == 'ok' else 'failed'}:]\n{result.text}\n[End of it.]\n"
