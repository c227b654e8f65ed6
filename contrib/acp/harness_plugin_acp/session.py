"""One session of an editor: its turns, its requests for permission, and the order in which it hears of things."""

import asyncio
from collections.abc import AsyncGenerator, Coroutine, Sequence
from contextlib import aclosing, suppress
from typing import Any

from acp import Client, RequestError, schema

from harness_core import (
    CallOutput,
    CallStarted,
    Decision,
    Event,
    File,
    Harness,
    HarnessError,
    Image,
    Log,
    Pending,
    Prompt,
    ReasoningDelta,
    RunFinished,
    SessionBusy,
    SlashCommand,
    SlashContext,
    SlashReply,
    TextDelta,
    UnknownSession,
    UsageError,
    UsageReported,
)
from harness_core.frontend import COMMAND, model_name, read_answer, served_models, switch_model
from harness_plugin_acp.commands import Commands
from harness_plugin_acp.options import MODE, MODEL, config_options
from harness_plugin_acp.permissions import choices, request_content
from harness_plugin_acp.prompts import Block, read_prompt
from harness_plugin_acp.stops import Refusals, stop_reason
from harness_plugin_acp.updates import PLAN, Updates

FRAME_SECONDS = 0.02
LISTING_SECONDS = 1
"""How long a new session waits for the server's list of models. One that comes later is sent as an update."""


class Session:
    """One conversation in an editor."""

    def __init__(self, harness: Harness, session: str, client: Client, refusals: Refusals) -> None:
        self.harness, self.id, self._client = harness, session, client
        self._updates = Updates(session)
        self._log = Log(session)
        self._waiting: list[Pending] = []
        self._advertised: list[schema.AvailableCommand] = []
        self._turn: asyncio.Task[None] | None = None
        self._stop, self._cancelled = "done", False
        self._reason: schema.StopReason = "end_turn"
        self._refusals = refusals
        self._modes: schema.SessionModeState | None = None
        self._models: list[str] = []
        self.options: list[Any] = []
        """The pickers, as the editor last heard of them."""
        self._options_made_from: tuple[object, list[schema.SessionConfigOptionSelect]] = None, []
        self._sending, self._closing = asyncio.Lock(), asyncio.Event()
        self._frame_is_due = False
        self._background: set[asyncio.Task[None]] = set()

    async def open(self, *, must_exist: bool) -> None:
        """Enter the harness. One task enters and leaves it, as a plugin with a task group needs."""

        async def hold() -> None:
            async with self.harness:
                if must_exist and (parent := (await self.harness.store.info(self.id)).parent):
                    raise UsageError(f"Session {self.id!r} runs only under its parent, {parent!r}. Load that one.")
                entered.set_result(None)
                await self._closing.wait()

        entered: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._holding = asyncio.create_task(hold())
        try:
            await asyncio.wait([entered, self._holding], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            self._holding.cancel()
            raise
        if not entered.done():
            self._holding.result()
        own = [
            SlashCommand("model", "Show the model, or switch to one: /model NAME.", self._model),
            SlashCommand("resume", "Carry on after a stop.", self._resume),
        ]
        self._commands = Commands(self.harness, self.id, own)

    async def close(self) -> None:
        """Cancel the turn, wait for it to end, and leave the harness."""
        self.cancel()
        if self._turn:
            await asyncio.wait([self._turn])
        for task in self._background:
            task.cancel()
        self._closing.set()
        await self._holding

    async def begin(self) -> schema.SessionModeState | None:
        """Send what the session holds so far, and return its modes."""
        await self._read_log()
        for entry in self._log.branch.entries:
            self._updates.replay(entry)
        self._show_plan()
        if self._waiting:
            self._updates.waiting(self._waiting[0])
        elif not self._log.branch.answered and not (await self.harness.store.info(self.id)).stop:
            self._updates.note("This session's last run did not end here. /resume carries it on.")
        modes = self._modes = await self._commands.modes()
        self._updates.mode = modes.current_mode_id if modes else ""
        await self._send()
        await asyncio.wait([self._in_background(self._list_models())], timeout=LISTING_SECONDS)
        self.options = self._present_options()
        if request := asyncio.current_task():
            request.add_done_callback(lambda _: self._in_background(self._advertise_after_the_response()))
        return modes

    def require_idle(self) -> None:
        """Raise `SessionBusy` while a turn is going."""
        if self._turn and not self._turn.done():
            raise SessionBusy("That must wait until the agent has finished. Stop the turn first.")

    async def prompt(self, blocks: Sequence[Block]) -> schema.PromptResponse:
        """Run one turn: a slash command, the answer to a question, or a new prompt."""
        while self._cancelled and self._turn and not self._turn.done():
            await asyncio.wait([self._turn])  # An editor may cancel and send again in one go.
        self.require_idle()
        self._stop, self._reason, self._cancelled = "done", "end_turn", False
        self._updates.new_turn()
        turn = self._turn = asyncio.create_task(self._take_turn(*read_prompt(blocks)))
        try:
            await asyncio.wait([turn])
        except asyncio.CancelledError:
            self.cancel()
            raise
        # The protocol wants `cancelled` in answer to a cancel, whatever else came of it.
        error = None if turn.cancelled() else turn.exception()
        stop = "cancelled" if self._cancelled else self._stop
        await self._send()
        if error and stop != "cancelled":
            raise error
        reason = "cancelled" if self._cancelled else self._reason
        return schema.PromptResponse(stop_reason=reason, field_meta={"harnessStop": stop})

    def cancel(self) -> None:
        """Ask the turn to stop now. `prompt` answers `cancelled` once it has."""
        if not self._turn or self._turn.done() or self._cancelled:
            return
        self._cancelled = True
        if run := self.harness.running.get(self.id):
            run.stop("cancelled", now=True)
        else:
            self._turn.cancel()

    async def set_mode(self, mode: str) -> None:
        """Switch the mode, and tell the editor which one holds, also if the switch fails."""
        try:
            if not self._updates.mode:
                raise UsageError("There are no modes: the modes plugin is not in use.")
            await self._commands.run("mode", mode)
        finally:
            await self._show_mode(again=True)  # An editor may have moved its switch already.
            await self._send()

    async def set_option(self, option: str, value: str) -> None:
        """The user has chosen in a picker. A turn that is going keeps its model."""
        if option == MODE:
            await self.set_mode(value)
        elif option == MODEL:
            await self._switch_model(value)
            await self._send()
        else:
            raise UsageError(f"There is no option {option!r}, only {MODE} and {MODEL}.")

    async def ask(self, request: Pending) -> Decision | None:
        """The approver. None leaves the request pending, and ends the turn."""
        if request.kind == "question" and not request.choices:
            return None  # A permission request has no room to type.
        self._updates.asking(request)
        await self._send()
        offered = choices(request)
        described = self._updates.describe(request.session, request.tool, request.arguments, request.action)
        try:
            response = await self._client.request_permission(
                session_id=self.id,
                tool_call=schema.ToolCallUpdate(tool_call_id=request.id, content=request_content(request), **described),
                options=[
                    schema.PermissionOption(option_id=key, name=c.label, kind=c.kind) for key, c in offered.items()
                ],
            )
        except (RequestError, ConnectionError):
            return None
        if not isinstance(response.outcome, schema.AllowedOutcome):
            self.cancel()
            return None
        return chosen.decision if (chosen := offered.get(response.outcome.option_id)) else None

    async def _take_turn(self, typed: str, attached: list[str | Image | File]) -> None:
        if (command := COMMAND.fullmatch(typed)) and self._commands.is_command(typed):
            reply = await self._commands.run(command[1], (command[2] or "").strip())
            if reply.text:
                self._updates.note(reply.text)
            await self._read_log()  # A command may change the session without an event.
            self._show_plan()
            await self._show_mode()
            if reply.prompt:
                await self._follow(self.harness.stream([reply.prompt, *attached], session=self.id))
        elif answers := await self._answers(typed):
            if attached:
                await self.harness.steer(self.id, attached)
            await self._follow(self.harness.stream_resume(self.id, answers=answers))
        else:
            await self._follow(self.harness.stream([typed, *attached], session=self.id))
        await self._advertise()

    async def _answers(self, typed: str) -> dict[str, str]:
        """What was typed as the answer to the question that the last turn ended on, if that is still open."""
        if not self._waiting or (request := self._waiting[0]).kind != "question":
            return {}
        await self._read_log()
        answer = read_answer(request, typed) if request in self._waiting else None
        return {request.id: answer.text} if answer else {}

    async def _follow(self, events: AsyncGenerator[Event, None]) -> None:
        harness, used = self.harness, 0
        model = await harness.models.connect(harness.agent.model)  # Here, a download can be cancelled.
        prompt, made_calls, self._refusals.refused = None, False, False
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Prompt) and event.session == self.id and not event.steering:
                    prompt = event
                made_calls |= isinstance(event, CallStarted)
                self._updates.see(event)
                if not isinstance(event, TextDelta | ReasoningDelta | CallOutput):
                    await self._send()
                elif not self._frame_is_due:
                    self._frame_is_due = True
                    self._in_background(self._send_next_frame())
                if isinstance(event, UsageReported) and (event.session, event.purpose) == (self.id, "step"):
                    used = event.usage.total_tokens
                elif isinstance(event, RunFinished) and event.session == self.id:
                    result = event.result
        self._stop, self._waiting = result.stop, result.pending
        if not (reason := stop_reason(result, await harness.live_log(self.id), refused=self._refusals.refused)):
            raise HarnessError(result.detail)
        self._reason = reason
        if result.stop == "error":
            self._updates.note(result.detail)
        if reason == "refusal" and prompt and not made_calls:
            await self._drop_turn(prompt)
        if used and (window := await harness.models.window(model)):
            spent = result.session_usage.cost
            cost = None if spent is None else schema.Cost(amount=spent, currency="USD")
            self._updates.add(schema.UsageUpdate(used=used, size=window, cost=cost))

    async def _drop_turn(self, prompt: Prompt) -> None:
        """`refusal` tells the editor that the model will not see the turn again, so it is left on a branch."""
        mode = self._updates.mode
        async with self.harness.open(self.id) as run:
            run.branch(prompt.parent)
        if mode != await self._commands.selected(self.id, "mode"):  # It was changed during the turn.
            await self._commands.run("mode", mode)

    async def _model(self, context: SlashContext) -> SlashReply:
        if context.argument:
            return SlashReply(f"The model is now {await self._switch_model(context.argument)}.")
        await self._list_models()
        present = model_name(self.harness)
        others = [f"  {name}" for name in self._models if name != present]
        return SlashReply("\n".join([f"* {present}", *others]))

    async def _switch_model(self, argument: str) -> str:
        before, name = model_name(self.harness), await switch_model(self.harness, argument)
        self._models = sorted({*self._models, before})  # So that the picker leads back.
        return name

    async def _list_models(self) -> None:
        with suppress(HarnessError):  # As when a key is missing. The first prompt will say so.
            self._models = await served_models(self.harness)
            await self._send()

    def _present_options(self) -> list[schema.SessionConfigOptionSelect]:
        state = self._updates.mode, model_name(self.harness), self._models
        if state != self._options_made_from[0]:  # This is asked at every event, and a server may list hundreds.
            self._options_made_from = state, config_options(self._modes, state[0], self._models, state[1])
        return self._options_made_from[1]

    async def _resume(self, context: SlashContext) -> SlashReply:
        with suppress(UnknownSession):
            if (await self.harness.store.info(self.id)).stop != "done":
                await self._follow(self.harness.stream_resume(self.id))
                return SlashReply()
        return SlashReply("There is nothing to carry on.")

    async def _read_log(self) -> None:
        self._log = await SlashContext(self.harness, self.id, "").log()
        self._waiting = await self.harness.pending(self._log)

    def _show_plan(self) -> None:
        self._updates.show_plan(next((e for e in reversed(self._log.branch.entries) if e.kind == PLAN), None))

    async def _show_mode(self, *, again: bool = False) -> None:
        if modes := await self._commands.modes():
            self._updates.show_mode(modes.current_mode_id, again=again)

    async def _advertise(self) -> None:
        """Again after each turn: an MCP server's prompts are known only once it has started."""
        if (available := await self._commands.available()) != self._advertised:
            self._advertised = available
            self._updates.add(schema.AvailableCommandsUpdate(available_commands=available))

    async def _advertise_after_the_response(self) -> None:
        await asyncio.sleep(FRAME_SECONDS)  # An editor drops updates for a session that it has not heard of.
        await self._advertise()
        await self._send()

    def _in_background(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)
        return task

    async def _send_next_frame(self) -> None:
        await asyncio.sleep(FRAME_SECONDS)
        self._frame_is_due = False
        await self._send()

    async def _send(self) -> None:
        async with self._sending:
            if self.options and (options := self._present_options()) is not self.options:
                self.options = options
                self._updates.add(schema.ConfigOptionUpdate(config_options=[*options]))
            with suppress(ConnectionError):  # The editor has left, and the session is about to be closed.
                for update in self._updates.take():
                    await self._client.session_update(session_id=self.id, update=update)
