"""How other harnesses spell a call of their shell tool. Models that were trained there use those spellings here."""

import re
import shlex
from typing import Any

NAMES = (
    *("bash", "shell", "sh", "terminal", "execute", "exec_command", "execute_bash", "execute_command", "local_shell"),
    *("run_command", "run_in_terminal", "run_shell_command", "run_terminal_cmd", "shell_command"),
)
ARGUMENTS: dict[str, str | None] = {
    **dict.fromkeys(["cmd", "script"], "command"),
    **dict.fromkeys(["run_in_background", "is_background", "isBackground"], "background"),
    **dict.fromkeys(["timeout_seconds", "timeout_secs"], "timeout"),
    **dict.fromkeys(["cwd", "directory", "dir_path", "working_directory"], "workdir"),
    **dict.fromkeys(["description", "explanation", "justification", "yield_time_ms", "max_output_tokens"]),
    "pty": "tty",
    "stdin": "input",
}


def translate(name: str, arguments: dict[str, Any], *, posix: bool = True) -> dict[str, Any]:
    """Convert what differs by more than its name: milliseconds, a list of words, and a folder to run in."""
    arguments = dict(arguments)
    timeout, command = arguments.get("timeout"), arguments.get("command")
    if isinstance(arguments.get("timeout_ms"), int | float) and timeout is None:
        arguments["timeout"] = arguments.pop("timeout_ms") / 1000
    elif name.lower() in ("bash", "shell") and isinstance(timeout, int | float) and timeout >= 1000:
        arguments["timeout"] = timeout / 1000  # Tools of these names mostly count in milliseconds.
    if not posix:  # The rest is written in that language.
        return arguments
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        is_script = len(command) == 3 and command[0] in ("bash", "sh") and command[1] in ("-c", "-lc")
        command = arguments["command"] = command[2] if is_script else shlex.join(command)
    if isinstance(command, str) and isinstance(arguments.get("workdir"), str | None):
        folder = arguments.pop("workdir", None)
        if folder and folder != "." and not arguments.get("job"):
            grouped = f"{{\n{command}\n}}" if re.search(r"[\n;&|#]", command) else command
            arguments["command"] = f"(cd {shlex.quote(folder)} && {grouped})"
    return arguments
