"""The slash commands and the keys that steer the terminal itself."""

from typing import TYPE_CHECKING, Protocol

from harness_core import (
    Harness,
    HarnessError,
    Prompt,
    Reply,
    SessionBusy,
    SlashCommand,
    SlashContext,
    SlashReply,
    in_thread,
    printable,
    shorten,
)
from harness_core.frontend import COMMAND, SlashCommands, discover, served_models, switch_model
from harness_plugin_cli.summaries import session_rows
from harness_plugin_cli.terminal import clipboard, keys
from harness_plugin_cli.terminal.screen import Screen
from harness_plugin_cli.terminal.status import Status

if TYPE_CHECKING:
    from harness_plugin_cli.terminal.transcript import Transcript

MOST_SESSIONS = 1000


class Controls(Protocol):
    """What these commands need of the chat."""

    harness: Harness
    session: str
    next_session: str | None
    status: Status

    @property
    def is_running(self) -> bool:
        """Whether the agent is in a run. Most of these commands must wait for its end."""

    @property
    def transcript(self) -> "Transcript":
        """Where a command writes what it shows by itself, such as a table."""

    def model_changed(self) -> None:
        """Called after `/model`, so that the status line follows."""

    async def carry_on(self) -> None:
        """Resume the session, and return when it has stopped again."""

    def start_afresh(self) -> None:
        """Move to a new, empty session."""

    def leave(self) -> None:
        """End this chat. If `next_session` is set, another opens on that session."""


class Commands(SlashCommands):
    """The terminal's own commands, beside the plugins'."""

    def __init__(self, chat: Controls, screen: Screen) -> None:
        self._chat, self._screen = chat, screen
        own = [
            SlashCommand("help", "List the commands and the keys.", self._help),
            SlashCommand("model", "Choose a model, or switch to one: /model NAME.", self._model),
            SlashCommand("new", "Start a new session.", self._new),
            SlashCommand("clear", "Clear the screen, and start a new session.", self._new),
            SlashCommand("sessions", "Choose one of this workspace's sessions.", self._sessions),
            SlashCommand("resume", "Carry on after a stop, or open a session: /resume ID.", self._resume),
            SlashCommand("copy", "Copy the last answer to the clipboard.", self._copy),
            SlashCommand("exit", "Leave.", self._exit),
            SlashCommand("quit", "Leave.", self._exit),
        ]
        super().__init__(chat.harness, own)

    async def run(self, line: str) -> SlashReply:
        """Run a line for which `is_command` holds."""
        return await self.call(self._chat.session, *COMMAND.findall(line)[0])

    def require_idle(self) -> None:
        """Refuse while the agent works."""
        if self._chat.is_running:
            raise SessionBusy("The session is running.")

    async def next_mode(self) -> None:
        """Switch to the next mode in the list, for Shift+Tab."""
        chat = self._chat
        if modes := await self.choices(chat.session, "mode"):
            names = list(modes)
            present = next((number for number, name in enumerate(names) if modes[name]), -1)
            chat.status.mode = names[(present + 1) % len(names)]
            await self.call(chat.session, "mode", chat.status.mode)

    async def choose_rewind(self) -> None:
        """Let the user pick a prompt to go back to, for Esc Esc. It is put in the editor again."""
        self.require_idle()
        chat = self._chat
        if not chat.harness.plugins.get("rewind"):
            return chat.transcript.note("Going back needs the rewind plugin, which is not in use.")
        log = await SlashContext(chat.harness, chat.session, "rewind").log()
        if not (turns := [prompt.text for prompt in log.entries(Prompt) if not prompt.steering]):
            return chat.transcript.note("There is no turn to go back on.")
        rows = [f"{number:3}  {shorten(text, 300)}" for number, text in enumerate(turns, 1)]
        chosen = await self._screen.pick("Take the conversation and the files back to before", rows, len(rows) - 1)
        if chosen is not None:
            chat.transcript.note((await self.call(chat.session, "rewind", str(chosen + 1))).text, "")
            self._screen.offer_text(turns[chosen])

    async def _help(self, context: SlashContext) -> SlashReply:
        self._chat.transcript.table((f"/{name}", about) for name, about in (await in_thread(self.names)).items())
        self._chat.transcript.table(keys.HELP)
        return SlashReply()

    async def _model(self, context: SlashContext) -> SlashReply:
        self.require_idle()
        if not (wanted := context.argument or await self._choose_model()):
            return SlashReply()
        name = await switch_model(context.harness, wanted)
        self._chat.model_changed()
        return SlashReply(f"The model is now {name}.")

    async def _choose_model(self) -> str:
        chat, present = self._chat, self._chat.status.model
        models = {present: "in use"}
        try:
            models |= {name: "" for name in await served_models(chat.harness) if name != present}
        except HarnessError as error:  # As when its key is missing, which is a reason to want another.
            chat.transcript.note(chat.harness.redactor.text(str(error)), "yellow", "! ")
        models |= {found.model: found.why for found in await discover(chat.harness) if found.model not in models}
        if len(models) == 1:
            chat.transcript.note(f"The model is {present}, and no other was found. /model NAME switches.", "")
            return ""
        chosen = await self._screen.pick(
            "Models", [f"{name}  ({why})" if why else name for name, why in models.items()]
        )
        return list(models)[chosen] if chosen else ""

    async def _new(self, context: SlashContext) -> SlashReply:
        self.require_idle()
        self._chat.start_afresh()
        if context.name == "clear":
            self._screen.clear()
        return SlashReply("This is a new session. /sessions has the earlier ones.")

    async def _sessions(self, context: SlashContext) -> SlashReply:
        self.require_idle()
        harness = context.harness
        found = await harness.store.sessions(workspace=str(harness.config.workspace), limit=MOST_SESSIONS)
        if not (others := [info for info in found if info.id != context.session]):
            return SlashReply("This workspace has no other session.")
        if (chosen := await self._screen.pick("Sessions", session_rows(others))) is not None:
            self._open(others[chosen].id)
        return SlashReply()

    async def _resume(self, context: SlashContext) -> SlashReply:
        self.require_idle()
        store = context.harness.store
        if context.argument:
            self._open((await store.info(context.argument)).id)
        elif (await context.log()).last(Prompt) and (await store.info(context.session)).stop != "done":
            await self._chat.carry_on()
        else:
            self._chat.transcript.note("There is nothing to carry on here.")
            return await self._sessions(context)
        return SlashReply()

    def _open(self, session: str) -> None:
        self._chat.next_session = session
        self._chat.leave()

    async def _copy(self, context: SlashContext) -> SlashReply:
        replies = reversed((await context.log()).entries(Reply))
        # Control characters would be obeyed by a terminal that this is pasted into.
        if not (text := printable(next((reply.text for reply in replies if reply.text.strip()), "").strip())):
            return SlashReply("There is no answer to copy yet.")
        if await in_thread(lambda: clipboard.copy_with_a_program(text)):
            return SlashReply(f"Copied the last answer, {len(text):,} characters.")
        self._screen.send_control(clipboard.request(text))
        return SlashReply("Asked your terminal to copy the last answer. If it does not allow that, use /export.")

    async def _exit(self, context: SlashContext) -> SlashReply:
        self._chat.leave()
        return SlashReply()
