"""Drives the real `harness` program in a tmux server of the test's own."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import pytest

from harness_plugin_openai import VENDORS

HARNESS = f"{shlex.quote(sys.executable)} -m harness_core"
READY, LISTENING = "Give a task", "Enter confirms"


def only_these_servers(server, **urls):
    """Configuration under which discovery probes nothing but a server of the test's own."""
    urls = {name: f"{server}/absent" for name, vendor in VENDORS.items() if vendor.self_hosted} | urls
    return "".join(f'[openai.vendors.{name}]\nbase_url = "{url}"\n' for name, url in urls.items())


class Terminal:
    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *arguments, **options):
        command = ["tmux", "-u", "-f", os.devnull, "-S", self._socket, *map(str, arguments)]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8", **options).stdout

    def keys(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.keys("-l", "--", text)

    def send(self, text):
        self.type(text)
        self.keys("Enter")

    def paste(self, text):
        self.tmux("load-buffer", "-", input=text)
        self.tmux("paste-buffer", "-p")

    def screen(self, *flags):
        return self.tmux("capture-pane", "-p", *flags)

    def everything(self, *flags):
        return self.screen("-S", "-", *flags)

    def wait(self, text, seconds=30):
        """The screen, once `text` is on it, wherever the lines were broken."""
        deadline = time.monotonic() + seconds
        while text not in (screen := self.screen()) and text not in " ".join(screen.split()):
            assert time.monotonic() < deadline, f"{text!r} did not appear in:\n{self.everything()}"
            time.sleep(0.03)
        return screen


@contextmanager
def terminal(command, cwd, *, columns=100, rows=40, env=None):
    """Runs a shell command. When it ends, "status N" is printed."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is missing: run .ci/setup/terminal.sh")
    with tempfile.TemporaryDirectory() as folder:  # A socket's path must be short.
        opened = Terminal(f"{folder}/tmux")
        inherited = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        environment = inherited | {"LC_ALL": "C.UTF-8"} | (env or {})
        start = ["new-session", "-d", "-x", columns, "-y", rows, "-c", cwd]
        opened.tmux(*start, "sh", "-c", f'{command}; echo "status $?"; exec cat', env=environment)
        try:
            yield opened
        finally:
            opened.tmux("kill-server")
