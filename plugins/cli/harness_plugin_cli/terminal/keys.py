"""What the keys do, beyond prompt_toolkit's usual editing."""

from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from harness_plugin_cli.terminal.screen import Screen, Shortcut

HELP = [
    ("Enter", "Send. While the agent works, this steers it."),
    ("Alt+Enter, \\ Enter", "Start a new line. So does Ctrl+J."),
    ("Esc, Ctrl+C", "Cancel the turn."),
    ("Esc Esc", "Go back to an earlier prompt, with the files as they were. With text typed, clear it."),
    ("Shift+Tab", "Switch to the next mode."),
    ("Ctrl+G", "Write the message in $EDITOR."),
    ("Ctrl+O", "Show the whole output of the last call that was shortened. Again, of the one before."),
    ("!command", "Run it yourself. The model sees the output."),
    ("↑ ↓, Ctrl+R", "Earlier prompts, and a search of them."),
    ("@", "Name a file. Tab completes it."),
    ("Ctrl+D", "Leave."),
]


def bindings(screen: Screen) -> KeyBindings:
    """The keys of one screen."""
    keys, buffer = KeyBindings(), screen.buffer
    choosing = Condition(lambda: bool(screen.question and screen.question.listening and not buffer.text))
    picking = Condition(lambda: screen.picker is not None)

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
        is_second, screen.escaping = screen.escaping and event.is_repeat, False
        if has_completions():
            buffer.cancel_completion()
        elif screen.owner.activity():
            screen.owner.interrupt()
        elif not is_second:
            screen.escaping = True
        elif buffer.text:
            buffer.reset(append_to_history=True)
        else:
            screen.lines.put_nowait(Shortcut.REWIND)

    @keys.add("s-tab", filter=~has_completions & ~is_searching & ~picking)
    def _(event: KeyPressEvent) -> None:
        screen.lines.put_nowait(Shortcut.NEXT_MODE)

    @keys.add("c-o", filter=~is_searching & ~picking)
    def _(event: KeyPressEvent) -> None:
        screen.lines.put_nowait(Shortcut.WHOLE_OUTPUT)

    @keys.add("c-g", filter=~is_searching & ~picking)
    def _(event: KeyPressEvent) -> None:
        screen.open_editor()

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

    # These come last, so that they win over the same keys above.
    @keys.add("up", filter=picking)
    @keys.add("down", filter=picking)
    def _(event: KeyPressEvent) -> None:
        if screen.picker:
            screen.picker.search(buffer.text)
            screen.picker.move(-1 if event.key_sequence[0].key == "up" else 1)

    @keys.add("escape", filter=picking)
    @keys.add("c-c", filter=picking)
    def _(event: KeyPressEvent) -> None:
        buffer.reset()
        if screen.picker:
            screen.picker.close()

    return keys
