"""The files that an instruction file imports with `@path`, and whether they may be read."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness_core import Action, Call, Run, in_thread, tool
from harness_plugin_files.rules import Rules

CODE = re.compile(r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`", re.DOTALL | re.MULTILINE)
IMPORT = re.compile(r"(?<![^\s(*_])@((?:\\ |[^\s`])+)")


def imports_in(text: str, folder: Path) -> Iterator[tuple[str, Path]]:
    """Each import as it is written, and its file. An `@word` that names no file is a handle or a package."""
    for word in dict.fromkeys(IMPORT.findall(CODE.sub(" ", text))):
        written = word.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)*_\"'")
        with suppress(ValueError):
            if os.path.isfile(path := folder / os.path.expanduser(written)):
                yield written, path.resolve()


async def why_not_read(run: Run, path: Path, *, anywhere: bool) -> str:
    """Why `read_file` would not show the file unasked; empty if it would. `anywhere` lifts only the confinement."""
    rules, action = Rules.of(run), Action("read", [str(path)])
    if anywhere and await in_thread(lambda: rules.is_secret(str(path))):
        return "it usually holds secrets."
    reader = run.tools.get("read_file") or tool(lambda: None, name="read_file", effect="read")
    call = Call("", reader, {"path": str(path)}, run, action=action)
    verdicts = [verdict for owner, verdict in await run.verdicts(call) if owner != "workspace"]
    # The paths are judged here, so that they are confined without the guard too.
    if not anywhere and (verdict := await in_thread(lambda: rules.verdict(action))):
        verdicts.append(verdict)
    refusals = (verdict for verdict in verdicts if verdict.kind not in ("allow", "grant"))
    return next((verdict.reason or "it needs approval." for verdict in refusals), "")
