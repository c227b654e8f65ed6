"""What the model is told beside the conversation: the system text, the tools, and notices of state."""

from types import MappingProxyType

from pydantic_core import to_json

from harness_core.contracts.output import output_schema
from harness_core.contracts.threads import awaited
from harness_core.contracts.tools import Tool
from harness_core.data.entries import Briefed, Notice, ToolSpec
from harness_core.data.errors import PluginError, explain, suggest
from harness_core.data.messages import File, Image
from harness_core.engine.extensions import by_name, spec_of, without
from harness_core.engine.services import Prefix
from harness_core.engine.state import RunState
from harness_core.log.branch import escape_notice
from harness_core.log.view import TokenCounter
from harness_core.settings.plugins import Contribution


async def update_role(run: RunState) -> None:
    """Ask who takes the next step, and switch to their instructions, tools and model."""
    role = None
    for _, provide in run.extensions.roles:
        role = role or await provide(run.public)
    if role is run.role:
        return
    agent = run.own_agent
    if role:
        agent = agent.with_tools(role.tools, run.extensions.tools + agent.tools)
        agent.name, agent.instructions, agent.model = role.name, role.instructions, role.model or agent.model
    run.model = await run.services.models.connect(role.model, run.key) if role and role.model else run.own_model
    run.role, run.agent, run.instructions, run.overflowed_at = role, agent, None, None


async def update_tools(run: RunState) -> None:
    """Ask the toolsets what they offer and what they hide now."""
    await update_role(run)
    only = run.agent.only_tools
    offered: list[Contribution] = []
    hidden: set[str] = set()
    for source in run.extensions.tools + run.agent.tools:
        if isinstance(source.item, Tool):
            offered.append(source)
            continue
        try:
            hidden.update(await source.item.hides(run.public))
            tools = await source.item.tools(run.public)
            offered += [Contribution(source.owner, tool) for tool in tools]
            if only is not None and source.item in run.agent.only_toolsets:
                only |= {tool.name for tool in tools}
        except Exception as error:
            run.plugin_failed(source.owner, error)
    if (offered, hidden, only) != run.tools_made_from:
        names = {each.item.name for each in offered}
        for unknown in sorted(set(run.core.hide_tools) - names):
            if hint := suggest(unknown, names, cutoff=0.8):
                run.alert(f"There is no tool {unknown!r} to hide.{hint}")
        wanted = (names if only is None else only) - hidden
        kept = [each for each in without(run.core.hide_tools, offered) if each.item.name in wanted]
        run.tools, run.tools_made_from = by_name(kept), (offered, hidden, only)
        run.public_tools = MappingProxyType({name: each.item for name, each in run.tools.items()})


async def load_instructions(run: RunState) -> dict[str, str]:
    """The sections of the system text. They are asked for once a run, and none may be missing."""
    if run.instructions is None:
        agents = run.agent.instructions
        agents = agents if isinstance(agents, str) else await awaited(agents(run.public))
        sections = {"harness": run.core.harness_instructions, "agent": agents}
        for owner, provide in run.extensions.instructions:
            try:
                sections[owner] = "\n\n".join(filter(None, [sections.get(owner), await provide(run.public)]))
            except Exception as error:
                raise PluginError(f"Plugin {owner!r} could not give its instructions: {explain(error)}") from error
        sections["run"] = run.own_instructions  # Last, so that runs share all that is before it in the vendor's cache.
        run.instructions = {owner: run.mask(text) for owner, text in sections.items() if text}
    return run.instructions


async def has_small_window(run: RunState) -> bool:
    """Whether the window is known to be within the `small_window` setting."""
    if not hasattr(run, "model"):  # The session is only held.
        return False
    # Asking a hosted service would delay every first request, and their windows are large.
    is_hosted = (run.model.base_url or "").startswith("https://") and not run.core.context_window
    if is_hosted or not run.core.small_window:
        return False
    window = await run.services.models.window(run.model)
    return window is not None and window <= run.core.small_window


async def update_prefix(run: RunState) -> None:
    """Bring `run.prefix` up to date. It stays the same object while nothing changes, for adapters to cache by."""
    await update_tools(run)
    services, sections = run.services, await load_instructions(run)
    short = any(each.item.short_form for each in run.tools.values()) and await has_small_window(run)
    made_from = sections, list(run.tools.values()), short
    if made_from == run.prefix.made_from:
        return
    if made_from != services.last_prefix.made_from:
        specs = run.redactor.entry(Briefed({}, [spec_of(*each, short=short) for each in run.tools.values()]))[0].tools
        system = "\n\n".join(sections.values())
        services.last_prefix = Prefix(
            sections,
            specs,
            system,
            prefix_tokens(system, specs, services.count_tokens),
            made_from,
            output_schema(run.agent.output),
        )
    run.prefix = services.last_prefix


def prefix_tokens(system: str, specs: list[ToolSpec], count: TokenCounter) -> int:
    """What some system text and tools add to every request."""
    return count(system + "".join(to_json(spec).decode() for spec in specs))


def log_prefix(run: RunState) -> None:
    """Log the system text and the tools, if they are not what the log last said."""
    if run.logged_prefix is not run.prefix:
        last, run.logged_prefix = run.log.last(Briefed), run.prefix
        if not last or (last.instructions, last.tools) != (run.prefix.sections, run.prefix.specs):
            run.append(Briefed(run.prefix.sections, run.prefix.specs))


async def update_notices(run: RunState) -> None:
    """Append a notice for each topic that has changed, or that compaction took out of view."""
    for owner, provide in run.extensions.notices:
        try:
            if not (state := await provide(run.public)):
                continue
            for key, text in [("", state)] if isinstance(state, str) else state.items():
                topic = f"{owner}:{key}"
                in_view = run.log.branch.topics.get(topic)
                if text and text != in_view and escape_notice(run.redactor.text(text)) != in_view:
                    run.append(Notice(text, owner, topic))
        except Exception as error:
            run.plugin_failed(owner, error)


async def load_attachments(run: RunState) -> None:
    """Fetch the data of the images and files in view, of which the log holds only the hashes."""
    waiting = run.log.branch.attachments
    while waiting:
        await load_attachment(run, waiting[-1])
        waiting.pop()


async def load_attachment(run: RunState, part: Image | File) -> None:
    """Fill in what a stored image or file lacks."""
    if part.blob and not part.data:
        part.data = await run.blobs.get(part.blob)
    if isinstance(part, File) and part.text_blob and part.extracted is None:
        part.extracted = (await run.blobs.get(part.text_blob)).decode()
