"""What the model is told beside the conversation: the system text, the tools, and notices of state."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pydantic_core import to_json

from harness_core.config.loader import Owned
from harness_core.engine.assembly import by_name, spec_of
from harness_core.entries import Briefed, Notice, ToolSpec
from harness_core.log import inert
from harness_core.output import output_instructions
from harness_core.tools import Tool, Toolset
from harness_core.view import TokenCounter

if TYPE_CHECKING:
    from harness_core.run import Run


@dataclass
class Briefing:
    """The fixed start of every request."""

    sections: dict[str, str] = field(default_factory=dict)
    tools: list[Owned] = field(default_factory=list)
    named: dict[str, Owned] = field(default_factory=dict)
    system: str = ""
    specs: list[ToolSpec] = field(default_factory=list)
    tokens: int = 0


def briefing_tokens(system: str, specs: list[ToolSpec], count: TokenCounter) -> int:
    return count(system + "".join(to_json(spec).decode() for spec in specs))


async def _instructions(run: "Run") -> dict[str, str]:
    agent = run.agent
    sections = {"harness": run.harness.config.core.harness_instructions, "agent": agent.instructions}
    for owner, provide in run.inner.assembly.instructions:
        with run.inner.isolating(owner):
            sections[owner] = "\n\n".join(filter(None, [sections.get(owner), await provide(run)]))
    if agent.output is not None:
        sections["output"] = output_instructions(agent.output)
    return {owner: text for owner, text in sections.items() if text}


async def _offers(run: "Run") -> list[list[Tool]]:
    """What each toolset has now."""
    offers: list[list[Tool]] = []
    for owner, toolset in run.inner.toolsets:
        offers.append([])
        with run.inner.isolating(owner):
            offers[-1] += await toolset.tools(run)
    return offers


def _tools(run: "Run", offers: list[list[Tool]]) -> list[Owned]:
    tools: list[Owned] = []
    following, allowed = iter(offers), run.agent.only_tools
    for owned in run.inner.tools:
        tools += [Owned(owned.owner, tool) for tool in next(following)] if isinstance(owned.item, Toolset) else [owned]
    return tools if allowed is None else [owned for owned in tools if owned.item.name in allowed]


async def brief(run: "Run") -> None:
    """Bring `run.inner.briefing` up to date. The instructions are asked for once a run."""
    harness, offers = run.harness, await _offers(run)
    if offers == run.inner.offers:
        return
    sections = await _instructions(run) if run.inner.offers is None else run.inner.briefing.sections
    tools = _tools(run, offers)
    # Most runs of a harness share one, and an adapter then finds its encoded tools by identity.
    if (sections, tools) != (harness.inner.last_briefing.sections, harness.inner.last_briefing.tools):
        clean, _ = harness.redactor.entry(Briefed(sections, [spec_of(*owned) for owned in tools]))
        system = "\n\n".join(clean.instructions.values())
        tokens = briefing_tokens(system, clean.tools, harness.count_tokens)
        harness.inner.last_briefing = Briefing(clean.instructions, tools, by_name(tools), system, clean.tools, tokens)
    run.inner.briefing, run.inner.offers = harness.inner.last_briefing, offers


def log_briefing(run: "Run") -> None:
    briefing = run.inner.briefing
    if run.inner.logged_briefing is not briefing:
        last, run.inner.logged_briefing = run.last(Briefed), briefing
        if not last or (last.instructions, last.tools) != (briefing.sections, briefing.specs):
            run.append(Briefed(briefing.sections, briefing.specs))


async def restate(run: "Run") -> None:
    """Append a notice for each topic that has changed, or that compaction took out of view."""
    for owner, provide in run.inner.assembly.notices:
        with run.inner.isolating(owner):
            if not (state := await provide(run)):
                continue
            for key, text in [("", state)] if isinstance(state, str) else state.items():
                topic, known = f"{owner}:{key}", run.log.branch.topics
                if text and text != known.get(topic) and inert(run.harness.redactor.text(text)) != known.get(topic):
                    run.append(Notice(text, owner, topic))


async def load_images(run: "Run") -> None:
    images = run.log.branch.images
    while images:
        if not images[-1].data:
            images[-1].data = await run.blobs.get(images[-1].blob)
        images.pop()
