"""A skill that the user has typed as `/name ARGUMENTS`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from harness_core import Middleware, Reply, Run, SlashContext, SlashReply, Stopped, ToolError, UsageError
from harness_plugin_skills import loading
from harness_plugin_skills.catalogue import Catalogue
from harness_plugin_skills.invocations import Invocation, count_lines
from harness_plugin_skills.skill_file import Skill


@dataclass
class SkillUsed(Invocation):
    """The user has typed a skill's name. The run that its prompt starts fills the arguments in."""

    kind = "skills.skill_used"
    opening = "Use the skill "


async def use_skill(context: SlashContext, skill: Skill) -> SlashReply:
    """Load it as the model would. In the prompt, a repository's text would pass for the user's own."""
    typed = context.argument.strip()
    async with context.harness.open(context.session, create=True, connect=True) as run:
        try:
            await loading.load(run, skill)
        except ToolError as error:
            raise UsageError(str(error)) from error
        used = run.append(SkillUsed(skill.name, count_lines(typed)))
        note = loading.news_of(run, skill)
    return SlashReply(note, prompt=used.prompt(typed))


class SkillArguments(Middleware):
    """Loads a typed skill again with its arguments, before the model has seen it without them."""

    def __init__(self, catalogue_of: Callable[[Run], Awaitable[Catalogue]]) -> None:
        self._catalogue_of = catalogue_of

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        used, reply = run.last(SkillUsed), run.last(Reply)
        typed = used.arguments(run) if used and not (reply and reply.id > used.id) else None
        if used and typed and (skill := (await self._catalogue_of(run)).skills.get(used.name)):
            with suppress(ToolError):  # With no room for them in the skill, the model reads them in the prompt.
                await loading.load(run, skill, typed)
        return await call_next()
