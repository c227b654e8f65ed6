"""Finds a model for someone who has not set one."""

import codecs
import json
import sys
from pathlib import Path
from typing import Any

from harness_core import Harness, ModelSpec, UsageError, write_private
from harness_core.frontend import NO_MODEL, open_harness
from harness_plugin_cli.progress import note

LOCAL = "A small model on this machine, with no key. It is downloaded once."
WAYS = """\
  Set a vendor's key, such as ANTHROPIC_API_KEY, OPENAI_API_KEY or DEEPSEEK_API_KEY.
  Or start Ollama, LM Studio or llama.cpp, or name any server: --model NAME --base-url URL
  Or see it work with no model: harness demo"""


async def harness_for(session: str | None, arguments: dict[str, Any], *, may_ask: bool) -> Harness:
    """The harness for a command. If no model can be found, the user is asked for one, or told how to set one."""

    async def choose(harness: Harness) -> dict[str, str]:
        adapters = harness.plugins.collect("harness_model_adapters")
        has_local = any(adapter.claim(ModelSpec("local")) == "local" for _, adapter in adapters)
        if not may_ask:
            local = "\n  Or download a small model, and run it here: --model local" if has_local else ""
            raise UsageError(f"{NO_MODEL}\n{WAYS}{local}")
        chosen = await _ask(harness, has_local)
        save_settings(harness.config.user_file, chosen)
        return chosen

    return await open_harness(session, arguments, tell=note, choose=choose)


async def _ask(harness: Harness, has_local: bool) -> dict[str, str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.application import create_app_session
    from prompt_toolkit.input import create_input
    from prompt_toolkit.output import create_output
    from prompt_toolkit.shortcuts.choice_input import ChoiceInput

    async def typed(prompt: str, *, secret: bool = False) -> str:
        return (await PromptSession[str]().prompt_async(prompt, is_password=secret)).strip()

    choices = [
        *([("local", LOCAL)] if has_local else []),
        ("named", "A vendor's model. You give its name and your key."),
        ("none", "Neither. Show the other ways."),
    ]
    with create_app_session(create_input(always_prefer_tty=True), create_output(sys.stderr)):
        choice = await ChoiceInput(message=f"{NO_MODEL}\nWhich will you use?", options=choices).prompt_async()
        if choice == "local":
            return {"model": "local"}
        try:
            while choice == "named" and (name := await typed("Model, such as deepseek-flash or VENDOR:NAME: ")):
                key = await typed(f"Its key, to be kept in {harness.config.user_file}: ", secret=True)
                chosen = {"model": name, "api_key": key} if key else {"model": name}
                if await _is_usable(harness, chosen):
                    return chosen
        except EOFError:
            pass
    raise UsageError(f"No model was chosen.\n{WAYS}")


async def _is_usable(harness: Harness, chosen: dict[str, str]) -> bool:
    """Whether an adapter knows the name, and has the key that it needs. No request is sent."""
    adapters = [owner for owner, _ in harness.plugins.collect("harness_model_adapters")]
    try:
        async with Harness(
            workspace=harness.config.workspace, settings=chosen, store=":memory:", only=adapters, require=[]
        ):
            return True
    except UsageError as error:
        note(str(error))
        return False


def save_settings(path: Path, values: dict[str, str]) -> None:
    """Add settings at the top of the file, which is before any table, and keep every byte that is there."""
    import tomllib

    try:
        old = path.read_bytes() if path.exists() else b""
        mark = codecs.BOM_UTF8 if old.startswith(codecs.BOM_UTF8) else b""
        end = "\r\n" if b"\r\n" in old else "\n"
        added = "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}{end}" for name, value in values.items())
        new = added.encode() + old.removeprefix(mark)
        tomllib.loads(new.decode())
        write_private(path.resolve(), mark + new)
    except (OSError, ValueError) as error:
        note(f"The choice holds for now, but it could not be saved in {path}: {error}")
    else:
        note(f"Saved in {path}.")
