"""`harness view`: where the page goes, and whether a browser opens."""

import os
import re
import sys
import webbrowser
from argparse import Namespace
from contextlib import aclosing
from hashlib import sha256

from harness_core import Config, HarnessError, UsageError, open_store, printable, write_private
from harness_core.frontend import latest_session
from harness_plugin_viewer.page import render


def file_name(session: str) -> str:
    """The name of a session's page. An id may hold any printable character, and two ids must not share a file."""
    plain = re.sub(r"[^a-z0-9_-]", "-", session.lower())[:60]
    return f"{plain}.html" if plain == session else f"{plain}.{sha256(session.encode()).hexdigest()[:8]}.html"


def someone_can_see_a_browser() -> bool:
    """Whether a person is at this terminal, on a machine with a display."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return False
    if sys.platform in ("darwin", "win32"):
        return not os.environ.get("SSH_CONNECTION")
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


async def view(args: Namespace) -> int:
    """Write the page, and open it if someone is there."""
    config = Config(args.workspace or ".", args.settings)
    location = config.core.store or config.home / "sessions.db"
    if wanted := args.output and args.output.expanduser():
        if wanted.exists() and not wanted.is_file():  # Writing replaces it, which a device must be spared.
            raise UsageError(f"{wanted} is not a regular file. Name one, as in: --output session.html")
        if wanted.exists() and os.path.exists(location) and wanted.samefile(location):
            raise UsageError(f"{wanted} is the session store. Name another file.")
    async with aclosing(await open_store(args.plugins, location)) as store:
        session = args.session or await latest_session(store, config.workspace)
        page = await render(store, session, args.plugins)
    wanted = wanted or config.home / "views" / file_name(session)
    path = wanted.resolve()
    try:
        write_private(path, page.encode())
    except OSError as error:
        raise HarnessError(f"{path} cannot be written: {error.strerror}.") from error
    print(printable(str(path)), flush=True)
    if not args.output and someone_can_see_a_browser():
        webbrowser.open(path.as_uri())
    return 0
