"""Plan mode, modes of your own, and questions to the user."""

from collections.abc import Sequence

from harness_core import (
    Action,
    ApprovalPolicy,
    Call,
    Config,
    ContextProvider,
    Middleware,
    Pause,
    Run,
    SlashCommand,
    SlashContext,
    SlashReply,
    Tool,
    ToolError,
    Toolset,
    UsageError,
    Verdict,
    hookimpl,
    tool,
)
from harness_plugin_modes.settings import Mode, Settings
from harness_plugin_modes.state import ModeChanged, Modes

__all__ = ["Mode", "ModeChanged", "Plugin", "Settings"]

FORBIDDEN = {
    "read": "read",
    "write": "change files",
    "network": "change things on the network",
    "execute": "run commands",
}


async def ask_user(call: Call, question: str, choices: list[str] | None = None) -> str | Pause:
    """Ask what only the user can decide, and wait."""
    if not question.strip():
        raise ToolError("The question is empty.")
    return Pause(question, choices or []) if call.answer is None else f"The user answered: {call.answer}"


class Switch(Toolset):
    """`set_mode`, which children are not offered."""

    def __init__(self, modes: Modes) -> None:
        self._modes = modes
        own = "".join(f", {n} ({m.description})" if m.description else f", {n}" for n, m in self._own_modes())
        description = f"Switch mode: plan (read-only), execute{own}. Leaving plan asks the user to approve `plan`."
        self.tool = tool(self.set_mode, description=description, describe=self._describe, idempotent=True)

    def _own_modes(self) -> list[tuple[str, Mode]]:
        return [(name, mode) for name, mode in self._modes.available.items() if name not in ("plan", "execute")]

    async def tools(self, run: Run) -> Sequence[Tool]:
        return () if run.parent else (self.tool,)

    def target(self, call: Call) -> str:
        """The mode that a call asks for, or a `ToolError` that lists the modes."""
        name: str = call.parsed["mode"].strip().lower()
        if name not in self._modes.available:
            raise ToolError(self._modes.settings.unknown(name))
        return name

    def widens(self, call: Call) -> bool:
        """Whether the new mode permits something that the present one does not, and so needs the user."""
        return not self._modes.available[self.target(call)].permitted <= self._modes.mode(call.run).permitted

    def _describe(self, call: Call) -> Action:
        return Action("session", preview=(call.parsed["plan"] or call.run.answer).strip() if self.widens(call) else "")

    async def set_mode(self, call: Call, mode: str, plan: str | None = None) -> str:
        """The tool's function. By the time it runs, the user has confirmed any switch to a wider mode."""
        name, approved = self.target(call), self.widens(call)
        if name != self._modes.name(call.run):
            self._modes.change(call.run, name, "user" if approved else "model", await self._plan_to_restate(call))
        return f"{'The user approved. ' if approved else ''}The mode is {name}."

    async def _plan_to_restate(self, call: Call) -> str:
        """At most a character for each token of the room, which is about a quarter of it."""
        plan = call.action.preview
        chars = (plan and await call.run.context_room()) or len(plan)
        return plan if len(plan) <= chars else f"{plan[:chars]}\n[The rest is in your call of set_mode.]"


class Policy(ApprovalPolicy):
    """Denies what the mode forbids, and has the user confirm a switch to a wider mode."""

    def __init__(self, modes: Modes, switch: Switch) -> None:
        self._modes, self._switch = modes, switch

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        effect = call.action.effect
        if effect != "session" and effect not in self._modes.mode(run).effects:
            return Verdict("deny", f"in {self._modes.name(run)} mode, a call may not {FORBIDDEN[effect]}.")
        if call.tool is self._switch.tool and self._switch.widens(call):
            reason = f"Approve the plan, and leave {self._modes.name(run)} mode for {self._switch.target(call)}?"
            return Verdict("confirm", reason, exact=True)
        return None


class PresentMode(ContextProvider):
    """Tells the model its mode, and the plan that was approved."""

    def __init__(self, modes: Modes) -> None:
        self._modes = modes

    async def notices(self, run: Run) -> str | None:
        changed = run.root.last(ModeChanged)
        if not changed and "execute" not in self._modes.settings.define:
            return None  # Plain execute mode, from the start, needs no words.
        name, mode = self._modes.name(run.root), self._modes.mode(run.root)
        forbidden = ", ".join([words for effect, words in FORBIDDEN.items() if effect not in mode.effects])
        limits = f" Calls are denied if they would: {forbidden}." if forbidden else ""
        if run.parent:
            return f"The agent that started you is in {name} mode.{limits}"
        # The plan belongs to the prompt that it was made for.
        task = run.log.branch.turn
        plan = f"\nThe approved plan:\n{changed.plan}" if changed and changed.plan and changed.id > task else ""
        return f"You are in {name} mode.{limits} {mode.instructions}".rstrip() + plan


class Plugin:
    """Brings the tools, the policy, the notice and `/mode`, which share one `Modes`."""

    def __init__(self, settings: Settings, config: Config) -> None:
        self._modes = Modes(settings, config)
        self._switch = Switch(self._modes)
        self._may_ask = settings.ask_user and not config.core.unattended

    @hookimpl
    def harness_tools(self) -> list[Tool | Toolset]:
        asking = [tool(ask_user, effect="session", idempotent=True)] if self._may_ask else []
        return [self._switch, *asking]

    @hookimpl
    def harness_approval_policies(self) -> list[ApprovalPolicy]:
        return [Policy(self._modes, self._switch)]

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [PresentMode(self._modes)]

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [self._modes]

    @hookimpl
    def harness_commands(self) -> list[SlashCommand]:
        return [SlashCommand("mode", "List the modes, or switch to one: /mode plan.", self._mode_command)]

    async def _mode_command(self, context: SlashContext) -> SlashReply:
        modes, name = self._modes, context.argument.strip().lower()
        if not name:
            now = modes.name_in(await context.log())
            lines = [f"{'*' if n == now else ' '} {n:10} {m.description}".rstrip() for n, m in modes.available.items()]
            return SlashReply("\n".join(lines))
        if name not in modes.available:
            raise UsageError(modes.settings.unknown(name))
        await modes.switch(context.harness, context.session, name)
        return SlashReply(f"Mode: {name}")

    Settings = Settings
