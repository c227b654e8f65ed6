"""What the keys do, beyond prompt_toolkit's usual editing."""

from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from harness_plugin_cli.terminal.screen import Screen

HELP = [
    ("Enter", "Send. While the agent works, this steers it."),
    ("Alt+Enter, \\ Enter", "Start a new line. So does Ctrl+J."),
    ("Esc, Ctrl+C", "Cancel the turn."),
    ("↑ ↓, Ctrl+R", "Earlier prompts, and a search of them."),
    ("@", "Name a file. Tab completes it."),
    ("Ctrl+D", "Leave."),
]


def bindings(screen: Screen) -> KeyBindings:
    keys, buffer = KeyBindings(), screen.buffer
    choosing = Condition(lambda: bool(screen.question and screen.question.listening and not buffer.text))

    @keys.add("enter", filter=~is_searching)
    def _(event: KeyPressEvent) -> None:
        completion = buffer.complete_state and buffer.complete_state.current_completion
        if completion and completion.text.startswith("@"):
            buffer.insert_text(" ")
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.insert_text("\n")
        else:
            screen.submit()

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def _(event: KeyPressEvent) -> None:
        buffer.insert_text("\n")

    @keys.add("up", filter=choosing)
    @keys.add("down", filter=choosing)
    def _(event: KeyPressEvent) -> None:
        if screen.question:
            screen.question.move(-1 if event.key_sequence[0].key == "up" else 1)

    @keys.add("escape", filter=~is_searching)
    def _(event: KeyPressEvent) -> None:
        if has_completions():
            buffer.cancel_completion()
        else:
            screen.owner.interrupt()

    @keys.add("c-c", filter=~is_searching)
    @keys.add("<sigint>")
    def _(event: KeyPressEvent) -> None:
        if screen.owner.activity():
            screen.owner.interrupt()
        elif buffer.text:
            buffer.reset()
        elif screen.leaving and event.is_repeat:
            screen.owner.leave()
        else:
            screen.leaving = True

    @keys.add("c-d", filter=Condition(lambda: not buffer.text) & ~is_searching)
    def _(event: KeyPressEvent) -> None:
        screen.owner.leave()

    @keys.add("c-z")
    def _(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    return keys
