"""Puts text on the user's clipboard."""

import os
import subprocess
from base64 import b64encode
from collections.abc import Iterator
from contextlib import suppress


def _programs() -> Iterator[list[str]]:
    if not os.environ.get("SSH_CONNECTION"):  # They would reach the remote machine's clipboard.
        yield ["pbcopy"]
        if os.environ.get("WAYLAND_DISPLAY"):
            yield ["wl-copy"]
        if os.environ.get("DISPLAY"):
            yield from (["xclip", "-selection", "clipboard"], ["xsel", "--clipboard", "--input"])
    if os.environ.get("TMUX"):  # By default it ignores `request` from a program inside it.
        yield ["tmux", "load-buffer", "-w", "-"]


def copy_with_a_program(text: str) -> bool:
    """Whether some program took it. This blocks."""
    for command in _programs():
        with suppress(OSError, subprocess.SubprocessError):
            silent = subprocess.DEVNULL
            subprocess.run(command, input=text.encode(), stdout=silent, stderr=silent, timeout=5, check=True)
            return True
    return False


def request(text: str) -> str:
    """The control sequence (OSC 52) that asks the terminal itself. It does not answer."""
    return f"\x1b]52;c;{b64encode(text.encode()).decode()}\a"
