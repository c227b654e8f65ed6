"""The slash commands that steer the terminal itself."""

from typing import TYPE_CHECKING, Protocol

from harness_core import Harness, SessionBusy, SlashCommand, SlashContext, SlashReply, in_thread
from harness_core.frontend import COMMAND, SlashCommands, discover
from harness_plugin_cli.terminal import keys
from harness_plugin_cli.terminal.status import Status

if TYPE_CHECKING:
    from harness_plugin_cli.terminal.transcript import Transcript


class Controls(Protocol):
    """What these commands need of the chat."""

    harness: Harness
    session: str
    next_session: str | None
    status: Status
    is_stored: bool

    @property
    def is_running(self) -> bool: ...
    @property
    def transcript(self) -> "Transcript": ...
    async def use_model(self, name: str) -> None: ...
    async def carry_on(self) -> None: ...
    def start_afresh(self) -> None: ...
    def leave(self) -> None: ...


class Commands(SlashCommands):
    def __init__(self, chat: Controls) -> None:
        self._chat = chat
        own = [
            SlashCommand("help", "List the commands and the keys.", self._help),
            SlashCommand("model", "Show the model, or switch to one: /model NAME.", self._model),
            SlashCommand("new", "Start a new session.", self._new),
            SlashCommand("resume", "Carry on after a stop, or open a session: /resume ID.", self._resume),
            SlashCommand("exit", "Leave.", self._exit),
        ]
        super().__init__(chat.harness, own)

    def is_command(self, line: str) -> bool:
        return bool(COMMAND.fullmatch(line.strip()))

    async def run(self, line: str) -> SlashReply:
        return await self.call(self._chat.session, *COMMAND.findall(line)[0])

    def _require_idle(self) -> None:
        if self._chat.is_running:
            raise SessionBusy("The session is running.")

    async def _help(self, context: SlashContext) -> SlashReply:
        self._chat.transcript.table((f"/{name}", about) for name, about in (await in_thread(self.names)).items())
        self._chat.transcript.table(keys.HELP)
        return SlashReply()

    async def _model(self, context: SlashContext) -> SlashReply:
        chat = self._chat
        if context.argument:
            self._require_idle()
            await chat.use_model(context.argument)
            return SlashReply(f"The model is now {context.argument}.")
        others = [f"  {m.model} ({m.why})" for m in await discover(context.harness) if m.model != chat.status.model]
        return SlashReply("\n".join([f"* {chat.status.model}", *others, "/model NAME switches to any model."]))

    async def _new(self, context: SlashContext) -> SlashReply:
        self._require_idle()
        self._chat.start_afresh()
        return SlashReply("This is a new session. /sessions lists the earlier ones.")

    async def _resume(self, context: SlashContext) -> SlashReply:
        self._require_idle()
        chat = self._chat
        if context.argument:
            chat.next_session = (await context.harness.store.info(context.argument)).id
            chat.leave()
        elif chat.is_stored and (await context.harness.store.info(chat.session)).stop != "done":
            await chat.carry_on()
        else:
            return SlashReply("There is nothing to carry on. /resume ID opens one of the /sessions.")
        return SlashReply()

    async def _exit(self, context: SlashContext) -> SlashReply:
        self._chat.leave()
        return SlashReply()
